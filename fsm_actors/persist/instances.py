"""Making an instance of a chart's data class, and those of its included charts, from saved values."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fsm_actors.chart.copying import CONTAINERS
from fsm_actors.chart.data import Schema
from fsm_actors.chart.objects import fill
from fsm_actors.chart.rebuilding import put, rebuilt
from fsm_actors.errors import DataError, SnapshotError
from fsm_actors.persist.decoding import refill
from fsm_actors.persist.encoding import WHOLE


def is_plain(schema: Schema) -> bool:
    """Whether an instance is made by setting its fields, and by nothing else."""
    cls: Any = schema.cls
    if schema.is_row:
        return False
    if not dataclasses.is_dataclass(schema.cls) or schema.parts or any(one.transient for one in schema.fields.values()):
        return False
    generated = getattr(getattr(cls.__init__, "__code__", None), "co_filename", None) == "<string>"
    unhooked = cls.__setattr__ is object.__setattr__ and cls.__new__ is object.__new__
    return (
        generated
        and unhooked
        and not hasattr(cls, "__post_init__")
        and not any(isinstance(getattr(cls, name, None), property) for name in schema.fields)
    )


def build_data(schema: Schema, values: dict[str, Any], old: Any, preset: Mapping[str, Any]) -> Any:
    own = {name: value for name, value in values.items() if "." not in name}
    for name, field in schema.fields.items():
        if field.transient and old is not None and WHOLE not in own and hasattr(old, name):
            own[name] = getattr(old, name)
        elif name not in own and name in preset:
            own[name] = preset[name]
    values_in, preset_in = _by_part(values), _by_part(preset)
    for part, (inner, given) in schema.parts.items():
        defaults = copy.deepcopy(inner.checked(given)) | preset_in.get(part, {})
        own[part] = build_data(inner, values_in.get(part, {}), getattr(old, part, None), defaults)
    if WHOLE in own:
        return _whole(schema, own[WHOLE], {part: own[part] for part in schema.parts})
    if not (schema.open or dataclasses.is_dataclass(schema.cls)):
        return _own_class(schema, own)
    data = _instance(schema, {name: own[name] for name in (*schema.fields, *schema.parts) if name in own})
    fill(data, own)
    return data


def _whole(schema: Schema, data: Any, parts: dict[str, Any]) -> Any:
    if not isinstance(data, schema.cls):
        raise SnapshotError(
            f"the data is a {type(data).__name__} that is not of the chart's class {schema.cls.__name__}; keep the "
            "class of a row as it is, and have a registered `load` return an instance of it"
        )
    put(data, parts)
    return data


def _own_class(schema: Schema, values: dict[str, Any]) -> Any:
    data = rebuilt(schema.cls, values, is_data=True)
    for name, field in schema.fields.items():
        if name not in values and field.default and not hasattr(data, name):
            with suppress(DataError):  # an attribute that the class sets only later
                put(data, {name: field.default()})
    return data


def _instance(schema: Schema, values: dict[str, Any]) -> Any:
    """The constructor runs for the sake of the fields that have no value, and must change or refuse no other."""
    mutable = [value for value in values.values() if type(value) in CONTAINERS]
    contents = list(map(copy.copy, mutable)) if hasattr(schema.cls, "__post_init__") else []
    try:
        return schema.construct(values)
    except Exception as error:
        lacking = [name for name in schema.fields if name not in values]
        if not lacking and dataclasses.is_dataclass(schema.cls):
            return object.__new__(schema.cls)
        if isinstance(error, DataError):
            raise
        raise SnapshotError(
            f"{schema.cls.__name__}(...) raised {error!r:.200}; make it take the saved values"
        ) from error
    finally:
        for value, content in zip(mutable, contents, strict=False):
            refill(value, content)


def _by_part(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The values of included charts: `left.ammo` is `ammo` under `left`."""
    parts: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        part, dot, rest = name.partition(".")
        if dot:
            parts.setdefault(part, {})[rest] = value
    return parts
