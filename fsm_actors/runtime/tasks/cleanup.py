"""Cancelling a coroutine on asyncio: once, as `Task.cancel` does, so that its `finally` blocks can await.

A cancel scope cancels every further `await` too, and `Task.cancel` alone would break through the coroutine's own
anyio shields. So a job runs in two scopes. The outer one is cancelled, which respects those shields. As soon as that
has reached the task, the inner one becomes a shield. Lowering it again *cuts* the clean-up short.
"""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from math import inf
from types import coroutine
from typing import TYPE_CHECKING, Any

from fsm_actors.runtime.core.loop import checkpoint

if TYPE_CHECKING:
    from asyncio import Task, TimerHandle

    from anyio import CancelScope

    from fsm_actors.runtime.tasks.job import Job
    from fsm_actors.runtime.time.agenda import Appointment


class Cleanup:
    """The time from a job's cancellation to its end."""

    def __init__(self, job: Job, task: Task[Any], shield: CancelScope) -> None:
        self.job, self.task, self.shield = job, task, shield
        self.status = job.status
        self.delivered = False  # whether the cancellation has reached the task
        self.thrown = False  # whether it has been raised in the coroutine
        self.overdue = False
        self.warned = False  # about work that no round has ordered
        self.slept = 0.0  # seconds, since the world closed
        self.appointment: Appointment | None = None
        self.timer: TimerHandle | None = None

    def begin(self, scope: CancelScope, limit: Appointment | None) -> None:
        """`limit` ends the clean-up after some time of the world."""
        self.appointment = limit
        requests = self.task.cancelling()
        scope.cancel()
        if self.task.cancelling() > requests:
            self.delivered = self.shield.shield = True

    def deliver(self) -> None:
        """Runs in the task, at an `await`, if the task was shielded or about to run when it was cancelled."""
        from anyio import current_effective_deadline

        if current_effective_deadline() == -inf:
            self.shield.shield = True
            if current_effective_deadline() == -inf:  # a scope of its own is cancelled, maybe inside a shield
                self.shield.shield = False
            else:
                self.delivered = True
                self.task.cancel()

    def to_throw(self, error: BaseException) -> BaseException:
        """A plain CancelledError in place of anyio's, which a scope in the coroutine could take for its own."""
        from asyncio import CancelledError

        if self.delivered and not self.thrown and type(error) is CancelledError:
            self.thrown = True
            return CancelledError()
        return error

    def limit_in_real_time(self) -> None:
        if self.timer is None and not self.job.done and self.status.stall_after < inf:
            self.timer = self.task.get_loop().call_later(self.status.stall_after, self.expire_as_input)

    def expire_as_input(self) -> None:
        """Real time has run out, at a place that a replay must be told."""
        status = self.status
        if status.journal is not None and not (self.overdue or self.job.detached or status.closed):
            status.journal.note_cleanup_cut(self.job.number)
        self.expire()

    def expire(self) -> None:
        if not self.overdue:
            self.give_up()
            self.job.jobs.cancel_in_order(self.job, self.cut)
            self.status.loop.wake()

    def give_up(self) -> None:
        self.overdue = True
        self._warn(
            f"has not ended {self.status.stall_after:g} s after it was cancelled, so it is cancelled again and its "
            "clean-up may be incomplete; let CancelledError pass, shorten the clean-up, or raise World(stall_after=...)"
        )

    def cut(self) -> None:
        self.overdue, self.shield.shield = True, False

    def end(self, *, by_close: bool) -> None:
        for limit in (self.appointment, self.timer):
            if limit is not None:
                limit.cancel()
        if by_close and self.delivered and not self.overdue:
            self._warn("could not finish its clean-up, which waited on a world that had closed; shorten that wait")
        self.check_order()

    def check_order(self) -> None:
        """Warns if a headless world has gone on without this code, whose place in the run then depends on real time."""
        status, job = self.status, self.job
        if not status.headless or status.replaying or status.closed or status.inside or job.detached or self.warned:
            return
        if job is not job.jobs.latest and not status.is_calling():
            self.warned = True
            self._warn(
                "cleans up in a task of its own for which virtual time did not wait, so this run may not repeat; "
                "keep such tasks in a task group, and do their outside work with me.call"
            )

    async def sleep_after_close(self, seconds: float) -> bool:
        """Stands in for the world's clock, which has ended. False if there is no time for such a sleep."""
        from anyio import sleep

        self.slept += seconds
        if not self.delivered or self.overdue or self.slept > self.status.stall_after:
            return False
        await (checkpoint() if self.status.headless else sleep(seconds))
        return True

    def _warn(self, what: str) -> None:
        self.status.warn(f"{self.job} {what}")


@coroutine
def cancellable_once(job: Job, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Awaits `work`, and lets the job's `Cleanup` act at each of its awaits."""
    error: BaseException | None = None
    while True:
        try:
            awaited = work.send(None) if error is None else work.throw(error)
        except StopIteration as end:
            return end.value
        finally:
            error = None
        if (cleanup := job.cleanup) is not None and not (cleanup.delivered or cleanup.overdue):
            cleanup.deliver()
        try:
            yield awaited
        except BaseException as raised:
            error = raised if job.cleanup is None else job.cleanup.to_throw(raised)
