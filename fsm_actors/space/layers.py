"""One value for each cell of a grid."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Iterable, Mapping, MutableSequence
from numbers import Integral, Real
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.errors import DataError, UsageError

KINDS: Final[dict[str, type]] = {"bool": bool, "int": int, "float": float, "text": str}
_CODES: Final = {"bool": "b", "int": "q", "float": "d"}


def _kind_of(value: Any) -> str | None:
    if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return "bool"
    if isinstance(value, Real):
        return "int" if isinstance(value, Integral) else "float"
    return "text" if isinstance(value, str) else None


class Layer:
    """`values` is indexed by `Grid._cell`. For numbers it is an `array`, which NumPy can share without a copy.

    The values that it starts with decide its `kind`, as the default of a field does.
    """

    __slots__ = ("name", "kind", "cls", "values")
    values: MutableSequence[Any]

    def __init__(self, name: str, width: int, height: int, start: Any) -> None:
        if not isinstance(name, str) or not name.isidentifier() or name[0] == "_":
            raise UsageError(f"{name!r:.40} cannot name a layer; use letters, digits and underscores")
        start = start.tolist() if hasattr(start, "tolist") else start
        is_table = isinstance(start, Iterable) and not isinstance(start, str | Mapping)
        cells = _cells(name, width, height, start) if is_table else [start]
        kinds = set(map(_kind_of, dict(zip(map(type, cells), cells, strict=True)).values()))
        kind = "float" if kinds == {"int", "float"} else kinds.pop() if len(kinds) == 1 else None
        if kind is None:
            raise UsageError(f"the layer {name!r} must hold only numbers, only booleans or only texts")
        self.name, self.kind, self.cls = name, kind, KINDS[kind]
        cells = list(map(self.checked, cells))
        self.values = (array(_CODES[kind], cells) if kind in _CODES else cells) * (1 if is_table else width * height)

    def checked(self, value: Any) -> Any:
        """`value` as this layer stores it."""
        kind = self.kind if type(value) is self.cls else _kind_of(value)
        if kind != self.kind and (kind, self.kind) != ("int", "float"):
            advice = "; start it with a float, such as 1.0" if (kind, self.kind) == ("float", "int") else ""
            raise DataError(f"the layer {self.name!r} takes {self.kind}, not {value!r:.40}{advice}")
        if (kind == "int" and not -(2**63) <= value < 2**63) or (kind == "text" and len(value) > limits.CELL_TEXT):
            raise DataError(f"the value is too large for a cell of the layer {self.name!r}")
        return self.cls(value)

    def copy(self) -> Layer:
        twin = copy.copy(self)
        twin.values = self.values[:]
        return twin


def _cells(name: str, width: int, height: int, table: Iterable[Any]) -> list[Any]:
    columns = [list(column) if isinstance(column, Iterable) else [] for column in table]
    if len(columns) != width or any(len(column) != height for column in columns):
        raise UsageError(
            f"the layer {name!r} needs one value, or a table that is read as table[x][y]: {width} lists of {height}"
        )
    return [value for column in columns for value in column]
