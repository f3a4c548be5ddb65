"""`Scene`: the actors and entities that a search can find, as columns in spawn order, each gathered on first use."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fsm_actors.space.members import Sighting
from fsm_actors.space.shapes import Space
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space.geometry import Places, some_of
from fsm_actors.swarm.values import merged, part_of

T = TypeVar("T")


class Shown(NamedTuple):
    """A field of many members. `lacking` marks those who do not have it, if there are any."""

    value: Any
    lacking: Array | None = None


class Group(Protocol):
    """Members that follow each other in spawn order: a swarm's entities, or the actors between two swarms."""

    places: Places

    def field(self, name: str) -> Shown | None:
        """None if no one has it."""

    def is_in(self, state: Any) -> Array: ...
    def sighting(self, member: int) -> Sighting: ...
    def refs(self) -> Refs: ...
    def members_for(self, refs: Refs) -> Array:
        """The member that each reference means, or -1."""


class Scene:
    """The members of some groups, or those of them that `members` lists. A member's *rank* is its place among all."""

    def __init__(self, shape: Space, groups: Sequence[Group], members: Array | None = None) -> None:
        self.shape, self.groups, self._members = shape, groups, members
        self._bounds = list(accumulate((len(group.places[0]) for group in groups), initial=0))
        self.size = self._bounds[-1] if members is None else len(members)
        self._kept: dict[Hashable, Any] = {}

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What has been worked out for this scene, such as an index."""
        if key not in self._kept:
            self._kept[key] = make()
        made: T = self._kept[key]
        return made

    def only(self, members: Array) -> Scene:
        """These members, in this order. One may be there several times."""
        return Scene(self.shape, self.groups, members if self._members is None else self._members[members])

    def _picked(self, value: Any) -> Any:
        if self._members is None:
            return value
        return value.take(self._members) if isinstance(value, np.ndarray) else part_of(value, self._members)

    @cached_property
    def ranks(self) -> Array:
        return np.arange(self.size) if self._members is None else self._members

    @cached_property
    def places(self) -> Places:
        if len(self.groups) == 1:
            places = self.groups[0].places
        else:
            places = tuple(
                joined([group.places[axis] for group in self.groups]) for axis in range(len(self.shape.fields))
            )
        return places if self._members is None else some_of(places, self._members)

    def first_rank(self, group: Group | None) -> int | None:
        return next((first for first, one in zip(self._bounds, self.groups, strict=False) if one is group), None)

    def whole(self) -> Scene:
        """The scene whose members are the ranks of this one."""
        return self if self._members is None else self.kept("whole", lambda: Scene(self.shape, self.groups))

    def field(self, name: str) -> Shown:
        if (shown := self._kept.get(("field", name))) is None:
            value, lacking = self._field(name)
            shown = self._kept["field", name] = Shown(self._picked(value), self._picked(lacking))
        return shown

    def _field(self, name: str) -> Shown:
        parts = [group.field(name) for group in self.groups]
        if len(parts) == 1 and parts[0] is not None:
            return parts[0]
        total = self._bounds[-1]
        lacking, values = np.ones(total, bool), []
        for start, stop, part in zip(self._bounds, self._bounds[1:], parts, strict=False):
            if part is not None:
                lacking[start:stop] = False if part.lacking is None else part.lacking
                values.append((np.arange(start, stop), part.value))
        if not values:
            return Shown(False, lacking)
        if not lacking.any():
            return Shown(merged(total, values))
        absent = lacking.nonzero()[0]  # any value will do for these, so long as it is of the others' type
        return Shown(merged(total, [*values, (absent, part_of(values[0][1], np.zeros_like(absent)))]), lacking)

    def is_in(self, state: Any) -> Array:
        def make() -> Any:
            return self._picked(np.concatenate([np.empty(0, bool), *(group.is_in(state) for group in self.groups)]))

        mask: Array = self.kept(("state", state), make)
        return mask

    def refs(self) -> Refs:
        def make() -> Any:
            parts = [group.refs() for group in self.groups] or [Refs.listed(())]
            if len(parts) > 1:
                book = Book()
                parts = [Refs(joined([part.codes_in(book) for part in parts]), book)]
            return self._picked(parts[0])

        refs: Refs = self.kept("refs", make)
        return refs

    def ranks_of(self, refs: Refs) -> Array:
        """-1 for those that are in none of the groups."""
        ranks = np.full(len(refs.codes), -1)
        for first, group in zip(self._bounds, self.groups, strict=False):
            members = group.members_for(refs)
            ranks = np.where(members < 0, ranks, first + members)
        return ranks

    def sightings(self, members: Array) -> list[Sighting]:
        ranks = self.ranks[members]
        groups = np.searchsorted(self._bounds, ranks, "right") - 1
        places = zip(groups.tolist(), (ranks - np.take(self._bounds, groups)).tolist(), strict=True)
        return [self.groups[group].sighting(member) for group, member in places]
