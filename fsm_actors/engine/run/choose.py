"""Which rules an event fires.

The highest priority is asked first; within one, the innermost states, regions in document order; within
a state, the first enabled rule wins. A state is not asked once a state inside or around it has been
chosen. Of two chosen rules that would leave a common state, the higher priority wins, then the earlier
source. All guards are read before anything moves.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Node, Rule
from fsm_actors.engine.run.records import KEPT
from fsm_actors.engine.run.step import can_move, scope_of, take
from fsm_actors.engine.run.step_cache import CachedStep

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity
    from fsm_actors.engine.run.program import Route

_MOST_COMBINED: Final = 1024
_MOST_TOGETHER: Final = 6  # more rules than this are seldom chosen in the same combination again
_RULE: Final = itemgetter(0)


def choose(me: Entity, candidates: Sequence[Rule], event: Any, enabled: Sequence[Rule] = ()) -> Any:
    """Asks `candidates`, which are in asking order, and takes the step. Returns BUBBLE, KEPT or the reply.

    The `enabled` rules came before them, and have said yes already.
    """
    askers = me.program.askers
    chosen: list[tuple[Rule, Rule | None, Any]] = []  # a rule, the move that it makes, and its reply
    answered: set[Node] = set()
    around: set[Node] = set()
    for rule in enabled:
        answered.add(rule.node)
        around.update(rule.node.lineage)
        chosen.append((rule, rule if rule.move else None, None))
    for rule in candidates:
        node = rule.node
        if answered and (node in around or not answered.isdisjoint(node.lineage)):
            continue
        reply = askers[rule](me, event)
        if reply is not BUBBLE:
            if me.work is not None and me.work.fatal:
                return None
            answered.add(node)
            around.update(node.lineage)
            if rule.move != "defer":
                chosen.append((rule, claim_move(me) if rule.handler else rule if rule.move else None, reply))
    if not chosen:
        return KEPT if answered else BUBBLE
    rule = chosen[0][0]
    if len(chosen) == 1 and rule.handler is None and not me.program.traced:
        me.program.steps[rule, me.at[rule.scope.slot]](me, event)
        return None
    together, known = tuple(map(_RULE, chosen)), me.program.combined_steps
    if together not in known:
        if len(chosen) > 1:
            chosen = sorted(_winners(me, chosen), key=lambda choice: choice[0].node.index)
        # Only without handlers and pops do the same rules always win.
        if len(together) > _MOST_TOGETHER or any(rule.handler or rule.move == "pop" for rule in together):
            rules = [one for rule, move, _ in chosen for one in ((rule, move) if rule.handler else (rule,)) if one]
            take(me, rules, event)
            return next((reply for _, _, reply in chosen if reply is not None), None)
        if len(known) >= _MOST_COMBINED:
            known.clear()
        known[together] = CachedStep(me.program, tuple(map(_RULE, chosen))).take
    known[together](me, event)
    return None


def offer_inside(me: Entity, route: Route, scope: Node, event: Any) -> Any:
    """Chooses among the rules of the active states inside `scope`, and takes the step."""
    rules = [rule for rule in route.candidates(me) if scope.holds(rule.node)]

    def offer(me: Entity, event: Any) -> Any:
        return choose(me, rules, event)

    return (route.event_class.before(offer) if route.event_class and rules else offer)(me, event)


def first_enabled(me: Entity, route: Route, event: Any) -> Rule | None:
    return _first_enabled(me, route.candidates(me), event)


def enabled_from(me: Entity, rules: Sequence[Rule], raised: Rule, event: Any) -> Rule | None:
    """Takes over a search of `rules` at one whose guard has raised. If it was interrupted, that is the result."""
    if me.work is not None and me.work.fatal:
        return raised
    return _first_enabled(me, rules[rules.index(raised) :], event)


def _first_enabled(me: Entity, rules: Sequence[Rule], event: Any) -> Rule | None:
    askers = me.program.askers
    return next((rule for rule in rules if askers[rule](me, event) is not BUBBLE), None)


def choose_after(me: Entity, route: Route, enabled: Sequence[Rule], event: Any) -> None:
    """Takes over from a generated search, which has asked all rules up to the last of `enabled`."""
    if me.work is None or not me.work.fatal:
        candidates = route.candidates(me)
        choose(me, candidates[candidates.index(enabled[-1]) + 1 :], event, enabled)


def claim_move(me: Entity) -> Rule | None:
    """The move that the handler which just ran has asked for, if it is enabled."""
    if me.work is None or me.work.move is None:
        return None
    move, me.work.move = me.work.move, None
    return move if can_move(me, move) else None


def join_move(me: Entity, event: Any) -> None:
    if move := claim_move(me):
        take(me, (move,), event)


def _winners(me: Entity, chosen: list[tuple[Rule, Rule | None, Any]]) -> Iterable[tuple[Rule, Rule | None, Any]]:
    claimed: set[int] = set()  # two moves leave a common state exactly when they empty a common slot
    for choice in sorted(chosen, key=lambda choice: (-choice[0].priority, choice[0].node.index)):
        rule, move, reply = choice
        areas = (move.regions or [scope_of(me, move)]) if move else ()
        slots = {slot for area in areas if area for slot in range(area.slot, area.slot + area.width)}
        if claimed.isdisjoint(slots):
            claimed |= slots
            yield choice
        elif rule.handler:
            yield rule, None, reply  # it has run already; only its move is lost


def gathered(me: Entity, rule: Rule) -> bool:
    visit = me.visits and me.visits.get(rule.node)
    return bool(visit and visit.heard.get(rule, set()).issuperset(rule.events))
