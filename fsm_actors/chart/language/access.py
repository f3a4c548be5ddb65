"""Run-time helpers that read attributes, call listed methods, and change what a field holds.

An attribute is data or it is refused: nothing is read from, or gives, a module, class, function, frame or
generator. Of this package's own objects only the listed attributes can be read. A map's keys read as attributes.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.events import Event
from fsm_actors.chart.language import sizes
from fsm_actors.errors import DataError, suggest

_INTERNALS: Final = (
    *(type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.CodeType),
    *(types.FrameType, types.TracebackType, types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType),
    *(types.CellType, types.MethodWrapperType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GenericAlias, partial, property, staticmethod, classmethod, super),
)
_OWN_ATTRIBUTES: Final = {
    "ActorRef": ("name", "data", "alive", "states", "outcome", "reason"),
    "Scheduled": ("pending",),
}
_OWN_METHODS: Final = {"ActorRef": ("is_in",), "Scheduled": ("cancel",)}

_TEXT_METHODS: Final = (
    *("lower", "upper", "title", "capitalize", "casefold", "strip", "lstrip", "rstrip", "removeprefix"),
    *("removesuffix", "startswith", "endswith", "split", "splitlines", "partition", "replace", "join", "count"),
    *("find", "isdigit", "isalpha"),
)
_SET_METHODS: Final = ("union", "intersection", "difference", "issubset", "issuperset", "isdisjoint", "copy")
_READERS: Final[dict[type, tuple[str, ...]]] = {
    str: _TEXT_METHODS,
    list: ("count", "index", "copy"),
    dict: ("get", "keys", "values", "items", "copy"),
    set: _SET_METHODS,
    frozenset: _SET_METHODS,
    tuple: ("count", "index"),
    deque: ("count", "index", "copy"),
}
_CHANGERS: Final[dict[type, tuple[str, ...]]] = {
    list: ("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"),
    dict: ("update", "setdefault", "pop", "clear"),
    set: ("add", "update", "discard", "remove", "pop", "clear"),
    deque: ("append", "appendleft", "extend", "pop", "popleft", "remove", "clear"),
}
READING: Final = tuple(dict.fromkeys(name for names in (*_READERS.values(), *_OWN_METHODS.values()) for name in names))
CHANGING: Final = tuple(dict.fromkeys(name for names in _CHANGERS.values() for name in names))
_ADDING: Final = frozenset({"append", "appendleft", "add", "insert", "setdefault"})


_kind: Callable[[object], Any] = type  # to a type checker, a class is not hashable


@lru_cache(maxsize=1024)
def _own_names(kind: Any) -> tuple[str, ...]:
    """The names of the classes of this package that `kind` is or extends, unless it is a record of plain data."""
    if issubclass(kind, (Event, BaseException)) or hasattr(kind, "__dataclass_fields__"):
        return ()
    return tuple(base.__name__ for base in kind.__mro__ if str(base.__module__).startswith("fsm_actors."))


@lru_cache(maxsize=4096)
def _is_open(kind: Any, name: str) -> bool:
    if issubclass(kind, _INTERNALS):
        return False
    if issubclass(kind, (AttributeError, UnicodeError)) and name in ("obj", "object"):  # whatever it failed on
        return False
    own = _own_names(kind)
    return not own or any(name in _OWN_ATTRIBUTES.get(base, ()) for base in own)


@lru_cache(maxsize=1024)
def _is_internal(kind: Any) -> bool:
    return issubclass(kind, _INTERNALS)


def is_actor(value: object) -> bool:
    return "ActorRef" in _own_names(_kind(value))


def attribute(holder: Any, name: str) -> Any:
    if isinstance(holder, dict):
        if name not in holder:
            raise DataError(f"the map has no key {name!r}{suggest(name, map(str, holder))}")
        return holder[name]
    kind = _kind(holder)
    if _is_open(kind, name):
        value = getattr(holder, name)
        kind = _kind(value)
        if kind in sizes.NUMBERS or not _is_internal(kind):
            return value
    raise DataError(f"an expression cannot read {name!r} of {type(holder).__name__}; use a Python binding")


def _check_method(table: dict[type, tuple[str, ...]], holder: Any, name: str) -> None:
    known = table.get(type(holder)) or next((names for kind, names in table.items() if isinstance(holder, kind)), ())
    if name not in known:
        raise DataError(f"an expression cannot call {name!r} on {type(holder).__name__}{suggest(name, known)}")


def method(holder: Any, name: str, /, *args: Any) -> Any:
    """Calls a method that leaves `holder` as it is."""
    if type(holder) not in _READERS and any(name in _OWN_METHODS.get(base, ()) for base in _own_names(_kind(holder))):
        return getattr(holder, name)(*args)
    _check_method(_READERS, holder, name)
    if name == "join":
        return sizes.joined(holder, *args)
    if name == "replace" and len(args) > 1 and isinstance(args[1], str):
        growth = holder.count(args[0]) * (len(args[1]) - len(args[0]))
        if growth > limits.VALUE_SIZE * sizes.TEXT_PER_ITEM:
            raise sizes.too_large()
    if name.endswith("strip") and args and len(args[0] or "") > 1000:  # the time is the product of both lengths
        raise DataError(f"`{name}` takes at most 1,000 characters to remove")
    if name in _SET_METHODS:
        args = tuple(map(sizes.items_of, args))
    result = getattr(holder, name)(*args)
    if name in ("keys", "values", "items"):
        return list(result)
    return result if name == "get" else sizes.sized(result)


class Place:
    """A container or record that is about to change, reached from the value of a field (`root`).

    Weighing the root at each insertion would make filling a list quadratic. So `crowd` counts how many
    places like this one the root may have, and the root is weighed only if an item this heavy in every one of
    them would be too much. The n-th item that passes unseen weighs at most 1/n of the limit, so the root stays
    within a small multiple of it.
    """

    __slots__ = ("root", "value", "crowd")

    def __init__(self, root: Any) -> None:
        self.root = self.value = root
        self.crowd = 1

    def item(self, key: Any) -> Place:
        self._expect_container()
        self.crowd *= len(self.value)
        self.value = self.value[key]
        return self

    def attribute(self, name: str) -> Place:
        return self.item(name) if isinstance(self.value, dict) else Place(attribute(self._record(), name))

    def set_item(self, key: Any, value: Any) -> None:
        self._expect_container()
        if isinstance(self.value, dict) and key not in self.value:
            self._make_room((key, value), 1)
        elif sizes.weigh(value) > 1:  # a number in place of another adds nothing
            self._make_room((value,), 1)
        self.value[key] = sizes.copied(value)

    def set_attribute(self, name: str, value: Any) -> None:
        if isinstance(self.value, dict):
            self.set_item(name, value)
            return
        record = self._record()
        if not _is_open(_kind(record), name) or (hasattr(record, name) and callable(getattr(record, name))):
            raise DataError(f"an expression cannot assign {name!r} of {type(record).__name__}; use a Python binding")
        if not isinstance(record, types.SimpleNamespace) and not hasattr(record, name):
            known = [known for known in dir(record) if known[0] != "_"]
            raise DataError(f"{type(record).__name__} has no attribute {name!r}{suggest(name, known)}")
        setattr(record, name, sizes.kept(value))

    def call(self, name: str, /, *args: Any) -> Any:
        holder = self.value
        _check_method(_CHANGERS, holder, name)
        if name in _ADDING:
            self._make_room(args[1:] if name == "insert" else args, 1)
            args = tuple(map(sizes.copied, args))
        elif name in ("extend", "update") and args:
            if len(args) > 1:
                raise DataError(f"`{name}` takes one container, not {len(args)}")
            more: Any
            if isinstance(holder, dict):
                more = args[0] if isinstance(args[0], dict) else dict(sizes.items_of(args[0]))
                self._make_room([*more, *more.values()], len(more))
            else:
                more = sizes.items_of(args[0])
                self._make_room(more, len(more))
            args = (sizes.copied(more),)
        elif name == "pop" and isinstance(holder, set) and holder and not args:
            first = min(holder, key=sizes.rank)
            holder.remove(first)
            return first
        return getattr(holder, name)(*args)

    def _make_room(self, items: Any, count: int) -> None:
        weight = 0
        for item in items:
            weight += sizes.weigh(item, limits.VALUE_SIZE - weight)
        if count and weight * (len(self.value) + count) * self.crowd > limits.VALUE_SIZE:
            sizes.weigh(self.root, limits.VALUE_SIZE - weight)

    def _expect_container(self) -> None:
        if not isinstance(self.value, sizes.CONTAINERS):
            raise DataError(f"an expression changes items of lists and maps, not of {type(self.value).__name__}")

    def _record(self) -> Any:
        if is_actor(self.value):
            raise DataError("an expression cannot change another actor; send it an event")
        if isinstance(self.value, (Event, BaseException)):
            raise DataError("an expression cannot change an event or an error; copy what it needs into a field")
        return self.value
