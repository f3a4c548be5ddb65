"""Lint for timers that run, but not for the time that their author may expect."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any, Final

from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.model import Action, Model, Timer
from fsm_actors.describe.sources import source_of
from fsm_actors.engine.clock import SECOND, SLACK
from fsm_actors.errors import DataError
from fsm_actors.views.lint.findings import Finding
from fsm_actors.views.lint.shadowed_rules import guard_key, leaves_its_state

_NOTICEABLE: Final = 0.02  # the share by which rounding must lengthen a delay


def random_periods(model: Model) -> Iterator[Finding]:
    for timer in _timers(model):
        if _repeats(timer) and isinstance(timer.delay, Action) and _draws(timer.delay):
            message = (
                f"`{timer.label}` draws its period once, on entry, and then keeps it; for a new draw each time, "
                "use an `after` that re-enters its state, by naming that state in `to`"
            )
            yield Finding(timer.rules[0].where, "random-period", message, "note")


def short_delays(model: Model, rate: float) -> Iterator[Finding]:
    """An `every` is left out: its periods are measured from its start, so rounding does not add up."""
    for timer in _timers(model):
        if not (_repeats(timer) or timer.calendar) and (seconds := _constant(timer.delay)):
            rounded = max(1, ceil((seconds - SLACK / SECOND) * rate)) / rate
            if rounded >= seconds * (1 + _NOTICEABLE):
                message = (
                    f"at {rate:g} ticks a second `{timer.label}` is rounded up to {rounded:.3g}s, which is "
                    f"{rounded / seconds - 1:.0%} longer; give the scenario `timing: exact`, or `timing: tick` if "
                    "that is meant"
                )
                yield Finding(timer.rules[0].where, "short-delay", message, "note")


def missing_start(model: Model) -> Iterator[Finding]:
    """For a scenario that has no `start`."""
    for timer in (timer for timer in _timers(model) if timer.calendar):
        message = f"`{timer.label}` needs to know the date, so only a live run can use it; give the scenario a `start`"
        yield Finding(timer.rules[0].where, "no-start", message)


def _timers(model: Model) -> Iterator[Timer]:
    return (timer for node in model.nodes for timer in node.timers if timer.rules)


def _repeats(timer: Timer) -> bool:
    """Whether it can fire twice in one visit."""
    sure = any(guard_key(rule.guard) is None for rule in timer.rules)
    return timer.repeats and not (sure and all(map(leaves_its_state, timer.rules)))


def _constant(delay: float | Action) -> float | None:
    """The seconds of a delay that is written out, also as in `1 / 30`, or that names a bound value."""
    if not isinstance(delay, Action):
        return delay

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if node.id not in delay.part.schema.fields:
                return delay.part.spec.bindings.get(node.id)
            case ast.BinOp(op=ast.Div() | ast.Mult()):
                left, right = value(node.left), value(node.right)
                if isinstance(left, int | float) and isinstance(right, int | float):
                    return left / right if isinstance(node.op, ast.Div) else float(left) * right
        return None

    try:
        return to_seconds(value(delay.expression.tree)) if delay.expression else None
    except (DataError, ArithmeticError):
        return None


def _draws(action: Action) -> bool:
    """Whether it calls `random` or a method of it, itself or in a function that it names."""
    seen: set[ast.AST] = set()

    def in_function(function: Any) -> bool:
        source = source_of(inspect.unwrap(function) if inspect.isfunction(function) else function)
        return source is not None and source.tree not in seen and len(seen) < 100 and in_tree(source.tree, source.names)

    def in_tree(tree: ast.AST, names: Mapping[str, Any]) -> bool:
        seen.add(tree)
        return any(
            (isinstance(node, ast.Call) and "random" in ast.unparse(node.func).split(".")[-2:])
            or (isinstance(node, ast.Name) and in_function(names.get(node.id)))
            for node in ast.walk(tree)
        )

    if action.expression is None:
        return in_function(action.function)
    return in_tree(action.expression.tree, action.part.spec.bindings)
