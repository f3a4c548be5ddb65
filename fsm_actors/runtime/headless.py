"""Virtual time. Nothing moves unless someone outside waits on the world; one such waiter drives for all.

Time advances only when every coroutine of the world waits on the world, and then straight to the next tick
in which anything is due. Tasks outside the world cannot be seen, so whenever one has begun or ended a
wait, the event loop gets a few turns before time moves on. One whose wait ends in the middle of a delivery
goes on only after it, so that what it sends next has the same place in every run.
"""

from __future__ import annotations

from collections import OrderedDict
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.engine.clock import NEVER
from fsm_actors.errors import Stalled, UsageError
from fsm_actors.runtime.driver import Driver, Goal, give_way, stalled
from fsm_actors.runtime.sprint import sprint
from fsm_actors.runtime.waits import Signal, Waiter, checkpoint, ring

if TYPE_CHECKING:
    from fsm_actors.runtime.calls import Call
    from fsm_actors.runtime.jobs import Job
    from fsm_actors.runtime.kernel import Kernel

_UNDISTURBED: Final = 0.25  # real seconds for which a delivery lets no other task in, at a place that would vary
_LIBRARIES: Final = ("fsm_actors", "asyncio", "anyio", "trio", "contextlib")


class Headless(Driver):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        # The waiters that may drive (all but those of detached tasks), by whether time moves for their sake.
        self.movers: OrderedDict[Waiter, None] = OrderedDict()
        self.readers: OrderedDict[Waiter, None] = OrderedDict()
        self.driving: Waiter | None = None
        self.early: list[Signal] | None = None  # during a delivery, those who wait for its end

    def refuse_plain_call(self, call: str) -> None:
        super().refuse_plain_call(call)
        if self.driving is not None and self.driving.moves_time and call != "settle":
            raise UsageError(f"world.{call} cannot be called while another task runs the world; await world.run")

    async def wait(self, waiter: Waiter) -> None:
        kernel = self.kernel
        if kernel.calls.is_calling():
            raise UsageError("time stands still during me.call, so its function cannot wait on the world; use a task")
        if not waiter.done:
            kernel.refuse_closed()
        drives = kernel.jobs.current() is None
        self.waiters[waiter] = None
        line = self.movers if waiter.moves_time else self.readers
        if drives:
            line[waiter] = None
        self.owes_courtesy = True
        try:
            await checkpoint()
            while not waiter.done:
                waiter.signal = self.signal()
                if self.driving is not None or not drives or (not waiter.moves_time and self._mover()):
                    if drives:
                        self.nudge()
                    await waiter.signal
                    continue
                self.driving, kernel.agenda.lapsed = waiter, [] if waiter.moves_time else None
                try:
                    await self._drive(waiter)
                finally:
                    self.driving = self.bell = None
                    self._time_out()
                    kernel.agenda.lapsed = None
                    if successor := self._mover():
                        ring(successor.signal)
            if self.early is not None:
                self.early.append(end := self.signal())
                await end
        finally:
            del self.waiters[waiter]
            line.pop(waiter, None)
            self.owes_courtesy = True
            if self.driving is None and (successor := self._mover() or _first_open(self.readers)):
                ring(successor.signal)

    async def _drive(self, waiter: Waiter) -> None:
        kernel = self.kernel
        schedule, seen = kernel.schedule, -1
        while not kernel.closed:
            if not schedule.open:
                if not await self._deliver(waiter):
                    return
                kernel.raise_failure()
                if kernel.post.beats != seen:
                    self.check_goals()
                if waiter.done:
                    return
                if self.owes_courtesy and not await self._be_courteous():
                    seen = -1
                    continue
                if waiter.done:
                    return
                if not waiter.moves_time and self._mover():
                    return
                if isinstance(waiter, Goal) and self._may_sprint(waiter):
                    sprint(schedule, waiter.end)
            if not schedule.open:
                tick = self.next_tick(list(self.goals)) if waiter.moves_time else NEVER
                if tick == NEVER:
                    await self._await_outside(waiter)
                    seen = -1
                    continue
                schedule.begin(tick)
            if not await self._deliver(waiter):
                return
            schedule.close()
            self._time_out()
            seen = kernel.post.beats
            kernel.raise_failure()
            self.check_goals()
            if waiter.done:
                return
            if self.owes_courtesy:
                await self._be_courteous()
            elif perf_counter() > self.slice_ends:
                await self.breathe()

    def _time_out(self) -> None:
        """Cancels outside tasks only once their tick is complete, so that they never go on in the middle of one."""
        while lapsed := self.kernel.agenda.lapsed:
            lapsed.pop(0)()
            self.owes_courtesy = True

    def _may_sprint(self, goal: Goal) -> bool:
        """Any other wait might end in one of the ticks that a sprint makes without looking up."""
        return goal.until is None and len(self.waiters) == 1 and not self.stopping and self.is_quiet()

    def _mover(self) -> Waiter | None:
        """A waiter for whose sake time moves. It drives in preference to a mere reader."""
        return _first_open(self.movers)

    async def _deliver(self, waiter: Waiter) -> bool:
        """Runs mail, coroutines and calls to their end. False if it gives up, and time must not move yet.

        Once `waiter` is done it sees to the calls made so far only, as a task may make them for ever.
        """
        kernel, calls, last = self.kernel, self.kernel.calls, NEVER
        rounds, newest, began = 0, 0, perf_counter()
        while True:
            if not self.is_quiet() or kernel.jobs.latest is not None:
                await self._drain_undisturbed()
            if kernel.closed or kernel.failure or not calls.out:
                return not kernel.closed
            if waiter.done:
                last = min(last, calls.made)
                if next(iter(calls.out)) > last:
                    return False
            if (oldest := next(iter(calls.out))) > newest:  # all that began in the last round of calls have ended
                rounds, newest = rounds + 1, calls.made
                if rounds > kernel.max_rounds and perf_counter() - began > kernel.stall_after:
                    raise _calls_without_end(calls.out[oldest], kernel)
            if self.owes_courtesy:
                await self._be_courteous()
            await self._finish_a_call()

    async def _finish_a_call(self) -> None:
        """Waits for the oldest call, however long it takes, unless it is part of a clean-up."""
        from anyio import move_on_after

        kernel, calls = self.kernel, self.kernel.calls
        while calls.out and not calls.finish_oldest():
            job = next(iter(calls.out.values())).job
            kernel.jobs.bell = self.signal()
            if job is None or job.cleanup is None or job.cleanup.overdue:
                await kernel.jobs.bell
                continue
            with move_on_after(kernel.stall_after) as patience:
                await kernel.jobs.bell
            if patience.cancelled_caught:
                job.cleanup.expire_as_input()
                return

    async def _drain_undisturbed(self) -> None:
        early = self.early = []
        slice_ends, self.slice_ends = self.slice_ends, perf_counter() + _UNDISTURBED
        try:
            await self.drain(self.kernel.max_rounds)
        finally:
            self.early, self.slice_ends = None, slice_ends
            for signal in early:
                ring(signal)

    async def _be_courteous(self) -> bool:
        """Lets outside tasks run. False if they have given the world something new to do first."""
        was_quiet, self.owes_courtesy = self.is_quiet(), False
        await give_way()
        return not was_quiet or (self.is_quiet() and not self.owes_courtesy)

    async def _await_outside(self, waiter: Waiter) -> None:
        """Nothing is due. Only a detached task, or for a reader another task, can still end the wait."""
        from anyio import move_on_after

        detached = any(job.detached and not job.done for job in self.kernel.jobs.known.values())
        if waiter.moves_time and not detached:
            raise stalled(waiter)
        self.bell = waiter.signal = self.signal()
        place = self.kernel.clock.tick, self.kernel.post.beats  # which a plain `step` may move meanwhile
        with move_on_after(self.kernel.stall_after) as patience:
            await self.bell
        if patience.cancelled_caught and not waiter.done and place == (self.kernel.clock.tick, self.kernel.post.beats):
            raise Stalled(
                f"waited {self.kernel.stall_after:g} s of real time for {waiter} while nothing moved; "
                "run the world (`await world.run(...)`), or raise World(stall_after=...)"
            )

    async def await_job(self) -> None:
        """Waits until the coroutine that was woken last has ended, or waits on the world again."""
        from anyio import move_on_after

        kernel, job = self.kernel, self.kernel.jobs.latest
        while job is not None and not job.done and not kernel.closed:
            if job.restless:
                await give_way()
            if job.waits or job.done:
                break
            kernel.jobs.bell = self.signal()
            with move_on_after(kernel.stall_after) as patience:
                await kernel.jobs.bell
            if patience.cancelled_caught and not job.done:
                if job.cleanup is None or job.cleanup.overdue:
                    raise _held_up(job, kernel.stall_after)
                job.cleanup.give_up()
                job.cleanup.cut()  # still within its beat, so the run keeps its order
        kernel.jobs.latest = None


def _first_open(line: OrderedDict[Waiter, None]) -> Waiter | None:
    while line and next(iter(line)).done:
        line.popitem(last=False)
    return next(iter(line), None)


def _calls_without_end(call: Call, kernel: Kernel) -> Stalled:
    return Stalled(
        f"virtual time has stood still at tick {kernel.clock.tick} for {kernel.max_rounds:,} rounds of me.call and "
        f"over {kernel.stall_after:g} s, and {call.job} calls again; wait between tries with me.sleep or a timer, "
        "or raise World(max_rounds=...)"
    )


def _held_up(job: Job, seconds: float) -> Stalled:
    frames: list[FrameType] = []
    awaited: Any = job.coroutine
    while frame := getattr(awaited, "cr_frame", None):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            frames.append(frame)
        awaited = awaited.cr_await
    place = f" at {frames[-1].f_code.co_filename}:{frames[-1].f_lineno}" if frames else ""
    return Stalled(
        f"{job} has held up virtual time for {seconds:g} s{place}; "
        "wait with me.sleep or a channel, do outside work with me.call, or make the task detached"
    )
