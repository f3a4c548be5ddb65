"""Fitting what was saved to a chart that may have changed since: states by path, and data by name.

Nothing here touches a machine, so a fault leaves all as it was. Where the chart has not changed, the result is
exactly what was saved.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import accumulate
from typing import Any, NamedTuple

from fsm_actors.chart import scopes
from fsm_actors.chart.copying import CONTAINERS
from fsm_actors.chart.data import Field, Schema
from fsm_actors.chart.model import Model, Node
from fsm_actors.chart.references import descend
from fsm_actors.engine import logs
from fsm_actors.engine.decoding import expect, fill, refill, texts
from fsm_actors.engine.program import Program
from fsm_actors.engine.snapshot import kind_of
from fsm_actors.errors import DataError, SnapshotError, UnknownName, UsageError, suggest


class Changes(NamedTuple):
    """What the user says about a changed chart. The renames go from old to new."""

    rename_states: Mapping[str, str] | None = None
    rename_fields: Mapping[str, str] | None = None
    fallback: bool = False

    def check(self, models: list[Model]) -> None:
        """A misspelt field would lose its value without a sign."""
        for word, renames in (("rename_states", self.rename_states), ("rename_fields", self.rename_fields)):
            if renames and not (
                isinstance(renames, Mapping) and all(isinstance(name, str) for name in (*renames, *renames.values()))
            ):
                raise UsageError(f"{word} takes names as text, as in {{'old': 'new'}}, not {renames!r:.80}")
        for new in (self.rename_fields or {}).values():
            if not any(_has_field(model.schema, new) for model in models):
                names = [name for model in models for name in model.schema.names()]
                raise UnknownName(f"rename_fields leads to {new!r}, which is no data field{suggest(new, names)}")


class Fitter:
    """Leads from the chart that `outline` describes to `program`, for any number of entities."""

    def __init__(self, program: Program, outline: Mapping[str, Any], changes: Changes) -> None:
        self.program, self.model = program, program.model
        self.fallback = changes.fallback
        self.states = {old.strip("/"): new for old, new in (changes.rename_states or {}).items()}
        renames = (changes.rename_fields or {}).items()  # those that lead nowhere here are meant for another chart
        self.fields = {old: new for old, new in renames if _has_field(self.model.schema, new)}
        self.kinds = {self.field_name(name): kind for name, kind in expect(outline["fields"], dict).items()}
        self._nodes: dict[str, Node | None] = {"": self.model.root}
        self._dropped: set[str] = set()
        had_setup = set(map(self.find, texts(outline["setups"])))
        self.new_setups = [node for node in self.model.nodes if "setup" in node.hooks and node not in had_setup]

    # States

    def find(self, path: str) -> Node | None:
        """What has become of a state. Renaming one renames all inside it."""
        if path not in self._nodes:
            above, _, name = expect(path, str).rpartition("/")
            parent = self.find(above)
            node = self._renamed(path, parent) or (parent.children.get(name) if parent else None)
            self._nodes[path] = None if node is None or node.history else node
        return self._nodes[path]

    def _renamed(self, path: str, parent: Node | None) -> Node | None:
        """A rename may give the end of a path only. It does not count for a chart that lacks its new state."""
        root = self.model.root
        for old in sorted(self.states, key=len, reverse=True):
            if f"/{path}".endswith(f"/{old}"):
                new = self.states[old]
                beside = descend(parent, new.split("/")) if parent else None
                anywhere = root.part.finder.candidates(new, root)
                found = anywhere[0] if len(anywhere) == 1 else None
                return (found or beside) if "/" in new else (beside or found)
        return None

    def refuse(self, path: str, fate: str = "is gone from") -> None:
        """A saved state has no place. With the fallback that is no error."""
        if not self.fallback:
            hint = suggest(path, (node.path for node in self.model.nodes[1:])) if fate == "is gone from" else ""
            raise SnapshotError(
                f"the saved state {path!r:.200} {fate} the chart {self.model.name!r}; give its new name in "
                f"`rename_states`, or pass fallback=True for its parent's default{hint}"
            )

    def place(self, top: Node, visits: Iterable[Any]) -> tuple[dict[Node, Any], list[Node]]:
        """The saved visits that have a place at or inside `top`, and all the states inside it that go with them.

        Deeper visits go first, so a state that has moved takes the machine along to its new parent.
        """
        kept: dict[Node, Any] = {}
        chosen: dict[Node, Node] = {}  # for each compound state, its active child
        states = {top}
        passed: set[str] = set()  # the saved paths that lead to a visit which is kept
        for visit in sorted(visits, key=lambda visit: -visit["path"].count("/") - bool(visit["path"])):
            node = self.find(visit["path"])
            if node is not None and (node is top or top.holds(node)) and claim(node, chosen):
                kept.setdefault(node, visit)
                states.update(node.lineage[len(top.lineage) :])
                passed.update(accumulate(visit["path"].split("/")[:-1], "{}/{}".format))
            elif visit["path"] not in passed:
                fate = "is gone from" if node is None else "no longer goes with the other saved states in"
                self.refuse(visit["path"], fate)
        for node in [node for node in states if node.parallel or node not in chosen]:
            if missing := [child for child in node.states if child not in states]:
                states.update(scopes.inside(node, (), {}, missing if node.parallel else ()))
        return kept, sorted(states, key=lambda node: node.index)

    def history(self, saved: Any) -> dict[Node, tuple[Node, ...]]:
        """What is gone is forgotten."""
        history = {}
        for path, paths in expect(saved, dict).items():
            node, chosen = self.find(path), {}  # type: ignore[var-annotated]
            if node is not None and node.remembers:
                leaves = [leaf for leaf in map(self.find, texts(paths)) if leaf and node.holds(leaf)]
                if leaves := [leaf for leaf in leaves if claim(leaf, chosen)]:
                    history[node] = tuple(sorted(leaves, key=lambda leaf: leaf.index))
        return history

    # Data

    def field_name(self, name: str) -> str:
        """A field of an included chart goes along when the include is renamed."""
        if name in self.fields:
            return self.fields[name]
        part, dot, rest = name.partition(".")
        return f"{self.fields.get(part, part)}.{rest}" if dot else name

    def values(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Values by their new dotted names. A field that is gone is dropped, and one of a new type is checked."""
        values = {}
        for old in sorted(saved, key=self.fields.__contains__):  # a renamed field wins over a namesake
            name, value = self.field_name(old), saved[old]
            field = _field_at(self.model.schema, name)
            if field is None:
                if name not in self.kinds or self.model.schema.open:
                    values[name] = value  # an attribute that no chart declared
                elif name not in self._dropped:
                    self._dropped.add(name)
                    logs.report("warning", "a field is gone, and its value with it", chart=self.model.name, field=name)
            elif self.kinds.get(name) == kind_of(field) and not _is_stale(field, value):
                values[name] = value
            else:
                try:
                    values[name] = field.check(value.name if _is_stale(field, value) else value)
                except DataError as error:
                    if value is None and name in self.kinds and field.default and field.default() is None:
                        values[name] = None
                    elif not (self.fallback and field.default):
                        advice = "change the field back, or pass fallback=True for its default"
                        raise SnapshotError(f"in the chart {self.model.name!r}, {error}; {advice}") from None
        return values

    def overrides(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a spawn's `data` that the chart still takes."""
        schema, kept = self.model.schema, {}
        for old, value in saved.items():
            name = self.field_name(old)
            with suppress(DataError):
                if name not in schema.parts or isinstance(value, Mapping):
                    schema.checked({name: value})
                kept[name] = value
        return kept

    def data(self, saved: Mapping[str, Any], old: Any = None) -> Any:
        """An instance with the saved values. Transient fields have those of `old`, or their defaults."""
        try:
            return _construct(self.model.schema, self.values(saved), old, {})
        except DataError as error:
            cause = str(error).partition(";")[0]
            raise SnapshotError(
                f"in the chart {self.model.name!r}, {cause} and no saved value; "
                "give it a default, or its old name in `rename_fields`"
            ) from None


def claim(node: Node, chosen: dict[Node, Node]) -> bool:
    """Adds the way to `node` to `chosen`, unless another child of some compound state is there already."""
    way = [(above.parent, above) for above in node.lineage if above.parent and not above.parent.parallel]
    if any(chosen.get(parent, child) is not child for parent, child in way):
        return False
    chosen.update(way)
    return True


def _field_at(schema: Schema, name: str) -> Field | None:
    part, _, rest = name.partition(".")
    return _field_at(schema.parts[part][0], rest) if rest and part in schema.parts else schema.fields.get(name)


def _has_field(schema: Schema, name: str) -> bool:
    """An included chart's data counts as one."""
    part, _, rest = name.partition(".")
    if part in schema.parts:
        return not rest or _has_field(schema.parts[part][0], rest)
    return schema.open or name in schema.fields


def _is_stale(field: Field, value: Any) -> bool:
    """Whether `value` is a member of an earlier version of the field's enum."""
    cls = type(value)
    return isinstance(value, Enum) and cls is not field.cls and cls.__name__ == getattr(field.cls, "__name__", "")


def _construct(schema: Schema, values: dict[str, Any], old: Any, preset: Mapping[str, Any]) -> Any:
    own = {name: value for name, value in values.items() if "." not in name}
    for name, field in schema.fields.items():
        if field.transient and old is not None and hasattr(old, name):
            own[name] = getattr(old, name)
        elif name not in own and name in preset:
            own[name] = preset[name]
    for part, (inner, given) in schema.parts.items():
        defaults = copy.deepcopy(inner.checked(given)) | _inside(part, preset)
        own[part] = _construct(inner, _inside(part, values), getattr(old, part, None), defaults)
    data = _instance(schema, {name: own[name] for name in (*schema.fields, *schema.parts) if name in own})
    fill(data, own)
    return data


def _instance(schema: Schema, values: dict[str, Any]) -> Any:
    """The constructor runs for the sake of the fields that have no value, and must change or refuse no other."""
    mutable = [value for value in values.values() if type(value) in CONTAINERS]
    contents = list(map(copy.copy, mutable)) if hasattr(schema.cls, "__post_init__") else []
    try:
        return schema.construct(values)
    except Exception as error:
        lacking = [name for name in schema.fields if name not in values]
        if not lacking and dataclasses.is_dataclass(schema.cls):
            return object.__new__(schema.cls)
        if isinstance(error, DataError):
            raise
        raise SnapshotError(
            f"{schema.cls.__name__}(...) raised {error!r:.200}; make it take the saved values"
        ) from error
    finally:
        for value, content in zip(mutable, contents, strict=False):
            refill(value, content)


def _inside(part: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name[len(part) + 1 :]: value for name, value in values.items() if name.startswith(part + ".")}
