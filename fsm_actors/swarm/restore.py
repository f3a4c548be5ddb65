"""Opens a swarm's snapshot (see `snapshot`).

Everything that the engine relies on is checked as it is loaded: lengths, states, timers, stacks and choices.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.clock import SECOND, SLACK, TIMINGS
from fsm_actors.errors import DataError, SnapshotError, warn
from fsm_actors.extras import MissingExtra
from fsm_actors.json_checks import expect, integer
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.persist.matching import Matching, depth_of, is_unchanged, traits_of
from fsm_actors.swarm import timers
from fsm_actors.swarm.compile import plan_of
from fsm_actors.swarm.language import draws
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.refs import ID_BITS, ID_MASK, Absent, Book
from fsm_actors.swarm.rows import Array, pick
from fsm_actors.swarm.snapshot import FORMAT, VERSION, saved_columns, shape_of
from fsm_actors.swarm.space.sight import Sight
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.tables import BELOW, DEPTH, ENTITY, FARTHEST, UNARMED, Frames, Table, is_within, timer_kinds


def restore(model: Model, saved: Any) -> SwarmState:
    if not isinstance(saved, Mapping) or saved.get("format") != FORMAT:
        raise SnapshotError("this is not the snapshot of a swarm; give what swarm.snapshot() returned")
    if saved.get("version") != VERSION:
        raise SnapshotError(f"the snapshot has the version {saved.get('version')!r:.20}; upgrade fsm-actors to open it")
    _expect(type(native := saved.get("compiled", False)) is bool, "its `compiled` is wrong")
    try:
        plan = plan_of(model, native=native)
    except MissingExtra as error:
        plan = plan_of(model)
        warn(f"the swarm of {model.name!r} goes on uncompiled, so its last bits may differ; to compile it, {error}")
    try:
        _check_chart(plan, saved)
        return _load(plan, saved)
    except SnapshotError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise _damaged(f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.100}") from None


def _damaged(cause: str) -> SnapshotError:
    return SnapshotError(f"the swarm's snapshot is damaged: {cause}; restore another one")


def _expect(holds: Any, cause: str) -> None:
    if not np.all(holds):
        raise _damaged(cause)


def _check_chart(plan: Plan, saved: Mapping[str, Any]) -> None:
    advice = "restore it with the chart that it was made with"
    if saved["chart"] != plan.model.name:
        raise SnapshotError(f"the snapshot is of the chart {saved['chart']!r:.80}, not {plan.model.name!r}; {advice}")
    for what, ours in shape_of(plan).items():
        if (theirs := list(saved[what])) != ours:
            changes = [f"{one!r:.80} is gone" for one in set(theirs) - set(ours)]
            changes += [f"{one!r:.80} is new" for one in set(ours) - set(theirs)]
            told = ", ".join(sorted(changes)[:4]) or "their order differs"
            raise SnapshotError(f"the {what} of the chart {plan.model.name!r} have changed ({told}); {advice}")


def _load(plan: Plan, saved: Mapping[str, Any]) -> SwarmState:
    texts, size, depth = dict(saved["columns"]), saved["size"], saved["frames"]
    for what, number, witness in (("size", size, "outcome"), ("frames", depth, "frames/entity/0")):
        _expect(type(number) is int and 0 <= number <= len(texts[witness]), f"its `{what}` is wrong")
    crowd = SwarmState(plan, size)
    crowd.frames = Frames(plan.model, plan.layout, depth + 1)
    crowd.seed, crowd.unhandled = int(saved["seed"]), int(saved["unhandled"])
    clock, given = crowd.clock, saved["clock"]
    clock.now, clock.tick = int(given["now"]), int(given["tick"])
    clock.dt, clock.carry = float(given["dt"]), float(given["carry"])
    timely = 0 <= clock.now <= (limits.SWARM_TIME + 1) * SECOND and abs(clock.carry) <= 1 and math.isfinite(clock.dt)
    _expect(timely, "its clock is wrong")
    _expect(saved.get("timing", "tick") in TIMINGS, "its timing is unknown")
    crowd.exact = saved.get("timing") == "exact"
    if crowd.exact and "moments" in texts:
        crowd.moments = np.zeros(size, np.int64)
    for name in texts:
        kind, _, event = name.partition("/")
        if kind in ("sent", "held"):
            (crowd.sent if kind == "sent" else crowd.held)[event] = np.zeros(size, bool)

    _load_population(crowd, saved)
    crowd.seen = saved.get("seen")
    for node in plan.model.nodes:
        if node.sense is not None and (pairs := saved.get("sight", {}).get(node.label)):
            _expect(type(pairs) is int and 0 < pairs <= len(texts[f"sight/{node.index}/others"]), "its sight is wrong")
            crowd.sight[node] = Sight.blank(pairs)

    for name, column in saved_columns(crowd, crowd.table, crowd.frames, crowd.data, crowd.sight):
        if name == "random" and name not in texts:  # the chart has only now begun to draw
            column[:] = draws.keys(crowd.seed, crowd.ids)
            continue
        if name not in texts:
            raise SnapshotError(f"the snapshot lacks the column {name!r}; it is damaged, or of another chart")
        raw = base64.b64decode(texts[name], validate=True)
        _expect(len(raw) == column.nbytes, f"the column {name!r} has the wrong length")
        column[:] = np.frombuffer(raw, np.uint8 if column.dtype.kind == "b" else column.dtype.newbyteorder("<"))
    for name, described in plan.columns.items():
        if described.field.transient:
            try:
                crowd.data[name][:] = described.checked(plan.model.schema.defaults([name])[name], size, crowd.book)
            except DataError as error:
                raise SnapshotError(f"the transient field {name!r} needs a default: {error}") from None
        elif described.choices:
            _expect(crowd.data[name] < len(described.choices), f"the field {name!r} holds an unknown choice")
        elif described.refers:
            _expect(_are_known(crowd.data[name], crowd.book), f"the field {name!r} refers to no one")
    for lookers, depths, others in crowd.sight.values():
        sound = (np.diff(lookers, prepend=0) >= 0) & (depths >= 0) & (others != 0) & _are_known(others, crowd.book)
        _expect(sound, "its sight is wrong")
    if crowd.changed_ids is not None:
        _expect(np.diff(crowd.ids, prepend=-1, append=crowd.next_id) > 0, "its ids are wrong")
    if crowd.moments is not None:
        _expect((crowd.moments >= clock.now) & (crowd.moments <= clock.now + SLACK), "an entity's time is wrong")
    _check_states(crowd)
    for node in plan.model.nodes if "marks" in saved else ():  # the first release saved none
        _follow_marks(crowd, node, saved["marks"])
    crowd.alarm = 0 if plan.timed else UNARMED
    return crowd


def _are_known(codes: Array, book: Book) -> Array:
    owners, ids = codes >> ID_BITS, codes & ID_MASK
    hosts = [place for place, owner in enumerate(book.owners) if isinstance(owner, Absent)]
    known: Array = (owners >= 0) & (owners < len(book.owners)) & ((ids == 0) | np.isin(owners, hosts))
    return known


def _load_population(crowd: SwarmState, saved: Mapping[str, Any]) -> None:
    """Reads the keys that only a swarm with references, or with rows that come and go, has."""
    crowd.next_id, crowd.lead = integer(saved.get("next_id", crowd.size), crowd.size), int(saved.get("lead", 0))
    _expect(crowd.next_id <= limits.SWARM_IDS, "its ids are wrong")
    if crowd.next_id != crowd.size:
        crowd.renumber(np.zeros(crowd.size, np.int64))
    crowd.keep_finished = expect(saved.get("keep_finished", True), bool)
    crowd.removed = {name: integer(number, 0) for name, number in expect(saved.get("removed", {}), dict).items()}
    if "sweep_at" in saved:
        crowd.sweep_at = integer(saved["sweep_at"], 0)
    if "newborn" in saved:
        crowd.newborn = integer(saved["newborn"][0], 0), integer(saved["newborn"][1], 0)
    owners = saved.get("refs", ())
    crowd.book = Book(one if type(one) is str else Absent(expect(one[0], str), expect(one[1], bool)) for one in owners)


def _follow_marks(crowd: SwarmState, node: Node, marks: Any) -> None:
    """Columns go by place, so the times of timers that have changed places must move too."""
    entries = entries_of(crowd.model, node)
    for sort, ours in (("gathers", entries.gathers), ("timers", entries.timers)):
        if is_unchanged(theirs := marks[sort].get(node.label, ()), ours):
            continue
        depth = depth_of(theirs)
        matching = Matching(traits_of(theirs, depth), traits_of(ours, depth), depth)
        moves = {new: old for new, old in matching.pairs.items() if new != old}
        if sort == "gathers":
            if moves:
                raise SnapshotError(f"the gathers of {node.label!r} have changed places; put them back in their order")
            continue
        if matching.fresh:
            raise SnapshotError(
                f"cannot tell which saved timer of {node.label!r} is {matching.new[next(iter(matching.fresh))]}, and a "
                "swarm cannot gain one; add an `id` to each timer of that state in the earlier chart, restore and save "
                "with that, and only then change the timers"
            )
        for table in (crowd.table, crowd.frames):
            rows = table.has(node, slice(None)).nonzero()[0]
            values = {
                (kind, node.timers[new].cell): table[kind, node.timers[old].cell][rows]
                for new, old in moves.items()
                for kind in timer_kinds(node.timers[new])
            }
            for key, column in values.items():
                table[key][rows] = column


def _check_states(crowd: SwarmState) -> None:
    root, plan, frames = crowd.model.root, crowd.plan, crowd.frames
    finals = [node.index for node in crowd.model.nodes if node.final]
    _expect(np.isin(crowd.outcome, [-1, *finals]), "an outcome is no final state")
    for node, slots in crowd.history.items():
        table = Table(crowd.model, {}, 0)
        table.update({("at", node.slot + offset): leaves for offset, leaves in enumerate(slots)})
        _check_leaves(table, node, (slots[0] >= 0).nonzero()[0])
    _expect([frames[key][0] == 0 for key in (BELOW, DEPTH)], "a stack has no bottom")

    seen = np.zeros(len(frames[ENTITY]), np.int64)
    running = (crowd.table["at", 0] >= 0).nonzero()[0]
    _check_leaves(crowd.table, root, running)
    stays = [(root, running), *crowd.table.walk(root, running)]
    _check_stays(crowd, crowd.table, stays, np.arange(crowd.size))
    owners = [(node, rows, crowd.table["top", node.cell][rows]) for node, rows in stays if node in plan.stacks]
    for owner, rows, tops in owners:
        _expect((tops >= 0) & (tops < len(seen)), "a stack points to no frame")
        rows, tops = pick(rows, tops > 0), pick(tops, tops > 0)
        if not len(tops):
            continue
        seen[tops] += 1
        _expect((seen[tops] == 1) & (frames[ENTITY][tops] == rows), "a frame is on two stacks")
        _check_leaves(frames, owner, tops)
        stays = list(frames.walk(owner, tops))
        _check_stays(crowd, frames, stays, tops)
        owners.append((owner, rows, frames[BELOW][tops]))
        owners += [(n, frames[ENTITY][some], frames["top", n.cell][some]) for n, some in stays if n in plan.stacks]
    _expect(seen[1:] == 1, "a frame is on no stack")
    _expect(frames[DEPTH][1:] == frames[DEPTH][frames[BELOW][1:]] + 1, "a frame has the wrong depth")


def _check_leaves(table: Table, node: Node, rows: Array) -> None:
    """That the slots of `node` hold states which can be active together, and nothing else."""
    if node.parallel:
        for region in node.states:
            _check_leaves(table, region, rows)
        return
    leaves = table["at", node.slot][rows]
    possible = [is_within(leaves, child) for child in node.states] or [leaves == node.index]
    _expect(np.logical_or.reduce(possible), f"an entity is in no state of {node.label!r}")
    for child, part in table.split(node, leaves, rows) if node.states else ():
        _check_leaves(table, child, part)
        for slot in range(node.slot + child.width, node.slot + node.width):
            _expect(table["at", slot][part] == -1, f"an entity is in two states of {node.label!r}")


def _check_stays(crowd: SwarmState, table: Table, stays: list[tuple[Node, Array]], rows: Array) -> None:
    """That among `rows` only `stays` have leaves, timers and stacks, and that timers can go on."""
    blanks = {"at": -1, "due": UNARMED, "top": 0}
    used = {key: np.count_nonzero(column[rows] != blanks[key[0]]) for key, column in table.items() if key[0] in blanks}
    for node, some in stays:
        for key in [*crowd.plan.keys_of(node), *[("at", node.slot)] * (not node.states)]:
            if key in used:
                used[key] -= np.count_nonzero(table[key][some] != blanks[key[0]])
        for timer in node.timers:
            armed = pick(some, table["due", timer.cell][some] != UNARMED)
            due = table["due", timer.cell][armed]
            _expect(
                (due > -FARTHEST) & (due <= FARTHEST + crowd.clock.now + SLACK), f"a timer of {node.label!r} is wrong"
            )
            if timer.repeats:
                start, beat, period = (table[kind, timer.cell][armed] for kind in ("start", "beat", "period"))
                sound = (period >= limits.SHORTEST_PERIOD) & (period <= limits.LONGEST_DURATION) & (beat > 0)
                _expect(sound & (start <= due), f"a timer of {node.label!r} is wrong")
                _expect(due - start == timers.flicks(beat * period), f"a timer of {node.label!r} is wrong")
    _expect(not any(used.values()), "a state that is not active has a leaf, a timer or a stack")
