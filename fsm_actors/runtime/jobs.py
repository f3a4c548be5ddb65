"""The coroutines of a world: async handlers and state tasks.

Each runs in a real task, so it can use anything that its event loop offers. What makes a run repeatable
is that the world starts, wakes and cancels them one at a time, at the start of a round, and lets each run
to its next `await` before it goes on. A headless world also waits until that `await` is on the world.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from math import inf
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from fsm_actors.chart.model import Action, Task
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import UsageError
from fsm_actors.runtime.cleanup import Cleanup, cancellable_once
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.deadlocks import Dependence, Dependences
from fsm_actors.runtime.task_context import TaskContext
from fsm_actors.runtime.waits import Signal, Waiter, asyncio_task, checkpoint, ring

if TYPE_CHECKING:
    import asyncio

    from anyio import CancelScope

    from fsm_actors.api.refs import ActorRef
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel

Request: TypeAlias = tuple[str, tuple[Any, ...], dict[str, Any]]
"""A method of `me` that changes the machine, with its arguments. The name "" only lets the machine settle."""

CURRENT: Final[ContextVar[Job | None]] = ContextVar("fsm_actors.job", default=None)
_TURNS_TO_WAKE: Final = 8  # turns of the event loop within which a woken coroutine has run, if it is going to


class Closed(UsageError):
    """Ends the wait of a coroutine that outlasts its world. It is no failure of that coroutine."""


class Job:
    """The run of one `task`, or of one async handler for its `letter`."""

    def __init__(self, number: int, actor: Actor, action: Action, task: Task | None, letter: Letter | None) -> None:
        self.number = number
        self.actor = actor
        self.action = action
        self.task = task
        self.letter = letter
        self.detached = task is not None and task.detached
        self.requests: list[Request] = []  # a handler's, which wait until it returns
        self.asking: dict[Dependence, None] = {}
        self.calls: dict[int, None] = {}  # the numbers of those that it is in
        self.scope: CancelScope | None = None
        self.on_asyncio: tuple[asyncio.Task[Any], CancelScope] | None = None  # its task, and its inner scope
        self.cleanup: Cleanup | None = None
        self.coroutine: Coroutine[Any, Any, Any] | None = None
        self.cancelled = False
        self.life = actor.ties.life
        self.last_root: Any = None  # its actor's data when it was cancelled
        self.done = False
        self.parked: dict[Waiter, None] = {}
        self.waits = 0  # how many of its tasks wait on the world
        self.restless = False  # whether it may go on even so, as it has tasks of its own or has been cancelled

    def __str__(self) -> str:
        return f"{self.action.label!r} of the actor {self.actor.name!r}"

    def begin_wait(self) -> None:
        self.waits += 1
        self.restless |= not getattr(self.coroutine, "cr_running", True)
        ring(self.actor.kernel.jobs.bell)

    @property
    def outlived(self) -> bool:
        """Whether its actor has been restarted. Its cleaning up must then leave the new start alone."""
        return self.last_root is not None and self.life != self.actor.ties.life

    def data_in(self, root: Any) -> Any:
        for name in self.action.part.names:
            root = getattr(root, name)
        return root

    def focus(self) -> None:
        """Makes `me` speak for this job's state."""
        if self.cleanup is not None:
            self.cleanup.check_order()
        actor = self.actor
        actor.site, actor.data = self.action, self.data_in(actor.root)


class Jobs:
    __slots__ = (
        *("kernel", "known", "started", "ready", "doomed", "batch", "waking", "latest", "bell"),
        *("stepper", "dependences", "recorded_cleanups"),
    )

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.known: dict[int, Job] = {}  # by number, until their outcome has been delivered
        self.started = 0
        self.ready: list[tuple[Job, Waiter | Callable[[], object]]] = []  # for the next round
        self.doomed = 0  # the first so many of `ready` are cancellations
        self.batch: deque[tuple[Job, Waiter | Callable[[], object]]] = deque()  # for this round
        self.waking: Job | None = None  # woken, and yet to run
        self.latest: Job | None = None  # woken last, and not known to wait on the world again
        self.bell: Signal | None = None  # rung when a job parks or ends
        self.stepper: Callable[[Job, Any], Awaitable[Any]] | None = None  # a recording's or a replay's
        self.dependences = Dependences()
        self.recorded_cleanups: dict[int, float | None] = {}  # in a replay: by job, the limit in world time

    def current(self) -> Job | None:
        """The job of this world whose code is calling."""
        job = CURRENT.get()
        return job if job is not None and job.actor.kernel is self.kernel and not job.done else None

    def attached(self) -> Job | None:
        job = self.current()
        return None if job is None or job.detached or self.kernel.calls.is_calling() else job

    def sender(self) -> ActorRef[Any] | None:
        job = self.current() if self.known and not self.kernel.inside else None
        return job.actor.ref if job else None

    def start(self, actor: Actor, action: Action, *, task: Task | None = None, letter: Letter | None = None) -> Job:
        self.started += 1
        job = self.known[self.started] = Job(self.started, actor, action, task, letter)
        self.make_ready(job, partial(self._launch, job))
        return job

    def cancel(self, job: Job) -> None:
        """Goes ahead of all wakes, so that a task never runs on after its state has been left."""
        job.cancelled, job.last_root = True, job.actor.root
        if job.done:
            return
        if job.scope is None:
            job.done = True
            del self.known[job.number]
        else:
            self.ahead_of_wakes(job, partial(self._interrupt, job))

    def ahead_of_wakes(self, job: Job, cancel: Callable[[], object]) -> None:
        if job.detached or self.kernel.closed:  # no round orders these, so it takes no beat
            cancel()
            return
        self.ready.insert(self.doomed, (job, cancel))
        self.doomed += 1
        if not (job.waits or self.kernel.headless or self.kernel.journal or self.kernel.replaying):
            cancel()  # what it awaits is not the world's, and might end before this round does

    def _interrupt(self, job: Job) -> None:
        """Cancels once on asyncio, and at every await on trio. A replay does whichever was done in its recording."""
        kernel, scope = self.kernel, job.scope
        if scope is None or scope.cancel_called:
            return
        if kernel.replaying and job.number not in self.recorded_cleanups:  # as in the first release's recordings
            scope.cancel()
            return
        in_rounds = not (job.detached or kernel.closed)
        limit = kernel.stall_after if in_rounds and kernel.headless and kernel.stall_after < inf else None
        limit = self.recorded_cleanups.pop(job.number, limit if job.on_asyncio else 0.0)
        if kernel.journal is not None and in_rounds:
            kernel.journal.note("cleans", job.number, limit)
        job.restless = True
        if job.on_asyncio is None or limit == 0:
            scope.cancel()
            return
        job.cleanup = Cleanup(job, *job.on_asyncio)
        job.cleanup.begin(scope, limit)
        if limit is None and not kernel.replaying:
            job.cleanup.limit_in_real_time()

    def replay_cut(self, number: int) -> None:
        """The recorded clean-up of this job ran out of real time here."""
        if (job := self.known.get(number)) and job.cleanup is not None:
            self.ahead_of_wakes(job, job.cleanup.cut)

    def after_replay(self) -> None:
        """Takes over the clean-ups whose end the recording does not have."""
        for job in list(self.known.values()):
            if job.cleanup is not None and job.done:
                self._announce_end(job, None, None)
            elif job.cleanup is not None and job.cleanup.appointment is None:
                job.cleanup.limit_in_real_time()

    def abandon(self) -> None:
        """The world has closed. A coroutine that shields a wait on it would otherwise wait for ever."""
        for job in self.known.values():
            self._interrupt(job)
            if job.cleanup is not None:
                job.cleanup.limit_in_real_time()
        for job in self.known.values():
            for waiter in list(job.parked):
                waiter.fail(Closed(f"the world closed during a wait for {waiter}"))
                ring(waiter.signal)
        self.ready.clear()
        self.batch.clear()

    def make_ready(self, job: Job, wake: Waiter | Callable[[], object]) -> None:
        if self.kernel.closed and isinstance(wake, Waiter):
            ring(wake.signal)
        else:
            self.ready.append((job, wake))
            self.kernel.driver.nudge()

    def open_batch(self) -> None:
        self.batch.extend(self.ready)
        self.ready.clear()
        self.doomed = 0

    async def wake_next(self) -> None:
        """One beat. It is counted when the coroutine really runs, since the outside may get in before."""
        if not self.kernel.driver.is_open:
            raise UsageError("async handlers and tasks need an open world; wrap its use in `async with world:`")
        job, wake = self.batch.popleft()
        self.waking = job
        try:
            if isinstance(wake, Waiter):  # even if the job is done: a task that it began may have outlived it
                if wake.signal is None or wake.signal.done():
                    return
                job.waits -= 1
                signal, wake.signal = wake.signal, None
                ring(signal)
            elif job.done:
                return
            else:
                wake()
            self.latest = None if job.detached else job
            for _ in range(_TURNS_TO_WAKE):
                await checkpoint()
                if self.waking is None:
                    break
            else:
                self.kernel.calls.linger(job)
        finally:
            self.runs(job)

    def may_go_on(self) -> bool:
        """Whether the job that ran last may have tasks of its own with more to do before they wait on the world."""
        job = self.latest
        return job is not None and self.waking is None and not job.done and (job.restless or not job.waits)

    def runs(self, job: Job) -> None:
        if self.waking is job:
            self.waking = None
            self.kernel.post.beats += 1

    async def park(self, job: Job, waiter: Waiter) -> None:
        if self.kernel.closed:
            await checkpoint()  # which raises the job's cancellation, unless it is shielded
            waiter.fail(Closed(f"the world closed before a wait for {waiter}"))
            return
        waiter.signal = signal = self.kernel.driver.signal()
        job.parked[waiter] = None
        job.begin_wait()
        try:
            await signal
            if self.kernel.closed:
                await checkpoint()
        finally:
            del job.parked[waiter]
            self.runs(job)
            if waiter.signal is not None:  # it was cancelled, not woken
                waiter.signal = None
                job.waits -= 1

    def _launch(self, job: Job) -> None:
        from anyio import CancelScope

        if job.detached and self.kernel.replaying:  # what it sent, and its end, are in the recording
            job.scope = CancelScope()
        else:
            self.kernel.driver.start_soon(self._run, job)

    async def _run(self, job: Job) -> None:
        from anyio import CancelScope, get_cancelled_exc_class

        cancellation = get_cancelled_exc_class()
        CURRENT.set(job)
        self.kernel.calls.leave()
        self.runs(job)
        if job.done:  # the outside got in after its launch, and cancelled it
            return
        task = asyncio_task()
        job.scope = CancelScope(shield=task is not None)  # so that the world's end, too, leaves time to clean up
        action, result, error = job.action, None, None
        try:
            with job.scope:
                if task is None:
                    result = await self._work(job)
                else:
                    with CancelScope() as inner:
                        job.on_asyncio = task, inner
                        result = await cancellable_once(job, self._work(job))
        except Exception as raised:
            error = raised
        except (KeyboardInterrupt, SystemExit) as raised:
            self.kernel.fail(raised)
        except BaseException as raised:
            if isinstance(raised, GeneratorExit) or self.kernel.driver.is_cancelled():
                job.cancelled = True
                raise
            # Nothing else may reach the task group, which would cancel the whole world.
            if not isinstance(raised, cancellation):
                self.kernel.fail(raised)
            elif not job.cancelled:  # its actor must not wait for ever
                error = UsageError(f"{action.label!r} was cancelled by something that it awaited; catch that there")
                error.__cause__ = raised
        finally:
            self.runs(job)
            self._ended(job, result, error)

    async def _work(self, job: Job) -> Any:
        from inspect import isawaitable

        action = job.action
        if job.cancelled or self.kernel.closed or action.function is None:
            return None
        event = job.letter and action.part.incoming(job.letter[1])
        result = action.function(*(TaskContext(job), event)[: action.arity])
        if isawaitable(result):
            job.coroutine = result  # type: ignore[assignment]
            result = await (self.stepper(job, result) if self.stepper else result)
        if isinstance(result, CoroutineType) and not (job.letter and job.letter[3]):  # an asker might await it
            result.close()
            raise UsageError(f"{job} returned a coroutine, which nothing would run; write `return await ...`")
        return result

    def _ended(self, job: Job, result: Any, error: Exception | None) -> None:
        job.done, job.coroutine, job.on_asyncio = True, None, None
        ring(self.bell)
        if job.cancelled:
            self._report_late(job, error)
        if job.cleanup is not None:
            job.cleanup.end(by_close=isinstance(error, Closed))
        if job.cleanup is None or not (self.kernel.replaying and job.actor.alive):
            self._announce_end(job, result, error)

    def _announce_end(self, job: Job, result: Any, error: Exception | None) -> None:
        """A clean-up may await anything, so its end is an input, unless no actor is left to spend a beat on it."""
        outside = job.detached or (job.cleanup is not None and job.actor.alive)
        control = Control.HANDLER_ENDED if job.task is None and not outside else Control.TASK_ENDED
        outcome = (job.number, None, None) if job.cancelled else (job.number, result, error)
        self.kernel.gate.enter(job.actor, control.letter(outcome), outside=outside)

    def collect(self, number: int, error: Exception | None) -> Job | None:
        """The job whose outcome has been delivered, unless that comes too late."""
        job = self.known.pop(number, None)
        if job is not None and job.cancelled:
            self._report_late(job, error)
            return None
        return job

    def _report_late(self, job: Job, error: Exception | None) -> None:
        """An error that no rule or supervisor will see."""
        if error is not None and not isinstance(error, Closed):
            job.actor.note("error", "cancelled work failed", work=job.action.label, exc_info=error)
            self.kernel.observers.notify("on_error", job.actor.name, error)
