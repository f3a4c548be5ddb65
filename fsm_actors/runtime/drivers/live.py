"""Real time. Two tasks run a live world, however many actors it has, and a third watches for deadlocks.

The ticker sleeps until absolute deadlines and notes the ticks that are owed, at most `max_catch_up`. The pump handles
mail as it arrives and makes those ticks, each with the same `dt`. With exact timing, the pump also wakes for the
moments between ticks, and brings the clock up to the present when something comes in from outside.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.engine import logs
from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.loop import Signal, checkpoint
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.drivers.driver import FIRST_QUOTA, SLICE, Driver
from fsm_actors.runtime.drivers.goals import Goal
from fsm_actors.runtime.tick_order import IN_TICK, NOTHING, TIME

if TYPE_CHECKING:
    from anyio import CancelScope

_EARLY: Final = 0.001  # seconds by which a sleep may end too soon; uvloop rounds its timers to that


class Live(Driver):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.speed = 1.0
        self._owed = 0
        self._ticking: CancelScope | None = None
        self._last_due = 0.0  # when, by the event loop's clock, the latest tick fell due
        self._last_due_tick = 0
        if self._clock.exact:
            self._status.catch_up = self._catch_up

    async def open(self) -> None:
        logs.prepare()
        await super().open()
        self._inlet.bind_to_thread()
        self._clock.calendar_start()  # without a `start`, the calendar begins now
        self._loop.start_soon(self._pump)
        if self._status.stall_after < inf:
            self._loop.start_soon(self._waits.graph.watch_for_cycles)
        self.set_speed(self.speed)

    def set_speed(self, speed: float) -> None:
        """Makes world time run at `speed` times real time. At 0 only mail moves, and `add_tick` steps."""
        from anyio import CancelScope, current_time

        if self._ticking is not None:
            self._ticking.cancel()
        self.speed, self._owed, self._ticking = speed, 0, None
        if speed and self._loop.is_open:
            self._ticking, self._last_due = CancelScope(), current_time()
            self._last_due_tick = self._clock.tick
            self._loop.start_soon(self._ticker, self._ticking, self._last_due, self._clock.tick_length / speed)
        self._loop.wake()

    def lag(self) -> float:
        from anyio import current_time

        if self._ticking is None or not self._loop.is_open:
            return 0.0
        clock = self._clock
        ahead = (clock.time_of(self._last_due_tick) - clock.now) / SECOND / self.speed
        return current_time() - self._last_due + ahead

    def add_tick(self) -> None:
        self._owed += 1
        self._loop.wake()

    @asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        """A block in which the world neither ticks nor handles mail by itself, so that a replay can move it."""
        loop, speed = self._loop, self.speed
        self.set_speed(0)
        try:
            while not loop.asleep or (loop.bell is not None and loop.bell.done()):
                await checkpoint()
            bell, loop.bell = loop.bell, None  # nothing can wake the pump without it
            try:
                yield
            finally:
                loop.bell = bell
                loop.wake()
        finally:
            self.set_speed(speed)

    async def _ticker(self, scope: CancelScope, start: float, period: float) -> None:
        from anyio import current_time, sleep_until

        passed = 0
        with scope:
            while True:
                await sleep_until(due := start + (passed + 1) * period)
                # asyncio ends a sleep up to one step of its clock early. That is 15.6 ms on Windows before
                # Python 3.13, enough to bring a tick straight after the one before it.
                while current_time() < due - _EARLY:
                    await sleep_until(due)
                if scope.cancel_called:  # the sleep was over already, so the cancellation has not reached it
                    return
                reached = max(passed + 1, int((current_time() - start) / period))
                self._owed, passed = self._cap(self._owed + reached - passed), reached
                self._last_due, self._last_due_tick = start + passed * period, self._clock.tick + self._owed
                self._loop.wake()

    async def _pump(self) -> None:
        status, stepper, loop, slept = self._status, self._stepper, self._loop, True
        try:
            while not (status.failure or status.closed):
                need = stepper.next(FIRST_QUOTA)
                quiet = need is TIME  # most wake-ups are for one message, which has been handled by now
                if not quiet and need is not NOTHING:
                    if slept:
                        self._slice_ends, slept = perf_counter() + SLICE, False
                    need = await self._deliver(need)
                if need is NOTHING:
                    self.check_goals()
                    if loop.must_yield or perf_counter() > self._slice_ends:
                        loop.must_yield = False
                        await self._breathe()
                elif status.failure or status.closed:
                    break
                elif self._owed:
                    if stepper.begin_next(self._clock.tick + 1, self._next_end()) is IN_TICK and self._owed:
                        self._owed -= 1  # unless a pause from within that tick has just cancelled the debt
                elif self._clock.exact and self._begin_due_moment():
                    continue
                elif quiet:
                    if self.ends.stopping:
                        self.check_goals()
                    loop.bell = loop.signal()
                    loop.asleep = slept = True
                    await (self._sleep_until_moment(loop.bell) if self._clock.exact else loop.bell)
                    loop.asleep = False
                elif perf_counter() > self._slice_ends:
                    await self._breathe()
            if stepper.in_tick and not status.closed:  # a tick that has failed still ends
                await self._deliver(stepper.next(FIRST_QUOTA))
                self.check_goals()
        except (Exception, KeyboardInterrupt) as error:
            status.fail(error)
        loop.cancel()

    # Exact timing

    def _next_end(self) -> int:
        """The earliest time between ticks at which a `run` is to end."""
        return min([goal.time for goal in self._goals if not goal.done], default=NEVER) if self._clock.exact else NEVER

    def _next_moment(self) -> int:
        """The next moment before the next tick, or NEVER. One at the time of that tick comes when it is owed."""
        moment = min(self._stepper.next_moment(), self._next_end())
        return moment if moment < self._clock.time_of(self._clock.tick + 1) - SLACK else NEVER

    def _present(self) -> int:
        """The world's time by the wall clock, if no tick is owed."""
        from anyio import current_time

        passed = (current_time() - self._last_due) * self.speed
        return max(self._clock.now, self._clock.time_of(self._clock.tick) + round(passed * SECOND))

    def _begin_due_moment(self) -> bool:
        due = (moment := self._next_moment()) <= self._present() + SLACK
        if due:
            self._stepper.begin_moment(moment)
        return due

    async def _sleep_until_moment(self, bell: Signal) -> None:
        from anyio import move_on_after

        moment = self._next_moment()
        wait = (moment - self._present()) / SECOND / self.speed if moment < NEVER and self.speed else None
        with move_on_after(wait):
            await bell
        if not self._stepper.is_quiet():
            self._catch_up()

    def _catch_up(self) -> None:
        loop, status, clock = self._loop, self._status, self._clock
        if loop.asleep and not (status.inside or status.replaying or status.closed or loop.in_other_thread()):
            limit = min(self._next_moment(), clock.time_of(clock.tick + 1)) - 2 * SLACK
            self._stepper.drift_to(min(self._present(), limit))
            loop.wake()  # so that the pump sees what the caller is about to schedule

    def _is_late(self, spent: float) -> bool:
        return self._owed > 0 and spent > self._clock.tick_length / 4

    async def wait(self, waiter: Waiter) -> None:
        if not self._loop.is_open or self._status.closed:
            if waiter.done:
                return
            self._status.refuse_closed()
            raise UsageError(
                "a live world runs only inside `async with World() as world:` or after `await world.start()`; "
                "or use headless=True"
            )
        if isinstance(waiter, Goal) and waiter.is_reached():
            waiter.resolve()
        if waiter.done:
            await self._breathe()
            return
        self.waiters[waiter] = None
        try:
            waiter.signal = self._loop.signal()
            await waiter.signal
        finally:
            del self.waiters[waiter]

    def refuse_plain_call(self, call: str) -> None:
        super().refuse_plain_call(call)
        if self._loop.is_open and call == "close":
            way = "`await world.aclose()`" if self._host else "the end of its `async with` block"
            raise UsageError(f"world.close cannot wait for the tasks of a live world; it closes with {way}")
        if self._loop.is_open and call != "settle":
            raise UsageError(f"a live world ticks by itself, so world.{call} is not for it; use `await world.run(...)`")

    def _finish(self, error: BaseException | None) -> None:
        """Mail that was sent before a normal end of the block is still handled."""
        status, self._loop.asleep = self._status, False
        try:
            if error is None and not (status.failure or status.closed or (status.journal and self._jobs.known)):
                self._settle()
        finally:
            super()._finish(error)
