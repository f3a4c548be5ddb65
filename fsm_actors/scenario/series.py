"""The count in each state, and chosen data fields, over the time of a run.

Sampling only looks: it makes no tick, so it changes neither the digest nor the end of a run. Whenever the world
rests, the next tick with anything to do is known, and what is seen holds for every row before that one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.api.world import monitor_of
from fsm_actors.chart.handles import model_of
from fsm_actors.engine.clock import NEVER, SECOND, flicks
from fsm_actors.errors import UsageError
from fsm_actors.scenario.fields import Probe
from fsm_actors.scenario.run import Run

_DAY: Final = 86_400
# Each divides the next, so rows that were taken too closely can be thinned.
_PERIODS: Final = (0.001, 0.01, 0.1, 0.5, 1, 5, 10, 60, 300, 600, 3600, _DAY / 4, *(_DAY * 10**n for n in range(9)))
_ROWS: Final = 1000  # at most, unless the user gives the period


class Sample(NamedTuple):
    states: Counter[str]
    values: dict[str, Any]
    tallies: Counter[str]


class Series:
    """Samples `run` each `every` seconds from its present tick, and at its end."""

    def __init__(self, run: Run, fields: Iterable[str] = (), every: float | None = None) -> None:
        self.run, self._monitor = run, monitor_of(run.world)
        self.probes = [Probe(field, run) for field in fields]
        self.fixed = every is not None
        until, dt = run.scenario.until, self._monitor.tick_length
        if every is None:
            every = next(period for period in _PERIODS if period >= max(dt, (until or 0) / _ROWS))
        elif until is not None and until / max(every, dt) > limits.SAMPLES:
            raise self._too_many()
        self.period = max(flicks(every), 1) if every >= dt else None  # None for each tick
        self.rows: list[tuple[int, int | None, Sample]] = []  # the tick, and the multiple of the period that it is
        run.between = self.look

    def _too_many(self) -> UsageError:
        return UsageError(f"that makes more than {limits.SAMPLES:,} rows; give a longer --every")

    def _tick_of(self, index: int) -> int:
        return index if self.period is None else self._monitor.tick_at(index * self.period)

    def _index_from(self, tick: int) -> int:
        index = tick if self.period is None else max(0, self._monitor.time_of(tick - 1) // self.period)
        while self._tick_of(index) < tick:
            index += 1
        return index

    def _forget_from(self, tick: int) -> None:
        while self.rows and self.rows[-1][0] >= tick:
            self.rows.pop()

    def look(self, _: object = None) -> None:
        """Due whenever the world rests between ticks."""
        monitor, last = self._monitor, self.run.last_tick
        tick = monitor.tick
        busy = min(monitor.next_busy_tick(), NEVER if last is None else last) if monitor.headless else NEVER
        end = tick + 1 if busy == NEVER or monitor.stopping else max(busy, tick + 1)
        self._forget_from(tick)
        while (rows := len(self.rows) + self._index_from(end) - self._index_from(tick)) > _ROWS + 1 and not self.fixed:
            if not self._thin():
                break
        if rows > limits.SAMPLES + 1:
            raise self._too_many()
        if indices := range(self._index_from(tick), self._index_from(end)):
            sample = self._sample()
            self.rows += [(self._tick_of(index), index, sample) for index in indices]

    def _thin(self) -> bool:
        old = self.period or 1
        self.period = next((new for period in _PERIODS if (new := flicks(min(period, 1e12))) > old), old)
        ratio = self.period // old
        self.rows = [
            (tick, index // ratio, one) for tick, index, one in self.rows if index is not None and not index % ratio
        ]
        return ratio > 1

    def _sample(self) -> Sample:
        world, ended = self.run.world, [ref for ref in self.run.listed.values() if not ref.alive]
        sample = Sample(self.run.counts(), {}, Counter())
        actors = [*world.actors, *ended] if self.probes else []
        for probe in self.probes:
            values, tallies = probe.read(actors)
            sample.values.update(values)
            sample.tallies.update(tallies)
        return sample

    def cut(self) -> None:
        """Drops the rows that were taken ahead, for a run that has failed."""
        self._forget_from(self._monitor.tick + 1)

    def finish(self) -> None:
        """Adds the last row. Call it before the world closes."""
        self._forget_from(tick := self._monitor.tick)
        self.rows.append((tick, None, self._sample()))

    # Reading

    def samples(self) -> Iterator[Sample]:
        return iter({id(sample): sample for _, _, sample in self.rows}.values())

    def times(self) -> list[float]:
        return [self._monitor.time_of(tick) / SECOND for tick, _, _ in self.rows]

    def states(self) -> list[str]:
        """All leaves of the scenario's charts in document order, so that each run has the same columns."""
        nodes = (node for chart in self.run.scenario.charts for node in model_of(chart).nodes)
        leaves = [node.path for node in nodes if not node.states and not node.history and node.path]
        return list(dict.fromkeys([*leaves, *(path for sample in self.samples() for path in sample.states)]))

    def fields(self) -> list[str]:
        values = dict.fromkeys(name for sample in self.samples() for name in sample.values)
        return [*values, *sorted({name for sample in self.samples() for name in sample.tallies})]

    def table(self) -> tuple[list[str], Iterator[dict[str, Any]]]:
        """Columns and rows. A state or a field whose name is taken gets `state:` or `field:` in front."""
        states = {path: f"state:{path}" if path in ("tick", "time") else path for path in self.states()}
        fields = {name: f"field:{name}" if name in ("tick", "time", *states) else name for name in self.fields()}
        counted = {name for sample in self.samples() for name in sample.tallies}

        def rows() -> Iterator[dict[str, Any]]:
            for (tick, _, sample), time in zip(self.rows, self.times(), strict=True):
                row: dict[str, Any] = {"tick": tick, "time": time}
                row |= {column: sample.states[path] for path, column in states.items()}
                for name, column in fields.items():
                    row[column] = sample.tallies[name] if name in counted else sample.values.get(name)
                yield row

        return ["tick", "time", *states.values(), *fields.values()], rows()
