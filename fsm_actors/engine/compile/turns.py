"""The loop that gives many entities of one chart their turns.

It is `ticking.turn` for a turn in which no rule fires and nothing is raised, with all guards and update hooks written
in. As soon as more happens, it hands the rest of that entity's turn to `ticking`. A part that the chart does not use
is left out. If the chart has timers, the loop also lets the host fire those that are due, just before each turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise

from fsm_actors.chart.model import Action, Node, Rule
from fsm_actors.engine.clock import RINGING
from fsm_actors.engine.compile.straight import Straight
from fsm_actors.engine.compile.walks import Search, Updates, always_updates
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Function, Program, Route

_MOST_CASES = 6  # of one region; they are tested one by one
_MOST_TURNS = 12  # of all regions together
_MOST_COPIES = 256  # the number of turns, times that of the chart's hooks and rules


def turn_loop(program: Program, search_of: Callable[[Route], Search]) -> Function:
    return ticking.turn_each if program.traced else _Loop(program, search_of).compile()


class _Loop(Straight):
    """A small chart gets a turn of its own for each configuration, so that the loop tests only once which is active."""

    def __init__(self, program: Program, search_of: Callable[[Route], Search]) -> None:
        super().__init__(program, "turns", "entities, dt")
        self._search_of = search_of
        self._updates, self._polling, root = Updates(program), _polling_leaves(program), program.model.root
        routes = [route for route in (program.poll, program.always) if route is not None]
        updating = [node for node in program.model.nodes if "update" in node.hooks]
        self._busy = {
            *updating,
            *(node for route in routes for node in route.rules),
            *[root] * program.has_paused_hooks,
        }
        self._around_busy = _around(self._busy)
        # A region is worth cases of its own if a turn would otherwise look at it twice.
        self._revisited = _around(self._busy if program.poll is not None else updating)
        size = self._updates.size(root) + sum(len(rules) for route in routes for rules in route.rules.values())
        with self.block("for me in entities:"), self.handled("resume(me, dt)"):
            if program.rings:
                self.add(f"if me.alarm is {self.name(RINGING, 'RINGING')} and not me.begin_turn(): continue")
            self.add(*(["leaf0 = me.at[0]"] if program.width == 1 else ["at = me.at", "leaf0 = at[0]"]))
            if self._busy:
                self._split_root(max(1, min(_MOST_TURNS, _MOST_COPIES // max(size, 1))))
            self.add(self.run(ticking.turn_each, "(me,)", "dt"), "continue")

    def _split_root(self, room: int) -> None:
        root = self.model.root
        if not (cases := self._few_cases(root, room)):
            inner = min(self._busy, key=lambda node: node.index)
            last = max(node.index for node in self._busy)
            holder = next(node for node in reversed(inner.lineage) if node.last >= last)
            with self.block(f"if {_test(holder, f'me.at[{holder.slot}]' if holder.slot else 'leaf0')}:"):
                self.add(*["at = me.at"] * (self.program.width == 1))
                self.slots_read.add(0)
                self._descend(root, holder)
                self._turn()
            return
        self.slots_read.add(0)
        cases = [case for case in cases if any(map(self._has_business, case.lineage))]
        for case in cases:
            with self.block(f"if {_test(case, 'leaf0')}:"):
                self._case(root, case, [], room // len(cases))

    def _split(self, regions: Sequence[Node], room: int) -> None:
        """Writes at most `room` turns, for the configurations of these active regions."""
        if not regions:
            self._turn()
            return
        region, *rest = regions
        if not (cases := self._few_cases(region, room)):
            self._split(rest, room)
            return
        leaf = f"at[{region.slot}]"
        if len(cases) > 2:
            self.add(f"leaf{region.slot} = {leaf}")
            leaf = f"leaf{region.slot}"
        for case in cases:
            with self.under([_test(case, leaf)] * (case is not cases[-1])):
                self._case(region, case, rest, room // len(cases))

    def _case(self, top: Node, case: Node, regions: Sequence[Node], room: int) -> None:
        known = self.known
        self.known = known | ({} if case.parallel else {case: None})
        self._descend(top, case)
        beside = [one for up in case.lineage[len(top.lineage) - 1 :] if up.parallel for one in up.states[1:]]
        self._split([*(one for one in beside if not self._revisited.isdisjoint(one.states)), *regions], room)
        self.known = known

    def _descend(self, top: Node, inner: Node) -> None:
        way = inner.lineage[len(top.lineage) - 1 :]
        self.known.update({parent: child for parent, child in pairwise(way) if not parent.parallel})

    def _few_cases(self, top: Node, room: int) -> list[Node]:
        cases = list(islice(self._cases(top), _MOST_CASES + 1))
        return cases if len(cases) <= min(room, _MOST_CASES) else []

    def _cases(self, node: Node) -> Iterator[Node]:
        """The states that can be the innermost in the slot of `node` that has anything to do, inner ones first."""
        children = node.states[:1] if node.parallel else node.states
        inner = [child for child in children if child in self._around_busy]
        for child in inner:
            yield from self._cases(child)
        if not inner or len(inner) < len(children):
            yield node

    def _has_business(self, node: Node) -> bool:
        """Whether there may be anything to do in a state, or in its later regions."""
        return node in self._busy or (node.parallel and not self._around_busy.isdisjoint(node.states[1:]))

    def _holds(self, test: Callable[[Node], bool], among: Callable[[Iterable[bool]], bool]) -> bool:
        """Whether an active state passes `test` in `any` or in `all` of the configurations that are still possible."""

        def within(node: Node | None) -> bool:
            if node is None or node not in self._around_busy:
                return False
            inner = map(within, [self.known[node]] if node in self.known else node.states)
            return test(node) or (any(inner) if node.parallel or not node.states else among(inner))

        return within(self.model.root)

    def _turn(self) -> None:
        poll, read = self.program.poll, self.slots_read
        self.outermost, self.slots_read, self.may_have_work = self.depth, set(read), False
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
        self.slots_read = read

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
    settle.work_off(me, ticking.TICK, 0, asked)
    if me.work is not None:
        me.conclude()


def _after_failed_hook(me: Entity, dt: float) -> None:
    if me.visits is not None and me.program.has_paused_hooks:
        ticking.update_paused(me, dt)
    ticking.forget_sent(me)
    _finish(me, False)


def _around(nodes: Iterable[Node]) -> set[Node]:
    return {up for node in nodes for up in node.lineage}


def _test(node: Node, leaf: str) -> str:
    """Whether `node` is active, where `leaf` is the text of what its slot holds."""
    if not node.states:
        return f"{leaf} == {node.index}"
    return f"{leaf} > {node.index} and {leaf} <= {node.last}" if node.parent else f"{leaf} >= 0"


def _polling_leaves(program: Program) -> list[bool]:
    """By index, whether a state or one around it polls. The last entry stands for an empty slot."""
    polling = [False] * (len(program.model.nodes) + 1)
    for node in program.model.nodes if program.poll is not None else ():
        polling[node.index] = any(rule.trigger == "poll" for rule in node.rules)
        polling[node.index] |= node.parent is not None and polling[node.parent.index]
    return polling
