"""The loop that gives many entities of one chart their turns.

It is `ticking.turn` for a turn in which no rule fires and nothing is raised, with all guards and update hooks written
in. As soon as more happens, it hands the rest of that entity's turn to `ticking`. A part that the chart does not use
is left out. If the chart has timers, the loop also lets the host fire those that are due, just before each turn.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import RINGING
from fsm_actors.engine.compile.rules import Writer
from fsm_actors.engine.compile.walks import Search, Updates
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.program import Function, Program, Route

_MOST_CASES = 6  # they are tested one by one
_CONCLUDE = "if me.work is not None: me.conclude()"


def turn_loop(program: Program, search_of: Callable[[Route], Search]) -> Function:
    return ticking.turn_each if program.traced else _Loop(program, search_of).compile()


class _Loop(Writer):
    def __init__(self, program: Program, search_of: Callable[[Route], Search]) -> None:
        super().__init__(program, "turns", "entities, dt")
        self._search_of, self.at_rest = search_of, True
        self._unsettled = "me.work is not None or me.moved" if program.defers else "me.work is not None"
        self._updates, self._polling = Updates(program), _polling_leaves(program)
        with self.block("for me in entities:"):
            if program.rings:
                self.add(f"if me.alarm is {self.name(RINGING, 'RINGING')} and not me.begin_turn(): continue")
            cases = _cases(program)
            slot = cases[0].slot if cases else 0
            leaf = f"leaf{slot}"
            self.add(*([f"{leaf} = me.at[0]"] if program.width == 1 else ["at = me.at", f"{leaf} = at[{slot}]"]))
            for case in cases:
                test = f"{leaf} > {case.index} and {leaf} <= {case.last}" if case.parent else f"{leaf} >= 0"
                with self.block(f"if {test}:" if case.states else f"if {leaf} == {case.index}:"):
                    self._turn(case)
            self.add(self.run(ticking.turn_each, "(me,)", "dt"))

    def _turn(self, case: Node) -> None:
        """A turn in which `case` is known to be active."""
        poll = self.program.poll
        self.known, self.outermost, self.slots_read = case, self.depth, {case.slot}
        self.keep_data()
        if poll is None or not any(node.overlaps(case) for node in poll.rules):
            self._polls = "False"
        elif _is_certain(case, poll.rules.__contains__):
            self._polls = "True"
            self._poll(poll)
        else:
            self._polls = " or ".join(f"{self.name(self._polling, 'polling')}[me.at[{slot}]]" for slot in poll.slots)
            self._poll(poll)
        self._update(case)
        self.add("continue")

    def _search(self, route: Route, go_on: Function, *arguments: str) -> None:
        """Asks the rules of `route`. If one is enabled, `go_on` gets the function that fires it."""
        search = self._search_of(route)
        firings = self.name(search.firings, "firings")
        search.write(self, lambda rule: f"{self.run(go_on, 'me', f'{firings}[{rule}]', *arguments)}; continue")

    def _poll(self, poll: Route) -> None:
        def hand_over(test: str, asked: bool) -> None:
            self.add(f"if {test}: {self.run(ticking.after_quiet_poll, 'me', 'dt', str(asked))}; continue")

        self._search(poll, ticking.fire_poll, "dt")
        if not self.program.needs_settling:
            hand_over("me.work is not None", False)
            return
        with self.under([self._polls] * (self._polls != "True")):
            if self.program.always is not None:
                hand_over("me.work is not None", False)
                self._search(self.program.always, ticking.fire_poll, "dt", "1")
            hand_over(self._unsettled, self.program.always is not None)

    def _update(self, case: Node) -> None:
        program, certain = self.program, _is_certain(case, _always_updates)
        noted = not certain and (program.needs_settling or self._polls != "True")
        self.add(*["ran = False"] * noted)
        self._updates.write(self, self.model.root, noted)
        if program.has_paused_hooks:
            self.add(f"if me.visits is not None and {self.run(ticking.update_paused, 'me', 'dt')}: ran = True")
        if program.has_event_set:
            self.add(f"if me.inputs is not None: {self.run(ticking.forget_sent, 'me')}")
        if noted:
            with self.block("if not ran:"):
                self.add(f"if not ({self._polls}): {self.run(ticking.stop_if_idle, 'me')}", "continue")
        finish = f"{self.run(settle.settle, 'me', 'raw')}; me.conclude()"
        if program.always is not None:
            self.add(f"if me.work is not None: {finish}; continue")
            self._search(program.always, ticking.fire_after_update)
        with self.block(f"if {self._unsettled}:"):
            self.add(self.run(settle.work_off, "me", "raw", "0", str(program.always is not None)), _CONCLUDE)


def _cases(program: Program) -> list[Node]:
    """States of one slot, each of which gets a turn of its own, so that the loop tests only once which is active.

    They are the leaves and outermost parallel states in which there is anything to do. If those are many, it is the
    one innermost state that holds all of it.
    """
    root = program.model.root
    busy = {node for node in program.model.nodes if "update" in node.hooks}
    busy.update(*(route.rules for route in (program.poll, program.always) if route is not None))
    busy.update([root] * program.has_paused_hooks)
    around = {up for node in busy for up in node.lineage}
    ends = (node for node in root.walk() if (node.parallel or not node.states) and not node.history)
    ends = (node for node in ends if not any(up.parallel for up in node.lineage[:-1]))
    cases = list(islice((end for end in ends if end in around or not busy.isdisjoint(end.lineage)), _MOST_CASES + 1))
    if len(cases) <= _MOST_CASES:
        return cases
    last = max(node.index for node in busy)
    return [next(node for node in reversed(min(busy, key=lambda node: node.index).lineage) if node.last >= last)]


def _polling_leaves(program: Program) -> list[bool]:
    """By index, whether a state or one around it polls. The last entry stands for an empty slot."""
    polling = [False] * (len(program.model.nodes) + 1)
    for node in program.model.nodes if program.poll is not None else ():
        polling[node.index] = any(rule.trigger == "poll" for rule in node.rules)
        polling[node.index] |= node.parent is not None and polling[node.parent.index]
    return polling


def _always_updates(node: Node) -> bool:
    return any(hook and hook[0].mode is None for hook in node.hooks.get("update", ()))


def _is_certain(node: Node, test: Callable[[Node], bool]) -> bool:
    """Whether some active state passes `test` whenever `node` is active."""

    def within(node: Node) -> bool:
        inner = map(within, node.states)
        return test(node) or (any(inner) if node.parallel or not node.states else all(inner))

    return any(map(test, node.lineage)) or within(node)
