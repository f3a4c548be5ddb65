"""A diagram in the DOT language.

Graphviz has no arrows between clusters: one is drawn to a node inside and cut off at the border.
Users' text appears only inside HTML labels, escaped; all names in the graph are made from numbers.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from html import escape
from math import inf
from textwrap import wrap
from typing import Final

from fsm_actors.chart.model import Node
from fsm_actors.describe.diagrams.outline import Arrow, Caption, Mark, Outline, fitted
from fsm_actors.describe.diagrams.ranking import rank

INK: Final = "#1f2937"
GREY: Final = "#5b6675"
GUARD: Final = "#0f766e"
COLOURS: Final = {"event": INK, "timer": "#b45309", "auto": "#1d4ed8", "hook": GREY, "code": GREY, "stack": "#7e22ce"}
_FONT: Final = 'fontname="Helvetica,Arial,sans-serif"'
_MARKS: Final = {
    "start": f'shape=circle, label="", width=0.13, style=filled, fillcolor="{INK}", color="{INK}"',
    "fork": f'shape=box, label="", width=0.05, height=0.35, style=filled, fillcolor="{INK}", color="{INK}"',
    **{
        word: f'label="{word}", fontsize=10, height=0.24, margin="0.08,0.02", style="rounded,dotted", '
        f'color="{colour}", fontcolor="{colour}"'
        for word, colour in (("any", GREY), ("restart", GREY), ("pop", COLOURS["stack"]))
    },
}


def write(outline: Outline, active: Collection[Node], paused: Collection[Node]) -> tuple[str, int]:
    """The text, and about how many bends its arrows will have."""
    writer = _Writer(outline, set(active), set(paused))
    ends = list(map(writer.ends, outline.arrows))
    plan = rank([(left, right) for left, right, _ in ends])
    arrows = (
        _arrow(arrow, *((right, left, not back) if (left, right) in plan.backwards else (left, right, back)))
        for arrow, (left, right, back) in zip(outline.arrows, ends, strict=True)
    )
    lines = [
        "digraph chart {",
        f'  graph [compound=true, rankdir=LR, nodesep=0.35, ranksep=0.22, pad=0.1, bgcolor="white", {_FONT}'
        f"{plan.options}]",
        f"  node [shape=box, width=0, height=0, fontsize=13, {_FONT}]",
        f"  edge [fontsize=11, arrowsize=0.7, {_FONT}]",
        *writer.state(outline.model.root, "  "),
        *arrows,
        "}\n",
    ]
    return "\n".join(lines), plan.bends


def _text(text: str, colour: str, tag: str = "") -> str:
    safe = escape(text).replace("\\", "\\\\")  # Graphviz fills in \N and \G even here
    return f'<font color="{colour}">{f"<{tag}>{safe}</{tag}>" if tag else safe}</font>'


def _rows(caption: Caption, width: int, prefix: str = "") -> list[list[str]]:
    """A caption in lines of about `width` characters, which keeps a diagram narrow enough for a page."""
    pieces = [
        (prefix and f"{prefix}:", COLOURS["stack"], "b"),
        (caption.trigger, COLOURS[caption.kind], "b" if caption.kind in ("event", "timer", "auto") else ""),
        (caption.guard, GUARD, ""),
        (caption.effect and f"/ {caption.effect}", GREY, ""),
    ]
    rows: list[list[str]] = []
    room = 0
    for text, colour, tag in pieces:
        whole_calls = text.replace(", ", ",\xa0")
        for line in wrap(whole_calls, width + 5, break_long_words=False, break_on_hyphens=False):
            if len(line) > room:
                rows.append([])
                room = width
            rows[-1].append(f'<font point-size="11">{_text(line, colour, tag)}</font>')
            room -= len(line) + 1
    return rows


def _table(rows: list[list[str]], align: str) -> str:
    cells = "".join(f'<tr><td align="{align}">{" ".join(row)}</td></tr>' for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="0">{cells}</table>>'


def _sides(arrow: Arrow) -> tuple[Node | Mark, Node | Mark] | None:
    """The two things, side by side in one box, that are or hold the arrow's ends."""
    ways = ((*end.home.lineage, end) if isinstance(end, Mark) else end.lineage for end in (arrow.source, arrow.target))
    return next(((one, other) for one, other in zip(*ways, strict=False) if one != other), None)


def _ranks(outline: Outline) -> tuple[dict[Node | Mark, int], dict[Node | Mark, int]]:
    """The order in which each box's start leads to its states, and the column in it at which each one ends."""
    onward: dict[Node | Mark, list[Node | Mark]] = {}
    for source, target in filter(None, map(_sides, outline.arrows)):
        onward.setdefault(source, []).append(target)
    places: dict[Node | Mark, int] = {}
    depths: dict[Node | Mark, int] = {}
    widths: dict[Node | Mark, int] = {}
    for box in reversed(outline.model.nodes):  # inner boxes first, as their widths push the next state to the right
        queue: list[Node | Mark] = [mark for mark in outline.marks.get(box, ()) if mark.kind == "start"]
        for source in queue:
            places[source] = len(places)
            for target in onward.get(source, ()):
                if target not in depths:
                    depths[target] = depths.get(source, 0) + widths.get(target, 1)
                    queue.append(target)
        widths[box] = 1 + max((depths.setdefault(child, widths[child]) for child in box.states), default=0)
    return places, depths


class _Writer:
    def __init__(self, outline: Outline, active: set[Node], paused: set[Node]) -> None:
        self.outline, self.active, self.paused = outline, active, paused
        self.places, depths = _ranks(outline)
        boxes = (node for node in outline.model.nodes if node.states)
        self.lasts = {box: max(reversed(box.states), key=depths.__getitem__) for box in boxes}

    def state(self, node: Node, indent: str) -> Iterator[str]:
        light = "active" if node in self.active else "paused" if node in self.paused else ""
        identity = f'id="state-{node.index}", class="{f"state {light}".strip()}"'
        if not node.children:
            yield f"{indent}s{node.index} [{identity}, {self.leaf(node, light)}]"
        else:
            yield f"{indent}subgraph cluster{node.index} {{"
            yield f"{indent}  graph [{identity}, {self.box(node, light)}]"
            for mark in self.outline.marks.get(node, ()):
                yield f"{indent}  {mark.id} [{_MARKS[mark.kind]}]"
            # Left to right, Graphviz stacks what is not connected from the bottom up.
            for child in reversed(node.children.values()) if node.parallel else node.children.values():
                yield from self.state(child, indent + "  ")
            yield f"{indent}}}"
        if node.parent is None and not node.children:
            yield from (f"{indent}{mark.id} [{_MARKS[mark.kind]}]" for mark in self.outline.marks.get(node, ()))

    def label(self, node: Node, align: str) -> str:
        title = [_text(fitted(node.name), INK, "b")]
        notes = ["parallel"] * node.parallel
        if node.parent and node is node.part.root:
            notes.append(f"chart {fitted(node.part.spec.root.name)}")
        if notes:
            title.append(f'<font point-size="11">{_text(", ".join(notes), GREY, "i")}</font>')
        rows = [row for line in self.outline.lines[node] for row in _rows(line, 80 if node.states else 29)]
        return _table([title, *rows], align)

    def leaf(self, node: Node, light: str) -> str:
        if node.history:
            sign = "H*" if node.history == "deep" else "H"
            return f'shape=circle, label=<<b>{sign}</b>>, fixedsize=true, width=0.38, fontsize=12, color="{INK}"'
        fill, border = {"active": ("#bbf7d0", "#15803d"), "paused": ("#f3e8ff", COLOURS["stack"])}.get(
            light, ("#e5e7eb", INK) if node.final else ("white", GREY)
        )
        dashed = ",dashed" if node.parent and node.parent.parallel else ""
        return (
            f'label={self.label(node, "center")}, style="rounded,filled{dashed}", fillcolor="{fill}", '
            f'color="{border}", penwidth={2 if light else 1.1}, margin="0.14,0.08", height=0.42, '
            f"peripheries={1 + node.final}"
        )

    def box(self, node: Node, light: str) -> str:
        region = bool(node.parent and node.parent.parallel)
        fill = "white" if node.parent is None else "#fafbfd" if len(node.lineage) % 2 else "#eef2f7"
        border = {"active": "#15803d", "paused": COLOURS["stack"]}.get(light, "#8794a6" if node.parent else "#d1d5db")
        return (
            f'label={self.label(node, "left")}, labeljust=l, fontsize=14, margin=12, fillcolor="{fill}", '
            f'style="filled,{"dashed" if region else "rounded"}", color="{border}", penwidth={1.8 if light else 1.1}'
        )

    def ends(self, arrow: Arrow) -> tuple[str, str, bool]:
        """The nodes at the left and the right of an arrow, and whether it points to the left.

        Graphviz knows nothing of boxes when it ranks, so an arrow back to an earlier state has to be turned round.
        """
        sides = _sides(arrow)
        back = bool(sides and self.places.get(sides[1], inf) < self.places.get(sides[0], -1))
        left, right = (arrow.target, arrow.source) if back else (arrow.source, arrow.target)
        return self.end(left, True), self.end(right, False), back

    def end(self, end: Node | Mark, leaving: bool) -> str:
        """The node at which an arrow ends: in a box, the first one if it arrives, and the last if it leaves."""
        while isinstance(end, Node) and end.states:
            if not leaving and Mark("start", end) in self.outline.marks.get(end, ()):
                return Mark("start", end).id
            end = self.lasts[end] if leaving else end.states[0]
        return end.id if isinstance(end, Mark) else f"s{end.index}"


def _arrow(arrow: Arrow, tail: str, head: str, backwards: bool) -> str:
    """`tail` is laid out before `head`. If `backwards`, the arrow's point is at the tail."""
    source, target = arrow.source, arrow.target
    kind = arrow.captions[0].kind if arrow.captions else "event"
    stacks = arrow.kind in ("push", "pop")
    colour = COLOURS["stack" if stacks else kind]
    style = "dashed" if arrow.kind == "pop" else "dotted" if kind == "code" else "solid"
    words = [f'color="{colour}"', f"style={style}", f"penwidth={1.8 if arrow.kind == 'push' else 1.1}"]
    sides = ("head", "tail") if backwards else ("tail", "head")
    if backwards:
        words.append("dir=back")
    if stacks:
        words.append(f"arrow{sides[1]}={'normalnormal' if arrow.kind == 'push' else 'empty'}")
    if isinstance(source, Node) and source.states:
        words.append(f"l{sides[0]}=cluster{source.index}")
    if isinstance(target, Node) and target.states:
        words.append(f"l{sides[1]}=cluster{target.index}")
    rows = [row for caption in arrow.captions for row in _rows(caption, 16, arrow.kind * stacks)]
    if rows:
        words.append(f"label={_table(rows, 'center')}")
    return f"  {tail} -> {head} [{', '.join(words)}]"
