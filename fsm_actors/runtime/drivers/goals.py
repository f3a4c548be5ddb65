"""Where a `run` or a `step` ends."""

from __future__ import annotations

from collections.abc import Callable, Coroutine

from fsm_actors.engine.clock import NEVER, SLACK
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.stepper import Stepper


class Ends:
    """What the goals of one world share: whether `world.stop()` was called, and whether `until` reads the time."""

    __slots__ = ("stepper", "stopping", "stopped", "time_was_read")

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.stopping = False  # whether `world.stop()` has yet to end a run
        self.stopped = False  # whether it ended the latest
        self.time_was_read = False  # set when `world.tick` or `world.now` is read


class Goal(Waiter):
    """It is reached at the tick `end`, once `until` holds, or at `world.stop()`.

    With exact timing it can also end at a `time` between ticks, and all that is due by its end happens first.
    """

    __slots__ = ("ends", "end", "time", "until", "reads_time")

    def __init__(self, status: Status, ends: Ends, end: int, until: Callable[[], object] | None) -> None:
        super().__init__(status, "`until` to hold" if until else "world.stop()")
        self.ends, self.end, self.until = ends, end, until
        self.time = NEVER
        self.reads_time = False  # if `until` does, no tick may be jumped over

    def end_by(self, time: int) -> None:
        """Makes it end no later than in the tick that reaches `time`, or with exact timing at that very time."""
        clock = self.status.clock
        tick = max(clock.tick, clock.tick_at(time))
        if clock.exact and (tick == clock.tick or not clock.is_tick(time)):
            self.time, tick = time, max(tick, clock.tick + 1)
        self.end = min(self.end, tick)

    def is_reached(self) -> bool:
        ends, clock = self.ends, self.status.clock
        if ends.stopping:
            return True
        if clock.tick >= self.end or (clock.now >= self.time and ends.stepper.next_moment() > clock.now + SLACK):
            return True
        if self.until is None:
            return False
        ends.time_was_read = False
        reached = self.until()
        self.reads_time = ends.time_was_read
        if reached is not False and (hasattr(reached, "__await__") or hasattr(reached, "__anext__")):
            if isinstance(reached, Coroutine):
                reached.close()
            raise UsageError(
                f"`until` returned {reached!r:.80}, which nothing awaits and which would always count as true; "
                "give a plain function that reads the world, or await ref.wait_for(...)"
            )
        return bool(reached)


class InterruptibleGoal(Goal):
    """It is also reached once `interrupted` holds. That may be asked at any moment, so it waits for the tick's end."""

    __slots__ = ("_interrupted",)

    def __init__(self, status: Status, ends: Ends, time: int, interrupted: Callable[[], bool]) -> None:
        super().__init__(status, ends, NEVER, None)
        self._interrupted = interrupted
        if time != NEVER:
            self.end_by(time)

    def is_reached(self) -> bool:
        return not self.ends.stepper.in_tick and (super().is_reached() or self._interrupted())
