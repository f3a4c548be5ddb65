"""The entity of a `Machine`, which has no world around it."""

from __future__ import annotations

from typing import Any

from fsm_actors.engine.clock import Clock
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.randomness import key_for_number
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.records import Envelope
from fsm_actors.errors import ChartError, Fault


class Standalone(Entity):
    """It has its own clock, and an error that no rule takes is raised to the caller."""

    __slots__ = ("seed", "number", "observers", "missed", "exact")
    observers: Observers

    def __init__(self, program: Program, data: Any, seed: int, number: int, observers: Observers) -> None:
        if program.awaits:
            advice = "needs an event loop, which a Machine has not; spawn the chart in a World"
            raise ChartError(Fault(at.where, f"the async {at.kind} {at.label!r} {advice}") for at in program.awaits)
        if program.granted:
            advice = "needs the resources of a world, which a Machine has not; spawn the chart in a World"
            raise ChartError(Fault(one.rule.where, f"`acquire` of {one.label!r} {advice}") for one in program.granted)
        self.reset(program, Clock(), data)
        self.name = program.model.name
        self.seed, self.number, self.observers = seed, number, observers
        self.missed = 0
        self.exact = False  # whether its timers fire at their own moments

    def random_key(self) -> int:
        return key_for_number(self.seed, self.number)

    def unhandled(self, envelope: Envelope) -> None:
        self.missed += 1
        if self.observers.methods:
            _, event, _, _ = envelope
            self.observers.notify("on_unhandled", self.name, event)

    def conclude(self) -> None:
        work, self.work = self.work, None
        if work is not None and work.failure is not None:
            self.observers.notify("on_error", self.name, work.failure)
            raise work.failure
