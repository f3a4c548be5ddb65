"""Arming timers and finding the next that is due, with the arithmetic of `engine.clock` and `engine.run.timers`."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.model import Action, Node, Timer
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.timers import period_of
from fsm_actors.errors import DataError
from fsm_actors.swarm.language.actions import evaluate
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.rows import Array, Block, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import FARTHEST, UNARMED
from fsm_actors.swarm.values import as_choice, kind_of


def flicks(seconds: Any) -> Any:
    return np.minimum(np.rint(seconds * float(SECOND)), float(FARTHEST)).astype(np.int64)


def arm(crowd: SwarmState, timer: Timer, rows: Array, event: Any) -> None:
    def store(rows: Array, seconds: Any) -> None:
        if not len(rows):
            return
        table, cell, now = crowd.table, timer.cell, crowd.now(rows)
        table["due", cell][rows] = due = now + flicks(seconds)
        table["order", cell][rows] = crowd.next_serial(rows)
        if timer.repeats:
            table["start", cell][rows], table["beat", cell][rows], table["period", cell][rows] = now, 1, seconds
        crowd.alarm = min(crowd.alarm, int(due.min()))

    if isinstance(timer.delay, Action):
        evaluate(
            crowd, timer.delay, rows, event, lambda batch, delay: store(*batch.alive(_seconds(batch, timer, delay)))
        )
    else:
        store(rows, timer.delay)


def _seconds(batch: Batch, timer: Timer, delay: Any) -> Array:
    """A computed delay, checked as the engine checks it."""
    check = period_of if timer.repeats else to_seconds

    def checked(value: Any, mask: Any) -> float:
        try:
            return check(value)
        except DataError as error:
            batch.fail(mask, error)
            return 1.0

    if isinstance(delay, np.ndarray) and kind_of(delay) != "b":
        wrong = ~((delay >= (limits.SHORTEST_PERIOD if timer.repeats else 0)) & (delay <= limits.LONGEST_DURATION))
        if wrong.any():
            checked(delay.item(wrong.argmax()), wrong)
        return delay.astype(np.float64)
    choice = as_choice(delay, batch.size)
    return np.array([checked(value, choice.codes == code) for code, value in enumerate(choice.values)])[choice.codes]


def disarm(crowd: SwarmState, node: Node, rows: Array) -> None:
    for timer in node.timers:
        crowd.table["due", timer.cell][rows] = UNARMED


def spend(crowd: SwarmState, timer: Timer, rows: Array) -> None:
    """Disarms a timer that fires, or sets its next time. Each beat of an `every` is measured from the start."""
    table, cell = crowd.table, timer.cell
    if timer.repeats:
        table["beat", cell][rows] = beat = table["beat", cell][rows] + 1
        table["due", cell][rows] = table["start", cell][rows] + flicks(beat * table["period", cell][rows])
    else:
        table["due", cell][rows] = UNARMED


def soonest_of(crowd: SwarmState, rows: Block) -> Array:
    """When the next timer of each is due. The chart must have timers."""
    soonest: Array = reduce(np.minimum, (crowd.table["due", cell][rows] for cell in range(crowd.model.timer_cells)))
    return soonest


def next_due(crowd: SwarmState, rows: Array, newest: Array, horizon: Any) -> tuple[Array, list[tuple[Timer, Array]]]:
    """Which of `rows` have a timer due that was armed by `newest`, and the first such timer of each."""
    soonest, earliest = np.full(len(rows), horizon + 1), np.zeros(len(rows), np.int64)
    cells = np.full(len(rows), -1)
    for cell in range(crowd.model.timer_cells):
        due, order = crowd.table["due", cell][rows], crowd.table["order", cell][rows]
        better = (((due < soonest) | ((due == soonest) & (order < earliest))) & (order <= newest)).nonzero()[0]
        soonest[better], earliest[better], cells[better] = due[better], order[better], cell
    found = (cells >= 0) & ~crowd.halted.mask[rows]
    groups = []
    for cell, sharing in enumerate(crowd.plan.timers):
        if len(some := pick(rows, found & (cells == cell))):
            groups += [(timer, pick(some, crowd.table.has(timer.node, some))) for timer in sharing]
    return found, [(timer, some) for timer, some in groups if len(some)]
