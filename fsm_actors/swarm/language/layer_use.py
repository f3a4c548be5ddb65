"""Which code of a chart uses a layer that the chart writes, and so has to run in waves (see `layers`)."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fsm_actors.chart.language import names
from fsm_actors.chart.language.neighbours import layer_in
from fsm_actors.chart.language.source import Writer
from fsm_actors.chart.model import Action, Model, Rule
from fsm_actors.swarm.plan import Plan


class Span(NamedTuple):
    """Steps that follow each other, from the first that uses `layers` to the last."""

    start: int
    stop: int
    layers: frozenset[str]


def _written_layers(model: Model) -> frozenset[str]:
    found = set()
    for action in model.actions():
        for node in ast.walk(action.expression.tree) if action.expression else ():
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                found.add(layer_in(Writer(action.part), node))
    return frozenset(filter(None, found))


def layers_in(action: Action, written: frozenset[str], node: ast.AST | None = None) -> frozenset[str]:
    """Those of `written` that the action uses, or that this `node` of it does."""
    if not written or action.expression is None:
        return frozenset()
    scope, nodes = Writer(action.part), ast.walk(node or action.expression.tree)
    return written & {layer_in(scope, one) for one in nodes if isinstance(one, ast.Attribute)}


def spans(uses: Sequence[frozenset[str]]) -> list[Span]:
    """`uses` has the layers of each step. The spans of layers that overlap are made one."""
    found: list[Span] = []
    for step, layers in enumerate(uses):
        if layers:
            stop = 1 + max(later for later, theirs in enumerate(uses) if theirs & layers)
            if found and step < found[-1].stop:
                found[-1] = Span(found[-1].start, max(stop, found[-1].stop), found[-1].layers | layers)
            else:
                found.append(Span(step, stop, layers))
    return found


def moves_before_use(steps: Iterable[tuple[Action, ast.AST]], layers: frozenset[str]) -> bool:
    """Whether an entity may move, and then use one of `layers`. A wave cannot know which cell that will be."""
    return _follow(steps, layers, False) is None


def _follow(steps: Iterable[tuple[Action, ast.AST]], layers: frozenset[str], moved: bool | None) -> bool | None:
    """Whether it may have moved after these steps. None once it may have used a layer after a move."""
    for action, node in steps:
        if moved is None:
            break
        if isinstance(node, ast.Module):
            moved = _follow([(action, one) for one in node.body], layers, moved)
        elif isinstance(node, ast.If):
            moved = _follow([(action, node.test)], layers, moved)
            ends = [_follow([(action, one) for one in body], layers, moved) for body in (node.body, node.orelse)]
            moved = None if None in ends else any(ends)
        else:
            scope, nodes = Writer(action.part), list(ast.walk(node))
            jumps = any(
                isinstance(one, ast.Call) and names.is_builtin(scope, one.func, "move_to_free") for one in nodes
            )
            stores = [one for one in nodes if isinstance(getattr(one, "ctx", None), ast.Store)]
            moves = any(_is_position(action, one) for one in stores)
            at_once = moves and any(layers_in(action, layers, one) for one in stores)
            moved = None if (moved or jumps or at_once) and layers_in(action, layers, node) else moved or jumps or moves
    return moved


def _is_position(action: Action, node: ast.AST) -> bool:
    found = names.stored(Writer(action.part), node) if isinstance(node, ast.expr) else None
    return found is not None and found.path(action.part) in ("x", "y")


def _steps(actions: Iterable[Action]) -> list[tuple[Action, ast.AST]]:
    return [(action, action.expression.tree) for action in actions if action.expression is not None]


def _units(model: Model) -> Iterator[tuple[Rule | None, Sequence[Sequence[Action]]]]:
    """The `do` lists of each rule, each delay, and each kind of hook of a state."""
    for node in model.nodes:
        yield from ((None, hooks) for hooks in node.hooks.values())
        yield from ((None, [(timer.delay,)]) for timer in node.timers if isinstance(timer.delay, Action))
    yield from ((rule, [rule.effects]) for rule in model.rules())


def _note_spans(plan: Plan, key: Sequence[Any], parts: Sequence[Sequence[Action]]) -> None:
    uses = [frozenset[str]().union(*(layers_in(action, plan.written) for action in part)) for part in parts]
    for span in spans(uses):
        if span.stop - span.start > 1:
            plan.spans.setdefault(tuple(key), []).append(span)
            actions = [action for part in parts[span.start : span.stop] for action in part]
            if moves_before_use(_steps(actions), span.layers):
                plan.roaming.append(actions[0])


def plan_turns(plan: Plan) -> Iterator[tuple[Action, str]]:
    """Notes in `plan` where waves are needed, and yields what must be refused."""
    written = plan.written = _written_layers(plan.model)
    users: dict[str, Action] = {}
    for rule, lists in _units(plan.model) if written else ():
        _note_spans(plan, lists, lists)
        for one in lists:
            _note_spans(plan, one, [(action,) for action in one])
        guards = [rule.guard] if rule and rule.guard else []
        actions = [*guards, *(action for one in lists for action in one)]
        used = {layer: action for action in reversed(actions) for layer in layers_in(action, written)}
        if rule and guards and layers_in(guards[0], written):
            plan.layer_rules.add(rule)
            leaving = [node for node in plan.model.nodes if rule.move and rule.scope.holds(node)]
            leaving = [node for node in leaving if node is rule.node or node.holds(rule.node) or rule.node.holds(node)]
            hooks = [hook for node in leaving for kind in ("exit", "pause") for hook in node.hooks.get(kind, ())]
            steps = _steps([*guards, *(action for hook in hooks for action in hook), *rule.effects])
            plan.roaming += guards if moves_before_use(steps, frozenset(used)) else []
        for layer, action in sorted(used.items(), key=lambda use: use[0]):
            if (first := users.setdefault(layer, action)) is not action:
                yield (
                    action,
                    f"a swarm lets only one hook or rule use a layer that it writes, and the {first.kind} of "
                    f"{first.node.label!r} uses {layer!r} too; do both in one, or keep what you read in a field",
                )
