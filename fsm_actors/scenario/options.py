"""The options of `spawn` and of `World`, as a scenario file spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final, cast

from fsm_actors.api.context import SpawnOptions, UpdateStrategy
from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.errors import UsageError, suggest
from fsm_actors.runtime.core.options import ACTIVATIONS, Every, Manual, OnChange, Restart, settings_from

KEYS: Final = ("mailbox", "overflow", "on_error", "supervise", "update", "stage")
RESTART_KEYS: Final = ("limit", "period", "backoff", "max_backoff")
LIMIT_KEYS: Final = ("rounds", "mail", "catch_up", "stall_after")
CHOICES: Final = {"timing": ("exact", "tick"), "activation": ACTIVATIONS}
WORLD_KEYS: Final = ("rate", "start", *CHOICES)  # which `--set` can change
RATE: Final = "the ticks in a second: a number above 0 and up to a million"
_STRATEGIES: Final = {"on_change": OnChange(), "manual": Manual()}


def spawn_options(reader: Reader, keys: Mapping[str, Item]) -> SpawnOptions:
    options: dict[str, Any] = {}
    for key in KEYS:
        if (item := keys.get(key)) is None or item.value is None:
            continue
        value: Any
        if key == "mailbox":
            value = reader.integer(item, None, least=1)
        elif key == "stage":
            value = reader.integer(item, None)
        elif key == "update":
            value = _strategy(reader, item)
        elif key == "on_error" and isinstance(item.value, dict):
            value = _restart(reader, item)
        else:
            value = reader.name(item)
        if value is not None:
            try:
                settings_from(cast("SpawnOptions", {key: value}))
                options[key] = value
            except UsageError as error:
                reader.fault(item, str(error))
    return cast("SpawnOptions", options)


def _strategy(reader: Reader, item: Item) -> UpdateStrategy | None:
    if isinstance(item.value, dict):
        every = reader.mapping(item, "`update`", ["every"], required=["every"]).get("every")
        return Every(reader.integer(every, 1, least=1))
    name = reader.name(item)
    if name is not None and name not in _STRATEGIES:
        reader.fault(item, f"update cannot be {name!r:.80}{suggest(name, [*_STRATEGIES, '{every: TICKS}'])}")
    return _STRATEGIES.get(name or "")


def _restart(reader: Reader, item: Item) -> Restart:
    inner = reader.mapping(item, "`on_error`", ["restart"]).get("restart")
    given: dict[str, Any] = {
        key: reader.integer(value, None, least=0) if key == "limit" else reader.duration(value, None)
        for key, value in reader.mapping(inner, "`restart`", RESTART_KEYS).items()
    }
    return Restart(**{key: value for key, value in given.items() if value is not None})


def is_rate(rate: float) -> bool:
    return 1e-9 <= rate <= 1e6


def choice(reader: Reader, top: Mapping[str, Item], key: str) -> str | None:
    """The value of one of the `CHOICES`, if the file gives it."""
    if (item := top.get(key)) is None or item.value is None:
        return None
    if item.value not in CHOICES[key]:
        reader.expected(item, " or ".join(f"`{word}`" for word in CHOICES[key]))
    return str(item.value)


def world_limits(reader: Reader, item: Item | None) -> dict[str, Any]:
    """Keywords for `World`."""
    found: dict[str, Any] = {}
    for key, value in reader.mapping(item, "`limits`", LIMIT_KEYS).items():
        if key == "stall_after":
            found[key] = reader.duration(value, None)
        else:
            found[f"max_{key}"] = reader.integer(value, None, least=1)
    return {key: value for key, value in found.items() if value is not None}
