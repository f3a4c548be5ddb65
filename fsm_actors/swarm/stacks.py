"""`push` and `pop`: moves the columns of paused states between the swarm's table and `Frames`, and runs their hooks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fsm_actors.chart.model import Node, Rule
from fsm_actors.swarm.language.actions import run_hooks
from fsm_actors.swarm.rows import Array, Block, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import BELOW, DEPTH, ENTITY, TIMES, UNARMED, Table


def _owners(crowd: SwarmState, rule: Rule) -> list[Node]:
    """The states whose stack a pop may take, in the order of trying."""
    return [node for node in (*rule.node.lineage[-2::-1], rule.node) if node in crowd.plan.stacks]


def can_pop(crowd: SwarmState, rule: Rule, block: Block) -> Any:
    return np.logical_or.reduce([crowd.table["top", node.cell][block] > 0 for node in _owners(crowd, rule)])


def pop_scopes(crowd: SwarmState, rule: Rule, rows: Array) -> Iterator[tuple[Node, Array]]:
    for node in [rule.scope] if rule.trigger == "unwind" else _owners(crowd, rule):
        found = crowd.table["top", node.cell][rows] > 0
        yield node, pick(rows, found)
        rows = pick(rows, ~found)


def push(crowd: SwarmState, scope: Node, rows: Array) -> None:
    """Opens a frame for what is active inside `scope`. `save_visit` then moves each state into it."""
    frames, top = crowd.frames, crowd.table["top", scope.cell]
    new, below = frames.allocate(len(rows)), top[rows]
    frames[ENTITY][new], frames[BELOW][new], frames[DEPTH][new] = rows, below, frames[DEPTH][below] + 1
    for slot in range(scope.slot, scope.slot + scope.width):
        frames["at", slot][new] = crowd.table["at", slot][rows]
    top[rows] = new


def pop(crowd: SwarmState, table: Table, owner: Node, places: Array) -> Array:
    """Takes the top frames off. The caller releases them."""
    top = table["top", owner.cell]
    frames: Array = top[places]
    top[places] = crowd.frames[BELOW][frames]
    return frames


def save_visit(crowd: SwarmState, node: Node, rows: Array, frames: Array) -> None:
    _carry(crowd, node, crowd.table, rows, crowd.frames, frames, -crowd.now(rows))
    if node in crowd.plan.stacks:
        crowd.table["top", node.cell][rows] = 0


def restore_visit(crowd: SwarmState, node: Node, rows: Array, frames: Array) -> None:
    _carry(crowd, node, crowd.frames, frames, crowd.table, rows, crowd.now(rows))
    for timer in node.timers:
        crowd.alarm = min(crowd.alarm, int(crowd.table["due", timer.cell][rows].min()))


def _carry(crowd: SwarmState, node: Node, source: Table, places: Array, target: Table, to: Array, shift: Any) -> None:
    for key in crowd.plan.keys_of(node):
        values = source[key][places]
        if key[0] in TIMES:
            values += (values != UNARMED) * shift
        target[key][to] = values


def exit_frames(crowd: SwarmState, table: Table, owner: Node, places: Array, event: Any) -> None:
    """Exits all frames of `owner`, from the top down. It is active if `table` is the swarm's, else paused."""
    if owner not in crowd.plan.stacks:
        return
    while len(places := pick(places, table["top", owner.cell][places] > 0)):
        frames = pop(crowd, table, owner, places)
        for node, some in reversed(list(crowd.frames.walk(owner, frames))):
            exit_frames(crowd, crowd.frames, node, some, event)
            run_paused(crowd, node, "exit", some, event)
        crowd.frames.release(frames)


def run_paused(crowd: SwarmState, node: Node, kind: str, frames: Array, event: Any) -> None:
    if kind not in node.hooks:
        return
    rows = crowd.frames[ENTITY][frames]
    if crowd.plan.times_states:
        crowd.paused_for = np.empty(crowd.size, np.int64)
        crowd.paused_for[rows] = -crowd.frames["since", node.cell][frames]
    run_hooks(crowd, node, kind, rows, event)
    crowd.paused_for = None


def every_stack(crowd: SwarmState, selection: Array) -> Iterator[tuple[Node, Array, list[tuple[Node, Array]]]]:
    """All frames in the order of `Entity.paused`, as their owner, some of its frames, and the states in those."""
    plan, frames = crowd.plan, crowd.frames
    owners = [
        (node, crowd.table["top", node.cell][crowd.table.has(node, slice(None)) & selection]) for node in plan.stacks
    ]
    for owner, tops in owners:
        levels = []
        while len(tops := pick(tops, tops > 0)):
            levels.append(tops)
            tops = frames[BELOW][tops]
        for level in reversed(levels):
            states = list(frames.walk(owner, level))
            yield owner, level, states
            owners += [(node, frames["top", node.cell][some]) for node, some in states if node in plan.stacks]
