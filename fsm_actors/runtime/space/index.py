"""Indexes of members by place. Each is built when a search first needs it, and then follows every move.

They give their results in a new container. The order of `rows` depends on the past, so it must be sorted before it can
show in a run. That of `members` depends only on who is where.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from functools import partial, reduce
from itertools import product
from math import dist, inf, sqrt
from operator import iadd
from typing import Any, Final

from fsm_actors.runtime.core.actor import BY_ORDER
from fsm_actors.runtime.space.member import Member
from fsm_actors.space.members import Row
from fsm_actors.space.shapes import Grid, Network, Place, Plane

Found = dict[Any, tuple[Member, Any, Any, Any]]  # by the order of the member
_HALF_DIAGONAL: Final = 0.71
_ROUNDING: Final = 1e-14  # relative to the numbers involved, a search looks this much further than it needs to


def by_distance(row: Row) -> Any:
    return row[3], row[0].order


class Index:
    """`buckets` holds the members under the `key` of their place, and no empty list."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.buckets: dict[Any, list[Member]] = {}
        for member in members:
            self.move(member, None, member.place)

    def key(self, place: Place) -> Any:
        return place

    def move(self, member: Member, old: Place, new: Place) -> None:
        """Either place is None for a member that comes or goes."""
        buckets = self.buckets
        was, now = None if old is None else self.key(old), None if new is None else self.key(new)
        if was == now:
            return
        if was is not None:
            buckets[was].remove(member)
            if not buckets[was]:
                del buckets[was]
        if now in buckets:
            buckets[now].append(member)
        elif now is not None:
            buckets[now] = [member]

    def rows(self, place: Place, radius: float) -> Found:
        raise NotImplementedError

    def members(self, place: Place, radius: float) -> list[Member]:
        return [row[0] for _, row in sorted(self.rows(place, radius).items())]

    def closest(self, place: Place, radius: float, state: Any, me: Member | None) -> Row | None:
        """The first of the closest within `radius`, other than `me`."""
        near = self.rows(place, radius).values()
        rows = [row for row in near if row[0] is not me and (state is None or row[0].is_in(state))]
        return min(rows, key=by_distance) if rows else None

    def scans_all(self, radius: float) -> bool:
        """Whether a wider search would cost no more."""
        return False


class NodeIndex(Index):
    def __init__(self, network: Network, members: Iterable[Member]) -> None:
        self._network = network
        super().__init__(members)

    def rows(self, place: Place, radius: float) -> Found:
        found: Found = {}
        buckets = self.buckets
        for hops, ring in enumerate(self._network.rings(place)):
            found |= {one.order: (one, None, None, hops) for node in ring for one in buckets.get(node, ())}
            if hops + 1 > radius:
                break
        return found

    def scans_all(self, radius: float) -> bool:
        return radius >= len(self._network.links)


class SquareIndex(Index):
    """For a plane, and for a grid that is too large to have a list of its cells: squares with sides of `size`."""

    def __init__(self, shape: Plane | Grid, size: float, members: Iterable[Member]) -> None:
        self._shape, self.size = shape, size
        self._extent = (shape.width or 0) + (shape.height or 0) if shape.wrap else 0
        super().__init__(members)

    def key(self, place: Place) -> Any:
        return int(place[0] // self.size), int(place[1] // self.size)

    def scans_all(self, radius: float) -> bool:
        side = 2 * radius / self.size + 1
        return side * side > len(self.buckets)

    def _lines(self, middle: float, reach: float, length: Any) -> Iterable[int]:
        size, low, high = self.size, middle - reach, middle + reach
        lines = range(int(low // size), int(high // size) + 1)
        if not self._extent or 0 < low < high < length:
            return lines
        below = range(int((low + length) // size), int(length // size) + 1) if low <= 0 else ()
        return {*lines, *below, *range(int((high - length) // size) + 1)}

    def rows(self, place: Place, radius: float) -> Found:
        (x, y), shape, buckets = place, self._shape, self.buckets
        width: Any = shape.width
        height: Any = shape.height
        reach = radius + _ROUNDING * (radius + abs(x) + abs(y) + self._extent)
        near: Iterable[list[Member]] = buckets.values()
        if not self.scans_all(reach):
            lines = self._lines(y, reach, height)
            near = [bucket for i in self._lines(x, reach, width) for j in lines if (bucket := buckets.get((i, j)))]
        if isinstance(shape, Grid):
            rows = [(member, *shape.offset(place, member.place)) for bucket in near for member in bucket]
            return {row[0].order: row for row in rows if row[3] <= radius}
        # This is `Plane.offset` in line. Most of a flock's time goes here.
        found: Found = {}
        roughly = reach * reach
        right, top = (width / 2, height / 2) if shape.wrap else (inf, inf)
        left, bottom = -right, -top
        for bucket in near:
            for member in bucket:
                dx = member.f_x - x
                if dx > right:
                    dx -= width
                elif dx < left:
                    dx += width
                dy = member.f_y - y
                if dy > top:
                    dy -= height
                elif dy < bottom:
                    dy += height
                square = dx * dx + dy * dy
                if square <= roughly and (distance := sqrt(square)) <= radius:
                    found[member.order] = member, dx, dy, distance
        return found

    def closest(self, place: Place, radius: float, state: Any, me: Member | None) -> Row | None:
        """Takes the squares from the nearest outwards, until none can hold anyone closer."""
        if self._extent or state is not None or isinstance(self._shape, Grid):
            return super().closest(place, radius, state, me)
        (x, y), size, buckets = place, self.size, self.buckets
        slack = _ROUNDING * (abs(x) + abs(y) + size)
        reach = (radius + slack) * (1 + _ROUNDING)
        keys: Iterable[Any] = buckets
        if not self.scans_all(reach):
            keys = buckets.keys() & product(self._lines(x, reach, None), self._lines(y, reach, None))
        gap_to = partial(dist, (x / size - 0.5, y / size - 0.5))  # to the middle of a square, in sides
        found: Row | None = None
        roughly = reach * reach
        for key in sorted(keys, key=gap_to):
            if (gap_to(key) - _HALF_DIAGONAL) * size > reach:
                break
            for member in buckets[key]:
                dx = member.f_x - x
                dy = member.f_y - y
                if dx * dx + dy * dy > roughly or member is me:
                    continue
                distance = sqrt(dx * dx + dy * dy)
                if distance < radius or (distance == radius and (found is None or member.order < found[0].order)):
                    found, radius = (member, dx, dy, distance), distance
                    reach = (radius + slack) * (1 + _ROUNDING)
                    roughly = reach * reach
        return found


class CellIndex(Index):
    """A list of a grid's cells, from which a search takes a slice for each column."""

    def __init__(self, grid: Grid, members: Iterable[Member]) -> None:
        self._grid, self._width, self._height = grid, grid.width, grid.height
        self._single = grid.capacity == 1  # then a cell is its one member, and else a list of them in order
        self._cells: list[Any] = [()] * (grid.width * grid.height)
        self._all: dict[Member, None] = {}
        super().__init__(members)

    def move(self, member: Member, old: Place, new: Place) -> None:
        cells, height = self._cells, self._height
        if old is None:
            self._all[member] = None
        elif self._single:
            cells[old[0] * height + old[1]] = ()
        else:
            cells[old[0] * height + old[1]].remove(member)
        if new is None:
            del self._all[member]
        elif self._single:
            cells[new[0] * height + new[1]] = member
        elif cell := cells[number := new[0] * height + new[1]]:
            insort(cell, member, key=BY_ORDER)
        else:
            cells[number] = [member]

    def scans_all(self, radius: float) -> bool:
        return radius >= self._width + self._height or radius * radius > 2 * len(self._all)

    def members(self, place: Place, radius: float) -> list[Member]:
        (x, y), cells, width, height = place, self._cells, self._width, self._height
        if radius < 1 and not self._single:
            return list(cells[x * height + y])
        if radius > 2 and self.scans_all(radius):
            offset = self._grid.offset
            return sorted([one for one in self._all if offset(place, one.place)[2] <= radius], key=BY_ORDER)
        reach = int(radius)
        near: list[Any] = []
        if reach <= x < width - reach and reach <= y < height - reach:
            first, length = (x - reach) * height + y - reach, 2 * reach + 1
            for start in range(first, first + length * height, height):
                near += cells[start : start + length]
        else:
            lines = [j % height for j in self._grid.span(y, reach, height)]
            near = [cells[i % width * height + j] for i in self._grid.span(x, reach, width) for j in lines]
        return list(filter(None, near)) if self._single else reduce(iadd, near, [])

    def rows(self, place: Place, radius: float) -> Found:
        offset = self._grid.offset
        return {one.order: (one, *offset(place, one.place)) for one in self.members(place, radius)}
