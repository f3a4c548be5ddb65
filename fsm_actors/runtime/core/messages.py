"""What goes through a mailbox: events for an actor's machine, and control messages for the runtime.

Everything that changes an actor is a message, so all changes to it have one order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    from fsm_actors.runtime.core.actor import Address
    from fsm_actors.runtime.core.options import Strategy
    from fsm_actors.runtime.core.waiters import Ask

EventEnvelope: TypeAlias = "tuple[str, Any, Address[Any] | None, Ask | None]"
"""The event's name, the object that handlers get, the sender, and the open ask if a reply is awaited.

It is a plain tuple because one is made for every message, and a named tuple takes five times as long to make.
"""

Envelope: TypeAlias = "tuple[str | None, Any, Address[Any] | None, Ask | None]"
"""An `EventEnvelope`, or one with no name that holds a `Control`. Read it with `event_in` and `control_in`."""


class StateWatch(Protocol):
    """A `wait_for`, which goes through the mailbox so that it sees the effect of all earlier mail."""

    def begin(self) -> None: ...
    def look(self) -> None: ...


class SetFields(NamedTuple):
    values: dict[str, Any]


class Hold(NamedTuple):
    name: str
    held: bool


class Published(NamedTuple):
    """An event that is offered only if one of the actor's states still subscribes to it."""

    name: str
    event: Any


class Escalated(NamedTuple):
    """A child's error. The child is the sender."""

    error: BaseException


class WatchState(NamedTuple):
    watch: StateWatch


class TaskRequest(NamedTuple):
    """A task has called a method of `me` that changes the machine. The method "" only lets the machine settle."""

    job: int
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class TaskEnded(NamedTuple):
    job: int
    result: Any
    error: Exception | None


class HandlerEnded(NamedTuple):
    job: int
    result: Any
    error: Exception | None


class RequestUpdate(NamedTuple):
    """Asks for a turn in the next tick."""


class SetUpdate(NamedTuple):
    strategy: Strategy | None


class OfferStop(NamedTuple):
    """Offers the machine the event `stopping`."""

    grace: float


class Stop(NamedTuple):
    grace: float


class Pause(NamedTuple):
    """Makes the actor's mail and time wait."""


class Resume(NamedTuple):
    """Ends a pause."""


class StartAgain(NamedTuple):
    """The second half of a restart."""


class Release(NamedTuple):
    """Goes on with the mail that was held while the actor was blocked."""


class Granted(NamedTuple):
    """Units of a resource have been set aside for one of the actor's requests, unless that has ended since."""


class Preempted(NamedTuple):
    """The actor has lost units. It is told before its next message or timer, and this makes sure that one comes."""


Control: TypeAlias = (
    SetFields
    | Hold
    | Published
    | Escalated
    | WatchState
    | TaskRequest
    | TaskEnded
    | HandlerEnded
    | RequestUpdate
    | SetUpdate
    | OfferStop
    | Stop
    | Pause
    | Resume
    | StartAgain
    | Release
    | Granted
    | Preempted
)

URGENT: Final = (HandlerEnded, SetUpdate, Stop, Pause, Resume, StartAgain, Release)
"""These get through to an actor that is paused, restarting or in an async handler."""


def control_envelope(control: Control, sender: Address[Any] | None = None) -> Envelope:
    return None, control, sender, None


def control_in(envelope: Envelope) -> Control | None:
    name, content, _, _ = envelope
    return content if name is None else None


def event_in(envelope: Envelope) -> EventEnvelope | None:
    """The event that a message carries for the machine, if it carries one. Only these take up room in a mailbox."""
    name, content, sender, _ = envelope
    if name is not None:
        return envelope  # type: ignore[return-value]
    return (content.name, content.event, sender, None) if type(content) is Published else None


def sender_of(envelope: Envelope) -> Address[Any] | None:
    _, _, sender, _ = envelope
    return sender
