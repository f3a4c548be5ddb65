"""A run's actors and measures as plain JSON values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import UsageError
from fsm_actors.persist.readable import readable
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.scenario.model import Scenario
from fsm_actors.tables.entities import resource_figures, swarm_in


def actor(ref: ActorRef[Any]) -> dict[str, Any]:
    """A swarm gives the states that any entity is in, and as its data how many are in each."""
    if (swarm := swarm_in(ref)) is not None:
        counts = {path: int(count) for path, count in swarm.counts().items() if count}
        return {"states": list(counts), "data": {"count": len(swarm), "counts": counts}}
    return {"states": ref.states, "data": readable(ref.data, [actor_of(ref).program.model])}


def of_world(
    world: World, listed: Mapping[str, ActorRef[Any]], measure: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """What `run --json` prints. The `listed` actors are in it even if they have ended."""
    # `measure` comes last, since it may draw random numbers or reset the statistics of a resource.
    digest = world.digest()
    actors = {name: actor(ref) for name, ref in {**listed, **{ref.name: ref for ref in world.actors}}.items()}
    resources = {"resources": resource_figures(world)} if world.resources else {}
    found = {"tick": world.tick, "time": world.now, "digest": digest, "measures": measure(), "actors": actors}
    return found | resources


def measures(scenario: Scenario, world: World) -> dict[str, Any]:
    measure = scenario.bindings.get("measure")
    found = measure(world) if measure else {}
    if not isinstance(found, Mapping):
        raise UsageError(f"measure(world) in {scenario.python} must return a dict, not {found!r:.60}")
    shown: dict[str, Any] = readable(found, map(model_of, scenario.charts))
    return shown
