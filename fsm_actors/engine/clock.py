"""Time as whole flicks, so that timers never drift and ties are exact.

A flick is 1/705,600,000 s, which divides a tick at every common frame rate. At other rates each
instant is rounded once, never summed from rounded parts, and `SLACK` absorbs that one rounding.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Final

from fsm_actors.chart.dates import outside_calendar
from fsm_actors.chart.durations import to_seconds
from fsm_actors.errors import UsageError, suggest

SECOND: Final = 705_600_000
SLACK: Final = 2
NEVER: Final = 1 << 100
RINGING: Final = -1
"""In `Entity.alarm`: its timers are about to fire or are firing. No timer is earlier, so none sets an alarm."""
TIMINGS: Final = ("exact", "tick")
NO_CALENDAR: Final = (
    "needs to know the date; give the World or the Machine a start, as in "
    "start=datetime(2030, 1, 31, tzinfo=UTC), or in a scenario `start: 2030-01-31 09:00Z`"
)
_MICROSECOND: Final = timedelta(microseconds=1)


def flicks(duration: object) -> int:
    return round(to_seconds(duration) * SECOND)


class Clock:
    """`now` is in flicks; `dt` is the length of the latest tick in seconds; `tick` counts them.

    `start` is the date and time, in UTC, at which `now` was 0. Without it the clock has no calendar.
    """

    __slots__ = ("now", "dt", "tick", "carry", "unweighed", "start")

    def __init__(self) -> None:
        self.now = 0
        self.dt = 0.0
        self.tick = 0
        self.start: datetime | None = None
        self.carry = 0.0  # what rounding `now` left over
        self.unweighed = 0  # for `size_limits`; it is here because all the machines of a world share their clock

    def advance(self, dt: float) -> None:
        exact = dt * SECOND + self.carry
        whole = round(exact)
        self.now += whole
        self.carry = exact - whole
        self.dt = dt
        self.tick += 1

    def calendar_start(self) -> datetime | None:
        """`start`, for those who are about to rely on it. The clock of a live world chooses one if it has none."""
        return self.start

    def to_datetime(self, time: int) -> datetime:
        """To the nearest microsecond, so a timer that fires `SLACK` early still sees its own time."""
        try:
            return self._origin() + _MICROSECOND * ((time * 10**6 + SECOND // 2) // SECOND)
        except OverflowError:
            raise outside_calendar() from None

    def from_datetime(self, when: datetime) -> int:
        return (when - self._origin()) // _MICROSECOND * SECOND // 10**6

    def _origin(self) -> datetime:
        if (start := self.calendar_start()) is None:
            raise UsageError(f"reading the calendar {NO_CALENDAR}")
        return start


def checked_timing(timing: str | None) -> str | None:
    """None means that no one has chosen, which works as "tick" does."""
    if timing is not None and timing not in TIMINGS:
        raise UsageError(f"timing cannot be {timing!r:.80}{suggest(timing, TIMINGS)}")
    return timing
