"""The coroutines that are ready to go on. They are woken one at a time as a round opens, before its messages."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Wakeups(Generic[T]):
    __slots__ = ("ready", "batch", "_cancellations")

    def __init__(self) -> None:
        self.ready: list[T] = []  # for the next round
        self.batch: deque[T] = deque()  # for this round
        self._cancellations = 0  # how many of those at the front of `ready` are cancellations

    def add(self, wakeup: T) -> None:
        self.ready.append(wakeup)

    def add_cancellation(self, wakeup: T) -> None:
        """It goes ahead of all other wake-ups, so that a task never runs on after its state has been left."""
        self.ready.insert(self._cancellations, wakeup)
        self._cancellations += 1

    def withdraw(self, wakeup: T) -> None:
        """Undoes `add`."""
        self.ready.remove(wakeup)

    def sort(self, rank: Callable[[T], int]) -> None:
        self.ready[self._cancellations :] = sorted(self.ready[self._cancellations :], key=rank)

    def open_batch(self) -> None:
        self.batch.extend(self.ready)
        self.ready.clear()
        self._cancellations = 0

    def take(self) -> T:
        return self.batch.popleft()

    def clear(self) -> None:
        self.open_batch()
        self.batch.clear()
