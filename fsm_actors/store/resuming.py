"""Going on from the end of a recording: its last snapshot, a replay of the log after that, and then a journal again.

What died with the recording process starts anew: detached tasks, and the calls that had no result yet.
A chart file that has been edited since comes in as a reload, so that the whole recording can still be replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from fsm_actors.chart.builder import Chart, chart_of
from fsm_actors.chart.durations import Duration
from fsm_actors.errors import UsageError
from fsm_actors.runtime.headless import Headless
from fsm_actors.runtime.jobs import CURRENT
from fsm_actors.runtime.live import Live
from fsm_actors.runtime.reloading import reload
from fsm_actors.runtime.restoring import silence
from fsm_actors.runtime.waits import checkpoint, ring
from fsm_actors.runtime.world import World
from fsm_actors.store.file import File, StrPath
from fsm_actors.store.playback import Mark, Player, RememberedCalls, Shelf, restart_detached
from fsm_actors.store.recording import Recorder


def resume(
    world: World,
    path: StrPath,
    charts: Iterable[Chart[Any]] = (),
    *,
    bindings: Any = None,
    check_every: int | None = None,
    snapshot_every: int | None = None,
    commit_every: Duration = 0.5,
) -> Recorder:
    """A `with` block in which `world` goes on from the end of a recording, and is recorded into the same file.

    `world` has the recorded rate, is set up as the recorded one was, and has not run. Its state is replaced, and
    references to its actors stay good. With async handlers or tasks, use `async with`, inside `async with world`.
    """
    return Resumer(world, path, charts, bindings, (check_every, snapshot_every, commit_every))


class Resumer(Recorder):
    def __init__(
        self, world: World, path: StrPath, charts: Iterable[Chart[Any]], bindings: Any, pace: tuple[Any, ...] = ()
    ) -> None:
        super().__init__(world, *pace)
        self.kernel = kernel = self.journal.kernel
        self.restored: Callable[[], object] = lambda: None
        self.player: Player | None = None
        self.file = File.open(path, to_write=True)
        try:
            own = [actor.ref.chart for actor in {actor.program: actor for actor in kernel.actors.values()}.values()]
            given = [*([charts] if isinstance(charts, Chart) else charts), *own]
            self.shelf = Shelf(self.file, given, bindings, resuming=True)
        except BaseException:
            self.file.close()
            raise

    def close(self) -> None:
        if self.player is None:
            self.file.close()
            raise UsageError("nothing was resumed, as that takes a block; write `with resume(world, path):`")
        super().close()

    def __enter__(self) -> Self:
        try:
            if not self._start().play(None):
                raise UsageError("this recording has async work; use `async with resume(...)` in `async with world`")
        except BaseException:
            self.file.close()
            raise
        self._take_over()
        return self

    async def __aenter__(self) -> Self:
        kernel, driver = self.kernel, self.kernel.driver
        if not driver.is_open:
            return self.__enter__()
        speed = None
        try:
            if isinstance(driver, Live):  # it sleeps while a stand-in does its waiting
                speed = driver.speed
                driver.set_speed(0)
                silence(kernel)
                while not driver.asleep:
                    await checkpoint()
                kernel.driver = Headless(kernel)
                kernel.driver.group, kernel.driver.signal = driver.group, driver.signal
            await self._start().play_async(None)
        except BaseException:
            self.file.close()
            raise
        finally:
            kernel.driver = driver
            if isinstance(driver, Live) and speed is not None:
                driver.set_speed(speed)
        self._take_over()
        return self

    def _start(self) -> Player:
        if self.player is None:
            part, tick = self.file.seek_points()[-1]
            self.player = Player(self.file, self.shelf, self.kernel, Mark(tick, part))
            self.restored()
        return self.player

    def _take_over(self) -> None:
        kernel, player = self.kernel, self._start()
        try:
            self.file.start_appending()
        except BaseException:
            self.file.close()
            raise
        kernel.replaying = False
        kernel.driver.stopping, kernel.driver.stopped = False, player.stopped
        self.journal.take_over(self.file, player.last_part, player.hashes, self.shelf.models)
        restart_detached(kernel)
        try:
            for model in self.shelf.edited.values():
                reload(kernel, chart_of(model.spec))
        except BaseException as error:
            self.journal.close(error, cut_short=True)
            raise
        if isinstance(kernel.calls, RememberedCalls):
            for number in kernel.calls.out:
                kernel.driver.start_soon(self._call_again, number, kernel.calls.requests[number])
        if kernel.schedule.open and not kernel.headless:
            kernel.schedule.close()
        kernel.driver.nudge()

    async def _call_again(self, number: int, request: tuple[Any, ...]) -> None:
        kernel = self.kernel
        CURRENT.set(None)
        outcome: tuple[Any, Exception | None]
        try:
            cancelled = kernel.calls.out.get(number)  # one that lingered has nothing left to do
            outcome = (cancelled and cancelled.outcome) or (await kernel.calls.run(*request), None)
        except Exception as error:
            outcome = None, error
        if number in kernel.calls.out and kernel.headless:
            kernel.calls.out[number].outcome = outcome
            ring(kernel.jobs.bell)
        elif number in kernel.calls.out:
            kernel.calls.finish(number, *outcome)
