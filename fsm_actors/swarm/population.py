"""Adds and removes entities. Rows stay in the order of their ids, and each change replaces every column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.engine.run.settle import START, STOP
from fsm_actors.swarm import starts, step
from fsm_actors.swarm.language import draws
from fsm_actors.swarm.rows import NOBODY, Array, joined, pick
from fsm_actors.swarm.settle import settle
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import ENTITY, blank_of


def _replace_columns(crowd: SwarmState, change: Callable[[Array, Any], Array]) -> None:
    """Calls `change` with each column that is not a data field, and with the value that a new row has in it."""
    plan = crowd.plan
    crowd.table.update({key: change(column, blank_of(key)) for key, column in crowd.table.items()})
    crowd.history = {node: np.array([change(one, -1) for one in slots]) for node, slots in crowd.history.items()}
    crowd.outcome = change(crowd.outcome, -1)
    if plan.draws:
        crowd.stream = change(crowd.stream, 0)
    if plan.numbers:
        crowd.serial = change(crowd.serial, 0)
    if crowd.moments is not None:
        crowd.moments = change(crowd.moments, crowd.clock.now)
    for masks in (crowd.sent, crowd.held):
        masks.update({name: change(mask, False) for name, mask in masks.items()})


def _extended(column: Array, size: int, values: Any) -> Array:
    longer = np.empty(size, column.dtype)
    longer[: len(column)], longer[len(column) :] = column, values
    return longer


def add(crowd: SwarmState, number: int, values: Mapping[str, Any], entries: list[tuple[Node, Array]]) -> None:
    """Appends entities, and starts them. `values` are as the columns store them, and `entries` count from 0."""
    if not number:
        return
    old, size, ids = crowd.size, crowd.size + number, np.arange(crowd.next_id, crowd.next_id + number)
    crowd.data = {name: _extended(column, size, values[name]) for name, column in crowd.data.items()}
    _replace_columns(crowd, lambda column, blank: _extended(column, size, blank))
    if crowd.plan.draws:
        crowd.stream[old:] = draws.keys(crowd.seed, ids)
    if crowd.driver is not None:
        crowd.driver.note_births()
    halted = joined(crowd.halted.parts)
    crowd.renumber(_extended(crowd.ids, size, ids))
    crowd.next_id += number
    crowd.halted.add(halted)
    rows = np.arange(old, size)
    step.start(crowd, rows, [(node, part + old) for node, part in entries], START)
    settle(crowd, rows, START)


def make_clones(crowd: SwarmState) -> None:
    """Makes the clones that have been asked for, in the order of their makers."""
    births, crowd.births, crowd.expected = crowd.births, [], 0
    makers, values = births[0]
    if len(births) > 1:
        makers = joined([rows for rows, _ in births])
        values = {name: joined([some[name] for _, some in births]) for name in values}
    if np.count_nonzero(makers[1:] < makers[:-1]):
        order = np.argsort(makers, kind="stable")
        values = {name: column[order] for name, column in values.items()}
    add(crowd, len(makers), values, starts.entries(crowd.plan.program, None, len(makers)))


def stop(crowd: SwarmState, rows: Array) -> None:
    crowd.ending.add(pick(rows, crowd.table.has(crowd.model.root, rows)))
    settle(crowd, NOBODY, STOP)


def tally(crowd: SwarmState, outcomes: Array) -> dict[str, int]:
    """Counts a part of the `outcome` column by final state."""
    counts = np.bincount(outcomes[outcomes >= 0]).tolist()
    return {crowd.model.nodes[final].name: number for final, number in enumerate(counts) if number}


def keep(crowd: SwarmState, mask: Array) -> None:
    """Drops the other rows, whose entities have ended."""
    rows = mask.nonzero()[0]
    if len(rows) == crowd.size:
        return
    for name, number in tally(crowd, crowd.outcome[~mask]).items():
        crowd.removed[name] = crowd.removed.get(name, 0) + number
    crowd.data = {name: column.take(rows) for name, column in crowd.data.items()}
    _replace_columns(crowd, lambda column, _: column.take(rows))
    if crowd.plan.stacks:
        crowd.frames[ENTITY] = rows.searchsorted(crowd.frames[ENTITY])
    crowd.renumber(crowd.ids.take(rows))


def drop_finished(crowd: SwarmState) -> None:
    crowd.sweep_at = None
    keep(crowd, crowd.table["at", 0] >= 0)
