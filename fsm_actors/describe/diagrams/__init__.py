"""Diagrams of a chart, with some states lit as `active` or `paused`.

In the SVG each state is a `<g id="state-N">`, N being its `Node.index`, with the class `state` and, if lit,
`active` or `paused`. The first shape inside is its body.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from html import escape

from fsm_actors import limits
from fsm_actors.chart.model import Model, Node
from fsm_actors.describe.diagrams import to_dot, to_mermaid
from fsm_actors.describe.diagrams.outline import Outline
from fsm_actors.describe.text import visible
from fsm_actors.errors import UsageError
from fsm_actors.extras import require


def mermaid(model: Model, active: Collection[Node] = (), paused: Collection[Node] = ()) -> str:
    return to_mermaid.write(Outline(model), active, paused)


def dot(model: Model) -> str:
    return to_dot.write(Outline(model), (), ())[0]


def svg(model: Model, active: Collection[Node] = (), paused: Collection[Node] = ()) -> str:
    """One `<svg>` element. Raises `MissingExtra`, and `UsageError` for a chart too large to lay out."""
    text = _render(model, active, paused, "svg").decode()
    text = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", text[text.index("<svg") :])  # Graphviz's own names

    def titled(found: re.Match[str]) -> str:
        node = model.nodes[int(found[1])]
        return f'<g id="state-{found[1]}"{found[2]}><title>{escape(visible(node.path or node.name))}</title>'

    return re.sub(r'<g id="state(?:&#45;|-)(\d+)"([^>]*)>', titled, text)


def png(model: Model) -> bytes:
    return _render(model, (), (), "png", "-Gdpi=144 -Gsize=60,60")


def _render(model: Model, active: Collection[Node], paused: Collection[Node], format: str, options: str = "") -> bytes:
    pygraphviz = require("pygraphviz", "draw")
    source, bends = to_dot.write(Outline(model), active, paused)
    if (size := len(model.nodes) + bends) > limits.PICTURE_PARTS:
        raise UsageError(
            f"the chart {model.name!r} is too large for a picture ({size:,} states and stretches of arrow; the limit "
            f"is {limits.PICTURE_PARTS:,}); draw its included charts one by one, or write DOT or Mermaid"
        )
    graph = pygraphviz.AGraph(string=source)
    picture: bytes = graph.draw(format=format, prog="dot", args=options)
    return picture
