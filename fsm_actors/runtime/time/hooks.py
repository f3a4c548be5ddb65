"""The functions that a world calls before and after its ticks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.status import Status


class TickHook:
    """Runs in each tick, or in those where the world's time passes a multiple of `period` seconds.

    `function` is given the world, as a hook may be moved to another. One with no period may set its own `due`, the
    next tick in which it wants to run.
    """

    __slots__ = ("function", "period", "due")

    def __init__(self, function: Callable[[Any], object], period: float | None = None) -> None:
        self.function = function
        self.period = period
        self.due = 0


class TickHooks(list[TickHook]):
    """Those of one kind. Hooks that see the time of the tick before have a `lag` of one tick."""

    __slots__ = ("_status", "_clock", "_world", "_lag", "behind")

    def __init__(self, status: Status, clock: WorldClock, world: Any, lag: int) -> None:
        self._status, self._clock, self._world, self._lag = status, clock, world, lag
        self.behind = 0  # 1 while a restored tick has yet to run these hooks, so that one added now runs in it

    def add(self, hook: TickHook) -> None:
        self.append(hook)
        self._status.rescheduled = True
        self._plan(hook, self._clock.tick - self.behind)

    def next_tick(self) -> int:
        soonest = NEVER
        for hook in self:  # this runs for every tick, and `min` with a default takes several times as long
            if hook.due < soonest:
                soonest = hook.due
        return soonest

    def run(self, tick: int) -> None:
        for hook in list(self):
            if hook.due <= tick:
                if hook.period is not None:
                    self._plan(hook, tick)
                try:
                    checked_result(hook.function(self._world), "a tick hook")
                except BaseException as error:
                    self._status.fail(error)

    def plan_from(self, tick: int) -> None:
        """The clock has been set, and these hooks count as having run in `tick`."""
        for hook in self:
            self._plan(hook, tick)

    def _plan(self, hook: TickHook, tick: int) -> None:
        if hook.period is not None:
            clock = self._clock
            count = int((clock.time_of(tick - self._lag) + SLACK) // (hook.period * SECOND))
            while (due := clock.tick_at(round((count + 1) * hook.period * SECOND)) + self._lag) <= tick:
                count += 1
            hook.due = due
