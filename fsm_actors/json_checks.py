"""Numbers and text as snapshots store them, and the checks that they pass when they are read back."""

from __future__ import annotations

from typing import Any, Final, TypeVar

T = TypeVar("T")
SAFE: Final = 2**53  # readers of JSON in other languages round what is larger
_LARGEST: Final = 1 << 96  # of a time or a count; `NEVER` lies beyond it


def whole(number: int) -> int | str:
    """A time or a count where the format expects one, and so needs no tag."""
    return number if abs(number) <= SAFE else str(number)


def expect(value: Any, cls: type[T]) -> T:
    if type(value) is not cls:
        raise ValueError(f"{value!r:.40} stands where a {cls.__name__} belongs")
    return value


def integer(value: Any, least: int = -_LARGEST) -> int:
    """What `whole` wrote."""
    if type(value) is int and least <= value <= _LARGEST:
        return value
    number = int(value) if type(value) is str else expect(value, int)
    if not least <= number <= _LARGEST:
        raise ValueError(f"the number {value!r:.40} is out of range")
    return number


def real(value: Any, least: float, most: float) -> float:
    if type(value) not in (int, float) or not least <= value <= most:
        raise ValueError(f"{value!r:.40} stands where a number from {least:g} to {most:g} belongs")
    return float(value)


def texts(values: Any) -> list[str]:
    return [expect(value, str) for value in expect(values, list)]
