"""The map: where the actors with `x` and `y` are, and the classes that give each a colour and a shape.

A *lens* sorts actors into classes: `chart`, `state:N` (the leaf in slot N), or `field:NAME`. Columns travel
as base64 of little-endian arrays, which costs a tenth of JSON numbers.
"""

from __future__ import annotations

import sys
from array import array
from base64 import b64encode
from collections.abc import Hashable, Sequence
from enum import Enum
from numbers import Real
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.model import Model, Node
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.views.inspector.budget import Job
from fsm_actors.views.inspector.counts import History, region_name, runs
from fsm_actors.views.inspector.previews import label, members, preview

_CLASSES: Final = 14
_LENSES: Final = 40
_SIDES: Final = ("team", "side", "faction", "group", "kind", "species", "colour", "color")


class _Classes:
    """The classes that one lens finds. Past a number that a legend can show, the rest are one."""

    def __init__(self, lens: str, history: History) -> None:
        self.lens, self._history = lens, history
        self._kind, _, self._argument = lens.partition(":")
        self.legend: list[list[Any]] = []  # a name, its colour among the counts, and whether it is drawn faintly
        self.column = array("B")
        self._numbers: dict[Hashable, int] = {}

    def add(self, model: Model, actors: list[Actor]) -> None:
        keys: list[Any]
        if self._kind == "field":
            values = (getattr(actor.root, self._argument, None) for actor in actors)
            keys = [value if type(value) is str else _key(value) for value in values]
            numbers = {key: self._number(key, key if type(key) is str else preview(key)) for key in set(keys)}
        elif self._kind == "state" and (slot := int(self._argument)) < model.root.width:
            keys = [actor.at[slot] for actor in actors]
            numbers = {key: self._state(model, slot, key) for key in sorted(set(keys))}
        else:
            keys, numbers = [None] * len(actors), {None: self._number(model, model.name)}
        self.column.extend([numbers[key] for key in keys])

    def _state(self, model: Model, slot: int, index: int) -> int:
        if index < 0:
            return self._number(None, "elsewhere", -1)
        leaf = model.nodes[index]
        return self._number(leaf, leaf.name, self._history.colour((model.name, slot, leaf.label)), _is_end(leaf))

    def _number(self, key: Hashable, name: str, colour: int | None = None, faint: bool = False) -> int:
        if key not in self._numbers:
            if len(self.legend) >= _CLASSES:
                self.legend[_CLASSES:] = [["others", -1, False]]
                return _CLASSES
            self._numbers[key] = len(self.legend)
            self.legend.append([label(name, 40), colour, faint])
        return self._numbers[key]

    def shown(self) -> dict[str, Any]:
        return {"lens": self.lens, "legend": self.legend, "column": _packed(self.column)}


def _key(value: object) -> Hashable:
    value = unwrapped(value)
    return value if isinstance(value, int | Enum) else str(value) if isinstance(value, str) else None


def _is_end(leaf: Node) -> bool:
    """Whether an actor that comes here from elsewhere does nothing more, as the dead do."""
    busy = (
        node.parallel
        or node.tasks
        or "update" in node.hooks
        or any(r.move or r.handler or r.effects for r in node.rules)
        for node in leaf.lineage
    )
    return bool(leaf.parent and len(leaf.parent.states) > 1) and not any(busy)


def survey(actors: Sequence[Actor], colour: str, shape: str, history: History) -> Job[dict[str, Any] | None]:
    """None if no actor has a place. A lens that is not on offer gives way to a default."""
    stride = -(-len(actors) // limits.MAP_POINTS) or 1
    ids, xs, ys = array("I"), array("d"), array("d")
    found: list[tuple[Model, list[Actor]]] = []
    examples: dict[Model, Actor] = {}
    for model, run in runs(actors[::stride]):
        placed, across, down = _places(model, run)
        if placed:
            ids.extend([actor.number for actor in placed])
            xs += across
            ys += down
            found.append((model, placed))
            examples.setdefault(model, placed[0])
        yield
    if not found:
        return None
    lenses = _lenses(examples)
    side = next((lens for name in _SIDES if (lens := f"field:{name}") in lenses), None)
    usual = (side, "state:0") if side else ("state:0", "chart")
    both = [
        _Classes(lens if lens in lenses else default, history)
        for lens, default in zip((colour, shape), usual, strict=True)
    ]
    for model, run in found:
        for classes in both:
            classes.add(model, run)
        yield
    columns = {"ids": _packed(ids), "xs": _packed(xs), "ys": _packed(ys)}
    return {**columns, "stride": stride, "lenses": lenses, "colour": both[0].shown(), "shape": both[1].shown()}


def _places(model: Model, actors: list[Actor]) -> tuple[list[Actor], array[float], array[float]]:
    try:
        return actors, array("d", [a.root.x for a in actors]), array("d", [a.root.y for a in actors])
    except Exception:
        some = model.schema.open or "x" in model.schema.fields or hasattr(model.schema.cls, "x")
    placed = [(actor, place) for actor in actors if (place := _place(actor))] if some else []
    return [actor for actor, _ in placed], array("d", [p[0] for _, p in placed]), array("d", [p[1] for _, p in placed])


def _place(actor: Actor) -> tuple[float, float] | None:
    try:
        x, y = actor.root.x, actor.root.y
        return (float(x), float(y)) if isinstance(x, Real) and isinstance(y, Real) else None
    except Exception:  # they may be properties
        return None


def _lenses(examples: dict[Model, Actor]) -> dict[str, str]:
    regions: dict[int, dict[str, None]] = {0: {}}
    fields = {}
    for model, actor in list(examples.items())[:_LENSES]:
        for node in model.nodes[: limits.PICTURE_PARTS]:
            if not node.states and node.slot < _LENSES // 2:
                regions.setdefault(node.slot, {})[region_name(node)] = None
        for name, stored in members(actor.root):
            value = unwrapped(stored)
            if isinstance(value, str | bool | Enum) or (name in _SIDES and isinstance(value, int)):
                fields[f"field:{name}"] = label(name, 40)
    states = {
        f"state:{slot}": label(f"state: {names}" if (names := ", ".join(filter(None, region))) else "state", 40)
        for slot, region in sorted(regions.items())
    }
    return {**states, "chart": "chart", **dict(list(fields.items())[:_LENSES])}


def _packed(column: array[Any]) -> str:
    if sys.byteorder == "big":
        column.byteswap()
    return b64encode(column).decode()
