"""Replacing a file so that a crash or a power cut leaves the old content or the new, and never a part of either."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from fsm_actors.errors import UsageError

# On Windows a virus scanner or an indexer holds a new file for a moment, and it cannot be renamed meanwhile.
_PAUSES: Final = (0.02, 0.1, 0.4) if sys.platform == "win32" else ()


def check_writable(path: Path) -> None:
    """Raises `UsageError` if `path` is read-only, or if a program keeps others from writing it, as Excel does."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written; choose another place")
    if path.is_file():
        try:
            open(path, "ab").close()  # on Windows `os.access` sees neither locks nor access rights
        except PermissionError:
            advice = "if another program has it open, close it there, or else choose another name"
            raise UsageError(f"{path} cannot be written; {advice}") from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives an empty draft to write and close. If the block succeeds, the draft takes the place of `path`.

    A symbolic link is followed, and permissions are kept. What cannot be replaced is written in place: a device,
    a pipe, or a file in a folder that takes no new one.
    """
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(target.parent, os.W_OK)):
        yield Path(path)
        return
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        with suppress(OSError):  # there is no file yet, or the file system has no permissions
            draft.chmod(target.stat().st_mode | 0o600)
        yield draft
        _sync(draft, os.O_RDWR)
        _move(draft, target)
        with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one
            _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        if error.filename in (draft, str(draft)):  # the user knows nothing of the draft
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _move(draft: Path, target: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    try:
        return os.replace(draft, target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    shutil.copyfile(draft, target)  # it is a mount point, as a single file that is given to a container is
    return _sync(target, os.O_RDWR)
