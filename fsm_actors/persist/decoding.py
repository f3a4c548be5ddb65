"""JSON values back into the Python values that `encoding` wrote. Nothing here trusts its input.

Classes come from the charts (see `classes`), and their instances are filled in without running their code, apart
from a registered `load`. The only imports are the fixed ones in this file.
"""

from __future__ import annotations

import builtins
import dataclasses
import re
from base64 import b64decode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, Flag
from importlib import import_module
from itertools import chain
from types import NoneType, SimpleNamespace
from typing import Any, Final

from fsm_actors import errors, limits
from fsm_actors.chart.data import Schema
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Model
from fsm_actors.chart.objects import attributes, fill, is_frozen, is_model, is_transient, layout_of
from fsm_actors.chart.rebuilding import no_value, rebuilt
from fsm_actors.errors import SnapshotError
from fsm_actors.extras import MissingExtra, require
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.persist import classes
from fsm_actors.persist.encoding import FACTORIES, TEXT_TYPES
from fsm_actors.persist.exceptions import is_public, stand_in, validation_error
from fsm_actors.persist.nested import Nested
from fsm_actors.persist.swarm_hooks import swarms

_PLAIN: Final = frozenset((str, int, float, bool, NoneType))
_MAPPINGS: Final[dict[str, Any]] = {"dict": dict, "ordereddict": OrderedDict, "counter": Counter}
_FROM_TEXT: Final = {
    "complex": ("builtins", "complex"),
    "fraction": ("fractions", "Fraction"),
    "decimal": ("decimal", "Decimal"),
    "uuid": ("uuid", "UUID"),
    "path": ("pathlib", "Path"),
}
_PENDING: Final = object()


def damaged(cause: str, what: str = "the snapshot") -> SnapshotError:
    return SnapshotError(f"{what} is damaged: {cause}; use another copy")


class checking:
    """Whatever goes wrong while saved values are read means that they are not what was written.

    A durable actor enters this for each event, and a class costs less than a `contextmanager`.
    """

    def __init__(self, what: str = "the snapshot") -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, SnapshotError | MissingExtra):
            return
        if isinstance(error, KeyError):
            raise damaged(f"{error!s:.80} is missing", self._what) from None
        raise damaged(f"{error!s:.160}".replace("\n", " ") or type(error).__name__, self._what) from error


def check_format(saved: Any, name: str, version: int) -> None:
    what = name.rpartition(".")[2]
    found = saved.get("format") if isinstance(saved, Mapping) else None
    if found != name:
        other = f" but of a {found[11:]:.20}" if isinstance(found, str) and found.startswith("fsm_actors.") else ""
        hint = "parse the text with json.loads" if isinstance(saved, str | bytes) else "give what snapshot() returned"
        raise SnapshotError(f"this is not the snapshot of a {what}{other}; {hint}")
    if type(saved.get("version")) is not int or saved["version"] < 1:
        raise damaged("it has no version")
    if saved["version"] > version:
        raise SnapshotError(
            f"the snapshot has format version {saved['version']!s:.20}, and this release reads up to {version}; "
            "upgrade fsm-actors"
        )


class Decoder:
    """Reads the values of one document.

    Where classes share a name, that in the field's annotation goes first, and then that of the chart `home`.
    """

    def __init__(self, models: Iterable[Model], objects: Any = (), extra: Iterable[type] = ()) -> None:
        self.models = list(models)
        self.home: Model | None = None
        self.registered: dict[type, classes.Functions] = dict.fromkeys(extra, ())
        self.registered |= classes.registered(self.models)
        self._known: dict[Model | None, dict[str, list[type]]] = {}
        self._field: tuple[type | Schema, str] | None = None  # the one that is being read
        self._annotated: dict[tuple[type | Schema, str], dict[str, list[type]]] = {}
        self.nested = Nested(self.lose_field)
        self.start(objects)

    def lose_field(self, cls: str, name: str) -> None:
        """A saved object has a value for a field that its class no longer has."""
        self.nested.doubts[
            f"the class {cls} no longer has the field {name!r:.80}, so no field gets its value; if it has a new name, "
            f"use rename_fields={{'{cls}.{name:.80}': '{cls}.NEW'}}"
        ] = None

    def start(self, objects: Any) -> None:
        """Goes on to a document with these `objects`."""
        self._objects = objects
        self._made: dict[int, Any] = {}
        self._swarms: dict[int, Any] = {}  # by the id of what was saved, which may be read twice
        self._filled: dict[int, Any] = {}  # by id, the values that have been offered for filling in place

    def value(self, saved: Any, into: Any = None, depth: int = 0) -> Any:
        """With `into`, a mutable value of the same type is filled in place, so those who hold it see the change."""
        kind = type(saved)
        if kind in _PLAIN:
            return saved
        if depth > 2 * limits.NESTING:
            raise ValueError("a value is nested too deep")
        if kind is list:
            return self._items(saved, depth) if into is None else refill(into, self._items(saved, depth))
        return self.tagged(expect(expect(saved, dict)["$"], str), saved, into, depth + 1)

    def fields(
        self, saved: Any, owner: type | Schema | None = None, into: Any = None, depth: int = 0
    ) -> dict[str, Any]:
        """`owner` declares the fields."""
        values, outer = expect(saved, dict).copy(), self._field
        for name, item in saved.items():
            if type(item) not in _PLAIN or type(name) is not str:
                self._field = outer if owner is None else (owner, name)
                old = getattr(into, expect(name, str), None)
                values[name] = self.value(item, None if old is None else self._free(old), depth)
        self._field = outer
        return values

    def _free(self, old: Any) -> Any:
        """A value is filled in place only once: two that were one in the set-up may have parted since."""
        free, self._filled[id(old)] = id(old) not in self._filled, old
        return old if free else None

    def tagged(self, tag: str, saved: dict[str, Any], into: Any, depth: int) -> Any:
        content = saved["v"]
        match tag:
            case "same":
                return self._same(integer(content, 0), into, depth)
            case "float":
                return float(expect(content, str))
            case "int":
                return int(content, 16)
            case "tuple" | "set" | "frozenset":
                return refill(into, getattr(builtins, tag)(self._items(content, depth)))
            case "deque":
                return refill(into, deque(self._items(content, depth), saved["maxlen"]))
            case "dict" | "ordereddict" | "counter" | "defaultdict":
                pairs = self._pairs(content, into if isinstance(into, dict) else {}, depth)
                factory = FACTORIES[saved["type"]] if "type" in saved else None
                return refill(into, _MAPPINGS[tag](pairs) if tag in _MAPPINGS else defaultdict(factory, pairs))
            case "bytes" | "bytearray":
                return refill(into, getattr(builtins, tag)(b64decode(content, validate=True)))
            case "range":
                return range(*self._items(content, depth))
            case "event":
                return Event(expect(saved["type"], str), **self.fields(content, depth=depth))
            case "enum":
                return self._member(saved["type"], content)
            case "object":
                return self._object(saved["type"], content, into, depth)
            case "custom":
                return self._custom(saved["type"], self.value(content, None, depth))
            case "error":
                return self._error(saved, depth)
            case "random":
                stream = into if type(into) is (cls := import_module("random").Random) else cls()
                stream.setstate(self.value(content, None, depth))
                return stream
            case "swarm":
                return self._swarm(content, into)
            case "numpy":
                return _array(saved, into)
        return _simple(tag, saved)

    def _items(self, saved: Any, depth: int) -> list[Any]:
        if type(saved) is list and _PLAIN.issuperset(map(type, saved)):
            return saved.copy()
        return [self.value(item, None, depth + 1) for item in expect(saved, list)]

    def _pairs(self, saved: Any, old: dict[Any, Any], depth: int) -> dict[Any, Any]:
        keyed = ((self.value(key, None, depth), item) for key, item in saved)
        return {key: self.value(item, self._free(old.get(key)) if old else None, depth) for key, item in keyed}

    def made(self, place: int) -> Any:
        """The value at this place in `objects`, or None if nothing that has been read holds it."""
        return self._made.get(place)

    def _same(self, place: int, into: Any, depth: int) -> Any:
        if place not in self._made:
            self._made[place] = _PENDING
            self._made[place] = self.value(self._objects[place], into, depth - 1)
        if self._made[place] is _PENDING:
            raise ValueError("a value holds itself")
        return self._made[place]

    def _classes(self, name: str, fits: Callable[[type], object]) -> Iterator[type]:
        if self._field is not None:
            if self._field not in self._annotated:
                self._annotated[self._field] = classes.annotated(*self._field)
            yield from filter(fits, self._annotated[self._field].get(expect(name, str), ()))
        for model in chain((self.home, None), self.models):
            if model not in self._known:
                self._known[model] = classes.known_to(model) if model else classes.by_name(self.registered)
            yield from filter(fits, self._known[model].get(expect(name, str), ()))

    def _member(self, name: str, content: Any) -> Any:
        cls: Any = None
        for cls in self._classes(name, lambda cls: issubclass(cls, Enum)):
            if issubclass(cls, Flag):
                return cls(integer(content))
            if content in cls.__members__:
                return cls[content]
        if cls is not None:
            raise SnapshotError(f"the enum {name} no longer has the member {content!r:.80}; add it back, as an alias")
        raise _unknown(name)

    def _object(self, name: str, content: Any, into: Any, depth: int) -> Any:
        cls: Any = SimpleNamespace
        if type(into).__name__ == name and (classes.is_record(type(into)) or type(into) in self.registered):
            cls = type(into)
        elif name != cls.__name__:
            found = self._classes(name, lambda cls: classes.is_record(cls) or cls in self.registered)
            if (first := next(found, None)) is None:
                raise _unknown(name)
            cls = next((cls for cls in chain([first], found) if content.keys() == _saved_fields(cls)), first)
        into = into if type(into) is cls and not is_frozen(cls) else None
        values = self.fields(self.nested.named(cls, expect(content, dict)), cls, into, depth)
        self.nested.check_types(cls, values)
        if issubclass(cls, tuple):
            return cls._make((cls._field_defaults | values)[field] for field in cls._fields)
        if is_model(cls):
            made = rebuilt(cls, values)
            if into is not None:
                fill(into, attributes(made))
            return made if into is None else into
        made = into if into is not None else SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)
        for stale in attributes(made).keys() - values.keys() if into is not None and not _saved_fields(cls) else ():
            delattr(made, stale)
        for field in dataclasses.fields(cls) if into is None and dataclasses.is_dataclass(cls) else ():
            if field.name not in values:
                values[field.name] = _default(cls, field)
        fill(made, values)
        return made

    def _custom(self, name: str, content: Any) -> Any:
        for cls in self._classes(name, self.registered.get):
            try:
                return self.registered[cls][-1](content)
            except Exception as error:
                raise SnapshotError(f"the `load` registered for {name} raised {error!r:.200}; correct it") from error
        raise _unknown(name)

    def _error(self, saved: dict[str, Any], depth: int) -> BaseException:
        """An error with the saved name and text, which the `except` clauses that caught the original catch too."""
        names, text = texts([saved["type"], *saved["bases"]]), expect(saved["v"], str)
        arguments, bases = self._items(saved["args"], depth), []
        fields = self.fields(saved.get("fields", {}), depth=depth)
        fields = {name: value for name, value in fields.items() if is_public(name)}
        lost = list(filter(is_public, texts(saved.get("lost", []))))
        if details := [self.fields(one, depth=depth) for one in saved.get("details", ())]:
            hides_input = "input_value=" not in text
            if rebuilt_error := validation_error(expect(fields.get("title", ""), str), details, hides_input):
                return rebuilt_error
        for name in names:
            standard = [getattr(home, name, None) for home in (builtins, errors)]
            found = [*self._classes(name, lambda _: True), *standard]
            bases += [cls for cls in found if isinstance(cls, type) and issubclass(cls, BaseException)][:1]
        if bases and bases[0].__name__ == names[0] and bases[0].__module__ in ("builtins", errors.__name__):
            with suppress(Exception):
                if str(error := bases[0](*arguments)) == text and all(hasattr(error, name) for name in lost):
                    vars(error).update(fields)
                    return error
        for choice in (tuple(bases), tuple(bases[:1]), tuple(bases[1:]), (Exception,)):
            with suppress(TypeError):
                error = stand_in(names[0], choice or (Exception,), text, tuple(arguments), list(fields), lost)
                vars(error).update(fields)
                return error
        raise ValueError(f"{names[0]!r:.40} names no error")

    def _swarm(self, saved: Any, into: Any) -> Any:
        if id(saved) not in self._swarms:
            self._swarms[id(saved)] = saved, swarms.imported().read(saved, self.swarm_models(), into)
        return self._swarms[id(saved)][1]

    def swarm_models(self) -> list[Model]:
        """The charts that a swarm may have. It takes the first that has its chart's name."""
        return list(self.models)


def _saved_fields(cls: Any) -> set[str]:
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls) if not is_transient(field)}
    return set(layout_of(cls)[0] if is_model(cls) else getattr(cls, "_fields", ()))


def _default(cls: type, field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING and field.init:
        raise no_value(cls, field.name)
    return None if field.default is dataclasses.MISSING else field.default


def _unknown(name: str) -> SnapshotError:
    return SnapshotError(
        f"the snapshot holds a {name!s:.80}, and no chart knows such a class; "
        f"name it in an annotation of the chart's data, or call chart.register({name!s:.80})"
    )


def refill(old: Any, new: Any) -> Any:
    if type(old) is not type(new) or isinstance(new, tuple | frozenset | bytes):
        return new
    if isinstance(old, list | bytearray):
        old[:] = new  # a bytearray cannot be cleared while NumPy has a view of it
    else:
        old.clear()
        (old.extend if isinstance(old, deque) else old.update)(new)
    return old


def _simple(tag: str, saved: dict[str, Any]) -> Any:
    content = saved["v"]
    if tag in _FROM_TEXT:
        if tag == "fraction" and not re.fullmatch(r"-?\d+(/\d+)?", content):  # an exponent could fill the memory
            raise ValueError(f"{content!r:.40} is no fraction")
        module, name = _FROM_TEXT[tag]
        return getattr(import_module(module), name)(expect(content, str))
    if home := next((module for module, its_tag in TEXT_TYPES.items() if its_tag == tag), None):
        cls = vars(import_module(home)).get(name := expect(saved["type"], str))
        if not isinstance(cls, type) or cls.__module__ != home or name[0] == "_":
            raise ValueError(f"{name!r:.40} is no class of {home}")
        return cls(expect(content, str))
    if tag == "timedelta":
        return import_module("datetime").timedelta(*map(integer, content))
    if tag in ("datetime", "date", "time"):
        moment = getattr(import_module("datetime"), tag).fromisoformat(content)
        if "zone" not in saved:
            return moment
        zone = import_module("zoneinfo").ZoneInfo(saved["zone"])
        if tag != "datetime":
            return moment.replace(tzinfo=zone)
        # `astimezone` would move a time that the clocks skip. It is for a zone whose rules have changed since.
        readings = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        return next((one for one in readings if one.utcoffset() == moment.utcoffset()), None) or moment.astimezone(zone)
    raise ValueError(f"the tag {tag!r:.40} is unknown")


def _array(saved: dict[str, Any], into: Any) -> Any:
    require("numpy", "swarm")
    if not re.fullmatch(r"[<|][biufcSU]\d{1,6}", saved["type"]):
        raise ValueError(f"{saved['type']!r:.40} is no NumPy type")
    array = import_module("numpy").frombuffer(b64decode(saved["v"], validate=True), saved["type"])
    if saved["shape"] is None:
        return array[0]
    array = array.reshape(saved["shape"])
    fits = type(into) is type(array) and (into.shape, into.dtype) == (array.shape, array.dtype)
    if not (fits and into.flags.writeable):
        return array.copy()
    into[...] = array
    return into
