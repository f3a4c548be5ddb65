"""A swarm as plain JSON values, and its digest.

Both come from one description: a header, and named columns. A snapshot holds each column as base64 of its
little-endian bytes. Frames are numbered afresh, entity by entity, so nothing depends on the order of past work.
`restore` reads a snapshot back.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any, Final

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.swarm import stacks
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.refs import Absent, Book
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.space import saving
from fsm_actors.swarm.space.sight import Sight
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import ENTITY, Table

FORMAT: Final = "fsm_actors.swarm"
VERSION: Final = 1


def shape_of(plan: Plan) -> dict[str, Any]:
    """What gives the numbers in the columns their meaning."""

    def state(node: Node) -> str:
        marks = ["parallel"] * node.parallel + ["history"] * bool(node.history)
        marks += ["every" if timer.repeats else "after" for timer in node.timers]
        marks += [f"gather {name}" for rule in node.rules for name in plan.heard_bits.get(rule, ())]
        return node.label + (f" ({', '.join(marks)})" if marks else "")

    def field(name: str) -> str:
        column = plan.columns[name]
        choices = [choice.name if isinstance(choice, Enum) else choice for choice in column.choices]
        return f"{name}: {choices or column.field.kind}"

    fields = sorted(field(name) for name, column in plan.columns.items() if not column.field.transient)
    return {"states": [state(node) for node in plan.model.nodes], "fields": fields}


def saved_columns(
    crowd: SwarmState, table: Table, frames: Table, data: Mapping[str, Array], sights: Mapping[Node, Sight]
) -> Iterator[tuple[str, Array]]:
    for name, column in crowd.plan.columns.items():
        if not column.field.transient:
            yield f"data/{name}", data[name]
    if crowd.next_id != crowd.size:
        yield "ids", crowd.ids
    for prefix, columns in (("active", table), ("frames", frames)):
        yield from ((f"{prefix}/{kind}/{number}", column) for (kind, number), column in columns.items())
    for node, slots in crowd.history.items():
        yield from ((f"history/{node.index}/{offset}", leaves) for offset, leaves in enumerate(slots))
    for node, sight in sights.items():
        yield from ((f"sight/{node.index}/{name}", column) for name, column in sight._asdict().items())
    yield "outcome", crowd.outcome
    if crowd.moments is not None:
        yield "moments", crowd.moments
    yield from ((name, column) for name, column in (("random", crowd.stream), ("serial", crowd.serial)) if len(column))
    for prefix, names in (("sent", crowd.sent), ("held", crowd.held)):
        yield from ((f"{prefix}/{name}", mask) for name, mask in names.items())


def _renumbered(crowd: SwarmState) -> tuple[Table, Table]:
    old = joined([level for _, level, _ in stacks.every_stack(crowd, crowd.everyone)])
    old = np.concatenate([[0], old[np.argsort(crowd.frames[ENTITY][old], kind="stable")]])
    new = np.zeros(len(crowd.frames[ENTITY]), np.int64)
    new[old] = np.arange(len(old))
    table, frames = Table(crowd.model, {}, 0), Table(crowd.model, {}, 0)
    table.update(crowd.table)
    frames.update({key: column[old] for key, column in crowd.frames.items()})
    for columns in (table, frames):
        columns.update({key: new[column] for key, column in columns.items() if key[0] in ("top", "below")})
    return table, frames


def _saved_refs(plan: Plan) -> list[str]:
    return sorted(name for name in plan.ref_columns if not plan.columns[name].field.transient)


def _owner(crowd: SwarmState, owner: Any) -> Any:
    """A bare name stays one. An actor is its name, which is empty for the swarm's own, and whether it lives."""
    if isinstance(owner, str):
        return owner
    if isinstance(owner, Absent):
        return [owner.name, owner.was_alive]
    return ["", True] if crowd.actor is not None and owner is crowd.actor.ref else [owner.name, owner.alive]


def _describe(crowd: SwarmState) -> tuple[dict[str, Any], dict[str, Array]]:
    table, frames = _renumbered(crowd)
    clock, refs = crowd.clock, _saved_refs(crowd.plan)
    tidy, sights, book = crowd.tidy_refs(refs) if refs or crowd.sight else ({}, {}, Book())
    sights = {node: sight for node, sight in sights.items() if len(sight.lookers)}
    rare = {
        "next_id": crowd.next_id if crowd.next_id != crowd.size else None,
        "keep_finished": None if crowd.keep_finished else False,
        "sweep_at": crowd.sweep_at,
        "newborn": crowd.newborn and list(crowd.newborn),
        "lead": str(crowd.lead) if crowd.lead else None,
        "sight": {node.label: len(sight.lookers) for node, sight in sights.items()} or None,
        "refs": [_owner(crowd, owner) for owner in book.owners[1:]] or None,
    }
    header = {
        "format": FORMAT,
        "version": VERSION,
        "chart": crowd.model.name,
        "size": crowd.size,
        "seed": str(crowd.seed),  # as text, since readers of JSON round large numbers
        "clock": {"now": str(clock.now), "tick": clock.tick, "dt": clock.dt, "carry": clock.carry},
        "frames": len(frames[ENTITY]) - 1,
        **({"timing": "exact"} if crowd.exact else {}),
        **{key: value for key, value in rare.items() if value is not None},
        **shape_of(crowd.plan),
    }
    columns = {
        name: np.ascontiguousarray(column, column.dtype.newbyteorder("<"))
        for name, column in sorted(
            saved_columns(crowd, table, frames, crowd.data | tidy, sights), key=lambda named: named[0]
        )
        if not name.startswith(("sent/", "held/")) or column.any()
    }
    return header, columns


def digest(crowd: SwarmState) -> str:
    header, columns = _describe(crowd)
    hasher = hashlib.sha256(json.dumps([header, list(columns)], sort_keys=True).encode())
    for column in columns.values():
        if column.dtype.kind == "f" and (odd := np.isnan(column)).any():  # processors differ in the bits of a nan
            column = np.where(odd, np.nan, column).astype("<f8")
        hasher.update(column.data)
    return hasher.hexdigest()


def save(crowd: SwarmState) -> dict[str, Any]:
    header, columns = _describe(crowd)
    texts = {name: base64.b64encode(column.data).decode() for name, column in columns.items()}
    marks: dict[str, dict[str, Any]] = {"timers": {}, "gathers": {}}  # not in the header, so not in the digest
    for node in crowd.model.nodes:
        for sort, by_state in marks.items():
            if entries := getattr(entries_of(crowd.model, node), sort):
                by_state[node.label] = list(map(dict, entries))
    if crowd.presence is not None and (seen := saving.save(crowd.presence, partial(_owner, crowd))):
        header["seen"] = seen
    if crowd.removed:
        header["removed"] = dict(sorted(crowd.removed.items()))
    if crowd.plan.native:  # the last bits of what follows depend on it, but the state so far does not
        header["compiled"] = True
    return {**header, "unhandled": crowd.unhandled, "marks": marks, "columns": texts}
