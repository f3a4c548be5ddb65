"""The tables of a space, in CSV as spreadsheets save it: the links of a network, and a layer of a grid."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import dropwhile, product
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.errors import ChartError, DataError, Where, suggest
from fsm_actors.tables.cells import Cells, header_candidates, refuse_error, rows_below

_ENDS: Final = (("source", "target"), ("from", "to"))
_NOUNS: Final = {bool: "true or false", int: "a number", float: "a number", str: "text"}


class LayerTable(NamedTuple):
    """A layer's values by `(x, y)`. A list of cells has their `lines` and maybe a `default`; a map has its `size`."""

    file: str
    values: dict[tuple[int, int], Any]
    lines: dict[tuple[int, int], int]
    default: Any
    size: tuple[int, int] | None

    def columns(self, width: int, height: int) -> list[list[Any]]:
        """The values as a `Grid` of that size takes them. Raises `ChartError` if they do not cover it exactly."""
        if self.size not in (None, (width, height)):
            cause = "this map is {} wide and {} high, and the grid {} and {}; make them alike"
            raise ChartError(cause.format(*self.size or (), width, height), Where(self.file, 1))
        for (x, y), line in self.lines.items():
            if not (0 <= x < width and 0 <= y < height):
                extent = f"which runs from (0, 0) to ({width - 1}, {height - 1})"
                cause = f"the cell ({x}, {y}) is outside the grid, {extent}; correct it"
                raise ChartError(cause, Where(self.file, line))
        if self.default is None and len(self.values) < width * height:
            missing = next(cell for cell in product(range(width), range(height)) if cell not in self.values)
            cause = f"the cell {missing} has no row; add one, or give the layer a `default`"
            raise ChartError(cause, Where(self.file, 1))
        columns = [[self.default] * height for _ in range(width)]
        for (x, y), value in self.values.items():
            columns[x][y] = value
        if isinstance(self.default, float):  # even if the table has every cell, and only whole numbers
            columns[0][0] = float(columns[0][0])
        return columns


class _Sheet:
    """The rows under the first header that has all the columns of one of `choices`, in any letter case."""

    def __init__(self, text: str, file: str, reader: Reader, choices: Sequence[Sequence[str]]) -> None:
        self.file, self._reader, self._lines = file, reader, io.StringIO(text)
        self.places: list[int] = []
        for self.above, self._separator, self.header in header_candidates(self._lines):  # noqa: B020
            self.names = ["_".join(cell.casefold().split()) for cell in self.header]
            if found := next((names for names in choices if set(names) <= set(self.names)), None):
                self.places, self.cells = list(map(self.place_of, found)), Cells(self._separator, text)
                break

    def place_of(self, name: str) -> int:
        if self.names.count(name) > 1:
            raise ChartError(f"the column {name!r:.80} is given twice; keep one", Where(self.file, self.above))
        return self.names.index(name)

    def rows(self, *, comments: bool) -> Iterator[tuple[int, list[str]]]:
        return rows_below(self._lines, self.above, self._separator, self.header, comments, self.file, self._reader)

    def fault(self, line: int, place: int, cause: object) -> None:
        self._reader.fault(Where(self.file, line), f"in the column {self.header[place]!r:.80}: {cause}")


def _whole(cells: Cells, cell: str, advice: str = "correct it") -> int:
    number = cells.number(cells.for_whole_number(refuse_error(cell)))
    if number is None or number != int(number):
        raise DataError(f"{cell!r:.40} is no whole number; {advice}" if cell else "the cell is empty; fill it in")
    return int(number)


def read_edges(text: str, file: str, reader: Reader, kinds: Collection[str]) -> tuple[list[Any], list[tuple[Any, Any]]]:
    """The nodes in the order of their first rows, and the links.

    Nodes are whole numbers or texts, as `kinds` says the charts' `node` fields are. Failing that, they are numbers if
    every cell is one.
    """
    sheet = _Sheet(text, file, reader, _ENDS)
    if not sheet.places:
        cause = "the table has no header with the columns 'source' and 'target'; begin it with source,target"
        raise ChartError(cause, Where(file, 1))
    first, second = sheet.places
    are_numbers = "text" not in kinds and not {"int", "float"}.isdisjoint(kinds)
    advice = "a chart's `node` is a number, so for named nodes give it a text, as in `data: {node: ''}`"
    nodes: dict[str, Any] = {}  # by how they are spelt
    edges: list[tuple[Any, Any]] = []
    for line, row in sheet.rows(comments=are_numbers and first == 0):
        for place in sheet.places if row[second] else (first,):
            if (cell := row[place]) not in nodes:
                try:
                    nodes[cell] = _whole(sheet.cells, cell, advice) if are_numbers or not cell else refuse_error(cell)
                except DataError as error:
                    sheet.fault(line, place, error)
        if row[first] in nodes and row[second] in nodes:
            if len(edges) >= limits.EDGES:
                raise ChartError(f"a network has at most {limits.EDGES:,} edges; give it fewer", Where(file, line))
            edges.append((nodes[row[first]], nodes[row[second]]))
    if not nodes and not reader.faults:
        raise ChartError("the table has no rows; add one for each link", Where(file, sheet.above))
    if not are_numbers and "text" not in kinds:
        with suppress(DataError):
            nodes = {cell: _whole(sheet.cells, cell) for cell in nodes}
            edges = [(nodes[one], nodes[other]) for one, other in edges]
    return list(nodes.values()), edges


def read_layer(text: str, file: str, reader: Reader, name: str, default: Any) -> LayerTable:
    """From a list of cells under a header with `x` and `y`, or else from a map with a row for each `y`."""
    sheet = _Sheet(text, file, reader, [("x", "y")])
    if sheet.places:
        return _listed_layer(sheet, name, default)
    if default is not None:
        raise ChartError("a `default` needs a table with the columns x and y; add them, or remove it", Where(file, 1))
    return _mapped_layer(text, file, reader)


def _cell_reader(cells: Cells, sample: Any) -> Callable[[str], Any]:
    """A layer holds one type, which is that of `sample`."""

    @lru_cache(4096)
    def read(cell: str) -> Any:
        if not cell:
            raise DataError("the cell is empty; fill it in")
        value = refuse_error(cell) if isinstance(sample, str) else cells.value(cell)
        if _NOUNS.get(type(value)) != (noun := _NOUNS.get(type(sample), "a number, a boolean or text")):
            raise DataError(f"{cell!r:.40} is not {noun}, as the rest of this layer is; correct it")
        return value

    return read


def _usual(cells: Cells, column: Collection[str]) -> Any:
    """A value of the type that most cells have, so that the odd one out gets the blame."""
    votes: Counter[Any] = Counter()
    for cell, count in Counter(filter(None, column)).items():
        with suppress(DataError):
            value = cells.value(cell)
            votes[True if type(value) is bool else 2 if type(value) in (int, float) else ""] += count
    return max(votes, key=votes.__getitem__, default=2)


def _listed_layer(sheet: _Sheet, name: str, default: Any) -> LayerTable:
    others = [other for other in sheet.names if other not in ("", "x", "y")]
    if name.casefold() not in others and len(others) != 1:
        cause = f"the table has no column {name!r:.80}{suggest(name, others) or '; add it'}"
        raise ChartError(cause, Where(sheet.file, sheet.above))
    column = sheet.place_of(name.casefold() if name.casefold() in others else others[0])
    rows = list(sheet.rows(comments=0 in sheet.places))
    sample = _usual(sheet.cells, [row[column] for _, row in rows]) if default is None else default
    read = _cell_reader(sheet.cells, sample)
    table = LayerTable(sheet.file, {}, {}, default, None)
    for line, row in rows:
        place = sheet.places[0]
        try:
            x = _whole(sheet.cells, row[place])
            y = _whole(sheet.cells, row[place := sheet.places[1]])
            if (first := table.lines.setdefault((x, y), line)) != line:
                raise DataError(f"the cell ({x}, {y}) is on line {first} too; keep one")
            if row[place := column] or default is None:
                table.values[x, y] = read(row[column])
        except DataError as error:
            sheet.fault(line, place, error)
    return table


def _mapped_layer(text: str, file: str, reader: Reader) -> LayerTable:
    """With no header to go by, the separator and the width are those of most of the first lines."""
    candidates = [one for one in header_candidates(io.StringIO(text)) if any(one[2])]
    if not candidates:
        raise ChartError("the table is empty; give it a row of values for each y", Where(file, 1))
    splits = Counter(separator for _, separator, row in candidates if len(row) > 1)
    separator = max("\t;|,", key=splits.__getitem__)  # a comma comes last, since it may be a decimal one
    cells = Cells(separator, text)
    widths = Counter(len(row) for _, used, row in reversed(candidates) if used == separator)
    header = [f"\0{place}" for place in range(max(widths, default=1))]  # which no row repeats
    rows = [
        (line, row[: max(place for place, cell in enumerate(row) if cell) + 1])
        for line, row in rows_below(io.StringIO(text), 0, separator, header, False, file, reader)
    ]
    width = max((lengths := Counter(len(row) for _, row in reversed(rows))), key=lengths.__getitem__, default=0)
    rows = list(dropwhile(lambda one: len(one[1]) < width and one[1][0][:1] not in "0123456789-", rows))  # titles
    skipped = 0
    if rows and rows[0][1] == ["", *map(str, range(width - 1))]:  # the numbers that pandas puts around a table
        rows, skipped = rows[1:], 1
    read = _cell_reader(cells, _usual(cells, [cell for _, row in rows for cell in row[skipped:]]))
    table = LayerTable(file, {}, {}, None, (width - skipped, len(rows)))
    for y, (line, row) in enumerate(rows):
        if len(row) != width:
            reader.fault(Where(file, line), f"this row has {len(row)} cells, and most have {width}; make them alike")
            continue
        for x, cell in enumerate(row[skipped:]):
            try:
                table.values[x, y] = read(cell)
            except DataError as error:
                reader.fault(Where(file, line), f"in column {x + skipped + 1}: {error}")
    return table
