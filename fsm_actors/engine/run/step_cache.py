"""A cache for the steps in which several regions move, or that leave a parallel state.

Working out which states such a step leaves and enters costs far more than leaving and entering them. So the generated
functions to call are kept as a plan for each configuration. Stacks, history and `args` are left to `step.take`.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from fsm_actors.chart.model import Node, Rule
from fsm_actors.engine.run.step import take

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity
    from fsm_actors.engine.run.program import Function, Program

_MOST_KEPT: Final = 256  # configurations of one set of rules
_INDEX: Final = attrgetter("index")


class _Plan(NamedTuple):
    pieces: list[Function]
    touched: frozenset[Node]  # it serves only while none of these has a `Visit`


class CachedStep:
    """The step of `rules`, which do not conflict and are in the document order of their sources."""

    __slots__ = ("_rules", "_moves", "_is_plain", "_leaves_in", "_kept")

    def __init__(self, program: Program, rules: Sequence[Rule]) -> None:
        self._rules, self._moves = rules, [rule for rule in rules if rule.move]
        self._is_plain = not (program.traced or program.keeps) and all(_is_plain(program, rule) for rule in rules)
        areas = [area for rule in self._moves for area in rule.regions or [rule.scope]]
        self._leaves_in = itemgetter(*[area.slot + more for area in areas for more in range(area.width)] or [0])
        self._kept: dict[Any, _Plan | None] = {}

    def take(self, me: Entity, event: Any) -> None:
        plan = None
        if self._is_plain and me.calls is None:
            leaves = self._leaves_in(me.at)
            plan = self._kept[leaves] if leaves in self._kept else self._write(me, leaves)
        if plan is None or (me.visits is not None and not plan.touched.isdisjoint(me.visits)):
            take(me, self._rules, event)
            return
        for piece in plan.pieces:
            piece(me, event)
        if me.program.defers and self._moves:
            me.moved = True

    def _write(self, me: Entity, leaves: Any) -> _Plan | None:
        program, plan = me.program, None
        tops = [
            top
            for rule in self._moves
            for top in rule.regions or [rule.scope.toward(program.model.nodes[me.at[rule.scope.slot]])]
        ]
        leaving = sorted((node for top in tops for node in me.active(top)), key=_INDEX, reverse=True)
        if not any(node.remembers for node in leaving):
            entering = sorted((node for rule in self._moves for node in program.entries[rule]), key=_INDEX)
            pieces = [program.state_changes["exit", node] for node in leaving]
            pieces += [program.effects[rule] for rule in self._rules if rule.effects]
            pieces += [program.state_changes["enter", node] for node in entering]
            plan = _Plan(pieces, frozenset([*leaving, *(rule.scope for rule in self._moves if rule.clears)]))
        if len(self._kept) >= _MOST_KEPT:
            self._kept.clear()
        self._kept[leaves] = plan
        return plan


def _is_plain(program: Program, rule: Rule) -> bool:
    if rule.trigger == "gather" or rule.args is not None or rule.result is not None:
        return False
    return rule.move is None or (rule.move == "to" and bool(program.entries[rule]))
