"""Lint for the result of a sub-behaviour, which pops the visits that its call has interrupted unless they take it."""

from __future__ import annotations

from collections.abc import Iterator

from fsm_actors.chart.events import matches
from fsm_actors.chart.model import Model, Node, Rule
from fsm_actors.views.lint.findings import Finding


def discarded_visits(model: Model) -> Iterator[Finding]:
    """Only calls with `args` count, since unwinding the frames of plain pushes is a usual way to give up."""
    pushes: dict[Node, dict[Node, None]] = {}  # by the owner of a stack, the states that are pushed on it
    for rule in model.rules():
        if rule.move == "push":
            pushes.setdefault(rule.scope, {}).update(dict.fromkeys(rule.targets))
    for call in model.rules():
        if call.move != "push" or call.args is None:
            continue
        callee = call.args.part
        pops = [rule for node in callee.root.walk() for rule in node.rules if rule.move == "pop"]
        pops = [rule for rule in pops if rule.part is callee]
        for paused in filter(call.node.overlaps, pushes[call.scope]):
            names = [pop.result and ".".join((*callee.names, pop.result)) for pop in pops]
            lost = [name for name in names if name and not _is_taken(name, paused, call)]
            if lost:
                message = (
                    f"this call can interrupt {paused.label!r}, which has no rule for the result {lost[0]!r}, so that "
                    f"result would pop the interrupted visit too; add a rule for it to {paused.label!r}"
                )
                # If the chart has another way to return, this result may be meant as an exception.
                yield Finding(call.where, "discarded-visit", message, "warning" if lost == names else "note")
                break


def _is_taken(name: str, paused: Node, call: Rule) -> bool:
    """While frames are left, only the states inside the stack's owner are asked."""
    nodes = (*paused.lineage[len(call.scope.lineage) : -1], *paused.walk())
    rules = (rule for node in nodes for rule in node.rules if rule.trigger == "on")
    return any(matches(rule.pattern, rule.part.local(name)) for rule in rules)
