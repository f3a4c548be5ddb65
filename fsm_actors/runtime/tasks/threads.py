"""The threads in which `me.call` runs plain functions.

Each world has its own, so that slow calls never use up the host's. A thread cannot be interrupted: when its call is
cancelled it is abandoned, and no longer counts toward the limit. They are daemon threads, so that one which hangs
does not keep the process alive. Those of trio are too; those of anyio on asyncio are not, hence `_Worker`.
"""

from __future__ import annotations

import atexit
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from time import monotonic
from typing import Any, Final

from anyio import CancelScope, CapacityLimiter
from anyio._core._eventloop import threadlocals
from anyio.lowlevel import current_token
from anyio.to_thread import run_sync

from fsm_actors import limits
from fsm_actors.errors import warn
from fsm_actors.runtime.core.loop import asyncio_loop

EXIT_GRACE: Final = 2.0  # real seconds for which the process waits, as it exits, for abandoned functions
_IDLE_THREADS: Final = 32

_RUNNING: Final[dict[Lock, str]] = {}  # in the whole process: a lock that each function holds, and its name


class Threads:
    def __init__(self) -> None:
        self.limiter = CapacityLimiter(limits.CALL_THREADS)
        self.idle: list[_Worker] = []
        self.closed = False

    async def run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        work, loop = partial(_outcome, function, args, kwargs), asyncio_loop()
        async with self.limiter:
            if loop is None:  # not under our limiter, which trio would hold until an abandoned thread has ended
                value, error = await run_sync(work, abandon_on_cancel=True, limiter=CapacityLimiter(1))
            else:
                worker = self.idle.pop() if self.idle else _Worker(self, loop)
                value, error = await worker.run(work)
        if error is not None:
            raise error
        return value

    def take_back(self, worker: _Worker) -> None:
        if self.closed or len(self.idle) >= _IDLE_THREADS:
            worker.orders.put(None)
        else:
            self.idle.append(worker)

    def close(self) -> None:
        self.closed = True
        while self.idle:
            self.take_back(self.idle.pop())


class _Worker:
    """One daemon thread that serves an asyncio loop."""

    def __init__(self, threads: Threads, loop: Any) -> None:
        self.threads, self.loop, self.token = threads, loop, current_token()
        self.orders: SimpleQueue[tuple[Callable[[], Any], CancelScope, Any] | None] = SimpleQueue()
        Thread(target=self._serve, name="fsm_actors call", daemon=True).start()

    async def run(self, work: Callable[[], Any]) -> Any:
        future = self.loop.create_future()
        with CancelScope() as scope:
            self.orders.put((partial(copy_context().run, work), scope, future))
            try:
                return await future
            except BaseException as raised:
                scope.cancel()  # for `anyio.from_thread.check_cancelled`
                cancellation = raised
        raise cancellation  # out here, where the scope cannot swallow it

    def _serve(self) -> None:
        threadlocals.current_token = self.token  # as in anyio's own threads, so that `anyio.from_thread` works
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        if (order := self.orders.get()) is None:
            return False
        work, threadlocals.current_cancel_scope, future = order
        outcome = None if future.cancelled() else work()
        del threadlocals.current_cancel_scope
        try:
            self.loop.call_soon_threadsafe(self._finish, future, outcome)
        except RuntimeError:  # the loop has closed
            return False
        return True

    def _finish(self, future: Any, outcome: Any) -> None:
        self.threads.take_back(self)
        if not future.done():
            future.set_result(outcome)


def _outcome(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, BaseException | None]:
    with (lock := Lock()):
        _RUNNING[lock] = getattr(function, "__qualname__", type(function).__name__)
        try:
            return function(*args, **kwargs), None
        except BaseException as error:
            return None, error
        finally:
            del _RUNNING[lock]


@atexit.register
def _wait_at_exit() -> None:
    """Lets a function that is merely busy, say with writing a file, come to its end."""
    deadline = monotonic() + EXIT_GRACE
    hung = [name for lock, name in _RUNNING.copy().items() if not lock.acquire(timeout=max(deadline - monotonic(), 0))]
    if hung:
        names = ", ".join(sorted(set(hung)))
        warn(f"the process exits while me.call still runs {names}; wait for such a call before the world closes")
