"""What both drivers can do: open and close a world, step it by plain calls, and deliver mail between awaits."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from time import perf_counter
from typing import Any, Final
from weakref import WeakKeyDictionary

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.engine import logs
from fsm_actors.engine.clock import NEVER, SECOND, SLACK, Clock, flicks
from fsm_actors.errors import Stalled, UsageError
from fsm_actors.runtime.actors.lifecycle import Lifecycle
from fsm_actors.runtime.core.interrupts import Interrupts
from fsm_actors.runtime.core.loop import checkpoint, ring
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.drivers.fast_forward import FastForward
from fsm_actors.runtime.drivers.goals import Ends, Goal
from fsm_actors.runtime.drivers.hosting import Host
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.stepper import Stepper
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.channels import Channel
from fsm_actors.runtime.tasks.deadlocks import describe
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.waits import Waits
from fsm_actors.runtime.tick_order import BETWEEN_TICKS, COROUTINE, MAIL, NOTHING, Need

SLICE: Final = 0.002  # real seconds after which the event loop gets a turn
FIRST_QUOTA: Final = 2  # operations between two looks at the real clock; it grows while they are quick
_LARGEST_QUOTA: Final = 256


class Driver(Part):
    def __init__(
        self,
        status: Status,
        stepper: Stepper,
        post: Post,
        inlet: Inlet,
        jobs: Jobs,
        calls: Calls,
        waits: Waits,
        life: Lifecycle,
        max_catch_up: int,
    ) -> None:
        self._status, self._loop, self._clock, self._stepper = status, status.loop, status.clock, stepper
        self._post, self._inlet, self._jobs, self._calls, self._waits = post, inlet, jobs, calls, waits
        self._life, self._max_catch_up = life, max_catch_up
        self.ends = Ends(stepper)
        self._fast_forward = FastForward(status, stepper, post, waits.states)
        self.waiters: dict[Waiter, None] = {}  # those from outside
        self.channels: WeakKeyDictionary[Channel[Any], None] = WeakKeyDictionary()  # to close with the world
        self._goals: dict[Goal, None] = {}
        self._host: Host | None = None  # of a world that `start` has opened
        self._interrupts = Interrupts()
        self._frames = Clock()  # the time that `advance` has been given and has not yet used
        self._slice_ends = 0.0
        status.wait_outside = self.wait

    # Opening and closing

    async def open(self) -> None:
        self._refuse_reopening()
        await self._loop.open()

    async def start(self, world: AbstractAsyncContextManager[Any]) -> None:
        self._refuse_reopening(self._host is not None)
        self._host = Host(self._status, world)
        await self._host.start()

    def _refuse_reopening(self, started: bool = False) -> None:
        if started or self._loop.is_open or self._status.closed:
            raise UsageError("a world can be opened only once; make a new World")

    async def leave(self, error: BaseException | None) -> None:
        """The end of an `async with` block, which `error` may be leaving."""
        try:
            self._finish(error)
        finally:
            self._jobs.close()  # even if `_finish` was interrupted, as the group's cancellation does not reach them
            try:
                await self._loop.close()
            finally:
                self._calls.close()
        if not isinstance(error, Exception | KeyboardInterrupt):
            self._status.raise_failure()

    async def aclose(self) -> None:
        self._loop.refuse_other_loop("world.aclose")
        if self._host is not None:
            await self._host.close()
        elif self._loop.is_open and not self._status.closed:
            advice = "aclose is for `await world.start()`"
            raise UsageError(f"this world closes at the end of its `async with` block; {advice}")
        else:
            self.close()

    def close(self) -> None:
        if not self._status.closed:
            self.refuse_plain_call("close")
            self._shut_down()
            self._status.raise_failure()

    def _finish(self, error: BaseException | None) -> None:
        self._shut_down()

    def _shut_down(self) -> None:
        """Ends all actors and all waits. Mail that is still waiting is dead."""
        if self._status.closed:
            return
        self._status.closed = True
        for sampler in list(self._stepper.samplers):
            try:
                sampler.note_closing()
            except Exception as error:  # the actors must still end
                self._status.fail(error)
        with self._status.running:
            self._inlet.close()
            self._life.end_all()
            self._post.close()
            self._jobs.close()
            for channel in list(self.channels):
                channel.close()
            if self._host is not None:
                ring(self._host.released)
            for waiter in list(self.waiters):
                if isinstance(waiter, Goal):
                    waiter.resolve()
                advice = "wait inside its `async with` block"
                waiter.fail(UsageError(f"the world closed during a wait for {waiter}; {advice}"))
                ring(waiter.signal)

    # Goals

    def goal(
        self, ticks: int | None, seconds: Duration | None = None, until: Callable[[], object] | None = None
    ) -> Goal:
        if self._status.catch_up is not None:
            self._status.catch_up()
        clock = self._clock
        goal = Goal(self._status, self.ends, NEVER if ticks is None else clock.tick + ticks, until)
        if seconds is not None and clock.exact:
            goal.end_by(clock.now + flicks(seconds))
        elif seconds is not None:
            goal.end = min(goal.end, clock.tick + max(0, clock.tick_at(flicks(seconds))))
        return goal

    def lag(self) -> float:
        """The seconds by which the world's time is behind real time."""
        return 0.0

    def stop(self) -> None:
        self.ends.stopping = self._status.rescheduled = True
        self._loop.wake()

    def replay_stop(self, stopped: bool) -> None:
        """A recording tells whether `stop` ended the run, so a call of it that was played again ends no other."""
        self.ends.stopping, self.ends.stopped = False, stopped

    async def run(self, goal: Goal) -> None:
        self._loop.refuse_other_loop("world.run")
        if self._status.current() is not None:
            raise UsageError("an actor cannot run its own world; use me.sleep")
        ends, self._goals[goal] = self.ends, None
        try:
            await goal.wait()
            self._end_run()
        finally:
            del self._goals[goal]
            ends.stopped, ends.stopping = ends.stopping, ends.stopping and bool(self._goals)
        if self._host is not None and self._status.closed:  # a run that a failure has ended must not seem complete
            await self._host.close()

    def check_goals(self) -> None:
        for goal in list(self._goals):
            try:
                if not goal.done and goal.is_reached():
                    goal.resolve()
            except Exception as error:
                goal.fail(error)

    def _begin_next(self, goals: Collection[Goal]) -> bool:
        """Begins the next tick or moment that the world or one of these goals needs. False if there is none."""
        tick, time = self._stepper.next_tick(), NEVER
        for goal in goals:
            if not goal.done:
                end = self._clock.tick + 1 if goal.reads_time else goal.end
                tick, time = end if end < tick else tick, goal.time if goal.time < time else time  # `min` is slow
                if self._stepper.exact_swarms and (goal.until or min(goal.end, goal.time) == NEVER):
                    tick = min(tick, self._stepper.exact_swarms.next_tick(watched=True))
        return self._stepper.begin_next(tick, time) is not BETWEEN_TICKS

    def _stalled(self, waiter: Waiter) -> Stalled:
        graph = self._waits.graph
        if cycle := graph.find_cycle(graph.open_waits()):
            return Stalled(
                f"waiting for {waiter}, but no mail, timer or update is left, and these wait for each other: "
                f"{describe(cycle)}; use me.send for one of the waits, or give it a timeout"
            )
        return Stalled(
            f"waiting for {waiter}, but no mail, timer or update is left that could bring it about; "
            "check that the event was sent and that a rule takes it, or give the wait an end in time"
        )

    # Plain calls

    def refuse_plain_call(self, call: str) -> None:
        self._inlet.refuse_other_thread(f"world.{call}")
        if self._status.inside or self._status.current() is not None:
            raise UsageError(f"world.{call} cannot be called from the world's own hooks; send mail or use a timer")
        self._status.refuse_closed()

    def step(self, goal: Goal) -> None:
        self._interrupts.protect(self._step, goal)

    def _step(self, goal: Goal) -> None:
        status, stepper, post, interrupts = self._status, self._stepper, self._post, self._interrupts
        checked_at = -1  # the position at which the goal was last looked at
        try:
            while True:
                need = stepper.next_without_loop(_LARGEST_QUOTA)
                if need is COROUTINE:
                    raise _needs_await()
                if need is not MAIL:
                    if status.failure is not None:
                        status.raise_failure()
                    if (need is NOTHING or post.position != checked_at) and goal.is_reached():
                        return self._end_run()
                    checked_at = post.position
                if need is MAIL or need is NOTHING:
                    if interrupts.held is not None:
                        interrupts.release()
                elif goal.until is None and self._fast_forward.run(goal):
                    continue
                elif not self._begin_next((goal,)):
                    raise self._stalled(goal)
        finally:
            self.ends.stopped, self.ends.stopping = self.ends.stopping, False

    def _end_run(self) -> None:
        """Swarms catch up, so that views of their columns are right and their errors leave this call."""
        if self._stepper.exact_swarms:
            self._stepper.exact_swarms.catch_up()
            self._status.raise_failure()

    def settle(self) -> None:
        """Delivers mail. Coroutines wait until someone awaits the world."""
        if self._status.catch_up is not None:
            self._status.catch_up()
        self._interrupts.protect(self._settle)

    def _settle(self) -> None:
        rounds, need = self._stepper.deliver_without_loop(_LARGEST_QUOTA, self._stepper.order.max_rounds)
        while need is MAIL:
            self._interrupts.release()
            rounds, need = self._stepper.deliver_without_loop(_LARGEST_QUOTA, rounds)
        if need is COROUTINE:
            raise _needs_await()

    def advance(self, elapsed: Duration) -> int:
        frames, clock = self._frames, self._clock
        frames.advance(to_seconds(elapsed))
        ticks = int((frames.now + SLACK) / SECOND * clock.rate)
        frames.now -= clock.time_of(ticks)
        first = clock.tick
        self.step(self.goal(self._cap(ticks)))
        return clock.tick - first

    def _cap(self, owed: int) -> int:
        """How many of the ticks that the wall clock asks for are made. The rest slip."""
        if owed > self._max_catch_up:
            self._status.counters.slips += owed - self._max_catch_up
            logs.report("warning", "ticks slipped", ticks=owed - self._max_catch_up, tick=self._clock.tick)
        return min(owed, self._max_catch_up)

    # With an event loop

    async def wait(self, waiter: Waiter) -> None:
        """Returns when a waiter from outside is done."""
        raise NotImplementedError

    def cancel_outside(self, cancel: Callable[[], object]) -> None:
        """The `fail_after` of a task outside the world has run out."""
        self._loop.must_yield = True
        cancel()

    async def _deliver(self, need: Need) -> Need:
        """Sees to mail and coroutines until the stepper needs something else, and gives the event loop its turns."""
        stepper, jobs, status = self._stepper, self._jobs, self._status
        quota = FIRST_QUOTA
        began = looked = perf_counter()
        while (need is MAIL or need is COROUTINE) and not status.closed:
            if need is MAIL:
                now = perf_counter()
                quota = min(2 * quota, _LARGEST_QUOTA) if now - looked < SLICE / 4 else max(quota // 4, 1)
                if self._is_late(now - began):
                    stepper.cut_short()
                if now > self._slice_ends:
                    await self._breathe()
                looked = perf_counter()
            elif jobs.latest is None:
                await jobs.wake_next()
            else:
                await (jobs.wait_for_latest() if status.headless else jobs.give_way_to_latest())
            if not status.closed:
                need = stepper.next(quota)
        return need

    def _is_late(self, spent: float) -> bool:
        """Whether a delivery that has taken `spent` seconds must make way for a tick."""
        return False

    async def _breathe(self) -> None:
        await checkpoint()
        self._slice_ends = perf_counter() + SLICE

    def load(self, saved: Saved) -> None:
        self.ends.stopping = False


def _needs_await() -> UsageError:
    return UsageError(
        "this world has async handlers or tasks to run, which a plain call cannot; "
        "use `await world.run(...)` inside `async with world:`"
    )
