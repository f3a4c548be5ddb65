"""A swarm and its members as the list and the details show them, in the terms of the user's own chart.

It needs NumPy, so it is imported only when a world has a swarm.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.describe import captions
from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.core.actor import Actor, Blocked
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import state_of
from fsm_actors.swarm.tables import BELOW, UNARMED, Table
from fsm_actors.views.inspector.budget import Job
from fsm_actors.views.inspector.counts import Series, swarm_series
from fsm_actors.views.inspector.previews import id_of, label, name_label, preview, states_preview


def matching(host: Actor, words: list[str], wanted: Callable[[Series], bool] | None) -> Job[tuple[int, Array]]:
    """How many members have not finished, and the ids of those that fit. `ants[7]` finds one by its name."""
    crowd, name = state_of(host.root.swarm), host.name.casefold()
    nodes, keep = crowd.model.nodes, crowd.table["at", 0] >= 0
    living = int(np.count_nonzero(keep))
    if wanted is not None:
        keep &= _in_any(crowd, [wanted(swarm_series(host.name, node.path)) for node in nodes])
    for word in words:
        if (named := re.fullmatch(r"(.*)\[(\d{0,15})\]?", word)) and name.endswith(named[1]):
            keep &= crowd.ids == int(named[2]) if named[2] else True
        elif word not in name and word not in crowd.model.name.casefold():
            keep &= _in_any(crowd, [word in node.path.casefold() for node in nodes])
    ids = crowd.ids[keep]
    yield
    return living, ids


def _in_any(crowd: SwarmState, fitting: list[bool]) -> Array:
    fits = np.array([*fitting, False])  # the last is for -1, which is no leaf
    found: Array = np.logical_or.reduce([fits[crowd.table["at", slot]] for slot in range(crowd.model.root.width)])
    return found


def place_of(member: int, ids: Array) -> int | None:
    places = np.flatnonzero(ids == member)
    return int(places[0]) if len(places) else None


def rows(host: Actor, ids: Array) -> list[list[Any]]:
    crowd, shown = state_of(host.root.swarm), []
    for number, row in zip(ids.tolist(), crowd.rows_with(ids).tolist(), strict=True):
        leaves, ref = _leaves(crowd.table, crowd.model.root, row) if row >= 0 else [], EntityRef(host.ref, number)
        shown.append([f"{host.number}.{number}", name_label(ref.name), states_preview(leaves)])
    return shown


def of_swarm(host: Actor) -> dict[str, Any]:
    """What takes the place of the details of a swarm's actor. A state is lit if any member is in it."""
    swarm = host.root.swarm
    model, counts = state_of(swarm).model, swarm.counts()
    leaves = [node for node in model.nodes if counts[node.path]]
    living = sum(counts[leaf.path] for leaf in leaves if leaf.slot == 0)
    data = [["members", f"{living:,}", None], ["finished", f"{len(swarm) - living:,}", None]]
    return {
        "active": sorted({node.index for leaf in leaves for node in leaf.lineage}),
        "data": data + [[label(f"in {leaf.label}"), f"{counts[leaf.path]:,}", None] for leaf in leaves],
        "swarm": "A swarm. The chart shows the states that any of its members is in.",
    }


def of_member(host: Actor, number: int) -> dict[str, Any] | None:
    """The details of one member, or None if it has no row."""
    crowd = state_of(host.root.swarm)
    if (row := int(crowd.rows_with(np.array([number]))[0])) < 0:
        return None
    ref, model, stands_still = EntityRef(host.ref, number), crowd.model, Blocked.PAUSED in host.blocked
    active = _around(_leaves(crowd.table, model.root, row), model.root)
    stacks = list(_stacks(crowd, crowd.table, active, row))
    frames = [(place, nodes) for _, stack in stacks for place, nodes in stack]
    timers = list(_timers(crowd.table, active, row, crowd.clock.now, stands_still))
    timers += [timer for place, nodes in frames for timer in _timers(crowd.frames, nodes, place, 0, True)]
    outcome = host.root.swarm.outcome(row)
    ended = "" if active else f"finished in {outcome}" if outcome else "stopped"
    values = {
        name: column.shown(crowd.data[name][row : row + 1], crowd.book).item()
        for name, column in crowd.plan.columns.items()
    }
    return {
        "id": f"{host.number}.{number}",
        "name": name_label(ref.name),
        "alive": host.alive and bool(active),
        "status": label(ended or ("paused" * stands_still if host.alive else "its swarm has ended")),
        "member_of": [host.number, name_label(host.name)],
        "active": [node.index for node in active],
        "paused": [node.index for _, nodes in frames for node in nodes],
        "data": [[label(name), preview(value), id_of(value)] for name, value in values.items()],
        "held": [label(name) for name, mask in sorted(crowd.held.items()) if mask[row]],
        "stacks": [
            [
                label(owner.path or "/"),
                [label(" + ".join(n.path for n in nodes if not n.states)) for _, nodes in frames],
            ]
            for owner, frames in stacks
        ],
        "timers": timers,
    }


def _leaves(table: Table, top: Node, row: int) -> list[Node]:
    leaves = (table["at", slot][row] for slot in range(top.slot, top.slot + top.width))
    return [table.model.nodes[leaf] for leaf in leaves if leaf >= 0]


def _around(leaves: list[Node], top: Node) -> list[Node]:
    """The leaves and the states around them, from `top` inwards."""
    return list(dict.fromkeys(node for leaf in leaves for node in leaf.lineage if node.index >= top.index))


def _stacks(
    crowd: SwarmState, table: Table, states: list[Node], row: int
) -> Iterator[tuple[Node, list[tuple[int, list[Node]]]]]:
    """Each state that has frames, and for each of those, oldest first, its row and the states that it has paused."""
    for owner in states:
        frames: list[tuple[int, list[Node]]] = []
        place = int(table["top", owner.cell][row]) if owner in crowd.plan.stacks else 0
        while place:
            frames.insert(0, (place, _around(_leaves(crowd.frames, owner, place), owner)[1:]))
            place = int(crowd.frames[BELOW][place])
        if frames:
            yield owner, frames
        for place, paused in frames:
            yield from _stacks(crowd, crowd.frames, paused, place)


def _timers(table: Table, states: list[Node], row: int, now: int, stands_still: bool) -> Iterator[list[Any]]:
    for timer in (timer for node in states for timer in node.timers):
        if (due := int(table["due", timer.cell][row])) != UNARMED:
            yield [label(captions.timer(timer)), label(timer.node.name), (due - now) / SECOND, stands_still]
