"""The tables, and the records that stand for their rows. docs/durable.md describes each column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final, NamedTuple

from fsm_actors.durable.sql.database import Transaction
from fsm_actors.errors import SnapshotError

FORMAT: Final = 1

_TABLES: Final = """
CREATE TABLE fsm_format (version bigint NOT NULL);

CREATE TABLE fsm_actors (
    name {name} PRIMARY KEY, chart {name} NOT NULL, states {name} NOT NULL, more_states text NOT NULL,
    ended bigint,
    version bigint NOT NULL, layout text NOT NULL, revision bigint NOT NULL,
    timer bigint, due bigint, last_mail bigint NOT NULL, claimed bigint NOT NULL, claimant text,
    saved text NOT NULL);
CREATE INDEX fsm_actors_by_state ON fsm_actors (chart, states);
CREATE INDEX fsm_actors_by_due ON fsm_actors (chart, due) WHERE due IS NOT NULL;
CREATE INDEX fsm_actors_by_end ON fsm_actors (ended) WHERE ended IS NOT NULL;

CREATE TABLE fsm_mail (id {serial}, actor {name} NOT NULL, due bigint NOT NULL, ticket text, message text NOT NULL);
CREATE INDEX fsm_mail_in_order ON fsm_mail (actor, due, id);
CREATE INDEX fsm_mail_by_ticket ON fsm_mail (ticket) WHERE ticket IS NOT NULL;

CREATE TABLE fsm_tasks (id {name} PRIMARY KEY, actor {name} NOT NULL, owner text, expires bigint NOT NULL);
CREATE INDEX fsm_tasks_by_owner ON fsm_tasks (owner);
CREATE INDEX fsm_tasks_by_expiry ON fsm_tasks (expires);

CREATE TABLE fsm_keys (
    actor {name} NOT NULL, once {name} NOT NULL, digest text NOT NULL, used bigint NOT NULL, reply text,
    created bigint NOT NULL, PRIMARY KEY (actor, once));
CREATE INDEX fsm_keys_by_age ON fsm_keys (created);

CREATE TABLE fsm_set_aside (
    id {serial}, actor {name} NOT NULL, created bigint NOT NULL, error text NOT NULL, message text NOT NULL);
CREATE INDEX fsm_set_aside_by_actor ON fsm_set_aside (actor, id)
"""

ACTOR_COLUMNS: Final = "name, chart, states, ended, version, layout, revision, timer, due, last_mail, claimed, claimant"
ACTOR_VALUES: Final = ACTOR_COLUMNS.replace("states", "states || more_states")
INDEXED_STATES: Final = 1500  # characters; the rest go into `more_states`, as PostgreSQL bounds an entry of an index


@dataclass(slots=True)
class Row:
    """An actor as it is stored. `saved` is None where it has not been read."""

    name: str
    chart: str
    states: str
    ended: int | None
    version: int
    layout: str
    revision: int
    timer: int | None = None
    due: int | None = None
    last_mail: int = 0
    claimed: int = 0
    claimant: str | None = None
    saved: str | None = None

    def is_reserved(self, world: str, now: int) -> bool:
        """Whether a world other than this one has the next turn."""
        return self.claimant not in (None, world) and self.claimed > now


class Mail(NamedTuple):
    """A waiting message. These sort in the order in which an actor takes them."""

    due: int
    id: int
    message: str


class Key(NamedTuple):
    """A `once` key. If its event had no effect it is not `used`, and only carries the error to callers that wait."""

    digest: str
    used: int
    reply: str | None


class Scope(NamedTuple):
    """The actors that a world may run: those of its charts, up to its version. `world` is its own random id."""

    world: str
    charts: tuple[str, ...]
    version: int

    def covers(self, row: Row) -> bool:
        return row.chart in self.charts and row.version <= self.version


def exist(sql: Transaction) -> bool:
    """Whether the tables are there. Raises `SnapshotError` if they are in a format that this release does not know."""
    database = sql.database
    if not sql(database.has_table, database.prefix + "format"):
        return False
    found = [version for (version,) in sql("SELECT version FROM fsm_format")]
    if found != [FORMAT]:
        raise SnapshotError(
            f"the tables {database.prefix}* in {database.label} have the format version {found!s:.20}, and this "
            f"release reads [{FORMAT}]; upgrade fsm-actors, or give this world another `prefix`"
        )
    return True


def create(sql: Transaction) -> None:
    database = sql.database
    if database.exclusive:
        sql(database.exclusive)
    if not exist(sql):
        for statement in _TABLES.format(name=database.name_type, serial=database.serial_type).split(";"):
            sql(statement)
        sql("INSERT INTO fsm_format VALUES (?)", FORMAT)
