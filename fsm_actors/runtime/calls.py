"""`me.call`: outside work whose result is an input to the world.

Calls run side by side. Live, each result comes in when it is there. Headless, time stands still while
any call is out, and results come in the order of the calls, so that the run is the same every time.

A call that is cancelled ends in the beat of its cancellation. If its function takes longer to clean up, it *lingers*,
and its end comes in as a result does.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.runtime.jobs import Closed, Job
from fsm_actors.runtime.waits import Waiter, asyncio_task, ring

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel
    from fsm_actors.runtime.threads import Threads

_CALLING: Final[ContextVar[Kernel | None]] = ContextVar("fsm_actors.calling", default=None)


class Call(Waiter):
    __slots__ = ("outcome", "label")
    label: str  # by which a resume under changed code knows the call again
    outcome: tuple[Any, Exception | None] | None


class Calls:
    __slots__ = ("kernel", "out", "made", "lingering", "threads")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.out: dict[int, Call] = {}
        self.made = 0
        self.lingering: set[int] = set()
        self.threads: Threads | None = None

    def is_calling(self) -> bool:
        """Whether the running code is the function of a call, which counts as the outside."""
        return _CALLING.get() is self.kernel

    def leave(self) -> None:
        _CALLING.set(None)

    async def run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from anyio import get_cancelled_exc_class

        self.kernel.driver.refuse_other_loop("me.call")
        kernel, call = self.kernel, Call(self.kernel, "the result of me.call")
        job, call.outcome = call.job, None
        if job is None or (kernel.closed and not kernel.replaying):
            return await self._invoke(function, args, kwargs)
        call.label = f"{job.actor.name} {getattr(function, '__qualname__', type(function).__name__)}"
        self.made = number = self.made + 1
        self.out[number], job.calls[number] = call, None
        try:
            if not kernel.replaying:
                job.begin_wait()
                token = _CALLING.set(kernel)
                try:
                    outcome = await self._outcome(job, function, args, kwargs)
                except BaseException:
                    kernel.jobs.runs(job)  # its cancellation is a beat
                    raise
                finally:
                    _CALLING.reset(token)
                    job.waits -= 1
                call.outcome = outcome
                if not kernel.headless:
                    self.finish(number, *outcome)
            return await call.wait()
        except Closed:
            if call.outcome is None or job.cleanup is None:
                raise
            value, error = call.outcome  # a clean-up goes on, though no round is left to hand it the result
            if error is not None:
                raise error from error.__cause__
            return value
        except get_cancelled_exc_class():
            if number in self.lingering and number in self.out:
                await self._await_place(number)
            raise
        finally:
            self.out.pop(number, None)
            del job.calls[number]
            self.lingering.discard(number)
            ring(kernel.jobs.bell)

    def linger(self, job: Job) -> None:
        """`job` has been cancelled, and has not gone on within that beat."""
        for number in job.calls:
            if number in self.out and number not in self.lingering:
                self.lingering.add(number)
                if self.kernel.journal is not None:
                    self.kernel.journal.note("lingers", number)

    async def _await_place(self, number: int) -> None:
        from anyio import CancelScope

        call = Call(self.kernel, "the end of a cancelled me.call")
        call.outcome, call.label, self.out[number] = (None, None), self.out[number].label, call
        if not (self.kernel.headless or self.kernel.replaying):
            self.finish(number, None, None)
        with CancelScope(shield=True), suppress(Closed):
            await call.wait()

    def finish(self, number: int, value: Any, error: Exception | None) -> None:
        call = self.out.pop(number)
        if self.kernel.journal is not None:
            self.kernel.journal.note("result", number, value, error, call.label)
        if error is None:
            call.resolve(value)
        else:
            call.fail(error)

    def finish_oldest(self) -> bool:
        """False if the oldest call has no result yet."""
        number, call = next(iter(self.out.items()))
        if call.outcome is not None:
            self.finish(number, *call.outcome)
        return call.outcome is not None

    def close(self) -> None:
        if self.threads is not None:
            self.threads.close()

    async def _outcome(self, job: Job, *request: Any) -> tuple[Any, Exception | None]:
        """The function's result or error. A cancellation that it has swallowed is raised again, as in a replay."""
        from anyio import get_cancelled_exc_class
        from anyio.lowlevel import checkpoint_if_cancelled

        task, was_cancelled = asyncio_task(), job.cleanup is not None and job.cleanup.delivered
        requests = task.cancelling() if task else 0
        outcome: tuple[Any, Exception | None]
        try:
            outcome = await self._invoke(*request), None
        except Exception as error:
            outcome = None, error
        await checkpoint_if_cancelled()
        if task and job.cleanup and job.cleanup.delivered and not was_cancelled and task.cancelling() > requests:
            raise get_cancelled_exc_class()
        return outcome

    async def _invoke(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from inspect import isawaitable, iscoroutinefunction

        if iscoroutinefunction(function):
            return await function(*args, **kwargs)
        if self.threads is None:
            from fsm_actors.runtime.threads import Threads

            self.threads = Threads()
        try:
            result = await self.threads.run(function, args, kwargs)
        finally:
            if not self.kernel.driver.is_open:  # no close is to come that would end the thread
                self.threads.close()
        return await result if isawaitable(result) else result  # as from `lambda: fetch(url)`
