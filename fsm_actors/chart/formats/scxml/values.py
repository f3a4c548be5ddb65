"""What ECMAScript's operators do, on Python values, within the limits of `language.sizes`.

`null` and `undefined` are both None. Arithmetic is done in floats, and a whole result is kept as an int.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.language import access, names, sizes
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.errors import DataError

DECIMAL: Final = re.compile(r"[-+]?(?:(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|Infinity)")
LISTS: Final = (list, tuple)
SPACE: Final = " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


def units(string: str) -> str:
    """`string` as ECMAScript counts and orders it: in UTF-16, where an emoji has two halves."""

    def halves(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return string if string.isascii() else re.sub("[\U00010000-\U0010ffff]", halves, string)


def whole(string: str) -> str:
    """The reverse of `units`."""
    return string if string.isascii() else string.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def tidy(value: float) -> float:
    return int(value) if abs(value) <= 2**53 and value == int(value) else value


def number(value: Any = 0) -> float:
    if isinstance(value := unwrapped(value), int | float):
        return float(value) if abs(value) <= 1.7976931348623157e308 or value != value else math.inf * (value > 0 or -1)
    spelt = "NaN" if value is None else text(value).strip(SPACE)
    if re.fullmatch("0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+", spelt):
        return number(int(spelt, 0))
    return float(spelt or 0) if not spelt or DECIMAL.fullmatch(spelt) else math.nan


def int32(value: Any) -> int:
    return (int(exact) + 2**31) % 2**32 - 2**31 if math.isfinite(exact := number(value)) else 0


def text(value: Any = "") -> str:
    if (value := unwrapped(value)) is None or isinstance(value, bool):
        return {None: "undefined", True: "true", False: "false"}[value]
    if isinstance(value, float):
        if 1e-6 <= abs(value) < 1e21:
            return f"{Decimal(repr(value)):f}".removesuffix(".0")
        return str(tidy(value)).replace("e-0", "e-").replace("inf", "Infinity").replace("nan", "NaN")
    if isinstance(value, LISTS):
        return join(sizes.sized(value))
    return "[object Object]" if isinstance(value, dict) else sizes.text_of(value)


def truth(value: Any = None) -> bool:
    value = unwrapped(value)
    return bool(value) and value == value if isinstance(value, int | float | str) else value is not None


def type_of(value: Any) -> str:
    kinds = ((type(None), "undefined"), (bool, "boolean"), (int | float, "number"), (str, "string"))
    value = unwrapped(value)
    return next((name for kind, name in kinds if isinstance(value, kind)), "object")


def in_floats(function: Callable[..., float], *values: Any) -> float:
    try:
        return tidy(function(*map(number, values)))
    except (ValueError, TypeError):
        return math.nan
    except OverflowError:
        return math.inf


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def power(base: float, exponent: float) -> float:
    if abs(base) == 1 and not math.isfinite(exponent):
        return math.nan
    with suppress(OverflowError):
        if base or not exponent < 0:
            return math.pow(base, exponent)
    return -math.inf if base < 0 and exponent % 2 else math.inf


_ARITHMETIC: Final[dict[str, Callable[..., float]]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": _divide,
    "Mod": math.fmod,
    "Pow": power,
    "BitAnd": lambda left, right: int32(left) & int32(right),
    "BitOr": lambda left, right: int32(left) | int32(right),
    "BitXor": lambda left, right: int32(left) ^ int32(right),
    "LShift": lambda left, right: int32(int32(left) << int32(right) % 32),
    "RShift": lambda left, right: int32(left) >> int32(right) % 32,
}


def arithmetic(sign: str, left: Any, right: Any) -> Any:
    if sign == "Add" and not {type_of(left), type_of(right)}.isdisjoint(("string", "object")):
        return whole(sizes.joined("", [text(left), text(right)]))
    return in_floats(_ARITHMETIC[sign], left, right)


def compare(sign: str, left: Any, right: Any) -> bool:
    """`Is` is `===` and `Eq` is `==`. Lists and objects are values here, so they compare by what they hold."""
    kinds = {type_of(left), type_of(right)}
    if sign in ("IsNot", "NotEq"):
        return not compare("Is" if sign == "IsNot" else "Eq", left, right)
    if sign == "In":
        return _key(right, left) in right if isinstance(right, dict) else member(right, left) is not None
    if sign == "Is" or (sign == "Eq" and (len(kinds) == 1 or "undefined" in kinds)):
        return len(kinds) == 1 and bool(left == right)
    as_text = kinds <= {"string", "object"}
    left, right = (units(text(side)) if as_text else number(side) for side in (left, right))
    return bool(getattr(operator, {"LtE": "le", "GtE": "ge"}.get(sign, sign.lower()))(left, right))


def _key(holder: dict[Any, Any], key: Any) -> Any:
    """Keys are text, but a mapping that comes from Python may have whole numbers instead."""
    name = text(key)
    return (
        int(name) if name not in holder and re.fullmatch("0|-?[1-9][0-9]{0,17}", name) and int(name) in holder else name
    )


def member(holder: Any, key: Any) -> Any:
    name = text(key)
    if holder is None:
        raise DataError(f"cannot read {name!r:.80} of undefined")
    if isinstance(holder, dict):
        return holder.get(_key(holder, name))
    if isinstance(holder, (str, *LISTS)):
        holder = units(holder) if isinstance(holder, str) else holder
        if name == "length":
            return len(holder)
        return holder[int(name)] if re.fullmatch("0|[1-9][0-9]{0,8}", name) and int(name) < len(holder) else None
    try:
        return access.attribute(holder, names.check_attribute(name))
    except (AttributeError, Refused):
        return None


def put(place: access.Place, key: Any, value: Any) -> None:
    if isinstance(place.value, dict):
        place.set_item(_key(place.value, key), value)
    elif not isinstance(place.value, list) or type(key) is not int or not 0 <= key <= len(place.value):
        raise DataError(f"cannot assign {text(key)!r:.80} of {type_of(place.value)}")
    elif key == len(place.value):
        place.call("append", value)
    else:
        place.set_item(key, value)


def turns(items: Any, taken: list[int]) -> Iterator[tuple[int, Any]]:
    """The turns of a `<foreach>`. `taken` is shared with the loops around it."""
    if not isinstance(items, LISTS):
        raise DataError(f"<foreach> takes an array, not {type_of(items)}")
    for turn in enumerate(items[: limits.LOOP_TURNS + 1]):
        taken[0] += 1
        if taken[0] > limits.LOOP_TURNS:
            raise DataError(f"a <foreach> cannot take more than {limits.LOOP_TURNS:,} turns; use a Python binding")
        yield turn


def join(items: Any, separator: Any = None) -> str:
    mark = "," if separator is None else text(separator)
    return whole(sizes.joined(mark, ["" if item is None else text(item) for item in sizes.sized(items)]))
