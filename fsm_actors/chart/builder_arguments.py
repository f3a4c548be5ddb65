"""Checks the arguments of the builder, `api.chart`, and turns them into the records of `spec`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import Any

from fsm_actors.chart.data import data_class, declare_field
from fsm_actors.chart.events import name_of
from fsm_actors.chart.handles import reference_of
from fsm_actors.chart.spec import RULE_KEYS, Code, Reference, RequestSpec, RuleSpec, argument_of
from fsm_actors.errors import ChartError, DataError, UsageError, Where, suggest

# What other libraries call these words, so that an error can suggest ours.
_SYNONYMS = {"target": "to", "dest": "to", "guard": "when", "cond": "when", "action": "do", "actions": "do"}


def declared_class(
    defaults: Mapping[str, Any], kinds: Mapping[str, Any], transient: Collection[str], where: Where
) -> type:
    names = {**defaults, **kinds}
    if unknown := [name for name in transient if name not in names]:
        raise ChartError(f"`transient` names {unknown[0]!r}, which is no field{suggest(unknown[0], names)}", where)
    try:
        return data_class([declare_field(name, defaults, kinds.get(name), name in transient) for name in names])
    except DataError as error:
        raise ChartError(str(error), where) from None


def references_of(targets: Any, where: Where) -> tuple[Reference, ...]:
    try:
        return tuple(map(reference_of, targets if isinstance(targets, list | tuple) else [targets]))
    except UsageError as error:
        raise ChartError(str(error), where) from None


def event_names(events: Any) -> tuple[str, ...]:
    return tuple(map(name_of, event_list(events)))


def event_list(events: Any) -> list[Any]:
    if isinstance(events, str | Enum | type) or not isinstance(events, Iterable):
        return [events]
    return sorted(events, key=name_of) if isinstance(events, set | frozenset) else list(events)


def checked_number(word: str, value: Any, where: Where) -> int:
    if not isinstance(value, int | float):
        raise ChartError(f"`{word}` must be a number, not {value!r:.80}", where)
    return value  # type: ignore[return-value]


def codes_of(do: Any, where: Where) -> tuple[Code, ...]:
    return tuple(Code(body, where) for body in (do if isinstance(do, list | tuple) else [do]))


def rule_of(words: Mapping[str, Any], where: Where) -> RuleSpec:
    for word in words:
        if word not in RULE_KEYS:
            meant = _SYNONYMS.get(word, word)
            raise ChartError(f"a rule has no {word!r}{suggest(meant, RULE_KEYS)}", where)
    words = {word: value for word, value in words.items() if value is not None and (word != "pop" or value)}
    move, *others = [word for word in words if word in ("to", "push", "pop")] or [""]
    if others:
        raise ChartError(f"a rule takes one of `to`, `push` and `pop`, not both `{move}` and `{others[0]}`", where)
    return RuleSpec(
        where,
        move or None,
        targets=references_of(words[move], where) if move in ("to", "push") else (),
        when=Code(words["when"], where) if "when" in words else None,
        events=event_names(words.get("events", ())),
        do=codes_of(words.get("do", ()), where),
        priority=checked_number("priority", words.get("priority", 0), where),
        reenter=words.get("reenter", False),
        within=references_of(words["within"], where)[0] if "within" in words else None,
        result=name_of(words["result"]) if "result" in words else None,
        missing=words.get("missing"),
        meta=words.get("meta"),
        args=_arguments_of(words["args"], where) if "args" in words else None,
    )


def _arguments_of(given: Any, where: Where) -> dict[str, Code]:
    if not isinstance(given, Mapping):
        raise ChartError(f"`args` must be a mapping of fields to expressions or functions, not {given!r:.80}", where)
    return {name: argument_of(value, where) for name, value in given.items()}


def request_of(resource: Any, amount: Any, rank: Any, preempt: Any, where: Where) -> RequestSpec:
    def value(given: Any) -> Any:
        return Code(given, where) if isinstance(given, str) or callable(given) else given

    if not isinstance(preempt, bool):
        raise ChartError(f"`preempt` must be True or False, not {preempt!r:.80}", where)
    return RequestSpec(Code(resource, where) if callable(resource) else resource, value(amount), value(rank), preempt)


def outcome_of(given: Any, where: Where) -> tuple[RuleSpec, ...]:
    if given is None:
        return ()
    several = isinstance(given, list | tuple) and any(isinstance(item, Mapping) for item in given)
    rules = given if several else [given]
    return tuple(rule_of(rule if isinstance(rule, Mapping) else {"to": rule}, where) for rule in rules)
