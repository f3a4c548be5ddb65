"""`me.call`: outside work whose result is an input to the world.

Calls run side by side. Live, each result comes in when it is there. Headless, time stands still while
any call is out, and results come in the order of the calls, so that the run is the same every time.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.runtime.waits import Waiter, ring

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel

_CALLING: Final[ContextVar[Kernel | None]] = ContextVar("fsm_actors.calling", default=None)


class Call(Waiter):
    __slots__ = ("outcome",)
    outcome: tuple[Any, Exception | None] | None


class Calls:
    __slots__ = ("kernel", "out", "made")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.out: dict[int, Call] = {}
        self.made = 0

    def is_calling(self) -> bool:
        """Whether the running code is the function of a call, which counts as the outside."""
        return _CALLING.get() is self.kernel

    def leave(self) -> None:
        _CALLING.set(None)

    async def run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kernel, call = self.kernel, Call(self.kernel, "the result of me.call")
        job, call.outcome = call.job, None
        if job is None:
            return await _invoke(function, args, kwargs)
        self.made = number = self.made + 1
        self.out[number] = call
        try:
            if not kernel.replaying:
                job.begin_wait()
                token = _CALLING.set(kernel)
                try:
                    call.outcome = await _invoke(function, args, kwargs), None
                except Exception as error:
                    call.outcome = None, error
                except BaseException:
                    kernel.jobs.runs(job)  # its cancellation is a beat, and the job goes on at once
                    raise
                finally:
                    _CALLING.reset(token)
                    job.waits -= 1
                if not kernel.headless:
                    self.finish(number, *call.outcome)
            return await call.wait()
        finally:
            self.out.pop(number, None)
            ring(kernel.jobs.bell)

    def finish(self, number: int, value: Any, error: Exception | None) -> None:
        call = self.out.pop(number)
        if self.kernel.journal is not None:
            self.kernel.journal.note("result", number, value, error)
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


async def _invoke(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from inspect import isawaitable, iscoroutinefunction

    from anyio.to_thread import run_sync

    if iscoroutinefunction(function):
        return await function(*args, **kwargs)
    # In a list, because trio refuses a thread's result that is a coroutine, such as `lambda: fetch(url)` gives.
    [result] = await run_sync(lambda: [function(*args, **kwargs)], abandon_on_cancel=True)
    return await result if isawaitable(result) else result
