"""A diagram as a Mermaid `stateDiagram-v2`.

Mermaid cannot style single arrows, so signs tell timers, pushes and pops apart. States go by numbers, and
in users' text all but letters, digits and harmless signs is written as a character code.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Final

from fsm_actors.chart.model import Node
from fsm_actors.describe.diagrams.outline import Caption, Mark, Outline, fitted

_STYLES: Final = {
    "final": "stroke-width:4px,stroke:#1f2937",
    "region": "stroke-dasharray:6 4",
    "mark": "fill:none,stroke-dasharray:2 2",
    "active": "fill:#bbf7d0,stroke:#15803d,color:#1f2937",
    "paused": "fill:#f3e8ff,stroke:#7e22ce,color:#1f2937",
}
_SIGNS: Final = {"push": "⤵ push#58; ", "pop": "⤴ pop#58; "}
# Mermaid finds `direction LR` anywhere in a line, and takes a line with `style` or `classDef` for one of those.
_RISKY: Final = re.compile(r"[^\w .,/()=?!']|(?<![^\W_])_|_(?![^\W_])|(?<=directio)n|(?<=styl)e|(?<=classDe)f", re.I)


def write(outline: Outline, active: Collection[Node], paused: Collection[Node]) -> str:
    root = outline.model.root
    boxed = bool(outline.lines[root]) or root.parallel or not root.children
    lines = ["stateDiagram-v2", "  direction LR", *(_state if boxed else _inside)(outline, root, "  ")]
    for source, target, kind, captions in outline.arrows:
        if not (isinstance(source, Mark) and source.kind == "start"):
            label = "<br>".join(_SIGNS.get(kind, "") + _caption(caption) for caption in captions)
            lines.append(f"  {_id(source)} --> {_id(target)}{f' : {label}' if label else ''}")
    classes: dict[str, Sequence[Node | Mark]] = {
        "final": [node for node in outline.model.nodes if node.final],
        "region": [region for node in outline.model.nodes if _is_undivided(node) for region in node.states],
        "mark": [mark for marks in outline.marks.values() for mark in marks if mark.kind not in ("start", "fork")],
        "active": [node for node in active if not node.states],
        "paused": [node for node in paused if not node.states and node not in active],
    }
    for name, members in classes.items():
        if members:
            lines += [f"  classDef {name} {_STYLES[name]}", f"  class {','.join(map(_id, members))} {name}"]
    return "\n".join(lines) + "\n"


def _id(end: Node | Mark) -> str:
    return end.id if isinstance(end, Mark) else f"s{end.index}"


def _text(text: str) -> str:
    return _RISKY.sub(lambda found: f"#{ord(found[0])};", text)


def _caption(caption: Caption) -> str:
    words = (caption.trigger, caption.guard, caption.effect and f"/ {caption.effect}")
    sign = {"timer": "◷ ", "code": "ƒ "}.get(caption.kind, "")
    return sign + _text(" ".join(filter(None, words)))


def _is_undivided(node: Node) -> bool:
    """Mermaid fails to lay out deeply nested regions that `--` parts, so those are dashed boxes instead."""
    around = (above.parallel for above in node.lineage[:-1])
    return node.parallel and (any(around) or any(child.states for region in node.states for child in region.states))


def _state(outline: Outline, node: Node, indent: str) -> Iterator[str]:
    title = {"shallow": "(H) ", "deep": "(H#42;) "}.get(node.history or "", "◉ " * node.final) + _text(
        fitted(node.name)
    )
    lines = ["parallel"] * _is_undivided(node) + list(map(_caption, outline.lines[node]))
    if node.children:
        yield f'{indent}state "{" · ".join([title, *lines])}" as {_id(node)} {{'
        yield from _inside(outline, node, indent + "  ")
        yield f"{indent}}}"
    else:
        yield f'{indent}state "{"<br>".join([title, *lines])}" as {_id(node)}'


def _inside(outline: Outline, node: Node, indent: str) -> Iterator[str]:
    if node.parent and not node.parallel:
        yield f"{indent}direction LR"
    for mark in outline.marks.get(node, ()):
        if mark.kind == "fork":
            yield f"{indent}state {mark.id} <<fork>>"
        elif mark.kind != "start":
            yield f'{indent}state "{mark.kind}" as {mark.id}'
    if not node.parallel:  # before the states: the last box to mention one gets it
        yield from (f"{indent}[*] --> {_id(target)}" for target in node.initial or node.states[:1])
    divided = node.parallel and not _is_undivided(node)
    for child in node.children.values():
        if divided and not child.history and child is not node.states[0]:
            yield f"{indent}--"
        yield from _state(outline, child, indent)
