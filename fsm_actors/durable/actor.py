"""A durable actor in memory, which is also the `me` of its hooks.

Nothing that an event does may show before its commit. So its messages and its notifications for observers are collected
as `Effects`, which are dropped if the event is rolled back.
"""

from __future__ import annotations

from collections.abc import Callable
from secrets import token_hex
from typing import Any, Final, NoReturn, Protocol

from fsm_actors import limits
from fsm_actors.api.context import Context
from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.model import Task
from fsm_actors.durable.codec import Codec, Delayed, Origin, Saved
from fsm_actors.durable.refs import DurableRef, checked_event, name_in
from fsm_actors.durable.sql.commits import Outgoing
from fsm_actors.durable.sql.database import MICROSECONDS
from fsm_actors.engine.clock import SECOND, Clock, flicks
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.randomness import key_for_name
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.records import Envelope
from fsm_actors.errors import MailboxFull, Unhandled, UsageError

_IN_SPACE: Final = ("nearby", "nearest", "neighbour", "send_nearby", "move_to_free", "clone")
_FOR_EXPRESSIONS: Final = ("_rows", "_read_layer", "_sight", "_sightings", "_scan", "_count_equal", "_write_layer")
REFUSED: Final = {
    "spawn": "spawn from a task, with `await me.world.spawn(...)`",
    "watch": "have the other actor send mail as it ends",
    "publish": "send mail to each receiver",
    "reply_later": "`defer` the event until a state can answer it, or send mail back",
    **dict.fromkeys((*_IN_SPACE, *_FOR_EXPRESSIONS), "it has no space, so use a World"),
}
"""The methods of `me` that a durable actor lacks, each with what to do instead."""


def to_flicks(microseconds: int) -> int:
    return microseconds * SECOND // MICROSECONDS


def to_microseconds(time: int) -> int:
    return min((time * MICROSECONDS + SECOND // 2) // SECOND, 2**63 - 2)


def refusal(name: str, advice: str) -> UsageError:
    return UsageError(f"me.{name} does not work in a durable world; {advice}")


class Home(Protocol):
    """The part of `Host` that actors and charts use. They cannot import it, since it holds the charts."""

    shared: Any
    seed: int
    codec: Codec
    observers: Observers

    def trace(self) -> str | None: ...


class Token:
    """Travels with an event in the place of a `World`'s open ask, so the engine hands it back with the outcome."""

    __slots__ = ("name", "origin", "place", "had_no_effect")

    def __init__(self, name: str, origin: Origin, place: int | None = None) -> None:
        self.name, self.origin = name, origin
        self.place = place  # among the events that were deferred before this call; None for the present event
        self.had_no_effect = False  # whether it was unhandled and changed nothing, so that it may be sent again


class Effects:
    """What one event has done outside its actor. It also stands in for the observers, and keeps their calls."""

    __slots__ = ("sent", "size", "cancelled", "discarded", "missed", "untaken", "notes", "traces", "methods", "tracer")

    def __init__(self, observers: Observers) -> None:
        self.sent: list[Outgoing] = []
        self.size = 0
        self.cancelled: list[tuple[str, str]] = []
        self.discarded: list[Envelope] = []  # what was still deferred when the actor ended
        self.missed: list[Envelope] = []  # the messages that no rule took
        self.untaken: tuple[Saved, Unhandled] | None = None  # a task's result that no `done` rule took
        self.notes: list[tuple[Any, ...]] = []
        self.traces: dict[str, str | None] = {}  # by the id of a task, the trace of the step that started it
        self.methods, self.tracer = observers.methods, observers.tracer

    def notify(self, name: str, *arguments: Any) -> None:
        if name in self.methods:
            self.notes.append((name, *arguments))


class DurableActor(Entity, Context[Any]):
    """Each actor has its own clock, which shows the time of the event that it is handling."""

    __slots__ = ("home", "effects", "tasks", "blamed", "before_deferred", "text")
    effects: Effects

    def __init__(self, home: Home, name: str, program: Program, data: Any, now: int) -> None:
        self.home, self.name = home, name
        self.text = ""  # the saved form, which is up to date between two events
        self.tasks: dict[Task, str] = {}  # the id of each run whose result it has yet to take
        self.blamed: Token | None = None  # the event that a failure would belong to
        self.before_deferred: Callable[[], object] | None = None
        clock = Clock()
        clock.start, clock.now = EPOCH, now
        self.reset(program, clock, data)

    @property
    def request(self) -> Any:
        return None

    @request.setter
    def request(self, token: Token | None) -> None:
        """The engine sets this as it offers an event. A failure belongs to the last event offered before it."""
        if token is None:
            return
        if self.before_deferred is not None and token.place is not None:
            self.before_deferred()
        if self.work is None or self.work.failure is None:
            self.blamed = token

    # For users

    @property
    def ref(self) -> Any:
        return DurableRef(self.home.codec.port, self.name)

    @property
    def parent(self) -> None:
        return None

    @property
    def children(self) -> list[Any]:
        return []

    @property
    def shared(self) -> Any:
        return self.home.shared

    @property
    def world(self) -> NoReturn:
        raise UsageError("a durable actor's hook cannot reach its world or read another actor; use me.send, or a task")

    @property
    def cell(self) -> NoReturn:
        raise refusal("cell", REFUSED["nearby"])

    def send(self, to: Any, event: object, /, **fields: Any) -> None:
        self.effects.sent.append(Outgoing(name_in(to), self._message(event, fields)))

    def send_after(self, delay: Duration, to: Any, event: object, /, **fields: Any) -> Delayed:
        if isinstance(delay, DurableRef) or isinstance(to, int | float):
            raise UsageError("the delay comes first, as in me.send_after(3, me.ref, 'ring')")
        name, due, ticket = name_in(to), to_microseconds(self.clock.now + flicks(delay)), token_hex(12)
        self.effects.sent.append(Outgoing(name, self._message(event, fields), due, ticket))
        return Delayed(self.home.codec.port, name, ticket, to_flicks(due))

    def _message(self, event: object, fields: dict[str, Any]) -> str:
        codec = self.home.codec
        message = codec.message(codec.event(*checked_event(event, fields)), Origin(self.name, trace=self.home.trace()))
        self.effects.size += len(message)
        if self.effects.size > limits.DURABLE_ACTOR_BYTES:
            advice = "send it in parts, with mail to oneself between them"
            raise MailboxFull(f"one event may send {limits.DURABLE_ACTOR_BYTES:,} bytes of mail; {advice}")
        return message

    def ask(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError("me.ask, me.sleep and me.call must be awaited, and no one can await in a hook; use a task")

    sleep = call = ask

    # For the engine

    @property
    def observers(self) -> Any:
        return self.effects

    def random_key(self) -> int:
        return key_for_name(self.home.seed, self.name)

    def unhandled(self, envelope: Envelope) -> None:
        name, event, _, token = envelope
        self.effects.notify("on_unhandled", self.name, event)
        if token is None:
            return
        route, in_event_set, gathers = self.program.inbound[name]
        is_gathered = not self.finished and any(self.has(rule.node) for rule in gathers)
        if not token.origin.asked and not is_gathered:
            self.effects.missed.append(envelope)
        if token.place is not None and not self.finished:
            # The effects of a deferred event cannot be told from those of the event that released it. So it counts
            # as having had none only if nothing could have acted on it, such as a handler that then declined it.
            has_handler = any(rule.handler for rule in route.candidates(self))
            token.had_no_effect = not (is_gathered or in_event_set or has_handler or (self.work and self.work.errors))

    def discard(self, envelope: Envelope, error: Exception | None) -> None:
        if error is None:  # with one, the event fails as a whole
            self.effects.discarded.append(envelope)

    def start_task(self, task: Task) -> None:
        run = self.tasks[task] = token_hex(12)
        self.effects.traces[run] = self.home.trace()

    def cancel_task(self, task: Task) -> None:
        self.tasks.pop(task, None)


def _refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise refusal("nearby" if name in _FOR_EXPRESSIONS else name, REFUSED[name])

    return refuse


for _name in REFUSED:
    setattr(DurableActor, _name, _refusing(_name))
