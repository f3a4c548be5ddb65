"""`Observer`: the one way to watch machines and worlds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsm_actors.engine.observers import Step, default

if TYPE_CHECKING:
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.api.world import World


class Observer:
    """The base class for following what a machine or a world does. Override the methods that you need.

    Pass an instance to `world.observe`, or to `Machine` as `observer`. An exception in an observer is logged, and does
    not affect the run.
    """

    @default
    def on_step(self, step: Step) -> None:
        """Is called after each step of a machine. This is the only method that slows the machines down."""

    @default
    def on_unhandled(self, actor: str, event: Any) -> None:
        """Is called with an actor's name and an event that none of its states took."""

    @default
    def on_error(self, actor: str, error: BaseException) -> None:
        """Is called with an actor's name and an error that none of its rules took."""

    @default
    def on_spawn(self, actor: ActorRef[Any]) -> None:
        """Is called just before a new actor enters its first states."""

    @default
    def on_stop(self, actor: ActorRef[Any]) -> None:
        """Is called when an actor has ended. `actor.reason` says why."""

    @default
    def on_restart(self, actor: ActorRef[Any]) -> None:
        """Is called just before an actor is restarted."""

    @default
    def on_dead_letter(self, actor: str, event: Any, sender: ActorRef[Any] | None) -> None:
        """Is called with a message for an actor that has ended, or for a name that no actor has."""

    @default
    def on_tick(self, world: World) -> None:
        """Is called at the end of each tick, except for idle ticks that the world jumps over."""
