"""An image of all the objects that some roots lead to.

It holds the objects themselves, each with a shallow copy of its content, and puts that content back into them. So
whatever refers to an object still does, what was shared stays shared, and an image can be used any number of times.
"""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import Context
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from itertools import groupby
from numbers import Number
from pathlib import PurePath
from types import EllipsisType, FunctionType, GenericAlias, ModuleType, NoneType, SimpleNamespace, UnionType
from typing import Any, Final
from weakref import ref

from fsm_actors.chart.objects import is_sqlalchemy, is_transient
from fsm_actors.persist.classes import Functions, is_pure
from fsm_actors.persist.encoding import full_name
from fsm_actors.persist.rewinding.accessors import ITEMS, NUMPY_ITEMS, Accessor, Hints, in_dict, in_slots, slots_of
from fsm_actors.persist.rewinding.callables import BOUND, CALLABLES, rebound

_CONSTANTS: Final = (NoneType, range, slice, Enum, date, time, timedelta, tzinfo, PurePath, re.Pattern, BaseException)
_NOT_FOLLOWED: Final = (type, GenericAlias, UnionType, EllipsisType, ModuleType, ref, Context)
_CONSTANTS_BY_NAME: Final = {
    *("uuid.UUID", "fractions.Fraction", "operator.attrgetter", "operator.itemgetter"),
    *("numpy.generic", "numpy.dtype", "numpy.ufunc", "numpy._ArrayFunctionDispatcher"),
    "logging.Logger",  # which leads to all loggers of the process, and to their files
}
_COMPILED_FUNCTIONS: Final = ("method_descriptor", "wrapper_descriptor", "cython_function_or_method")
_SCALARS: Final = (Number, str, bytes)  # which hold nothing, unless a subclass gives them attributes
_WRITTEN_IN_C: Final = 1 << 7 | 1 << 8  # the flags of a class that cannot be instantiated, or cannot be changed
_set_class: Final = object.__dict__["__class__"].__set__  # which a frozen class cannot refuse
_Group = tuple[type, Accessor, list[Any], list[Any], Any]  # some objects of one class, and what was read of them


class Opaque(Exception):
    """An object of this class has content that cannot be read or put back."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


NO_HINTS: Final = Hints()


class AccessorTable:
    """Knows the accessors of each class. Those with none never change, or are to be left as they are."""

    def __init__(self, custom: Mapping[type, Functions]) -> None:
        self.custom = custom  # the classes that charts have registered with `save` and `load`
        self.leaves: set[type] = {object}
        self._accessors: dict[type, list[Accessor]] = {}

    def accessors_of(self, cls: type) -> list[Accessor]:
        if cls not in self._accessors:
            self._accessors[cls] = self.make_accessors(cls)
            if not self._accessors[cls]:
                self.leaves.add(cls)
        return self._accessors[cls]

    def parts_of(self, cls: type, objects: list[Any]) -> Iterable[tuple[type, list[Any]]]:
        """A shortcut to what only these objects hold, by class. The containers among that are not looked into."""
        return ()

    def functions_of(self, cls: type) -> Functions:
        return next((self.custom[base] for base in cls.__mro__ if base in self.custom), ())

    def make_accessors(self, cls: type, hints: Hints = NO_HINTS) -> list[Accessor]:
        left_alone = hints.left_alone
        bases = list(map(full_name, cls.__mro__))
        if functions := self.functions_of(cls):
            return [Accessor(lambda objects: ([_saved(functions[0], one) for one in objects], None), None)]
        if issubclass(cls, _CONSTANTS + _NOT_FOLLOWED) or not _CONSTANTS_BY_NAME.isdisjoint(bases):
            return []
        if cls.__name__ in _COMPILED_FUNCTIONS:
            return []
        if cls is FunctionType:
            return [CALLABLES[cls]]
        accessors = [ITEMS[base] for base in cls.__mro__ if base in ITEMS][:1]
        accessors += [NUMPY_ITEMS[base] for base in bases if base in NUMPY_ITEMS]
        accessors += [CALLABLES[base] for base in cls.__mro__ if base in CALLABLES]
        if not (accessors or issubclass(cls, _SCALARS) or _is_its_attributes(cls)):
            raise Opaque(cls)
        if dataclasses.is_dataclass(cls):
            left_alone = [*left_alone, *(field.name for field in dataclasses.fields(cls) if is_transient(field))]
        if slots := {name: member for name, member in slots_of(cls).items() if name not in left_alone}:
            accessors.append(in_slots(cls, slots, hints))
        if cls.__dictoffset__:
            accessors.append(in_dict(left_alone))
        return accessors


def _is_its_attributes(cls: type) -> bool:
    """Generators and locks have no constructor by which `is_pure` could tell. SQLAlchemy's session tracks its rows."""
    if is_sqlalchemy(cls):
        return False
    return issubclass(cls, SimpleNamespace) or (is_pure(cls) and not cls.__flags__ & _WRITTEN_IN_C)


def _saved(save: Callable[[Any], Any], value: Any) -> Any:
    try:
        return save(value)
    except Exception as error:
        raise Opaque(type(value)) from error


class Image:
    """It looks into `members`, all of one class, even if that is a leaf. `objects` has all the others, by id."""

    __slots__ = ("objects", "_table", "_groups")

    def __init__(self, roots: Iterable[Any], table: AccessorTable, members: Sequence[Any] = ()) -> None:
        self._table = table
        self._groups: list[_Group] = []
        self.objects: dict[int, Any] = {}
        seen, leaves = self.objects, table.leaves
        found = [root for root in roots if type(root) not in leaves]
        if members:
            found += self._read(type(members[0]), list(members))
        while found:
            new = dict(zip(map(id, found), found, strict=True))
            for key in new.keys() & seen.keys():
                del new[key]
            seen |= new
            level, found = defaultdict[type, list[Any]](list), []
            for cls, alike in groupby(new.values(), type):
                level[cls] += alike
            for cls, objects in level.items():
                found += self._read(cls, objects)

    def _read(self, cls: type, objects: list[Any]) -> list[Any]:
        """Returns what they hold that is to be read in turn."""
        found: list[Any] = []
        table, leaves = self._table, self._table.leaves
        for accessor in table.accessors_of(cls):
            values, layout = accessor.read(objects)
            self._groups.append((cls, accessor, objects, values, layout))
            if not leaves.issuperset(map(type, inside := accessor.inside(values, layout))):
                found += [value for value in inside if type(value) not in leaves]
        for kind, parts in table.parts_of(cls, objects):
            if kind in ITEMS:
                self._groups.append((kind, ITEMS[kind], parts, *ITEMS[kind].read(parts)))
            else:
                found += self._read(kind, parts)
        return found

    def put_back(self) -> None:
        """Sets and dicts come last, the inner ones first, because a key's hash may depend on what the key holds."""
        hashing = [group for group in reversed(self._groups) if group[1].hashes]
        self._write([group for group in self._groups if not group[1].hashes] + hashing)
        if any(self._table.functions_of(cls) for cls, *_ in self._groups if self._table.custom):
            successors = self._load_custom()
            self._write(hashing)
            self._substitute(successors)

    @staticmethod
    def _write(groups: list[_Group]) -> None:
        for cls, accessor, objects, values, layout in groups:
            if accessor.write is not None:
                if not {cls}.issuperset(map(type, objects)):  # a reload gives data the class of its new chart
                    for one in objects:
                        _set_class(one, cls)
                accessor.write(objects, values, layout)

    def _load_custom(self) -> dict[int, Any]:
        """What `save` gave is as it was by now. An object takes over the attributes of what `load` makes of that.

        One that is more than its attributes cannot, so the new one takes its place wherever it was held.
        """
        successors, plain = dict[int, Any](), AccessorTable({})
        for cls, _, objects, values, _ in reversed(self._groups):  # the inner ones first
            if not (functions := self._table.functions_of(cls)):
                continue
            self._substitute(successors)
            for one, saved in zip(objects, values, strict=True):
                new = functions[1](_replaced(saved, successors))
                if type(new) is cls and _is_its_attributes(cls):
                    for accessor in plain.accessors_of(cls):
                        assert accessor.write is not None
                        accessor.write([one], *accessor.read([new]))
                else:
                    successors[id(one)] = new
        return successors

    def _substitute(self, successors: dict[int, Any]) -> None:
        for _, accessor, objects, values, layout in self._groups if successors else ():
            if accessor.write is not None:
                accessor.write(objects, [_replaced(value, successors) for value in values], layout)


def _replaced(value: Any, successors: dict[int, Any]) -> Any:
    if isinstance(value, BOUND) and id(value.__self__) in successors:
        return rebound(value, successors[id(value.__self__)])
    if id(value) in successors or not isinstance(value, tuple | frozenset):
        return successors.get(id(value), value)
    items = [_replaced(item, successors) for item in value]
    same = all(new is old for new, old in zip(items, value, strict=True))
    return value if same else getattr(value, "_make", type(value))(items)
