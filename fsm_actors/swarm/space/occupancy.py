"""Decides which entities get a place in the cells of a grid that has a capacity."""

from __future__ import annotations

from typing import Any

import numpy as np

from fsm_actors.space.shapes import Grid
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space.cells import ranks_among_equals


class Occupancy:
    """One swarm's share in the count of places that are `taken`, which all members of the space keep together."""

    def __init__(self, grid: Grid, taken: Any) -> None:
        assert grid.capacity is not None
        self.grid, self.capacity, self.taken = grid, grid.capacity, np.frombuffer(taken, taken.typecode)
        self.left: list[Array] = []
        self.promised: list[Array] = []  # the rows to which `move_to_free` has given a cell in this step
        self.granted: list[tuple[Array, Array]] = []  # the ids and cells of the claims met in this round or stage
        self.refused: list[tuple[Array, Array]] = []  # and of those refused in this step
        self._spare: Array | None = None  # the places of each cell that are neither taken nor promised
        self._free: Array | None = None

    def fits(self, cells: Array) -> Array:
        """Which of these claims get a place, if the earlier ones go first."""
        fits: Array = ranks_among_equals(cells, len(self.taken)) < self.capacity - self.taken[cells].astype(np.int64)
        return fits

    def fits_in_turn(self, turns: Array, cells: Array) -> Array:
        """Like `fits`, for claims that are not yet in the order of their `turns`."""
        order, fits = np.argsort(turns, kind="stable"), np.empty(len(cells), bool)
        fits[order] = self.fits(cells[order])
        return fits

    def wrongly_refused(self) -> tuple[int, int] | None:
        """The id and cell of a refused claim whose place has gone to a later turn, or to no one."""
        refused, self.refused = self.refused, []
        if not refused:
            return None
        ids, cells = (joined(list(parts)) for parts in zip(*refused, strict=True))
        wrong = self.taken[cells] < self.capacity
        winners, won = (joined(list(parts)) for parts in zip(*self.granted, strict=True))
        if len(won):
            order = np.lexsort((winners, won))
            latest = order[won[order].searchsorted(cells, "right") - 1]
            wrong |= (won[latest] == cells) & (winners[latest] > ids)
        return (int(ids[wrong][0]), int(cells[wrong][0])) if wrong.any() else None

    def take(self, cells: Array) -> None:
        np.add.at(self.taken, cells, self.taken.dtype.type(1))
        if self._spare is not None:
            np.subtract.at(self._spare, cells, 1)

    def give_back(self, cells: Array) -> None:
        np.subtract.at(self.taken, cells, self.taken.dtype.type(1))

    def leave(self, cells: Array) -> None:
        self.left.append(cells)

    def release(self) -> None:
        """Frees the places that were left, as a round or a stage begins."""
        self.give_back(joined(self.left))
        self.left, self.granted = [], []

    def forget_promises(self) -> None:
        self.promised, self._spare, self._free = [], None, None

    @property
    def spare(self) -> Array:
        if self._spare is None:
            self._spare = self.capacity - self.taken.astype(np.int64)
        return self._spare

    def free(self) -> Array:
        self._free = (self.spare > 0).nonzero()[0] if self._free is None else self._free[self.spare[self._free] > 0]
        return self._free

    def promise(self, cells: Array) -> Array:
        """Keeps places for those of these claims that fit, and says which they are."""
        won: Array = ranks_among_equals(cells, len(self.taken)) < self.spare[cells]
        np.subtract.at(self.spare, cells[won], 1)
        return won
