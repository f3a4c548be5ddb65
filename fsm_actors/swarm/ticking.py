"""A tick of all entities, by the rules of `engine.run.ticking`: timers, one poll, the updates, the `paused` hooks."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SLACK
from fsm_actors.engine.run.ticking import AFTER, EVERY, TICK
from fsm_actors.swarm import stacks, timers
from fsm_actors.swarm.choose import choose, fire
from fsm_actors.swarm.language.running import run_block
from fsm_actors.swarm.rows import NOBODY, Array, anyone, blocks
from fsm_actors.swarm.settle import settle
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.step import take
from fsm_actors.swarm.tables import ENTITY, UNARMED


def tick(crowd: SwarmState, dt: float) -> None:
    crowd.clock.advance(dt)
    if crowd.alarm <= crowd.clock.now + SLACK:
        _run_timers(crowd)
    plan = crowd.plan
    if plan.poll:
        selection = crowd.going(crowd.everyone)
        polled = _in_any(crowd, plan.pollers, selection)
        crowd.polling = True
        take(crowd, choose(crowd, plan.poll, selection, TICK), TICK)
        settle(crowd, polled, TICK)
        crowd.polling = False
    ran = _update(crowd)
    for marks in crowd.fresh.values():
        marks.clear()
    crowd.sent.clear()
    settle(crowd, ran, TICK)


def _run_timers(crowd: SwarmState) -> None:
    horizon = crowd.clock.now + SLACK
    columns = [crowd.table["due", cell] for cell in range(crowd.model.timer_cells)]
    due = np.zeros(crowd.size, bool)
    for column in columns:
        due |= column <= horizon
    rows = due.nonzero()[0]
    newest = crowd.serial[rows]  # what is armed in this tick waits for the next
    while len(rows):
        found, groups = timers.next_due(crowd, rows, newest, horizon)
        rows, newest = rows[found], newest[found]
        for timer, some in groups:
            event = EVERY if timer.repeats else AFTER
            timers.spend(crowd, timer, some)
            fire(crowd, crowd.plan.timed[timer], some, event)
            settle(crowd, some, event)
    crowd.alarm = min(int(column.min(initial=UNARMED)) for column in columns)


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
    for block, selected in blocks(selection) if plan.updaters else ():
        for node in plan.updaters:
            mask = crowd.table.has(node, block)
            if selection is not crowd.everyone:
                mask &= selected
            if fresh := crowd.fresh.get(node.cell):
                np.greater(mask, fresh.mask[block], out=mask)
            if anyone(mask):
                for hook in node.hooks["update"]:
                    run_block(crowd, hook, block, mask, TICK)
                if plan.always:
                    ran[block] |= mask
    if plan.program.has_paused_hooks:
        stays = [stay for _, _, states in stacks.every_stack(crowd, selection) for stay in states]
        for node, frames in sorted(stays, key=lambda stay: stay[0].index):
            stacks.run_paused(crowd, node, "paused", frames, TICK)
            if plan.always and "paused" in node.hooks:
                ran[crowd.frames[ENTITY][frames]] = True
    return ran
