"""A durable world's database in one SQLite file, with a write-ahead log that is synced at every commit."""

from __future__ import annotations

import os
import random
import re
import sqlite3
import time
from contextlib import suppress
from typing import Any, Final
from urllib.parse import quote

from fsm_actors.durable.sql.database import Database, Gate, Trouble
from fsm_actors.errors import UsageError

_OLDEST: Final = (3, 35)  # the first with RETURNING
_PATIENCE: Final = 1.0  # seconds for which one transaction waits for the lock
_LOG_BYTES: Final = 4 * 1024 * 1024
_NOT_COMMITTED: Final = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR_WRITE")
_jitter: Final = random.Random()  # of its own, so that a program's seeded stream is left alone


class Sqlite(Database):
    errors = sqlite3.Error
    name_type = "text"
    serial_type = "integer PRIMARY KEY AUTOINCREMENT"
    has_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    first_mail = """
        SELECT m.actor, m.id, m.due, m.message FROM ROWS(name text, horizon bigint) CROSS JOIN fsm_mail m
        WHERE m.id IN (SELECT id FROM fsm_mail WHERE actor = r.name AND due <= r.horizon ORDER BY due, id LIMIT ?)"""

    def __init__(self, path: str, prefix: str, create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise UsageError(f"a durable world needs SQLite 3.35 or later, and Python has {sqlite3.sqlite_version}")
        if not (create or os.path.isfile(path)):
            shown = "of that name" if "@" in path else path  # a URL that has lost its beginning may hold a password
            raise UsageError(f"there is no file {shown}; give an SQLite file, or a URL that begins with postgresql://")
        super().__init__(prefix)
        self._create = create
        self.label = self._path = os.path.realpath(path)

    def now(self) -> int:
        return time.time_ns() // 1000

    def connect(self) -> sqlite3.Connection:
        """Unless it may create, the file may be the wrong one, so its journal is left as it is."""
        name = self._path if self._create else f"file:{quote(os.fsencode(self._path))}?mode=rw"
        connection = sqlite3.connect(
            name, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=not self._create
        )
        try:
            if self._create and connection.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                raise Trouble("it cannot have a write-ahead log; keep the file on a local disk")
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 0;"
                f"PRAGMA journal_size_limit = {_LOG_BYTES}; PRAGMA busy_timeout = 0"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, connection: Any, gate: Gate | None) -> int:
        """SQLite's own waits grow to 100 ms, and miss the short gaps that a busy writer leaves. These stay short."""
        end = time.monotonic() + _PATIENCE
        while True:
            try:
                connection.execute("BEGIN" if gate is None else "BEGIN IMMEDIATE")
                return self.now()
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > end or (gate is not None and gate.withdrawn):
                    raise
            time.sleep(_jitter.uniform(0.0002, 0.002))

    def after_commit(self, connection: Any) -> None:
        """Folds a long log into the file.

        Before SQLite 3.51.3, a checkpoint that races a write can corrupt the file. So automatic ones are off, and one
        connection holds the write lock while another makes the checkpoint.
        """
        with suppress(OSError, sqlite3.Error, Trouble):
            if os.path.getsize(self._path + "-wal") <= _LOG_BYTES:
                return
            other = self.take_connection()
            try:
                connection.execute("BEGIN IMMEDIATE")
                other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            finally:
                self.give_back(other)
                connection.rollback()

    def trouble(self, error: Exception, committing: bool) -> Trouble:
        name = getattr(error, "sqlite_errorname", "")
        return Trouble(
            str(error), transient=_is_busy(error), uncertain=committing and not name.startswith(_NOT_COMMITTED)
        )

    def cell(self, place: int, kind: str) -> str:
        return f"json_extract(value, '$[{place}]')"

    def elements(self) -> str:
        return "json_each(?)"

    def in_dialect(self, statement: str) -> str:
        return re.sub(r"FOR UPDATE( SKIP LOCKED)?", "", statement)


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL"))
