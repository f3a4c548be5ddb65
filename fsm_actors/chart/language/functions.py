"""The built-in functions of expressions, and what each may be given.

A built-in is either a method of `me`, or a plain function here. None takes a function as an argument.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.language.permissions import is_actor
from fsm_actors.chart.language.sizes import items_of, sized, text_of, too_large
from fsm_actors.errors import DataError
from fsm_actors.space.members import as_ref

MANY: Final = 1000


class Builtin(NamedTuple):
    """`gives` is a kind of `source.Source`. `keywords` is None if any is welcome."""

    least: int
    most: int
    gives: str = "any"
    function: Callable[..., Any] | None = None
    keywords: tuple[str, ...] | None = ()


def clamp(value: Any, low: Any, high: Any) -> Any:
    return low if value < low else high if value > high else value


def near(one: Any, other: Any, tolerance: Any = 0.001) -> bool:
    return one is not None and other is not None and bool(one == other or abs(one - other) <= tolerance)


def valid(value: Any) -> bool:
    value = as_ref(value)
    return value is not None and (not is_actor(value) or bool(value.alive))


def _tags(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str) else items_of(given)


def _hits(tags: Any, wanted: Any) -> list[bool]:
    held = tags if isinstance(tags, (set, frozenset, dict)) else set(_tags(tags))
    return [tag in held for tag in _tags(wanted)]


def all_of(tags: Any, wanted: Any) -> bool:
    return all(_hits(tags, wanted))


def any_of(tags: Any, wanted: Any) -> bool:
    return any(_hits(tags, wanted))


def none_of(tags: Any, wanted: Any) -> bool:
    return not any(_hits(tags, wanted))


def least(items: Any, **default: Any) -> Any:
    return min(items_of(items), **default)


def greatest(items: Any, **default: Any) -> Any:
    return max(items_of(items), **default)


def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None and abs(ndigits) > 400:  # Python would work out 10 ** ndigits
        raise DataError("`round` takes at most 400 digits")
    return round(number, ndigits)


def whole(value: Any = 0) -> Any:
    if isinstance(value, str) and len(value) > limits.INTEGER_BITS:
        raise DataError(f"the text {value[:20]!r}... is too long for a number")
    return sized(int(value))


def total(items: Any, start: Any = 0) -> Any:
    result = 0
    for item in (start, *items_of(items)):  # not `sum`, whose rounding differs between versions of Python
        result += item
    return result


def in_order(items: Any, reverse: Any = False) -> Any:
    return sorted(items_of(sized(items)), reverse=bool(reverse))


def list_of(items: Any = ()) -> Any:
    return sized(items_of(items))


def set_of(items: Any = ()) -> Any:
    return set(list_of(items))


def any_true(items: Any) -> bool:
    return any(items_of(items))


def all_true(items: Any) -> bool:
    return all(items_of(items))


def choice(random: Any, items: Any) -> Any:
    return random.choice(items if type(items) is list else items_of(items))


def choices(random: Any, items: Any, weights: Any = None, *, k: Any = 1) -> Any:
    if k > limits.VALUE_SIZE:
        raise too_large()
    return sized(random.choices(items_of(items), None if weights is None else items_of(weights), k=k))


def sample(random: Any, items: Any, k: Any) -> Any:
    return random.sample(items_of(items), k)


def shuffle(random: Any, items: Any) -> None:
    if not isinstance(items, list):
        raise DataError(f"`random.shuffle` takes a list, not {type(items).__name__}")
    random.shuffle(items)


def ln(value: Any) -> float:
    if value <= 0:
        raise DataError("`ln` needs a number above 0")
    return math.log(value)


def log_text(*values: Any) -> str:
    return str(sized(" ".join(map(text_of, sized(values)))))


FUNCTIONS: Final = {
    "min": Builtin(1, MANY, "any", least, ("default",)),
    "max": Builtin(1, MANY, "any", greatest, ("default",)),
    "abs": Builtin(1, 1, "number", abs),
    "len": Builtin(1, 1, "small", len),
    "round": Builtin(1, 2, "number", rounded, ("ndigits",)),
    "int": Builtin(0, 1, "small", whole),
    "float": Builtin(0, 1, "float", float),
    "bool": Builtin(0, 1, "small", bool),
    "str": Builtin(0, 1, "text", text_of),
    "list": Builtin(0, 1, "any", list_of),
    "sum": Builtin(1, 2, "number", total),
    "sorted": Builtin(1, 1, "any", in_order, ("reverse",)),
    "any": Builtin(1, 1, "small", any_true),
    "all": Builtin(1, 1, "small", all_true),
    **{name: Builtin(1, 1, "float", getattr(math, name)) for name in ("sqrt", "sin", "cos", "tan", "exp")},
    "ln": Builtin(1, 1, "float", ln),
    "atan2": Builtin(2, 2, "float", math.atan2),
    "hypot": Builtin(1, MANY, "float", math.hypot),
    "floor": Builtin(1, 1, "number", math.floor),
    "ceil": Builtin(1, 1, "number", math.ceil),
    "clamp": Builtin(3, 3, "any", clamp),
    "near": Builtin(2, 3, "small", near, ("tolerance",)),
    "valid": Builtin(1, 1, "small", valid),
    "all_of": Builtin(2, 2, "small", all_of),
    "any_of": Builtin(2, 2, "small", any_of),
    "none_of": Builtin(2, 2, "small", none_of),
}
ACTIONS: Final = {
    "is_in": Builtin(1, 1, "small"),
    "age": Builtin(1, 1, "float"),
    "emit": Builtin(1, 1, keywords=None),
    "publish": Builtin(1, 1, keywords=None),
    "send": Builtin(2, 2, keywords=None),
    "send_after": Builtin(3, 3, keywords=None),
    "goto": Builtin(1, 1, keywords=("reenter", "args")),
    "push": Builtin(1, 1, keywords=("args",)),
    "pop": Builtin(0, 1, keywords=None),
    "set": Builtin(0, 0, keywords=None),
    "unset": Builtin(0, MANY),
    "stop": Builtin(0, 0),
    "watch": Builtin(1, 1),
    "log": Builtin(1, MANY, keywords=None),
    "nearby": Builtin(0, 3, keywords=("radius", "chart", "state")),
    "nearest": Builtin(0, 3, keywords=("radius", "chart", "state")),
    "neighbour": Builtin(0, 1, keywords=("ref",)),
    "move_to_free": Builtin(0, 1, "small", keywords=("radius",)),
    "send_nearby": Builtin(2, 2, keywords=None),
    "clone": Builtin(0, 0, keywords=None),
}
"""The methods of `me`."""

SPATIAL: Final = ("nearby", "nearest", "neighbour", "move_to_free", "send_nearby", "cell")
"""The built-ins that need a space."""
PARAMETERS: Final = {word: ACTIONS[word].keywords or () for word in ("nearby", "nearest", "neighbour", "move_to_free")}

RANDOM: Final = {
    "random": Builtin(0, 0, "float"),
    "uniform": Builtin(2, 2, "float"),
    "randint": Builtin(2, 2, "number"),
    "randrange": Builtin(1, 3, "number"),
    "triangular": Builtin(0, 3, "number"),
    "gauss": Builtin(0, 2, "float"),
    "normalvariate": Builtin(0, 2, "float"),
    "expovariate": Builtin(1, 1, "float"),
    "paretovariate": Builtin(1, 1, "float"),
    **dict.fromkeys(("lognormvariate", "weibullvariate", "gammavariate", "betavariate"), Builtin(2, 2, "float")),
    "poissonvariate": Builtin(1, 1, "number"),
    "binomialvariate": Builtin(0, 2, "number"),
    "choice": Builtin(1, 1, "any", choice),
    "choices": Builtin(1, 2, "any", choices, ("weights", "k")),
    "sample": Builtin(1, 2, "any", sample, ("k",)),
    "shuffle": Builtin(1, 1, "any", shuffle),
}
LOG_LEVELS: Final = ("debug", "info", "warning", "error")
CONSTANTS: Final = {"true": True, "false": False, "null": None, "pi": math.pi, "inf": math.inf}
CLOCKS: Final = ("now", "time_in_state")
ME_VALUES: Final = (*CLOCKS, "datetime", "mode", "meta", "sender", "ref", "parent", "children", "shared")
NAMES: Final = (*FUNCTIONS, *ACTIONS, *CONSTANTS, *CLOCKS, "random", "cell")
