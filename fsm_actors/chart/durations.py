"""Durations as people write them: `1.5s`, `1500ms`, `2 min`, `1h 30m`, `00:01:30` or a bare number of seconds."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import TypeAlias

from fsm_actors import limits
from fsm_actors.errors import DataError, warn

Duration: TypeAlias = float | str | timedelta

_UNITS = {
    name: seconds
    for seconds, names in [
        (1e-6, "us µs μs microsecond microseconds"),
        (1e-3, "ms msec millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
        (604800.0, "w week weeks"),
        (31536000.0, "y year years"),
    ]
    for name in names.split()
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TERM = rf"({_NUMBER})\s*([a-zµμ]+)\s*"
_CLOCK = r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)"
_ADVICE = "write it as 1.5s, 1500ms, 2 min, 1h 30m, 00:01:30 or a number of seconds"
_FOR_MONTHS = "give a number of days, or use `at` with a date (see docs/calendar.md)"


def parse_duration(text: str) -> float | None:
    """The seconds that `text` spells, or None if it is no duration (it may be an expression)."""
    text = text.strip().lower()
    if not text or len(text) > 100:
        return None
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := re.fullmatch(_CLOCK, text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    total, position, term = 0.0, 0, re.compile(_TERM)
    while position < len(text):
        found = term.match(text, position)
        if found is None or found[2] not in _UNITS:
            return None
        unit = _UNITS[found[2]]
        total += float(found[1]) * unit if unit >= 1 else float(found[1]) / round(1 / unit)
        position = found.end()
    return total


def as_duration(seconds: float) -> str:
    """Seconds as people write them, such as `14d` or `1.5s`."""
    for unit in ("d", "h", "min"):
        if seconds > _UNITS[unit] and seconds % _UNITS[unit] == 0:
            return f"{seconds / _UNITS[unit]:.10g}{unit}"
    return f"{seconds:.10g}s"


def to_seconds(value: object) -> float:
    """Any duration in seconds. Raises `DataError` for what is none, or is negative or endless."""
    seconds: object = value
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        seconds = parse_duration(value)
        if seconds is None and re.fullmatch(r"\s*\d+:\d\d\s*", value):
            raise DataError(f"{value!r} could be hours and minutes or minutes and seconds; {_ADVICE}")
        if seconds is None and re.search(r"\d\s*(mo|mos|mon|months?)\b", value, re.IGNORECASE):
            raise DataError(f"{value!r:.80} is not a duration, since months differ in length; {_FOR_MONTHS}")
        if seconds is not None and "M" in value and re.fullmatch(r"[^hHsS]*[\d.]\s*M(?![a-zA-Z])[^hHsS]*", value):
            warn(f"the M in {value!r} means minutes, so write it as m or min; for months, {_FOR_MONTHS}")
    if isinstance(seconds, bool) or not hasattr(seconds, "__float__"):
        raise DataError(f"{value!r:.80} is not a duration; {_ADVICE}")
    if not 0 <= seconds <= limits.LONGEST_DURATION:  # type: ignore[operator]
        shown = "a number of over 50 digits" if isinstance(seconds, int) and abs(seconds) > 10**50 else seconds
        raise DataError(f"a duration must lie between 0 and {limits.LONGEST_DURATION:g} seconds, not {shown}")
    return float(seconds)
