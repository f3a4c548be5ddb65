"""What the source of a kernel may call, and the two fixed kernels of a search. Only `loading` imports this.

This file is part of the name of every cached kernel, so it imports nothing of ours that could change.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-call, attr-defined"

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, int64, types
from numba.extending import intrinsic, register_jitable

from fsm_actors.engine.randomness import SALT, STRIDE

_helper = register_jitable(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)


def _of_ints(count: int, result: Any, build: Callable[..., Any]) -> tuple[Any, Any]:
    return result(*[int64] * count), lambda context, builder, signature, operands: build(builder, *operands)


@intrinsic
def pick(typing: Any, test: Any, yes: Any, no: Any) -> Any:
    """`yes if test else no`, without a branch."""
    both = typing.unify_types(types.unliteral(yes), types.unliteral(no))
    return both(types.boolean, both, both), lambda context, builder, signature, operands: builder.select(*operands)


# Numba lets the optimiser assume that its own `+`, `-` and `*` never overflow. These wrap around.


@intrinsic
def plus(typing: Any, a: Any, b: Any) -> Any:
    return _of_ints(2, int64, ir.IRBuilder.add)


@intrinsic
def minus(typing: Any, a: Any, b: Any) -> Any:
    return _of_ints(2, int64, ir.IRBuilder.sub)


@intrinsic
def times(typing: Any, a: Any, b: Any) -> Any:
    return _of_ints(2, int64, ir.IRBuilder.mul)


@intrinsic
def is_huge(typing: Any, a: Any) -> Any:
    return _of_ints(1, types.boolean, lambda to, a: to.icmp_unsigned(">", to.add(a, _WORD(2**53)), _WORD(2**54)))


@intrinsic
def advanced(typing: Any, counter: Any) -> Any:
    return _of_ints(1, int64, lambda to, counter: to.add(counter, _WORD(STRIDE)))


@intrinsic
def bits(typing: Any, counter: Any) -> Any:
    """The 53 bits that a random stream gives at this counter."""

    def build(to: Any, counter: Any) -> Any:
        product = to.mul(to.zext(counter, _DOUBLE_WORD), to.zext(to.xor(counter, _WORD(SALT)), _DOUBLE_WORD))
        return to.and_(to.trunc(to.xor(to.lshr(product, _DOUBLE_WORD(64)), product), _WORD), _WORD(2**53 - 1))

    return _of_ints(1, int64, build)


@intrinsic
def bit_length(typing: Any, a: Any) -> Any:
    return _of_ints(1, int64, lambda to, a: to.sub(_WORD(64), to.ctlz(a, ir.IntType(1)(0))))


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Calls another kernel, in the way that `loading` does."""

    def build(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = context.call_conv.get_function_type(int64, arguments.types)
        given = [builder.extract_value(operands[1], place) for place in range(len(arguments))]
        function = builder.inttoptr(operands[0], kind.as_pointer())
        with builder.goto_entry_block():
            result, error = builder.alloca(_WORD), builder.alloca(kind.args[1].pointee)
        builder.call(function, [result, error, *given])
        return builder.load(result)

    return int64(int64, arguments), build


@_helper
def remainder(a: float, b: float) -> float:
    return a if 0 < a < b else a % b  # most that is wrapped is in range already, and the division is slow


@_helper
def power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        result = times(result, pick(exponent & 1 != 0, base, 1))
        base, exponent = times(base, base), exponent >> 1
    return result


# Each draw takes the counter of a random stream, and gives the new counter with its result.


@_helper
def _unit(counter: int) -> tuple[int, float]:
    return advanced(counter), bits(advanced(counter)) * 2.0**-53


@_helper
def below(counter: int, limit: int) -> tuple[int, int]:
    drawn = limit
    while drawn >= limit:
        counter = advanced(counter)
        drawn = bits(counter) >> 53 - bit_length(limit)
    return counter, drawn


@_helper
def standard_normal(counter: int) -> tuple[int, float]:
    while True:
        counter, above = _unit(counter)
        counter, under = _unit(counter)
        z = 4 * math.exp(-0.5) / math.sqrt(2.0) * (above - 0.5) / (1.0 - under)
        if z * z / 4.0 <= -math.log(1.0 - under):
            return counter, z


@_helper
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


@_helper
def small_poisson(counter: int, mean: float) -> tuple[int, int]:
    counter, u = _unit(counter)
    chance, k = math.exp(-mean), 0
    while u >= chance > 0:
        k += 1
        u, chance = u - chance, chance * (mean / k)
    return counter, k


# The search. `index.Index` explains the cells, and has the layout of `frame`: five numbers for each axis, then four.


@intrinsic
def _cell(typing: Any, scaled: Any) -> Any:
    def body(scaled: float) -> Any:
        return int64(math.floor(pick(scaled < -(2.0**52), -(2.0**52), pick(scaled > 2.0**52, 2.0**52, scaled))))

    return int64(float64), lambda context, to, signature, operands: context.compile_internal(
        to, body, signature, operands
    )


@_helper
def _folded(cell: int, count: int) -> int:
    cell += pick(cell < 0, count, 0)
    return cell if 0 <= cell < count else cell % count


def sort_into_cells(
    size: int, x: Any, y: Any, ranks: Any, frame: Any, starts: Any, order: Any, slots: Any, xs: Any, ys: Any
) -> int:
    """A counting sort. `starts` comes as zeros, with two more items than cells. Returns the most that a cell holds."""
    wide, high, shift, fullest = int64(frame[3]), int64(frame[8]), frame[10], 0
    for member in range(size):
        across = _folded(_cell((x[member] + shift) * frame[0]) - int64(frame[1]), wide)
        down = _folded(_cell((y[member] + shift) * frame[5]) - int64(frame[6]), high)
        slots[ranks[member]] = cell = across * high + down
        starts[cell + 2] += 1
    total = 0
    for cell in range(2, wide * high + 2):
        fullest = max(fullest, starts[cell])
        starts[cell] = total = total + starts[cell]
    for member in range(size):
        cell = slots[ranks[member]] + 1
        slots[ranks[member]] = slot = starts[cell]
        starts[cell] = slot + 1
        order[slot], xs[slot], ys[slot] = member, x[member], y[member]
    return fullest


@_helper
def _span(middle: float, radius: float, frame: Any, axis: int) -> tuple[int, int]:
    """The first cell within reach along one axis, and how many there are."""
    scale, first, count, around = frame[axis], int64(frame[axis + 1]), int64(frame[axis + 3]), frame[axis + 4]
    reach = radius + ((radius + abs(middle) + pick(around < inf, around, 0.0)) * 1e-13 + 1e-150)  # beyond all rounding
    low, high = _cell((middle - reach) * scale) - first, _cell((middle + reach) * scale) - first
    if around == inf:
        low, high = max(low, 0), min(high, int64(frame[axis + 2]) - first)
    return _folded(low, count), max(min(high - low + 1, count), 0)


def find(
    x: float, y: float, radius: float, own: int, frame: Any, starts: Any, xs: Any, ys: Any,
    room: int, found: Any, measures: Any, is_measured: int,
) -> int:  # fmt: skip
    """Lists the slots of those within `radius`, without the slot `own`. Returns how many, or -1 for lack of `room`.

    `measures` gets `dx`, `dy` and `distance` for each, unless the cells are exact and `is_measured` is 0.
    """
    wide, high, shift, total = int64(frame[3]), int64(frame[8]), frame[10], 0
    is_grid = shift != 0
    reach = min(radius, 1e200)
    reach = np.floor(reach) if is_grid else reach
    column, columns = _span(x + shift, reach, frame, 0)
    top, rows = _span(y + shift, reach, frame, 5)
    bottom, left = min(top + rows, high), columns
    while left:
        slot, end = starts[column * high + top], starts[column * high + bottom]
        gap = pick((slot <= own) & (own < end), own, 1 << 62)
        at, total = total, total + end - slot - int64(gap == own)
        if total > room:
            return -1
        while True:  # eight at a time, since a loop of a fixed length has no end that the processor guesses wrongly
            for step in range(8):
                found[at + step] = slot + step + int64(slot + step >= gap)
            at, slot = at + 8, slot + 8
            if at >= total:
                break
        column, left = pick(column + 1 == wide, 0, column + 1), left - 1
        if not left and top + rows > high:  # the rows go on at the other end
            column, left, top, rows = _folded(column - columns, wide), columns, 0, top + rows - high
            bottom = rows
    if frame[11] != 0 and not is_measured:
        return total
    width, height, kept = frame[4], frame[9], 0
    for place in range(total):
        slot = found[place]
        dx, dy = xs[slot] - x, ys[slot] - y
        dx = pick(abs(dx) * 2 > width, dx - math.copysign(width, dx), dx)
        dy = pick(abs(dy) * 2 > height, dy - math.copysign(height, dy), dy)
        distance = max(abs(dx), abs(dy)) if is_grid else math.sqrt(dx * dx + dy * dy)
        found[kept], measures[3 * kept], measures[3 * kept + 1], measures[3 * kept + 2] = slot, dx, dy, distance
        kept += int64(distance <= radius)
    return kept
