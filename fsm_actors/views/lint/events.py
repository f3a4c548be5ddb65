"""Lint for event names: raised and never handled, or spelt in two ways.

Any name may come from outside, so a rule for an event that nothing raises is no fault. Two names are a near
miss if they differ as a slip of the finger would, not as `close` and `closed` or `key1` and `key2` do.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Final

from fsm_actors.chart.events import ERROR, patterns_for
from fsm_actors.chart.model import Model, Node, Part, Rule
from fsm_actors.chart.sense import LOST, SEEN
from fsm_actors.describe.analysis import analyse, fields_read
from fsm_actors.describe.captions import is_written
from fsm_actors.engine.run.claims import PREEMPTED
from fsm_actors.errors import Where
from fsm_actors.views.lint.findings import Finding

_LONGEST: Final = 60


class Spellings:
    """Finds the names that are one slip away from a given one, in time that does not grow with their number."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        for key in _keys(name):
            self._by_key.setdefault(key, []).append(name)

    def near(self, name: str, *, loosely: bool = False) -> str | None:
        found = (other for key in _keys(name) for other in self._by_key.get(key, ())[:50] if other != name)
        return next((other for other in found if loosely or _is_slip(name, other)), None)


def _fold(name: str) -> str:
    return re.sub(r"(?<=\D)[\s_-]+|[\s_-]+(?=\D)", "", name.casefold())


def _keys(name: str) -> list[str]:
    folded = _fold(name)
    if not 3 <= len(folded) <= _LONGEST:
        return []
    shorter = [folded[:at] + folded[at + 1 :] for at, sign in enumerate(folded) if sign.isalpha()]
    return list(dict.fromkeys([folded, *shorter]))


def _is_slip(one: str, other: str) -> bool:
    if _fold(one) == _fold(other):
        return True
    # Only the words that differ count: `move_x` and `move_y` are as far apart as `x` and `y`.
    ones, others = (
        re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()) for name in (one, other)
    )
    differing = [sorted(pair, key=len) for pair in zip(ones, others, strict=False) if pair[0] != pair[1]]
    if len(ones) != len(others) or len(differing) != 1:
        return False
    short, long = differing[0]
    at = next((at for at, pair in enumerate(zip(short, long, strict=False)) if pair[0] != pair[1]), len(short))
    if len(short) == len(long):
        swapped = short[:at] + short[at : at + 2][::-1] + short[at + 2 :] == long
        replaced = short[at + 1 :] == long[at + 1 :] and 0 < at < len(long) - 1
        return (swapped and len(long) >= 4) or (replaced and len(long) >= 6)
    if long[:at] + long[at + 1 :] != short or at == 0:
        return False
    doubled, ending = long[at] == long[at - 1], at == len(short) and long[at] in "dsrnye"
    return not ending and len(long) >= (5 if doubled else 6)


class Vocabulary:
    """The event names that a chart listens for."""

    def __init__(self, model: Model) -> None:
        self.prefixes = {part.root.name for part in model.parts[1:]}
        self.taken: set[str] = set()  # patterns that rules take, or gather
        self.places: dict[str, list[tuple[Where | None, Node]]] = {}  # for each exact name, event sets included
        for node in model.nodes:
            for name in node.subscribe:
                self.places.setdefault(name, []).append((node.where, node))
            for rule in filter(_counts, node.rules):
                self.taken.update([rule.pattern], rule.events if rule.trigger == "gather" else ())
                for name in filter(None, (rule.pattern, *rule.events)):
                    self.places.setdefault(name.removesuffix(".*"), []).append((rule.where, node))
        self.places = {name: places for name, places in self.places.items() if "*" not in name}
        self.spellings = Spellings(self.places)

    def forms(self, name: str) -> Iterator[str]:
        """`name`, and what it becomes inside included charts."""
        yield name
        prefix, _, rest = name.partition(".")
        if prefix in self.prefixes:
            yield from self.forms(rest)

    def takes(self, name: str) -> bool:
        return any(not self.taken.isdisjoint(patterns_for(form)) for form in self.forms(name))

    def knows(self, name: str) -> bool:
        return self.takes(name) or any(form in self.places for form in self.forms(name))

    def meant(self, name: str, *, loosely: bool = True) -> str | None:
        return self.spellings.near(name, loosely=loosely)


def _counts(rule: Rule) -> bool:
    """The handlers that the SCXML reader adds only watch events go by."""
    return rule.handler is None or is_written(rule)


def _raised(model: Model) -> Iterator[tuple[str, Part, Where | None, bool]]:
    """Each with whether it may be meant for the host."""
    for rule in model.rules():
        if rule.result:
            yield rule.result, rule.part, rule.where, False
    for action, does in analyse(model).items():
        yield from ((name, action.part, action.where, name in does.offered) for name in does.raised)


def event_names(model: Model, *, included: bool) -> Iterator[Finding]:
    """What an `included` chart raises is for whoever includes it, who need not listen."""
    words = Vocabulary(model)
    known = [ERROR, *([PREEMPTED] if any(node.acquisitions for node in model.nodes) else [])]
    known += [SEEN, LOST] if any(node.sense for node in model.nodes) else []
    produced = set(known)
    for own, part, where, offered in _raised(model):
        name = ".".join((*part.names, own))
        produced.update((name, own))
        if words.takes(name):
            continue
        meant = words.meant(name) or words.meant(own)
        if meant and (_is_slip(name, meant) or _is_slip(own, meant)):
            yield Finding(where, "near-miss", f"{name!r} is raised, but no rule takes it; did you mean {meant!r}?")
        elif not (included or part.names or offered):
            advice = f"did you mean {meant!r}?" if meant else "add a rule for it, or `publish` it if it is for others"
            yield Finding(where, "unhandled-event", f"{name!r} is raised, but no rule takes it; {advice}")
    produced.update(name for does in analyse(model).values() for name in does.sent)

    likelier = Spellings(known)
    for name in sorted(words.places, key=lambda name: (name not in produced, -len(words.places[name]))):
        places = words.places[name]
        other = None if name in produced else likelier.near(name)
        # A state that takes both knows of both.
        if other and {node for _, node in places}.isdisjoint(node for _, node in words.places.get(other, ())):
            message = f"the events {name!r} and {other!r} are nearly the same; if they are one, spell them alike"
            yield Finding(places[0][0], "near-miss", message)
        likelier.add(name)


def unhandled_senses(model: Model) -> Iterator[Finding]:
    words = Vocabulary(model)
    if not (words.knows(SEEN) or words.knows(LOST)):
        for node in filter(lambda node: node.sense, model.nodes):
            message = f"{node.label!r} has `sense`, but no rule takes {SEEN!r} or {LOST!r}; add one, or remove it"
            yield Finding(node.where, "unhandled-event", message)


def event_fields(model: Model, given: Iterable[str] = ()) -> Iterator[Finding]:
    """Fields of `event` that are nearly, but not quite, those that are `given`, raised, or read more often."""
    sent = set(given)
    read: dict[str, list[Where | None]] = {}
    for action in model.actions():
        if action.expression:
            tree = action.expression.tree
            sent.update(node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg)
            for name in fields_read(action, tree):
                read.setdefault(name, []).append(action.where)
    likelier = Spellings(sorted(sent))
    for name in sorted(read.keys() - sent, key=lambda name: (-len(read[name]), read[name][0] or Where(""), name)):
        if other := likelier.near(name):
            message = f"`event.{name}` is read here, but elsewhere the field is {other!r}; spell them alike"
            yield Finding(read[name][0], "unknown-field", message)
        likelier.add(name)
