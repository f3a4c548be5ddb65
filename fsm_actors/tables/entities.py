"""What tables read of a world: its actors, the entities of its swarms, and its resources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Final

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.runtime.core.actor import Address, actor_of
from fsm_actors.runtime.monitor import Monitor

USE: Final = ("capacity", "in_use", "waiting", "granted", "abandoned")
AVERAGES: Final = ("mean_wait", "mean_waiting", "utilisation")


def swarm_in(ref: Address[Any]) -> Any:
    """The `Swarm` that an actor stands for, or None."""
    return ref.data.swarm if type(ref.data).__module__ == "fsm_actors.swarm.hosting" else None


def model_in(ref: Address[Any]) -> Model:
    """The chart of an actor, or of the swarm that it stands for."""
    swarm = swarm_in(ref)
    return actor_of(ref).program.model if swarm is None else model_of(swarm.chart)


def resource_figures(world: Any) -> dict[str, dict[str, float]]:
    """By the name of each resource, its present use and its statistics."""
    return {name: {key: getattr(one, key) for key in (*USE, *AVERAGES)} for name, one in world.resources.items()}


def counts_of(monitor: Monitor, kept: Iterable[Address[Any]] = ()) -> Counter[str]:
    """How many are in each leaf state. The `kept` actors and swarms' entities stay counted once they have finished."""
    counts: Counter[str] = monitor.world.counts()
    counts.update(actor.outcome for actor in map(actor_of, kept) if actor.outcome and not actor.alive)
    for name in monitor.swarms:
        counts.update(swarms.outcomes(swarm_in(monitor.actors[name].ref), False))
    return counts
