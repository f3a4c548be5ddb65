"""Running a coroutine from a plain call, also where an event loop runs already, as in every cell of a notebook."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Final, TypeVar

from fsm_actors.runtime.core.interrupts import Interrupts

if TYPE_CHECKING:
    from concurrent.futures import Future

    from anyio.from_thread import BlockingPortal

T = TypeVar("T")

_WAKE_EVERY: Final = 0.05  # seconds; a wait without an end would miss a signal that came just as it began


def run_async(main: Callable[[], Awaitable[T]], interrupt: Callable[[], object] = lambda: None) -> T:
    """Gives `main` an asyncio loop of its own, and waits for its result.

    Loops do not nest, so under another one this takes a thread. Ctrl-C then calls `interrupt` and cancels `main`.
    """
    import anyio
    from anyio.from_thread import start_blocking_portal

    if not _loop_is_running():
        return anyio.run(main)
    with ExitStack() as stack:
        # A portal that is interrupted as it starts or stops waits for ever for its thread.
        portal = Interrupts().protect(stack.enter_context, start_blocking_portal())
        result = call_through(portal, main, interrupt)
        Interrupts().protect(stack.close)
    return result


def call_through(portal: BlockingPortal, main: Callable[[], Awaitable[T]], interrupt: Callable[[], object]) -> T:
    """Runs `main` on the portal's thread, and waits for its result.

    Ctrl-C does not reach that thread, so it calls `interrupt`, which must end any work that has no `await` in it.
    """
    from queue import Empty, SimpleQueue

    ended: SimpleQueue[Future[T]] = SimpleQueue()  # unlike a future, it cannot be interrupted while it holds a lock
    future = None
    try:
        Interrupts().protect(lambda: portal.start_task_soon(main).add_done_callback(ended.put))
        while future is None:
            with suppress(Empty):
                future = ended.get(timeout=_WAKE_EVERY)
    except BaseException:
        interrupt()
        raise
    return Interrupts().protect(future.result)


def _loop_is_running() -> bool:
    import asyncio

    import anyio

    for ask in (asyncio.get_running_loop, anyio.current_time):  # the second knows trio, but only inside a task
        with suppress(RuntimeError):
            ask()
            return True
    return False
