"""Finding work and sharing it out among worlds: actors that are due, and tasks that no one runs.

A *claim* on an actor only keeps worlds from doing the same work twice, since a commit checks the revision in any case.
A *lease* on a task says that its world is alive. Every statement here goes by an index, so idle actors cost nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, NamedTuple

from fsm_actors.durable.sql.commits import CLAIM
from fsm_actors.durable.sql.database import Transaction
from fsm_actors.durable.sql.tables import ACTOR_VALUES, Key, Mail, Row, Scope

MAIL_AT_ONCE: Final = 100  # for one actor

_NO_MISFIT: Final = "name NOT IN (SELECT name FROM ROWS(name text))"
_DUE: Final = f"FROM fsm_actors WHERE chart = ? AND version <= ? AND {_NO_MISFIT} AND due <= ? AND claimed <= ?"
_FREE_TASKS: Final = f"""FROM fsm_tasks WHERE expires <= ? AND (
    SELECT 1 FROM fsm_actors WHERE name = fsm_tasks.actor
    AND chart IN (SELECT chart FROM ROWS(chart text)) AND version <= ? AND {_NO_MISFIT}) = 1"""
_FOR_EVER: Final = 2**63 - 1


class Found(NamedTuple):
    """What the turns of some actors begin with. `now` is the database's time."""

    rows: dict[str, Row]
    mail: dict[str, list[Mail]]
    keys: dict[tuple[str, str], Key]
    now: int


class Search(NamedTuple):
    scope: Scope
    now: int  # by the world's clock
    misfits: list[tuple[str]]  # the actors to pass over


class Survey(NamedTuple):
    due_charts: list[str]  # those that have actors to claim
    next_due: int | None
    has_free_tasks: bool
    own_tasks: int


def read_actors(sql: Transaction, names: Iterable[str]) -> dict[str, Row]:
    statement = f"SELECT {ACTOR_VALUES}, saved FROM fsm_actors WHERE name IN (SELECT name FROM ROWS(name text))"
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
    for actor, number, time, letter in sql.each(sql.database.first_mail, due, MAIL_AT_ONCE):
        mail.setdefault(actor, []).append(Mail(time, number, letter))
    return Found(rows, mail, read_keys(sql, keys), sql.now)


def survey(sql: Transaction, search: Search, ahead: int) -> Survey:
    """Looks, without writing, for what is due now or within `ahead`."""
    scope, now, misfits = search
    times = {
        chart: due
        for chart in scope.charts
        for (due,) in sql(
            f"SELECT due {_DUE} ORDER BY due LIMIT 1", chart, scope.version, misfits, now + ahead, sql.now
        )
    }
    [(own_tasks,)] = sql("SELECT count(*) FROM fsm_tasks WHERE owner = ?", scope.world)
    return Survey(
        [chart for chart, due in times.items() if due <= now],
        min((due for due in times.values() if due > now), default=None),
        _has_tasks(sql, search, sql.now),
        own_tasks,
    )


def is_settled(sql: Transaction, search: Search) -> bool:
    """Whether nothing is due or running, whoever has claimed or leased it."""
    scope, now, misfits = search
    return not _has_tasks(sql, search, _FOR_EVER) and not any(
        sql(f"SELECT 1 {_DUE} ORDER BY due LIMIT 1", chart, scope.version, misfits, now, _FOR_EVER)
        for chart in scope.charts
    )


def _has_tasks(sql: Transaction, search: Search, expired_by: int) -> bool:
    scope, _, misfits = search
    charts = [(chart,) for chart in scope.charts]
    return bool(sql(f"SELECT 1 {_FREE_TASKS} LIMIT 1", expired_by, charts, scope.version, misfits))


def claim_actors(sql: Transaction, search: Search, charts: list[str], most: int) -> list[str]:
    scope, now, misfits = search
    statement = f"""UPDATE fsm_actors SET claimed = ?, claimant = NULL
        WHERE name IN (SELECT name {_DUE} ORDER BY due LIMIT ? FOR UPDATE SKIP LOCKED) RETURNING name"""
    return [
        name
        for chart in charts
        for (name,) in sql(statement, sql.now + CLAIM, chart, scope.version, misfits, now, sql.now, most)
    ]


def lease_tasks(sql: Transaction, search: Search, lease: int, most: int) -> None:
    scope, _, misfits = search
    sql(
        f"""UPDATE fsm_tasks SET owner = ?, expires = ?
        WHERE id IN (SELECT id {_FREE_TASKS} LIMIT ? FOR UPDATE SKIP LOCKED)""",
        *(scope.world, sql.now + lease, sql.now, [(chart,) for chart in scope.charts], scope.version, misfits, most),
    )


def renew_leases(sql: Transaction, world: str, lease: int) -> None:
    statement = """UPDATE fsm_tasks SET expires = ?
        WHERE id IN (SELECT id FROM fsm_tasks WHERE owner = ? FOR UPDATE SKIP LOCKED)"""
    sql(statement, sql.now + lease, world)


def leased_tasks(sql: Transaction, world: str) -> dict[str, str]:
    """The actor of each, by its id."""
    return dict(sql("SELECT id, actor FROM fsm_tasks WHERE owner = ?", world))


def hand_on(sql: Transaction, world: str, tasks: Iterable[str], actors: Iterable[str] = ()) -> None:
    """Gives up leases and claims, so that other worlds need not wait for them to run out."""
    sql.each(
        """UPDATE fsm_tasks SET owner = NULL, expires = 0 WHERE id IN (SELECT id FROM fsm_tasks
            WHERE id IN (SELECT id FROM ROWS(id text)) AND owner = ? FOR UPDATE SKIP LOCKED)""",
        [(task,) for task in tasks],
        world,
    )
    sql.each(
        """UPDATE fsm_actors SET claimed = 0 WHERE name IN (SELECT name FROM fsm_actors
            WHERE name IN (SELECT name FROM ROWS(name text)) AND claimant IS NULL FOR UPDATE SKIP LOCKED)""",
        [(name,) for name in actors],
    )
    if sql.database.announce:
        sql(sql.database.announce)
