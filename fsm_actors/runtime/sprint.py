"""The quick way through a simulation that is all timers: it triples the speed of one."""

from __future__ import annotations

from heapq import heappop, heappush, heappushpop
from time import perf_counter
from typing import TYPE_CHECKING, Final

from fsm_actors.engine.clock import NEVER, SLACK
from fsm_actors.engine.run import ticking
from fsm_actors.engine.run.records import UNARMED
from fsm_actors.engine.run.settle import settle
from fsm_actors.engine.run.ticking import AFTER
from fsm_actors.runtime.alarms import is_due_by

if TYPE_CHECKING:
    from fsm_actors.runtime.schedule import Schedule

_MOST_TICKS: Final = 1000  # so that an event loop is not kept waiting


def sprint(schedule: Schedule, end: int) -> None:
    """Makes ticks before `end`, for as long as all that happens in each is that one actor's timers fire.

    It is `Schedule.begin` and `close` without the parts that such a tick skips.
    Once a tick turns out to need more, it is left open.
    """
    kernel, clock, alarms, span = schedule.kernel, schedule.clock, schedule.alarms, schedule.span
    if schedule.tickers or schedule.per > 1 or kernel.journal or kernel.observers.methods or kernel.watched:
        return
    times, sleepers = alarms.times, alarms.sleepers
    if not times:
        return
    endless, end = end == NEVER, min(end, schedule.next_other())
    boxes, ready, agenda = kernel.post.boxes, kernel.jobs.ready, kernel.agenda
    made, schedule.disturbed, kernel.inside = agenda.made, False, True
    last, rounding = clock.tick, span - 1 - SLACK
    time: int | None = None  # one that belongs in the heap, and is in hand
    try:
        for _ in range(_MOST_TICKS):
            if time is not None:
                time = heappushpop(times, time)
            elif times:
                time = heappop(times)
            else:
                return
            due = sleepers[time]
            if len(due) > 1:
                return
            actor = due[0]
            if time != actor.alarm:
                del sleepers[time]
                time = None
                continue
            if endless and not is_due_by(actor, time):
                return  # such a run must not stop in a tick that was for nothing; `next_tick` sees to it
            tick = (time + rounding) // span
            now = tick * span
            if not last < tick < end or (times and times[0] - SLACK <= now) or actor.ties.pace:
                return
            clock.tick = last = tick
            del sleepers[time]
            clock.now = now
            actor.alarm = -1
            timers, rung, time = actor.timers, time, None
            if len(timers) == 1 and timers[0][0] == rung and timers[0][3] is None:
                # `run_timers` for a lone `after`, which cannot fire twice in a tick.
                program = actor.program
                route, timers[0] = program.timed[timers[0][2]], UNARMED  # type: ignore[index]
                route[actor.at[route.slot]](actor, AFTER)
                if program.needs_settling or actor.work is not None:
                    settle(actor, AFTER)
                soonest = timers[0][0] if len(timers) == 1 else min(timers)[0]
            else:
                soonest = ticking.run_timers(actor)
            actor.alarm = soonest
            if soonest in sleepers:
                sleepers[soonest].append(actor)
            elif soonest < NEVER:
                sleepers[soonest], time = due, soonest
            if actor.work is not None or actor.ticking or actor.inputs is not None:
                if time is not None:  # the turn may weed the alarms, for which none must be in hand
                    heappush(times, time)
                    time = None
                schedule.full_turn(actor)
            elif not (boxes or ready or schedule.disturbed or kernel.failure) and agenda.made == made:
                continue
            schedule.open, schedule.began = True, perf_counter()
            return
    finally:
        kernel.inside = False
        if time is not None:
            heappush(times, time)
