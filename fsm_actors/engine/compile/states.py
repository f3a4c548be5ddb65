"""The generated code for one state: its hooks, and all that entering, exiting, pausing and resuming it does."""

from __future__ import annotations

from collections.abc import Sequence

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Acquisition, Action, Node, Timer
from fsm_actors.engine.clock import SECOND, flicks
from fsm_actors.engine.compile.source import Source
from fsm_actors.engine.run import claims, step, ticking, timers
from fsm_actors.engine.run.program import Function, Program
from fsm_actors.engine.run.records import KEPT, UNARMED


class StateWriter(Source):
    def __init__(self, program: Program, title: str, parameters: str = "me, raw") -> None:
        super().__init__(program.model, title, parameters)
        self.program = program
        self.names.update(BUBBLE=BUBBLE, KEPT=KEPT, UNARMED=UNARMED, raw=ticking.TICK)
        self.knows_now = False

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
        self.add(*["me.case = None"] * (self.program.has_turns and not node.states))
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

        if timer.calendar is not None:
            with self.guarded():
                if isinstance(timer.delay, Action):
                    self.call(timer.delay, "when = {}")
                given = ["when"] if isinstance(timer.delay, Action) else []
                self.add(f"due = {self.run(timers.calendar_due, 'me.clock', timer, 'now', *given)}")
                self.places[len(self.lines)] = timers.culprit_of(timer)
                store("")
            return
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
        self.add(*["me.case = None"] * (self.program.has_turns and node.parent is None))
        self.deactivate(node)
