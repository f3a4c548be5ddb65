"""When each actor's next timer is due.

The heap holds bare times, which compare faster than tuples, and actors that are due together share one entry.
An actor is not taken out when its timer goes: an entry that no longer matches `actor.alarm` is passed over.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from heapq import heappop, heappush, heappushpop
from typing import Final

from fsm_actors.engine.clock import NEVER, RINGING, SLACK
from fsm_actors.engine.run import ticking
from fsm_actors.engine.run.records import UNARMED
from fsm_actors.engine.run.settle import settle
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.time.rounding import Rounding

SILENCED: Final = -2
"""In `actor.alarm`: it is blocked, and its timers wait. As with `RINGING`, arming one then sets no alarm."""

_APART: Final = SLACK + 1  # the least difference between two times that count as two
_LEEWAY: Final = 1024
_WEIGHT_OF_ENDED: Final = 16
_MOST_TICKS: Final = 1000  # in one fast-forward, so that an event loop is not kept waiting


class Alarms:
    __slots__ = ("times", "_sleepers", "_room")

    def __init__(self) -> None:
        self.times: list[int] = []  # a heap of the keys of `_sleepers`
        self._sleepers: dict[int, list[Actor]] = {}
        self._room = _LEEWAY  # how many entries may be added before the stale ones are removed

    def set(self, actor: Actor, time: int) -> None:
        actor.alarm = time
        if time in self._sleepers:
            self._sleepers[time].append(actor)
        else:
            self._sleepers[time] = [actor]
            heappush(self.times, time)
        self._room -= 1
        if self._room < 0:
            self._weed()

    def set_for_timers(self, actor: Actor) -> None:
        actor.alarm = NEVER
        if (time := next_timer(actor)) < NEVER:
            self.set(actor, time)

    def forget(self, actor: Actor) -> None:
        """The entries of an actor that has ended hold all its data, so they count for more than other stale ones."""
        actor.alarm = NEVER
        self._room -= _WEIGHT_OF_ENDED if actor.armed else 0
        if self._room < 0:
            self._weed()

    def _weed(self) -> None:
        """It works in place, since `fast_forward` may hold the containers."""
        entries = list(self._sleepers.items())
        self.clear()
        for time, actors in entries:
            if kept := [actor for actor in dict.fromkeys(actors) if actor.alarm == time]:
                self._sleepers[time] = kept
                self._room += len(kept)
        self.times += sorted(self._sleepers)

    def clear(self) -> None:
        self.times.clear()
        self._sleepers.clear()
        self._room = _LEEWAY

    def next_time(self) -> int:
        """The earliest alarm that still has a reason, or NEVER."""
        times, sleepers = self.times, self._sleepers
        while times:
            time = times[0]
            actor = sleepers[time][-1]
            if time == actor.alarm and _has_reason(actor, time):
                return time
            sleepers[time].pop()
            self._room += 1
            if not sleepers[time]:
                del sleepers[heappop(times)]
            if time == actor.alarm:
                self.set_for_timers(actor)
        return NEVER

    def due_by(self, time: int) -> list[Actor]:
        return [actor for due in self.times if due <= time for actor in self._sleepers[due] if actor.alarm == due]

    def ring(self, horizon: int) -> list[Actor]:
        """Takes out those that are due by `horizon`."""
        due, times = [], self.times
        while times and times[0] <= horizon:
            time = heappop(times)
            actors = self._sleepers.pop(time)
            self._room += len(actors)
            for actor in actors:
                if time == actor.alarm:
                    actor.alarm, actor.case = RINGING, None
                    due.append(actor)
        return due

    def ring_needed(self, horizon: int) -> list[Actor]:
        """As `ring`, but leaves out those whose timers have gone.

        Whether such an alarm is still here differs after a restore, so it must not earn a place in a line of turns.
        """
        due = []
        for actor in self.ring(horizon):
            if _has_reason(actor, horizon):
                due.append(actor)
            else:
                self.set_for_timers(actor)
        return due

    def fast_forward(
        self,
        status: Status,
        post: Post,
        limit: int,
        endless: bool,
        paced: Collection[Actor],
        rounding: Rounding | None,
        finish: Callable[[Actor], bool],
    ) -> bool:
        """Makes the ticks or moments before the time `limit`, for as long as only one actor's timers fire in each.

        This triples the speed of a simulation that is all timers. If more follows from those timers, `finish` sees to
        it and says whether to go on. The result is True if the last tick or moment is not over yet.
        An `endless` run must not stop in a tick that had nothing to do.
        """
        times, sleepers, clock, ready = self.times, self._sleepers, status.clock, post.wakeups.ready
        span, per, exact, last, status.rescheduled = clock.span, clock.per, clock.exact, clock.now, False
        up, cleared = span - 1 - SLACK, rounding.cleared if rounding else None
        time: int | None = None  # an entry that belongs in the heap; pushing it with the next pop saves a call
        try:
            for _ in range(_MOST_TICKS):
                if time is not None:
                    time = heappushpop(times, time)
                elif times:
                    time = heappop(times)
                else:
                    return False
                due = sleepers[time]
                if len(due) > 1:
                    return False
                actor = due[0]
                if time != actor.alarm:
                    del sleepers[time]
                    time = None
                    continue
                if endless and not _has_reason(actor, time):
                    return False
                if exact:
                    if (before := time - _APART) < last:  # the stepper counts moments at one time, to find a livelock
                        return False
                    tick, now = before // span if per == 1 else clock.tick_at(time) - 1, time
                else:
                    tick = (time + up) // span
                    now = tick * span
                if not last < now < limit or (times and times[0] - SLACK <= now) or (paced and actor in paced):
                    return False
                clock.tick = tick
                del sleepers[time]
                clock.now = last = now
                actor.alarm = RINGING
                timers, rung, time = actor.timers, time, None
                if len(timers) == 1 and (lone := timers[0])[0] == rung and lone[3] is None:
                    # A lone `after` or `at` cannot fire twice in a tick, so it needs no search as in `run_timers`.
                    program, timer, newest = actor.program, lone[2], actor.armed
                    if cleared is not None and timer not in cleared:
                        rounding.note(actor)  # type: ignore[union-attr]
                    route, timers[0] = program.timed[timer], UNARMED  # type: ignore[index]
                    route.table[actor.at[route.slot]](actor, timer.event)  # type: ignore[union-attr]
                    if program.needs_settling or actor.work is not None:
                        settle(actor, timer.event)  # type: ignore[union-attr]
                    soonest = timers[0][0] if len(timers) == 1 else min(timers)[0]
                    if soonest - SLACK <= now:  # a pop may have resumed a timer that is due too
                        soonest = ticking.run_timers(actor, newest)
                else:
                    if rounding is not None:
                        rounding.note(actor)
                    soonest = ticking.run_timers(actor, actor.armed)
                actor.alarm = soonest
                if soonest in sleepers:
                    sleepers[soonest].append(actor)
                elif soonest < NEVER:
                    sleepers[soonest], time = due, soonest
                if actor.work is not None or post.boxes or actor.ticking or actor.inputs is not None:
                    if time is not None:  # what follows may weed the alarms, and then all must be in the heap
                        heappush(times, time)
                        time = None
                    if not finish(actor):
                        return True
                if ready or status.rescheduled or status.failure:
                    return True
            return False
        finally:
            if time is not None:
                heappush(times, time)


def next_timer(actor: Actor) -> int:
    return min(actor.timers)[0] if actor.timers else NEVER


def _has_reason(actor: Actor, time: int) -> bool:
    """Whether an alarm is still needed. Its timer may have gone with its state."""
    return next_timer(actor) <= time or bool(actor.inputs and actor.inputs.sent and not actor.clock.exact)
