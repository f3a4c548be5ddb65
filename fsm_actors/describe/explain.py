"""Explaining why an event is taken, deferred or ignored.

An `Explainer` notes each answer while the engine's own `choose` asks the rules. The player uses one on the real
machine. `explain` uses one on a `DryRun`, and asks only the guards, so that no handler runs.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from fsm_actors.chart.events import BUBBLE, make_event
from fsm_actors.chart.model import Node, Rule, is_scxml
from fsm_actors.describe import captions
from fsm_actors.describe.analysis import fields_read
from fsm_actors.describe.dry_run import DryRun, detached
from fsm_actors.describe.text import shorten, visible
from fsm_actors.engine.observers import Step
from fsm_actors.engine.run.choose import choose, gathered
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Lazy
from fsm_actors.engine.run.step import can_move
from fsm_actors.errors import Where, suggest

Verdict = Literal["takes", "defers", "refuses", "declines", "fails", "loses", "not asked", "no rule"]


class Answer(NamedTuple):
    """What one rule of an active state would do with an event.

    `state` is the state's path, and `rule` describes the rule, or is empty if the state has none for the event.
    `verdict` says whether it takes the event, `reason` says why, and `where` is the rule's file and line.
    """

    state: str
    rule: str
    verdict: Verdict
    reason: str = ""
    where: Where | None = None

    def __str__(self) -> str:
        words = f"{self.state}: {self.verdict} `{shorten(self.rule, 100)}`" if self.rule else f"{self.state}: no rule"
        return visible(f"{words} ({self.reason})" if self.reason else words)


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What would happen if an event were sent, as `explain` returns it. Print it to read it as text.

    `event` is the event's name, and `outcome` is "taken", "deferred" or "unhandled". `answers` has an `Answer` for each
    rule, in the order in which they would be tried. `exited`, `paused`, `entered` and `resumed` are the paths of the
    states that would change. `note` is any further remark.
    """

    event: str
    outcome: Literal["taken", "deferred", "unhandled"]
    answers: tuple[Answer, ...]
    exited: tuple[str, ...] = ()
    paused: tuple[str, ...] = ()
    entered: tuple[str, ...] = ()
    resumed: tuple[str, ...] = ()
    note: str = ""

    @property
    def taken_by(self) -> tuple[str, ...]:
        """The paths of the states that take the event."""
        return tuple(answer.state for answer in self.answers if answer.verdict == "takes")

    def __repr__(self) -> str:
        head = f"{self.event}: {self.outcome}{' by ' * bool(self.taken_by)}{', '.join(self.taken_by)}"
        silent = [answer.state for answer in self.answers if not answer.rule]
        lines = [f"no rule in {listed(silent)}"] if silent else []
        lines += [str(answer) for answer in self.answers if answer.rule]
        return "\n  ".join(map(visible, filter(None, (head, *lines, changes(self), self.note))))


def listed(paths: list[str] | tuple[str, ...]) -> str:
    return ", ".join(paths[:12]) + (f" and {len(paths) - 12} more" if len(paths) > 12 else "")


def changes(step: Step | Explanation) -> str:
    kinds = {"exit": step.exited, "pause": step.paused, "enter": step.entered, "resume": step.resumed}
    return "; ".join(f"{kind} {listed(paths)}" for kind, paths in kinds.items() if paths)


def ask_rule(me: Entity, rule: Rule, asker: Callable[[Entity, Any], Any], event: Any) -> tuple[Any, Answer]:
    """Asks one rule, and returns its reply and the reason for it."""
    errors = len(me.work.errors) if me.work else 0
    me.running_action = me.program.outside
    reply = asker(me, event)
    verdict: Verdict = "defers" if rule.move == "defer" else "takes"
    reason = ""
    if reply is BUBBLE and me.work and len(me.work.errors) > errors:
        error = me.work.errors[-1][0]
        verdict, reason = "fails", f"the guard raised {type(error).__name__}: {error}"
    elif reply is BUBBLE and rule.handler and me.running_action is rule.handler:
        verdict, reason = "declines", "it returned BUBBLE"
    elif reply is BUBBLE:
        verdict, reason = "refuses", _refusal(me, rule, event)
    return reply, Answer(rule.node.label, captions.whole(rule), verdict, reason, rule.where)


def _refusal(me: Entity, rule: Rule, event: Any) -> str:
    if rule.trigger == "gather" and not gathered(me, rule):
        visit = (me.visits or {}).get(rule.node)
        heard = visit.heard.get(rule, ()) if visit else ()
        return f"still waiting for {', '.join(name for name in rule.events if name not in heard)}"
    if rule.trigger != "gather" and rule.events and ~me.mask & me.program.mask_of(rule):
        present = {rule.part.local(name) for name in me.inputs.sent | me.inputs.held} if me.inputs else set()
        return f"the event set lacks {', '.join(name for name in rule.events if name not in present)}"
    if rule.move in ("push", "pop") and not can_move(me, rule):
        return "its target is active already" if rule.move == "push" else "there is no frame to pop"
    if rule.args is not None and me.work is not None and rule.args.action in me.work.broken:
        return "its `args` have just raised an error"
    values = _values_read(me, rule, event)
    return f"the guard is false{': ' * bool(values)}{', '.join(values)}"


def _values_read(me: Entity, rule: Rule, event: Any) -> list[str]:
    """The fields of the data and of the event that a guard names, with their values."""
    assert rule.guard is not None
    schema, data, outer = rule.part.schema, rule.part.data_in(me.root), rule.part.outer
    try:
        tree = rule.guard.expression.tree if rule.guard.expression else ast.parse(captions.code(rule.guard))
    except SyntaxError:
        return []
    values: dict[str, Any] = {}
    for node in sorted(ast.walk(tree), key=lambda node: getattr(node, "col_offset", 0)):
        if isinstance(node, ast.Name) and node.id in schema.fields:
            values[node.id] = getattr(data, node.id, None)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = node.value.id
            holder = event if owner == "event" else getattr(data, owner) if owner in schema.parts else None
            if owner == "host" and outer and holder is None and owner not in (*schema.fields, *rule.part.spec.bindings):
                holder = outer.data_in(me.root)
            if hasattr(holder, node.attr):
                values[f"{owner}.{node.attr}"] = getattr(holder, node.attr)
    if is_scxml(rule):
        values |= {f"_event.data.{name}": getattr(event, name, None) for name in fields_read(rule.guard, tree)}
    return [f"{name} = {shorten(repr(value), 40)}" for name, value in values.items()]


def _is_full(me: Entity, rule: Rule) -> bool:
    visit = (me.visits or {}).get(rule.scope) if rule.move == "push" else None
    return visit is not None and len(visit.frames) >= me.program.model.spec.max_frames


class Explainer:
    """Follows one event. Make it before the event is offered, ask each rule through `ask`, and then `close` it."""

    def __init__(self, me: Entity, name: str) -> None:
        self.name, self.inbound = name, me.program.inbound[name]
        self.active = [] if me.finished else me.active(me.program.model.root)
        self.candidates = [] if me.finished else self.inbound.route.candidates(me)
        self.waiting = set(self.candidates)
        self.answers: dict[Rule, Answer] = {}
        self.note = self._note(me)
        self.hindrance = "the stack is full"  # why a rule that is chosen would make no step

    def ask(self, me: Entity, rule: Rule, asker: Callable[[Entity, Any], Any], event: Any) -> Any:
        self.waiting.discard(rule)
        reply, self.answers[rule] = ask_rule(me, rule, asker, event)
        if rule.args is not None and reply is not BUBBLE and not _is_full(me, rule):
            self.hindrance = "its `args` raise an error"
        return reply

    def close(self, step: Step | None) -> Explanation:
        chosen = {rule.node: rule for rule, answer in self.answers.items() if answer.verdict in ("takes", "defers")}
        around = {above: node for node in reversed(chosen) for above in node.lineage}
        winners = {(rule.state, rule.number) for rule in step.rules} if step else None
        ruled = {rule.node for rule in self.candidates}
        answers = [
            Answer(node.label, "", "no rule")
            for node in sorted(self.active, key=lambda node: (node.last, -node.index))
            if node.parent and node not in ruled and node not in around
        ]
        for rule in self.candidates:
            answer = self.answers.get(rule)
            if answer is None:
                first = around.get(rule.node) or next((node for node in rule.node.lineage if node in chosen), rule.node)
                reason = "an earlier rule answered" if first is rule.node else f"{first.label} answered first"
                answer = Answer(rule.node.label, captions.whole(rule), "not asked", reason, rule.where)
            elif answer.verdict == "takes" and winners is not None and (rule.node.path, rule.number) not in winners:
                answer = answer._replace(verdict="loses", reason="a rule that comes first leaves the same states")
            answers.append(answer)
        if step:
            moved = (step.exited, step.paused, step.entered, step.resumed)
            return Explanation(self.name, "taken", tuple(answers), *moved)
        if any(rule.move != "defer" for rule in chosen.values()):
            return Explanation(self.name, "taken", tuple(answers), note=f"nothing moves: {self.hindrance}")
        return Explanation(self.name, "deferred" if chosen else "unhandled", tuple(answers), note=self.note)

    def _note(self, me: Entity) -> str:
        """Where else the event has a meaning, for when no active state has a rule for it."""
        if me.finished:
            return "the machine has finished"
        if self.candidates:
            return ""
        if gatherers := [rule.node.label for rule in self.inbound.gathers if me.has(rule.node)]:
            return f"it counts towards the `gather` of {listed(gatherers)}"
        if self.inbound.bits:
            return "it is in the event set until the next tick"
        paused = {visit.node for visit in me.paused()}
        homes: list[Node] = [*self.inbound.route.rules, *(rule.node for rule in self.inbound.gathers)]
        if homes:
            return f"its rules are in {listed([node.label + ' (paused)' * (node in paused) for node in homes])}"
        known = dict.fromkeys(rule.pattern for rule in me.program.model.rules() if rule.pattern)
        return f"the chart has no rule for it{suggest(self.name, known)}"


def explain(me: Entity, event: object, fields: dict[str, Any]) -> Explanation:
    """What the machine would do with an event now, up to the end of the first step. The machine is not changed."""
    name, message = make_event(event, dict(fields))
    explainer = Explainer(me, name)

    def asker(rule: Rule) -> Callable[[Entity, Any], Any]:
        return lambda dry_run, given: explainer.ask(dry_run, rule, me.program.probes[rule], given)

    dry_run = DryRun(me, Lazy(asker))
    dry_run.mask |= explainer.inbound.bits
    if dry_run.inputs:
        dry_run.inputs.sent.add(name)
    message, event_class = detached(message), explainer.inbound.route.event_class
    if event_class and explainer.candidates:
        message = event_class.instance(message)
    choose(dry_run, explainer.candidates, message)
    for rule, answer in explainer.answers.items():
        if rule.handler and answer.verdict == "takes":
            could = "move" if rule.handler.is_async else "move or decline"
            explainer.answers[rule] = answer._replace(reason=f"a handler, not run here; it could {could}")
    return explainer.close(dry_run.last.step)
