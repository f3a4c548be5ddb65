"""Reading a machine from outside: what a `Machine` and an `ActorRef` have in common."""

from __future__ import annotations

from typing import Generic

from fsm_actors.chart.events import BUBBLE, Event
from fsm_actors.chart.handles import D, Target
from fsm_actors.engine.observers import RuleInfo, describe
from fsm_actors.engine.randomness import Stream
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import in_asking_order


class View(Generic[D]):
    __slots__ = ("_me",)
    _me: Entity

    @property
    def data(self) -> D:
        """The machine's data, with an attribute for each field. Change it with `set`, so that the rules notice."""
        data: D = self._me.root
        return data

    @property
    def states(self) -> list[str]:
        """The paths of the active leaf states, in the order in which the chart lists them."""
        return [leaf.path for leaf in self._me.leaves()]

    @property
    def stacks(self) -> dict[str, list[list[str]]]:
        """The states that pushes have paused, by the path of the state that owns each stack.

        The chart's own stack is under "/". A stack is a list of frames with the top one last, and a frame lists the
        paths of its paused leaves.
        """
        visits = sorted((self._me.visits or {}).values(), key=lambda visit: visit.node.index)
        return {
            visit.node.label: [
                [paused.node.path for paused in frame if not paused.node.states] for frame in visit.frames
            ]
            for visit in visits
            if visit.frames
        }

    @property
    def outcome(self) -> str | None:
        """The name of the final state that ended the machine, or None."""
        return self._me.outcome

    def is_in(self, state: Target, /) -> bool:
        """Returns whether `state` is active. It is a `State`, a path, or the end of a path."""
        me = self._me
        node = me.program.references[me.program.outside, state]
        return node.index <= me.at[node.slot] <= node.last

    def choices(self) -> list[RuleInfo]:
        """Returns the active states' event rules whose guards are true now, as for a menu or a dialogue."""
        me = self._me
        active = [] if me.finished else me.active(me.program.model.root)
        rules = [rule for node in active for rule in node.rules if rule.trigger == "on" and rule.move != "defer"]
        saved = me.work, me.running_action, me.data, me.stream
        me.work, me.stream = None, me.stream and Stream(me.stream.state)  # what guards raise or draw is not kept
        try:
            asked = [(rule, me.program.probes[rule](me, Event(rule.pattern))) for rule in in_asking_order(rules)]
        finally:
            me.work, me.running_action, me.data, me.stream = saved
        return [describe(rule) for rule, answer in asked if answer is not BUBBLE]


def entity_of(view: View[D]) -> Entity:
    """The record behind a `Machine` or an `ActorRef`, for the layers above."""
    return view._me
