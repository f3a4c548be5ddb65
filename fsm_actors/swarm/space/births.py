"""Treats the clones that are waiting to be made as claims to cells of a grid with a capacity.

A claim has the turn of its maker. It comes before the maker's own move, which is only tried when that turn ends.
"""

from __future__ import annotations

import numpy as np

from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.occupancy import Occupancy
from fsm_actors.swarm.state import SwarmState


def claims(occupancy: Occupancy, births: list[tuple[Array, dict[str, Array]]]) -> tuple[Array, Array]:
    """The makers, and the cells that they ask for."""
    places = tuple(joined([values[name] for _, values in births]) for name in ("x", "y"))
    cells = geometry.cell_numbers(occupancy.grid, geometry.fitted(occupancy.grid, places, lambda *_: None))
    return joined([makers for makers, _ in births]), cells


def admit(crowd: SwarmState, occupancy: Occupancy, makers: Array, values: dict[str, Array]) -> tuple[Array, Array]:
    """Which of these further clones may find room, and their cells. An earlier turn can still take the place."""
    turns, cells = claims(occupancy, [*crowd.births, (makers, values)])
    fits, cells = occupancy.fits_in_turn(turns, cells)[-len(makers) :], cells[-len(makers) :]
    np.subtract.at(occupancy.spare, cells[fits], 1)
    return fits, cells


def drop_refused(crowd: SwarmState, makers: Array, fits: Array, living: Array) -> Array:
    """Drops claims that do not fit, and returns the numbers of those whose makers get `blocked` now.

    A maker takes one `blocked` at a time, so its further claims wait for the next pass.
    """
    told = (~fits & living).nonzero()[0]
    told = told[np.unique(makers[told], return_index=True)[1]]
    kept = fits | living
    kept[told] = False
    masks = np.split(kept, np.cumsum([len(rows) for rows, _ in crowd.births])[:-1])
    crowd.births = [
        (rows[mask], {name: column[mask] for name, column in values.items()})
        for (rows, values), mask in zip(crowd.births, masks, strict=True)
        if mask.any()
    ]
    crowd.expected = int(np.count_nonzero(kept))
    return told
