"""The player's commands as they are typed: splitting a line, reading values, and what may come next."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.model import Model, Rule
from fsm_actors.chart.objects import has_fields
from fsm_actors.describe.captions import is_written
from fsm_actors.describe.event_fields import reading_of
from fsm_actors.engine.run.entity import Entity
from fsm_actors.errors import UsageError

COMMANDS: Final = {
    "send": ("EVENT [name=value ...]", "send an event, and show who was asked"),
    "why": ("[EVENT [name=value ...]]", "explain without sending; alone, what the other rules wait for"),
    "tick": ("[COUNT | DURATION]", "let time pass: tick, tick 10, tick 1.5s"),
    "hold": ("NAME ...", "keep names in the event set"),
    "release": ("NAME ...", "take them out again"),
    "set": ("field=value ...", "assign data"),
    "unset": ("[FIELD ...]", "put fields back to their defaults"),
    "capacity": ("RESOURCE=UNITS ...", "resize resources; with 0, requests wait"),
    "undo": ("[COUNT]", "take back the latest commands"),
    "reset": ("", "start again"),
    "show": ("", "show the states, stacks, timers and data"),
    "events": ("", "list the events that the active states have rules for"),
    "help": ("", "show this list"),
    "quit": ("", "leave"),
}
ALIASES: Final = {"explain": "why", "exit": "quit", "?": "help"}
_PIECES: Final = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|.""", re.DOTALL)


def split(line: str) -> list[str]:
    """The words of a line, up to a `#`. Quotes and brackets keep spaces inside a word, as does an `=`."""
    if len(line) > limits.EXPRESSION_LENGTH:
        raise UsageError(f"a command has at most {limits.EXPRESSION_LENGTH:,} characters")
    words, depth = [""], 0
    for piece in _PIECES.findall(line):
        if piece == "#" and not words[-1]:
            break
        if piece in "\"'" and not words[-1][-1:].isalnum():
            raise UsageError(f"a quote ({piece}) is not closed")
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "=" and not words[-1] and len(words) > 1:
            words.pop()
        if not piece.isspace() or depth > 0:
            words[-1] += piece
        elif words[-1] and not words[-1].endswith("="):
            words.append("")
    if depth > 0:
        raise UsageError("a bracket is not closed")
    return [word for word in words if word]


def value(text: str) -> Any:
    """A Python or JSON literal; anything else is text."""
    for read in ast.literal_eval, json.loads:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    if text.startswith(("[", "{")):
        raise UsageError(f"cannot read {text!r:.60}; write it as in Python or JSON, with quotes around text")
    return text


def name(word: str) -> str:
    return str(value(word)) if word[0] in "\"'" else word


def fields(words: Iterable[str]) -> dict[str, Any]:
    found = {}
    for word in words:
        key, equals, text = word.removesuffix(",").partition("=")
        if not (key and equals and text):
            raise UsageError(f"expected name=value, not {word!r:.60}")
        found[key] = value(text)
    return found


def quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w.*:-]+", word) else repr(word)


def event_names(rules: Iterable[Rule]) -> list[str]:
    """The names that the rules take, gather, or look for in the event set."""
    spelt = (word.removesuffix(".*") for rule in filter(is_written, rules) for word in (rule.pattern, *rule.events))
    return [word for word in dict.fromkeys(spelt) if word not in ("", "*")]


def event_class(model: Model, name: str) -> type | None:
    """The class by which the chart's rules name an event, if they do."""
    classes = (cls for part in model.parts for cls in part.spec.classes)
    return next((cls for cls in classes if cls.__name__ == name and has_fields(cls)), None)


def completions(me: Entity, before: list[str]) -> Iterator[tuple[str, str]]:
    """The words that can follow `before`, each with a hint."""
    model = me.program.model
    command = ALIASES.get(before[0].lower(), before[0].lower()) if before else ""
    if not before:
        yield from ((word, purpose) for word, (_, purpose) in COMMANDS.items())
    elif command in ("send", "why") and len(before) == 1:
        active = event_names(rule for rule in model.rules() if me.has(rule.node))
        hints = dict.fromkeys(active, "active")
        yield from ((quoted(word), hints.get(word, "")) for word in dict.fromkeys(active + event_names(model.rules())))
    elif command in ("send", "why"):
        yield from ((f"{field}=", "") for field in _event_fields(me.program.inbound[before[1]].route.rules))
    elif command == "hold":
        sets = (word for rule in model.rules() if rule.trigger != "gather" for word in rule.events)
        yield from ((quoted(word), "") for word in dict.fromkeys(sets))
    elif command == "release" and me.inputs:
        yield from ((quoted(word), "") for word in sorted(me.inputs.held))
    elif command in ("set", "unset"):
        yield from ((field + "=" * (command == "set"), "") for field in model.schema.names())


def _event_fields(rules: dict[Any, list[Rule]]) -> list[str]:
    actions = (action for some in rules.values() for rule in some for action in rule.actions())
    return list(dict.fromkeys(use.field for action in actions for use in reading_of(action).uses))
