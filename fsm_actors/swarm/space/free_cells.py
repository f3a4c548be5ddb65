"""Picks random free cells of a grid for `move_to_free`."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from fsm_actors.engine.randomness import GOLDEN, mix
from fsm_actors.space.shapes import Grid
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space.geometry import Places, cell_numbers
from fsm_actors.swarm.space.occupancy import Occupancy

_CANDIDATES: Final = 1 << 18  # the cells that are looked at together
_SCARCE: Final = 8  # with at most so many free cells for each mover, a shuffle of them beats drawing again and again


def free_cells(grid: Grid, occupancy: Occupancy | None, origins: Places, reaches: Array, seeds: Array) -> Places:
    """For each mover in turn, a random cell with room within its reach, but not its own. Its `x` is -1 if none has.

    `seeds` has one draw of each mover, from which all its further numbers follow.
    """
    if occupancy is None:
        return _any_other(grid, origins, reaches, seeds)
    chosen, own = np.full(len(seeds), -1), cell_numbers(grid, origins)
    if reaches.min() >= max(grid.width, grid.height):
        _anywhere(occupancy, own, seeds, chosen)
    else:
        _within_reach(occupancy, origins, reaches, seeds, chosen)
    return np.divmod(chosen, grid.height)


def _any_other(grid: Grid, origins: Places, reaches: Array, seeds: Array) -> Places:
    (x, wide), (y, high) = _span(grid, origins[0], reaches, grid.width), _span(grid, origins[1], reaches, grid.height)
    if int(wide.max()) * int(high.max()) < 2**40:
        others = wide * high - 1
        numbers = (seeds * 2.0**-53 * others).astype(np.int64)
        own = reaches % wide * high + reaches % high if grid.wrap else (origins[0] - x) * high + origins[1] - y
        numbers += numbers >= own
        across = (numbers / high).astype(np.int64)  # exact at this size, and faster than dividing ints
        down = numbers - across * high
    else:  # one draw has too few bits; among so many cells, one's own is as good as never drawn
        others, across, down = (wide - 1) | (high - 1), _numbers(seeds, 0) % wide, _numbers(seeds, 1) % high
    x, y = ((x + across) % grid.width, (y + down) % grid.height) if grid.wrap else (x + across, y + down)
    return np.where(others > 0, x, -1), y


def _within_reach(occupancy: Occupancy, origins: Places, reaches: Array, seeds: Array, chosen: Array) -> None:
    """Random tries are cheapest while cells are free, but only a look at all of them can tell that none is."""
    grid, own = occupancy.grid, cell_numbers(occupancy.grid, origins)
    (x, wide), (y, high) = _span(grid, origins[0], reaches, grid.width), _span(grid, origins[1], reaches, grid.height)
    left, tries, drawn = np.arange(len(seeds)), 1, 0
    while len(left):
        areas, again = wide[left] * high[left], []
        tries = min(tries, int(areas.max()))
        each, step = np.arange(tries), max(_CANDIDATES // tries, 1)
        for start in range(0, len(left), step):
            some, area = left[start : start + step, None], areas[start : start + step, None]
            sees_all, numbers = area <= tries, _numbers(seeds[some], drawn + each)
            across, down = np.divmod(np.where(sees_all, each, numbers) % area, high[some])
            cells = (x[some] + across) % grid.width * grid.height + (y[some] + down) % grid.height
            good = (cells != own[some]) & (each < area) & (occupancy.spare[cells] > 0)
            picks = np.where(good, _numbers(seeds[some], drawn + tries + each), -1).argmax(1)
            has_one, some = good.any(1), some[:, 0]
            cells = cells[np.arange(len(some)), picks][has_one]
            won = occupancy.promise(cells)
            chosen[some[has_one][won]] = cells[won]
            again.append(some[(chosen[some] < 0) & (has_one | ~sees_all[:, 0])])
        left, tries, drawn = joined(again), tries * 4, drawn + 2 * tries


def _span(grid: Grid, middles: Array, reaches: Array, size: int) -> tuple[Array, Array]:
    """The first coordinate within reach, and how many there are."""
    if grid.wrap:
        return middles - reaches, np.minimum(2 * reaches + 1, size)
    firsts = np.maximum(middles - reaches, 0)
    return firsts, np.minimum(middles + reaches + 1, size) - firsts


def _numbers(seeds: Array, counts: Any) -> Array:
    """Random numbers of 63 bits."""
    mixed: Any = seeds.view(np.uint64) + np.array(counts, np.uint64, ndmin=1) * GOLDEN
    return np.asarray(mix(mixed) >> 1).view(np.int64)


def _anywhere(occupancy: Occupancy, own: Array, seeds: Array, chosen: Array) -> None:
    left, turn = np.arange(len(own)), 0
    while len(left) and len(free := occupancy.free()):
        if len(free) == 1:
            left = left[own[left] != free[0]]
        first = left[: occupancy.spare[free].sum()]  # if places are scarce, the earlier turns get them
        if occupancy.capacity == 1 and not turn and len(free) <= _SCARCE * len(first):
            cells = free[_numbers(seeds[:1], np.arange(len(free))).argsort()[: len(first)]]
        else:
            cells = free[_numbers(seeds[first], turn) % len(free)]
        first, cells = first[cells != own[first]], cells[cells != own[first]]
        won = occupancy.promise(cells)
        chosen[first[won]] = cells[won]
        left, turn = left[chosen[left] < 0], turn + 1
