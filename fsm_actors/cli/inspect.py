"""`fsm-actors inspect`: the web inspector on a scenario or a recording."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_actors.cli.common import describe, log_to_stderr, say
from fsm_actors.cli.replay import confirm
from fsm_actors.errors import UsageError
from fsm_actors.extras import require

if TYPE_CHECKING:
    from fsm_actors.views.inspector.controls import Controls


def inspect(
    source: Annotated[Path, typer.Argument(metavar="SCENARIO|RECORDING", help="A scenario file or a recording.")],
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1.  [default: any free one]", show_default=False)] = 0,
    browse: Annotated[bool, typer.Option("--open", help="Open the page in the default browser.")] = False,
    paused: Annotated[bool, typer.Option("--paused", help="Wait at the start until Play is pressed.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Run a live world, for charts that do real I/O.")] = False,
    seed: Annotated[int | None, typer.Option(help="Replace the scenario's seed.")] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a param, or PATTERN.FIELD of actors."),
    ] = None,
    python: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="For a recording: run this file, which has its code.")
    ] = None,
) -> None:
    """Serve a web page that shows a scenario as it runs, or a recording. Ctrl-C ends it."""
    import asyncio

    require("uvicorn", "inspect")
    recorded = _is_recording(source)
    foreign = {"--live": live, "--seed": seed is not None, "--set": sets} if recorded else {"--python": python}
    if option := next((name for name, given in foreign.items() if given), None):
        raise UsageError(f"{source} is a {'recording' if recorded else 'scenario'}, so leave {option} out")
    code = python or (confirm(source) if recorded else None)
    log_to_stderr(own=not recorded)  # a recording's dead letters would come again at each seek

    async def show(controls: Controls) -> None:
        from fsm_actors.views.inspector import serve

        controls.on_failure = lambda error: say(
            (f"the {'replay' if recorded else 'world'} failed: ", "bold red"), describe(error), stderr=True
        )
        async with serve(controls, port=port, title=_title(source)) as url:
            print(url, flush=True)
            say("Open this URL in a browser. Ctrl-C ends the inspector.", stderr=True)
            if browse:
                await asyncio.to_thread(_browse, url)
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:  # Ctrl-C is the usual way out, and must not hide a failure
                if task := asyncio.current_task():
                    task.uncancel()

    async def scenario() -> None:
        from fsm_actors.chart.handles import model_of
        from fsm_actors.scenario import Run, load_scenario
        from fsm_actors.views.inspector.controls import controls_for

        run = Run(load_scenario(source).vary(seed=seed, sets=sets or ()), live=live)
        async with run.world:
            controls = controls_for(run.world)
            controls.charts = [model_of(chart) for chart in run.scenario.charts]
            if paused:
                controls.play(False, 1)
            if not live:
                controls.last, controls.plays_when_seen = run.last_tick, not paused
                controls.deliver()  # the mail of `setup`, as a run that ended at tick 0 would
            await show(controls)

    async def recording() -> None:
        from fsm_actors.store.scenarios import open_replay
        from fsm_actors.views.inspector.replay_controls import ReplayControls

        with open_replay(source, code) as replay, open_replay(source, code) as background:
            await show(ReplayControls(replay, background))

    asyncio.run(recording() if recorded else scenario())


def _is_recording(source: Path) -> bool:
    with source.open("rb") as file:
        return file.read(13) == b"SQLite format"


def _title(source: Path) -> str:
    return source.resolve().parent.name if source.stem == "scenario" else source.stem


def _browse(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        print("No browser could be started.", file=sys.stderr)
