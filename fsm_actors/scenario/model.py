"""What a scenario says, once it has been read. Nothing here changes, so one scenario serves many runs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final, NamedTuple

from fsm_actors.api.chart import Chart
from fsm_actors.api.context import SpawnOptions
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.handles import spec_of
from fsm_actors.errors import Where
from fsm_actors.space.shapes import Space
from fsm_actors.tables.population import NAME, Population

ACTIONS: Final = ("send", "publish", "hold", "release", "set")


@dataclass(frozen=True, eq=False)
class Scatter:
    """An entry's `scatter`. `area` has the lowest and highest value for those axes that the file bounds."""

    where: Where
    each: bool = False
    area: Mapping[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Entry:
    """One item of `actors`. The values in `data` may be params, which `filled` puts in.

    `chart` is None only for a chart of a Python file that was not run.
    """

    chart: Chart[Any] | None
    name: str
    count: int
    data: dict[str, Any]
    options: SpawnOptions
    swarm: bool
    where: Where
    state: tuple[str, ...] | None = None  # the full paths of where they start
    table: Population | None = field(default=None, repr=False)
    scatter: Scatter | None = None
    keep_finished: bool = True
    compiled: bool = False
    swarm_varies: bool = False  # whether `swarm` is a param

    def names(self) -> Iterable[str]:
        if self.swarm:
            return [self.name]
        given = self.table and self.table.columns.get(NAME)
        numbers = range(self.count)
        return ((given and given[number]) or self.name.replace("{i}", str(number)) for number in numbers)


class ScheduledEvent(NamedTuple):
    """One item of `events`. `action` is one of `ACTIONS`; a publish has no `to`, and a set no `name`."""

    at: float
    to: str
    action: str
    name: str
    data: dict[str, Any]
    file: str
    line: int

    @property
    def where(self) -> Where:
        return Where(self.file, self.line)

    def sets_capacity(self, resources: Container[str]) -> bool:
        """Whether it is for one of these resources, and not for an actor."""
        return self.action == "set" and self.to in resources and self.data.keys() == {"capacity"}


class Change(NamedTuple):
    """A `--set` on actors. `target` is a pattern, a dot and a field; `text` is the value as it was typed."""

    target: str
    text: str


@dataclass(frozen=True, eq=False)
class Scenario:
    """A description of a whole run, as `load_scenario` returns it. Pass it to `Run`, `sweep` or `run_sharded`.

    `sources` has the contents of all its files, its own first, and `files` has its charts. Both are keyed by paths from
    the scenario's folder.
    """

    path: str
    sources: Mapping[str, bytes] = field(repr=False)
    rate: float
    seed: int
    until: float | None
    limits: Mapping[str, Any]
    params: Mapping[str, Any]
    python: str | None
    bindings: Mapping[str, Any] = field(repr=False)
    files: Mapping[str, Chart[Any]] = field(repr=False)
    entries: Sequence[Entry] = field(repr=False)
    events: Sequence[ScheduledEvent] = field(repr=False)  # in order of time, then of writing
    sets: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    timing: str | None = None  # "exact" or "tick", if the file chooses
    start: datetime | None = None
    activation: str = "ordered"
    resources: Mapping[str, int] = field(default_factory=dict)  # the capacity of each
    space: Space | None = None
    # Reads the settings of the file again with the `params` of the scenario that it is given, and checks the result.
    _reread: Callable[[Scenario], Scenario] = field(default=lambda scenario: scenario, repr=False)

    def vary(self, *, seed: int | None = None, until: Duration | None = None, sets: Iterable[str] = ()) -> Scenario:
        """Returns a copy of the scenario with another `seed`, another end `until`, or other values.

        Each item of `sets` is text as for `run --set`: "param=value" or "pattern.field=value". One text needs no list.
        """
        from fsm_actors.scenario.overrides import vary

        return vary(self, seed, until, sets)

    @property
    def overrides(self) -> dict[str, Any]:
        """The arguments of `vary` that make this scenario from its `sources`, as plain JSON values."""
        return {"seed": self.seed, "until": self.until, "sets": list(self.sets)}

    @property
    def charts(self) -> list[Chart[Any]]:
        """The charts of its actors, and those that its Python file names."""
        bound = [value for value in self.bindings.values() if isinstance(value, Chart)]
        listed = [entry.chart for entry in self.entries if entry.chart is not None]
        return list({id(spec_of(chart)): chart for chart in (*listed, *bound)}.values())

    def listed(self) -> Iterator[tuple[str, Entry]]:
        """The name of each listed actor, in spawn order."""
        return ((name, entry) for entry in self.entries for name in entry.names())
