"""The place of an input that comes between two steps of a coroutine, within one operation.

A coroutine that gathers goes on some turns of the event loop after the operation that ends its last call, and the
outside can get in between. A recording then notes the `place`, and a replay holds the coroutine there for the input.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from types import coroutine
from typing import Any

from fsm_actors.runtime.core.loop import Signal, ring
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs


class CoroutineSteps:
    """A wrapper for `Jobs.wrap_with`. It counts the steps of the coroutine that was woken last, and can hold it."""

    def __init__(self, jobs: Jobs, post: Post) -> None:
        self._jobs, self._post = jobs, post
        self._position = self._count = 0
        self._limit: tuple[int, int] | None = None  # a position, and the steps that may follow it
        self._held: tuple[Job, Signal] | None = None

    def place(self) -> int | None:
        """The steps since the latest operation, if more may follow before the next."""
        if not self._jobs.may_go_on():
            return None
        return self._count if self._position == self._post.position else 0

    def allow(self, limit: tuple[int, int] | None) -> bool:
        """Sets the limit. True if that lets a coroutine go on, which the caller must then wait for."""
        changed, self._limit = limit != self._limit, limit
        if not changed or self._held is None:
            return False
        (job, signal), self._held = self._held, None
        self._jobs.note_released(job)
        ring(signal)
        return True

    @coroutine
    def __call__(self, job: Job, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Does what `await` does, with a look before each step."""
        inner = awaitable.__await__()
        step: Callable[[Any], Any] = inner.send
        value = None
        while True:
            try:
                while job is self._jobs.latest and not self._may_step():
                    yield from self._hold(job).__await__()
            except BaseException as error:
                step, value = inner.throw, error
            try:
                request = step(value)
            except StopIteration as end:
                return end.value
            try:
                step, value = inner.send, (yield request)
            except GeneratorExit:
                inner.close()
                raise
            except BaseException as error:
                step, value = inner.throw, error

    def _may_step(self) -> bool:
        if self._position != self._post.position:
            self._position, self._count = self._post.position, 0
        if self._limit == (self._position, self._count):
            return False
        self._count += 1
        return True

    async def _hold(self, job: Job) -> None:
        from anyio import CancelScope

        self._held = job, (signal := job.status.loop.signal())
        self._jobs.note_waiting(job)
        with CancelScope(shield=True):
            await signal
