"""Tables of results as CSV or JSON lines. In a CSV, text that a spreadsheet would run as a formula stays text."""

from __future__ import annotations

import csv
import io
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Final

from fsm_actors.errors import UsageError, suggest, warn
from fsm_actors.files import check_writable, replacing

SUFFIXES: Final = (".csv", ".tsv", ".jsonl", ".ndjson")
DELIMITERS: Final = {".csv": ",", ".tsv": "\t"}
_FORMULA: Final = tuple("=+-@＝＋－＠")


def cell(value: Any) -> Any:
    """A plain JSON value for `csv.writer`. Text that starts like a formula gets the leading `'` of spreadsheets."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value


def check_target(path: Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    """Raises `UsageError` now, and not after a long run, if `path` cannot take the results."""
    if (suffix := path.suffix.lower()) not in suffixes:
        raise UsageError(f"{path}: the ending {suffix!r} does not tell the format{suggest(suffix, suffixes)}")
    if not path.parent.is_dir():
        raise UsageError(f"{path}: there is no folder {path.parent}; make it first")
    check_writable(path)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Path:
    """Writes in the format that the ending of `path` tells. Returns the file, as `write_result` does."""
    return write_result(path, table_bytes(path, columns, rows))


def table_bytes(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], *, whole: bool = True) -> bytes:
    """The content of a table; unless it is `whole`, only rows to append. What a row lacks is empty, or null."""
    buffer = io.BytesIO()
    text = io.TextIOWrapper(buffer, encoding="utf-8", errors="backslashreplace", newline="")
    if delimiter := DELIMITERS.get(path.suffix.lower()):
        writer = csv.writer(text, delimiter=delimiter)
        if whole:
            writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    else:
        text.writelines(f"{json.dumps({column: row.get(column) for column in columns})}\n" for row in rows)
    text.flush()
    content = buffer.getvalue()
    # Excel takes a CSV for UTF-8 only if it has this mark. Other readers may trip over it, so ASCII goes without.
    return BOM_UTF8 + content if whole and not content.isascii() else content


def write_result(path: Path, content: bytes, spare: Path | None = None) -> Path:
    """Replaces `path`, and returns it. Results took long to make, so if it is locked they go to another file.

    That is `spare` if an earlier call has returned it, or else a new one beside `path`, which a warning names.
    """
    for target in filter(None, (path, spare)):
        with suppress(PermissionError):
            return _write(target, content)
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    spare = _write(next(name for name in names if not os.path.lexists(name)), content)
    warn(f"{path} cannot be replaced, perhaps because another program has it open, so the results go to {spare}")
    return spare


def _write(path: Path, content: bytes) -> Path:
    with replacing(path) as draft:
        draft.write_bytes(content)
    return path
