"""`cell.grass`: reading and writing the layers of a grid, in the order of turns.

A write counts at once, so entities that share a cell must take turns at a layer that is written. They run in *waves*:
the first entity of each cell, then the second. A wave spans all that one hook or rule does with the layer, and that
is the same as whole turns one after the other only if no other hook or rule uses it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from fsm_actors.chart.model import Rule
from fsm_actors.space.shapes import Grid
from fsm_actors.swarm.language.arithmetic import plainly
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.queries import origins_of, presence_of
from fsm_actors.swarm.rows import Array, pick, rows_of
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.cells import ranks_among_equals, sorted_order, starts_of
from fsm_actors.swarm.space.groups import column_of
from fsm_actors.swarm.space.presence import Presence
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import DTYPES, UNKNOWN, Choice, varies


class Cell(NamedTuple):
    """One layer, at the cell of each entity."""

    name: str

    def read(self, batch: Batch) -> Any:
        if not batch.size:
            return UNKNOWN
        layer, cells = self._find(batch)
        if layer.kind == "text":
            return column_of([layer.values[cell] for cell in cells.tolist()], "a layer")
        return np.frombuffer(layer.values, DTYPES[layer.kind])[cells]

    def write(self, batch: Batch, value: Any) -> None:
        if not batch.size:
            return
        layer, cells = self._find(batch)
        if isinstance(value, Choice):
            for code in np.unique(value.codes).tolist():
                self.write(batch.part((value.codes == code).nonzero()[0]), value.values[code])
            return
        sample = plainly(batch, layer.checked, value.item(0) if varies(value) else value)
        cells, value = batch.alive(cells)[1], batch.alive(value)[1] if varies(value) else sample
        if layer.kind == "text":
            for cell in cells.tolist():
                layer.values[cell] = value
        else:
            np.frombuffer(layer.values, DTYPES[layer.kind])[cells] = value

    def _find(self, batch: Batch) -> tuple[Any, Array]:
        presence = presence_of(batch, "cell")
        layers, known = presence.wave or ((), None)
        if known is not None and self.name in layers:
            cells = known[batch.rows]
        elif presence.occupancy is None:
            cells = geometry.cell_numbers(cast("Grid", presence.shape), origins_of(batch, presence))
        else:
            cells = presence.granted_cells(batch.rows)
        return presence.shared_space.layers[self.name], cells


def _cells(presence: Presence, rows: Array) -> Array:
    grid = cast("Grid", presence.shape)
    if presence.occupancy is not None:
        return presence.granted_cells(rows)
    return geometry.cell_numbers(grid, geometry.fitted(grid, presence.fields(rows), lambda *_: None))


def _split(presence: Presence, rows: Array, cells: Array) -> list[Array]:
    """`rows` in parts, in each of which no two entities share a cell."""
    grid = cast("Grid", presence.shape)
    turns, order = np.empty(len(rows), np.intp), slice(None) if (rows[1:] > rows[:-1]).all() else rows.argsort()
    turns[order] = ranks_among_equals(cells[order], grid.width * grid.height)
    count = int(turns.max()) + 1
    return [rows] if count == 1 else np.split(rows[sorted_order(turns, count)], starts_of(turns, count)[1:-1])


def waves(crowd: SwarmState, rows: Array, layers: frozenset[str]) -> Iterator[Array]:
    """`rows` in the waves of some statements, during which no one moves before it uses one of `layers`."""
    presence: Presence | None = crowd.presence
    if presence is None or presence.wave or presence.shape.capacity == 1 or not len(rows):
        yield rows
        return
    cells, known = _cells(presence, rows), None
    for layer in layers:
        presence.layer_users.setdefault(layer, []).append((rows, cells))
    if all(crowd.data[name].dtype.kind == "i" for name in presence.shape.fields):  # else a read must check the position
        known = np.empty(crowd.size, np.int64)
        known[rows] = cells
    presence.wave = layers, known
    try:
        yield from _split(presence, rows, cells)
    finally:
        presence.wave = None


def in_turns(crowd: SwarmState, rules: Sequence[Rule], selection: Array) -> Iterator[Array]:
    """`selection` in the waves that `rules` need: a guard that reads a layer must see what earlier turns did to it."""
    contested = [rule for rule in rules if rule in crowd.plan.layer_rules] if crowd.plan.layer_rules else ()
    if not contested or (presence := crowd.presence) is None or presence.shape.capacity == 1:
        yield selection
        return
    rows = rows_of(selection)
    asked = np.logical_or.reduce([crowd.table.has(rule.node, rows) for rule in contested])
    others, rows = pick(rows, ~asked), pick(rows, asked)
    if len(others):
        yield others
    if len(rows):
        yield from _split(presence, rows, _cells(presence, rows))


def out_of_turn(calls: list[tuple[Array, Array]]) -> bool:
    """Whether an entity came to a cell after a later one had been there. Each call has rows, and their cells."""
    if all(one.max() < other.min() for (one, _), (other, _) in pairwise(calls)):
        return False
    rows, cells = (np.concatenate(parts) for parts in zip(*calls, strict=True))
    order = np.lexsort((rows, np.arange(len(calls)).repeat([len(some) for some, _ in calls]), cells))
    rows, cells = rows[order], cells[order]
    return bool(((cells[1:] == cells[:-1]) & (rows[1:] < rows[:-1])).any())
