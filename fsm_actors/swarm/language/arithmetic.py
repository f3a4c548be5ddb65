"""Operators that give for each entity what Python gives.

NumPy differs from Python in these ways, and each is mended here: it adds bools as `or`; its ints wrap around; it
divides by zero; and it turns an int into a float before it divides or compares, which rounds from 2**53 on.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, Final

import numpy as np

from fsm_actors.chart.language import sizes
from fsm_actors.errors import DataError
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import (
    LOWEST,
    UNKNOWN,
    Choice,
    Lookup,
    Unfit,
    as_choice,
    as_refs,
    can_be_ref,
    is_huge,
    kind_of,
    not_a_number,
    number,
    varies,
)

Operator = Callable[[Any, Any], Any]
ORDERINGS: Final = (operator.lt, operator.le, operator.gt, operator.ge)
_NO_NUMBERS: Final = (type(None), str, bytes, Enum, list, tuple, set, frozenset, dict)


def plainly(batch: Batch, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` once, for arguments that all entities share."""
    try:
        return function(*arguments)
    except Exception as error:
        for argument in arguments:
            if isinstance(argument, Lookup):  # a Machine has the array itself, and may not have failed
                raise not_a_number(argument) from None
        batch.fail(True, error)
        return False


def _in_python(function: Operator, left: Any, right: Any, mask: Array) -> Array:
    """`function` on Python's own numbers, for the rare entities whose ints are too large for NumPy's way."""
    sides = [side[mask].astype(object) if varies(side) else side for side in (left, right)]
    result: Array = function(*sides)
    return result


def _add(batch: Batch, left: Any, right: Any) -> Any:
    result = left + right
    if result.dtype.kind == "i":
        batch.overflow((left ^ result) & (right ^ result) < 0)
    return result


def _subtract(batch: Batch, left: Any, right: Any) -> Any:
    result = left - right
    if result.dtype.kind == "i":
        batch.overflow((left ^ right) & (left ^ result) < 0)
    return result


def _multiply(batch: Batch, left: Any, right: Any) -> Any:
    result = left * right
    if result.dtype.kind == "i":  # wrapping around changes a product by 2**64 or more
        batch.overflow(abs(np.multiply(left, right, dtype=np.float64) - result) > 2.0**62)
    return result


def _check_divisor(batch: Batch, divisor: Any) -> None:
    if np.any(zero := divisor == 0):
        batch.fail(zero, ZeroDivisionError("division by zero"))


def _divide(batch: Batch, left: Any, right: Any) -> Any:
    _check_divisor(batch, right)
    result = left / right
    if kind_of(left) == kind_of(right) == "i" and np.any(huge := (is_huge(left) | is_huge(right)) & (right != 0)):
        result[huge] = _in_python(operator.truediv, left, right, huge)
    return result


def _floor_divide(batch: Batch, left: Any, right: Any) -> Any:
    _check_divisor(batch, right)
    if kind_of(left) == kind_of(right) == "i":
        batch.overflow((left == LOWEST) & (right == -1))
    return left // right


def _remainder(batch: Batch, left: Any, right: Any) -> Any:
    _check_divisor(batch, right)
    return left % right


def _power(batch: Batch, base: Any, exponent: Any) -> Any:
    batch.fail((base == 0) & (exponent < 0) & (exponent > -np.inf), ZeroDivisionError("0 has no negative power"))
    rough = np.power(base, exponent, dtype=np.float64)
    if kind_of(base) == kind_of(exponent) == "i":
        if not varies(exponent) and exponent < 0:
            return rough
        batch.fail(exponent < 0, Unfit("in a swarm an int has no negative power; use a float base"), fatal=True)
        result = np.power(base, np.maximum(exponent, 0))
        batch.overflow(abs(rough - result) > 2.0**62)
        return result
    finite = (abs(base) < np.inf) & (abs(exponent) < np.inf)  # `np.isfinite` refuses an int beyond 64 bits
    batch.fail(finite & np.isnan(rough), DataError("this power is no real number; take abs() of the base first"))
    batch.fail(finite & np.isinf(rough), OverflowError("the power is too large for a float"))
    return rough


_ARITHMETIC: Final[dict[Operator, Callable[[Batch, Any, Any], Any]]] = {
    operator.add: _add,
    operator.sub: _subtract,
    operator.mul: _multiply,
    operator.truediv: _divide,
    operator.floordiv: _floor_divide,
    operator.mod: _remainder,
    operator.pow: _power,
}
_BOUNDED: Final[dict[Operator, Operator]] = {  # as in a Machine, no expression makes a value without bound
    operator.add: lambda left, right: sizes.sized(left + right),
    operator.mul: sizes.multiply,
    operator.pow: sizes.power,
    operator.mod: lambda left, right: sizes.dividend(left) % right,
}


def binary(batch: Batch, function: Operator, left: Any, right: Any) -> Any:
    if not varies(left) and not varies(right):
        return plainly(batch, _BOUNDED.get(function, function), left, right)
    if function in _ARITHMETIC:
        return _ARITHMETIC[function](batch, number(left), number(right))
    if not kind_of(left) == kind_of(right) == "b":
        left, right = _whole(left), _whole(right)
    return function(left, right)


def _whole(value: Any) -> Any:
    if kind_of(value := number(value)) == "f":
        raise Unfit("`&`, `|`, `^` and `~` take ints and bools, not floats")
    return value


def unary(batch: Batch, function: Callable[[Any], Any], value: Any) -> Any:
    """`-`, `+`, `~` or `abs`."""
    if not varies(value):
        return plainly(batch, function, value)
    value = _whole(value) if function is operator.invert else number(value)
    if function in (operator.neg, abs) and kind_of(value) == "i":
        batch.overflow(value == LOWEST)
    return function(value)


def compare(batch: Batch, function: Operator, left: Any, right: Any) -> Any:
    """An ordering against None is false."""
    kinds = kind_of(left) + kind_of(right)
    identity = function in (operator.is_, operator.is_not)
    if "O" not in kinds and not identity:
        result = function(left, right)
        if kinds in ("if", "fi") and varies(result):
            whole, real = (left, right) if kinds == "if" else (right, left)
            if np.any(is_huge(real + 2 * np.sign(real)) if not varies(real) else is_huge(whole)):
                ties = (left == right) & is_huge(whole)
                result[ties] = _in_python(function, left, right, ties)
        return result
    if isinstance(left, Refs) or isinstance(right, Refs):
        return _compare_refs(batch, function, left, right)

    def one(mine: Any, theirs: Any) -> bool:
        return not (function in ORDERINGS and (mine is None or theirs is None)) and bool(function(mine, theirs))

    sides = (left, right)
    for side, other in () if identity else (sides, sides[::-1]):
        numbers = isinstance(other, np.ndarray) and kind_of(other) != "b"
        if isinstance(side, Lookup) or (numbers and not isinstance(side, (Choice, np.ndarray, *_NO_NUMBERS))):
            raise not_a_number(side)  # such as a Fraction, for which one number does not stand for all
    if not varies(left) and not varies(right):
        return plainly(batch, one, left, right)
    if any(isinstance(side, np.ndarray) and kind_of(side) != "b" for side in sides):
        if any(isinstance(side, Choice) for side in sides):
            return compare(batch, function, number(left), number(right))
        left, right = (0.5 if varies(side) else side for side in sides)  # any number would give the same answer
    try:
        mine, theirs = (
            side.values if isinstance(side, Choice) else (False, True) if varies(side) else (side,)
            for side in (left, right)
        )
        table = np.array([[one(this, that) for that in theirs] for this in mine])
    except TypeError as error:
        if not batch.size:  # a dry run does not know what events will hold
            return UNKNOWN
        raise Unfit(str(error)) from None
    if not varies(left) and not varies(right):
        return bool(table[0, 0])
    if varies(left) and varies(right):
        return table[as_choice(left, 0).codes, as_choice(right, 0).codes]
    return table.ravel().take(as_choice(left if varies(left) else right, 0).codes)


def _compare_refs(batch: Batch, function: Operator, left: Any, right: Any) -> Any:
    if function in ORDERINGS:
        raise Unfit("references have no order; compare them with == or !=")
    if not isinstance(left, Refs):
        left, right = right, left
    if right is None:
        same = left.codes == 0
    elif can_be_ref(right):
        book = Book()
        same = left.codes_in(book) == as_refs(right, batch.size).codes_in(book)
    else:
        same = np.zeros(batch.size, bool)
    return same if function in (operator.eq, operator.is_) else ~same
