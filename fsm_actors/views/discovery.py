"""Finding the charts, scenarios and Python files in a folder, and telling them apart by their text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final

from fsm_actors.chart.formats.documents import SUFFIXES, Item, Reader, decode, read_bytes
from fsm_actors.errors import ChartError

_SCXML: Final = re.compile(r"(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+<(?:[\w.-]+:)?scxml[\s/>]", re.DOTALL)
_SCENARIO: Final = re.compile(r"\b(actors|python|until|rate)\b")
_MOST_NEIGHBOURS: Final = 200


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
    return any(pattern.search(text_of(other)) for other in files_beside(path, SUFFIXES))


def files_beside(path: Path, endings: tuple[str, ...]) -> list[Path]:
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


def python_files_for(chart: Path) -> Iterator[Path]:
    """The `python` of each scenario beside a chart file that mentions that file."""
    for file in files_beside(chart, SUFFIXES):
        text = text_of(file)
        item = _top(file).get("python") if "python" in text and chart.name in text else None
        if item and isinstance(item.value, str) and os.path.isfile(file.parent / item.value):
            yield file.parent / item.value
