"""A world's link to the event loop that it runs on: asyncio or trio."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Final, Protocol

from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from anyio import CancelScope
    from anyio.abc import TaskGroup

_TURNS_TO_GIVE_WAY: Final = 10


class Signal(Protocol):
    """A one-shot wake-up. On asyncio it is a future, which is twice as quick as an `anyio.Event`."""

    def done(self) -> bool: ...
    def set_result(self, result: None, /) -> None: ...
    def __await__(self) -> Generator[Any, None, Any]: ...


class _EventSignal:
    def __init__(self) -> None:
        from anyio import Event

        self._event = Event()

    def done(self) -> bool:
        return self._event.is_set()

    def set_result(self, result: None, /) -> None:
        self._event.set()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._event.wait().__await__()


def asyncio_task() -> Any:
    """The running asyncio task; None under trio."""
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except RuntimeError:
        return None


def asyncio_loop() -> Any:
    task = asyncio_task()
    return task and task.get_loop()


def new_signal() -> Signal:
    loop = asyncio_loop()
    return _EventSignal() if loop is None else loop.create_future()


def ring(signal: Signal | None) -> None:
    """Wakes whoever awaits `signal`, unless that has been done."""
    if signal is not None and not signal.done():
        signal.set_result(None)


def checkpoint() -> Awaitable[None]:
    """One turn of the event loop."""
    if asyncio_task() is not None:  # this is all that anyio does there, once it has found out which library runs
        import asyncio

        return asyncio.sleep(0)
    from anyio.lowlevel import checkpoint

    return checkpoint()


def cancellation_class() -> type[BaseException]:
    if asyncio_task() is None and "trio" in sys.modules:
        return sys.modules["trio"].Cancelled  # type: ignore[no-any-return]
    from asyncio import CancelledError

    return CancelledError


async def give_way() -> None:
    """Gives the event loop a few turns, for tasks that the world cannot see."""
    for _ in range(_TURNS_TO_GIVE_WAY):
        await checkpoint()


def is_cancelled() -> bool:
    from anyio import current_effective_deadline

    return current_effective_deadline() == float("-inf")


class Loop:
    __slots__ = (
        *("thread", "signal", "new_scope", "bell", "asleep", "must_yield"),
        *("_group", "_from_thread", "_wake_pending"),
    )
    new_scope: type[CancelScope]  # once open; `anyio.CancelScope` would look for the running library at each call

    def __init__(self) -> None:
        self.thread = 0  # that of the event loop, while the world is open
        self.signal: Callable[[], Signal] = new_signal
        self.bell: Signal | None = None  # the signal that the driver awaits while it has nothing to do
        self.asleep = False  # whether a live world has nothing to do
        self.must_yield = False  # whether a task outside the world has been woken, and may have more to send
        self._group: TaskGroup | None = None
        self._from_thread: Callable[[Callable[[], object]], object] | None = None
        self._wake_pending = False

    @property
    def is_open(self) -> bool:
        return self._group is not None

    async def open(self) -> None:
        from anyio import create_task_group

        group = create_task_group()
        await group.__aenter__()
        self._group, self.thread = group, get_ident()
        self.new_scope = type(group.cancel_scope)
        if loop := asyncio_loop():
            self.signal, self._from_thread = loop.create_future, loop.call_soon_threadsafe
        else:
            self.signal = _EventSignal
            self._from_thread = sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon

    async def close(self) -> None:
        """The group never sees an exception from the user's block, which therefore comes out as itself."""
        assert self._group is not None
        self.cancel()
        try:
            await self._group.__aexit__(None, None, None)
        except RuntimeError as error:  # the task group was entered by another task
            error.add_note("to open and close a world in different tasks, use world.start() and world.aclose()")
            raise
        finally:
            self._group, self.thread, self._from_thread = None, 0, None

    def cancel(self) -> None:
        """Cancels the world's tasks, and the body of its `async with` block."""
        if self._group is not None:
            self._group.cancel_scope.cancel()

    def start_soon(self, function: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> None:
        assert self._group is not None
        self._group.start_soon(function, *arguments)

    def wake(self) -> None:
        """Tells the driver that there is something to do."""
        if self.bell is not None and not self.bell.done():
            self.bell.set_result(None)

    def wake_from_thread(self) -> None:
        if not self._wake_pending and (from_thread := self._from_thread) is not None:
            self._wake_pending = True
            from_thread(self._wake_for_thread)

    def _wake_for_thread(self) -> None:
        self._wake_pending = False
        self.wake()

    def call_soon(self, action: Callable[[], object]) -> None:
        """Has the event loop call `action`, if the world is open. It is safe in any thread and in a signal handler."""
        if (from_thread := self._from_thread) is not None:
            from_thread(action)

    def in_other_thread(self) -> bool:
        return self.thread != 0 and self.thread != get_ident()

    def in_own_thread(self, action: Callable[[], object]) -> None:
        """Calls `action` now or, from another thread, soon. An event loop's futures are not safe across threads."""
        if self.in_other_thread():
            self.call_soon(action)
        else:
            action()

    def refuse_other_loop(self, call: str) -> None:
        if self.thread and self.thread != get_ident():
            raise UsageError(
                f"{call} was awaited in another thread than the world's, and has done nothing; hand it to the "
                "world's event loop with asyncio.run_coroutine_threadsafe or anyio.from_thread.run"
            )
