"""Kernels that span a chart's states: one for all update hooks, and one for all guards of an event or of the poll.

Each makes one pass over the whole swarm, in place of a pass for each state and block. It declines an entity that
reaches code which is not in it, and that entity then goes the usual way, state by state.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Final

import numpy as np

from fsm_actors.chart.model import Action, Node, Rule
from fsm_actors.engine.run.ticking import TICK
from fsm_actors.swarm.choose import is_conditional, permitted
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.statements import Place, Statements
from fsm_actors.swarm.native.expressions import Write, given, is_in
from fsm_actors.swarm.native.kernels import LONGEST, Kernel, length_of
from fsm_actors.swarm.native.neighbours import Neighbours
from fsm_actors.swarm.native.source import Source, Uncompilable, Value
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.rows import Array, joined, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.step import Chosen

_FEW: Final = 6  # so many cheap actions are all worked out for each entity, since that is faster than a branch
_MOST_RULES: Final = 63  # each has a bit
_KEPT: Final = 256  # lists of rules


def _read(reader: Neighbours, plan: Plan, action: Action) -> Write:
    assert action.expression is not None
    reader.language, tree = Statements(plan, action), action.expression.tree
    return reader.block(tree.body) if isinstance(tree, ast.Module) else reader.condition(tree)


class _Parts:
    """Reads the actions that fit into one kernel. One with a search does not, since a search is for chosen rows."""

    def __init__(self, plan: Plan, actions: Iterable[Action]) -> None:
        self.writes: dict[Action, Write] = {}
        self.reader: Any = None
        room = 2 * LONGEST
        for action in actions:
            if action.expression is None or (length := length_of(action.expression.tree)) > min(room, LONGEST):
                continue
            try:
                _read(trial := Neighbours(Statements(plan, action)), plan, action)
            except Uncompilable:
                continue
            if not trial.searches:
                self.reader, room = self.reader or Neighbours(trial.language), room - length
                self.writes[action] = _read(self.reader, plan, action)

    def kernel(self, write: Write, *, gives: bool = True) -> Kernel | None:
        if self.reader is None or not self.reader.works:
            return None
        self._branches = len(self.writes) > _FEW or not self.reader.is_light
        self.reader.is_light = True  # what is costly is now behind a branch
        return Kernel(self.reader, write, lambda reason: None, gives=gives)

    def run(self, source: Source, test: str, actions: Sequence[Action]) -> str:
        """Writes `actions` for those that pass `test`. Returns whether they pass it and the guard, if that is one."""
        if not all(action in self.writes for action in actions):
            source.decline(test)
            return test
        passed = source.let(test)
        with source.branch(test) if self._branches and actions else nullcontext(), source.only_if(test):
            for action in actions:
                if isinstance(value := self.writes[action](source), Value):
                    source.lines.append(f"{passed} &= {source.text(value)}")
        return passed


def _updates(plan: Plan) -> Kernel | None:
    """Its result says whether a hook has run, which only `always` rules need to know."""
    hooks = {node: [action for hook in node.hooks["update"] for action in hook] for node in plan.updaters}
    parts = _Parts(plan, (action for actions in hooks.values() for action in actions))

    def is_fresh(source: Source, cell: int) -> str:
        if ("fresh", cell) not in source.known:
            marks = source.array(source.batch.crowd.everyone, lambda crowd, _: crowd.fresh[cell].mask)
            source.known["fresh", cell] = source.let(f"{marks}[row] != 0", source.loads)
        return str(source.known["fresh", cell])

    def write(source: Source) -> Value:
        ran = []
        for node, actions in hooks.items():
            test = f"chosen & {is_in(node, source).name}"
            test = f"{test} & (not {is_fresh(source, node.cell)})" if node.cell in plan.fresh_cells else test
            ran.append(parts.run(source, source.let(test), actions))
        return source.new("b", " | ".join(ran))

    return parts.kernel(write, gives=bool(plan.always))


def _permitted(rule: Rule, batch: Batch, inputs: list[Any]) -> Array:
    return permitted(batch.crowd, rule, batch.rows, batch.crowd.table.has(rule.node, batch.rows))


def _guards(plan: Plan, rules: Sequence[Rule]) -> Kernel | None:
    """Its result has a bit for each rule that is chosen."""
    parts = _Parts(plan, (rule.guard for rule in rules if rule.guard) if len(rules) <= _MOST_RULES else ())
    if parts.reader is None:
        return None
    masks = {rule: parts.reader.input(partial(_permitted, rule)) for rule in rules if is_conditional(rule)}

    def write(source: Source) -> Value:
        answered: dict[Node, str] = {}
        bits = []
        for bit, rule in enumerate(rules):
            terms = ["chosen", (given(source, masks[rule]) if rule in masks else is_in(rule.node, source)).name]
            terms += [f"(not {taken})" for other, taken in answered.items() if other.overlaps(rule.node)]
            actions = [action for action in (rule.guard, rule.handler) if action]
            passed = parts.run(source, source.let(" & ".join(map(str, terms))), actions)
            answered[rule.node] = source.let(f"{answered.get(rule.node, False)} | {passed}")
            bits.append(f"int64({passed}) << {bit}")
        return Value(np.empty(0, np.uint8 if len(rules) <= 8 else np.int64), source.let(" | ".join(bits)))

    return parts.kernel(write)


class Fusion:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._updates = plan, _updates(plan)
        self._guards: dict[tuple[Rule, ...], Kernel | None] = {
            tuple(rules): _guards(plan, rules) for rules in (plan.poll, plan.always)
        }

    def update(self, crowd: SwarmState, selection: Array) -> tuple[Array | None, Array | None]:
        """Returns masks of those for which a hook has run, and of those that are left to do."""
        return (None, selection) if self._updates is None else self._updates.run_in(_place(crowd, selection, TICK))

    def choose(
        self, crowd: SwarmState, rules: Sequence[Rule], selection: Array, event: Any, usual: Callable[..., Chosen]
    ) -> Chosen:
        """What `usual` gives, which is asked only for those that the kernel declines."""
        if (key := tuple(rules)) not in self._guards and len(self._guards) < _KEPT:
            self._guards[key] = _guards(self._plan, rules)
        if (kernel := self._guards.get(key)) is None or crowd.broken:
            return usual(crowd, rules, selection, event)
        bits, declined = kernel.run_in(place := _place(crowd, selection, event))
        if bits is None:
            return usual(crowd, rules, selection, event)
        places = (bits.view(bool) if bits.itemsize == 1 else bits != 0).nonzero()[0]
        rows, bits = places if isinstance(place.block, slice) else selection[places], bits[places]
        found = {rule: pick(rows, bits & 1 << bit != 0) for bit, rule in enumerate(rules)}
        if declined is not None:
            left = declined if isinstance(place.block, slice) else selection[declined]
            for rule, others in usual(crowd, rules, left, event):
                found[rule] = _in_order(selection, joined([found[rule], others])) if len(found[rule]) else others
        return [(rule, rows) for rule, rows in found.items() if len(rows)]


def _place(crowd: SwarmState, selection: Array, event: Any) -> Place:
    action: Any = None  # each input of a kernel has its own
    if selection.dtype.kind == "b":
        return Place(crowd, action, event, slice(0, len(selection)), selection)
    return Place(crowd, action, event, selection, np.ones(len(selection), bool))


def _in_order(selection: Array, rows: Array) -> Array:
    ordered: Array = np.sort(rows) if selection.dtype.kind == "b" else selection[np.isin(selection, rows)]
    return ordered
