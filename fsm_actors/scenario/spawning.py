"""Starting the listed actors. A value from `--set` overrides a table, and a table overrides `data`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from fsm_actors.api.chart import Chart
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.chart.handles import model_of
from fsm_actors.engine.randomness import key_for_name
from fsm_actors.errors import ChartError, DataError, UsageError
from fsm_actors.scenario.model import Entry, Scenario
from fsm_actors.scenario.overrides import Changer
from fsm_actors.scenario.params import filled
from fsm_actors.scenario.placing import places_for
from fsm_actors.tables.population import NAME, STATE


def spawn_listed(scenario: Scenario, world: World, changer: Changer) -> Iterator[tuple[str, ActorRef[Any]]]:
    for position, entry in enumerate(scenario.entries):
        try:
            places = places_for(scenario, position, *monitor_of(world).occupancy())
        except DataError as error:
            raise ChartError(str(error), entry.where) from None
        for number, name in enumerate(entry.names()):
            if entry.chart is None:
                raise UsageError("the Python file of this scenario was not run, so its actors cannot start")
            data, changes = filled(entry.data, scenario.params), filled(changer.fields_for(name, entry.chart), {})
            try:
                if entry.swarm:
                    yield name, _swarm(scenario, world, entry, entry.chart, data | places, changes)
                else:
                    data |= {field: values[number] for field, values in places.items()}
                    yield name, _actor(world, entry, entry.chart, name, number, data, changes)
            except DataError as error:
                if getattr(error, "__notes__", None):  # it came out of a hook
                    raise
                raise ChartError(str(error), entry.where) from None


def _actor(
    world: World, entry: Entry, chart: Chart[Any], name: str, row: int, data: dict[str, Any], changes: dict[str, Any]
) -> ActorRef[Any]:
    state, options = entry.state, entry.options
    if entry.table is not None:
        cells = {column: values[row] for column, values in entry.table.columns.items() if values[row] is not None}
        cells.pop(NAME, None)
        state = cells.pop(STATE, state)
        data |= filled(cells, {})
    if state is not None:
        options = {**options, "state": list(state)}
    return world.spawn(chart, name, data | changes or None, **options)


def _swarm(
    scenario: Scenario, world: World, entry: Entry, chart: Chart[Any], data: dict[str, Any], changes: dict[str, Any]
) -> ActorRef[Any]:
    from fsm_actors.swarm import Swarm

    size, state = entry.count, _one_start(entry.state)
    for column, values in entry.table.columns.items() if entry.table else ():
        if column == STATE:
            import numpy as np

            state = np.fromiter((value or entry.state for value in values), object, size)
        else:
            data[column] = _without_gaps(values, _usual(chart, data, column)) if None in values else values
    seed = key_for_name(scenario.seed, entry.name) >> 1
    given: dict[str, Any] = {"timing": world.timing, "keep_finished": entry.keep_finished, "compiled": entry.compiled}
    swarm = Swarm(chart, size, data=data | changes, seed=seed, state=state, **given)
    return swarm.attach(world, entry.name, stage=entry.options.get("stage", 0))


def _one_start(paths: tuple[str, ...] | None) -> Any:
    return paths[0] if paths and len(paths) == 1 else paths


def _usual(chart: Chart[Any], data: Mapping[str, Any], column: str) -> Any:
    """What `data` gives a field, or else its default."""
    if column in data:
        return data[column]
    value: Any = data
    for part in column.split("."):
        if not isinstance(value, Mapping) or part not in value:
            return model_of(chart).schema.defaults([column])[column]
        value = value[part]
    return value


def _without_gaps(values: list[Any], usual: Any) -> list[Any]:
    each = usual if isinstance(usual, list) else [usual] * len(values)
    return [other if value is None else value for value, other in zip(values, each, strict=True)]
