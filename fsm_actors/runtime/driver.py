"""What the two drivers share: running mail and coroutines until all is quiet, and stepping by plain calls.

A tick is: deliver mail, `Schedule.begin`, deliver mail, `Schedule.close`. Each delivery opens a bounded
number of rounds, so endless chatter carries over and cannot stop the clock.
"""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Coroutine
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.engine import logs
from fsm_actors.engine.clock import NEVER, SECOND, SLACK, Clock
from fsm_actors.errors import Stalled, UsageError, warn
from fsm_actors.runtime.deadlocks import describe, find_cycle, open_waits
from fsm_actors.runtime.sprint import sprint
from fsm_actors.runtime.waits import Signal, Waiter, asyncio_loop, checkpoint, ring, signal_maker

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

    from fsm_actors.runtime.hosting import Host
    from fsm_actors.runtime.kernel import Kernel

SLICE: Final = 0.002  # real seconds after which the event loop gets a turn
_COURTESY_TURNS: Final = 10
FIRST_QUOTA: Final = 2  # beats between two looks at the real clock; it grows while they are quick
_LARGEST_QUOTA: Final = 256


class Goal(Waiter):
    """Where a `run` or a `step` ends: at the tick `end`, once `until` holds, or at `world.stop()`."""

    __slots__ = ("end", "until", "reads_time")

    def __init__(self, kernel: Kernel, end: int, until: Callable[[Any], object] | None) -> None:
        super().__init__(kernel, "`until` to hold" if until else "world.stop()")
        self.end, self.until = end, until
        self.reads_time = False  # if `until` does, no tick may be jumped over

    def is_reached(self) -> bool:
        kernel, driver = self.kernel, self.kernel.driver
        if driver.stopping or kernel.clock.tick >= self.end:
            return True
        if self.until is None:
            return False
        driver.time_was_read = False
        reached = self.until(kernel.world)
        self.reads_time = driver.time_was_read
        if reached is not False and (hasattr(reached, "__await__") or hasattr(reached, "__anext__")):
            if isinstance(reached, Coroutine):
                reached.close()
            raise UsageError(
                f"`until` returned {reached!r:.80}, which nothing awaits and which would always count as true; "
                "give a plain function that reads the world, or await ref.wait_for(...)"
            )
        return bool(reached)


class Driver:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.group: TaskGroup | None = None
        self.host: Host | None = None  # of a world that `start` has opened
        self.thread = 0  # that of the event loop, while the world is open
        self.bell: Signal | None = None  # on which the driver sleeps
        self.asleep = False  # whether a live world has nothing to do
        self.waiters: dict[Waiter, None] = {}  # those from outside
        self.goals: dict[Goal, None] = {}
        self.stopping = False  # whether `world.stop()` has yet to end a run
        self.stopped = False  # whether it ended the latest
        self.time_was_read = False
        self.owes_courtesy = False  # whether a task outside the world has been woken and may have more to send
        self.slice_ends = 0.0
        self.frames = Clock()  # what `advance` has been given and has not yet used
        self.signal: Callable[[], Signal] = lambda: signal_maker()()
        self._from_thread: Callable[[Callable[[], object]], object] | None = None
        self._called = False

    @property
    def is_open(self) -> bool:
        return self.group is not None

    async def open(self) -> None:
        from anyio import create_task_group

        if self.is_open or self.kernel.closed:
            raise UsageError("a world can be opened only once; make a new World")
        group = create_task_group()
        await group.__aenter__()
        self.group, self.signal, self.thread = group, signal_maker(), get_ident()
        if loop := asyncio_loop():
            self._from_thread = loop.call_soon_threadsafe
        else:
            from importlib import import_module

            self._from_thread = import_module("trio").lowlevel.current_trio_token().run_sync_soon

    async def close(self, leaving: BaseException | None) -> None:
        """The group never sees the body's exception, which therefore comes out as itself."""
        kernel, group = self.kernel, self.group
        assert group is not None
        try:
            self.finish(leaving)
        finally:
            kernel.jobs.abandon()  # even if `finish` was interrupted, as the group's cancellation does not reach them
            group.cancel_scope.cancel()
            try:
                await group.__aexit__(None, None, None)
            except RuntimeError as error:  # the task group was entered by another task
                error.add_note("to open and close a world in different tasks, use world.start() and world.aclose()")
                raise
            finally:
                self.group, self.thread, self._from_thread = None, 0, None
                kernel.calls.close()
        if not isinstance(leaving, Exception | KeyboardInterrupt):
            kernel.raise_failure()

    def finish(self, leaving: BaseException | None) -> None:
        self.kernel.shut_down()

    def start_soon(self, function: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> None:
        assert self.group is not None
        self.group.start_soon(function, *arguments)

    def is_cancelled(self) -> bool:
        from anyio import current_effective_deadline

        return current_effective_deadline() == float("-inf")

    def nudge(self) -> None:
        """There is something to do."""
        if self.bell is not None and not self.bell.done():
            self.bell.set_result(None)

    def nudge_from_thread(self) -> None:
        if not self._called and (from_thread := self._from_thread) is not None:
            self._called = True
            from_thread(self._answer_thread)

    def _answer_thread(self) -> None:
        self._called = False
        self.nudge()

    def in_other_thread(self) -> bool:
        return self.thread != 0 and self.thread != get_ident()

    def in_own_thread(self, action: Callable[[], object]) -> None:
        """Calls `action` now or, from another thread, soon. An event loop's futures are not safe across threads."""
        if self.in_other_thread() and (from_thread := self._from_thread) is not None:
            from_thread(action)
        else:
            action()

    def refuse_other_loop(self, call: str) -> None:
        if self.thread and self.thread != get_ident():
            raise UsageError(
                f"{call} was awaited in another thread than the world's, and has done nothing; hand it to the "
                "world's event loop with asyncio.run_coroutine_threadsafe or anyio.from_thread.run"
            )

    def warn(self, message: str) -> None:
        """Logs and warns where no caller is. If warnings are errors, this one is the world's failure."""
        logs.report("warning", message, tick=self.kernel.clock.tick)
        try:
            warn(message)
        except Warning as warning:
            self.kernel.fail(warning)

    async def wait(self, waiter: Waiter) -> None:
        """Returns when a waiter from outside is done."""
        raise NotImplementedError

    def abandon(self) -> None:
        if self.host is not None:
            ring(self.host.released)
        for waiter in list(self.waiters):
            if isinstance(waiter, Goal):
                waiter.resolve()
            waiter.fail(UsageError(f"the world closed during a wait for {waiter}; wait inside its `async with` block"))
            ring(waiter.signal)

    async def run(self, goal: Goal) -> None:
        self.refuse_other_loop("world.run")
        if self.kernel.jobs.current() is not None:
            raise UsageError("an actor cannot run its own world; use me.sleep")
        self.goals[goal] = None
        try:
            await goal.wait()
        finally:
            del self.goals[goal]
            self.stopped, self.stopping = self.stopping, self.stopping and bool(self.goals)
        if self.host is not None and self.kernel.closed:  # a run that a failure has ended must not seem complete
            await self.host.close()

    def check_goals(self) -> None:
        for goal in list(self.goals):
            try:
                if not goal.done and goal.is_reached():
                    goal.resolve()
            except Exception as error:
                goal.fail(error)

    # Mail and coroutines

    def is_quiet(self) -> bool:
        post, jobs, gate = self.kernel.post, self.kernel.jobs, self.kernel.gate
        return not (post.boxes or post.turn or jobs.ready or jobs.batch or gate.foreign or gate.served)

    async def drain(self, rounds: int) -> None:
        """Runs rounds until all is quiet or `rounds` have been opened, and gives the event loop its turns."""
        kernel = self.kernel
        post, jobs = kernel.post, kernel.jobs
        quota, began = FIRST_QUOTA, perf_counter()
        looked = began
        while not kernel.closed:
            if jobs.latest is not None:
                await self.await_job()
            if jobs.batch:
                await jobs.wake_next()
                continue
            if kernel.gate.foreign:
                kernel.gate.take_foreign()
            rounds = post.deliver(quota, rounds)
            more = post.boxes or jobs.ready or kernel.gate.served
            if not (post.turn or jobs.batch) and (not rounds or kernel.failure or not more):
                return
            now = perf_counter()
            quota = min(2 * quota, _LARGEST_QUOTA) if now - looked < SLICE / 4 else max(quota // 4, 1)
            if self.is_late(now - began):
                rounds = 0
            if now > self.slice_ends:
                await self.breathe()
            looked = perf_counter()

    async def await_job(self) -> None:
        """Called after a coroutine was woken, before anything else moves.

        In a replay, tasks that it has started itself get on within its beat. So they do in a recording.
        """
        if self.kernel.journal is not None and self.kernel.jobs.may_go_on():
            await give_way()
        self.kernel.jobs.latest = None

    def is_late(self, spent: float) -> bool:
        """Whether a delivery that has taken `spent` seconds must make way for a tick."""
        return False

    async def breathe(self) -> None:
        await checkpoint()
        self.slice_ends = perf_counter() + SLICE

    # Plain calls

    def next_tick(self, goals: list[Goal]) -> int:
        """The next tick that must be made, or NEVER."""
        kernel = self.kernel
        if not self.is_quiet() or any(goal.reads_time for goal in goals):
            return kernel.clock.tick + 1
        return min([kernel.schedule.next_tick(), *(goal.end for goal in goals)])

    def refuse_plain_call(self, call: str) -> None:
        self.kernel.gate.refuse_other_thread(f"world.{call}")
        if self.kernel.inside or self.kernel.jobs.current() is not None:
            raise UsageError(f"world.{call} cannot be called from the world's own hooks; send mail or use a timer")
        self.kernel.refuse_closed()

    def settle(self) -> None:
        """Delivers mail. Coroutines wait until someone awaits the world."""
        kernel = self.kernel
        post = kernel.post
        if kernel.gate.foreign:
            kernel.gate.take_foreign()
        rounds = kernel.max_rounds
        while post.turn or ((post.boxes or kernel.gate.served) and rounds and not kernel.failure):
            if kernel.journal is not None and kernel.jobs.known:
                raise self._needs_await()
            rounds = post.deliver(_LARGEST_QUOTA, rounds, wakes=False)

    def _needs_await(self) -> UsageError:
        return UsageError(
            "this world has async handlers or tasks to run, which a plain call cannot; "
            "use `await world.run(...)` inside `async with world:`"
        )

    def _settle_for_tick(self) -> None:
        self.settle()
        jobs = self.kernel.jobs
        if (jobs.ready or jobs.batch or self.kernel.calls.out) and not self.kernel.failure:
            raise self._needs_await()

    def step(self, goal: Goal) -> None:
        kernel = self.kernel
        schedule, post, seen = kernel.schedule, kernel.post, -1
        try:
            while True:
                if not schedule.open:
                    self._settle_for_tick()
                    kernel.raise_failure()
                    if post.beats != seen and goal.is_reached():
                        return
                    if goal.until is None and not (post.boxes or kernel.gate.served):
                        sprint(schedule, goal.end)
                if not schedule.open:
                    tick = self.next_tick([goal])
                    if tick == NEVER:
                        raise stalled(goal)
                    schedule.begin(tick)
                self._settle_for_tick()
                schedule.close()
                seen = post.beats
                kernel.raise_failure()
                if goal.is_reached():
                    return
        finally:
            self.stopped, self.stopping = self.stopping, False

    def advance(self, elapsed: Duration) -> int:
        kernel, frames = self.kernel, self.frames
        frames.advance(to_seconds(elapsed))
        ticks = int((frames.now + SLACK) / SECOND * kernel.rate)
        frames.now -= kernel.schedule.time_of(ticks)
        first = kernel.clock.tick
        self.step(Goal(kernel, first + self.cap(ticks), None))
        return kernel.clock.tick - first

    def cap(self, owed: int) -> int:
        """How many of the ticks that the wall clock asks for are made. The rest slip."""
        kernel = self.kernel
        if owed > kernel.max_catch_up:
            kernel.tally.slips += owed - kernel.max_catch_up
            logs.report("warning", "ticks slipped", ticks=owed - kernel.max_catch_up, tick=kernel.clock.tick)
        return min(owed, kernel.max_catch_up)


async def give_way() -> None:
    """Gives the event loop a few turns, for tasks that the world cannot see."""
    for _ in range(_COURTESY_TURNS):
        await checkpoint()


def stalled(waiter: Waiter) -> Stalled:
    if cycle := find_cycle(waiter.kernel, open_waits(waiter.kernel)):
        return Stalled(
            f"waiting for {waiter}, but no mail, timer or update is left, and these wait for each other: "
            f"{describe(cycle)}; use me.send for one of the waits, or give it a timeout"
        )
    return Stalled(
        f"waiting for {waiter}, but no mail, timer or update is left that could bring it about; "
        "check that the event was sent and that a rule takes it, or give the wait an end in time"
    )
