"""One step of many entities, by the rules of `engine.run.step`.

A move works on *areas*: the inside of its scope, or some regions of it. The areas of one entity's moves are apart
from each other, so taking all areas in document order gives each entity its own exits and entries in order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fsm_actors.chart.model import Node, Rule
from fsm_actors.errors import StackOverflow
from fsm_actors.swarm import stacks, timers
from fsm_actors.swarm.language.actions import run_hooks, run_statements
from fsm_actors.swarm.rows import Array, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import DEPTH, ENTITY

Chosen: TypeAlias = Sequence[tuple[Rule, Array]]


class Move(NamedTuple):
    rule: Rule
    scope: Node
    rows: Array


def take(crowd: SwarmState, chosen: Chosen, event: Any) -> None:
    moves = [
        Move(rule, scope, part)
        for rule, rows in chosen
        for scope, part in (stacks.pop_scopes(crowd, rule, rows) if rule.move == "pop" else [(rule.scope, rows)])
    ]
    if len(moves) > 1 and crowd.model.root.width > 1:
        moves = _winners(crowd, moves)
    if full := [rows for move in moves if move.rule.move == "push" and len(rows := _overflowing(crowd, move))]:
        moves = [move._replace(rows=crowd.without(move.rows, full)) for move in moves]
    moves = sorted((move for move in moves if len(move.rows)), key=lambda move: move.rule.node.index)
    areas = [(move, region) for move in moves if move.rule.move for region in move.rule.regions or [None]]
    areas.sort(key=lambda area: area[1].index if area[1] else area[0].scope.index + 0.5)

    for rule, _, rows in moves:
        if rule.trigger == "gather":
            crowd.table["heard", rule.node.cell][rows] &= ~sum(crowd.plan.heard_bits[rule].values())
    for move, region in reversed(areas):
        _leave(crowd, move, region, event)
    for rule, _, rows in moves:
        run_statements(crowd, rule.effects, rows, event)
    for (rule, scope, rows), region in areas:
        if rule.move == "pop":
            _resume(crowd, scope, rows, event)
        else:
            for node, part in _entering(crowd, scope, rule.targets, rows, [region] if region else ()):
                _enter(crowd, node, part, event)
    for rule, scope, rows in moves:
        if rule.result is not None:
            name, _ = rule.part.outgoing(rule.result, None)
            crowd.enqueue(rows, "result", name, {"visit": crowd.table["visit", scope.cell][rows]}, scope)


def _winners(crowd: SwarmState, moves: list[Move]) -> list[Move]:
    winners: list[tuple[Move, set[int]]] = []
    for move in sorted(moves, key=lambda move: (-move.rule.priority, move.rule.node.index)):
        areas = (move.rule.regions or [move.scope]) if move.rule.move else ()
        slots = {slot for area in areas for slot in range(area.slot, area.slot + area.width)}
        home = move.rule.node.slot  # no entity chooses two rules whose states share a slot
        rivals = [other.rows for other, claimed in winners if other.rule.node.slot != home and claimed & slots]
        winners.append((move._replace(rows=crowd.without(move.rows, rivals)), slots))
    return [move for move, _ in winners]


def _overflowing(crowd: SwarmState, move: Move) -> Array:
    model, limit = crowd.model, crowd.model.spec.max_frames
    rows = pick(move.rows, crowd.frames[DEPTH][crowd.table["top", move.scope.cell][move.rows]] >= limit)
    if len(rows):
        stack = f"the stack of {move.scope.label!r} in the chart {model.name!r}"
        advice = "pop what you push, or raise the chart's `max_frames` (in a file, `limits: {frames: ...}`)"
        crowd.abort(StackOverflow(f"{stack} holds its limit of {limit} frames; {advice}"), rows)
    return rows


def _leave(crowd: SwarmState, move: Move, region: Node | None, event: Any) -> None:
    rule, scope, rows = move
    states = [(region, rows)] if region else []
    states += crowd.table.walk(region or scope, rows, rule.node)
    if rule.move == "push":
        stacks.push(crowd, scope, rows)
        for node, part in reversed(states):
            run_hooks(crowd, node, "pause", part, event)
            stacks.save_visit(crowd, node, part, crowd.table["top", scope.cell][part])
            _deactivate(crowd, node, part)
        return
    for node, part in states:
        for offset, leaves in enumerate(crowd.history.get(node, ())):
            leaves[part] = crowd.table["at", node.slot + offset][part]
    _exit(crowd, states, event)
    if rule.clears:
        stacks.exit_frames(crowd, crowd.table, scope, rows, event)


def _exit(crowd: SwarmState, states: list[tuple[Node, Array]], event: Any) -> None:
    for node, rows in reversed(states):
        stacks.exit_frames(crowd, crowd.table, node, rows, event)
        run_hooks(crowd, node, "exit", rows, event)
        _deactivate(crowd, node, rows)


def _deactivate(crowd: SwarmState, node: Node, rows: Array) -> None:
    timers.disarm(crowd, node, rows)
    if node in crowd.plan.gatherers:
        crowd.table["heard", node.cell][rows] = 0
    parent = node.parent
    crowd.table["at", node.slot][rows] = parent.index if parent and parent.slot == node.slot else -1


def _entering(
    crowd: SwarmState, state: Node, targets: Sequence[Node], rows: Array, regions: Sequence[Node] = ()
) -> Iterator[tuple[Node, Array]]:
    """`scopes.inside`, for entities whose histories differ."""
    if not state.states or not len(rows):
        return
    targets = [target for target in targets if state.holds(target)] or state.initial
    if targets and targets[0].history and targets[0].parent is state:
        known = crowd.history[state][0][rows] >= 0
        yield from _recalled(crowd, targets[0], state, pick(rows, known), regions)
        rows = pick(rows, ~known)
        targets = targets[0].initial or state.initial
        if targets and targets[0].history and targets[0].parent is state:
            targets = targets[0].initial
        if not len(rows):
            return
    first = state.toward(targets[0]) if targets else state.states[0]
    for child in (regions or state.states) if state.parallel else [first]:
        yield child, rows
        yield from _entering(crowd, child, targets, rows)


def _recalled(
    crowd: SwarmState, marker: Node, state: Node, rows: Array, regions: Sequence[Node] = ()
) -> Iterator[tuple[Node, Array]]:
    """What the history `marker` stands for inside `state`."""
    assert marker.parent is not None
    if not state.states or not len(rows):
        return
    if state.parallel:
        children = [(region, rows) for region in regions or state.states]
    else:
        children = crowd.table.split(state, crowd.history[marker.parent][state.slot - marker.parent.slot][rows], rows)
    for child, part in children:
        yield child, part
        yield from (
            _recalled(crowd, marker, child, part) if marker.history == "deep" else _entering(crowd, child, (), part)
        )


def _activate(crowd: SwarmState, node: Node, rows: Array) -> None:
    crowd.table["at", node.slot][rows] = node.index
    if crowd.polling and "update" in node.hooks:
        crowd.fresh[node.cell].add(rows)


def _enter(crowd: SwarmState, node: Node, rows: Array, event: Any) -> None:
    _activate(crowd, node, rows)
    if crowd.plan.times_states:
        crowd.table["since", node.cell][rows] = crowd.now(rows)
    if node in crowd.plan.visited:
        crowd.table["visit", node.cell][rows] = crowd.next_serial(rows)
    run_hooks(crowd, node, "enter", rows, event)
    for timer in node.timers:
        timers.arm(crowd, timer, rows, event)
    if node.final:
        _reach_final(crowd, node, rows)


def _resume(crowd: SwarmState, scope: Node, rows: Array, event: Any) -> None:
    frames = stacks.pop(crowd, crowd.table, scope, rows)
    for node, some in crowd.frames.walk(scope, frames):
        part = crowd.frames[ENTITY][some]
        _activate(crowd, node, part)
        stacks.restore_visit(crowd, node, part, some)
        run_hooks(crowd, node, "resume", part, event)
        if node.final and node.parent is scope:
            _reach_final(crowd, node, part)
    crowd.frames.release(frames)


def _reach_final(crowd: SwarmState, final: Node, rows: Array) -> None:
    node = final.parent
    while node is not None and len(rows := pick(rows, is_done(crowd, node, rows))):
        if node.parent is None:
            crowd.ending.add(rows)
            crowd.outcome[rows] = final.index
        elif node in crowd.plan.done:
            crowd.enqueue(rows, "done", "done", {}, node)
        node = node.parent if node.parent and node.parent.parallel else None


def is_done(crowd: SwarmState, node: Node, rows: Array) -> Array:
    if node.parallel:
        done: Array = np.logical_and.reduce([is_done(crowd, region, rows) for region in node.states])
        return done
    return np.isin(crowd.table["at", node.slot][rows], [child.index for child in node.states if child.final])


def start(crowd: SwarmState, rows: Array, entries: list[tuple[Node, Array]], event: Any) -> None:
    root = crowd.model.root
    for node in crowd.model.nodes:
        run_hooks(crowd, node, "setup", rows, event)
    for node, part in [(root, rows), *entries]:
        _enter(crowd, node, part, event)


def exit_all(crowd: SwarmState, rows: Array, event: Any) -> None:
    root = crowd.model.root
    _exit(crowd, [(root, rows), *crowd.table.walk(root, rows)], event)
