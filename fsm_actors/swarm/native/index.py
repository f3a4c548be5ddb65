"""The index of a scene that kernels search: its members, sorted by cell.

The cells of one column follow each other, so a search reads one run of *slots* for each column. Where there would be
far more cells than members, the space is folded onto a smaller table, and distant members share a cell. So no spread
of the members costs memory, and a space that wraps is only a case of folding. Each node of a network is a cell.
"""

from __future__ import annotations

from functools import lru_cache
from math import floor, inf, isqrt
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from fsm_actors import limits
from fsm_actors.space.shapes import Grid, Network
from fsm_actors.swarm.native.loading import Function, address, load
from fsm_actors.swarm.native.source import Uncompilable
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.cells import sorted_order
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.scene import Scene
from fsm_actors.swarm.space.search import UNCACHED

_CELLS_PER_MEMBER: Final = 8
_ROWS_PER_RADIUS: Final = 3
_NARROW: Final = 4  # up to this radius, a grid is searched by its own cells
_WIDEST_GRID: Final = 2**40  # floats hold its coordinates, with room for the margin of a search
_FARTHEST: Final = 2.0**52  # as in `search_primitives`
_SPARE: Final = 8  # `search_primitives.find` reads and writes so many items beyond the last
_INDEXES: Final = 8  # the most that are kept for one scene

Sides: TypeAlias = tuple[bool, Any, Any, bool]
"""Whether the space is a grid, its width and height, and whether it wraps."""


def finder() -> Function:
    return load("kernel = find", "fffiFJFFiJF")


class Axis(NamedTuple):
    """A coordinate times `scale` is its cell. Those from `first` to `last` are folded onto so many `cells`."""

    scale: float
    first: int
    last: int
    cells: int
    around: float  # the length after which it wraps, or inf

    def folded(self, most: int) -> Axis:
        if self.cells <= most:
            return self
        if self.around == inf:
            return self._replace(cells=most)
        layers = -(-(self.last + 1) // most)  # a whole number of them, so that both ends of the space meet
        count = (self.last + 1) // layers
        return Axis(count * layers / self.around, 0, count * layers - 1, count, self.around)


class Layout(NamedTuple):
    """`frame` has the axes, the shift to the middle of a grid's cell, and whether a cell is one of the grid's own."""

    across: Axis
    down: Axis
    frame: Array


class _TooWide(Exception):
    """Cells for the whole space would be too many, so the layout depends on where the members are."""


def _axis(values: Array | None, length: float | None, wraps: bool, size: float, shift: float, most: int) -> Axis:
    is_whole = length is not None and length / size <= most
    if not is_whole and values is None:
        raise _TooWide
    ends: Any = (0, length) if is_whole or values is None else (values.min().item(), values.max().item())
    if length is not None and wraps:
        count = max(int(min(length / size, _WIDEST_GRID)), 1)
        return Axis(count / length, 0, count - 1, count, length).folded(max(int((ends[1] - ends[0]) / size) + 2, most))
    first, last = (floor(min(max((end + shift) * (1 / size), -_FARTHEST), _FARTHEST)) for end in ends)
    return Axis(1 / size, first, last, last - first + 1, inf)


def _layout(sides: Sides, radius: float, members: int, x: Array | None = None, y: Array | None = None) -> Layout:
    is_grid, width, height, wraps = sides
    if is_grid and max(width, height) > _WIDEST_GRID:
        raise Uncompilable("a side of its grid is longer than 2**40")
    least = 1.0 if is_grid else 1e-100
    if x is not None and y is not None:  # cells so small that all members lie beyond the last would part no one
        least = max(least, (abs(x.item(len(x) // 2)) + abs(y.item(len(y) // 2))) * 1e-9)
    reach, shift = 0.0 if is_grid and radius <= _NARROW else min(radius, 1e100), 0.5 * is_grid
    side = isqrt(most := _CELLS_PER_MEMBER * members + 64)
    across = _axis(x, width, wraps, max(reach, least), shift, 2 * side)
    down = _axis(y, height, wraps, max(reach / _ROWS_PER_RADIUS, least), shift, 2 * side)
    across = across.folded(max(most // down.cells, side + 1))  # unlike counts keep a diagonal from folding onto itself
    down = down.folded(max(most // across.cells, 1))
    is_exact = is_grid and all(one.scale == 1 and one.cells == one.last - one.first + 1 for one in (across, down))
    return Layout(across, down, np.array([*across, *down, shift, is_exact], np.float64))


@lru_cache(64)
def _fixed_layout(sides: Sides, radius: float, members: int) -> Layout | None:
    try:
        return _layout(sides, radius, members)
    except _TooWide:
        return None


def _row_of_cells(count: int) -> Layout:
    across, down = Axis(1, 0, count - 1, count, inf), Axis(1, 0, 0, 1, inf)
    return Layout(across, down, np.array([*across, *down, 0.5, True], np.float64))


class Index:
    def __init__(self, scene: Scene, radius: float, is_measured: bool = True) -> None:
        """It serves any radius, and `radius` best. The scene has members."""
        shape: Any = scene.shape
        size, x = scene.size, np.ascontiguousarray(scene.places[0])
        self.links = links_of(shape) if isinstance(shape, Network) else None
        if self.links is None:
            y = np.ascontiguousarray(scene.places[1])
            sides = isinstance(shape, Grid), shape.width, shape.height, shape.wrap
            layout = _fixed_layout(sides, radius, size) or _layout(sides, radius, size, x, y)
        else:
            y, sides, layout = np.zeros(size, np.int64), (True, None, None, False), _row_of_cells(len(self.links.nodes))
        self.sides, self.layout, self.is_exact = sides, layout, bool(layout.frame.item(-1))
        self._cells = layout.across.cells * layout.down.cells + 2
        self._numbers = np.zeros(self._cells + scene.whole().size + 1, np.int32)  # the `starts`, then the `slots`
        measured = size if is_measured or not self.is_exact else 0
        self._places, order = np.zeros(2 * (measured + _SPARE)), np.empty(size, np.int64)
        sort = load("kernel = sort_into_cells", "iiIIIIJFJFF" if sides[0] else "iiFFIIJFJFF")
        starts, xs = address(self._numbers), address(self._places)
        # These are the `slots`, `frame`, `starts`, `xs` and `ys` of `search_primitives`.
        self.addresses = starts + 4 * self._cells, address(layout.frame), starts, xs, xs + 4 * len(self._places)
        self._fullest = sort(
            size, measured, address(x), address(y), address(scene.ranks), address(order), *self.addresses
        )
        self.scene = scene.only(order)

    def reading_order(self, ranks: Array) -> Array | None:
        """The order in which these members' searches read the index from front to back, where that saves time."""
        if self.scene.size < UNCACHED:
            return None
        return sorted_order(self._numbers.take(ranks + (self._cells + 1)).astype(np.int64), self.scene.size + 1)

    def room_for(self, radius: float) -> int:
        """The most candidates that a search is expected to have."""
        if self.links is not None:
            return min(self._fullest * (int(self.links.degrees.max()) + 1), self.scene.size)
        (across, down, _), width = self.layout, 2 * min(radius, 1e100)
        cells = min(width * across.scale + 3, across.cells) * min(width * down.scale + 3, down.cells)
        return min(int(self._fullest * cells), self.scene.size)


class Search(NamedTuple):
    """One search by the entities of a batch. `own` has the rank of each in the scene, or -1."""

    within: Index
    radius: Any
    own: Array
    room: int
    order: Array | None
    nodes: Array | None = None  # where they stand, on a network

    def arguments(self) -> tuple[Any, ...]:
        radius = self.radius if type(self.radius) is float else address(self.radius)
        (across, down, _), links = self.within.layout, self.within.links
        table = (
            (across.first, down.first, across.cells, down.cells)
            if links is None
            else map(address, (self.nodes, links.starts, links.degrees, links.ends))
        )
        order = (0, 0) if self.order is None else (1, address(self.order))
        return *order, radius, address(self.own), *self.within.addresses, self.room, *table


def search_in(scene: Scene, radius: Any, own: Array, is_measured: bool) -> Search:
    """`radius` is a float, or an array of them."""
    usual = widest = radius
    if isinstance(radius, np.ndarray):
        sample = np.sort(radius[:: len(radius) // 64 + 1])
        usual, widest = 2.0 ** np.frexp(min(sample[len(sample) // 2], 1e100))[1].item() / 2, float(radius.max())
    indexes: dict[tuple[float, bool], Index] = scene.kept(Index, dict)
    if (key := (usual, is_measured)) not in indexes:
        if len(indexes) >= _INDEXES:
            indexes.clear()
        indexes[key] = Index(scene, *key)
    if (room := indexes[key].room_for(widest)) > limits.NEIGHBOURS:
        raise Uncompilable(f"a search of it might find more than {limits.NEIGHBOURS:,} neighbours")
    return Search(indexes[key], radius, own, room + _SPARE + 1, indexes[key].reading_order(own))
