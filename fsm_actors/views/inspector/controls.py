"""Pause, step, speed and seek, for each kind of world.

A live world has a clock of its own, which is turned up and down, and put back when the inspector leaves.
A headless world and a recording have none: a task moves them in short stretches to keep up with the wall clock.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Final

from anyio import CancelScope

from fsm_actors.api.world import World, monitor_of
from fsm_actors.engine import logs
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor

if TYPE_CHECKING:
    from fsm_actors.chart.model import Model
    from fsm_actors.views.inspector.ended import End
    from fsm_actors.views.inspector.life import Life

_STRETCH: Final = 0.03  # real seconds for which a world is run before a pause can take effect
_LONGEST_STRETCH: Final = 1 << 16  # ticks
_BEHIND: Final = 0.25  # real seconds that are made up after a stall


class Stretch:
    """How many ticks to run in one go. It is adapted so that they take about `_STRETCH` seconds."""

    ticks = 1

    def adapt(self, wanted: int, took: float) -> None:
        if took > _STRETCH:
            self.ticks = max(self.ticks // 2, 1)
        elif wanted > self.ticks:
            self.ticks = min(2 * self.ticks, _LONGEST_STRETCH)


class Controls:
    kind = ""
    fastest = inf

    def __init__(self, world: World) -> None:
        self.world, self.monitor = world, monitor_of(world)
        self.playing = False
        self.speed = 1.0
        self.first = self.monitor.tick
        self.last: int | None = None  # the tick at which it pauses by itself
        self.plays_when_seen = False  # whether to play once a page opens, so that the user misses nothing
        self.failure: Exception | None = None
        self.on_failure: Callable[[Exception], object] = _log
        self.on_new_world: Callable[[], object] = lambda: None  # a replay has put another in this one's place
        self.tracers: list[Callable[[Actor], bool]] = []  # each tells whether a part of the inspector needs its steps
        self.recorded_ends: Mapping[int, End] = {}  # by actor, the ends that have been found in a recording
        self.charts: list[Model] = []  # those of a scenario, which may have no actors yet
        self.may_be_interrupted = False
        self.jumping = False  # whether the steps that are taken are only those on the way to another time

    @property
    def moving(self) -> bool:
        """Whether time that the inspector takes is taken from the world."""
        return True

    @property
    def driven(self) -> bool:
        """Whether the program is running a world that the page takes for paused."""
        return False

    @property
    def checked(self) -> bool:
        """Whether what is shown is known to have happened. A replay under other code shows what did not."""
        return True

    @property
    def closed(self) -> bool:
        return self.monitor.closed

    @property
    def trouble(self) -> BaseException | None:
        """The error to show."""
        return self.failure

    @property
    def ended(self) -> bool:
        return self.monitor.tick == self.last

    @property
    def heading(self) -> int:
        """The tick that it is at, or that a step or a seek is taking it to."""
        return self.monitor.tick

    def open(self) -> None:
        if self.monitor.closed:
            raise UsageError("this world is closed; inspect it inside its `async with` block, or before `close()`")

    async def close(self) -> None:
        raise NotImplementedError

    def play(self, playing: bool, speed: float) -> None:
        raise NotImplementedError

    def step(self, ticks: int) -> None:
        """Pauses, and makes so many ticks; with 0, delivers the mail."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """From within a tick: pauses at its end."""
        self.play(False, self.speed)

    def retrace(self, actor: Actor, monitor: Monitor) -> None:
        if any(needs(actor) for needs in self.tracers):
            monitor.trace(actor)
        else:
            monitor.untrace(actor)

    def seek(self, tick: int) -> None:
        raise UsageError("only a recording can go back and forth; make one with `fsm-actors run --record FILE`")

    def deliver(self) -> None:
        """Sees to it that an event which the page has just sent is handled."""

    def life_of(self, number: int) -> Life:
        raise UsageError("only a recording has an actor's whole life; make one with `fsm-actors run --record FILE`")

    async def scan(self, count: Callable[[Monitor], object]) -> bool:
        """Plays some more of a recording in the background, and calls `count` on the way. True if more is left."""
        return False


class LiveControls(Controls):
    kind = "live"
    fastest = 100

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._steering = self.monitor.steering
        self._own_speed = speed = self._steering.speed
        self.playing, self.speed = speed > 0, speed or 1.0

    def open(self) -> None:
        super().open()
        if not self.monitor.opened:
            raise UsageError("a live world must be running first: `async with World() as world, inspect(world) as url`")

    async def close(self) -> None:
        if self._steering.speed != self._own_speed:
            self._steering.set_speed(self._own_speed)

    def play(self, playing: bool, speed: float) -> None:
        self.playing, self.speed = playing, speed
        self._steering.set_speed(speed if playing else 0)

    def step(self, ticks: int) -> None:
        if self.playing:
            self.play(False, self.speed)
        for _ in range(ticks):
            self._steering.add_tick()


class HeadlessControls(Controls):
    kind = "headless"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._target: int | None = None  # where a step or a seek is going
        self._stretch = Stretch()
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._interrupted = False
        self._stopped_at = -1
        self._said_stop = -inf  # the tick of the latest `world.stop()`, whether that paused it or not

    @property
    def busy(self) -> bool:
        return self.playing or self._target is not None

    @property
    def moving(self) -> bool:
        return self.playing or self.monitor.awaited

    @property
    def driven(self) -> bool:
        return self.monitor.awaited and not self.busy

    @property
    def ended(self) -> bool:
        return super().ended or self.monitor.tick == self._stopped_at

    @property
    def heading(self) -> int:
        return self.monitor.tick if self._target is None else self._target

    def open(self) -> None:
        super().open()
        self._task = asyncio.create_task(self._pace())

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            with CancelScope(shield=True):
                await asyncio.wait([self._task])

    def play(self, playing: bool, speed: float) -> None:
        self.playing, self.speed, self._target = playing, speed, None
        self._wake.set()

    def step(self, ticks: int) -> None:
        self.playing = False
        self.aim(self.heading + ticks)

    def interrupt(self) -> None:
        super().interrupt()
        self._interrupted = True

    def deliver(self) -> None:
        self.aim(self.heading)

    def aim(self, tick: int) -> None:
        self._target = tick
        self._wake.set()

    async def approach(self, tick: int) -> bool:
        """Takes the world some of the way to `tick`, and tells whether it is there."""
        await self._stretch_towards(tick)
        return self.monitor.tick >= tick or self.closed

    async def advance(self, ticks: int) -> None:
        monitor = self.monitor
        if ticks:
            await monitor.steering.run_to(monitor.time_of(monitor.tick + ticks), lambda: self._interrupted)
        else:
            await self.world.run(ticks=0)
        if self.world.stopped:
            self._note_stop()

    def _note_stop(self) -> None:
        """A world that is over may go on saying so, and stops that follow each other within a second count as one."""
        before, self._said_stop = self._said_stop, self.monitor.tick
        if not 0 <= self._said_stop - before <= max(self.world.rate, 1):
            self.playing, self._target, self._stopped_at = False, None, self.monitor.tick

    async def _stretch_towards(self, tick: int) -> None:
        began, wanted = perf_counter(), max(tick - self.monitor.tick, 0)
        self._interrupted = False
        await self.advance(min(wanted, self._stretch.ticks))
        self._stretch.adapt(wanted, perf_counter() - began)

    async def _pace(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            try:
                while (target := self._target) is not None:
                    # If it is aimed again meanwhile, even at the same tick, there may be new mail to deliver.
                    self._wake.clear()
                    if await self.approach(target) and not self._wake.is_set():
                        self._target = None
                await self._keep_up()
            except Exception as error:
                self.playing, self._target = False, None
                if not self.closed:
                    self.failure = error
                    self.on_failure(error)
            self.playing &= not self.closed

    async def _keep_up(self) -> None:
        """Plays until something else is asked for."""
        rate, owed, looked = self.world.rate * self.speed, 0.0, perf_counter()
        while self.playing and not self._wake.is_set() and not self.closed:
            now, tick = perf_counter(), self.monitor.tick
            owed = _LONGEST_STRETCH if rate == inf else min(owed + (now - looked) * rate, _BEHIND * rate + 1)
            looked = now
            if owed < 1:
                await asyncio.sleep(min((1 - owed) / rate, _STRETCH))
                continue
            end = self.last if self.last is not None and tick < self.last else inf
            await self._stretch_towards(int(min(tick + owed, end)))
            owed -= self.monitor.tick - tick
            if self.monitor.tick >= end:
                self.playing = False


def controls_for(world: World) -> Controls:
    if not isinstance(world, World):
        raise UsageError(f"the inspector shows a World, not a {type(world).__name__}; spawn the chart in one")
    return HeadlessControls(world) if monitor_of(world).headless else LiveControls(world)


def _log(error: Exception) -> None:
    logs.report("error", "the world failed while the inspector ran it", exc_info=error)
