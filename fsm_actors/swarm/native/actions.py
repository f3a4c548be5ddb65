"""Puts kernels in the place of the NumPy back end's code, which stays behind each of them for what it declines.

Statements that follow each other become one kernel. One that cannot be compiled, such as `send(...)`, runs on NumPy
between two kernels. Even in such a statement, the test of an `if` and a generator over neighbours are compiled.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fsm_actors.chart.language import neighbours as words
from fsm_actors.chart.model import Action
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.expressions import Compute
from fsm_actors.swarm.language.statements import Place, Statement, Statements
from fsm_actors.swarm.native.expressions import Write
from fsm_actors.swarm.native.kernels import LONGEST, Kernel, length_of
from fsm_actors.swarm.native.neighbours import Neighbours
from fsm_actors.swarm.native.source import Uncompilable
from fsm_actors.swarm.values import merged

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan


class _Run(ast.stmt):
    """Statements that make one kernel."""

    _fields = ("body",)
    body: list[ast.stmt]


class Compiled(Statements):
    def __init__(self, plan: Plan, action: Action) -> None:
        super().__init__(plan, action)
        self._plain = Statements(plan, action)
        if action.expression is None and not hasattr(action.function, "senses"):
            self._note("it is a Python function")
        elif action.expression is None and action.kind == "update":  # one of the three hooks speaks for all
            self._note("`sense` has no compiled form")

    def _note(self, reason: str, node: ast.AST | None = None) -> None:
        part = "" if node is None else " ".join(ast.unparse(node).split())
        self.plan.uncompiled.setdefault(self.action, {})[part, reason] = None

    def _kernel(self, node: ast.AST, read: Callable[[Neighbours], Write], *, gives: bool) -> Kernel | None:
        """None if it only reads an input. Raises `Uncompilable`."""
        if length_of(node) > LONGEST:
            raise Uncompilable("it is too long for one kernel")
        write = read(reader := Neighbours(self._plain))
        return Kernel(reader, write, partial(self._note, node=node), gives=gives) if reader.works else None

    def _tried(self, node: ast.expr, read: Callable[[Neighbours], Write]) -> Kernel | None:
        try:
            return self._kernel(node, read, gives=True)
        except Uncompilable as reason:
            self._note(str(reason), node)
            return None

    def block(self, body: list[ast.stmt]) -> Statement:
        grouped: list[ast.stmt] = []
        for node in (node for node in body if not isinstance(node, ast.Pass)):
            self._plain.block([node])  # what no swarm can run is refused in the usual words
            if grouped and isinstance(last := grouped[-1], _Run) and not self._obstacle([*last.body, node]):
                last.body.append(node)
            elif reason := self._obstacle([node]):
                grouped.append(node)
                if not isinstance(node, ast.If):  # whose parts speak for themselves
                    self._note(reason, node)
            else:
                grouped.append(run := _Run())
                run.body = [node]
        return super().block(grouped)

    def _fused(self, body: list[ast.stmt]) -> Kernel | None:
        return self._kernel(ast.Module(body, []), lambda reader: reader.block(body), gives=False)

    def _obstacle(self, body: list[ast.stmt]) -> str | None:
        try:
            self._fused(body)
        except Uncompilable as reason:
            return str(reason)
        return None

    def _statement(self, node: ast.stmt) -> Statement:
        if not isinstance(node, _Run):
            return super()._statement(node)
        kernel, plain = self._fused(node.body), self._plain.block(node.body)
        assert kernel is not None

        def run(place: Place) -> None:
            if (declined := kernel.run_in(place)[1]) is not None:
                plain(place._replace(mask=declined))

        return run

    def test(self, node: ast.expr) -> Statement:
        plain = self._plain.test(node)
        if (kernel := self._tried(node, lambda reader: reader.condition(node))) is None:
            return super().test(node)

        def run(place: Place) -> Any:
            passed, declined = kernel.run_in(place)
            if declined is None:
                return passed
            others = plain(place._replace(mask=declined))
            return others if passed is None else passed | others

        return run

    def result(self, node: ast.expr) -> Compute:
        plain = self._plain.value(node)
        kernel = self._tried(node, lambda reader: reader.value(node))
        return self.value(node) if kernel is None else partial(_value, kernel, plain)

    def _loop(self, found: words.Loop) -> Compute:
        is_inner, before, plain = self._variable is not None, self.effects, super()._loop(found)
        if is_inner or self.effects > before + 1:  # the search counts as one
            return plain
        try:
            kernel = self._kernel(found.search, lambda reader: reader.loop(found), gives=True)
        except Uncompilable:  # the code around it has been noted
            return plain
        return plain if kernel is None else partial(_value, kernel, plain)


def _value(kernel: Kernel, plain: Compute, batch: Batch) -> Any:
    if not batch.size or batch.speculative or batch.crowd.failed:
        return plain(batch)
    if (found := kernel.run(batch, np.ascontiguousarray(batch.rows, np.int64), None)) is None:
        return plain(batch)
    values, declined = found
    if declined is None:
        return values
    done, left = (~declined).nonzero()[0], declined.nonzero()[0]
    return merged(batch.size, [(done, values[done]), (left, plain(batch.part(left)))])
