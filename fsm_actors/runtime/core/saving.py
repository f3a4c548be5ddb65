"""How a part of a world saves, loads and clears its own state. `persist` calls these methods on every part."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from fsm_actors.chart.model import Model
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.options import Strategy

Saved: TypeAlias = dict[str, Any]
"""The JSON object of a world or of an actor. Its keys are a released format, so they must stay as they are."""


class Writer(Protocol):
    """Turns what a part holds into JSON values."""

    hashing: bool
    """Whether this is for a digest, which leaves out all that can differ between two ways of making one run."""

    def value(self, value: Any, /) -> Any: ...
    def address(self, actor: Actor) -> Any: ...
    def envelope(self, envelope: Envelope) -> Saved: ...
    def mail(self, actor: Actor, mail: Iterable[Envelope]) -> list[Saved]: ...
    def strategy(self, strategy: Strategy | None) -> Any: ...
    def spawn_data(self, data: Any, model: Model) -> Saved: ...


class Reader(Protocol):
    """The way back. States and fields are fitted to the present chart of the actor that is being loaded."""

    def value(self, saved: Any, /) -> Any: ...
    def address(self, saved: Any) -> Actor: ...
    def envelope(self, saved: Any) -> Envelope: ...
    def mail(self, saved: Any) -> list[Envelope]: ...
    def strategy(self, saved: Any) -> Strategy | None: ...
    def spawn_data(self, saved: Any) -> Any: ...


class Part:
    """A part overrides the methods for the kinds of state that it has. Stopped actors are saved and loaded too."""

    __slots__ = ()

    def save(self, saved: Saved) -> None:
        """Adds what belongs to the whole world."""

    def load(self, saved: Saved) -> None:
        """Follows `clear`, and comes before any actor is loaded."""

    def hashed(self) -> Saved:
        """What a digest must hold that belongs to no actor, by a name in brackets such as "(clock)"."""
        return {}

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        """Adds what it keeps for one actor."""

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        """The actor has its machine by now, and every other actor has at least its record."""

    def finish_loading(self) -> None:
        """Follows the last `load_actor`."""

    def clear(self) -> None:
        """Forgets all actors, without running any of their code."""
