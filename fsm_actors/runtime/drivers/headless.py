"""Virtual time. Nothing moves unless someone outside waits on the world, and one such waiter drives it for all.

Time advances only when every coroutine of the world waits on the world, and then straight to the next tick in which
anything is due. Tasks outside the world cannot be seen, so whenever one has begun or ended a wait, the event loop gets
a few turns before time moves on. One whose wait ends in the middle of a delivery goes on only after that delivery, so
that what it sends next has the same place in every run.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from fsm_actors.engine.clock import NEVER
from fsm_actors.errors import Stalled, UsageError
from fsm_actors.runtime.core.loop import Signal, checkpoint, give_way, ring
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.drivers.driver import FIRST_QUOTA, Driver
from fsm_actors.runtime.drivers.goals import Goal
from fsm_actors.runtime.tick_order import CALL, COROUTINE, MAIL, NOTHING, Need

_UNDISTURBED: Final = 0.25  # real seconds for which a delivery lets no other task in, since its place would vary


class Headless(Driver):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        # These are the waiters that may drive, which is all but those of detached tasks.
        self._movers: OrderedDict[Waiter, None] = OrderedDict()  # time moves for their sake
        self._readers: OrderedDict[Waiter, None] = OrderedDict()  # only mail does
        self._driving: Waiter | None = None
        self._after_delivery: list[Signal] | None = None  # during a delivery, those who wait for its end
        self._after_tick: list[Callable[[], object]] = []  # the cancellations of outside tasks that have timed out

    def refuse_plain_call(self, call: str) -> None:
        super().refuse_plain_call(call)
        if self._driving is not None and self._driving.moves_time and call != "settle":
            raise UsageError(f"world.{call} cannot be called while another task runs the world; await world.run")

    def cancel_outside(self, cancel: Callable[[], object]) -> None:
        """It waits until the tick is complete, so that the task never goes on in the middle of one."""
        if self._driving is not None and self._driving.moves_time:
            self._loop.must_yield = True
            self._after_tick.append(cancel)
        else:
            super().cancel_outside(cancel)

    def _cancel_timed_out(self) -> None:
        while self._after_tick:
            super().cancel_outside(self._after_tick.pop(0))

    async def wait(self, waiter: Waiter) -> None:
        status, loop = self._status, self._loop
        if status.is_calling():
            raise UsageError("time stands still during me.call, so its function cannot wait on the world; use a task")
        if not waiter.done:
            status.refuse_closed()
        drives = status.current() is None
        self.waiters[waiter] = None
        line = self._movers if waiter.moves_time else self._readers
        if drives:
            line[waiter] = None
        loop.must_yield = True
        try:
            await checkpoint()
            while not waiter.done:
                waiter.signal = loop.signal()
                if self._driving is not None or not drives or (not waiter.moves_time and _first_open(self._movers)):
                    if drives:
                        loop.wake()
                    await waiter.signal
                    continue
                self._driving = waiter
                try:
                    await self._drive(waiter)
                finally:
                    self._driving = loop.bell = None
                    self._cancel_timed_out()
                    if successor := _first_open(self._movers):
                        ring(successor.signal)
            if self._after_delivery is not None:
                self._after_delivery.append(end := loop.signal())
                await end
        finally:
            del self.waiters[waiter]
            line.pop(waiter, None)
            loop.must_yield = True
            if self._driving is None and (successor := _first_open(self._movers) or _first_open(self._readers)):
                ring(successor.signal)

    async def _drive(self, waiter: Waiter) -> None:
        """Runs the world until `waiter` is done, or another waiter should take over."""
        status, stepper, loop = self._status, self._stepper, self._loop
        checked_at = -1  # the position at which the goals were last looked at
        while not status.closed:
            need = stepper.next(FIRST_QUOTA)
            if need is MAIL or need is COROUTINE or need is CALL:
                need = await self._deliver_with_calls(need, waiter)
                if need is CALL or status.closed:
                    return
            if need is NOTHING:
                self._cancel_timed_out()
            status.raise_failure()
            if need is NOTHING or self._post.position != checked_at:
                self.check_goals()
            checked_at = self._post.position
            if waiter.done:
                return
            if need is NOTHING:
                if loop.must_yield:
                    await self._yield_to_outside()
                elif perf_counter() > self._slice_ends:
                    await self._breathe()
            elif loop.must_yield and not await self._yield_to_outside():
                checked_at = -1
            elif waiter.done or (not waiter.moves_time and _first_open(self._movers)):
                return
            elif not self._move_time(waiter):
                await self._await_outside(waiter)
                checked_at = -1

    def _move_time(self, waiter: Waiter) -> bool:
        """Begins the next tick or moment that has anything to do. False if there is none."""
        stepper = self._stepper
        # Any other wait might end in one of the ticks that a fast-forward makes without looking up.
        alone = isinstance(waiter, Goal) and waiter.until is None and len(self.waiters) == 1 and not self.ends.stopping
        if stepper.in_tick or (alone and self._fast_forward.run(waiter)):  # type: ignore[arg-type]
            return True
        return waiter.moves_time and self._begin_next(self._goals)

    async def _deliver_with_calls(self, need: Need, waiter: Waiter) -> Need:
        """Runs mail, coroutines and calls to their end. It returns CALL if it gives up, and time must not move yet.

        Once `waiter` is done it sees only to the calls made so far, as a task may go on making them for ever.
        """
        status, calls, last = self._status, self._calls, NEVER
        rounds, most, newest, began = 0, self._stepper.order.max_rounds, 0, perf_counter()
        while True:
            if need is not CALL:
                need = await self._deliver_undisturbed(need)
            if need is not CALL or status.closed:
                return need
            oldest, call = next(iter(calls.out.items()))
            if waiter.done and oldest > (last := min(last, calls.made)):
                return need
            if oldest > newest:  # all that began in the last round of calls have ended
                rounds, newest = rounds + 1, calls.made
                if rounds > most and perf_counter() - began > status.stall_after:
                    raise Stalled(
                        f"virtual time has stood still at tick {self._clock.tick} for {most:,} rounds of me.call "
                        f"and over {status.stall_after:g} s, and {call.job} calls again; "
                        "wait between tries with me.sleep or a timer, or raise World(max_rounds=...)"
                    )
            if self._loop.must_yield:
                await self._yield_to_outside()
            await calls.finish_oldest()
            if status.closed:
                return need
            need = self._stepper.next(FIRST_QUOTA)

    async def _deliver_undisturbed(self, need: Need) -> Need:
        waiting = self._after_delivery = []
        slice_ends, self._slice_ends = self._slice_ends, perf_counter() + _UNDISTURBED
        try:
            return await self._deliver(need)
        finally:
            self._after_delivery, self._slice_ends = None, slice_ends
            for signal in waiting:
                ring(signal)

    async def _yield_to_outside(self) -> bool:
        """Lets outside tasks run. False if they have given the world something new to do first."""
        was_quiet, self._loop.must_yield = self._stepper.is_quiet(), False
        await give_way()
        return not was_quiet or (self._stepper.is_quiet() and not self._loop.must_yield)

    async def _await_outside(self, waiter: Waiter) -> None:
        """Nothing is due. Only a detached task, or for a reader another task, can still end the wait."""
        from anyio import move_on_after

        if waiter.moves_time and not any(job.detached and not job.done for job in self._jobs.known.values()):
            raise self._stalled(waiter)
        bell = self._loop.bell = waiter.signal = self._loop.signal()
        place = self._clock.tick, self._post.position  # a plain `step` may move these meanwhile
        with move_on_after(self._status.stall_after) as patience:
            await bell
        if patience.cancelled_caught and not waiter.done and place == (self._clock.tick, self._post.position):
            raise Stalled(
                f"waited {self._status.stall_after:g} s of real time for {waiter} while nothing moved; "
                "run the world (`await world.run(...)`), or raise World(stall_after=...)"
            )


def _first_open(line: OrderedDict[Waiter, None]) -> Waiter | None:
    while line and next(iter(line)).done:
        line.popitem(last=False)
    return next(iter(line), None)
