"""`record`: writing a run down, so that it can be replayed or resumed. `journal` does the writing."""

from __future__ import annotations

import sys
from typing import Self

from fsm_actors.api.world import World
from fsm_actors.chart.durations import Duration
from fsm_actors.store.file import StrPath
from fsm_actors.store.journal import Journal
from fsm_actors.store.pace import Pace


def record(
    world: World,
    path: StrPath,
    *,
    force: bool = False,
    check_every: int | None = None,
    snapshot_every: int | None = None,
    commit_every: Duration = 0.5,
) -> Recorder:
    """Records `world` from now on, until the result is closed. Use it as a `with` block.

    An existing file is replaced only with `force`. `check_every` and `snapshot_every` are in ticks; by default both
    take a small share of the time. `commit_every` is the real time whose ticks a crash can lose.
    """
    recorder = Recorder(world, check_every, snapshot_every, commit_every)
    recorder.journal.create(path, force, {})
    return recorder


class Recorder:
    """A recording that is being written. Close it before its world, so that it ends with a snapshot."""

    def __init__(
        self,
        world: World,
        check_every: int | None = None,
        snapshot_every: int | None = None,
        commit_every: Duration = 0.5,
    ) -> None:
        self.journal = Journal(world, Pace(check_every, snapshot_every, commit_every))

    @property
    def saved_tick(self) -> int:
        """The tick up to which the file would survive a crash."""
        return self.journal.saved_tick

    def close(self) -> None:
        self.journal.close(sys.exception())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)
