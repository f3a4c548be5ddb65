"""Who is near a place, among the actors as they have published themselves and among the members of blocks."""

from __future__ import annotations

from collections.abc import Collection
from math import inf, log2, sqrt
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.errors import UnknownName
from fsm_actors.runtime.core.actor import BY_ORDER
from fsm_actors.runtime.space.index import CellIndex, Found, Index, NodeIndex, SquareIndex, by_distance
from fsm_actors.runtime.space.member import Member
from fsm_actors.space.members import Block, Row, Sighting, too_many_neighbours
from fsm_actors.space.shapes import Grid, Network, Place, Plane, Space

_LISTED_CELLS: Final = 1 << 22  # a larger grid is indexed as a plane is
_CELLS_PER_LIST: Final = 8  # the list of a column itself takes as much memory as this many cells
_MOST_SIZES: Final = 4  # of squares, for one chart; each index adds to the cost of a move
_MOST_STATES: Final = 8  # that have indexes of their own
_FEW_SQUARES: Final = 64  # to sort all of these costs less than to look several times
_MOST_CHOICES: Final = 1024


def _by_order(row: Row) -> Any:
    return row[0].order


class Search:
    """A search for one chart has indexes of its own, so that one player is quickly found among many guards.

    So has a search for the nearest in one state, which would else look at all who are nearer: at a whole army to find
    the first enemy. `by_state` has a `Search` of just those members, or None if some chart finds the name ambiguous.
    """

    def __init__(self, shape: Space, whole: Search | None = None) -> None:
        self.blocks: dict[Block, None] = {}
        self.by_state: dict[tuple[str | None, Any], Search | None] = {}
        self._shape, self._whole = shape, whole
        self._is_network = type(shape) is Network
        self._finest = 0.0  # the side of the smallest squares in any index, those of `by_state` too; 0 with none
        self._members: dict[str, dict[Member, None]] = {}  # by chart
        self._indexes: dict[str | None, dict[int, Index]] = {}  # by chart, and by the exponent of their size
        self._chosen: dict[tuple[str | None, float], Index] = {}  # by chart and radius
        self._spacing: dict[str | None, tuple[float, int]] = {}  # by chart, and for how many more searches it serves

    def clear(self) -> None:
        self.blocks.clear()
        self._members.clear()
        self.drop_indexes()

    def drop_indexes(self) -> None:
        """The next search builds those that it needs."""
        for table in (self.by_state, self._indexes, self._chosen, self._spacing):
            table.clear()
        self._finest = 0.0

    def everyone(self, chart: str | None = None) -> Collection[Member]:
        if chart is not None:
            return self._members.get(chart, ())
        return [member for members in self._members.values() for member in members]

    def headcount(self) -> int:
        return sum(map(len, self._members.values()))

    def move(self, member: Member, new: Place) -> None:
        """Publishes a new place, which is None for a member that goes."""
        old, member.place = member.place, new
        if new is None:
            pass
        elif self._is_network:
            member.f_node = new
        else:
            member.f_x, member.f_y = new
            if old is not None:
                if side := self._finest:
                    if new[0] // side == old[0] // side and new[1] // side == old[1] // side:
                        return  # sides are powers of two, so it has left no square of any index
                elif not (member.chart in self._indexes or None in self._indexes or self.by_state):
                    return  # no index holds the members of its chart
        self._file(member, old, new)
        if self.by_state:
            for part in self.by_state.values():
                if part and member in part._members.get(member.chart, ()):
                    part._file(member, old, new)

    def _file(self, member: Member, old: Place, new: Place) -> None:
        chart = member.chart
        if new is None:
            del self._members[chart][member]
        elif old is None:
            self._members.setdefault(chart, {})[member] = None
        indexes = self._indexes
        if chart in indexes:
            for index in indexes[chart].values():
                index.move(member, old, new)
        if None in indexes:
            for index in indexes[None].values():
                index.move(member, old, new)

    def note_states(self, member: Member) -> None:
        """Follows the publishing of a member that is new in the space, or whose states have changed."""
        for key, part in self.by_state.items():
            if part and key[0] in (None, member.chart):
                try:
                    belongs = member.is_in(key[1])
                except UnknownName:
                    self.by_state[key] = None
                    continue
                if belongs != (member in part._members.get(member.chart, ())):
                    part._file(member, *((None, member.place) if belongs else (member.place, None)))

    def _in_state(self, chart: str | None, state: Any) -> Search | None:
        if (key := (chart, state)) not in self.by_state and len(self.by_state) < _MOST_STATES:
            self.by_state[key] = Search(self._shape, self)
            for member in self.everyone(chart):
                self.note_states(member)
        return self.by_state.get(key)

    def _index(self, chart: str | None, radius: float) -> Index:
        if len(self._chosen) >= _MOST_CHOICES:
            self._chosen.clear()
        shape, members = self._shape, self.everyone
        if chart is not None and chart not in self._members:  # names that no one has must not pile up
            return _NO_ONE
        indexes = self._indexes.setdefault(chart, {})
        if isinstance(shape, Network):
            index = indexes[0] = indexes.get(0) or NodeIndex(shape, members(chart))
        elif isinstance(shape, Grid) and shape.width * (shape.height + _CELLS_PER_LIST) <= _LISTED_CELLS:
            index = indexes[0] = indexes.get(0) or CellIndex(shape, members(chart))
        else:
            assert isinstance(shape, Plane | Grid)
            exponent = round(log2(min(max(radius, 1e-6), limits.COORDINATE)))
            if indexes and (radius == inf or len(indexes) >= _MOST_SIZES):
                exponent = min(indexes, key=lambda other: abs(other - exponent))
            index = indexes[exponent] = indexes.get(exponent) or SquareIndex(shape, 2.0**exponent, members(chart))
            whole = self._whole or self
            whole._finest = min(whole._finest or inf, 2.0**exponent)
        self._chosen[chart, radius] = index
        return index

    def sightings(self, place: Place, radius: float, chart: str | None, state: Any, me: Member | None) -> list[Any]:
        """All within `radius` but `me`, in order."""
        return sorted(self.scan(place, radius, chart, state, me), key=BY_ORDER)

    def scan(self, place: Place, radius: float, chart: str | None, state: Any, me: Member | None) -> list[Any]:
        """The same in whichever order is quickest, for a count."""
        found: list[Any] = (self._chosen.get((chart, radius)) or self._index(chart, radius)).members(place, radius)
        if me is not None and ((me.place == place and chart is None) or me in found):
            found.remove(me)
        if state is not None:
            found = [member for member in found if member.is_in(state)]
        for block in self.blocks:
            found += [row[0] for row in block.near(place, radius, chart, state)]
        if len(found) > limits.NEIGHBOURS:
            raise too_many_neighbours()
        return found

    def rows(self, place: Place, radius: float, chart: str | None, state: Any, me: Member | None) -> list[Row]:
        """As `sightings`, with where they are."""
        found = _chosen_of(self._chosen.get((chart, radius)) or self._index(chart, radius), place, radius, state, me)
        for block in self.blocks:
            found += block.near(place, radius, chart, state)
            found.sort(key=_by_order)
        if len(found) > limits.NEIGHBOURS:
            raise too_many_neighbours()
        return found

    def nearest(self, place: Place, radius: float, chart: str | None, state: Any, me: Member | None) -> Row | None:
        """Looks four times as far each time, until it finds someone."""
        if not radius and not self.blocks and type(index := self._chosen.get((chart, radius))) is CellIndex:
            for member in index.members(place, 0):  # the oldest in one's own cell, which grazers and hunters ask for
                if member is not me and (state is None or member.is_in(state)):
                    return member, 0, 0, 0
            return None
        if state is not None and radius and (part := self._in_state(chart, state)):
            found = part.nearest(place, radius, chart, None, me)
        else:
            reach = radius and min(radius, self._first_reach(chart))
            goes_outwards = state is None and type(self._shape) is Plane and not self._shape.wrap
            side = 2 * reach if goes_outwards else reach  # a square costs such a search as much as several members do
            index = self._chosen.get((chart, side)) or self._index(chart, side)
            if goes_outwards and len(index.buckets) <= _FEW_SQUARES and reach < radius:
                reach = radius
            while not (found := index.closest(place, reach, state, me)) and reach < radius:
                reach = min(4 * reach, radius)
                reach = radius if index.scans_all(reach) else reach
        if not self.blocks:
            return found
        rows = [found, *(block.nearest(place, radius, chart, state) for block in self.blocks)]
        return min(filter(None, rows), key=by_distance, default=None)

    def _first_reach(self, chart: str | None) -> float:
        """About the distance between neighbours. It is measured again as seldom as makes that cost nothing much."""
        if type(self._shape) is Network:
            return 1.0
        spacing, uses = self._spacing.get(chart, (1.0, 0))
        if not uses:
            if not (members := self.everyone(chart)):
                return inf
            extent = max(map(_spread, zip(*(member.place for member in members), strict=True)))
            least = 1.0 if type(self._shape) is Grid else 1e-6
            spacing, uses = 2.0 ** round(log2(max(extent / sqrt(len(members)), least))), 4 * len(members)
        self._spacing[chart] = spacing, uses - 1
        return spacing

    def sighting_of(self, ref: Any) -> Sighting | None:
        """The member of a block that `ref` stands for."""
        return next((found for block in self.blocks if (found := block.sighting_of(ref)) is not None), None)


def _spread(values: Collection[float]) -> float:
    """Twice the range of the middle half, which a few strays do not change."""
    ordered = sorted(values)
    return 2 * (ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4])


def _chosen_of(index: Index, place: Place, radius: float, state: Any, me: Member | None) -> list[Row]:
    rows = index.rows(place, radius)
    if me is not None:
        rows.pop(me.order, None)
    found: list[Row] = list(map(rows.__getitem__, sorted(rows)))
    return found if state is None else [row for row in found if row[0].is_in(state)]


class _Empty(Index):
    def rows(self, place: Place, radius: float) -> Found:
        return {}

    def scans_all(self, radius: float) -> bool:
        return True


_NO_ONE: Final = _Empty(())
