"""Samplers, such as collectors, read a world at regular times without making it run any extra tick.

A world stays as it is from one tick or moment to the next. So a sampler looks just before the clock moves past the
time that it waits for, and what it sees holds for all its times up to the new one. Only an exact swarm moves on
by itself, and is read for each of those times.
"""

from __future__ import annotations

from typing import Protocol

from fsm_actors.engine.clock import SLACK
from fsm_actors.runtime.core.actor import Actor


class Sampler(Protocol):
    due: int  # the time of its next sample

    def sample_before(self, time: int) -> None: ...
    def note_spawn(self, actor: Actor) -> None:
        """An actor has been spawned from outside the world."""

    def note_clock_set(self) -> None:
        """The world has taken over a snapshot."""

    def note_closing(self) -> None:
        """The world is about to end its actors."""


class Samplers(list[Sampler]):
    __slots__ = ()

    def next_time(self) -> int:
        return min(sampler.due for sampler in self)

    def before_move_to(self, time: int) -> None:
        for sampler in self:
            if sampler.due < time - SLACK:
                sampler.sample_before(time)
