"""The statements behind a world's own calls: selecting, counting, purging, and what was set aside."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Final

from fsm_actors.durable.sql.database import Transaction
from fsm_actors.durable.sql.tables import ACTOR_VALUES, INDEXED_STATES, Row

PAGE: Final = 1000  # rows that one transaction of a long job takes on, so that other writers get their turn


def read_states(sql: Transaction, names: Iterable[str]) -> dict[str, Row]:
    """The rows without their saved machines."""
    statement = f"SELECT {ACTOR_VALUES} FROM fsm_actors WHERE name IN (SELECT name FROM ROWS(name text))"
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
    """Chart, states, and how many actors have those. As a rule it reads only the index."""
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
    """The next actors in the order of their names, without their saved machines."""
    found = sql(f"SELECT {ACTOR_VALUES} FROM fsm_actors WHERE name > ? ORDER BY name LIMIT ?", after, PAGE)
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
