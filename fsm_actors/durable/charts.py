"""A chart that a durable world runs, and how its actors are saved, loaded, migrated and read."""

from __future__ import annotations

import json
from itertools import chain
from types import SimpleNamespace
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.durations import as_duration
from fsm_actors.chart.model import Action, Model, Timer
from fsm_actors.chart.spec import TIMERS
from fsm_actors.durable.actor import DurableActor, Home, Token
from fsm_actors.durable.codec import (
    DurableDecoder,
    DurableEncoder,
    Origin,
    Saved,
    as_text,
    checksum,
    read_plain,
    within,
)
from fsm_actors.durable.records import Reading, RunningTimer
from fsm_actors.durable.refs import DurableRef
from fsm_actors.durable.sql.tables import Row
from fsm_actors.engine.clock import Clock
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.records import Envelope
from fsm_actors.errors import DataError, SnapshotError
from fsm_actors.json_checks import integer, whole
from fsm_actors.persist import nested
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.persist.loading import ONE_CHANGE, LoadedMachine, read_event
from fsm_actors.persist.migration import Migration
from fsm_actors.persist.saving import describe, outline, write_event

_LAYOUTS: Final = 64  # earlier versions of one chart whose migrations are kept


class DeployedChart:
    """One chart in one world. `layout` is a checksum that changes whenever stored actors need a migration."""

    def __init__(self, model: Model, home: Home, changes: Changes, dropped: set[str], version: int) -> None:
        self.model, self.name, self.home, self.changes, self.dropped = model, model.name, home, changes, dropped
        self.program = compiled(model, home.observers.traced)
        self.decoder = DurableDecoder(home.codec.models, home.codec.port, model)
        self._encoder = DurableEncoder(home.codec.models, strict=True)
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
        """Returns the column `saved`. Raises `SnapshotError`, also for a value that could not be read again."""
        encoder = self._encoder

        def write_envelope(envelope: Envelope) -> Saved:
            name, event, _, _ = envelope
            return write_event(encoder, name, event) | origin_of(envelope).saved()

        saved = encoder.document(lambda _: describe(me, encoder, write_envelope), f"the actor {me.name!r}")
        saved["now"] = whole(me.clock.now)
        if me.tasks:
            saved["tasks"] = [
                {"id": run, "state": task.node.path, "place": task.node.tasks.index(task), "cancelled": False}
                for task, run in me.tasks.items()
            ]
        return within(self._head + as_text(saved)[1:], limits.DURABLE_ACTOR_BYTES, f"the actor {me.name!r}")

    def states_of(self, me: DurableActor) -> str:
        """Returns the column `states`. An actor that has finished is listed under its final state."""
        key = tuple(me.at[: me.program.width]) if not me.finished else me.outcome
        if (states := self._states.get(key)) is None:
            if len(self._states) > limits.STATES:
                self._states.clear()
            paths = [leaf.path for leaf in me.leaves()] or ([me.outcome] if me.outcome else [])
            states = self._states[key] = as_text(paths)
        return states

    def copy_of(self, data: Any) -> Any:
        """Returns a copy that shares nothing with `data` but its transient fields."""
        schema = self.model.schema

        def write(encoder: DurableEncoder) -> Saved:
            encoder.check_data(data, schema, self.name)
            return {"data": encoder.data(data, schema)}

        saved = self._encoder.document(write, f"an actor of the chart {self.name!r}")
        return self._migrations[self.layout].data(self.decoder.begin(saved).fields(saved["data"], schema), data)

    # Loading

    def load(self, name: str, saved: Saved, layout: str, now: int = 0, old_data: Any = None) -> LoadedMachine:
        """Checks a stored machine against this chart, and runs none of its hooks. Raises `SnapshotError`."""
        decoder = self.decoder

        def read_envelope(one: Saved) -> Envelope:
            return self._addressed(*read_event(decoder, one), Origin.of(one))

        try:
            with checking("what is stored"):
                migration = self.migration(layout, saved["chart"])
                if layout != self.layout:
                    self._drop_fields(saved, saved["chart"]["fields"], migration)
                now = max(now, integer(saved["now"]))
                machine = LoadedMachine(saved, migration, decoder.begin(saved), read_envelope, now, old_data)
                _check_replaced_tasks(machine)
                return machine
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
        """Rebuilds an actor from text that this same chart has saved, so that it needs no migration."""
        saved = json.loads(text)
        me = self.install(name, saved, self.load(name, saved, self.layout, old_data=old_data))
        me.text = text
        return me

    def envelope(self, saved: Saved, origin: Origin) -> Envelope:
        """Decodes a stored message for the engine. Raises `SnapshotError`."""
        if (decoded := read_plain(saved)) is None:
            with checking("a stored message"):
                decoded = read_event(self.decoder.begin(saved), saved)
        return self._addressed(decoded[0], decoded[1], origin)

    def _addressed(self, name: str, event: Any, origin: Origin) -> Envelope:
        return name, event, origin.sender and DurableRef(self.decoder.port, origin.sender), Token(name, origin)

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
        """Returns the column `states` with the renames applied. A path that this chart lacks stays as it is."""
        paths: list[str] = json.loads(states)
        return [node.path if (node := self.renames.find(path)) else path for path in paths]

    def read(self, row: Row) -> Reading[Any]:
        saved = stored_in(row)
        machine = self.load(row.name, saved, row.layout)
        machine.migration.losses.clear()  # nothing is lost, since reading writes nothing back
        leaves = [node.path for node in machine.states if node.parent and not node.states]
        timers = sorted((due, timer.node.path, _label_of(timer)) for due, _, timer, _ in machine.timers if timer)
        data = self.install(row.name, saved, machine).root  # which shows the data of the newest call
        return _reading(row, leaves, data, machine.outcome, timers, self.program)


def _check_replaced_tasks(machine: LoadedMachine) -> None:
    """A restore only warns that finished work may be done again. Here no one would see that in time."""
    for doubt, has_finished in machine.replaced_tasks:
        if has_finished:
            raise SnapshotError(f"{doubt}; {ONE_CHANGE}, with `migrate()` after each deploy")
        machine.migration.lose(f"{doubt}; {ONE_CHANGE}")


def stored_in(row: Row) -> Saved:
    with checking(f"the stored actor {row.name!r}"):
        saved: Saved = json.loads(row.saved or "")
        return saved


def origin_of(envelope: Envelope) -> Origin:
    """An event that the machine has raised itself has no token."""
    _, _, sender, token = envelope
    origin: Origin = token.origin if token else Origin(sender and sender.name)
    return origin


def read_without_chart(row: Row, decoder: DurableDecoder) -> Reading[Any]:
    """Reads an actor just as it is stored. This serves for an unknown chart, or for a higher version."""
    saved = stored_in(row)
    with checking(f"the stored actor {row.name!r}"):
        data = SimpleNamespace(**decoder.begin(saved).fields(saved["data"]))
        timers = sorted(
            (integer(timer["due"]), visit["path"], f"{word} {delay if type(delay) is str else as_duration(delay)}")
            for visit in saved["states"]
            for timer in visit.get("timers", ())
            for word, delay in timer.items()
            if "due" in timer and word in TIMERS
        )
        return _reading(
            row, [] if row.ended is not None else json.loads(row.states), data, saved.get("outcome"), timers
        )


def _label_of(timer: Timer) -> str:
    if timer.calendar or isinstance(timer.delay, Action):
        return timer.label
    return f"{timer.kind} {as_duration(timer.delay)}"


def _reading(
    row: Row, leaves: list[str], data: Any, outcome: str | None, timers: list[Any], program: Any = None
) -> Reading[Any]:
    clock = Clock()
    clock.start = EPOCH
    latest = clock.from_datetime(EPOCH.max.replace(tzinfo=EPOCH.tzinfo))
    shown = [RunningTimer(state, label, clock.to_datetime(min(due, latest))) for due, state, label in timers]
    reading = Reading(row.name, row.chart, leaves, data, row.ended is None, outcome, shown, row.version)
    object.__setattr__(reading, "_program", program)
    return reading
