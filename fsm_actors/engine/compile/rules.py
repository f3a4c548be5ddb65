"""The generated code for one rule: asking it, and taking its step where one leaf tells which states are left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from fsm_actors.chart.events import name_of
from fsm_actors.chart.model import Node, Rule
from fsm_actors.chart.spec import TIMERS
from fsm_actors.engine.compile.states import StateWriter
from fsm_actors.engine.run import choose, step
from fsm_actors.engine.run.step_cache import CachedStep

_MOST_STACKS = 3  # a pop is written out for this many of the stacks around it


class Writer(StateWriter):
    at_rest = False  # whether the code runs only if no guard has raised since the machine last rested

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
        elif rule.args is not None:
            tests.append(f"(me.work is None or {self.name(rule.args.action)} not in me.work.broken)")
        elif rule.move == "push" and not any(_excludes(rule.node, target) for target in rule.targets):
            active = [f"{node.index} <= me.at[{node.slot}] <= {node.last}" for node in rule.targets]
            tests.append(f"not ({' and '.join(active) or 'True'})")
        if rule.guard and not self.at_rest:
            tests.append(f"(me.work is None or {self.name(rule.guard)} not in me.work.broken)")
        with self.under(tests):
            if rule.guard is None:
                taken()
                return
            # A guard that was interrupted has not said no, so the next rule must not fire in its place.
            with self.guarded(f"if me.work.fatal: {interrupted}"):
                self.call(rule.guard, "if {}:")
                self.depth += 1
                taken()
                self.depth -= 1

    @property
    def includes(self) -> list[Node]:
        """Only the general step knows how to enter and leave these while a visit has data of its own."""
        return [part.root for part in self.model.parts[1:]]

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
                self.complete(rule, rule.scope, ends_call=rule.trigger in TIMERS)
            self.add(f"else: {own_function}")
        else:
            self.add(own_function)

    def move(self, rule: Rule, leaf: Node) -> None:
        """`step.take` for `rule` alone, where `leaf` is active in the slot of its scope."""
        general = self.run(step.take, "me", (rule,), "raw")
        if rule.move == "to":
            general = f"{self.name(CachedStep(self.program, (rule,)))}.take(me, raw)"
        if rule.move and _is_simple(rule) and any(rule.move == "pop" or rule.scope.holds(top) for top in self.includes):
            self.add(f"if me.calls is not None: return {general}")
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
    """Whether its step can be written in line."""
    return rule.trigger != "gather" and not rule.regions and not rule.keeps and rule.args is None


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
