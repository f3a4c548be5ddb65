"""Running a coroutine from a plain call, also where an event loop runs already, as in every cell of a notebook."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def run_async(main: Callable[[], Awaitable[T]], interrupt: Callable[[], object] = lambda: None) -> T:
    """Gives `main` an asyncio loop of its own, and waits for its result.

    Loops do not nest, so under another one this takes a thread. Ctrl-C does not reach that thread: it cancels
    `main`, after calling `interrupt` to end any stretch of work that has no `await` in it.
    """
    import anyio
    from anyio.from_thread import start_blocking_portal

    if not _loop_is_running():
        return anyio.run(main)
    with start_blocking_portal() as portal:
        future = portal.start_task_soon(main)
        try:
            return future.result()
        finally:
            if not future.done():
                interrupt()


def _loop_is_running() -> bool:
    import asyncio

    import anyio

    for ask in (asyncio.get_running_loop, anyio.current_time):  # the second knows trio, but only inside a task
        with suppress(RuntimeError):
            ask()
            return True
    return False
