"""A step in the words of the page: its cause and sender, the states whose rules took it, and what it did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.events import name_of
from fsm_actors.chart.model import Model
from fsm_actors.describe import captions
from fsm_actors.engine.observers import RuleInfo, Step
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.core.entities import PARCEL
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.previews import event_preview, id_of, label, name_label, preview

_CHANGES: Final = ("exited", "paused", "entered", "resumed")


Words: TypeAlias = dict[str, Any]


class Narrator(Observer):
    """Puts into words what happens to the actors that a subclass traces."""

    traces_all = False
    _cause: tuple[Actor | None, Any, Words] = None, None, {}  # of the latest step: who took it, its event and sender

    def followed(self, name: str) -> Actor | None:
        raise NotImplementedError

    def note(self, actor: Actor, words: Words, event: Any = None) -> None:
        """It may be given an actor that it does not follow."""
        raise NotImplementedError

    def narrate(self, actor: Actor, step: Step, sender: Any) -> None:
        if swarm_in(actor.ref) is not None:
            if step.rules:
                self.note(actor, _of_swarm(step), step.event)
            return
        (words, event), (earlier, earlier_event, source) = _of_actor(step, actor.program.model), self._cause
        is_automatic = any(rule.trigger == "always" for rule in step.rules)
        if event is not None:
            source = _sender(sender)
        elif source and earlier is actor and step.event is earlier_event and is_automatic:
            source = {**source, "follows": label(name_of(earlier_event), 40)}
        else:
            source = {}
        self._cause = actor, step.event, source
        self.note(actor, words | source, event)

    def on_step(self, step: Step) -> None:
        if actor := self.followed(step.actor):
            self.narrate(actor, step, actor.sender)

    def on_unhandled(self, actor: str, event: Any) -> None:
        if found := self.followed(actor):
            self.note(found, {"kind": "unhandled", "cause": event_preview(event), **_sender(found.sender)}, event)

    def on_error(self, actor: str, error: BaseException) -> None:
        if found := self.followed(actor):
            self.note(found, {"kind": "error", "cause": preview(error)})

    def on_restart(self, ref: ActorRef[Any]) -> None:
        self.note(actor_of(ref), {"kind": "life", "cause": "restarted"})

    def on_stop(self, ref: ActorRef[Any]) -> None:
        self.note(actor_of(ref), {"kind": "life", "cause": "ended"})


def _sender(ref: Any) -> Words:
    """An actor that has ended keeps its number, by which a recording still finds its life."""
    if ref is None:
        return {}
    number = actor_of(ref).number if isinstance(ref, ActorRef) else -1
    return {"sender": name_label(ref.name), "sender_id": number if number >= 0 else id_of(ref)}


def _of_actor(step: Step, model: Model) -> tuple[Words, Any]:
    """The words, and the event if that is the cause. An `always` rule only sees the event of an earlier step."""
    by_event = not step.rules or step.rules[0].trigger == "on" or step.rules[0].number < 0
    if by_event:
        cause = event_preview(step.event) if step.event is not None else "code" if step.rules else _unprompted(step)
    else:
        cause = label(", ".join(dict.fromkeys(_trigger(rule, model) for rule in step.rules)))
    by = label(", ".join(_last_name(rule.state) or step.chart for rule in step.rules))
    changes = {kind: _leaves(getattr(step, kind)) for kind in _CHANGES}
    return {"kind": "step", "cause": cause, "by": by, **changes}, step.event if by_event else None


def _of_swarm(step: Step) -> Words:
    """A swarm's actor only passes mail on, and its own states are none of the user's."""
    if name_of(step.event) == PARCEL:
        return {"kind": "life", "cause": "mail to single members"}
    return {"kind": "passed", "cause": event_preview(step.event)}


def _unprompted(step: Step) -> str:
    return "start" if step.entered else "stop"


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
