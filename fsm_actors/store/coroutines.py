"""What recording and replay must know of coroutines: their calls, the steps that no beat marks, and when a snapshot
can stand for them.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from hashlib import blake2b
from types import coroutine
from typing import Any

from fsm_actors.runtime.calls import Calls
from fsm_actors.runtime.core.loop import ring
from fsm_actors.runtime.jobs import Job
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.waits import Signal


class RememberedCalls(Calls):
    """Takes over from the kernel's `Calls`, and keeps by number what those that are out have asked for.

    A resume makes the `requests` again that its log has no result for. Under changed code it goes by the `signatures`.
    """

    __slots__ = ("requests", "signatures")

    def __init__(self, kernel: Kernel) -> None:
        for name in Calls.__slots__:
            setattr(self, name, getattr(kernel.calls, name))
        self.requests: dict[int, tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]] = {}
        self.signatures: dict[int, str | None] = {}

    async def run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kernel, number = self.kernel, self.made + 1
        if kernel.jobs.attached() is None or not (kernel.replaying or kernel.journal):
            return await super().run(function, args, kwargs)
        self.requests[number], self.signatures[number] = (function, args, kwargs), _signature(function, args, kwargs)
        try:
            return await super().run(function, args, kwargs)
        finally:
            self.requests.pop(number, None)
            self.signatures.pop(number, None)


def _signature(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """A hash of a call's arguments. None if they are no plain values, or if the function is a wrapper of others."""
    if isinstance(function, partial) or getattr(function, "__name__", None) == "<lambda>":
        return None
    try:
        return blake2b(json.dumps([args, kwargs]).encode(), digest_size=8).hexdigest()
    except (TypeError, ValueError, RecursionError):
        return None


class Steps:
    """Counts how often the coroutine that was woken last has gone on since that beat, and can hold it there.

    One that gathers goes on some turns of the event loop after the beat that ends its last call. The outside can get
    in between. A recording then notes the `place`, and a replay stops the coroutine at it until the input is in.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.beats = self.count = 0
        self.limit: tuple[int, int] | None = None  # the beat, and the steps that may follow it
        self.held: tuple[Job, Signal] | None = None

    def place(self) -> int | None:
        """The steps since the latest beat, if more may follow before the next."""
        if not self.kernel.jobs.may_go_on():
            return None
        return self.count if self.beats == self.kernel.post.beats else 0

    def allow(self, limit: tuple[int, int] | None) -> bool:
        """Sets the limit. True if that lets a coroutine go on, which the driver must then wait for."""
        changed, self.limit = limit != self.limit, limit
        if not changed or self.held is None:
            return False
        (job, signal), self.held = self.held, None
        job.waits -= 1
        self.kernel.jobs.latest = job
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
                while job is self.kernel.jobs.latest and not self._may_step():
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
        if self.beats != self.kernel.post.beats:
            self.beats, self.count = self.kernel.post.beats, 0
        if self.limit == (self.beats, self.count):
            return False
        self.count += 1
        return True

    async def _hold(self, job: Job) -> None:
        from anyio import CancelScope

        self.held = job, (signal := self.kernel.driver.signal())
        job.begin_wait()
        with CancelScope(shield=True):
            await signal


def running_detached(kernel: Kernel) -> list[Job]:
    return [job for job in kernel.jobs.known.values() if job.detached and job.scope is not None and not job.done]


def obstacle(kernel: Kernel) -> Job | None:
    """A job that keeps a snapshot from being a seek point, as no snapshot holds the middle of a coroutine.

    A running detached task is none: a replay does not run it, and needs to know only that it has begun.
    """
    jobs = kernel.jobs
    if jobs.batch:
        return jobs.batch[0][0]
    fresh = []
    for job in jobs.known.values():
        if job is job.actor.ties.handler:  # until its outcome is delivered
            return job
        if job.done:
            continue
        if job.scope is None and job.task is not None:
            fresh.append(job)
        elif job.cancelled or not job.detached:
            return job
    due = [job for job, _ in jobs.ready]
    return None if due == fresh else (due or fresh)[0]


def mark_as_begun(kernel: Kernel, numbers: set[int]) -> None:
    """Takes back the start that a restore has given to these detached tasks. It needs an event loop."""
    from anyio import CancelScope

    jobs = kernel.jobs
    for job, _ in jobs.ready:
        if job.number in numbers and job.detached and not job.done:
            job.scope = CancelScope()
    jobs.ready[:] = [entry for entry in jobs.ready if entry[0].scope is None]


def restart_detached(kernel: Kernel) -> None:
    """The detached tasks that had begun died with the process that was recording."""
    for job in running_detached(kernel):
        job.done = True
        del kernel.jobs.known[job.number]
        if job.task is not None and not job.cancelled:
            job.actor.start_task(job.task)
