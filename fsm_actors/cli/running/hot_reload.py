"""`--watch`: swaps a chart in when one of its files changes. A broken file is reported, and the old chart runs on.

A file is read once it has stayed the same between two checks, so that a half-written file is not loaded.
"""

from __future__ import annotations

import os
import warnings
from contextlib import AsyncExitStack
from typing import Any, Final

from fsm_actors.api.chart import Chart
from fsm_actors.api.loading import load
from fsm_actors.chart.handles import spec_of
from fsm_actors.cli.common import describe, say
from fsm_actors.errors import FsmWarning, UsageError
from fsm_actors.scenario import Run

_LOOK: Final = 0.1  # real seconds


class Watcher:
    """An `async with` block inside that of the world."""

    def __init__(self, run: Run) -> None:
        self.run, scenario = run, run.scenario
        folder = os.path.dirname(scenario.path)
        self.charts = {os.path.normpath(os.path.join(folder, key)): chart for key, chart in scenario.files.items()}
        if not self.charts:
            raise UsageError("--watch follows the chart files that `actors` lists, and there are none; leave it out")
        self.files = {path: _files_of(path, chart) for path, chart in self.charts.items()}
        self.others = {os.path.normpath(os.path.join(folder, key)) for key in scenario.sources}
        self.others.difference_update(*self.files.values())
        self.broken: set[str] = set()
        self.seen = self.used = self._stamps()
        self.stack = AsyncExitStack()

    async def __aenter__(self) -> None:
        import anyio

        self.group = await self.stack.enter_async_context(anyio.create_task_group())
        self.group.start_soon(self._watch)
        say((f"Watching {', '.join(self.charts)}.", "dim"), stderr=True)

    async def __aexit__(self, *error: object) -> None:
        self.group.cancel_scope.cancel()
        await self.stack.aclose()

    async def _watch(self) -> None:
        import anyio

        while True:
            await anyio.sleep(_LOOK)
            self.look()

    def _stamps(self) -> dict[str, object]:
        return {file: _stamp(file) for file in self.others.union(*self.files.values())}

    def look(self) -> None:
        stamps, before = self._stamps(), self.seen
        self.seen = stamps
        if stamps != before or stamps == self.used:
            return
        changed = {file for file, stamp in stamps.items() if self.used.get(file, stamp) != stamp}
        self.used = stamps
        for path in self.charts:
            if changed & self.files[path] or (changed and path in self.broken):
                self._reload(path)
        for file in sorted(changed & self.others):
            say((f"{file} has changed; only charts are reloaded, so start again to use it.", "yellow"), stderr=True)

    def _reload(self, path: str) -> None:
        name = spec_of(self.charts[path]).root.name
        try:
            chart = load(path, self.run.scenario.bindings)
            if spec_of(chart).root.name != name:
                raise UsageError(f"{path}: actors are found by their chart's name; call it {name!r} again")
            with warnings.catch_warnings(action="always", category=FsmWarning):  # Python would show each only once
                self.run.world.reload(chart)
        except Exception as error:
            self.broken.add(path)
            # The fault may lie in a file that it has only now begun to include.
            places = [fault.where for fault in getattr(error, "faults", ()) if fault.where]
            self.files[path] |= {os.path.normpath(place.file) for place in places}
            say(("error: ", "bold red"), f"{describe(error)}\nThe old chart runs on.", stderr=True)
        else:
            self.broken.discard(path)
            self.charts[path], self.files[path] = chart, _files_of(path, chart)
            say((f"Reloaded {path}.", "green"), stderr=True)


def _files_of(path: str, chart: Chart[Any]) -> set[str]:
    return {os.path.normpath(os.path.join(os.path.dirname(path), key)) for key in spec_of(chart).sources}


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
