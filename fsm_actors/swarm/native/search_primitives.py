"""The Numba code of a neighbour search: sorting members into cells, and listing those near a point.

`index` explains the cells, and `frame` is always that of an `index.Layout`. As with `primitives`, only `loading`
imports this file, and its text is part of the key of every cached kernel.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-call, attr-defined, import-untyped, no-any-return"

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, int64, types
from numba.core import cgutils

from fsm_actors.swarm.native.primitives import HALF_WORD, WORD, helper, intrinsic, of_ints, pick

LANES = 8
"""Runs are read so many slots at a time, even past their ends: the processor would mispredict a short loop."""


def _lanes(to: Any, array: Any, start: Any) -> Any:
    return to.bitcast(to.gep(array, [start]), ir.VectorType(array.type.pointee, LANES).as_pointer())


def _in_every_lane(to: Any, value: Any) -> Any:
    one = to.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, HALF_WORD(0))
    return to.shuffle_vector(one, one, ir.VectorType(HALF_WORD, LANES)([0] * LANES))


@intrinsic
def _number(typing: Any, found: Any, at: Any, first: Any, gap: Any) -> Any:
    """Writes the `LANES` numbers from `first` on, and leaves `gap` out."""

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        first, gap = (_in_every_lane(to, to.trunc(one, HALF_WORD)) for one in operands[2:])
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
        return to.zext(to.bitcast(to.fcmp_ordered("<=", distance, radius), ir.IntType(LANES)), WORD)

    return int64(out, int64, int64, xs, ys, int64, view, types.boolean), build


@intrinsic
def _keep(typing: Any, found: Any, total: Any, room: Any, slot: Any, at: Any, near: Any) -> Any:
    """Appends the slots that have a bit in `near` to the first part of `found`, and their places to the second."""

    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        found, total, room, slot, at, near = operands
        lanes = [[lane for lane in range(LANES) if mask >> lane & 1] for mask in range(1 << LANES)]
        table = cgutils.make_bytearray(b"".join(bytes(some).ljust(LANES, b"\0") for some in lanes))
        start = to.gep(cgutils.global_constant(to.module, "lanes", table), [WORD(0), WORD(0)])
        kept = to.load(_lanes(to, start, to.mul(near, WORD(LANES))), align=1)
        for first, place in ((slot, total), (at, to.add(total, room))):
            firsts = _in_every_lane(to, to.trunc(first, HALF_WORD))
            to.store(to.add(firsts, to.zext(kept, firsts.type)), _lanes(to, found, place), align=4)
        return context.get_dummy_value()

    return types.none(found, *[int64] * 5), build


@intrinsic
def _bit_count(typing: Any, a: Any) -> Any:
    return of_ints(1, int64, ir.IRBuilder.ctpop)


@intrinsic
def _cell(typing: Any, scaled: Any) -> Any:
    def build(context: Any, to: Any, signature: Any, operands: Any) -> Any:
        value = operands[0]
        for sign, end in (("<", value.type(-(2.0**52))), (">", value.type(2.0**52))):
            value = to.select(to.fcmp_ordered(sign, value, end), end, value)
        return to.fptosi(to.call(to.module.declare_intrinsic("llvm.floor", [value.type]), [value]), WORD)

    return int64(float64), build


@helper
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


@helper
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


@helper
def _stretch(middle: int, steps: int, count: int, wraps: bool) -> tuple[int, int]:
    """Like `_span`, for the cells of a grid."""
    low, high = middle - steps, middle + steps + 1
    if wraps:
        return pick(high - low < count, low + pick(low < 0, count, 0), 0), pick(high - low < count, high - low, count)
    low, high = pick(low < 0, 0, pick(low > count, count, low)), pick(high > count, count, high)
    return low, pick(high < low, 0, high - low)


@helper
def _append(found: Any, at: int, slot: int, end: int, own: int) -> int:
    gap = pick(own < slot, end, own)
    total = at + end - slot - int64(gap < end)
    _number(found, at, slot, gap)
    while at + LANES < total:
        at, slot = at + LANES, slot + LANES
        _number(found, at, slot, gap)
    return total


@helper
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


@helper
def follow(node: int, radius: float, own: int, starts: Any, firsts: Any, degrees: Any, ends: Any, found: Any) -> int:
    """Like `gather`, for a radius below 2 on a network. A node's `degrees` links begin at its `firsts` in `ends`."""
    total = _append(found, 0, starts[node], starts[node + 1], own)
    for link in range(firsts[node], firsts[node] + pick(radius < 1, 0, degrees[node])):
        total = _append(found, total, starts[ends[link]], starts[ends[link] + 1], own)
    found[total] = -1
    return total
