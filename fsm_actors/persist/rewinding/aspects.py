"""The ways in which an object holds things: as items, in slots, or in its `__dict__`. One object may have several.

An aspect works on all objects of one class at once, and keeps what they hold in one flat list. So its loops mostly
run in C, and it makes few containers, which the cycle collector would otherwise go through again and again.
"""

from __future__ import annotations

from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, repeat
from random import Random
from types import MemberDescriptorType
from typing import Any, Final, NamedTuple

flat: Final = chain.from_iterable
_UNSET: Final = object()
_HOOKS: Final = ("__setattr__", "__getattr__", "__getattribute__")
_vars: Final[Callable[[Any], dict[str, Any]]] = vars


class Aspect(NamedTuple):
    """`read` gives the values that some objects hold, and a layout, which is all else that `write` needs.

    `inside` picks the values that may have content of their own.
    """

    read: Callable[[list[Any]], tuple[list[Any], Any]]
    write: Callable[[list[Any], list[Any], Any], None] | None
    inside: Callable[[list[Any], Any], Collection[Any]] = lambda values, layout: values


def _pieces(values: Iterable[Any], sizes: list[int]) -> Iterator[Iterator[Any]]:
    """Each must be used up before the next."""
    return map(islice, repeat(iter(values)), sizes)


# Items. These go by the methods of the base class, as a subclass may have given its own another meaning.


def _in_a_collection(cls: Any, add: Callable[[Any, Any], object]) -> Aspect:
    def write(objects: list[Any], values: list[Any], sizes: list[int]) -> None:
        deque(map(cls.clear, objects), 0)
        deque(map(add, objects, _pieces(values, sizes)), 0)

    return Aspect(lambda objects: (list(flat(map(cls.__iter__, objects))), list(map(cls.__len__, objects))), write)


def _in_a_mapping(cls: Any, add: Callable[[Any, Any], object]) -> Aspect:
    def read(objects: list[Any]) -> tuple[list[Any], Any]:
        return [*flat(map(cls.keys, objects)), *flat(map(cls.values, objects))], list(map(cls.__len__, objects))

    def write(objects: list[Any], values: list[Any], sizes: list[int]) -> None:
        deque(map(cls.clear, objects), 0)
        deque(map(add, objects, _pieces(zip(values, values[len(values) // 2 :], strict=False), sizes)), 0)

    return Aspect(read, write)


def _add_in_order(mapping: OrderedDict[Any, Any], pairs: Iterable[tuple[Any, Any]]) -> None:
    for key, value in pairs:
        OrderedDict.__setitem__(mapping, key, value)


def _by_copies(
    read: Callable[[Any], Any], put: Callable[[Any, Any], object], inside: Callable[[Any], Iterable[Any]] = lambda _: ()
) -> Aspect:
    def write(objects: list[Any], _values: list[Any], copies: list[Any]) -> None:
        deque(map(put, objects, copies), 0)

    return Aspect(lambda objects: ([], list(map(read, objects))), write, lambda _, copies: list(inside(copies)))


def _overwrite(buffer: Any, copy: Any) -> None:
    buffer[:] = copy  # with no change of size, this is allowed while NumPy has a view of it


def _overwrite_array(values: Any, copy: Any) -> None:
    if values.flags.writeable:
        values.__array__()[...] = copy


_FIXED: Final = Aspect(lambda objects: (list(flat(objects)), None), None)
ITEMS: Final[dict[type, Aspect]] = {
    tuple: _FIXED,
    frozenset: _FIXED,
    list: _in_a_collection(list, list.extend),
    set: _in_a_collection(set, set.update),
    deque: _in_a_collection(deque, deque.extend),
    dict: _in_a_mapping(dict, dict.update),
    OrderedDict: _in_a_mapping(OrderedDict, _add_in_order),
    bytearray: _by_copies(bytes, _overwrite),
    array: _by_copies(lambda values: values[:], _overwrite),
    Random: _by_copies(Random.getstate, Random.setstate),
}
NUMPY_ITEMS: Final = _by_copies(
    lambda values: values.__array__().copy(),
    _overwrite_array,
    lambda copies: flat(copy.ravel().tolist() for copy in copies if copy.dtype.hasobject),
)


# Attributes


def in_dict(left_alone: Collection[str]) -> Aspect:
    def read(objects: list[Any]) -> tuple[list[Any], Any]:
        dicts = list(map(_vars, objects))
        if left_alone:
            dicts = [{name: value for name, value in one.items() if name not in left_alone} for one in dicts]
        return list(flat(map(dict.values, dicts))), (list(flat(dicts)), list(map(len, dicts)))

    def write(objects: list[Any], values: list[Any], layout: tuple[list[str], list[int]]) -> None:
        (names, sizes), dicts, start = layout, list(map(_vars, objects)), 0
        deque(map(dict.update, dicts, _pieces(zip(names, values, strict=True), sizes)), 0)
        for held, size in zip(dicts, sizes, strict=True):
            if len(held) > size:
                for name in held.keys() - {*names[start : start + size], *left_alone}:
                    del held[name]
            start += size

    return Aspect(read, write)


def slots_of(cls: type) -> dict[str, Any]:
    members = (item for base in reversed(cls.__mro__) if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


def in_slots(cls: type, slots: dict[str, Any], closed: Collection[str], own: Mapping[str, str]) -> Aspect:
    """The values of the `closed` slots are put back, but not looked into.

    `own` has the slots whose containers nothing else holds, each with the source of an empty one. Those are mostly
    empty, and it is quicker to make them anew than to keep track of them.
    """
    names, members = list(slots), list(slots.values())
    targets = "".join(f"one.{name}, " for name in names)
    row = "".join(f"one.{name} or None, " if name in own else f"one.{name}, " for name in names)
    refill = "".join(f"\n  if one.{name} is None: one.{name} = {empty}" for name, empty in own.items())
    tests = {name: f"one.{name}" if name in own else f"one.{name} is not None" for name in names if name not in closed}
    look = "".join(f"\n  if {test}: found.append(one.{name})" for name, test in tests.items())
    code: dict[str, Any] = {}
    exec(  # the names of slots are identifiers, so no other text can get in here
        f"def read(objects):\n values, found = [], []\n for one in objects:\n  values += ({row}){look}\n"
        " return values, found\n"
        f"def write(objects, rows):\n for one, ({targets}) in zip(objects, rows):\n  pass{refill}",
        code,
    )
    hooked = any(getattr(cls, hook, None) is not getattr(object, hook, None) for hook in _HOOKS)
    is_plain = not hooked and all(getattr(cls, name) is slots[name] for name in names)

    def read(objects: list[Any]) -> Any:
        """The layout is what to look into. It is None if a slot is empty, or if the class watches its attributes."""
        if is_plain:
            with suppress(AttributeError):
                return code["read"](objects)
        return [_slot(member, one) for one in objects for member in members], None

    def write(objects: list[Any], values: list[Any], found: list[Any] | None) -> None:
        rows = zip(*[iter(values)] * len(names), strict=True)
        if found is not None:
            code["write"](objects, rows)
            return
        for one, row in zip(objects, rows, strict=True):
            for member, value in zip(members, row, strict=True):
                member.__set__(one, value)
                if value is _UNSET:
                    member.__delete__(one)

    return Aspect(read, write, lambda values, found: values if found is None else found)


def _slot(member: Any, one: Any) -> Any:
    try:
        return member.__get__(one)
    except AttributeError:
        return _UNSET
