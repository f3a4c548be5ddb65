"""Python values as JSON values, for snapshots and digests.

None, bools, text, lists, finite floats and integers up to 2**53 stand for themselves. All else is an object
`{"$": tag, "v": content}`, with a `type` if a class is needed to read it. Nothing depends on the order of a
JSON object's keys, which other programs do not keep. `decoding` is the way back; docs/formats.md lists the tags.
"""

from __future__ import annotations

import dataclasses
import json
import re
from base64 import b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, Flag
from math import inf
from types import NoneType, SimpleNamespace
from typing import Any, Final, Self

from fsm_actors import limits
from fsm_actors.chart.data import Schema
from fsm_actors.chart.declarations import required_by
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Model
from fsm_actors.chart.objects import (
    PYDANTIC_SLOTS,
    attributes,
    has_fields,
    is_frozen,
    is_model,
    is_pydantic,
    is_row,
    lacking,
)
from fsm_actors.errors import SnapshotError, warn
from fsm_actors.json_checks import SAFE, whole
from fsm_actors.persist.classes import is_pure, known_to, registered
from fsm_actors.persist.exceptions import public_attributes, validation_details
from fsm_actors.persist.swarm_hooks import swarms

FACTORIES: Final[dict[str, Any]] = {cls.__name__: cls for cls in (int, float, str, list, set, dict, deque, Counter)}
"""What a saved `defaultdict` may make its missing values with."""

AS_THEY_ARE: Final = frozenset((str, bool, NoneType))
AS_TEXT: Final = {
    "builtins.complex": "complex",
    "fractions.Fraction": "fraction",
    "decimal.Decimal": "decimal",
    "uuid.UUID": "uuid",
    "pathlib.PosixPath": "path",
    "pathlib.WindowsPath": "path",
    "datetime.date": "date",
}
TEXT_TYPES: Final = {"ipaddress": "ipaddress", "pydantic.networks": "url"}
"""The tags of the modules whose classes are saved as text, if they read that text back as an equal value."""

_ADVICE: Final = (
    "mark the field transient() (in a file, list it under `transient`), "
    "or teach the chart this type with chart.register(cls, save=, load=)"
)
_ADVICE_FOR_DATA: Final = (
    "teach the chart this type, or the data's class as a whole, with chart.register(cls, save=, load=)"
)
WHOLE: Final = "$whole"
"""Stands in for all fields of data that is saved by a registered function, or handed over as it is."""

canonical: Final = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
Writer = Callable[[Any, int], Any]


class Unsavable(Exception):
    """A value has no JSON form. `way` leads to it, innermost step first."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.way: list[str] = []

    def of(self, owner: str) -> SnapshotError:
        place = "".join(self.way[::-1][:8]).removeprefix(".")
        return SnapshotError(f"cannot save {f'{place!r} of ' if place else ''}{owner}: {self.cause}")


def full_name(cls: type) -> str:
    return f"{cls.__module__.replace('._local', '')}.{cls.__name__}"


class Encoder:
    """Writes the values of one snapshot or digest.

    `hashing` gives equal values one form, at the price of not being readable again.
    """

    def __init__(self, models: Iterable[Model], *, hashing: bool = False) -> None:
        self.models = list(models)
        self.hashing = hashing
        self.registered = registered(self.models)
        self.objects: list[Any] = []  # those that are held in several places
        self.swarm_charts: list[Any] = []
        self.loss: SnapshotError | None = None  # why a restore would not give back what has been written
        self._owners: dict[int, str] = {}  # by the id of their data
        self._writers: dict[type, tuple[Writer, bool]] = {}
        self._known: set[type] = set()  # the classes that a restore is sure to find
        self._strict = False  # whether a value of any other class is refused
        self._forgiving = False  # whether it is only noted all the same
        self._unknown: set[type] = set()  # the other classes that have been written
        self._seen: dict[int, Any] | None = None
        self._repeated: dict[int, int | None] = {}  # by id: the place in `objects`, or -1 while it is being written
        self._for_errors: Encoder | None = None
        self._errors: set[int] = set()  # the ids of the exceptions whose attributes are being written

    def add_model(self, model: Model) -> None:
        """From now on it also knows the classes of this chart."""
        if model not in self.models:
            self.models.append(model)
            self.registered = registered([model]) | self.registered
            self._writers.clear()
            self._for_errors = None

    def keeping_identity(self, write: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """What `write` gives, with `objects` if a mutable value turns up twice. Only then is it called twice."""
        self._seen = {}
        document = write(self)
        if held := [owner for place, owner in self._owners.items() if place in self._seen]:
            self.loss = SnapshotError(
                f"cannot save the data of {held[0]!r}: something else holds that very object, and a restore would "
                "part the two; hold the actor's reference or a copy of the data, or mark the field transient()"
            )
        if self._repeated:
            alive, self._seen = self._seen, None  # keeping these alive keeps their ids from being reused
            document = {**write(self), "objects": self.objects}
            alive.clear()
        return document

    def object_places(self) -> dict[int, int]:
        """The place in `objects` of each value that is there, by its id."""
        return {key: place for key, place in self._repeated.items() if place is not None}

    def value(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is float:
            return value if value - value == 0 else {"$": "float", "v": repr(value)}
        if kind is int:
            return value if -SAFE <= value <= SAFE else {"$": "int", "v": hex(value)}
        if kind in AS_THEY_ARE:
            return value
        if depth >= limits.NESTING:
            raise Unsavable(f"it holds itself, or is nested over {limits.NESTING} deep; flatten it or {_ADVICE}")
        write, mutable = self._writers.get(kind) or self._writers.setdefault(kind, self.writer_for(kind))
        if mutable and self._seen is not None:
            if id(value) in self._seen:
                return self._repeated.setdefault(id(value), None)
            self._seen[id(value)] = value
        elif mutable and id(value) in self._repeated:
            if self._repeated[id(value)] is None:
                written = write(value, depth + 1)  # one that holds itself comes back here until it is too deep
                self._repeated[id(value)] = len(self.objects)
                self.objects.append(written)
            return {"$": "same", "v": self._repeated[id(value)]}
        return write(value, depth + 1)

    def fields(self, values: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
        written, name = {}, ""
        try:
            for name, value in values.items():
                written[name] = value if type(value) in AS_THEY_ARE else self.value(value, depth)
        except Unsavable as error:
            error.way.append(f".{name}")
            raise
        return written

    def data(self, data: Any, schema: Schema) -> dict[str, Any]:
        """An entity's data by dotted name, so that an included chart's fields are `left.ammo`."""
        if not schema.parts and (hasattr(schema.cls, "__dataclass_fields__") or schema.open) and not schema.is_row:
            return self.fields(attributes(data))
        written = self._own_data(data, schema)
        for part, (inner, _) in schema.parts.items():
            try:
                values = self.data(getattr(data, part, None), inner)
            except Unsavable as error:
                error.way.append(f".{part}")
                raise
            written.update({f"{part}.{name}": value for name, value in values.items()})
        return written

    def _own_data(self, data: Any, schema: Schema) -> dict[str, Any]:
        cls = schema.cls
        usual = (dataclasses.is_dataclass(cls) or schema.open) and not schema.is_row
        if not usual and (functions := self.registered.get(cls)):
            if _is_like_a_dataclass(schema) and is_pure(cls):
                with suppress(Unsavable):
                    return self._attributes_of(data, schema, usual=False, forgiving=False)
            return {WHOLE: self._strictly(lambda: self._custom(cls.__name__, functions[0], data, 0))}
        return self._attributes_of(data, schema, usual, forgiving=not self._strict and _is_like_a_dataclass(schema))

    def _attributes_of(self, data: Any, schema: Schema, usual: bool, forgiving: bool) -> dict[str, Any]:
        cls = schema.cls
        if schema.is_row:
            raise _a_row(cls)
        values = {name: value for name, value in attributes(data).items() if name not in schema.parts}
        if usual:
            return self.fields(values)
        if not (self.hashing or is_pure(cls)):
            raise Unsavable(f"its data is a {cls.__name__}, which holds more than its attributes; {_ADVICE_FOR_DATA}")
        self._forgiving = forgiving
        try:
            return self._strictly(lambda: self._loadable(cls, values, 0, schema.parts))
        except Unsavable as error:
            error.cause = error.cause.replace(_ADVICE, _ADVICE_FOR_DATA)  # only a dataclass has transient fields
            raise
        finally:
            self._forgiving = False

    def _strictly(self, write: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """In a model or in plain data, what could not be loaded is refused now, while the object still exists."""
        outer, self._strict = self._strict, not self.hashing
        try:
            return write()
        finally:
            self._strict = outer

    def _loadable(self, cls: type, values: Mapping[str, Any], depth: int, parts: Iterable[str] = ()) -> dict[str, Any]:
        for name in lacking(cls, dict.fromkeys(parts) | dict(values)) if self._strict and is_model(cls) else ():
            raise Unsavable(f"this {cls.__name__} lacks its attribute {name!r}, which a restore needs; assign it")
        for name in values if self._strict else ():
            if "." in name or (name.startswith("__") and not (name in PYDANTIC_SLOTS and is_pydantic(cls))):
                raise Unsavable(f"a restore could not set the attribute {name!r} of a {cls.__name__}; {_ADVICE}")
        return self.fields(values, depth)

    def _name_of(self, cls: type) -> str:
        if self.hashing or cls in self._known:
            return cls.__name__
        if not self._strict or self._forgiving:
            self._unknown.add(cls)
        elif not self._is_known(cls):
            raise Unsavable(f"it is a {cls.__name__}, and {_unknown(cls)}")
        return cls.__name__

    def _is_known(self, cls: type) -> bool:
        self._known.update([SimpleNamespace], self.registered)
        for model in self.models if cls not in self._known else ():
            self._known.update(*known_to(model).values())
        return cls in self._known

    def warn_of_unknown_classes(self) -> None:
        """It is no error to save one, because the program that restores it may register the class."""
        for cls in sorted(self._unknown, key=full_name):
            if not (cls.__module__.startswith("fsm_actors.") or self._is_known(cls)):
                warn(f"the snapshot holds a {cls.__name__}, and {_unknown(cls)}")

    def handed_over(self, data: Any) -> dict[str, Any]:
        """What a reload adds to the saved fields of a visit's data, so that the transient ones are kept too."""
        return {}

    def check_data(self, data: Any, schema: Schema, owner: str) -> None:
        """An entity's data is written by its fields, which tell neither its class nor who else holds it."""
        if self._seen is not None and not is_frozen(type(data)):
            if id(data) in self._owners:
                self._seen[id(data)] = data
            self._owners[id(data)] = owner
        if type(data) is not schema.cls and not (schema.is_row and isinstance(data, schema.cls)):
            name = type(data).__name__
            self.loss = SnapshotError(
                f"cannot save the data of {owner!r}: it is a {name}, and a restore would make it a "
                f"{schema.cls.__name__}; give it a chart with data={name}, or pass its values as a mapping"
            )
        for part, (inner, _) in schema.parts.items():
            self.check_data(getattr(data, part, None), inner, owner)

    def writer_for(self, cls: type) -> tuple[Writer, bool]:
        """How instances of `cls` are written, and whether their identity matters."""
        name, known = cls.__name__, full_name(cls)
        if functions := next((self.registered[base] for base in cls.__mro__ if self.registered.get(base)), None):
            name = next(base for base in cls.__mro__ if self.registered.get(base)).__name__
            return lambda value, depth: self._custom(name, functions[0], value, depth), True
        if cls is list:
            return self._items, True
        if cls is tuple:
            return lambda value, depth: {"$": "tuple", "v": self._items(value, depth)}, False
        if cls in (set, frozenset):
            return lambda value, depth: {"$": name, "v": in_fixed_order(self._items(value, depth))}, cls is set
        if cls in (dict, OrderedDict, Counter, defaultdict):
            return self._mapping, True
        if cls is deque:
            return lambda value, depth: {"$": "deque", "v": self._items(value, depth), "maxlen": value.maxlen}, True
        if cls in (bytes, bytearray):
            return lambda value, _: {"$": name, "v": b64encode(value).decode()}, cls is bytearray
        if cls is Event or (issubclass(cls, Event) and known.startswith("fsm_actors.")):
            return lambda value, depth: {"$": "event", "type": value.type, "v": self.fields(vars(value), depth)}, False
        if issubclass(cls, Enum):
            return lambda value, _: {"$": "enum", "type": self._name_of(cls), "v": _member(value)}, False
        if issubclass(cls, BaseException):
            return self._error, False
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return lambda value, depth: self._object(cls, value._asdict(), depth), False
        if is_row(cls):
            raise _a_row(cls)
        if has_fields(cls) or cls is SimpleNamespace or cls in self.registered:
            if cls is not SimpleNamespace and not is_pure(cls):
                raise Unsavable(f"it is a {name}, which holds more than its attributes; {_ADVICE}")
            write = self.plain_object if dataclasses.is_dataclass(cls) or not has_fields(cls) else self._model
            return write, not is_frozen(cls) or cls.__eq__ is object.__eq__
        if known in AS_TEXT:
            return lambda value, _: {"$": AS_TEXT[known], "v": str(value)}, False
        if cls.__module__ in TEXT_TYPES and name[0] != "_":
            return _as_its_text, False
        if known in ("pydantic.types.SecretStr", "pydantic.types.SecretBytes", "pydantic.types.Secret"):
            raise Unsavable(f"it is a {name}, and a snapshot would show the secret; {_ADVICE}")
        if known in ("datetime.datetime", "datetime.time"):
            return _moment, False
        if known == "datetime.timedelta":
            return lambda value, _: {"$": "timedelta", "v": [value.days, value.seconds, value.microseconds]}, False
        if known == "random.Random":
            return lambda value, depth: {"$": "random", "v": self.value(value.getstate(), depth)}, True
        if cls is range:
            return lambda value, _: {"$": "range", "v": self._items((value.start, value.stop, value.step), 0)}, False
        if cls is swarms.cls:
            return self._swarm, True
        if known == "numpy.ndarray" or "numpy.generic" in map(full_name, cls.__mro__):
            return self._numpy, name == "ndarray"
        raise Unsavable(f"it is a {name}, which has no JSON form; {_ADVICE}")

    def plain_object(self, value: Any, depth: int) -> Any:
        return self._object(type(value), attributes(value), depth)

    def _model(self, value: Any, depth: int) -> Any:
        return self._strictly(lambda: self.plain_object(value, depth))

    def _object(self, cls: type, values: Mapping[str, Any], depth: int) -> dict[str, Any]:
        if self._strict:
            return {"$": "object", "type": self._name_of(cls), "v": self._loadable(cls, values, depth)}
        return {"$": "object", "type": self._name_of(cls), "v": self.fields(values, depth)}

    def _items(self, values: Iterable[Any], depth: int) -> list[Any]:
        written: list[Any] = []
        try:
            for value in values:
                written.append(self.value(value, depth))
        except Unsavable as error:
            error.way.append(f"[{len(written)}]")
            raise
        return written

    def _mapping(self, values: Any, depth: int) -> Any:
        pairs, key = [], None
        try:
            for key, value in values.items():
                pairs.append([self.value(key, depth), self.value(value, depth)])
        except Unsavable as error:
            error.way.append(f"[{key!r:.40}]")
            raise
        if self.hashing and type(values) is not OrderedDict:
            texts = all(type(pair[0]) is str for pair in pairs)
            return {"$": "dict", "v": dict(pairs) if texts else sorted(pairs, key=lambda pair: canonical(pair[0]))}
        written = {"$": type(values).__name__.lower(), "v": pairs}
        if type(values) is defaultdict and values.default_factory is not None:
            if values.default_factory not in FACTORIES.values():
                raise Unsavable(f"a defaultdict is saved only if its factory is one of {', '.join(FACTORIES)}")
            written["type"] = values.default_factory.__name__
        return written

    def _custom(self, name: str, save: Callable[[Any], Any], value: Any, depth: int) -> Any:
        try:
            saved = save(value)
        except Exception as error:
            raise Unsavable(f"the `save` registered for {name} raised {error!r:.200}; correct it") from error
        return {"$": "custom", "type": name, "v": self.value(saved, depth)}

    def _error(self, error: BaseException, depth: int) -> Any:
        names = list(dict.fromkeys(cls.__name__ for cls in type(error).__mro__ if issubclass(cls, BaseException)))
        text = str(error)
        if self.hashing:
            return {"$": "error", "type": names[0], "v": re.sub(r" at 0x[0-9a-fA-F]+", "", text)}
        if self._for_errors is None:  # a value that is given up half-way must leave no trace in this encoder
            self._for_errors = self.encoder_for_errors()
            self._for_errors._for_errors, self._for_errors._strict = self._for_errors, True
        if id(error) in (around := self._for_errors._errors):
            raise Unsavable("the error holds itself")
        values = {"args": list(error.args)} | public_attributes(error)
        around.add(id(error))
        try:
            fields = self._for_errors._savable(values, depth)
            details = [self._for_errors._savable(one, depth) for one in validation_details(error) or ()]
        finally:
            around.remove(id(error))
        lost = sorted(values.keys() - fields.keys() - {"args"})
        written = {"$": "error", "type": names[0], "v": text, "bases": names[1:], "args": fields.pop("args", [text])}
        is_whole = details and all({"type", "msg"} <= one.keys() for one in details)
        if is_whole and len(canonical(details)) <= self._for_errors.room_in_errors():
            written["details"] = details
        return written | ({"fields": fields} if fields else {}) | ({"lost": lost} if lost else {})

    def encoder_for_errors(self) -> Encoder:
        """Returns a new encoder, for what exceptions hold."""
        return Encoder(self.models)

    def room_in_errors(self) -> float:
        """The most bytes of JSON for all that one exception holds."""
        return inf

    def _savable(self, values: Mapping[str, Any], depth: int) -> dict[str, Any]:
        """Writes those of the values that a restore could read again. If room is short, the largest are left out."""
        written = {}
        for name, value in values.items():
            with suppress(Exception):
                if type(value) is not swarms.cls:  # its chart would be missing from the document
                    written[name] = self.value(value, depth)
        sizes = {name: len(canonical(value)) for name, value in written.items()}
        while sum(sizes.values()) > self.room_in_errors():
            largest = max(sizes, key=sizes.__getitem__)
            del sizes[largest], written[largest]
        return written

    def _swarm(self, swarm: Any, _depth: int) -> Any:
        self.swarm_charts.append(swarm.chart)
        return {"$": "swarm", "v": swarm.digest() if self.hashing else swarm.snapshot()}

    def _numpy(self, value: Any, depth: int) -> Any:
        if value.dtype.kind not in "biufcSU":
            raise Unsavable(f"NumPy values of the type {value.dtype} have no JSON form; {_ADVICE}")
        scalar = type(value).__name__ != "ndarray"
        if scalar and self.hashing:
            return self.value(value.item(), depth)
        array = value.__array__()  # as an array, even an empty string has a size
        little = array.dtype.newbyteorder("<")
        content = b64encode(array.astype(little).tobytes()).decode()
        return {"$": "numpy", "type": little.str, "shape": None if scalar else list(value.shape), "v": content}


def _as_its_text(value: Any, _depth: int) -> Any:
    cls = type(value)
    with suppress(Exception):
        if cls(str(value)) == value:
            return {"$": TEXT_TYPES[cls.__module__], "type": cls.__name__, "v": str(value)}
    raise Unsavable(f"it is a {cls.__name__} that cannot be read back from its text; {_ADVICE}")


def _is_like_a_dataclass(schema: Schema) -> bool:
    """Whether data of a plain or attrs class is saved as a dataclass is, which the digests of recordings rely on."""
    cls = schema.cls
    return not (schema.is_row or is_pydantic(cls) or required_by(cls))


def _unknown(cls: type) -> str:
    return (
        "no chart knows that class, so a restore would not find it; "
        f"name it in an annotation of the chart's data, or call chart.register({cls.__name__})"
    )


def _a_row(cls: type) -> Unsavable:
    return Unsavable(
        f"a {cls.__name__} is a row, which belongs to its database; to save its key and look it up again, "
        f"call chart.register({cls.__name__}, save=, load=)"
    )


def flattened(data: Any, schema: Schema) -> dict[str, Any]:
    values = {WHOLE: data} if schema.is_row else attributes(data)
    for part, (inner, _) in schema.parts.items():
        values.pop(part, None)
        inside = flattened(getattr(data, part, None), inner)
        values.update({f"{part}.{name}": value for name, value in inside.items()})
    return values


def in_fixed_order(written: list[Any]) -> list[Any]:
    kinds = set(map(type, written))
    return sorted(written) if kinds <= {str} or kinds <= {int, float} else sorted(written, key=canonical)


def _member(member: Enum) -> Any:
    return whole(member.value) if isinstance(member, Flag) else member.name


def _moment(value: Any, _depth: int) -> Any:
    written = {"$": type(value).__name__, "v": value.isoformat()}
    if zone := getattr(value.tzinfo, "key", None):
        written["zone"] = zone
    return written
