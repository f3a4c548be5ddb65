"""One machine as JSON values. States go by path and fields by name, so a later chart can take it over.

Only what the future depends on is written. Timers are numbered afresh in the order of their arming, and
whatever follows from the rest (`alarm`, `mask`, `ticking`) is left out. `loading` is the way back.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, Final

from fsm_actors.chart.data import Field
from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import (
    HELD,
    LOST,
    OFFERED,
    PASSED_OVER,
    UNARMED,
    WAITING,
    Armed,
    Call,
    Claim,
    Envelope,
    Visit,
)
from fsm_actors.engine.run.standalone import Standalone
from fsm_actors.engine.run.sub_behaviours import ordinary_root, present_data, without_calls
from fsm_actors.json_checks import whole
from fsm_actors.persist.encoding import Encoder, Unsavable, flattened
from fsm_actors.persist.fingerprints import entries_of, gathers_of

FORMAT: Final = "fsm_actors.machine"
VERSION: Final = 1


def outline(model: Model) -> dict[str, Any]:
    """What a restore must know of the chart that was saved, to tell what has changed."""
    schema, paths = model.schema, "\n".join(node.path for node in model.nodes)
    return {
        "name": model.name,
        "shape": zlib.crc32(paths.encode("utf-8", "surrogatepass")),
        "fields": {name: kind_of(schema.field(name)) for name in schema.names()},
        "setups": [node.path for node in model.nodes if "setup" in node.hooks],
    }


def kind_of(field: Field) -> str:
    if field.choices:
        return " | ".join(choice.name if isinstance(choice, Enum) else repr(choice) for choice in field.choices)
    return str(field.cls.__name__) if field.kind == "object" else field.kind


def describe(me: Entity, encoder: Encoder, write_envelope: Callable[[Envelope], Any]) -> dict[str, Any]:
    """All of an entity but its name and its clock. Raises `Unsavable`."""
    model = me.program.model
    saved: dict[str, Any] = {"data": encoder.data(me.root if me.calls is None else ordinary_root(me), model.schema)}
    if not encoder.hashing:
        encoder.check_data(me.root, model.schema, me.name)
        for part, data in me.hidden_data() if me.calls else ():
            encoder.check_data(data, part.schema, me.name)
    running = [armed for armed in me.timers if armed is not UNARMED]
    if me.visits:
        running += [armed for visit in me.paused() for armed in visit.timers]
    ranks = {order: rank for rank, order in enumerate(sorted([armed[1] for armed in running]), 1)} if running else {}
    states = saved["states"] = []
    at, width, visits = me.at, me.program.width, me.visits
    for node in () if me.finished else me.active(model.root):
        visit = visits.get(node) if visits else None
        if visit or node.timers or node.tasks or node.acquisitions:
            stored = _visit(me, node, visit, [me.timers[timer.cell] for timer in node.timers], ranks, encoder)
        else:
            stored = {"path": node.path}
        stored["entered"] = whole(at[width + node.cell])
        if me.claims:
            stored |= _claims(node, me.claims, encoder)
        states.append(stored)
    if me.history:
        saved["history"] = {node.path: [leaf.path for leaf in leaves] for node, leaves in me.history.items()}
    if len(me.timers) > model.timer_cells and (delayed := sorted(armed for armed in running if armed[2] is None)):
        saved["delayed"] = [
            {**write_envelope((name, event, None, None)), "due": whole(due), "order": ranks[order]}
            | encoder.fields({"key": key})
            for due, order, _, (name, event, key) in delayed
        ]
    if me.deferred:
        saved["deferred"] = [write_envelope(envelope) for envelope in me.deferred]
    # With nothing deferred, `moved` is set only if settling was cut short. Released digests leave that case out.
    if me.moved and (me.deferred or not (encoder.hashing or me.finished)):
        saved["moved"] = True
    if me.inputs is not None and (me.inputs.sent or me.inputs.held):
        saved["inputs"] = {"sent": sorted(me.inputs.sent), "held": sorted(me.inputs.held)}
    if me.stamps:
        saved["set_at"] = {name: whole(time) for name, time in me.stamps.items()}
    if me.stream is not None and me.stream.state != me.random_key():
        saved["random"] = f"{me.stream.state:016x}"
    if me.outcome is not None:
        saved["outcome"] = me.outcome
    return saved


def _visit(
    me: Entity, node: Node, visit: Visit | None, timers: Sequence[Armed], ranks: dict[int, int], encoder: Encoder
) -> dict[str, Any]:
    model = me.program.model
    stored: dict[str, Any] = {"path": node.path}
    if node.timers:  # those that have fired too, or a later chart would take them for new
        running = {armed[2]: armed for armed in timers}
        stored["timers"] = [_progress(running.get(timer), ranks) for timer in node.timers]
        if not encoder.hashing:
            for saved, entry in zip(stored["timers"], entries_of(model, node).timers, strict=True):
                saved.update(entry)
    if node.tasks and not encoder.hashing:
        stored["tasks"] = list(map(dict, entries_of(model, node).tasks))
    if node.acquisitions and not encoder.hashing:  # those that have fired too
        stored["acquires"] = [acquisition.label for acquisition in node.acquisitions]
    if visit is None:
        return stored
    if visit.call is not None and visit.call.is_own:
        stored |= _call(me, visit.call, encoder)
    if visit.claims:
        stored |= _claims(node, visit.claims, encoder)
    if visit.mode is not None:
        stored.update(encoder.fields({"mode": visit.mode}))
    if heard := [[list(rule.events), sorted(visit.heard[rule])] for rule in node.rules if visit.heard.get(rule)]:
        stored["heard"] = heard
        if not encoder.hashing:
            gathers = zip(gathers_of(node), entries_of(model, node).gathers, strict=True)
            stored["gathers"] = [entry | {"heard": sorted(visit.heard.get(rule, ()))} for rule, entry in gathers]
    if visit.frames:
        stored["frames"] = [
            [_visit(me, one.node, one, one.timers, ranks, encoder) | {"spent": whole(one.elapsed)} for one in frame]
            for frame in visit.frames
        ]
    return stored


def _call(me: Entity, call: Call, encoder: Encoder) -> dict[str, Any]:
    """The data of a visit with `args`. Its fields have whole dotted names, so the machine's renames apply to them."""
    part = call.node.part
    data, prefix = without_calls(me, present_data(me, call), part), prefix_of(call.node)
    values = {prefix + name: value for name, value in flattened(data, part.schema).items()}
    stored = {"data": encoder.fields(values), **encoder.handed_over(data)}
    if call.stamps:
        stored["set_at"] = {name: whole(time) for name, time in call.stamps.items()}
    return stored


def prefix_of(include: Node) -> str:
    return "".join(f"{name}." for name in include.part.names)


def _claims(node: Node, claims: Iterable[Claim], encoder: Encoder) -> dict[str, Any]:
    """Those of `claims` that belong to `node`, each with its place among them all."""
    saved = [_claim(claim, encoder) | {"place": place} for place, claim in enumerate(claims) if claim.node is node]
    return {"claims": saved} if saved else {}


def _claim(claim: Claim, encoder: Encoder) -> dict[str, Any]:
    state = WAITING if claim.state is PASSED_OVER else claim.state  # that follows from what is paused
    saved = {"resource": claim.resource, "state": state, "amount": claim.amount, "ticket": claim.ticket}
    saved |= encoder.fields({"rank": claim.rank} | ({"by": claim.by} if state is LOST else {}))
    if claim.acquisition is not None:
        saved["acquire"], saved["since"] = claim.node.acquisitions.index(claim.acquisition), whole(claim.since)
    if state is OFFERED or state is HELD:
        saved["grant"] = claim.grant
    return saved


def _progress(armed: Armed | None, ranks: dict[int, int]) -> dict[str, Any]:
    saved: dict[str, Any] = {}
    if armed is not None and (timer := armed[2]) is not None:
        saved["due"], saved["order"] = whole(armed[0]), ranks[armed[1]]
        if timer.repeats:
            saved["beat"] = [whole(armed[3][0]), whole(armed[3][1]), float(armed[3][2])]
    return saved


def write_event(encoder: Encoder, name: str, event: Any) -> dict[str, Any]:
    try:
        return {"name": name, "event": encoder.value(event)}
    except Unsavable as error:
        error.way.append(f"event {name}")
        raise


def save(me: Standalone) -> dict[str, Any]:
    def write_envelope(envelope: Envelope) -> dict[str, Any]:
        name, event, _, _ = envelope
        return write_event(encoder, name, event)

    model, clock = me.program.model, me.clock
    encoder = Encoder([model])
    try:
        machine = encoder.keeping_identity(lambda _: describe(me, encoder, write_envelope))
    except Unsavable as error:
        raise error.of(f"the machine {me.name!r}") from error.__cause__
    if encoder.loss is not None:
        raise encoder.loss
    encoder.warn_of_unknown_classes()
    return {
        "format": FORMAT,
        "version": VERSION,
        "chart": outline(model),
        "seed": whole(int(me.seed)),
        "entity": whole(int(me.number)),
        "clock": {"now": whole(clock.now), "tick": whole(clock.tick), "dt": clock.dt, "carry": clock.carry}
        | ({"start": clock.start.isoformat()} if clock.start else {}),
        "unhandled": me.missed,
        **({"timing": "exact"} if me.exact else {}),
        **machine,
    }
