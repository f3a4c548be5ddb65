"""Reading a YAML, JSON or TOML file of any kind, with a line for each fault and all faults together.

    reader = Reader()
    top = reader.mapping(reader.parse(read_bytes(path), str(path)), "a scenario", ["rate", "actors"])
    rate = reader.number(top.get("rate"), 60)
    reader.finish()

What makes the rest of a file unreadable (its syntax, a limit) raises `ChartError` at once. Any other fault is
noted, and a harmless value is returned so that the reading goes on. Each method takes None for a missing key.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import time, timedelta
from pathlib import PurePath
from typing import Any, Final, TypeVar

from fsm_actors import limits
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.formats.items import Composer, Item, too_deep
from fsm_actors.chart.formats.text import check_size, decode, read_bytes
from fsm_actors.errors import MOST_FAULTS, ChartError, DataError, Fault, UnknownName, Where, in_file_order, suggest

__all__ = ["SUFFIXES", "Item", "Reader", "decode", "read_bytes"]

T = TypeVar("T")
SUFFIXES: Final = (".yaml", ".yml", ".json", ".toml")
_PASTED: Final = (
    ("^```", "remove the lines of backticks around the text"),
    ("\u00a0", "replace the no-break spaces in this line with plain ones"),
    ("[“”]", "replace the curly quotes in this line with straight ones"),
)
_FLAGS: Final = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Reader:
    """Turns items into checked values, and collects the `faults`."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.obstacles: dict[Fault, bool] = {}  # see `cannot_run`; true for those that a binding would remove

    def parse(self, content: bytes, file: str) -> Item:
        """The document in a file. The ending of its name tells the format."""
        suffix = PurePath(file).suffix.lower()
        if suffix not in SUFFIXES:
            raise ChartError(f"the ending {suffix!r} does not tell the format{suggest(suffix, SUFFIXES)}", Where(file))
        check_size(content, file)
        text = decode(content, file)
        if suffix == ".json":
            from fsm_actors.chart.formats.from_json import parse_json as parse
        elif suffix == ".toml":
            from fsm_actors.chart.formats.from_toml import parse_toml as parse
        else:
            from fsm_actors.chart.formats.from_yaml import parse_yaml as parse
        try:
            return parse(text, file, self.faults)
        except ChartError as error:
            raise _pasted(error, text) from None

    def adopt(self, value: Any, label: str) -> Item:
        """The document for Python values. `label` stands for the file in messages."""
        composer = Composer(label, self.faults)
        composer.walk(value, Where(label))
        return composer.root

    def fault(self, at: Item | Where | None, cause: str) -> None:
        self.faults.append(Fault(at.place if isinstance(at, Item) else at, cause))
        if len(self.faults) >= MOST_FAULTS:
            self.finish()

    def cannot_run(self, at: Item | Where | None, cause: str, *, unbound: bool = False) -> None:
        """Notes what is well formed but not supported, or is `unbound`: missing from the bindings.

        Such a chart does not load. If it has no other fault it can still be drawn and checked, so the caller goes on
        with something harmless in that place.
        """
        if len(self.obstacles) < MOST_FAULTS:
            self.obstacles[Fault(at.place if isinstance(at, Item) else at, cause)] = unbound

    @contextmanager
    def checking(self, at: Item | Where | None) -> Iterator[None]:
        """Notes as a fault what the block raises about a value or a name."""
        try:
            yield
        except ChartError as error:
            for fault in error.faults:
                self.fault(fault.where or at, fault.cause)
        except (DataError, UnknownName) as error:
            self.fault(at, str(error))

    def finish(self) -> None:
        """Raises `ChartError` if there were faults."""
        if self.faults:
            raise ChartError(in_file_order(self.faults))

    def expected(self, item: Item, wanted: str) -> None:
        value = item.value
        found = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(value)) or f"{value!r:.60}"
        subject = f"`{item.key.text:.60}` takes" if item.key and item.key.text else "expected"
        self.fault(item, f"{subject} {wanted}, not {found}")

    def mapping(
        self, item: Item | None, what: str, keys: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, Item]:
        """The entries of `what` (as in "a state"); none for null. With `keys`, any other is a fault and left out."""
        if item is None:
            return {}
        if item.value is not None and not isinstance(item.value, dict):
            self.expected(item, f"{what} as a mapping")
            return {}
        entries: dict[str, Item] = {}
        for name, entry in (item.value or {}).items():
            if keys and entry.key.text is None and entry.key.value is True and "on" not in (item.value or ()):
                name = "on"  # what YAML 1.1 makes of it
            if keys is not None and name not in keys:
                self.fault(entry, f"{what} has no key {name!r:.80}{_advice(name, entry, keys)}")
            elif keys is not None or not isinstance(entry.key.value, bool) or self.name(entry.key):
                entries[name] = entry
        for name in required:
            if name not in entries or entries[name].value is None:
                self.fault(item, f"{what} needs `{name}`; add it")
                entries.pop(name, None)
        return entries

    def each(self, item: Item | None) -> list[Item]:
        """The items of a list, or a lone value as a list of one; none for null."""
        if item is None or item.value is None:
            return []
        return list(item.value) if isinstance(item.value, list) else [item]

    def name(self, item: Item | None) -> str | None:
        """A scalar as it was spelt, so `010` and `true` are names too."""
        if item is None or item.value is None:
            return None
        if item.text is None and isinstance(item.value, bool):
            words = "on, yes or true" if item.value else "off, no or false"
            self.fault(item, f"{item.value} is no name; if it was written as {words}, put that in quotes")
        elif not item.text:
            self.expected(item, "a name")
        return item.text or None

    def names(self, item: Item | None) -> tuple[str, ...]:
        for entry in (entries := self.each(item)):
            if entry.value is None:
                self.expected(entry, "a name")
        return tuple(filter(None, map(self.name, entries)))

    def flag(self, item: Item | None, default: bool = False) -> bool:
        if item is None or item.value is None:
            return default
        if isinstance(item.value, bool):
            return item.value
        if (word := (item.text or "").lower()) not in _FLAGS:
            self.expected(item, "true or false")
        return _FLAGS.get(word, default)

    def integer(self, item: Item | None, default: T, least: int | None = None) -> int | T:
        if item is None or item.value is None:
            return default
        value = item.value
        if (type(value) is int or (type(value) is float and value.is_integer())) and (least is None or value >= least):
            return int(value)
        self.expected(item, "a whole number" if least is None else f"a whole number of at least {least}")
        return default

    def number(self, item: Item | None, default: T) -> float | T:
        if item is None or item.value is None:
            return default
        if type(item.value) in (int, float) and abs(item.value) < 1e300 and math.isfinite(item.value):
            return float(item.value)
        self.expected(item, "a number")
        return default

    def duration(self, item: Item | None, default: T) -> float | T:
        """Seconds."""
        if item is None or item.value is None:
            return default
        if isinstance(item.value, list | dict):
            self.expected(item, "a duration")
            return default
        value = item.value
        if isinstance(value, time):  # TOML reads 00:01:30 as a time of day
            value = timedelta(0, value.hour * 3600 + value.minute * 60 + value.second, value.microsecond)
        with self.checking(item):
            return to_seconds(value)
        return default

    def plain(self, item: Item | None) -> Any:
        """The value as fresh lists, dicts and scalars, without places."""
        if item is not None and item.height > limits.NESTING:
            self.fault(item, too_deep(item.where).cause)
            return None
        return None if item is None else self._plain(item)

    def _plain(self, item: Item) -> Any:
        if isinstance(item.value, dict):
            firsts: dict[Any, str] = {}
            for name, entry in item.value.items():
                if (first := firsts.setdefault(entry.key.value, name)) != name:
                    self.fault(entry, f"the keys {first:.80} and {name:.80} are the same value; put them in quotes")
            return {entry.key.value: self._plain(entry) for entry in item.value.values()}
        if isinstance(item.value, list):
            return [self._plain(entry) for entry in item.value]
        return item.value.isoformat() if item.where.line and hasattr(item.value, "isoformat") else item.value


def _pasted(error: ChartError, text: str) -> ChartError:
    """The error, with better advice if the text was copied from a web page."""
    cause, number = error.cause.partition("; ")[0], error.line or 1
    if "is not valid" in cause:
        lines = text.split("\n", number)[:number]
        for back, line in enumerate(reversed(lines[-2:])):
            for pattern, advice in _PASTED:
                if re.search(pattern, line):
                    return ChartError(f"{cause}; {advice}", Where(error.file or "", len(lines) - back))
    return error


def _advice(name: str, entry: Item, keys: Collection[str]) -> str:
    if entry.value is None and ")" in name:
        return "; inside {...}, put quotes around an expression that has a comma"
    if entry.value is None and ":" in name:
        return "; put a space after the colon"
    hint = suggest(name, keys)
    if "did you mean" not in hint and entry.where.file.lower().endswith(".toml"):
        return f'{hint} (a key with a dot in it needs quotes, as in "1.5s")'
    return hint
