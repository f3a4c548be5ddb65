"""Runs a generator over neighbours, such as `sum(o.hp for o in nearby(5))`, for a batch of entities.

It is first tried speculatively, on all pairs at once. If it draws or calls, or if any pair raises, it runs neighbour by
neighbour instead: each entity's first, then each one's second. That is the order in which an actor does it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np

from fsm_actors.chart.language.neighbours import REDUCERS
from fsm_actors.swarm.language.arithmetic import binary, compare, plainly
from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.language.functions import select
from fsm_actors.swarm.language.queries import PairBatch, Query
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space.cells import ranks_among_equals, sorted_order, starts_of
from fsm_actors.swarm.space.pairs import Pairs, Runs
from fsm_actors.swarm.values import HIGHEST, LOWEST, Unfit, int_overflow, kind_of, number, varies


class Loop(NamedTuple):
    """`element` is None in `count`, and in `any` and `all`, which count too. One that `is_pure` has no effects."""

    word: str
    tests: list[Callable[[Batch], Any]]
    element: Callable[[Batch], Any] | None
    is_pure: bool

    def run(self, batch: Batch, query: Query) -> tuple[Array, Array]:
        """For each entity, how many neighbours passed the tests, and the sum or the extreme of their elements."""
        tally, left = _Tally(batch.size, self.word), []
        for pairs in query.parts(batch) if self.is_pure else ():
            with suppress(GiveUp, Unfit, OverflowError):
                self._at_once(PairBatch(batch, pairs, speculative=True), pairs, tally)
                continue
            left.append(pairs.askers)
        if left or not self.is_pure:
            for ordered in query.in_order(batch, joined(left) if left else None):
                for some in _one_each(ordered, batch.size):
                    self._in_turn(PairBatch(batch, some), tally)
        return tally.counts, tally.values

    def _at_once(self, paired: PairBatch, pairs: Runs, tally: _Tally) -> None:
        if not paired.size:
            return
        kept = pairs.present
        for test in self.tests:
            passed = for_each(test(paired), paired.size)
            kept = passed if kept is None else kept & passed
        counts = pairs.count(kept)
        if self.element is not None:
            values = for_each(tally.operand(self.element(paired)), paired.size)
            if (
                tally.adds
                and values.dtype.kind == "i"
                and max(-int(values.min()), int(values.max())) * int(counts.max()) > HIGHEST
            ):
                raise GiveUp
            function = np.add if tally.adds else np.minimum if self.word == "min" else np.maximum
            neutral = 0 if tally.adds else _NEUTRAL[values.dtype.kind][self.word == "max"]
            reduced = pairs.reduce(function, values if kept is None else np.where(kept, values, neutral), neutral)
            if not tally.adds and values.dtype.kind == "f" and np.isnan(reduced).any():  # in Python, the order decides
                raise GiveUp
            tally.put(pairs.askers, reduced)
        tally.counts[pairs.askers] = counts

    def _in_turn(self, paired: PairBatch, tally: _Tally) -> None:
        failed = paired.crowd.failed
        for test in (lambda some: ~failed.mask[some.rows] if failed else True, *self.tests):
            if not (passed := for_each(test(paired), paired.size)).all():
                paired = paired.part(passed.nonzero()[0])
            if not paired.size:
                return
        askers = paired.pairs.askers
        if self.element is not None:
            value, before = for_each(tally.operand(self.element(paired)), paired.size), tally.values[askers]
            if tally.adds:
                value = binary(paired, operator.add, before, value)
            else:
                beats = compare(paired, operator.lt if self.word == "min" else operator.gt, value, before)
                value = np.where(beats | (tally.counts[askers] == 0), value, before)
            tally.put(askers, value)
        tally.counts[askers] += 1


_NEUTRAL: Final[dict[str, tuple[Any, Any]]] = {"b": (True, False), "i": (HIGHEST, LOWEST), "f": (np.inf, -np.inf)}


class _Tally:
    def __init__(self, size: int, word: str) -> None:
        self.adds = word in ("sum", "mean")
        self.counts = np.zeros(size, np.int64)
        self.values: Array = np.zeros(size, np.int64 if self.adds else np.bool_)

    def operand(self, value: Any) -> Any:
        return value if kind_of(value) == "b" and not self.adds else number(value)

    def put(self, askers: Array, values: Array) -> None:
        if values.dtype != self.values.dtype:
            with np.errstate(all="ignore"):
                self.values = self.values.astype(np.result_type(self.values, values), copy=False)
        self.values[askers] = values


def for_each(value: Any, size: int) -> Array:
    if kind_of(value) == "i" and not varies(value) and not LOWEST <= value <= HIGHEST:
        raise int_overflow()
    return value if isinstance(value, np.ndarray) else np.full(size, value)


def _one_each(ordered: Pairs, size: int) -> Iterator[Pairs]:
    """The first pair of each asker, then the second, and so on."""
    turns = ranks_among_equals(ordered.askers, size)
    count = int(turns.max(initial=-1)) + 1
    ordered, starts = ordered.only(sorted_order(turns, count)), starts_of(turns, count).tolist()
    return (ordered.only(slice(start, stop)) for start, stop in pairwise(starts))


def finished(batch: Batch, word: str, counts: Array, values: Array, default: tuple[Any, ...]) -> Any:
    """The result of a loop, from what `Loop.run` gave. For `all`, the counts are of the neighbours that fail."""
    if word in ("count", "any", "all", "sum"):
        return values if word == "sum" else counts if word == "count" else counts > 0 if word == "any" else counts == 0
    result = values / counts if word == "mean" else values
    if counts.all() and batch.size:
        return result
    if default:
        return select(batch, counts > 0, result, default[0]) if counts.any() or not batch.size else default[0]
    if batch.size:
        plainly(batch.part((counts == 0).nonzero()[0]), REDUCERS[word], [])
    return result
