"""Queues that wait in world time: `Channel`, and the `Listener` that `world.listen` builds on one."""

from __future__ import annotations

from collections import OrderedDict, deque
from functools import partial
from typing import Any, Generic, Self, TypeVar

from fsm_actors.chart.events import Event
from fsm_actors.errors import MailboxFull
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import Waiter

T = TypeVar("T")


class _Turn(Waiter):
    """A reader in the background must not run a headless world's clock on. A sender that needs room does."""

    __slots__ = ()
    moves_time = False


class Channel(Generic[T]):
    """A first-in, first-out queue on which a coroutine can wait without holding up a headless world's clock.

    `world.channel()` creates one. Read it with `receive` or `async for`.
    """

    def __init__(self, status: Status, size: int | None) -> None:
        self._status = status
        self._size = size
        self._items: deque[T] = deque()
        self._closed = status.closed
        # In a plain dict, finding the first key takes longer with each one that has been removed.
        self._readers: OrderedDict[Waiter, None] = OrderedDict()
        self._writers: OrderedDict[Waiter, None] = OrderedDict()

    def send_nowait(self, item: T, /) -> None:
        """Adds an item. Raises `MailboxFull` if there is no room, and `EOFError` if the channel is closed."""
        if self._closed:
            raise EOFError("the channel is closed")
        if self._is_full():
            raise MailboxFull(f"the channel holds its limit of {self._size:,}; use `await channel.send(...)`")
        self._items.append(item)
        self._status.loop.in_own_thread(partial(_wake_one, self._readers))

    async def send(self, item: T, /) -> None:
        """Adds an item, and waits first if there is no room. Raises `EOFError` if the channel is closed."""
        if self._size is not None:
            self._status.loop.refuse_other_loop("channel.send")
        while self._is_full() and not self._closed:
            await _wait(Waiter(self._status, "room in a channel"), self._writers)
        self.send_nowait(item)

    async def receive(self) -> T:
        """Waits for the oldest item, and returns it. Raises `EOFError` once the channel is closed and empty."""
        self._status.loop.refuse_other_loop("channel.receive")
        while not self._items:
            if self._closed:
                raise EOFError("the channel is closed")
            await _wait(_Turn(self._status, "an item from a channel or a listener"), self._readers)
        _wake_one(self._writers)
        return self._items.popleft()

    def close(self) -> None:
        """Closes the channel. Readers still receive the items that are left, and then `async for` ends."""
        self._closed = True
        self._status.loop.in_own_thread(self._wake_all)

    def _wake_all(self) -> None:
        for waiter in [*self._readers, *self._writers]:
            waiter.resolve()

    def __aiter__(self) -> Self:
        """Lets `async for` receive items until the channel is closed and empty."""
        return self

    async def __anext__(self) -> T:
        try:
            return await self.receive()
        except EOFError:
            raise StopAsyncIteration from None

    def _is_full(self) -> bool:
        return self._size is not None and len(self._items) >= self._size


async def _wait(waiter: Waiter, line: dict[Waiter, None]) -> None:
    waiter.join(line)
    try:
        await waiter.wait()
    except BaseException:
        _wake_one(line)  # the wake may have been meant for this one
        raise


def _wake_one(line: dict[Waiter, None]) -> None:
    if line:
        next(iter(line)).resolve()


class Listener(Channel[Any]):
    """A stream of published events, which `world.listen` returns. Read it with `async for`.

    If the reader falls behind, the oldest events are replaced by one event `missed`, whose field `count` says how many.
    The attribute `missed` is the total that it has lost.
    """

    def __init__(self, status: Status, size: int) -> None:
        super().__init__(status, size)
        self.missed = 0
        self._untold = 0

    def send_nowait(self, item: Any, /) -> None:
        """Adds an event for the reader, and drops the oldest one if there is no room. The world calls this."""
        if self._is_full() and not self._closed:
            self._items.popleft()
            self.missed += 1
            self._untold += 1
        if not self._closed:
            super().send_nowait(item)

    async def receive(self) -> Any:
        """Waits for the oldest event, and returns it. Raises `EOFError` once the listener is closed and empty."""
        self._status.loop.refuse_other_loop("listener.receive")
        if not self._untold:
            item = await super().receive()
            if not self._untold:
                return item
            self._items.appendleft(item)
        count, self._untold = self._untold, 0
        return Event("missed", count=count)

    def __enter__(self) -> Self:
        """Lets a `with` block close the listener at its end."""
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
