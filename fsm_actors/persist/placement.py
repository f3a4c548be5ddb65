"""What all machines have in common that were saved in the same states."""

from __future__ import annotations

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
