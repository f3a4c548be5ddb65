"""The arithmetic and the random draws that the source of a kernel may call. Only `loading` imports this file.

Its text is part of the key of every cached kernel. Imported values are not, so it imports only constants that can
never change because seeded results depend on them.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-call, attr-defined, import-untyped, no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, int64, types

from fsm_actors.engine.discrete import INNER, LARGE_MEAN, MOST, REMAINDERS
from fsm_actors.engine.randomness import SALT, STRIDE

intrinsic: Any = extending.intrinsic  # its functions are called without their first parameter
helper = extending.register_jitable(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
HALF_WORD, WORD, DOUBLE_WORD = ir.IntType(32), ir.IntType(64), ir.IntType(128)


def of_ints(count: int, result: Any, build: Callable[..., Any]) -> tuple[Any, Any]:
    return result(*[int64] * count), lambda context, builder, signature, operands: build(builder, *operands)


@intrinsic
def pick(typing: Any, test: Any, yes: Any, no: Any) -> Any:
    """`yes if test else no`, without a branch."""
    both = typing.unify_types(types.unliteral(yes), types.unliteral(no))
    return both(types.boolean, both, both), lambda context, builder, signature, operands: builder.select(*operands)


@intrinsic
def stored(typing: Any, test: Any, new: Any, old: Any, zero: Any) -> Any:
    """`pick`, for a value that is stored over `old`.

    The optimiser would make that a masked store, which some processors do several times more slowly. It cannot once
    the bits have been combined with a `zero` that it does not know.
    """

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        value = to.select(*operands[:3])
        if old == types.boolean:
            return to.xor(value, to.trunc(operands[3], value.type))
        return to.bitcast(to.xor(to.bitcast(value, WORD), operands[3]), value.type)

    return old(types.boolean, old, old, int64), build


# Numba lets the optimiser assume that its own `+`, `-` and `*` never overflow. These wrap around.


@intrinsic
def plus(typing: Any, a: Any, b: Any) -> Any:
    return of_ints(2, int64, ir.IRBuilder.add)


@intrinsic
def minus(typing: Any, a: Any, b: Any) -> Any:
    return of_ints(2, int64, ir.IRBuilder.sub)


@intrinsic
def times(typing: Any, a: Any, b: Any) -> Any:
    return of_ints(2, int64, ir.IRBuilder.mul)


@intrinsic
def is_huge(typing: Any, a: Any) -> Any:
    return of_ints(1, types.boolean, lambda to, a: to.icmp_unsigned(">", to.add(a, WORD(2**53)), WORD(2**54)))


@intrinsic
def advanced(typing: Any, counter: Any) -> Any:
    return of_ints(1, int64, lambda to, counter: to.add(counter, WORD(STRIDE)))


@intrinsic
def bits(typing: Any, counter: Any) -> Any:
    """The 53 bits that a random stream gives at this counter."""

    def build(to: Any, counter: Any) -> Any:
        product = to.mul(to.zext(counter, DOUBLE_WORD), to.zext(to.xor(counter, WORD(SALT)), DOUBLE_WORD))
        return to.and_(to.trunc(to.xor(to.lshr(product, DOUBLE_WORD(64)), product), WORD), WORD(2**53 - 1))

    return of_ints(1, int64, build)


@intrinsic
def bit_length(typing: Any, a: Any) -> Any:
    return of_ints(1, int64, lambda to, a: to.sub(WORD(64), to.ctlz(a, ir.IntType(1)(0))))


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Calls another kernel, in the way that `loading` does."""

    def build(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = context.call_conv.get_function_type(int64, arguments.types)
        given = [builder.extract_value(operands[1], place) for place in range(len(arguments))]
        function = builder.inttoptr(operands[0], kind.as_pointer())
        with builder.goto_entry_block():
            result, error = builder.alloca(WORD), builder.alloca(kind.args[1].pointee)
        builder.call(function, [result, error, *given])
        return builder.load(result)

    return int64(int64, arguments), build


@helper
def remainder(a: float, b: float) -> float:
    return a if 0 < a < b else a % b  # most that is wrapped is in range already, and the division is slow


@helper
def power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        result = times(result, pick(exponent & 1 != 0, base, 1))
        base, exponent = times(base, base), exponent >> 1
    return result


# Each draw takes the counter of a random stream, and gives the new counter with its result.


@helper
def _unit(counter: int) -> tuple[int, float]:
    return advanced(counter), bits(advanced(counter)) * 2.0**-53


@helper
def below(counter: int, limit: int) -> tuple[int, int]:
    drawn = limit
    while drawn >= limit:
        counter = advanced(counter)
        drawn = bits(counter) >> 53 - bit_length(limit)
    return counter, drawn


@helper
def standard_normal(counter: int) -> tuple[int, float]:
    while True:
        counter, above = _unit(counter)
        counter, under = _unit(counter)
        z = 4 * math.exp(-0.5) / math.sqrt(2.0) * (above - 0.5) / (1.0 - under)
        if z * z / 4.0 <= -math.log(1.0 - under):
            return counter, z


@helper
def gamma(counter: int, shape: float) -> tuple[int, float]:
    while True:
        counter, first = _unit(counter)
        if shape == 1:
            return counter, -math.log(1.0 - first)
        if shape < 1:
            counter, second = _unit(counter)
            b = (math.e + shape) / math.e
            p = b * first
            x = math.pow(p, 1.0 / shape) if p <= 1.0 else -math.log((b - p) / shape)
            if second <= (math.exp(-x) if p <= 1.0 else math.pow(x, shape - 1.0)):
                return counter, x
        elif 1e-7 < first < 0.9999999:
            counter, second = _unit(counter)
            root = math.sqrt(2.0 * shape - 1.0)
            v = math.log(first / (1.0 - first)) / root
            x, z = shape * math.exp(v), first * first * (1.0 - second)
            r = shape - math.log(4.0) + (shape + root) * v - x
            if r + (1.0 + math.log(4.5)) - 4.5 * z >= 0.0 or r >= math.log(z):
                return counter, x


_REMAINDERS = np.array(REMAINDERS)


@helper
def _large_poisson(counter: int, mean: float) -> tuple[int, int]:
    """The steps of `discrete.POISSON`, whose objects Numba cannot compile."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a, sure, scale = -0.059 + 0.02483 * b, 0.9277 - 3.6224 / (b - 2.0), 1.1239 + 1.1328 / (b - 3.4)
    while True:
        counter, u = _unit(counter)
        edge = 0.5 - abs(u - 0.5)
        k = np.floor((2.0 * a / edge + b) * (u - 0.5) + (mean + 0.43))
        if 0 <= k <= 2 * MOST:
            counter, v = _unit(counter)
            if edge >= INNER and v <= sure:
                return counter, int(k)
            excess, square = k + 1 - mean, (k + 1.0) * (k + 1.0)
            series = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / square) / square) / square) / (k + 1.0)
            rest = _REMAINDERS[int(k)] if k < len(_REMAINDERS) else series
            density = math.exp(excess - k * math.log1p(excess / mean) - 0.5 * math.log(2 * math.pi * (k + 1)) - rest)
            if v * (scale / (a / (edge * edge) + b)) <= density:
                return counter, int(k)


@helper
def poisson(counter: int, mean: float) -> tuple[int, int]:
    if mean >= LARGE_MEAN:
        return _large_poisson(counter, mean)
    counter, u = _unit(counter)
    chance, k = math.exp(-mean), 0
    while u >= chance > 0:
        k += 1
        u, chance = u - chance, chance * (mean / k)
    return counter, k
