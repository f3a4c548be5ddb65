"""The send form: from what was typed to an event, or to a refusal that names the mistake.

An error in a hook ends the actor, so the form checks all that it can before anything is sent. It runs none of the
chart's code, which could have effects. Reading code can err, so the user may send what it doubts anyway.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Final

from fsm_actors.chart import scopes
from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Action, Node, Rule
from fsm_actors.chart.objects import declared_names, takes_extras
from fsm_actors.describe.event_fields import FieldUses, field_uses
from fsm_actors.engine.run.program import Inbound
from fsm_actors.errors import DataError, UnknownName, UsageError, suggest
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views import event_text

_HINTS: Final = 20


class Doubt(UsageError):
    """The event could be sent, but the chart does not seem to be made for it."""


class Addressee:
    """An actor, a whole swarm, or one member, with the chart that will handle the event."""

    def __init__(self, actor: Actor, member: int | None) -> None:
        self.ref: Any = actor.ref if member is None else EntityRef(actor.ref, member)
        self.root: Any = actor.root
        self.program, leaves = actor.program, actor.leaves()
        if (swarm := swarm_in(actor.ref)) is not None:
            from fsm_actors.swarm.swarm import state_of

            self.program, self.root = state_of(swarm).plan.program, None
            paths = swarm.counts() if member is None else self.ref.states
            leaves = [node for node in self.program.model.nodes if node.path in paths]
        # Mail for an actor that is paused or busy waits, and may find it in any state.
        self.active = set() if actor.blocked else {node for leaf in leaves for node in leaf.lineage}

    def hint(self, name: str) -> list[str]:
        """The fields that the event's class has, or else those that its rules read."""
        if cls := event_text.event_class(self.program.model, name):
            return list(declared_names(cls)[:_HINTS])
        uses = (use for reading in self._readings(self.program.inbound[name]) for use in reading.uses)
        return list(islice(dict.fromkeys(use.field for use in uses), _HINTS))

    def event(self, name: str, fields: dict[str, Any], *, checked: bool) -> Any:
        model, inbound = self.program.model, self.program.inbound[name]
        if checked and not (inbound.route.rules or inbound.gathers or inbound.bits):
            known = event_text.event_names(model.rules())
            raise Doubt(f"the chart {model.name!r:.60} has no rule for the event {name!r:.60}{suggest(name, known)}")
        if checked and (cls := event_text.event_class(model, name)):
            fields = _checked_fields(cls, fields)
        elif checked:
            self._check(name, fields, inbound)
        return event_text.event(model, name, fields)

    def _check(self, name: str, fields: dict[str, Any], inbound: Inbound) -> None:
        uses = [use for reading in self._readings(inbound) for use in reading.uses]
        # A field may be meant for a state that is not active, or for any hook or `always` rule that sees the event.
        others = [rule for rule in self.program.model.rules() if rule.trigger == "always"]
        hooks = _hooks(self.program.model.nodes, "enter", "exit", "pause", "resume")
        rules = chain(*inbound.route.rules.values(), others)
        readings = [field_uses(action) for action in chain(hooks, *(rule.actions() for rule in rules))]
        known = dict.fromkeys(use.field for reading in readings for use in reading.uses)
        unknown = [field for field in fields if field not in known]
        for use in uses:
            if use.required and use.field not in fields:
                slip = f", not {unknown[0]!r:.60}" if unknown else ""
                raise Doubt(f"the event {name!r:.60} needs the field {use.field!r}{slip}")
        if unknown and not any(reading.incomplete for reading in readings):
            field = unknown[0]
            raise Doubt(f"no rule for the event {name!r:.60} reads the field {field!r:.60}{suggest(field, known)}")
        for use in uses:
            if use.field in fields and (misfit := use.complaint(fields[use.field], self.root)):
                raise Doubt(f"the field {use.field!r} of the event {name!r:.60} does not fit: {misfit}")

    def _readings(self, inbound: Inbound) -> Iterator[FieldUses]:
        """Of the code that the event would run now. If it would run none, or may be deferred, all its rules count."""
        rules = list(chain(*inbound.route.rules.values()))
        asked = [rule for rule in rules if rule.node in self.active]
        for rule in asked if asked and all(rule.move != "defer" for rule in asked) else rules:
            values = rule.args.values if rule.args else {}
            for name, value in values.items():
                yield field_uses(value, rule.args.part.schema.field(name) if rule.args else None)
            code = [action for action in rule.actions() if action not in values.values()]
            yield from map(field_uses, chain(code, self._hooks_run_by(rule)))

    def _hooks_run_by(self, rule: Rule) -> Iterator[Action]:
        if rule.move in ("to", "push"):
            left = sorted(
                (n for n in self.active if n is not rule.scope and rule.scope.holds(n)), key=lambda n: n.index
            )
            left = [node for node in left if not rule.regions or any(one.holds(node) for one in rule.regions)]
            yield from _hooks(left, "exit" if rule.move == "to" else "pause")
            yield from _hooks(scopes.inside(rule.scope, rule.targets, {}, rule.regions), "enter")


def _hooks(nodes: Iterable[Node], *kinds: str) -> Iterator[Action]:
    """Entering a state also works out its delays and its requests for resources."""
    for node in nodes:
        yield from (action for kind in kinds for hook in node.hooks.get(kind, ()) for action in hook)
        if "enter" in kinds:
            yield from (timer.delay for timer in node.timers if isinstance(timer.delay, Action))
            yield from (action for acquisition in node.acquisitions for action in acquisition.actions())


def _checked_fields(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    """A dataclass or a class of attrs does not check its types, so that is done as for an actor's data."""
    declared, what = Schema(cls).fields, f"the event {cls.__name__!r}"
    unknown = [field for field in fields if field not in declared] if declared and not takes_extras(cls) else []
    for field in declared.values():
        if field.default is None and field.name not in fields:
            raise UsageError(f"{what} needs the field {field.name!r}{f', not {unknown[0]!r:.60}' if unknown else ''}")
    if unknown:
        raise Doubt(f"{what} has no field {unknown[0]!r:.60}{suggest(unknown[0], declared)}")
    try:
        return {name: declared[name].check(value) if name in declared else value for name, value in fields.items()}
    except DataError as error:
        raise Doubt(f"in {what}, {error}") from None


def fields_in(text: str, monitor: Monitor) -> dict[str, Any]:
    """`who=@red-7` is a reference, and `who='@red-7'` is text."""
    return event_text.fields(event_text.split(text), lambda field, name: _reference(field, name, monitor))


def _reference(field: str, name: str, monitor: Monitor) -> Any:
    if name in monitor.actors:
        return monitor.actors[name].ref
    member = re.fullmatch(r"(.*)\[(\d{1,15})\]", name)
    if (
        member
        and member[1] in monitor.swarms
        and (ref := EntityRef(monitor.actors[member[1]].ref, int(member[2]))).alive
    ):
        return ref
    hint = suggest(name, monitor.actors)
    raise UnknownName(f"the field {field!r:.60} refers to {name!r:.60}, but there is no such actor{hint}")
