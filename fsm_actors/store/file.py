"""The SQLite file of a recording. docs/formats.md describes it.

It is made whole under another name and then moved into place, and after that it only grows, one transaction at a
time. So whenever the process dies or the disk fills up, the file is either absent or good up to its last commit.
Every value is JSON packed with zlib, whose checksum finds damage that SQLite would pass on.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

from fsm_actors import limits
from fsm_actors.engine.decoding import checking, damaged, expect
from fsm_actors.errors import SnapshotError

StrPath: TypeAlias = str | os.PathLike[str]

APPLICATION: Final = 0x46534D41  # "FSMA"
VERSION: Final = 1
_MAGIC: Final = b"SQLite format 3\0"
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


class File:
    """An open recording. It may be used from any thread, by one at a time."""

    def __init__(self, path: StrPath, shown: str | None = None) -> None:
        self.name = shown or os.fspath(path)
        self.what = f"the recording {self.name}"
        with self._reading():
            # Not read-only, as the commit of a killed writer may have to be rolled back; SQLite falls back by itself.
            address = f"{Path(path).absolute().as_uri()}?mode=rw"
            self.db = sqlite3.connect(address, uri=True, timeout=30, isolation_level=None, check_same_thread=False)

    @classmethod
    def create(cls, path: StrPath, first: Commit, *, force: bool) -> File:
        name = os.fspath(path)
        if os.path.isdir(name) or (os.path.exists(name) and not os.path.isfile(name)):
            raise SnapshotError(f"{name} is not a regular file; give the path of a file to record to")
        if os.path.lexists(name) and not force:
            raise _exists(name)
        target = os.path.realpath(name)
        draft = f"{target}.{os.getpid()}.part"
        try:
            with _writing(name, None):
                open(draft, "wb").close()
                file = cls(draft, name)
                try:
                    settings = f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}"
                    no_journal = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
                    file.db.executescript(";".join([no_journal, settings, *_TABLES.values(), "PRAGMA synchronous = 2"]))
                    file._insert(first)
                finally:
                    file.close()
                if os.path.lexists(target) and not force:
                    raise _exists(name)
                with suppress(FileNotFoundError):  # SQLite would roll an earlier file's journal back into this one
                    os.remove(target + "-journal")
                os.replace(draft, target)
        finally:
            with suppress(OSError):
                os.remove(draft)
        return cls(target, name)

    @classmethod
    def open(cls, path: StrPath) -> File:
        """Raises `SnapshotError`, with one line, for all that is not a recording which this release can read."""
        name = os.fspath(path)
        if not os.path.isfile(name):
            cause = "is not a file" if os.path.exists(name) else "does not exist"
            raise SnapshotError(f"the recording {name} {cause}; check the path")
        try:
            with open(name, "rb") as stream:
                head = stream.read(100)
        except OSError as error:
            raise SnapshotError(f"the recording {name} cannot be read ({error.strerror}); check its rights") from None
        if head and len(head) < 100 and _MAGIC.startswith(head[:16]):
            raise damaged("it is cut short", f"the recording {name}")
        if not head.startswith(_MAGIC) or int.from_bytes(head[68:72]) != APPLICATION:
            cause = "is not a recording" if head else "is empty"
            raise SnapshotError(f"{name} {cause}; make one with `fsm-actors run SCENARIO --record FILE`")
        file = cls(name)
        try:
            file._check()
        except BaseException:
            file.close()
            raise
        return file

    def _check(self) -> None:
        with self._reading():
            self.db.execute("PRAGMA trusted_schema = OFF")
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
            if os.path.getsize(self.name) < pages * size:
                raise ValueError("it is cut short")

    def close(self) -> None:
        self.db.close()

    # Writing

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

    def end(self) -> tuple[int, int]:
        """The last part of the log, and its tick."""
        with self._reading():
            [(part, tick)] = self.db.execute("SELECT part, tick FROM log ORDER BY part DESC LIMIT 1").fetchall()
            return expect(part, int), expect(tick, int)

    def seek_points(self) -> list[tuple[int, int]]:
        """For each snapshot, the part of the log after which it was taken, and its tick."""
        with self._reading():
            rows = self.db.execute("SELECT part, tick FROM snapshots ORDER BY part").fetchall()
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


def _exists(name: str) -> SnapshotError:
    return SnapshotError(f"{name} exists already; choose another name, or overwrite it with --force (force=True)")


@contextmanager
def _writing(name: str, saved_tick: int | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.IntegrityError:
        raise SnapshotError(f"another run is writing to the recording {name}; resume from a copy of it") from None
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "check that the disk has room and that the folder can be written"
        if saved_tick is not None:
            advice = f"it is whole up to tick {saved_tick}, so {advice}, and resume it"
        raise SnapshotError(f"cannot write the recording {name} ({cause}); {advice}") from None
