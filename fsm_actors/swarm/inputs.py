"""Checks the data and the states that the user gives for a swarm's entities, before anything changes."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any

from fsm_actors.chart.data import Schema
from fsm_actors.errors import DataError, UsageError
from fsm_actors.swarm import dataframes, starts
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.refs import Book
from fsm_actors.swarm.values import varies


def check_size(n: Any, what: str, most: int) -> None:
    if isinstance(n, bool) or not hasattr(n, "__index__") or not 0 <= n <= most:
        raise UsageError(f"{what} is a whole number from 0 to {most:,}, not {n!r:.40}")


def newcomers(plan: Plan, size: int, data: Any, state: Any, book: Book) -> tuple[dict[str, Any], list[Any]]:
    """The checked data of new entities, and the states that they enter."""
    if dataframes.is_frame(data):
        data, state = dataframes.from_frame(plan, data, size, state)
    return _initial(plan, {} if data is None else data, size, book), starts.entries(plan.program, state, size)


def _flat(schema: Schema, given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in given.items():
        if name in schema.parts and isinstance(value, Mapping):
            yield from _flat(schema.parts[name][0], value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def checked(plan: Plan, given: Mapping[str, Any], size: int, book: Book) -> dict[str, Any]:
    values = {}
    for name, value in _flat(plan.model.schema, given):
        if name not in plan.columns:
            plan.model.schema.field(name)  # for its complaint, unless the chart declares no data at all
            raise DataError(f"there is no data field {name!r}; a swarm needs its fields declared in the chart's `data`")
        stored = plan.columns[name].checked(value, size, book)
        values[name] = stored.copy() if varies(stored) else stored  # it may be another column, as in set(x=y, y=x)
    return values


def _initial(plan: Plan, data: Any, size: int, book: Book) -> dict[str, Any]:
    schema = plan.model.schema
    if not isinstance(data, Mapping):
        instance = schema.make(data)
        data = {name: operator.attrgetter(name)(instance) for name in plan.columns}
    values = checked(plan, data, size, book)
    for name, column in plan.columns.items():
        if name not in values:
            values[name] = column.checked(_default(schema, name), size, book)
    return values


def _default(schema: Schema, name: str) -> Any:
    try:
        first, second = (schema.defaults([name])[name] for _ in range(2))
    except DataError:
        raise DataError(f"the field {name!r} has no default; give it a value in data=") from None
    if first != second and first == first:
        raise DataError(f"the default of the field {name!r} differs each time; give an array for it in data=")
    return first
