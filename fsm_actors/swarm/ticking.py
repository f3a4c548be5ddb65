"""A tick of all entities, by the rules of `engine.run.ticking`: timers, one poll, the updates, the `paused` hooks."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SLACK
from fsm_actors.engine.run.ticking import TICK, standstill
from fsm_actors.swarm import stacks, timers
from fsm_actors.swarm.choose import choose, fire
from fsm_actors.swarm.language.actions import run_lists
from fsm_actors.swarm.language.layers import in_turns
from fsm_actors.swarm.rows import NOBODY, Array, anyone, blocks, pick
from fsm_actors.swarm.settle import settle
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.step import take
from fsm_actors.swarm.tables import ENTITY, FARTHEST, UNARMED


def tick(crowd: SwarmState, dt: float) -> None:
    since = crowd.clock.now
    crowd.clock.advance(dt)
    if crowd.exact:
        run_moments(crowd, since)
    elif crowd.alarm <= crowd.clock.now + SLACK:
        _run_timers(crowd)
    turn(crowd)


def take_turn(crowd: SwarmState, first_newborn: int | None) -> None:
    """A tick of a swarm whose clock is set already. Those that were born in this tick wait for the next."""
    if first_newborn is not None:
        crowd.halted.add(np.arange(crowd.ids.searchsorted(first_newborn), crowd.size))
    waiting = {name: mask & crowd.halted.mask for name, mask in crowd.sent.items()} if crowd.halted else {}
    if crowd.alarm <= crowd.clock.now + SLACK:
        _run_timers(crowd)
    turn(crowd)
    crowd.sent.update(waiting)


def turn(crowd: SwarmState) -> None:
    """Runs the part of a tick that follows the timers: the poll, the updates and the `paused` hooks."""
    plan = crowd.plan
    if plan.poll:
        selection = crowd.going(crowd.everyone)
        polled = _in_any(crowd, plan.pollers, selection)
        crowd.polling = True
        for some in in_turns(crowd, plan.poll, selection):
            take(crowd, choose(crowd, plan.poll, some, TICK), TICK)
        settle(crowd, polled, TICK)
        crowd.polling = False
    ran = _update(crowd)
    for marks in crowd.fresh.values():
        marks.clear()
    crowd.sent.clear()
    settle(crowd, ran, TICK)


def run_moments(crowd: SwarmState, since: int) -> None:
    """Follows each entity's timers from the time `since` up to the clock, as `engine.run.ticking.run_moments` does.

    In each pass all that have a timer due go on to their own next moment, so there are only as many passes as the
    longest chain has timers.
    """
    end, limit = crowd.clock.now, crowd.model.spec.max_steps
    if crowd.alarm <= end + SLACK:
        moments = crowd.moments = np.full(crowd.size, since) if crowd.moments is None else crowd.moments
        rows = (timers.soonest_of(crowd, slice(None)) <= end + SLACK).nonzero()[0]
        began, repeats = np.full(len(rows), -FARTHEST), np.zeros(len(rows), np.int64)
        while len(rows):
            due = timers.soonest_of(crowd, rows)
            if not (going := (due <= end + SLACK) & ~crowd.halted.mask[rows]).all():
                rows, due, began, repeats = rows[going], due[going], began[going], repeats[going]
            moments[rows] = now = np.maximum(moments[rows], due)
            moved = now > began + SLACK
            began, repeats = np.where(moved, now, began), np.where(moved, 0, repeats + 1)
            if len(stuck := pick(rows, repeats >= limit)):
                slots = (column[stuck[0]] for column in crowd.table.slots())
                leaves = [crowd.model.nodes[leaf] for leaf in slots if leaf >= 0]
                crowd.abort(standstill(crowd.model, int(moments[stuck[0]]), leaves), stuck)
            _fire_due(crowd, rows, now + SLACK)
        _set_alarm(crowd)
    if crowd.moments is not None:
        crowd.moments = np.maximum(crowd.moments, end) if crowd.moments.max(initial=0) > end else None


def _run_timers(crowd: SwarmState) -> None:
    horizon = crowd.clock.now + SLACK
    due = np.zeros(crowd.size, bool)
    for cell in range(crowd.model.timer_cells):
        due |= crowd.table["due", cell] <= horizon
    _fire_due(crowd, due.nonzero()[0], horizon)
    _set_alarm(crowd)


def _fire_due(crowd: SwarmState, rows: Array, horizon: int | Array) -> None:
    """`horizon` is one time for all of `rows`, or one for each."""
    newest = crowd.serial[rows]  # what is armed now waits for the next tick or moment
    while len(rows):
        found, groups = timers.next_due(crowd, rows, newest, horizon)
        rows, newest, horizon = rows[found], newest[found], horizon if isinstance(horizon, int) else horizon[found]
        for timer, some in groups:
            event = timer.event
            timers.spend(crowd, timer, some)
            fire(crowd, crowd.plan.timed[timer], some, event)
            settle(crowd, some, event)


def _set_alarm(crowd: SwarmState) -> None:
    crowd.alarm = min(int(crowd.table["due", cell].min(initial=UNARMED)) for cell in range(crowd.model.timer_cells))


def needs_turn(crowd: SwarmState) -> bool:
    """Whether `turn` would do anything now."""
    plan = crowd.plan
    return (
        any(mask.any() for mask in crowd.sent.values())
        or any(crowd.table.has(node, slice(None)).any() for node in (*plan.pollers, *plan.updaters))
        or (
            plan.program.has_paused_hooks
            and any("paused" in node.hooks and len(some) for node, some in _paused(crowd, crowd.everyone))
        )
    )


def _paused(crowd: SwarmState, selection: Array) -> list[tuple[Node, Array]]:
    return [stay for _, _, states in stacks.every_stack(crowd, selection) for stay in states]


def _in_any(crowd: SwarmState, nodes: Iterable[Node], selection: Array) -> Array:
    """Those of `selection` that are in one of `nodes`. Only `always` rules need to know."""
    if not crowd.plan.always:
        return NOBODY
    found = np.zeros(crowd.size, bool)
    for node in nodes:
        found |= crowd.table.has(node, slice(None))
    found &= selection
    return found


def _update(crowd: SwarmState) -> Array:
    """Returns those for which a hook ran, if there are `always` rules to ask."""
    plan, selection = crowd.plan, crowd.going(crowd.everyone)
    ran = np.zeros(crowd.size, bool) if plan.always else NOBODY
    done, left = plan.fusion.update(crowd, selection) if plan.fusion else (None, selection)
    if plan.always and done is not None:
        ran = done
    for block, selected in blocks(left) if plan.updaters and left is not None else ():
        for node in plan.updaters:
            mask = crowd.table.has(node, block)
            if left is not crowd.everyone:
                mask &= selected
            if fresh := crowd.fresh.get(node.cell):
                np.greater(mask, fresh.mask[block], out=mask)
            if anyone(mask):
                run_lists(crowd, node.hooks["update"], block, mask, TICK)
                if plan.always:
                    ran[block] |= mask
    if plan.program.has_paused_hooks:
        for node, frames in sorted(_paused(crowd, selection), key=lambda stay: stay[0].index):
            stacks.run_paused(crowd, node, "paused", frames, TICK)
            if plan.always and "paused" in node.hooks:
                ran[crowd.frames[ENTITY][frames]] = True
    return ran
