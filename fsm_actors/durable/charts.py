"""The charts that a durable world runs: what is refused on opening, and how an actor is saved, loaded and fitted."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping
from itertools import chain
from types import SimpleNamespace
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.language.functions import SPATIAL
from fsm_actors.chart.model import Model
from fsm_actors.chart.spec import TIMERS
from fsm_actors.durable.actor import DurableActor, Home, Token
from fsm_actors.durable.codec import Origin, Parsing, Saved, Writing, as_text, checksum, read_plain, within
from fsm_actors.durable.records import Reading
from fsm_actors.durable.refs import DurableRef, checked_name
from fsm_actors.durable.sql.tables import Row
from fsm_actors.engine.clock import Clock
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import ChartError, DataError, Fault, SnapshotError, UnknownName, UsageError, suggest
from fsm_actors.persist import nested
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.persist.load import LoadedMachine, read_event
from fsm_actors.persist.machine import describe, outline, write_event
from fsm_actors.persist.migrate import Changes, Migration
from fsm_actors.stored import integer, whole

_NO_TICKS: Final = "needs ticks, which a durable world has not; use `every`, `after` or `always`"
_LAYOUTS: Final = 64  # earlier versions of one chart whose migrations are kept


class Deployed:
    """One chart in one world. Its `layout` changes with anything that a stored actor would have to be fitted to."""

    def __init__(self, model: Model, home: Home, changes: Changes, dropped: set[str], version: int) -> None:
        self.model, self.name, self.home, self.changes, self.dropped = model, model.name, home, changes, dropped
        self.program = compiled(model, home.observers.traced)
        self.parsing = Parsing(home.codec.models, home.codec.port, model)
        self._writing = Writing(home.codec.models, strict=True)
        shape = outline(model)
        entries = [entries_of(model, node) for node in model.nodes]
        kinds = [[node.parallel, node.final] for node in model.nodes]
        classes = nested.shapes_of(model)
        self.layout = checksum([shape, entries, kinds, changes, sorted(dropped), version, classes])
        self._head = as_text({"chart": shape} | ({"classes": classes} if classes else {}))[:-1] + ","
        self.renames = Migration(self.program, shape, changes)
        self._migrations = {self.layout: Migration(self.program, shape, Changes())}
        self._states: dict[Any, str] = {}

    # Saving

    def save(self, me: DurableActor) -> str:
        """Raises `SnapshotError`, also for a value that could be written but not read again."""
        writing = self._writing

        def write_letter(letter: Letter) -> Saved:
            name, event, _, _ = letter
            return write_event(writing, name, event) | origin_of(letter).saved()

        saved = writing.document(lambda _: describe(me, writing, write_letter), f"the actor {me.name!r}")
        saved["now"] = whole(me.clock.now)
        if me.tasks:
            saved["tasks"] = [
                {"id": run, "state": task.node.path, "place": task.node.tasks.index(task), "cancelled": False}
                for task, run in me.tasks.items()
            ]
        return within(self._head + as_text(saved)[1:], limits.DURABLE_ACTOR_BYTES, f"the actor {me.name!r}")

    def states_of(self, me: DurableActor) -> str:
        """The column `states`. An actor that has finished is listed under its final state."""
        key = tuple(me.at[: me.program.width]) if not me.finished else me.outcome
        if (states := self._states.get(key)) is None:
            if len(self._states) > limits.STATES:
                self._states.clear()
            paths = [leaf.path for leaf in me.leaves()] or ([me.outcome] if me.outcome else [])
            states = self._states[key] = as_text(paths)
        return states

    def copy_of(self, data: Any) -> Any:
        """Data that shares nothing with `data` but its transient fields."""
        schema = self.model.schema

        def write(writing: Writing) -> Saved:
            writing.check_data(data, schema, self.name)
            return {"data": writing.data(data, schema)}

        saved = self._writing.document(write, f"an actor of the chart {self.name!r}")
        return self._migrations[self.layout].data(self.parsing.begin(saved).fields(saved["data"], schema), data)

    # Loading

    def fit(self, name: str, saved: Saved, layout: str, now: int = 0, old_data: Any = None) -> LoadedMachine:
        """Checks a stored machine against this chart, and runs none of its hooks. Raises `SnapshotError`."""
        parsing = self.parsing

        def read_letter(one: Saved) -> Letter:
            return self._addressed(*read_event(parsing, one), Origin.of(one))

        try:
            with checking("what is stored"):
                migration = self.migration(layout, saved["chart"])
                if layout != self.layout:
                    self._drop_fields(saved, saved["chart"]["fields"], migration)
                now = max(now, integer(saved["now"]))
                return LoadedMachine(saved, migration, parsing.begin(saved), read_letter, now, old_data)
        except SnapshotError as error:
            cause = str(error).replace(", or pass fallback=True for its parent's default", "")
            cause = cause.replace(", or pass fallback=True for its default", "").replace("; use another copy", "")
            raise SnapshotError(f"cannot load the actor {name!r}: {cause}") from error.__cause__

    def install(self, name: str, saved: Saved, machine: LoadedMachine) -> DurableActor:
        me = DurableActor(self.home, name, self.program, machine.data, integer(saved["now"]))
        machine.install(me)
        for run in saved.get("tasks", ()):
            if task := machine.tasks.get((run["state"], run["place"])):
                me.tasks[task] = run["id"]
        return me

    def restore(self, name: str, text: str, old_data: Any = None) -> DurableActor:
        """An actor from what this very chart has saved."""
        saved = json.loads(text)
        me = self.install(name, saved, self.fit(name, saved, self.layout, old_data=old_data))
        me.text = text
        return me

    def letter(self, saved: Saved, origin: Origin) -> Letter:
        """Decodes a stored message for the engine. Raises `SnapshotError`."""
        if (decoded := read_plain(saved)) is None:
            with checking("a stored message"):
                decoded = read_event(self.parsing.begin(saved), saved)
        return self._addressed(decoded[0], decoded[1], origin)

    def _addressed(self, name: str, event: Any, origin: Origin) -> Letter:
        return name, event, origin.sender and DurableRef(self.parsing.port, origin.sender), Token(name, origin)

    def migration(self, layout: str, shape: Saved) -> Migration:
        if layout not in self._migrations:
            if len(self._migrations) > _LAYOUTS:
                self._migrations = {self.layout: self._migrations[self.layout]}
            self._migrations[layout] = Migration(self.program, shape, self.changes)
        return self._migrations[layout]

    def _drop_fields(self, holder: Saved, declared: Saved, migration: Migration) -> None:
        """Takes out the fields that are to be dropped, from the machine and from each visit that has data of its own.

        Any other field that is gone is an error. After a restore the snapshot is still there, but this is written over.
        """
        for name in list(holder.get("data", ())):
            try:
                if any(f"{name}.".startswith(f"{old}.") for old in self.dropped):
                    del holder["data"][name]
                elif name in declared:
                    self.model.schema.field(migration.field_name(name))
            except DataError:
                raise SnapshotError(
                    f"the chart {self.name!r} no longer has the field {name!r}; give its new name in `rename_fields`, "
                    f"or drop it with rename_fields={{{name!r}: None}}"
                ) from None
        for visit in chain(holder.get("states", ()), *holder.get("frames", ())):
            self._drop_fields(visit, declared, migration)

    def present_paths(self, states: str) -> list[str]:
        """The column `states` in this chart's names. A path that has no place here stays as it is."""
        paths: list[str] = json.loads(states)
        return [node.path if (node := self.renames.find(path)) else path for path in paths]

    def read(self, row: Row) -> Reading[Any]:
        saved = stored_in(row)
        machine = self.fit(row.name, saved, row.layout)
        machine.migration.losses.clear()  # nothing is lost by a look
        leaves = [node.path for node in machine.states if node.parent and not node.states]
        timers = sorted((due, timer.node.path, timer.label) for due, _, timer, _ in machine.timers if timer)
        data = self.install(row.name, saved, machine).root  # which shows the data of the newest call
        return _reading(row, leaves, data, machine.outcome, timers, self.program)


def stored_in(row: Row) -> Saved:
    with checking(f"the stored actor {row.name!r}"):
        saved: Saved = json.loads(row.saved or "")
        return saved


def origin_of(letter: Letter) -> Origin:
    """An event that the machine has raised itself has no token."""
    _, _, sender, token = letter
    origin: Origin = token.origin if token else Origin(sender and sender.name)
    return origin


def read_without_chart(row: Row, parsing: Parsing) -> Reading[Any]:
    """An actor of a chart that this world lacks, or of a higher version, just as it is stored."""
    saved = stored_in(row)
    with checking(f"the stored actor {row.name!r}"):
        data = SimpleNamespace(**parsing.begin(saved).fields(saved["data"]))
        timers = sorted(
            (integer(timer["due"]), visit["path"], f"{word} {delay:g}s" if type(delay) is float else f"{word} {delay}")
            for visit in saved["states"]
            for timer in visit.get("timers", ())
            for word, delay in timer.items()
            if "due" in timer and word in TIMERS
        )
        return _reading(
            row, [] if row.ended is not None else json.loads(row.states), data, saved.get("outcome"), timers
        )


def _reading(
    row: Row, leaves: list[str], data: Any, outcome: str | None, timers: list[Any], program: Any = None
) -> Reading[Any]:
    clock = Clock()
    clock.start = EPOCH
    latest = clock.from_datetime(EPOCH.max.replace(tzinfo=EPOCH.tzinfo))
    shown = [(state, label, clock.to_datetime(min(due, latest))) for due, state, label in timers]
    reading = Reading(row.name, row.chart, leaves, data, row.ended is None, outcome, shown, row.version)
    object.__setattr__(reading, "_program", program)
    return reading


# On opening


def deploy(
    home: Home, rename_states: Mapping[str, str] | None, rename_fields: Mapping[str, str | None] | None, version: int
) -> dict[str, Deployed]:
    """The world's charts by name. Raises `ChartError` for all that cannot work durably."""
    models = home.codec.models
    if faults := [fault for model in models for fault in _faults_in(model)]:
        raise ChartError(faults)
    names = [checked_name(model.name, "a chart's name") for model in models]
    if twin := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"several of the charts are called {twin!r}; give each its own name")
    fields: Any = rename_fields
    dropped: set[str] = set()
    if isinstance(fields, Mapping):
        dropped = {old for old, new in fields.items() if new is None and isinstance(old, str)}
        fields = {old: new for old, new in fields.items() if old not in dropped}
    changes = Changes(rename_states, fields)
    changes.check(models, nested=True)
    own = {model: changes.of(model) for model in models}
    for old, new in (rename_states or {}).items():
        if not any(old in (one.rename_states or ()) for one in own.values()):
            known = [node.name for model in models for node in model.nodes[1:]]
            raise UnknownName(f"rename_states leads to {new!r}, which is no state of any chart{suggest(new, known)}")
    for model in models:
        _refuse_names_in_use(model, own[model])
    renames: dict[str, str | None] = {**dict.fromkeys(dropped), **(fields or {})}
    for old, target in renames.items():
        holders = [nested.has_field(cls, old) for cls in nested.meant_by(models, old, renames)]
        if any(holders) and (target is not None or all(holders)):
            raise UsageError(f"rename_fields names {old!r}, which its class still has; take it out of the class")
    for old in dropped:
        if models and all(_has_field(model, old) for model in models):
            raise UsageError(f"rename_fields drops {old!r}, which {names[0]!r} still has; take it out of the chart")
    charts = {
        model.name: Deployed(model, home, own[model], {old for old in dropped if not _has_field(model, old)}, version)
        for model in models
    }
    by_class = nested.renames_in(models, renames)
    for parsing in (home.codec.strict, home.codec.lenient, *(chart.parsing for chart in charts.values())):
        parsing.nested.renames = by_class
    return charts


def _has_field(model: Model, name: str) -> bool:
    return any(f"{field}.".startswith(f"{name}.") for field in model.schema.names())


def _refuse_names_in_use(model: Model, changes: Changes) -> None:
    """Renames stay in a program for as long as an old actor may be stored, and would strike the new ones too."""
    paths = [f"/{node.path}" for node in model.nodes]
    states = [old for old in changes.rename_states or () if any(path.endswith(f"/{old.strip('/')}") for path in paths)]
    fields = [old for old in changes.rename_fields or () if _has_field(model, old)]
    for word, names in (("rename_states", states), ("rename_fields", fields)):
        if names:
            raise UsageError(
                f"{word} renames {names[0]!r}, which the chart {model.name!r} still has, so old and new actors could "
                "not be told apart; choose a name that the earlier chart did not have"
            )


def _faults_in(model: Model) -> Iterator[Fault]:
    for node in model.nodes:
        place = f"of {node.label!r} in the chart {model.name!r}"
        for kind in ("update", "paused"):
            for hook in node.hooks.get(kind, ()):
                yield Fault(hook[0].where if hook else node.where, f"the `{kind}` hook {place} {_NO_TICKS}")
        yield from (Fault(rule.where, f"`poll` {place} {_NO_TICKS}") for rule in node.rules if rule.trigger == "poll")
        if node.subscribe:
            yield Fault(node.where, f"`subscribe` {place} does not work in a durable world; send mail to each receiver")
        if node.sense is not None:
            yield Fault(node.where, f"`sense` {place} needs a space, which a durable world has not; use a World")
        for one in node.acquisitions:
            advice = "which a durable world has not; let an actor hand out the units by mail"
            yield Fault(one.rule.where, f"`acquire` {place} needs resources, {advice}")
    for action in model.actions():
        if action.is_async and action.kind != "task":
            advice = "move its work into a task of the state"
            yield Fault(action.where, f"the async {action.kind} {action.label!r} cannot be made durable; {advice}")
        own = {*action.part.schema.fields, *action.part.spec.bindings} if action.expression else ()
        for term in ast.walk(action.expression.tree) if action.expression else ():
            if isinstance(term, ast.Name) and term.id in (*SPATIAL, "clone") and term.id not in own:
                yield Fault(action.where, f"`{term.id}` does not work in a durable world; use a World")
