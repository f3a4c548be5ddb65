"""A world's clock, which moves in ticks of one length and, with exact timing, to the moments between them."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from fractions import Fraction

from fsm_actors.engine.clock import SECOND, SLACK, Clock


class WorldClock(Clock):
    """`tick_length` is in seconds. `dt` equals it, except during a turn that covers several ticks.

    `tick` is the latest tick that has begun. What is due at the very time of a tick comes before that tick.
    """

    __slots__ = ("rate", "tick_length", "span", "per", "timing", "exact", "live")

    def __init__(self, rate: Fraction, timing: str | None, start: datetime | None = None, live: bool = False) -> None:
        super().__init__()
        self.start, self.live = start, live
        self.rate, self.timing, self.exact = rate, timing, timing == "exact"
        self.tick_length = self.dt = float(1 / rate)
        self.span, self.per = (SECOND / rate).as_integer_ratio()  # `per` ticks last `span` flicks

    def calendar_start(self) -> datetime | None:
        if self.start is None and self.live:
            self.start = datetime.now(UTC) - timedelta(seconds=self.now / SECOND)
        return self.start

    def time_of(self, tick: int) -> int:
        return tick * self.span // self.per

    def tick_at(self, time: int) -> int:
        """The first tick by whose end `time` has come."""
        return -((SLACK - time) * self.per // self.span)

    def is_tick(self, time: int) -> bool:
        return abs(self.time_of(self.tick_at(time)) - time) <= SLACK

    def move_to(self, tick: int) -> None:
        """Time never goes back, though a moment may have taken it a flick or two past the tick."""
        self.tick = tick
        if (time := tick * self.span // self.per) > self.now:
            self.now = time

    def move_before(self, tick: int) -> None:
        """To where the hooks before `tick` run: after all that is due ahead of it."""
        if self.exact:
            self.move_to_moment(self.time_of(tick))
        else:
            self.move_to(tick - 1)

    def move_to_moment(self, time: int) -> None:
        self.tick, self.now = max(self.tick, self.tick_at(time) - 1), max(self.now, time)
