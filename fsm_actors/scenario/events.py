"""Reading a scenario's events: from a mapping in its own file, from JSON lines, and from CSV as spreadsheets save it.

The header of a CSV is the first line that has `at` and an action.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from sys import intern
from typing import Any, Final

from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.errors import ChartError, DataError, Where, suggest
from fsm_actors.scenario.model import ACTIONS, ScheduledEvent
from fsm_actors.tables.cells import Cells, header_candidates, parse_json, rows_below

JSONL_SUFFIXES: Final = (".jsonl", ".ndjson")
KEYS: Final = ("at", "to", *ACTIONS, "data")
NO_DATA: Final[dict[str, Any]] = {}


def event_from(given: Mapping[str, Any], file: str, line: int) -> ScheduledEvent:
    """Checks the keys and plain values of one event, and returns it. Raises `DataError`."""
    for key in given:
        if key not in KEYS:
            raise DataError(f"an event has no key {key!r:.80}{suggest(key, KEYS)} (its own fields go under `data`)")
    actions = [action for action in ACTIONS if given.get(action) is not None]
    if len(actions) > 1:
        raise DataError(f"an event does one thing, and this has `{actions[0]}` and `{actions[1]}`; make it two events")
    action = actions[0] if actions else ""
    if action == "set" and given.get("data"):
        raise DataError("`set` takes the fields itself, as in `set: {hp: 5}`; remove `data`")
    key = "set" if action == "set" else "data"
    data = NO_DATA if given.get(key) is None else given[key]
    if not isinstance(data, dict) or not all(isinstance(name, str) for name in data):
        raise DataError(f"`{key}` takes a mapping from names to values, not {data!r:.60}")
    name = "" if action == "set" else _name(given, action)
    return _checked_event(given.get("at"), _name(given, "to"), action, name, data, file, line)


def _name(given: Mapping[str, Any], key: str) -> str:
    value = given.get(key)
    if value is not None and type(value) not in (str, int):
        raise DataError(f"`{key}` takes a name, not {value!r:.60}")
    return "" if value is None else str(value).strip()


def _checked_event(
    at: Any, to: str, action: str, name: str, data: dict[str, Any], file: str, line: int
) -> ScheduledEvent:
    if at is None:
        raise DataError("an event needs `at`, its time; add it")
    if not (data if action == "set" else name):
        raise DataError("an event needs `send` and a name, or else `publish`, `hold`, `release` or `set`; add one")
    if action == "publish" and to:
        raise DataError("`publish` reaches all who subscribe; remove `to`, or use `send`")
    if action != "publish" and not to:
        raise DataError(f"`{action}` needs `to`, an actor's name or a pattern such as '*'; add it")
    if data and action in ("hold", "release"):
        raise DataError(f"`{action}` carries no data; remove it, or use `send`")
    return ScheduledEvent(to_seconds(at), to, action, name, data or NO_DATA, file, line)


def read_jsonl(text: str, file: str, reader: Reader) -> Iterator[ScheduledEvent]:
    decode = json.JSONDecoder(object_pairs_hook=_unique).decode
    for number, line in enumerate(io.StringIO(text), 1):
        if not (line := line.strip()) or line.startswith(("#", "//", "```")):
            continue
        if line == "{" or line[0] == "[":
            raise ChartError("each line must be one event in {...}; name a JSON list .json", Where(file, number))
        try:
            given = parse_json(decode, line)
            if not isinstance(given, dict):
                raise DataError("each line must be one event in {...}; correct this one")
            yield event_from(given, file, number)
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


def read_csv(text: str, file: str, reader: Reader, words: Collection[str]) -> Iterator[ScheduledEvent]:
    """`words` are the field names that the charts use, by which a column's letter case is put right."""
    lines = io.StringIO(text)
    above, separator, header = _find_header(lines, file)
    columns = _columns(header, words, Where(file, above))
    cells = Cells(separator, text)
    value_of, time_of = lru_cache(4096)(cells.value), lru_cache(4096)(cells.time)
    width, at, to = len(columns), columns.index("at"), columns.index("to") if "to" in columns else len(columns)
    actions = [(columns.index(action), action) for action in ACTIONS if action in columns]
    fields = [(place, name) for place, name in enumerate(columns) if name not in ("at", "to")]
    for line, row in rows_below(lines, above, separator, header, at == 0, file, reader):
        try:
            place, action = next(((place, action) for place, action in actions if row[place]), (width, ""))
            data = {name: value_of(row[i]) for i, name in fields if row[i] and i != place and name}
            if action == "set":
                data |= _assignment(row[place], value_of)
            name = "" if action == "set" else intern(row[place])
            yield _checked_event(time_of(row[at]), intern(row[to]), action, name, data, file, line)
        except DataError as error:
            reader.fault(Where(file, line), str(error))


def _assignment(cell: str, value_of: Callable[[str], Any]) -> dict[str, Any]:
    name, equals, value = cell.partition("=")
    if not equals:
        raise DataError(f"`set` takes a field and its value, as in hp=5, not {cell!r:.60}")
    return {name.strip(): value_of(value.strip())}


def _find_header(lines: io.StringIO, file: str) -> tuple[int, str, list[str]]:
    """The header's line, its separator and its cells."""
    best: tuple[int, int, list[str]] | None = None
    for number, separator, cells in header_candidates(lines):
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
    if missing == "send" and "did you mean" not in hint:
        advice += ", or with at,to,set to assign a field or a resource's capacity, as in the row 60,lane,capacity=2"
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
