"""The generated loop that gives many entities of one chart their turns.

It is `ticking.turn` for a turn in which no rule fires and nothing is raised, with all guards and update hooks written
in. As soon as more happens, it hands the rest of that entity's turn to `ticking`. A part that the chart does not use
is left out. If the chart has timers, the loop also lets the host fire those that are due, just before each turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from fsm_actors.chart.model import Action, Rule
from fsm_actors.engine.clock import RINGING
from fsm_actors.engine.compile.happy_path import HappyPathWriter
from fsm_actors.engine.compile.turn_cases import Case, Cases
from fsm_actors.engine.compile.walks import Search, Updates, always_updates
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Function, Program, Route


def turn_loop(program: Program, search_of: Callable[[Route], Search]) -> Function:
    return ticking.turn_each if program.traced else _Loop(program, search_of).compile()


class _Loop(HappyPathWriter):
    def __init__(self, program: Program, search_of: Callable[[Route], Search]) -> None:
        super().__init__(program, "turns", "entities, dt")
        self._search_of = search_of
        self._updates, self._polling, root = Updates(program), _polling_leaves(program), program.model.root
        routes = [route for route in (program.poll, program.always) if route is not None]
        busy = {node for node in program.model.nodes if "update" in node.hooks}
        busy.update(*(route.rules for route in routes), [root] * program.has_paused_hooks)
        size = self._updates.size(root) + sum(len(rules) for route in routes for rules in route.rules.values())
        alarm = f"if me.alarm is {self.name(RINGING, 'RINGING')} and not me.begin_turn(): continue"
        timers = [alarm] * program.checks_alarms
        general = self.run(ticking.turn_each, "(me,)", "dt"), "continue"
        with self.block("for me in entities:"), self.handled("resume(me, dt)"):
            if not program.has_turns:
                self.add(*timers, *general)
                return
            self.add("case = me.case")
            with self.block("if case is None:"):
                self.add(*timers)
                self._cases = Cases(self, busy, size, *general)
            self._choose(0, len(self._cases))

    def _choose(self, start: int, end: int) -> None:
        """A binary search of the cases. Each turn ends in `continue`."""
        if end - start == 1:
            self._turn(self._cases[start])
            return
        middle = (start + end) // 2
        self.add(f"if case >= {middle}: pass")  # Python 3.11 speeds up a comparison only if a short jump follows it
        with self.block("else:"):
            self._choose(start, middle)
        self._choose(middle, end)

    def _turn(self, case: Case) -> None:
        poll, self._holds = self.program.poll, partial(self._cases.holds, case)
        self.known, self.outermost, self.slots_read, self.may_have_work = case.known, self.depth, set(), False
        self.add(*["at = me.at"] * case.is_open)
        self.keep_data()
        if poll is None or not self._holds(poll.rules.__contains__, any):
            self._polls = "False"
        elif self._holds(poll.rules.__contains__, all):
            self._polls = "True"
            self._poll(poll)
        else:
            self._polls = " or ".join(f"{self.name(self._polling, 'polling')}[me.at[{slot}]]" for slot in poll.slots)
            self._poll(poll)
        self._update()
        self.add("continue")

    def _search(self, route: Route, go_on: Function, arguments: Sequence[str], otherwise: Function) -> None:
        """Asks the rules of `route`. If one is enabled, `go_on` gets the function that fires it, and `arguments`.

        If none is, but a guard has raised, `otherwise` does the rest of the turn.
        """

        def resume(rule: Rule, me: Entity, dt: float) -> None:
            if fire := search.resume(rule, me, ticking.TICK):
                go_on(me, fire, *(dt if one == "dt" else int(one) for one in arguments))
            else:
                otherwise(me, dt)

        search, self.resume = self._search_of(route), resume
        firings = self.name(search.firings, "firings")
        search.write(self, lambda rule: f"{self.run(go_on, 'me', f'{firings}[{rule}]', *arguments)}; continue")

    def _if_unsettled(self, line: str, *, moves_count: bool = False) -> None:
        tests = ["me.work is not None"] * self.may_have_work + ["me.moved"] * (moves_count and self.program.defers)
        self.add(*[f"if {' or '.join(tests)}: {line}; continue"] * bool(tests))
        self.may_have_work = False

    def _poll(self, poll: Route) -> None:
        def hand_over(asked: bool, moves_count: bool) -> None:
            self._if_unsettled(self.run(ticking.after_quiet_poll, "me", "dt", str(asked)), moves_count=moves_count)

        always = self.program.always
        self._search(poll, ticking.fire_poll, ["dt"], lambda me, dt: ticking.after_quiet_poll(me, dt, False))
        if always is not None or not self.program.needs_settling:
            hand_over(False, False)
        if self.program.needs_settling:
            with self.under([self._polls] * (self._polls != "True")):
                if always is not None:
                    self._search(
                        always, ticking.fire_poll, ["dt", "1"], lambda me, dt: ticking.after_quiet_poll(me, dt, True)
                    )
                hand_over(always is not None, True)

    def _update(self) -> None:
        program, updates, root = self.program, self._updates, self.model.root

        def resume(hook: tuple[Action, ...], me: Entity, dt: float) -> None:
            updates.resume(root, hook, me, dt)
            _after_failed_hook(me, dt)

        idle = not (program.has_paused_hooks or self._holds(lambda node: "update" in node.hooks, any))
        noted = not (idle or self._holds(always_updates, all)) and (program.needs_settling or self._polls != "True")
        self.resume = resume
        self.add(*["ran = False"] * noted)
        updates.write(self, root, noted)
        if program.has_paused_hooks:
            self.add(f"if me.visits is not None and {self.run(ticking.update_paused, 'me', 'dt')}: ran = True")
            self.may_have_work = True
        if program.has_event_set:
            self.add(f"if me.inputs is not None: {self.run(ticking.forget_sent, 'me')}")
        if idle:
            self._stop_unless_polling()
            return
        if noted:
            with self.block("if not ran:"):
                self._stop_unless_polling()
                self.add("continue")
        if program.always is not None:
            self._if_unsettled(self.run(_finish, "me", "False"))
            self._search(program.always, ticking.fire_after_update, [], lambda me, dt: _finish(me, True))
        self._if_unsettled(self.run(_finish, "me", str(program.always is not None)), moves_count=True)

    def _stop_unless_polling(self) -> None:
        if self._polls != "True":
            with self.under([f"not ({self._polls})"] * (self._polls != "False")):
                self.add(self.run(ticking.stop_if_idle, "me"))


def _finish(me: Entity, asked: bool) -> None:
    settle.settle_fully(me, ticking.TICK, 0, asked)
    if me.work is not None:
        me.conclude()


def _after_failed_hook(me: Entity, dt: float) -> None:
    if me.visits is not None and me.program.has_paused_hooks:
        ticking.update_paused(me, dt)
    ticking.forget_sent(me)
    _finish(me, False)


def _polling_leaves(program: Program) -> list[bool]:
    """By index, whether a state or one around it polls. The last entry stands for an empty slot."""
    polling = [False] * (len(program.model.nodes) + 1)
    for node in program.model.nodes if program.poll is not None else ():
        polling[node.index] = any(rule.trigger == "poll" for rule in node.rules)
        polling[node.index] |= node.parent is not None and polling[node.parent.index]
    return polling
