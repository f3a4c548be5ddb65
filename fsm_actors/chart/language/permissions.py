"""What an expression may read or change of a value, which depends on the value's class."""

from __future__ import annotations

import types
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from typing import Any, Final

from fsm_actors.chart.events import Event
from fsm_actors.chart.objects import has_fields
from fsm_actors.space.members import Neighbour, NeighbourData

_INTERNALS: Final = (
    *(type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.CodeType),
    *(types.FrameType, types.TracebackType, types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType),
    *(types.CellType, types.MethodWrapperType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GenericAlias, partial, property, staticmethod, classmethod, super),
)
_OWN_ATTRIBUTES: Final = {
    "ActorRef": ("name", "data", "alive", "states", "outcome", "reason"),
    "DurableRef": ("name", "data", "alive", "states", "outcome", "reason"),  # all but the first raise, with advice
    "EntityRef": ("name", "data", "alive", "states", "id"),
    "Scheduled": ("pending",),
}
_REFERENCES: Final = frozenset({"ActorRef", "DurableRef", "EntityRef"})

class_of: Callable[[object], Any] = type  # to a type checker, a class is not hashable


@lru_cache(maxsize=1024)
def own_names(kind: Any) -> tuple[str, ...]:
    """The names of the classes of this package that `kind` is or extends, unless it is a record of plain data."""
    if issubclass(kind, (Event, BaseException)) or has_fields(kind):
        return ()
    return tuple(base.__name__ for base in kind.__mro__ if str(base.__module__).startswith("fsm_actors."))


@lru_cache(maxsize=4096)
def is_open(kind: Any, name: str) -> bool:
    """Whether an expression may read the attribute `name` of an instance."""
    if issubclass(kind, _INTERNALS):
        return False
    if issubclass(kind, (AttributeError, UnicodeError)) and name in ("obj", "object"):  # whatever it failed on
        return False
    own = own_names(kind)
    is_data = not own or kind in (Neighbour, NeighbourData) or own == ("Fields",)
    return is_data or any(name in _OWN_ATTRIBUTES.get(base, ()) for base in own)


@lru_cache(maxsize=1024)
def is_internal(kind: Any) -> bool:
    return issubclass(kind, _INTERNALS)


def is_actor(value: object) -> bool:
    """Whether it is the reference of an actor, or of an entity of a swarm."""
    return not _REFERENCES.isdisjoint(own_names(class_of(value)))


def is_own(value: object) -> bool:
    """Whether it is an object of this package, whose contents are not part of any actor's data."""
    return bool(own_names(class_of(value)))


def can_change(value: object) -> bool:
    """Whether an expression might change it, or something inside it."""
    return _can_change(class_of(value))


@lru_cache(maxsize=1024)
def _can_change(kind: Any) -> bool:
    fixed = (Number, str, bytes, type(None), Enum, *_INTERNALS)
    return not issubclass(kind, fixed) and _REFERENCES.isdisjoint(own_names(kind))
