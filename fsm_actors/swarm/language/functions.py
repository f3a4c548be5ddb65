"""The built-in functions that have an array form, each raising what Python's raises."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Final

import numpy as np

from fsm_actors.chart.language.functions import valid
from fsm_actors.errors import DataError
from fsm_actors.swarm.language.arithmetic import binary, compare, plainly, searched, unary
from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import (
    Choice,
    Lookup,
    Unfit,
    is_unknown,
    kind_of,
    members,
    merged,
    number,
    part_of,
    shared,
    truth,
    value_of,
    varies,
)


def select(batch: Batch, test: Any, yes: Any, no: Any) -> Any:
    """`yes if test else no`, for values that are worked out already."""
    if not varies(test):
        return yes if test else no
    if "O" not in (kind_of(yes), kind_of(no)):
        return batch.chosen(np.where(test, yes, no), (yes, no))
    sides = ((test.nonzero()[0], yes), ((~test).nonzero()[0], no))
    return merged(batch.size, [(places, part_of(value, places)) for places, value in sides])


def shared_item(batch: Batch, items: Any, index: Any) -> Any:
    """`items[index]`, for a container of the user's, which may hold NumPy's numbers and arrays."""
    if not varies(index) and not varies(items):
        return shared(plainly(batch, operator.getitem, items.array if isinstance(items, Lookup) else items, index))
    if isinstance(items, Lookup):
        return _looked_up(batch, items.array, index)
    if is_unknown(items) or (is_unknown(index) and not isinstance(items, list | tuple | dict)):
        return np.empty(0, bool)
    return item(batch, members(items), index)


def item(batch: Batch, items: Any, index: Any) -> Any:
    """`items[index]`, for a list or a map of values."""
    if not varies(index) and not varies(items):
        return plainly(batch, operator.getitem, items, index)
    if isinstance(items, dict):
        if (places := searched(index, items)) is None:
            places = np.full(batch.size, -1)
            for place, key in enumerate(items):
                places[np.broadcast_to(compare(batch, operator.eq, index, key), batch.size)] = place
        batch.fail(places < 0, KeyError("the map has no such key"))
        return one_of(batch, list(items.values()), places)
    if not isinstance(items, list | tuple) or kind_of(index := number(index)) != "i":
        raise Unfit("a swarm looks items up in a map by a field, or in a list by an int")
    batch.fail((index < -len(items)) | (index >= len(items)), IndexError("list index out of range"))
    return one_of(batch, items, index)


def _looked_up(batch: Batch, array: Array, index: Any) -> Any:
    if array.ndim != 1 or not len(array) or kind_of(index := number(index)) != "i":
        raise Unfit("a swarm looks items up by an int, in an array that has one dimension and is not empty")
    batch.fail((index < -len(array)) | (index >= len(array)), IndexError("index out of range"))
    return value_of(array.take(index % len(array)), batch.size, "the array")


def one_of(batch: Batch, items: Sequence[Any], index: Any) -> Any:
    if not items:
        return False
    index = index % len(items)
    if (kinds := set(map(type, items))) in ({float}, {bool}, {int}):
        return np.array(items, np.int64 if kinds == {int} else None)[index]
    if any(map(varies, items)):
        places = [(index == place).nonzero()[0] for place in range(len(items))]
        result = merged(batch.size, [(some, part_of(one, some)) for some, one in zip(places, items, strict=True)])
    else:
        result = merged(len(items), [(np.array([place]), one) for place, one in enumerate(items)])[index]
    return batch.chosen(result, items)


def _extreme(beats: Callable[[Any, Any], Any], batch: Batch, *values: Any) -> Any:
    """Like Python's `min` and `max` it keeps the first of equals, and lets no nan win."""
    values = tuple(map(_real, values))
    result = reduce(lambda best, other: np.where(compare(batch, beats, other, best), other, best), values)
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
            if batch.hopeful:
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
