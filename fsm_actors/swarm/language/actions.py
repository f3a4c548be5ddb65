"""Compiling an action, and running it as a hook, an effect, a guard, a handler or a delay."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Action, Node, is_scxml
from fsm_actors.swarm.language import senses
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.statements import Place, Statement, Statements, in_waves
from fsm_actors.swarm.rows import NOBODY, Array, Block, blocks
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Unfit, truth

Code: TypeAlias = Callable[[Any], Any]
"""A function of a `Batch` for a delay or a handler, which give a value; else of a `Place`."""

_VALUES = ("delay", "handler")


def compile_action(compiler: Statements) -> Code:
    """Raises `Unfit` for what has no array form."""
    plan, action = compiler.plan, compiler.action
    if action.expression is not None:
        tree = action.expression.tree
        if is_scxml(action) and not all(map(_means_the_same, ast.walk(tree))):
            raise Unfit("of SCXML's expressions a swarm runs only a lone In() or !In(); write the chart in YAML")
        if isinstance(tree, ast.Module):
            return compiler.block(tree.body)
        return compiler.test(tree) if action.kind == "guard" else compiler.result(tree)
    if getattr(action.function, "senses", False):
        hook = senses.hook_for(plan, action)
        return lambda place: place.exactly(hook)
    if action.is_async:
        raise Unfit("a swarm never waits; use `after`, or spawn actors")
    parameters = ["me", "dt" if action.kind in ("update", "paused") else "event"][: action.arity]
    call = compiler.callback(action.function, action.label, parameters)
    if action.kind == "guard":
        return compiler.tester(lambda batch: truth(call(batch)), pure=False)
    return call if action.kind in _VALUES else lambda place: place.exactly(call)


def _means_the_same(node: ast.AST) -> bool:
    """Whether this piece of an imported text does in ECMAScript what it does in our expressions."""
    if isinstance(node, ast.Attribute):
        return node.attr in ("is_in", "emit")
    return not isinstance(node, ast.BinOp | ast.Compare | ast.Subscript | ast.USub | ast.UAdd)


def dry_run(nobody: SwarmState, action: Action, code: Code) -> None:
    with np.errstate(all="ignore"):
        if action.kind in _VALUES:
            code(Batch(nobody, action, None, NOBODY))
        else:
            code(Place(nobody, action, None, NOBODY, np.empty(0, bool)))


def run_block(crowd: SwarmState, actions: Sequence[Action], block: Block, mask: Array, event: Any) -> None:
    """Runs one `do` list. An entity for which a statement raises skips the rest."""
    if crowd.plan.spans and actions in crowd.plan.spans:
        _run_in_spans(actions, _run_action, Place(crowd, actions[0], event, block, mask))
    else:
        for action in actions:
            crowd.plan.code[action](Place(crowd, action, event, block, mask))
    if crowd.failed:
        crowd.failed.clear()


def run_lists(crowd: SwarmState, lists: Sequence[Sequence[Action]], block: Block, mask: Array, event: Any) -> None:
    """Runs a state's hooks of one kind."""
    if crowd.plan.spans and tuple(lists) in crowd.plan.spans:
        _run_in_spans(tuple(lists), _run_list, Place(crowd, lists[0][0], event, block, mask))
    else:
        for actions in lists:
            run_block(crowd, actions, block, mask, event)


def _run_action(action: Action, place: Place) -> None:
    place.crowd.plan.code[action](place._replace(action=action))


def _run_list(actions: Sequence[Action], place: Place) -> None:
    run_block(place.crowd, actions, place.block, place.mask, place.event)


def _run_in_spans(parts: Sequence[Any], run: Callable[[Any, Place], None], place: Place) -> None:
    """Runs `parts` in order, and in waves those that share a layer."""
    steps: list[Statement] = [partial(run, part) for part in parts]
    for start, stop, layers in reversed(place.crowd.plan.spans[parts]):
        steps[start:stop] = [partial(in_waves, layers, steps[start:stop])]
    for step in steps:
        step(place)


def _blocks(crowd: SwarmState, rows: Array) -> Iterator[tuple[Block, Array]]:
    return blocks(np.sort(rows) if crowd.plan.written else rows)  # waves keep the order of turns only within a block


def run_statements(crowd: SwarmState, actions: Sequence[Action], rows: Array, event: Any) -> None:
    for block, mask in _blocks(crowd, rows) if actions else ():
        run_block(crowd, actions, block, mask, event)


def run_hooks(crowd: SwarmState, node: Node, kind: str, rows: Array, event: Any) -> None:
    for block, mask in _blocks(crowd, rows) if kind in node.hooks else ():
        run_lists(crowd, node.hooks[kind], block, mask, event)


def ask_guard(crowd: SwarmState, guard: Action, block: Block, mask: Array, event: Any) -> Array:
    if guard in crowd.broken:
        mask = mask > crowd.broken[guard].mask[block]
    passed: Array = crowd.plan.code[guard](Place(crowd, guard, event, block, mask))
    if crowd.failed:
        crowd.failed.clear()
    return passed


def evaluate(crowd: SwarmState, action: Action, rows: Array, event: Any, use: Callable[[Batch, Any], None]) -> None:
    """Hands the value of `action` to `use`, a block at a time."""
    code = crowd.plan.code[action]
    for block, mask in blocks(rows):
        Place(crowd, action, event, block, mask).exactly(lambda batch: use(batch, code(batch)))
        crowd.failed.clear()


def run_handler(crowd: SwarmState, handler: Action, rows: Array, event: Any) -> bool:
    """Whether it took the event. `rows` are one block."""
    replies: list[Any] = []
    evaluate(crowd, handler, rows, event, lambda _, reply: replies.append(reply))
    return not any(reply is BUBBLE for reply in replies)
