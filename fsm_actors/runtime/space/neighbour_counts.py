"""A quick way to count the neighbours on a grid whose field has a given value, as `o.group == group` asks.

A search spends most of its time fetching members that lie all over memory. A tally holds just the values of one field
in the order of the cells, so a count reads a short slice for each column. It does not follow moves: it is made anew
once enough actors have asked since the last change, and until then they search as usual.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection
from itertools import accumulate
from math import isqrt
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.language.sizes import SCALARS
from fsm_actors.runtime.space.member import Member
from fsm_actors.runtime.space.search import Search
from fsm_actors.space.shapes import Grid

_MEMBERS_PER_SEARCH: Final = 16  # to tally this many members, or this many cells, costs about as much as one search
_CELLS_PER_SEARCH: Final = 128
_MOST_TALLIES: Final = 8
_ABSENT: Final = object()


class Tally:
    """The values of the cell `n` are `values[starts[n] : starts[n + 1]]`."""

    __slots__ = ("values", "starts", "widest")

    def __init__(self, grid: Grid, members: Collection[Member], values: list[Any]) -> None:
        height, counts = grid.height, [0] * (grid.width * grid.height)
        cells = [member.f_x * height + member.f_y for member in members]
        for cell in cells:
            counts[cell] += 1
        self.values = [values[number] for number in sorted(range(len(cells)), key=cells.__getitem__)]
        self.starts = array("i", accumulate(counts, initial=0))
        # Up to this reach, no one can have more neighbours than a search allows.
        self.widest = (isqrt(limits.NEIGHBOURS // (max(counts) or 1)) - 1) // 2


class NeighbourCounts:
    """Those of one grid, by attribute and chart. `clear` must follow each change of what the members show."""

    def __init__(self, grid: Grid, search: Search) -> None:
        self._grid, self._search = grid, search
        self._made: dict[tuple[str, str | None], Tally | None] = {}  # None if some value is missing or not plain
        self._asked = 0

    def clear(self) -> None:
        self._made.clear()
        self._asked = 0

    def count(self, me: Member, attribute: str, value: Any, reach: int, chart: str | None) -> int | None:
        """How many others within `reach` of where `me` is seen have that value. None if a search must tell."""
        tally = self._made.get((attribute, chart)) or self._make(attribute, chart)
        if tally is None or reach > tally.widest or self._search.blocks:
            return None
        if type(value) not in SCALARS or value != value:  # `list.count` would find a NaN by its identity
            return None
        x, y, width, height = me.f_x, me.f_y, self._grid.width, self._grid.height
        left, right = x - reach, x + reach + 1
        low, high = y - reach, y + reach + 1
        if left < 0 or low < 0 or right > width or high > height:
            if self._grid.wrap:
                return None
            left, right, low, high = max(left, 0), min(right, width), max(low, 0), min(high, height)
        values, starts, length = tally.values, tally.starts, high - low
        near: list[Any] = []
        for cell in range(left * height + low, right * height, height):
            near += values[starts[cell] : starts[cell + length]]
        counts_itself = (chart is None or chart == me.chart) and getattr(me, attribute) == value
        return near.count(value) - 1 if counts_itself else near.count(value)

    def _make(self, attribute: str, chart: str | None) -> Tally | None:
        self._asked += 1
        grid, key = self._grid, (attribute, chart)
        cost = self._search.headcount() // _MEMBERS_PER_SEARCH + grid.width * grid.height // _CELLS_PER_SEARCH
        if self._asked <= cost or key in self._made or len(self._made) >= _MOST_TALLIES:
            return None
        members = self._search.everyone(chart)
        values = [getattr(member, attribute, _ABSENT) for member in members]
        self._made[key] = Tally(grid, members, values) if SCALARS.issuperset(map(type, values)) else None
        self._asked = 0
        return self._made[key]
