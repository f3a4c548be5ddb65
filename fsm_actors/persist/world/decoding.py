"""References, messages and spawn options, back from the JSON values that `encoding` wrote."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.chart.model import Model
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.failures import SWARM_HOST
from fsm_actors.errors import SnapshotError, suggest
from fsm_actors.json_checks import expect, integer
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.decoding import Decoder
from fsm_actors.persist.loading import read_event
from fsm_actors.persist.migration import Migration, warn_of_losses
from fsm_actors.persist.nested import renames_in
from fsm_actors.persist.saving import outline
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.persist.world.controls import checked_strategy, control_from
from fsm_actors.runtime.core.actor import FREE, NO_SHORTCUT, Actor, Ending
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.core.messages import Envelope, SetFields, control_envelope
from fsm_actors.runtime.core.options import Every, Manual, OnChange, Restart, Settings, settings_from
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.tasks.waits import Reply
from fsm_actors.runtime.time.agenda import Appointment, Scheduled


class WorldDecoder(Decoder):
    """`living` and `stopped` are the actors that references lead to; `begin` fills the latter."""

    def __init__(
        self, kernel: Kernel, charts: Iterable[ChartHandle[Any]], changes: Changes, extra: Iterable[type] = ()
    ) -> None:
        super().__init__(map(model_of, charts), (), (Every, Manual, OnChange, *extra))
        self.kernel, self.changes = kernel, changes
        self.nested.renames = renames_in(self.models, changes.rename_fields)
        self.living: Mapping[str, Actor] = kernel.directory
        self.stopped: list[Actor] = []
        self.receiver: Migration | None = None  # that of the actor whose mail and spawn data are being read
        self.meant: list[Model | None] = []  # the chart at each place of the document, if that is known
        self._outlines: list[Any] = []
        self._migrations: dict[int, Migration | None] = {}

    def begin(self, document: Mapping[str, Any], spare: dict[tuple[str, int], Actor] | None = None) -> None:
        """Goes on to a document that has an appendix. A stopped actor takes over its record in `spare`, if any."""
        self.start(document.get("objects", ()))
        self._outlines, self._migrations = expect(document.get("charts", []), list), {}
        self.stopped = []
        for saved in document.get("stopped", ()):
            name, order, reason = expect(saved["name"], str), integer(saved["order"], -1), expect(saved["reason"], str)
            actor = (spare or {}).pop((name, order), None) or self.kernel.directory.absent(name)
            actor.number = actor.order = order
            actor.alive, actor.plain, actor.blocked = False, NO_SHORTCUT, FREE
            actor.spawner, actor.ending = None, Ending(reason)
            self.stopped.append(actor)

    def read_remains(self, document: Mapping[str, Any]) -> None:
        """Gives the stopped actors their data, which stays readable even if their chart was not given."""
        for actor, saved in zip(self.stopped, document.get("stopped", ()), strict=True):
            migration = self.migration(saved["chart"]) if "chart" in saved else None
            self.home = migration.model if migration else None
            if migration:
                migration.actor = actor
            values = (
                self.fields(saved["data"], migration.model.schema if migration else None) if "data" in saved else None
            )
            if migration and values is not None:
                actor.reset(migration.program, self.kernel.clock, migration.data(values, actor.root))
            else:
                actor.reset(actor.program, self.kernel.clock, None if values is None else SimpleNamespace(**values))
            actor.outcome = saved["outcome"] and expect(saved["outcome"], str)
            if migration and actor.outcome:
                actor.outcome = migration.outcome(actor.outcome)
            actor.ending = Ending(saved["reason"], self.value(saved["error"]))

    def migration(self, place: Any) -> Migration | None:
        """The way to the given chart of that name. Of several, the one with the same states is meant."""
        if integer(place, 0) not in self._migrations:
            old = self._outlines[place]
            meant = self.meant[place] if place < len(self.meant) else None
            models = [meant] if meant else self.models_named(expect(old["name"], str))
            if len(models) > 1:  # an outline costs a walk through the chart
                shape = old["shape"]
                models.sort(key=lambda model: ((new := outline(model)) != old, new["shape"] != shape))
            program = compiled(models[0], self.kernel.status.traced) if models else None
            self._migrations[place] = Migration(program, old, self.changes) if program else None
        return self._migrations[place]

    def warn_of_losses(self) -> None:
        warn_of_losses(filter(None, self._migrations.values()), self)

    def models_named(self, name: str) -> list[Model]:
        if name == SWARM_HOST:
            return [swarms.imported().host]
        return [model for model in self.models if model.name == name]

    def swarm_models(self) -> list[Model]:
        """A recording lists the swarms' charts after the actors', which a reload may have taken to a later version."""
        return [*filter(None, self.meant[len(self._outlines) :]), *self.models]

    def need_migration(self, place: Any) -> Migration:
        migration = (type(place) is int and self._migrations.get(place)) or self.migration(place)
        if migration is None:
            name = self._outlines[place]["name"]
            hint = suggest(name, [model.name for model in self.models]).replace("choose from", "it was given")
            raise SnapshotError(f"the chart {name!r:.80} is needed; add it to `charts`{hint}")
        return migration

    def address(self, saved: Any) -> Actor:
        """A name that no one has leads to dead letters, as it does in `me.send`."""
        if type(saved) is str:
            return self.living.get(saved) or self.kernel.directory.address(saved)
        return self.stopped[integer(saved, 0)]

    def tagged(self, tag: str, saved: dict[str, Any], into: Any, depth: int) -> Any:
        if tag == "actor":
            return self.address(saved["v"]).ref
        if tag == "entity":
            return EntityRef(self.address(saved["v"][0]).ref, integer(saved["v"][1], 0))
        if tag == "reply":
            return Reply(None)
        if tag != "scheduled":
            return super().tagged(tag, saved, into, depth)
        if saved["v"] is None:
            return Scheduled(Appointment())
        return Scheduled(self.kernel.agenda.send_at(self.address(saved["v"][0]), integer(saved["v"][1], 0)))

    def envelope(self, saved: Any) -> Envelope:
        sender: Any = self.address(saved["from"]).ref if "from" in saved else None
        if "entity" in saved:
            sender = EntityRef(sender, integer(saved["entity"], 0))
        if "control" not in saved:
            return (*read_event(self, saved), sender, None)
        return control_envelope(control_from(saved["control"].lower(), self.value(saved["detail"])), sender)

    def mail(self, saved: Any) -> list[Envelope]:
        """The fields of a `set` may have changed since it was sent."""
        mail, migration = list(map(self.envelope, saved)), self.receiver
        return [migrated_envelope(envelope, migration) for envelope in mail] if migration else mail

    def strategy(self, saved: Any) -> Any:
        return checked_strategy(self.value(saved))

    def spawn_data(self, saved: Any) -> Any:
        assert self.receiver is not None
        return self.migrated_spawn_data(saved, self.receiver)

    def migrated_spawn_data(self, saved: Any, migration: Migration) -> Any:
        if "instance" in saved:
            return migration.data(self.fields(saved["instance"], migration.model.schema))
        return migration.overrides(self.fields(saved["overrides"], migration.model.schema))


def migrated_envelope(envelope: Envelope, migration: Migration) -> Envelope:
    name, content, sender, _ = envelope
    if name is None and type(content) is SetFields:
        return control_envelope(SetFields(migration.values(content.values)), sender)
    return envelope


def read_options(saved: Any) -> Any:
    """The spawn options that `write_settings` stands for."""
    options = dict(saved)
    if isinstance(options.get("on_error"), dict):
        options["on_error"] = Restart(**options["on_error"])
    return options


def read_settings(saved: Any) -> Settings:
    return settings_from(read_options(saved))
