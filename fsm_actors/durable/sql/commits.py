"""Writing the changes of many actors in one transaction.

Hooks run before the transaction begins, so no lock is ever held while a user's code runs. A change counts only if its
actor still has the revision that it was made from. The others in the batch are committed all the same.

Whoever changes an actor, its mail, its keys or its tasks first locks that actor's row. So an actor's mail is numbered
in the order of the commits, and `due` is always the earliest of its timers and its mail.
"""

from __future__ import annotations

import json
from collections.abc import Container
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from operator import attrgetter
from typing import Any, Final, NamedTuple

from fsm_actors.durable.sql.database import MICROSECONDS, Transaction
from fsm_actors.durable.sql.tables import ACTOR_COLUMNS, ACTOR_VALUES, INDEXED_STATES, Key, Row, Scope

CLAIM: Final = MICROSECONDS  # how long other worlds leave an actor alone that one of them is about to serve

_COLUMNS: Final = (*ACTOR_COLUMNS.split(", "), "saved")
_TEXTS: Final = ("name", "chart", "states", "layout", "claimant", "saved")  # the other columns hold numbers
_as_values: Final = attrgetter(*_COLUMNS)


class Outgoing(NamedTuple):
    """A message for the actor `to`. A delayed one has a `due` time, and a `ticket` by which it is cancelled."""

    to: str
    message: str
    due: int | None = None
    ticket: str | None = None


class Verdict(Enum):
    WRITTEN = auto()
    STALE = auto()  # the actor has changed since it was read
    LOCKED = auto()  # another world holds an actor that it needs
    UNKNOWN = auto()  # no actor has the name
    REPEATED = auto()  # its key has been used for this event, or its task has ended
    MISUSED = auto()  # its key has been used for another event


@dataclass(slots=True)
class Change:
    """All that must be committed together. It has a `row` if it comes from the actor's turn, and not from outside."""

    name: str
    row: Row | None = None  # what the actor is to be, with the revision that was read
    is_new: bool = False
    needs_actor: bool = True  # if not, its mail for an unknown name is set aside
    is_awaited: bool = False  # whether a caller waits for it, so that it must not lose the race again and again
    taken: list[int] = field(default_factory=list)  # the ids of the mail that is done with
    sent: list[Outgoing] = field(default_factory=list)
    cancelled: list[tuple[str, str]] = field(default_factory=list)  # receiver and ticket
    keys: dict[str, Key] = field(default_factory=dict)  # those that it is the first to use
    replies: dict[str, tuple[int, str]] = field(default_factory=dict)  # `used` and `reply`, for keys in use
    set_aside: list[tuple[str, str]] = field(default_factory=list)  # error and message
    started: list[str] = field(default_factory=list)  # the ids of tasks
    stopped: list[str] = field(default_factory=list)
    result_of: str | None = None  # the task whose result it sends, which counts only if that has not ended


class Terms(NamedTuple):
    """What a commit must know of its world."""

    scope: Scope
    now: int  # by the world's clock
    lease: int = 0
    task_room: int = 0  # how many more tasks it can run itself
    claims: bool = False  # whether it will serve the actors that this commit gives work to
    skips_locked: bool = False
    unloadable: Container[str] = ()


class Receipt(NamedTuple):
    verdicts: list[Verdict]
    claimed: list[str]  # the actors with work that is due, which the others leave to this world
    owned: set[str]  # the new tasks that this world is to run
    next_due: int | None  # the earliest time at which another of these actors has work
    undelivered: list[tuple[str, str]]  # receiver and message


def commit(sql: Transaction, changes: list[Change], terms: Terms) -> Receipt:
    return _Commit(sql, terms).write(changes)


def error_text(name: str, message: str) -> str:
    """Returns the column `error`. It is JSON, since a message can hold characters that a column cannot."""
    return json.dumps({"type": name, "message": message})


class _Commit:
    def __init__(self, sql: Transaction, terms: Terms) -> None:
        self.sql, self.terms, self.scope = sql, terms, terms.scope
        self.stored: dict[str, tuple[Any, ...]] = {}  # the rows as they were, but for `saved`, which is not read
        self.rows: dict[str, Row] = {}
        self.locked: set[str] = set()  # by another world
        self.keys: dict[tuple[str, str], str] = {}  # the digests of those that are used
        self.tasks: set[str] = set()
        self.touched: dict[str, Row] = {}
        self.reserved: list[Row] = []
        self.new: set[str] = set()
        self.mailed: set[str] = set()
        self.undelivered: list[tuple[str, str]] = []
        self.leaves_work = False  # for other worlds

    def write(self, changes: list[Change]) -> Receipt:
        self._lock(changes)
        verdicts = list(map(self._judge, changes))
        accepted = [change for change, verdict in zip(changes, verdicts, strict=True) if verdict is Verdict.WRITTEN]
        self._write_mail(accepted)
        self._write_keys(accepted)
        self._write_set_aside(accepted)
        owned = self._write_tasks(accepted)
        claimed, next_due = self._write_actors()
        if self.leaves_work and self.sql.database.announce:
            self.sql(self.sql.database.announce)
        return Receipt(verdicts, claimed, owned, next_due, self.undelivered)

    def _lock(self, changes: list[Change]) -> None:
        """Locks the actors in the order of their names, so that two commits never deadlock."""
        sql, names = self.sql, {name for change in changes for name in _names_in(change)}
        among = "FROM fsm_actors WHERE name IN (SELECT name FROM ROWS(name text))"
        lock = "FOR UPDATE SKIP LOCKED" if self.terms.skips_locked else "FOR UPDATE"
        found = sql.each(f"SELECT {ACTOR_VALUES} {among} ORDER BY name {lock}", [(name,) for name in names])
        self.stored = {values[0]: (*values, None) for values in found}
        self.rows = {values[0]: Row(*values) for values in found}
        if self.terms.skips_locked:
            missing = [(name,) for name in names - self.rows.keys()]
            self.locked = {name for (name,) in sql.each(f"SELECT name {among}", missing)}
        used = sql.each(
            """SELECT k.actor, k.once, k.digest FROM ROWS(actor text, once text) CROSS JOIN fsm_keys k
            WHERE k.actor = r.actor AND k.once = r.once AND k.used = 1""",
            [(change.name, once) for change in changes for once in change.keys],
        )
        self.keys = {(actor, once): digest for actor, once, digest in used}
        ending = [(change.result_of,) for change in changes if change.result_of]
        running = sql.each("SELECT id FROM fsm_tasks WHERE id IN (SELECT id FROM ROWS(id text))", ending)
        self.tasks = {task for (task,) in running}

    def _judge(self, change: Change) -> Verdict:
        name, wanted, row = change.name, change.row, self.rows.get(change.name)
        if self.locked and not self.locked.isdisjoint(_names_in(change)):
            return Verdict.LOCKED
        if change.is_new:
            if row is not None:
                return Verdict.STALE
        elif row is None:
            return Verdict.STALE if wanted else Verdict.UNKNOWN if change.needs_actor else Verdict.WRITTEN
        elif wanted is not None:
            if row.is_reserved(self.scope.world, self.sql.now):
                return Verdict.LOCKED
            if row.revision != wanted.revision or not self.scope.covers(row):
                if change.is_awaited and self.scope.covers(row):
                    self.reserved.append(row)
                return Verdict.STALE
        for once, key in change.keys.items():
            if (digest := self.keys.get((name, once))) is not None:
                return Verdict.STALE if wanted else Verdict.REPEATED if digest == key.digest else Verdict.MISUSED
        if change.result_of and change.result_of not in self.tasks:
            return Verdict.REPEATED
        self.keys.update({(name, once): key.digest for once, key in change.keys.items()})
        if wanted is not None:
            wanted.revision += 1
            if row is None:
                self.new.add(name)
            else:
                wanted.last_mail, wanted.due = row.last_mail, row.due
            self.rows[name] = self.touched[name] = wanted
        return Verdict.WRITTEN

    def _write_mail(self, changes: list[Change]) -> None:
        sql, messages = self.sql, []
        sql.each(
            "DELETE FROM fsm_mail WHERE id IN (SELECT id FROM ROWS(id bigint))",
            [(number,) for change in changes for number in change.taken],
        )
        left = sql.each(
            """DELETE FROM fsm_mail WHERE actor IN (SELECT name FROM ROWS(name text))
            RETURNING due, id, actor, ticket, message""",
            [(row.name,) for row in self.touched.values() if row.ended is not None and row.due is not None],
        )
        cancelled = [one for change in changes for one in change.cancelled]
        tickets = {ticket for _, ticket in cancelled}
        for _, _, actor, ticket, message in sorted(left):
            if ticket not in tickets:
                self._give_up(actor, message, ticket)
        sent = [one for change in changes for one in change.sent]
        for to, message, due, ticket in sorted(sent, key=lambda one: one.due or 0):
            if ticket in tickets:
                continue
            if (row := self.rows.get(to)) is None or row.ended is not None:
                self._give_up(to, message, ticket)
                continue
            if due is None:  # clocks may differ or go back, and mail must keep its order all the same
                due = row.last_mail = max(row.last_mail, self.terms.now)
            due = max(due, row.last_mail)  # nor may an overdue message overtake what was sent before it
            if row.chart in self.scope.charts:  # older code might not know this event
                row.version = max(row.version, self.scope.version)
            messages.append((to, due, ticket, message))
            self.touched[to] = row
            self.mailed.add(to)
        sql.each(
            """INSERT INTO fsm_mail (actor, due, ticket, message)
            SELECT * FROM ROWS(actor text, due bigint, ticket text, message text)""",
            messages,
        )
        sql.each("DELETE FROM fsm_mail WHERE ticket IN (SELECT ticket FROM ROWS(actor text, ticket text))", cancelled)
        self.touched.update({to: self.rows[to] for to, _ in cancelled if to in self.rows})

    def _give_up(self, to: str, message: str, ticket: str | None) -> None:
        """An actor's own timers and tasks end with it. Other mail that it cannot take is kept for an operator."""
        content = json.loads(message)
        if "name" in content and not (ticket and content.get("from") == to):
            self.undelivered.append((to, message))

    def _write_keys(self, changes: list[Change]) -> None:
        self.sql.each(
            """INSERT INTO fsm_keys (actor, once, digest, used, reply, created)
            SELECT * FROM ROWS(actor text, once text, digest text, used bigint, reply text, created bigint) WHERE true
            ON CONFLICT (actor, once) DO UPDATE
            SET digest = excluded.digest, used = excluded.used, reply = excluded.reply, created = excluded.created""",
            [(change.name, once, *key, self.terms.now) for change in changes for once, key in change.keys.items()],
        )
        replies = {(change.name, once): reply for change in changes for once, reply in change.replies.items()}
        for to, message in self.undelivered:
            if "once" in (content := json.loads(message)):
                replies[to, content["once"]] = int(not content.get("asked")), '{"ended":true}'
        self.sql.each(
            """UPDATE fsm_keys SET used = r.used, reply = r.reply
            FROM ROWS(actor text, once text, used bigint, reply text)
            WHERE fsm_keys.actor = r.actor AND fsm_keys.once = r.once""",
            [(*key, *reply) for key, reply in replies.items()],
        )

    def _write_set_aside(self, changes: list[Change]) -> None:
        items = [(change.name, self.terms.now, *item) for change in changes for item in change.set_aside]
        for to, message in self.undelivered:
            if to not in self.rows:
                items.append((to, self.terms.now, error_text("UnknownName", f"there is no actor {to!r}"), message))
            elif not json.loads(message).get("asked"):
                items.append((to, self.terms.now, error_text("ActorStopped", f"{to!r} has ended"), message))
        self.sql.each(
            """INSERT INTO fsm_set_aside (actor, created, error, message)
            SELECT * FROM ROWS(actor text, created bigint, error text, message text)""",
            items,
        )

    def _write_tasks(self, changes: list[Change]) -> set[str]:
        ended = [(task,) for change in changes for task in (*change.stopped, change.result_of) if task]
        self.sql.each("DELETE FROM fsm_tasks WHERE id IN (SELECT id FROM ROWS(id text))", ended)
        started = [(task, change.name) for change in changes for task in change.started]
        owned = {task for task, _ in started[: self.terms.task_room]}
        lease = self.scope.world, self.sql.now + self.terms.lease
        self.sql.each(
            "INSERT INTO fsm_tasks SELECT * FROM ROWS(id text, actor text, owner text, expires bigint)",
            [(task, actor, *(lease if task in owned else (None, 0))) for task, actor in started],
        )
        self.leaves_work |= len(owned) < len(started)
        return owned

    def _write_actors(self) -> tuple[list[str], int | None]:
        sql, now, rows = self.sql, self.terms.now, list(self.touched.values())
        first_mail = dict(
            sql.each(
                "SELECT r.name, (SELECT min(due) FROM fsm_mail WHERE actor = r.name) FROM ROWS(name text)",
                [(row.name,) for row in rows if row.due is not None or row.name in self.mailed],
            )
        )
        claimed, later = [], []
        for row in rows:
            row.due = row.timer
            if (first := first_mail.get(row.name)) is not None:
                first = min(first, now) if first <= row.last_mail else first  # only delayed mail waits for the clock
                row.due = first if row.due is None else min(row.due, first)
            if row.due is None or row.is_reserved(self.scope.world, sql.now):
                continue
            if row.due > now:
                later.append(row.due)
            elif self.terms.claims and self.scope.covers(row) and row.name not in self.terms.unloadable:
                row.claimed, row.claimant = sql.now + CLAIM, None
                claimed.append(row.name)
            else:
                self.leaves_work = True
        for row in self.reserved:
            row.claimed, row.claimant = sql.now + CLAIM, self.scope.world
            self.touched[row.name] = row
        self._store(list(self.touched.values()))
        return claimed, min(later, default=None)

    def _store(self, rows: list[Row]) -> None:
        """Only the columns that differ in some row are written, since SQLite rewrites the index of each that is set."""
        self.sql.each(_insertion(), [_as_values(row) for row in rows if row.name in self.new])
        wanted = [_as_values(row) for row in rows if row.name not in self.new]
        if wanted:
            stored = [self.stored[values[0]] for values in wanted]
            pairs = zip(_COLUMNS, zip(*wanted, strict=True), zip(*stored, strict=True), strict=True)
            changed = {column: new for column, new, old in pairs if new != old or column == "name"}
            if len(changed) > 1:
                self.sql(_update(tuple(changed)), list(zip(*changed.values(), strict=True)))


def _source(columns: tuple[str, ...]) -> tuple[dict[str, str], str]:
    """Returns the value to store in each column of the table, and the `ROWS` that the values come from."""
    values = {column: f"r.{column}" for column in columns}
    if "states" in values:
        values["states"] = f"substr(r.states, 1, {INDEXED_STATES})"
        values["more_states"] = f"substr(r.states, {INDEXED_STATES + 1})"
    typed = ", ".join(f"{column} {'text' if column in _TEXTS else 'bigint'}" for column in columns)
    return values, f"ROWS({typed})"


@cache
def _insertion() -> str:
    values, rows = _source(_COLUMNS)
    return f"INSERT INTO fsm_actors ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {rows}"


@cache
def _update(columns: tuple[str, ...]) -> str:
    values, rows = _source(columns)
    if "saved" in values:
        values["saved"] = "coalesce(r.saved, fsm_actors.saved)"
    settings = ", ".join(f"{column} = {value}" for column, value in values.items() if column != "name")
    return f"UPDATE fsm_actors SET {settings} FROM {rows} WHERE fsm_actors.name = r.name"


def _names_in(change: Change) -> list[str]:
    return [change.name, *(one.to for one in change.sent), *(to for to, _ in change.cancelled)]
