"""Controls for a recording, which go back as well as forth.

A seek is a plain call that may start a fresh world from a snapshot; nothing else runs meanwhile, and no live
world waits. A second replay, the *scout*, goes through the whole recording while the page is idle, so that the
counts cover all of it and show where to look.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Final

from fsm_actors.api.observer import Observer
from fsm_actors.api.world import World, monitor_of
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.store import Replay
from fsm_actors.views.inspector.controls import HeadlessControls, Stretch

_STOPS: Final = 150  # at which the scout counts
_SHIFT: Final = 0.2  # real seconds of scouting for one request
_GLANCE: Final = 0.01  # after a seek, so that a page whose slider is being dragged gets its answers


class ReplayControls(HeadlessControls, Observer):
    kind = "recording"

    def __init__(self, replay: Replay, scout: Replay) -> None:
        super().__init__(replay.seek(replay.first))
        self.first, self.last = replay.first, replay.last
        self._replay, self._end = replay, replay.last
        self._scout, self._scouted, self._scouts_stretch = scout, replay.first, Stretch()
        self._stops = sorted({self.first + (self._end - self.first) * n // _STOPS for n in range(_STOPS + 1)})
        replay.observe(self)

    @property
    def closed(self) -> bool:
        return False  # a world that has closed is only one that the replay has left behind

    @property
    def trouble(self) -> BaseException | None:
        return self.failure or next(reversed(self._replay.errors), None)

    def on_tick(self, world: World) -> None:
        """Meets a fresh world in its first tick, so that the chosen actor has its steps from the snapshot on."""
        if world is not self.world:
            self.world, self.monitor = world, monitor_of(world)
            self.on_new_world()

    def play(self, playing: bool, speed: float) -> None:
        heading = self.first if playing and not self.playing and self.heading == self._end else self.heading
        super().play(playing and heading < self._end, speed)
        self.seek(heading)

    def step(self, ticks: int) -> None:
        self.playing = False
        self.seek(self.heading + ticks)

    def seek(self, tick: int) -> None:
        tick = min(max(tick, self.first), self._end)
        self.playing &= tick < self._end
        self.aim(tick)

    async def approach(self, tick: int) -> bool:
        if tick != self.monitor.tick:
            self.on_tick(self._replay.seek(tick))
            await asyncio.sleep(_GLANCE)
        return True

    async def advance(self, ticks: int) -> None:
        self.on_tick(self._replay.seek(min(self.monitor.tick + ticks, self._end)))
        await asyncio.sleep(0)

    async def scout(self, count: Callable[[Monitor], object]) -> bool:
        ends = perf_counter() + _SHIFT
        while self._stops and not self.busy and (began := perf_counter()) < ends:
            wanted = self._stops[0] - self._scouted
            self._scouted += min(wanted, self._scouts_stretch.ticks)
            try:
                world = self._scout.seek(self._scouted)
            except Exception:  # the page hears of it from the other replay, if it goes there
                self._stops.clear()
                break
            self._scouts_stretch.adapt(wanted, perf_counter() - began)
            if self._scouted == self._stops[0]:
                del self._stops[0]
                count(monitor_of(world))
            await asyncio.sleep(0)
        return bool(self._stops)
