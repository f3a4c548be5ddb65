"""One actor with all that waits for it, and the items that were set aside, as plain JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, Final

from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.events import Event
from fsm_actors.durable.admin.plain_json import PlainJson
from fsm_actors.durable.charts import read_without_chart, stored_in
from fsm_actors.durable.codec import DurableDecoder, Saved, event_of_item, kind_of_item
from fsm_actors.durable.errors import unknown_actor
from fsm_actors.durable.refs import checked_name, is_name
from fsm_actors.durable.sql import queries
from fsm_actors.durable.sql.database import LARGEST, Transaction
from fsm_actors.durable.world import DurableWorld
from fsm_actors.errors import SnapshotError
from fsm_actors.persist.decoding import checking

_LATEST: Final = 253_402_300_799_000_000  # the end of the year 9999
_OVERDUE: Final = 10_000_000  # microseconds, in which any running world would have served a loadable actor


async def details_of(world: DurableWorld, name: str, most_mail: int) -> Saved:
    """Returns what the command `show` prints. It is all read in one transaction."""
    most = min(most_mail, LARGEST)

    def read(sql: Transaction) -> Saved:
        if not is_name(name) or (row := queries.read_actors(sql, [name]).get(name)) is None:
            raise unknown_actor(name)
        plain = PlainJson(world._dispatcher)
        reading, saved = read_without_chart(row, plain), stored_in(row)
        mail = sql("SELECT due, message FROM fsm_mail WHERE actor = ? ORDER BY due, id LIMIT ?", name, most)
        [(messages,)] = sql("SELECT count(*) FROM fsm_mail WHERE actor = ?", name)
        [(set_aside,)] = sql("SELECT count(*) FROM fsm_set_aside WHERE actor = ?", name)
        with checking(f"the stored actor {name!r}"):
            paused = [visit["path"] for visit in _paused_in(saved["states"])]
            deferred = [_content(message, plain.begin(saved)) for message in saved.get("deferred", ())]
            runs = {run["id"]: run["state"] for run in saved.get("tasks", ())}
        leases = sql.each(
            "SELECT id, expires FROM fsm_tasks WHERE id IN (SELECT id FROM ROWS(id text))", [(run,) for run in runs]
        )
        return {
            "name": name,
            "chart": row.chart,
            "version": row.version,
            "states": reading.states,
            "paused": paused,
            "ended": None if row.ended is None else _time(row.ended),
            "outcome": reading.outcome,
            "data": vars(reading.data),
            "timers": [{"due": due.isoformat(), "state": at, "timer": label} for at, label, due in reading.timers],
            "tasks": [_task(sql, name, run, state, dict(leases).get(run)) for run, state in runs.items()],
            "deferred": deferred,
            "mail": [{"due": _time(due), **_message(message, plain)} for due, message in mail],
            "mail_count": messages,
            "set_aside_count": set_aside,
            "overdue_since": _time(row.due) if row.due is not None and row.due < sql.now - _OVERDUE else None,
        }

    return await world._dispatcher.transact(read)


async def is_used(world: DurableWorld, name: str, once: str) -> bool:
    """Whether that actor has been given an event with this key."""
    key = checked_name(name), checked_name(once, "a `once` key")
    found = await world._dispatcher.transact(lambda sql: queries.read_keys(sql, [key]))
    return key in found and bool(found[key].used)


async def has_ended(world: DurableWorld, name: str) -> bool:
    return (await world._dispatcher.read_row(name, queries.read_states)).ended is not None


async def ask_plainly(world: DurableWorld, name: str, once: str | None, event: Event) -> Any:
    """Asks the actor, and returns its reply as plain JSON."""
    ref, codec = world[name] if once is None else world[name].once(once), world._host.codec
    saved = codec.outcome(await ref.ask(event), None, "the reply")
    return PlainJson(world._dispatcher).begin(saved).value(saved["result"])


async def items_set_aside(world: DurableWorld, actor: str | None, after: int, limit: int) -> list[Saved]:
    name, plain = None if actor is None else checked_name(actor), PlainJson(world._dispatcher)
    rows = await world._dispatcher.transact(lambda sql: queries.list_set_aside(sql, name, after, limit))
    return [
        {"id": number, "actor": owner, "time": _time(created), **_message(message, plain), "error": error}
        for number, owner, created, error, message in rows
    ]


async def ids_set_aside(world: DurableWorld, actor: str | None) -> list[int]:
    """Returns the ids that exist now, so that an item which fails again is not retried for ever."""
    among, values = ("", ()) if actor is None else ("WHERE actor = ?", (checked_name(actor),))
    rows = await world._dispatcher.transact(
        lambda sql: sql(f"SELECT id FROM fsm_set_aside {among} ORDER BY id", *values)
    )
    return [number for (number,) in rows]


def _paused_in(visits: list[Saved]) -> Iterator[Saved]:
    for frame in (frame for visit in visits for frame in visit.get("frames", ())):
        yield from frame
        yield from _paused_in(frame)


def _task(sql: Transaction, actor: str, run: str, state: str, lease: int | None) -> Saved:
    """A run loses its row when its result is stored."""
    status = "finished" if lease is None else "running" if lease > sql.now else "waiting"
    until = _time(lease) if lease and status == "running" else None
    result = _place_of_result(sql, actor, run) if lease is None else None
    return {"state": state, "status": status, "lease": until, "result": result}


def _place_of_result(sql: Transaction, actor: str, run: str) -> str:
    for place in ("mail", "set_aside"):
        if sql(f"SELECT 1 FROM fsm_{place} WHERE actor = ? AND message LIKE ? LIMIT 1", actor, f'%"task":"{run}"%'):
            return place
    return "discarded"


def _message(text: str, plain: PlainJson) -> Saved:
    with suppress(SnapshotError), checking():
        saved = json.loads(text)
        return _content(saved, plain.begin(saved))
    return {"kind": "damaged", "event": None, "fields": {"text": text}, "sender": None, "once": None}


def _content(saved: Saved, plain: DurableDecoder) -> Saved:
    kind, event = kind_of_item(saved), event_of_item(saved, plain)
    if kind == "mail":
        name, fields = saved["name"], event if isinstance(event, dict) else {"value": event}
    else:
        name, fields = event.type, vars(event)
    return {"kind": kind, "event": name, "fields": fields, "sender": saved.get("from"), "once": saved.get("once")}


def _time(microseconds: int) -> str:
    return (EPOCH + timedelta(microseconds=min(microseconds, _LATEST))).isoformat()
