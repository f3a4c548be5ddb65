"""The points of the map, and the classes that give each a colour and a shape.

A *lens* sorts points into classes: `chart`, `state:N` (the leaf in slot N), or `field:NAME`.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Hashable, Sequence
from enum import Enum
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.model import Model, Node
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.budget import Job
from fsm_actors.views.inspector.counts import History, Owner, owner_of, region_name
from fsm_actors.views.inspector.map_panel.points import Batch, Numbers, may_have_place, of_actors, packed
from fsm_actors.views.inspector.previews import label, preview

_CLASSES: Final = 14
_SHAPES: Final = 8  # as many as map.js has
_LENSES: Final = 40
_REMEMBERED: Final = 1000  # classes of one lens
_OTHERS: Final = object()
_SIDES: Final = ("team", "side", "faction", "group", "kind", "species", "colour", "color")


class Legends:
    """What the map remembers, so that a class keeps its colour and its shape when others come and go."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.lenses: dict[str, str] = {}  # the caption of each one that has been on offer
        self.numbers: dict[str, dict[Hashable, int]] = {}  # for each lens, the number of each of its classes


class _Classes:
    """The classes that one lens finds. Past a number that a legend can show, the rest are one."""

    def __init__(self, lens: str, legends: Legends) -> None:
        self.lens, self._history = lens, legends.history
        self._kind, _, self._argument = lens.partition(":")
        self.legend: list[list[Any]] = []  # a name, its colour, whether it is drawn faintly, and its shape
        self.column = array("B")
        self._numbers: dict[Hashable, int] = {}  # the place of each class in the legend
        self._seen = legends.numbers.setdefault(lens, {})
        self._states: dict[int, tuple[Owner, Node]] = {}  # by their places in the legend
        if len(self._seen) > _REMEMBERED:  # as for a field whose text is ever new
            self._seen.clear()

    def reserve(self, model: Model) -> None:
        """Numbers the classes that a chart declares, so that their looks do not depend on which is seen first.

        If there are not enough shapes for them all, the shapes are saved for those that do appear.
        """
        keys: list[Hashable] = [owner_of(model)]
        if self._kind == "field":
            field = model.schema.fields.get(self._argument)
            values = () if field is None else (False, True) if field.kind == "bool" else field.choices
            keys = [value if type(value) is str else preview(value) for value in values[: _SHAPES + 1]]
        elif self._kind == "state" and (slot := int(self._argument)) < model.root.width:
            leaves = (node for node in model.nodes[: limits.PICTURE_PARTS] if not (node.states or node.history))
            keys = [(owner_of(model), leaf.index) for leaf in leaves if leaf.slot == slot and not _ends_actor(leaf)]
        if len(self._seen.keys() | keys) <= _SHAPES:
            for key in keys:
                self._seen.setdefault(key, len(self._seen))

    def add(self, batch: Batch) -> None:
        model, owner = batch.model, owner_of(batch.model)
        keys: list[Any]
        if self._kind == "field":
            keys = [value if type(value) is str else _key(value) for value in batch.values(self._argument)]
            numbers = {key: self._number(key, key if type(key) is str else preview(key)) for key in dict.fromkeys(keys)}
        elif self._kind == "state" and (slot := int(self._argument)) < model.root.width:
            keys = batch.leaves(slot)
            numbers = {key: self._state(batch, slot, key) for key in sorted(set(keys))}
        else:
            keys, numbers = [None] * len(batch.ids), {None: self._number(owner, self._history.title(owner))}
        self.column.extend([numbers[key] for key in keys])

    def _state(self, batch: Batch, slot: int, index: int) -> int:
        if index < 0:
            return self._number(None, "elsewhere", -1)
        leaf = batch.model.nodes[index]
        state = owner_of(batch.model), leaf.index
        number = self._number(state, leaf.name, self._history.colour(batch.series(leaf)), _is_end(leaf))
        if number < _CLASSES:
            self._states[number] = state[0], leaf
        return number

    def _number(self, key: Hashable, name: str, colour: int | None = None, faint: bool = False) -> int:
        if key not in self._numbers:
            if len(self.legend) >= _CLASSES:
                self.legend[_CLASSES:] = [["others", -1, False, self._seen.setdefault(_OTHERS, len(self._seen))]]
                return _CLASSES
            self._numbers[key] = len(self.legend)
            # A replay loads an enum's class anew for each jump, so the value of a field goes by its name.
            number = self._seen.setdefault(name if self._kind == "field" else key, len(self._seen))
            self.legend.append([label(name, 40), number if colour is None else colour, faint, number])
        return self._numbers[key]

    def shown(self) -> dict[str, Any]:
        """States that have one name go by their paths, and if those are the same too, name their charts."""
        names = Counter(leaf.name for _, leaf in self._states.values())
        paths = Counter(leaf.label for _, leaf in self._states.values())
        for number, (owner, leaf) in self._states.items():
            if names[leaf.name] > 1:
                chart = f" ({self._history.title(owner)})" * (paths[leaf.label] > 1)
                self.legend[number][0] = label(leaf.label, 40) + chart
        return {"lens": self.lens, "legend": self.legend, "varies": len(self._seen) > 1, "column": packed(self.column)}


def _key(value: object) -> Hashable:
    value = unwrapped(value)
    return value if isinstance(value, int | Enum) else str(value) if isinstance(value, str) else None


def _ends_actor(leaf: Node) -> bool:
    return leaf.final and len(leaf.lineage) == 2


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


def survey(
    monitor: Monitor, actors: Sequence[Actor], numbers: Numbers, wanted: tuple[str, str], legends: Legends
) -> Job[dict[str, Any] | None]:
    """None if there is no space, and no one has a place. Actors come first, and then the members of swarms.

    `wanted` has the lenses for colour and shape. One that is not on offer gives way to a default.
    """
    batches, stride = yield from of_actors(monitor, actors, numbers)
    counts = {"actors": sum(len(batch.ids) for batch in batches), "stride": stride, "swarm_stride": 1}
    if monitor.swarms:
        from fsm_actors.views.inspector.map_panel.swarms import of_swarms

        more, counts["swarm_stride"] = yield from of_swarms(monitor, numbers)
        batches += more
    if not batches and monitor.space is None:
        return None
    examples: dict[Model, Batch] = {}
    for batch in batches:
        examples.setdefault(batch.model, batch)
    lenses = legends.lenses
    if len(lenses) < 2 * _LENSES and (examples or not lenses):
        lenses |= _lenses(examples)
    side = next((lens for name in _SIDES if (lens := f"field:{name}") in lenses), None)
    usual = (side, "state:0") if side else ("state:0", "chart")
    both = [_Classes(lens if lens in lenses else default, legends) for lens, default in zip(wanted, usual, strict=True)]
    for model in [*(model for model in legends.history.charts.values() if may_have_place(model, numbers)), *examples]:
        for classes in both:
            classes.reserve(model)
        yield
    ids, members, xs, ys = array("I"), array("d"), array("d"), array("d")
    for batch in batches:
        ids.extend(batch.ids)
        members.extend(batch.members)
        xs += batch.xs
        ys += batch.ys
        for classes in both:
            classes.add(batch)
            yield
    columns = {"ids": packed(ids), "members": packed(members), "xs": packed(xs), "ys": packed(ys)}
    return {**columns, **counts, "lenses": lenses, "colour": both[0].shown(), "shape": both[1].shown()}


def _lenses(examples: dict[Model, Batch]) -> dict[str, str]:
    regions: dict[int, dict[str, None]] = {0: {}}
    fields = {}
    for model, batch in list(examples.items())[:_LENSES]:
        for node in model.nodes[: limits.PICTURE_PARTS]:
            if not node.states and node.slot < _LENSES // 2:
                regions.setdefault(node.slot, {})[region_name(node)] = None
        for name, stored in batch.example():
            value = unwrapped(stored)
            if isinstance(value, str | bool | Enum) or (name in _SIDES and isinstance(value, int)):
                fields[f"field:{name}"] = label(name, 40)
    states = {
        f"state:{slot}": label(f"state: {names}" if (names := ", ".join(filter(None, region))) else "state", 40)
        for slot, region in sorted(regions.items())
    }
    return {**states, "chart": "chart", **dict(list(fields.items())[:_LENSES])}
