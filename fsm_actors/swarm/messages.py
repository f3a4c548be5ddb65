"""Sends and delivers the messages of single entities.

What entities send waits in `crowd.outbox` until the call ends. Each bundle of similar messages then becomes an item of
the parcel for its swarm (see `runtime.core.entity_refs`), or single messages for actors.

Actors act one after the other, so each finds its messages in the order of their senders. A swarm sorts a parcel into
that order, and handles it in *passes*: each entity's first message, then each one's second, and so on.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsm_actors.chart.events import Event, event_of
from fsm_actors.chart.language.permissions import is_actor
from fsm_actors.runtime.core.entity_refs import EntityRef, parcel_of
from fsm_actors.swarm import settle
from fsm_actors.swarm.calls import end_pass
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.state import SwarmState, likeness
from fsm_actors.swarm.values import HIGHEST, LOWEST, Choice, Lookup, Spread, part_of, varies

# Sending


def flush_outbox(crowd: SwarmState, stamp: int) -> None:
    """Empties the outbox. Items with one `stamp` count as sent in one go, though it took the swarm several calls."""
    outbox, crowd.outbox, crowd.unsent = crowd.outbox, [], 0
    host, kernel = crowd.actor, crowd.actor.kernel
    singles: list[tuple[int, int, Any, str, Any]] = []
    serial = 0
    for name, senders, to, fields in outbox:
        same = {key: one.array if isinstance(one, Lookup) else one for key, one in fields.items() if not varies(one)}
        own = {key: one for key, one in fields.items() if varies(one)}
        for owner, places, ids in to.by_owner():
            target = kernel.directory.address(owner)
            inside = ids >= 0 if target.alive else np.zeros(len(ids), bool)
            if len(some := places[inside]):
                packed = {key: _packed(one[some]) for key, one in own.items()}
                item = (name, event_of(name, same), host.ref, ids[inside], senders[some], packed, stamp)
                kernel.post.put(target, parcel_of(item, len(some), host.ref))
            if len(some) < len(places):
                some = places[~inside]
                events = _events(name, same, {key: one[some] for key, one in own.items()}, len(some))
                listed = zip(senders[some].tolist(), some.tolist(), events, strict=True)
                singles += [(sender, serial + place, target, name, event) for sender, place, event in listed]
        serial += len(senders)
    for sender, _, target, name, event in sorted(singles):
        kernel.post.put(target, (name, event, EntityRef(host.ref, sender), None))


def _events(name: str, same: dict[str, Any], own: dict[str, Any], size: int) -> Iterator[Any]:
    lists = {key: (one if isinstance(one, np.ndarray) else one.decoded()).tolist() for key, one in own.items()}
    return (event_of(name, same | {key: values[place] for key, values in lists.items()}) for place in range(size))


def _packed(value: Any) -> Any:
    """A field that differs between the messages, in a form that a world's snapshot can hold."""
    if isinstance(value, Refs):
        value = value.tidied()
        return "refs", value.codes, tuple(value.book.owners[1:])
    return ("choice", value.codes, value.values) if isinstance(value, Choice) else value


def _unpacked(packed: Any) -> Any:
    if isinstance(packed, np.ndarray):
        return packed
    kind, codes, table = packed
    return Refs(codes, Book(table)) if kind == "refs" else Choice(codes, table)


# Receiving


class _Bundle(NamedTuple):
    """Similar messages. An entity handles its messages in the order of `run`, and within a run in that of `rank`."""

    name: str
    event: Any  # with the fields that all share
    own: dict[str, Any]
    to: Array
    senders: Refs
    run: Array
    rank: Array


def _bundles(items: Sequence[Any]) -> list[_Bundle]:
    bundles: list[_Bundle] = []
    singles: dict[Hashable, list[tuple[int, Any]]] = {}
    run, latest = 0, None
    for number, item in enumerate(items):
        if len(item) == 4:
            singles.setdefault((item[0], _shape_of(item[1])), []).append((number, item))
            latest = None
            continue
        name, event, host, to, senders, packed, stamp = item
        if latest != (host, stamp):
            run, latest = number, (host, stamp)
        own = {key: _unpacked(one) for key, one in packed.items()}
        bundles.append(_Bundle(name, event, own, to, Refs.of(host, senders), np.full(len(to), run), senders))
    return bundles + [_gathered(like) for like in singles.values()]


def _sort_of(value: Any) -> Any:
    """What the values of a field must have in common to share a column; None if they must be the same."""
    if type(value) in (bool, float) or (type(value) is int and LOWEST <= value <= HIGHEST):
        return type(value)
    return Refs if is_actor(value) else None


def _shape_of(event: Any) -> Hashable:
    if not isinstance(event, Event):
        return id(event)
    return tuple((key, _sort_of(value) or likeness(value)) for key, value in vars(event).items())


def _gathered(like: list[tuple[int, Any]]) -> _Bundle:
    """A bundle of the messages that actors have sent one by one."""
    numbers = np.array([number for number, _ in like])
    names, events, senders, to = zip(*(item for _, item in like), strict=True)
    own = {}
    for key, first in vars(events[0]).items() if isinstance(events[0], Event) else ():
        if sort := _sort_of(first):
            values = [vars(event)[key] for event in events]
            own[key] = Refs.listed(values) if sort is Refs else np.array(values, np.int64 if sort is int else sort)
    return _Bundle(names[0], events[0], own, np.array(to), Refs.listed(senders), numbers, numbers)


def deliver(crowd: SwarmState, items: Sequence[Any]) -> None:
    bundles = _bundles(items)
    to = joined([bundle.to for bundle in bundles])
    order = np.lexsort((joined([one.rank for one in bundles]), joined([one.run for one in bundles]), to))
    to = to[order]
    passes = np.arange(len(to)) - to.searchsorted(to)
    if len(bundles) == 1:
        kinds, places = np.zeros(len(to), np.intp), order
    else:
        starts = np.cumsum([0, *(len(bundle.to) for bundle in bundles)])
        kinds = starts.searchsorted(order, "right") - 1
        places = order - starts[kinds]
    keys = passes * len(bundles) + kinds
    grouped, counts = np.argsort(keys, kind="stable"), np.unique(keys, return_counts=True)
    start, current, dead = 0, 0, []
    for key, count in zip(counts[0].tolist(), counts[1].tolist(), strict=True):
        this_pass, kind = divmod(key, len(bundles))
        if this_pass != current:
            end_pass(crowd)
        some, start, current = grouped[start : start + count], start + count, this_pass
        rows, some = crowd.living_rows(to[some]), places[some]
        if np.count_nonzero(gone := rows < 0):
            dead.append((bundles[kind], some[gone]))
            rows, some = rows[~gone], some[~gone]
        if crowd.halted:
            going = ~crowd.halted.mask[rows]
            rows, some = rows[going], some[going]
        if len(rows):
            _offer(crowd, bundles[kind], rows, some)
    if dead:
        _report_dead_letters(crowd, dead)


def _offer(crowd: SwarmState, bundle: _Bundle, rows: Array, places: Array) -> None:
    event = bundle.event
    if bundle.own:
        own = {key: Spread(crowd.size, rows, value[places]) for key, value in bundle.own.items()}
        event = event_of(bundle.name, vars(event) | own)
    sender = Spread(crowd.size, rows, bundle.senders[places]) if crowd.plan.reads_sender else None
    settle.receive(crowd, rows, bundle.name, event, sender)


def _report_dead_letters(crowd: SwarmState, dead: list[tuple[_Bundle, Array]]) -> None:
    """Counts and reports each message for an entity that has ended. The log gets one line for all."""
    host, status = crowd.actor, crowd.actor.kernel.status
    count = sum(len(places) for _, places in dead)
    status.counters.dead_letters += count
    first, some = dead[0]
    sender = first.senders[some[:1]].decoded()[0]
    host.note("warning", "dead letter", event_name=first.name, sender=sender and sender.name, messages=count)
    for bundle, places in dead if status.observers.methods else ():
        events: Any = [bundle.event] * len(places)
        if bundle.own:
            own = {key: part_of(value, places) for key, value in bundle.own.items()}
            events = _events(bundle.name, vars(bundle.event), own, len(places))
        for number, event, sender in zip(bundle.to[places], events, bundle.senders[places].decoded(), strict=True):
            status.observers.notify("on_dead_letter", EntityRef(host.ref, int(number)).name, event, sender)
