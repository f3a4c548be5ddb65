"""Controls for a recording, which go back as well as forth.

A seek is a plain call that may start a fresh world from a snapshot; nothing else runs meanwhile, and no live
world waits. A second replay, the *scout*, goes through the whole recording while a page is open. So the counts cover
all of it, and changed code is found out early. What lies beyond the last check that agreed is then not shown.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.store import Diverged, Replay
from fsm_actors.store.replay import snapshot_ticks
from fsm_actors.store.scenarios import ScenarioReplay
from fsm_actors.views.inspector.controls import HeadlessControls, Stretch

_STOPS: Final = 150  # at which the scout counts
_SHIFT: Final = 0.2  # real seconds of scouting for one request
_GLANCE: Final = 0.01  # after a seek, so that a page whose slider is being dragged gets its answers


class ReplayControls(HeadlessControls, Observer):
    kind = "recording"

    def __init__(self, replay: Replay, scout: Replay) -> None:
        super().__init__(_world_at(replay, replay.first))
        self.first, self.last = replay.first, replay.last
        self._replay, self._end = replay, replay.last
        self._scout, self._scouted, self._scouts_stretch = scout, replay.first, Stretch()
        stops = (self.first + (self._end - self.first) * n // _STOPS for n in range(_STOPS + 1))
        self._stops = sorted({*stops, *snapshot_ticks(scout)})
        self._agreed = self.first  # the scout has found no difference up to this tick
        replay.observe(self)

    @property
    def closed(self) -> bool:
        return False  # a world that has closed is only one that the replay has left behind

    @property
    def trouble(self) -> BaseException | None:
        return self.failure or next(reversed(self._replay.errors), None)

    @property
    def checked(self) -> bool:
        return self.monitor.tick <= self._agreed or self.monitor.tick == self._replay.checked

    def on_spawn(self, ref: ActorRef[Any]) -> None:
        """A fresh world announces its actors before it plays, so the chosen one has its steps from the snapshot on."""
        self._meet(actor_of(ref).world)  # type: ignore[attr-defined]

    def _meet(self, world: World) -> None:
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
            self._go_to(min(tick, self._end))
            await asyncio.sleep(_GLANCE)
        return True

    async def advance(self, ticks: int) -> None:
        self._go_to(min(self.monitor.tick + ticks, self._end))
        await asyncio.sleep(0)

    def _go_to(self, tick: int) -> None:
        try:
            self._meet(_world_at(self._replay, tick))
        except Diverged as error:
            self._cut_short(error)
            self._meet(self._replay.seek(self._end))

    def _cut_short(self, error: Diverged) -> None:
        """From now on the recording ends where the replay last agreed with it."""
        before, end = self._end, max(error.agreed or 0, self.first)
        self.last = self._end = min(before, end)
        self._stops = [tick for tick in self._stops if tick <= self._end]
        self.playing &= self.monitor.tick < self._end
        self.seek(self.heading)
        if self.failure is None or end < before:
            self.failure = error
            error.add_note(f"The inspector shows it up to tick {self._end:,}, where the two last agreed.")
            self.on_failure(error)

    async def scout(self, count: Callable[[Monitor], object]) -> bool:
        ends = perf_counter() + _SHIFT
        while self._stops and self._target is None and (began := perf_counter()) < ends:
            wanted = self._stops[0] - self._scouted
            self._scouted += min(wanted, self._scouts_stretch.ticks)
            try:
                world = _world_at(self._scout, self._scouted)
            except Diverged as error:
                self._cut_short(error)
                break
            except Exception:  # the page hears of it from the other replay, if it goes there
                self._stops.clear()
                break
            self._agreed = max(self._agreed, self._scout.checked or 0)
            self._scouts_stretch.adapt(wanted, perf_counter() - began)
            if self._scouted == self._stops[0]:
                del self._stops[0]
                count(monitor_of(world))
            await asyncio.sleep(0)
        return bool(self._stops)


def _world_at(replay: Replay, tick: int) -> World:
    """As `fsm-actors replay --to` shows it: a scenario's events of that tick, and its first mail, are handled."""
    world = replay.seek(tick)
    if isinstance(replay, ScenarioReplay) and tick != replay.last:
        replay.conclude()
    return world
