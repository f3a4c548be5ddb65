"""The statements behind a world's own calls: selecting, counting, purging, and what was set aside."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Final

from fsm_actors.durable.sql.database import Transaction
from fsm_actors.durable.sql.tables import ACTOR_COLUMNS, Row

PAGE: Final = 1000  # rows that one transaction of a long job takes on, so that other writers get their turn


def read_states(sql: Transaction, names: Iterable[str]) -> dict[str, Row]:
    """The rows without their saved machines."""
    statement = f"SELECT {ACTOR_COLUMNS} FROM fsm_actors WHERE name IN (SELECT name FROM ROWS(name text))"
    return {values[0]: Row(*values) for values in sql.each(statement, [(name,) for name in names])}


def select(sql: Transaction, chart: str, wanted: Callable[[str], bool], living: bool) -> list[str]:
    """The names of the actors whose `states` are wanted. It leaps through the index from one value to the next."""
    kinds = sql(
        """WITH RECURSIVE kinds (states) AS (
            SELECT min(states) FROM fsm_actors WHERE chart = ?
            UNION ALL
            SELECT (SELECT min(states) FROM fsm_actors WHERE chart = ? AND states > kinds.states)
            FROM kinds WHERE states IS NOT NULL)
        SELECT states FROM kinds WHERE states IS NOT NULL""",
        *(chart, chart),
    )
    found = sql.each(
        f"""SELECT a.name FROM ROWS(states text) CROSS JOIN fsm_actors a
        WHERE a.chart = ? AND a.states = r.states {"AND a.ended IS NULL" if living else ""}""",
        [(states,) for (states,) in kinds if wanted(states)],
        chart,
    )
    return sorted(name for (name,) in found)


def count(sql: Transaction, chart: str | None) -> list[tuple[str, str, int]]:
    """Chart, states, and how many actors have those."""
    statement = "SELECT chart, states, count(*) FROM fsm_actors {} GROUP BY chart, states"
    return sql(statement.format("")) if chart is None else sql(statement.format("WHERE chart = ?"), chart)


def page_of_actors(sql: Transaction, after: str) -> list[Row]:
    """The next actors in the order of their names, without their saved machines."""
    found = sql(f"SELECT {ACTOR_COLUMNS} FROM fsm_actors WHERE name > ? ORDER BY name LIMIT ?", after, PAGE)
    return [Row(*values) for values in found]


def purge(sql: Transaction, before: int, version: int) -> tuple[int, bool]:
    """Returns how many actors it has dropped, and whether there may be more to drop."""
    names = sql(
        """DELETE FROM fsm_actors WHERE name IN (
            SELECT name FROM fsm_actors WHERE ended <= ? AND version <= ? LIMIT ? FOR UPDATE SKIP LOCKED)
        RETURNING name""",
        *(before, version, PAGE),
    )
    sql.each("DELETE FROM fsm_keys WHERE actor IN (SELECT name FROM ROWS(name text))", names)
    keys = sql(
        "SELECT actor, once FROM fsm_keys WHERE created <= ? AND reply IS NOT NULL LIMIT ? FOR UPDATE SKIP LOCKED",
        *(before, PAGE),
    )
    sql.each("DELETE FROM fsm_keys WHERE (actor, once) IN (SELECT * FROM ROWS(actor text, once text))", keys)
    return len(names), PAGE in (len(names), len(keys))


def list_set_aside(sql: Transaction, actor: str | None, after: int, limit: int) -> list[Any]:
    statement = "SELECT id, actor, created, error, letter FROM fsm_set_aside WHERE {} id > ? ORDER BY id LIMIT ?"
    if actor is None:
        return sql(statement.format(""), after, limit)
    return sql(statement.format("actor = ? AND"), actor, after, limit)


def take_set_aside(sql: Transaction, number: int) -> tuple[str, str] | None:
    """Removes an item, and returns its actor and its letter."""
    return next(iter(sql("DELETE FROM fsm_set_aside WHERE id = ? RETURNING actor, letter", number)), None)
