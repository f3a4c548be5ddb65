"""Reports what has been committed to the observers and to the log."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, Final

from fsm_actors.durable.host import Host
from fsm_actors.durable.refs import DurableRef
from fsm_actors.durable.turn import Turn
from fsm_actors.engine import logs
from fsm_actors.errors import SnapshotError, warn

_NAMES: Final = 1000  # the most names of unhandled events that are counted separately


def report_turn(host: Host, turn: Turn) -> None:
    for name, refusal in turn.missed:
        kind = name[:200] if len(host.unhandled) < _NAMES else ""
        host.unhandled[kind] += 1
        if (
            not host.options.keeps_unhandled
        ):  # some charts ignore events as a rule, so only the first of a name is an alert
            log, level = (logs.alert, "warning") if host.unhandled[kind] == 1 else (logs.report, "info")
            log(level, "an unhandled event was dropped", actor=turn.name, cause=str(refusal))
    for cause in turn.losses:
        logs.report("warning", cause, actor=turn.name)
        with suppress(Warning):  # where warnings are errors, there is no caller to raise it to
            warn(cause)
    for method, *arguments in turn.notes:
        if method == "on_error":
            logs.alert("error", "an event was set aside", actor=turn.name, exc_info=arguments[-1])
        if method in host.observers.methods:
            assert turn.change.row is not None
            with suppress(SnapshotError):
                host.observers.notify(method, *arguments or [turn.chart.read(turn.change.row)])


def report_dead_letter(host: Host, to: str, message: str) -> None:
    saved: dict[str, Any] = json.loads(message)
    sender = saved.get("from")
    logs.alert("warning", "dead letter", actor=to, event_name=saved["name"], sender=sender)
    if "on_dead_letter" in host.observers.methods:
        with suppress(SnapshotError):
            event = host.codec.lenient.begin(saved).value(saved["event"])
            host.observers.notify("on_dead_letter", to, event, sender and DurableRef(host.codec.port, sender))
