"""The right to write a recording, which one writer has at a time.

It is SQLite's write lock on an empty file beside the recording. That lock holds between processes and within one, on
every system, and it ends with its process, so the file that a crash leaves means nothing. The recording's own write
lock would not do: it is given up at each commit, and `force` replaces the file that it is on.
"""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress

from fsm_actors.errors import SnapshotError


class WriterLock:
    """Takes the lock of the recording `name`, or raises `SnapshotError` at once if another writer has it."""

    def __init__(self, name: str) -> None:
        self._path = os.path.realpath(name) + "-lock"
        self._db: sqlite3.Connection | None = None
        while self._db is None:
            before = identity(self._path)
            db = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
            try:
                db.executescript("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE")
                if before is not None and before == identity(self._path):  # else its last holder may have removed it
                    self._db = db
            except sqlite3.OperationalError as error:
                if is_busy(error):
                    raise taken(name) from None
                raise
            finally:
                if self._db is None:
                    db.close()

    def release(self) -> None:
        """The file goes while it is locked, lest it be the next writer's. Windows removes only one that no one has."""
        db, self._db = self._db, None
        if db is None:
            return
        if os.name == "nt":
            db.close()
        with suppress(OSError):
            if not os.path.getsize(self._path):  # one with content is not ours
                os.remove(self._path)
        db.close()


def identity(path: str) -> tuple[int, int] | None:
    """What tells a file from a later one of the same name; None if there is none."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def taken(name: str) -> SnapshotError:
    return SnapshotError(f"another run is writing to the recording {name}; end that run first, or choose another file")
