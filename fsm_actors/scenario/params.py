"""A scenario's params, which its file uses as `$name`.

A setting, such as `count` or `swarm`, is read as if the param's value stood in its place, and is read again when that
value changes. The fields under `data` and `set` hold the user's own text, so there `$5` stays text. They are filled in
when they are used, since a table can have a million of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.formats.items import Composer, Item
from fsm_actors.errors import suggest


def is_param(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("$")


def resolved(item: Item | None, params: Mapping[str, Any], reader: Reader) -> Item | None:
    """A copy of a setting, in which each `$name` is the value of that param. An unknown name is a fault."""

    def resolve(item: Item) -> Item:
        twin = item.twin()
        if isinstance(item.value, dict):
            twin.value = {key: resolve(one) for key, one in item.value.items()}
        elif isinstance(item.value, list):
            twin.value = list(map(resolve, item.value))
        elif is_param(item.value):
            if (name := item.value[1:]) not in params:
                reader.fault(item, f"there is no param {name!r:.80}{suggest(name, params)}")
            composer = Composer(item.where.file, reader.faults)
            composer.walk(params.get(name), item.where)
            twin = composer.root
        twin.key = item.key
        return twin

    return item and resolve(item)


def filled(value: Any, params: Mapping[str, Any]) -> Any:
    """A fresh copy of a plain value, in which each text that is `$` and the name of a param is that param."""
    if isinstance(value, str):
        return filled(params[value[1:]], {}) if value[:1] == "$" and value[1:] in params else value
    if isinstance(value, dict):
        return {key: filled(item, params) for key, item in value.items()}
    return [filled(item, params) for item in value] if isinstance(value, list) else value
