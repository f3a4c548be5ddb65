"""Writes operators and built-in functions. Each declines the entities for which NumPy's form may raise or warn.

The type of a result is found by running NumPy's form on the samples. What concerns text and enums is worked out by
NumPy's form for each choice, and the kernel looks it up.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, Final

import numpy as np

from fsm_actors.swarm import values
from fsm_actors.swarm.language import arithmetic, functions, lookups
from fsm_actors.swarm.native.source import SAMPLES, Source, Uncompilable, Value
from fsm_actors.swarm.values import LOWEST, Choice, is_huge, kind_of, varies

_SIGNS: Final[dict[Any, str]] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.and_: "&",
    operator.or_: "|",
    operator.xor: "^",
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_LARGEST_TABLE: Final = 1 << 16
LONGEST_LIST: Final = 32
"""Items of a list or a map that a kernel goes through one by one."""


def is_listable(value: Value) -> bool:
    return value.name is None or isinstance(value.sample, Choice) or value.kind == "b"


def tabulated(source: Source, function: Callable[..., Any], *operands: Value) -> Value:
    """`function(batch, *operands)`, for operands that are constants, bools or choices."""
    if not all(map(is_listable, operands)):
        raise Uncompilable("it mixes numbers with text, None or members of an enum")
    sizes = [1 if one.name is None else 2 if one.kind == "b" else len(one.sample.values) for one in operands]
    if prod(sizes) > _LARGEST_TABLE:
        raise Uncompilable("it combines too many choices")
    cases, index = [], "0"
    for one, size, codes in zip(operands, sizes, np.indices(sizes).reshape(len(sizes), -1), strict=True):
        if one.name is not None:
            index = f"({index}) * {source.constant(size)} + int64({one.name})" if index != "0" else f"int64({one.name})"
        cases.append(
            one.sample if one.name is None else codes > 0 if one.kind == "b" else Choice(codes, one.sample.values)
        )
    found = function(source.probe(prod(sizes)), *cases)
    if not varies(found):
        return Value(found)
    if kind_of(found) == "b" and len(found) < 64:  # bits of an int are faster to read than items of an array
        bits = source.constant(sum(1 << place for place in found.nonzero()[0].tolist()))
        return source.new("b", f"({bits} >> ({index})) & 1 != 0")
    return looked_up(source, found, index)


def looked_up(source: Source, table: Any, index: str) -> Value:
    if not isinstance(table, Choice | np.ndarray):
        raise Uncompilable("it uses a reference")
    return source.item(table, f"{source.table(table.codes if isinstance(table, Choice) else table)}[{index}]")


def number(source: Source, value: Value) -> Value:
    if value.name is not None and value.kind == "b":
        return source.new("i", source.text(value, "i"))
    return tabulated(source, lambda _, one: values.number(one), value) if is_listable(value) else value


def real(source: Source, value: Value) -> str:
    return source.text(number(source, value), "f")


def truth(source: Source, value: Value) -> Value:
    if value.kind == "b":
        return value
    if is_listable(value):
        return tabulated(source, lambda _, one: values.truth(one), value)
    return source.new("b", f"{value.name} != 0")


def negated(source: Source, test: Value) -> Value:
    return source.new("b", f"not {source.text(test)}")


def exactly(source: Source, value: Value, kind: str, test: str = "True") -> str:
    """`value` as one of `kind`. An int that a float would round is declined, if `test` holds."""
    if (value.kind, kind) == ("i", "f"):
        if value.name is not None:
            source.decline(f"{test} & is_huge({value.name})")
        elif is_huge(value.sample):
            source.decline(test)
    return source.text(value, kind)


def finite(source: Source, value: Value) -> Value:
    """`value`, after declining the entities for which it is a nan or an infinity."""
    source.decline(f"not abs({source.text(value)}) < inf")
    return value


def binary(source: Source, function: Any, left: Value, right: Value) -> Value:
    sample = arithmetic.binary(source.probe(), function, left.sample, right.sample)
    if not varies(sample):
        return Value(sample)
    if (kind := kind_of(sample)) == "b":
        return source.new("b", f"{source.text(left)} {_SIGNS[function]} {source.text(right)}")
    left, right = number(source, left), number(source, right)
    if function is operator.pow:
        return _power(source, kind, left, right)
    if function is operator.truediv:
        convert = partial(exactly, source) if left.kind == right.kind else source.text
        a, b = convert(left, "f"), convert(right, "f")
        if right.name is not None:
            source.decline(f"{b} == 0")
        return source.new("f", f"{a} / {b}")
    a, b, sign = source.text(left, kind), source.text(right, kind), _SIGNS[function]
    if kind == "i":
        return _of_ints(source, sign, a, b)
    if sign in ("//", "%"):
        source.decline(f"({b} == 0) | (not abs({a}) < inf) | (not abs({b}) < inf)")
        return source.costly("f", f"remainder({a}, {b})" if sign == "%" else f"{a} // {b}")
    return source.new("f", f"{a} {sign} {b}")


def _of_ints(source: Source, sign: str, a: str, b: str) -> Value:
    if sign in ("//", "%"):
        source.decline(odd := source.let(f"({b} == 0) | ({a} == {LOWEST})"))
        return source.new("i", f"{a} {sign} pick({odd}, 1, {b})")
    if sign not in ("+", "-", "*"):
        return source.new("i", f"{a} {sign} {b}")
    result = source.let(f"{ {'+': 'plus', '-': 'minus', '*': 'times'}[sign] }({a}, {b})")
    if sign == "*":
        source.decline(f"abs(float64({a}) * float64({b})) > {2.0**62}")
    else:
        source.decline(f"({a} ^ {result}) & ({b} ^ {result if sign == '+' else a}) < 0")
    return Value(SAMPLES["i"], result)


def _power(source: Source, kind: str, base: Value, exponent: Value) -> Value:
    if exponent.name is None and exponent.sample == 2:
        a = source.text(base, kind)
        result = _of_ints(source, "*", a, a) if kind == "i" else source.new("f", f"{a} * {a}")
    elif kind == "i":
        a, b = source.text(base), source.text(exponent)
        rough = source.costly("f", f"math.pow(float64({a}), float64({b}))")
        source.decline(f"({b} < 0) | (abs({rough.name}) > {2.0**62})")
        result = source.costly("i", f"power({a}, {b})")
    else:
        result = source.costly("f", f"math.pow({source.text(base, 'f')}, {source.text(exponent, 'f')})")
    return finite(source, result) if kind == "f" else result


def unary(source: Source, function: Any, value: Value) -> Value:
    """`-`, `+`, `~` or `abs`."""
    sample = arithmetic.unary(source.probe(), function, value.sample)
    if not varies(sample):
        return Value(sample)
    kind, a = kind_of(sample), source.text(number(source, value))
    if kind == "i" and function in (operator.neg, abs):
        source.decline(f"{a} == {LOWEST}")
        return source.new("i", f"minus(0, {a})" if function is operator.neg else f"pick({a} < 0, minus(0, {a}), {a})")
    return source.new(
        kind, {operator.neg: f"-{a}", operator.pos: a, operator.invert: f"~{a}", abs: f"abs({a})"}[function]
    )


def compare(source: Source, function: Any, left: Value, right: Value) -> Value:
    if function not in _SIGNS or ("O" in (left.kind, right.kind) and is_listable(left) and is_listable(right)):
        return tabulated(source, lambda batch, a, b: arithmetic.compare(batch, function, a, b), left, right)
    left, right = number(source, left), number(source, right)
    kind = "f" if "f" in (left.kind, right.kind) else "i"
    return source.new("b", f"{exactly(source, left, kind)} {_SIGNS[function]} {exactly(source, right, kind)}")


def contains(source: Source, value: Value, items: Any) -> Value:
    """`items` are constants, or a list of values."""
    if isinstance(items, Value):
        if items.name is None and is_listable(value):
            return tabulated(source, lookups.contains, value, items)
        if not isinstance(items.sample, list | tuple | set | frozenset | dict) or len(items.sample) > LONGEST_LIST:
            raise Uncompilable(f"`in` looks in something other than a list of up to {LONGEST_LIST} items")
        items = list(map(Value, items.sample))
    tests = [source.text(compare(source, operator.eq, value, item)) for item in items]
    return source.new("b", " | ".join(tests) or "False")


def select(source: Source, test: Value, yes: Value, no: Value) -> Value:
    """`yes if test else no`, for values that are worked out already."""
    sample, on = functions.select(source.probe(), SAMPLES["b"], yes.sample, no.sample), source.text(test)
    if isinstance(sample, Choice):
        codes = (source.text(code_of(source, one, partial(_code_among, sample.values))) for one in (yes, no))
        return Value(sample, source.let(f"pick({on}, {', '.join(codes)})"))
    kind = kind_of(sample)
    yes, no = (number(source, one) if one.kind == "O" else one for one in (yes, no))
    return source.new(kind, f"pick({on}, {exactly(source, yes, kind, on)}, {exactly(source, no, kind, f'(not {on})')})")


def _code_among(choices: tuple[Any, ...], value: Any) -> Any:
    codes = {(type(one), one): code for code, one in enumerate(choices)}
    if not varies(value):
        return codes[type(value), value]
    return values.as_choice(value, 0).map(lambda one: codes[type(one), one])


def code_of(source: Source, value: Value, encode: Callable[[Any], Any]) -> Value:
    return tabulated(source, lambda _, one: encode(one), value)


def place_in(source: Source, length: str, index: Value) -> str:
    """The place that `index` means in a list that is not empty. It is 0 for a declined entity."""
    if (index := number(source, index)).kind != "i":
        raise Uncompilable("its index is no int")
    at = source.text(index)
    source.decline(outside := source.let(f"({at} < -{length}) | ({at} >= {length})"))
    return source.let(f"pick({outside}, 0, pick({at} < 0, plus({at}, {length}), {at}))")


def one_of(source: Source, items: Sequence[Value], place: str) -> Value:
    if all(item.name is None for item in items):
        constants = [item.sample for item in items]
        return looked_up(source, lookups.one_of(source.probe(len(items)), constants, np.arange(len(items))), place)
    result = items[0]
    for code, item in enumerate(items[1:], 1):
        result = select(source, source.new("b", f"{place} == {code}"), item, result)
    return result


def listed(items: Any) -> list[Value]:
    """The values in a list that is written out, or in one that all entities share."""
    if isinstance(items, Value) and isinstance(items.sample, list | tuple):
        items = list(map(Value, values.members(items.sample)))
    if not isinstance(items, list) or not items:
        raise Uncompilable("it takes an item of something other than a list with items")
    return items


def item(source: Source, items: Any, index: Value) -> Value:
    """`items[index]`, for a list or a map."""
    if not isinstance(table := items.sample if isinstance(items, Value) else items, dict):
        items = listed(items)
        return one_of(source, items, place_in(source, source.constant(len(items)), index))
    if not table or (len(table) > LONGEST_LIST and not is_listable(index)):
        raise Uncompilable(f"it looks a number up in a map that is empty or has more than {LONGEST_LIST} keys")
    if table is not items:
        items = {key: Value(one) for key, one in values.members(table).items()}
    if isinstance(index.sample, Choice):
        places = {key: place for place, key in enumerate(items)}
        found = source.text(code_of(source, index, lambda one: one.map(lambda key: places.get(key, -1))))
    else:
        found = "-1"
        for place, key in enumerate(items):
            found = source.let(
                f"pick({source.text(compare(source, operator.eq, index, Value(key)))}, {place}, {found})"
            )
    source.decline(f"{found} < 0")
    return one_of(source, list(items.values()), source.let(f"pick({found} < 0, 0, {found})"))


def _comparable(source: Source, value: Value) -> Value:
    return value if value.kind == "b" else number(source, value)


def _extreme(beats: Any, source: Source, *terms: Value) -> Value:
    def better(best: Value, other: Value) -> Value:
        return select(source, compare(source, beats, other, best), other, best)

    return reduce(better, [_comparable(source, term) for term in terms])


def _clamp(source: Source, *terms: Value) -> Value:
    value, low, high = (_comparable(source, term) for term in terms)
    capped = select(source, compare(source, operator.gt, value, high), high, value)
    return select(source, compare(source, operator.lt, value, low), low, capped)


def _near(source: Source, one: Value, other: Value, tolerance: Value | None = None) -> Value:
    gap = unary(source, abs, binary(source, operator.sub, one, other))
    close = compare(source, operator.le, gap, number(source, tolerance or Value(0.001)))
    return binary(source, operator.or_, compare(source, operator.eq, one, other), close)


def _to_int(rounding: str, source: Source, value: Value) -> Value:
    if (value := number(source, value)).kind == "i":
        return value
    fits = source.let(f"abs({source.text(value)}) < {2.0**63}")
    source.decline(f"not {fits}")
    return source.new("i", f"int64(np.{rounding}(pick({fits}, {source.text(value)}, 0.0)))")


def _checked(function: str, source: Source, value: Value) -> Value:
    """A function that raises only where the C library's gives a nan or an infinity."""
    make = source.new if function == "sqrt" else source.costly
    return finite(source, make("f", f"math.{function}({real(source, value)})"))


def _hypot(source: Source, *terms: Value) -> Value:
    first, *others = (real(source, term) for term in terms)
    return source.costly("f", reduce(lambda length, other: f"math.hypot({length}, {other})", others, f"abs({first})"))


FUNCTIONS: Final[dict[str, Callable[..., Value]]] = {
    "min": partial(_extreme, operator.lt),
    "max": partial(_extreme, operator.gt),
    "abs": lambda source, value: unary(source, abs, value),
    "round": partial(_to_int, "rint"),
    "int": partial(_to_int, "trunc"),
    "floor": partial(_to_int, "floor"),
    "ceil": partial(_to_int, "ceil"),
    "float": lambda source, value: source.new("f", real(source, value)),
    "bool": truth,
    **{word: partial(_checked, word) for word in ("sqrt", "sin", "cos", "tan", "exp")},
    "ln": partial(_checked, "log"),
    "atan2": lambda source, y, x: source.costly("f", f"math.atan2({real(source, y)}, {real(source, x)})"),
    "hypot": _hypot,
    "clamp": _clamp,
    "near": _near,
}
