"""A table with a row for each entity: which field each column is for, and what its cells mean to that field.

A CSV file and a pandas frame follow the same rules. An empty cell leaves a field at its default.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple

from fsm_actors.chart.data import Field, Schema
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.starts import paths_of, start_of
from fsm_actors.errors import ChartError, DataError, IllegalTransition, UnknownName, UsageError, Where, suggest
from fsm_actors.tables.cells import Cells, header_candidates, refuse_error, rows_below
from fsm_actors.tables.frames import OWN_COLUMNS

NAME: Final = "@name"
STATE: Final = "@state"
_FLAGS: Final = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TOTAL: Final = re.compile(r"(?:(?:grand |sub)?totals?|sum|average|mean) ?(?:[:(].*)?", re.IGNORECASE)
_REMEMBERED: Final = 4096  # cells of each column, so that a value which repeats is read and kept once


class Population(NamedTuple):
    """`columns` has a list for each field, and maybe for NAME and STATE. An empty cell is None."""

    size: int
    columns: dict[str, list[Any]]


class Headings:
    """Tells what a heading stands for. For a chart that declares no data, `words` are the names that it uses."""

    def __init__(self, schema: Schema, words: Collection[str] = ()) -> None:
        self._schema = schema
        own = {heading: f"@{name}" for name in OWN_COLUMNS for heading in (name, f"@{name}")}
        used = {word: word for word in sorted(words) if schema.open}
        self._exact = used | own | {name: name for name in schema.names()}
        self._folded = {heading.casefold(): column for heading, column in self._exact.items()}

    def known(self, heading: str) -> str | None:
        name = re.sub(r"\s+", "_", heading.strip())
        return self._exact.get(name) or self._folded.get(name.casefold())

    def columns(self, header: Sequence[str]) -> dict[str, int]:
        """The place of each column. One with no heading is left out, and so is the entities' id."""
        places: dict[str, int] = {}
        for place, heading in enumerate(header):
            if not heading or re.fullmatch(r"Unnamed: \d+", heading):  # as pandas calls one that had none
                continue
            column = self.known(heading) or re.sub(r"\s+", "_", heading.strip())
            if column not in self._exact.values() and not (self._schema.open and column.isidentifier()):
                hint = suggest(column.lower(), [*self._schema.names(), "name", "state"])
                raise DataError(f"the column {heading!r:.80} is no data field{hint} (or remove the column)")
            if places.setdefault(column, place) != place:
                raise DataError(f"the column {heading!r:.80} is given twice; keep one")
        places.pop("@id", None)
        return places


def converter(program: Program, column: str, cells: Cells, swarm: bool) -> Callable[[Any], Any]:
    """Returns a function that turns a filled cell into its value, or raises `DataError`."""
    if column == NAME:
        return refuse_error
    if column == STATE:
        return partial(start_in, program)
    return partial(_value, program.model.schema.field(column), cells, swarm)


def start_in(program: Program, cell: Any) -> tuple[str, ...]:
    """The full paths of a state, or of several in a list or with commas between them."""
    try:
        if isinstance(cell, str):
            spelt = _spellings(program)
            names = [cell] if cell in spelt else [name.strip(" '\"") for name in cell.strip("[]").split(",")]
            cell = [spelt.get(name) or spelt.get(name.casefold(), name) for name in names]
        return paths_of(start_of(program, cell[0] if isinstance(cell, list) and len(cell) == 1 else cell))
    except (UnknownName, IllegalTransition, UsageError) as error:
        raise DataError(str(error)) from None


def _spellings(program: Program) -> dict[str, str]:
    names = [name for node in program.model.nodes for name in (node.name, node.path)]
    return {name.casefold(): name for name in names} | {name: name for name in names}


def _value(field: Field, cells: Cells, swarm: bool, cell: Any) -> Any:
    value = cell
    if isinstance(cell, str):
        if field.kind == "text":
            return refuse_error(cell)
        value = _choice(field, cell) if field.kind == "enum" else None
        if value is None:
            value = cells.value(cells.for_whole_number(cell) if field.kind == "int" else cell)
    if type(value) is float and field.kind in ("int", "bool", "enum") and value.is_integer():
        value = int(value)  # pandas and spreadsheets write 3.0 in a column that has gaps
    if field.kind == "bool":
        value = _FLAGS.get(str(value).lower(), value)
    checked = field.check(value)
    if swarm and type(checked) is int and not -(2**63) <= checked < 2**63:
        raise DataError(f"the number does not fit the 64 bits of the field {field.name!r}")
    return checked if field.kind in ("float", "enum") else value


def _choice(field: Field, cell: str) -> Any:
    spelt = [
        (str(spelling), choice)
        for choice in field.choices
        for spelling in ((choice.value, choice.name) if isinstance(choice, Enum) else (choice,))
    ]
    exact = (choice for text, choice in spelt if text == cell)
    return next(exact, next((choice for text, choice in spelt if text.casefold() == cell.casefold()), None))


def _ends_with_sums(columns: dict[str, list[Any]]) -> bool:
    """Whether each filled cell of the last row is the sum of several above it."""
    filled = [values for values in columns.values() if values[-1] is not None]
    for *above, last in filled:
        terms = [value for value in above if value]
        if len(terms) < 2 or any(type(value) not in (int, float) for value in (*terms, last)):
            return False
        if abs(sum(terms) - last) * 10**9 > abs(last):
            return False
    return bool(filled)


class CsvPopulation:
    """Reads a population, and notes each fault with its line. The fields in `given` have a value besides the table."""

    def __init__(self, program: Program, swarm: bool, given: Collection[str], words: Collection[str]) -> None:
        self._program, self._swarm = program, swarm
        schema = program.model.schema
        self._headings = Headings(schema, words)
        self._needed = [name for name, field in schema.fields.items() if not field.default and name not in given]

    def read(self, text: str, file: str, reader: Reader) -> Population:
        lines = io.StringIO(text)
        above, separator, header = self._header(lines, file)
        try:
            places = self._headings.columns(header)
            if missing := [name for name in self._needed if name not in places]:
                raise DataError(f"the field {missing[0]!r} has no default; add a column for it")
        except DataError as error:
            raise ChartError(str(error), Where(file, above)) from None
        dropped = places.pop(NAME, None) if self._swarm else None
        links = [] if dropped is None else [column for column in places if self._kind(column) == "ref"]
        first_is_ignored, totals = 0 not in places.values(), list[int]()
        cells, names = Cells(separator, text), dict[str, int]()
        columns: dict[str, list[Any]] = {column: [] for column in places}
        work = [
            (column, place, lru_cache(_REMEMBERED)(converter(self._program, column, cells, self._swarm)), values.append)
            for (column, place), values in zip(places.items(), columns.values(), strict=True)
        ]
        size = 0
        first_is_text = all(self._kind(column) in ("text", "any") for column, place in places.items() if place == 0)
        for line, row in rows_below(lines, above, separator, header, not first_is_text, file, reader):
            size += 1
            if dropped is not None and links:
                names[row[dropped]] = line
            if first_is_ignored and _TOTAL.fullmatch(row[0]):
                totals.append(line)
            for column, place, convert, append in work:
                try:
                    if not (cell := row[place]) and column in self._needed:
                        raise DataError("the cell is empty, and the field has no default; fill it in")
                    if column == NAME and cell and (first := names.setdefault(cell, line)) != line:
                        raise DataError(f"{cell!r:.80} is on line {first} too; give each actor its own name")
                    append(convert(cell) if cell else None)
                except DataError as error:
                    append(None)
                    reader.fault(Where(file, line), f"in the column {header[place]!r:.80}: {error}")
        if size and not totals and (_TOTAL.fullmatch(row[0]) or (not row[0] and _ends_with_sums(columns))):
            totals.append(line)
        for line in totals:
            advice = "change its first cell" if first_is_ignored else "move it up"
            cause = f"this row looks like a total of those above; remove it, or if it is an entity, {advice}"
            reader.fault(Where(file, line), cause)
        for column in links:
            if name := next((one for one in columns[column] if isinstance(one, str) and one in names), None):
                reader.fault(
                    Where(file, names[name]),
                    f"the column {column!r} refers to this row as {name!r:.80}, but a swarm's entities have no names; "
                    "use actors, or link the entities in `setup` with swarm.ref(id)",
                )
        return Population(size, columns)

    def _kind(self, column: str) -> str:
        if column in (NAME, STATE):
            return "text" if column == NAME else "state"
        return self._program.model.schema.field(column).kind

    def _header(self, lines: io.StringIO, file: str) -> tuple[int, str, list[str]]:
        """The first line that names the most fields. If none names any, it is the first with the most cells."""

        def scored() -> Iterator[tuple[tuple[int, int], int, int, str, list[str]]]:
            for number, separator, cells in header_candidates(lines):
                known = len(set(map(self._headings.known, cells)) - {None})
                yield (known, sum(map(bool, cells))), number, lines.tell(), separator, cells

        best = max(scored(), key=lambda found: (found[0][0], 0 if found[0][0] else found[0][1]), default=None)
        if best is None:
            raise ChartError("the table is empty; begin it with a header that names data fields", Where(file, 1))
        _, number, end, separator, cells = best
        lines.seek(end)
        return number, separator, cells
