"""What lies under the map's points: the shape of the space, a layer of a grid, and the links of a network."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from itertools import islice
from math import ceil, inf, isfinite, sqrt
from typing import Any, Final, NamedTuple, TypeAlias

from fsm_actors import limits
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.space.layers import Layer
from fsm_actors.space.shapes import Grid, Network, Plane
from fsm_actors.views.inspector.budget import PIECE, Job, pieces
from fsm_actors.views.inspector.map_panel.points import Numbers, packed
from fsm_actors.views.inspector.previews import label, preview

Window: TypeAlias = tuple[int, int, int, int]
"""The cells in view: the first column and row, and the first ones beyond."""

NO_LAYER: Final = "-"  # which is no layer's name
_LAYERS: Final = 40
_CLASSES: Final = 14
_BRIGHTEST: Final = 254
_NO_SHADE: Final = 255  # for NaN and infinity, and for the texts that the legend has no room for
_NAMED_NODES: Final = 2000


class Graph(NamedTuple):
    network: Network
    numbers: dict[Any, int]
    shown: dict[str, Any]


class Background:
    """Keeps the work on a network, which never changes. The page fetches it again only if its `key` differs."""

    def __init__(self) -> None:
        self._graph: Graph | None = None

    def graph(self, monitor: Monitor) -> Job[Graph | None]:
        if not isinstance(space := monitor.space, Network):
            return None
        if self._graph is None or self._graph.network is not space:
            self._graph = yield from _graph(space)
        return self._graph

    def survey(self, monitor: Monitor, layer: str, window: Window) -> Job[tuple[dict[str, Any] | None, Numbers]]:
        """The space as the page needs it, if there is one. A layer that is not on offer gives way to the first."""
        if graph := (yield from self.graph(monitor)):
            return {"kind": "network", "key": graph.shown["key"]}, graph.numbers
        if not isinstance(space := monitor.space, Plane | Grid):
            return None, None
        shown: dict[str, Any] = {"kind": "plane", "width": space.width, "height": space.height, "wrap": space.wrap}
        if isinstance(space, Grid):
            names = list(islice(monitor.layers, _LAYERS))
            shown |= {"kind": "grid", "layers": [label(name, 40) for name in names], "layer": None}
            if names and layer != NO_LAYER:
                place = next((place for place, name in enumerate(shown["layers"]) if name == layer), 0)
                shades = yield from _shades(space, monitor.layers[names[place]], window)
                shown["layer"] = {"name": shown["layers"][place], **shades}
        return shown, None


def _shades(grid: Grid, layer: Layer, window: Window) -> Job[dict[str, Any]]:
    """A byte for every `step`-th cell of every `step`-th column in the window, column by column."""
    left, top = min(window[0], grid.width - 1), min(window[1], grid.height - 1)
    right, bottom = min(max(window[2], left + 1), grid.width), min(max(window[3], top + 1), grid.height)
    step = ceil(sqrt((right - left) * (bottom - top) / limits.MAP_CELLS))
    while True:  # the steps count from 0, so that dragging the map does not change which cells it shows
        columns, rows = range(left - left % step, right, step), range(top - top % step, bottom, step)
        if len(columns) * len(rows) <= limits.MAP_CELLS:
            break
        step += 1
    values: list[Any] = []
    for some in pieces(columns):
        for x in some:
            values += layer.values[x * grid.height + rows.start : x * grid.height + bottom : step]
        yield
    legend, shades = yield from (_by_amount if layer.kind in ("int", "float") else _by_class)(layer, values)
    where = {"left": columns.start, "top": rows.start, "columns": len(columns), "rows": len(rows), "step": step}
    return {**where, **legend, "shades": packed(shades)}


def _by_amount(layer: Layer, values: Sequence[Any]) -> Job[tuple[dict[str, Any], array[int]]]:
    low, high, shades = inf, -inf, array("B")
    for piece in pieces(values):
        if finite := list(filter(isfinite, piece)):
            low, high = min(low, *finite), max(high, *finite)
        yield
    low, high = (low, high) if low <= high else (0, 0)
    start = min(low, 0) if low == high else low  # so that a layer that is full all over does not look empty
    half = high / 2 - start / 2 or 1  # the whole range may be too large for a float
    for piece in pieces(values):
        shades.extend(
            [round((v / 2 - start / 2) / half * _BRIGHTEST) if low <= v <= high else _NO_SHADE for v in piece]
        )
        yield
    return {"range": [start, high]}, shades


def _by_class(layer: Layer, values: Sequence[Any]) -> Job[tuple[dict[str, Any], array[int]]]:
    if layer.kind == "bool":
        return {"range": [False, True]}, array("B", [_BRIGHTEST if value else 0 for value in values])
    numbers: dict[str, int] = {}
    shades = array("B")
    for piece in pieces(values):
        for text in dict.fromkeys(piece):
            if len(numbers) < _CLASSES:
                numbers.setdefault(text, len(numbers))
        shades.extend([numbers.get(text, _NO_SHADE) for text in piece])
        yield
    return {"classes": [label(text, 40) for text in numbers], "others": _NO_SHADE in shades}, shades


def _graph(network: Network) -> Job[Graph]:
    """As many of the first nodes as fit, with all the links among them."""
    numbers: dict[Any, int] = {}
    ends, work = array("I"), 0
    for number, (node, others) in enumerate(islice(network.links.items(), limits.MAP_LINKS)):
        earlier: list[int] = []
        for piece in pieces(others):
            earlier += [numbers[other] for other in piece if other in numbers]
            if (work := work + len(piece)) > PIECE:
                work = 0
                yield
        if len(ends) // 2 + len(earlier) > limits.MAP_LINKS:
            break
        numbers[node] = number
        for other in sorted(earlier):  # a restored network lists them in another order
            ends.extend((other, number))
        if not number % PIECE:
            yield
    nodes, places = list(numbers), array("d")
    for piece in pieces(nodes):
        if not all(map(_is_position, piece)):
            places = array("d")
            break
        places.extend([part for node in piece for part in node])
        yield
    named = nodes if len(nodes) <= _NAMED_NODES else ()
    names = [label(node if isinstance(node, str) else preview(node), 40) for node in named]
    shown = {"nodes": len(nodes), "of": len(network.links), "ends": packed(ends), "places": packed(places)}
    key = blake2b(repr((*shown.values(), names)).encode(), digest_size=8).hexdigest()
    return Graph(network, numbers, {**shown, "names": names, "key": key})


def _is_position(node: Any) -> bool:
    return type(node) is tuple and len(node) == 2 and all(isinstance(v, int | float) and abs(v) < 1e100 for v in node)
