"""`Replay`: a recorded world at any tick, back and forth.

Going on a little plays on; anything else starts again, in a fresh world, from the latest snapshot before the tick:
one of the file's, or one of those that it takes in memory as it plays, so that a step back is quick.
If that does not lead to what was recorded, it tries from the very beginning, which finds the first difference or
shows that there is none. Coroutines run on an event loop in a thread of its own, so that callers need none.

A resume under changed code begins a new *era* (see `changed_code`). Each tick belongs to one, and no
player leaves its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Self

from fsm_actors.api.chart import Chart
from fsm_actors.api.observer import Observer
from fsm_actors.api.world import World
from fsm_actors.chart.dates import start_of
from fsm_actors.chart.durations import Duration
from fsm_actors.engine.clock import flicks
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.world.loading import chart_list, rate_of
from fsm_actors.runtime.core.async_runner import call_through
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.interrupts import Interrupts
from fsm_actors.space.shapes import space_from
from fsm_actors.store.changed_code import RevisingPlayer, read_revisions
from fsm_actors.store.charts import RecordedCharts
from fsm_actors.store.file import File, StrPath
from fsm_actors.store.playback import Diverged, Mark, Player

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

_MARKS_KEPT: Final = 64


class Replay:
    """Opens a recording, so that you can look at any tick from `first` to `last`. Use it in a `with` block.

    A recording holds its chart files, but no Python code. Pass the charts that were built in Python as `charts`, and
    the Python names that chart files use as `bindings`. `setup(world)` is called on each world that the replay
    restores, to add what a snapshot does not hold, such as tick hooks.
    """

    def __init__(
        self,
        path: StrPath,
        charts: Iterable[Chart[Any]] = (),
        *,
        bindings: Any = None,
        setup: Callable[[World], object] | None = None,
    ) -> None:
        self._file = file = File.open(path)
        self._charts, self._bindings, self._setup = chart_list(charts), bindings, setup
        self._player: Player | None = None
        self._era = 0  # that of the player: how many revisions lie behind it
        self._portal: BlockingPortal | None = None
        self._loop = ExitStack()
        self._marks: list[Mark] = []
        self._observers: list[Observer] = []
        try:
            self._points = [Mark(tick, part) for part, tick in file.seek_points()]
            self._revisions = read_revisions(file)
            self.first, self.last = self._points[0].tick, file.last_tick
            with checking(file.what):
                about = file.about()["world"]
                bounds: dict[str, Any] = {name: about[name] for name in ("max_rounds", "max_mail")}
                bounds |= {name: about[name] for name in ("timing", "activation", "start") if name in about}
                bounds["space"] = space_from(about["space"]) if "space" in about else None
                self._blank = partial(World, rate_of(about), int(about["seed"]), headless=True, **bounds)  # type: ignore[arg-type]
                sample = self._blank()
        except BaseException:
            file.close()
            raise
        self.rate, self.seed = sample.rate, sample.seed
        self._clock = WorldClock(rate_of(about), None, start_of(about.get("start")))

    @property
    def errors(self) -> list[BaseException]:
        """The errors that were raised out of the world in the ticks that were played to reach the present one."""
        return list(self._player.errors) if self._player else []

    @property
    def checked(self) -> int | None:
        """The latest tick, up to the present one, at which the replay was checked against the recording."""
        return self._player.checked if self._player else None

    def tick_at(self, time: Duration) -> int:
        """Returns the first tick that reaches the given world time."""
        return max(0, self._clock.tick_at(flicks(time)))

    def observe(self, observer: Observer) -> None:
        """Adds an observer of all that is played from now on. Restored actors are reported to it as spawns."""
        self._observers.append(observer)
        if self._player is not None:
            self._player.world.observe(observer)

    def seek(self, tick: int | None = None, *, from_start: bool = False) -> World:
        """Returns the world as it was at the end of `tick`, or by default at the end of the recording.

        That world is only for reading, and only until the next `seek`. With `from_start`, every earlier tick is played
        and checked, instead of starting from a snapshot. Raises `Diverged` if the replay differs from the recording.
        """
        tick = self.last if tick is None else tick
        if isinstance(tick, bool) or not hasattr(tick, "__index__") or not self.first <= tick <= self.last:
            raise UsageError(f"{self._file.what} has the ticks {self.first} to {self.last}, not {tick!r:.40}")
        if from_start:
            return play_through(self, tick, afresh=True)
        era = self._era_at(tick)
        start, player = self._start_of(era), self._player if era == self._era else None
        self._marks.sort(key=lambda mark: abs(mark.tick - tick))
        del self._marks[_MARKS_KEPT:]
        earlier = [mark for mark in (*self._points, *self._marks) if mark.tick < tick and self._era_of(mark) == era]
        mark = max(earlier, key=lambda mark: mark.tick, default=start)
        if player is not None and not mark.tick <= player.world.tick <= tick:
            player = None
        if player is None and mark is start:
            return self._play(None, era, start, tick, self._marks)
        with suppress(Diverged, SnapshotError):
            return self._play(player, era, mark, tick, self._marks)
        self._marks.clear()
        return self._play(None, era, start, tick, None)

    def _era_at(self, tick: int) -> int:
        return sum(revision.tick < tick or tick == self.last for revision in self._revisions)

    def _era_of(self, mark: Mark) -> int:
        return sum(revision.part < mark.part for revision in self._revisions)

    def _start_of(self, era: int) -> Mark:
        return Mark(self._revisions[era - 1].tick, self._revisions[era - 1].start) if era else self._points[0]

    def _play(self, player: Player | None, era: int, mark: Mark, tick: int, marks: list[Mark] | None) -> World:
        self._player = None
        if player is None:
            self._drop_world()
            self._era = era
            player = self._start(mark)
            for observer in self._observers:
                player.world.observe(observer)
            if self._observers:
                player.announce_actors()
        player.marks = marks
        self._advance(player, None if tick == self.last else tick)
        self._player = player
        return player.world

    def _advance(self, player: Player, until: int | None, rest: bool = False) -> None:
        if self._portal is None and not player.play(until, rest):
            Interrupts().protect(self._start_loop, player)
        if self._portal is not None:
            call_through(self._portal, partial(player.play_async, until, rest), partial(self._interrupt, player))

    def _start_loop(self, player: Player) -> None:
        from anyio.from_thread import start_blocking_portal

        self._portal = self._loop.enter_context(start_blocking_portal())
        self._loop.enter_context(self._portal.wrap_async_context_manager(player.world))
        self._loop.callback(self._portal.call, player.abandon)

    def _interrupt(self, player: Player) -> None:
        self._player, player.interrupted = None, True

    def _start(self, mark: Mark) -> Player:
        world = self._blank()
        if self._setup is not None:
            self._setup(world)
        return self._player_for(world, RecordedCharts(self._file, self._charts, self._bindings), mark)

    def _player_for(self, world: World, recorded: RecordedCharts, mark: Mark) -> Player:
        behind, later = self._revisions[: self._era], self._revisions[self._era :]
        arguments = self._file, recorded, world, mark
        player = RevisingPlayer(*arguments, behind) if behind else Player(*arguments)
        if later:
            player.last_part = later[0].part
        return player

    def _drop_world(self) -> None:
        self._portal = None
        Interrupts().protect(self._loop.close)

    def close(self) -> None:
        """Closes the recording's file, and the world that was being replayed."""
        self._player = None
        try:
            self._drop_world()
        finally:
            self._file.close()

    def __enter__(self) -> Self:
        """Lets a `with` block close the replay at its end."""
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def play_through(replay: Replay, tick: int, afresh: bool) -> World:
    """Plays every tick up to this one, from the present tick or from the start. A seek would jump to a snapshot."""
    player, era = None if afresh else replay._player, replay._era_at(tick)
    for earlier in range(0 if player is None else replay._era, era):
        replay._play(player, earlier, replay._start_of(earlier), replay.last, None)
        player = None
    return replay._play(player, era, replay._start_of(era), tick, None)
