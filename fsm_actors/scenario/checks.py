"""What must hold between the parts of a scenario, so that a mistake shows before the run and not in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import DataError, Where, suggest, warn
from fsm_actors.runtime.core.options import Restart
from fsm_actors.scenario.model import Entry, Scenario, ScheduledEvent
from fsm_actors.scenario.params import filled, is_param
from fsm_actors.tables.patterns import is_pattern, matcher

_MOST_TEXTS: Final = 100  # that are compared with the names of the params, which is slow


def check_actors(scenario: Scenario, reader: Reader) -> bool:
    """Checks counts, data and names. Returns False if the names cannot be listed."""
    total, before = 0, len(reader.faults)
    for entry in scenario.entries:
        if entry.swarm and entry.count > limits.SWARM_SIZE:
            reader.fault(entry.where, f"a swarm has at most {limits.SWARM_SIZE:,} entities; lower `count`")
        elif total <= limits.ACTORS < (total := total + (1 if entry.swarm else entry.count)):
            reader.fault(entry.where, f"a world holds at most {limits.ACTORS:,} actors; for more use `swarm: true`")
    if len(reader.faults) > before:
        return False
    seen: dict[str, Entry] = {}
    for entry in scenario.entries:
        with reader.checking(entry.where):
            check_data(entry, filled(entry.data, scenario.params), entry.count)
        for name in entry.names() if len(scenario.entries) > 1 or entry.table else ():
            if first := seen.get(name):
                place = "in its table" if first is entry else f"on line {first.where.line}"
                reader.fault(entry.where, f"{name!r:.80} is {place} too; give it another `name`")
                break
            seen[name] = entry
    return True


def check_capacity(units: Any, where: Where, reader: Reader) -> None:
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
    for event in scenario.events:
        if event.sets_capacity(scenario.resources):
            check_capacity(filled(event.data["capacity"], scenario.params), event.where, reader)
            continue
        if event.to and event.to not in reached:
            names = filter(matcher(event.to), listed) if is_pattern(event.to) else listed.keys() & [event.to]
            reached[event.to] = list({id(listed[name]): listed[name] for name in names}.values())
            if (
                not reached[event.to]
                and event.to in scenario.resources
                and (scenario.python is None or event.action == "set")
            ):
                reader.fault(event.where, f"{event.to!r:.80} is a resource, which takes only `set: {{capacity: N}}`")
            elif not reached[event.to] and scenario.python is None and not _is_left_out(scenario, event.to):
                reader.fault(event.where, no_actor(event.to, scenario))
        if event.action == "set":
            try:
                for entry in reached[event.to]:
                    check_data(entry, filled(event.data, scenario.params), entry.count)
            except DataError as error:
                reader.fault(event.where, str(error))


def warn_of_unused_backoff(scenario: Scenario) -> None:
    for entry in scenario.entries:
        policy = entry.options.get("on_error")
        if isinstance(policy, Restart) and not policy.backoff and policy.max_backoff != Restart().max_backoff:
            warn(f"{entry.where}: `max_backoff` has no effect without a `backoff`; add one, or remove it")


def warn_of_params_as_text(scenario: Scenario) -> None:
    """Warns of each `$name` that stays text although a param seems to be meant. Such a scenario still runs."""
    if not (params := scenario.params):
        return
    names: dict[str, Where] = {}
    values: dict[str, Where] = {}
    users: Iterable[Entry | ScheduledEvent] = chain(scenario.entries, scenario.events)
    for user in users:
        if "$" in user.name:
            names.setdefault(user.name, user.where)
        for text in _dollar_texts(user.data.values()):
            values.setdefault(text, user.where)
    for name, where in names.items():
        if used := next((word for word in re.findall(r"\$(\w+)", name) if word in params), None):
            warn(f"{where}: a name takes no param, so ${used} stays as it is written in {name!r:.80}")
    for text, where in islice(values.items(), _MOST_TEXTS):
        if text[1:].isidentifier() and text[1:] not in params and "did you mean" in (hint := suggest(text[1:], params)):
            warn(f"{where}: there is no param {text[1:]!r:.80}, so {text!r:.80} is taken as text{hint}")


def _dollar_texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _dollar_texts(value.values() if isinstance(value, dict) else value)
        elif is_param(value):
            yield value


def is_listed(scenario: Scenario, address: str) -> bool:
    """Whether an address is for actors of the scenario's list, even if there are none of them in this run."""
    matches = matcher(address)
    return any(name == address or matches(name) for name, _ in scenario.listed()) or _is_left_out(scenario, address)


def _is_left_out(scenario: Scenario, address: str) -> bool:
    """Whether a pattern is for an entry whose count is 0 in this run."""
    empty = (entry.name.replace("{i}", "0") for entry in scenario.entries if not entry.count)
    return is_pattern(address) and any(map(matcher(address), empty))


def no_actor(address: str, scenario: Scenario) -> str:
    if is_pattern(address):
        patterns = (entry.name.replace("{i}", "*") for entry in scenario.entries)
        fitting = (one for one in patterns if any(map(matcher(one), (name for name, _ in scenario.listed()))))
        return f"no actor's name matches {address!r:.80}{suggest(address, fitting)}"
    names = chain(scenario.resources, (name for name, _ in scenario.listed()))
    return f"no actor is called {address!r:.80}{suggest(address, (name for name in names if name != address))}"
