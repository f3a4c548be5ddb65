"""The progress bar. It appears on a terminal once a run has lasted a moment, and only reads the world's clock."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from fsm_actors.api.world import monitor_of
from fsm_actors.cli.running.summary import span
from fsm_actors.scenario import Run

_PATIENCE: Final = 0.5  # real seconds before it appears
_FRAME: Final = 0.2


@contextmanager
def progress(run: Run, *, shown: bool) -> Iterator[None]:
    if not (shown and sys.stderr.isatty()):
        yield
        return
    done = threading.Event()
    thread = threading.Thread(target=_draw, args=(run, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _draw(run: Run, done: threading.Event) -> None:
    if done.wait(_PATIENCE):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    monitor, until = monitor_of(run.world), run.scenario.until
    columns = BarColumn(30), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(file=sys.stderr, highlight=False)
    # What is printed meanwhile goes above the bar; but stdout that is piped must stay where it is.
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=run.last_tick)
        while True:
            tick = monitor.tick
            text = f"{span(tick / run.scenario.rate)}{f' of {span(until)}' if until else ''}"
            text += f", {monitor.delivered:,} events{', stopping' if run.interrupted else ''}"
            bar.update(task, completed=tick, description=text, refresh=True)
            if done.wait(_FRAME):
                return
