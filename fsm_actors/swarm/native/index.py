"""The index of a scene that kernels search: its members, sorted by cell.

The cells of one column follow each other, so a search reads one run of *slots* for each column. Where there would be
far more cells than members, the space is folded onto a smaller table, and distant members share a cell. So no spread
of the members costs memory, and a space that wraps is only a case of folding.
"""

from __future__ import annotations

from math import floor, inf, isqrt
from typing import Any, Final, NamedTuple

import numpy as np

from fsm_actors import limits
from fsm_actors.space.shapes import Grid, Plane
from fsm_actors.swarm.native.loading import Function, address, load
from fsm_actors.swarm.native.source import Uncompilable
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.scene import Scene

_CELLS_PER_MEMBER: Final = 8
_COLUMNS_PER_RADIUS: Final = 1.5
_ROWS_PER_RADIUS: Final = 4
_NARROW: Final = 4  # up to this radius, a grid is searched by its own cells
_WIDEST_GRID: Final = 2**40  # floats hold its coordinates, with room for the margin of a search
_FARTHEST: Final = 2.0**52  # as in `primitives`
_SPARE: Final = 8  # `primitives.find` reads and writes so many items beyond the last
_INDEXES: Final = 8  # that are kept for one scene


def finder() -> Function:
    return load("kernel = find", "fffiFJFFiJFi")


class Axis(NamedTuple):
    """A coordinate times `scale` is its cell. Those from `first` to `last` are folded onto `count`."""

    scale: float
    first: int
    last: int
    count: int
    around: float  # the length after which it wraps, or inf

    def folded(self, most: int) -> Axis:
        if self.count <= most:
            return self
        if self.around == inf:
            return self._replace(count=most)
        layers = -(-self.count // most)  # a whole number of them, so that both ends of the space meet
        return self._replace(scale=self.count // layers * layers / self.around, count=self.count // layers)


def _axis(values: Array, length: float | None, wraps: bool, size: float, shift: float, most: int) -> Axis:
    if length is not None and wraps:
        count = max(int(min(length / size, _WIDEST_GRID)), 1)
        axis = Axis(count / length, 0, count - 1, count, length)
        return axis if count <= most else axis.folded(max(int((values.max() - values.min()) * axis.scale) + 2, most))
    ends = (0, length) if length is not None and length / size <= most else (values.min(), values.max())
    first, last = (floor(min(max((float(end) + shift) * (1 / size), -_FARTHEST), _FARTHEST)) for end in ends)
    return Axis(1 / size, first, last, last - first + 1, inf)


class Index:
    def __init__(self, scene: Scene, radius: float) -> None:
        """It serves any radius, and `radius` best. The scene has members."""
        shape, size = scene.shape, scene.size
        assert isinstance(shape, Grid | Plane)
        is_grid, most = isinstance(shape, Grid), _CELLS_PER_MEMBER * size + 64
        if isinstance(shape, Grid) and max(shape.width, shape.height) > _WIDEST_GRID:
            raise Uncompilable("a side of its grid is longer than 2**40")
        x, y = (np.ascontiguousarray(values, np.float64) for values in scene.places)
        least = 1.0 if is_grid else max((abs(x.item(size // 2)) + abs(y.item(size // 2))) * 1e-9, 1e-100)
        reach = 0.0 if is_grid and radius <= _NARROW else min(radius, 1e100)
        shift, side = 0.5 * is_grid, isqrt(most)
        across = _axis(x, shape.width, shape.wrap, max(reach / _COLUMNS_PER_RADIUS, least), shift, side)
        down = _axis(y, shape.height, shape.wrap, max(reach / _ROWS_PER_RADIUS, least), shift, side)
        self.across = across.folded(max(most // down.count, side + 1))  # unlike counts keep a diagonal apart
        self.down = down.folded(max(most // self.across.count, 1))
        is_exact = is_grid and all(
            axis.scale == 1 and axis.count == axis.last - axis.first + 1 for axis in (self.across, self.down)
        )
        self.frame = np.array([*self.across, *self.down, shift, is_exact], np.float64)
        self.starts = np.zeros(self.across.count * self.down.count + 2, np.int32)
        self.slots = np.full(scene.whole().size + 1, -1, np.int32)  # of each rank, after one for the rank -1
        self.x, self.y, order, ranks = (
            np.zeros(size + _SPARE),
            np.zeros(size + _SPARE),
            np.empty(size, np.int64),
            scene.ranks,
        )
        before = map(address, (x, y, ranks, self.frame, self.starts, order))
        self.fullest = load("kernel = sort_into_cells", "iFFIFJIJFF")(
            size, *before, address(self.slots), address(self.x), address(self.y)
        )
        self.scene = scene.only(order)

    def room_for(self, radius: float) -> int:
        """The most candidates that a search is expected to have."""
        spans = (min(2 * min(radius, 1e100) * axis.scale + 3, axis.count) for axis in (self.across, self.down))
        return min(int(self.fullest * next(spans) * next(spans)), self.scene.size)


class Search(NamedTuple):
    """One search by the entities of a batch. `own` has the rank of each in the scene, or -1."""

    index: Index  # type: ignore[assignment]
    radius: Any
    own: Array
    room: int


def search_in(scene: Scene, radius: Any, own: Array) -> Search:
    """`radius` is a float, or an array of them."""
    usual = widest = radius
    if isinstance(radius, np.ndarray):
        sample = np.sort(radius[:: len(radius) // 64 + 1])
        usual, widest = 2.0 ** np.frexp(min(sample[len(sample) // 2], 1e100))[1].item() / 2, float(radius.max())
    indexes: dict[float, Index] = scene.kept(Index, dict)
    if usual not in indexes:
        if len(indexes) >= _INDEXES:
            indexes.clear()
        indexes[usual] = Index(scene, usual)
    if (room := indexes[usual].room_for(widest)) > limits.NEIGHBOURS:
        raise Uncompilable(f"a search of it might find more than {limits.NEIGHBOURS:,} neighbours")
    return Search(indexes[usual], radius, own, room + _SPARE + 1)
