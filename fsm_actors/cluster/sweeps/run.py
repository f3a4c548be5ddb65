"""Making a sweep's runs on a cluster. Each is a task that loads the scenario afresh, so none sees another's traces.

Dask makes the runs of a lost worker again. A run that has been on several lost workers may be the cause or only a
bystander, so it is tried once more at the end, alone, before it counts as failed.
"""

from __future__ import annotations

import os
import pickle
from asyncio import CancelledError
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Final

from fsm_actors.chart.durations import Duration
from fsm_actors.chart.handles import model_of
from fsm_actors.cluster import packing
from fsm_actors.cluster.connection import ClusterError, connected, cores, threads_of
from fsm_actors.cluster.sweeps import plot
from fsm_actors.cluster.sweeps.functions import FunctionGrid, call_once
from fsm_actors.cluster.sweeps.grid import COUNT, INPUTS, OWN_COLUMNS, Case, Grid
from fsm_actors.cluster.sweeps.inputs import noting_inputs
from fsm_actors.cluster.sweeps.summary import Estimate, Group, summarise
from fsm_actors.cluster.sweeps.table import Row, Table
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.options import positive
from fsm_actors.scenario import Run
from fsm_actors.tables import display
from fsm_actors.tables.entities import AVERAGES, resource_figures
from fsm_actors.tables.frames import pandas

MakeRun = Callable[[bytes, Sequence[str], int], Row]
"""Takes the packed scenario or function, the settings of a run and its seed."""

_AHEAD: Final = 2  # tasks for each thread, so that none waits for the next to arrive
_LOOK: Final = 2.0  # seconds between looks at the cluster's workers


@dataclass(frozen=True)
class Sweep:
    """The results of `sweep`.

    `rows` has a dict for each run, ordered by values and then by seed. `axes` names the columns that were varied, and
    `outcomes` those that were measured. `resumed` is how many rows were in the output file already.
    """

    rows: list[dict[str, Any]]
    axes: list[str]
    outcomes: list[str]
    resumed: int
    _file: Path | None = field(default=None, compare=False)  # has the rows; it is not `out` if that stayed locked

    @property
    def failed(self) -> list[dict[str, Any]]:
        """The rows of the runs that raised an error."""
        return [row for row in self.rows if row["error"]]

    def summary(self) -> list[Group]:
        """Returns a `Group` for each combination of values, with means and 95% confidence intervals.

        Runs that failed are left out of the means.
        """
        return summarise(self.rows, self.axes, self.outcomes)

    def to_frame(self) -> Any:
        """Returns the rows as a pandas frame. It needs the extra `tables`."""
        return pandas().DataFrame(self.rows).drop(columns="scenario", errors="ignore")

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Returns a Matplotlib figure of the summary. With a `path`, it also saves it as PNG, SVG or PDF."""
        return plot.plot(None if path is None else Path(path), self.summary(), self.rows)

    def _repr_html_(self) -> str:
        groups = self.summary()
        names = [name for name in self.outcomes if any(name in group.estimates for group in groups)]

        def cell(found: Estimate | None) -> str | None:
            return found and f"{found.mean:,.5g}" + ("" if found.margin is None else f" ± {found.margin:,.2g}")

        rows = [(*one.values.values(), one.runs, *(cell(one.estimates.get(name)) for name in names)) for one in groups]
        errors = Counter(row["error"] for row in self.failed).most_common(5)
        title = f"Sweep of {len(self.rows):,} runs, {len(self.failed):,} failed. ± is a 95% confidence interval."
        tables = display.table([*self.axes, "runs", *names], rows), display.table(("error", "runs"), errors)
        return display.page(title, *tables)

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.rows):,} runs, {len(self.failed):,} failed>"


def sweep(
    scenario: packing.ScenarioLike | Callable[..., Mapping[str, Any]],
    values: Mapping[str, Any] | None = None,
    *,
    seeds: int | Iterable[int] = 1,
    until: Duration | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    cluster: Any = None,
    workers: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Sweep:
    """Runs a scenario for each combination of `values` and each seed, in parallel, and returns a `Sweep`.

    In place of a scenario, you can pass a function. It is called as `function(seed=..., **values)`, and returns a dict
    of results. A run that raises becomes a row with an `error`.

    - `values` maps each param, or "pattern.field", to a list of values.
    - `seeds` is a list of seeds, or how many to take, counting up from the scenario's own seed or from 0.
    - `until` replaces the scenario's end.
    - `out` is a file to which each row is written when its run ends. Runs that it has already are not repeated, unless
      they failed or `force` is true.
    - `cluster` is a Dask `Client` or a scheduler's address. Without it, `workers` local processes are started for the
      sweep, by default one for each core.
    - `progress(done, total)` is called at the start and after each run.
    """
    if workers is not None and positive("workers", workers) and cluster is not None:
        raise UsageError("`workers` is for a local cluster, and one that exists has its own; leave one out")
    grid: Grid
    make_run: MakeRun
    if callable(scenario):
        if until is not None:
            raise UsageError("`until` is for a scenario, and a function ends its own run; leave it out")
        grid = FunctionGrid(scenario, values or {}, seeds)
        make_run, packed = call_once, grid.pack()
    else:
        loaded = packing.opened(scenario).vary(until=until)
        inputs = {Path(loaded.path).parent.joinpath(name).resolve() for name in loaded.sources}
        if out is not None and Path(out).resolve() in inputs:
            raise UsageError(f"{out} is a file of the scenario; choose another name for the rows")
        grid, make_run, packed = Grid(loaded, values or {}, seeds), run_one, packing.pack(loaded)
    table = Table(grid, None if out is None else Path(out), force)
    cases = {table.key({**case.values, "seed": case.seed}): case for case in grid.cases()}
    todo = [case for key, case in cases.items() if key not in table.rows or table.rows[key].get("error")]
    places = {seed: place for place, seed in enumerate(grid.seeds)}
    todo.sort(key=lambda case: places[case.seed])  # so that half a sweep has some runs of all values
    resumed, report = len(cases) - len(todo), progress or (lambda *_: None)
    report(resumed, len(cases))
    if todo:
        with (
            connected(cluster, min(workers or cores(), len(todo))) as client,
            closing(_outcomes(client, make_run, packed, todo)) as outcomes,
        ):
            for done, (case, outcome) in enumerate(outcomes, resumed + 1):
                table.add(_row(case, outcome, grid))
                report(done, len(cases))
    table.write(cases)
    columns = [name for name in table.columns if name != INPUTS]
    rows = [table.filled(table.rows[key], columns) | case.values for key, case in cases.items()]
    return Sweep(rows, list(grid.axes), [name for name in columns if name in table.outcomes], resumed, table.file)


def _row(case: Case, outcome: Row, grid: Grid) -> Row:
    row = {**case.values, "seed": case.seed, "error": None, "scenario": grid.fingerprint}
    for name, value in outcome.pop("measures", {}).items():
        row[f"measure.{name}" if name in OWN_COLUMNS or name in grid.axes or name.startswith(COUNT) else name] = value
    if inputs := outcome.pop("inputs", None):
        row[INPUTS] = {_path_from(grid.folder, path): digest for path, digest in inputs.items()}
    return row | outcome


def _path_from(folder: str, path: str) -> str:
    """Relative, so that a copy of the folder is checked against its own files."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # it is on another drive
        return path


def _outcomes(
    client: Any, make_run: MakeRun, packed: bytes, cases: list[Case]
) -> Generator[tuple[Case, Row], None, None]:
    from distributed import KilledWorker

    files = client.submit(bytes, packed, pure=False)  # a task, unlike scattered data, outlives its worker
    waiting, suspects = deque(cases), deque[Case]()
    running: dict[Any, tuple[Case, bool]] = {}
    ended: SimpleQueue[Any] = SimpleQueue()
    try:
        threads = sum(threads_of(client).values())
        looked = monotonic()
        while waiting or suspects or running:
            # The last runs go only to a free thread, or one worker might have two left while another has none.
            while (waiting and len(running) < threads * (_AHEAD if len(waiting) > 2 * threads else 1)) or (
                suspects and not running
            ):
                alone = not waiting
                case = (suspects if alone else waiting).popleft()
                future = client.submit(_with_inputs, make_run, files, pickle.dumps((case.sets, case.seed)), pure=False)
                running[future] = case, alone
                future.add_done_callback(ended.put)
            if monotonic() > looked + _LOOK:
                threads, looked = sum(threads_of(client).values()), monotonic()
            try:
                future = ended.get(timeout=_LOOK)
            except Empty:
                continue
            case, alone = running.pop(future)
            try:
                outcome = pickle.loads(future.result())
            except KilledWorker:
                if not alone:
                    suspects.append(case)
                    continue
                outcome = {"error": "the run ended its worker each time, as by a crash or by using up the memory"}
            except (Exception, CancelledError) as error:
                threads_of(client)  # it says so if the cluster is gone
                advice = "install the same version of fsm-actors for its scheduler and all its workers"
                raise ClusterError(f"the cluster could not make a run ({error!r:.300}); {advice}") from error
            yield case, outcome
    finally:
        if client.status == "running":
            with suppress(OSError):
                client.cancel([files, *running], force=True)


def _with_inputs(make_run: MakeRun, packed: bytes, case: bytes) -> bytes:
    """Makes one run on a worker. Bytes go in and out, since Dask would look through anything else."""
    with noting_inputs() as inputs:
        outcome = make_run(packed, *pickle.loads(case))
    # A run that failed is made again in any case, so what it read does not matter.
    return pickle.dumps(outcome if "error" in outcome else outcome | {"inputs": inputs})


def run_one(packed: bytes, sets: Sequence[str], seed: int) -> Row:
    scenario = None
    try:
        scenario = packing.unpack(packed)[0].vary(seed=seed, sets=sets)
        run = Run(scenario)

        def outcome() -> Row:
            world, nodes = run.world, [node for chart in run.scenario.charts for node in model_of(chart).nodes]
            counts = {node.path: 0 for node in nodes if node.path and not (node.states or node.history)}
            found: Row = {COUNT + path: int(count) for path, count in (counts | run.counts()).items() if path}
            figures = resource_figures(world)
            use = {f"{name}.{key}": one[key] for name, one in figures.items() for key in (*AVERAGES, "abandoned")}
            found |= {"digest": world.digest(), "tick": world.tick}  # before `measure`, which may draw random numbers
            own = run.measures()  # they come first, since a plot has room for only a few
            return found | {"measures": own | {name: value for name, value in use.items() if name not in own}}

        return run.play(outcome)
    except (Exception, SystemExit) as error:
        return {"error": packing.as_text(error, scenario)}
