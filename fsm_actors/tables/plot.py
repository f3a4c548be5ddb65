"""A picture of a `History`: the count in each state, and below it a panel for each kind of field."""

from __future__ import annotations

import io
import warnings
from functools import partial
from pathlib import Path
from typing import Any, Final

from fsm_actors.describe.text import shorten, visible
from fsm_actors.extras import require
from fsm_actors.tables.series import History
from fsm_actors.tables.writing import check_target, write_result

SUFFIXES: Final = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_LINES: Final = 20  # in a panel; past that no one can tell them apart
_PANELS: Final = 8
_UNITS: Final = (("years", 31_536_000), ("days", 86_400), ("hours", 3600), ("minutes", 60))


def check_plot(path: Path) -> None:
    check_target(path, SUFFIXES)
    require("matplotlib", "plot")


def new_figure(size: tuple[float, float]) -> Any:
    """A figure that pyplot does not know of, so it opens no window and need not be closed. A notebook shows it."""
    figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
    figure._repr_png_ = partial(picture, figure, "png", 90)
    return figure


def draw(history: History, title: str) -> Any:
    panels, times = _panels(history), history.times()
    unit, size = next(((unit, size) for unit, size in _UNITS if times[-1] >= 5 * size), ("seconds", 1))
    times = [time / size for time in times]
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with require("matplotlib", "plot").rc_context(style):
        figure = new_figure((10, 2.2 + 2.3 * len(panels)))
        ratios = [1.7] + [1] * (len(panels) - 1)
        grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
        for axes, (label, lines) in zip(grid, panels, strict=True):
            _draw(axes, times, lines)
            axes.set_ylabel(_text(label))
        grid[0].set_title(_text(title), loc="left")
        grid[0].set_ylim(bottom=0)
        grid[0].yaxis.get_major_locator().set_params(integer=True)
        grid[0].yaxis.set_major_formatter("{x:,.0f}")
        grid[-1].set_xlabel(f"time ({unit})")
        return figure


def picture(figure: Any, kind: str, dpi: int = 120) -> bytes:
    with require("matplotlib", "plot").rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content := io.BytesIO(), dpi=dpi, format=kind)
    return content.getvalue()


def write_figure(path: Path, figure: Any) -> Path:
    """Returns the file, as `write_result` does."""
    return write_result(path, picture(figure, path.suffix[1:].lower()))


def _panels(history: History) -> list[tuple[str, dict[str, list[float]]]]:
    samples = [sample for _, _, sample in history.rows]
    states = {path: [float(sample.states[path]) for sample in samples] for path in history.states}
    fields: dict[str, dict[str, list[float]]] = {}
    for name in history.fields:
        values = [history.value(sample, name) for sample in samples]
        if any(isinstance(value, int | float) for value in values):
            how, bracket, inner = name.partition("=")[0].rstrip(")").rpartition("(")
            field = inner.rpartition(".")[2]
            line = list(map(_drawable, values))
            fields.setdefault(f"{how}({field})" if bracket else field, {})[name] = line
    return [("actors", {path: line for path, line in states.items() if any(line)}), *fields.items()][:_PANELS]


def _drawable(value: Any) -> float:
    """NaN leaves a gap. An axis needs room beyond its largest number."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else float("nan")


def _draw(axes: Any, times: list[float], lines: dict[str, list[float]]) -> None:
    largest = set(sorted(lines, key=lambda name: -max(lines[name]))[:_LINES])
    names = [name for name in lines if name in largest]
    marker = "o" if len(times) == 1 else ""
    drawn = [
        axes.plot(times, lines[name], "--" if place >= 10 else "-", marker=marker, drawstyle="steps-post")[0]
        for place, name in enumerate(names)
    ]
    axes.grid(alpha=0.25)
    axes.margins(x=0)
    if drawn:
        title = f"the {_LINES} largest of {len(lines):,}" if len(lines) > _LINES else None
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "ncols": 1 + (len(names) > 12)}
        axes.legend(drawn, list(map(_text, names)), title=title, frameon=False, fontsize="small", **place)


def _text(text: str) -> str:
    return shorten(visible(text), 60)
