"""A scenario's `space`, and the `scatter` of its entries: how a file spells them.

Sizes may be params, so what is read is a `Layout`, which makes the space anew for each set of values.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Final, TypeAlias

from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.errors import UsageError, suggest
from fsm_actors.scenario.model import Layout, Scatter
from fsm_actors.scenario.space_tables import read_edges, read_layer
from fsm_actors.space.shapes import Network

KINDS: Final = ("plane", "grid", "network")
KEYS: Final = (*KINDS, "wrap", "capacity", "layers", "shows")
_TAKEN_BY: Final = {"wrap": ("plane", "grid"), "capacity": ("grid",), "layers": ("grid",)}

WithTable: TypeAlias = Callable[[Item, Callable[[str, str], Any]], Any]
"""Calls a function with the text and the path of the table that an item names. None if that fails."""


class SpaceReader:
    def __init__(self, reader: Reader, params: Mapping[str, Any], with_table: WithTable) -> None:
        self._reader, self._params, self._with_table = reader, params, with_table

    def layout(self, item: Item | None, node_kinds: Collection[str]) -> Layout | None:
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
        layout = Layout(kinds[0], item.place, reader.names(keys.get("shows")))
        if "network" in keys:
            layout = replace(layout, network=self._network(keys["network"], node_kinds, layout.shows))
        else:
            wrap, layers = keys.get("wrap"), reader.mapping(keys.get("layers"), "`layers`")
            layout = replace(
                layout,
                size=self._pair(keys[layout.kind], "a width and a height, as in [100, 100]"),
                wrap=self._value(wrap) if _is_param(wrap) else reader.flag(wrap),
                capacity=self._value(keys.get("capacity")),
                layers={name: self._layer(name, one) for name, one in layers.items()},
            )
        return layout if len(reader.faults) == before else None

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

    def _value(self, item: Item | None) -> Any:
        if item and _is_param(item) and (name := item.value[1:]) not in self._params:
            self._reader.fault(item, f"there is no param {name!r:.80}{suggest(name, self._params)}")
        return self._reader.plain(item)

    def _pair(self, item: Item, wanted: str) -> list[Any]:
        if isinstance(item.value, list) and len(item.value) == 2:
            return [self._value(one) for one in item.value]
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
        default = reader.plain(keys.get("default"))
        if "from" not in keys:
            return None
        if keys["from"].value is None:
            reader.expected(keys["from"], "the path of a table")
        return self._with_table(keys["from"], lambda text, file: read_layer(text, file, reader, name, default))

    def _network(self, item: Item, node_kinds: Collection[str], shows: Collection[str]) -> Network | None:
        reader = self._reader
        if isinstance(item.value, str):
            found = self._with_table(item, lambda text, file: read_edges(text, file, reader, node_kinds))
            nodes, edges = found or ((), ())
        elif item.value and isinstance(item.value, list):
            nodes, edges = (), reader.plain(item) or ()
        else:
            reader.expected(item, "the path of a table of links, or a list of pairs")
            return None
        try:
            return Network(edges, nodes=nodes, shows=shows)
        except UsageError as error:
            reader.fault(item, str(error))
            return None


def _is_param(item: Item | None) -> bool:
    return item is not None and isinstance(item.value, str) and item.value.startswith("$")
