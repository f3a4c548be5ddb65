"""Ordering the nodes of a large diagram, so that Graphviz lays it out quickly.

Graphviz puts nodes in ranks and bends each arrow once in every rank that it passes, so its time follows the
bends, not the states. Left alone it makes as many ranks as the longest path has states.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

_FEW_ARROWS: Final = 60
_FEW_BENDS: Final = 500


class Ranking(NamedTuple):
    backwards: set[tuple[str, str]]  # arrows to lay out from head to tail
    bends: int

    @property
    def options(self) -> str:
        return ", nslimit=0.05, mclimit=0.1, splines=line" if self.bends > _FEW_BENDS else ""


def rank(arrows: Sequence[tuple[str, str]]) -> Ranking:
    """For many arrows, ranks the nodes by their distance from the start, which keeps arrows short."""
    if len(arrows) <= _FEW_ARROWS:
        return Ranking(set(), len(arrows))
    onward: dict[str, list[str]] = {}
    for tail, head in arrows:
        onward.setdefault(tail, []).append(head)
    order: dict[str, int] = {}
    for start in onward:
        queue = [] if start in order else [start]
        order.setdefault(start, len(order))
        for tail in queue:
            for head in onward.get(tail, ()):
                if head not in order:
                    order[head] = len(order)
                    queue.append(head)
    forwards = sorted(sorted((order[tail], order[head])) for tail, head in arrows if tail != head)
    ranks = [0] * len(order)
    for first, second in forwards:
        ranks[second] = max(ranks[second], ranks[first] + 1)
    backwards = {(tail, head) for tail, head in arrows if order[head] < order[tail]}
    return Ranking(backwards, sum(ranks[second] - ranks[first] for first, second in forwards))
