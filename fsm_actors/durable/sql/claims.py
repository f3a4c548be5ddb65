"""Finding work and sharing it out among worlds: actors that are due, and tasks that no one runs.

A *claim* on an actor only keeps worlds from doing the same work twice, since a commit checks the revision in any case.
A *lease* on a task says that its world is alive. Every statement here goes by an index, so idle actors cost nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, NamedTuple

from fsm_actors.durable.sql.commits import CLAIM
from fsm_actors.durable.sql.database import LARGEST, Transaction
from fsm_actors.durable.sql.tables import Scope

_NOT_SKIPPED: Final = "name NOT IN (SELECT name FROM ROWS(name text))"
_DUE: Final = f"FROM fsm_actors WHERE chart = ? AND version <= ? AND {_NOT_SKIPPED} AND due <= ? AND claimed <= ?"
_FREE_TASKS: Final = f"""FROM fsm_tasks WHERE expires <= ? AND (
    SELECT 1 FROM fsm_actors WHERE name = fsm_tasks.actor
    AND chart IN (SELECT chart FROM ROWS(chart text)) AND version <= ? AND {_NOT_SKIPPED}) = 1"""


class Search(NamedTuple):
    scope: Scope
    now: int  # by the world's clock
    unloadable: list[tuple[str]]  # the actors to pass over


class Survey(NamedTuple):
    due_charts: list[str]  # those that have actors to claim
    next_due: int | None
    has_free_tasks: bool
    own_tasks: int


def survey(sql: Transaction, search: Search, ahead: int) -> Survey:
    """Looks, without writing, for what is due now or within `ahead`."""
    scope, now, unloadable = search
    times = {
        chart: due
        for chart in scope.charts
        for (due,) in sql(
            f"SELECT due {_DUE} ORDER BY due LIMIT 1", chart, scope.version, unloadable, now + ahead, sql.now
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
    scope, now, unloadable = search
    return not _has_tasks(sql, search, LARGEST) and not any(
        sql(f"SELECT 1 {_DUE} ORDER BY due LIMIT 1", chart, scope.version, unloadable, now, LARGEST)
        for chart in scope.charts
    )


def _has_tasks(sql: Transaction, search: Search, expired_by: int) -> bool:
    scope, _, unloadable = search
    charts = [(chart,) for chart in scope.charts]
    return bool(sql(f"SELECT 1 {_FREE_TASKS} LIMIT 1", expired_by, charts, scope.version, unloadable))


def find_newer_work(sql: Transaction, scope: Scope, due_by: int) -> tuple[str, int] | None:
    """Returns the name and the version of an actor that is too new for this world, and whose work is waiting."""
    for chart in scope.charts:
        statement = "SELECT name, version FROM fsm_actors WHERE chart = ? AND version > ? AND due <= ? ORDER BY due"
        for name, version in sql(f"{statement} LIMIT 1", chart, scope.version, due_by):
            return name, version
    found = sql(
        """SELECT actor, (SELECT version FROM fsm_actors WHERE name = fsm_tasks.actor) FROM fsm_tasks
        WHERE expires <= ? AND (SELECT 1 FROM fsm_actors WHERE name = fsm_tasks.actor
            AND chart IN (SELECT chart FROM ROWS(chart text)) AND version > ?) = 1 LIMIT 1""",
        *(sql.now, [(chart,) for chart in scope.charts], scope.version),
    )
    return next(iter(found), None)


def find_foreign_work(sql: Transaction, scope: Scope, due_by: int) -> tuple[str, str] | None:
    """Returns the name and the chart of an actor whose chart this world lacks, and whose timer or mail is waiting."""
    chart = ""
    while (chart := sql("SELECT min(chart) FROM fsm_actors WHERE chart > ?", chart)[0][0]) is not None:
        statement = "SELECT name FROM fsm_actors WHERE chart = ? AND due <= ? ORDER BY due LIMIT 1"
        if chart not in scope.charts and (found := sql(statement, chart, due_by)):
            return found[0][0], chart
    return None


def claim_actors(sql: Transaction, search: Search, charts: list[str], most: int) -> list[str]:
    scope, now, unloadable = search
    statement = f"""UPDATE fsm_actors SET claimed = ?, claimant = NULL
        WHERE name IN (SELECT name {_DUE} ORDER BY due LIMIT ? FOR UPDATE SKIP LOCKED) RETURNING name"""
    return [
        name
        for chart in charts
        for (name,) in sql(statement, sql.now + CLAIM, chart, scope.version, unloadable, now, sql.now, most)
    ]


def lease_tasks(sql: Transaction, search: Search, lease: int, most: int) -> None:
    scope, _, unloadable = search
    sql(
        f"""UPDATE fsm_tasks SET owner = ?, expires = ?
        WHERE id IN (SELECT id {_FREE_TASKS} LIMIT ? FOR UPDATE SKIP LOCKED)""",
        *(scope.world, sql.now + lease, sql.now, [(chart,) for chart in scope.charts], scope.version, unloadable, most),
    )


def renew_leases(sql: Transaction, world: str, lease: int) -> None:
    statement = """UPDATE fsm_tasks SET expires = ?
        WHERE id IN (SELECT id FROM fsm_tasks WHERE owner = ? FOR UPDATE SKIP LOCKED)"""
    sql(statement, sql.now + lease, world)


def leased_tasks(sql: Transaction, world: str) -> dict[str, str]:
    """Returns the actor of each task that `world` has leased, by the task's id."""
    return dict(sql("SELECT id, actor FROM fsm_tasks WHERE owner = ?", world))


def release(sql: Transaction, world: str, tasks: Iterable[str], actors: Iterable[str] = ()) -> None:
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
