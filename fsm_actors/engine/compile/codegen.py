"""Specialised Python for a chart, written piece by piece on first use.

Entering a state, leaving it, and asking a rule are each written down once, here. `choose` and `step`
call them as small functions. Where the active leaf alone decides what is asked, left and entered,
`dispatcher` lays the same pieces end to end in one function, so that an event costs one call.
`python -m fsm_actors.engine CHART` prints the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby, takewhile

from fsm_actors import limits
from fsm_actors.chart import scopes
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import BUBBLE, name_of
from fsm_actors.chart.model import Acquisition, Action, Node, Rule, Timer
from fsm_actors.engine.clock import SECOND, flicks
from fsm_actors.engine.compile.source import Source
from fsm_actors.engine.run import choose, claims, step, ticking, timers
from fsm_actors.engine.run.program import Function, Program
from fsm_actors.engine.run.records import KEPT, UNARMED

_MOST_STACKS = 3  # a pop is written out for this many of the stacks around it
_MOST_INHERITED = 8  # a state with more rules for one trigger has one function for them, not a copy in each leaf


class Writer(Source):
    def __init__(self, program: Program, title: str, parameters: str = "me, raw") -> None:
        super().__init__(program.model, title, parameters)
        self.program = program
        self.names.update(BUBBLE=BUBBLE, KEPT=KEPT, UNARMED=UNARMED, raw=ticking.TICK)
        self.knows_now = False
        self.at_rest = False  # whether the code runs only if no guard has raised since the machine last rested

    def run(self, function: Function, *arguments: object) -> str:
        """The text of a call to the engine; arguments that are not text are passed as objects."""
        texts = [argument if isinstance(argument, str) else self.name(argument) for argument in arguments]
        return f"{self.name(function)}({', '.join(texts)})"

    def statements(self, actions: Sequence[Action], *noting: str) -> None:
        if not actions:
            return
        with self.guarded():
            if actions[0].mode is None:
                self.add(*noting)
                for action in actions:
                    self.call(action)
                return
            self.add(f"me.running_action = {self.name(actions[0])}")
            with self.block(f"if me.mode == {self.name(actions[0].mode)}:"):
                self.add(*noting)
                for action in actions:
                    self.call(action)

    def hooks(self, node: Node, kind: str, *noting: str) -> None:
        for hook in node.hooks.get(kind, ()):
            self.statements(hook, *noting)

    def enter_all(self, nodes: Sequence[Node], *, ends_call: bool) -> None:
        """With `ends_call`, nothing is left to do after these entries but to settle."""
        for node in nodes:
            self.arrive(node, "enter", ends_call=ends_call and node is nodes[-1])

    def arrive(self, node: Node, kind: str, *, ends_call: bool = False) -> None:
        """Enters or resumes."""
        self.activate(node)
        if not self.knows_now:
            self.add("now = me.clock.now")
            self.knows_now = True
        if kind == "enter":
            self.add(f"me.at[{self.program.width + node.cell}] = now")
        else:
            self.flush()
            self.add(self.run(timers.resume_clock, "me", node))
        if "update" in node.hooks and self.program.poll is not None:
            self.add(f"me.fresh |= {1 << node.cell}")
        if "update" in node.hooks or any(rule.trigger == "poll" for rule in node.rules):
            self.add("if not me.ticking: me.start_ticking()")
        if node.subscribe:
            self.add(f"me.listen({self.name(node.subscribe)}, 1)")
        self.hooks(node, kind)
        for timer in node.timers if kind == "enter" else ():
            self.arm(timer)
        for acquisition in node.acquisitions if kind == "enter" else ():
            self.request(
                acquisition, is_last=ends_call and len(node.acquisitions) == 1 and not (node.tasks or node.final)
            )
        if kind == "resume" and self.has_claims(node):
            self.add(self.run(claims.resume, "me", node))
        self.add(*(f"me.start_task({self.name(task)})" for task in node.tasks))
        if node.final and kind == "enter":
            self.flush()
            if node.parent is self.model.root:
                self.add("me.ensure_work().ending = True", f"me.outcome = {self.name(node.name)}")
            else:
                self.add(self.run(step.reach_final, "me", node))

    def arm(self, timer: Timer) -> None:
        def store(period: str) -> None:
            detail = f"(now, 1, {period})" if timer.repeats else "None"
            self.add("me.armed = order = me.armed + 1")
            self.add(f"me.timers[{timer.cell}] = (due, order, {self.name(timer)}, {detail})")
            self.add("if due < me.alarm: me.set_alarm(due)")

        if not isinstance(timer.delay, Action):
            self.add(f"due = now + {flicks(timer.delay)}")
            store(repr(timer.delay))
            return
        with self.guarded():
            self.call(timer.delay, "delay = {}")
            check = self.run(timers.period_of if timer.repeats else to_seconds, "delay")
            usual = f"type(delay) is float and {limits.SHORTEST_PERIOD} <= delay <= {limits.LONGEST_DURATION}"
            self.add(f"if not ({usual}): delay = {check}")
            self.places[len(self.lines)] = timer.delay
            self.add(f"due = now + (delay * {float(SECOND)}).__round__()")
            store("delay")

    def has_claims(self, node: Node) -> bool:
        return bool(node.acquisitions) or node in self.program.holders

    def request(self, acquisition: Acquisition, *, is_last: bool = False) -> None:
        """A grant that comes at once is raised like an event. If it would be next in any case, it is taken here."""
        self.add("claim = None")
        with self.guarded():
            values = []
            for word in ("resource", "amount", "rank"):
                if isinstance(value := getattr(acquisition, word), Action):
                    self.call(value, f"{word} = {{}}")
                values.append(word if isinstance(value, Action) else self.name(value, word))
            self.add(f"claim = me.join_queue({self.name(acquisition)}, {', '.join(values)})")
            self.places[len(self.lines)] = acquisition.action
        if is_last and not (self.program.traced or self.program.needs_settling):
            self.add(
                f"if claim is not None and me.work is None: {self.run(claims.accept, 'me', 'claim')}; claim = None"
            )
        self.add("if claim is not None: me.ensure_work().raised.append(claim)")

    def depart(self, node: Node, kind: str, *, may_have_visit: bool = True) -> None:
        """Exits or pauses. `may_have_visit` is false if it is known to have no `Visit` before its hooks run."""
        self.hooks(node, kind)
        if kind == "pause":
            self.add(self.run(timers.pause_clock, "me", node))
            if "paused" in node.hooks:
                self.add("if not me.ticking: me.start_ticking()")
        self.add(*(f"me.timers[{timer.cell}] = UNARMED" for timer in node.timers))
        if self.has_claims(node):
            self.add(f"if me.claims: {self.run(claims.pause if kind == 'pause' else claims.release, 'me', node)}")
        self.add(*(f"me.cancel_task({self.name(task)})" for task in node.tasks))
        if node.subscribe:
            self.add(f"me.listen({self.name(node.subscribe)}, -1)")
        if may_have_visit or kind in node.hooks:
            self.add(f"if me.visits is not None: me.visits.pop({self.name(node)}, None)")
        self.deactivate(node)

    def ask(self, rule: Rule, taken: Callable[[], None], *, interrupted: str = "return None") -> None:
        """Writes `taken` under all that must hold for `rule`."""
        tests = []
        if rule.trigger == "gather":
            tests.append(self.run(choose.gathered, "me", rule))
        elif rule.events:
            tests.append(f"me.mask & {self.program.mask_of(rule)} == {self.program.mask_of(rule)}")
        if rule.move == "pop":
            likely = "".join(f"{self.has_frames(scope)} or " for scope in _stacks_around(rule)[:1])
            tests.append(f"me.visits and ({likely}{self.run(step.can_move, 'me', rule)})")
        elif rule.move == "push" and not any(_excludes(rule.node, target) for target in rule.targets):
            active = [f"{node.index} <= me.at[{node.slot}] <= {node.last}" for node in rule.targets]
            tests.append(f"not ({' and '.join(active) or 'True'})")
        if rule.guard and not self.at_rest:
            tests.append(f"(me.work is None or {self.name(rule.guard)} not in me.work.broken)")
        with self.under(tests):
            if rule.guard is None:
                taken()
                return
            with self.guarded():
                self.call(rule.guard, "if {}:")
                self.depth += 1
                taken()
                self.depth -= 1
            # A guard that was interrupted has not said no, so the next rule must not fire in its place.
            self.add(f"    if me.work.fatal: {interrupted}")

    def has_frames(self, node: Node) -> str:
        """The text of a test, for when `me.visits` is not None."""
        return f"{self.name(node)} in me.visits and me.visits[{self.name(node)}].frames"

    def answer(self, rule: Rule, *, then: Callable[[], None]) -> None:
        """What follows once `rule` is enabled: its handler may still decline."""
        if rule.move == "defer":
            self.add("return KEPT")
        elif rule.handler is None:
            then()
            self.add("return None")
        elif rule.handler.is_async:
            self.add(f"me.await_handler({self.name(rule.handler)}, {self.run(name_of, 'raw')}, raw)", "return None")
        else:
            self.add("reply = None")
            with self.guarded():
                self.call(rule.handler, "reply = {}")
            with self.block("if reply is not BUBBLE:"):
                then()
                self.add("return reply")
            self.add("if me.work is not None: me.work.move = None")

    def take(self, rule: Rule, leaf: Node | None) -> None:
        """The step of `rule` alone, from a configuration of which at most `leaf` is known.

        Only the commonest step is written in line: a `to` in a machine with no stack, mode or history to look after.
        """
        own_function = f"me.program.steps[{self.name(rule)}, me.at[{rule.scope.slot}]](me, raw)"
        leaving = _leaving(rule.scope, leaf) if leaf and rule.move == "to" and _is_simple(rule) else ()
        if rule.handler:
            self.add(f"if me.work is not None: {self.run(choose.join_move, 'me', 'raw')}")
        elif rule.move is None and rule.trigger != "gather":
            self.statements(rule.effects)
        elif leaving and not any(node.remembers for node in leaving):
            with self.block("if me.visits is None:"):
                for node in leaving:
                    self.depart(node, "exit", may_have_visit=False)
                self.complete(rule, rule.scope, ends_call=rule.trigger in ("after", "every"))
            self.add(f"else: {own_function}")
        else:
            self.add(own_function)

    def move(self, rule: Rule, leaf: Node) -> None:
        """`step.take` for `rule` alone, where `leaf` is active in the slot of its scope."""
        general = self.run(step.take, "me", (rule,), "raw")
        if rule.move is None and rule.trigger != "gather":
            self.statements(rule.effects)
        elif not _is_simple(rule):
            self.add(general)
        elif rule.move == "pop":
            for scope in takewhile(lambda scope: _leaving(scope, leaf), _stacks_around(rule)[:_MOST_STACKS]):
                with self.block(f"if me.visits and {self.has_frames(scope)}:"):
                    self.leave(rule, scope, leaf)
                    self.add("return")
            self.add(general)
        elif not _leaving(rule.scope, leaf):
            self.add(general)
        elif rule.move == "push":
            self.push(rule, _leaving(rule.scope, leaf))
        else:
            self.leave(rule, rule.scope, leaf)

    def leave(self, rule: Rule, scope: Node, leaf: Node) -> None:
        leaving = _leaving(scope, leaf)
        for node in reversed(leaving):
            if node.remembers:
                self.add("if me.history is None: me.history = {}")
                self.add(f"me.history[{self.name(node)}] = {self.name((leaf,))}")
        for node in leaving:
            self.exit_frames(node)
            self.depart(node, "exit")
        if rule.clears:
            self.exit_frames(scope)
        self.complete(rule, scope)

    def exit_frames(self, node: Node) -> None:
        self.flush()
        call = self.run(step.exit_frames, "me", f"me.visits[{self.name(node)}]", "raw", "[]")
        self.add(f"if me.visits and {self.name(node)} in me.visits: {call}")

    def push(self, rule: Rule, leaving: Sequence[Node]) -> None:
        self.add(f"frames = me.visit_of({self.name(rule.scope)}).frames")
        self.add(f"if len(frames) >= {self.model.spec.max_frames}: return {self.run(step.overflow, 'me', rule.scope)}")
        self.add(f"frame = [{', '.join(f'me.visit_of({self.name(node)})' for node in reversed(leaving))}]")
        for node in leaving:
            self.depart(node, "pause")
        self.add("frames.append(frame)")
        self.complete(rule, rule.scope)

    def complete(self, rule: Rule, scope: Node, *, ends_call: bool = False) -> None:
        """The rest of a step, once its states have been left."""
        self.statements(rule.effects)
        self.knows_now = False
        if rule.move == "pop":
            self.flush()
            self.add(self.run(step.resume, "me", scope, "raw"))
        elif arriving := self.program.entries[rule]:
            self.enter_all(arriving, ends_call=ends_call)
            self.flush()
        else:  # a history says which states they are
            self.flush()
            self.add(self.run(step.enter, "me", ((rule, scope),), "raw", "[]"))
        if rule.result is not None:
            self.add(self.run(step.raise_result, "me", rule, scope))
        if self.program.defers:
            self.add("me.moved = True")


def _is_simple(rule: Rule) -> bool:
    return rule.trigger != "gather" and not rule.regions


def _leaving(scope: Node, leaf: Node) -> Sequence[Node]:
    """The active states inside `scope`, innermost first, if `leaf` tells them all."""
    leaving = leaf.lineage[: len(scope.lineage) - 1 : -1] if scope.holds(leaf) and not scope.parallel else ()
    return () if any(node.parallel for node in leaving) else leaving


def _stacks_around(rule: Rule) -> list[Node]:
    """The states around a pop that could have frames, innermost first."""
    return [node for node in rule.node.lineage[-2::-1] if not node.parallel]


def _excludes(one: Node, other: Node) -> bool:
    """Whether the two states are never active together."""
    return not one.overlaps(other) and not next(up for up in reversed(one.lineage) if up.holds(other)).parallel


def state_change(program: Program, kind: str, node: Node) -> Function:
    writer = Writer(program, f"{kind} {node.label}")
    (writer.arrive if kind in ("enter", "resume") else writer.depart)(node, kind)
    return writer.compile()


def hooks(program: Program, kind: str, nodes: Sequence[Node]) -> Function:
    """Runs the hooks of one kind, and returns whether any ran."""
    timed = kind in ("update", "paused")
    writer = Writer(program, f"{kind} hooks of {nodes[-1].label}", "me, dt" if timed else "me, raw")
    writer.add("ran = False")
    for node in nodes:
        skips = kind == "update" and program.poll is not None
        with writer.under([f"not me.fresh & {1 << node.cell}"] * skips):
            writer.hooks(node, kind, "ran = True")
    writer.add("return ran")
    return writer.compile()


def effects(program: Program, rule: Rule) -> Function:
    writer = Writer(program, f"effects in {rule.node.label}")
    writer.statements(rule.effects)
    return writer.compile()


def request(program: Program, acquisition: Acquisition) -> Function:
    writer = Writer(program, f"request in {acquisition.node.label}")
    writer.request(acquisition)
    return writer.compile()


def asker(program: Program, rule: Rule, *, handle: bool = True) -> Function:
    """Asks one rule, running its handler if told to, and moves nothing. BUBBLE means no."""
    writer = Writer(program, f"ask {rule.node.label}")
    writer.ask(rule, lambda: writer.answer(rule, then=lambda: None) if handle else writer.add("return None"))
    writer.add("return BUBBLE")
    return writer.compile()


def dispatcher(program: Program, title: str, chain: Sequence[Rule], leaf: Node | None) -> Function:
    """Asks rules whose states all hold `leaf`, so that at most one is chosen, and takes its step.

    With no `leaf`, they are those of one state, and the function serves all leaves inside it.
    """
    writer = Writer(program, f"{title} in {(leaf or chain[0].node).label}")

    def add(rule: Rule) -> None:
        writer.ask(rule, lambda: writer.answer(rule, then=lambda: writer.take(rule, leaf)))

    for node, group in groupby(chain, lambda rule: rule.node):
        rules = tuple(group)
        if leaf is not None and node is not leaf and len(rules) > _MOST_INHERITED:
            shared = writer.run(program.inherited[title, rules], "me", "raw")
            writer.add(f"if (reply := {shared}) is not BUBBLE: return reply")
        else:
            for rule in rules:
                add(rule)
    writer.add("return BUBBLE")
    return writer.compile()


def single_step(program: Program, rule: Rule, leaf: int) -> Function:
    """The step of a rule that is the only one chosen, where `leaf` is active in the slot of its scope."""
    writer = Writer(program, f"step from {program.model.nodes[leaf].label}")
    writer.move(rule, program.model.nodes[leaf])
    return writer.compile()


def starter(program: Program) -> Function:
    writer, root = Writer(program, "start"), program.model.root
    for node in program.model.nodes:
        writer.hooks(node, "setup")
    writer.enter_all((root, *scopes.inside(root, (), {})), ends_call=True)
    return writer.compile()


def ender(program: Program, leaf: int) -> Function:
    """Exits all states of a machine that has one leaf and no visits."""
    writer = Writer(program, f"end in {program.model.nodes[leaf].label}")
    for node in reversed(program.model.nodes[leaf].lineage):
        writer.depart(node, "exit", may_have_visit=False)
    return writer.compile()
