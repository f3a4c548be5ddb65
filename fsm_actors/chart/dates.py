"""Dates and times of day as people write them, and when an `at` is next due.

Arithmetic and comparisons within one time zone go by the wall clock, so everything is compared in UTC.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Final, NamedTuple

from fsm_actors.errors import DataError, suggest

EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_OF_DAY: Final = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_DATE_AND_TIME: Final = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_ADVICE: Final = "write a time of day as '09:00', or a date and time as '2030-01-31 09:00+01:00'"


class CalendarTime(NamedTuple):
    """When an `at` fires. `fixed` is None if code gives the time on entry."""

    fixed: datetime | time | None
    zone: tzinfo | None

    def describe(self, code: str = "") -> str:
        """`09:00 Europe/Berlin`. `code` stands in for a time that is not fixed."""
        fixed = self.fixed
        if fixed is None:
            return code if self.zone is None else f"{code} {self.zone}"
        precision = "auto" if fixed.second or fixed.microsecond else "minutes"
        if isinstance(fixed, time):
            return f"{fixed.replace(tzinfo=None).isoformat(precision)} {fixed.tzinfo}"
        return f"{fixed.replace(tzinfo=None).isoformat(' ', precision)} UTC"


def looks_like_time(text: str) -> bool:
    """Whether `text` is meant as a time, even a faulty one such as `25:00` or `9am`, and not as an expression."""
    return bool(re.match(r"\s*(\d+:\d|\d{4}-\d+-\d|[\d.]+\s*[^\W\d]*\s*$)", text))


def zone_of(given: object) -> tzinfo | None:
    if given is None or isinstance(given, tzinfo):
        return given
    if not isinstance(given, str):
        raise DataError(f"`tz` takes the name of a time zone, such as 'Europe/Berlin', not {given!r:.80}")
    if given == "UTC":  # which then needs no database of zones
        return UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(given)
    except (KeyError, ValueError, OSError):
        known = sorted(zoneinfo.available_timezones())
        city = next((name for name in known if name.lower().endswith(f"/{given.lower()}")), given)
        advice = "use a name such as 'Europe/Berlin' or 'UTC'" if known else "install the package tzdata"
        hint = f"; did you mean {city!r}?" if city != given else suggest(given, known, advice)
        raise DataError(f"there is no time zone {given!r:.80}{hint}") from None


def time_of(given: object, zone: tzinfo | None) -> datetime | time:
    """A time of day that has a zone, or a datetime in UTC. `zone` is for a value that has none of its own."""
    value = _parse(given) if isinstance(given, str) else given
    if not isinstance(value, datetime | time):
        advice = "for a duration, use `after`" if isinstance(value, int | float | timedelta) else _ADVICE
        if isinstance(value, date):
            advice = "add the time of day, as with datetime.combine(day, time(9))"
        raise DataError(f"`at` takes a time of day or a datetime, not {given!r:.80}; {advice}")
    if value.tzinfo is None:
        if zone is None:
            raise DataError(f"{str(given)!r:.80} has no time zone; add `tz`, with a name such as 'Europe/Berlin'")
        value = value.replace(tzinfo=zone)
    return _in_utc(value) if isinstance(value, datetime) else value


def start_of(given: object) -> datetime | None:
    """The `start` of a world or a machine, in UTC."""
    if given is None:
        return None
    value = _parse(given) if isinstance(given, str) and _DATE_AND_TIME.fullmatch(given.strip()) else given
    if not isinstance(value, datetime) or value.utcoffset() is None:
        shown = str(given) if hasattr(given, "isoformat") else given
        raise DataError(f"`start` takes a date and time with a zone, as in '2030-01-31 09:00+01:00', not {shown!r:.80}")
    return _in_utc(value)


def next_occurrence(when: datetime | time, after: datetime) -> datetime:
    """A datetime itself, or the first time strictly `after` at which the clocks of its zone show a time of day.

    With `fold=0`, a time that the clocks skip is read by the earlier offset, and one that they repeat is the first.
    """
    if isinstance(when, datetime):
        return when
    try:
        day = after.astimezone(when.tzinfo).date() - timedelta(days=1)  # a skipped 23:30 falls on the next day
        while (found := _in_utc(datetime.combine(day, when.replace(fold=0)))) <= after:
            day += timedelta(days=1)
    except OverflowError:
        raise outside_calendar() from None
    return found


def outside_calendar() -> DataError:
    return DataError("this time lies outside the calendar, which has the years 1 to 9999")


def _in_utc(value: datetime) -> datetime:
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise outside_calendar() from None


def _parse(given: str) -> datetime | time:
    text, cause = given.strip(), ""
    try:
        if _TIME_OF_DAY.fullmatch(text):
            return time.fromisoformat(text if text[2] == ":" else f"0{text}")
        if _DATE_AND_TIME.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError as error:
        cause = f" ({error})" if "isoformat" not in str(error) else ""
    raise DataError(f"{given!r:.80} is not a time{cause}; {_ADVICE}")
