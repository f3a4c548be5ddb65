"""The statements that read actors, their mail and their keys, and those behind `purge` and `set_aside`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any, Final, NamedTuple

from fsm_actors.durable.sql.database import LARGEST, Transaction
from fsm_actors.durable.sql.tables import ACTOR_VALUES, INDEXED_STATES, Key, Mail, Row, Scope

MAIL_AT_ONCE: Final = 100  # the most messages that are read for one turn of an actor
PAGE: Final = 1000  # rows that one transaction of a long job takes on, so that other writers get their turn


class Found(NamedTuple):
    """What the turns of some actors begin with. `now` is the database's time."""

    rows: dict[str, Row]
    mail: dict[str, list[Mail]]
    keys: dict[tuple[str, str], Key]
    now: int


def read_actors(sql: Transaction, names: Iterable[str]) -> dict[str, Row]:
    return _read_rows(sql, names, f"{ACTOR_VALUES}, saved")


def _read_rows(sql: Transaction, names: Iterable[str], columns: str) -> dict[str, Row]:
    statement = f"SELECT {columns} FROM fsm_actors WHERE name IN (SELECT name FROM ROWS(name text))"
    return {values[0]: Row(*values) for values in sql.each(statement, [(name,) for name in names])}


def read_keys(sql: Transaction, keys: list[tuple[str, str]]) -> dict[tuple[str, str], Key]:
    found = sql.each(
        """SELECT k.actor, k.once, k.digest, k.used, k.reply FROM ROWS(actor text, once text) CROSS JOIN fsm_keys k
        WHERE k.actor = r.actor AND k.once = r.once""",
        keys,
    )
    return {(actor, once): Key(*rest) for actor, once, *rest in found}


def read_turns(sql: Transaction, names: Iterable[str], keys: list[tuple[str, str]], scope: Scope, now: int) -> Found:
    """`now` was read before this transaction began, so no mail that was acknowledged by then is missed."""
    rows = read_actors(sql, names)
    horizons = [(row, max(now, row.last_mail)) for row in rows.values() if scope.covers(row)]
    due = [(row.name, horizon) for row, horizon in horizons if row.due is not None and row.due <= horizon]
    mail: dict[str, list[Mail]] = {}
    for actor, number, time, message in sql.each(sql.database.first_mail, due, MAIL_AT_ONCE):
        mail.setdefault(actor, []).append(Mail(time, number, message))
    return Found(rows, mail, read_keys(sql, keys), sql.now)


def read_states(sql: Transaction, names: Iterable[str]) -> dict[str, Row]:
    """Returns the rows without their saved machines."""
    return _read_rows(sql, names, ACTOR_VALUES)


def chart_names(sql: Transaction) -> list[str]:
    """Returns the charts of the stored actors. It skips through the index from name to name."""
    rows = sql(
        """WITH RECURSIVE names (chart) AS (
            SELECT min(chart) FROM fsm_actors
            UNION ALL
            SELECT (SELECT min(chart) FROM fsm_actors WHERE chart > names.chart) FROM names WHERE chart IS NOT NULL)
        SELECT chart FROM names WHERE chart IS NOT NULL"""
    )
    return [name for (name,) in rows]


def select(sql: Transaction, chart: str, wanted: Callable[[str], bool], living: bool) -> list[str]:
    """Returns the names of the actors whose `states` are wanted. It skips through the index from value to value."""
    kinds = sql(
        """WITH RECURSIVE kinds (states) AS (
            SELECT min(states) FROM fsm_actors WHERE chart = ?
            UNION ALL
            SELECT (SELECT min(states) FROM fsm_actors WHERE chart = ? AND states > kinds.states)
            FROM kinds WHERE states IS NOT NULL)
        SELECT states FROM kinds WHERE states IS NOT NULL""",
        *(chart, chart),
    )
    names: list[str] = []
    among = "FROM fsm_actors WHERE chart = ? AND states = ?" + (" AND ended IS NULL" if living else "")
    for (states,) in kinds:
        if not _is_whole(states):
            names += [
                name for name, rest in sql(f"SELECT name, more_states {among}", chart, states) if wanted(states + rest)
            ]
        elif wanted(states):
            names += [name for (name,) in sql(f"SELECT name {among}", chart, states)]
    return sorted(names)


def count(sql: Transaction, chart: str | None) -> list[tuple[str, str, int]]:
    """Returns rows of a chart, its `states`, and how many actors have those. As a rule it reads only the index."""
    statement = "SELECT chart, states, count(*) FROM fsm_actors {} GROUP BY chart, states"
    found = sql(statement.format("")) if chart is None else sql(statement.format("WHERE chart = ?"), chart)
    return [one for one in found if _is_whole(one[1])] + sql.each(
        """SELECT a.chart, a.states || a.more_states, count(*) FROM ROWS(chart text, states text)
        CROSS JOIN fsm_actors a WHERE a.chart = r.chart AND a.states = r.states GROUP BY 1, 2""",
        [(chart, states) for chart, states, _ in found if not _is_whole(states)],
    )


def _is_whole(states: str) -> bool:
    return len(states) < INDEXED_STATES


def page_of_actors(sql: Transaction, after: str) -> list[Row]:
    """Returns the next actors in the order of their names, without their saved machines."""
    found = sql(f"SELECT {ACTOR_VALUES} FROM fsm_actors WHERE name > ? ORDER BY name LIMIT ?", after, PAGE)
    return [Row(*values) for values in found]


def purge_actors(sql: Transaction, before: int, version: int) -> int:
    """Deletes up to a page of ended actors with their keys, and returns how many.

    What was set aside for them is kept, and marked so that it cannot reach a later actor of the same name.
    """
    names = sql(
        """DELETE FROM fsm_actors WHERE name IN (
            SELECT name FROM fsm_actors WHERE ended <= ? AND version <= ? LIMIT ? FOR UPDATE SKIP LOCKED)
        RETURNING name""",
        *(before, version, PAGE),
    )
    sql.each("DELETE FROM fsm_keys WHERE actor IN (SELECT name FROM ROWS(name text))", names)
    items = sql.each("SELECT id, error FROM fsm_set_aside WHERE actor IN (SELECT name FROM ROWS(name text))", names)
    sql.each(
        "UPDATE fsm_set_aside SET error = r.error FROM ROWS(id bigint, error text) WHERE fsm_set_aside.id = r.id",
        [(number, json.dumps(json.loads(error) | {"purged": True})) for number, error in items],
    )
    return len(names)


def purge_keys(sql: Transaction, after: int, before: int, used_before: int) -> int | None:
    """Goes through a page of the keys created since `after`. Returns where the next page begins, if there is one.

    `used_before` is for the keys that prevent a repeat. The others only carried a reply: they are free again, or a
    world made them up for an `ask`, and then they have no digest.
    """
    last = max(before, used_before)
    among = "FROM fsm_keys WHERE created > ? AND created <= ?"
    ends = sql(f"SELECT created {among} ORDER BY created LIMIT 1 OFFSET ?", after, last, PAGE)
    keys = sql(
        f"""SELECT actor, once {among} AND reply IS NOT NULL
        AND (created <= ? OR (created <= ? AND (used = 0 OR digest = ''))) FOR UPDATE SKIP LOCKED""",
        *(after, ends[0][0] if ends else last, used_before, before),
    )
    sql.each("DELETE FROM fsm_keys WHERE (actor, once) IN (SELECT * FROM ROWS(actor text, once text))", keys)
    return ends[0][0] if ends else None


def list_set_aside(sql: Transaction, actor: str | None, after: int, limit: int) -> list[Any]:
    """Returns the id, the actor, the time, the error as one line, and the stored message of each item."""
    of_actor, values = ("", ()) if actor is None else ("actor = ? AND", (actor,))
    rows = sql(
        f"SELECT id, actor, created, error, message FROM fsm_set_aside WHERE {of_actor} id > ? ORDER BY id LIMIT ?",
        *(*values, min(after, LARGEST), min(limit, LARGEST)),
    )
    return [(*head, "{type}: {message}".format_map(json.loads(error)), text) for *head, error, text in rows]


def take_set_aside(sql: Transaction, number: int) -> tuple[str, str, bool] | None:
    """Removes an item, and returns its actor, its message, and whether that actor has been purged."""
    for actor, message, error in sql("DELETE FROM fsm_set_aside WHERE id = ? RETURNING actor, message, error", number):
        return actor, message, "purged" in json.loads(error)
    return None
