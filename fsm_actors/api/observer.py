"""`Observer`: the one way to watch machines and worlds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsm_actors.engine.observers import Step, default

if TYPE_CHECKING:
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.api.world import World


class Observer:
    """Override what you want to hear. An observer that raises is logged, and hurts no actor."""

    @default
    def on_step(self, step: Step) -> None:
        """A machine has taken a step. Overriding this slows every step down."""

    @default
    def on_unhandled(self, actor: str, event: Any) -> None:
        """No state took an event."""

    @default
    def on_error(self, actor: str, error: BaseException) -> None:
        """An error that no rule took is leaving a machine."""

    @default
    def on_spawn(self, actor: ActorRef[Any]) -> None:
        """An actor is about to enter its first states."""

    @default
    def on_stop(self, actor: ActorRef[Any]) -> None:
        """An actor has ended; `actor.reason` says why."""

    @default
    def on_restart(self, actor: ActorRef[Any]) -> None:
        """An actor is about to start afresh."""

    @default
    def on_dead_letter(self, actor: str, event: Any, sender: ActorRef[Any] | None) -> None:
        """Mail has reached an actor that has stopped, or a name that no one has."""

    @default
    def on_tick(self, world: World) -> None:
        """A tick is complete. Ticks that are jumped over are not reported."""
