"""Keeping the inspector out of the world's way.

Work that grows with the world is written as a generator that yields between small pieces. A `Budget` runs one
such job at a time, gives the event loop a turn after each millisecond of it, and then rests in proportion. So
a larger world, or more browsers, make the page slower and not the world.
"""

from __future__ import annotations

import asyncio
from collections.abc import Generator, Iterator, Sequence
from time import perf_counter, thread_time
from typing import Final, TypeAlias, TypeVar

T = TypeVar("T")
Job: TypeAlias = Generator[None, None, T]

PIECE: Final = 500  # actors between two yields
_SLICE: Final = 0.001


class Budget:
    def __init__(self, share: float) -> None:
        self.share = share  # of real time
        self._rested = 0.0
        self._turn = asyncio.Lock()

    async def spend(self, job: Job[T], *, rest: bool = True) -> T:
        """Runs `job`. Without `rest`, for a world that stands still, it does not wait for its share."""
        async with self._turn:
            if rest and (wait := self._rested - perf_counter()) > 0:
                await asyncio.sleep(wait)
            spent = 0.0
            while True:
                began, cpu = perf_counter(), thread_time()
                try:
                    while perf_counter() - began < _SLICE:
                        next(job)
                except StopIteration as end:
                    result: T = end.value
                    return result
                finally:
                    # Real time counts other processes' turns, and CPU time is coarse on Windows.
                    real = perf_counter() - began
                    spent += min(real, max(thread_time() - cpu, real / 4))
                    self._rested = perf_counter() + spent / self.share - spent
                await asyncio.sleep(0)


def pieces(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + PIECE] for start in range(0, len(items), PIECE))


def finish(job: Job[T]) -> T:
    """Runs a job in one go, for a caller that cannot wait."""
    try:
        while True:
            next(job)
    except StopIteration as end:
        result: T = end.value
        return result
