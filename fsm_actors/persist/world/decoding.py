"""References, letters and spawn options, back from the JSON values that `encoding` wrote."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from types import NoneType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Final

from fsm_actors import limits
from fsm_actors.api.chart import Chart
from fsm_actors.api.refs import Scheduled
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import SnapshotError, suggest
from fsm_actors.persist.decoding import Decoder
from fsm_actors.persist.load import read_event
from fsm_actors.persist.machine import outline
from fsm_actors.persist.migrate import Changes, Fitter, warn_of_losses
from fsm_actors.runtime.actor import Actor
from fsm_actors.runtime.agenda import Appointment
from fsm_actors.runtime.asks import Reply
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.options import Every, Manual, OnChange, Restart, Settings, check_strategy, settings_from
from fsm_actors.stored import expect, integer, real

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel

SWARM_HOST: Final = "fsm_actors.swarm"
_REQUESTS: Final = ("", "goto", "push", "pop", "emit", "stop", "set", "unset", "watch")
_SHAPES: Final[dict[Control, tuple[Any, ...]]] = {
    Control.HOLD: (str, bool),
    Control.PUBLISHED: (str, object),
    Control.ACT: (int, str, tuple, dict),
    Control.TASK_ENDED: (int, object, Exception | NoneType),
    Control.HANDLER_ENDED: (int, object, Exception | NoneType),
}


class _NoOne:
    """Stands for a `wait_for` whose caller is gone. Its letter still takes its place among the others."""

    def begin(self) -> None: ...
    def look(self) -> None: ...


class WorldDecoder(Decoder):
    """`living` and `stopped` are the actors that references lead to; `begin` fills the latter."""

    def __init__(
        self, kernel: Kernel, charts: Iterable[Chart[Any]], changes: Changes, extra: Iterable[type] = ()
    ) -> None:
        super().__init__(map(model_of, charts), (), (Every, Manual, OnChange, *extra))
        self.kernel, self.changes = kernel, changes
        self.living: Mapping[str, Actor] = kernel.actors
        self.stopped: list[Actor] = []
        self.appointments: dict[tuple[Actor, int], Appointment] = {}
        self.meant: list[Model | None] = []  # the chart at each place of the document, if that is known
        self._outlines: list[Any] = []
        self._fitters: dict[int, Fitter | None] = {}

    def begin(self, document: Mapping[str, Any], spare: dict[tuple[str, int], Actor] | None = None) -> None:
        """Goes on to a document that has an appendix. A stopped actor takes over its record in `spare`, if any."""
        self.start(document.get("objects", ()))
        self._outlines, self._fitters, self.appointments = expect(document.get("charts", []), list), {}, {}
        self.stopped = []
        for saved in document.get("stopped", ()):
            name, order, reason = expect(saved["name"], str), integer(saved["order"], -1), expect(saved["reason"], str)
            blank = self.kernel.absent(name, reason)
            actor = (spare or {}).pop((name, order), blank)
            actor.order, actor.alive, actor.plain, actor.ties = order, False, blank.plain, blank.ties
            self.stopped.append(actor)

    def read_remains(self, document: Mapping[str, Any]) -> None:
        """Gives the stopped actors their data, which stays readable even if their chart was not given."""
        for actor, saved in zip(self.stopped, document.get("stopped", ()), strict=True):
            fitter = self.fitter(saved["chart"]) if "chart" in saved else None
            self.home = fitter.model if fitter else None
            if fitter:
                fitter.actor = actor
            values = self.fields(saved["data"], fitter.model.schema if fitter else None) if "data" in saved else None
            if fitter and values is not None:
                actor.reset(fitter.program, self.kernel.clock, fitter.data(values, actor.root))
            else:
                actor.reset(actor.program, self.kernel.clock, None if values is None else SimpleNamespace(**values))
            actor.outcome = saved["outcome"] and expect(saved["outcome"], str)
            if fitter and actor.outcome:
                actor.outcome = fitter.outcome(actor.outcome)
            actor.ties.error = self.value(saved["error"])

    def fitter(self, place: Any) -> Fitter | None:
        """The way to the given chart of that name. Of several, the one with the same states is meant."""
        if integer(place, 0) not in self._fitters:
            old = self._outlines[place]
            meant = self.meant[place] if place < len(self.meant) else None
            models = [meant] if meant else self.models_named(expect(old["name"], str))
            if len(models) > 1:  # an outline costs a walk through the chart
                shape = old["shape"]
                models.sort(key=lambda model: ((new := outline(model)) != old, new["shape"] != shape))
            program = compiled(models[0], self.kernel.traced) if models else None
            self._fitters[place] = Fitter(program, old, self.changes) if program else None
        return self._fitters[place]

    def warn_of_losses(self) -> None:
        warn_of_losses(filter(None, self._fitters.values()))

    def models_named(self, name: str) -> list[Model]:
        if name == SWARM_HOST:
            return [model_of(import_module("fsm_actors.swarm.hosting").HOST)]
        return [model for model in self.models if model.name == name]

    def need_fitter(self, place: Any) -> Fitter:
        fitter = self.fitter(place)
        if fitter is None:
            name = self._outlines[place]["name"]
            hint = suggest(name, [model.name for model in self.models]).replace("choose from", "it was given")
            raise SnapshotError(f"the chart {name!r:.80} is needed; add it to `charts`{hint}")
        return fitter

    def address(self, saved: Any) -> Actor:
        """A name that no one has leads to dead letters, as it does in `me.send`."""
        if type(saved) is str:
            return self.living.get(saved) or self.kernel.address(saved)
        return self.stopped[integer(saved, 0)]

    def tagged(self, tag: str, saved: dict[str, Any], into: Any, depth: int) -> Any:
        if tag == "actor":
            return self.address(saved["v"]).ref
        if tag == "reply":
            return Reply(None)
        if tag != "scheduled":
            return super().tagged(tag, saved, into, depth)
        if saved["v"] is None:
            return Scheduled(self._blank())
        return Scheduled(self.appointment(self.address(saved["v"][0]), integer(saved["v"][1], 0)))

    def appointment(self, owner: Actor, place: int) -> Appointment:
        """One of an actor's delayed sends. If it has yet to be read, it is blank until then."""
        if (owner, place) not in self.appointments:
            made = list(owner.ties.appointments or ())
            self.appointments[owner, place] = made[place] if place < len(made) else self._blank()
        return self.appointments[owner, place]

    @staticmethod
    def _blank() -> Appointment:
        appointment = Appointment(0)
        appointment.pending = False
        return appointment

    def letter(self, saved: Any, fitter: Fitter | None = None) -> Letter:
        """`fitter` is the receiver's, for a `set` of fields that have changed since."""
        sender = self.address(saved["from"]).ref if "from" in saved else None
        if "control" not in saved:
            return (*read_event(self, saved), sender, None)
        control = Control[saved["control"].upper()]
        detail = self._checked(control, self.value(saved["detail"]))
        return control.letter(fitter.values(detail) if fitter and control is Control.SET else detail, sender)

    def _checked(self, control: Control, detail: Any) -> Any:
        if control is Control.LOOK:
            return _NoOne()
        if control in (Control.STOP, Control.STOPPING):
            return real(detail, 0, limits.LONGEST_DURATION)
        if control is Control.SET_UPDATE:
            return checked_strategy(detail)
        fits = True
        if control is Control.SET:
            fits = all(type(name) is str for name in expect(detail, dict))
        elif control is Control.ESCALATED:
            fits = isinstance(detail, BaseException)
        elif control in _SHAPES:
            fits = all(isinstance(item, cls) for item, cls in zip(expect(detail, tuple), _SHAPES[control], strict=True))
        if not fits or (control is Control.ACT and detail[1] not in _REQUESTS):
            raise ValueError(f"a `{control.name.lower()}` letter holds {detail!r:.40}")
        return detail

    def given(self, saved: Any, fitter: Fitter) -> Any:
        """The `data` of a spawn."""
        if "instance" in saved:
            return fitter.data(self.fields(saved["instance"], fitter.model.schema))
        return fitter.overrides(self.fields(saved["overrides"], fitter.model.schema))


def checked_strategy(strategy: Any) -> Any:
    check_strategy(strategy)
    return Every(strategy.ticks) if type(strategy) is Every else strategy


def read_options(saved: Any) -> Any:
    """The spawn options that `write_settings` stands for."""
    options = dict(saved)
    if isinstance(options.get("on_error"), dict):
        options["on_error"] = Restart(**options["on_error"])
    return options


def read_settings(saved: Any) -> Settings:
    return settings_from(read_options(saved))
