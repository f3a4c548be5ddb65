"""Transactions on either database, run in threads so that the event loop never waits.

Statements are written once, with three marks that each database spells out in its own way:

- `fsm_` begins the name of a table or an index, and gives way to the world's prefix.
- `ROWS(name text, due bigint)` is a table `r` of the rows in one parameter, which is given as a list. So a batch of
  any size costs one statement.
- `FOR UPDATE` and what follows it locks rows. SQLite drops it, since a writer there has the whole file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, Final, TypeVar

from fsm_actors.runtime.tasks.threads import Threads

T = TypeVar("T")

MICROSECONDS: Final = 1_000_000  # in a second; all times in the tables are counted in these
LARGEST: Final = 2**63 - 1  # the largest number that a column or a parameter can hold
_IDLE_CONNECTIONS: Final = 6
_as_parameter: Final = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Trouble(Exception):
    """A failed transaction. It is `transient` if waiting may help, and `uncertain` if it may have been committed."""

    def __init__(self, cause: str, *, transient: bool = False, uncertain: bool = False) -> None:
        super().__init__(cause)
        self.transient, self.uncertain = transient, uncertain
        self.is_unreachable = False  # whether no connection could be made to a server
        self.is_refused = False  # whether a server has turned the user, the password or the database's name down

    @property
    def needs_operator(self) -> bool:
        """Whether it is worth an alert, which mere contention is not."""
        return self.is_unreachable or not self.transient


class Gate:
    """Decides between a thread that is about to commit and a caller that gives up, so the caller knows which won."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._committing = self.withdrawn = False

    def withdraw(self) -> bool:
        """Returns whether the transaction is now sure never to be committed."""
        with self._lock:
            self.withdrawn = not self._committing
            return self.withdrawn

    def pass_through(self) -> None:
        with self._lock:
            if self.withdrawn:
                raise Trouble("the transaction took too long", transient=True)
            self._committing = True


class Transaction:
    """An open transaction. `now` is the database's time at its beginning."""

    def __init__(self, database: Database, connection: Any, now: int) -> None:
        self.database, self.now, self._connection = database, now, connection

    def __call__(self, statement: str, *parameters: Any) -> list[Any]:
        """Runs a statement and returns its rows."""
        bound = [_as_parameter(value) if type(value) is list else value for value in parameters]
        cursor = self._connection.execute(self.database.translate(statement), bound)
        return cursor.fetchall() if cursor.description else []

    def each(self, statement: str, rows: list[Any], *parameters: Any) -> list[Any]:
        """Runs a statement whose first parameter is its `ROWS`, unless there are no rows."""
        return self(statement, rows, *parameters) if rows else []


class Database:
    """A pool of connections. The subclasses fill in what differs."""

    label: str  # names it in messages, and never holds a password
    errors: type[Exception]
    name_type: str  # text that sorts by code point
    serial_type: str  # a primary key that is never used twice
    has_table: str
    first_mail: str  # for ROWS(name, horizon) and a limit: the oldest mail that is due for each of those actors
    exclusive: str | None = None  # keeps two worlds from making the tables at once
    announce: str | None = None  # tells the other worlds that there is work

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._threads = Threads()
        self._idle: list[Any] = []
        self._statements: dict[str, str] = {}
        self._closed = False

    async def run(self, work: Callable[[Transaction], T], gate: Gate | None = None) -> T:
        """Does `work` in one transaction, which may write if it has a `gate`. Raises `Trouble`."""
        return await self.in_thread(self._transact, work, gate)

    async def in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        result: T = await self._threads.run(function, arguments, {})
        return result

    async def close(self) -> None:
        self._closed = True
        try:
            await self.in_thread(self._close_idle)
        finally:
            self._threads.close()

    def translate(self, statement: str) -> str:
        if statement not in self._statements:
            text = self.in_dialect(re.sub(r"\bfsm_", self.prefix, statement))
            self._statements[statement] = re.sub(r"ROWS\((.*?)\)", self._rows, text, flags=re.DOTALL)
        return self._statements[statement]

    def _rows(self, found: re.Match[str]) -> str:
        columns = [column.split() for column in found[1].split(",")]
        values = ", ".join(f"{self.cell(place, kind)} AS {name}" for place, (name, kind) in enumerate(columns))
        return f"(SELECT {values} FROM {self.elements()}) AS r"

    def _transact(self, work: Callable[[Transaction], T], gate: Gate | None) -> T:
        connection, committing = None, False
        try:
            connection = self.take_connection()
            result = work(Transaction(self, connection, self.begin(connection, gate)))
            if gate is not None:
                gate.pass_through()
                committing = True
            connection.execute("COMMIT")
        except self.errors as error:
            trouble = self.trouble(error, committing)
        except BaseException:
            self._recover(connection)
            raise
        else:
            if gate is not None:
                self.after_commit(connection)
            self.give_back(connection)
            return result
        self._recover(connection)
        raise trouble  # out here it has no link to the driver's error, which may hold the password

    def take_connection(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self.connect()

    def give_back(self, connection: Any) -> None:
        self._idle.append(connection)
        if self._closed or len(self._idle) > _IDLE_CONNECTIONS:
            self._close_idle(0 if self._closed else _IDLE_CONNECTIONS)

    def _recover(self, connection: Any) -> None:
        if connection is None:
            return
        try:
            connection.rollback()
        except self.errors:  # what has broken this connection has most likely broken the others
            self._idle.append(connection)
            self._close_idle()
        else:
            self.give_back(connection)

    def _close_idle(self, keep: int = 0) -> None:
        while len(self._idle) > keep:
            with suppress(IndexError, self.errors):
                self._idle.pop().close()

    # What each database provides

    def now(self) -> int:
        """Returns the database's time, without a query."""
        raise NotImplementedError

    def connect(self) -> Any:
        raise NotImplementedError

    def begin(self, connection: Any, gate: Gate | None) -> int:
        """Begins a transaction, and returns the time. One that only reads sees a single moment throughout."""
        raise NotImplementedError

    def after_commit(self, connection: Any) -> None:
        """Housekeeping, which must not raise."""

    def trouble(self, error: Exception, committing: bool) -> Trouble:
        raise NotImplementedError

    def cell(self, place: int, kind: str) -> str:
        """Returns the SQL for one column of `ROWS`."""
        raise NotImplementedError

    def elements(self) -> str:
        """Returns the SQL for the rows of a JSON parameter, each as `value`."""
        raise NotImplementedError

    def in_dialect(self, statement: str) -> str:
        raise NotImplementedError

    async def listen(self, on_work: Callable[[], object]) -> None:
        """Calls `on_work` whenever another world announces work, if this database can tell."""
