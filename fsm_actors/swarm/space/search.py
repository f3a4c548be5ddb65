"""Finds the neighbours of many entities with NumPy. `native.index` does the same job for compiled swarms.

An index is made once for each scene and radius. It gives runs of candidates, which are then measured. Pairs come in
parts of a bounded size, so a dense crowd takes time but not memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import floor, inf, sqrt
from typing import Any, Final, NamedTuple

import numpy as np

from fsm_actors.space.shapes import Grid, Network
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.cells import FARTHEST, Cells, expanded, ranks_among_equals, sorted_order, starts_of
from fsm_actors.swarm.space.geometry import Places, some_of
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.pairs import Pairs, Rings, Runs
from fsm_actors.swarm.space.scene import Scene
from fsm_actors.swarm.values import HIGHEST

FEW: Final = 1 << 16
"""The candidates that are looked at together, so that their arrays stay in the processor's cache."""

_WIDEST_RING: Final = 7  # a byte counts the cells of this radius
_EMPTIEST: Final = 4  # cells for each entity, up to which it pays to look at every cell
_CROWDED: Final = 256  # with so many neighbours close by, `nearest` asks whether they share their places
UNCACHED: Final = 1 << 15  # members, from which on a search waits for memory unless it reads them in order
_STRAYS: Final = 8  # so few askers can measure everyone for less than an index costs
_INDEXES: Final = 8  # the most that are kept for one scene
_ENDLESS: Final = 1e150


class Askers(NamedTuple):
    """The entities that search. `own` has each one's rank in the scene, or -1. `radius` may be an array."""

    places: Array  # in their batch
    origins: Places
    own: Array
    radius: Any

    def only(self, some: Any) -> Askers:
        radius = self.radius[some] if isinstance(self.radius, np.ndarray) else self.radius
        return Askers(self.places[some], some_of(self.origins, some), self.own[some], radius)


def search(scene: Scene, askers: Askers, most: int = FEW) -> Iterator[Runs]:
    """Each asker is in at most one part, with all its pairs. A part has about `most` candidates, or one asker."""
    if not scene.size or not len(askers.places):
        return
    for radius, some in _by_radius(askers):
        if isinstance(scene.shape, Grid | Network) and radius < _ENDLESS:
            radius = floor(radius)
        if isinstance(scene.shape, Network):
            yield from scene.kept("nodes", lambda: _Nodes(scene)).search(some, radius, most)
        elif (table := _table(scene, some, radius)) is not None:
            yield from table.search(some, most)
        else:
            yield from _sorted(scene, radius).search(some, most)


def _by_radius(askers: Askers) -> Iterator[tuple[float, Askers]]:
    """Groups with the radius of an index that serves them, so that one who sees far slows no other."""
    radii = askers.radius
    if not isinstance(radii, np.ndarray):
        yield radii, askers
    elif len(radii) > 1 and radii.min() == radii.max():  # single askers with many radii must share indexes
        yield float(radii[0]), askers._replace(radius=float(radii[0]))
    else:
        fractions, powers = np.frexp(np.minimum(radii, _ENDLESS))
        bounds = np.ldexp(np.sign(radii), powers - (fractions == 0.5))
        for bound in np.unique(bounds).tolist():
            yield bound, askers.only((bounds == bound).nonzero()[0])


def _parts(totals: Array, most: int) -> Iterator[slice]:
    ends, start = totals.cumsum(), 0
    if ends[-1] <= most:
        yield slice(0, start := len(ends))
    while start < len(ends):
        stop = max(int(ends.searchsorted(ends[start] - totals[start] + most, "right")), start + 1)
        yield slice(start, stop)
        start = stop


def _kept(scene: Scene, askers: Askers, others: Array, totals: Array, keep: Array, measures: dict[str, Array]) -> Runs:
    items = keep.nonzero()[0]
    counts = items.searchsorted(totals.cumsum())
    counts[1:] -= counts[:-1].copy()
    measures = {name: values.take(items) for name, values in measures.items()}
    return Runs(scene, askers.places, askers.origins, others.take(items), measures, counts)


def _radii(askers: Askers, totals: Array) -> Any:
    return askers.radius.repeat(totals) if isinstance(askers.radius, np.ndarray) else askers.radius


def _sorted(scene: Scene, radius: float) -> _Sorted:
    indexes: dict[float, _Sorted] = scene.kept("cells", dict)
    indexes[radius] = indexes.pop(radius) if radius in indexes else _Sorted(scene, radius)
    if len(indexes) > _INDEXES:
        del indexes[next(iter(indexes))]
    return indexes[radius]


class _Sorted:
    """The index of a plane or a grid."""

    def __init__(self, scene: Scene, radius: float) -> None:
        x, y = scene.places
        self.cells = Cells(x, y, geometry.around(scene.shape), radius)
        self.scene, shape = scene.only(self.cells.order), scene.shape
        self.is_exact = isinstance(shape, Grid) and max(shape.width, shape.height) < FARTHEST and self.cells.is_exact

    def search(self, askers: Askers, most: int) -> Iterator[Runs]:
        if self.scene.size > UNCACHED and len(askers.places) > 1:
            askers = askers.only(self.cells.in_reading_order(*askers.origins))
        scene, (starts, lengths) = self.scene, self.cells.runs(*askers.origins)
        every_total = lengths @ np.ones(lengths.shape[1], np.intp)
        for part in _parts(every_total, most):
            some, totals = askers.only(part), every_total[part]
            others = expanded(starts[part].ravel(), lengths[part].ravel())
            keep = scene.ranks.take(others) != some.own.repeat(totals)
            measures = {}
            if not self.is_exact or isinstance(some.radius, np.ndarray):
                dx, dy = (ends.take(others) for ends in scene.places)
                dx -= some.origins[0].repeat(totals)
                dy -= some.origins[1].repeat(totals)
                measures = geometry.measures(scene.shape, dx, dy)
                keep &= measures["distance"] <= _radii(some, totals)
            yield _kept(scene, some, others, totals, keep, measures)


class _Nodes:
    """The index of a network."""

    def __init__(self, scene: Scene) -> None:
        assert isinstance(scene.shape, Network)
        self.links, nodes = links_of(scene.shape), scene.places[0]
        self.starts = starts_of(nodes, len(self.links.nodes))
        self.scene = scene.only(sorted_order(nodes, len(self.links.nodes)))

    def search(self, askers: Askers, radius: float, most: int) -> Iterator[Runs]:
        for origins, owners, nodes, hops in self.links.within(askers.origins[0], radius, most):
            starts, these = self.starts[nodes], askers.only(origins)
            lengths, firsts = self.starts[nodes + 1] - starts, starts_of(owners, len(these.places))
            every_total = np.add.reduceat(lengths, firsts[:-1])
            for part in _parts(every_total, most):
                some, totals, runs = these.only(part), every_total[part], slice(firsts[part.start], firsts[part.stop])
                others, distance = expanded(starts[runs], lengths[runs]), hops[runs].repeat(lengths[runs])
                keep = (self.scene.ranks.take(others) != some.own.repeat(totals)) & (distance <= _radii(some, totals))
                yield _kept(self.scene, some, others, totals, keep, {"distance": distance})


def _table(scene: Scene, askers: Askers, radius: float) -> _Occupants | None:
    grid = scene.shape
    if not isinstance(grid, Grid) or grid.capacity != 1 or isinstance(askers.radius, np.ndarray):
        return None
    if not 0 < radius <= _WIDEST_RING or 2 * radius >= min(grid.width, grid.height):
        return None
    if grid.width * grid.height > _EMPTIEST * scene.size:
        return None
    return scene.kept(("occupants", radius), lambda: _Occupants(scene, grid, int(radius)))


class _Occupants:
    """The index of a well-filled grid with one to a cell: who is in each cell, with a border as wide as the radius."""

    def __init__(self, scene: Scene, grid: Grid, radius: int) -> None:
        self.scene, self.radius, self.height = scene, radius, grid.height + 2 * radius
        table = np.full((grid.width + 2 * radius, self.height), -1)
        self.table = table.ravel()
        self.table[self._cells(scene.places)] = np.arange(scene.size)
        if grid.wrap:
            for view in (table, table.T):
                view[:radius], view[-radius:] = view[-2 * radius : -radius], view[radius : 2 * radius]
        steps = np.arange(-radius, radius + 1)
        self.offsets = (steps[:, None] * self.height + steps).reshape(-1, 1)

    def _cells(self, places: Places) -> Array:
        cells: Array = places[0] * self.height + places[1] + self.radius * (self.height + 1)
        return cells

    @cached_property
    def _members(self) -> Array:
        """The member that has each rank. The last item is for -1."""
        members = np.full(self.scene.whole().size + 1, -1)
        members[self.scene.ranks] = np.arange(self.scene.size)
        return members

    def search(self, askers: Askers, most: int) -> Iterator[Runs]:
        cells, step = self._cells(askers.origins), max(most // len(self.offsets), 1)
        own = askers.own if self.scene.whole() is self.scene else self._members[askers.own]
        unmoved = np.array_equal(self.table.take(cells), own)  # then each has only itself in the middle
        offsets = self.offsets[self.offsets != 0][:, None] if unmoved else self.offsets
        for start in range(0, len(cells), step):
            part = slice(start, start + step)
            others = self.table.take(offsets + cells[part])
            present = others >= 0 if unmoved else (others >= 0) & (others != own[part])
            yield Rings(self.scene, askers.places[part], some_of(askers.origins, part), others, present)


def nearest(scene: Scene, askers: Askers) -> Pairs:
    """The closest other of each asker that has one within its radius, and of equals the first.

    The search starts with a radius that holds a few members, and doubles it for those who have found no one.
    """
    ranks, size = np.full(len(askers.places), -1), len(askers.places)
    is_whole = isinstance(scene.shape, Grid | Network)
    distances = np.zeros(size, np.int64 if is_whole else np.float64)
    left, (reach, farthest) = askers._replace(places=np.arange(size)), _extent(scene, askers)
    looked_at, far = scene, reach * 8
    while len(left.places) and scene.size:
        radius = np.minimum(left.radius, reach) if isinstance(left.radius, np.ndarray) else min(left.radius, reach)
        for pairs in search(looked_at, left._replace(radius=radius)):
            if looked_at is scene and len(pairs.others) > _CROWDED * len(pairs.askers):
                looked_at = scene.kept("thinned", lambda: _thinned(scene))
                break
            ranks[pairs.askers], distances[pairs.askers] = _closest(pairs)
        else:
            if reach >= farthest:
                break
            left = left.only(((ranks[left.places] < 0) & (left.radius > reach)).nonzero()[0])
            reach = inf if reach >= far and len(left.places) <= _STRAYS else reach * 2
    found = (ranks >= 0).nonzero()[0]
    origins = some_of(askers.origins, found)
    return Pairs(scene.whole(), askers.places[found], origins, ranks[found], {"distance": distances[found]})


def _closest(pairs: Runs) -> tuple[Array, Array]:
    """For each asker, a rank or -1, and the distance."""
    distance, none = pairs.measure("distance"), HIGHEST
    assert distance is not None
    if pairs.present is not None:
        distance = np.where(pairs.present, distance, none)
    least = pairs.reduce(np.minimum, distance, none)
    ranks = pairs.reduce(
        np.minimum, np.where(distance == pairs.spread(least), pairs.scene.ranks[pairs.others], none), none
    )
    return np.where(least == none, -1, ranks), least


def _extent(scene: Scene, askers: Askers) -> tuple[float, float]:
    """A radius that holds a few members where most of them are, and one that holds them all."""
    if isinstance(scene.shape, Network):
        return 1, len(scene.shape.links)
    if not scene.size or not len(askers.places) or (not isinstance(askers.radius, np.ndarray) and not askers.radius):
        return inf, inf

    def spacing() -> float:
        samples = [np.sort(values[:: scene.size // 256 + 1]) for values in scene.places]
        wide, high = (2.0 * float(sample[len(sample) * 3 // 4] - sample[len(sample) // 4]) for sample in samples)
        return max(sqrt(wide * high / scene.size), max(wide, high) / scene.size)

    sides = zip(scene.places, askers.origins, strict=True)
    farthest = sum(float(max(seen.max(), own.max()) - min(seen.min(), own.min())) for seen, own in sides)
    reach = scene.kept("spacing", spacing) or farthest * 2.0**-20
    reach = max(reach, 1.0 if isinstance(scene.shape, Grid) else 1 / _ENDLESS)
    return 2.0 ** np.frexp(reach)[1].item() / (1 + (reach == 1)), farthest * 2


def _thinned(scene: Scene) -> Scene:
    """Of those who share a place, only the first can be nearest to anyone, or the second to the first itself."""
    order = np.lexsort(scene.places)
    changes = np.logical_or.reduce([values[1:] != values[:-1] for values in some_of(scene.places, order)])
    spots = np.empty(scene.size, np.intp)
    spots[order] = np.concatenate([[0], changes.cumsum()])
    return scene.only((ranks_among_equals(spots, scene.size) < 2).nonzero()[0])
