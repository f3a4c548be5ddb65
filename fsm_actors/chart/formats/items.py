"""The values of a document, each with its place, and the `Composer` through which every parser builds them.

The composer holds the limits: on nesting, and on what a document stands for once its aliases are expanded.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.events import name_of
from fsm_actors.chart.objects import has_fields
from fsm_actors.errors import MOST_FAULTS, ChartError, Fault, Where

DEEPEST: Final = 3 * limits.NESTING + 8  # two levels for each state, and a value in the innermost
_TEXT_PER_VALUE: Final = 16


class Item:
    """A scalar, a list of items, or a dict from names to items.

    `text` is how a scalar was spelt, so that `010` or `true` can serve as a name. `key` is the item that names
    this one in its mapping. `size` and `height` count what is inside, aliases expanded.
    """

    __slots__ = ("value", "where", "text", "key", "size", "height")

    def __init__(self, value: Any, where: Where, text: str | None = None) -> None:
        self.value = value
        self.where = where
        self.text = value if isinstance(value, str) else text
        self.key: Item | None = None
        self.size = 1 + len(self.text or "") // _TEXT_PER_VALUE
        self.height = 0

    @property
    def place(self) -> Where:
        """Where its key stands, if it has one."""
        return self.key.where if self.key else self.where

    def twin(self) -> Item:
        """The same value, for use under another key."""
        twin = Item(self.value, self.where, self.text)
        twin.size, twin.height = self.size, self.height
        return twin


def too_much(where: Where | None) -> ChartError:
    cause = f"with its aliases and includes expanded, the file has more than {limits.DOCUMENT_VALUES:,} values"
    return ChartError(f"{cause}; repeat less", where)


def too_many_fields(where: Where) -> ChartError:
    return ChartError(
        f"the chart has more than {limits.FIELDS:,} fields; keep related values in a list or a map", where
    )


def too_deep(where: Where) -> ChartError:
    return ChartError(f"this is nested too deeply: states and values take {limits.NESTING} levels; flatten it", where)


class Composer:
    """Takes a document's items in the order of writing: a key, then its value."""

    def __init__(self, file: str, faults: list[Fault]) -> None:
        self.root = Item(None, Where(file, 1), "")
        self.faults = faults
        self.size = 0
        self._open: list[Item] = []
        self.key: Item | None = None  # the one that waits for its value

    @property
    def wants_key(self) -> bool:
        return self.key is None and bool(self._open) and isinstance(self._open[-1].value, dict)

    def add(self, item: Item) -> None:
        """Adds a scalar, or a container that is complete."""
        self.size += item.size
        if self.size > limits.DOCUMENT_VALUES:
            raise too_much(item.where)
        if len(self._open) + item.height > DEEPEST:
            raise too_deep(item.where)
        if not self._open:
            self.root = item
        elif isinstance(holder := self._open[-1].value, list):
            holder.append(item)
        elif self.key is None:
            if isinstance(item.value, list | dict):
                raise ChartError("a key must be a name, not a list or a mapping; put it in quotes", item.where)
            self.key = item
        else:
            item.key, self.key = self.key, None
            name = repr(item.key.value) if item.key.text is None else item.key.text
            if (first := holder.setdefault(name, item)) is not item:
                earlier = f" (first on line {first.place.line})" if first.place.line else ""
                self.faults.append(Fault(item.place, f"the key {name!r:.80} is given twice{earlier}; keep one"))
                if len(self.faults) >= MOST_FAULTS:
                    raise ChartError(self.faults)

    def open(self, empty: list[Item] | dict[str, Item], where: Where) -> None:
        item = Item(empty, where)
        self.add(item)
        item.size = self.size - 1  # until it closes, the count at which it began
        self._open.append(item)

    def close(self) -> Item:
        item = self._open.pop()
        item.size = self.size - item.size
        inside = item.value.values() if isinstance(item.value, dict) else item.value
        item.height = 1 + max((child.height for child in inside), default=0)
        return item

    def walk(self, value: Any, where: Where, lines: Any = None) -> None:
        """Adds a Python value. `lines` maps each key or index to its line and to the `lines` of what it holds."""
        if not isinstance(value, Mapping | list) and type(value) is not tuple:
            self.add(Item(value, where, _spelling(value)))
            return
        mapping = isinstance(value, Mapping)
        self.open({} if mapping else [], where)
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            line, inner = lines.get(key, (where.line, None)) if lines else (where.line, None)
            here = Where(where.file, line)
            if mapping:
                self.add(Item(key, here, _spelling(key)))
            self.walk(child, here, inner)
        self.close()


def _spelling(value: Any) -> str | None:
    """None for True and False, which may have been `on`, `yes` or `true` before another parser read them."""
    if isinstance(value, Enum) or (isinstance(value, type) and has_fields(value)):
        return name_of(value)
    if isinstance(value, int) and value.bit_length() > limits.INTEGER_BITS:
        raise ChartError(f"a whole number has more than {limits.INTEGER_BITS:,} bits; write it as a float")
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def integer(text: str, where: Where, base: int = 10) -> int:
    if len(text) > limits.INTEGER_BITS // 4:
        raise ChartError(f"the number {text[:20]}... is too long; write it as a float, or put it in quotes", where)
    return int(text, base)
