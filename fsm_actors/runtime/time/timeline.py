"""When a world next has something to do: the next tick that cannot be jumped over, and the next moment."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any, Final

from fsm_actors.engine.clock import NEVER, SLACK
from fsm_actors.engine.run.ticking import PAST_DATE, moment_of
from fsm_actors.errors import Livelock
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.time.hooks import TickHooks
from fsm_actors.runtime.time.samplers import Samplers
from fsm_actors.runtime.time.turns import Turns

_FEWEST_MOMENTS: Final = 100  # a low `max_rounds` is meant to ration mail, and must not fail a short chain of timers


class Timeline:
    def __init__(self, status: Status, turns: Turns, actors: Sized, world: Any) -> None:
        self.turns, self.world = turns, world
        self.before = TickHooks(status, status.clock, world, lag=0 if status.clock.exact else 1)
        self.after = TickHooks(status, status.clock, world, lag=0)
        self.samplers = Samplers()
        self._clock, self._agenda, self._scheduler, self._actors = status.clock, turns.agenda, turns.scheduler, actors
        self._moment, self._moments_left = 0, 0  # the time of the latest moment, and how many more there may be at it

    def next_tick(self) -> int:
        """The next tick with a turn, a hook or an appointment in it, or NEVER."""
        soonest = self._clock.tick + 1
        if self.has_hook_in(soonest) or (due := self._scheduler.next_tick()) <= soonest:
            return soonest
        return max(soonest, min(due, self._next_appointment_or_hook()))

    def has_hook_in(self, tick: int) -> bool:
        """A quick look at the first hook of each kind, which spares most ticks of a world with hooks the search."""
        after, before = self.after, self.before
        return bool((after and after[0].due <= tick) or (before and before[0].due <= tick))

    def next_moment(self) -> int:
        """With exact timing, the time at which the next timer, delayed message, sleep or timeout is due. Else NEVER."""
        return min(self._scheduler.alarms.next_time(), self._agenda.next_time()) if self._clock.exact else NEVER

    def only_timers_before(self, tick: int, time: int) -> int:
        """The time up to which nothing but timers is due, in a run that ends at `tick` or at `time`."""
        clock = self._clock
        if clock.exact:
            limit = min(clock.time_of(min(tick, self.next_tick())), time, self._agenda.next_time()) - SLACK
        else:
            limit = clock.time_of(min(tick, self._scheduler.pacing.next_tick(), self._next_appointment_or_hook()))
        return min(limit, self.samplers.next_time() + 1) if self.samplers else limit

    def _next_appointment_or_hook(self) -> int:
        time = NEVER if self._clock.exact else self._agenda.next_time()
        tick = NEVER if time == NEVER else self._clock.tick_at(time)
        return min(tick, self.before.next_tick(), self.after.next_tick()) if self.before or self.after else tick

    def refuse_livelock(self, time: int, max_rounds: int) -> None:
        """Counts a moment. Each actor may have one of its own before time moves, as when a queue is served at once."""
        if time > self._moment + SLACK or not self._moments_left:
            self._moment = max(time, self._clock.now)
            self._moments_left = max(max_rounds, _FEWEST_MOMENTS) + len(self._actors) + 1
        self._moments_left -= 1
        if not self._moments_left:
            names = [repr(actor.name) for actor in self._scheduler.alarms.due_by(time + SLACK)][:5]
            what = f"the timers of {', '.join(names)}" if names else "delayed sends or sleeps"
            raise Livelock(
                f"time has stood still at {moment_of(self._clock.now, self._clock)} for over {max_rounds:,} moments, "
                f"as {what} with no delay follow each other; {PAST_DATE * (self._clock.start is not None)}give one a "
                "delay above 0. Only if that many are intended, raise World(max_rounds=...)"
            )
