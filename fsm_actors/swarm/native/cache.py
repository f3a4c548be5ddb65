"""Machine code on disk, in a folder that only this user can write to.

The cache only saves time. Whatever is wrong with the folder or a file, the code is compiled again. A file is put in
place whole, so processes can share the folder, and it begins with a hash, so a damaged one is never run.
"""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final

from fsm_actors import limits

_SUFFIX: Final = ".kernel"
_HASH_BYTES: Final = 32


def folder() -> Path:
    if chosen := os.environ.get("FSM_ACTORS_CACHE"):
        return Path(chosen).expanduser() / "kernels"
    given = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return (Path(given) if os.path.isabs(given) else Path.home() / usual) / "fsm_actors" / "kernels"


def _is_private(status: os.stat_result) -> bool:
    """On Windows it is the user's own folder that keeps others out."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _sealed(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest() + code


def read(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # the latter if the user has no home
        path = folder() / (name + _SUFFIX)
        if _is_private(path.parent.stat()) and path.is_file():
            with path.open("rb") as file:
                content = file.read() if _is_private(os.fstat(file.fileno())) else b""
            if content == _sealed(name, code := content[_HASH_BYTES:]):
                return code
    return None


def write(name: str, code: bytes) -> None:
    with suppress(OSError, RuntimeError):
        (place := folder()).mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(place.stat()):
            return
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", place)
        try:
            with open(handle, "wb") as file:
                file.write(_sealed(name, code))
            os.replace(draft, place / (name + _SUFFIX))
        finally:
            Path(draft).unlink(missing_ok=True)
        if len(files := list(place.glob("*" + _SUFFIX))) > limits.CACHED_KERNELS:
            for old in sorted(files, key=os.path.getmtime)[: len(files) - limits.CACHED_KERNELS * 3 // 4]:
                old.unlink(missing_ok=True)
