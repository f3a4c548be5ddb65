"""The built-in functions that have an array form, each raising what Python's raises."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Final

import numpy as np

from fsm_actors.chart.language.functions import valid
from fsm_actors.errors import DataError
from fsm_actors.swarm.language.arithmetic import binary, compare, unary
from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import (
    HIGHEST,
    Choice,
    kind_of,
    merged,
    number,
    part_of,
    truth,
    varies,
)


def _where(batch: Batch, test: Any, yes: Any, no: Any) -> Array:
    """`np.where`, which by itself would silently wrap a Python int from 2**63 up to 2**64."""
    result: Array = np.where(test, yes, no)
    if isinstance(yes, int) and yes > HIGHEST and result.dtype.kind != "f":
        batch.overflow(test)
    if isinstance(no, int) and no > HIGHEST and result.dtype.kind != "f":
        batch.overflow(np.logical_not(test))
    return result


def select(batch: Batch, test: Any, yes: Any, no: Any) -> Any:
    """`yes if test else no`, for values that are worked out already."""
    if not varies(test):
        return yes if test else no
    if "O" not in (kind_of(yes), kind_of(no)):
        return batch.chosen(_where(batch, test, yes, no), (yes, no))
    sides = ((test.nonzero()[0], yes), ((~test).nonzero()[0], no))
    return merged(batch.size, [(places, part_of(value, places)) for places, value in sides])


def _extreme(beats: Callable[[Any, Any], Any], batch: Batch, *values: Any) -> Any:
    """Like Python's `min` and `max` it keeps the first of equals, and lets no nan win."""
    values = tuple(map(_real, values))
    result = reduce(lambda best, other: _where(batch, compare(batch, beats, other, best), other, best), values)
    return batch.chosen(result, values)


def _real(value: Any) -> Any:
    return value if kind_of(value) == "b" else number(value)


def _clamp(batch: Batch, value: Any, low: Any, high: Any) -> Any:
    value, low, high = map(_real, (value, low, high))
    capped = select(batch, compare(batch, operator.gt, value, high), high, value)
    return select(batch, compare(batch, operator.lt, value, low), low, capped)


def _near(batch: Batch, one: Any, other: Any, tolerance: Any = 0.001) -> Any:
    if one is None or other is None:
        return False
    gap = unary(batch, abs, binary(batch, operator.sub, one, other))
    return compare(batch, operator.eq, one, other) | compare(batch, operator.le, gap, number(tolerance))


def _to_int(rounding: Callable[[Any], Any], batch: Batch, value: Any) -> Any:
    if kind_of(value := number(value)) == "i":
        return value
    if not np.all(fits := (value >= -(2.0**63)) & (value < 2.0**63)):
        batch.fail(np.isnan(value), ValueError("cannot convert float NaN to integer"))
        batch.fail(np.isinf(value), OverflowError("cannot convert float infinity to integer"))
        batch.overflow(~fits)
    return rounding(value).astype(np.int64)


def _float(batch: Batch, value: Any) -> Any:
    return np.asarray(number(value), np.float64)


def _sqrt(batch: Batch, value: Any) -> Any:
    batch.fail(number(value) < 0, ValueError("math domain error"))
    return np.sqrt(number(value))


def _periodic(function: Callable[[Any], Any], batch: Batch, value: Any) -> Any:
    batch.fail(np.isinf(number(value)), ValueError("math domain error"))
    return function(number(value))


def _exp(batch: Batch, value: Any) -> Any:
    result = np.exp(number(value))
    batch.fail(np.isinf(result) & np.isfinite(number(value)), OverflowError("math range error"))
    return result


def _ln(batch: Batch, value: Any) -> Any:
    batch.fail(number(value) <= 0, DataError("`ln` needs a number above 0"))
    return np.log(number(value))


def _valid(batch: Batch, value: Any) -> Any:
    if isinstance(value, Refs):
        found, crowd = value.valid(), batch.crowd
        if crowd.actor is not None and len(own := ((ids := value.ids_in(crowd.actor.ref)) >= 0).nonzero()[0]):
            if batch.speculative:
                raise GiveUp
            crowd.asked.append((batch.action, crowd.ids[batch.rows[own]], ids[own], found[own]))
        return found
    return value.map(valid) if isinstance(value, Choice) else True


FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {
    "min": partial(_extreme, operator.lt),
    "max": partial(_extreme, operator.gt),
    "abs": lambda batch, value: unary(batch, abs, value),
    "round": partial(_to_int, np.rint),
    "int": partial(_to_int, np.trunc),
    "floor": partial(_to_int, np.floor),
    "ceil": partial(_to_int, np.ceil),
    "float": _float,
    "bool": lambda batch, value: truth(value),
    "sqrt": _sqrt,
    "sin": partial(_periodic, np.sin),
    "cos": partial(_periodic, np.cos),
    "tan": partial(_periodic, np.tan),
    "exp": _exp,
    "ln": _ln,
    "atan2": lambda batch, y, x: np.arctan2(number(y), number(x)),
    "hypot": lambda batch, *values: reduce(np.hypot, map(number, values), 0.0),
    "clamp": _clamp,
    "near": _near,
    "valid": _valid,
}
"""Each takes the batch first, and is called only if an argument differs between entities."""
