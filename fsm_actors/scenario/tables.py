"""Event tables: CSV as spreadsheets save it, and JSON lines.

The header of a CSV is the first line that has `at` and an action, and tells the separator. Lines above it are
titles. What could be read in two ways is a fault, never a guess.
"""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import islice
from sys import intern
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.errors import ChartError, DataError, Where, suggest
from fsm_actors.scenario.cues import cue_from, make_cue
from fsm_actors.scenario.model import ACTIONS, Cue

CSV_SUFFIXES: Final = (".csv", ".tsv", ".txt")
JSONL_SUFFIXES: Final = (".jsonl", ".ndjson")
_SEPARATORS: Final = ",;\t|"
_TITLE_LINES: Final = 100
_ERRORS: Final = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NAME?", "#NULL!", "#ERROR!", "#SPILL!")
_WORDS: Final = {"true": True, "false": False}
_INTEGER: Final = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,299})")
_FLOAT: Final = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_ONE_GROUP: Final = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_ADDRESS: Final = re.compile(r"[1-9][0-9]{0,2}(?:\.(?:1[0-9][0-9]|2[0-4][0-9]|25[0-5])){3}")  # of IPv4, like a number
_GROUPED: Final = re.compile(
    r"([-+]?[1-9][0-9]{0,2}([.,'’ \u00a0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,5})(?:(?!\2)[.,]([0-9]+))?"
)


def read_jsonl(text: str, file: str, reader: Reader) -> Iterator[Cue]:
    decode = json.JSONDecoder(object_pairs_hook=_unique).decode
    for number, line in enumerate(io.StringIO(text), 1):
        if not (line := line.strip()) or line.startswith(("#", "//", "```")):
            continue
        if line == "{" or line[0] == "[":
            raise ChartError("each line must be one event in {...}; name a JSON list .json", Where(file, number))
        try:
            given = _json(decode, line)
            if not isinstance(given, dict):
                raise DataError("each line must be one event in {...}; correct this one")
            yield cue_from(given, file, number)
        except DataError as error:
            reader.fault(Where(file, number), str(error))
        except ValueError as error:
            cause = getattr(error, "msg", error)
            reader.fault(Where(file, number), f"this line is not valid JSON ({cause}); write one event on each line")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {intern(key): intern(value) if type(value) is str else value for key, value in pairs}
    if len(found) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise DataError(f"the key {key!r:.80} is given twice; keep one")
            seen.add(key)
    return found


def _json(decode: Callable[[str], Any], text: str) -> Any:
    try:
        value = decode(text)
        level = [value] if text.count("[") + text.count("{") > limits.NESTING else []
        for _ in range(limits.NESTING if level else 0):
            holders = (one.values() if isinstance(one, dict) else one for one in level)
            level = [item for holder in holders for item in holder if isinstance(item, list | dict)]
        if not level:
            return value
    except RecursionError:
        pass
    raise DataError(f"this is nested more than {limits.NESTING} levels deep; flatten it")


def read_csv(text: str, file: str, reader: Reader, words: Collection[str]) -> Iterator[Cue]:
    """`words` are the field names that the charts use, by which a column's letter case is put right."""
    lines = io.StringIO(text)
    above, separator, header = _find_header(lines, file)
    columns = _columns(header, words, Where(file, above))
    cells = _Cells(separator, text)
    value_of, time_of = lru_cache(4096)(cells.value), lru_cache(4096)(cells.time)
    width, at, to = len(columns), columns.index("at"), columns.index("to") if "to" in columns else len(columns)
    actions = [(columns.index(action), action) for action in ACTIONS if action in columns]
    fields = [(place, name) for place, name in enumerate(columns) if name not in ("at", "to")]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    done = 0
    try:
        for row in rows:
            line, done = above + done + 1, rows.line_num
            row = [cell.strip() for cell in row]
            if not any(row) or row == header:
                continue
            if row[0].startswith(("#", "```")) and (at == 0 or len(row) == 1) and not _is_broken(row):
                continue
            try:
                if len(row) > width and any(row[width:]):
                    advice = f"put quotes around a value that holds {separator!r}"
                    raise DataError(f"this row has {len(row)} cells, and the header {width}; {advice}")
                if done + above > line and any(cell.count(separator) >= width - 1 for cell in row if "\n" in cell):
                    raise DataError("a quote that opens in this row takes in the rows below; close it")
                row += [""] * (width + 1 - len(row))
                place, action = next(((place, action) for place, action in actions if row[place]), (width, ""))
                data = {name: value_of(row[i]) for i, name in fields if row[i] and i != place and name}
                if action == "set":
                    data |= _assignment(row[place], value_of)
                name = "" if action == "set" else intern(row[place])
                yield make_cue(time_of(row[at]), intern(row[to]), action, name, data, file, line)
            except DataError as error:
                reader.fault(Where(file, line), str(error))
    except csv.Error as error:
        reader.fault(Where(file, above + done + 1), f"this row cannot be read ({error}); check its quotes")


def _is_broken(row: list[str]) -> bool:
    """Whether a row that starts like a comment is an event whose time a spreadsheet could not show."""
    return any(row[1:]) and (row[0] in _ERRORS or not row[0].strip("#"))


def _assignment(cell: str, value_of: Callable[[str], Any]) -> dict[str, Any]:
    name, equals, value = cell.partition("=")
    if not equals:
        raise DataError(f"`set` takes a field and its value, as in hp=5, not {cell!r:.60}")
    return {name.strip(): value_of(value.strip())}


def _find_header(lines: io.StringIO, file: str) -> tuple[int, str, list[str]]:
    """The header's line, its separator and its cells."""
    best: tuple[int, int, list[str]] | None = None
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in islice(filled, _TITLE_LINES):
        for separator in _SEPARATORS:
            try:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            names = [cell.casefold() for cell in cells]
            known = {"at", "to", *ACTIONS}.intersection(names)
            if "at" in known and not known.isdisjoint(ACTIONS):
                return number, separator, cells
            if best is None or len(known) > best[0]:
                best = len(known), number, names
    if best is None:
        raise ChartError("the table is empty; begin it with a header such as at,to,send", Where(file, 1))
    missing = "send" if "at" in best[2] else "at"
    hint = suggest(missing, best[2])
    advice = f"rename {hint.split('mean ')[1][:-1]}" if "did you mean" in hint else "begin with one such as at,to,send"
    raise ChartError(f"the table has no header with the column {missing!r}; {advice}", Where(file, best[1]))


def _columns(header: list[str], words: Collection[str], where: Where) -> list[str]:
    """The names of the columns. One with no heading, such as the index that pandas writes, is left out."""
    by_fold = {word.casefold(): word for word in sorted(words)}
    capitalised = "at" not in header
    columns: dict[str | int, None] = {}
    for place, cell in enumerate(header):
        name = re.sub(r"\s+", "_", cell)
        if name.casefold() in ("at", "to", *ACTIONS):
            name = name.casefold()
        elif name not in words:
            name = by_fold.get(name.casefold(), name.lower() if capitalised else name)
        if name in columns:
            raise ChartError(f"the column {name!r:.80} is given twice; keep one", where)
        columns[name or place] = None
    return [name if isinstance(name, str) else "" for name in columns]


class _Cells:
    """Turns a cell into a number, a bool, a JSON list or map, or else text."""

    def __init__(self, separator: str, text: str) -> None:
        self.comma_is_decimal = separator == ";"  # which is why spreadsheets choose that separator
        self.point_may_group = self.comma_is_decimal and bool(re.search(r"\d,\d", text))

    def value(self, cell: str) -> Any:
        if cell in _ERRORS:
            raise DataError(f"{cell} is a spreadsheet's error, not a value; mend its formula and save again")
        if cell[:1] in ("[", "{"):
            try:
                return _json(json.loads, cell)
            except json.JSONDecodeError:
                return cell
            except ValueError as error:
                raise DataError(str(error)) from None
        number = self.number(cell)
        return _WORDS.get(cell.lower(), cell) if number is None else number

    def number(self, cell: str) -> int | float | None:
        text = cell.replace("\u2212", "-")
        if _INTEGER.fullmatch(text):
            return int(text)
        if one := _ONE_GROUP.fullmatch(text):
            if self.point_may_group if one[1] == "." else not self.comma_is_decimal:
                whole, fraction = text.replace(one[1], ""), f"{text.replace(',', '.')}0"
                raise DataError(f"{cell!r} could be {whole} or a fraction; write {whole} or {fraction}")
        elif (grouped := _GROUPED.fullmatch(text)) and not _ADDRESS.fullmatch(text):
            digits = grouped[1].replace(grouped[2], "")
            return int(digits) if grouped[3] is None else float(f"{digits}.{grouped[3]}")
        text = text.replace(",", ".")
        return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else None

    def time(self, cell: str) -> float | None:
        if not cell:
            return None
        number = self.number(cell)
        return to_seconds(re.sub(r"(?<=\d),(?=\d)", ".", self._checked(cell)) if number is None else number)

    def _checked(self, cell: str) -> str:
        """Refuses `1,500ms`, as `number` would its digits."""
        if digits := re.match(r"[\d.,]+(?=\s*[^\W\d])", cell):
            self.number(digits[0])
        return cell
