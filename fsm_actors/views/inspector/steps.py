"""A step in the words of the page: its cause, the states whose rules took it, and what it did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from fsm_actors.chart.events import name_of
from fsm_actors.chart.model import Model
from fsm_actors.describe import captions
from fsm_actors.engine.observers import RuleInfo, Step
from fsm_actors.runtime.core.entities import PARCEL
from fsm_actors.views.inspector.previews import event_preview, label

_CHANGES: Final = ("exited", "paused", "entered", "resumed")


def of_actor(step: Step, model: Model) -> tuple[dict[str, str], Any]:
    """The words, and the event if that is the cause. An `always` rule only sees the event of an earlier step."""
    by_event = not step.rules or step.rules[0].trigger == "on" or step.rules[0].number < 0
    if by_event:
        cause = "code" if step.event is None else event_preview(step.event)
    else:
        cause = label(", ".join(dict.fromkeys(_trigger(rule, model) for rule in step.rules)))
    by = label(", ".join(_last_name(rule.state) or step.chart for rule in step.rules))
    changes = {kind: _leaves(getattr(step, kind)) for kind in _CHANGES}
    return {"kind": "step", "cause": cause, "by": by, **changes}, step.event if by_event else None


def of_swarm(step: Step) -> dict[str, str]:
    """A swarm's actor only passes mail on, and its own states are none of the user's."""
    if name_of(step.event) == PARCEL:
        return {"kind": "life", "cause": "mail to single members"}
    return {"kind": "passed", "cause": event_preview(step.event)}


def _trigger(info: RuleInfo, model: Model) -> str:
    written = model.compiled.setdefault(_trigger, {})  # reading a lambda's source is slow
    if (key := (info.state, info.number)) not in written:
        node = next((node for node in model.nodes if node.path == info.state), None)
        rule = node.rules[info.number] if node and 0 <= info.number < len(node.rules) else None
        written[key] = label(f"{captions.trigger(rule)} {captions.guard(rule)}".strip(), 100) if rule else info.trigger
    return str(written[key])


def _leaves(paths: Sequence[str]) -> str:
    around = {path.rpartition("/")[0] for path in paths}
    return label(", ".join(_last_name(path) for path in paths if path not in around))


def _last_name(path: str) -> str:
    return path.rpartition("/")[2]
