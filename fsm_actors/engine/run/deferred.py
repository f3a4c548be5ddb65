"""The events that a machine has deferred, kept so that a pass need not offer each of them.

Each is offered again after every move, so a long queue would take quadratic time. But events whose names
match the same rules are of one *kind*, and often those rules cannot tell one from another. Once such an event has
been deferred again, the rest of its kind would be too, with nothing to show for it, until something else happens.
"""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from fsm_actors.chart.model import Action, Node, Rule
from fsm_actors.engine.run.records import Envelope

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

_PURE: Final = frozenset({"is_in", "now", "time_in_state", "len", "abs", "min", "max", "sum", "any", "all"})
"""Built-ins of expressions that change nothing, and give the same whichever event is in hand."""


class Backlog:
    """Messages, oldest first. Each has a number, which grows with its arrival and stays as others leave."""

    __slots__ = ("envelopes", "kinds", "newest")

    def __init__(self) -> None:
        self.envelopes: dict[int, tuple[Envelope, str]] = {}  # with its kind, which is the title of its route
        self.kinds: dict[str, deque[int]] = {}
        self.newest = 0  # the latest number that was given

    def __len__(self) -> int:
        return len(self.envelopes)

    def __iter__(self) -> Iterator[Envelope]:
        return (envelope for envelope, _ in self.envelopes.values())

    def add(self, envelope: Envelope, kind: str) -> None:
        self.newest += 1
        self.envelopes[self.newest] = envelope, kind
        if kind not in self.kinds:
            self.kinds[kind] = deque()
        self.kinds[kind].append(self.newest)

    def remove(self, number: int) -> None:
        _, kind = self.envelopes.pop(number)
        numbers = self.kinds[kind]
        del numbers[0 if numbers[0] == number else bisect_left(numbers, number)]
        if not numbers:
            del self.kinds[kind]

    def after(self, number: int, skipped: Collection[str]) -> int:
        """The number of the next message that is of no `skipped` kind, or 0."""
        found = 0
        for kind, numbers in self.kinds.items():
            if kind not in skipped and numbers[-1] > number:
                first = numbers[0 if numbers[0] > number else bisect_right(numbers, number)]
                found = min(found or first, first)
        return found

    def last(self) -> int:
        return max([numbers[-1] for numbers in self.kinds.values()])


def backlog_of(me: Entity) -> Backlog:
    """The entity's deferred messages. Those from a snapshot or another chart are sorted into kinds here."""
    if type(me.deferred) is Backlog:
        return me.deferred
    backlog = Backlog()
    for envelope in me.deferred or ():
        name, _, _, _ = envelope
        backlog.add(envelope, me.program.inbound[name].route.title)
    me.deferred = backlog
    return backlog


def treats_events_alike(rules: Sequence[Rule]) -> bool:
    """Whether `rules`, in asking order, treat all events alike, given that they have just moved nothing."""
    deferring: list[Node] = []
    for rule in rules:
        if any(node in rule.node.lineage or rule.node in node.lineage for node in deferring):
            continue  # it is not asked
        if rule.guard is not None:
            if not _is_pure(rule.guard):
                return False
        elif rule.move == "defer" and not rule.events:
            deferring.append(rule.node)
        if rule.handler is not None:
            return False
    return True


def _is_pure(guard: Action) -> bool:
    """Whether it only reads the machine's own data and states. A Python function could do anything."""
    if guard.expression is None:
        return False
    schema, bindings = guard.part.schema, guard.part.spec.bindings
    for node in ast.walk(guard.expression.tree):
        if isinstance(node, ast.Call) and not isinstance(node.func, ast.Name):
            return False
        if isinstance(node, ast.Name) and node.id not in schema.fields and node.id not in schema.parts:
            pure = not callable(bindings[node.id]) if node.id in bindings else node.id in _PURE
            if not pure:
                return False
    return "event" not in guard.expression.uses
