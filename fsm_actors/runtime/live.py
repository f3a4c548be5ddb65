"""Real time. Two tasks run a live world, however many actors it has, and a third watches for deadlocks.

The ticker sleeps to absolute deadlines and notes the ticks that are `owed`, at most `max_catch_up`. The
pump handles mail as it arrives and makes those ticks, each with the same `dt`.
"""

from __future__ import annotations

from _thread import get_ident
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Final

from fsm_actors.engine import logs
from fsm_actors.errors import UsageError
from fsm_actors.runtime.deadlocks import watch_for_cycles
from fsm_actors.runtime.driver import FIRST_QUOTA, SLICE, Driver, Goal
from fsm_actors.runtime.post import UNLIMITED
from fsm_actors.runtime.waits import Waiter

if TYPE_CHECKING:
    from anyio import CancelScope

    from fsm_actors.runtime.kernel import Kernel

_EARLY: Final = 0.001  # seconds by which a sleep may end too soon; uvloop rounds its timers to that


class Live(Driver):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.owed = 0
        self.speed = 1.0
        self._beat: CancelScope | None = None

    async def open(self) -> None:
        logs.prepare()
        await super().open()
        self.kernel.gate.thread = get_ident()
        self.start_soon(self._pump)
        if self.kernel.stall_after < inf:
            self.start_soon(watch_for_cycles, self.kernel)
        self.set_speed(self.speed)

    def set_speed(self, speed: float) -> None:
        """Makes world time run at `speed` times real time. At 0 only mail moves, and `add_tick` steps."""
        from anyio import CancelScope, current_time

        if self._beat is not None:
            self._beat.cancel()
        self.speed, self.owed, self._beat = speed, 0, None
        if speed and self.is_open:
            self._beat = CancelScope()
            self.start_soon(self._ticker, self._beat, current_time(), self.kernel.schedule.dt / speed)

    def add_tick(self) -> None:
        self.owed += 1
        self.nudge()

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
                self.owed, passed = self.cap(self.owed + reached - passed), reached
                self.nudge()

    async def _pump(self) -> None:
        kernel = self.kernel
        post, jobs, slept = kernel.post, kernel.jobs, True
        try:
            while not (kernel.failure or kernel.closed):
                if not (jobs.batch or kernel.gate.foreign):
                    post.deliver(FIRST_QUOTA, UNLIMITED)  # most wake-ups are for one letter
                if not (quiet := self.is_quiet()):
                    if slept:
                        self.slice_ends, slept = perf_counter() + SLICE, False
                    await self.drain(UNLIMITED)
                if self.owed and not (kernel.failure or kernel.closed):
                    await self._tick()
                elif quiet and not kernel.failure:
                    if self.stopping:
                        self.check_goals()
                    self.bell = self.signal()
                    self.asleep = slept = True
                    await self.bell
                    self.asleep = False
                elif perf_counter() > self.slice_ends:
                    await self.breathe()
        except (Exception, KeyboardInterrupt) as error:
            kernel.fail(error)
        if self.group is not None:
            self.group.cancel_scope.cancel()

    async def _tick(self) -> None:
        kernel = self.kernel
        self.owed -= 1
        kernel.schedule.begin(kernel.clock.tick + 1)
        await self.drain(kernel.max_rounds)
        if not kernel.closed:
            kernel.schedule.close()
            self.check_goals()
        if self.owes_courtesy or perf_counter() > self.slice_ends:
            self.owes_courtesy = False
            await self.breathe()

    def is_late(self, spent: float) -> bool:
        return self.owed > 0 and spent > self.kernel.schedule.dt / 4

    async def wait(self, waiter: Waiter) -> None:
        if self.group is None or self.kernel.closed:
            if waiter.done:
                return
            self.kernel.refuse_closed()
            raise UsageError(
                "a live world runs only inside `async with World() as world:` or after `await world.start()`; "
                "or use headless=True"
            )
        if isinstance(waiter, Goal) and waiter.is_reached():
            waiter.resolve()
        if waiter.done:
            await self.breathe()
            return
        self.waiters[waiter] = None
        try:
            waiter.signal = self.signal()
            await waiter.signal
        finally:
            del self.waiters[waiter]

    def refuse_plain_call(self, call: str) -> None:
        super().refuse_plain_call(call)
        if self.is_open and call == "close":
            way = "`await world.aclose()`" if self.host else "the end of its `async with` block"
            raise UsageError(f"world.close cannot wait for the tasks of a live world; it closes with {way}")
        if self.is_open and call != "settle":
            raise UsageError(f"a live world ticks by itself, so world.{call} is not for it; use `await world.run(...)`")

    def finish(self, leaving: BaseException | None) -> None:
        """Mail that was sent before a normal end of the block is still handled."""
        kernel, self.asleep = self.kernel, False
        try:
            if leaving is None and not (kernel.failure or kernel.closed or (kernel.journal and kernel.jobs.known)):
                self.settle()
        finally:
            super().finish(leaving)
