"""Migrating what was saved to a chart that may have changed since: states by path, and data by name.

Nothing here touches a machine, so a fault leaves all as it was. Where the chart has not changed, the result is
exactly what was saved. What cannot be kept is noted as a loss, and `warn_of_losses` tells the user.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from operator import attrgetter
from typing import Any

from fsm_actors.chart.data import Field, Schema
from fsm_actors.chart.handles import StateHandle
from fsm_actors.chart.model import Node, Part, Task
from fsm_actors.chart.objects import GIVEN, PYDANTIC_SLOTS, is_model, is_pydantic
from fsm_actors.chart.references import descend
from fsm_actors.chart.scopes import check_together
from fsm_actors.chart.sub_behaviours import presets_of
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.starts import paths_of
from fsm_actors.errors import DataError, IllegalTransition, SnapshotError, suggest, warn
from fsm_actors.json_checks import expect, texts
from fsm_actors.persist.changes import Changes, has_field
from fsm_actors.persist.decoding import Decoder
from fsm_actors.persist.encoding import WHOLE
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.persist.instances import build_data, is_plain
from fsm_actors.persist.matching import Matching, depth_of, is_unchanged, traits_of
from fsm_actors.persist.placement import Placement, choose_path, place_visits
from fsm_actors.persist.saving import kind_of, prefix_of
from fsm_actors.persist.saving import outline as outline_of


class Migration:
    """Leads from the chart that `outline` describes to `program`, for any number of entities.

    In a world, set `actor` to whatever tells one actor from the next before migrating it, so that losses are counted.
    """

    def __init__(self, program: Program, outline: Mapping[str, Any], changes: Changes, by_place: bool = False) -> None:
        self.program, self.model = program, program.model
        self.by_place = by_place  # see `Matching`
        self.actor: object = None
        self.losses: dict[str, set[object]] = {}  # by cause, the actors
        self.fallback = changes.fallback
        changes = changes.of(self.model)
        self.states = {old.strip("/"): new for old, new in (changes.rename_states or {}).items()}
        self.fields = changes.rename_fields or {}
        self.kinds = {self.field_name(name): kind for name, kind in expect(outline["fields"], dict).items()}
        self._nodes: dict[str, Node | None] = {"": self.model.root}
        self._matchings: dict[Any, Matching] = {}
        renamed = {old: new for old in outline["fields"] if (new := self.field_name(old)) != old}
        fields = {old: _field_at(self.model.schema, new) for old, new in renamed.items()}
        self._transients = {old: renamed[old] for old, field in fields.items() if field and field.transient}
        self.reshaped = bool(self.states or renamed) or outline != outline_of(self.model)
        self._placements: dict[tuple[Any, ...], Placement] = {}
        self._same_fields = set() if renamed else _same_fields(self.model.schema, self.kinds)
        # Whether the fields and their types are as they were, and the class has no code that could add to them.
        self.keeps_data = is_plain(self.model.schema) and self._same_fields == self.model.schema.fields.keys()
        had_setup = set(map(self.find, texts(outline["setups"])))
        self.new_setups = [node for node in self.model.nodes if "setup" in node.hooks and node not in had_setup]

    def lose(self, cause: str) -> None:
        self.losses.setdefault(f"in the chart {self.model.name!r}, {cause}", set()).add(self.actor)

    def restart(self, task: Task) -> None:
        self.lose(
            f"the running task {task.run.label!r} of {task.node.label!r} starts anew, so it repeats the outside calls "
            "that it has made; let it finish first, or have it note its progress in the data"
        )

    def match(self, node: Node, sort: str, saved: Any) -> Matching | None:
        """For the "timers", "gathers" or "tasks" of a state. None if each is still at its place."""
        ours = getattr(entries_of(self.model, node), sort)
        if not self.states and is_unchanged(saved, ours):
            return None
        depth = depth_of(saved)
        theirs = traits_of(saved, depth, self._targets)
        if (key := (node, sort, depth, theirs)) not in self._matchings:
            self._matchings[key] = Matching(theirs, traits_of(ours, depth), depth, self.by_place and sort == "timers")
        return self._matchings[key]

    # States

    def find(self, path: str) -> Node | None:
        """What has become of a state. Renaming one renames all inside it."""
        if path not in self._nodes:
            above, _, name = expect(path, str).rpartition("/")
            parent = self.find(above)
            node = self._renamed(path, parent) or (parent.children.get(name) if parent else None)
            self._nodes[path] = None if node is None or node.history else node
        return self._nodes[path]

    def start(self, paths: Any) -> tuple[str, ...]:
        """What has become of the `state=` of a spawn. With the fallback, a lost state gives way to its parent."""
        kept: list[Node] = []
        for path in expect(paths, list):
            above = path = expect(path, str).removeprefix("/")
            while (node := self.find(above)) is None:
                above = above.rpartition("/")[0]
            try:
                check_together([*kept, node])
            except IllegalTransition:
                node = self.model.root
            if (above != path or node.parent is None) and not self.fallback:
                cause = f"the chart {self.model.name!r} can no longer start in {path!r:.80}, as state= asked"
                raise SnapshotError(f"{cause}; give its new name in `rename_states`, or pass fallback=True")
            if node.parent is not None:
                kept.append(node)
        return paths_of(kept)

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

    def _targets(self, paths: str) -> str:
        """Spaces part the paths, but a name may hold some too."""
        if not self.states:
            return paths
        each = [paths] if self.find(paths) else paths.split(" ")
        return " ".join(node.path if (node := self.find(path)) else path for path in each)

    def request(self, request: tuple[Any, ...], source: str, part: Part) -> tuple[Any, ...]:
        """A call on `me` that waits for its turn, in the new names. It was made in `part`, at the old path `source`."""
        method, arguments, keywords = request
        if method in ("goto", "push") and arguments:
            arguments = (self._target(arguments[0], source, part), *arguments[1:])
            if self.fields and keywords.get("args"):
                args = self._arguments(keywords["args"], arguments[0], self.find(source) or part.root, part)
                keywords = keywords | {"args": args}
        elif method in ("set", "unset"):
            prefix = "".join(f"{name}." for name in part.names)
            names = {name: self.field_name(prefix + name).removeprefix(prefix) for name in (*arguments, *keywords)}
            arguments, keywords = tuple(map(names.get, arguments)), {names[name]: keywords[name] for name in keywords}
        return method, arguments, keywords

    def _arguments(self, args: Mapping[str, Any], target: Any, source: Node, part: Part) -> dict[str, Any]:
        """The `args` of a move to `target`, which is in the new names already."""
        references = [one for one in (target if isinstance(target, list) else [target]) if isinstance(one, str)]
        found = [node.part for one in references for node in part.finder.candidates(one, source) if node.part.outer]
        prefix = prefix_of(found[0].root) if found else ""
        return {self.field_name(prefix + name).removeprefix(prefix): value for name, value in args.items()}

    def _target(self, reference: Any, source: str, part: Part) -> Any:
        if isinstance(reference, list | tuple):
            return [self._target(one, source, part) for one in reference]
        if isinstance(reference, StateHandle):  # of the old chart
            reference = f"/{reference.path}"
        if isinstance(reference, str):
            homes = [part.root.path] if reference.startswith("/") else [source.rpartition("/")[0], source, ""]
            for home in homes if self.states else ():
                node = self.find(f"{home}/{reference.strip('/')}".strip("/"))
                if node and part.root.holds(node):
                    return "/" + "/".join(above.name for above in node.lineage[len(part.root.lineage) :])
        return reference

    def outcome(self, name: str) -> str:
        node = self.find(name) if self.states else None
        return node.name if node and node.final else name

    def refuse(self, path: str, fate: str = "is gone from") -> None:
        """A saved state has no place. With the fallback that is no error."""
        if not self.fallback:
            hint = suggest(path, (node.path for node in self.model.nodes[1:])) if fate == "is gone from" else ""
            raise SnapshotError(
                f"the saved state {path!r:.200} {fate} the chart {self.model.name!r}; give its new name in "
                f"`rename_states`, or pass fallback=True for its parent's default{hint}"
            )
        while self.find(path) is None and self.find(above := path.rpartition("/")[0]) is None:
            path = above  # report the outermost state that is gone, not each one inside it
        fate = fate.removesuffix(" from").removesuffix(" in")
        self.lose(f"the state {path!r:.200} {fate}, so a default takes its place; if it has moved, use `rename_states`")

    def place(self, top: Node, visits: list[Any]) -> Placement:
        """Where saved visits go, at or inside `top`. Most machines are in the same few states, so this is kept."""
        key = top, tuple([visit["path"] for visit in visits])
        if (placement := self._placements.get(key)) is None:
            placement = self._placements[key] = place_visits(self.program, self.find, *key)
        for refusal in placement.refusals:
            self.refuse(*refusal)
        return placement

    def history(self, saved: Any) -> dict[Node, tuple[Node, ...]]:
        """What is gone is forgotten."""
        history = {}
        for path, paths in expect(saved, dict).items():
            node, chosen = self.find(path), {}  # type: ignore[var-annotated]
            if node is not None and node.remembers:
                leaves = [leaf for leaf in map(self.find, texts(paths)) if leaf and node.holds(leaf)]
                if leaves := [leaf for leaf in leaves if choose_path(leaf, chosen)]:
                    history[node] = tuple(sorted(leaves, key=lambda leaf: leaf.index))
                if len(leaves) < len(paths):
                    self.lose(f"the history of {node.label!r} forgets a state that is no longer there")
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
        values: dict[str, Any] = {}
        for old in sorted(saved, key=self.fields.__contains__):  # a renamed field wins over a namesake
            name, value = self.field_name(old), saved[old]
            field = _field_at(self.model.schema, name)
            if field is None:
                if name.endswith(PYDANTIC_SLOTS) and not _is_pydantic_at(self.model.schema, name):
                    if value and not name.endswith(GIVEN):
                        self.lose("the data is no longer a pydantic model, so its extra and private values are dropped")
                elif name.endswith(GIVEN) and self.fields:  # pydantic's note of the fields that were given
                    prefix = old.removesuffix(GIVEN)
                    values[name] = {self.field_name(prefix + one).rpartition(".")[2] for one in value}
                elif name not in self.kinds or self.model.schema.open:
                    values[name] = value  # an attribute that no chart declared
                else:
                    self._lose_field(name)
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
                    else:
                        self._lose_field(name)
        return values

    def _lose_field(self, name: str) -> None:
        if has_field(self.model.schema, name):
            self.lose(f"the field {name!r} no longer takes its value, so that gives way to the default")
        else:
            self.lose(f"the field {name!r} is gone, and its value with it; if it has a new name, use `rename_fields`")

    def overrides(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a spawn's `data` that the chart still takes."""
        if self._same_fields.issuperset(saved):
            return dict(saved)
        schema, kept = self.model.schema, {}
        for old in sorted(saved, key=self.fields.__contains__):
            name, value = self.field_name(old), saved[old]
            if _schema_at(schema, name) is None:
                try:
                    schema.checked({name: value})
                    kept[name] = value
                except DataError:
                    self._lose_field(name)
            elif isinstance(value, Mapping):
                inner = self.overrides({f"{old}.{key}": item for key, item in value.items()})
                same = inner.keys() == {f"{name}.{key}" for key in value}
                kept.update({name: value} if same else inner)
            else:  # an instance of an included chart's data
                kept[name] = value
        return kept

    def data(self, saved: Mapping[str, Any], old: Any = None) -> Any:
        """An instance with the saved values. Transient fields have those of `old`, or their defaults."""
        if self.keeps_data and saved.keys() == self._same_fields:
            data: Any = object.__new__(self.model.schema.cls)
            for name, value in saved.items():
                setattr(data, name, value)
            return data
        values = self.values(saved)
        for was, name in self._transients.items() if old is not None else ():
            with suppress(AttributeError):
                values[name] = attrgetter(was)(old)
        schema = self.model.schema
        data = self._construct(schema, values, old, {})
        if not (dataclasses.is_dataclass(data) or is_model(schema.cls) or WHOLE in saved):
            # A plain object need not have all of its fields, and must not get those back that it had lost.
            for name in (self.kinds.keys() & schema.fields.keys()) - set(map(self.field_name, saved)):
                with suppress(AttributeError):
                    object.__delattr__(data, name)
        return data

    def visit_data(self, include: Node, saved: Mapping[str, Any], old: Any) -> Any:
        """As `data`, for a visit that has its own. The saved names lead from the top of the machine."""
        prefix, values = prefix_of(include), {}
        for name, value in self.values(saved).items():
            if name.startswith(prefix):
                values[name.removeprefix(prefix)] = value
            else:
                self.lose(f"the visits of {include.path!r} lose the field {name!r}, which is no longer theirs")
        return self._construct(include.part.schema, values, old, copy.deepcopy(presets_of(include.part)))

    def _construct(self, schema: Schema, values: dict[str, Any], old: Any, preset: Mapping[str, Any]) -> Any:
        try:
            return build_data(schema, values, old, preset)
        except DataError as error:
            cause = str(error).partition(";")[0]
            raise SnapshotError(
                f"in the chart {self.model.name!r}, {cause} and no saved value; "
                "give it a default, or its old name in `rename_fields`"
            ) from None


def warn_of_losses(migrations: Iterable[Migration], decoder: Decoder | None = None) -> None:
    """One warning for each cause, however many actors it has struck."""
    losses: dict[str, set[object]] = {}
    if decoder is not None:
        losses, decoder.nested.doubts = {cause: set() for cause in decoder.nested.doubts}, {}
    for migration in migrations:
        for cause, actors in migration.losses.items():
            losses.setdefault(cause, set()).update(actors)
        migration.losses.clear()
    for cause, actors in losses.items():
        count = len(actors - {None})
        warn(f"{cause} ({count:,} actor{'s' * (count > 1)})" if count else cause)


def _same_fields(schema: Schema, kinds: Mapping[str, str]) -> set[str]:
    """Those whose saved values need no look. A member of an enum does, as its class may have been made anew."""
    return {
        name
        for name, field in schema.fields.items()
        if kinds.get(name) == kind_of(field) and not (isinstance(field.cls, type) and issubclass(field.cls, Enum))
    }


def _field_at(schema: Schema, name: str) -> Field | None:
    part, _, rest = name.partition(".")
    return _field_at(schema.parts[part][0], rest) if rest and part in schema.parts else schema.fields.get(name)


def _schema_at(schema: Schema, name: str) -> Schema | None:
    """That of an included chart."""
    part, _, rest = name.partition(".")
    inner = schema.parts[part][0] if part in schema.parts else None
    return _schema_at(inner, rest) if inner and rest else inner


def _is_pydantic_at(schema: Schema, name: str) -> bool:
    """Whether the data that holds the attribute with this dotted name is a pydantic model."""
    holder = _schema_at(schema, name.rpartition(".")[0]) if "." in name else schema
    return holder is not None and is_pydantic(holder.cls)


def _is_stale(field: Field, value: Any) -> bool:
    """Whether `value` is a member of an earlier version of the field's enum."""
    cls = type(value)
    return isinstance(value, Enum) and cls is not field.cls and cls.__name__ == getattr(field.cls, "__name__", "")
