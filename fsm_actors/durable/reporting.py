"""Telling observers and the log what has been committed."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, Final

from fsm_actors.durable.actor import Home
from fsm_actors.durable.refs import DurableRef
from fsm_actors.durable.turn import Stage, Turn
from fsm_actors.engine import logs
from fsm_actors.errors import SnapshotError, warn

_NAMES: Final = 1000  # of unhandled events that are counted apart


def tell_of_turn(home: Stage, turn: Turn) -> None:
    for name, refusal in turn.missed:
        kind = name[:200] if len(home.unhandled) < _NAMES else ""
        home.unhandled[kind] += 1
        if not home.keeps_unhandled:  # some charts ignore events as a rule, so only the first of a name is an alert
            tell, level = (logs.alert, "warning") if home.unhandled[kind] == 1 else (logs.report, "info")
            tell(level, "an unhandled event was dropped", actor=turn.name, cause=str(refusal))
    for cause in turn.losses:
        logs.report("warning", cause, actor=turn.name)
        with suppress(Warning):  # where warnings are errors, there is no caller to raise it to
            warn(cause)
    for method, *arguments in turn.notes:
        if method == "on_error":
            logs.alert("error", "an event was set aside", actor=turn.name, exc_info=arguments[-1])
        if method in home.observers.methods:
            assert turn.change.row is not None
            with suppress(SnapshotError):
                home.observers.notify(method, *arguments or [turn.chart.read(turn.change.row)])


def tell_of_dead_letter(home: Home, to: str, letter: str) -> None:
    saved: dict[str, Any] = json.loads(letter)
    sender = saved.get("from")
    logs.alert("warning", "dead letter", actor=to, event_name=saved["name"], sender=sender)
    if "on_dead_letter" in home.observers.methods:
        with suppress(SnapshotError):
            event = home.codec.lenient.begin(saved).value(saved["event"])
            home.observers.notify("on_dead_letter", to, event, sender and DurableRef(home.codec.port, sender))
