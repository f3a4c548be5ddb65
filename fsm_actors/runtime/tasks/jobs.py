"""The coroutines of a world: async handlers and the tasks of states.

Each runs in a real task, so it can use anything that its event loop offers. What makes a run repeatable is that the
world starts, wakes and cancels them one at a time, at the start of a round, and lets each run to its next `await`
before it goes on. A headless world also waits until that `await` is on the world.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import inf
from types import FrameType
from typing import Any, Final

from fsm_actors.chart.model import Action, Task
from fsm_actors.engine.run.records import Call, CarriedEnvelope
from fsm_actors.errors import Stalled, UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.loop import (
    Signal,
    checkpoint,
    give_way,
    ring,
)
from fsm_actors.runtime.core.messages import EventEnvelope, TaskEnded, control_in
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.mail.contexts import capture
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.wakeups import Wakeups
from fsm_actors.runtime.tasks.cleanup import Cleanup
from fsm_actors.runtime.tasks.job import ActorJobs, Closed, Job
from fsm_actors.runtime.tasks.runner import JobRunner, Wrapper
from fsm_actors.runtime.time.agenda import Agenda

_TURNS_TO_WAKE: Final = 8  # turns of the event loop within which a woken coroutine has run, if it is going to
_LIBRARIES: Final = ("fsm_actors", "asyncio", "anyio", "trio", "contextlib")


class Jobs:
    def __init__(self, status: Status, post: Post, inlet: Inlet, agenda: Agenda, context: Callable[[Job], Any]) -> None:
        self.status, self._post, self._agenda = status, post, agenda
        self.runner = JobRunner(self, inlet, context)
        self._wakeups: Wakeups[tuple[Job, Waiter | Callable[[], object]]] = post.wakeups
        self._by_actor: dict[Actor, ActorJobs] = {}
        self._waking: Job | None = None  # woken, and yet to run
        self._bell: Signal | None = None  # rung when a job parks or ends
        self.known: dict[int, Job] = {}  # by number, until their outcome has been delivered
        self.started = 0
        self.latest: Job | None = None  # woken last, and not known to wait on the world again
        self._recorded_cleanups: dict[int, float | None] = {}  # in a replay: by job, the limit in world time

    # The work of each actor

    def of(self, actor: Actor) -> ActorJobs:
        return self._by_actor.get(actor) or self._by_actor.setdefault(actor, ActorJobs())

    def tasks_of(self, actor: Actor) -> Mapping[Task, Job]:
        return self._by_actor[actor].tasks if actor in self._by_actor else {}

    def handler_of(self, actor: Actor) -> Job | None:
        return self._by_actor[actor].handler if actor in self._by_actor else None

    def start_task(self, actor: Actor, task: Task) -> None:
        self.of(actor).tasks[task] = self._start(actor, task.run, task, None)

    def cancel_task(self, actor: Actor, task: Task) -> None:
        if actor in self._by_actor and (job := self._by_actor[actor].tasks.pop(task, None)):
            job.visit_calls = actor.calls_around(task.node)
            self.cancel(job)

    def queue_handlers(self, actor: Actor, handlers: Iterable[tuple[Action, EventEnvelope, tuple[Call, ...]]]) -> None:
        for action, envelope, visit_calls in handlers:
            self.of(actor).queued.append((action, envelope, visit_calls))
            _, _, _, ask = envelope
            if ask is not None:
                ask.handlers += 1

    def has_queued_handlers(self, actor: Actor) -> bool:
        return actor in self._by_actor and bool(self._by_actor[actor].queued)

    def start_handler(self, actor: Actor) -> bool:
        """Starts the next of the queued handlers. False if there is none."""
        if self.has_queued_handlers(actor):
            own = self._by_actor[actor]
            action, envelope, visit_calls = own.queued.pop(0)
            own.handler = self._start(actor, action, None, envelope)
            own.handler.visit_calls = visit_calls
        return self.handler_of(actor) is not None

    def move_queued_handlers(self, actor: Actor, move: Callable[[Action], Action]) -> None:
        """For a reload, which gives each handler's code a place in the new chart."""
        if own := self._by_actor.get(actor):
            own.queued = [(move(action), envelope, None) for action, envelope, _ in own.queued]

    def keep_tasks(self, actor: Actor, kept: dict[Task, Job]) -> None:
        """For a reload: these jobs run on as the tasks of the new chart, and the actor has no others."""
        self.of(actor).tasks = kept
        for task, job in kept.items():
            job.task, job.action = task, task.run

    def end_all(self, actor: Actor, *, restarting: bool) -> None:
        """The actor's states have exited, which has cancelled its tasks."""
        if own := self._by_actor.pop(actor, None):
            if own.handler is not None:
                self.cancel(own.handler)
            own.handler, own.restarted = None, restarting

    def collect(self, number: int, error: Exception | None) -> Job | None:
        """Takes out the job whose outcome has been delivered. None if that comes too late."""
        job = self.known.pop(number, None)
        if job is None:
            return None
        if job.cancelled:
            self.runner.report_late(job, error)
            return None
        if job.task is not None:
            del job.siblings.tasks[job.task]
        else:
            job.siblings.handler = None
        return job

    # Starting and cancelling

    def _start(self, actor: Actor, action: Action, task: Task | None, envelope: EventEnvelope | None) -> Job:
        self.started += 1
        job = self.known[self.started] = Job(self, self.started, actor, action, task, envelope)
        if self._post.carrying:
            job.context = envelope.context if isinstance(envelope, CarriedEnvelope) else capture()
        self.make_ready(job, partial(self.runner.launch, job))
        return job

    def cancel(self, job: Job) -> None:
        job.cancelled, job.last_root = True, job.actor.root
        if job.done:
            return
        if job.scope is None:
            job.done = True
            del self.known[job.number]
        else:
            self.cancel_in_order(job, partial(self._interrupt, job))

    def cancel_in_order(self, job: Job, cancel: Callable[[], object]) -> None:
        status = self.status
        if job.detached or status.closed:  # no round orders these, so this is no operation
            cancel()
            return
        self._wakeups.add_cancellation((job, cancel))
        if not (job.waits or status.headless or status.journal or status.replaying):
            cancel()  # what it awaits is not the world's, and might end before this round does

    def _interrupt(self, job: Job) -> None:
        """Cancels once on asyncio, and at every await on trio. A replay does whichever was done in its recording."""
        status, scope = self.status, job.scope
        if scope is None or scope.cancel_called:
            return
        if status.replaying and job.number not in self._recorded_cleanups:  # as in the first release's recordings
            scope.cancel()
            return
        in_rounds = not (job.detached or status.closed)
        limit = status.stall_after if in_rounds and status.headless and status.stall_after < inf else None
        limit = self._recorded_cleanups.pop(job.number, limit if job.on_asyncio else 0.0)
        if status.journal is not None and in_rounds:
            status.journal.note_cleanup(job.number, limit)
        job.unsettled = True
        if job.on_asyncio is None or limit == 0:
            scope.cancel()
            return
        job.cleanup = Cleanup(job, *job.on_asyncio)
        job.cleanup.begin(scope, None if limit is None else self._agenda.call_later(limit, job.cleanup.expire))
        if limit is None and not status.replaying:
            job.cleanup.limit_in_real_time()

    def replay_cleanup(self, number: int, limit: float | None) -> None:
        """A recording tells how much world time this job had to clean up, before its cancellation is played."""
        self._recorded_cleanups[number] = limit

    def replay_end(self, number: int) -> None:
        """A recording tells of the end of a job that a replay does not run to its end."""
        if job := self.known.get(number):
            job.done = True

    def replay_cut(self, number: int) -> None:
        """The recorded clean-up of this job ran out of real time here."""
        if (job := self.known.get(number)) and job.cleanup is not None:
            self.cancel_in_order(job, job.cleanup.cut)

    def after_replay(self) -> None:
        """Takes over the clean-ups whose end the recording does not have."""
        announced = {one.job for one in map(control_in, self._post.all_envelopes()) if type(one) is TaskEnded}
        for job in list(self.known.values()):
            if job.cleanup is None or job.number in announced:
                continue
            if job.done:
                self.runner.announce_end(job, None, None)
            elif job.cleanup.appointment is None:
                job.cleanup.limit_in_real_time()

    def close(self) -> None:
        """The world has closed. A coroutine that shields a wait on it would otherwise wait for ever."""
        for job in self.known.values():
            self._interrupt(job)
            if job.cleanup is not None and self.status.replaying:
                job.cleanup.cut()  # a replay can be left anywhere, and what follows is no part of the recorded run
            elif job.cleanup is not None:
                job.cleanup.limit_in_real_time()
        for job in self.known.values():
            for waiter in list(job.parked):
                waiter.fail(Closed(f"the world closed during a wait for {waiter}"))
                ring(waiter.signal)
        self._wakeups.clear()

    def clear(self) -> None:
        self.known.clear()
        self._by_actor.clear()

    # Waking

    def make_ready(self, job: Job, wake: Waiter | Callable[[], object]) -> None:
        if self.status.closed and isinstance(wake, Waiter):
            ring(wake.signal)
        else:
            self._wakeups.add((job, wake))
            self.status.loop.wake()

    async def wake_next(self) -> None:
        """One operation. It is counted when the coroutine really runs, since the outside may get in before that."""
        if not self.status.loop.is_open:
            raise UsageError("async handlers and tasks need an open world; wrap its use in `async with world:`")
        job, wake = self._wakeups.take()
        self._waking = job
        try:
            if isinstance(wake, Waiter):  # even if the job is done, as a task that it began may have outlived it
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
                if self._waking is None:
                    break
            else:
                for linger in job.calls.values():
                    linger()
        finally:
            self.note_running(job)

    def note_running(self, job: Job) -> None:
        if self._waking is job:
            self._waking = None
            self._post.count_operation()

    def note_waiting(self, job: Job) -> None:
        job.waits += 1
        job.unsettled |= not getattr(job.coroutine, "cr_running", True)
        self.note_progress()

    def note_released(self, job: Job) -> None:
        """A wrapper lets a job go on that it has held, within the operation that woke it."""
        job.waits -= 1
        self.latest = job

    def note_progress(self) -> None:
        ring(self._bell)

    async def progress(self, patience: float | None) -> bool:
        """Waits until a job parks or ends, or a call has its result. False if `patience` in real seconds ran out."""
        from anyio import move_on_after

        self._bell = self.status.loop.signal()
        with move_on_after(patience) as scope:
            await self._bell
        return not scope.cancelled_caught

    async def park(self, job: Job, waiter: Waiter) -> None:
        if self.status.closed:
            await checkpoint()  # which raises the job's cancellation, unless it is shielded
            waiter.fail(Closed(f"the world closed before a wait for {waiter}"))
            return
        waiter.signal = signal = self.status.loop.signal()
        job.parked[waiter] = None
        self.note_waiting(job)
        try:
            await signal
            if self.status.closed:
                await checkpoint()
        finally:
            del job.parked[waiter]
            self.note_running(job)
            if waiter.signal is not None:  # it was cancelled, not woken
                waiter.signal = None
                job.waits -= 1

    def wrap_with(self, wrapper: Wrapper | None) -> None:
        """The jobs that begin from now on are awaited through `wrapper`."""
        self.runner.wrapper = wrapper

    # After a wake-up, before anything else moves

    def may_go_on(self) -> bool:
        """Whether the job that ran last may have tasks of its own with more to do before they wait on the world."""
        job = self.latest
        return job is not None and self._waking is None and not job.done and (job.unsettled or not job.waits)

    async def give_way_to_latest(self) -> None:
        """For a live world. In a replay, the tasks that a job starts get on at once, so a recording lets them too."""
        if self.status.journal is not None and self.may_go_on():
            await give_way()
        self.latest = None

    async def wait_for_latest(self) -> None:
        """For virtual time and replays: waits until the job that was woken last has ended, or waits on the world."""
        status, job = self.status, self.latest
        while job is not None and not job.done and not status.closed:
            if job.unsettled:
                await give_way()
            if job.waits or job.done:
                break
            if not await self.progress(status.stall_after) and not job.done:
                if job.cleanup is None or job.cleanup.overdue:
                    raise _held_up(job, status.stall_after)
                job.cleanup.give_up()
                job.cleanup.cut()  # still within its operation, so the run keeps its order
        self.latest = None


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
