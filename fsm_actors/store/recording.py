"""`record`: writing a run down, so that it can be replayed or resumed. `journal` does the writing."""

from __future__ import annotations

import sys
from typing import Self

from fsm_actors.api.world import World
from fsm_actors.chart.durations import Duration
from fsm_actors.store.file import StrPath
from fsm_actors.store.intervals import Intervals
from fsm_actors.store.journal import Journal


def record(
    world: World,
    path: StrPath,
    *,
    force: bool = False,
    check_every: int | None = None,
    snapshot_every: int | None = None,
    commit_every: Duration = 0.5,
) -> Recorder:
    """Starts to record `world` into the file `path`, and returns a `Recorder`. Use it in a `with` block.

    An existing file is replaced only if `force` is true. `commit_every` is the real time between commits, which is the
    most that a crash can lose. `check_every` and `snapshot_every` are the ticks between digests and between snapshots.
    By default, both are chosen to take a small share of the run's time.
    """
    recorder = Recorder(world, check_every, snapshot_every, commit_every)
    recorder.journal.create(path, force, {})
    return recorder


class Recorder:
    """A recording that is being written, as `record` and `resume` return it.

    Close it before you close its world, so that the recording ends with a snapshot.
    """

    def __init__(
        self,
        world: World,
        check_every: int | None = None,
        snapshot_every: int | None = None,
        commit_every: Duration = 0.5,
    ) -> None:
        self.journal = Journal(world, Intervals(check_every, snapshot_every, commit_every))

    @property
    def saved_tick(self) -> int:
        """The latest tick that has been committed to the file, and so would survive a crash."""
        return self.journal.saved_tick

    def close(self) -> None:
        """Writes the rest of the recording, and closes the file. The world can go on unrecorded."""
        self.journal.close(sys.exception())

    def __enter__(self) -> Self:
        """Lets a `with` block close the recording at its end."""
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)

    async def __aenter__(self) -> Self:
        """Lets an `async with` block close the recording at its end."""
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)
