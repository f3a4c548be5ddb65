"""`Collector`: the samples that are taken of a world over time."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.errors import UsageError
from fsm_actors.extras import MissingExtra
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables import display, plot
from fsm_actors.tables.entities import model_in
from fsm_actors.tables.fields import Probe
from fsm_actors.tables.frames import pandas
from fsm_actors.tables.series import History, Series


class Collector:
    """The samples that `world.collect` takes over time. You can read it at any time; its last row is the present."""

    __slots__ = ("_series",)

    def __init__(self, monitor: Monitor, every: Duration | None, fields: Iterable[str]) -> None:
        if monitor.closed:
            raise UsageError("this world is closed; call world.collect before you run it")
        actors = [actor.ref for actor in monitor.actors.values()]
        texts = fields.split(",") if isinstance(fields, str) else list(fields)
        if not all(isinstance(text, str) for text in texts):
            raise UsageError(f"`fields` takes text such as 'hp' or 'sum(red-*.hp)', not {texts!r:.80}")
        probes = [Probe(text, "fields") for text in texts]
        for probe in probes:  # the field may be that of an actor to come, unless it looks like a slip
            if not probe.find(actors, monitor.world.resources) and "did you mean" in probe.complaint:
                raise UsageError(probe.complaint)
        seconds = None if every is None else to_seconds(every)
        self._series = Series(monitor, probes, seconds, actors, map(model_in, actors))

    def stop(self) -> None:
        """Takes a last sample, and stops sampling. Closing the world does this too."""
        self._series.stop()

    def _history(self) -> History:
        history = self._series.history()
        for probe in self._series.probes:
            if probe.complaint:
                raise UsageError(probe.complaint)
        return history

    def to_frame(self) -> Any:
        """Returns the samples as a pandas frame.

        The columns are `tick`, `time`, the count in each leaf state, the use of each resource, and the chosen fields.
        """
        columns, rows = self._history().table()
        return pandas().DataFrame(rows, columns=columns)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Returns a Matplotlib figure of the samples over time. With a `path`, it also saves the figure there."""
        if path is not None:
            plot.check_plot(Path(path))
        figure = plot.draw(self._history(), "")
        if path is not None:
            plot.write_figure(Path(path), figure)
        return figure

    def _repr_html_(self) -> str:
        history = self._series.history()
        columns, rows = history.table()
        try:
            source = b64encode(plot.picture(plot.draw(history, ""), "png", dpi=80)).decode()
            image = f'<img alt="The columns over time" style="max-width:100%" src="data:image/png;base64,{source}">'
        except MissingExtra:
            image = ""
        title = f"{len(history.rows):,} rows, to {display.text(history.times()[-1])} s"
        return display.page(title, image, display.table(columns, [row.values() for row in rows], most=6))

    def __repr__(self) -> str:
        return f"<Collector of {len(self._series.history().rows):,} rows>"
