"""Counting a small world by its own clock, so that its graphs are whole however fast it runs.

A large world is counted only when a page asks, within the inspector's budget, and its graphs show the gaps.
"""

from __future__ import annotations

import asyncio
from typing import Final

from fsm_actors.engine.clock import SLACK
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.budget import finish
from fsm_actors.views.inspector.counts import History

ACTORS = 2000  # in a world that counts as small
_MEMBERS: Final = 100  # of a swarm, which cost as much to count as one actor
_PATIENCE: Final = 5.0  # real seconds for which it goes on after a page last asked


class Sampling:
    """A `Sampler` of a world, for as long as a page keeps asking."""

    def __init__(self, monitor: Monitor, history: History) -> None:
        self._monitor, self._history = monitor, history
        self._lease: asyncio.TimerHandle | None = None
        self._tick = self.due = 0

    def keep_on(self) -> None:
        if self._lease is None:
            self._aim(self._monitor.tick)
            self._monitor.samplers.append(self)
        else:
            self._lease.cancel()
        self._lease = asyncio.get_running_loop().call_later(_PATIENCE, self.stop)

    def stop(self) -> None:
        if self._lease is not None:
            self._lease.cancel()
            self._lease = None
            self._monitor.samplers.remove(self)

    def sample_before(self, time: int) -> None:
        monitor, counts, small = self._monitor, None, self._is_small()
        while small and self.due < time - SLACK:
            if counts is None or (monitor.exact and monitor.swarms):  # only an exact swarm moves by itself
                counts = monitor.read_at(self.due, lambda: finish(self._history.count(monitor)))
            self._history.keep(self._tick, counts)
            self._aim(self._history.tick_after(self._tick))
        if not small:
            self._aim(self._history.tick_after(monitor.tick_at(time)))

    def _is_small(self) -> bool:
        actors = self._monitor.actors
        members = sum(len(swarm_in(actors[name].ref)) for name in self._monitor.swarms if name in actors)
        return len(actors) + members // _MEMBERS <= ACTORS

    def _aim(self, tick: int) -> None:
        self._tick, self.due = tick, self._monitor.time_of(tick)

    def note_clock_set(self) -> None:
        self._aim(self._monitor.tick)

    def note_spawn(self, actor: Actor) -> None:
        pass

    def note_closing(self) -> None:
        pass
