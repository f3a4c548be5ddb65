"""A tick of one machine, once its clock has advanced.

1. `run_timers`: due timers fire, the most overdue first, then in the order armed. Each is an event of
   its own. One that is armed in this tick waits for the next. With exact timing, `run_moments` does
   this at each time on the way at which a timer is due.
2. `turn`: one poll step; the update hooks, except those of states that the poll entered or resumed; the
   `paused` hooks; then the sent names leave the event set.

The machine settles after each timer, after the poll if a state has one, and at the end if a hook ran.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Final

from fsm_actors.chart.events import SharedEvent
from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.clock import NEVER, SECOND, SLACK, Clock
from fsm_actors.engine.run import sub_behaviours
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.offering import refresh_mask
from fsm_actors.engine.run.program import Function
from fsm_actors.engine.run.records import UNARMED
from fsm_actors.engine.run.settle import handle_preemptions, receive, settle, settle_fully
from fsm_actors.engine.run.step import run_paused
from fsm_actors.engine.run.timers import next_beat
from fsm_actors.errors import DataError, Livelock

TICK: Final = SharedEvent("tick")
PAST_DATE: Final = "an `at` whose date has passed fires at once, so let its rule advance that date, or else "
_BY_STATE: Final = attrgetter("node.index")


def run_timers(me: Entity, newest: int) -> int:
    """Fires what is due, and returns when the next timer is. `newest` is `me.armed` from before the first fired."""
    timers, program = me.timers, me.program
    horizon = me.clock.now + SLACK
    while timers:
        armed = timers[0]
        if len(timers) > 2:
            armed = min(timers)
        elif len(timers) == 2 and timers[1] < armed:  # a third of the time that `min` takes
            armed = timers[1]
        soonest = armed[0]
        if soonest > horizon:
            return soonest
        if armed[1] > newest:
            armed = min((older for older in timers if older[1] <= newest), default=UNARMED)
        if armed[0] > horizon or (me.work is not None and me.work.interrupted):
            return soonest
        if me.preempted:
            handle_preemptions(me)
            continue
        timer = armed[2]
        if timer is None:
            timers.remove(armed)
            _, _, _, (name, delayed, _) = armed
            receive(me, (name, delayed, None, None))
            continue
        if program.traced and (tracer := me.observers.tracer) is not None:
            tracer.note_timer(program.model.name, timer.kind, me.lateness(armed[0]))
        timers[timer.cell] = next_beat(armed) if timer.repeats else UNARMED
        route = program.timed[timer]
        route.table[me.at[route.slot]](me, timer.event)
        if program.needs_settling or me.work is not None:
            settle(me, timer.event)
    return NEVER


def run_moments(me: Entity, dt: float) -> None:
    """Advances a clock of the machine's own, and halts it wherever a timer is due: this is exact timing."""
    clock, limit = me.clock, me.program.model.spec.max_steps
    now = clock.now
    clock.advance(dt)
    end, clock.now = clock.now, now
    clock.tick -= 1  # as in a world, a moment comes before its tick
    since, repeats = -NEVER, 0
    while me.alarm <= end + SLACK and not (me.work is not None and me.work.interrupted):
        me.alarm = min(me.timers)[0] if me.timers else NEVER  # its timer may have gone with its state
        if me.alarm > end + SLACK:
            break
        clock.now = max(clock.now, me.alarm)
        since, repeats = (clock.now, 0) if clock.now > since + SLACK else (since, repeats + 1)
        if repeats >= limit:
            me.ensure_work().abort(standstill(me.program.model, clock.now, me.leaves(), clock))
            break
        me.alarm = run_timers(me, me.armed)
    clock.tick += 1
    clock.now = max(clock.now, end)
    clock.carry -= clock.now - end  # the next tick makes up for a moment that lay a flick or two beyond this one


def standstill(model: Model, time: int, leaves: Iterable[Node], clock: Clock | None = None) -> Livelock:
    return Livelock(
        f"time has stood still at {moment_of(time, clock)} in the chart {model.name!r}, as {model.spec.max_steps:,} "
        f"timers with no delay followed each other, the last to {', '.join(repr(leaf.label) for leaf in leaves)}; "
        f"{PAST_DATE * bool(model.calendar_timers)}give one a delay above 0. Only if that many are intended, raise "
        "the chart's `max_steps` (in a file, `limits: {steps: ...}`)"
    )


def moment_of(time: int, clock: Clock | None) -> str:
    """A time for a message. It is a date if the clock has a calendar."""
    if clock is not None and clock.start is not None:
        with suppress(DataError):
            return f"{clock.to_datetime(time):%Y-%m-%d %H:%M:%S} UTC"
    return f"{time / SECOND:.10g} s"


def turn(me: Entity, dt: float) -> None:
    program, at = me.program, me.at
    me.fresh = 0
    poll = program.poll
    if poll is not None and (me.work is None or not me.work.interrupted):
        for slot in poll.slots:
            if poll.chains[at[slot]]:
                poll.table[at[poll.slot]](me, TICK)
                if program.needs_settling or me.work is not None:
                    settle(me, TICK)
                _update(me, dt)
                return
    if not _update(me, dt):
        stop_if_idle(me)


def _update(me: Entity, dt: float) -> bool:
    """The rest of a turn, after its poll. Returns whether a hook ran."""
    program, at = me.program, me.at
    ran = False
    if me.work is None or not (me.work.fatal or me.work.ending):  # an async handler that the poll asked for follows
        for slot in program.update_slots:
            if update := program.updates[at[slot]]:
                ran |= update(me, dt)
        if me.visits is not None and program.has_paused_hooks:
            ran |= update_paused(me, dt)
    if me.inputs is not None:
        forget_sent(me)
    if ran and (program.needs_settling or me.work is not None):
        settle(me, TICK)
    return ran


def update_paused(me: Entity, dt: float) -> bool:
    """Runs the `paused` hooks in document order, and returns whether any ran."""
    assert me.visits is not None
    if me.calls is not None:
        return _update_paused_calls(me, dt)
    if len(me.visits) == 1:  # mostly one leaf is paused, and then there is nothing to search for or to sort
        (owner,) = me.visits.values()
        if len(owner.frames) == 1 and len(frame := owner.frames[0]) == 1:
            return "paused" in frame[0].node.hooks and run_paused(me, frame[0], "paused", dt)
    ran = False
    for visit in sorted(me.paused(), key=_BY_STATE):
        ran |= run_paused(me, visit, "paused", dt)
    return ran


def _update_paused_calls(me: Entity, dt: float) -> bool:
    """The same where visits have data of their own, which their hooks must see."""
    ran, around = False, dict(sub_behaviours.living(me))
    for visit in sorted(me.paused(), key=_BY_STATE):
        if "paused" in visit.node.hooks:
            with sub_behaviours.showing(me, sub_behaviours.includes_around(visit.node), around[visit]):
                ran |= run_paused(me, visit, "paused", dt)
    return ran


def forget_sent(me: Entity) -> None:
    """A machine that a sibling's failure took down just before its place in a loop has had no turn, and keeps them."""
    if me.inputs is not None and me.inputs.sent and (me.at[0] >= 0 or me.work is not None):
        me.inputs.sent.clear()
        refresh_mask(me)


def stop_if_idle(me: Entity) -> None:
    """Ends a turn with no poll in which no hook ran. A hook that only its mode kept from running needs more turns."""
    if me.work is not None or _has_updates(me):
        return
    if not (me.program.has_paused_hooks and any("paused" in visit.node.hooks for visit in me.paused())):
        me.stop_ticking()


def _has_updates(me: Entity) -> bool:
    for slot in me.program.update_slots:  # noqa: SIM110  # a generator would take three times as long
        if me.program.updates[me.at[slot]]:
            return True
    return False


def turn_each(entities: Iterable[Entity], dt: float) -> None:
    """Turns for many entities at rest. Unless they are traced, `compile.turns` writes a faster one."""
    for me in entities:
        turn(me, dt)
        if me.work is not None:
            me.conclude()


def suits_loop(me: Entity) -> bool:
    """Whether the generated loop can give this turn. It drops work that holds nothing, such as a pop leaves."""
    if me.work is not None and me.work.blank and _has_updates(me):  # with none, work puts off `stop_if_idle`
        me.work = None
    return me.work is None and (me.inputs is None or me.program.has_event_set)


def quick_turn(me: Entity, dt: float) -> None:
    """`turn`, through the generated loop if that can serve. It may or may not conclude."""
    if suits_loop(me):
        me.program.turn_each((me,), dt)
    else:
        turn(me, dt)


# The generated loop hands the rest of a turn to these. `fire` takes the step of the rule that it has found.


def fire_poll(me: Entity, fire: Function, dt: float, steps: int = 0) -> None:
    me.fresh = 0
    fire(me, TICK)
    if me.program.needs_settling or me.work is not None:
        settle(me, TICK, steps)
    _update(me, dt)
    if me.work is not None:
        me.conclude()


def after_quiet_poll(me: Entity, dt: float, asked: bool) -> None:
    me.fresh = 0
    settle_fully(me, TICK, 0, asked)
    _update(me, dt)
    if me.work is not None:
        me.conclude()


def fire_after_update(me: Entity, fire: Function) -> None:
    fire(me, TICK)
    settle(me, TICK, 1)
    if me.work is not None:
        me.conclude()
