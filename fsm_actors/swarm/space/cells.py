"""Positions sorted by cell, so that all who may be near a point lie in a few runs of one array.

The cells of one column follow each other, and they are lower than they are wide. So a search reads one run for each
of three columns, and those runs hold little more than the circle. Where the space wraps, each column begins and ends
with copies of the entities at its other end, so that no run is cut in two.
"""

from __future__ import annotations

from typing import Final

import numpy as np

from fsm_actors.swarm.rows import Array

FARTHEST: Final = 2**29  # what lies more cells than this from the origin shares the last one
_MARGIN: Final = 1 + 1e-6  # cells are a little too large, so that no rounding puts a neighbour one cell too far
_ROWS_PER_RADIUS: Final = 4
_NARROW: Final = 2  # up to this radius, a grid is searched by its own columns
_CELLS_PER_ENTITY: Final = 16  # with more, a table of all cells would cost more than it saves


class Axis:
    """Cuts one direction into `count` cells. What is within the radius lies at most `reach` cells away."""

    def __init__(self, values: Array, around: float | None, size: float, reach: int) -> None:
        """`around` is the length after which this direction wraps."""
        self.wraps, self.reach, self.scale, self.first = around is not None, reach, 1 / size, 0
        if around is not None:
            self.count = int(min(around / size, FARTHEST))
            if self.count <= 2 * reach:  # a search would meet itself
                self.count, self.reach = 1, 0
            self.scale = self.count / around
        else:
            self.first, last = self.cells(np.array([values.min(), values.max()])).tolist()
            self.count = last - self.first + 1

    def cells(self, values: Array) -> Array:
        scaled = values * self.scale
        if self.wraps:
            return np.minimum(scaled.astype(np.intp), self.count - 1)
        return np.floor(np.minimum(np.maximum(scaled, -FARTHEST), FARTHEST)).astype(np.intp) - self.first


def _axis(values: Array, around: float | None, radius: float, parts: int) -> Axis:
    size = radius * _MARGIN / parts
    if size < 1 or around is None:  # cells so small that most entities lie beyond the last would part no one
        sample = np.abs(values[:: len(values) // 15 + 1])
        size = max(size, sorted(sample.tolist())[len(sample) // 2] * 2.0**-24, 1e-150)
    return Axis(values, around, size if radius < 1e150 else np.inf, parts)


class Cells:
    """`order` lists the entities by cell. `is_exact` says that the runs hold none that is too far away."""

    def __init__(self, x: Array, y: Array, around: tuple[float, float] | None, radius: float) -> None:
        """There is at least one entity. Whole coordinates are those of a grid, and come with a whole radius."""
        width, height = around or (None, None)
        if x.dtype.kind == "i" and radius < FARTHEST:
            reach = int(radius)
            self.across = Axis(x, width, 1, reach) if reach <= _NARROW else _axis(x, width, reach, 1)
            self.down = Axis(y, height, 1, reach)
            self.is_exact = reach <= _NARROW and self.across.scale == self.down.scale == 1
        else:
            self.across, self.down = _axis(x, width, radius, 1), _axis(y, height, radius, _ROWS_PER_RADIUS)
            self.is_exact = False
        self._shifts = np.arange(-self.across.reach, self.across.reach + 1)
        rows, count = self.down.cells(y), self.down.count
        border = self.down.reach if around else 0
        self._height = count + 2 * border
        keys = self.across.cells(x) * self._height + rows
        entities = None
        if border:
            low, high = (rows < border).nonzero()[0], (rows >= count - border).nonzero()[0]
            entities = np.concatenate([np.arange(len(keys)), low, high])
            keys = np.concatenate([keys, keys[low] + count, keys[high] - count]) + border
        total = self.across.count * self._height
        order = sorted_order(keys, total)
        self.order = order if entities is None else entities[order]
        self._starts = starts_of(keys, total) if total <= _CELLS_PER_ENTITY * len(keys) + 2**14 else None
        self._keys = keys[order] if self._starts is None else keys[:0]

    def in_reading_order(self, x: Array, y: Array) -> Array:
        """The order of these points in which their runs are read from front to back."""
        across, down = _clipped(self.across.cells(x), self.across.count), _clipped(self.down.cells(y), self._height)
        return sorted_order(across * self._height + down, (self.across.count + 2) * self._height)

    def runs(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Where in `order` the runs around each point start, and their lengths. Each point has a row of them."""
        across, down = self.across, self.down
        columns, rows = across.cells(x)[:, None] + self._shifts, down.cells(y)[:, None]
        if across.wraps:
            low = columns % across.count * self._height + rows
            high = low + (2 * down.reach + 1)
        else:
            tops = columns * self._height
            low, high = (
                _clipped(tops + _clipped(rows + shift, self._height), across.count * self._height)
                for shift in (-down.reach, down.reach + 1)
            )
        find = self._keys.searchsorted if self._starts is None else self._starts.take
        starts = find(low)
        return starts, find(high) - starts


def _clipped(values: Array, most: int) -> Array:
    """`np.clip`, which takes several times as long to start."""
    clipped: Array = np.minimum(np.maximum(values, 0), most)
    return clipped


def sorted_order(keys: Array, limit: int) -> Array:
    """A stable `argsort` of keys from 0 to below `limit`, by the fastest of NumPy's ways."""
    if limit <= 2**16:
        return keys.astype(np.uint16).argsort(kind="stable")
    bits = len(keys).bit_length()
    if limit.bit_length() + bits > 63:
        return keys.argsort(kind="stable")
    packed: Array = keys << bits | np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def starts_of(keys: Array, limit: int) -> Array:
    """For each key up to and with `limit`, how many of `keys` are less."""
    starts = np.zeros(limit + 1, np.intp)
    np.bincount(keys, minlength=limit).cumsum(out=starts[1:])
    return starts


def expanded(starts: Array, lengths: Array) -> Array:
    """The numbers in all these runs, one run after the other."""
    ends = lengths.cumsum()
    numbers: Array = (starts - ends + lengths).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers


def ranks_among_equals(keys: Array, limit: int) -> Array:
    """For each key, how many before it are the same."""
    places = np.arange(len(keys))
    if limit <= _CELLS_PER_ENTITY * len(keys) + 2**14:  # often no two are the same, which a table shows without a sort
        last = np.empty(limit, np.intp)
        last[keys] = places
        if not np.count_nonzero(last.take(keys) != places):
            return np.zeros(len(keys), np.intp)
    order = sorted_order(keys, limit)
    ordered = keys[order]
    firsts = np.zeros(len(keys), np.intp)
    firsts[1:] = np.where(ordered[1:] != ordered[:-1], places[1:], 0)
    ranks = np.empty(len(keys), np.intp)
    ranks[order] = places - np.maximum.accumulate(firsts)
    return ranks
