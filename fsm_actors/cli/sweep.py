"""`fsm-actors sweep`: a scenario for each combination of values and each seed, with a summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from fsm_actors.chart.handles import model_of
from fsm_actors.cli.common import FAILED, console, on_signals, say
from fsm_actors.describe.text import plural, visible

if TYPE_CHECKING:
    from fsm_actors.cluster import Estimate, Group, Sweep

_ERRORS_SHOWN: Final = 5
_TEXTS_SHOWN: Final = 4


def sweep(
    scenario: Annotated[Path, typer.Argument(metavar="SCENARIO", help="A YAML, JSON or TOML scenario file.")],
    seeds: Annotated[
        str, typer.Option(metavar="N", help="How many, from the scenario's own upwards; or which: 5-9, or 1,4,9.")
    ] = "1",
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=A,B", help="As in r0=1,2 or r0=1:3:0.5 or 'red-*.hp=50,100'. Repeatable."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="End each run at this world time.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each run: .csv or .jsonl.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the summary: .png, .svg or .pdf.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Start afresh, and overwrite the rows in --out.")] = False,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="Processes; by default one a core.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster, and trust it.")] = None,
) -> None:
    """Run a scenario many times, on all cores or on a cluster.

    The same command again goes on from the rows that --out has. The exit code is 1 if a run raised.
    """
    from fsm_actors.cluster import sweep as run_all
    from fsm_actors.cluster.sweeps.grid import seeds_from, values_from
    from fsm_actors.cluster.sweeps.plot import check_plot
    from fsm_actors.scenario import load_scenario

    values, which = values_from(sets or []), seeds_from(seeds)
    if plot:
        check_plot(plot)
    try:
        with on_signals(), _progress() as progress:
            done = run_all(
                loaded := load_scenario(scenario),
                values,
                seeds=which,
                until=until,
                out=out,
                force=force,
                cluster=cluster,
                workers=workers,
                progress=progress,
            )
    except KeyboardInterrupt:
        again = "the same command, without --force," if force else "the same command"
        say(f"interrupted; {again} goes on from {out}" if out else "interrupted; --out keeps rows", stderr=True)
        raise
    _show(done)
    if loaded.python and any(node.final for chart in loaded.charts for node in model_of(chart).root.states):
        say("Of the actors that have finished, count.* has only listed ones; in `measure`, world.outcomes() has all.")
    if plot and len(done.failed) < len(done.rows):
        done.plot(plot)
    if done.failed:
        raise typer.Exit(FAILED)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], object]]:
    """A bar on a terminal; elsewhere a line for each tenth."""
    from rich import progress

    screen = console(stderr=True)
    if not screen.is_terminal:

        def line(done: int, total: int) -> None:
            if done and done * 10 // total > (done - 1) * 10 // total:
                say(f"{done:,} of {total:,} runs", stderr=True)

        yield line
        return
    times = progress.TimeElapsedColumn(), "left:", progress.TimeRemainingColumn()
    columns = "runs", progress.BarColumn(), progress.MofNCompleteColumn(), *times
    with progress.Progress(*columns, console=screen, transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _show(done: Sweep) -> None:
    from fsm_actors.cluster.sweeps.grid import COUNT

    empty = {name for name in done.outcomes if name.startswith(COUNT) and not any(row[name] for row in done.rows)}
    names = [name for name in done.outcomes if name not in empty]
    for group in done.summary():
        _show_group(group, names)
    failed = done.failed
    earlier = f" ({done.resumed:,} from before)" if done.resumed else ""
    ending = f"; rows in {done._file}" if done._file else ""
    runs = plural(len(done.rows), "run")
    say(f"{runs}{earlier}, {len(failed):,} failed{ending}. ± is a 95% confidence interval.")
    for row in failed[:_ERRORS_SHOWN]:
        place = " ".join(f"{name}={row[name]}" for name in (*done.axes, "seed"))
        say(("error: ", "bold red"), f"{place}: {row['error']}", stderr=True)
    if len(failed) > _ERRORS_SHOWN:
        say(f"and {len(failed) - _ERRORS_SHOWN:,} more", stderr=True)


def _show_group(group: Group, names: list[str]) -> None:
    title = " ".join(f"{name}={value}" for name, value in group.values.items()) or "all seeds"
    failed = f", {group.failed:,} failed" if group.failed else ""
    say((visible(title), "bold"), f"  ({plural(group.runs, 'run')}{failed})")
    width = max((len(visible(name)) for name in names), default=0)
    for name in names:
        if name in group.estimates:
            say(f"  {visible(name):{width}}  {_estimate(group.estimates[name], group.runs - group.failed)}")
        elif name in group.tallies:
            say(f"  {visible(name):{width}}  {_tally(group.tallies[name])}")
    say()


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def _estimate(found: Estimate, runs: int) -> str:
    margin = "" if found.margin is None else f" ± {_number(found.margin, 2)}"
    partial = f"  (of {plural(found.runs, 'run')})" if found.runs < runs else ""
    return f"{_number(found.mean, 4):>9}{margin}{partial}"


def _tally(texts: Counter[str]) -> str:
    shown = ", ".join(f"{visible(text[:40])} {count:,}" for text, count in texts.most_common(_TEXTS_SHOWN))
    return shown + (f" and {len(texts) - _TEXTS_SHOWN:,} more" if len(texts) > _TEXTS_SHOWN else "")
