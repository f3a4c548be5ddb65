"""The count in each state, the use of resources, and chosen data fields, over the time of a run.

Collecting only looks: it makes no tick, so it changes neither the digest nor the end of a run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.model import Model
from fsm_actors.engine.clock import SECOND, SLACK, flicks
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.actor import Actor, Address, actor_of
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import counts_of, model_in
from fsm_actors.tables.fields import Probe

_DAY: Final = 86_400
# Each divides the next, so rows that were taken too closely can be thinned.
_PERIODS: Final = (0.001, 0.01, 0.1, 0.5, 1, 5, 10, 60, 300, 600, 3600, _DAY / 4, *(_DAY * 10**n for n in range(9)))
_ROWS: Final = 1000  # at most, unless the user gives the period


class Sample(NamedTuple):
    states: Counter[str]
    values: dict[str, Any]
    tallies: Counter[str]


class Row(NamedTuple):
    time: int
    number: int | None  # which multiple of the period it is; None for the end of the run
    sample: Sample


class Series:
    """Samples a world each `every` seconds from its present time, and at its end, which may be known as `until`.

    The `kept` actors stay counted once they have finished. The leaves of the `models` have a column in any case.
    """

    def __init__(
        self,
        monitor: Monitor,
        probes: list[Probe],
        every: float | None,
        kept: Iterable[Address[Any]],
        models: Iterable[Model],
        until: float | None = None,
    ) -> None:
        self.monitor, self.probes, self.kept, self.models = monitor, probes, list(kept), dict.fromkeys(models)
        self.fixed = every is not None
        shortest = 0.0 if monitor.exact else monitor.tick_length
        if every is None:
            every = next(period for period in _PERIODS if period >= max(shortest, (until or 0) / _ROWS))
        elif every < limits.SHORTEST_PERIOD:
            every = shortest = monitor.tick_length
        if until is not None and until / max(every, shortest) > limits.SAMPLES:
            raise self.too_many()
        self.period = flicks(every) if every > shortest or not self.fixed else None  # None for each tick
        self._taken: list[Row] = []
        self._end: list[Row] | None = None  # the last rows, once sampling has stopped
        self.due: int = self._time_of(self._number_from(monitor.now))
        monitor.samplers.append(self)

    def too_many(self) -> UsageError:
        return UsageError(f"that makes more than {limits.SAMPLES:,} rows; give a longer `every`")

    def _time_of(self, number: int) -> int:
        monitor = self.monitor
        if self.period is None:
            return monitor.time_of(number)
        return number * self.period if monitor.exact else monitor.time_of(monitor.tick_at(number * self.period))

    def _number_from(self, time: int) -> int:
        """The number of the first row at or after `time`."""
        monitor = self.monitor
        if self.period is None:
            return monitor.tick_at(time)
        number = max(0, (time - SLACK if monitor.exact else monitor.time_of(monitor.tick_at(time) - 1)) // self.period)
        while self._time_of(number) < time - SLACK:
            number += 1
        return number

    # What the world calls

    def sample_before(self, time: int) -> None:
        while not self.fixed and self._count_before(time) > _ROWS and self._thin():
            pass
        if self._count_before(time) > limits.SAMPLES:
            raise self.too_many()
        monitor, numbers = self.monitor, range(self._number_from(self.due), self._number_from(time))
        sample = None
        for number in numbers:
            # An exact swarm, and an average over time, change between moments too.
            if sample is None or (monitor.exact and monitor.swarms) or any(probe.figure for probe in self.probes):
                sample = monitor.read_at(self._time_of(number), self._sample)
            self._taken.append(Row(self._time_of(number), number, sample))
        self.due = self._time_of(numbers.stop)

    def _count_before(self, time: int) -> int:
        return len(self._taken) + self._number_from(time) - self._number_from(self.due)

    def _thin(self) -> bool:
        old = self.period or 1
        self.period = next((new for period in _PERIODS if (new := flicks(min(period, 1e12))) > old), old)
        ratio = self.period // old
        numbered = ((row, *divmod(row.number or 0, ratio)) for row in self._taken)
        self._taken = [row._replace(number=number) for row, number, rest in numbered if not rest]
        return ratio > 1

    def note_spawn(self, actor: Actor) -> None:
        self.kept.append(actor.ref)
        self.models[model_in(actor.ref)] = None

    def note_clock_set(self) -> None:
        now = self.monitor.now
        self._taken = [row for row in self._taken if row.time < now - SLACK]
        self.due = self._time_of(self._number_from(now))

    def note_closing(self) -> None:
        self.stop()

    def _sample(self) -> Sample:
        monitor = self.monitor
        sample = Sample(counts_of(monitor, self.kept), {}, Counter())
        for name, resource in monitor.world.resources.items():
            sample.values.update({f"{name}.in_use": resource.in_use, f"{name}.waiting": resource.waiting})
        if self.probes:
            actors = [actor.ref for actor in monitor.actors.values()]
            actors += [ref for ref in self.kept if not actor_of(ref).alive]
            for probe in self.probes:
                values, tallies = probe.read(actors, monitor.world.resources)
                sample.values.update(values)
                sample.tallies.update(tallies)
        return sample

    def forget(self) -> None:
        """Drops the rows that have been taken."""
        self._taken.clear()

    def stop(self) -> None:
        """Takes the last row."""
        if self._end is None:
            self.monitor.samplers.remove(self)
            self._end = self._last_rows()

    def _last_rows(self) -> list[Row]:
        return [Row(self.monitor.now, None, self._sample())] if self._end is None else self._end

    def history(self) -> History:
        """The rows so far. The last is the present, or the time at which sampling stopped."""
        return History(self.monitor, [*self._taken, *self._last_rows()], self.models)


class History:
    def __init__(self, monitor: Monitor, rows: list[Row], models: Iterable[Model]) -> None:
        self._monitor, self.rows = monitor, rows
        samples = {id(row.sample): row.sample for row in rows}.values()
        leaves = (node for model in models for node in model.nodes if not node.states and not node.history)
        # All leaves in document order, so that each run has the same columns.
        paths = [node.path for node in leaves if node.path]
        self.states = list(dict.fromkeys([*paths, *(path for sample in samples for path in sample.states)]))
        self._counted = {name for sample in samples for name in sample.tallies}
        self.fields = [*dict.fromkeys(name for sample in samples for name in sample.values), *sorted(self._counted)]

    def times(self) -> list[float]:
        return [row.time / SECOND for row in self.rows]

    def value(self, sample: Sample, field: str) -> Any:
        return sample.tallies[field] if field in self._counted else sample.values.get(field)

    def table(self) -> tuple[list[str], Iterator[dict[str, Any]]]:
        """Columns and rows. A state or a field whose name is taken gets `state:` or `field:` in front."""
        states = {path: f"state:{path}" if path in ("tick", "time") else path for path in self.states}
        fields = {name: f"field:{name}" if name in ("tick", "time", *states) else name for name in self.fields}

        def rows() -> Iterator[dict[str, Any]]:
            for time, _, sample in self.rows:
                tick = self._monitor.tick_at(time + 2 * SLACK + 1) - 1  # the latest by that time
                row: dict[str, Any] = {"tick": tick, "time": time / SECOND}
                row |= {column: sample.states[path] for path, column in states.items()}
                yield row | {column: self.value(sample, name) for name, column in fields.items()}

        return ["tick", "time", *states.values(), *fields.values()], rows()
