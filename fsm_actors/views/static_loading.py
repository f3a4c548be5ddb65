"""Opening a chart file only to look at it, with no code run.

If the chart names Python bindings, placeholders stand for them: from the `python` file of a scenario beside
it that mentions it, else from all the Python files beside it; and from what those pass to `load`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Final, NamedTuple

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.loading import load
from fsm_actors.chart.formats.documents import SUFFIXES, Item, Reader, decode, read_bytes
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.language.functions import NAMES, SPATIAL
from fsm_actors.chart.loading import CannotRun
from fsm_actors.describe.analysis import source_of
from fsm_actors.errors import ChartError
from fsm_actors.views.binding_stubs import passed_to_load, placeholders

_UNBOUND: Final = re.compile(r"the name '\w+' is unknown|no coroutine function is bound|`ln` takes |'ln' is a function")
_SCXML: Final = re.compile(r"(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+<(?:[\w.-]+:)?scxml[\s/>]", re.DOTALL)
_SCENARIO: Final = re.compile(r"\b(actors|python|until|rate)\b")
_NEWER: Final = ("ln", "clone", *SPATIAL)
_MOST_NEIGHBOURS: Final = 200


class Sketch(NamedTuple):
    """A chart that may not be fit to run, and the files that would do as its bindings, the likeliest first."""

    chart: Chart[Any]
    python: list[Path]
    refusal: CannotRun | None = None  # why it would not load even with those


def sketch(path: str, bindings: Mapping[str, Any] | None = None) -> Sketch:
    """Raises `ChartError` with the chart's faults. With `bindings`, no placeholders are looked for."""
    hosted = None  # it loads, but names a `host`, which may as well be a binding
    try:
        hosted = load(path, bindings)
        if bindings is not None or not model_of(hosted).needs_host:
            return Sketch(hosted, [])
    except ChartError as error:
        if bindings is not None or not lacks_names(error):
            return _outline(error)
        unbound = error
    names: dict[str, Any] = {}
    passed: dict[str, Any] = {}
    homes: dict[str, Path] = {}
    unreadable: list[ChartError] = []
    named = list(_named_by_scenarios(Path(path)))
    for file in named or _beside(Path(path), (".py",)):
        try:
            found = placeholders(file)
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
        return Sketch(hosted, [])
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
    return Sketch(chart, sorted(dict.fromkeys(used), key=used.count, reverse=True))


def _outline(error: ChartError) -> Sketch:
    if not isinstance(error, CannotRun):
        raise error
    return Sketch(chart_of(error.outline), [], error)


def lacks_names(error: ChartError) -> bool:
    """Whether bindings might mend some of its faults."""
    if isinstance(error, CannotRun):
        return bool(error.unbound)
    return any(_UNBOUND.search(fault.cause) for fault in error.faults)


def is_scenario(path: Path) -> bool:
    """Whether a file's top keys are those of a scenario. Only a file that could be one is parsed."""
    if path.suffix.lower() not in SUFFIXES or not _SCENARIO.search(text_of(path)):
        return False
    keys = _top(path).keys()
    return bool(keys & {"actors", "python", "events", "until", "rate"}) and not keys & {"chart", "states"}


def charts_and_scenarios(folder: Path) -> list[Path]:
    """The files in and below a folder that look like either, even if they cannot be parsed."""
    found = []
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "site-packages")]
        for file in (Path(place, name) for name in names if name[0] != "."):
            ending = file.suffix.lower()
            if ending == ".scxml" or (ending in (*SUFFIXES, ".xml") and file.is_file() and _looks_ours(file)):
                found.append(file)
    return sorted(found)


def _looks_ours(file: Path) -> bool:
    text = text_of(file)
    if file.suffix.lower() == ".xml":  # its root is in ASCII, even if the rest is not UTF-8
        with suppress(ChartError):
            text = text or read_bytes(file).decode("latin-1")
        return bool(_SCXML.match(text))
    if not re.search(r"\b(chart|states|actors|python)\b", text):
        return False
    top = _top(file)
    if not top:
        return bool(re.search(r"""^(\s*"|\[+)?(chart|states|actors)\b""", text, re.MULTILINE))
    python = top.get("python")
    return bool(top.keys() & {"chart", "states", "actors"} or (python and str(python.value).endswith(".py")))


def is_included(path: Path) -> bool:
    """Whether a chart beside this one includes it."""
    pattern = re.compile(rf"\binclude\b.{{0,200}}?(?<![\w-]){re.escape(path.name)}", re.DOTALL)
    return any(pattern.search(text_of(other)) for other in _beside(path, SUFFIXES))


def _beside(path: Path, endings: tuple[str, ...]) -> list[Path]:
    try:
        files = sorted(file for file in path.parent.iterdir() if file.suffix.lower() in endings and file != path)
    except OSError:
        return []
    return [file for file in files[:_MOST_NEIGHBOURS] if file.is_file()]


def text_of(path: Path) -> str:
    """Empty if the file cannot be read."""
    with suppress(ChartError):
        return decode(read_bytes(path), str(path))
    return ""


def _top(path: Path) -> dict[str, Item]:
    with suppress(ChartError):
        top = Reader().parse(read_bytes(path), str(path)).value
        return top if isinstance(top, dict) else {}
    return {}


def _named_by_scenarios(chart: Path) -> Iterator[Path]:
    for file in _beside(chart, SUFFIXES):
        text = text_of(file)
        item = _top(file).get("python") if "python" in text and chart.name in text else None
        if item and isinstance(item.value, str) and os.path.isfile(file.parent / item.value):
            yield file.parent / item.value
