"""The actors that have ended. A world forgets them, so the inspector keeps the latest ones for the page to open."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, NamedTuple

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import monitor_of
from fsm_actors.chart.model import Node
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.previews import label


class End(NamedTuple):
    ref: ActorRef[Any]
    time: int

    @property
    def actor(self) -> Actor:
        return actor_of(self.ref)

    def is_past_in(self, monitor: Monitor) -> bool:
        """Whether it has happened in that world, which may be another replay or may have been rewound since."""
        number, namesake = self.actor.number, monitor.actors.get(self.actor.name)
        return number < monitor.spawned and (namesake is None or namesake.number != number)


class EndedActors(Observer):
    def __init__(self, most: int) -> None:
        self.by_number = OrderedDict[int, End]()
        self._most = most

    def on_stop(self, ref: ActorRef[Any]) -> None:
        if ref.reason != "shutdown":
            actor = actor_of(ref)
            self.by_number[actor.number] = End(ref, actor.clock.now)
            self.by_number.move_to_end(actor.number)
            if len(self.by_number) > self._most:
                self.by_number.popitem(last=False)

    def keep_past(self, monitor: Monitor) -> None:
        """After a jump in time, it forgets the ends that were undone, and those that would keep an old world alive."""
        for number, end in list(self.by_number.items()):
            if monitor_of(end.ref).world is not monitor.world or not end.is_past_in(monitor):
                del self.by_number[number]


def has_failed(actor: Actor) -> bool:
    return actor.ending is not None and actor.ending.reason == "error"


def how_it_ended(actor: Actor) -> str:
    if has_failed(actor):
        return "failed"
    if actor.outcome:
        return label(f"finished in {actor.outcome}")
    return "stopped with its parent" if actor.ending and actor.ending.reason == "parent" else "stopped"


def final_states(actor: Actor) -> list[Node]:
    """The state in which an actor has finished, if it has. Of a parallel chart, it is one region's final state."""
    return [
        node
        for node in (actor.program.model.nodes if actor.outcome else ())
        if node.final and node.name == actor.outcome and all(outer.parallel for outer in node.lineage[:-2])
    ][:1]
