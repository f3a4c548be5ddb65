"""A counter-based random stream: 64 bits of state with the methods of `random.Random`.

Each draw adds a constant to the counter and folds a 128-bit product of it (the wyrand construction).
Swarms do the same over arrays, so the constants and the order of operations are part of the format.
"""

from __future__ import annotations

import random
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import cos, exp, floor, inf, log, log1p, sqrt, tau
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.engine import discrete
from fsm_actors.errors import DataError

if TYPE_CHECKING:

    class Random(random.Random):
        """What a type checker takes `me.random` and `world.random` for."""

        def poissonvariate(self, lambd: float) -> int: ...

        def binomialvariate(self, n: int = 1, p: float = 0.5) -> int: ...


MASK: Final = (1 << 64) - 1
STRIDE: Final = 0xA0761D6478BD642F
SALT: Final = 0xE7037ED1A0B428DB
GOLDEN: Final = 0x9E3779B97F4A7C15
MIXERS: Final = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
LARGEST_SHAPE: Final = 1e300  # near the largest float, a gamma draw would be rejected for ever
ROUNDING: Final = 1e-9  # how far a weight such as `1 - a - b`, or a mode, may miss its range, as a share of the whole

_NEEDS: Final = {
    "gammavariate": "gammavariate(alpha, beta) needs a finite shape and a scale, both above 0",
    "betavariate": "betavariate(alpha, beta) needs two finite shapes above 0",
    "lognormvariate": "lognormvariate(mu, sigma) needs two numbers, not nan",
    "weibullvariate": "weibullvariate(alpha, beta) needs a scale of 0 or more, and then a shape above 0",
    "triangular": "triangular(low, high, mode) needs two finite ends, and then a mode between them",
    "poissonvariate": f"poissonvariate(lambd) needs a mean from 0 to {discrete.MOST:g}",
    "binomialvariate": f"binomialvariate(n, p) needs a whole number from 0 to {discrete.MOST:g}, and a p from 0 to 1",
    "choices": "choices(items, weights) needs finite weights of 0 or more, with at least one above 0",
    "weights": "choices(items, weights) needs exactly one weight for each item",
}
ZERO_RATE: Final = "random.expovariate(lambd) needs a rate other than 0; for a lull, wait in another state"
HUGE_LOGNORMAL: Final = (
    "random.lognormvariate(mu, sigma) drew a number too large for a float; mu and sigma are those of the logarithm, "
    "so for a mean m and a deviation s use sigma = sqrt(ln(1 + (s / m) ** 2)) and mu = ln(m) - sigma ** 2 / 2"
)
_choices: Final[Callable[..., list[Any]]] = random.Random.choices
_gamma: Final[Callable[..., float]] = random.Random.gammavariate
_normal: Final[Callable[..., float]] = random.Random.normalvariate


def bad_parameters(what: str) -> DataError:
    """The error of machines and swarms alike. Nothing is drawn before it is raised."""
    return DataError(f"random.{_NEEDS[what]}")


def mix(value: int) -> int:
    """The SplitMix64 finaliser: spreads nearby numbers over all 64 bits."""
    value = (value ^ value >> 30) * MIXERS[0] & MASK
    value = (value ^ value >> 27) * MIXERS[1] & MASK
    return value ^ value >> 31


def key_for_number(seed: int, entity: int) -> int:
    return mix(mix(seed + GOLDEN & MASK) + (entity + 1) * GOLDEN & MASK)


def key_for_name(seed: int, name: str) -> int:
    import hashlib  # it loads OpenSSL, which a world that draws nothing can do without

    text = f"{seed}/{name}".encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


class Stream:
    """Stands in for `random.Random`, whose instances take 2.5 kB each."""

    __slots__ = ("state",)

    def __init__(self, state: int) -> None:
        self.state = state

    def random(self) -> float:
        # The literals are STRIDE, MASK, SALT and 53 bits; as constants they save four look-ups a draw.
        self.state = state = (self.state + 0xA0761D6478BD642F) & 0xFFFFFFFFFFFFFFFF
        product = state * (state ^ 0xE7037ED1A0B428DB)
        return ((product >> 64 ^ product) & 0x1FFFFFFFFFFFFF) * 2.0**-53

    def uniform(self, a: float, b: float) -> float:
        return a + (b - a) * self.random()

    def expovariate(self, lambd: float = 1.0) -> float:
        # `random` in line: simulations of arrivals draw one of these for each event.
        self.state = state = (self.state + 0xA0761D6478BD642F) & 0xFFFFFFFFFFFFFFFF
        product = state * (state ^ 0xE7037ED1A0B428DB)
        try:
            return -log(1.0 - ((product >> 64 ^ product) & 0x1FFFFFFFFFFFFF) * 2.0**-53) / lambd
        except ZeroDivisionError:
            raise ZeroDivisionError(ZERO_RATE) from None

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """Unlike the standard one it keeps no spare value, so the counter is all the state."""
        return mu + sigma * cos(tau * self.random()) * sqrt(-2.0 * log(1.0 - self.random()))

    # The distributions below give what those of `random.Random` give, but refuse parameters that have no meaning.
    # Their checks are written so that nan fails them.

    def gammavariate(self, alpha: float, beta: float) -> float:
        if not (0.0 < alpha <= LARGEST_SHAPE and beta > 0.0):
            raise bad_parameters("gammavariate")
        return _gamma(self, alpha, beta)

    def betavariate(self, alpha: float, beta: float) -> float:
        if not (0.0 < alpha <= LARGEST_SHAPE and 0.0 < beta <= LARGEST_SHAPE):
            raise bad_parameters("betavariate")
        share = _gamma(self, alpha, 1.0)
        return share / (share + _gamma(self, beta, 1.0)) if share else 0.0

    def lognormvariate(self, mu: float, sigma: float) -> float:
        if mu != mu or sigma != sigma:
            raise bad_parameters("lognormvariate")
        try:
            return exp(_normal(self, mu, sigma))
        except OverflowError:
            raise OverflowError(HUGE_LOGNORMAL) from None

    def weibullvariate(self, alpha: float, beta: float) -> float:
        if not (alpha >= 0.0 and beta > 0.0):
            raise bad_parameters("weibullvariate")
        power: float = (-log(1.0 - self.random())) ** (1.0 / beta)
        return alpha * power

    def triangular(self, low: float = 0.0, high: float = 1.0, mode: float | None = None) -> float:
        width = high - low
        peak = 0.5 if mode is None or not width else (mode - low) / width
        if not (abs(width) < inf and -ROUNDING <= peak <= 1.0 + ROUNDING):
            raise bad_parameters("triangular")
        u = self.random()
        if not width and mode is not None:
            return low  # an int stays an int
        return high - width * sqrt((1.0 - u) * (1.0 - peak)) if u > peak else low + width * sqrt(u * peak)

    def choices(
        self, population: Sequence[Any], weights: Iterable[Any] | None = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        if weights is None or cum_weights is not None or isinstance(weights, int):
            return _choices(self, population, weights, cum_weights=cum_weights, k=k)
        weights = list(weights)
        if len(weights) != len(population):
            raise bad_parameters("weights")
        sums = list(accumulate(weights))
        total = float(sums.pop()) if sums else 0.0
        if not (0.0 < total < inf and min(weights) >= -ROUNDING * total):
            raise bad_parameters("choices")
        return [population[bisect(sums, self.random() * total)] for _ in range(k)]

    def poissonvariate(self, lambd: float) -> int:
        """The number of events in a span in which `lambd` are expected."""
        if not 0.0 <= lambd <= discrete.MOST:
            raise bad_parameters("poissonvariate")
        mean = float(lambd)
        if mean >= discrete.LARGE_MEAN:
            return self._large_count(discrete.POISSON, mean)
        u, chance, k = self.random(), exp(-mean), 0
        while u >= chance > 0.0:
            k += 1
            u, chance = u - chance, chance * (mean / k)
        return k

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
        """The number of successes in `n` trials. It takes the same draws as Python's, which 3.11 lacks."""
        if not (0 <= n <= discrete.MOST and n == int(n) and 0.0 <= p <= 1.0):
            raise bad_parameters("binomialvariate")
        n, p = int(n), float(p)
        rarer, k = 1.0 - p if p > 0.5 else p, 0
        if n * rarer >= discrete.LARGE_MEAN:
            k = self._large_count(discrete.BINOMIAL, n, rarer)
        elif rarer and n == 1:
            return int(self.random() < p)
        elif rarer:  # skips from one success to the next, until the trials are used up
            left, log_miss = n, log1p(-rarer)
            while (u := self.random()) and (misses := log(u) / log_miss) < left:
                left -= floor(misses) + 1
                k += 1
        return n - k if p > 0.5 else k

    def _large_count(self, law: discrete.Law, *parameters: float) -> int:
        hat = law.hat(discrete.NUMBERS, *parameters)
        while True:
            u = self.random() - 0.5
            edge = 0.5 - abs(u)
            k: int = floor(hat.candidate(u, edge)) if edge else -1
            if 0 <= k <= hat.most:
                v = self.random()
                if edge >= discrete.INNER and v <= hat.sure:
                    return k
                if v * hat.height(edge) <= exp(law.log_density(discrete.NUMBERS, k, *parameters)):
                    return k

    def getrandbits(self, k: int) -> int:
        if k < 0:
            raise ValueError("the number of bits cannot be negative")
        bits = 0
        for _ in range(-(-k // 53)):
            bits = bits << 53 | int(self.random() * 2.0**53)
        return bits >> -k % 53

    def _randbelow(self, n: int) -> int:
        size = n.bit_length()
        while (value := self.getrandbits(size)) >= n > 0:
            pass
        return value

    def seed(self, a: object = 0) -> None:
        self.state = key_for_name(0, repr(a))

    def getstate(self) -> int:
        return self.state

    def setstate(self, state: int) -> None:
        self.state = state


# The rest of `random.Random` is written in terms of the methods above.
for _name, _method in vars(random.Random).items():
    if _name[0] != "_" and callable(_method) and not hasattr(Stream, _name):
        setattr(Stream, _name, _method)
