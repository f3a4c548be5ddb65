"""Controls for a recording, which go back as well as forth.

A seek is a plain call that may start a fresh world from a snapshot; nothing else runs meanwhile, and no live
world waits. If the replay or the background one differs from the recording, nothing past the last check is shown.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.store import Diverged, Replay
from fsm_actors.views.inspector.background_replay import BackgroundReplay, concluded
from fsm_actors.views.inspector.controls import HeadlessControls
from fsm_actors.views.inspector.life import Life

_SCAN_TIME: Final = 0.2  # real seconds of the background replay for one request
_AFTER_SEEK: Final = 0.01  # real seconds of rest, so that a page whose slider is being dragged gets its answers


class ReplayControls(HeadlessControls, Observer):
    kind = "recording"

    def __init__(self, replay: Replay, background: Replay) -> None:
        super().__init__(concluded(replay, replay.seek(replay.first)))
        self.first, self.last = replay.first, replay.last
        self._replay, self._end = replay, replay.last
        self._background = BackgroundReplay(background)
        self.recorded_ends = self._background.ended.by_number
        replay.observe(self)

    @property
    def closed(self) -> bool:
        return False  # a world that has closed is only one that the replay has left behind

    @property
    def trouble(self) -> BaseException | None:
        return self.failure or next(reversed(self._replay.errors), None)

    @property
    def checked(self) -> bool:
        return self.monitor.tick <= self._background.agreed or self.monitor.tick == self._replay.checked

    def on_spawn(self, ref: ActorRef[Any]) -> None:
        """A fresh world announces its actors before it plays, so the chosen one has its steps from the snapshot on."""
        self._meet(monitor_of(ref).world)

    def _meet(self, world: World) -> None:
        if world is not self.world:
            self.world, self.monitor = world, monitor_of(world)
            self.on_new_world()

    def play(self, playing: bool, speed: float) -> None:
        heading = self.first if playing and not self.playing and self.heading == self._end else self.heading
        super().play(playing and heading < self._end, speed)
        self.seek(heading)

    def interrupt(self) -> None:
        self.playing, self._interrupted = False, True

    def step(self, ticks: int) -> None:
        self.playing = False
        self.seek(self.heading + ticks)

    def seek(self, tick: int) -> None:
        tick = min(max(tick, self.first), self._end)
        self.playing &= tick < self._end
        self.aim(tick)

    async def approach(self, tick: int) -> bool:
        if tick != self.monitor.tick:
            self.jumping = True
            try:
                self._go_to(min(tick, self._end))
            finally:
                self.jumping = False
            await asyncio.sleep(_AFTER_SEEK)
        return True

    async def advance(self, ticks: int) -> None:
        end = min(self.monitor.tick + ticks, self._end)
        for tick in range(self.monitor.tick + 1, end + 1) if self.may_be_interrupted else (end,):
            if not self._interrupted and tick <= self._end:
                self._go_to(tick)
        await asyncio.sleep(0)

    def _go_to(self, tick: int) -> None:
        try:
            self._meet(concluded(self._replay, self._replay.seek(tick)))
        except Diverged as error:
            self._cut_short(error)
            self._meet(self._replay.seek(self._end))

    def _cut_short(self, error: Diverged) -> None:
        """From now on the recording ends where the replay last agreed with it."""
        before, end = self._end, max(error.agreed or 0, self.first)
        self.last = self._end = min(before, end)
        self._background.end_at(self._end)
        self.playing &= self.monitor.tick < self._end
        self.seek(self.heading)
        if self.failure is None or end < before:
            self.failure = error
            error.add_note(f"The inspector shows it up to tick {self._end:,}, where the two last agreed.")
            self.on_failure(error)

    async def scan(self, count: Callable[[Monitor], object]) -> bool:
        ends = perf_counter() + _SCAN_TIME
        while self._background.busy and self._target is None and perf_counter() < ends:
            try:
                self._background.go_on(count)
            except Diverged as error:
                self._cut_short(error)
                break
            except Exception:  # the page's own replay reports it, if the page goes there
                self._background.give_up()
            await asyncio.sleep(0)
        return self._background.busy

    def life_of(self, number: int) -> Life:
        return self._background.life_of(number)
