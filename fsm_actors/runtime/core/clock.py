"""A world's clock, which moves in ticks of one length."""

from __future__ import annotations

from fractions import Fraction

from fsm_actors.engine.clock import SECOND, SLACK, Clock


class WorldClock(Clock):
    """`tick_length` is in seconds. `dt` equals it, except during a turn that covers several ticks."""

    __slots__ = ("rate", "tick_length", "span", "per")

    def __init__(self, rate: Fraction) -> None:
        super().__init__()
        self.rate = rate
        self.tick_length = self.dt = float(1 / rate)
        self.span, self.per = (SECOND / rate).as_integer_ratio()  # `per` ticks last `span` flicks

    def time_of(self, tick: int) -> int:
        return tick * self.span // self.per

    def tick_at(self, time: int) -> int:
        """The first tick by whose end `time` has come."""
        return -((SLACK - time) * self.per // self.span)

    def move_to(self, tick: int) -> None:
        self.tick, self.now = tick, tick * self.span // self.per
