"""Actors, their mail and the handles that they hold, as JSON values. `decoding` is the way back.

An actor is written with all that belongs to it, and names others only by reference. When hashing, what
differs between two ways of making the same run is left out: spawn and job numbers, the round that a letter is
in, open asks, and the letters that only look or carry on.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fsm_actors.api.chart import State
from fsm_actors.api.refs import ActorRef, Scheduled, actor_of, appointment_of
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import make_event
from fsm_actors.chart.model import Model, Task
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import DataError, SnapshotError
from fsm_actors.persist.machine import describe, write_event
from fsm_actors.persist.values import Encoder, Unsavable, Writer
from fsm_actors.runtime.actor import NO_TIES, Actor, Blocked
from fsm_actors.runtime.agenda import Appointment
from fsm_actors.runtime.asks import Reply
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.options import DEFAULTS, Restart, Settings
from fsm_actors.stored import whole

if TYPE_CHECKING:
    from fsm_actors.runtime.jobs import Job
    from fsm_actors.runtime.kernel import Kernel

OUTCOMES = (Control.TASK_ENDED, Control.HANDLER_ENDED)


def models_in(kernel: Kernel) -> list[Model]:
    return [program.model for program in dict.fromkeys([actor.program for actor in kernel.actors.values()])]


class WorldEncoder(Encoder):
    """`gone` collects the stopped actors that were referred to, and `charts` the charts of all that were written."""

    def __init__(self, kernel: Kernel, models: Iterable[Model] | None = None, *, hashing: bool = False) -> None:
        super().__init__(models_in(kernel) if models is None else models, hashing=hashing)
        self.kernel = kernel
        self.gone: dict[Actor, int] = {}
        self.charts: dict[Model, int] = {}
        self.places: dict[Appointment, int] = {}

    def writer_for(self, cls: type) -> tuple[Writer, bool]:
        if issubclass(cls, ActorRef):
            return lambda ref, _: {"$": "actor", "v": self.address(actor_of(ref))}, False
        if cls is Scheduled:
            return lambda scheduled, _: {"$": "scheduled", "v": self._place(appointment_of(scheduled))}, False
        if cls is Reply:
            return lambda _reply, _: {"$": "reply", "v": None}, False
        return super().writer_for(cls)

    def address(self, actor: Actor) -> Any:
        """A living actor's name. A stopped one may have a namesake, so it goes by its place in `gone`."""
        if actor.kernel is not self.kernel:
            raise Unsavable(f"the actor {actor.name!r} lives in another world; mark the field transient()")
        if actor.alive:
            return actor.name
        return [actor.name] if self.hashing else self.gone.setdefault(actor, len(self.gone))

    def _place(self, appointment: Appointment) -> Any:
        if appointment.owner is None:
            return None
        if appointment not in self.places:
            self.places.update({one: place for place, one in enumerate(appointment.owner.ties.appointments or ())})
        return [self.address(appointment.owner), self.places[appointment]]

    def letter(self, letter: Letter) -> dict[str, Any]:
        """An ask is written as a plain send, since its asker does not outlive the process."""
        name, detail, sender, _ = letter
        if type(name) is not Control:
            saved = write_event(self, name, detail)
        else:
            saved = {"control": name.name.lower(), "detail": self._detail(name, detail)}
        if sender is not None:
            saved["from"] = self.address(actor_of(sender))
        return saved

    def _detail(self, control: Control, detail: Any) -> Any:
        if control is Control.LOOK:
            return None
        if control is Control.SET_UPDATE:
            return self.strategy(detail)
        if control is Control.ACT:
            detail = _plain_request(*detail)
        if self.hashing and (control is Control.ACT or control in OUTCOMES):
            detail = detail[1:]
        return self.value(detail)

    def mail(self, actor: Actor, letters: Iterable[Letter]) -> list[dict[str, Any]]:
        schema = actor.program.model.schema
        return [
            self.letter((Control.SET, _lasting(letter[1], schema), *letter[2:]) if letter[0] is Control.SET else letter)
            for letter in letters
            if not (self.hashing and self._is_idle(letter))
        ]

    def _is_idle(self, letter: Letter) -> bool:
        if letter[0] in OUTCOMES:
            job = self.kernel.jobs.known.get(letter[1][0])
            return job is None or job.cancelled
        return letter[0] is Control.LOOK or letter[0] is Control.RELEASE

    def strategy(self, strategy: Any) -> Any:
        if strategy is None or self.hashing:
            return strategy and type(strategy).__name__
        self.registered.setdefault(type(strategy), ())
        return self.fields({"update strategy": strategy})["update strategy"]

    def actor(self, actor: Actor) -> dict[str, Any]:
        """A living actor, or what is left of a stopped one. Raises `SnapshotError`."""
        try:
            saved = describe(actor, self, self.letter) if actor.alive else self._remains(actor)
            saved["name"] = actor.name
            post = self.kernel.post
            if actor.ties is not NO_TIES:
                self._add_ties(actor, saved)
            if not self.hashing:
                self._add_setting(actor, saved)
            elif post.size(actor) and (mail := self.mail(actor, post.waiting(actor))):
                saved["mail"] = mail
        except Unsavable as error:
            raise error.of(f"the actor {actor.name!r}") from error.__cause__
        return saved

    def _remains(self, actor: Actor) -> dict[str, Any]:
        if self.hashing:
            return {}
        saved = {"reason": actor.ties.reason, "outcome": actor.outcome, "error": self.value(actor.ties.error)}
        if actor.root is not None:
            saved["data"] = self.data(actor.root, actor.program.model.schema)
        return saved

    def _add_ties(self, actor: Actor, saved: dict[str, Any]) -> None:
        ties = actor.ties
        if ties.appointments:
            saved["sends"] = [
                {**self.letter(one.letter), "to": self.address(one.target), "due": whole(one.due)}
                for one in ties.appointments
                if one.letter is not None and one.target is not None
            ]
        if self.hashing and not actor.alive:
            return
        if ties.parent is not None:
            saved["parent"] = self.address(ties.parent)
        if not actor.alive:
            return
        if ties.watching:
            saved["watching"] = sorted(other.name for other in ties.watching)
        if ties.numbers:
            saved["numbers"] = dict(ties.numbers)
        if ties.restarts:
            saved["restarts"] = [whole(time) for time in ties.restarts]
        if Blocked.PAUSED in ties.blocked:
            saved["paused_at"] = whole(ties.blocked_at)
        if Blocked.RESTARTING in ties.blocked:
            saved["restarting"] = True
        if Blocked.HANDLING in ties.blocked:
            if not self.hashing:
                label = ties.handler.action.label if ties.handler else "?"
                raise SnapshotError(
                    f"cannot save the actor {actor.name!r}: its async handler {label!r} is in mid-flight; "
                    "save once it has returned, or make long work a task"
                )
            saved["handling"] = True
        if (pace := ties.pace) is not None:
            saved["pace"] = {"strategy": self.strategy(pace.strategy), "last": pace.last, "due": pace.due}

    def _add_setting(self, actor: Actor, saved: dict[str, Any]) -> None:
        """What a digest leaves out."""
        kernel, ties = self.kernel, actor.ties
        saved["order"] = actor.order
        if actor.root is not None:
            saved["chart"] = self.charts.setdefault(actor.program.model, len(self.charts))
        if actor.settings != DEFAULTS:
            saved["settings"] = write_settings(actor.settings)
        for key, letters in (
            ("held", ties.held),
            ("this_round", kernel.post.current.get(actor)),
            ("mail", kernel.post.boxes.get(actor)),
        ):
            if letters:
                saved[key] = self.mail(actor, letters)
        if not actor.alive:
            return
        if actor.ticking:
            saved["ticking"] = True
        if actor.name in kernel.census:
            saved["hosts_swarm"] = True
        if ties.origin is not None:
            saved["origin"] = self.given(ties.origin, actor.program.model)
        if jobs := self._jobs_of(actor):
            saved["tasks"] = [write_job(job) for job in jobs]
        if finished := finished_tasks(actor):
            saved["finished_tasks"] = [[task.node.path, task.run.label] for task in finished]

    def _jobs_of(self, actor: Actor) -> list[Job]:
        """Its tasks, and the cancelled ones that its mail still speaks of."""
        known = self.kernel.jobs.known
        if not known:
            return []
        letters = [letter for letter in self.kernel.post.waiting(actor) if letter[0] is Control.ACT]
        spoken_of = [known[letter[1][0]] for letter in letters if letter[1][0] in known]
        return list(dict.fromkeys([*(actor.ties.tasks or {}).values(), *spoken_of]))

    def given(self, data: Any, model: Model) -> dict[str, Any]:
        """The `data` of a spawn: overrides, or an instance."""
        if hasattr(data, "keys"):
            return {"overrides": self.fields(_lasting(data, model.schema))}
        return {"instance": self.data(data, model.schema)}


def finished_tasks(actor: Actor) -> list[Task]:
    """The tasks of active states that have had their outcome, and must not run again in this visit."""
    if not actor.program.awaits or actor.finished:
        return []
    running = actor.ties.tasks or ()
    return [task for node in actor.active(actor.program.model.root) for task in node.tasks if task not in running]


def write_job(job: Job) -> dict[str, Any]:
    node = job.action.node
    saved = {"number": job.number, "state": node.path, "run": job.action.label}
    if job.task is not None and job.task in node.tasks:  # several may have one name
        saved["place"] = node.tasks.index(job.task)
    return saved | {"ended": job.done, "cancelled": job.cancelled}


def write_settings(settings: Settings) -> dict[str, Any]:
    saved = settings._asdict()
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


def _plain_request(number: int, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """A task's request with paths for its states, and an instance for its event class."""

    def plain(target: Any) -> Any:
        if isinstance(target, list | tuple):
            return list(map(plain, target))
        return f"/{target.path}" if isinstance(target, State) else target

    if method in ("goto", "push"):
        arguments = (plain(arguments[0]),)
    elif method in ("emit", "pop") and arguments and arguments[0] is not None:
        arguments, keywords = (make_event(arguments[0], keywords)[1],), {}
    elif not method:
        arguments, keywords = (), {}
    return number, method, arguments, keywords
