"""The ways in which an object holds things: as items, in slots, or in its `__dict__`. One object may have several.

Each aspect works on all objects of one class at once, so that the loops are short and mostly run in C.
"""

from __future__ import annotations

from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain
from random import Random
from types import MemberDescriptorType
from typing import Any, Final, NamedTuple

flat: Final = chain.from_iterable
_UNSET: Final = object()
_vars: Final[Callable[[Any], dict[str, Any]]] = vars


class Aspect(NamedTuple):
    """`read` gives a row for each object, which is a shallow copy that nothing changes. `write` puts the rows back.

    `inside` takes the rows and gives the values in them that may have content of their own.
    """

    read: Callable[[list[Any]], list[Any]]
    write: Callable[[list[Any], list[Any]], None] | None
    inside: Callable[[list[Any]], Iterable[Any]] = lambda rows: ()


def one_by_one(
    read: Callable[[Any], Any],
    write: Callable[[Any, Any], object],
    inside: Callable[[list[Any]], Iterable[Any]] = lambda rows: (),
) -> Aspect:
    def write_all(objects: list[Any], rows: list[Any]) -> None:
        deque(map(write, objects, rows), 0)

    return Aspect(lambda objects: list(map(read, objects)), write_all, inside)


# Items. These go by the methods of the base class, as a subclass may have given its own another meaning.


def _refilling(cls: Any, read: Callable[[Any], Any], add: Any, inside: Callable[[Any], Iterable[Any]] = flat) -> Aspect:
    def write(objects: list[Any], rows: list[Any]) -> None:
        deque(map(cls.clear, objects), 0)
        deque(map(add, objects, rows), 0)

    return Aspect(lambda objects: list(map(read, objects)), write, inside)


def _values(rows: list[dict[Any, Any]]) -> Iterable[Any]:
    return flat(map(dict.values, rows))


def _keys_and_values(rows: list[dict[Any, Any]]) -> Iterable[Any]:
    return chain(flat(rows), _values(rows))


def _add_in_order(mapping: OrderedDict[Any, Any], row: dict[Any, Any]) -> None:
    for key, value in row.items():
        OrderedDict.__setitem__(mapping, key, value)


def _overwrite(buffer: Any, row: Any) -> None:
    buffer[:] = row  # with no change of size, this is allowed while NumPy has a view of it


def _overwrite_array(values: Any, row: Any) -> None:
    if values.flags.writeable:
        values.__array__()[...] = row


_FIXED: Final = Aspect(lambda objects: objects, None, flat)
ITEMS: Final[dict[type, Aspect]] = {
    tuple: _FIXED,
    frozenset: _FIXED,
    list: _refilling(list, list.copy, list.extend),
    set: _refilling(set, set.copy, set.update),
    deque: _refilling(deque, list, deque.extend),
    dict: _refilling(dict, dict.copy, dict.update, _keys_and_values),
    OrderedDict: _refilling(OrderedDict, lambda one: dict(OrderedDict.items(one)), _add_in_order, _keys_and_values),
    bytearray: one_by_one(bytes, _overwrite),
    array: one_by_one(lambda values: values[:], _overwrite),
    Random: one_by_one(Random.getstate, Random.setstate),
}
NUMPY_ITEMS: Final = one_by_one(
    lambda values: values.__array__().copy(),
    _overwrite_array,
    lambda rows: flat(row.ravel().tolist() for row in rows if row.dtype.hasobject),
)


# Attributes


def in_dict(left_alone: Collection[str]) -> Aspect:
    def read(objects: list[Any]) -> list[Any]:
        rows = list(map(dict.copy, map(_vars, objects)))
        for name in left_alone:
            for row in rows:
                row.pop(name, None)
        return rows

    def write(objects: list[Any], rows: list[Any]) -> None:
        for held, row in zip(map(_vars, objects), rows, strict=True):
            held.update(row)
            if len(held) > len(row):
                for name in [name for name in held if name not in row and name not in left_alone]:
                    del held[name]

    return Aspect(read, write, _values)


def slots_of(cls: type) -> dict[str, Any]:
    members = (item for base in reversed(cls.__mro__) if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


def in_slots(cls: type, slots: dict[str, Any], closed: Collection[str]) -> Aspect:
    """The values of the `closed` slots are put back, but not looked into."""
    names = sorted(slots, key=closed.__contains__)
    members, opened = [slots[name] for name in names], sum(name not in closed for name in names)
    row, values = "".join(f"one.{name}, " for name in names), "".join(f"row[{at}], " for at in range(opened))
    code: dict[str, Any] = {}
    exec(  # the names of slots are identifiers, so no other text can get in here
        f"def read(objects): return [({row}) for one in objects]\n"
        f"def write(objects, rows):\n for one, ({row}) in zip(objects, rows): pass\n"
        f"def inside(rows): return [value for row in rows for value in ({values}) if value is not None]",
        code,
    )
    hooked = any(getattr(cls, hook, None) is not getattr(object, hook, None) for hook in _HOOKS)
    direct = not hooked and all(getattr(cls, name) is slots[name] for name in names)

    def read(objects: list[Any]) -> list[Any]:
        if direct:
            with suppress(AttributeError):
                return code["read"](objects)  # type: ignore[no-any-return]
        return _Careful(tuple([_slot(member, one) for member in members]) for one in objects)

    def write(objects: list[Any], rows: list[Any]) -> None:
        if type(rows) is not _Careful:
            code["write"](objects, rows)
            return
        for one, row in zip(objects, rows, strict=True):
            for member, value in zip(members, row, strict=True):
                member.__set__(one, value)
                if value is _UNSET:
                    member.__delete__(one)

    return Aspect(read, write, flat if opened == len(names) else code["inside"])


_HOOKS: Final = ("__setattr__", "__getattr__", "__getattribute__")


class _Careful(list[Any]):
    """Rows that plain assignments cannot put back, as a slot is empty or the class watches its attributes."""


def _slot(member: Any, one: Any) -> Any:
    try:
        return member.__get__(one)
    except AttributeError:
        return _UNSET
