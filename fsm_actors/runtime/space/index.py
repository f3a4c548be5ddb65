"""Indexes of members by place. Each is built when a search first needs it, and then follows every move.

They give their results in a new container. The order of `rows` depends on the past, so it must be sorted before it can
show in a run. That of `members` depends only on who is where.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from functools import partial, reduce
from itertools import product
from math import dist, sqrt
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
        for hops, ring in enumerate(self._network._rings(place)):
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
            near = filter(None, map(buckets.get, product(self._lines(x, reach, width), self._lines(y, reach, height))))
        if isinstance(shape, Grid):
            rows = [(member, *shape.offset(place, member.place)) for bucket in near for member in bucket]
            return {row[0].order: row for row in rows if row[3] <= radius}
        # This is `Plane.offset` in line. Most of a flock's time goes here.
        found: Found = {}
        roughly, radius = reach * reach, float(radius)  # Python compares two floats far faster than a mixed pair
        if not shape.wrap or (reach < x < width - reach and reach < y < height - reach):  # no way round is in reach
            for bucket in near:
                for member in bucket:
                    dx = member.f_x - x
                    dy = member.f_y - y
                    if (square := dx * dx + dy * dy) <= roughly and (distance := sqrt(square)) <= radius:
                        found[member.order] = member, dx, dy, distance
            return found
        right, top = width / 2, height / 2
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
                if (square := dx * dx + dy * dy) <= roughly and (distance := sqrt(square)) <= radius:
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
    """A list of cells for each column of a grid. A search takes the same slice from each column within reach."""

    def __init__(self, grid: Grid, members: Iterable[Member]) -> None:
        self._grid, self._width, self._height = grid, grid.width, grid.height
        self._single = grid.capacity == 1  # then a cell is its one member, and else a list of them in order
        self._columns: list[list[Any]] = [[()] * grid.height for _ in range(grid.width)]
        self._all: dict[Member, None] = {}
        super().__init__(members)

    def move(self, member: Member, old: Place, new: Place) -> None:
        if old is None:
            self._all[member] = None
        elif self._single:
            self._columns[old[0]][old[1]] = ()
        else:
            self._columns[old[0]][old[1]].remove(member)
        if new is None:
            del self._all[member]
        elif self._single:
            self._columns[new[0]][new[1]] = member
        elif cell := self._columns[new[0]][new[1]]:
            insort(cell, member, key=BY_ORDER)
        elif cell == ():
            self._columns[new[0]][new[1]] = [member]
        else:  # a new list for each move would keep the garbage collector busy
            cell.append(member)

    def scans_all(self, radius: float) -> bool:
        return radius >= self._width + self._height or radius * radius > 2 * len(self._all)

    def members(self, place: Place, radius: float) -> list[Member]:
        x, y = place
        if radius < 1 and not self._single:
            return [*self._columns[x][y]]
        if radius > 2 and self.scans_all(radius):
            offset = self._grid.offset
            return sorted([one for one in self._all if offset(place, one.place)[2] <= radius], key=BY_ORDER)
        reach = int(radius)
        near: list[Any] = []
        if not self._grid.wrap or (reach <= x < self._width - reach and reach <= y < self._height - reach):
            lines = slice(y - reach if y > reach else 0, y + reach + 1)
            for column in self._columns[x - reach if x > reach else 0 : x + reach + 1]:
                near += column[lines]
        else:
            span, width, height = self._grid._span, self._width, self._height
            for i, j in product(span(x, reach, width), span(y, reach, height)):
                near.append(self._columns[i % width][j % height])
        return list(filter(None, near)) if self._single else reduce(iadd, near, [])

    def rows(self, place: Place, radius: float) -> Found:
        offset = self._grid.offset
        return {one.order: (one, *offset(place, one.place)) for one in self.members(place, radius)}
