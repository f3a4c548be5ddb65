"""The user's own objects: what sort of class they have, what they hold, and how to make one without running its code.

A *model* is a class of attrs or pydantic, and a *row* is one that SQLAlchemy or Django maps to a table. These
libraries are never imported. Each is known by an attribute that it leaves on its classes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Final, Generic, Self, TypeVar

from fsm_actors.chart.copying import copied

T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)

TRANSIENT: Final = "fsm_actors.transient"
EXTRA, PRIVATE, GIVEN = "__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__"
PYDANTIC_SLOTS: Final = (EXTRA, PRIVATE, GIVEN)
_HASH: Final = "_attrs_cached_hash"
_ABSENT: Final = object()


class Request(Generic[R_co]):
    """The base class for an event whose reply has a known type.

    After `class Pay(Request[int])`, a type checker knows that `await ref.ask(Pay())` is an `int`. The subclass may be a
    dataclass, an attrs or pydantic class, or a plain class. Nothing is checked at run time.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        def _with_reply(self) -> tuple[Self, R_co]:
            """Lets a type checker learn both the event's class and its reply's from one argument."""


def by_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Caches the result for each class. Type checkers reject a class as an argument of a bare `lru_cache`."""
    return lru_cache(maxsize=1024)(function)


def is_transient(field: dataclasses.Field[Any]) -> bool:
    return TRANSIENT in field.metadata


def is_pydantic(cls: type) -> bool:
    """Whether it is a subclass of `BaseModel`. That class itself and pydantic's dataclasses do not count."""
    return hasattr(cls, GIVEN) and cls.__module__ != "pydantic.main"


def takes_extras(cls: Any) -> bool:
    return is_pydantic(cls) and cls.model_config.get("extra") == "allow"


def is_attrs(cls: type) -> bool:
    return hasattr(cls, "__attrs_attrs__")


def is_sqlalchemy(cls: type) -> bool:
    return hasattr(cls, "_sa_class_manager")


def is_row(cls: Any) -> bool:
    return is_sqlalchemy(cls) or hasattr(getattr(cls, "_meta", None), "concrete_fields")


@by_class
def is_model(cls: Any) -> bool:
    return (is_attrs(cls) or is_pydantic(cls)) and not is_row(cls)


@by_class
def has_fields(cls: Any) -> bool:
    """Whether an instance is a set of named values, and so can be an event."""
    return dataclasses.is_dataclass(cls) or is_model(cls) or (issubclass(cls, Request) and cls is not Request)


@by_class
def is_frozen(cls: Any) -> bool:
    if is_pydantic(cls):
        return bool(cls.model_config.get("frozen"))
    if is_attrs(cls):
        return getattr(cls.__setattr__, "__name__", "") == "_frozen_setattrs"
    return issubclass(cls, tuple) or bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


@by_class
def declared_names(cls: Any) -> tuple[str, ...]:
    """The fields of a dataclass or a model, and the columns of a row."""
    if is_sqlalchemy(cls):
        return tuple(cls._sa_class_manager.mapper.columns.keys())
    if is_row(cls):
        return tuple(field.attname for field in cls._meta.concrete_fields)
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if is_pydantic(cls):
        return tuple(cls.model_fields)
    return tuple(field.name for field in getattr(cls, "__attrs_attrs__", ()))


@by_class
def layout_of(cls: Any) -> tuple[tuple[str, ...], frozenset[str]]:
    """The attributes that a class declares and saves, and those that are never saved."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    bases = [base for base in cls.__mro__ if base is not SimpleNamespace]
    members = [(base, *item) for base in bases for item in vars(base).items()]
    skipped = {field.name for field in fields if is_transient(field)} | {"__orig_class__", _HASH}
    skipped |= {name for _, name, member in members if isinstance(member, cached_property)}
    # attrs gives a cached property a slot, and reading that would call the property.
    slots = [
        n for base, n, one in members if isinstance(one, MemberDescriptorType) and "__attrs_attrs__" not in vars(base)
    ]
    names = dict.fromkeys([*declared_names(cls), *slots])
    return tuple(name for name in names if name not in skipped), frozenset(skipped)


def attributes(value: Any) -> dict[str, Any]:
    """What an object holds, apart from transient fields and cached properties."""
    cls: Any = type(value)
    names, skipped = layout_of(cls)
    if GIVEN in names:  # reading a deprecated field of pydantic's as an attribute would give a warning
        names = PYDANTIC_SLOTS
    found = {name: item for name in names if (item := getattr(value, name, _ABSENT)) is not _ABSENT}
    if len(loose := getattr(value, "__dict__", ())) > len(found) or (loose and not loose.keys() <= found.keys()):
        found.update({name: item for name, item in vars(value).items() if name not in skipped})
    return found


def fields_in(value: Any) -> dict[str, Any]:
    """What people are shown of an object: its declared fields if it has any, and else its attributes.

    A row shows only the columns that are loaded, since reading any other would be a query.
    """
    cls: Any = type(value)
    names, held = declared_names(cls), getattr(value, "__dict__", {})
    if is_row(cls) or is_pydantic(cls):
        return {name: held[name] for name in names if name in held} | (getattr(value, EXTRA, None) or {})
    if names:
        return {name: getattr(value, name, None) for name in names}
    return attributes(value) if layout_of(cls)[0] and not cls.__module__.startswith("fsm_actors.") else dict(held)


def lacking(cls: Any, held: Mapping[str, Any]) -> list[str]:
    """The attributes that an instance of a model lacks, and that a restore would require or give a default."""
    if is_pydantic(cls):
        private = {name: one for name, one in cls.__private_attributes__.items() if name not in (held[PRIVATE] or ())}
        wanted = [
            *cls.model_fields,
            *(name for name, one in private.items() if one.default_factory or is_given(one.default)),
        ]
    else:
        wanted = [one.name for one in getattr(cls, "__attrs_attrs__", ()) if one.init or is_given(one.default)]
    return [name for name in wanted if name not in held]


def is_given(default: Any) -> bool:
    """False for the marks by which attrs and pydantic say that there is no default."""
    return type(default).__name__ not in ("_Nothing", "PydanticUndefinedType")


def blank(cls: Any) -> Any:
    """An instance that has no fields yet. Its class's constructor and validators do not run."""
    made = object.__new__(cls)
    if is_pydantic(cls):
        object.__setattr__(made, EXTRA, {} if takes_extras(cls) else None)
        object.__setattr__(made, PRIVATE, None)
        object.__setattr__(made, GIVEN, set())
    elif is_attrs(cls) and _HASH in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ()):
        object.__setattr__(made, _HASH, None)
    return made


def fill(holder: Any, values: Mapping[str, Any]) -> None:
    """Sets attributes, even of a frozen class. It skips one with no slot, since the class has dropped that field."""
    for name, value in values.items():
        if name.startswith("__") and not (is_pydantic(type(holder)) and _fits_slot(name, value)):
            raise ValueError(f"{name!r:.40} names no field")
        try:  # noqa: SIM105 (`suppress` would take most of the time)
            object.__setattr__(holder, name, value)
        except AttributeError:
            pass


def _fits_slot(name: str, value: Any) -> bool:
    return isinstance(value, set) if name == GIVEN else name in PYDANTIC_SLOTS and isinstance(value, dict | None)


def contents(value: Any) -> list[str] | None:
    """For `copied`: the attributes of a dataclass or a model, apart from transient ones. A row is never copied."""
    cls: Any = type(value)
    if is_model(cls):
        return list(attributes(value))
    if dataclasses.is_dataclass(cls) and not is_row(cls):
        return [field.name for field in dataclasses.fields(cls) if not is_transient(field)]
    return None


def copy_of(data: Any) -> Any:
    """A copy of data that is no dataclass, and of the containers, arrays, dataclasses and models in it."""

    def inside(value: Any) -> list[str] | None:
        if value is data:
            return list(attributes(value))
        return [] if hasattr(type(value), "__array_interface__") else contents(value)

    return data if is_row(type(data)) else copied(data, inside)
