"""How often a recording checks the world, takes a snapshot and commits.

Checks and snapshots cost time in step with the world's size, so each kind gets a fixed share of the time that has
passed, unless the user gives a number of ticks. A small world is checked in every tick to begin with.
"""

from __future__ import annotations

from math import inf
from time import perf_counter
from typing import Final

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.runtime.core.options import positive

_CHECK_SHARE: Final = 0.02
_SNAPSHOT_SHARE: Final = 0.02
_SNAPSHOT_GAP: Final = 5.0  # real seconds, at least
_SMALL_WORLD: Final = 32  # actors
_FREE_CHECKS: Final = 0.5  # real seconds that a small world may spend on them beyond its share


class Interval:
    """Work that is due every so many ticks, or else whenever it has had less than its share of the time."""

    def __init__(self, name: str, every: int | None, share: float, gap: float) -> None:
        self.every = None if every is None else positive(name, every)
        self.share, self.gap = share, gap
        self.tick: float = inf
        self.time = inf
        self.spent = 0.0

    def is_due(self, tick: int, now: float) -> bool:
        return tick >= self.tick or now >= self.time

    def make_due(self) -> None:
        """Makes it due at once."""
        self.time = 0.0

    def done(self, tick: int, began: float) -> None:
        now = perf_counter()
        self.spent += now - began
        if self.every is None:
            self.time = now + max(self.gap, (now - began) / self.share)
        else:
            self.tick, self.time = (tick // self.every + 1) * self.every, inf


class Intervals:
    def __init__(
        self, check_every: int | None = None, snapshot_every: int | None = None, commit_every: Duration = 0.5
    ) -> None:
        self.checks = Interval("check_every", check_every, _CHECK_SHARE, 0.0)
        self.snapshots = Interval("snapshot_every", snapshot_every, _SNAPSHOT_SHARE, _SNAPSHOT_GAP)
        self._commit_every, self.commit_at = to_seconds(commit_every), 0.0

    def is_check_due(self, tick: int, now: float, actors: int) -> bool:
        checks = self.checks
        free = actors <= _SMALL_WORLD and checks.spent < _FREE_CHECKS and checks.every is None
        return free or checks.is_due(tick, now)

    def committed(self) -> None:
        self.commit_at = perf_counter() + self._commit_every
