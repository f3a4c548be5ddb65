"""The swarms in a world that has exact timing.

The world does not stop at a moment for each of their timers. Such a swarm lags behind the world's clock instead, and
fires its timers in one go before a tick, or when it gets mail or is read.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.status import Status


class ExactSwarm(Protocol):
    def catch_up(self) -> None:
        """Fires the timers that are due by the world's time."""

    def next_tick(self, watched: bool) -> int:
        """The next tick that it needs, or NEVER. It is `watched` if any of its timers might end a run."""

    def prepare_turn(self) -> None:
        """Has its actor take a turn in the tick that is beginning, if there is anything to poll or update."""

    def note_holds(self) -> None:
        """Its actor has been told to hold or release a name."""


class ExactSwarms(dict[Actor, ExactSwarm]):
    def __init__(self, status: Status) -> None:
        self._status = status

    def next_tick(self, *, watched: bool) -> int:
        return min((swarm.next_tick(watched) for swarm in self.values()), default=NEVER)

    def catch_up(self) -> None:
        for swarm in list(self.values()):
            self._attempt(swarm.catch_up)

    def prepare_turns(self) -> None:
        for swarm in self.values():
            swarm.prepare_turn()

    def note_holds(self, actor: Actor) -> None:
        if actor in self:
            self._attempt(self[actor].note_holds)

    def _attempt(self, function: Callable[[], None]) -> None:
        try:
            with self._status.running:
                function()
        except Exception as error:
            self._status.fail(error)
