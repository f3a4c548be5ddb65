"""The actors that pages have chosen, and their latest steps.

Only these run the traced program, and only while a page keeps asking about them. With none, the world has no
observer of ours.
"""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Final

from fsm_actors.api.observer import Observer
from fsm_actors.engine.observers import Step
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.controls import Controls

PATIENCE = 3.0  # real seconds for which an actor stays traced after a page last asked
STEPS: Final = 40
_ACTORS: Final = 8


@dataclass(slots=True)
class Entry:
    """A step, an event that nothing took, or an error. `times` counts it and the like ones just before."""

    time: int
    kind: str
    what: Any
    times: int = 1


@dataclass(slots=True)
class Trail:
    actor: Actor
    monitor: Monitor  # of the actor's world, which a replay may have left behind
    entries: deque[Entry] = field(default_factory=lambda: deque(maxlen=STEPS))
    lease: asyncio.TimerHandle | None = None


class Following(Observer):
    traces_all = False

    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._trails: dict[int, Trail] = {}  # by spawn order, the latest asked for last
        self._traced: dict[str, Trail] = {}
        self._leave: Callable[[], None] | None = None

    def find(self, order: int) -> Actor | None:
        """The actor that was spawned as number `order`, if it lives or has been followed."""
        if order in self._trails:
            return self._trails[order].actor
        actors = list(self._controls.monitor.actors.values())
        place = bisect_left(actors, order, key=attrgetter("number"))
        return actors[place] if place < len(actors) and actors[place].number == order else None

    def follow(self, actor: Actor) -> Trail:
        known = self._trails.pop(actor.number, None)
        trail = self._trails[actor.number] = known or Trail(actor, self._controls.monitor)
        if len(self._trails) > _ACTORS:
            self._release(self._trails.pop(next(iter(self._trails))))
        if not actor.alive:
            self._release(trail)
            return trail
        if (namesake := self._traced.get(actor.name, trail)) is not trail:
            self._release(namesake)
        if trail.lease is not None:
            trail.lease.cancel()
        trail.lease = asyncio.get_running_loop().call_later(PATIENCE, self._release, trail)
        self._traced[actor.name] = trail
        self._leave = self._leave or self._controls.world.observe(self)
        trail.monitor.trace(actor)
        return trail

    def forget(self) -> None:
        while self._trails:
            self._release(self._trails.popitem()[1])

    def carry_over(self) -> None:
        """Follows the same actors in the world that has taken the old one's place. It needs no event loop."""
        trails, self._trails = self._trails, {}
        for order, trail in trails.items():
            if trail.lease is not None and (actor := self.find(order)) and actor.name == trail.actor.name:
                self._trails[order], trail.actor, trail.monitor = trail, actor, self._controls.monitor
                trail.entries.clear()
                trail.monitor.trace(actor)
            else:
                self._release(trail)
        self._leave = self._controls.world.observe(self) if self._traced else None

    def _release(self, trail: Trail) -> None:
        if trail.lease is None:
            return
        trail.lease.cancel()
        trail.lease = None
        del self._traced[trail.actor.name]
        if not self._traced and self._leave is not None:
            self._leave()
            self._leave = None
        trail.monitor.untrace(trail.actor)

    def on_step(self, step: Step) -> None:
        self._note(step.actor, "step", step)

    def on_unhandled(self, actor: str, event: Any) -> None:
        self._note(actor, "unhandled", event)

    def on_error(self, actor: str, error: BaseException) -> None:
        self._note(actor, "error", error)

    def _note(self, name: str, kind: str, what: Any) -> None:
        trail = self._traced.get(name)
        if trail is None or trail.monitor.actors.get(name) is not trail.actor:
            return
        entry, entries = Entry(trail.monitor.now, kind, what), trail.entries
        if entries and _gist(entries[-1]) == _gist(entry):
            entry.times += entries.pop().times
        entries.append(entry)


def _gist(entry: Entry) -> object:
    """What makes two entries the same but for their time and their events' fields."""
    what = entry.what
    if entry.kind == "step":
        return [rule[:4] for rule in what.rules], what.exited, what.paused, what.entered, what.resumed
    return entry.kind, type(what), getattr(what, "type", None)
