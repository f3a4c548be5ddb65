"""Recognises formats that are not supported, such as Mermaid, so that such a file gets one clear error."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import Final

from fsm_actors.chart.formats.text import encoding_of
from fsm_actors.errors import ChartError, Where

_HEAD: Final = 4096  # bytes
_PREAMBLE: Final = re.compile(r"(?:[\s\ufeff]++|(?:#|%%|%YAML|'|```|---|(?:title|config):)[^\n]*+)*+")
_MERMAID: Final = "a Mermaid diagram, which `fsm-actors draw` writes but nothing here reads"
_PLANTUML: Final = "a PlantUML diagram, which is not read"
_OPENINGS: Final = {
    r"statechart *:": "a sismic statechart, whose guards and actions are Python code, so it is not read",
    r"stateDiagram(-v2)?\b(?! *[:=])": _MERMAID,
    r"@startuml\b": _PLANTUML,
}
_SCRIPTS: Final = (".js", ".jsx", ".mjs", ".ts", ".tsx", ".json")
_ENDINGS: Final = {
    **dict.fromkeys((".mmd", ".mermaid"), _MERMAID),
    **dict.fromkeys((".puml", ".plantuml", ".pu", ".iuml"), _PLANTUML),
}


def refuse_unsupported(content: bytes, file: str) -> None:
    """Raises `ChartError` if the first words of a file, or its ending, are those of another tool."""
    text, ending = content[:_HEAD].decode(encoding_of(content), "replace"), PurePath(file).suffix.lower()
    if ending in _SCRIPTS and re.search(r"\bcreateMachine\b", text) and not re.match(r"[\s\ufeff]*\{", text):
        advice = "export the machine as JSON from XState's editor, or save `JSON.stringify(machine.config)`"
        raise ChartError(f"this is JavaScript for XState, which cannot run here; {advice}", Where(file))
    opening = text.partition("```mermaid")[2] if ending == ".md" else text
    opening = _PREAMBLE.sub("", opening, count=1)
    kinds = (kind for pattern, kind in _OPENINGS.items() if re.match(pattern, opening))
    if kind := next(kinds, _ENDINGS.get(ending)):
        raise ChartError(f"this is {kind}; write its states as a YAML chart file", Where(file))
