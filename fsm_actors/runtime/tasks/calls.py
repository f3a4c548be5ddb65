"""`me.call`: outside work whose result is an input to the world.

Calls run side by side. Live, each result comes in when it is there. Headless, time stands still while any call is out,
and results come in the order of the calls, so that the run is the same every time.

A call that is cancelled ends in the operation of its cancellation. If its function takes longer to clean up, it
*lingers*, and its end comes in as a result does.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fsm_actors.json_checks import integer
from fsm_actors.runtime.core.loop import asyncio_task, cancellation_class
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.status import CALLING, CURRENT, Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.tasks.job import Closed, Job
from fsm_actors.runtime.tasks.jobs import Jobs

if TYPE_CHECKING:
    from fsm_actors.runtime.tasks.threads import Threads

Outcome: TypeAlias = tuple[Any, Exception | None]


class Request(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def signature(self) -> str | None:
        """A hash of the arguments. None if they are no plain values, or if the function is a wrapper of others."""
        import hashlib
        import json

        if isinstance(self.function, partial) or getattr(self.function, "__name__", None) == "<lambda>":
            return None
        try:
            return hashlib.blake2b(json.dumps([self.args, self.kwargs]).encode(), digest_size=8).hexdigest()
        except (TypeError, ValueError, RecursionError):
            return None


class Call(Waiter):
    """One `me.call`. When a recording is resumed with changed code, `label` and `signature` identify the call."""

    __slots__ = ("request", "label", "signature", "outcome")
    job: Job | None

    def __init__(self, status: Status, purpose: str, request: Request) -> None:
        super().__init__(status, purpose)
        name = getattr(request.function, "__qualname__", type(request.function).__name__)
        self.request = request
        self.label = f"{self.job and self.job.actor.name} {name}"
        # It is taken now, since the function may change its arguments.
        self.signature = request.signature() if status.journal is not None or status.replaying else None
        self.outcome: Outcome | None = None


class Calls(Part):
    def __init__(self, status: Status, jobs: Jobs) -> None:
        self._status, self._jobs = status, jobs
        self._threads: Threads | None = None
        self._lingering: set[int] = set()
        self.out: dict[int, Call] = {}  # by number, oldest first
        self.made = 0

    async def run(self, request: Request) -> Any:
        status, jobs = self._status, self._jobs
        status.loop.refuse_other_loop("me.call")
        call = Call(status, "the result of me.call", request)
        if (job := call.job) is None or (status.closed and not status.replaying):
            return await self._invoke(request)
        self.made = number = self.made + 1
        self.out[number], job.calls[number] = call, partial(self.linger, number)
        try:
            if not status.replaying:
                jobs.note_waiting(job)
                token = CALLING.set(status)
                try:
                    outcome = await self._outcome(job, request)
                except BaseException:
                    jobs.note_running(job)  # its cancellation is an operation
                    raise
                finally:
                    CALLING.reset(token)
                    job.waits -= 1
                call.outcome = outcome
                if not status.headless:
                    self.finish(number, *outcome)
            return await call.wait()
        except Closed:
            if call.outcome is None or job.cleanup is None:
                raise
            value, error = call.outcome  # a clean-up goes on, though no round is left to hand it the result
            if error is not None:
                raise error from error.__cause__
            return value
        except cancellation_class():
            if number in self._lingering and number in self.out:
                await self._await_place(number, request)
            raise
        finally:
            self.out.pop(number, None)
            del job.calls[number]
            self._lingering.discard(number)
            jobs.note_progress()

    async def _outcome(self, job: Job, request: Request) -> Outcome:
        """The function's result or error. A cancellation that it has swallowed is raised again, as in a replay."""
        import anyio.lowlevel

        task, was_cancelled = asyncio_task(), job.cleanup is not None and job.cleanup.delivered
        requests = task.cancelling() if task else 0
        outcome = await self._attempt(request)
        await anyio.lowlevel.checkpoint_if_cancelled()
        if task and job.cleanup and job.cleanup.delivered and not was_cancelled and task.cancelling() > requests:
            raise cancellation_class()
        return outcome

    async def _attempt(self, request: Request) -> Outcome:
        try:
            return await self._invoke(request), None
        except Exception as error:
            return None, error

    async def _invoke(self, request: Request) -> Any:
        """An async function is awaited, and any other runs in a thread."""
        function, args, kwargs = request
        if iscoroutinefunction(function):
            return await function(*args, **kwargs)
        if self._threads is None:
            from fsm_actors.runtime.tasks.threads import Threads

            self._threads = Threads()
        try:
            result = await self._threads.run(function, args, kwargs)
        finally:
            if not self._status.loop.is_open:  # no close is to come that would end the thread
                self.close()
        return await result if isawaitable(result) else result  # as from `lambda: fetch(url)`

    def linger(self, number: int) -> None:
        """The job of this call has been cancelled, and has not gone on within that operation."""
        if number in self.out and number not in self._lingering:
            self._lingering.add(number)
            if self._status.journal is not None:
                self._status.journal.note_lingering(number)

    def replay_lingering(self, number: int) -> None:
        """A recording tells of it before the cancellation that it belongs to has been played."""
        self._lingering.add(number)

    async def _await_place(self, number: int, request: Request) -> None:
        from anyio import CancelScope

        call = Call(self._status, "the end of a cancelled me.call", request)
        call.outcome, call.label, call.signature = (None, None), self.out[number].label, self.out[number].signature
        self.out[number] = call
        if not (self._status.headless or self._status.replaying):
            self.finish(number, None, None)
        with CancelScope(shield=True), suppress(Closed):
            await call.wait()

    def finish(self, number: int, value: Any, error: Exception | None) -> None:
        call = self.out.pop(number)
        if self._status.journal is not None:
            self._status.journal.note_result(number, value, error, call.label, call.signature)
        if error is None:
            call.resolve(value)
        else:
            call.fail(error)

    async def finish_oldest(self) -> None:
        """For virtual time: waits for the oldest call however long it takes, unless it is part of a clean-up."""
        while self.out:
            number, call = next(iter(self.out.items()))
            if call.outcome is not None:
                self.finish(number, *call.outcome)
                return
            cleanup = call.job.cleanup if call.job and call.job.cleanup and not call.job.cleanup.overdue else None
            if not await self._jobs.progress(self._status.stall_after if cleanup else None) and cleanup:
                cleanup.expire_as_input()
                return

    def after_replay(self) -> None:
        """Makes the calls whose results the recording does not have."""
        for number, call in self.out.items():
            self._status.loop.start_soon(self._make_again, number, call)

    async def _make_again(self, number: int, call: Call) -> None:
        CURRENT.set(None)
        outcome = call.outcome or await self._attempt(call.request)  # one that lingered has nothing left to do
        if number in self.out and self._status.headless:
            self.out[number].outcome = outcome
            self._jobs.note_progress()
        elif number in self.out:
            self.finish(number, *outcome)

    def close(self) -> None:
        if self._threads is not None:
            self._threads.close()

    def save(self, saved: Saved) -> None:
        saved["counters"]["calls"] = self.made

    def load(self, saved: Saved) -> None:
        self.made = integer(saved["counters"]["calls"], 0)
