"""From checked statements to functions that run them for some entities of a block.

Code with no effects is first tried on the whole block, if a good part of it is selected (see `batch`). The result is
then blended in with bit operations, whose speed does not depend on how the selected entities are scattered.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np

from fsm_actors.chart.language.neighbours import layer_in
from fsm_actors.chart.model import Action
from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.language.expressions import Compute, as_assigned, refusal
from fsm_actors.swarm.language.layer_use import layers_in, moves_before_use, spans
from fsm_actors.swarm.language.layers import waves
from fsm_actors.swarm.language.neighbours import Neighbours
from fsm_actors.swarm.rows import Array, Block, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Column, Unfit, kind_of, number, reworded, varies

_SPARSE: Final = 8  # with fewer than one entity in this many selected, gathering them is the faster way
_STRIDE: Final = 127  # both ways give the same, so a sample may choose; a prime meets no pattern in the data


class Place(NamedTuple):
    """The entities for which a statement runs: those of `block` that `mask` selects."""

    crowd: SwarmState
    action: Action
    event: Any
    block: Block
    mask: Array

    def is_dense(self, sparse: int = _SPARSE) -> bool:
        """Whether it is faster to work on the whole block than to gather the selected rows."""
        sample = self.mask[:: _STRIDE if len(self.mask) > _STRIDE * _STRIDE else 1]
        return isinstance(self.block, slice) and int(np.count_nonzero(sample)) * sparse >= len(sample)

    def speculatively(self, compute: Compute) -> Any:
        """The value of `compute` for the whole block, or the class `GiveUp` if that does not pay, or fails."""
        crowd, action, event, block, _ = self
        if not crowd.failed and self.is_dense():
            try:
                return compute(Batch(crowd, action, event, block))
            except (GiveUp, Unfit, OverflowError):
                pass
        return GiveUp

    def exactly(self, compute: Compute) -> Any:
        """The value of `compute` for the selected entities that have not failed."""
        rows = pick(self.block, self.living())
        batch = Batch(self.crowd, self.action, self.event, rows)
        if not len(self.mask):
            return compute(batch)  # a dry run, whose errors refuse the chart
        try:
            return compute(batch) if len(rows) else False
        except (Unfit, OverflowError) as error:
            batch.fail(True, reworded(error), fatal=True)
            return False

    def living(self) -> Array:
        return self.mask > self.crowd.failed.mask[self.block] if self.crowd.failed else self.mask


Statement = Callable[[Place], Any]


def _blend(target: Array, value: Any, mask: Array) -> None:
    """`target[mask] = value[mask]`."""
    bits: Array = target.view(np.int64 if target.itemsize == 8 else np.int8)
    change: Array = bits ^ np.asarray(value, target.dtype).view(bits.dtype)
    change &= -mask.view(np.int8)
    bits ^= change


def _move(target: Array, amount: Array, mask: Array, up: bool) -> None:
    """`target[mask] += amount[mask]` for floats, which spoils `amount`.

    The others have 0.0 subtracted: unlike adding it, that keeps even a -0.0.
    """
    if up:
        np.negative(amount, out=amount)
    bits = amount.view(np.int64)
    bits &= -mask.view(np.int8)
    target -= amount


def in_waves(layers: frozenset[str], steps: Sequence[Statement], place: Place) -> None:
    """Runs `steps` so that the entities of one cell take turns at `layers`."""
    rows = pick(place.block, place.living())
    for wave in waves(place.crowd, rows, layers):
        some = place if wave is rows else place._replace(block=wave, mask=np.ones(len(wave), bool))
        for step in steps:
            step(some)


class Statements(Neighbours):
    def test(self, node: ast.expr) -> Statement:
        """A guard, or the test of an `if`. It gives a mask of the selected entities for which it holds."""
        before = self.effects
        return self.tester(self.condition(node), pure=self.effects == before)

    def result(self, node: ast.expr) -> Compute:
        """A delay: an expression that is the whole action."""
        return self.value(node)

    def tester(self, condition: Compute, *, pure: bool) -> Statement:
        def run(place: Place) -> Any:
            if pure and (found := place.speculatively(condition)) is not GiveUp:
                return place.mask & found
            passed, places = np.zeros(len(place.mask), bool), place.living().nonzero()[0]
            passed[places] = place.exactly(condition)
            if place.crowd.failed:
                passed &= place.living()
            return passed

        return run

    def block(self, body: list[ast.stmt]) -> Statement:
        body = [node for node in body if not isinstance(node, ast.Pass)]
        statements = [self._statement(node) for node in body]
        uses = [layers_in(self.action, self.plan.written, node) for node in body]
        for start, stop, layers in reversed(spans(uses)):
            if stop - start > 1 or not self._is_one_branch(body[start]):
                statements[start:stop] = [partial(in_waves, layers, statements[start:stop])]
                steps = [(self.action, node) for node in body[start:stop]]
                if self.action not in self.plan.roaming and moves_before_use(steps, layers):
                    self.plan.roaming.append(self.action)

        def run(place: Place) -> None:
            for statement in statements:
                statement(place)

        return statements[0] if len(statements) == 1 else run

    def _is_one_branch(self, node: ast.stmt) -> bool:
        """Whether it is an `if` that uses written layers only in one branch, which then has waves of its own."""
        if not isinstance(node, ast.If):
            return False
        parts = ([node.test], node.body, node.orelse)
        test, *branches = (any(layers_in(self.action, self.plan.written, one) for one in part) for part in parts)
        return not test and not all(branches)

    def _statement(self, node: ast.stmt) -> Statement:
        match node:
            case ast.Expr():
                compute = self.effect(node.value)
                return lambda place: place.exactly(compute)
            case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)], value=ast.Tuple() | ast.List()):
                assert isinstance(node.value, ast.Tuple | ast.List)
                if len(targets) == len(node.value.elts):
                    return self._assign_all([[target] for target in targets], node.value.elts)
            case ast.AugAssign() if layer_in(self.scope, node.target):
                return self._assign_all([[node.target]], [ast.BinOp(node.target, node.op, node.value)])
            case ast.Assign(targets=[target]) if not layer_in(self.scope, target):
                return self._assign(self._target(target), node.value)
            case ast.Assign():
                return self._assign_all([node.targets], [node.value])
            case ast.AugAssign():
                return self._assign(self._target(node.target), ast.BinOp(node.target, node.op, node.value))
            case ast.If():
                return self._if(node)
        raise refusal(ast.unparse(node))

    def _target(self, node: ast.expr) -> Column:
        column = self.column(node)
        if column is None:
            raise refusal(f"{ast.unparse(node)} = ...", "mode" * (ast.unparse(node) == "me.mode"))
        if cls := self.plan.frozen.get(column.name):
            if not issubclass(cls, tuple):
                raise Unfit(f"the field {column.name!r} is of a frozen data class; take `frozen=True` off")
            self.plan.differences[self.action] = f"cannot assign to a NamedTuple; make {cls.__name__} a dataclass"
        return column

    def _assign(self, column: Column, node: ast.expr) -> Statement:
        before = self.effects
        compute = self.value(as_assigned(column, node))
        pure = self.effects == before
        quick = self._step(column, node) if pure else None

        def run(place: Place) -> None:
            if quick and quick(place):
                return
            if (
                pure
                and (value := place.speculatively(lambda batch: batch.stored(column, compute(batch)))) is not GiveUp
            ):
                _blend(place.crowd.data[column.name][place.block], value, place.mask)
            else:
                place.exactly(lambda batch: batch.store(column, compute(batch)))

        return run

    def _step(self, column: Column, node: ast.expr) -> Statement | None:
        """A shorter way for `x += ...` and `x -= ...` on a float field, which cannot fail. It tells if it ran."""
        if column.field.kind != "float" or not isinstance(node, ast.BinOp) or self.column(node.left) is not column:
            return None
        if not isinstance(node.op, ast.Add | ast.Sub):
            return None
        right, up = self.value(node.right), isinstance(node.op, ast.Add)
        new = isinstance(node.right, ast.BinOp)  # then no column shares its array

        def amount(batch: Batch) -> Any:
            value = number(right(batch))
            return value if new and varies(value) and kind_of(value) == "f" else np.full(batch.size, value, np.float64)

        def run(place: Place) -> bool:
            if (value := place.speculatively(amount)) is not GiveUp:
                _move(place.crowd.data[column.name][place.block], value, place.mask, up)
            return value is not GiveUp

        return run

    def _store(self, target: ast.expr) -> Callable[[Batch, Any], None]:
        if layer := layer_in(self.scope, target):
            return self.cell(layer).write
        column = self._target(target)
        return lambda batch, value: batch.store(column, value)

    def _assign_all(self, targets: list[list[ast.expr]], values: list[ast.expr]) -> Statement:
        stores = [[self._store(target) for target in group] for group in targets]
        computes = [self.value(value) for value in values]

        def run(batch: Batch) -> None:
            for group, value in zip(stores, [compute(batch) for compute in computes], strict=True):
                for store in group:
                    store(batch, value)

        return lambda place: place.exactly(run)

    def _if(self, node: ast.If) -> Statement:
        test, body, orelse = self.test(node.test), self.block(node.body), self.block(node.orelse)

        def run(place: Place) -> None:
            passed = test(place)
            for branch, mask in ((body, passed), (orelse, place.mask > passed)):
                if not len(mask) or np.count_nonzero(mask):
                    branch(place._replace(mask=mask))

        return run
