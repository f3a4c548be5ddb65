"""Charts as the page needs them: their states, from which it draws boxes, and a picture if Graphviz is there.

Graphviz holds the interpreter's lock for as long as a layout takes, so it runs in a process of its own. Its SVG
reaches the page as a tree of listed elements and attributes, never as markup.
"""

from __future__ import annotations

import asyncio
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any, Final
from xml.etree import ElementTree

import anyio

from fsm_actors import limits
from fsm_actors.chart.model import Model, Node
from fsm_actors.describe import captions, diagrams
from fsm_actors.errors import UnknownName
from fsm_actors.views.event_text import event_names
from fsm_actors.views.inspector.previews import label

_RULES: Final = 12  # lines of hooks and rules in one box
_EVENTS: Final = 200
_PATIENCE: Final = 30
_LAY_OUT: Final = (
    "import sys, pygraphviz; "
    "graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode()); "
    "sys.stdout.buffer.write(graph.draw(format='svg', prog='dot'))"
)
_ELEMENTS: Final = {"svg", "g", "path", "polygon", "polyline", "ellipse", "text"}
_ATTRIBUTES: Final = {
    *("id", "class", "viewBox", "transform", "d", "points", "x", "y", "cx", "cy", "rx", "ry", "fill", "stroke"),
    *("stroke-width", "stroke-dasharray", "text-anchor", "font-family", "font-size", "font-weight", "font-style"),
}


class Charts:
    """The charts that a page has come across, by number."""

    def __init__(self) -> None:
        self._numbers: dict[Model, int] = {}
        self._pictures: dict[Model, dict[str, Any]] = {}
        self._drawing = asyncio.Lock()

    def number(self, model: Model) -> int:
        return self._numbers.setdefault(model, len(self._numbers))

    def __getitem__(self, number: int) -> Model:
        if number >= len(self._numbers):
            raise UnknownName(f"there is no chart number {number}; reload the page")
        return list(self._numbers)[number]

    async def picture(self, model: Model) -> dict[str, Any]:
        """{"svg": a tree}, or {"note": why there is none}."""
        async with self._drawing:
            if model not in self._pictures:
                self._pictures[model] = await _draw(model)
        return self._pictures[model]


def is_large(model: Model) -> bool:
    """Whether the page gets only the states that are lit."""
    return len(model.nodes) > limits.PICTURE_PARTS


def description(model: Model) -> dict[str, Any]:
    nodes = model.nodes[: limits.PICTURE_PARTS]
    events = event_names(rule for node in nodes for rule in node.rules)[:_EVENTS]
    return {"name": label(model.name), "events": events, "states": [] if is_large(model) else boxes(nodes)}


def boxes(nodes: Iterable[Node]) -> list[dict[str, Any]]:
    """The states, each after its parent."""
    return [
        {
            "index": node.index,
            "parent": node.parent and node.parent.index,
            "name": label(node.name, 60),
            "kind": f"{node.history} history" if node.history else "parallel" * node.parallel or "final" * node.final,
            "rules": [label(line, 100) for line in lines[:_RULES]],
            "more": max(len(lines) - _RULES, 0),
        }
        for node in nodes
        for lines in [list(_behaviour(node))]
    ]


def _behaviour(node: Node) -> Iterator[str]:
    yield from (f"{title} / {code}" if code else title for title, code in captions.hooks(node))
    yield from map(captions.whole, filter(captions.is_written, node.rules))


async def _draw(model: Model) -> dict[str, Any]:
    if find_spec("pygraphviz") is None or getattr(sys, "frozen", False):
        return {"note": "For arrows: pip install 'fsm-actors[draw]'"}
    if is_large(model):
        return {"note": "A chart this large shows only its active and paused states."}
    if len(model.nodes) + sum(1 for rule in model.rules() if rule.move) > limits.PICTURE_PARTS:
        return {"note": "This chart has too many arrows to draw."}
    dot = await anyio.to_thread.run_sync(diagrams.dot, model)
    try:
        with anyio.fail_after(_PATIENCE):
            done = await anyio.run_process([sys.executable, "-P", "-c", _LAY_OUT], input=dot.encode())
        return {"svg": _tree(ElementTree.fromstring(done.stdout))}
    except (OSError, subprocess.CalledProcessError, ElementTree.ParseError):
        return {"note": "Graphviz could not draw this chart; `fsm-actors draw` may say why."}


def _tree(element: ElementTree.Element) -> list[Any]:
    """[tag, attributes, text, children]"""
    tag = _tag(element)
    attributes = {name: value for name, value in element.attrib.items() if name in _ATTRIBUTES}
    children = [_tree(child) for child in element if _tag(child) in _ELEMENTS]
    return [tag, attributes, element.text or "" if tag == "text" else "", children]


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
