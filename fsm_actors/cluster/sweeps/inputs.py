"""The chart and table files that a run's own code reads, so that a sweep does not go on from rows that they outdate.

Only running the code tells which they are, and it may read them with any library. So a worker listens to Python's
audit event for opening a file. An audit hook cannot be removed, and this one does nothing outside a run.
"""

from __future__ import annotations

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Final

_CHARTS: Final = (".yaml", ".yml", ".json", ".toml", ".scxml", ".xml")
_TABLES: Final = (".csv", ".tsv", ".txt", ".jsonl", ".xlsx", ".xls", ".ods", ".parquet", ".npy", ".npz", ".gz")
_LIBRARIES: Final = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_opened: Final[ContextVar[dict[str, str | None] | None]] = ContextVar("opened", default=None)


def digest_of(path: str) -> str | None:
    """None for what is no readable file on this machine."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    except (OSError, ValueError):
        pass
    return None


@contextmanager
def noting_inputs() -> Iterator[dict[str, str]]:
    """After the block, the result has the digest of each file that was read and not written, by its whole path."""
    _listen()
    opened: dict[str, str | None] = {}
    inputs: dict[str, str] = {}
    token = _opened.set(opened)
    try:
        yield inputs
    finally:
        _opened.reset(token)
        inputs.update({path: digest for path, digest in opened.items() if digest})


@cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := _opened.get()) is None or isinstance(arguments[0], int):
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if not path.lower().endswith(_CHARTS + _TABLES) or path.startswith(_LIBRARIES):
        return
    if arguments[2] & (os.O_WRONLY | os.O_RDWR):
        opened[path] = None
    elif path not in opened:
        opened[path] = None  # taking the digest opens the file too
        opened[path] = digest_of(path)
