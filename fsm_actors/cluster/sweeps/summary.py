"""What the runs with the same values have in common: means with 95% confidence intervals, by Student's t."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from math import atan, cos, fsum, pi, sin, sqrt
from statistics import NormalDist
from typing import Any, Final, NamedTuple

_CONFIDENCE: Final = 0.95
_MANY: Final = 1000  # degrees of freedom from which two terms of a series are exact to five digits


class Estimate(NamedTuple):
    """The `mean` of one outcome over a number of `runs`.

    Its 95% confidence interval is `mean ± margin`. With only one run, `margin` is None.
    """

    mean: float
    margin: float | None
    runs: int


class Group(NamedTuple):
    """The summary of a sweep's runs for one combination of `values`.

    `runs` and `failed` are counts. `estimates` has an `Estimate` for each outcome that is a number, where true and
    false count as 1 and 0. `tallies` counts the values of each outcome that is text.
    """

    values: dict[str, Any]
    runs: int
    failed: int
    estimates: dict[str, Estimate]
    tallies: dict[str, Counter[str]]


def summarise(rows: Iterable[dict[str, Any]], axes: Sequence[str], outcomes: Sequence[str]) -> list[Group]:
    by_values: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        by_values.setdefault(json.dumps([row[axis] for axis in axes]), []).append(row)
    groups = []
    for members in by_values.values():
        fine = [row for row in members if not row["error"]]
        group = Group({axis: members[0][axis] for axis in axes}, len(members), len(members) - len(fine), {}, {})
        for name in outcomes:
            if numbers := [float(row[name]) for row in fine if is_number(row[name])]:
                group.estimates[name] = estimate(numbers)
            elif texts := [row[name] for row in fine if isinstance(row[name], str)]:
                group.tallies[name] = Counter(texts)
        groups.append(group)
    return groups


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e150  # its square is a float too


def estimate(numbers: Sequence[float]) -> Estimate:
    count = len(numbers)
    mean = fsum(numbers) / count
    if count < 2:
        return Estimate(mean, None, count)
    variance = fsum((number - mean) ** 2 for number in numbers) / (count - 1)
    return Estimate(mean, _critical(count - 1) * sqrt(variance / count), count)


@cache
def _critical(freedom: int) -> float:
    if freedom >= _MANY:
        z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
        return z + (z**3 + z) / (4 * freedom)
    low, high = 1.0, 20.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _within(middle, freedom) < _CONFIDENCE else (low, middle)
    return low


def _within(t: float, freedom: int) -> float:
    """The chance that Student's t lies within ±t, as the finite series that whole degrees of freedom have."""
    angle, odd = atan(t / sqrt(freedom)), freedom % 2
    term, total = cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * total) if odd else sin(angle) * total
