"""All that the page shows about the chosen actor.

The page knows an actor by its place in the order of spawning, which is short and never used again. It knows a member
of a swarm by that number of the swarm's actor and its own id, as in "3.17".
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Final

from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Node
from fsm_actors.describe import captions
from fsm_actors.engine.clock import NEVER, SECOND
from fsm_actors.engine.run.claims import all_claims
from fsm_actors.engine.run.records import Armed
from fsm_actors.engine.run.sub_behaviours import living
from fsm_actors.persist.world.controls import NAMES
from fsm_actors.runtime.core.actor import Actor, Blocked
from fsm_actors.runtime.core.entity_refs import PARCEL
from fsm_actors.runtime.core.messages import Envelope, control_in, event_in
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.ended import final_states, how_it_ended
from fsm_actors.views.inspector.failures import cause_of
from fsm_actors.views.inspector.following import Trail
from fsm_actors.views.inspector.map_panel import senses
from fsm_actors.views.inspector.previews import event_preview, id_of, label, members, name_label, preview

ROWS: Final = 200  # of data
_ITEMS: Final = 20  # of timers, messages and the like
_WAITS: Final = {Blocked.PAUSED: "paused", Blocked.HANDLING: "in a handler", Blocked.RESTARTING: "restarting"}


def details(trail: Trail) -> dict[str, Any]:
    actor, monitor = trail.actor, trail.monitor
    model, parent, (waiting, mail) = actor.program.model, actor.spawner, monitor.mailbox(actor)
    error, waits = actor.ending and actor.ending.error, [words for why, words in _WAITS.items() if why in actor.blocked]
    active = actor.active(model.root) if not actor.finished else final_states(actor)
    return {
        "id": actor.number,
        "name": name_label(actor.name),
        "alive": actor.alive,
        "status": ", ".join(waits) if actor.alive else how_it_ended(actor),
        "error": error and cause_of(error),
        "parent": parent and [parent.number, name_label(parent.name)],
        "active": [node.index for node in active],
        "paused": [visit.node.index for visit in actor.paused()],
        "data": list(islice(chain(_data(actor.root, model.schema, ""), _paused_data(actor)), ROWS + 1)),
        "held": [label(name) for name in sorted(islice(actor.inputs.held, _ITEMS))] if actor.inputs else [],
        "claims": [label(f"{claim.node.name} {captions.claim(claim)}") for claim in islice(all_claims(actor), _ITEMS)],
        "sight": senses.listed(monitor, actor),
        "stacks": [
            [label(owner), [label(" + ".join(frame)) for frame in frames[-_ITEMS:]]]
            for owner, frames in islice(actor.ref.stacks.items(), _ITEMS)
        ],
        "timers": list(islice(_timers(actor, monitor), _ITEMS)) if actor.alive else [],
        "waiting": waiting + len(actor.deferred or ()),
        "mail": list(islice(chain(_mail(mail), _mail(actor.deferred or (), "deferred")), _ITEMS)),
        "steps": [entry.shown() for entry in reversed(trail.entries)],
        "steps_from": None if trail.began is None else trail.began / SECOND,
    }


def blank() -> dict[str, Any]:
    """The details of a member of a swarm start from these, as it has no mail, sight or steps of its own to show."""
    lists: dict[str, Any] = {name: [] for name in ("claims", "sight", "mail", "steps")}
    return {**lists, "error": None, "parent": None, "waiting": 0, "steps_from": None}


def _data(holder: object, schema: Schema, prefix: str) -> Iterator[list[Any]]:
    """Name, value, and for a reference the actor that it leads to."""
    for name, value in members(holder):
        if name in schema.parts:
            yield from _data(value, schema.parts[name][0], f"{prefix}{name}.")
        else:
            yield [label(prefix + name), preview(value), id_of(value)]


def _paused_data(actor: Actor) -> Iterator[list[Any]]:
    """The data of the paused visits that have their own. Those of one include are numbered from the oldest."""
    paused, numbers = set(actor.paused()), Counter[Node]()
    for visit, _ in living(actor) if actor.calls else ():
        if visit in paused and visit.call is not None and visit.call.is_own:
            numbers[visit.node] += 1
            part = visit.node.part
            yield from _data(visit.call.data, part.schema, f"{'.'.join(part.names)} (paused {numbers[visit.node]}).")


def _timers(actor: Actor, monitor: Monitor) -> Iterator[list[Any]]:
    """What, whose, the seconds that are left, and whether it stands still."""
    paused, own_time = Blocked.PAUSED in actor.blocked, monitor.own_time(actor)
    running = sorted(armed for armed in actor.timers[: 10 * _ITEMS] if armed[0] < NEVER)
    waiting = [(armed, own_time, paused) for armed in running]
    waiting += [(armed, 0, True) for visit in actor.paused() for armed in visit.timers]
    for armed, now, stands_still in waiting:
        due, what, whose = _timer(armed)
        if armed[2] is not None and armed[2].calendar is not None:  # no pause holds up the calendar
            now, stands_still = min(due, monitor.now), False
        yield [what, whose, (due - now) / SECOND, stands_still]
    for appointment in monitor.delayed_sends(actor):
        if appointment.envelope and appointment.target:
            what, target = _message(appointment.envelope), label(appointment.target.name)
            yield [f"send {what}", f"to {target}", (appointment.due - monitor.now) / SECOND, False]


def _timer(armed: Armed) -> tuple[int, str, str]:
    """When, what and whose."""
    due, _, timer, detail = armed
    if timer is None:
        _, event, _ = detail
        return due, f"emit {event_preview(event)}", ""
    return due, label(captions.timer(timer)), label(timer.node.name)


def _mail(mail: Iterable[Envelope], note: str = "") -> Iterator[list[str]]:
    for envelope in mail:
        _, _, sender, ask = envelope
        notes = note, "asked" if ask else "", f"from {label(sender.name)}" if sender else ""
        yield [_message(envelope), ", ".join(filter(None, notes))]


def _message(envelope: Envelope) -> str:
    if carried := event_in(envelope):
        name, event, _, _ = carried
        return "(mail to single members)" if name == PARCEL else event_preview(event)
    return f"({NAMES[type(control_in(envelope))].replace('_', ' ')})"
