"""`load`: a `Chart` from a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.chart.loading import read_file, read_sources


def load(path: str | os.PathLike[str], bindings: Any = None, *, allow_outside: bool = False) -> Chart[Any]:
    """Reads a chart from a YAML, JSON, TOML or SCXML file, or from XState's JSON, and returns it.

    `bindings` are the Python names that the chart's expressions may use. Pass a mapping, or a module or another object,
    whose public names are then used. The chart may include only files in or below its own folder, unless
    `allow_outside` is true. Raises a `ChartError` that lists every fault.
    """
    return chart_of(read_file(path, bindings, allow_outside=allow_outside))


def load_sources(sources: Mapping[str, bytes], bindings: Any = None) -> Chart[Any]:
    """The chart that had these `ChartSpec.sources`, read from no disk."""
    return chart_of(read_sources(sources, bindings))
