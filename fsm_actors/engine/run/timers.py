"""Arming timers that repeat or go by the calendar, and making timers stand still. See `records.Armed`.

The calendar never stands still, so an `at` keeps its time through a pause, and fires on resuming if that has passed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fsm_actors import limits
from fsm_actors.chart.dates import next_occurrence, time_of
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.model import Action, Model, Node, Timer
from fsm_actors.engine.clock import NO_CALENDAR, SECOND, Clock
from fsm_actors.engine.run.records import UNARMED, Armed
from fsm_actors.errors import ChartError, DataError, Fault

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity


def period_of(duration: object) -> float:
    period = to_seconds(duration)
    if period < limits.SHORTEST_PERIOD:
        raise DataError(f"`every` needs a period of at least {limits.SHORTEST_PERIOD:g} s, not {period:g}")
    return period


def calendar_due(clock: Clock, timer: Timer, entered: int, given: object = None) -> int:
    """When an `at` is due in a visit that began at `entered`. `given` is the value of its code, if it has any."""
    assert timer.calendar is not None
    fixed, zone = timer.calendar
    when = time_of(given, zone) if fixed is None else fixed
    return max(clock.now, clock.from_datetime(next_occurrence(when, clock.to_datetime(entered))))


def culprit_of(timer: Timer) -> Action:
    """What takes the blame if the time of a timer cannot be worked out."""
    if isinstance(timer.delay, Action):
        return timer.delay
    return Action("delay", timer.node, timer.node.part, timer.rules[0].where if timer.rules else None, timer.label)


def require_calendar(model: Model, clock: Clock) -> None:
    """Refuses a chart that has an `at`, if the clock does not know the date."""
    if clock.start is None and model.calendar_timers and clock.calendar_start() is None:
        raise ChartError(Fault(culprit_of(one).where, f"`{one.label}` {NO_CALENDAR}") for one in model.calendar_timers)


def next_beat(armed: Armed) -> Armed:
    """Each beat is measured from the start, so rounding never adds up."""
    _, order, timer, (start, beat, period) = armed
    return start + ((beat + 1) * period * SECOND).__round__(), order, timer, (start, beat + 1, period)


def shifted(armed: Armed, delay: int) -> Armed:
    due, order, timer, detail = armed
    if timer and timer.calendar:
        return armed
    if timer and timer.repeats:
        detail = (detail[0] + delay, *detail[1:])
    return UNARMED if armed is UNARMED else (due + delay, order, timer, detail)


def pause_clock(me: Entity, node: Node) -> None:
    """Stops the clock of a state that is being paused."""
    visit, now = me.visit_of(node), me.clock.now
    visit.elapsed = now - me.at[me.program.width + node.cell]
    for timer in node.timers:
        if (armed := me.timers[timer.cell]) is not UNARMED:
            visit.timers += (shifted(armed, -now),)


def resume_clock(me: Entity, node: Node) -> None:
    """Lets the clock of a resumed state run on."""
    visit, now = me.visit_of(node), me.clock.now
    me.at[me.program.width + node.cell] = now - visit.elapsed
    for armed in visit.timers:
        assert armed[2] is not None
        due, _, _, _ = me.timers[armed[2].cell] = shifted(armed, now)
        if due < me.alarm:
            me.set_alarm(due)
    visit.elapsed, visit.timers = 0, ()


def postpone(me: Entity, delay: int) -> None:
    """Moves all of a machine's own times on, as if the last `delay` flicks had not passed for it."""
    width = me.program.width
    me.at[width:] = [since + delay for since in me.at[width:]]
    me.timers[:] = [shifted(armed, delay) for armed in me.timers]
