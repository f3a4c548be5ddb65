"""A run's actors and measures as plain JSON values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import UsageError
from fsm_actors.persist.values import readable
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.scenario.model import Scenario


def swarm_in(ref: ActorRef[Any]) -> Any:
    """The `Swarm` that an actor stands for, or None."""
    return ref.data.swarm if type(ref.data).__module__ == "fsm_actors.swarm.hosting" else None


def finished(swarm: Any) -> Counter[str]:
    """How many of a swarm's entities each final state has ended."""
    import numpy as np

    from fsm_actors.swarm.swarm import state_of

    entities = state_of(swarm)
    counts = np.bincount(entities.outcome[entities.outcome >= 0])
    return Counter({entities.model.nodes[final].name: int(counts[final]) for final in counts.nonzero()[0]})


def actor(ref: ActorRef[Any]) -> dict[str, Any]:
    """A swarm gives the states that any entity is in, and as its data how many are in each."""
    if (swarm := swarm_in(ref)) is not None:
        counts = {path: int(count) for path, count in swarm.counts().items() if count}
        return {"states": list(counts), "data": {"count": len(swarm), "counts": counts}}
    return {"states": ref.states, "data": readable(ref.data, [actor_of(ref).program.model])}


def measures(scenario: Scenario, world: World) -> dict[str, Any]:
    measure = scenario.bindings.get("measure")
    found = measure(world) if measure else {}
    if not isinstance(found, Mapping):
        raise UsageError(f"measure(world) in {scenario.python} must return a dict, not {found!r:.60}")
    shown: dict[str, Any] = readable(found, map(model_of, scenario.charts))
    return shown
