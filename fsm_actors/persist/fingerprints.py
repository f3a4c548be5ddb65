"""What a snapshot says of a state's timers, gathers and tasks, so that `matching` can know them in a later chart.

A *fingerprint* is a row of checksums, from the least exact to the most: of the callbacks' names and the text of
expressions; of the callbacks' code; and of the plain values that their closures and defaults hold. Without
callbacks there is only the first. Code differs from one version of Python to the next, so the version is noted.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, NoneType
from typing import Any, Final, NamedTuple

from fsm_actors.chart.model import Action, Model, Node, Rule, Task, Timer

PYTHON: Final = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
NAMELESS: Final = "?"  # begins the first checksum if that says little: there is a lambda, or no action or pop
_DEEPEST: Final = 8  # functions and tuples inside each other


class Entries(NamedTuple):
    """Each list is in the state's own order. They are shared, so copy an entry before it leaves the package."""

    timers: list[dict[str, Any]]
    gathers: list[dict[str, Any]]
    tasks: list[dict[str, Any]]


def entries_of(model: Model, node: Node) -> Entries:
    found: Entries | None = model.compiled.get((Entries, node))
    if found is None:
        gathers = [_entry("gather", " ".join(sorted(rule.events)), None, [rule]) for rule in gathers_of(node)]
        found = Entries(list(map(_timer, node.timers)), gathers, list(map(_task, node.tasks)))
        model.compiled[Entries, node] = found
    return found


def behaviour_of(model: Model) -> str:
    """One checksum of all that a chart's states do. Charts from one factory differ in it if their arguments did."""
    states = [
        (
            entries_of(model, node),
            _entry("on", [rule.pattern for rule in node.rules], None, node.rules),
            {kind: _fingerprint([one for hook in hooks for one in hook]) for kind, hooks in sorted(node.hooks.items())},
        )
        for node in model.nodes
    ]
    return _checksum(states)


def gathers_of(node: Node) -> list[Rule]:
    return [rule for rule in node.rules if rule.trigger == "gather"]


def _timer(timer: Timer) -> dict[str, Any]:
    delay = timer.delay
    label, action = (delay.label, delay) if isinstance(delay, Action) else (delay, None)
    entry = _entry(timer.kind, timer.calendar.describe(str(label)) if timer.calendar else label, action, timer.rules)
    if timer.calendar and action is None:
        entry["fixed"] = True
    return entry if timer.id is None else entry | {"id": timer.id}


def _task(task: Task) -> dict[str, Any]:
    return _entry("run", task.run.label, task.run, [*task.done, *task.error])


def _entry(kind: str, label: Any, trigger: Action | None, rules: Sequence[Rule]) -> dict[str, Any]:
    """`label` and `waits` say what is waited for; `to` and `does` say what happens then."""
    actions = [action for rule in rules for action in rule.actions()]
    words = [(rule.move, rule.result, rule.guard is None, len(rule.effects)) for rule in rules]
    events = [sorted(rule.events) for rule in rules if rule.trigger != "gather"]
    targets = " ".join(target.path for rule in rules for target in rule.targets)
    does = _fingerprint(actions, words, events)
    if not actions and any(rule.move == "pop" for rule in rules):  # that says as much as a target would
        does = does.removeprefix(NAMELESS)
    entry = {kind: label, "to": targets, "does": does}
    if trigger and trigger.function:
        entry["waits"] = _fingerprint([trigger])
    if "waits" in entry or " " in entry["does"]:
        entry["python"] = PYTHON
    return entry


def _fingerprint(actions: Sequence[Action], *words: Any) -> str:
    parts = [_unwrapped(action.function) for action in actions if action.function]
    names = [str(action.label) for action in actions] + [getattr(inner, "__name__", "") for inner, _ in parts]
    fingerprint = [NAMELESS * (not names or "<lambda>" in names) + _checksum([names, *words])]
    if parts:
        codes = [getattr(inner, "__code__", None) for inner, _ in parts]
        fingerprint += [
            _checksum(_stable_form(tuple(codes), {})),
            _checksum(_stable_form(tuple(held for _, held in parts), {})),
        ]
    return " ".join(fingerprint)


def _unwrapped(callback: Any) -> tuple[Any, tuple[Any, ...]]:
    """The function inside a partial, a method, a decorator or an object, and the values that go with it."""
    held: list[Any] = []
    for _ in range(_DEEPEST):
        if isinstance(callback, partial):
            held += [*callback.args, *sorted(callback.keywords.items())]
            callback = callback.func
        elif isinstance(callback, MethodType):
            held.append(callback.__self__)
            callback = callback.__func__
        elif isinstance(callback, FunctionType):
            held += [callback.__defaults__, *(callback.__kwdefaults__ or {}).values()]
            for cell in callback.__closure__ or ():
                with suppress(ValueError):  # a cell that has no value yet
                    held.append(cell.cell_contents)
            if not hasattr(callback, "__wrapped__"):
                break
            callback = callback.__wrapped__
        elif isinstance(call := type(callback).__call__, FunctionType):
            callback = call
        else:
            break
    return callback, tuple(held)


def _stable_form(value: Any, seen: dict[int, Any], depth: int = 0) -> Any:
    """A value in a form that is the same in every process. Of what can change in place, only the type counts."""
    if type(value) in (str, bytes, float, complex, bool, NoneType):
        return value
    if type(value) is int:
        return hex(value)
    if isinstance(value, Enum):
        return value.name
    inside: Iterable[Any] = ()
    if isinstance(value, CodeType):  # not its lines, which an edit further up in its file moves
        inside, depth = (value.co_code, value.co_names, value.co_freevars, *value.co_consts), 0
    elif type(value) in (tuple, frozenset):
        inside = value
    elif isinstance(value, FunctionType | MethodType | partial) and id(value) not in seen:
        seen[id(value)] = value
        inner, held = _unwrapped(value)
        inside = getattr(inner, "__code__", None), *held
    parts = [_stable_form(item, seen, depth + 1) for item in inside] if depth < _DEEPEST else []
    return type(value).__name__, sorted(parts, key=ascii) if type(value) is frozenset else parts


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
