"""Finding XState's targets, and working out what a transition to them leaves.

Version 5 leaves all that is inside the transition's domain, which becomes the rule's `within`. Version 4 compares the
states before and after, and leaves only those that differ, or that an external transition passes on its way.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fsm_actors.chart.spec import RuleSpec, StateSpec
from fsm_actors.errors import DataError, UnknownName, suggest


class Move(NamedTuple):
    """A rule with only its move, and whether XState runs the exit and the entry actions of the machine itself."""

    rule: RuleSpec
    exits_root: bool = False
    enters_root: bool = False


class Targets:
    def __init__(self, version: int, delimiter: str) -> None:
        self.version, self.delimiter = version, delimiter
        self.ids: dict[str, StateSpec] = {}
        self.keys: dict[StateSpec, dict[str, StateSpec]] = {}  # the children, by their names in the file

    def find(self, target: str, source: StateSpec) -> StateSpec:
        """For `sibling.child`, `.child` or `#id.child`."""
        if target.startswith(self.delimiter):
            return self.below(source, target.removeprefix(self.delimiter))
        if source.parent is None and self.version == 5 and not target.startswith("#"):
            advice = 'for version 4, add "predictableActionArguments": true at the top'
            raise UnknownName(f"the machine itself has no sibling {target!r:.80}; write '.{target:.80}', or {advice}")
        try:
            return self.below(source.parent or source, target)
        except UnknownName:
            if target in self.keys[source]:
                raise UnknownName(f"there is no state {target!r} beside {source.name!r}; write '.{target}'") from None
            raise

    def below(self, state: StateSpec, path: str) -> StateSpec:
        keys = self._split(path)
        if path.startswith("#"):
            first = keys.pop(0)[1:]
            if path[1:] in self.ids and (self.version == 4 or first not in self.ids):
                return self.ids[path[1:]]
            if first not in self.ids:
                raise UnknownName(f"there is no state with the id {first!r:.80}{suggest(first, self.ids)}")
            state = self.ids[first]
        for key in filter(None, keys):
            state = self.child(state, key)
        return state

    def child(self, state: StateSpec, key: str) -> StateSpec:
        if key not in (children := self.keys[state]):
            raise UnknownName(f"there is no state {key!r:.80} in {state.name!r}{suggest(key, children)}")
        return children[key]

    def _split(self, path: str) -> list[str]:
        if self.version == 4:
            return path.split(self.delimiter)
        return [re.sub(r"\\(.)", r"\1", key) for key in re.findall(r"(?:\\.|[^.])+", path)]

    def in_value(self, value: Any, state: StateSpec) -> Iterator[StateSpec]:
        """The states in a state value, which is a path or a mapping from children to state values."""
        if isinstance(value, str):
            yield self.below(state, value)
        elif isinstance(value, dict):
            for key, inner in value.items():
                child = self.child(state, str(key))
                yield from self.in_value(inner, child) if inner else [child]
        else:
            raise DataError(f"expected the name of a state, not {value!r:.60}")


def move_in_5(source: StateSpec, targets: Sequence[StateSpec], reenter: bool) -> Move:
    root = source.lineage()[0]
    if not reenter and all(source in target.lineage() for target in targets):
        return Move(_inside(source, targets))
    if domain := _around(source, *targets):
        return Move(RuleSpec(move="to", targets=tuple(targets), within=domain))
    return Move(_inside(root, targets), reenter, True)


def move_in_4(source: StateSpec, targets: Sequence[StateSpec], internal: bool) -> Move:
    root = source.lineage()[0]
    if source is root or root in targets:
        rule = _inside(root, targets)
        keeps = "all" if internal else "others" if root not in targets else ""
        return Move(rule._replace(keeps=keeps if rule.move else ""), not internal, not internal)
    rule = RuleSpec(move="to", targets=tuple(targets))
    if internal and list(targets) == [source] and not source.children:
        return Move(RuleSpec())
    if not internal and any(target in source.lineage() for target in targets):
        alone = len(targets) > 1 and source in targets and not source.children
        return Move(rule._replace(reenter=True, keeps="others" if alone else ""))
    if not internal and any(source in target.lineage() for target in targets):
        return Move(rule._replace(reenter=True, keeps="others"))
    domains = [_around(source, target) or root for target in targets]
    recalls = any(target.history and target.parent in source.lineage() for target in targets)
    related = any(source in target.lineage() or target in source.lineage() for target in targets)
    if not (recalls or related or any(domain.parallel for domain in domains)):
        return Move(rule)  # no state that it leaves can be active afterwards, so the usual step serves
    # XState enters the source of an external transition again if it is written ahead of a target.
    if internal or not any(_is_ahead(source, target, domain) for target, domain in zip(targets, domains, strict=True)):
        return Move(rule._replace(keeps="all"))
    if not recalls and all(domain.parallel for domain in domains):
        rule = rule._replace(targets=(source, *targets), reenter=True)
    return Move(rule._replace(keeps="others"))


def _is_ahead(state: StateSpec, other: StateSpec, around: StateSpec) -> bool:
    depth, children = len(around.lineage()), list(around.children.values())
    return children.index(state.lineage()[depth]) < children.index(other.lineage()[depth])


def _around(*states: StateSpec) -> StateSpec | None:
    """The innermost state that has all of `states` inside it."""
    shared = [ups[0] for ups in zip(*(state.lineage()[:-1] for state in states), strict=False) if len(set(ups)) == 1]
    return shared[-1] if shared else None


def _inside(state: StateSpec, targets: Sequence[StateSpec]) -> RuleSpec:
    """A move that leaves what is inside `state`. As its own target, `state` stands for its usual start."""
    inner: Sequence[Any] = [target for target in targets if target is not state]
    inner = inner or state.initial or [child for child in state.children.values() if not child.history]
    return RuleSpec(move="to", targets=tuple(inner), within=state) if inner else RuleSpec()
