"""Lint for `always` rules: loops, and guards that will not be looked at in time.

A loop is reported only if it cannot end: from one rule the machine is followed, with that rule's guard taken
as true and those asked before it as false, until it is back where it was. The search gives up at any other
guard, and at any code that could change a guard's answer.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Final

from fsm_actors.chart import scopes
from fsm_actors.chart.model import Action, Model, Node, Rule
from fsm_actors.describe import captions
from fsm_actors.describe.analysis import analyse
from fsm_actors.engine.run.program import in_asking_order
from fsm_actors.engine.run.xstate import may_idle
from fsm_actors.views.lint.findings import Finding
from fsm_actors.views.lint.shadowed_rules import guard_key, leaves_its_state

_FARTHEST: Final = 16  # steps followed, and rules looked at in each, on the strength of one guard


def reading_outside(model: Model) -> Iterator[Finding]:
    for node in model.nodes:
        rules = [rule for rule in node.rules if rule.trigger == "always"]
        if any(rule.guard is None and not rule.events and leaves_its_state(rule) for rule in rules):
            continue  # a junction: the machine never rests here, so the guards are read at the right moment
        for rule in rules:
            if rule.guard and (read := analyse(model)[rule.guard].outside):
                what = f"me.{read[0]}" if read[0] in ("shared", "world") else read[0]
                message = (
                    f"`always {captions.guard(rule)}` in {node.label!r} reads `{what}`, which can change while the "
                    "machine rests, unnoticed; use `poll`"
                )
                yield Finding(rule.guard.where or rule.where, "always-outside", message)


def loops(model: Model, reached: set[Node]) -> Iterator[Finding]:
    search = _Search(model)
    reported: set[Rule] = set()
    for node, rules in search.rules.items():
        for rule in rules[:_FARTHEST] if node in reached else ():
            loop, guarded = ([], False) if rule in reported else search.loop_from(rule)
            if len(loop) == 1 and may_idle(loop[0][1]):
                continue  # XState 5 comes to rest there
            if loop and reported.isdisjoint(taken for _, taken in loop):
                reported.update(taken for _, taken in loop)
                yield _finding(loop, guarded)


def _finding(loop: list[tuple[Node, Rule]], guarded: bool) -> Finding:
    rule = next((rule for _, rule in loop if rule.guard), loop[0][1])
    if rule.move is None:
        what = f"`{captions.whole(rule)}` in {rule.node.label!r} fires again and again"
    else:
        names = [repr(leaf.name) for leaf, _ in loop[:8]] + ["..."] * (len(loop) > 8)
        what = f"`always` goes round for ever, {' -> '.join([*names, names[0]])}"
    if not guarded:
        return Finding(rule.where, "always-loop", f"{what}; add a `when`, or use `poll`", "error")
    advice = "move the rule into the states that it should leave, or change what the guard reads"
    condition = f"once {captions.guard(rule)} holds" if rule.guard else "unless a guard holds at once"
    return Finding(rule.where, "always-loop", f"{what}, {condition}; {advice}")


class _Search:
    def __init__(self, model: Model) -> None:
        self.analyses = analyse(model)
        self.rules: dict[Node, list[Rule]] = {}
        self.busy: dict[Node, set[Node]] = {}  # for a parallel state, its regions with such rules
        self.crossing = False  # whether one of the rules reaches out of its region
        self.walked: set[Node] = set()  # leaves already followed with nothing assumed
        for node in model.nodes:
            if rules := [rule for rule in node.rules if rule.trigger in ("always", "gather")]:
                self.rules[node] = in_asking_order(rules)
                for above in node.lineage[:-1]:
                    if above.parallel:
                        self.busy.setdefault(above, set()).add(region := above.toward(node))
                        self.crossing |= any(rule.move and rule.scope.index < region.index for rule in rules)
                        self.crossing |= any(rule.move and rule.scope.index > region.last for rule in rules)

    def loop_from(self, first: Rule) -> tuple[list[tuple[Node, Rule]], bool]:
        leaf = next((node for node in scopes.inside(first.node, (), {}) if not node.states), first.node)
        assumed: dict[Hashable, bool] = {}
        read: set[str] = set()
        for rule in self.asked(leaf):
            if (key := guard_key(rule.guard)) is not None:
                if (fields := _fields_read(rule.guard)) is None:
                    return [], False
                assumed.setdefault(key, rule is first)
                read |= fields
            if rule is first or key is None:
                break
        steps: dict[Node, Rule] = {}
        while leaf not in steps:
            if (len(steps) >= _FARTHEST if assumed else leaf in self.walked) or not (step := self.step(leaf, assumed)):
                return [], False
            if not assumed:
                self.walked.add(leaf)
            steps[leaf], onward, actions = step
            if any(self.analyses[action].stops or self.analyses[action].incomplete for action in actions):
                return [], False
            if assumed and any(_may_change(action, read) for action in actions):
                return [], False
            leaf = onward
        return list(steps.items())[list(steps).index(leaf) :], bool(assumed)

    def asked(self, leaf: Node) -> list[Rule]:
        rules = (rule for node in leaf.lineage for rule in self.rules.get(node, ())[:_FARTHEST])
        return in_asking_order(rules)[:_FARTHEST]

    def step(self, leaf: Node, assumed: dict[Hashable, bool]) -> tuple[Rule, Node, list[Action]] | None:
        """The rule that is sure to fire in `leaf`, the leaf that it leads to, and the code on the way."""
        beside = any(len(busy := self.busy.get(node, ())) > (node.toward(leaf) in busy) for node in leaf.lineage[:-1])
        if (beside and (assumed or self.crossing)) or (leaf.final and len(leaf.lineage) == 2):
            return None
        for rule in self.asked(leaf):
            holds = True if (key := guard_key(rule.guard)) is None else assumed.get(key)
            if holds is None or rule.events or rule.move in ("push", "pop") or rule.args is not None:
                return None
            if not holds:
                continue
            if rule.move is None:
                return rule, leaf, list(rule.effects)
            entered = list(islice(scopes.inside(rule.scope, rule.targets, {}, rule.regions), 100))
            left = leaf.lineage[len(rule.scope.lineage) :]
            if not any(area.overlaps(leaf) for area in rule.regions or [rule.scope]) or len(rule.regions) > 1:
                return None
            if any(node.parallel or node.remembers for node in (*left, *entered)) or rule.targets[0].history:
                return None
            hooks = [node.hooks.get("exit", ()) for node in left] + [node.hooks.get("enter", ()) for node in entered]
            return rule, entered[-1], [*rule.effects, *(action for some in hooks for hook in some for action in hook)]
        return None


def _fields_read(guard: Action | None) -> set[str] | None:
    """The names in a guard; None if its answer may change while those fields do not."""
    if guard is None or guard.expression is None or "me" in guard.expression.uses or guard_key(guard) is guard:
        return None
    return _words(guard.expression.tree)


def _words(tree: ast.AST) -> set[str]:
    return {word for node in ast.walk(tree) for part in ("id", "attr", "arg") if (word := getattr(node, part, None))}


def _may_change(action: Action, fields: set[str]) -> bool:
    if action.expression is None:
        return True
    tree, bound = action.expression.tree, action.part.spec.bindings
    if any(word == "unset" or callable(bound.get(word)) for word in _words(tree)):
        return True
    for node in ast.walk(tree):
        stores = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        calls = isinstance(node, ast.Call) and (isinstance(node.func, ast.Attribute) or _words(node.func) == {"set"})
        if (stores or calls) and not fields.isdisjoint(_words(node)):
            return True
    return False
