"""Arming repeating timers, and making timers stand still. `records.Armed` describes the entries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.records import UNARMED, Armed
from fsm_actors.errors import DataError

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity


def period_of(duration: object) -> float:
    period = to_seconds(duration)
    if period < limits.SHORTEST_PERIOD:
        raise DataError(f"`every` needs a period of at least {limits.SHORTEST_PERIOD:g} s, not {period:g}")
    return period


def next_beat(armed: Armed) -> Armed:
    """Each beat is measured from the start, so rounding never adds up."""
    _, order, timer, (start, beat, period) = armed
    return start + ((beat + 1) * period * SECOND).__round__(), order, timer, (start, beat + 1, period)


def shifted(armed: Armed, delay: int) -> Armed:
    due, order, timer, detail = armed
    if timer and timer.repeats:
        detail = (detail[0] + delay, *detail[1:])
    return UNARMED if armed is UNARMED else (due + delay, order, timer, detail)


def pause_clock(me: Entity, node: Node) -> None:
    """Stops the clock of a state that is being paused."""
    visit, now = me.visit_of(node), me.clock.now
    visit.elapsed = now - me.at[me.program.width + node.cell]
    visit.timers = []
    for timer in node.timers:
        if (armed := me.timers[timer.cell]) is not UNARMED:
            visit.timers.append(shifted(armed, -now))


def resume_clock(me: Entity, node: Node) -> None:
    """Lets the clock of a resumed state run on."""
    visit, now = me.visit_of(node), me.clock.now
    me.at[me.program.width + node.cell] = now - visit.elapsed
    for armed in visit.timers:
        assert armed[2] is not None
        me.timers[armed[2].cell] = shifted(armed, now)
        if armed[0] + now < me.alarm:
            me.set_alarm(armed[0] + now)
    visit.elapsed, visit.timers = 0, []


def postpone(me: Entity, delay: int) -> None:
    """Moves all of a machine's own times on, as if the last `delay` flicks had not passed for it."""
    width = me.program.width
    me.at[width:] = [since + delay for since in me.at[width:]]
    me.timers[:] = [shifted(armed, delay) for armed in me.timers]
