"""From a path to bytes, and from bytes to text, however an editor saved them."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from fsm_actors import limits
from fsm_actors.errors import ChartError, Where, suggest

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """What the file holds. Raises `ChartError` if it cannot be read or is too large."""
    where = Where(os.fspath(path))
    try:
        with open(path, "rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except FileNotFoundError:
        raise ChartError(f"there is no such file{_neighbour(Path(path))}", where) from None
    except (OSError, ValueError) as error:
        cause = "it is a folder" if os.path.isdir(path) else getattr(error, "strerror", None) or error
        raise ChartError(f"the file cannot be read ({cause}); check the path", where) from None
    check_size(content, where.file)
    return content


def check_size(content: bytes, file: str) -> None:
    if len(content) > limits.FILE_BYTES:
        raise ChartError(f"the file is larger than {limits.FILE_BYTES // 2**20} MiB; split it", Where(file))


def _neighbour(path: Path) -> str:
    try:
        names = sorted(os.listdir(path.parent))
    except OSError:
        names = []
    return suggest(path.name, names, "check the path")


def encoding_of(content: bytes, usual: str = "utf-8") -> str:
    """The encoding that a byte order mark, or the zeros of UTF-16, give away."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    if content.startswith(codecs.BOM_UTF8):
        return "utf-8"
    even, odd = content[0:200:2].count(0), content[1:200:2].count(0)
    if abs(even - odd) <= min(3, len(content) // 8):  # stray zeros, as fixed-width exports leave
        return usual
    return "utf-16-be" if even > odd else "utf-16-le"


def decode(content: bytes, file: str, usual: str = "utf-8") -> str:
    """The text of a file, with no byte order mark, and `\\n` at the end of each line."""
    encoding = encoding_of(content, usual)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        where = Where(file, content.count(b"\n", 0, error.start) + 1)
        byte = content[min(error.start, len(content) - 1)]
        raise ChartError(f"the byte 0x{byte:02x} is not {encoding.upper()}; save the file as UTF-8", where) from None
    except (LookupError, ValueError):
        raise ChartError(f"the encoding {encoding!r} is unknown; save the file as UTF-8", Where(file, 1)) from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
