"""Writes random draws. Each takes the numbers that its form in `swarm.language` takes, in the same order.

An entity's counter is a local like its fields, so a declined entity has drawn nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import tau
from typing import Any, Final

from fsm_actors.engine import discrete
from fsm_actors.engine.randomness import ROUNDING
from fsm_actors.swarm.language.distributions import LARGEST_AGREED_SHAPE
from fsm_actors.swarm.native.operations import LONGEST_LIST, binary, finite, listed, number, one_of, real
from fsm_actors.swarm.native.source import ZEROS, Source, Uncompilable, Value

_ZERO: Final = Value(0.0)
_ONE: Final = Value(1.0)


def _counter(source: Source) -> tuple[str, str, str]:
    """The item that holds the entity's counter, and the names of its first and its present value."""
    if "counter" not in source.known:
        item = f"{source.array(source.batch.crowd.stream, lambda crowd, _: crowd.stream)}[row]"
        source.known["counter"] = item, source.let(item, source.loads)
    item, first = source.known["counter"]
    return item, first, source.stores.get(item, (first, first))[1]


def _random(source: Source) -> Value:
    item, first, counter = _counter(source)
    following = source.let(f"advanced({counter})")
    source.stores[item] = first, source.changed(counter, following)
    return source.new("f", f"float64(bits({following})) * {2.0**-53}")


def _unit(source: Source) -> str:
    return source.text(_random(source))


def _repeated(source: Source, kind: str, function: str, valid: str, *arguments: str) -> Value:
    """A draw of `primitives` that takes as many numbers as it needs. It is called only if its arguments are `valid`."""
    item, first, counter = _counter(source)
    source.decline(f"not {(valid := source.let(valid))}")
    call = f"{function}({', '.join([counter, *arguments])})"
    pair = source.let(f"{call} if {source.reached(valid)} else ({counter}, {ZEROS[kind]})")
    source.stores[item] = first, source.let(f"{pair}[0]")
    return source.new(kind, f"{pair}[1]")


def _uniform(source: Source, a: Value, b: Value) -> Value:
    width = real(source, binary(source, operator.sub, b, a))
    return source.new("f", f"{real(source, a)} + {width} * {_unit(source)}")


def _expovariate(source: Source, lambd: Value = _ONE) -> Value:
    return binary(source, operator.truediv, source.costly("f", f"-math.log(1.0 - {_unit(source)})"), lambd)


def _gauss(source: Source, mu: Value = _ZERO, sigma: Value = _ONE) -> Value:
    angle, length = f"math.cos({tau} * {_unit(source)})", f"math.sqrt(-2.0 * math.log(1.0 - {_unit(source)}))"
    return source.costly("f", f"{real(source, mu)} + {real(source, sigma)} * {angle} * {length}")


def _below(source: Source, limit: str) -> Value:
    return _repeated(source, "i", "below", f"({limit} > 0) & ({limit} < {2**53})", limit)


def _randrange(source: Source, start: Value, stop: Value | None = None) -> Value:
    start, stop = (number(source, one) for one in ((Value(0), start) if stop is None else (start, stop)))
    if start.kind + stop.kind != "ii":
        raise Uncompilable("it draws an int between floats")
    drawn = _below(source, source.text(binary(source, operator.sub, stop, start)))
    return source.new("i", f"plus({source.text(start)}, {drawn.name})")


def _randint(source: Source, a: Value, b: Value) -> Value:
    return _randrange(source, a, binary(source, operator.add, b, Value(1)))


def _choice(source: Source, items: Any) -> Value:
    items = listed(items)
    return one_of(source, items, source.text(_below(source, source.constant(len(items)))))


def _choices(source: Source, population: Any, weights: Any = None) -> list[Value]:
    items = listed(population)
    if weights is None:
        return [one_of(source, items, source.let(f"int64({_unit(source)} * {source.constant(float(len(items)))})"))]
    if len(weights := listed(weights)) != len(items) or len(items) > LONGEST_LIST:
        raise Uncompilable(f"it has more than {LONGEST_LIST} weights, or not one for each item")
    shares = [real(source, weight) for weight in weights]
    sums = shares[:1]
    for share in shares[1:]:
        sums.append(source.let(f"{sums[-1]} + {share}"))
    total = sums.pop()
    source.decline(" | ".join([f"(not {total} > 0)", f"({total} == inf)", *(f"({one} < 0)" for one in shares)]))
    point = source.let(f"{_unit(source)} * {total}")
    return [one_of(source, items, source.let(" + ".join(["0", *(f"int64({one} <= {point})" for one in sums)])))]


def _normalvariate(source: Source, mu: Value = _ZERO, sigma: Value = _ONE) -> Value:
    drawn = _repeated(source, "f", "standard_normal", "True")
    return source.new("f", f"{real(source, mu)} + {drawn.name} * {real(source, sigma)}")


def _lognormvariate(source: Source, mu: Value, sigma: Value) -> Value:
    return finite(source, source.costly("f", f"math.exp({_normalvariate(source, mu, sigma).name})"))


def _weibullvariate(source: Source, alpha: Value, beta: Value) -> Value:
    scale, shape = real(source, alpha), real(source, beta)
    source.decline(f"not (({scale} >= 0) & ({shape} > 0))")
    return finite(source, source.costly("f", f"{scale} * math.pow(-math.log(1.0 - {_unit(source)}), 1.0 / {shape})"))


def _triangular(source: Source, low: Value = _ZERO, high: Value = _ONE, mode: Value | None = None) -> Value:
    a, b = real(source, low), real(source, high)
    width, u = source.let(f"{b} - {a}"), _unit(source)
    peak = source.let("0.5" if mode is None else f"pick({width} == 0, 0.5, ({real(source, mode)} - {a}) / {width})")
    source.decline(f"not ((abs({width}) < inf) & ({peak} >= {-ROUNDING}) & ({peak} <= {1 + ROUNDING}))")
    above, under = (
        f"{b} - {width} * math.sqrt((1.0 - {u}) * (1.0 - {peak}))",
        f"{a} + {width} * math.sqrt({u} * {peak})",
    )
    return source.new("f", f"pick({u} > {peak}, {above}, {under})")


def _gamma(source: Source, shape: str, also: str) -> Value:
    return _repeated(source, "f", "gamma", f"({shape} > 0) & ({shape} <= {LARGEST_AGREED_SHAPE}) & ({also})", shape)


def _gammavariate(source: Source, alpha: Value, beta: Value) -> Value:
    scale = real(source, beta)
    return source.new("f", f"{_gamma(source, real(source, alpha), f'{scale} > 0').name} * {scale}")


def _betavariate(source: Source, alpha: Value, beta: Value) -> Value:
    share = _gamma(source, real(source, alpha), "True").name
    return source.new("f", f"{share} / ({share} + {_gamma(source, real(source, beta), f'{share} > 0').name})")


def _poissonvariate(source: Source, lambd: Value) -> Value:
    mean = real(source, lambd)
    return _repeated(source, "i", "poisson", f"({mean} >= 0) & ({mean} <= {discrete.MOST})", mean)


DRAWS: Final[dict[str, Callable[..., Any]]] = {
    draw.__name__.removeprefix("_"): draw
    for draw in (
        *(_random, _uniform, _expovariate, _gauss, _randrange, _randint, _choice, _choices, _normalvariate),
        *(_lognormvariate, _weibullvariate, _triangular, _gammavariate, _betavariate, _poissonvariate),
    )
}
