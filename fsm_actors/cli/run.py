"""`fsm-actors run`: its flags, and which of them go together. The work is in `running`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Final, Literal

import typer

from fsm_actors.chart.durations import to_seconds
from fsm_actors.cli.common import renames_in
from fsm_actors.errors import DataError, UsageError

_NEEDS: Final = (
    ("--watch", ("--live",)),
    ("--force", ("--record",)),
    ("--rename-states", ("--resume",)),
    ("--rename-fields", ("--resume",)),
    ("--repeat-calls", ("--resume",)),
    ("--check-every", ("--record", "--resume")),
    ("--fields", ("--out", "--plot")),
    ("--every", ("--out", "--plot")),
    ("--cluster", ("--shards",)),
)
_CLASHES: Final = (
    (
        "--shards",
        ("--live", "--trace", "--record", "--resume", "--out", "--plot"),
        "that needs the world in one process",
    ),
    ("--resume", ("--record",), "a resumed run goes on in the file that it came from"),
)


def run(
    scenario: Annotated[Path, typer.Argument(metavar="SCENARIO", help="A YAML, JSON or TOML scenario file.")],
    live: Annotated[bool, typer.Option("--live", help="Follow the wall clock.")] = False,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="End at this world time, as in 90s.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Use this seed.")] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Set a param, or data as in 'red-*.hp=50'. Repeatable."),
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print each step of each actor.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")] = False,
    log: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(metavar="LEVEL", help="Show logs from this level up."),
    ] = "info",
    watch: Annotated[bool, typer.Option("--watch", help="Reload charts when their files change.")] = False,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the run, for replay.")] = None,
    resume: Annotated[Path | None, typer.Option(metavar="FILE", help="Carry on from the end of a recording.")] = None,
    rename_states: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="With --resume, the states that have new names.")
    ] = None,
    rename_fields: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="With --resume, the fields that have new names.")
    ] = None,
    repeat_calls: Annotated[
        bool, typer.Option("--repeat-calls", help="With --resume, let changed code repeat or lose recorded calls.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing recording.")] = False,
    check_every: Annotated[
        int | None,
        typer.Option(metavar="TICKS", min=1, help="Record a digest so often; 1 lets a replay name the tick."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the count in each state over time: .csv or .jsonl.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the same: .png, .svg or .pdf.")] = None,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="FIELD,...", help="Add data fields, as in 'hp,sum(red-*.hp)'.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="TIME", help="The time between two rows.")] = None,
    shards: Annotated[int | None, typer.Option(metavar="N", min=1, help="Split the world over N processes.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the shards on this Dask cluster.")] = None,
) -> None:
    """Run a scenario, in virtual time unless --live.

    Ctrl-C ends the run after the present tick, and the results are still written.
    """
    from fsm_actors.cli.running.session import Request, run_scenario

    request = Request(
        path=scenario,
        live=live,
        until=_duration("--until", until),
        seed=seed,
        sets=sets or [],
        trace=trace,
        as_json=as_json,
        log=log,
        watch=watch,
        record=record,
        resume=resume,
        rename_states=renames_in("--rename-states", rename_states),
        rename_fields=renames_in("--rename-fields", rename_fields),
        repeat_calls=repeat_calls,
        force=force,
        check_every=check_every,
        out=out,
        plot=plot,
        fields=[field for given in fields or () for field in given.split(",") if field.strip()],
        every=_duration("--every", every),
        shards=shards,
        cluster=cluster,
    )
    given = {name for name, value in vars(request).items() if value is not None and value is not False and value != []}
    _check_flags({"--set" if name == "sets" else f"--{name.replace('_', '-')}" for name in given})
    run_scenario(request)


def _check_flags(given: set[str]) -> None:
    for flag, needed in _NEEDS:
        if flag in given and given.isdisjoint(needed):
            raise UsageError(f"{flag} works only with {' or '.join(needed)}; add that, or leave it out")
    for flag, others, reason in _CLASHES:
        for other in others:
            if flag in given and other in given:
                raise UsageError(f"{flag} does not go with {other}: {reason}; leave one out")


def _duration(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else to_seconds(text)
    except DataError as error:
        raise UsageError(f"{flag}: {error}") from None
