"""The player's commands, and the words that the prompt offers to complete them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Final

from fsm_actors.chart.model import Rule
from fsm_actors.describe.event_fields import field_uses
from fsm_actors.engine.run.entity import Entity
from fsm_actors.views.event_text import event_names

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


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w.*:-]+", word) else repr(word)


def completions(me: Entity, before: list[str]) -> Iterator[tuple[str, str]]:
    """The words that can follow `before`, each with a hint."""
    model = me.program.model
    command = ALIASES.get(before[0].lower(), before[0].lower()) if before else ""
    if not before:
        yield from ((word, purpose) for word, (_, purpose) in COMMANDS.items())
    elif command in ("send", "why") and len(before) == 1:
        active = event_names(rule for rule in model.rules() if me.has(rule.node))
        hints = dict.fromkeys(active, "active")
        yield from ((_quoted(word), hints.get(word, "")) for word in dict.fromkeys(active + event_names(model.rules())))
    elif command in ("send", "why"):
        yield from ((f"{field}=", "") for field in _event_fields(me.program.inbound[before[1]].route.rules))
    elif command == "hold":
        sets = (word for rule in model.rules() if rule.trigger != "gather" for word in rule.events)
        yield from ((_quoted(word), "") for word in dict.fromkeys(sets))
    elif command == "release" and me.inputs:
        yield from ((_quoted(word), "") for word in sorted(me.inputs.held))
    elif command in ("set", "unset"):
        yield from ((field + "=" * (command == "set"), "") for field in model.schema.names())


def _event_fields(rules: dict[Any, list[Rule]]) -> list[str]:
    actions = (action for some in rules.values() for rule in some for action in rule.actions())
    return list(dict.fromkeys(use.field for action in actions for use in field_uses(action).uses))
