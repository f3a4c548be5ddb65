"""What the source of a kernel may call, and the two fixed kernels of a search. Only `loading` imports this.

This file is part of the name of every cached kernel, so it imports nothing of ours that could change.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-call, attr-defined, import-untyped, no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, float64, int64, types
from numba.core import cgutils

from fsm_actors.engine.counts import INNER, LARGE_MEAN, MOST, REMAINDERS
from fsm_actors.engine.randomness import SALT, STRIDE

intrinsic: Any = extending.intrinsic  # its functions are called without their first parameter
_helper = extending.register_jitable(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
_HALF_WORD, _WORD, _DOUBLE_WORD = ir.IntType(32), ir.IntType(64), ir.IntType(128)


def _of_ints(count: int, result: Any, build: Callable[..., Any]) -> tuple[Any, Any]:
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
        return to.bitcast(to.xor(to.bitcast(value, _WORD), operands[3]), value.type)

    return old(types.boolean, old, old, int64), build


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


_REMAINDERS = np.array(REMAINDERS)


@_helper
def _large_poisson(counter: int, mean: float) -> tuple[int, int]:
    """The steps of `counts.POISSON`, whose objects Numba cannot compile."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a, sure, scale = -0.059 + 0.02483 * b, 0.9277 - 3.6224 / (b - 2.0), 1.1239 + 1.1328 / (b - 3.4)
    while True:
        counter, u = _unit(counter)
        edge = 0.5 - abs(u - 0.5)
        k = np.floor((2.0 * a / edge + b) * (u - 0.5) + (mean + 0.43))
        if 0 <= k <= 2 * MOST:
            counter, v = _unit(counter)
            if edge >= INNER and v <= sure:
                return counter, int64(k)
            excess, square = k + 1 - mean, (k + 1.0) * (k + 1.0)
            series = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / square) / square) / square) / (k + 1.0)
            rest = _REMAINDERS[int64(k)] if k < len(_REMAINDERS) else series
            density = math.exp(excess - k * math.log1p(excess / mean) - 0.5 * math.log(2 * math.pi * (k + 1)) - rest)
            if v * (scale / (a / (edge * edge) + b)) <= density:
                return counter, int64(k)


@_helper
def poisson(counter: int, mean: float) -> tuple[int, int]:
    if mean >= LARGE_MEAN:
        return _large_poisson(counter, mean)
    counter, u = _unit(counter)
    chance, k = math.exp(-mean), 0
    while u >= chance > 0:
        k += 1
        u, chance = u - chance, chance * (mean / k)
    return counter, k


# The search. `index` explains the cells. `frame` is that of an `index.Layout`.

LANES = 8
"""Runs are read so many slots at a time, even past their ends: the processor would mispredict a short loop."""


def _lanes(to: Any, array: Any, start: Any) -> Any:
    return to.bitcast(to.gep(array, [start]), ir.VectorType(array.type.pointee, LANES).as_pointer())


def _in_every_lane(to: Any, value: Any) -> Any:
    one = to.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _HALF_WORD(0))
    return to.shuffle_vector(one, one, ir.VectorType(_HALF_WORD, LANES)([0] * LANES))


@intrinsic
def _number(typing: Any, found: Any, at: Any, first: Any, gap: Any) -> Any:
    """Writes the `LANES` numbers from `first` on, and leaves `gap` out."""

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        first, gap = (_in_every_lane(to, to.trunc(one, _HALF_WORD)) for one in operands[2:])
        numbers = to.add(first, first.type(list(range(LANES))))
        numbers = to.add(numbers, to.zext(to.icmp_signed(">=", numbers, gap), first.type))
        to.store(numbers, _lanes(to, *operands[:2]), align=4)
        return context.get_dummy_value()

    return types.none(found, int64, int64, int64), build


@intrinsic
def _measure(typing: Any, out: Any, at: Any, room: Any, xs: Any, ys: Any, slot: Any, view: Any, is_grid: Any) -> Any:
    """Writes `dx`, `dy` and `distance` of `LANES` slots, by the steps of `geometry.measures`.

    `view` is the origin, the sizes after which the space wraps, and the radius. It gives a bit for each slot within.
    """

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        out, at, room, xs, ys, slot, view, is_grid = operands
        x, y, width, height, radius = (_in_every_lane(to, to.extract_value(view, place)) for place in range(5))

        def apply(name: str, *terms: Any) -> Any:
            kind = ir.FunctionType(x.type, [x.type] * len(terms))
            return to.call(cgutils.get_or_insert_function(to.module, kind, f"llvm.{name}.v{LANES}f64"), terms)

        def shortest(ends: Any, origin: Any, size: Any) -> Any:
            plain = to.fsub(to.load(_lanes(to, ends, slot), align=8), origin)
            is_far = to.fcmp_ordered(">", to.fadd(apply("fabs", plain), apply("fabs", plain)), size)
            return to.select(is_far, to.fsub(plain, apply("copysign", size, plain)), plain)

        dx, dy = shortest(xs, x, width), shortest(ys, y, height)
        wide, high = apply("fabs", dx), apply("fabs", dy)
        steps = to.select(to.fcmp_ordered(">", wide, high), wide, high)
        distance = to.select(is_grid, steps, apply("sqrt", to.fadd(to.fmul(dx, dx), to.fmul(dy, dy))))
        for values in (dx, dy, distance):
            to.store(values, _lanes(to, out, at), align=8)
            at = to.add(at, room)
        return to.zext(to.bitcast(to.fcmp_ordered("<=", distance, radius), ir.IntType(LANES)), _WORD)

    return int64(out, int64, int64, xs, ys, int64, view, types.boolean), build


@intrinsic
def _keep(typing: Any, found: Any, total: Any, room: Any, slot: Any, at: Any, near: Any) -> Any:
    """Appends the slots that have a bit in `near` to the first part of `found`, and their places to the second."""

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        found, total, room, slot, at, near = operands
        lanes = [[lane for lane in range(LANES) if mask >> lane & 1] for mask in range(1 << LANES)]
        table = cgutils.make_bytearray(b"".join(bytes(some).ljust(LANES, b"\0") for some in lanes))
        start = to.gep(cgutils.global_constant(to.module, "lanes", table), [_WORD(0), _WORD(0)])
        kept = to.load(_lanes(to, start, to.mul(near, _WORD(LANES))), align=1)
        for first, place in ((slot, total), (at, to.add(total, room))):
            firsts = _in_every_lane(to, to.trunc(first, _HALF_WORD))
            to.store(to.add(firsts, to.zext(kept, firsts.type)), _lanes(to, found, place), align=4)
        return context.get_dummy_value()

    return types.none(found, *[int64] * 5), build


@intrinsic
def _bit_count(typing: Any, a: Any) -> Any:
    return _of_ints(1, int64, ir.IRBuilder.ctpop)


@intrinsic
def _cell(typing: Any, scaled: Any) -> Any:
    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        value = operands[0]
        for sign, end in (("<", value.type(-(2.0**52))), (">", value.type(2.0**52))):
            value = to.select(to.fcmp_ordered(sign, value, end), end, value)
        return to.fptosi(to.call(to.module.declare_intrinsic("llvm.floor", [value.type]), [value]), _WORD)

    return int64(float64), build


@_helper
def _folded(cell: int, count: int) -> int:
    cell += pick(cell < 0, count, 0)
    return cell if 0 <= cell < count else cell % count


def sort_into_cells(
    size: int,
    measured: int,
    x: Any,
    y: Any,
    ranks: Any,
    order: Any,
    slots: Any,
    frame: Any,
    starts: Any,
    xs: Any,
    ys: Any,
) -> int:
    """A counting sort, which returns the most that a cell holds. `order` gets the member in each slot.

    `starts` comes as zeros, two more than cells. `slots` gets 1 more than the slot of each rank, from the rank -1 on.
    `xs` and `ys` get the places of the first so many slots as are `measured`.
    """
    wide, high, shift, fullest = int64(frame[3]), int64(frame[8]), frame[10], 0
    scale_x, first_x, scale_y, first_y = frame[0], int64(frame[1]), frame[5], int64(frame[6])
    is_exact = frame[11] != 0
    for member in range(size):
        if is_exact:
            cell = (int64(x[member]) - first_x) * high + int64(y[member]) - first_y
        else:
            across = _folded(_cell((x[member] + shift) * scale_x) - first_x, wide)
            cell = across * high + _folded(_cell((y[member] + shift) * scale_y) - first_y, high)
        slots[ranks[member] + 1] = cell
        starts[cell + 2] += 1
    total = 0
    for cell in range(2, wide * high + 2):
        fullest = pick(starts[cell] > fullest, starts[cell], fullest)
        starts[cell] = total = total + starts[cell]
    for member in range(size):
        cell = slots[ranks[member] + 1] + 1
        slot = starts[cell]
        slots[ranks[member] + 1] = starts[cell] = slot + 1
        order[slot] = member
    for slot in range(measured):
        xs[slot], ys[slot] = x[order[slot]], y[order[slot]]
    return fullest


@_helper
def _span(middle: float, radius: float, frame: Any, axis: int) -> tuple[int, int]:
    """Where the cells within reach begin in the table, along one axis, and how many of its cells they cover."""
    scale, first, count, around = frame[axis], int64(frame[axis + 1]), int64(frame[axis + 3]), frame[axis + 4]
    reach = radius + ((radius + abs(middle) + pick(around < inf, around, 0.0)) * 1e-13 + 1e-150)  # beyond all rounding
    low, high = _cell((middle - reach) * scale) - first, _cell((middle + reach) * scale) - first
    if around == inf:
        last = int64(frame[axis + 2]) - first
        low, high = pick(low < 0, 0, low), pick(high > last, last, high)
    return _folded(low, count), pick(high < low, 0, pick(high - low < count, high - low + 1, count))


def find(
    x: float, y: float, radius: float, own: int, frame: Any, starts: Any, xs: Any, ys: Any,
    room: int, found: Any, measures: Any,
) -> int:  # fmt: skip
    """Lists the slots of those within `radius`, but not `own`, and then a -1. Returns how many, or -1 if too many.

    `measures` has three parts of the length `room`, for `dx`, `dy` and `distance`. The second such part of `found` says
    where in them each neighbour is.
    """
    wide, high, shift, total, at = int64(frame[3]), int64(frame[8]), frame[10], 0, 0
    is_grid, view = shift != 0, (x, y, frame[4], frame[9], radius)
    reach = pick(radius > 1e200, 1e200, pick(is_grid, np.floor(radius), radius))
    column, columns = _span(x + shift, reach, frame, 0)
    top, rows = _span(y + shift, reach, frame, 5)
    bottom, left = pick(top + rows > high, high, top + rows), columns
    while left:
        slot, end = int64(starts[column * high + top]), int64(starts[column * high + bottom])
        if at + end - slot + LANES >= room:
            return -1
        while True:
            near = _measure(measures, at, room, xs, ys, slot, view, is_grid)
            count = pick(end - slot < LANES, end - slot, LANES)
            near &= (1 << count) - 1 & ~(1 << pick(own < slot, LANES, pick(own < slot + LANES, own - slot, LANES)))
            _keep(found, total, room, slot, at, near)
            total, at, slot = total + _bit_count(near), at + count, slot + LANES
            if slot >= end:
                break
        column, left = pick(column + 1 == wide, 0, column + 1), left - 1
        if not left and top + rows > high:  # the rows go on at the other end
            column, left, top, rows = _folded(column - columns, wide), columns, 0, top + rows - high
            bottom = rows
    found[total] = -1
    return total


@_helper
def _stretch(middle: int, steps: int, count: int, wraps: bool) -> tuple[int, int]:
    """Like `_span`, for the cells of a grid."""
    low, high = middle - steps, middle + steps + 1
    if wraps:
        return pick(high - low < count, low + pick(low < 0, count, 0), 0), pick(high - low < count, high - low, count)
    low, high = pick(low < 0, 0, pick(low > count, count, low)), pick(high > count, count, high)
    return low, pick(high < low, 0, high - low)


@_helper
def _append(found: Any, at: int, slot: int, end: int, own: int) -> int:
    gap = pick(own < slot, end, own)
    total = at + end - slot - int64(gap < end)
    _number(found, at, slot, gap)
    while at + LANES < total:
        at, slot = at + LANES, slot + LANES
        _number(found, at, slot, gap)
    return total


@_helper
def gather(x: int, y: int, radius: float, own: int, starts: Any, wide: int, high: int, wraps: bool, found: Any) -> int:
    """Like `find`, where the cells are a grid's own and nothing is measured. `x` and `y` count from the first cell."""
    steps, total = _cell(radius), 0
    column, left = _stretch(x, steps, wide, wraps)
    top, rows = _stretch(y, steps, high, wraps)
    bottom = pick(top + rows > high, high, top + rows)
    while left:
        total = _append(found, total, starts[column * high + top], starts[column * high + bottom], own)
        if wraps and top + rows > high:
            total = _append(found, total, starts[column * high], starts[column * high + top + rows - high], own)
        column, left = pick(wraps & (column + 1 == wide), 0, column + 1), left - 1
    found[total] = -1
    return total


@_helper
def follow(node: int, radius: float, own: int, starts: Any, firsts: Any, degrees: Any, ends: Any, found: Any) -> int:
    """Like `gather`, for a radius below 2 on a network. A node's `degrees` links begin at its `firsts` in `ends`."""
    total = _append(found, 0, starts[node], starts[node + 1], own)
    for link in range(firsts[node], firsts[node] + pick(radius < 1, 0, degrees[node])):
        total = _append(found, total, starts[ends[link]], starts[ends[link] + 1], own)
    found[total] = -1
    return total
