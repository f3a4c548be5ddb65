"""What a diagram shows, in no format yet: the lines inside each state, the arrows, and the marks they need.

A rule that moves is an arrow; one that only acts is a line in its state. Moves that code spells out
(`me.goto("x")`) are arrows too. An arrow cannot join a box to its own inside, so it starts at an `any` mark
or ends at a `restart` mark there. A pop points at the state that it resumes if there can be only one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from fsm_actors.chart import sense
from fsm_actors.chart.model import Action, Model, Node, Rule
from fsm_actors.chart.spec import HOOKS
from fsm_actors.describe import captions
from fsm_actors.describe.analysis import analyse
from fsm_actors.describe.text import shorten, visible

WIDTH: Final = 44
"""Characters in a name, a guard or an effect before it is cut short."""
MOST_LINES: Final = 12


class Caption(NamedTuple):
    """`kind` is "event", "timer", "auto" (always, poll, gather, done), "hook" or "code"."""

    kind: str
    trigger: str
    guard: str = ""
    effect: str = ""


class Mark(NamedTuple):
    """Something in the box of `home` that is no state: "start", "any", "restart", "pop" or "fork"."""

    kind: str
    home: Node
    number: int = 0

    @property
    def id(self) -> str:
        return f"{self.kind}{self.home.index}_{self.number}"


class Arrow(NamedTuple):
    """`kind` is "to", "push", "pop" or "start"."""

    source: Node | Mark
    target: Node | Mark
    kind: str
    captions: list[Caption]


def fitted(text: str) -> str:
    return shorten(visible(text[: WIDTH + 1]), WIDTH)


def _statements(text: str) -> str:
    """Cut short between two statements if that can be done."""
    first = text[: WIDTH - 1].rpartition("; ")[0]
    return fitted(f"{first};…" if first and len(text) > WIDTH else text)


class Outline:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.lines: dict[Node, list[Caption]] = {}
        self.marks: dict[Node, dict[Mark, None]] = {}
        self._arrows: dict[tuple[object, ...], Arrow] = {}
        self._analyses = analyse(model)
        self._pushers: dict[Node, set[Node]] = {}
        for rule in model.rules():
            if rule.move == "push":
                self._pushers.setdefault(rule.scope, set()).add(rule.node)
        self._code_pushes = any("push" in {*does.unknown_moves, *dict(does.moves)} for does in self._analyses.values())
        for node in model.nodes:
            self._add_start(node)
            lines = list(self._add_behaviour(node))
            if len(lines) > MOST_LINES:
                lines[MOST_LINES - 1 :] = [Caption("hook", f"and {len(lines) - MOST_LINES + 1} more")]
            self.lines[node] = lines
        self.arrows = list(self._arrows.values())

    def _add_start(self, node: Node) -> None:
        for target in node.initial or ([] if node.parallel else node.states[:1]):
            self._arrow(node if node.history else self._mark("start", node), target, "start")

    def _add_behaviour(self, node: Node) -> Iterator[Caption]:
        for title, text in captions.hooks(node):
            yield Caption("hook", fitted(title), "", text and _statements(text))
        for kind in HOOKS:
            for hook in node.hooks.get(kind, ()):
                if hook and hook[0].function not in sense.HOOKS.values():
                    self._add_code(hook, kind)
        self._add_code([task.run for task in node.tasks], "task")
        for rule in filter(captions.is_written, node.rules):
            caption = _caption(rule)
            self._add_code([rule.handler] if rule.handler else rule.effects, caption.trigger)
            if rule.move in ("to", "push", "pop"):
                self._add_move(node, rule.move, rule.targets, caption)
            elif rule.move != "defer":
                yield caption
        if deferred := [rule.pattern for rule in node.rules if rule.move == "defer"]:
            yield Caption("hook", fitted(f"defer {', '.join(deferred)}"))

    def _add_code(self, actions: Sequence[Action], trigger: str) -> None:
        for action in actions:
            does = self._analyses[action]
            caption = Caption("code", trigger)
            for kind, target in does.moves:
                if target.parent:
                    self._add_move(action.node, kind, [target], caption)
            if does.pops:
                self._add_move(action.node, "pop", [], caption)

    def _add_move(self, node: Node, kind: str, targets: Sequence[Node], caption: Caption) -> None:
        inward = bool(node.states) and (not node.parent or any(map(node.overlaps, targets)))
        outward = all(target.holds(node) for target in targets) and bool(node.parent)
        source = self._mark("any", node) if inward and not outward else node
        ends = [
            self._mark("restart", target) if target.states and (target is node or target.holds(node)) else target
            for target in targets
        ] or [self._resumed(node)]
        if len(ends) == 1:
            self._arrow(source, ends[0], kind, caption)
            return
        around = next(above for above in reversed(targets[0].lineage) if all(map(above.holds, targets)))
        home = around if around is node or around.holds(node) else around.parent or around
        fork = self._mark("fork", home, len(self.marks.get(home, ())))
        self._arrow(self._mark("any", node) if node is home else source, fork, kind, caption)
        for end in ends:
            self._arrow(fork, end, kind)

    def _resumed(self, node: Node) -> Node | Mark:
        scope = next((above for above in node.lineage[-2::-1] if above in self._pushers), None)
        if scope and not self._code_pushes and len(pushers := self._pushers[scope]) == 1:
            (pusher,) = pushers
            if pusher.parent is scope and not pusher.overlaps(node):
                return pusher
        return self._mark("pop", node.parent or node)

    def _mark(self, kind: str, home: Node, number: int = 0) -> Mark:
        mark = Mark(kind, home, number)
        self.marks.setdefault(home, {})[mark] = None
        return mark

    def _arrow(self, source: Node | Mark, target: Node | Mark, kind: str, caption: Caption | None = None) -> None:
        key = (source, target, kind, caption and caption.kind)
        shown = self._arrows.setdefault(key, Arrow(source, target, kind, [])).captions
        if caption and caption not in shown and len(shown) <= MOST_LINES:
            shown.append(caption if len(shown) < MOST_LINES else Caption(caption.kind, "and more"))


def _caption(rule: Rule) -> Caption:
    kind = {"on": "event", "after": "timer", "every": "timer", "at": "timer"}.get(rule.trigger, "auto")
    trigger = captions.trigger(rule)
    trigger = fitted(trigger.replace(" random.", " ") if kind == "timer" else trigger) + (
        f" (priority {rule.priority})" if rule.priority else ""
    )
    if rule.targets and all(map(rule.node.holds, rule.targets)) and rule.scope.holds(rule.node):
        trigger += " (reenter)"  # its arrow is the same as that of a rule which stays inside the state
    called = f"{rule.args.part.root.name}{captions.arguments(rule)}" if rule.args else ""
    effect = "; ".join(filter(None, (called, captions.effects(rule), rule.result and f"result {rule.result}")))
    return Caption(kind, trigger, f"[{fitted(captions.code(rule.guard))}]" if rule.guard else "", _statements(effect))
