"""The SQLite file of a recording. docs/formats.md describes it.

It is made whole under another name and then moved into place, and after that it only grows, one transaction at a
time. So whenever the process dies or the disk fills up, the file is either absent or good up to its last commit.
Every value is JSON packed with zlib, whose checksum finds damage that SQLite would pass on.

While it is written it has a write-ahead log, so that the writer never waits for a reader. Each commit is copied into
the file itself as soon as the readers allow, and closing ends the log, so a recording at rest is one file.

Only SQLite may open the file. On POSIX, closing any other descriptor of it drops all the locks of the process.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, Final, NamedTuple, TypeAlias

from fsm_actors import limits
from fsm_actors.errors import SnapshotError, warn
from fsm_actors.files import replacing
from fsm_actors.json_checks import expect
from fsm_actors.persist.decoding import checking, damaged
from fsm_actors.store.lock import WriterLock, identity, is_busy, taken

StrPath: TypeAlias = str | os.PathLike[str]

APPLICATION: Final = 0x46534D41  # "FSMA"
VERSION: Final = 1
_MAGIC: Final = b"SQLite format 3\0"
_HEADER_SIZE: Final = 100
_COMPANIONS: Final = ("-journal", "-wal", "-shm")
_NO_ROOM_FOR_A_LOG: Final = ("SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN")
_LOCK_WAIT: Final = 30_000  # milliseconds for which another program's write is waited out
_READER_WAIT: Final = 1000  # and a read, where a resume needs the file to itself for a moment
_TABLES: Final = {
    "about": "CREATE TABLE about (key TEXT PRIMARY KEY, content BLOB NOT NULL)",
    "charts": "CREATE TABLE charts (number INTEGER PRIMARY KEY, content BLOB NOT NULL)",
    "log": "CREATE TABLE log (part INTEGER PRIMARY KEY, tick INTEGER NOT NULL, content BLOB NOT NULL)",
    "snapshots": "CREATE TABLE snapshots (part INTEGER PRIMARY KEY, tick INTEGER NOT NULL, content BLOB NOT NULL)",
}
_compact: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False, allow_nan=False).encode


class Commit(NamedTuple):
    """One part of the log, which ends at `tick`, and all that must be in the file together with it."""

    part: int
    tick: int
    entries: list[Any]
    snapshot: Any
    charts: Mapping[int, Any]
    about: Mapping[str, Any]


def write_sources(sources: Mapping[str, bytes]) -> list[list[str]]:
    return [[path, b64encode(content).decode()] for path, content in sources.items()]


def read_sources(saved: Any) -> dict[str, bytes]:
    return {expect(path, str): b64decode(content, validate=True) for path, content in saved}


def uri_of(path: PurePath) -> str:
    """SQLite's URI for an absolute path. It refuses a host, so that of a Windows share goes into the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


class File:
    """An open recording. It may be used from any thread, by one at a time."""

    def __init__(self, path: StrPath, shown: str | None = None) -> None:
        self.name = shown or os.fspath(path)
        self.what = f"the recording {self.name}"
        self._path, self._identity = os.path.realpath(path), identity(os.fspath(path))
        self._uri = uri_of(Path(path).absolute())
        self._lock: WriterLock | None = None
        self._appending = False
        self.last_part = self.last_tick = 0  # the end of the log when it was opened, which a writer may have passed
        # Not read-only, as the commit of a killed writer may have to be rolled back; SQLite falls back by itself.
        with self._reading():
            self.db = self._connect("mode=rw")

    def _connect(self, options: str) -> sqlite3.Connection:
        address = f"{self._uri}?{options}"
        db = sqlite3.connect(
            address, timeout=_LOCK_WAIT / 1000, uri=True, isolation_level=None, check_same_thread=False
        )
        db.execute("PRAGMA trusted_schema = OFF")
        return db

    def _has(self, companion: str) -> bool:
        return os.path.exists(self._path + companion)

    @classmethod
    def create(cls, path: StrPath, first: Commit, *, force: bool) -> File:
        name = os.fspath(path)
        if os.path.isdir(name) or (os.path.exists(name) and not os.path.isfile(name)):
            raise SnapshotError(f"{name} is not a regular file; give the path of a file to record to")
        if os.path.lexists(name) and not force:
            raise _exists(name)
        target = os.path.realpath(name)
        with _writing(name, None), ExitStack() as undo:
            os.stat(os.path.dirname(target))  # SQLite would not say that it is the folder which is missing
            lock = WriterLock(name)
            undo.callback(lock.release)
            with replacing(name) as draft:
                with closing(cls(draft, name)) as file:
                    settings = f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}"
                    no_journal = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
                    file.db.executescript(";".join([no_journal, settings, *_TABLES.values()]))
                    file._insert(first)
                    file.start_appending()  # before any reader can be in the way
                if os.path.lexists(target) and not force:
                    raise _exists(name)
                for companion in _COMPANIONS:  # SQLite would take those of an earlier file for this one's
                    with suppress(FileNotFoundError):
                        os.remove(target + companion)
            file = cls(target, name)
            undo.callback(file.close)
            file.start_appending()
            file._lock = lock
            undo.pop_all()
        return file

    @classmethod
    def open(cls, path: StrPath, *, to_write: bool = False) -> File:
        """Raises `SnapshotError`, with one line, for all that is not a recording which this release can read.

        With `to_write` it keeps other writers out until it is closed.
        """
        name = os.fspath(path)
        if not os.path.isfile(name):
            cause = "is not a file" if os.path.exists(name) else "does not exist"
            raise SnapshotError(f"the recording {name} {cause}; check the path")
        if not os.access(name, os.R_OK):
            raise SnapshotError(f"the recording {name} cannot be read (Permission denied); check its rights")
        if os.path.getsize(name) < _HEADER_SIZE:  # no database is so short, so no one has a lock on it
            head = Path(name).read_bytes()
            if head and _MAGIC.startswith(head[:16]):
                raise damaged("it is cut short", f"the recording {name}")
            raise _no_recording(name, "is not a recording" if head else "is empty")
        with ExitStack() as undo:
            with _writing(name, None):
                lock = WriterLock(name) if to_write else None
            if lock is not None:
                undo.callback(lock.release)
            file = undo.enter_context(closing(cls(name)))
            file._check()
            file._lock = lock
            undo.pop_all()
        return file

    def _check(self) -> None:
        with self._reading():
            if self._application() != APPLICATION:
                raise _no_recording(self.name, "is not a recording")
            [(version,)] = self.db.execute("PRAGMA user_version")
            if version > VERSION:
                raise SnapshotError(
                    f"{self.what} has format version {version}, and this release reads up to {VERSION}; "
                    "upgrade fsm-actors"
                )
            found = dict(self.db.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL AND type != 'index'"))
            if found != _TABLES:  # a view or a trigger would be the file's own code
                raise ValueError("its tables are not those of a recording")
            [(pages,)], [(size,)] = self.db.execute("PRAGMA page_count"), self.db.execute("PRAGMA page_size")
            if not self._has_logged_pages() and os.path.getsize(self._path) < pages * size:
                raise ValueError("it is cut short")
            [(part, tick)] = self.db.execute("SELECT part, tick FROM log ORDER BY part DESC LIMIT 1").fetchall()
            self.last_part, self.last_tick = expect(part, int), expect(tick, int)

    def _application(self) -> Any:
        """The file's `application_id`, or None if it is no database."""
        try:
            return self.db.execute("PRAGMA application_id").fetchall()[0][0]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                return None
            if error.sqlite_errorname == "SQLITE_CORRUPT":  # its header counts more pages than there are
                raise ValueError("it is cut short") from None
            if error.sqlite_errorname not in _NO_ROOM_FOR_A_LOG or any(map(self._has, _COMPANIONS)):
                raise
        # It is marked as having a log, as a copy of a running recording is, and its folder cannot be written.
        self.db.close()
        self.db = self._connect("immutable=1")
        return self.db.execute("PRAGMA application_id").fetchall()[0][0]

    def _has_logged_pages(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.getsize(self._path + "-wal") > 0
        return False

    def close(self) -> None:
        try:
            whole = not (self._appending and self._lock) or self._end_log()
        finally:
            self._appending = False
            self.db.close()
            if self._lock is not None:
                self._lock.release()
        if not whole:
            warn(
                f"the end of {self.what} is in {self.name}-wal, as another program is still reading it; keep the two "
                "files together until that program has closed it, or until it has been replayed"
            )

    # Writing

    def start_appending(self) -> None:
        """Turns the write-ahead log on. In a file at rest, that is the one step which a reader can be in the way of."""
        with _writing(self.name, None):
            self.db.execute(f"PRAGMA busy_timeout = {_READER_WAIT}")
            try:
                self.db.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM about")  # which opens the log
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                    raise
                # The file system cannot map the log's index. Under an exclusive lock SQLite needs none to end the log.
                self.db.close()
                self.db = self._connect("mode=rw")
                self.db.executescript(
                    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL"
                )
                with suppress(OSError):
                    os.remove(self._path + "-shm")
            self.db.executescript(
                f"PRAGMA busy_timeout = {_LOCK_WAIT}; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 1;"
                "PRAGMA journal_size_limit = 4000000; SELECT count(*) FROM about"
            )
        self._appending = True

    def _end_log(self) -> bool:
        """Whether all commits are in the file itself. If a reader has it open, the last to close removes the log."""
        whole = True
        with suppress(sqlite3.Error):
            self.db.execute("PRAGMA busy_timeout = 100")  # for a short query to end
            self.db.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
            [(_, logged, copied)] = self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            whole = logged == copied
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA journal_mode = DELETE").fetchall()
            return True
        return whole

    def commit(self, commit: Commit, saved_tick: int) -> None:
        with _writing(self.name, saved_tick):
            self._insert(commit)

    def _insert(self, commit: Commit) -> None:
        rows: list[tuple[str, tuple[Any, ...]]] = [
            ("INSERT INTO log VALUES (?, ?, ?)", (commit.part, commit.tick, pack(commit.entries))),
            *(("INSERT INTO charts VALUES (?, ?)", (key, pack(one))) for key, one in commit.charts.items()),
            *(("REPLACE INTO about VALUES (?, ?)", (key, pack(one))) for key, one in commit.about.items()),
        ]
        if commit.snapshot is not None:
            rows.append(("INSERT INTO snapshots VALUES (?, ?, ?)", (commit.part, commit.tick, pack(commit.snapshot))))
        try:
            self.db.execute("BEGIN IMMEDIATE")
            for statement, values in rows:
                self.db.execute(statement, values)
            self.db.execute("COMMIT")
        finally:
            if self.db.in_transaction:
                self.db.rollback()

    # Reading

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if self._has("-wal") and identity(self._path) != self._identity:  # SQLite would read the new file's log
            raise SnapshotError(f"{self.what} has been replaced by a new run since it was opened; open it again")
        with checking(self.what):
            try:
                yield
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
                    advice = "check that no other program holds it, and that its folder can be written"
                    raise SnapshotError(f"{self.what} cannot be opened ({error}); {advice}") from None
                raise

    def _one(self, query: str, *values: Any) -> Any:
        with self._reading():
            rows = self.db.execute(query, values).fetchall()
            if not rows:
                raise ValueError("a part of it is missing")
            return unpack(rows[0][0])

    def about(self) -> dict[str, Any]:
        with self._reading():
            return {key: unpack(one) for key, one in self.db.execute("SELECT key, content FROM about").fetchall()}

    def charts(self) -> list[Any]:
        with self._reading():
            return [unpack(one) for (one,) in self.db.execute("SELECT content FROM charts ORDER BY number").fetchall()]

    def seek_points(self) -> list[tuple[int, int]]:
        """For each snapshot, the part of the log after which it was taken, and its tick."""
        with self._reading():
            query = "SELECT part, tick FROM snapshots WHERE part <= ? ORDER BY part"
            rows = self.db.execute(query, (self.last_part,)).fetchall()
            if not rows or rows[0][0] != 0:
                raise ValueError("its first snapshot is missing")
            return [(expect(part, int), expect(tick, int)) for part, tick in rows]

    def entries(self, part: int) -> Any:
        return self._one("SELECT content FROM log WHERE part = ?", part)

    def snapshot(self, part: int) -> Any:
        return self._one("SELECT content FROM snapshots WHERE part = ?", part)


def pack(value: Any) -> bytes:
    text = _compact(value).encode()
    if len(text) > limits.RECORDING_PART:
        raise SnapshotError(f"a part of the recording has over {limits.RECORDING_PART:,} bytes; mark data transient()")
    return zlib.compress(text, 1)


def unpack(content: bytes) -> Any:
    unpacker = zlib.decompressobj()
    text = unpacker.decompress(content, limits.RECORDING_PART + 1)
    if not unpacker.eof:
        raise ValueError("a part of it is cut short, or too large")
    return json.loads(text)


def _no_recording(name: str, cause: str) -> SnapshotError:
    return SnapshotError(f"{name} {cause}; make one with `fsm-actors run SCENARIO --record FILE`")


def _exists(name: str) -> SnapshotError:
    return SnapshotError(f"{name} exists already; choose another name, or overwrite it with --force (force=True)")


@contextmanager
def _writing(name: str, saved_tick: int | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.IntegrityError:
        raise taken(name) from None
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "check that the disk has room and that the folder can be written"
        if is_busy(error):
            advice = "end the transaction that another program has open on it"
        if saved_tick is not None:
            advice = f"it is whole up to tick {saved_tick}, so {advice}, and resume it"
        raise SnapshotError(f"cannot write the recording {name} ({cause}); {advice}") from None
