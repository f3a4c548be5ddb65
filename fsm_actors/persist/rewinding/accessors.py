"""The ways in which an object holds things: as items, in slots, or in its `__dict__`. One object may have several.

An accessor works on all objects of one class at once, and keeps what they hold in one flat list. So its loops mostly
run in C, and it makes few containers, which the cycle collector would otherwise go through again and again.
"""

from __future__ import annotations

from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain, compress, islice, repeat
from keyword import iskeyword
from random import Random
from types import MemberDescriptorType
from typing import Any, Final, NamedTuple

flat: Final = chain.from_iterable
UNSET: Final = object()
_HOOKS: Final = ("__setattr__", "__getattr__", "__getattribute__")
_vars: Final[Callable[[Any], dict[str, Any]]] = vars


class Accessor(NamedTuple):
    """`read` gives the values that some objects hold, and a layout, which is all else that `write` needs.

    `inside` picks the values that may have content of their own. `hashes` says that writing hashes some of them.
    """

    read: Callable[[list[Any]], tuple[list[Any], Any]]
    write: Callable[[list[Any], list[Any], Any], None] | None
    inside: Callable[[list[Any], Any], Collection[Any]] = lambda values, layout: values
    hashes: bool = False


def _pieces(values: Iterable[Any], sizes: list[int]) -> Iterator[Iterator[Any]]:
    """Each must be used up before the next."""
    return map(islice, repeat(iter(values)), sizes)


# Items. These go by the methods of the base class, as a subclass may have given its own another meaning.


def _in_a_collection(cls: Any, add: Callable[[Any, Any], object]) -> Accessor:
    def write(objects: list[Any], values: list[Any], sizes: list[int]) -> None:
        deque(map(cls.clear, objects), 0)
        deque(map(add, objects, _pieces(values, sizes)), 0)

    def read(objects: list[Any]) -> tuple[list[Any], Any]:
        plain = _without_overrides(cls, objects)
        return list(flat(plain)), list(map(len, plain))

    return Accessor(read, write, hashes=cls is set)


def _without_overrides(cls: Any, objects: list[Any]) -> list[Any]:
    """The objects, which have one class, or plain copies if that is a subclass. Built-ins read these fastest."""
    return [list(cls.__iter__(one)) for one in objects] if objects and type(objects[0]) is not cls else objects


def _in_a_mapping(cls: Any, add: Callable[[Any, Any], object]) -> Accessor:
    def read(objects: list[Any]) -> tuple[list[Any], Any]:
        return [*flat(map(cls.keys, objects)), *flat(map(cls.values, objects))], list(map(cls.__len__, objects))

    def write(objects: list[Any], values: list[Any], sizes: list[int]) -> None:
        deque(map(cls.clear, objects), 0)
        deque(map(add, objects, _pieces(zip(values, values[len(values) // 2 :], strict=False), sizes)), 0)

    return Accessor(read, write, hashes=True)


def _add_in_order(mapping: OrderedDict[Any, Any], pairs: Iterable[tuple[Any, Any]]) -> None:
    for key, value in pairs:
        OrderedDict.__setitem__(mapping, key, value)


def _by_copies(
    read: Callable[[Any], Any], put: Callable[[Any, Any], object], inside: Callable[[Any], Iterable[Any]] = lambda _: ()
) -> Accessor:
    def write(objects: list[Any], _values: list[Any], copies: list[Any]) -> None:
        deque(map(put, objects, copies), 0)

    return Accessor(lambda objects: ([], list(map(read, objects))), write, lambda _, copies: list(inside(copies)))


def by_rows(names: tuple[str, ...], put: Callable[..., object] | None = None) -> Accessor:
    """For a class written in C that holds values under these names. `put` takes an object and its values."""

    def write(objects: list[Any], values: list[Any], _layout: None) -> None:
        assert put is not None
        deque(map(put, objects, *[iter(values)] * len(names)), 0)

    return Accessor(lambda objects: ([getattr(one, name) for one in objects for name in names], None), put and write)


def _overwrite(buffer: Any, copy: Any) -> None:
    buffer[:] = copy  # with no change of size, this is allowed while NumPy has a view of it


def _refill(mapping: dict[Any, Any], copy: dict[Any, Any]) -> None:
    dict.clear(mapping)
    dict.update(mapping, copy)


def _overwrite_array(values: Any, copy: Any) -> None:
    if values.flags.writeable:
        values.__array__()[...] = copy


_FIXED: Final = Accessor(lambda objects: (list(flat(objects)), None), None)
ITEMS: Final[dict[type, Accessor]] = {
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
CLOSED_DICT: Final = _by_copies(dict.copy, _refill)
"""For a dict whose keys and values need not be looked into."""
NUMPY_ITEMS: Final[dict[str, Accessor]] = {  # by name, since NumPy may not be installed
    "numpy.ndarray": _by_copies(
        lambda values: values.__array__().copy(),
        _overwrite_array,
        lambda copies: flat(copy.ravel().tolist() for copy in copies if copy.dtype.hasobject),
    ),
    "numpy.random._generator.Generator": by_rows(("bit_generator",)),
    "numpy.random.mtrand.RandomState": _by_copies(
        lambda one: one.get_state(legacy=False), lambda one, state: one.set_state(state)
    ),
    "numpy.random.bit_generator.BitGenerator": _by_copies(
        lambda one: (one.state, one.seed_seq),
        lambda one, copy: setattr(one, "state", copy[0]),
        lambda copies: (seeds for _, seeds in copies),
    ),
    # It counts the generators that it has spawned, and only its constructor can set that count.
    "numpy.random.bit_generator.SeedSequence": _by_copies(
        lambda one: one.state, lambda one, state: type(one).__init__(one, **state)
    ),
}


# Attributes


def in_dict(left_alone: Collection[str]) -> Accessor:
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

    return Accessor(read, write)


def slots_of(cls: type) -> dict[str, Any]:
    members = (item for base in reversed(cls.__mro__) if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


class Hints(NamedTuple):
    """What is known of the attributes of a class. All but the first are about slots, and only save time."""

    left_alone: Collection[str] = ()
    closed: Collection[str] = ()  # their values are put back, but not looked into
    rare: Collection[str] = ()  # they mostly hold None, which is not kept
    own: Mapping[str, str] = {}  # the source of the empty or zero value that they mostly hold, and never share


def in_slots(cls: type, slots: dict[str, Any], hints: Hints) -> Accessor:
    members = list(slots.values())
    hooked = any(getattr(cls, hook, None) is not getattr(object, hook, None) for hook in _HOOKS)
    is_plain = not hooked and all(
        getattr(cls, name) is member and not iskeyword(name) for name, member in slots.items()
    )
    code_without = cache(lambda unset: _compiled([name for name in slots if name not in unset], hints))

    def read(objects: list[Any]) -> Any:
        """The layout is None if the objects differ in which slots are unset, or if the class watches its attributes."""
        if is_plain and objects:
            unset = tuple([name for name in slots if not hasattr(objects[0], name)])
            if not any(any(map(hasattr, objects, repeat(name))) for name in unset):
                with suppress(AttributeError):
                    values, layout = code_without(unset)[0](objects)
                    return values, (*layout, unset)
        return [_slot(member, one) for one in objects for member in members], None

    def write(objects: list[Any], values: list[Any], layout: Any) -> None:
        if layout is not None:
            _, holders, names, unset = layout
            code_without(unset)[1](objects, iter(values))
            deque(map(setattr, holders, names, values[len(values) - len(names) :]), 0)
            for name in unset:
                deque(map(delattr, compress(objects, map(hasattr, objects, repeat(name))), repeat(name)), 0)
            return
        for one, row in zip(objects, zip(*[iter(values)] * len(members), strict=True), strict=True):
            for member, value in zip(members, row, strict=True):
                member.__set__(one, value)
                if value is UNSET:
                    member.__delete__(one)

    return Accessor(read, write, lambda values, layout: layout[0] if layout else values)


def _compiled(names: list[str], hints: Hints) -> tuple[Any, Any]:
    """Functions that read and write the slots of many objects.

    The values are a row for each object, and then what the rare and own slots hold. The layout is the values to look
    into, and the object and the name of each of those last values.
    """
    empty = {name: hints.own.get(name, "None") for name in names if name in hints.own or name in hints.rare}
    usual = [name for name in names if name not in empty]
    row = "".join(f"one.{name}, " for name in usual)
    reading = ["def read(objects):", " values = []", " for one in objects:", f"  values += ({row})"]
    if empty or hints.closed:
        reading.insert(1, " found, holders, names = [], [], []")
        reading += [f"  found.append(one.{name})" for name in usual if name not in hints.closed]
        for name in empty:
            test = f"one.{name}" if name in hints.own else f"one.{name} is not None"
            look = "" if name in hints.closed else f"; found.append(one.{name})"
            reading.append(f"  if {test}: holders.append(one); names.append({name!r}){look}")
        reading += [" values += map(getattr, holders, names)", " return values, (found, holders, names)"]
    else:
        reading.append(" return values, (values, (), ())")
    writing = ["def write(objects, values):", f" for one, {row} in zip(objects, *[values] * {len(usual)}):"]
    writing += [f"  one.{name} = {source}" for name, source in empty.items()] or ["  pass"]
    code: dict[str, Any] = {}
    exec("\n".join(reading + writing), code)  # the names of slots are identifiers, so no other text can get in here
    return code["read"], code["write"]


def _slot(member: Any, one: Any) -> Any:
    try:
        return member.__get__(one)
    except AttributeError:
        return UNSET
