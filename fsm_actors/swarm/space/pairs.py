"""The result of a search: pairs of an *asker* and a neighbour. Each pair is an item of a flat array.

The three classes differ in how the items are laid out. That decides how a value of each asker is spread over its pairs,
and how the values of its pairs are reduced to one.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, Final

import numpy as np

from fsm_actors.space.shapes import Network
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.geometry import Places, some_of
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.scene import Scene

MANY: Final = 1 << 21
"""The candidates that are looked at together, where a larger part is worth more than the processor's cache."""


class Pairs:
    """One pair for each of `askers`, which are places in the batch that searched. They stand at `origins`.

    `others` are members of `scene`. If `present` is given, only the items that it marks are pairs.
    """

    present: Array | None = None

    def __init__(
        self, scene: Scene, askers: Array, origins: Places, others: Array, measures: dict[str, Array] | None = None
    ) -> None:
        self.scene, self.askers, self.origins, self.others = scene, askers, origins, others
        self._measures = measures or {}

    def spread(self, values: Array) -> Array:
        return values

    def measure(self, name: str) -> Array | None:
        """`dx`, `dy` or `distance`. A network has only the last."""
        shape = self.scene.shape
        if name not in self._measures and (name == "distance" or not isinstance(shape, Network)):
            ends, starts = some_of(self.scene.places, self.others), tuple(map(self.spread, self.origins))
            if isinstance(shape, Network):
                self._measures[name] = links_of(shape).hops(starts[0], ends[0], MANY)
            else:
                self._measures = geometry.measures(shape, ends[0] - starts[0], ends[1] - starts[1])
        return self._measures.get(name)

    def only(self, items: Any) -> Pairs:
        """Some of the items."""
        askers, *origins = (self.spread(values)[items] for values in (self.askers, *self.origins))
        measures = {name: values[items] for name, values in self._measures.items()}
        return Pairs(self.scene, askers, tuple(origins), self.others[items], measures)

    def in_order(self) -> Pairs:
        """The pairs by asker, and those of each asker in spawn order."""
        items = np.arange(len(self.others)) if self.present is None else self.present.nonzero()[0]
        ranks = self.scene.ranks[self.others[items]]
        keys = self.spread(self.askers)[items] * (int(ranks.max(initial=0)) + 1) + ranks
        return self.only(items[keys.argsort()])


class Runs(Pairs):
    """The pairs of each asker follow each other, and it has `counts` of them."""

    def __init__(
        self, scene: Scene, askers: Array, origins: Places, others: Array, measures: dict[str, Array], counts: Array
    ) -> None:
        super().__init__(scene, askers, origins, others, measures)
        self.counts = counts

    def spread(self, values: Array) -> Array:
        return values.repeat(self.counts)

    @cached_property
    def _starts(self) -> tuple[Array, Array]:
        """The askers that have pairs, and their first items."""
        some = self.counts.nonzero()[0]
        return some, (self.counts.cumsum() - self.counts)[some]

    def count(self, kept: Array | None) -> Array:
        return self.counts if kept is None else self.reduce(np.add, kept.astype(np.int64), 0)

    def reduce(self, function: np.ufunc, values: Array, neutral: Any) -> Array:
        some, starts = self._starts
        reduced: Array = function.reduceat(values, starts)
        if len(some) == len(self.counts):
            return reduced
        result = np.full(len(self.counts), neutral, reduced.dtype)
        result[some] = reduced
        return result


class Rings(Runs):
    """Each asker has an item for each of the same cells around it. All items for one such cell follow each other."""

    def __init__(self, scene: Scene, askers: Array, origins: Places, others: Array, present: Array) -> None:
        """`others` and `present` have a row for each of those cells."""
        Pairs.__init__(self, scene, askers, origins, others.ravel())
        self.present, self._shape = present.ravel(), others.shape

    def spread(self, values: Array) -> Array:
        spread = np.empty(self._shape, values.dtype)
        spread[:] = values
        return spread.ravel()

    def count(self, kept: Array | None) -> Array:
        assert kept is not None and self._shape[0] < 256
        counts: Array = kept.view(np.uint8).reshape(self._shape).sum(0, np.uint8).astype(np.int64)
        return counts

    def reduce(self, function: np.ufunc, values: Array, neutral: Any) -> Array:
        reduced: Array = function.reduce(values.reshape(self._shape), 0, initial=neutral)
        return reduced
