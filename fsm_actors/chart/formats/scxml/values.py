"""What ECMAScript's operators and common functions do, on Python values, within the limits of `language.sizes`.

`null` and `undefined` are both None. Arithmetic is done in floats, and a whole result is kept as an int.
"""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import Event, event_of
from fsm_actors.chart.language import access, names, owners, sizes
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.errors import DataError

_DECIMAL: Final = re.compile(r"[-+]?(?:(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|Infinity)")
_LISTS: Final = (list, tuple)


def tidy(value: float) -> float:
    return int(value) if abs(value) <= 2**53 and value == int(value) else value


def number(value: Any = 0) -> float:
    if isinstance(value := unwrapped(value), int | float):
        return float(value) if abs(value) <= 1.7976931348623157e308 or value != value else math.inf * (value > 0 or -1)
    spelt = "NaN" if value is None else text(value).strip()
    if re.fullmatch("0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+", spelt):
        return number(int(spelt, 0))
    return float(spelt or 0) if not spelt or _DECIMAL.fullmatch(spelt) else math.nan


def text(value: Any = "") -> str:
    if (value := unwrapped(value)) is None or isinstance(value, bool):
        return {None: "undefined", True: "true", False: "false"}[value]
    if isinstance(value, float):
        if 1e-6 <= abs(value) < 1e21:
            return f"{Decimal(repr(value)):f}".removesuffix(".0")
        return str(tidy(value)).replace("e-0", "e-").replace("inf", "Infinity").replace("nan", "NaN")
    if isinstance(value, _LISTS):
        return _join(sizes.sized(value))
    return "[object Object]" if isinstance(value, dict) else sizes.text_of(value)


def truth(value: Any = None) -> bool:
    value = unwrapped(value)
    return bool(value) and value == value if isinstance(value, int | float | str) else value is not None


def type_of(value: Any) -> str:
    kinds = ((type(None), "undefined"), (bool, "boolean"), (int | float, "number"), (str, "string"))
    value = unwrapped(value)
    return next((name for kind, name in kinds if isinstance(value, kind)), "object")


def _in_floats(function: Callable[..., float], *values: Any) -> float:
    try:
        return tidy(function(*map(number, values)))
    except (ValueError, TypeError):
        return math.nan
    except OverflowError:
        return math.inf


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _power(base: float, exponent: float) -> float:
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
    "Pow": _power,
}


def arithmetic(sign: str, left: Any, right: Any) -> Any:
    if sign == "Add" and not {type_of(left), type_of(right)}.isdisjoint(("string", "object")):
        return sizes.joined("", [text(left), text(right)])
    return _in_floats(_ARITHMETIC[sign], left, right)


def compare(sign: str, left: Any, right: Any) -> bool:
    """`Is` is `===` and `Eq` is `==`. Lists and objects are values here, so they compare by what they hold."""
    kinds = {type_of(left), type_of(right)}
    if sign in ("IsNot", "NotEq"):
        return not compare("Is" if sign == "IsNot" else "Eq", left, right)
    if sign == "In":
        return _key(right, left) in right if isinstance(right, dict) else member(right, left) is not None
    if sign == "Is" or (sign == "Eq" and (len(kinds) == 1 or "undefined" in kinds)):
        return len(kinds) == 1 and bool(left == right)
    left, right = (text(left), text(right)) if kinds <= {"string", "object"} else (number(left), number(right))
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
    if isinstance(holder, (str, *_LISTS)):
        if name == "length":
            return len(holder)
        return holder[int(name)] if re.fullmatch("[0-9]{1,9}", name) and int(name) < len(holder) else None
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


def push(place: access.Place, *items: Any) -> int:
    place.call("extend", items)
    return len(place.value)


def turns(items: Any, taken: list[int]) -> Iterator[tuple[int, Any]]:
    """The turns of a `<foreach>`. `taken` is shared with the loops around it."""
    if not isinstance(items, _LISTS):
        raise DataError(f"<foreach> takes an array, not {type_of(items)}")
    for turn in enumerate(items[: limits.LOOP_TURNS + 1]):
        taken[0] += 1
        if taken[0] > limits.LOOP_TURNS:
            raise DataError(f"a <foreach> cannot take more than {limits.LOOP_TURNS:,} turns; use a Python binding")
        yield turn


def data_of(event: Any) -> Any:
    """`_event.data`: the event's fields, or the value of `data` if that is its only one."""
    if not isinstance(event, Event):
        return event
    return event["data"] if vars(event).keys() == {"data"} else vars(event) or None


def seconds(delay: Any) -> float:
    """A delay. One with no unit is in milliseconds, as SCION and Apache Commons take it."""
    return to_seconds(delay if math.isnan(number(delay)) else number(delay) / 1000)


def is_actor(target: str) -> bool:
    """Whether the target of a <send> is the parent or an actor's name, rather than a URL or an <invoke>."""
    return bool(re.fullmatch("#_parent|#_scxml_.+|[^#:]+", target))


def processor(kind: Any) -> None:
    if kind not in ("", "scxml", "http://www.w3.org/TR/scxml/#SCXMLEventProcessor"):
        raise DataError(f"<send> of the type {text(kind)!r:.80} is not supported; use a Python binding")


def send(me: Any, name: Any, data: Any = None, delay: Any = 0, target: Any = "", key: Any = None) -> None:
    if not isinstance(name, str) or not name:
        raise DataError(f"<send> needs the name of an event, not {text(name)!r:.80}")
    plain = isinstance(data, dict) and data.keys() != {"data"} and all(isinstance(field, str) for field in data)
    event = event_of(owners.sent_event(name, me), dict(data if plain else {} if data is None else {"data": data}))
    wait, target = seconds(delay), text(target or "")
    key = None if key is None else owners.sent(text(key), me)
    if target in ("", f"#_scxml_{me.name}"):
        me.emit_after(wait, event, key=key)
    elif target == "#_internal" and not wait:
        me.emit(event)
    elif is_actor(target) and not (wait and key is not None):
        to = me.parent if target == "#_parent" else target.removeprefix("#_scxml_")
        me.send_after(wait, to, event) if wait else me.send(to, event)
    else:
        raise DataError(f"<send> cannot reach the target {target!r:.80}{' with a delay' if wait else ''}")


def cancel(me: Any, key: Any) -> None:
    me.cancel(text(key))


def session(me: Any) -> str:
    return str(me.name)


def _join(items: Any, separator: Any = None) -> str:
    mark = "," if separator is None else text(separator)
    return sizes.joined(mark, ["" if item is None else text(item) for item in sizes.sized(items)])


def _position(value: Any) -> int | None:
    return None if value is None else int(max(-1e9, min(1e9, number(value) if truth(number(value)) else 0)))


def _index_of(holder: Any, wanted: Any) -> int:
    if isinstance(holder, str):
        return holder.find(text(wanted))
    return next((index for index, item in enumerate(holder) if compare("Is", item, wanted)), -1)


def _concat(holder: Any, *more: Any) -> Any:
    sizes.weigh([holder, *more])
    if isinstance(holder, str):
        return _join([holder, *more], "")
    return [item for part in (holder, *more) for item in (part if isinstance(part, _LISTS) else [part])]


def _substring(holder: str, start: Any, end: Any = None) -> str:
    low, high = sorted(max(0, _position(at) or 0) for at in (start, len(holder) if end is None else end))
    return holder[low:high]


def _to_fixed(value: Any, digits: Any = 0) -> str:
    """A tie is rounded away from zero, not to the even digit."""
    if not abs(exact := number(value)) < 1e21:
        return text(exact)
    step = Decimal(f"1e-{max(0, min(100, _position(digits) or 0))}")
    return f"{Decimal(exact or 0).quantize(step, context=Context(prec=200, rounding=ROUND_HALF_UP)):f}"


def _stringify(value: Any) -> str:
    """JSON has no NaN or Infinity, so they become null."""
    spelt = json.dumps(sizes.sized(value), separators=(",", ":"), ensure_ascii=False)
    return str(sizes.sized(re.sub(r'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity', lambda found: found[1] or "null", spelt)))


def _leading_number(value: Any) -> float:
    found = _DECIMAL.match(text(value).strip())
    return tidy(float(found[0])) if found else math.nan


def _parse_int(value: Any, radix: Any = None) -> float:
    spelt = text(value).strip().lower()
    base = _position(radix) or (16 if spelt.lstrip("+-").startswith("0x") else 10)
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"[:base] if 2 <= base <= 36 else " "
    found = re.match(f"[-+]?{'(?:0x)?' if base == 16 else ''}[{digits}]{{1,400}}", spelt)
    return tidy(number(int(found[0], base))) if found and digits != " " else math.nan


def _rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: float(function(value)) if math.isfinite(value) else value


def _mathematics(function: Callable[..., float]) -> Callable[..., float]:
    return lambda *values: _in_floats(function, *values)


_MATH: Final[dict[str, Callable[..., float]]] = {
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "tan", "atan2", "exp", "hypot")},
    "pow": _power,
    "log": lambda value: math.log(value) if value else -math.inf,
    **{name: _rounding(getattr(math, name)) for name in ("floor", "ceil", "trunc")},
    "round": _rounding(lambda value: math.floor(value + 0.5)),
    "abs": abs,
    "sign": lambda value: math.copysign(1, value) if truth(value) else value,
    "min": lambda *values: math.nan if any(map(math.isnan, values)) else min(values, default=math.inf),
    "max": lambda *values: math.nan if any(map(math.isnan, values)) else max(values, default=-math.inf),
}
FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {
    **{f"Math.{name}": _mathematics(function) for name, function in _MATH.items()},
    "Number": lambda value=0: tidy(number(value)),
    "String": text,
    "Boolean": truth,
    "parseInt": _parse_int,
    "parseFloat": _leading_number,
    "isNaN": lambda value: math.isnan(number(value)),
    "isFinite": lambda value: math.isfinite(number(value)),
    "Array.isArray": lambda value: isinstance(value, _LISTS),
    "Object.keys": lambda value: list(dict.keys(value)),
    "JSON.stringify": _stringify,
    "typeof": type_of,
}
METHODS: Final[dict[str, Callable[..., Any]]] = {
    "concat": _concat,
    "indexOf": _index_of,
    "includes": lambda holder, wanted: _index_of(holder, wanted) >= 0,
    "join": _join,
    "slice": lambda holder, start=0, end=None: holder[_position(start) : _position(end)],
    "substring": _substring,
    "charAt": lambda holder, index=0: member(holder, _position(index) or 0) or "",
    "split": lambda holder, mark: sizes.sized(str.split(holder, text(mark)) if mark != "" else list(text(holder))),
    "startsWith": lambda holder, start: str.startswith(holder, text(start)),
    "endsWith": lambda holder, end: str.endswith(holder, text(end)),
    "toUpperCase": lambda holder: sizes.sized(str.upper(holder)),
    "toLowerCase": lambda holder: sizes.sized(str.lower(holder)),
    "trim": lambda holder: str.strip(holder),
    "toString": text,
    "toFixed": _to_fixed,
    "hasOwnProperty": lambda holder, key: compare("In", key, holder),
}


def method(name: str, holder: Any, *arguments: Any) -> Any:
    if not isinstance(holder := unwrapped(holder), (str, int, float, dict, *_LISTS)):
        raise DataError(f"cannot call {name!r} on {type_of(holder)}")
    return METHODS[name](holder, *arguments)
