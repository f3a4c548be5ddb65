"""A run's actors and measures as plain JSON values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsm_actors.errors import UsageError
from fsm_actors.runtime.refs import ActorRef
from fsm_actors.runtime.world import World
from fsm_actors.scenario.model import Scenario


def readable(value: Any, label: str) -> Any:
    import dataclasses

    if dataclasses.is_dataclass(value):
        return {field.name: readable(getattr(value, field.name), label) for field in dataclasses.fields(value)}
    return value.name if isinstance(value, ActorRef) else value


def actor(ref: ActorRef[Any]) -> dict[str, Any]:
    return {"states": ref.states, "data": readable(ref.data, ref.name)}


def measures(scenario: Scenario, world: World) -> dict[str, Any]:
    measure = scenario.bindings.get("measure")
    found = measure(world) if measure else {}
    if not isinstance(found, Mapping):
        raise UsageError(f"measure(world) must return a dict of names and values, not {found!r:.60}")
    return {str(name): readable(value, f"the measure {name!r}") for name, value in found.items()}
