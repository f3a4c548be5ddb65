"""The mathematics of Poisson and binomial draws with a large mean, written once for numbers and for arrays.

Both use Hörmann's transformed rejection (PTRS and BTRS, 1993), which needs few tries whatever the mean. A uniform
number is bent into a candidate count, and a second one accepts it in proportion to its probability.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final, NamedTuple

LARGE_MEAN: Final = 10.0  # the constants of the hats hold from here on; below it, counting up is as quick
MOST: Final = 10**15  # well within the whole numbers that a float can tell apart
INNER: Final = 0.07  # how far from 0 and 1 the first number must be for `Hat.sure` to apply
REMAINDERS: Final = tuple(math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(math.tau) for x in range(1, 17))


class Maths(NamedTuple):
    """Functions of numbers, or of arrays. `remainder(k)` is what Stirling's formula lacks of log(k!)."""

    sqrt: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    floor: Callable[[Any], Any]
    remainder: Callable[[Any], Any]


def remainder_series(k: Any) -> Any:
    """Exact to 14 digits for the counts beyond `REMAINDERS`."""
    square = (k + 1.0) * (k + 1.0)
    return (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / square) / square) / square) / (k + 1.0)


NUMBERS: Final = Maths(
    math.sqrt, math.log, math.log1p, math.floor, lambda k: REMAINDERS[k] if k < len(REMAINDERS) else remainder_series(k)
)


class Hat(NamedTuple):
    """A curve above the probabilities. `a` and `b` are as in the papers; a second number up to `sure` accepts."""

    a: Any
    b: Any
    centre: Any
    sure: Any
    scale: Any
    most: Any

    def candidate(self, u: Any, edge: Any) -> Any:
        """The count, before rounding down, for `u` between -0.5 and 0.5, which is `edge` away from the nearer end."""
        return (2.0 * self.a / edge + self.b) * u + self.centre

    def height(self, edge: Any) -> Any:
        return self.scale / (self.a / (edge * edge) + self.b)


class Law(NamedTuple):
    """`log_density` is in the units of the hat's height. Each takes the `Maths` first, and the parameters last."""

    hat: Callable[..., Hat]
    log_density: Callable[..., Any]


def _poisson_hat(maths: Maths, mean: Any) -> Hat:
    b = 0.931 + 2.53 * maths.sqrt(mean)
    sure, scale = 0.9277 - 3.6224 / (b - 2.0), 1.1239 + 1.1328 / (b - 3.4)
    return Hat(-0.059 + 0.02483 * b, b, mean + 0.43, sure, scale, 2 * MOST)


def _poisson_log_density(maths: Maths, k: Any, mean: Any) -> Any:
    excess = k + 1 - mean
    return excess - k * maths.log1p(excess / mean) - 0.5 * maths.log(math.tau * (k + 1)) - maths.remainder(k)


def _binomial_hat(maths: Maths, n: Any, p: Any) -> Hat:
    deviation = maths.sqrt(n * p * (1.0 - p))
    b = 1.15 + 2.53 * deviation
    return Hat(-0.0873 + 0.0248 * b + 0.01 * p, b, n * p + 0.5, 0.92 - 4.2 / b, (2.83 + 5.1 / b) * deviation, n)


def _binomial_log_density(maths: Maths, k: Any, n: Any, p: Any) -> Any:
    """Relative to that of the likeliest count."""
    mode = maths.floor((n + 1) * p)
    ways = _log_factorial_ratio(maths, mode, k) + _log_factorial_ratio(maths, n - mode, n - k)
    return ways + (k - mode) * maths.log(p / (1.0 - p))


def _log_factorial_ratio(maths: Maths, a: Any, b: Any) -> Any:
    """log(a! / b!). A difference of two `lgamma`s would lose its digits for large counts, and NumPy has none."""
    stirling = (a - b) * (maths.log(a + 1) - 1.0) - (b + 0.5) * maths.log1p((b - a) / (a + 1))
    return stirling + maths.remainder(a) - maths.remainder(b)


POISSON: Final = Law(_poisson_hat, _poisson_log_density)
BINOMIAL: Final = Law(_binomial_hat, _binomial_log_density)
