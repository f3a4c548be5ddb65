"""A sweep as a picture: a panel for each measure, or for each state if there are no measures.

The values that were given the most choices run along the x axis, and each combination of the others is a line of
means with their intervals. With nothing varied, a panel is a histogram over the seeds.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from math import ceil, isclose
from pathlib import Path
from typing import Any, Final

from fsm_actors.cluster.sweeps.grid import COUNT
from fsm_actors.cluster.sweeps.summary import Group, is_number
from fsm_actors.errors import UsageError
from fsm_actors.extras import require
from fsm_actors.tables.plot import new_figure, write_figure
from fsm_actors.tables.writing import check_target

_PANELS: Final = 12
_LEGEND: Final = 12
_ACROSS: Final = 3


def check_plot(path: Path) -> None:
    check_target(path, (".png", ".svg", ".pdf"))
    require("matplotlib", "plot")


def plot(path: Path | None, groups: list[Group], rows: Sequence[dict[str, Any]]) -> Any:
    if path is not None:
        check_plot(path)
    names = list(dict.fromkeys(name for group in groups for name in group.estimates))
    if not names:
        cause = next((f"; the first failed with {row['error']}" for row in rows if row["error"]), "")
        raise UsageError(f"no run gave a number to plot{cause}")
    counts = [name for name in names if any(row[name] for row in rows)] or names
    shown = ([name for name in names if not name.startswith(COUNT)] or counts)[:_PANELS]
    choices = {axis: list(dict.fromkeys(_label(group.values[axis]) for group in groups)) for axis in groups[0].values}
    varied = sorted((axis for axis in choices if len(choices[axis]) > 1), key=lambda axis: -len(choices[axis]))
    across = 2 if len(shown) == 4 else min(len(shown), _ACROSS)
    down = ceil(len(shown) / across)
    with require("matplotlib", "plot").rc_context({"text.parse_math": False}):
        size = 4.2 * across + 1, 3.0 * down + 0.6
        figure = new_figure(size)
        for number, name in enumerate(shown, 1):
            panel = figure.add_subplot(down, across, number, title=_label(name))
            panel.spines[["top", "right"]].set_visible(False)
            if varied:
                _lines(panel, name, groups, varied, choices[varied[0]])
            else:
                _histogram(panel, [float(row[name]) for row in rows if is_number(row[name])])
        handles, labels = figure.axes[0].get_legend_handles_labels()
        if 1 < len(labels) <= _LEGEND:
            figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 3), frameon=False)
        figure.suptitle("Means with 95% confidence intervals" if varied else f"{len(rows):,} seeds")
    if path is not None:
        write_figure(path, figure)
    return figure


def _histogram(panel: Any, numbers: list[float]) -> None:
    low, high = min(numbers), max(numbers)
    bins: Any = "sturges"
    if isclose(low, high, rel_tol=1e-12, abs_tol=1e-280):  # too few floats lie between them to make edges of
        margin = max(0.5, abs(low) / 100)
        bins = [low - margin, high + margin]
    panel.hist(numbers, bins=bins, rwidth=0.9)
    panel.set_ylabel("runs")


def _lines(panel: Any, name: str, groups: list[Group], varied: list[str], ticks: list[str]) -> None:
    axis, *others = varied
    numeric = all(type(group.values[axis]) in (int, float) and is_number(group.values[axis]) for group in groups)
    lines: dict[str, list[tuple[float, float, float]]] = {}
    for group in groups:
        points = lines.setdefault(", ".join(f"{_label(key)} = {_label(group.values[key])}" for key in others), [])
        if found := group.estimates.get(name):
            x = group.values[axis] if numeric else ticks.index(_label(group.values[axis]))
            points.append((x, found.mean, found.margin or 0.0))
    for label, points in lines.items():
        xs, means, margins = zip(*sorted(points), strict=True) if points else ((), (), ())
        panel.errorbar(xs, means, margins, marker="o", capsize=3, label=f" {label}", linestyle="-" if numeric else ":")
    if not numeric:
        panel.set_xticks(range(len(ticks)), ticks)
    elif all(type(group.values[axis]) is int for group in groups):
        panel.xaxis.get_major_locator().set_params(integer=True)
    panel.set_xlabel(_label(axis))
    panel.grid(axis="y", alpha=0.3)


def _label(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return "".join(letter if letter.isprintable() else "?" for letter in text[:60])
