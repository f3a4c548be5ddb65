"""One step, for any set of rules that do not conflict.

Record history; exit in reverse document order; run the effects in the order of their sources; enter in
document order. Pauses take their turn among the exits, and resumes among the entries. A stack's frames
exit from the top down, just after their owner's active child. `args` are read before all that, and the data of
the visits that exit stays in view until the effects have run.

Nothing here raises: errors and limits are left in `me.work`, and the step is completed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Node, Rule
from fsm_actors.chart.scopes import entering
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.observers import Step, describe
from fsm_actors.engine.run import sub_behaviours, xstate
from fsm_actors.engine.run.claims import release_paused
from fsm_actors.engine.run.records import Call, Done, Result, Visit
from fsm_actors.errors import StackOverflow

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

Trail = list[tuple[str, Node]]
"""What a step did to which state, for observers."""


def scope_of(me: Entity, rule: Rule) -> Node | None:
    """The state that stays active around the move; None for a pop that finds no frame."""
    if rule.move != "pop" or rule.trigger == "unwind":
        return rule.scope
    if me.visits:
        for node in (*rule.node.lineage[-2::-1], rule.node):
            if node in me.visits and me.visits[node].frames:
                return node
    return None


def can_move(me: Entity, rule: Rule) -> bool:
    if rule.move == "push":
        return rule.args is not None or not all(map(me.has, rule.targets))
    return scope_of(me, rule) is not None


def take(me: Entity, rules: Sequence[Rule], event: Any, *, in_span: bool = False) -> None:
    """Takes the step of `rules`, which are in the document order of their sources."""
    program = me.program
    if program.traced and not in_span:
        run_traced(me, rules[0].pattern or rules[0].trigger, event, partial(take, me, rules, event, in_span=True))
        return
    nodes = program.model.nodes
    moves = [(rule, scope) for rule in rules if rule.move and (scope := scope_of(me, rule))]
    fresh: dict[Node, Call] | None = None
    for rule, scope in moves:
        if rule.args is not None:
            fresh = {}
        if rule.move == "push" and len(me.visit_of(scope).frames) >= program.model.spec.max_frames:
            overflow(me, scope)
            return
    if fresh is not None:
        rules = [rule for rule in rules if rule.args is None or sub_behaviours.prepare(me, rule, event, fresh)]
        if not rules or (me.work is not None and me.work.fatal):
            return
        moves = [(rule, scope) for rule, scope in moves if rule in rules]
    areas = [
        (me.active(top), rule, scope)
        for rule, scope in moves
        for top in rule.regions or [scope.toward(nodes[me.at[scope.slot]])]
    ]
    planned: dict[Rule, list[Node]] | None = None
    if program.keeps:
        kept, planned = xstate.changes(me, [rule for rule, _ in moves if rule.keeps])
        areas = [([node for node in states if node not in kept], rule, scope) for states, rule, scope in areas]
        areas = [area for area in areas if area[0]]
    if len(areas) > 1:
        areas.sort(key=lambda area: area[0][0].index)
    for rule in rules:
        if rule.trigger == "gather":
            me.visit_of(rule.node).heard.pop(rule, None)
    if program.remembers:
        for states, rule, _ in areas:
            if rule.move != "push":
                _record_history(me, states)

    trail: Trail = []
    for states, rule, scope in reversed(areas):
        if rule.move == "push":
            _pause(me, states, scope, event, trail)
        else:
            _exit(me, states, event, trail)
            if rule.clears and me.visits and scope in me.visits:
                exit_frames(me, me.visits[scope], event, trail)
    for rule in rules:
        if rule.effects:
            program.effects[rule](me, event)
    if me.calls is not None:
        sub_behaviours.end(me)
    enter(me, moves, event, trail, planned, fresh)

    for rule, scope in moves:
        if rule.result is not None:
            raise_result(me, rule, scope)
    if moves and program.defers:
        me.moved = True
    if program.traced:
        report(me, rules, event, trail)


def raise_result(me: Entity, rule: Rule, scope: Node) -> None:
    assert rule.result is not None
    result = rule.part.outgoing(rule.result, rule.payload or Event(rule.result))
    me.ensure_work().raised.append(Result(me.visit_of(scope), (*result, me.sender, None)))


def overflow(me: Entity, scope: Node) -> None:
    model = me.program.model
    advice = "pop what you push, or raise the chart's `max_frames` (in a file, `limits: {frames: ...}`)"
    stack = f"the stack of {scope.label!r} in the chart {model.name!r}"
    me.ensure_work().abort(StackOverflow(f"{stack} holds its limit of {model.spec.max_frames} frames; {advice}"))


def _record_history(me: Entity, states: list[Node]) -> None:
    for node in states:
        if node.remembers:
            if me.history is None:
                me.history = {}
            me.history[node] = tuple(leaf for leaf in me.active(node) if not leaf.states)


def _exit(me: Entity, states: list[Node], event: Any, trail: Trail) -> None:
    state_changes = me.program.state_changes
    for node in reversed(states):
        if me.visits and node in me.visits:
            exit_frames(me, visit := me.visits[node], event, trail)
            if visit.call is not None:
                visit.call.ended = True
        state_changes["exit", node](me, event)
        trail.append(("exit", node))


def exit_frames(me: Entity, owner: Visit, event: Any, trail: Trail) -> None:
    while owner.frames:
        frame = owner.frames.pop()
        if me.calls is None:
            _exit_frame(me, frame, event, trail)
        else:
            with sub_behaviours.showing_frame(me, frame):
                _exit_frame(me, frame, event, trail)
    me.ensure_work()  # so that settling tidies the visit away


def _exit_frame(me: Entity, frame: list[Visit], event: Any, trail: Trail) -> None:
    for visit in reversed(frame):
        exit_frames(me, visit, event, trail)
        run_paused(me, visit, "exit", event)
        if visit.claims:
            release_paused(visit)
        if visit.call is not None:
            visit.call.ended = True
        trail.append(("exit", visit.node))


def run_paused(me: Entity, visit: Visit, kind: str, argument: Any) -> bool:
    """Runs the hooks of a paused visit, and tells whether there were any."""
    if kind not in visit.node.hooks:
        return False
    me.paused_visit = visit
    ran = me.program.hooks[kind, visit.node](me, argument)
    me.paused_visit = None
    return bool(ran)


def _pause(me: Entity, states: list[Node], scope: Node, event: Any, trail: Trail) -> None:
    frame = [me.visit_of(node) for node in states]
    for node in reversed(states):
        me.program.state_changes["pause", node](me, event)
        trail.append(("pause", node))
    me.visit_of(scope).frames.append(frame)


def enter(
    me: Entity,
    moves: Sequence[tuple[Rule, Node]],
    event: Any,
    trail: Trail,
    planned: Mapping[Rule, list[Node]] | None = None,
    fresh: Mapping[Node, Call] | None = None,
) -> None:
    """`planned` has what some rules enter. `fresh` has the data that `args` have made, by the include that gets it."""
    program = me.program
    arrivals: list[tuple[Node, Visit | None]] = []
    for rule, scope in moves:
        if rule.move == "pop":
            arrivals += [(visit.node, visit) for visit in me.visit_of(scope).frames.pop()]
            me.ensure_work()
        elif planned and rule in planned:
            arrivals += [(node, None) for node in planned[rule]]
        else:
            known = program.entries[rule] if rule.payload is None else None  # one with values is used only once
            states = known or entering(rule, me.history or {})
            arrivals += [(node, None) for node in states]
    if len(moves) > 1:
        arrivals.sort(key=lambda arrival: arrival[0].index)
    for node, visit in arrivals:
        kind = "resume" if visit else "enter"
        if visit and me.visits is not None:
            me.visits[node] = visit
        elif (fresh or me.calls) and sub_behaviours.is_include(node):
            sub_behaviours.begin(me, node, fresh.get(node) if fresh else None)
        program.state_changes[kind, node](me, event)
        trail.append((kind, node))
        if visit and node.final and any(scope is node.parent for _, scope in moves):
            reach_final(me, node)


def resume(me: Entity, scope: Node, event: Any) -> None:
    """`enter` for a lone pop that no one observes."""
    frame = me.visit_of(scope).frames.pop()
    me.ensure_work()
    for visit in frame:
        node = visit.node
        me.visits[node] = visit  # type: ignore[index]  # the scope has one
        me.program.state_changes["resume", node](me, event)
        if node.final and node.parent is scope:
            reach_final(me, node)


def reach_final(me: Entity, final: Node) -> None:
    """Queues `done` for the parent of `final`, and for each parallel state that this completes."""
    node = final.parent
    while node is not None and is_done(me, node):
        if node.parent is None:
            me.ensure_work().ending = True
            me.outcome = final.name
        elif node in me.program.done:
            me.ensure_work().raised.append(Done(node))
        node = node.parent if node.parent and node.parent.parallel else None


def is_done(me: Entity, node: Node) -> bool:
    if node.parallel:
        return all(is_done(me, region) for region in reversed(node.states))
    leaf = me.program.model.nodes[me.at[node.slot]]
    return me.has(node) and leaf.final and leaf.parent is node


def exit_all(me: Entity, event: Any) -> None:
    if me.visits is None and me.program.width == 1 and not me.program.traced:
        me.program.endings[me.at[0]](me, event)
        me.visits = None
    elif me.program.traced:
        run_traced(me, "stop", event, partial(_exit_one_by_one, me, event))
    else:
        _exit_one_by_one(me, event)


def _exit_one_by_one(me: Entity, event: Any) -> None:
    trail: Trail = []
    _exit(me, me.active(me.program.model.root), event, trail)
    me.visits = None
    if me.calls is not None:
        sub_behaviours.end(me)
    if me.program.traced:
        report(me, (), event, trail)


def run_traced(me: Entity, trigger: str, event: Any, run: Callable[[], Any]) -> Any:
    """Chooses or takes a step of a traced program, inside a span if an observer makes those."""
    tracer = me.observers.tracer
    return run() if tracer is None else tracer.run_step(me, trigger, event, run)


def report(me: Entity, rules: Sequence[Rule], event: Any, trail: Trail) -> None:
    def paths(kind: str) -> tuple[str, ...]:
        return tuple(node.path for happened, node in trail if happened == kind and node.parent)

    step = Step(
        actor=me.name,
        chart=me.program.model.name,
        tick=me.clock.tick,
        time=me.clock.now / SECOND,
        event=event,
        rules=tuple(map(describe, rules)),
        exited=paths("exit"),
        paused=paths("pause"),
        entered=paths("enter"),
        resumed=paths("resume"),
        states=tuple(leaf.path for leaf in me.leaves()),
    )
    if me.observers.tracer is not None:
        me.observers.tracer.note_step(me, step)
    me.observers.notify("on_step", step)
