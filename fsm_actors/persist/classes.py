"""The classes that saved values may name. They come from the charts alone: a file never causes an import.

A chart knows, in this order: what was registered with it or given to it as an event; its data class and the
classes in that one's annotations; its bindings; and the classes that its callbacks, and the constructors of its
plain classes, can see.
"""

from __future__ import annotations

import builtins
import dataclasses
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, ModuleType
from typing import Any

from fsm_actors.chart.data import Schema
from fsm_actors.chart.hints import hints_of
from fsm_actors.chart.model import Model
from fsm_actors.chart.objects import has_fields, is_model, is_pydantic, is_row

Functions = tuple[Callable[[Any], Any], ...]
"""How a class is saved and loaded; empty for one that is saved by its attributes."""


def registered(models: Iterable[Model]) -> dict[type, Functions]:
    """The classes that can be saved only because a chart says so. A chart's data class is one."""
    parts = [part for model in models for part in model.parts]
    found: dict[type, Functions] = {cls: () for part in parts for cls in (part.spec.data, part.schema.cls)}
    for part in parts:
        found.update({cls: functions for cls, functions in part.spec.classes.items() if functions is not None})
    return found


def is_record(cls: type) -> bool:
    """Whether instances are nothing but their fields, and so can be made without running the class's code."""
    return has_fields(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


def is_pure(cls: type) -> bool:
    """False for a class that is built on `dict` or the like, or is not written in Python."""
    return not any(isinstance(vars(base).get("__new__"), BuiltinFunctionType) for base in cls.__mro__[:-1])


def known_to(model: Model) -> dict[str, list[type]]:
    """The classes of a chart by name, the likeliest first."""
    given = [cls for part in model.parts for cls in (*part.spec.classes, part.spec.data)]
    declared = [field.cls for part in model.parts for field in part.schema.fields.values()]
    bound = [value for part in model.parts for value in part.spec.bindings.values()]
    functions = [action.function for action in model.actions() if action.function]
    plain = [cls for cls in given if not (is_record(cls) or is_row(cls))]
    makers = [vars(base).get("__init__") for cls in plain for base in cls.__mro__]
    hinted = [hint for cls in plain for hint in hints_of(cls).values()]
    return by_name([*given, *declared, *bound, *_seen_by([*functions, *filter(callable, bound), *makers]), *hinted])


def annotated(owner: type | Schema, name: str) -> dict[str, list[type]]:
    """The classes in the annotation of one field, which tell namesakes apart."""
    if not isinstance(owner, Schema):
        return by_name([hints(owner).get(name)])
    part, _, rest = name.partition(".")
    return annotated(owner.parts[part][0], rest) if part in owner.parts else annotated(owner.cls, name)


def hints(cls: Any) -> dict[str, Any]:
    return _hints_of_model(cls) if is_model(cls) else hints_of(cls)


@lru_cache(maxsize=256)
def _hints_of_model(cls: Any) -> dict[str, Any]:
    """For pydantic, its own view of the fields, in which local names and type variables are resolved.

    For attrs, the classes of the defaults are added, under keys that cannot be the name of a field.
    """
    if not is_pydantic(cls):
        defaults = {f"={one.name}": getattr(one.default, "factory", type(one.default)) for one in cls.__attrs_attrs__}
        return hints_of(cls) | defaults
    private = {name: hint for name, hint in hints_of(cls).items() if name in cls.__private_attributes__}
    return private | {name: info.annotation for name, info in cls.model_fields.items()}


def by_name(values: Iterable[Any]) -> dict[str, list[type]]:
    """The classes among `values`, and those in their annotations."""
    found: dict[type, None] = {}

    def add(value: Any) -> None:
        if typing.get_origin(value) is not None and value is not typing.Generic:  # which is its own origin
            for argument in (typing.get_origin(value), *typing.get_args(value)):
                add(type(argument) if isinstance(argument, Enum) else argument)
        elif isinstance(value, ModuleType):  # as in `except httpx.ReadTimeout`
            members = [member for member in list(vars(value).values()) if isinstance(member, type)]
            found.update({cls: None for cls in members if issubclass(cls, Exception | Enum) or is_record(cls)})
        elif isinstance(value, type) and value not in found:
            found[value] = None
            if is_record(value):
                near: list[Any] = [*hints(value).values(), *vars(value).values(), *type.__subclasses__(value)]
                for inner in near:
                    add(type(inner) if isinstance(inner, Enum) else inner)
                for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
                    add(field.default_factory)
                    add(type(field.default))

    packages: dict[ModuleType, None] = {}
    for value in values:
        add(value)
        if isinstance(value, ModuleType):
            packages[value] = None
    found.update({cls: None for package in packages for cls in _errors_below(package, 2)})
    names: dict[str, list[type]] = {}
    for cls in found:
        names.setdefault(cls.__name__, []).append(cls)
    return names


def _errors_below(package: ModuleType, levels: int) -> Iterator[type]:
    """Those in a package's imported modules of errors, as in `except urllib.error.URLError`. None hides a built-in."""
    for name, module in list(vars(package).items()) if levels else ():
        if type(module) is ModuleType and module.__name__ == f"{package.__name__}.{name}":
            for cls in list(vars(module).values()) if name.startswith(("err", "exc")) else ():
                if issubclass(type(cls), type) and issubclass(cls, Exception) and not hasattr(builtins, cls.__name__):
                    yield cls
            yield from _errors_below(module, levels - 1)


def _seen_by(functions: Iterable[Any]) -> Iterator[Any]:
    modules: dict[int, dict[str, Any]] = {}
    for function in functions:
        function = getattr(function, "func", function)  # a partial
        function = getattr(function, "__func__", function)
        if hasattr(function, "__code__"):
            yield from hints_of(function).values()
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # it is empty
                    yield cell.cell_contents
            modules[id(function.__globals__)] = function.__globals__
    for names in modules.values():
        yield from list(names.values())
