"""Reading a scenario's `space`, and the `scatter` of its entries."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Final, TypeAlias

from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.errors import DataError, UsageError
from fsm_actors.scenario.model import Scatter
from fsm_actors.scenario.params import filled, resolved
from fsm_actors.scenario.space_tables import LayerTable, read_edges, read_layer
from fsm_actors.space.shapes import Grid, Network, Plane, Space

KINDS: Final = ("plane", "grid", "network")
KEYS: Final = (*KINDS, "wrap", "capacity", "layers", "shows")
_TAKEN_BY: Final = {"wrap": ("plane", "grid"), "capacity": ("grid",), "layers": ("grid",)}

WithTable: TypeAlias = Callable[[Item, Callable[[str, str], Any], object], Any]
"""See `_ScenarioReader.with_table`."""


class SpaceReader:
    def __init__(self, reader: Reader, params: Mapping[str, Any], with_table: WithTable) -> None:
        self._reader, self._params, self._with_table = reader, params, with_table

    def space(self, item: Item | None, node_kinds: Collection[str]) -> Space | None:
        """None if there is no space, or it has a fault. `node_kinds` are the types of the charts' `node` fields."""
        reader, before = self._reader, len(self._reader.faults)
        if item is None or item.value is None:
            return None
        keys = {key: one for key, one in reader.mapping(item, "`space`", KEYS).items() if one.value is not None}
        kinds = [kind for kind in KINDS if kind in keys]
        if len(kinds) != 1:
            if len(reader.faults) == before:
                reader.fault(item, "a space has one of `plane`, `grid` and `network`, as in {plane: [100, 100]}")
            return None
        for key in keys:
            if kinds[0] not in _TAKEN_BY.get(key, kinds):
                reader.fault(keys[key], f"a {kinds[0]} takes no `{key}`; remove it, or use a grid")
        shows = reader.names(self._resolved(keys.get("shows")))
        if "network" in keys:
            return self._network(keys["network"], node_kinds, shows)
        width, height = self._pair(self._resolved(keys[kinds[0]]), "a width and a height, as in [100, 100]")
        wrap, capacity = reader.flag(self._resolved(keys.get("wrap"))), self._value(keys.get("capacity"))
        layers = {name: self._layer(name, one) for name, one in reader.mapping(keys.get("layers"), "`layers`").items()}
        if len(reader.faults) == before:
            with reader.checking(item):
                try:
                    if "plane" in keys:
                        return Plane(width, height, wrap, shows=shows)
                    return _grid(as_whole(width), as_whole(height), wrap, as_whole(capacity), layers, shows)
                except (UsageError, DataError) as error:
                    reader.fault(item, f"in `space`: {error}")
        return None

    def scatter(self, item: Item | None) -> Scatter | None:
        if item is None or item.value is None:
            return None
        if isinstance(item.value, dict):
            axes = self._reader.mapping(item, "`scatter`", ("x", "y"))
            wanted = "its lowest and its highest value, as in [0, 10]"
            return Scatter(item.place, area={axis: self._pair(one, wanted) for axis, one in axes.items()})
        if item.value == "each":
            return Scatter(item.place, each=True)
        flags = Reader()
        is_on = flags.flag(item)
        if flags.faults:
            self._reader.expected(item, "true, `each`, or an area such as {x: [0, 10], y: [0, 5]}")
        return Scatter(item.place) if is_on else None

    def _resolved(self, item: Item | None) -> Item | None:
        return resolved(item, self._params, self._reader)

    def _value(self, item: Item | None) -> Any:
        return self._reader.plain(self._resolved(item))

    def _pair(self, item: Item | None, wanted: str) -> list[Any]:
        if item and isinstance(item.value, list) and len(item.value) == 2:
            return list(map(self._reader.plain, item.value))
        if item:
            self._reader.expected(item, wanted)
        return [0, 0]

    def _layer(self, name: str, item: Item) -> Any:
        reader = self._reader
        if not isinstance(item.value, dict):
            if item.value is None or isinstance(item.value, list):
                reader.expected(item, "one value for all cells, or a table as {from: FILE.csv}")
            elif str(item.value).lower().endswith((".csv", ".tsv")):
                reader.fault(item, f"this would put a path into each cell; write {{from: {item.value:.80}}}")
            return self._value(item)
        keys = reader.mapping(item, "a layer", ("from", "default"), required=["from"])
        default = self._value(keys.get("default"))
        if "from" not in keys:
            return None
        if keys["from"].value is None:
            reader.expected(keys["from"], "the path of a table")
        read = partial(read_layer, reader=reader, name=name, default=default)
        return self._with_table(keys["from"], read, ("layer", name, default))

    def _network(self, item: Item, node_kinds: Collection[str], shows: Collection[str]) -> Network | None:
        reader = self._reader

        def network(nodes: Collection[Any], edges: Collection[Any]) -> Network | None:
            try:
                return Network(edges, nodes=nodes, shows=shows)
            except UsageError as error:
                reader.fault(item, str(error))
                return None

        def read(text: str, file: str) -> Network | None:
            return network(*read_edges(text, file, reader, node_kinds))

        found: Network | None = None
        if isinstance(item.value, str):
            found = self._with_table(item, read, ("network", shows))
        elif item.value and isinstance(item.value, list):
            found = network((), filled(reader.plain(item), self._params) or ())
        else:
            reader.expected(item, "the path of a table of links, or a list of pairs")
        return found


def _grid(width: Any, height: Any, wrap: bool, capacity: Any, layers: dict[str, Any], shows: Collection[str]) -> Grid:
    Grid(width, height, wrap, capacity, dict.fromkeys(layers, False))  # checks the limits before a table is spread out
    layers = {name: one.columns(width, height) if isinstance(one, LayerTable) else one for name, one in layers.items()}
    return Grid(width, height, wrap, capacity, layers, shows=shows)


def as_whole(value: Any) -> Any:
    """A param that began as a float stays one, and may still serve as a number of cells."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
