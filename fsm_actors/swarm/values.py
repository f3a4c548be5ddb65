"""What an expression gives for many entities at once, and the columns that keep such values.

A value is a plain Python object if it is the same for all; else an array of bool, int64 or float64; else a
`Choice`, for text and members of enums; else `Refs`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.data import Field
from fsm_actors.chart.language.permissions import is_actor
from fsm_actors.errors import DataError
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array

LOWEST: Final = -(2**63)
HIGHEST: Final = 2**63 - 1
UNKNOWN: Final[Array] = np.empty(0, bool)
"""Stands in a dry run for what an event or a bound object will hold. A bool fits wherever a number does."""

_EXACT: Final = 2**53
DTYPES: Final = {"bool": np.bool_, "int": np.int64, "float": np.float64, "ref": np.int64}
_FITS: Final = {"bool": "b", "int": "bi", "float": "bif"}
_WORDS: Final = {"b": "a bool", "i": "an int", "f": "a float"}


class Unfit(DataError):
    """A value that a `Machine` could work with, but columns cannot."""


def int_overflow() -> OverflowError:
    return OverflowError("a swarm's whole numbers have 64 bits; use a float")


def reworded(error: Exception) -> Exception:
    """`error`, or ours in its place if it is NumPy's complaint about a Python int of more than 64 bits."""
    is_numpys = isinstance(error, OverflowError) and str(error).startswith(("Python int", "int too big"))
    return int_overflow() if is_numpys else error.with_traceback(None)


class Choice:
    """For each entity, one of a few Python values. Operations are worked out once for each of those."""

    __slots__ = ("codes", "values")

    def __init__(self, codes: Array, values: tuple[Any, ...]) -> None:
        self.codes, self.values = codes, values

    def __getitem__(self, places: Any) -> Choice:
        return Choice(self.codes[places], self.values)

    def map(self, function: Callable[[Any], Any]) -> Array:
        return np.array([function(value) for value in self.values]).take(self.codes)

    def decoded(self) -> Array:
        plain = {type(value) for value in self.values} in ({str}, {int})
        return np.array(self.values, None if plain else object).take(self.codes)


_VARYING: Final = (np.ndarray, Choice, Refs)


class Spread:
    """A field of an event that differs between entities: `value` has a place for every entity of the swarm."""

    __slots__ = ("value",)

    def __init__(self, size: int, rows: Array, value: Array | Choice | Refs) -> None:
        given = value if isinstance(value, np.ndarray) else value.codes
        column = np.zeros(size, given.dtype)  # a speculative batch reads the others too
        column[rows] = given
        self.value: Any = column
        if not isinstance(value, np.ndarray):
            self.value = Choice(column, value.values) if isinstance(value, Choice) else Refs(column, value.book)


class Lookup:
    """An array that all entities share, such as a bound table. Bare, it would pass for a value of each."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    def __bool__(self) -> bool:
        raise not_a_number(self)

    def __repr__(self) -> str:
        return "a whole array; index it, or keep it in a field"


def shared(value: Any) -> Any:
    """A Python object as a value that is the same for all entities."""
    return Lookup(np.asarray(value)) if is_array(value) else value_of(value, 0, "")


def members(items: Any) -> Any:
    """A container that all entities share, with each thing in it as `shared` gives it."""
    if isinstance(items, dict):
        return dict(zip(members(list(items)), members(list(items.values())), strict=True))
    if not isinstance(items, list | tuple | set | frozenset) or set(map(type, items)) <= {int, float, str, bool}:
        return items
    return (list if isinstance(items, list | tuple) else set)(map(shared, items))


def is_unknown(value: Any) -> bool:
    """Whether `value` is `UNKNOWN`, or was computed from it."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "b" and not len(value)


def varies(value: Any) -> bool:
    return isinstance(value, _VARYING)


def part_of(value: Any, places: Any) -> Any:
    return value[places] if varies(value) else value


def kind_of(value: Any) -> str:
    """NumPy's letter for a bool, an int or a float; "O" for all else."""
    if isinstance(value, np.ndarray):
        return str(value.dtype.kind)
    return (
        "b" if isinstance(value, bool) else "i" if isinstance(value, int) else "f" if isinstance(value, float) else "O"
    )


def truth(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.dtype.kind == "b" else value != 0
    if isinstance(value, Refs):
        return value.codes != 0
    return value.map(bool) if isinstance(value, Choice) else bool(value)


def number(value: Any) -> Any:
    """`value` as ints or floats."""
    if isinstance(value, np.ndarray):
        return value.astype(np.int64) if value.dtype.kind == "b" else value
    if isinstance(value, Choice):
        return number(value.map(number))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return value
    raise not_a_number(value)


def not_a_number(value: Any) -> Unfit:
    return Unfit(f"a swarm calculates with ints and floats, not with {value!r:.60}")


def as_choice(value: Any, size: int) -> Choice:
    if isinstance(value, Choice):
        return value
    if isinstance(value, Refs):
        raise Unfit("a reference can be compared with another, stored in a `ref` field, sent, or sent to")
    if not isinstance(value, np.ndarray):
        return Choice(np.zeros(size, np.uint8), (value,))
    if value.dtype.kind != "b":
        raise Unfit("a value cannot be a number for some entities and text or None for others")
    return Choice(value.view(np.uint8), (False, True))


def can_be_ref(value: Any) -> bool:
    if isinstance(value, Choice):
        return all(map(can_be_ref, value.values))
    return value is None or isinstance(value, Refs | str) or is_unknown(value) or is_actor(value)


def as_refs(value: Any, size: int) -> Refs:
    if isinstance(value, Refs):
        return value
    if not can_be_ref(value):
        what = _WORDS.get(kind_of(value)) or ("a choice" if varies(value) else f"{value!r:.60}")
        raise Unfit(f"{what} is no reference; give that of an actor or an entity, an actor's name, or None")
    choice = as_choice(None if is_unknown(value) else value, size)
    return Refs.listed(choice.values)[choice.codes]


def merged(size: int, parts: Sequence[tuple[Array, Any]]) -> Any:
    """One value from parts, each with the places that it is for."""
    if any(isinstance(value, Refs) for _, value in parts):
        refs = Refs(np.zeros(size, np.int64), Book())
        for places, value in parts:
            refs.codes[places] = as_refs(value, len(places)).codes_in(refs.book)
        return refs
    kinds = {kind_of(value) for _, value in parts}
    if "O" in kinds and not all(_is_numeric(value) for _, value in parts):
        codes = np.empty(size, np.intp)
        known: dict[tuple[type, Any], int] = {}
        for places, value in parts:
            codes[places] = as_choice(value, len(places)).map(lambda one: _code(known, one))
        return Choice(codes, tuple(one for _, one in known))
    if kinds != {"b"}:
        parts = [(places, number(value)) for places, value in parts]
        kinds = {kind_of(value) for _, value in parts}
    result: Array = np.empty(size, np.float64 if "f" in kinds else np.int64 if "i" in kinds else np.bool_)
    for places, value in parts:
        result[places] = value
    return result


def _is_numeric(value: Any) -> bool:
    return "O" not in map(kind_of, value.values if isinstance(value, Choice) else [value])


def _code(known: dict[tuple[type, Any], int], value: Any) -> int:
    try:
        return known.setdefault((type(value), value), len(known))
    except TypeError:
        raise Unfit(f"a {type(value).__name__} cannot differ between the entities of a swarm") from None


def is_array(given: Any) -> bool:
    return hasattr(given, "__array__") and np.ndim(given) > 0


def is_huge(value: Any) -> Any:
    """Whether an int lies beyond the range in which floats hold every whole number."""
    return (value > _EXACT) | (value < -_EXACT)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy wraps or rounds numbers of this type where a swarm's 64-bit ints and floats do not."""
    return dtype.kind in "iuf" and dtype not in (np.int64, np.float64)


def value_of(given: Any, size: int, what: str) -> Any:
    """A value for `size` entities, from what the user's Python gave as `what`."""
    if not is_array(given):
        return given.item() if isinstance(given, np.ndarray | np.generic) else given
    array = np.asarray(given)
    if array.shape != (size,):
        raise Unfit(f"{what} has the shape {array.shape}; give one value for all, or one for each of {size:,} entities")
    if array.dtype.kind == "O" and size and all(type(item) in (int, float) for item in array):
        array = np.array(array.tolist())
        if array.dtype.kind == "O":
            raise Unfit(f"{what} holds a whole number of more than 64 bits; use floats")
    kind = array.dtype.kind
    if kind == "u" and size and array.max() > HIGHEST:
        raise Unfit(f"{what} holds a whole number of more than 64 bits; use floats")
    if kind in "biuf":
        return array.astype(np.bool_ if kind == "b" else np.float64 if kind == "f" else np.int64, copy=False)
    if kind not in "OUT":
        raise Unfit(f"{what} holds {array.dtype}; give bools, numbers, text or members of an enum")
    if kind == "O" and is_actor(next((item for item in array if item is not None), None)):
        if not all(map(can_be_ref, array)):
            raise Unfit(f"{what} holds references among other things; give only references and None")
        return Refs.listed(array)
    codes, left = np.zeros(size, np.intp), np.arange(size)
    found: list[Any] = []
    while len(left):
        if len(found) >= limits.SWARM_CHOICES:
            raise Unfit(f"{what} has more than {limits.SWARM_CHOICES} different values; number them instead")
        same = array[left] == array[left[:1]]
        same[0] = True
        codes[left[same]] = len(found)
        found.append(array.item(left[0]))
        left = left[~same]
    return Choice(codes, tuple(found))


def _distinct(numbers: Array) -> Choice:
    found, codes = np.unique(numbers, return_inverse=True)
    return Choice(codes, tuple(found.tolist()))


class Column:
    """How one data field is kept. That of an enum holds places in `choices`, and a `ref` field codes in a `book`."""

    __slots__ = ("name", "field", "choices", "dtype", "refers")

    def __init__(self, name: str, field: Field) -> None:
        """Raises `Unfit` for a field that no array can hold."""
        self.name, self.field, self.refers = name, field, field.kind == "ref"
        self.choices = (*field.choices, None) if field.choices and field.optional else field.choices
        if len(self.choices) > limits.SWARM_CHOICES:
            raise Unfit(f"the field {name!r} has more than {limits.SWARM_CHOICES} choices; make it an int")
        if field.kind == "text":
            raise Unfit(f"the field {name!r} is free text; list its choices in `fields`, or use a Literal or an Enum")
        if not self.choices and (field.kind not in DTYPES or (field.optional and not self.refers)):
            what = "can be None" if field.optional else f"is of the type {field.kind!r}"
            raise Unfit(f"the field {name!r} {what}; a swarm's fields are bools, ints, floats, enums and refs")
        self.dtype = np.dtype(np.uint8 if self.choices else DTYPES[field.kind])

    def read(self, stored: Array, book: Any = None) -> Any:
        return Choice(stored, self.choices) if self.choices else Refs(stored, book) if self.refers else stored

    def shown(self, stored: Array, book: Any = None) -> Array:
        """As the user's Python sees it."""
        shown: Array = self.read(stored, book).decoded() if self.choices or self.refers else stored
        return shown

    def stored(self, value: Any, book: Any = None) -> Any:
        """What to put in the array, for a value that the chart assigns."""
        if self.refers:
            return as_refs(value, 0).codes_in(book) if varies(value) else as_refs(value, 1).codes_in(book)[0]
        if self.choices:
            return self._codes(value)
        if isinstance(value, Choice) and _is_numeric(value):
            value = number(value)
        kind = kind_of(value)
        if kind not in _FITS[self.field.kind]:
            what = _WORDS.get(kind) or ("text or a choice" if isinstance(value, Choice) else f"{value!r:.60}")
            advice = "give it a default such as 0.0, or round with int()" if kind == "f" else "convert the value"
            raise Unfit(f"the {self.field.kind} field {self.name!r} of a swarm cannot hold {what}; {advice}")
        if self.field.kind == "int" and not varies(value) and not LOWEST <= value <= HIGHEST:
            raise OverflowError(f"the number does not fit the 64 bits of the field {self.name!r}")
        return value

    def _codes(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = _distinct(value)
        if not isinstance(value, Choice):
            if value not in self.choices:
                raise Unfit(f"the field {self.name!r} cannot be {value!r:.60}; it has {self.choices!r:.200}")
            return self.choices.index(value)
        codes = value.map(lambda one: self.choices.index(one) if one in self.choices else -1)
        if len(codes) and codes.min() < 0:
            self._codes(value.values[value.codes[codes.argmin()]])
        return codes

    def checked(self, given: Any, size: int, book: Any = None) -> Any:
        """What to put in the array, for a value from outside. It is checked as `Machine.set` checks it."""
        if isinstance(given, list | tuple | range):
            given = np.array(given, object if self.choices or self.refers else None)
        value = value_of(given, size, f"the value of {self.name!r}")
        if self.choices and isinstance(value, np.ndarray):
            value = _distinct(value)
        if isinstance(value, Choice):
            value = Choice(value.codes, tuple(map(self.field.check, value.values)))
        elif not varies(value):
            value = self.field.check(value)
        elif size and isinstance(value, np.ndarray):
            self.field.check(value.item(0))
        if varies(value) and not size:
            return np.empty(0, self.dtype)
        try:
            return self.stored(value, book)
        except OverflowError as error:
            raise DataError(str(error)) from None
