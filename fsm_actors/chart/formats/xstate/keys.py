"""The keys that XState has, and the test of whether a document is for XState 4, XState 5 or neither.

A document that would load as a chart file is always read as one, since stored charts must keep their meaning.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from fsm_actors.chart.formats import charts
from fsm_actors.chart.formats.items import Item
from fsm_actors.errors import warn

_STATE: Final = (
    *("id", "type", "initial", "states", "history", "target", "on", "after", "always", "onDone", "entry", "exit"),
    *("invoke", "meta", "description", "tags"),
)
_TOP: Final = ("context", "version", "$schema", "schemas")
_TRANSITION: Final = ("target", "actions", "meta", "description")
_INVOKE: Final = ("src", "id", "onDone", "onError", "meta", "description")

STATE_KEYS: Final = {
    4: (*_STATE, "key", "parallel", "onEntry", "onExit", "activities", "data"),
    5: (*_STATE, "output", "route"),
}
TOP_KEYS: Final = {
    4: (
        *(*STATE_KEYS[4], *_TOP),
        *("predictableActionArguments", "preserveActionOrder", "schema", "tsTypes", "strict", "delimiter"),
    ),
    5: (*STATE_KEYS[5], *_TOP, "types"),
}
TRANSITION_KEYS: Final = {4: (*_TRANSITION, "cond", "in", "internal"), 5: (*_TRANSITION, "guard", "reenter")}
INVOKE_KEYS: Final = {4: (*_INVOKE, "data", "autoForward"), 5: (*_INVOKE, "input", "systemId", "onSnapshot")}
_SUSPECT_DELAY: Final = 100  # a bare number from here up is likelier to be milliseconds than seconds


def version_of(document: Item) -> int | None:
    """4 or 5 for a machine of XState, and None for any other document."""
    top = document.value
    if not isinstance(top, dict) or "chart" in top or "actors" in top:
        return None
    is_json = document.where.file.lower().endswith(".json")
    if not ("id" in top or (is_json and top.keys() & {"initial", "type", "context", "key", "parallel"})):
        return None
    if not top.keys() & {"states", "on", "context", "invoke", "entry", "after"}:
        return None
    marks = list(_marks(document))
    theirs = [versions for versions in marks if versions]
    if len(theirs) > len(marks) - len(theirs):
        return 4 if marks.count({4}) > marks.count({5}) else 5
    if is_json and not marks:
        _warn_of_seconds(document)
    return None


def _marks(document: Item) -> Iterator[set[int]]:
    """For each feature that only XState has, the versions that have it. For one of chart files alone, an empty set."""
    states = list(_states(document))
    names = {name for state in states for name in _entries(state.value.get("states"))}
    knows_names = not any("include" in state.value for state in states)
    for state in states:
        words, is_top = state.value, state is document
        keys = (TOP_KEYS, charts.TOP_KEYS) if is_top else (STATE_KEYS, charts.STATE_KEYS)
        yield from _key_marks({key: item for key, item in words.items() if key != "data" or not is_top}, *keys)
        if is_top and "data" in words:
            yield set()
        if any(isinstance(words[key].value, list) for key in ("on", "after") if key in words):
            yield {4}
        if "" in _entries(words.get("on")):
            yield {4}
        if any("type" in _entries(action) for action in _each(words.get("exit"))):
            yield {4, 5}
        groups = [words.get("always"), words.get("onDone")]
        groups += [group for key in ("on", "after") for group in _entries(words.get(key)).values()]
        for invoke in _each(words.get("invoke")):
            yield from _key_marks(_entries(invoke), INVOKE_KEYS, ())
            groups += [_entries(invoke).get("onDone"), _entries(invoke).get("onError")]
        for transition in (one for group in groups for one in _each(group)):
            yield from _key_marks(_entries(transition), TRANSITION_KEYS, charts.TIMER_KEYS)
            target = transition.value
            if target is None or (isinstance(target, str) and knows_names and _is_theirs(target, names)):
                yield {4, 5}


def _is_theirs(target: str, names: set[str]) -> bool:
    return not target or ((target[0] == "#" or "." in target) and not names.issuperset(target.strip("/").split("/")))


def _key_marks(words: dict[str, Item], theirs: dict[int, tuple[str, ...]], ours: tuple[str, ...]) -> Iterator[set[int]]:
    for key in words:
        versions = {version for version, keys in theirs.items() if key in keys}
        if bool(versions) != (key in ours):
            yield versions


def _warn_of_seconds(document: Item) -> None:
    for state in _states(document):
        for delay, item in _entries(state.value.get("after")).items():
            if delay.isdecimal() and float(delay) >= _SUSPECT_DELAY:
                warn(
                    f"{item.place}: this file could be a chart file or XState's, and is read as a chart file, where "
                    f'"{delay}" is seconds; for XState\'s milliseconds add an "id" at the top, or else a "chart"'
                )
                return


def _states(state: Item) -> Iterator[Item]:
    if isinstance(state.value, dict):
        yield state
        for child in _entries(state.value.get("states")).values():
            yield from _states(child)


def _entries(item: Item | None) -> dict[str, Item]:
    return item.value if item and isinstance(item.value, dict) else {}


def _each(item: Item | None) -> list[Item]:
    return [] if item is None else item.value if isinstance(item.value, list) else [item]
