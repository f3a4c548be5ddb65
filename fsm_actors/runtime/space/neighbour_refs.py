"""Turns the neighbours that Python code stores or sends into references, since a `Neighbour` goes out of date.

The code that is generated for expressions does this by itself.
"""

from __future__ import annotations

import copy
from collections import deque
from contextlib import suppress
from typing import Any

from fsm_actors.chart.events import Event, event_of
from fsm_actors.chart.language.sizes import SCALARS
from fsm_actors.chart.objects import contents, fields_in
from fsm_actors.space.members import Neighbour


def without_neighbours(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """`value` itself if it holds none, and else a copy with references in their places."""
    kind = type(value)
    if kind is Neighbour:
        return value.ref
    if kind in SCALARS:
        return value
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value  # for one that holds itself
        seen[id(value)] = _rebuilt(value, seen)
    return seen[id(value)]


def _rebuilt(value: Any, seen: dict[int, Any]) -> Any:
    def changed(items: Any) -> list[Any] | None:
        if SCALARS.issuperset(map(type, items)):
            return None
        new = [without_neighbours(item, seen) for item in items]
        return None if all(one is other for one, other in zip(new, items, strict=True)) else new

    if isinstance(value, dict):
        keys, values = changed(value), changed(value.values())
        if keys or values:
            twin = copy.copy(value)
            twin.clear()
            for key, item in zip(keys or value, values or value.values(), strict=True):
                twin[key] = item
            return twin
    elif isinstance(value, list | tuple | set | frozenset | deque):
        if items := changed(value):
            make: Any = getattr(value, "_make", type(value))
            return deque(items, value.maxlen) if isinstance(value, deque) else make(items)
    elif isinstance(value, Event):
        if items := changed(vars(value).values()):
            return event_of(value.type, dict(zip(vars(value), items, strict=True)))
    elif (names := getattr(type(value), "__dataclass_fields__", ()) or contents(value)) and (
        items := changed([getattr(value, name, None) for name in names])
    ):
        value = copy.copy(value)
        for name, item in zip(names, items, strict=True):
            object.__setattr__(value, name, item)
    return value


def replace_neighbours_in(data: Any) -> None:
    """Changes an entity's data in place, since hooks and the host may hold that object."""
    for name in list(getattr(type(data), "__dataclass_fields__", None) or fields_in(data)):
        value = getattr(data, name, None)
        if hasattr(type(value), "__dataclass_fields__"):  # such as the data of an included chart
            with suppress(RecursionError):
                replace_neighbours_in(value)
        elif (plain := without_neighbours(value)) is not value:
            object.__setattr__(data, name, plain)
