"""The record of one actor: an entity with an address. It owns no task, no queue and no time in a tick.

What only some actors have, such as children, held mail or tasks, is kept by the part that looks after it.
"""

from __future__ import annotations

from enum import Flag, auto
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from fsm_actors.chart.events import make_event
from fsm_actors.chart.handles import D
from fsm_actors.engine import logs
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.view import View
from fsm_actors.errors import ActorStopped
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.options import Settings

if TYPE_CHECKING:
    from fsm_actors.runtime.core.messages import Control, Envelope

BY_ORDER: Final = attrgetter("order")

NO_SHORTCUT: Final[dict[Any, Any]] = {}
"""In place of `Actor.plain`, this sends every message through `Actor.receive`."""


class Blocked(Flag):
    """Why an actor's mail, timers and turns wait."""

    PAUSED = auto()
    HANDLING = auto()
    RESTARTING = auto()

    # Every async handler comes through these, and those of `Flag` take several calls each.

    def __contains__(self, other: Blocked) -> bool:
        return self._value_ & other._value_ == other._value_

    def __or__(self, other: Blocked) -> Blocked:
        return _BY_VALUE[self._value_ | other._value_]

    def __and__(self, other: Blocked) -> Blocked:
        return _BY_VALUE[self._value_ & other._value_]


_BY_VALUE: Final = [Blocked(value) for value in range(1 << len(Blocked))]
FREE: Final = Blocked(0)


class Ending(NamedTuple):
    """Why an actor ended. It is known from when its states begin to exit."""

    reason: str
    error: BaseException | None = None


class Address(View[D]):
    """The base of `ActorRef`: all that the runtime needs of a reference."""

    __slots__ = ("__weakref__",)
    _me: Actor

    @property
    def name(self) -> str:
        """The actor's name, which no other living actor has."""
        return self._me.name


def actor_of(ref: Address[Any]) -> Actor:
    return ref._me


def take_over(actor: Actor, ref: Address[Any]) -> None:
    """Makes `ref` the reference of `actor`, so that all who hold it reach that record from now on."""
    actor.ref, ref._me = ref, actor


class Actor(Entity):
    """`runtime.me.Me` adds the methods that users call, and fills in the four at the end."""

    __slots__ = ("number", "order", "ref", "plain", "settings", "alive", "blocked", "spawner", "ending")
    clock: WorldClock
    number: int  # how many were spawned before it, or -1 for a name that no one has
    order: int  # its place in every order: its number, but a fraction for a clone
    ref: Address[Any]
    plain: dict[Any, Any]  # `program.plain`, or NO_SHORTCUT
    settings: Settings
    alive: bool
    blocked: Blocked
    spawner: Actor | None  # its parent
    ending: Ending | None

    # In a world with a space, this also turns neighbours into references.
    event_to_send = staticmethod(make_event)

    def note(self, level: str, message: str, **fields: Any) -> None:
        states = " ".join(leaf.path for leaf in self.leaves())
        logs.report(level, message, actor=self.name, state=states, tick=self.clock.tick, **fields)

    def vanish(self) -> None:
        """Ends it without a trace: no hook runs, and no one is told."""
        self.reset(self.program, self.clock, self.root)
        self.alive, self.plain, self.blocked = False, NO_SHORTCUT, FREE
        self.spawner, self.ending = None, Ending("stopped")

    def ended_before(self, purpose: str) -> ActorStopped:
        """The error for someone who waited for this actor to do `purpose`."""
        how = "restarted" if self.blocked else "finished" if self.outcome else "stopped"
        reason, cause = self.ending or (how, None)
        if reason == "unknown":
            advice = "check the name, or whether it has ended"
            return ActorStopped(f"there is no actor {self.name!r} to {purpose}; {advice}")
        advice = "catch ActorStopped, or watch the actor"
        error = ActorStopped(f"{self.name!r} ended ({reason}) before it could {purpose}; {advice}")
        error.__cause__ = cause
        return error

    def receive(self, envelope: Envelope) -> None:
        """Handles a message that needs more than its route."""
        raise NotImplementedError

    def lose(self, control: Control) -> None:
        """Tidies up after a control message that came when the actor had ended."""
        raise NotImplementedError

    def reroute(self) -> None:
        """Decides anew whether its messages may take the shortcut."""
        raise NotImplementedError

    def refresh(self) -> None:
        """As `reroute`, and decides anew whether it has a turn in each tick."""
        raise NotImplementedError
