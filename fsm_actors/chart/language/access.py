"""Run-time helpers that read attributes, call listed methods, and change what a field holds.

An attribute is data or it is refused: nothing is read from, or gives, a module, class, function, frame or
generator. Of this package's own objects only the listed attributes can be read. A map's keys read as attributes.
"""

from __future__ import annotations

import types
from collections import defaultdict, deque
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.events import Event
from fsm_actors.chart.language import owners, sizes
from fsm_actors.chart.language.permissions import class_of, is_actor, is_internal, is_open, own_names
from fsm_actors.errors import DataError, suggest

_OWN_METHODS: Final = {
    **dict.fromkeys(("ActorRef", "DurableRef", "EntityRef", "Neighbour"), ("is_in",)),
    "Scheduled": ("cancel",),
}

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
_ABSENT: Final = object()
_SHORT: Final = 37
_MARKS: Final = frozenset(round(_SHORT * 1.27**step) | 1 for step in range(60))
"""Lengths about a quarter apart. None is round, since a window of fixed length would pass it at each insertion."""


def attribute(holder: Any, name: str) -> Any:
    if isinstance(holder, dict):
        if name not in holder:
            raise DataError(f"the map has no key {name!r}{suggest(name, map(str, holder))}")
        return holder[name]
    kind = class_of(holder)
    if is_open(kind, name):
        try:
            value = getattr(holder, name)
        except AttributeError:
            if holder is not None:
                raise
            advice = "test for it first, as in `nearest(5).hp if nearest(5) else 0`"
            raise AttributeError(f"{name!r} is read of None, as when a search finds no one; {advice}") from None
        kind = class_of(value)
        if kind in sizes.NUMBERS or not is_internal(kind):
            return value
    elif kind.__name__ in ("ActorRef", "EntityRef") and not hasattr(kind, name):
        advice = f"for a field, write neighbour(event.other).{name} or the like in a space, or else add `.data`"
        raise DataError(f"an expression cannot read {name!r} of {kind.__name__}; {advice}")
    raise DataError(f"an expression cannot read {name!r} of {type(holder).__name__}; use a Python binding")


class GuardedDefaultDict:
    """A `defaultdict` that is being read. If it is another actor's, it must not gain the key."""

    def __init__(self, holder: defaultdict[Any, Any], me: Any, *sources: Any) -> None:
        self.holder, self.me, self.sources = holder, me, sources

    def __getitem__(self, key: Any) -> Any:
        holder = self.holder
        if key not in holder and holder.default_factory:
            owners.note([holder], self.me, self.sources)
            try:
                owners.check(self.me, [holder])
            except DataError:
                return holder.default_factory()
        return holder[key]


def cancel(holder: Any, me: Any, *sources: Any) -> Any:
    owners.note([holder], me, sources)
    owners.check(me, [holder])
    return method(holder, "cancel")


def _check_method(table: dict[type, tuple[str, ...]], holder: Any, name: str) -> None:
    known = table.get(type(holder)) or next((names for kind, names in table.items() if isinstance(holder, kind)), ())
    if name not in known:
        raise DataError(f"an expression cannot call {name!r} on {type(holder).__name__}{suggest(name, known)}")


def method(holder: Any, name: str, /, *args: Any) -> Any:
    """Calls a method that leaves `holder` as it is."""
    if type(holder) not in _READERS and any(name in _OWN_METHODS.get(base, ()) for base in own_names(class_of(holder))):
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


def _passes_mark(before: int, after: int) -> bool:
    return not _MARKS.isdisjoint(range(before + 1, after + 1))


class Place:
    """A container or record that is about to change, reached from the value of a field (`root`).

    Weighing the root at each insertion would make filling a list quadratic. So `crowd` counts how many places like
    this one the root may have, and the root is weighed only if it would be too heavy with this item in every one of
    them. Items that each pass that test could still add up, so the container itself is weighed whenever its length
    passes one of `_MARKS`. Nothing is remembered, so the same change is refused in a replay or after a restore.
    """

    __slots__ = ("root", "value", "crowd", "me", "way")

    def __init__(self, root: Any, me: Any) -> None:
        self.root = self.value = root
        self.crowd = 1
        self.me = me
        self.way: tuple[Any, ...] = ()  # from the first object that is not copied when stored, up to `value`

    def item(self, key: Any) -> Place:
        if self.way or type(self.value) not in sizes.COPIED:
            self._expect_container()
            if isinstance(self.value, defaultdict):  # which changes by being read
                self.changing()
            self.way += (self.value,)
        self.crowd *= len(self.value)
        self.value = self.value[key]
        return self

    def attribute(self, name: str) -> Place:
        if isinstance(self.value, dict):
            return self.item(name)
        self.way += (self.value,)
        self.root = self.value = attribute(self._record(), name)
        self.crowd = 1
        return self

    def changing(self) -> Any:
        """The value, unless it is another actor's."""
        if self.way or type(self.value) not in sizes.COPIED:
            owners.check(self.me, (*self.way, self.value))
        return self.value

    def set_item(self, key: Any, value: Any) -> None:
        if self.way or type(self.value) not in sizes.COPIED:
            self._expect_container()
            self.changing()
        if isinstance(self.value, dict) and key not in self.value:
            self._make_room((key, value), 1)
        elif sizes.weigh(value) > 1:  # a number in place of another adds nothing
            self._make_room((value,), 1, grows=False)
        self.value[key] = sizes.copied(value)

    def set_attribute(self, name: str, value: Any) -> None:
        if isinstance(self.value, dict):
            self.set_item(name, value)
            return
        record = self._record()
        owners.check(self.me, (*self.way, record))
        if not is_open(class_of(record), name) or callable(old := getattr(record, name, _ABSENT)):
            raise DataError(f"an expression cannot assign {name!r} of {type(record).__name__}; use a Python binding")
        if old is _ABSENT and not isinstance(record, types.SimpleNamespace):
            known = [known for known in dir(record) if known[0] != "_"]
            raise DataError(f"{type(record).__name__} has no attribute {name!r}{suggest(name, known)}")
        setattr(record, name, sizes.kept(value))

    def call(self, name: str, /, *args: Any) -> Any:
        holder = self.value if type(self.value) in sizes.COPIED and not self.way else self.changing()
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

    def _make_room(self, items: Any, count: int, *, grows: bool = True) -> None:
        weight = 0
        for item in items:
            weight += 1 if type(item) is float else sizes.weigh(item, limits.VALUE_SIZE - weight)
        after, crowd, most = len(self.value) + count, self.crowd, limits.VALUE_SIZE
        if weight * after * crowd <= most:
            marked = grows and (after in _MARKS if count == 1 else _passes_mark(after - count, after))
            if not marked and (weight <= 1 or weight * _SHORT * crowd <= most):  # below the first mark, be stricter
                return
            held = sizes.weigh(self.value, most - weight) + weight
            if self.value is not self.root and held * max(crowd, _SHORT * marked) > most:
                held = sizes.weigh(self.root, most - weight) + weight
        else:
            held = sizes.weigh(self.root, most - weight) + weight
        if held > sizes.LARGE:
            self.me.check_room(held)

    def _expect_container(self) -> None:
        if not isinstance(self.value, sizes.CONTAINERS):
            raise DataError(f"an expression changes items of lists and maps, not of {type(self.value).__name__}")

    def _record(self) -> Any:
        if is_actor(self.value):
            raise DataError("an expression cannot change another actor; send it an event")
        if isinstance(self.value, (Event, BaseException)):
            raise DataError("an expression cannot change an event or an error; copy what it needs into a field")
        return self.value
