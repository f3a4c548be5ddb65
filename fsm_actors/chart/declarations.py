"""Which fields a data class has, and how its constructor takes them, for each sort of class."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from inspect import Parameter
from itertools import pairwise
from types import FunctionType, MemberDescriptorType
from typing import Any, Final, NamedTuple, cast

from fsm_actors.chart import objects
from fsm_actors.chart.hints import hints_of, signature_of
from fsm_actors.errors import DataError

_LIBRARIES: Final = ("pydantic", "sqlalchemy", "django", "builtins")
_DJANGO_TYPES: Final = {"Integer": int, "Auto": int, "Float": float, "Boolean": bool, "Char": str, "Text": str}


class Declared(NamedTuple):
    name: str
    annotation: Any
    default: Callable[[], Any] | None  # makes a fresh default value; None if the field must be given
    transient: bool = False
    optional: bool = False  # whether it takes None, whatever its annotation says
    convert: Callable[[Any], Any] | None = None  # how the class itself reads a value of another type


def declared_by(cls: Any) -> list[Declared]:
    if objects.is_row(cls):
        fields = _of_sqlalchemy(cls) if objects.is_sqlalchemy(cls) else _of_django(cls)
        return _with_constants(cls, list(fields))
    if dataclasses.is_dataclass(cls):
        return list(_of_dataclass(cls))
    if objects.is_pydantic(cls):
        return _with_constants(cls, [_of_pydantic(name, info) for name, info in cls.model_fields.items()])
    hints = hints_of(cls)
    written = {one.name: one for one in (_of_attrs if objects.is_attrs(cls) else _of_plain)(cls, hints)}
    if (sample := default_instance(cls)) is None:  # which would show best what the class holds
        return list(written.values())
    names = [name for name in dir(sample) if name[0] != "_" and not callable(getattr(sample, name, len))]
    names += [name for name in objects.declared_names(cls) if name in written and name not in names]
    return [
        written.get(name, Declared(name, hints.get(name, Any), None))._replace(default=partial(_sampled, cls, name))
        for name in names
        if not isinstance(getattr(cls, name, None), property)
    ]


def default_instance(cls: type) -> Any:
    """An instance that is made with no arguments, or None if that fails."""
    if not required_by(cls):
        with suppress(Exception):
            return cls()
    return None


def _sampled(cls: type, name: str) -> Any:
    return getattr(cls(), name)


def _same(value: Any) -> Any:
    return value


def _of_dataclass(cls: Any) -> Iterator[Declared]:
    hints = hints_of(cls)
    for field in dataclasses.fields(cls):
        default: Callable[[], Any] | None = None
        if type(field.default).__name__ == "FieldInfo":  # in a dataclass of pydantic's
            default = _of_pydantic(field.name, field.default).default
        elif field.default is not dataclasses.MISSING:
            default = partial(_same, field.default)
        elif field.default_factory is not dataclasses.MISSING:
            default = field.default_factory
        annotation = hints.get(field.name, Any)
        yield Declared(field.name, annotation, default, objects.is_transient(field), field.default is None)


def _of_pydantic(name: str, info: Any) -> Declared:
    def default() -> Any:
        if getattr(info, "default_factory_takes_validated_data", False):
            raise _dependent(name)
        return info.get_default(call_default_factory=True)

    @cache
    def validator() -> Callable[[Any], Any]:
        validate = sys.modules["pydantic"].TypeAdapter(info.annotation).validate_python
        return partial(validate, **_by_name(validate))

    def convert(value: Any) -> Any:
        return validator()(value)

    return Declared(
        name, info.annotation, None if info.is_required() else default, False, info.default is None, convert
    )


def _of_attrs(cls: Any, hints: Mapping[str, Any]) -> Iterator[Declared]:
    def default(field: Any) -> Any:
        if getattr(field.default, "takes_self", False) or not objects.is_given(field.default):
            raise _dependent(field.name)
        value = field.default.factory() if type(field.default).__name__ == "Factory" else field.default
        return field.converter(value) if callable(field.converter) else value

    for field in cls.__attrs_attrs__:
        required = field.init and not objects.is_given(field.default)
        # The constructor runs a converter itself, so the value is handed on as it is.
        convert = _same if field.converter else None
        if field.name[0] != "_" or required:
            maker = None if required else partial(default, field)
            yield Declared(field.name, hints.get(field.name, Any), maker, False, field.default is None, convert)


def _dependent(name: str) -> DataError:
    return DataError(f"the field {name!r} has no default of its own, as its class works it out; set it instead")


def _of_sqlalchemy(cls: Any) -> Iterator[Declared]:
    columns, required = cls._sa_class_manager.mapper.columns, required_by(cls)
    for name in dict.fromkeys([*columns.keys(), *cls._sa_class_manager]):
        column, annotation = columns.get(name), Any
        with suppress(AttributeError, NotImplementedError):
            annotation = getattr(column.type, "enum_class", None) or _simple(column.type.python_type)
        default = getattr(column, "default", None)
        value = default.arg if default is not None and getattr(default, "is_scalar", False) else None
        maker = None if name in required else partial(copy.copy, value)
        yield Declared(name, annotation, maker, transient=column is None, optional=True)


def _simple(cls: type) -> Any:
    return cls if cls in (bool, int, float, str) else Any


def _of_django(cls: Any) -> Iterator[Declared]:
    for field in cls._meta.concrete_fields:
        kind = field.get_internal_type()
        annotation = next((one for word, one in _DJANGO_TYPES.items() if kind.endswith(f"{word}Field")), Any)
        yield Declared(field.attname, annotation, field.get_default, optional=True, convert=field.to_python)
        if field.name != field.attname:  # the related row, beside its key
            yield Declared(field.name, Any, type(None), transient=True)


def _with_constants(cls: type, fields: list[Declared]) -> list[Declared]:
    """Expressions can read the class's own constants too. Those are no part of an instance."""
    known = {field.name for field in fields} | {"model_config", "metadata", "registry"}
    return fields + [
        Declared(name, Any, partial(getattr, cls, name), transient=True)
        for name, value in _own_members(cls).items()
        if name[0] != "_" and name not in known and _is_readable(value)
    ]


def _is_readable(member: Any) -> bool:
    """Whether it is a constant, or a descriptor such as SQLAlchemy's hybrid. Expressions never read a property."""
    is_value = hasattr(member, "__set__") or not hasattr(member, "__get__")
    return is_value and not callable(member) and not isinstance(member, property)


def _own_classes(cls: type) -> list[type]:
    return [base for base in reversed(cls.__mro__) if base.__module__.partition(".")[0] not in _LIBRARIES]


def _own_members(cls: type) -> dict[str, Any]:
    return {name: value for base in _own_classes(cls) for name, value in vars(base).items()}


def _of_plain(cls: Any, hints: Mapping[str, Any]) -> Iterator[Declared]:
    """With no instance to look at, the fields are what the class declares and what its constructor assigns."""

    def default(name: str) -> Any:
        if name in parameters:
            return parameters[name].default
        if isinstance(value := getattr(cls, name, _same), MemberDescriptorType | FunctionType):
            raise _dependent(name)
        return value

    parameters, required, members = parameters_of(cls), required_by(cls), _own_members(cls)
    for name in dict.fromkeys([*_assigned_by(cls, "__init__", set()), *hints, *members]):
        member = members.get(name)
        if name[0] != "_" and not callable(member) and not isinstance(member, property | classmethod):
            yield Declared(name, hints.get(name, Any), None if name in required else partial(default, name))


def _assigned_by(cls: type, method: str, seen: set[str]) -> Iterator[str]:
    """The names in each `self.name = ...` of a method, of its overridden versions, and of those that they call."""
    import dis
    from inspect import unwrap

    seen.add(method)
    for base in _own_classes(cls):
        if not isinstance(function := vars(base).get(method), FunctionType):
            continue
        code = getattr(unwrap(function), "__code__", function.__code__)
        steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
        for before, step in pairwise(steps):
            # From Python 3.13 on, one instruction can load two variables.
            loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
            if step.opname == "STORE_ATTR" and loaded == code.co_varnames[:1]:
                yield step.argval
        for name in code.co_names:
            if name not in seen:
                yield from _assigned_by(cls, name, seen)


@objects.by_class
def parameters_of(cls: Any) -> Mapping[str, Parameter]:
    """The parameters of the constructor that can be given by name."""
    try:
        parameters = list(signature_of(cls.__init__).parameters.values())[1:]
    except (TypeError, ValueError):
        return {}
    return {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def required_by(cls: Any) -> list[str]:
    return [name for name, one in parameters_of(cls).items() if one.default is one.empty]


@objects.by_class
def keywords_of(cls: Any) -> Mapping[str, str]:
    """For each field that the constructor takes, the keyword by which it does so. Any other is assigned afterwards."""
    if dataclasses.is_dataclass(cls):
        aliased, config = getattr(cls, "__pydantic_fields__", {}), getattr(cls, "__pydantic_config__", {})
        names = [name for name, field in cls.__dataclass_fields__.items() if field.init]
        return {name: _alias_of(config, name, aliased[name]) if name in aliased else name for name in names}
    if objects.is_pydantic(cls):
        return {name: _alias_of(cls.model_config, name, info) for name, info in cls.model_fields.items()}
    if objects.is_attrs(cls):
        return {field.name: field.alias for field in cls.__attrs_attrs__ if field.init}
    return {name: name for name in parameters_of(cls)} if required_by(cls) else {}


def _alias_of(config: Mapping[str, Any], name: str, info: Any) -> str:
    choices = getattr(info.validation_alias, "choices", [info.validation_alias])
    by_alias = config.get("validate_by_alias", True)
    return next((choice for choice in choices if by_alias and isinstance(choice, str)), name)


@objects.by_class
def constructor_of(cls: Any) -> Callable[..., Any]:
    """The function that makes an instance from the keywords of `keywords_of`."""
    if objects.is_pydantic(cls) and (options := _by_name(cls.model_validate)) and not cls.__pydantic_root_model__:
        # This reaches the fields of nested models too, and those whose alias is a path and so has no keyword.
        return lambda **values: cls.model_validate(values, **options)
    return cast("Callable[..., Any]", cls)


def _by_name(validate: Callable[..., Any]) -> dict[str, bool]:
    """The option with which pydantic, from version 2.11, takes the names of fields as well as their aliases."""
    return {"by_name": True} if "by_name" in (getattr(validate, "__kwdefaults__", None) or ()) else {}


def cause_of(error: Exception) -> str:
    """The message of a validator's error, on one line."""
    if type(error).__name__ == "ValidationError" and callable(errors := getattr(error, "errors", None)):
        return "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}".removeprefix(": ") for one in errors())[:300]
    return str(error.args[0] if error.args else type(error).__name__)[:300]
