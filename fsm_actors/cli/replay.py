"""`fsm-actors replay`: runs a recording again, checks it, and shows the world at its end or at any tick."""

from __future__ import annotations

import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fsm_actors.cli.common import describe, log_to_stderr, print_json, say, stdout_to_stderr
from fsm_actors.errors import DataError, UnknownName, UsageError, suggest

if TYPE_CHECKING:
    from fsm_actors.api.world import World
    from fsm_actors.store import Replay


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording.")],
    to: Annotated[str | None, typer.Option(metavar="TICK|TIME", help="Stop at this tick, or time as in 90s.")] = None,
    actor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show only this actor, or pattern. Can be repeated.")
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print each step from the start.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")] = False,
    python: Annotated[
        Path | None,
        typer.Option("--python", "--bindings", metavar="FILE.py", help="Run this file for the recording's Python."),
    ] = None,
) -> None:
    """Replay a recording, and check that it comes out the same.

    With no --to, every tick is played. If the run differs, the first tick and actor that do are named, and the
    exit code is 1.
    """
    from fsm_actors.store.scenarios import open_replay

    log_to_stderr("critical")
    with stdout_to_stderr() if as_json else nullcontext(), open_replay(file, python or confirm(file)) as past:
        tick = _tick(past, to)
        if trace:
            past.observe(_tracer(actor))
        world = past.seek(tick, from_start=trace or to is None)
        result = _result(past, world)
        if actor:
            result["actors"] = _pick(result["actors"], actor, world, must_exist=not trace)
        for error in past.errors[:10]:
            say(("the run failed: ", "bold yellow"), describe(error), stderr=True)
        if not as_json:
            _show(past, world, result, detailed=bool(actor))
    if as_json:
        print_json(result)


def confirm(file: Path) -> Path | None:
    """A recording can name any path, so the user says whether to run it."""
    from fsm_actors.describe.text import visible
    from fsm_actors.store.scenarios import recorded_scenario

    recorded = recorded_scenario(file)
    path = recorded and recorded.python_path
    if not path or not sys.stdin.isatty() or not Path(path).is_file():
        return None
    return Path(path) if typer.confirm(f"The recording needs {visible(path)}. Run that file?", err=True) else None


def _tick(past: Replay, to: str | None) -> int:
    if to is None:
        return past.last
    digits = to.strip().replace("_", "")
    try:
        tick = int(digits) if digits.isdecimal() and len(digits) < 40 else past.tick_at(to)
    except DataError:
        raise UsageError(f"--to takes a tick, as in 600, or a time, as in 10s; not {to!r:.40}") from None
    if not past.first <= tick <= past.last:
        ends = f"from tick {past.first} to tick {past.last} ({past.last / past.rate:g}s)"
        raise UsageError(f"--to {to:.40} is outside the recording, which runs {ends}")
    return tick


def _tracer(patterns: list[str] | None) -> Any:
    from fsm_actors.cli.running.trace import TracePrinter
    from fsm_actors.tables.patterns import matcher

    tests = list(map(matcher, patterns or ["*"]))
    return TracePrinter(wanted=lambda name: any(test(name) for test in tests))


def _result(past: Replay, world: World) -> dict[str, Any]:
    """What `run --json` would have printed, had the run ended here."""
    from fsm_actors.scenario import results
    from fsm_actors.store.scenarios import ScenarioReplay

    if isinstance(past, ScenarioReplay) and past.run is not None:
        if world.tick == past.last:
            return past.run.result()
        past.conclude()
        with suppress(Exception):  # `measure` was written for the end of the run
            return past.run.result()
    return results.of_world(world, {}, dict)


def _pick(actors: dict[str, Any], patterns: list[str], world: World, *, must_exist: bool) -> dict[str, Any]:
    from fsm_actors.tables.patterns import matcher

    picked: dict[str, Any] = {}
    for pattern in patterns:
        found = {name: actors[name] for name in filter(matcher(pattern), actors)}
        if must_exist and not found:
            raise UnknownName(
                f"there is no actor {pattern!r} at tick {world.tick}{suggest(pattern, actors)} "
                "(add --trace to see the steps of one that has ended)"
            )
        picked |= found
    return picked


def _show(past: Replay, world: World, result: dict[str, Any], *, detailed: bool) -> None:
    import json

    from fsm_actors.cli.running import summary
    from fsm_actors.describe.text import visible

    verdict = "It agrees with the recording"
    if past.checked != world.tick:
        verdict += f" up to tick {past.checked:,}, where it was last checked"
    headline = f"Replayed to {summary.span(world.now)} (tick {world.tick:,} of {past.last:,}). {verdict}."
    facts = {"actors": f"{len(world.actors):,} running", "digest": result["digest"]}
    counts, resources = ({}, {}) if detailed else (world.counts(), result.get("resources", {}))
    summary.show(summary.Summary(headline, facts, counts, result["measures"], resources, {}))
    for name, actor in result["actors"].items() if detailed else ():
        say((f"\n{visible(name)}", "bold"), "  ", (", ".join(map(visible, actor["states"])) or "ended", "cyan"))
        for field, value in actor["data"].items() if isinstance(actor["data"], dict) else ():
            say(f"  {visible(field)} = {json.dumps(value, ensure_ascii=False)}")
