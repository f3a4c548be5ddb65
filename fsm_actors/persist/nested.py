"""Migrating the objects inside saved data to their classes, whose fields may have changed since.

A field of such a class is named by the class, as in `Card.token`, or by a way to it from the data, as in `card.token`.
Either way a rename holds for all instances of the class, wherever they are.
"""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fsm_actors.chart.data import Field, Schema
from fsm_actors.chart.model import Model
from fsm_actors.chart.objects import GIVEN, by_class, declared_names, is_pydantic, layout_of
from fsm_actors.errors import DataError, SnapshotError
from fsm_actors.persist import classes
from fsm_actors.persist.saving import kind_of

Shapes = Mapping[str, Mapping[str, str]]
"""By the name of a class, the kind of each of its fields."""


class Nested:
    """One decoder's view of the classes. `lose` is called with each class and field that is gone."""

    def __init__(self, lose: Callable[[str, str], object]) -> None:
        self.renames: dict[type, dict[str, str | None]] = {}  # None drops the field
        self.earlier: Shapes = {}  # the classes as they were, if the document tells
        self.doubts: dict[str, None] = {}  # what a restore warns of
        self._lose = lose

    def named(self, cls: type, saved: dict[str, Any]) -> dict[str, Any]:
        """The saved attributes of one object, under their present names."""
        if self.renames and (renames := self._renames_of(cls)):
            moved = {new: saved[old] for old, new in renames.items() if new and old in saved}
            saved = {name: item for name, item in saved.items() if name not in renames} | moved
            if GIVEN in saved:
                given = [renames.get(name, name) for name in saved[GIVEN]["v"]]
                saved[GIVEN] = {"$": "set", "v": list(filter(None, given))}
        if _fields(cls) and not saved.keys() <= _known(cls):
            for name in sorted(self._gone(cls, saved)):
                self._lose(cls.__name__, name)
        return saved

    def _gone(self, cls: Any, saved: Mapping[str, Any]) -> set[str]:
        """An object may hold attributes that its class never declared, and those come back as they were."""
        stray = saved.keys() - _known(cls)
        if cls.__name__ in self.earlier:
            return stray & self.earlier[cls.__name__].keys()
        if is_pydantic(cls):
            return {name for name in stray if name[:1] != "_"}
        has_room = cls.__dictoffset__ and not issubclass(cls, tuple)
        return set() if has_room and _always_saved(cls) <= saved.keys() else stray

    def check_types(self, cls: type, values: dict[str, Any]) -> None:
        """Only a field of a new type is checked, since any other has the value that the program itself gave it."""
        earlier = self.earlier.get(cls.__name__)
        if earlier is None:
            self._note_doubts(cls, values)
        if earlier is None or earlier == _kinds(cls):
            return
        renames = self._renames_of(cls)
        for old, kind in earlier.items():
            name = renames.get(old, old)
            if name and values.get(name) is not None and _kinds(cls).get(name, kind) != kind:
                try:
                    values[name] = _fields(cls)[name].check(values[name])
                except DataError as error:
                    advice = "change the field back, or drop it and add one with a new name"
                    raise SnapshotError(f"in the class {cls.__name__}, {error}; {advice}") from None

    def _note_doubts(self, cls: type, values: Mapping[str, Any]) -> None:
        """Without the earlier types, only text where a number belongs, or the reverse, is a clear sign of a change."""
        for name, wrong in _wrong_types(cls):
            if (found := type(values.get(name))) in wrong:
                self.doubts[
                    f"the field {cls.__name__}.{name} takes {_kinds(cls)[name]}, but keeps its saved {found.__name__}; "
                    "if its type has changed, convert the value"
                ] = None

    def _renames_of(self, cls: type) -> dict[str, str | None]:
        return {old: new for base in reversed(cls.__mro__) for old, new in self.renames.get(base, {}).items()}


def renames_in(models: Iterable[Model], given: Mapping[str, str | None] | None) -> dict[type, dict[str, str | None]]:
    """Those of `rename_fields` that are meant for nested classes."""
    found: dict[type, dict[str, str | None]] = {}
    for old, new in (given or {}).items():
        for cls in meant_by(models, old, given or {}):
            found.setdefault(cls, {})[old.rpartition(".")[2]] = new and new.rpartition(".")[2]
    return found


def meant_by(models: Iterable[Model], old: str, renames: Mapping[str, str | None]) -> list[type]:
    """The classes in which the entry `old` renames or drops a field. A field cannot move to another object."""
    way, new = old.rpartition(".")[0], renames[old]
    ways = [way, _present(way, renames)] if way else []
    if new is not None:
        ways = [one for one in ways if one == new.rpartition(".")[0]]
    found = dict.fromkeys(cls for model in models for one in ways for cls in _classes_at(model, one))
    return [cls for cls in found if new is None or has_field(cls, new)]


def has_field(cls: type, dotted: str) -> bool:
    return dotted.rpartition(".")[2] in _fields(cls)


def shapes_of(model: Model) -> Shapes:
    """Of the classes that the data's annotations lead to. Namesakes are left out, as they cannot be told apart."""
    found: dict[type, None] = {}
    waiting = [cls for name in model.schema.names() for cls in _in_field(model.schema, name)]
    while waiting:
        if (cls := waiting.pop()) not in found:
            found[cls] = None
            waiting += [inner for name in _fields(cls) for inner in _in_hint(classes.hints(cls).get(name))]
    names = [cls.__name__ for cls in found]
    return {cls.__name__: _kinds(cls) for cls in found if names.count(cls.__name__) == 1}


def changed_fields(old: Model, new: Model) -> list[str]:
    """The fields of nested classes that are gone or have a new type, as `Card.token`."""
    shapes = shapes_of(new)
    return [
        f"{name}.{field}"
        for name, kinds in shapes_of(old).items()
        for field, kind in kinds.items()
        if name in shapes and shapes[name].get(field) != kind
    ]


def _present(way: str, renames: Mapping[str, str | None]) -> str:
    above, dot, name = way.rpartition(".")
    return renames.get(way) or (f"{_present(above, renames)}.{name}" if dot else name)


def _classes_at(model: Model, way: str) -> list[type]:
    """A way leads through lists, dicts and unions as if they were not there."""
    if way in model.schema.names():
        return list(_in_field(model.schema, way))
    above, dot, name = way.rpartition(".")
    if not dot:
        return [cls for cls in classes.known_to(model).get(name, ()) if classes.is_record(cls) and _fields(cls)]
    return [inner for cls in _classes_at(model, above) for inner in _in_hint(classes.hints(cls).get(name))]


def _in_field(schema: Schema, name: str) -> Iterator[type]:
    part, _, rest = name.partition(".")
    if part in schema.parts:
        yield from _in_field(schema.parts[part][0], rest)
    elif (field := schema.fields.get(name)) and not field.transient:
        yield from _in_hint(field.cls)
        yield from _in_hint(classes.hints(schema.cls).get(name))


def _in_hint(hint: Any) -> Iterator[type]:
    if (origin := typing.get_origin(hint)) is not None and origin is not hint:
        for argument in (origin, *typing.get_args(hint)):
            yield from _in_hint(argument)
    elif isinstance(hint, type) and classes.is_record(hint) and _fields(hint):
        yield hint


@by_class
def _fields(cls: Any) -> dict[str, Field]:
    names = declared_names(cls) or (getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ())
    hints = classes.hints(cls) if names else {}
    return {name: Field(name, hints.get(name, Any), None) for name in names}


@by_class
def _kinds(cls: Any) -> dict[str, str]:
    return {name: kind_of(field) for name, field in _fields(cls).items()}


@by_class
def _wrong_types(cls: Any) -> list[tuple[str, tuple[type, ...]]]:
    wrong: dict[str, tuple[type, ...]] = {"text": (int, float, bool), "int": (str,), "float": (str,), "bool": (str,)}
    return [(name, wrong[field.kind]) for name, field in _fields(cls).items() if field.kind in wrong]


@by_class
def _known(cls: Any) -> frozenset[str]:
    saved, skipped = layout_of(cls)
    return skipped.union(saved, _fields(cls))


@by_class
def _always_saved(cls: Any) -> frozenset[str]:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else getattr(cls, "__attrs_attrs__", ())
    return frozenset(field.name for field in fields if field.init) - layout_of(cls)[1]
