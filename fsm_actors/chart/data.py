"""An entity's data: which fields it has, how it is made, and which values each field accepts."""

from __future__ import annotations

import copy
import dataclasses
import keyword
import types
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Integral, Real
from typing import Any, Final

from fsm_actors.chart.constraints import constraint_of
from fsm_actors.chart.copying import CONTAINERS, copied
from fsm_actors.chart.declarations import cause_of, constructor_of, declared_by, keywords_of, required_by
from fsm_actors.chart.objects import TRANSIENT, blank, fill, is_model, is_pydantic, is_row, takes_extras
from fsm_actors.chart.rebuilding import rebuilt
from fsm_actors.errors import DataError, suggest

_REFERENCES: Final = ("ActorRef", "DurableRef")
RESERVED: Final = ("me", "event", "dt")
KINDS: Final[dict[str, Any]] = {
    "bool": bool,
    "int": int,
    "float": float,
    "text": str,
    "set": set,
    "list": list,
    "map": dict,
    "ref": object,
    "any": Any,
}
"""The types that `fields` can name. A list of values in their place makes an enum."""

_EMPTY: Final = {"bool": False, "int": 0, "float": 0.0, "text": "", "set": set(), "list": [], "map": {}}
_KIND_OF: Final = {cls: kind for kind, cls in KINDS.items()}


def transient(default: Any = None, *, default_factory: Callable[[], Any] | None = None) -> Any:
    """Declares a dataclass field that snapshots, digests and `--json` leave out, such as a socket or an index.

    Use it in place of `dataclasses.field`, with a `default` or a `default_factory`.
    """
    if default_factory is not None:
        return dataclasses.field(default_factory=default_factory, metadata={TRANSIENT: True}, compare=False)
    return dataclasses.field(default=default, metadata={TRANSIENT: True}, compare=False)


def unwrapped(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0 else value


class Field:
    """One field. `kind` is a key of `KINDS`, "enum" (see `choices`) or "object" (an instance of `cls`)."""

    __slots__ = (
        *("name", "kind", "default", "optional", "choices", "cls", "transient"),
        *("convert", "constraint", "holds_models"),
    )

    def __init__(self, name: str, annotation: Any, default: Callable[[], Any] | None, transient: bool = False) -> None:
        self.name = name
        self.default = default  # makes a fresh default value; None if the field must be given
        self.transient = transient
        self.optional = False
        self.convert: Callable[[Any], Any] | None = None  # how the data's class reads a value of another type
        self.constraint: Callable[[Any], Any] | None = None  # raises for a value that the data's class forbids
        if typing.get_origin(annotation) in (typing.Union, types.UnionType):
            members = [member for member in typing.get_args(annotation) if member is not type(None)]
            self.optional = len(members) < len(typing.get_args(annotation))
            annotation = members[0] if len(members) == 1 else Any
        if typing.get_origin(annotation) is typing.Annotated:
            annotation = typing.get_args(annotation)[0]
        self.cls: Any = typing.get_origin(annotation) or annotation
        self.holds_models = _holds_models(annotation)
        self.choices: tuple[Any, ...] = ()
        if self.cls is typing.Literal:
            self.kind, self.choices = "enum", typing.get_args(annotation)
        elif (
            not isinstance(self.cls, type) or getattr(self.cls, "_is_protocol", False) or typing.is_typeddict(self.cls)
        ):
            self.kind = "any"
        elif issubclass(self.cls, Enum):
            self.kind, self.choices = "enum", tuple(self.cls)
        else:
            self.kind = "ref" if self.cls.__name__ in _REFERENCES else _KIND_OF.get(self.cls, "object")

    def check(self, value: Any) -> Any:
        """`value` as this field stores it: a container field gets a copy, so that no two entities share one."""
        if isinstance(value, CONTAINERS) and self.kind not in ("any", "ref") and not self.transient:
            try:
                value = copied(value)
            except RecursionError:
                raise DataError(f"the value for {self.name!r} is nested too deeply") from None
        kind = self.kind
        if type(value) is self.cls or kind == "any" or (value is None and (self.optional or kind == "ref")):
            return value
        if kind == "enum":
            for choice in self.choices:
                spellings = (choice, choice.value, choice.name) if isinstance(choice, Enum) else (choice,)
                if value in spellings:
                    return choice
            names = [str(choice.value if isinstance(choice, Enum) else choice) for choice in self.choices]
            raise DataError(f"the field {self.name!r} cannot be {value!r:.80}{suggest(value, names)}")
        if kind == "bool" and getattr(value, "dtype", None) == "bool" and not value.shape:  # NumPy's is not a `bool`
            return bool(value)
        if kind in ("int", "float"):
            if isinstance(value, Integral if kind == "int" else Real) and not isinstance(value, bool):
                try:
                    return self.cls(value)
                except OverflowError:
                    raise DataError(f"the number is too large for the field {self.name!r}") from None
        elif self.cls in (set, frozenset, tuple, list) and isinstance(value, set | frozenset | list | tuple):
            if self.cls in (set, frozenset) or isinstance(value, list | tuple):
                try:
                    return self.cls(value)
                except TypeError:
                    raise DataError(f"the set {self.name!r} cannot hold lists or mappings") from None
        elif (not isinstance(value, Real)) if kind == "ref" else isinstance(value, self.cls):
            return value
        if self.convert is not None and kind == "object":
            return self._converted(self.convert, value)
        wanted = self.cls.__name__ if kind == "object" else kind
        raise DataError(f"the field {self.name!r} takes {wanted}, not {type(value).__name__} ({value!r:.80})")

    def _converted(self, convert: Callable[[Any], Any], value: Any) -> Any:
        try:
            return convert(value)
        except Exception as error:
            raise DataError(f"the field {self.name!r} cannot be {value!r:.80}: {cause_of(error)}") from None

    def assignable(self, value: Any) -> Any:
        """As `check`, for a value that no constructor will see, and so with the constraints of the data's class."""
        value = self.check(value)
        if self.holds_models and self.convert is not None and value is not None:
            value = self._converted(self.convert, value)
        if self.constraint is not None and not (value is None and self.optional):
            try:
                self.constraint(value)
            except ValueError as error:
                cause = cause_of(error).removeprefix("0: ").removeprefix("0.")
                raise DataError(f"the field {self.name!r} cannot be {value!r:.80}: {cause}") from None
        return value


def _holds_models(annotation: Any) -> bool:
    """Whether it is a container of pydantic's models, such as `list[Slot]`."""
    inner = typing.get_args(annotation)
    return any((isinstance(one, type) and is_pydantic(one)) or _holds_models(one) for one in inner)


class Schema:
    """The data of one chart: its class, its fields, and the data of the charts that it includes (`parts`)."""

    __slots__ = ("cls", "fields", "parts", "is_row", "_keywords", "_constructor", "new", "awaited")

    def __init__(self, cls: type, parts: Mapping[str, tuple[Schema, Mapping[str, Any]]] | None = None) -> None:
        self.fields = _fields_of(cls)
        self.parts = dict(parts or {})  # name -> its schema, and the values that the include gives it
        undeclared = [name for name in self.parts if name not in self.fields]
        has_room = takes_extras(cls) if is_pydantic(cls) else cls.__dictoffset__ or dataclasses.is_dataclass(cls)
        if undeclared and not has_room:
            raise DataError(
                f"{cls.__name__} has no room for the data of the included chart {undeclared[0]!r}; "
                f"give it a field `{undeclared[0]}` whose default is None"
            )
        if undeclared and dataclasses.is_dataclass(cls) and not is_row(cls):
            extra = [(name, Any, dataclasses.field(default=None, kw_only=True)) for name in undeclared]
            cls = dataclasses.make_dataclass(cls.__name__, extra, bases=(cls,), slots=True)
        for name in self.parts:
            self.fields.pop(name, None)
        self.cls, self.is_row = cls, is_row(cls)
        self._keywords, self._constructor = keywords_of(cls), constructor_of(cls)
        self.awaited: tuple[str, ...] = ()  # required fields that only `args` fill, and that are None until then
        plain = not self.parts and all(field.default for field in self.fields.values())
        plain = plain and (dataclasses.is_dataclass(cls) or not required_by(cls))
        self.new: Callable[[], Any] = cls if plain else partial(self.make, {})

    @property
    def open(self) -> bool:
        """Whether any field name is allowed, as it is for a chart that declares no data."""
        return self.cls is types.SimpleNamespace

    def make(self, given: Any) -> Any:
        """One entity's data, from a mapping of overrides or from an instance, which is used as it is."""
        if type(given) is not dict and (type(given) is self.cls or not isinstance(given, Mapping)):
            return self._adopt(given)
        values: dict[str, Any] = {}
        inner = {name: copy.deepcopy(dict(preset)) for name, (_, preset) in self.parts.items()}
        for name, value in given.items():
            part, _, rest = str(name).partition(".")
            if part not in inner:
                values[name] = self.field(name).check(value)
            elif rest or isinstance(value, Mapping):
                inner[part].update({rest: value} if rest else value)
            else:
                inner[part] = value
        values.update({name: self.parts[name][0].make(value) for name, value in inner.items()})
        return self.construct(values)

    def construct(self, values: dict[str, Any]) -> Any:
        """An instance that holds `values`, unchecked, and defaults elsewhere."""
        cls: Any = self.cls
        if self.awaited and all(values.get(name) is None for name in self.awaited):  # no constructor would take that
            return self._unfinished(values)
        keywords = self._keywords
        arguments = {keywords[name]: value for name, value in values.items() if name in keywords}
        try:
            data = self._constructor(**arguments)
            if len(arguments) < len(values):
                for name, value in values.items():
                    if name not in keywords:
                        setattr(data, name, value)
        except (TypeError, ValueError) as error:
            missing = [name for name, field in self.fields.items() if not field.default and name not in values]
            if missing and (isinstance(error, TypeError) or is_model(cls) or hasattr(cls, "__pydantic_fields__")):
                raise DataError(f"the field {missing[0]!r} has no default; give it a value in data=") from None
            if not dataclasses.is_dataclass(cls) and (needed := [n for n in required_by(cls) if n not in arguments]):
                raise DataError(f"{cls.__name__} needs the argument {needed[0]!r}; give an instance as data=") from None
            if is_model(cls):
                raise DataError(f"{cls.__name__} refuses its values: {cause_of(error)}") from error
            raise
        return data

    def _unfinished(self, values: dict[str, Any]) -> Any:
        if is_model(self.cls):
            return rebuilt(self.cls, dict.fromkeys(self.awaited) | values)
        data = blank(self.cls)
        for name, field in self.fields.items():
            with suppress(DataError):  # only the constructor knows this default
                fill(data, {name: field.default()} if field.default else {})
        fill(data, values)
        return data

    def _adopt(self, data: Any) -> Any:
        if not self.open and not isinstance(data, self.cls):
            if type(data) is not self.cls.__base__ or not self.parts:
                raise DataError(f"data must be a mapping or a {self.cls.__name__}, not {type(data).__name__}")
            data = self.construct({name: getattr(data, name) for name in self.fields})
        for name, (schema, preset) in self.parts.items():
            if getattr(data, name, None) is None:
                setattr(data, name, schema.make(copy.deepcopy(preset)))
        return data

    def field(self, name: str) -> Field:
        """The field at `name`, which may lead into an included chart's data (`left.ammo`)."""
        if found := self.fields.get(name):
            return found
        part, _, rest = str(name).partition(".")
        if rest and part in self.parts:
            return self.parts[part][0].field(rest)
        if self.open and str(name).isidentifier() and name not in self.parts:
            return Field(name, Any, lambda: None)
        raise DataError(f"there is no data field {name!r}{suggest(name, self.names())}")

    def names(self) -> list[str]:
        """All fields, those of included charts as `left.ammo`."""
        inner = [f"{part}.{name}" for part, (schema, _) in self.parts.items() for name in schema.names()]
        return [*self.fields, *inner]

    def checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values` by dotted name, as their fields store them. Raises `DataError` at the first wrong one."""
        flat: dict[str, Any] = {}
        for name, value in values.items():
            if name in self.parts and isinstance(value, Mapping):
                flat.update({f"{name}.{key}": item for key, item in self.parts[name][0].checked(value).items()})
            else:
                flat[name] = self.field(name).assignable(value)
        return flat

    def defaults(self, names: Collection[str]) -> dict[str, Any]:
        """Fresh default values for `names`; with none, for every field that has a default."""
        values: dict[str, Any] = {}
        for name in names or self.names():
            field = self.field(name)
            part, _, rest = name.partition(".")
            if rest and rest in (preset := self.parts[part][0].checked(self.parts[part][1])):
                values[name] = copy.deepcopy(preset[rest])
            elif rest and field.default:
                values[name] = self.parts[part][0].defaults([rest])[rest]
            elif field.transient and not (names or dataclasses.is_dataclass(self.cls)):
                continue  # a constant of the class
            elif field.default:
                values[name] = field.default()
            elif names:
                raise DataError(f"the field {name!r} has no default to go back to; set it instead")
        return values


def _fields_of(cls: type) -> dict[str, Field]:
    if cls is types.SimpleNamespace:
        return {}
    fields = {}
    for declared in declared_by(cls):
        field = fields[declared.name] = Field(declared.name, declared.annotation, declared.default, declared.transient)
        field.optional |= declared.optional
        field.convert, field.constraint = declared.convert, constraint_of(cls, declared.name)
    return fields


def check_field_name(name: object) -> str:
    import unicodedata

    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise DataError(f"{name!r} cannot name a field; use letters, digits and underscores, starting with a letter")
    if name in RESERVED:
        raise DataError(f"{name!r} is reserved in expressions; give the field another name")
    if (normal := unicodedata.normalize("NFKC", name)) != name:  # Python reads identifiers in this form
        raise DataError(f"write the field name {name!r} as {normal!r}")
    return name


def declare_field(name: str, defaults: Mapping[str, Any], kind: Any = None, transient: bool = False) -> Any:
    """One field for `data_class`. `kind` is its entry in `fields`; with none, its default tells the type."""
    check_field_name(name)
    if isinstance(given := defaults.get(name), dataclasses.Field):  # as from `transient()`
        return name, Any, copy.copy(given)
    annotation: Any
    empty: Any
    if kind is None:
        annotation = type(defaults.get(name)) if type(defaults.get(name)) in _KIND_OF else Any
        empty = None
    elif isinstance(kind, list | tuple) and kind and all(isinstance(choice, str | int) for choice in kind):
        annotation, empty = typing.Literal[tuple(kind)], kind[0]
    elif isinstance(kind, str) and kind in KINDS:
        annotation, empty = KINDS[kind], _EMPTY.get(kind)
    else:
        raise DataError(f"{kind!r:.80} is neither a type nor a list of choices{suggest(kind, KINDS)}")
    default = defaults.get(name, empty)
    if default is not None:
        default = Field(name, annotation, None).check(default)
    metadata = {TRANSIENT: True} if transient else {}
    if default is None or isinstance(default, bool | int | float | str | Enum):
        return name, annotation, dataclasses.field(default=default, metadata=metadata)
    return name, annotation, dataclasses.field(default_factory=partial(copy.deepcopy, default), metadata=metadata)


def data_class(fields: list[Any]) -> type:
    """The class of the data that a chart file or a mapping declares, from the results of `declare_field`."""
    return dataclasses.make_dataclass("Data", fields, slots=True)
