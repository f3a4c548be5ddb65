"""The two kinds of group in a scene: a swarm as it was published, and some actors' sightings turned into columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Final

import numpy as np

from fsm_actors.chart.language.permissions import is_actor
from fsm_actors.errors import UnknownName
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.space.members import FIELD, Sighting
from fsm_actors.space.shapes import Grid, Network, Space
from fsm_actors.swarm.refs import ID_BITS, ID_MASK, Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.geometry import Places, item_of
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.scene import Shown
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import is_within
from fsm_actors.swarm.values import Choice, Unfit, can_be_ref

_ABSENT: Final = object()


class Published:
    """A copy of what others may read of the entities that `inside` marks."""

    def __init__(
        self, crowd: SwarmState, host: Any, shape: Space, placed: Places, inside: Array, shown: Collection[str]
    ) -> None:
        self.crowd, self.host, self.shape, self.plan = crowd, host, shape, crowd.plan
        self.book = crowd.book
        self.every_id, self._rows = crowd.ids, None if inside.all() else inside.nonzero()[0]
        self.ids = crowd.ids if self._rows is None else crowd.ids[self._rows]
        self.places = placed if self._rows is None else tuple(map(self._copied, placed))
        names = [name for name in shown if name in crowd.data and name not in shape.fields]
        self.data = {name: self._copied(crowd.data[name]) for name in names}
        self.leaves = list(map(self._copied, crowd.table.slots()))

    def _copied(self, column: Array) -> Array:
        return column.copy() if self._rows is None else column[self._rows]

    def members(self, ids: Array) -> Array:
        """The member that has each of these ids, or -1."""
        if not len(self.ids):
            return np.full(len(ids), -1)
        found = self.ids[:-1].searchsorted(ids)
        return np.where(self.ids[found] == ids, found, -1)

    def members_in_rows(self, rows: Array) -> Array:
        """Like `members`, for rows of the swarm as it is now."""
        if self.crowd.ids is not self.every_id:
            return self.members(self.crowd.ids[rows])
        return rows if self._rows is None else self._member_of_row[rows]

    @cached_property
    def _member_of_row(self) -> Array:
        members = np.full(len(self.every_id), -1)
        members[self._rows] = np.arange(len(self.ids))
        return members

    def field(self, name: str) -> Shown | None:
        if name in self.shape.fields and name not in self.data:
            self.data[name] = as_stored(self.crowd, self.shape, name, self.places[self.shape.fields.index(name)])
        return Shown(self.plan.columns[name].read(self.data[name], self.book)) if name in self.data else None

    def is_in(self, state: Any, members: Any = slice(None)) -> Array:
        try:
            node = self.plan.program.find(state)
        except UnknownName:
            root = self.plan.model.root
            if isinstance(state, str) and len(root.part.finder.candidates(state, root)) > 1:
                raise
            return np.zeros_like(self.leaves[0][members], bool)
        return is_within(self.leaves[node.slot][members], node)

    def sighting(self, member: int) -> Sighting:
        return _Entity(self, member)

    def refs(self) -> Refs:
        return Refs.of(self.host.ref, self.ids)

    def members_for(self, refs: Refs) -> Array:
        return self.members(refs.ids_in(self.host.ref))


def as_stored(crowd: SwarmState, shape: Space, name: str, places: Array) -> Array:
    """One part of fitted places, as the column of the field `name` keeps it."""
    column = crowd.plan.columns[name]
    if not isinstance(shape, Network):
        return places.astype(column.dtype, copy=False)
    links = links_of(shape)
    if not column.choices:
        return links.as_numbers(places, column.dtype)
    codes = np.zeros(len(links.nodes), column.dtype)
    for code, node in enumerate(column.choices):
        if node in links.number:
            codes[links.number[node]] = code
    stored: Array = codes[places]
    return stored


class _Entity(Sighting):
    """One entity of a swarm, as an actor sees it."""

    def __init__(self, group: Published, member: int) -> None:
        self._group, self._member = group, member
        self.order, self.chart = group.host.order, group.plan.model.name

    def __getattr__(self, name: str) -> Any:
        group = self._group
        if name == "ref":
            return EntityRef(group.host.ref, group.ids.item(self._member))
        if name == "place":
            place = tuple(values.item(self._member) for values in group.places)
            return links_of(group.shape).nodes[place[0]] if isinstance(group.shape, Network) else place
        if name.startswith(FIELD) and (shown := group.field(name.removeprefix(FIELD))) is not None:
            return item_of(shown.value, self._member)
        raise AttributeError(name, name=name, obj=self)

    def is_in(self, state: Any, /) -> bool:
        return bool(self._group.is_in(state, self._member))

    def field_names(self) -> Collection[str]:
        return self._group.plan.model.schema.fields


class Actors:
    def __init__(self, shape: Space, sightings: Sequence[Sighting]) -> None:
        self.sightings = sightings
        if isinstance(shape, Network):
            number = links_of(shape).number
            self.places: Places = (np.array([number[one.place] for one in sightings]),)
        else:
            table = np.array([one.place for one in sightings], np.int64 if isinstance(shape, Grid) else np.float64)
            self.places = tuple(table.T.copy())

    def field(self, name: str) -> Shown | None:
        values = [getattr(one, FIELD + name, _ABSENT) for one in self.sightings]
        lacking = np.array([value is _ABSENT for value in values])
        if lacking.all():
            return None
        if not lacking.any():
            return Shown(column_of(values, f"the field {name!r} of the actors"))
        filler = values[int(lacking.argmin())]
        values = [filler if value is _ABSENT else value for value in values]
        return Shown(column_of(values, f"the field {name!r} of the actors"), lacking)

    def is_in(self, state: Any) -> Array:
        return np.array([one.is_in(state) for one in self.sightings], bool)

    def sighting(self, member: int) -> Sighting:
        return self.sightings[member]

    def refs(self) -> Refs:
        return Refs.listed(one.ref for one in self.sightings)

    def members_for(self, refs: Refs) -> Array:
        members = np.array([self._members.get(owner, -1) for owner in refs.book.owners])
        return np.where(refs.codes & ID_MASK, -1, members[refs.codes >> ID_BITS])

    @cached_property
    def _members(self) -> dict[Any, int]:
        """By reference and by name."""
        return {key: member for member, one in enumerate(self.sightings) for key in (one.ref, one.ref.name)}


def column_of(values: Sequence[Any], what: str) -> Any:
    """Python's values, one for each entity, as an array, a `Choice` or `Refs`."""
    kinds = set(map(type, values))
    if any(issubclass(kind, np.generic) for kind in kinds):
        return column_of([value.item() if isinstance(value, np.generic) else value for value in values], what)
    try:
        if kinds <= {bool, int, float}:
            return np.array(values, np.float64 if float in kinds else np.int64 if int in kinds else np.bool_)
        if any(map(is_actor, values)) and all(map(can_be_ref, values)):
            return Refs.listed(values)
        known: dict[tuple[type, Any], int] = {}
        codes = [known.setdefault((type(value), value), len(known)) for value in values]
    except (TypeError, OverflowError):
        raise Unfit(f"a swarm cannot read {what}; it takes bools, 64-bit numbers, text and references") from None
    return Choice(np.array(codes, np.intp), tuple(value for _, value in known))
