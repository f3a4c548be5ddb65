"""CSV as spreadsheets save it: its header, its rows, and what a cell holds.

The header tells the separator, and lines above it are titles. What could be read in two ways is a fault, never a guess.
"""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.errors import DataError, Where, warn

CSV_SUFFIXES: Final = (".csv", ".tsv", ".txt")
_SEPARATORS: Final = ",;\t|"
_TITLE_LINES: Final = 100
_ERRORS: Final = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NAME?", "#NULL!", "#ERROR!", "#SPILL!")
_WORDS: Final = {"true": True, "false": False}
_INTEGER: Final = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,299})")
_FLOAT: Final = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_ONE_GROUP: Final = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_POINT_IS_DECIMAL: Final = re.compile(r"(?<![\d.])(?:(?:0|\d{4,})\.\d+|\d{1,3}\.(?:\d{1,2}|\d{4,}))(?![\d.])")
_ADDRESS: Final = re.compile(r"[1-9][0-9]{0,2}(?:\.(?:1[0-9][0-9]|2[0-4][0-9]|25[0-5])){3}")  # of IPv4, like a number
_GROUPED: Final = re.compile(
    r"([-+]?[1-9][0-9]{0,2}([.,'’ \u00a0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,5})(?:(?!\2)[.,]([0-9]+))?"
)


def header_candidates(lines: io.StringIO) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines, as each separator splits it: its number, the separator and the cells."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in islice(filled, _TITLE_LINES):
        for separator in _SEPARATORS:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            yield number, separator, [cell.strip() for cell in cells]


def rows_below(
    lines: io.StringIO, above: int, separator: str, header: list[str], comments: bool, file: str, reader: Reader
) -> Iterator[tuple[int, list[str]]]:
    """The rows under a header on the line `above`, each with its line, and with an empty cell past the last column.

    With `comments`, no true first cell can start with `#`, so such a row is left out even if it has more cells.
    """
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    done, width = 0, len(header)
    try:
        for row in rows:
            line, done = above + done + 1, rows.line_num
            row = [cell.strip() for cell in row]
            if not any(row) or row == header:
                continue
            stands_alone = len(row) == 1 or (row[0].startswith("# ") and not any(row[1:]))
            if row[0].startswith(("#", "```")) and (comments or stands_alone) and not _is_broken(row):
                continue
            if len(row) > width and any(row[width:]):
                advice = f"put quotes around a value that holds {separator!r}"
                reader.fault(Where(file, line), f"this row has {len(row)} cells, and the header {width}; {advice}")
            elif done + above > line and any(cell.count(separator) >= width - 1 for cell in row if "\n" in cell):
                reader.fault(Where(file, line), "a quote that opens in this row takes in the rows below; close it")
            else:
                yield line, row + [""] * (width + 1 - len(row))
    except csv.Error as error:
        reader.fault(Where(file, above + done + 1), f"this row cannot be read ({error}); check its quotes")


def _is_broken(row: list[str]) -> bool:
    """Whether a row that starts like a comment is one whose first cell a spreadsheet could not show."""
    return any(row[1:]) and (row[0] in _ERRORS or not row[0].strip("#"))


def refuse_error(cell: str) -> str:
    if cell in _ERRORS:
        raise DataError(f"{cell} is a spreadsheet's error, not a value; mend its formula and save again")
    return cell


def parse_json(decode: Callable[[str], Any], text: str) -> Any:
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


def _groups_millions(mark: str, separator: str, text: str) -> bool:
    """Whether a cell is a number such as 1.012.600, which shows that `mark` separates thousands in this file."""
    groups, edge = rf"[{mark}][0-9]{{3}}" * 2, rf'[^{separator}"\s]'
    is_likely = re.search(groups, text)  # far quicker than the search for a whole cell
    return bool(is_likely and re.search(rf"(?<!{edge})-?[1-9][0-9]{{0,2}}{groups}(?!{edge})", text))


class Cells:
    """Turns a cell into a number, a bool, a JSON list or map, or else text."""

    def __init__(self, separator: str, text: str) -> None:
        self.comma_is_decimal = separator == ";"  # which is why spreadsheets choose that separator
        self._may_group = {
            ".": (self.comma_is_decimal and bool(re.search(r"\d,\d", text))) or _groups_millions(".", separator, text),
            ",": not self.comma_is_decimal or _groups_millions(",", separator, text),
        }
        self._point_is_decimal = cache(lambda: bool(_POINT_IS_DECIMAL.search(text)))
        self._has_warned = False

    def for_whole_number(self, cell: str) -> str:
        """Refuses `1.000`, which would pass for 1, unless the file shows that its point is a decimal one."""
        one = cell.endswith("000") and _ONE_GROUP.fullmatch(cell)
        if one and not (one[1] == "." and self._point_is_decimal()):
            raise DataError(f"{cell!r} could be {cell.replace(one[1], '')} or {cell[:-4]}; write one of those")
        return cell

    def value(self, cell: str) -> Any:
        refuse_error(cell)
        if cell[:1] in ("[", "{"):
            try:
                return parse_json(json.loads, cell)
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
            if self._may_group[one[1]]:
                whole, fraction = text.replace(one[1], ""), f"{text.replace(',', '.')}0"
                raise DataError(f"{cell!r} could be {whole} or a fraction; write {whole} or {fraction}")
            if one[1] == "." and self.comma_is_decimal and not (self._has_warned or self._point_is_decimal()):
                self._has_warned = True
                warn(
                    f"in a table with semicolons, {cell!r} and its like are read as fractions; if the point separates "
                    f"thousands, write {text.replace('.', '')}, and if not, write {text}0 once to end this warning"
                )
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
