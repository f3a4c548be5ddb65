"""What must hold between the parts of a scenario, so that a mistake shows before the run and not in it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

from fsm_actors import limits
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import DataError, Where, suggest
from fsm_actors.scenario.model import Entry, Scenario, filled
from fsm_actors.tables.patterns import is_pattern, matcher


def check_actors(scenario: Scenario, reader: Reader) -> bool:
    """Capacities, counts, data and names. False if the names cannot be listed."""
    total, before = 0, len(reader.faults)
    for name, capacity in scenario.resources.items():
        units = filled(capacity.units, scenario.params)
        if not name:
            reader.fault(capacity.where, "a resource needs a name; give it one")
        else:
            _check_capacity(units, capacity.where, reader)
    for entry in scenario.entries:
        count = filled(entry.count, scenario.params)
        if type(count) is not int or count < 0:
            reader.fault(entry.where, f"`count` takes a whole number from 0 up, and {entry.count} is {count!r:.60}")
        elif entry.swarm and count > limits.SWARM_SIZE:
            reader.fault(entry.where, f"a swarm has at most {limits.SWARM_SIZE:,} entities; lower `count`")
        elif total <= limits.ACTORS < (total := total + (1 if entry.swarm else count)):
            reader.fault(entry.where, f"a world holds at most {limits.ACTORS:,} actors; for more use `swarm: true`")
    if len(reader.faults) > before:
        return False
    seen: dict[str, Entry] = {}
    for entry in scenario.entries:
        with reader.checking(entry.where):
            check_data(entry, filled(entry.data, scenario.params), entry.size(scenario.params))
        for name in entry.names(scenario.params) if len(scenario.entries) > 1 or entry.table else ():
            if first := seen.get(name):
                place = "in its table" if first is entry else f"on line {first.where.line}"
                reader.fault(entry.where, f"{name!r:.80} is {place} too; give it another `name`")
                break
            seen[name] = entry
    return True


def _check_capacity(units: Any, where: Where, reader: Reader) -> None:
    if type(units) is not int or not 0 <= units <= 1e15:
        reader.fault(where, f"`capacity` takes a whole number from 0 to 1e15, not {units!r:.60}")


def check_data(entry: Entry, data: Mapping[str, Any], size: int) -> None:
    """Raises `DataError`. A swarm's field may also take a list, with an item for each entity."""
    if entry.chart is not None:
        model_of(entry.chart).schema.checked(_firsts(data, size) if entry.swarm else data)


def _firsts(data: Mapping[str, Any], size: int) -> dict[str, Any]:
    """The values of a swarm's first entity."""
    values = {}
    for name, value in data.items():
        if isinstance(value, Mapping):
            values[name] = _firsts(value, size)
        elif not isinstance(value, list):
            values[name] = value
        elif len(value) != size:
            raise DataError(f"{name!r} has {len(value):,} values for {size:,} entities; give one for all, or one each")
        elif value:
            values[name] = value[0]
    return values


def check_events(scenario: Scenario, reader: Reader) -> None:
    """Addresses and the fields of `set`. Python may spawn more actors, so with it any address will do."""
    listed = dict(scenario.listed()) if scenario.events else {}
    reached: dict[str, list[Entry]] = {}
    for cue in scenario.events:
        if cue.sets_capacity(scenario.resources):
            _check_capacity(filled(cue.data["capacity"], scenario.params), cue.where, reader)
            continue
        if cue.to and cue.to not in reached:
            names = filter(matcher(cue.to), listed) if is_pattern(cue.to) else listed.keys() & [cue.to]
            reached[cue.to] = list({id(listed[name]): listed[name] for name in names}.values())
            if (
                not reached[cue.to]
                and cue.to in scenario.resources
                and (scenario.python is None or cue.action == "set")
            ):
                reader.fault(cue.where, f"{cue.to!r:.80} is a resource, which takes only `set: {{capacity: N}}`")
            elif not reached[cue.to] and scenario.python is None and not _is_left_out(scenario, cue.to):
                reader.fault(cue.where, no_actor(cue.to, scenario))
        if cue.action == "set":
            try:
                for entry in reached[cue.to]:
                    check_data(entry, filled(cue.data, scenario.params), entry.size(scenario.params))
            except DataError as error:
                reader.fault(cue.where, str(error))


def is_listed(scenario: Scenario, address: str) -> bool:
    """Whether an address is for actors of the scenario's list, even if there are none of them in this run."""
    matches = matcher(address)
    return any(name == address or matches(name) for name, _ in scenario.listed()) or _is_left_out(scenario, address)


def _is_left_out(scenario: Scenario, address: str) -> bool:
    """Whether a pattern is for an entry whose count is 0 in this run."""
    empty = (entry.name.replace("{i}", "0") for entry in scenario.entries if not entry.size(scenario.params))
    return is_pattern(address) and any(map(matcher(address), empty))


def no_actor(address: str, scenario: Scenario) -> str:
    if is_pattern(address):
        patterns = (entry.name.replace("{i}", "*") for entry in scenario.entries)
        fitting = (one for one in patterns if any(map(matcher(one), (name for name, _ in scenario.listed()))))
        return f"no actor's name matches {address!r:.80}{suggest(address, fitting)}"
    names = chain(scenario.resources, (name for name, _ in scenario.listed()))
    return f"no actor is called {address!r:.80}{suggest(address, (name for name in names if name != address))}"
