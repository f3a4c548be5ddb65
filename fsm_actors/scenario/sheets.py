"""Tables of results as CSV or JSON lines. In a CSV, text that a spreadsheet would run as a formula stays text."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from fsm_actors.errors import UsageError, suggest

SUFFIXES: Final = (".csv", ".tsv", ".jsonl", ".ndjson")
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
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written; choose another place")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes in the format that the ending of `path` tells. What a row lacks is empty, or null."""
    suffix = path.suffix.lower()
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix in (".csv", ".tsv"):
            writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
            writer.writerow(map(cell, columns))
            writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
        else:
            file.writelines(f"{json.dumps({column: row.get(column) for column in columns})}\n" for row in rows)
