"""The rules of XState that its import cannot put into a spec. Other charts never come here.

- Version 4 leaves a state alone if it is active both before and after a move.
- Version 4 handles what a step raises before what earlier steps raised.
- Version 5 stops asking the `always` rules once their step has changed neither the states nor the data.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.copying import copied
from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Node, Rule
from fsm_actors.chart.scopes import entering

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

Function = Callable[..., Any]
_PASSED_ON: Final = re.compile(r"xstate\.(after|done\.actor|error\.actor)\.")


def changes(me: Entity, rules: list[Rule]) -> tuple[set[Node], dict[Rule, list[Node]]]:
    """The states that these rules leave alone, and those that each enters.

    A rule that `keeps` the "others" leaves its source and enters it again, with all that is inside it.
    """
    kept: set[Node] = set()
    entered = {}
    for rule in rules:
        renewed = rule.node if rule.keeps == "others" else None
        after = _afterwards(me, rule, [target for target in rule.targets if target is not renewed])
        staying = {node for node in after if me.has(node) and renewed not in node.lineage}
        kept |= staying
        entered[rule] = sorted(after - staying, key=lambda node: node.index)
    return kept, entered


def _afterwards(me: Entity, rule: Rule, targets: list[Node]) -> set[Node]:
    """A region with no target goes on as it is, and the history of an active state stands for the present."""
    aims = [target.parent if target.history and target.parent else target for target in targets]
    usual = entering(rule, me.history or {})
    as_now = [aim for aim, target in zip(aims, targets, strict=True) if target.history]
    as_now += [node for node in usual if node.parent and node.parent.parallel and not any(map(node.overlaps, aims))]
    tops = set(filter(me.has, as_now))
    return {node for node in usual if tops.isdisjoint(node.lineage)}.union(*map(me.active, tops))


def adapted(make: Callable[[int], Function], rules: list[Rule]) -> Callable[[int], Function]:
    """`make` gives the functions of a route. These are the same, with what the origin of its `rules` adds."""
    if any(rule.part.spec.origin == "xstate4" for rule in rules):
        around = _newest_first
    elif any(map(may_idle, rules)):
        around = _until_unchanged
    else:
        return make
    return lambda leaf: function if isinstance(function := make(leaf), partial) else partial(around, function)


def may_idle(rule: Rule) -> bool:
    """Whether this is an `always` rule of version 5 that can fire and leave the same states active."""
    if rule.trigger != "always" or rule.part.spec.origin != "xstate5":
        return False
    scope, source = rule.scope, rule.node
    if scope.parallel or not scope.holds(source):
        return True
    return any(target.history or scope.toward(target) is scope.toward(source) for target in rule.targets)


def _newest_first(function: Function, me: Entity, event: Any) -> Any:
    waiting = len(me.work.raised) if me.work else 0
    outcome = function(me, event)
    if me.work and len(raised := me.work.raised) > max(waiting, 1):
        new = [raised.pop() for _ in range(len(raised) - waiting)]
        # That a state is done is told after all the entry actions of the step.
        raised.extendleft(sorted(new, key=lambda item: "done.state." not in _name_of(item)))
    return outcome


def _name_of(raised: Any) -> str:
    """Empty for what is no event, such as a move that a hook has asked for."""
    return str(raised[0]) if type(raised) is tuple else ""


def _until_unchanged(function: Function, me: Entity, event: Any) -> Any:
    if me.work and me.work.raised and _PASSED_ON.search(_name_of(me.work.raised[0])):
        return BUBBLE  # to XState, the rule of a timer or a task that raised this was no step
    width = me.program.width
    leaves, data = me.at[:width], copied(me.root, _attributes)
    outcome = function(me, event)
    if outcome is BUBBLE or me.at[:width] != leaves or (me.work and me.work.interrupted):
        return outcome
    try:
        return BUBBLE if me.root == data else outcome
    except ValueError:  # an array has been replaced, and cannot say whether it is equal
        return outcome


def _attributes(value: Any) -> Iterable[str] | None:
    if isinstance(value, SimpleNamespace):
        return list(vars(value))
    compares = is_dataclass(value) and not isinstance(value, type) and type(value).__eq__ is not object.__eq__
    return [field.name for field in fields(value)] if compares else None
