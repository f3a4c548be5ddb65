"""Lint for rules that never get their turn.

A rule is shadowed by one that is asked before it, in its state or with a higher priority around it, and that
is enabled whenever it is: the pattern is as wide, the event set is a subset, and the guard is none or the same.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from itertools import takewhile

from fsm_actors.chart.events import patterns_for
from fsm_actors.chart.model import Action, Model, Node, Rule
from fsm_actors.describe import captions
from fsm_actors.engine.run.program import in_asking_order
from fsm_actors.views.lint.findings import Finding

_BUBBLING = ("on", "poll", "always")


def guard_key(guard: Action | None) -> Hashable:
    """Equal for guards that are sure to agree; None for no guard, or one that always holds."""
    if guard is None or guard.expression is None:
        return guard
    tree = guard.expression.tree
    if isinstance(tree, ast.Constant) and tree.value:
        return None
    bound = guard.part.spec.bindings
    words = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}
    varies = any(word in ("random", "pop", "popleft") or callable(bound.get(word or "")) for word in words)
    local = guard.node if "me" in guard.expression.uses else None  # `time_in_state` differs between states
    return guard if varies else (guard.part, local, ast.dump(tree))


def leaves_its_state(rule: Rule) -> bool:
    return rule.move == "to" and any(area is rule.node or area.holds(rule.node) for area in _areas(rule))


def _areas(rule: Rule) -> tuple[Node, ...]:
    return rule.regions or ((rule.scope,) if rule.scope.holds(rule.node) else ())


def _always_takes(rule: Rule) -> bool:
    """Whether nothing but its guard and its event set can make it pass."""
    if rule.move == "push" and rule.args is None:  # which is not enabled while its targets are active
        scope, source = rule.scope, rule.node
        return scope.holds(source) and scope.toward(source) is not scope.toward(rule.targets[0])
    if rule.trigger == "gather":  # the later one fires next, unless this one has left
        return leaves_its_state(rule)
    return rule.move != "pop" and (rule.handler is None or rule.handler.is_async)


def _covering(pattern: str) -> list[str]:
    if not pattern.endswith("*"):
        return patterns_for(pattern) if pattern else [""]
    wider = [wide for wide in patterns_for(pattern.removesuffix(".*")) if wide.endswith("*")]
    return [wide for wide in wider if wide != "*" or not pattern.startswith("error.")]


def shadowed(model: Model) -> Iterator[Finding]:
    takers: dict[tuple[Hashable, ...], list[Rule]] = {}
    for node in model.nodes:
        lists = [timer.rules for timer in node.timers] + [
            rules for task in node.tasks for rules in (task.done, task.error)
        ]
        lists += [[acquisition.rule] for acquisition in node.acquisitions]
        groups = {rule: number for number, rules in enumerate(lists) for rule in rules}
        # A parallel state is not asked once another of its regions has answered, so it shadows nothing.
        homes = [node, *takewhile(lambda above: not above.parallel, node.lineage[-2::-1])]
        for rule in in_asking_order(node.rules):
            kind, guard = (rule.part, rule.trigger, groups.get(rule)), guard_key(rule.guard)
            events = set(rule.events)
            earlier = (
                other
                for home in (homes if rule.trigger in _BUBBLING else [node])
                if home.rules
                for pattern in _covering(rule.pattern)
                for condition in dict.fromkeys([None, guard])
                for first in ("", *rule.events)
                for other in takers.get((home, kind, pattern, condition, first), ())
                if events.issuperset(other.events) and (home is node or other.priority > rule.priority)
            )
            if other := next(earlier, None):
                if captions.is_written(rule):
                    yield _finding(rule, other)
            elif _always_takes(rule):
                takers.setdefault((node, kind, rule.pattern, guard, min(events, default="")), []).append(rule)
        yield from _late_timers(node)


def _finding(rule: Rule, other: Rule) -> Finding:
    first = " ".join(filter(None, (captions.trigger(other), captions.guard(other))))
    place = f" (line {other.where.line})" if other.where and other.where.line else ""
    if other.node is not rule.node:
        cause = f"`{first}` in {other.node.label!r}{place} has a higher priority; raise this one's, or guard that one"
    elif other.trigger == "after" and other.node.timers and first != captions.trigger(rule):
        cause = f"`{first}`{place} always comes first; guard that one, or remove this one"
    else:
        cause = f"`{first}`{place} is asked first and takes it; put this one before it, or guard that one"
    own = " ".join(filter(None, ("defer" * (rule.move == "defer"), captions.trigger(rule), captions.guard(rule))))
    return Finding(rule.where, "shadowed", f"`{own}` in {rule.node.label!r} never fires: {cause}")


def _late_timers(node: Node) -> Iterator[Finding]:
    """Timers that are due only after another has left the state for certain."""
    timers = [timer for timer in node.timers if timer.rules and not timer.calendar]
    fixed = [(timer.delay, timer) for timer in timers if not isinstance(timer.delay, Action)]
    leaver = None
    for _, timer in sorted(fixed, key=lambda pair: pair[0]):
        rules = in_asking_order(timer.rules)
        if leaver:
            yield _finding(rules[0], leaver)
        elif leaves_its_state(rules[0]) and guard_key(rules[0].guard) is None and not rules[0].events:
            leaver = rules[0]
