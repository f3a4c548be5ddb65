"""The actors that pages have chosen, and their latest steps.

Only these run the traced program, and only while a page keeps asking about them. So a trail has holes, and it
marks each one.
"""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Final

from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.ended import how_it_ended
from fsm_actors.views.inspector.steps import Narrator, Words

PATIENCE = 3.0  # real seconds for which an actor stays traced after a page last asked
STEPS: Final = 40
_ACTORS: Final = 8


@dataclass(slots=True)
class Entry:
    """A line of a trail. `times` counts it and the equal ones just before, of which the first was at `since`."""

    since: int
    time: int
    words: Words  # written at once, since the event or the chart may change later
    event: Any = None
    times: int = 1

    def repeats(self, other: Entry) -> bool:
        """The words alone do not tell, as they round numbers and cut long values."""
        try:
            return self.words == other.words and bool(self.event is other.event or self.event == other.event)
        except Exception:  # as from arrays
            return False

    def shown(self) -> dict[str, Any]:
        return {**self.words, "since": self.since / SECOND, "time": self.time / SECOND, "times": self.times}


@dataclass(slots=True)
class Trail:
    actor: Actor
    monitor: Monitor  # of the actor's world, which a replay may have left behind
    entries: deque[Entry] = field(default_factory=lambda: deque(maxlen=STEPS))
    lease: asyncio.TimerHandle | None = None
    began: int | None = None  # the time before which it has no entries
    left: tuple[int, int, bool] | None = None  # the world's `progress` when the tracing stopped

    def add(self, entry: Entry) -> None:
        entries = self.entries
        if entries and entry.repeats(entries[-1]):
            earlier = entries.pop()
            entry.since, entry.times = earlier.since, earlier.times + 1
        elif len(entries) == entries.maxlen:
            self.began = entries[1].since
        entries.append(entry)

    def progress(self) -> tuple[int, int, bool]:
        """It stays the same only while nothing can have happened to the actor."""
        return self.monitor.now, self.monitor.delivered, self.actor.alive

    def take_up(self, until: int | None = None) -> None:
        """As the tracing begins or goes on, marks the time in which steps may have been missed."""
        now = self.monitor.now if until is None else until
        if self.began is None:
            self.began = now
        elif self.left is not None and self.left != self.progress():
            self.add(Entry(self.left[0], now, {"kind": "gap", "cause": ""}))
        self.left = None


class Following(Narrator):
    def __init__(self, controls: Controls) -> None:
        super().__init__()
        self._controls = controls
        self._trails: dict[int, Trail] = {}  # by the actor's number, the latest asked for last
        self._traced: dict[str, Trail] = {}
        self._leave: Callable[[], None] | None = None
        controls.tracers.append(lambda actor: self.followed(actor.name) is actor)

    def find(self, number: int) -> Actor | None:
        """The actor with this number, if it lives or has been followed."""
        if number in self._trails:
            return self._trails[number].actor
        actors = list(self._controls.monitor.actors.values())
        place = bisect_left(actors, number, key=attrgetter("number"))
        return actors[place] if place < len(actors) and actors[place].number == number else None

    def follow(self, actor: Actor, ended_at: int | None = None) -> Trail:
        known = self._trails.pop(actor.number, None)
        trail = self._trails[actor.number] = known or Trail(actor, self._controls.monitor)
        if len(self._trails) > _ACTORS:
            self._release(self._trails.pop(next(iter(self._trails))))
        if not actor.alive:
            self._release(trail)
            if trail.left is not None and trail.left[2]:  # it ended while no one looked
                trail.take_up(ended_at)
                if ended_at is not None:
                    trail.add(Entry(ended_at, ended_at, {"kind": "life", "cause": how_it_ended(actor)}))
            return trail
        trail.take_up()
        if (namesake := self._traced.get(actor.name, trail)) is not trail:
            self._release(namesake)
        if trail.lease is not None:
            trail.lease.cancel()
        trail.lease = asyncio.get_running_loop().call_later(PATIENCE, self._release, trail)
        self._traced[actor.name] = trail
        self._leave = self._leave or self._controls.world.observe(self)
        trail.monitor.trace(actor)
        return trail

    def adopt(self, lead_up: Trail, narrator: Narrator) -> None:
        """Follows an actor from the steps that another narrator has noted, unless it knows of earlier ones."""
        actor = lead_up.actor
        is_unbroken, trail = self.followed(actor.name) is actor, self.follow(actor)
        if not is_unbroken or (lead_up.began or 0) < (trail.began or 0):
            trail.entries, trail.began = deque(lead_up.entries, STEPS), lead_up.began
            self.latest[actor.number] = narrator.latest[actor.number]

    def forget(self) -> None:
        while self._trails:
            self._release(self._trails.popitem()[1])

    def carry_over(self) -> None:
        """Follows the same actors afresh, after a jump in time. It needs no event loop."""
        trails, self._trails, monitor = self._trails, {}, self._controls.monitor
        for number, trail in trails.items():
            if trail.lease is not None and (actor := self.find(number)) and actor.name == trail.actor.name:
                self._trails[number], trail.actor, trail.monitor, trail.began = trail, actor, monitor, monitor.now
                trail.entries.clear()
                monitor.trace(actor)
            else:
                self._release(trail)
        if self._leave is not None:
            self._leave()
        self._leave = self._controls.world.observe(self) if self._traced else None

    def _release(self, trail: Trail) -> None:
        if trail.lease is None:
            return
        trail.lease.cancel()
        trail.lease, trail.left = None, trail.progress()
        del self._traced[trail.actor.name]
        self.latest.pop(trail.actor.number, None)
        if not self._traced and self._leave is not None:
            self._leave()
            self._leave = None
        self._controls.retrace(trail.actor, trail.monitor)

    def followed(self, name: str) -> Actor | None:
        trail = self._traced.get(name)
        return trail.actor if trail and trail.monitor.actors.get(name) is trail.actor else None

    def note(self, actor: Actor, words: Words, event: Any = None) -> None:
        if (trail := self._traced.get(actor.name)) and trail.actor is actor:
            trail.add(Entry(trail.monitor.now, trail.monitor.now, words, event))
