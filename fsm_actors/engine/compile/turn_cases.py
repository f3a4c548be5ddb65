"""Sorting the configurations of a chart into a few cases, each of which gets a turn of its own in the turn loop.

An entity keeps the number of its case until its next step. So a quiet turn need not look at `me.at`, which lies
elsewhere in memory. Regions that would make too many cases are left open, and are searched in each turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from fsm_actors.chart.model import Node
from fsm_actors.engine.compile.source import Source

_MOST_OF_ONE_REGION = 6  # they are tested one by one
_MOST_CASES = 12
_MOST_COPIES = 256  # the number of cases, times that of the chart's hooks and rules


class Case(NamedTuple):
    known: dict[Node, Node | None]  # as in `Source`
    is_open: bool  # whether it leaves a region to be searched

    def entering(self, top: Node, inner: Node) -> Case:
        way = pairwise(inner.lineage[len(top.lineage) - 1 :])
        return self._replace(known=self.known | {parent: child for parent, child in way if not parent.parallel})


class Cases(list[Case]):
    """Writes the code that sets `case` and `me.case` to a place in this list.

    The `busy` states have `size` hooks and rules between them. If none can be active, the code runs the `idle` lines.
    """

    def __init__(self, writer: Source, busy: set[Node], size: int, *idle: str) -> None:
        self._writer, self._busy, self._root = writer, busy, writer.model.root
        self._around_busy = {up for node in busy for up in node.lineage}
        root, room = self._root, max(1, min(_MOST_CASES, _MOST_COPIES // max(size, 1)))
        writer.add("at = me.at")
        if ends := self._few_ends(root, room):
            ends = [end for end in ends if any(map(self._may_be_busy, end.lineage))]
            self._branch(Case({}, False), root, ends, [], room, exhaustive=False)
        else:
            first, last = min(busy, key=lambda node: node.index), max(node.index for node in busy)
            holder = next(node for node in reversed(first.lineage) if node.last >= last)
            with writer.block(f"if {_test(holder, f'at[{holder.slot}]')}:"):
                self._split(Case({}, True).entering(root, holder), holder.states * holder.parallel, room)
        with writer.block("else:"):
            writer.add(*idle)

    def holds(self, case: Case, test: Callable[[Node], bool], among: Callable[[Iterable[bool]], bool]) -> bool:
        """Whether an active state passes `test` in `any` or in `all` of the configurations of a case."""

        def within(node: Node | None) -> bool:
            if node is None or node not in self._around_busy:
                return False
            inner = map(within, [case.known[node]] if node in case.known else node.states)
            return test(node) or (any(inner) if node.parallel or not node.states else among(inner))

        return within(self._root)

    def _split(self, case: Case, regions: Sequence[Node], room: int) -> None:
        """Makes at most `room` cases of one, by the states of these active regions."""
        regions = [region for region in regions if not self._around_busy.isdisjoint(region.states)]
        for place, region in enumerate(regions):
            if ends := self._few_ends(region, room):
                self._branch(case, region, ends, regions[place + 1 :], room, exhaustive=True)
                return
            case = case._replace(is_open=True)
        self._writer.add(f"me.case = case = {len(self)}")
        self.append(case)

    def _branch(
        self, case: Case, top: Node, ends: list[Node], regions: Sequence[Node], room: int, *, exhaustive: bool
    ) -> None:
        for end in ends:
            head = f"{'if' if end is ends[0] else 'elif'} {_test(end, f'at[{top.slot}]')}:"
            with self._writer.block("else:" if exhaustive and end is ends[-1] and len(ends) > 1 else head):
                inner = case.entering(top, end)
                inner.known.update({} if end.parallel else {end: None})
                beside = [one for up in end.lineage[len(top.lineage) - 1 :] if up.parallel for one in up.states[1:]]
                self._split(inner, [*beside, *regions], room // len(ends))

    def _few_ends(self, top: Node, room: int) -> list[Node]:
        ends = list(islice(self._ends(top), _MOST_OF_ONE_REGION + 1))
        return ends if len(ends) <= min(room, _MOST_OF_ONE_REGION) else []

    def _ends(self, node: Node) -> Iterator[Node]:
        """The states that can be the innermost in the slot of `node` that has anything to do, inner ones first."""
        children = node.states[:1] if node.parallel else node.states
        inner = [child for child in children if child in self._around_busy]
        for child in inner:
            yield from self._ends(child)
        if not inner or len(inner) < len(children):
            yield node

    def _may_be_busy(self, node: Node) -> bool:
        """Whether there may be anything to do in a state, or in its later regions."""
        return node in self._busy or (node.parallel and not self._around_busy.isdisjoint(node.states[1:]))


def _test(node: Node, leaf: str) -> str:
    """Whether `node` is active, where `leaf` is the text of what its slot holds."""
    if not node.states:
        return f"{leaf} == {node.index}"
    return f"{node.index} < {leaf} <= {node.last}" if node.parent else f"{leaf} >= 0"
