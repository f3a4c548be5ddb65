"""Loading a chart file to check or draw it, without running any Python.

If the chart uses Python bindings, stubs take their place. The stubs come from the `python` file of a scenario beside
the chart that mentions it, or else from all the Python files beside it. What those files pass to `load` counts too.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Final, NamedTuple

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.loading import load
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.language.functions import NAMES, SPATIAL
from fsm_actors.chart.loading import CannotRun
from fsm_actors.describe.sources import source_of
from fsm_actors.errors import ChartError
from fsm_actors.views.binding_stubs import passed_to_load, stubs_for
from fsm_actors.views.discovery import files_beside, python_files_for, text_of

_UNBOUND: Final = re.compile(r"the name '\w+' is unknown|no coroutine function is bound|`ln` takes |'ln' is a function")
_NEWER: Final = ("ln", "clone", *SPATIAL)


class StaticChart(NamedTuple):
    """A chart that may be unable to run, and the files that could be its bindings, the likeliest first."""

    chart: Chart[Any]
    python: list[Path]
    refusal: CannotRun | None = None  # why it would not load even with those


def load_statically(path: str, bindings: Mapping[str, Any] | None = None) -> StaticChart:
    """Raises `ChartError` with the chart's faults. With `bindings`, no stubs are looked for."""
    hosted = None  # it loads, but names a `host`, which may as well be a binding
    try:
        hosted = load(path, bindings)
        if bindings is not None or not model_of(hosted).needs_host:
            return StaticChart(hosted, [])
    except ChartError as error:
        if bindings is not None or not lacks_names(error):
            return _outline(error)
        unbound = error
    names: dict[str, Any] = {}
    passed: dict[str, Any] = {}
    homes: dict[str, Path] = {}
    unreadable: list[ChartError] = []
    named = list(python_files_for(Path(path)))
    for file in named or files_beside(Path(path), (".py",)):
        try:
            found = stubs_for(file)
            passed.update(passed_to_load(file) if Path(path).name in text_of(file) else {})
        except ChartError as error:
            unreadable.append(error)
            continue
        for name, value in found.items():
            # A file that no one has named must not hide a built-in, nor its import a definition.
            # A chart that is older than one of the newer built-ins may bind its own.
            guess = not named and ((name in NAMES and name not in _NEWER) or isinstance(value, ModuleType))
            if not guess and (name not in names or (source_of(value) and not source_of(names[name]))):
                names[name], homes[name] = value, file
    if hosted is not None and "host" not in names | passed:
        return StaticChart(hosted, [])
    try:
        chart = load(path, names | passed) if names or passed else None
    except ChartError as error:
        chart, unbound = None, error
    if chart is None:
        if isinstance(unbound, CannotRun):
            return _outline(unbound)
        raise ChartError([fault for error in (*unreadable, unbound) for fault in error.faults])
    words = {word for action in model_of(chart).actions() for word in re.findall(r"\w+", action.label)}
    used = [file for name, file in homes.items() if name in words and words.isdisjoint(passed.keys() - names.keys())]
    return StaticChart(chart, sorted(dict.fromkeys(used), key=used.count, reverse=True))


def _outline(error: ChartError) -> StaticChart:
    if not isinstance(error, CannotRun):
        raise error
    return StaticChart(chart_of(error.outline), [], error)


def lacks_names(error: ChartError) -> bool:
    """Whether bindings might mend some of its faults."""
    if isinstance(error, CannotRun):
        return bool(error.unbound)
    return any(_UNBOUND.search(fault.cause) for fault in error.faults)
