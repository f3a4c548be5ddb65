"""A sweep's rows, and the file that holds them. The file is all that a resumed sweep needs.

Each row is appended as its run ends, and its last cell is the fingerprint of the scenario, which tells a whole
row from one that a crash cut short, and this sweep's from another's. The file is replaced in one step when a row
brings new columns, and at the end, to put the rows in the order of the grid.
"""

from __future__ import annotations

import csv
import io
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from fsm_actors.cluster.sweeps.grid import COUNT, INPUTS, OWN_COLUMNS, Grid
from fsm_actors.cluster.sweeps.inputs import digest_of
from fsm_actors.errors import UsageError, warn
from fsm_actors.tables.writing import DELIMITERS, cell, check_target, table_bytes, write_result

Row = dict[str, Any]
Key = tuple[str, ...]
_WORDS: Final = {"": None, "True": True, "False": False}


class Table:
    def __init__(self, grid: Grid, path: Path | None, force: bool) -> None:
        self.grid, self.path = grid, path
        self.file = path  # where the rows are: in another file while a program keeps `path` locked
        self.marked = False  # whether the file has the byte order mark that rows beyond ASCII need
        self.rows: dict[Key, Row] = {}
        self.outcomes: dict[str, None] = {}  # the columns of counts and measures
        self.has_inputs = False
        self.written: list[str] | None = None  # the columns of the file, once this sweep has written it
        if path is not None:
            check_target(path)
            if path.exists() and not force:
                for row in self._read(path):
                    self._take(row)

    @property
    def columns(self) -> list[str]:
        outcomes = sorted(self.outcomes, key=lambda name: (True, name) if name.startswith(COUNT) else (False, ""))
        inputs = [INPUTS] if self.has_inputs else []
        return [*self.grid.axes, "seed", *self.grid.run_columns, *outcomes, "error", *inputs, "scenario"]

    def key(self, row: Mapping[str, Any]) -> Key:
        """The same for a row and for what a CSV gives back of it."""
        return tuple("" if row[name] is None else str(cell(row[name])) for name in (*self.grid.axes, "seed"))

    def filled(self, row: Row, columns: list[str]) -> Row:
        """A state that a run does not know has no actors in it."""
        zero = None if row.get("error") else 0
        return {name: zero if row.get(name) is None and name.startswith(COUNT) else row.get(name) for name in columns}

    def _take(self, row: Row) -> None:
        self.rows[self.key(row)] = row
        fixed = {*self.grid.axes, *OWN_COLUMNS, INPUTS}
        self.has_inputs |= INPUTS in row
        self.outcomes.update(dict.fromkeys(name for name in row if name not in fixed))

    def add(self, row: Row) -> None:
        self._take(row)
        if self.file is None:
            return
        columns = self.columns
        line = table_bytes(self.file, columns, [self.filled(row, columns)], whole=False)
        if self.written == columns and (self.marked or line.isascii()):
            with suppress(PermissionError), open(self.file, "ab") as file:  # a spreadsheet may have opened it
                file.write(line)
                return
        self.write()

    def write(self, first: Iterable[Key] = ()) -> None:
        """Replaces the file. Rows of values or seeds that this sweep leaves out stay, after the `first`."""
        self.rows = {key: self.rows[key] for key in first if key in self.rows} | self.rows
        if self.path is not None:
            columns, spare = self.columns, None if self.file == self.path else self.file
            content = table_bytes(self.path, columns, (self.filled(row, columns) for row in self.rows.values()))
            self.file = write_result(self.path, content, spare)
            self.written, self.marked = columns, content.startswith(BOM_UTF8)
            if spare and self.file == self.path:
                warn(f"{self.path} can be written again and has all the rows, so {spare} is out of date")

    def _read(self, path: Path) -> list[Row]:
        advice = "choose another file, or overwrite it with --force"
        delimiter = DELIMITERS.get(path.suffix.lower())
        try:
            text = path.read_bytes().decode("utf-8-sig", errors="replace")
            rows = _from_csv(text, delimiter) if delimiter else _from_lines(text)
        except (ValueError, csv.Error, RecursionError):
            raise UsageError(f"{path} is not as a sweep writes it; {advice}") from None
        if rows and not text.endswith("\n") and rows[-1].get("scenario") != self.grid.fingerprint:
            rows.pop()
        if any(row.get("scenario") != self.grid.fingerprint or not row.keys() >= {*self.grid.axes} for row in rows):
            cause = "the scenario's files or the function, the end, or the names that are varied differ"
            raise UsageError(f"{path} holds the results of another sweep ({cause}); {advice}")
        noted = (row[INPUTS] for row in rows if isinstance(row.get(INPUTS), dict))
        for name, digest in dict.fromkeys((name, str(one)) for inputs in noted for name, one in inputs.items()):
            # A file that is not here may be one that only the machines of a cluster have.
            if digest_of(file := os.path.normpath(os.path.join(self.grid.folder, name))) not in (None, digest):
                raise UsageError(f"{path} holds the results of runs that read {file}, which has changed; {advice}")
        return rows


def _from_csv(text: str, delimiter: str) -> list[Row]:
    limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        lines = [line for line in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if any(line)]
    finally:
        csv.field_size_limit(limit)
    if lines and not {"seed", "scenario"} <= set(lines[0]):
        raise ValueError
    columns = [_unquoted(name) for name in lines[0]] if lines else []
    if len(lines) > 1 and len(lines[-1]) < len(columns):
        lines.pop()
    return [dict(zip(columns, map(_typed, line), strict=True)) for line in lines[1:]]


def _unquoted(text: str) -> str:
    return text[1:] if text[:1] == "'" and cell(text[1:]) == text else text


def _typed(text: str) -> Any:
    """The value that would be written as `text`."""
    if text in _WORDS:
        return _WORDS[text]
    try:
        value = json.loads(text)
    except ValueError:
        return _unquoted(text)
    return value if str(cell(value)) == text else text


def _from_lines(text: str) -> list[Row]:
    *lines, last = text.split("\n")
    try:
        rows = [json.loads(last)]
    except ValueError:
        if last.strip() and not lines:
            raise
        rows = []
    rows[:0] = [json.loads(line) for line in lines if line.strip()]
    if not all(isinstance(row, dict) and "seed" in row for row in rows):
        raise ValueError
    return rows
