"""A step in the words of the page: its cause and sender, the states whose rules took it, and what it did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.events import ERROR, name_of
from fsm_actors.chart.model import Model, Node
from fsm_actors.describe import captions
from fsm_actors.engine.observers import RuleInfo, Step
from fsm_actors.engine.run.records import Done, Move, Result
from fsm_actors.engine.run.settle import DONE
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.core.entity_refs import PARCEL
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.ended import how_it_ended
from fsm_actors.views.inspector.previews import event_preview, id_of, label, name_label, preview

_CHANGES: Final = ("exited", "paused", "entered", "resumed")

Words: TypeAlias = dict[str, Any]


class TakenStep(NamedTuple):
    """A step, with what can only be read from its actor while it is being taken."""

    step: Step
    sender: Any
    queued: list[Any]  # the events of the steps that the actor has queued for itself
    has_errors: bool

    @classmethod
    def of(cls, actor: Actor, step: Step) -> TakenStep:
        queued, work = [], actor.work
        for item in work.raised if work else ():
            if isinstance(item, Move | Done):
                queued.append(step.event if isinstance(item, Move) else DONE)
            elif isinstance(item, tuple):
                _, event, _, _ = item.envelope if isinstance(item, Result) else item
                queued.append(event)
        return cls(step, actor.sender, queued, bool(work and work.errors))

    def has_queued(self, event: Any) -> bool:
        return any(event is one for one in self.queued) or (self.has_errors and name_of(event) == ERROR)


class Narrator(Observer):
    """Puts into words what happens to the actors that a subclass traces.

    Only mail has a sender. A step that an actor takes by itself right afterwards, such as one for an `always` rule or
    for an event that it emitted, says which mail it `follows`.
    """

    traces_all = False

    def __init__(self) -> None:
        self.latest: dict[int, tuple[TakenStep, Words]] = {}  # for each actor, a step and the mail that led to it

    def followed(self, name: str) -> Actor | None:
        raise NotImplementedError

    def note(self, actor: Actor, words: Words, event: Any = None) -> None:
        """It may be given an actor that it does not follow."""
        raise NotImplementedError

    def source_of(self, actor: Actor, event: Any, sender: Any) -> Words:
        return {} if sender is None else {"sender": name_label(sender.name), "sender_id": id_of(sender)}

    def narrate(self, actor: Actor, taken: TakenStep) -> None:
        step = taken.step
        if swarm_in(actor.ref) is not None:
            if step.rules:
                self.note(actor, _of_swarm(step), step.event)
            return
        earlier, mail = self.latest.get(actor.number, (None, {}))
        if earlier is not None and earlier.step is step:  # it was taken over from a narrator that heard it first
            return
        is_queued = earlier is not None and earlier.has_queued(step.event)
        has_same_event = earlier is not None and step.event is earlier.step.event
        words, event = _of_actor(step, actor.program.model, is_queued and has_same_event)
        if is_queued or (has_same_event and any(rule.trigger in ("always", "unwind") for rule in step.rules)):
            source = mail
        elif event is not None:
            source = self.source_of(actor, event, taken.sender)
            mail = source and {**source, "follows": label(name_of(event), 40)}
        else:
            source = mail = {}
        self.latest[actor.number] = taken, mail
        if step.states or not actor.outcome:  # leaving a final state is no news
            self.note(actor, words | source, event)

    def on_step(self, step: Step) -> None:
        if actor := self.followed(step.actor):
            self.narrate(actor, TakenStep.of(actor, step))

    def on_unhandled(self, actor: str, event: Any) -> None:
        if found := self.followed(actor):
            earlier, mail = self.latest.get(found.number, (None, {}))
            is_queued = earlier is not None and earlier.has_queued(event)
            source = mail if is_queued else self.source_of(found, event, found.sender)
            self.note(found, {"kind": "unhandled", "cause": event_preview(event), **source}, event)

    def on_error(self, actor: str, error: BaseException) -> None:
        if found := self.followed(actor):
            self.note(found, {"kind": "error", "cause": preview(error)})

    def on_restart(self, ref: ActorRef[Any]) -> None:
        self.note(actor_of(ref), {"kind": "life", "cause": "restarted"})

    def _on_reload(self, actor: Actor, find: Callable[[str], Node | None]) -> None:
        self.note(actor, {"kind": "life", "cause": "reloaded"})

    def on_stop(self, ref: ActorRef[Any]) -> None:
        self.latest.pop((actor := actor_of(ref)).number, None)
        self.note(actor, {"kind": "life", "cause": how_it_ended(actor)})


def _of_actor(step: Step, model: Model, is_queued_move: bool) -> tuple[Words, Any]:
    """The words, and the event if that is the cause. Other steps only see the event of an earlier one."""
    first, event = step.rules[0] if step.rules else None, None
    if first is None:
        cause = name_of(step.event) if step.states else "stop"  # the others are "start" and "reload"
    elif first.trigger == "unwind":
        cause = "pop"
    elif first.number < 0 and (is_queued_move or step.event is None):
        cause = "goto" if first.move == "to" else str(first.move)
    elif first.number < 0 or first.trigger == "on":
        cause = event_preview(event := step.event)
    else:
        cause = label(", ".join(dict.fromkeys(_trigger(rule, model) for rule in step.rules)))
    by = label(", ".join(_last_name(rule.state) or step.chart for rule in step.rules))
    changes = {kind: _leaves(getattr(step, kind)) for kind in _CHANGES}
    return {"kind": "step", "cause": cause, "by": by, **changes}, event


def _of_swarm(step: Step) -> Words:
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
