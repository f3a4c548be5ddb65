"""Compiles the built-ins that use space, such as `nearby`, `nearest`, `cell` and `move_to_free`.

None of them runs in a speculative batch, because it would then search for entities that are not selected.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fsm_actors.chart.language import functions as builtins
from fsm_actors.chart.language import names
from fsm_actors.chart.language import neighbours as words
from fsm_actors.chart.model import Action
from fsm_actors.errors import DataError
from fsm_actors.space.shapes import Grid
from fsm_actors.swarm.language import draws, layers
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.expressions import Compute, negated
from fsm_actors.swarm.language.mail import Mail, needs_world, post
from fsm_actors.swarm.language.queries import PairBatch, Query, origins_of, pairs_with, presence_of, radius_of
from fsm_actors.swarm.language.reductions import Loop, finished, for_each
from fsm_actors.swarm.rows import NOBODY, Array
from fsm_actors.swarm.space.free_cells import free_cells
from fsm_actors.swarm.space.geometry import MEASURES
from fsm_actors.swarm.space.pairs import Pairs
from fsm_actors.swarm.values import UNKNOWN, Unfit, as_refs, kind_of, merged, number, part_of

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan

_View = Callable[[Any], Any]
"""Reads something of the neighbours of a `PairBatch`."""


class Neighbours(Mail):
    def __init__(self, plan: Plan, action: Action) -> None:
        super().__init__(plan, action)
        self._variable: str | None = None  # of the loop that is being compiled

    def word_of(self, node: ast.AST) -> str | None:
        """The name of the built-in of space that `node` calls, or None."""
        if not isinstance(node, ast.Call):
            return None
        word = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        return word if word in builtins.SPATIAL and names.is_builtin(self.scope, node.func, word) else None

    def _needs_space(self, word: str) -> None:
        self.plan.spatial.setdefault(self.action, {})[word] = None
        self.effects += 1

    def cell(self, layer: str) -> layers.Cell:
        self._needs_space("cell")
        self.plan.layers.setdefault(layer, self.action)
        return layers.Cell(layer)

    def condition(self, node: ast.expr) -> Compute:
        if self._variable is not None and names.is_name(node, self._variable):
            return lambda batch: True
        if self.word_of(node) in ("nearest", "neighbour"):
            return self._of_one(cast("ast.Call", node), lambda paired: True, absent=False)
        if self.word_of(node) == "nearby":
            query, count = self._query(cast("ast.Call", node), "nearby"), Loop("any", [], None, True)
            return lambda batch: count.run(batch, query(batch))[0] > 0 if batch.size else _dry_run(query, batch)
        return super().condition(node)

    def value(self, node: ast.expr) -> Compute:
        if loop := words.loop_in(node):
            return self._loop(loop)
        if layer := words.layer_in(self.scope, node):
            return self.cell(layer).read
        if self._variable is not None and (column := self.column(node)):
            name = column.name
            return lambda batch: column.read(batch.own(batch.crowd.data[name]), batch.crowd.book)
        if seen := self._seen(node):
            holder, view = seen
            if isinstance(holder, ast.Call):
                return self._of_one(holder, view, absent=None if holder is node else ast.unparse(node))
            return lambda batch: view(batch) if batch.size else UNKNOWN
        match node:
            case ast.Call(ast.Name("len"), [ast.Call() as call]) if self.word_of(call) == "nearby":
                if names.is_builtin(self.scope, node.func, "len"):
                    return self._loop(words.Loop("count", ast.Constant(True), "", call, [], None))
            case ast.Call(ast.Name("bool"), [call]) if self.word_of(call) in words.SEARCHES:
                if names.is_builtin(self.scope, node.func, "bool"):
                    return self.condition(call)
            case ast.Call() if word := self.word_of(node):
                if word == "move_to_free":
                    return self._move_to_free(node)
                if word == "send_nearby":
                    return self._send_nearby(node)
                raise Unfit(
                    f"a swarm keeps no list of neighbours, so it cannot run `{ast.unparse(node):.50}` here; "
                    "use a generator, as in count(o for o in nearby(2)), or `nearest`"
                )
        return super().value(node)

    def _is_neighbour(self, node: ast.expr) -> bool:
        return getattr(node, "id", 0) == self._variable or self.word_of(node) in ("nearest", "neighbour")

    def _seen(self, node: ast.expr) -> tuple[ast.expr, _View] | None:
        """If `node` is a neighbour or is read straight from one: that neighbour, and how to read it."""
        match node:
            case ast.Attribute(ast.Attribute(holder, "data"), field) if self._is_neighbour(holder):
                return holder, lambda paired: paired.field(field)
            case ast.Attribute(holder, field) if self._is_neighbour(holder):
                if field in MEASURES:
                    return holder, lambda paired: paired.pairs.measure(field)
                return holder, PairBatch.refs if field == "ref" else lambda paired: paired.field(field)
            case ast.Call(ast.Attribute(holder, "is_in"), [state], []) if self._is_neighbour(holder):
                wanted = self.value(state)
                return holder, lambda paired: paired.is_in(wanted(paired))
        return (node, PairBatch.refs) if self._is_neighbour(node) else None

    def _query(self, call: ast.Call, word: str) -> Compute:
        """It gives a `Query`, or None in a dry run."""
        self._needs_space(word)
        given = {name: self.value(node) for name, node in words.arguments_of(call, word).items()}

        def run(batch: Batch) -> Any:
            arguments = {"radius": inf} | {name: compute(batch) for name, compute in given.items()}
            return Query.of(batch, word, **arguments) if batch.size else None

        return run

    def _loop(self, found: words.Loop) -> Compute:
        word, query, outer = found.word, self._query(found.search, "nearby"), self._variable
        self._variable, before = found.variable, self.effects
        tests = [self.condition(node) for node in found.conditions]
        element: Compute | None = None
        if word == "all":
            holds = self.condition(found.element)
            tests.append(lambda batch: negated(holds(batch)))
        elif word not in ("count", "any"):
            element = self.value(found.element)
        elif not names.is_name(found.element, found.variable):
            tests.append(self.condition(found.element))
        loop, self._variable = Loop(word, tests, element, self.effects == before), outer
        default = [self.value(found.default)] if found.default else []

        def run(batch: Batch) -> Any:
            if batch.size:
                counts, values = loop.run(batch, query(batch))
            else:
                for test in (query, *tests):
                    test(batch)
                value = element(batch) if element else 0
                counts, values = NOBODY, np.full(0, value if kind_of(value) == "b" and word != "sum" else number(value))
            return finished(batch, word, counts, values, tuple(one(batch) for one in default))

        return run

    def _of_one(self, call: ast.Call, view: _View, *, absent: Any) -> Compute:
        """Reads what `nearest` or `neighbour` finds. For None it gives `absent`, or fails if that is text."""
        find = self._finder(call)

        def run(batch: Batch) -> Any:
            pairs = find(batch)
            if pairs is None:
                return as_refs(None, 0) if absent is None else UNKNOWN
            value = view(PairBatch(batch, pairs)) if len(pairs.others) else False
            if len(pairs.others) == batch.size:
                return value
            missing = np.ones(batch.size, bool)
            missing[pairs.askers] = False
            if absent is False:
                return ~missing
            if isinstance(absent, str):
                batch.fail(
                    missing, DataError(f"`{absent:.60}` has no neighbour to read; first test whether there is one")
                )
            if not len(pairs.others):
                return None if absent is None else False
            others = missing.nonzero()[0]
            filler = None if absent is None else part_of(value, np.zeros_like(others))
            return merged(batch.size, [(pairs.askers, value), (others, filler)])

        return run

    def _finder(self, call: ast.Call) -> Callable[[Batch], Pairs | None]:
        """It gives None in a dry run."""
        if self.word_of(call) == "neighbour":
            self._needs_space("neighbour")
            given = self.value(words.arguments_of(call, "neighbour")["ref"])

            def run(batch: Batch) -> Pairs | None:
                refs = as_refs(given(batch), batch.size)
                return pairs_with(batch, refs) if batch.size else None

            return run
        query = self._query(call, "nearest")
        return lambda batch: (found := query(batch)) and found.nearest()

    def _send_nearby(self, call: ast.Call) -> Compute:
        self._needs_space("send_nearby")
        needs_world(self.plan, self.action, "send_nearby")
        radius, event = map(self.value, call.args)
        fields = {str(one.arg): self.value(one.value) for one in call.keywords}
        return lambda batch: _send_nearby(
            batch, radius(batch), event(batch), {key: one(batch) for key, one in fields.items()}
        )

    def _move_to_free(self, call: ast.Call) -> Compute:
        self._needs_space("move_to_free")
        self.plan.draws = True
        given = words.arguments_of(call, "move_to_free").get("radius", ast.Constant(inf))
        radius = self.value(given)
        return lambda batch: _move_to_free(batch, radius(batch))


def _dry_run(query: Callable[[Batch], Any], batch: Batch) -> Array:
    query(batch)
    return UNKNOWN


def _send_nearby(batch: Batch, radius: Any, event: Any, fields: dict[str, Any]) -> None:
    if not batch.size:
        post(batch, None, event, fields)
        return
    for pairs in Query.of(batch, "send_nearby", radius).in_order(batch):
        paired, payload = PairBatch(batch, pairs), {key: part_of(one, pairs.askers) for key, one in fields.items()}
        post(paired, paired.refs(), part_of(event, pairs.askers), payload)
        if batch.crowd.aborted:  # by too much mail
            return


def _move_to_free(batch: Batch, radius: Any) -> Array:
    if not batch.size:
        return UNKNOWN
    presence, crowd = presence_of(batch, "move_to_free"), batch.crowd
    grid = cast("Grid", presence.shape)
    reaches = np.minimum(for_each(radius_of(batch, radius), batch.size), grid.width + grid.height).astype(np.int64)
    origins, seeds = origins_of(batch, presence), draws.bits(batch)
    rows, places = batch.alive(np.arange(batch.size))
    moved = np.zeros(batch.size, bool)
    if len(rows):
        x, y = free_cells(
            grid, presence.occupancy, tuple(one[places] for one in origins), reaches[places], seeds[places]
        )
        moved[places] = found = x >= 0
        crowd.data["x"][rows[found]], crowd.data["y"][rows[found]] = x[found], y[found]
        if presence.occupancy is not None:
            presence.occupancy.promised.append(rows[found])
    return moved
