"""One event of a scenario, checked. Lists, JSON lines and CSV rows all come through here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from fsm_actors.chart.durations import to_seconds
from fsm_actors.errors import DataError, suggest
from fsm_actors.scenario.model import ACTIONS, Cue

KEYS: Final = ("at", "to", *ACTIONS, "data")
NO_DATA: Final[dict[str, Any]] = {}


def cue_from(given: Mapping[str, Any], file: str, line: int) -> Cue:
    """The cue for an event's keys and plain values. Raises `DataError`."""
    for key in given:
        if key not in KEYS:
            raise DataError(f"an event has no key {key!r:.80}{suggest(key, KEYS)} (its own fields go under `data`)")
    actions = [action for action in ACTIONS if given.get(action) is not None]
    if len(actions) > 1:
        raise DataError(f"an event does one thing, and this has `{actions[0]}` and `{actions[1]}`; make it two events")
    action = actions[0] if actions else ""
    if action == "set" and given.get("data"):
        raise DataError("`set` takes the fields itself, as in `set: {hp: 5}`; remove `data`")
    key = "set" if action == "set" else "data"
    data = NO_DATA if given.get(key) is None else given[key]
    if not isinstance(data, dict) or not all(isinstance(name, str) for name in data):
        raise DataError(f"`{key}` takes a mapping from names to values, not {data!r:.60}")
    name = "" if action == "set" else _name(given, action)
    return make_cue(given.get("at"), _name(given, "to"), action, name, data, file, line)


def _name(given: Mapping[str, Any], key: str) -> str:
    value = given.get(key)
    if value is not None and type(value) not in (str, int):
        raise DataError(f"`{key}` takes a name, not {value!r:.60}")
    return "" if value is None else str(value).strip()


def make_cue(at: Any, to: str, action: str, name: str, data: dict[str, Any], file: str, line: int) -> Cue:
    if at is None:
        raise DataError("an event needs `at`, its time; add it")
    if not (data if action == "set" else name):
        raise DataError("an event needs `send` and a name, or else `publish`, `hold`, `release` or `set`; add one")
    if action == "publish" and to:
        raise DataError("`publish` reaches all who subscribe; remove `to`, or use `send`")
    if action != "publish" and not to:
        raise DataError(f"`{action}` needs `to`, an actor's name or a pattern such as '*'; add it")
    if data and action in ("hold", "release"):
        raise DataError(f"`{action}` carries no data; remove it, or use `send`")
    return Cue(to_seconds(at), to, action, name, data or NO_DATA, file, line)
