"""Actors, their mail and the handles that they hold, as JSON values. `decoding` is the way back.

An actor is written with all that belongs to it, and names others only by reference. When hashing, what
differs between two ways of making the same run is left out: spawn and job numbers, the round that a message is
in, open asks, and the messages that only look or carry on.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import make_event
from fsm_actors.chart.handles import StateHandle
from fsm_actors.chart.model import Model
from fsm_actors.errors import DataError
from fsm_actors.persist.encoding import Encoder, Unsavable, Writer
from fsm_actors.persist.saving import describe, write_event
from fsm_actors.persist.world.controls import NAMES, detail_of
from fsm_actors.runtime.core import messages
from fsm_actors.runtime.core.actor import Actor, Address, actor_of
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.core.messages import Control, Envelope, control_envelope, control_in, sender_of
from fsm_actors.runtime.core.options import DEFAULTS, Restart, Settings
from fsm_actors.runtime.core.saving import Part
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.tasks.waits import Reply
from fsm_actors.runtime.time.agenda import Appointment, Scheduled, appointment_of
from fsm_actors.space.members import Neighbour


def models_in(kernel: Kernel) -> list[Model]:
    return [program.model for program in dict.fromkeys([actor.program for actor in kernel.directory.values()])]


class WorldEncoder(Encoder):
    """`gone` collects the stopped actors that were referred to, and `charts` the charts of all that were written."""

    def __init__(self, kernel: Kernel, models: Iterable[Model] | None = None, *, hashing: bool = False) -> None:
        super().__init__(models_in(kernel) if models is None else models, hashing=hashing)
        self.kernel = kernel
        self.gone: dict[Actor, int] = {}
        self.charts: dict[Model, int] = {}
        self.places: dict[Appointment, int] = {}
        self._savers = [part.save_actor for part in kernel.parts if type(part).save_actor is not Part.save_actor]

    def writer_for(self, cls: type) -> tuple[Writer, bool]:
        if issubclass(cls, Address):
            return lambda ref, _: {"$": "actor", "v": self.address(actor_of(ref))}, False
        if cls is EntityRef:
            return lambda ref, _: {"$": "entity", "v": [self.address(actor_of(ref._host)), ref.id]}, False
        if cls is Neighbour:
            return lambda neighbour, _: self.value(neighbour.ref), False
        if cls is Scheduled:
            return lambda scheduled, _: {"$": "scheduled", "v": self._place(appointment_of(scheduled))}, False
        if cls is Reply:
            return lambda _reply, _: {"$": "reply", "v": None}, False
        return super().writer_for(cls)

    def address(self, actor: Actor) -> Any:
        """A living actor's name. A stopped one may have a namesake, so it goes by its place in `gone`."""
        if not self.kernel.directory.is_ours(actor):
            raise Unsavable(f"the actor {actor.name!r} lives in another world; mark the field transient()")
        if actor.alive:
            return actor.name
        return [actor.name] if self.hashing else self.gone.setdefault(actor, len(self.gone))

    def _place(self, appointment: Appointment) -> Any:
        if appointment.owner is None:
            return None
        if appointment not in self.places:
            sends = self.kernel.agenda.sends_of(appointment.owner)
            self.places.update({one: place for place, one in enumerate(sends)})
        return [self.address(appointment.owner), self.places[appointment]]

    def envelope(self, envelope: Envelope) -> dict[str, Any]:
        """An ask is written as a plain send, since its asker does not outlive the process."""
        name, content, sender, _ = envelope
        if name is not None:
            saved = write_event(self, name, content)
        else:
            saved = {"control": NAMES[type(content)], "detail": self._detail(content)}
        if isinstance(sender, EntityRef):
            saved["from"], saved["entity"] = self.address(actor_of(sender._host)), sender.id
        elif sender is not None:
            saved["from"] = self.address(actor_of(sender))
        return saved

    def _detail(self, control: Control) -> Any:
        match control:
            case messages.WatchState():
                return None
            case messages.SetUpdate():
                return self.strategy(control.strategy)
            case messages.TaskRequest():
                control = _plain_request(control)
        numbered = isinstance(control, messages.TaskRequest | messages.TaskEnded | messages.HandlerEnded)
        return self.value(tuple(control)[1:] if self.hashing and numbered else detail_of(control))

    def mail(self, actor: Actor, mail: Iterable[Envelope]) -> list[dict[str, Any]]:
        saved = []
        for envelope in mail:
            control = control_in(envelope)
            if type(control) is messages.SetFields:
                lasting = _lasting(control.values, actor.program.model.schema)
                envelope = control_envelope(messages.SetFields(lasting), sender_of(envelope))
            if not (self.hashing and self._is_idle(control)):
                saved.append(self.envelope(envelope))
        return saved

    def _is_idle(self, control: Control | None) -> bool:
        if isinstance(control, messages.TaskEnded | messages.HandlerEnded):
            job = self.kernel.jobs.known.get(control.job)
            return job is None or job.cancelled
        return isinstance(control, messages.WatchState | messages.Release)

    def strategy(self, strategy: Any) -> Any:
        if strategy is None or self.hashing:
            return strategy and type(strategy).__name__
        self.registered.setdefault(type(strategy), ())
        return self.fields({"update strategy": strategy})["update strategy"]

    def actor(self, actor: Actor) -> dict[str, Any]:
        """A living actor, or what is left of a stopped one. Raises `SnapshotError`."""
        try:
            saved = describe(actor, self, self.envelope) if actor.alive else self._remains(actor)
            saved["name"] = actor.name
            for save in self._savers:
                save(actor, saved, self)
            if not self.hashing:
                saved["order"] = actor.number
                if actor.root is not None:
                    saved["chart"] = self.charts.setdefault(actor.program.model, len(self.charts))
                if actor.settings != DEFAULTS:
                    saved["settings"] = write_settings(actor.settings)
        except Unsavable as error:
            raise error.of(f"the actor {actor.name!r}") from error.__cause__
        return saved

    def _remains(self, actor: Actor) -> dict[str, Any]:
        if self.hashing:
            return {}
        reason, error = actor.ending or (None, None)
        if actor.root is not None:
            self.add_model(actor.program.model)  # no living actor may have that chart any more
        saved = {"reason": reason, "outcome": actor.outcome, "error": self.value(error)}
        if actor.root is not None:
            saved["data"] = self.data(actor.root, actor.program.model.schema)
        return saved

    def spawn_data(self, data: Any, model: Model) -> dict[str, Any]:
        """The `data` of a spawn: overrides, or an instance."""
        if hasattr(data, "keys") and type(data) is not model.schema.cls:
            return {"overrides": self.fields(_lasting(data, model.schema))}
        return {"instance": self.data(data, model.schema)}


def write_settings(settings: Settings) -> dict[str, Any]:
    saved = settings._asdict()
    if not settings.stage:
        del saved["stage"]
    if state := saved.pop("state"):
        saved["state"] = list(state)
    if isinstance(policy := settings.on_error, Restart):
        durations = {name: to_seconds(getattr(policy, name)) for name in ("period", "backoff", "max_backoff")}
        saved["on_error"] = {"limit": int(policy.limit), **durations}
    return saved


def _lasting(values: Any, schema: Any) -> dict[str, Any]:
    """Values by field, less those of transient fields."""

    def is_transient(name: str) -> bool:
        try:
            return bool(schema.field(name).transient)
        except DataError:  # it is a whole included chart's data
            return False

    return {name: value for name, value in values.items() if not is_transient(name)}


def _plain_request(request: messages.TaskRequest) -> messages.TaskRequest:
    """A task's request with paths for its states, and an instance for its event class."""

    number, method, arguments, keywords = request

    def plain(target: Any) -> Any:
        if isinstance(target, list | tuple):
            return list(map(plain, target))
        return f"/{target.path}" if isinstance(target, StateHandle) else target

    if method in ("goto", "push"):
        arguments = (plain(arguments[0]),)
    elif method in ("emit", "pop") and arguments and arguments[0] is not None:
        arguments, keywords = (make_event(arguments[0], keywords)[1],), {}
    elif not method:
        arguments, keywords = (), {}
    return messages.TaskRequest(number, method, arguments, keywords)
