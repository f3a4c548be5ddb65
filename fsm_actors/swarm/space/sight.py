"""The table of what the entities in one state with `sense` can see. It has a row for each pair.

It is sorted by the id of the one who looks. A state can be paused and entered again, so each pair has the `depth` of
its visit: 0 for the latest, 1 for the one below it, and so on. `others` are codes in the swarm's book of references.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.cells import expanded


class Sight(NamedTuple):
    lookers: Array
    depths: Array
    others: Array

    @staticmethod
    def blank(size: int = 0) -> Sight:
        return Sight(*(np.zeros(size, np.int64) for _ in range(3)))

    def only(self, items: Array) -> Sight:
        return Sight(*(column[items] for column in self))

    def items_of(self, ids: Array) -> tuple[Array, Array]:
        """The pairs of these entities, and for each the place of its entity in `ids`."""
        starts = self.lookers.searchsorted(ids)
        lengths = self.lookers.searchsorted(ids, "right") - starts
        return expanded(starts, lengths), np.arange(len(ids)).repeat(lengths)

    def shifted(self, ids: Array, step: int) -> Sight:
        """After these entities have begun a visit, with a `step` of 1, or have ended one, with -1."""
        items, _ = self.items_of(ids)
        if not len(items):
            return self
        depths = self.depths.copy()
        depths[items] += step
        return self._replace(depths=depths).only(depths >= 0)

    def replaced(self, items: Array, lookers: Array, others: Array) -> Sight:
        """With these pairs of latest visits in place of `items`. Those of one entity keep their order."""
        kept = np.ones(len(self.lookers), bool)
        kept[items] = False
        new = (lookers, np.zeros_like(lookers), others)
        both = Sight(*(np.concatenate([old[kept], more]) for old, more in zip(self, new, strict=True)))
        return both.only(both.lookers.argsort(kind="stable"))


class SightChanges(NamedTuple):
    """What one state has noticed in a turn. `depths` follows each entity's visit, and stays -1 once that has ended."""

    depths: Array
    parts: list[tuple[Array, bool, Array]]  # rows, whether they have seen or lost, and the codes of the others
