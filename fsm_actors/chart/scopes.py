"""The geometry of a move: which state stays active around it (its scope), and what it enters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from fsm_actors.chart.model import Node, Rule
from fsm_actors.errors import IllegalTransition, suggest

History = Mapping[Node, Sequence[Node]]
"""For a state with a history child, the leaves that were active when it last exited."""


def aim(rule: Rule, targets: Sequence[Node], *, reenter: bool = False, within: Node | None = None) -> None:
    """Sets the targets and the scope of a `to` or a `push`. Raises `IllegalTransition` if it cannot be."""
    source = rule.node
    check_together(targets)
    for target in targets:
        if target.parent is None:
            raise IllegalTransition("the chart itself cannot be a target; name one of its states")
        if source.allow is not None and target not in source.allow:
            allowed = sorted(node.path for node in source.allow)
            raise IllegalTransition(
                f"{source.label!r} does not allow a move to {target.path!r}; "
                f"add it to `allow`{suggest('', allowed).replace('choose', 'or choose')}"
            )
    if within is None:
        scope = _scope(source, targets, reenter)
    elif within not in source.lineage:
        raise IllegalTransition(f"`within` must name {source.label!r} or a state around it, not {within.label!r}")
    elif outside := [target for target in targets if not within.holds(target)]:
        raise IllegalTransition(f"the target {outside[0].path!r} is not inside {within.label!r}; widen `within`")
    else:
        scope = within
    if scope.parallel:
        if rule.move == "push":
            raise IllegalTransition(
                f"this push would put a frame on the parallel state {scope.label!r}; push in each region instead"
            )
        touched = {scope.toward(target) for target in targets}
        everything = within is not None or any(child.history for child in touched)
        rule.regions = tuple(region for region in scope.states if everything or region in touched)
    rule.targets, rule.scope, rule.clears = tuple(targets), scope, not scope.holds(source)


def _scope(source: Node, targets: Sequence[Node], reenter: bool) -> Node:
    around = source.lineage[:-1] if reenter and source.parent else source.lineage
    scope = next(node for node in reversed(around) if all(map(node.holds, targets)))
    while scope.parallel and targets:
        region = scope.toward(targets[0])
        if not all(map(region.holds, targets)) or (region is source and reenter):
            break
        scope = region
    return scope


def check_together(targets: Sequence[Node]) -> None:
    """Raises `IllegalTransition` unless all `targets` lie in different regions."""
    for first, second in pairwise(sorted(targets, key=lambda node: node.index)):
        shared = [mine for mine, theirs in zip(first.lineage, second.lineage, strict=False) if mine is theirs][-1]
        apart = shared.parallel and shared is not first
        if not apart or shared.toward(first).history or shared.toward(second).history:
            raise IllegalTransition(
                f"{first.path!r} and {second.path!r} cannot both be targets; choose states in different regions"
            )


def entering(rule: Rule, history: History) -> list[Node]:
    """The states that a `to` or a `push` enters, in document order."""
    return list(inside(rule.scope, rule.targets, history, rule.regions))


def inside(state: Node, targets: Sequence[Node], history: History, regions: Sequence[Node] = ()) -> Iterator[Node]:
    """The states below `state` that are entered on the way to `targets`, or by default."""
    if not state.states:
        return
    targets = [target for target in targets if state.holds(target)] or state.initial
    if targets and targets[0].history and targets[0].parent is state:
        targets = _recall(targets[0], state, history)
    if state.parallel:
        children = regions or state.states
    else:
        children = [state.toward(targets[0]) if targets else state.states[0]]
    ways: dict[Node, list[Node]] = {}
    for target in targets:
        ways.setdefault(state.toward(target), []).append(target)
    for child in children:
        yield child
        yield from inside(child, ways.get(child, ()), history)


def _recall(marker: Node, parent: Node, history: History) -> Sequence[Node]:
    """The targets that a history stands for."""
    if leaves := history.get(parent):
        return leaves if marker.history == "deep" else [parent.toward(leaf) for leaf in leaves]
    start = marker.initial or parent.initial
    if start and start[0].history and start[0].parent is parent:
        return start[0].initial
    return start
