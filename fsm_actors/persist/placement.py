"""Where the saved states of a machine go in a chart. All machines that were in the same states share the answer."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

from fsm_actors.chart import scopes
from fsm_actors.chart.model import Node
from fsm_actors.engine.run.program import Program


class Placement:
    """`kept` leads from states to the places of their saved visits. `states` adds all that go with them.

    `refusals` has the paths that found no place, each with the reason.
    """

    __slots__ = ("kept", "states", "refusals", "at", "subscriptions", "ticks", "is_whole")

    def __init__(
        self, program: Program, kept: dict[Node, int], states: list[Node], refusals: list[tuple[str, str]]
    ) -> None:
        self.kept, self.states, self.refusals = kept, states, refusals
        self.at = program.nowhere.copy()  # as an entity's, without the times
        for above in (above for node in kept for above in node.lineage):
            self.at[above.slot] = max(self.at[above.slot], above.index)
        self.subscriptions = [node.subscribe for node in states if node in kept and node.subscribe]
        polls = () if program.poll is None else program.poll.rules  # a table that is empty until its first use
        self.ticks = any("update" in node.hooks or node in polls for node in kept)
        # Whether no state is left to enter, and the machine has not come to a final state.
        self.is_whole = len(states) == len(kept) and not any(node.final and len(node.lineage) == 2 for node in states)


def place_visits(program: Program, find: Callable[[str], Node | None], top: Node, paths: tuple[str, ...]) -> Placement:
    """Deeper visits go first, so a state that has moved takes the machine along to its new parent."""
    kept: dict[Node, int] = {}
    refusals = []
    chosen: dict[Node, Node] = {}  # for each compound state, its active child
    states = {top}
    passed: set[str] = set()  # the saved paths that lead to a visit which is kept
    for number, path in sorted(enumerate(paths), key=lambda visit: -visit[1].count("/") - bool(visit[1])):
        node = find(path)
        if node is not None and (node is top or top.holds(node)) and choose_path(node, chosen):
            kept.setdefault(node, number)
            states.update(node.lineage[len(top.lineage) :])
            passed.update(accumulate(path.split("/")[:-1], "{}/{}".format))
        elif path not in passed:
            fate = "is gone from" if node is None else "no longer goes with the other saved states in"
            refusals.append((path, fate))
    for node in [node for node in states if node.parallel or node not in chosen]:
        if missing := [child for child in node.states if child not in states]:
            states.update(scopes.inside(node, (), {}, missing if node.parallel else ()))
    return Placement(program, kept, sorted(states, key=lambda node: node.index), refusals)


def choose_path(node: Node, chosen: dict[Node, Node]) -> bool:
    """Adds the way to `node` to `chosen`, unless another child of some compound state is there already."""
    way = [(above.parent, above) for above in node.lineage if above.parent and not above.parent.parallel]
    if any(chosen.get(parent, child) is not child for parent, child in way):
        return False
    chosen.update(way)
    return True
