"""The distributions of dwell times and counts, over columns. Each takes the draws that its method of `Stream` takes.

A rejection loop runs in rounds, each for the entities that have no value yet. Entities that have failed take part in
none: their counters stand still, so they would be rejected for ever.
"""

from __future__ import annotations

from collections.abc import Callable
from math import e, exp, log, sqrt
from typing import Any, Final

import numpy as np

from fsm_actors.engine import discrete
from fsm_actors.engine.randomness import HUGE_LOGNORMAL, LARGEST_SHAPE, ROUNDING, bad_parameters
from fsm_actors.swarm.language import draws
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.draws import random
from fsm_actors.swarm.language.lookups import one_of
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import Unfit, is_unknown, number, varies

LARGEST_AGREED_SHAPE: Final = 1e9  # beyond it the last bit of `exp` would often decide a rejection
_REMAINDERS: Final = np.array(discrete.REMAINDERS)


def _remainder(k: Array) -> Array:
    listed = _REMAINDERS.take(k.astype(np.int64), mode="clip")
    return np.where(k < len(_REMAINDERS), listed, discrete.remainder_series(k))


_ARRAYS: Final = discrete.Maths(np.sqrt, np.log, np.log1p, np.floor, _remainder)


def _columns(batch: Batch, *values: Any) -> list[Array]:
    return [np.broadcast_to(np.asarray(number(value), np.float64), batch.size) for value in values]


def _fill(result: Array, batch: Batch, chosen: Any, draw: Callable[..., Any], *columns: Array) -> Array:
    """Sets the `chosen` places of `result` to what `draw` gives for their part of the batch and of the columns."""
    _, places = batch.alive(np.arange(batch.size))
    places = places if chosen is True else places[chosen[places]]
    if len(places):
        result[places] = draw(batch.part(places), *(column[places] for column in columns))
    return result


def _until_accepted(attempt: Callable[..., tuple[Array, Array]]) -> Callable[..., Array]:
    """Makes a draw of a function that gives candidates, and which of them it accepts."""

    def draw(batch: Batch, *columns: Array) -> Array:
        result, accepted = attempt(batch, *columns)
        left = (~accepted).nonzero()[0]
        while len(left):
            result[left], accepted = attempt(batch.part(left), *(column[left] for column in columns))
            left = left[~accepted]
        return result

    return draw


@_until_accepted
def _standard_normal(batch: Batch) -> tuple[Array, Array]:
    """Kinderman and Monahan's ratio of uniforms."""
    above, below = random(batch), 1.0 - random(batch)
    z = 4 * exp(-0.5) / sqrt(2.0) * (above - 0.5) / below
    return z, z * z / 4.0 <= -np.log(below)


def normalvariate(batch: Batch, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return number(mu) + _fill(np.zeros(batch.size), batch, True, _standard_normal) * number(sigma)


def lognormvariate(batch: Batch, mu: Any, sigma: Any) -> Any:
    mu, sigma = _columns(batch, mu, sigma)
    batch.fail(np.isnan(mu) | np.isnan(sigma), bad_parameters("lognormvariate"))
    drawn = np.exp(power := normalvariate(batch, mu, sigma))
    batch.fail(np.isinf(drawn) & np.isfinite(power), OverflowError(HUGE_LOGNORMAL))
    return drawn


def weibullvariate(batch: Batch, alpha: Any, beta: Any) -> Any:
    alpha, beta = _columns(batch, alpha, beta)
    batch.fail(~((alpha >= 0) & (beta > 0)), bad_parameters("weibullvariate"))
    power = (-np.log(1.0 - random(batch))) ** (1.0 / beta)
    batch.fail(np.isinf(power) & np.isfinite(1.0 / beta), OverflowError("the power is too large for a float"))
    return alpha * power


def triangular(batch: Batch, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    low, high = _columns(batch, low, high)
    width = high - low
    peak = 0.5 if mode is None else np.where(width == 0, 0.5, (_columns(batch, mode)[0] - low) / width)
    batch.fail(~(np.isfinite(width) & (peak >= -ROUNDING) & (peak <= 1 + ROUNDING)), bad_parameters("triangular"))
    u = random(batch)
    return np.where(u > peak, high - width * np.sqrt((1.0 - u) * (1.0 - peak)), low + width * np.sqrt(u * peak))


@_until_accepted
def _gamma_above_one(batch: Batch, shape: Array) -> tuple[Array, Array]:
    """Cheng's algorithm GB. A first number at the very edge is rejected before a second is drawn."""
    first = random(batch)
    usable = (first > 1e-7) & (first < 0.9999999)
    second = 1.0 - _fill(np.zeros(batch.size), batch, usable, random)
    root = np.sqrt(2.0 * shape - 1.0)
    v = np.log(first / (1.0 - first)) / root
    x, z = shape * np.exp(v), first * first * second
    r = shape - log(4.0) + (shape + root) * v - x
    return x, usable & ((r + (1.0 + log(4.5)) - 4.5 * z >= 0.0) | (r >= np.log(z)))


@_until_accepted
def _gamma_below_one(batch: Batch, shape: Array) -> tuple[Array, Array]:
    """Ahrens and Dieter's algorithm GS."""
    b = (e + shape) / e
    p = b * random(batch)
    x = np.where(p <= 1.0, p ** (1.0 / shape), -np.log((b - p) / shape))
    return x, random(batch) <= np.where(p <= 1.0, np.exp(-x), x ** (shape - 1.0))


def _gamma(batch: Batch, shape: Array) -> Array:
    too_large = Unfit(f"a swarm draws gamma and beta with shapes up to {LARGEST_AGREED_SHAPE:g}; use `gauss`")
    batch.fail(shape > LARGEST_AGREED_SHAPE, too_large, fatal=True)
    result = _fill(np.zeros(batch.size), batch, shape > 1, _gamma_above_one, shape)
    _fill(result, batch, shape == 1, lambda some: -np.log(1.0 - random(some)))
    return _fill(result, batch, shape < 1, _gamma_below_one, shape)


def _is_shape(value: Array) -> Array:
    return (value > 0) & (value <= LARGEST_SHAPE)


def gammavariate(batch: Batch, alpha: Any, beta: Any) -> Any:
    alpha, beta = _columns(batch, alpha, beta)
    batch.fail(~(_is_shape(alpha) & (beta > 0)), bad_parameters("gammavariate"))
    return _gamma(batch, alpha) * beta


def betavariate(batch: Batch, alpha: Any, beta: Any) -> Any:
    alpha, beta = _columns(batch, alpha, beta)
    batch.fail(~(_is_shape(alpha) & _is_shape(beta)), bad_parameters("betavariate"))
    share = _gamma(batch, alpha)
    return share / (share + _fill(np.ones(batch.size), batch, share > 0, _gamma, beta))


def _large_count(law: discrete.Law) -> Callable[..., Array]:
    def attempt(batch: Batch, *parameters: Array) -> tuple[Array, Array]:
        hat, u = law.hat(_ARRAYS, *parameters), random(batch) - 0.5
        edge = 0.5 - abs(u)
        k = np.floor(hat.candidate(u, edge))
        possible = (k >= 0) & (k <= hat.most)
        v = _fill(np.ones(batch.size), batch, possible, random)
        accepted = (edge >= discrete.INNER) & (v <= hat.sure)
        unsure = (possible & ~accepted).nonzero()[0]
        density = np.exp(law.log_density(_ARRAYS, k[unsure], *(column[unsure] for column in parameters)))
        accepted[unsure] = (v * hat.height(edge))[unsure] <= density
        return k, accepted

    return _until_accepted(attempt)


def _small_poisson(batch: Batch, mean: Array) -> Array:
    result, left = np.zeros(batch.size, np.int64), np.arange(batch.size)
    u, chance, k = random(batch), np.exp(-mean), 0
    while len(on := ((u >= chance) & (chance > 0)).nonzero()[0]):
        left, k = left[on], k + 1
        u, chance = (u - chance)[on], chance[on] * (mean[left] / k)
        result[left] = k
    return result


def poissonvariate(batch: Batch, lambd: Any) -> Any:
    (mean,) = _columns(batch, lambd)
    batch.fail(~((mean >= 0) & (mean <= discrete.MOST)), bad_parameters("poissonvariate"))
    result = _fill(np.zeros(batch.size, np.int64), batch, mean < discrete.LARGE_MEAN, _small_poisson, mean)
    return _fill(result, batch, mean >= discrete.LARGE_MEAN, _large_count(discrete.POISSON), mean)


def _small_binomial(batch: Batch, n: Array, p: Array) -> Array:
    result, left = np.zeros(batch.size, np.int64), np.arange(batch.size)
    log_miss = np.log1p(-p)
    while len(left):
        misses = np.log(random(batch.part(left))) / log_miss[left]
        on = (misses < n).nonzero()[0]
        left, n = left[on], (n - np.floor(misses) - 1)[on]
        result[left] += 1
    return result


def binomialvariate(batch: Batch, n: Any = 1, p: Any = 0.5) -> Any:
    n, p = _columns(batch, n, p)
    whole = (n >= 0) & (n <= discrete.MOST) & (n == np.floor(n))
    batch.fail(~(whole & (p >= 0) & (p <= 1)), bad_parameters("binomialvariate"))
    rarer = np.minimum(p, 1.0 - p)
    several, large = (rarer > 0) & (n != 1), n * rarer >= discrete.LARGE_MEAN
    result = _fill(np.zeros(batch.size), batch, several & ~large, _small_binomial, n, rarer)
    _fill(result, batch, large, _large_count(discrete.BINOMIAL), n, rarer)
    result = np.where(p > 0.5, n - result, result)
    return _fill(result, batch, (rarer > 0) & (n == 1), lambda some, p: random(some) < p, p).astype(np.int64)


def choices(batch: Batch, population: Any, weights: Any = None, *, k: Any = 1) -> Any:
    """A list of one value, as Python's gives."""
    lists = [population] if weights is None else [population, weights]
    if varies(k) or k != 1 or not all(isinstance(one, list | tuple) or is_unknown(one) for one in lists):
        raise Unfit("in a swarm `random.choices` takes lists and draws one item: random.choices(items, weights)[0]")
    if is_unknown(population):
        return [population]
    if weights is None or is_unknown(weights):
        u = random(batch)
        batch.fail(not population, IndexError("list index out of range"))
        return [one_of(batch, population, (u * len(population)).astype(np.int64))]
    if len(weights) != len(population) or not weights:
        batch.fail(True, bad_parameters("choices" if len(weights) == len(population) else "weights"))
        return [one_of(batch, population, np.zeros(batch.size, np.int64))]
    # A row for each item, with a column for each entity, or a single one that they share.
    table = np.array(np.broadcast_arrays(*map(number, weights)), np.float64).reshape(len(weights), -1)
    sums = table.cumsum(axis=0)
    total = sums[-1]
    bad = ~((total > 0) & (total < np.inf) & (table.min(axis=0) >= -ROUNDING * total))
    batch.fail(np.broadcast_to(bad, batch.size), bad_parameters("choices"))
    point = random(batch) * total
    index = sums[:-1, 0].searchsorted(point, "right") if len(total) == 1 else (sums[:-1] <= point).sum(axis=0)
    return [one_of(batch, population, index)]


DRAWS: Final[dict[str, Any]] = {
    draw.__name__: draw
    for draw in (
        *(random, draws.uniform, draws.expovariate, draws.gauss, draws.randrange, draws.randint, draws.choice),
        *(normalvariate, lognormvariate, weibullvariate, triangular, gammavariate, betavariate),
        *(poissonvariate, binomialvariate, choices),
    )
}
