"""The rows of `run --out` and `--plot`."""

from __future__ import annotations

from collections.abc import Iterable

from fsm_actors import limits
from fsm_actors.api.world import monitor_of
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.scenario.checks import no_actor
from fsm_actors.scenario.run import Run
from fsm_actors.tables.fields import Probe
from fsm_actors.tables.series import Series


class RunSeries(Series):
    """A series whose fields and number of rows are checked against the scenario before the run begins."""

    def __init__(self, run: Run, fields: Iterable[str] = (), every: float | None = None) -> None:
        scenario, probes = run.scenario, [Probe(field, "--fields") for field in fields]
        models = list(map(model_of, scenario.charts))
        for probe in probes:
            if not probe.find([*run.listed.values(), *run.world.actors], run.world.resources, models):
                raise UsageError(probe.complaint)
            if not (probe.figure or scenario.python or any(probe.matches(name) for name, _ in scenario.listed())):
                raise UsageError(f"--fields {probe.label}: {no_actor(probe.who, scenario)}")
        super().__init__(monitor_of(run.world), probes, every, run.listed.values(), models, scenario.until)

    def too_many(self) -> UsageError:
        return UsageError(f"that makes more than {limits.SAMPLES:,} rows; give a longer --every")

    def note_spawn(self, actor: Actor) -> None:
        """Only listed actors stay counted, as in the summary of a run."""
