"""One `fsm-actors run`, from loading the scenario to printing the summary.

All that can be refused is refused before the first tick. The rows of `--out` are written even if the run fails.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import typer

from fsm_actors.api.world import World, monitor_of
from fsm_actors.cli.common import INTERRUPTED, log_to_stderr, on_signals, print_json, say, stdout_to_stderr
from fsm_actors.cli.running import summary
from fsm_actors.cli.running.hot_reload import Watcher
from fsm_actors.cli.running.progress import progress
from fsm_actors.cli.running.series import RunSeries
from fsm_actors.cli.running.trace import TracePrinter
from fsm_actors.errors import UsageError, warn
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.scenario import Run, Scenario, load_scenario
from fsm_actors.tables.plot import check_plot, draw, write_figure
from fsm_actors.tables.writing import check_target, write_table


@dataclass(frozen=True)
class Request:
    path: Path
    live: bool
    until: float | None
    seed: int | None
    sets: list[str]
    trace: bool
    as_json: bool
    log: str
    watch: bool
    record: Path | None
    resume: Path | None
    rename_states: dict[str, str] | None
    rename_fields: dict[str, str] | None
    repeat_calls: bool
    force: bool
    check_every: int | None
    out: Path | None
    plot: Path | None
    fields: list[str]
    every: float | None
    shards: int | None
    cluster: str | None


class _WouldOverwrite(UsageError):
    """No table may be written after this error."""


def run_scenario(request: Request) -> None:
    if request.out:
        check_target(request.out)
    if request.plot:
        check_plot(request.plot)
    log_to_stderr(request.log)
    with stdout_to_stderr() if request.as_json else nullcontext():
        with _protecting_what_code_reads(request):
            scenario = load_scenario(request.path)
        _protect_inputs(scenario, request)
        if request.resume:
            scenario = _as_recorded(scenario, request, request.resume)
        else:
            scenario = scenario.vary(seed=request.seed, until=request.until, sets=request.sets)
        result, cut_short = _sharded(scenario, request) if request.shards else _Session(scenario, request).play()
    if request.as_json:
        print_json(result)
    if cut_short:
        raise typer.Exit(INTERRUPTED)


def _protect_inputs(scenario: Scenario, request: Request) -> None:
    taken = {os.path.realpath(request.path.parent / key): "a file of the scenario" for key in scenario.sources}
    for flag in ("resume", "record", "out", "plot"):
        if path := getattr(request, flag):
            if (whole := os.path.realpath(path)) in taken and flag != "resume":
                raise UsageError(f"--{flag} would overwrite {path}, which is {taken[whole]}; choose another name")
            taken[whole] = f"the file of --{flag}"


@contextmanager
def _protecting_what_code_reads(request: Request) -> Iterator[None]:
    """Only running the Python file tells which tables it opens, so this refuses when the block has ended."""
    if not (request.out and request.out.exists()):
        yield
        return
    from fsm_actors.cluster.sweeps.inputs import noting_inputs

    try:
        with noting_inputs() as inputs:
            yield
    finally:
        if os.path.realpath(request.out) in map(os.path.realpath, inputs):
            cause = f"--out would overwrite {request.out}, which the scenario's code reads"
            raise _WouldOverwrite(f"{cause}; choose another name")


def _sharded(scenario: Scenario, request: Request) -> tuple[dict[str, Any], bool]:
    from fsm_actors.cluster import run_sharded

    began = perf_counter()
    with on_signals():
        result = run_sharded(scenario, shards=request.shards or 1, cluster=request.cluster)
    summary.show(summary.of_result(result, f"on {request.shards} shards", perf_counter() - began))
    return result, False


def _as_recorded(scenario: Scenario, request: Request, path: Path) -> Scenario:
    """The command that recorded may be given again with --resume, but not with other values."""
    from fsm_actors.store.scenarios import as_recorded

    recorded = as_recorded(scenario, path, request.until)
    if request.seed not in (None, recorded.seed):
        raise UsageError(f"{path} was recorded with the seed {recorded.seed}; leave --seed out, or give the same")
    if request.sets and tuple(request.sets) != recorded.sets:
        given = " ".join(f"--set {one}" for one in recorded.sets) or "no --set"
        raise UsageError(f"{path} was recorded with {given}; leave --set out, or give the same")
    return recorded


def _warn_of_misspellings(scenario: Scenario) -> None:
    from fsm_actors.views.lint.scenarios import lint_scenario

    places = {(event.file, event.line) for event in scenario.events}
    for finding in [finding for finding in lint_scenario(scenario) if finding.where in places][:10]:
        say(("warning: ", "bold yellow"), f"{finding.where}: {finding.message}", stderr=True)


def _escapes(actor: Actor) -> bool:
    """Whether an error of this actor will leave the world, as no ancestor has a policy or a rule to stop it."""
    from fsm_actors.views.lint.events import Vocabulary

    while actor.settings.on_error == "escalate":
        if actor.spawner is None:
            return True
        actor = actor.spawner
        if Vocabulary(actor.program.model).takes("error.execution"):
            break
    return False


def _world_that_reports_once(*arguments: Any, **options: Any) -> World:
    """Keeps out of the log an error that is about to leave the world, since the command prints that one."""
    import structlog

    monitor = monitor_of(world := World(*arguments, **options))

    def once(_logger: object, _method: str, entry: Any) -> Any:
        actor = monitor.actors.get(entry.get("actor")) if entry.get("event") == "actor failed" else None
        if actor and not monitor.closed and _escapes(actor):
            raise structlog.DropEvent
        return entry

    structlog.configure(processors=[once, *structlog.get_config()["processors"]])
    return world


class _Session:
    def __init__(self, scenario: Scenario, request: Request) -> None:
        self.request = request
        self.began, self.first_time = perf_counter(), 0.0
        tracers = (TracePrinter(),) if request.trace and not request.resume else ()
        with _protecting_what_code_reads(request):
            self.run = Run(scenario, live=request.live, observers=tracers, make_world=_world_that_reports_once)
        self.series = RunSeries(self.run, request.fields, request.every) if request.out or request.plot else None

    def _around(self) -> Any:
        """The block in which the run takes place. Only a live run is watched, so that one is always async."""
        request = self.request
        watcher = Watcher(self.run) if request.watch else None
        recording: Any = nullcontext()
        if request.record or request.resume:
            from fsm_actors.persist.changes import Changes
            from fsm_actors.store.scenarios import Recording

            changes = Changes(request.rename_states, request.rename_fields)
            recording = Recording(
                self.run,
                request.record,
                request.resume,
                request.force,
                self._resumed,
                request.check_every,
                changes,
                request.repeat_calls,
            )

        @asynccontextmanager
        async def watched(watcher: Watcher) -> AsyncIterator[None]:
            async with recording, watcher:
                yield

        return watched(watcher) if watcher else recording

    def _resumed(self) -> None:
        world = self.run.world
        self.began, self.first_time = perf_counter(), world.now
        if self.series:
            self.series.forget()
        for path in (self.request.out, self.request.plot):
            if path and path.exists():
                warn(f"{path} will be replaced, and will begin at the resume; to keep the earlier part, copy it now")
        if self.request.trace:
            world.observe(TracePrinter(world))

    def play(self) -> tuple[dict[str, Any] | None, bool]:
        """The result if it was asked for, and whether a signal cut the run short of its end."""
        request, run = self.request, self.run
        try:
            shown = not (request.trace or request.watch)
            with _protecting_what_code_reads(request), _ending_on_signals(run), progress(run, shown=shown):
                self.began = perf_counter()
                result, report = run.play(self._conclude, self._around())
        except _WouldOverwrite:
            raise
        except Exception:
            with suppress(Exception):
                self._write()
            raise
        written = self._write()
        if run.world.stats.unhandled and run.scenario.events:
            _warn_of_misspellings(run.scenario)
        summary.show(report, [*filter(None, [request.record, request.resume]), *written])
        return result, run.interrupted and (run.last_tick is not None or not request.live)

    def _conclude(self) -> tuple[dict[str, Any] | None, summary.Summary]:
        run, spent = self.run, perf_counter() - self.began
        if self.series:
            self.series.stop()
        result = run.result() if self.request.as_json else None
        return result, summary.of_run(run, result, self.first_time, spent)

    def _write(self) -> list[Path]:
        request, series = self.request, self.series
        if series is None or not self.run._started:
            return []
        history, title = series.history(), f"{request.path}, seed {self.run.scenario.seed}"
        table = request.out and write_table(request.out, *history.table())
        picture = request.plot and write_figure(request.plot, draw(history, title))
        return list(filter(None, [table, picture]))


@contextmanager
def _ending_on_signals(run: Run) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the run in good order. A second is for a tick that never ends."""

    def handle(number: int, frame: object) -> None:
        if run.interrupted:
            raise KeyboardInterrupt
        run.interrupt()

    try:
        with on_signals(handle):
            yield
    except KeyboardInterrupt:
        say("Stopped in the middle of a tick, so there is no result.", stderr=True)
        raise
