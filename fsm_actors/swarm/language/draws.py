"""`engine.randomness.Stream` over a column of counters: the same draws, in the same order, for each entity."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import tau
from typing import Any, Final

import numpy as np

from fsm_actors.engine.randomness import GOLDEN, MASK, SALT, STRIDE, ZERO_RATE, mix
from fsm_actors.swarm.language.arithmetic import binary
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.lookups import one_of
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import Unfit, is_unknown, kind_of, number, varies

_HALF: Final = 0xFFFFFFFF
_BITS: Final = 53


def keys(seed: int, ids: Array) -> Array:
    """`key_for_number` for each of `ids`."""
    numbers: Any = (ids.astype(np.uint64) + 1) * GOLDEN + mix(seed + GOLDEN & MASK)
    return np.asarray(mix(numbers))


def bits(batch: Batch) -> Array:
    """The 53 bits of the next draw."""
    state = batch.crowd.stream[batch.rows] + STRIDE
    rows, kept = batch.alive(state)
    batch.crowd.stream[rows] = kept
    other = state ^ SALT
    # NumPy has no 128-bit product, so its upper half is made of 32-bit pieces.
    low, high, other_low, other_high = state & _HALF, state >> 32, other & _HALF, other >> 32
    middle = high * other_low + (low * other_low >> 32)
    upper = high * other_high + (middle >> 32) + (low * other_high + (middle & _HALF) >> 32)
    drawn: Array = ((upper ^ state * other) & (1 << _BITS) - 1).view(np.int64)
    return drawn


def random(batch: Batch) -> Array:
    return bits(batch) * 2.0**-_BITS


def uniform(batch: Batch, a: Any, b: Any) -> Any:
    width = binary(batch, operator.sub, b, a)
    return number(a) + number(width) * random(batch)


def expovariate(batch: Batch, lambd: Any = 1.0) -> Any:
    drawn = -np.log(1.0 - random(batch))
    batch.fail(number(lambd) == 0, ZeroDivisionError(ZERO_RATE))
    return binary(batch, operator.truediv, drawn, lambd)


def gauss(batch: Batch, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return number(mu) + number(sigma) * np.cos(tau * random(batch)) * np.sqrt(-2.0 * np.log(1.0 - random(batch)))


def _below(batch: Batch, limit: Any) -> Array:
    """`Stream._randbelow`: draws as many bits as `limit` has, until the number is below it."""
    limits = np.broadcast_to(limit if varies(limit) else max(0, min(limit, 1 << _BITS)), batch.size)
    batch.fail(limits >= 1 << _BITS, Unfit(f"a swarm draws from at most 2**{_BITS} - 1 whole numbers"), fatal=True)
    spare = _BITS - np.frexp(limits)[1]
    result = np.zeros(batch.size, np.int64)
    _, left = batch.alive(np.arange(batch.size))
    while len(left):
        result[left] = drawn = bits(batch.part(left)) >> spare[left]
        left = left[drawn >= limits[left]]
    return result


def randrange(batch: Batch, start: Any, stop: Any = None) -> Any:
    start, stop = (0, number(start)) if stop is None else (number(start), number(stop))
    if kind_of(start) + kind_of(stop) != "ii":
        raise Unfit("`randint` and `randrange` take ints; use int(), or `uniform` for floats")
    width = binary(batch, operator.sub, stop, start)
    batch.fail(width <= 0, ValueError("empty range for randrange()"))
    return start + _below(batch, width)


def randint(batch: Batch, a: Any, b: Any) -> Any:
    return randrange(batch, a, binary(batch, operator.add, b, 1))


def choice(batch: Batch, items: Sequence[Any], pick: Callable[..., Any] = one_of) -> Any:
    if not isinstance(items, list | tuple):
        if is_unknown(items):
            return items
        raise Unfit("in a swarm `random.choice` takes a list")
    batch.fail(not items, IndexError("Cannot choose from an empty sequence"))
    return pick(batch, items, _below(batch, len(items)))
