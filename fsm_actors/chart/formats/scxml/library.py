"""ECMAScript's common functions and methods, within the limits of `language.sizes`.

Positions in a text count UTF-16 units, so a method works on `units(text)` and puts its result together with `whole`.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.formats.imported import javascript_order
from fsm_actors.chart.formats.scxml import values
from fsm_actors.chart.formats.scxml.values import (
    DECIMAL,
    LISTS,
    SPACE,
    compare,
    number,
    text,
    tidy,
    truth,
    units,
    whole,
)
from fsm_actors.chart.language import access, sizes
from fsm_actors.errors import DataError

_DIGITS: Final = "0123456789abcdefghijklmnopqrstuvwxyz"
_LONGEST: Final = limits.VALUE_SIZE * sizes.TEXT_PER_ITEM


def _integer(value: Any, usual: int = 0) -> int:
    """An argument that counts or points. One that is left out is `usual`."""
    return usual if value is None else int(max(-1e9, min(1e9, number(value) if truth(number(value)) else 0)))


def _from_end(value: Any, length: int, usual: int = 0) -> int:
    """A position, which counts from the end if it is negative."""
    at = _integer(value, usual)
    return max(0, length + at) if at < 0 else min(at, length)


def _within(value: Any, length: int, usual: int = 0) -> int:
    return max(0, min(length, _integer(value, usual)))


def _part(value: Any) -> str:
    return units(text(value))


def _index_of(holder: Any, wanted: Any, start: Any = None) -> int:
    if isinstance(holder, str):
        return holder.find(_part(wanted), _within(start, len(holder)))
    places = range(_from_end(start, len(holder)), len(holder))
    return next((at for at in places if compare("Is", holder[at], wanted)), -1)


def _last_index_of(holder: Any, wanted: Any, start: Any = math.inf) -> int:
    if isinstance(holder, str):
        last = len(holder) if math.isnan(number(start)) else _within(start, len(holder))
        return holder.rfind(_part(wanted), 0, last + len(_part(wanted)))
    last = min(at, len(holder) - 1) if (at := _integer(start)) >= 0 else len(holder) + at
    return next((at for at in range(last, -1, -1) if compare("Is", holder[at], wanted)), -1)


def _includes(holder: Any, wanted: Any, start: Any = None) -> bool:
    if wanted != wanted and not isinstance(holder, str):  # unlike `indexOf`, it finds NaN
        return any(item != item for item in holder[_from_end(start, len(holder)) :])
    return _index_of(holder, wanted, start) >= 0


def _concat(holder: Any, *more: Any) -> Any:
    sizes.weigh([holder, *more])
    if isinstance(holder, str):
        return sizes.joined("", [holder, *map(text, more)])
    return [item for part in (holder, *more) for item in (part if isinstance(part, LISTS) else [part])]


def _slice(holder: Any, start: Any = 0, end: Any = None) -> Any:
    return holder[_integer(start) : _integer(end, len(holder))]


def _at(holder: Any, index: Any = 0) -> Any:
    return holder[at] if -len(holder) <= (at := _integer(index)) < len(holder) else None


def _char_at(holder: str, index: Any = 0) -> str:
    return holder[at] if 0 <= (at := _integer(index)) < len(holder) else ""


def _char_code_at(holder: str, index: Any = 0) -> float:
    return ord(sign) if (sign := _char_at(holder, index)) else math.nan


def _code_point_at(holder: str, index: Any = 0) -> int | None:
    return ord(whole(holder[at : at + 2])[0]) if 0 <= (at := _integer(index)) < len(holder) else None


def _substring(holder: str, start: Any = 0, end: Any = None) -> str:
    low, high = sorted((_within(start, len(holder)), _within(end, len(holder), len(holder))))
    return holder[low:high]


def _substr(holder: str, start: Any = 0, length: Any = None) -> str:
    return holder[_from_end(start, len(holder)) :][: _within(length, len(holder), len(holder))]


def _split(holder: str, mark: Any = None, most: Any = None) -> list[str]:
    pieces = [holder] if mark is None else holder.split(_part(mark)) if _part(mark) else list(holder)
    return list(map(whole, sizes.sized(pieces[: None if most is None else values.int32(most) % 2**32])))


def _replace(holder: str, old: Any, new: Any, count: int) -> str:
    template, room = re.split(r"(\$[$&`'])", _part(new)), _LONGEST

    def replacement(found: re.Match[str]) -> str:
        nonlocal room
        spans = {"$&": slice(*found.span()), "$`": slice(found.start()), "$'": slice(found.end(), None)}
        pieces = []
        for piece in template:
            pieces.append(holder[spans[piece]] if piece in spans else "$" if piece == "$$" else piece)
            if (room := room - (len(pieces[-1]) or 1)) < 0:
                raise sizes.too_large()
        return "".join(pieces)

    return re.sub(re.escape(_part(old)), replacement, holder, count=count)


def _repeat(holder: str, count: Any = 0) -> str:
    if _integer(count) < 0 or number(count) == math.inf:
        raise DataError(f"a text cannot be repeated {text(count):.40} times")
    if len(holder) * _integer(count) > _LONGEST:
        raise sizes.too_large()
    return holder * _integer(count)


def _padding(holder: str, length: Any, filler: Any) -> str:
    filler, missing = " " if filler is None else _part(filler), max(0, _integer(length) - len(holder))
    return _repeat(filler, missing // len(filler) + 1)[:missing] if filler else ""


def _flat(holder: Any, depth: Any = None) -> list[Any]:
    if (levels := _integer(depth, 1)) < 1:
        return list(holder)
    return [one for item in holder for one in (_flat(item, levels - 1) if isinstance(item, LISTS) else [item])]


def _to_fixed(value: Any, digits: Any = 0) -> str:
    """A tie is rounded away from zero, not to the even digit."""
    if not abs(exact := number(value)) < 1e21:
        return text(exact)
    step = Decimal(f"1e-{_within(digits, 100)}")
    return f"{Decimal(exact or 0).quantize(step, context=Context(prec=200, rounding=ROUND_HALF_UP)):f}"


def _to_string(value: Any, radix: Any = None) -> str:
    if (base := _integer(radix, 10)) == 10 or values.type_of(value) != "number" or not math.isfinite(value):
        return text(value)
    if not 2 <= base <= 36 or value % 1:
        raise DataError("`toString` with a radix takes a whole number, and a radix from 2 to 36")
    rest, digits = abs(int(value)), ""
    while rest or not digits:
        rest, digit = divmod(rest, base)
        digits = _DIGITS[digit] + digits
    return f"-{digits}" if value < 0 else digits


def _entries(value: Any) -> list[list[Any]]:
    if value is None:
        raise DataError("undefined has no keys")
    if not isinstance(value, dict):
        items = units(value) if isinstance(value, str) else value if isinstance(value, LISTS) else ()
        return [[str(at), item] for at, item in enumerate(sizes.sized(items))]
    return sorted(([text(key), item] for key, item in value.items()), key=lambda pair: javascript_order(pair[0]))


def _json(value: Any) -> str:
    if isinstance(value := unwrapped(value), dict):
        return f"{{{','.join(f'{_json(key)}:{_json(item)}' for key, item in _entries(value))}}}"
    if isinstance(value, LISTS):
        return f"[{','.join(map(_json, value))}]"
    if values.type_of(value) == "number":
        return text(value) if math.isfinite(number(value)) else "null"
    return re.sub("[\ud800-\udfff]", lambda half: f"\\u{ord(half[0]):x}", json.dumps(value, ensure_ascii=False))


def _parse_json(source: Any) -> Any:
    def read(spelt: str) -> float:
        return tidy(float(spelt))

    try:
        return sizes.sized(json.loads(text(source), parse_int=read, parse_float=read, parse_constant=int))
    except (ValueError, RecursionError) as error:
        raise DataError(f"JSON.parse cannot read {text(source)!r:.60}: {error}") from None


def _leading_number(value: Any) -> float:
    found = DECIMAL.match(text(value).strip(SPACE))
    return tidy(float(found[0])) if found else math.nan


def _parse_int(value: Any, radix: Any = None) -> float:
    spelt = text(value).strip(SPACE).lower()
    base = values.int32(radix) or (16 if spelt.lstrip("+-").startswith("0x") else 10)
    digits = _DIGITS[:base] if 2 <= base <= 36 else " "
    found = re.match(f"[-+]?{'(?:0x)?+' if base == 16 else ''}[{digits}]{{1,400}}", spelt)
    return tidy(number(int(found[0], base))) if found and digits != " " else math.nan


def _rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: float(function(value)) if math.isfinite(value) else value


def _logarithm(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda value: function(value) if value else -math.inf


def _mathematics(function: Callable[..., float]) -> Callable[..., float]:
    return lambda *given: values.in_floats(function, *given)


_MATH: Final[dict[str, Callable[..., float]]] = {
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{name: _logarithm(getattr(math, name)) for name in ("log", "log2", "log10")},
    **{name: _rounding(getattr(math, name)) for name in ("floor", "ceil", "trunc")},
    "exp": math.exp,
    "hypot": math.hypot,
    "pow": values.power,
    "round": _rounding(lambda value: math.floor(value) + (value % 1 >= 0.5)),
    "abs": abs,
    "sign": lambda value: math.copysign(1, value) if truth(value) else value,
    "min": lambda *given: math.nan if any(map(math.isnan, given)) else min(given, default=math.inf),
    "max": lambda *given: math.nan if any(map(math.isnan, given)) else max(given, default=-math.inf),
}
FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {
    **{f"Math.{name}": _mathematics(function) for name, function in _MATH.items()},
    "Number": lambda value=0: tidy(number(value)),
    "Number.isInteger": lambda value: values.type_of(value) == "number" and number(value).is_integer(),
    "String": text,
    "String.fromCharCode": lambda *codes: whole("".join(chr(values.int32(code) % 2**16) for code in codes)),
    "Boolean": truth,
    "parseInt": _parse_int,
    "parseFloat": _leading_number,
    "isNaN": lambda value: math.isnan(number(value)),
    "isFinite": lambda value: math.isfinite(number(value)),
    "Array.isArray": lambda value: isinstance(value, LISTS),
    "Object.keys": lambda value: [key for key, _ in _entries(value)],
    "Object.values": lambda value: [item for _, item in _entries(value)],
    "Object.entries": _entries,
    "JSON.stringify": lambda value: sizes.sized(_json(sizes.sized(value))),
    "JSON.parse": _parse_json,
    "typeof": values.type_of,
}
_OF_SEQUENCES: Final[dict[str, Callable[..., Any]]] = {
    "at": _at,
    "concat": _concat,
    "includes": _includes,
    "indexOf": _index_of,
    "lastIndexOf": _last_index_of,
    "slice": _slice,
}
_OF_TEXTS: Final[dict[str, Callable[..., Any]]] = {
    **_OF_SEQUENCES,
    "charAt": _char_at,
    "charCodeAt": _char_code_at,
    "codePointAt": _code_point_at,
    "startsWith": lambda holder, part, at=0: holder[_within(at, len(holder)) :].startswith(_part(part)),
    "endsWith": lambda holder, part, at=None: holder[: _within(at, len(holder), len(holder))].endswith(_part(part)),
    "padStart": lambda holder, length, filler=None: _padding(holder, length, filler) + holder,
    "padEnd": lambda holder, length, filler=None: holder + _padding(holder, length, filler),
    "repeat": _repeat,
    "replace": lambda holder, old, new: _replace(holder, old, new, 1),
    "replaceAll": lambda holder, old, new: _replace(holder, old, new, 0),
    "split": _split,
    "substr": _substr,
    "substring": _substring,
    "toLowerCase": lambda holder: whole(holder).lower(),
    "toUpperCase": lambda holder: whole(holder).upper(),
    "trim": lambda holder: holder.strip(SPACE),
    "trimStart": lambda holder: holder.lstrip(SPACE),
    "trimEnd": lambda holder: holder.rstrip(SPACE),
}
_OF_LISTS: Final[dict[str, Callable[..., Any]]] = {**_OF_SEQUENCES, "flat": _flat, "join": values.join}
_OF_ALL: Final[dict[str, Callable[..., Any]]] = {
    "toString": _to_string,
    "toFixed": _to_fixed,
    "hasOwnProperty": lambda holder, key: compare("In", key, holder),
}
METHODS: Final = {**_OF_TEXTS, **_OF_LISTS, **_OF_ALL}


def method(name: str, holder: Any, *arguments: Any) -> Any:
    holder = unwrapped(holder)
    if name in _OF_ALL and isinstance(holder, (str, int, float, dict, *LISTS)):
        return _OF_ALL[name](holder, *arguments)
    if name in _OF_LISTS and isinstance(holder, LISTS):
        return _OF_LISTS[name](holder, *arguments)
    if name in _OF_TEXTS and isinstance(holder, str):
        result = _OF_TEXTS[name](units(holder), *arguments)
        return sizes.sized(whole(result)) if isinstance(result, str) else result
    raise DataError(f"cannot call {name!r} on {values.type_of(holder)}")


def _push(place: access.Place, *items: Any) -> int:
    place.call("extend", items)
    return len(place.value)


def _splice(place: access.Place, start: Any, count: Any = math.inf, *items: Any) -> list[Any]:
    held, length = place.changing(), len(place.value)
    first = _from_end(start, length)
    last = first + _within(count, length - first)
    removed = list(held[first:last])
    _push(place, *items)  # which weighs and copies them
    held[first:] = held[length:] + held[last:length]
    return removed


def _unshift(place: access.Place, *items: Any) -> int:
    _splice(place, 0, 0, *items)
    return len(place.value)


def _sort(place: access.Place) -> Any:
    place.changing().sort(key=lambda item: (item is None, _part(item)))
    return place.value


CHANGING: Final[dict[str, Callable[..., Any]]] = {
    "push": _push,
    "pop": lambda place: place.call("pop") if place.value else None,
    "shift": lambda place: place.call("pop", 0) if place.value else None,
    "unshift": _unshift,
    "splice": _splice,
    "reverse": lambda place: place.call("reverse") or place.value,
    "sort": _sort,
}


def change(name: str, place: access.Place, *arguments: Any) -> Any:
    if not isinstance(place.value, list) and name != "push":  # which also fills a deque that Python has provided
        raise DataError(f"cannot call {name!r} on {values.type_of(place.value)}")
    return CHANGING[name](place, *arguments)
