"""Whom the states with `sense` have in sight, and the events that tell them of a change.

The events are handed over one by one when the turn has ended, so a crowd does not count as a loop of raised events.
Those of a visit that has ended meanwhile are dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from fsm_actors import limits
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Action, Node
from fsm_actors.chart.sense import LOST, SEEN
from fsm_actors.errors import DataError
from fsm_actors.json_checks import expect
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.space.members import Sighting

InSight: TypeAlias = dict[Any, None]  # references, in the order of `nearby`


class Sight(Part):
    """For each visit of a state with `sense`, this keeps whom it saw last. All but the last visit are paused."""

    def __init__(self, status: Status) -> None:
        self.news: dict[Actor, list[tuple[Action, InSight, str, Any]]] = {}
        self._status = status
        self._visits: dict[Actor, dict[str, list[InSight]]] = {}  # by the path of the state
        self._total = 0

    def _visits_of(self, actor: Actor, action: Action) -> list[InSight]:
        return self._visits.setdefault(actor, {}).setdefault(action.node.path, [])

    def latest(self, actor: Actor, path: str) -> InSight:
        visits = self._visits.get(actor, {}).get(path)
        return visits[-1] if visits else {}

    def seeing(self, actor: Actor) -> list[str]:
        """The paths of the states that have anyone in sight."""
        return [path for path, visits in self._visits.get(actor, {}).items() if any(visits)]

    def begin(self, actor: Actor) -> None:
        self._visits_of(actor, actor.running_action).append({})

    def end(self, actor: Actor) -> None:
        if visits := self._visits_of(actor, actor.running_action):
            self._total -= len(visits.pop())

    def look(self, actor: Actor, others: Iterable[Sighting]) -> None:
        action = actor.running_action
        if not (visits := self._visits_of(actor, action)):  # a reload has given the state its `sense`
            visits.append({})
        before, now = visits[-1], {other.ref: None for other in others}
        if before.keys() == now.keys():
            return
        if self._total + len(now) - len(before) > limits.SENSED:
            raise DataError(
                f"the actor {actor.name!r} cannot `sense`: the world's actors would have more than {limits.SENSED:,} "
                "others in sight; use a smaller radius, or `nearby`"
            )
        news = self.news.setdefault(actor, [])
        news += [(action, before, LOST, other) for other in before if other not in now]
        news += [(action, before, SEEN, other) for other in now if other not in before]
        self._total += len(now) - len(before)
        before.clear()
        before.update(now)

    def tell(self, actor: Actor) -> None:
        for action, visit, name, other in self.news.pop(actor, ()):
            if actor.alive and any(one is visit for one in self._visits_of(actor, action)):
                self._status.counters.mail += 1  # as a round does for each message that it hands over
                actor.receive((*action.part.outgoing(name, Event(name, other=other)), None, None))
                actor.sender = None

    def follow(self, actor: Actor, find: Callable[[str], Node | None]) -> None:
        """Fits what an actor has in sight to its changed chart. `find` gives the state that an old path has become."""
        if old := self._visits.get(actor):
            self.forget(actor)
            kept = {node.path: visits for path, visits in old.items() if (node := find(path)) and node.sense}
            self._visits[actor] = kept
            self._total += sum(len(visit) for visits in kept.values() for visit in visits)

    def forget(self, actor: Actor) -> None:
        self.news.pop(actor, None)
        if actor in self._visits:
            self._total -= sum(len(visit) for visits in self._visits.pop(actor).values() for visit in visits)

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        states = sorted(self._visits.get(actor, {}).items())
        if sight := {
            path: [list(map(writer.value, visit)) for visit in visits] for path, visits in states if any(visits)
        }:
            saved["sight"] = sight

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        for path, visits in expect(saved.get("sight", {}), dict).items():
            loaded: list[InSight] = [dict.fromkeys(map(reader.value, visit)) for visit in visits]
            self._visits.setdefault(actor, {})[path] = loaded
            self._total += sum(map(len, loaded))

    def clear(self) -> None:
        self.news, self._visits, self._total = {}, {}, 0
