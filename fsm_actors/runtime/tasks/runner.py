"""Runs a job's function in a task of the event loop, and posts its result or its error to the job's actor."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from inspect import isawaitable
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeAlias

from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.loop import asyncio_task, cancellation_class, is_cancelled
from fsm_actors.runtime.core.messages import HandlerEnded, TaskEnded, control_envelope
from fsm_actors.runtime.core.status import CALLING, CURRENT
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.tasks.cleanup import cancellable_once
from fsm_actors.runtime.tasks.job import Closed, Job

if TYPE_CHECKING:
    from fsm_actors.runtime.tasks.jobs import Jobs

Wrapper: TypeAlias = Callable[[Job, Awaitable[Any]], Awaitable[Any]]


class JobRunner:
    def __init__(self, jobs: Jobs, inlet: Inlet, context: Callable[[Job], Any]) -> None:
        self._jobs, self._status, self._inlet = jobs, jobs.status, inlet
        self._context = context  # makes the `me` of a job
        self.wrapper: Wrapper | None = None

    def launch(self, job: Job) -> None:
        if job.detached and self._status.replaying:  # what it sent, and its end, are in the recording
            from anyio import CancelScope

            job.scope = CancelScope()
        elif job.context is None:
            self._status.loop.start_soon(self._run, job)
        else:  # a new task copies the context in which it is made
            job.context.run(self._status.loop.start_soon, self._run, job)

    async def _run(self, job: Job) -> None:
        CURRENT.set(job)
        CALLING.set(None)
        self._jobs.note_running(job)
        if job.done:  # the outside got in after its launch, and cancelled it
            return
        task, new_scope = asyncio_task(), self._status.loop.new_scope
        job.scope = new_scope(shield=task is not None)  # so that the world's end, too, leaves time to clean up
        action, result, error = job.action, None, None
        work = self._work if self._status.observers.tracer is None else self._traced_work
        try:
            with job.scope:
                if task is None:
                    result = await work(job)
                else:
                    with new_scope() as inner:
                        job.on_asyncio = task, inner
                        result = await cancellable_once(job, work(job))
        except Exception as raised:
            error = raised
        except (KeyboardInterrupt, SystemExit) as raised:
            self._status.fail(raised)
        except BaseException as raised:
            if isinstance(raised, GeneratorExit) or is_cancelled():
                job.cancelled = True
                raise
            # Nothing else may reach the task group, which would cancel the whole world.
            if not isinstance(raised, cancellation_class()):
                self._status.fail(raised)
            elif not job.cancelled:  # its actor must not wait for ever
                error = UsageError(f"{action.label!r} was cancelled by something that it awaited; catch that there")
                error.__cause__ = raised
        finally:
            self._jobs.note_running(job)
            self._ended(job, result, error)

    async def _traced_work(self, job: Job) -> Any:
        assert self._status.observers.tracer is not None
        with self._status.observers.tracer.around_job(job.actor, job.action, job.event):
            return await self._work(job)

    async def _work(self, job: Job) -> Any:
        action = job.action
        if job.cancelled or self._status.closed or action.function is None:
            return None
        result = action.function(*(self._context(job), action.part.incoming(job.event))[: action.arity])
        if isawaitable(result):
            job.coroutine = result  # type: ignore[assignment]
            result = await (self.wrapper(job, result) if self.wrapper else result)
        if isinstance(result, CoroutineType) and job.ask is None:  # an asker might await it
            result.close()
            raise UsageError(f"{job} returned a coroutine, which nothing would run; write `return await ...`")
        return result

    def _ended(self, job: Job, result: Any, error: Exception | None) -> None:
        job.done, job.coroutine, job.on_asyncio = True, None, None
        self._jobs.note_progress()
        if job.cancelled:
            self.report_late(job, error)
        if job.cleanup is not None:
            job.cleanup.end(by_close=isinstance(error, Closed))
        if job.cleanup is None or not (self._status.replaying and job.actor.alive):
            self.announce_end(job, result, error)

    def announce_end(self, job: Job, result: Any, error: Exception | None) -> None:
        """Posts the outcome. The end of a clean-up counts as an input from outside, since that may await anything."""
        outside = job.detached or (job.cleanup is not None and job.actor.alive)
        ended = HandlerEnded if job.task is None and not outside else TaskEnded
        outcome = ended(job.number, None, None) if job.cancelled else ended(job.number, result, error)
        self._inlet.enter(job.actor, control_envelope(outcome), outside=outside)

    def report_late(self, job: Job, error: Exception | None) -> None:
        """Reports an error that no rule or supervisor will see."""
        if error is not None and not isinstance(error, Closed):
            job.actor.note("error", "cancelled work failed", work=job.action.label, exc_info=error)
            self._status.observers.notify("on_error", job.actor.name, error)
