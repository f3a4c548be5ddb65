"""Resuming under a scenario that has been edited since it was recorded.

The past cannot change. So the actors and resources stay those with which the run began, and each version of the
scenario supplies only the events of the time in which it was in force. A recording keeps the earlier versions that
this takes, so that a replay sends the same events.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fsm_actors.engine.clock import SLACK, flicks
from fsm_actors.errors import ChartError, FsmWarning, UsageError, warn
from fsm_actors.scenario import Scenario
from fsm_actors.scenario.model import Entry, ScheduledEvent
from fsm_actors.scenario.params import filled
from fsm_actors.scenario.reading import load_scenario_sources
from fsm_actors.space.shapes import Grid


class Version(NamedTuple):
    """A scenario's files other than its Python, and the world time up to which they were in force."""

    sources: dict[str, bytes]
    end: int


@dataclass(frozen=True, eq=False)
class EditedScenario(Scenario):
    """A scenario with the actors and the past events of its `earlier` versions."""

    earlier: Sequence[Version] = field(default=(), repr=False)


def files_of(scenario: Scenario) -> dict[str, bytes]:
    return {key: content for key, content in scenario.sources.items() if not key.lower().endswith(".py")}


def continued(scenario: Scenario, earlier: Sequence[Version]) -> Scenario:
    """The scenario as a replay needs it."""
    return _joined(scenario, earlier, [_read(version, scenario) for version in earlier]) if earlier else scenario


def reconciled(scenario: Scenario, earlier: Sequence[Version], latest: Version, recording: str) -> Scenario:
    """The scenario as a resume needs it. Warns of each edit that comes too late, and refuses another kind of world."""
    if not earlier and latest.sources == files_of(scenario):
        return scenario
    versions = [*earlier, latest]
    try:
        olds = [_read(version, scenario) for version in versions]
    except (ChartError, UsageError) as error:
        warn(
            f"the files of {scenario.path} have been edited, and those in {recording} no longer load for a comparison "
            f"({str(error).splitlines()[0]:.200}); edits to the actors, the resources and past events have no effect, "
            "so start a new run if you made any"
        )
        return scenario
    for key in ("rate", "timing", "activation", "space"):
        if _setting(olds[0], key) != _setting(scenario, key):
            raise UsageError(
                f"{scenario.path} has another `{key}` than {recording} was recorded with; "
                "change it back, or start a new run"
            )
    joined = _joined(scenario, versions, olds)
    late = list(_late_edits(olds[0], scenario, _between(joined, 0, latest.end), latest.end))
    if late:
        more = f"; and {len(late) - 5:,} more" if late[5:] else ""
        warn(
            f"{scenario.path} has edits that come too late for {recording}, which goes on without them: "
            f"{'; '.join(late[:5])}{more}. To apply them, start a new run"
        )
    before = olds[-1].params
    if params := [name for name, value in scenario.params.items() if repr(before.get(name, value)) != repr(value)]:
        warn(
            f"{scenario.path} has other values than {recording} for the params {', '.join(map(repr, params))}; they "
            "reach only later events and the hooks that `setup` adds. To apply them throughout, start a new run"
        )
    if earlier and latest.sources == files_of(scenario):  # it stays in force, so the recording needs no further copy
        return _joined(scenario, earlier, olds[:-1])
    return joined if late or params or earlier else scenario


def _read(version: Version, present: Scenario) -> Scenario:
    """Reads an earlier version with the present Python, whose `setup` may take other params by now."""
    code = {key: content for key, content in present.sources.items() if key.lower().endswith(".py")}
    bindings = {**present.bindings, "setup": lambda *_, **__: None}
    with warnings.catch_warnings(action="ignore", category=FsmWarning):  # they were given when it ran
        return load_scenario_sources(version.sources | code, run_python=lambda _: bindings).vary(sets=present.sets)


def _joined(scenario: Scenario, versions: Sequence[Version], olds: Sequence[Scenario]) -> EditedScenario:
    """Takes each event from the version that was in force. Those at time 0 must fit the actors that are set up."""
    # A reference that `setup` or the results hold survives a restore only if its actor has kept its place in the list.
    set_up = scenario if _order(olds[0]) == _order(scenario) else olds[0]
    entries = scenario.entries if set_up is scenario else _with_present_charts(set_up, scenario)
    events, start = _between(set_up, None, 0), 0
    for version, old in zip(versions, olds, strict=True):
        events, start = events + _between(old, start, version.end), version.end
    events += _between(scenario, start, None)
    return EditedScenario(**vars(replace(scenario, entries=entries, events=events)), earlier=versions)


def _order(scenario: Scenario) -> list[tuple[str, bool]]:
    return [(name, entry.swarm) for name, entry in scenario.listed()]


def _with_present_charts(old: Scenario, present: Scenario) -> list[Entry]:
    named = {chart.name: chart for chart in present.files.values()}
    charts: dict[Any, Any] = {
        chart: present.files.get(key) or named.get(chart.name, chart) for key, chart in old.files.items()
    }
    return [
        replace(entry, chart=charts.get(entry.chart, entry.chart), data=filled(entry.data, old.params))
        for entry in old.entries
    ]


def _between(scenario: Scenario, start: int | None, end: int | None) -> list[ScheduledEvent]:
    """The events after `start` and up to `end`, with the params filled in."""
    return [
        event._replace(data=filled(event.data, scenario.params)) if scenario.params and event.data else event
        for event in scenario.events
        if (start is None or flicks(event.at) > start + SLACK) and (end is None or flicks(event.at) <= end + SLACK)
    ]


def _setting(scenario: Scenario, key: str) -> Any:
    if key == "space" and (space := scenario.space) is not None:
        layers = {name: repr(layer.values) for name, layer in space._layers.items()} if isinstance(space, Grid) else {}
        return space._describe(), layers
    return scenario.timing == "exact" if key == "timing" else getattr(scenario, key)


def _late_edits(first: Scenario, new: Scenario, sent: list[ScheduledEvent], end: int) -> Iterator[str]:
    """Describes how `new` differs from a run that began as `first`, and has `sent` these events since time 0."""
    yield from (f"`{key}` is changed" for key in ("seed", "start") if getattr(first, key) != getattr(new, key))
    yield from _differences("the resource", first.resources, new.resources)
    yield from _differences("the actor", _actors(first), _actors(new))
    if (before := _order(first)) != (after := _order(new)) and set(before) == set(after):
        yield "the actors are in another order"
    was, now = _by_time([*_between(first, None, 0), *sent]), _by_time(_between(new, None, end))
    yield from (f"the events at {at:g}s differ" for at in sorted({*was, *now}) if was.get(at) != now.get(at))


def _differences(kind: str, old: Any, new: Any) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield f"{kind} {name!r:.80} is {'new' if name not in old else 'changed' if name in new else 'removed'}"


def _actors(scenario: Scenario) -> dict[str, Any]:
    """How each listed actor starts. Values are compared as text, in which NaN equals itself."""
    found = {}
    for entry in scenario.entries:
        shared, columns = _settings(entry, scenario), entry.table.columns if entry.table else {}
        for row, name in enumerate(entry.names()):
            cells = {column: values if entry.swarm else values[row] for column, values in sorted(columns.items())}
            found[name] = shared, repr(cells)
    return found


def _settings(entry: Entry, scenario: Scenario) -> str:
    data, scatter = filled(entry.data, scenario.params), entry.scatter and (entry.scatter.each, entry.scatter.area)
    swarm = entry.swarm and (entry.count, entry.keep_finished)
    chart = entry.chart and entry.chart.name
    return repr((chart, sorted(data.items()), sorted(entry.options.items()), entry.state, scatter, swarm))


def _by_time(events: list[ScheduledEvent]) -> dict[float, list[str]]:
    found: dict[float, list[str]] = {}
    for event in events:
        found.setdefault(event.at, []).append(repr((event.to, event.action, event.name, sorted(event.data.items()))))
    return found
