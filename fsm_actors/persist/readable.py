"""Python values as plain JSON for traces, tables and results. Unlike `encoding`, it loses their types."""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any

from fsm_actors import limits
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Model
from fsm_actors.chart.objects import (
    attributes,
    fields_in,
    is_model,
    is_pydantic,
    is_row,
)
from fsm_actors.persist.classes import registered
from fsm_actors.persist.encoding import AS_TEXT, AS_THEY_ARE, TEXT_TYPES, canonical, full_name, in_fixed_order
from fsm_actors.persist.swarm_hooks import swarms


def readable(value: Any, models: Iterable[Model] = ()) -> Any:
    """`value` as strict JSON for people and their tools. It cannot be read back, and it never fails.

    Sets are sorted lists, enums their values, actors their names, and objects their fields, less the transient.
    """
    savers = {cls: functions[0] for cls, functions in registered(models).items() if functions}

    def show(value: Any, around: tuple[int, ...]) -> Any:
        cls = type(value)
        if cls in AS_THEY_ARE or (cls is int and value.bit_length() < 4000):
            return value
        if cls is float:
            return value if value - value == 0 else json.dumps(value)
        if id(value) in around or len(around) >= limits.NESTING:
            return "..."
        around = (*around, id(value))
        if cls in savers:
            with suppress(Exception):
                return show(savers[cls](value), around)
        if isinstance(value, Enum):
            return show(value.value, around)
        if isinstance(value, Mapping):
            pairs = ((show(key, around), show(item, around)) for key, item in value.items())
            return {key if isinstance(key, str) else canonical(key): item for key, item in pairs}
        if isinstance(value, list | tuple | deque | set | frozenset):
            items = [show(item, around) for item in value]
            return in_fixed_order(items) if isinstance(value, set | frozenset) else items
        if isinstance(value, Event):
            return {**show(vars(value), around), "type": value.type}
        if cls.__module__ == "numpy" and hasattr(value, "tolist"):
            return show(value.tolist(), around)
        if cls.__module__.startswith("fsm_actors.") and not dataclasses.is_dataclass(value):
            return show(value.counts(), around) if cls is swarms.cls else getattr(value, "name", cls.__name__)
        if is_pydantic(cls) or is_row(cls):
            return show(fields_in(value), around)
        text = _as_text(value)
        return show(attributes(value), around) if text is None else text

    return show(value, ())


def _as_text(value: Any) -> str | None:
    """None for an object that is better shown by its attributes."""
    cls = type(value)
    if isinstance(value, BaseException):
        return f"{cls.__name__}: {value}"
    if dataclasses.is_dataclass(value) or is_model(cls) or cls is SimpleNamespace:
        return None
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if cls.__module__ == "datetime" and hasattr(value, "isoformat"):
        return str(value.isoformat())
    if cls is int:
        return hex(value)
    if cls.__module__ in TEXT_TYPES:
        return str(value)
    if isinstance(value, str) or full_name(cls) in (*AS_TEXT, "datetime.timedelta", "builtins.range"):
        return str(value)
    return None if not callable(value) and attributes(value) else f"<{cls.__name__}>"
