"""The loop that gives many entities of one chart their turns.

It is `ticking.turn` for a turn in which no rule fires and nothing is raised, with all guards and update hooks written
in. As soon as more happens, it hands the rest of that entity's turn to `ticking`. A part that the chart does not use
is left out.
"""

from __future__ import annotations

from collections.abc import Callable

from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import RINGING
from fsm_actors.engine.compile.codegen import Writer
from fsm_actors.engine.compile.walks import Search, Updates
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.program import Function, Program, Route

_CONCLUDE = "if me.work is not None: me.conclude()"


def turn_loop(program: Program, search_of: Callable[[Route], Search]) -> Function:
    return ticking.turn_each if program.traced else _Loop(program, search_of).compile()


class _Loop(Writer):
    def __init__(self, program: Program, search_of: Callable[[Route], Search]) -> None:
        super().__init__(program, "turns", "entities, dt")
        self._search_of, self.at_rest = search_of, True
        self._unsettled = "me.work is not None or me.moved" if program.defers else "me.work is not None"
        self._top = top = _busy_part(program)
        self._polls = self._poll_test()
        with self.block("for me in entities:"):
            if program.rings:
                self.add(f"if me.alarm is {self.name(RINGING, 'RINGING')} and not me.begin_turn(): continue")
            leaf = f"leaf{top.slot}"
            outside = f"{leaf} < {top.index}" + (f" or {leaf} > {top.last}" if top.parent else "")
            self.add("at = me.at", f"{leaf} = at[{top.slot}]")
            self.add(f"if {outside}: {self.run(ticking.turn_each, '(me,)', 'dt')}; continue")
            self.keep_data()
            self.outermost = self.depth
            if program.poll is not None:
                self._poll(program.poll)
            self._update()

    def _poll_test(self) -> str:
        """The text of a test of whether an active state polls."""
        poll, model = self.program.poll, self.model
        if poll is None or _is_certain(self._top, poll.rules.__contains__):
            return str(poll is not None)
        polls = [False] * (len(model.nodes) + 1)  # the last stands for an empty slot
        for node in model.nodes:
            polls[node.index] = node in poll.rules or (node.parent is not None and polls[node.parent.index])
        return " or ".join(f"{self.name(polls, 'polls')}[at[{slot}]]" for slot in poll.slots)

    def _search(self, route: Route, go_on: Function, *arguments: str) -> None:
        """Asks the rules of `route`. If one is enabled, `go_on` gets the function that fires it."""
        search = self._search_of(route)
        firings = self.name(search.firings, "firings")
        search.write(
            self, self._top, lambda rule: f"{self.run(go_on, 'me', f'{firings}[{rule}]', *arguments)}; continue"
        )

    def _poll(self, poll: Route) -> None:
        def hand_over(test: str, asked: bool) -> None:
            self.add(f"if {test}: {self.run(ticking.after_quiet_poll, 'me', 'dt', str(asked))}; continue")

        self._search(poll, ticking.fire_poll, "dt")
        if not self.program.needs_settling:
            hand_over("me.work is not None", False)
            return
        with self.block(f"if {self._polls}:"):
            if self.program.always is not None:
                hand_over("me.work is not None", False)
                self._search(self.program.always, ticking.fire_poll, "dt", "1")
            hand_over(self._unsettled, self.program.always is not None)

    def _update(self) -> None:
        program, root = self.program, self._top
        certain = _is_certain(
            root, lambda node: any(hook[0].mode is None for hook in node.hooks.get("update", ()) if hook)
        )
        noted = not certain and (program.needs_settling or self._polls != "True")
        self.add(*["ran = False"] * noted)
        Updates(program).write(self, root, True, noted)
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


def _busy_part(program: Program) -> Node:
    """The innermost state that holds all that a turn can run. The loop need then test only once that it is active."""
    busy = [node for node in program.model.nodes if "update" in node.hooks]
    busy += [node for route in (program.poll, program.always) if route is not None for node in route.rules]
    if program.has_paused_hooks or not busy:
        return program.model.root
    last = max(node.index for node in busy)
    return next(node for node in reversed(min(busy, key=lambda node: node.index).lineage) if node.last >= last)


def _is_certain(node: Node, test: Callable[[Node], bool]) -> bool:
    """Whether some active state passes `test` whenever `node` is active."""
    inner = (_is_certain(child, test) for child in node.states)
    return test(node) or (any(inner) if node.parallel or not node.states else all(inner))
