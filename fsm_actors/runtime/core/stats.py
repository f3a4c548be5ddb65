"""What a world counts. None of it enters a digest."""

from __future__ import annotations

from collections import deque
from typing import Final, NamedTuple

SAVED_COUNTS: Final = ("slips", "mail", "unhandled", "dropped", "dead_letters", "restarts")


class Stats(NamedTuple):
    """A world's running totals, as `world.stats` returns them.

    - `ticks` counts the ticks that were made or jumped over, and `slips` those that were dropped after a stall.
    - `actors` is the number of living actors, and `restarts` the number of restarts.
    - `mail` counts the messages that reached a chart, `dropped` those for which there was no room, and `dead_letters`
      those that had no receiver. No message is counted twice.
    - `unhandled` counts the events, sent or raised, that no state took.
    - `tick_p50`, `tick_p95`, `tick_p99` and `tick_max` are the real seconds that the latest 1,024 ticks with work to
      do took.
    """

    ticks: int
    slips: int
    actors: int
    mail: int
    unhandled: int
    dropped: int
    dead_letters: int
    restarts: int
    tick_p50: float
    tick_p95: float
    tick_p99: float
    tick_max: float


class Counters:
    __slots__ = (*SAVED_COUNTS, "tick_times")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.slips = self.mail = self.unhandled = self.dropped = self.dead_letters = self.restarts = 0
        self.tick_times: deque[float] = deque(maxlen=1024)

    def freeze(self, ticks: int, actors: int) -> Stats:
        times = sorted(self.tick_times) or [0.0]
        p50, p95, p99 = (times[int(share * len(times))] for share in (0.5, 0.95, 0.99))
        counts = self.mail, self.unhandled, self.dropped, self.dead_letters, self.restarts
        return Stats(ticks, self.slips, actors, *counts, p50, p95, p99, times[-1])
