"""Run-time helpers that keep values small, and the same in every process.

Three rules bound what a chart can hold:

1. An operation that can multiply a size (`*`, `**`, `<<`, `join`) is refused before it is done, and one that
   can only add sizes (`+`, `|`) just after.
2. A container is copied when it is stored or sent, so no two places share one and none holds itself.
3. Whatever goes into a container is weighed first (see `access.Place`).

What is sent is counted as well (see `engine.run.size_limits`).

A set is walked in sorted order, since its own order depends on the hash seed.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from numbers import Real
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.events import Event
from fsm_actors.errors import DataError
from fsm_actors.space.members import Neighbour, NeighbourData, as_ref

NUMBERS: Final = frozenset({int, float, bool})
ATOMS: Final = frozenset({float, bool, str, type(None)})
"""Types that can be stored without a check: text was measured when it was made."""

CONTAINERS: Final = (list, tuple, set, frozenset, dict, deque)
TEXT_PER_ITEM: Final = 10
LARGE: Final = 1000  # items that can be stored without a look at the rest of the data
SHORT_TEXT: Final = 100  # characters that can be sent without being counted
SCALARS: Final = NUMBERS | ATOMS
COPIED: Final = frozenset({list, tuple, set, dict, deque, Counter, OrderedDict, defaultdict})
_SEQUENCES: Final = (str, bytes, bytearray, list, tuple, deque)


def too_large() -> DataError:
    most = f"{limits.VALUE_SIZE:,} items or {limits.VALUE_SIZE * TEXT_PER_ITEM:,} characters"
    return DataError(f"an expression cannot make a value of more than {most}; drop old items, or use a Python binding")


def _too_many_bits() -> DataError:
    return DataError(f"an expression cannot make a whole number of more than {limits.INTEGER_BITS:,} bits; use a float")


def weigh(value: Any, room: int = limits.VALUE_SIZE, depth: int = 0) -> int:
    """The items in `value`, itself included. Raises `DataError` as soon as there is no `room` for them."""
    weight = 1
    if isinstance(value, int):
        if value.bit_length() > limits.INTEGER_BITS:
            raise _too_many_bits()
    elif isinstance(value, (str, bytes, bytearray)):
        weight += len(value) // TEXT_PER_ITEM
    elif isinstance(value, Event):
        return weigh(vars(value), room, depth)
    elif isinstance(value, CONTAINERS):
        if depth >= limits.NESTING:
            raise DataError(f"an expression cannot nest a value more than {limits.NESTING} deep; flatten it")
        if len(value) > room:
            raise too_large()
        for items in (value, value.values()) if isinstance(value, dict) else (value,):
            for item in items:
                weight += 1 if type(item) is float else weigh(item, room - weight, depth + 1)
    if weight > room + 1:
        raise too_large()
    return weight


def total_weight(values: Iterable[Any], most: int) -> int:
    """The items in all of `values`, counted until they pass `most`. What is held twice counts once."""
    weight, seen, waiting = 0, set(), list(values)
    while waiting and weight <= most:
        value = waiting.pop()
        if id(value) in seen:
            continue
        if isinstance(value, Event):
            waiting += value.type, *vars(value).values()
        elif isinstance(value, CONTAINERS):
            seen.add(id(value))
            for items in (value, value.values()) if isinstance(value, dict) else (value,):
                weight += len(items)
                if not NUMBERS.issuperset(map(type, items)):
                    waiting += items
        elif isinstance(value, (str, bytes, bytearray)) and len(value) >= TEXT_PER_ITEM:
            seen.add(id(value))
            weight += len(value) // TEXT_PER_ITEM
    return weight


def sized(value: Any) -> Any:
    weigh(value)
    return value


def kept(value: Any) -> Any:
    """Checks the size of `value`, and copies it to be stored or sent."""
    if type(value) is int and value.bit_length() <= limits.INTEGER_BITS:
        return value
    weigh(value)
    return copied(value)


def copied(value: Any, objects: list[Any] | None = None) -> Any:
    """A deep copy of the plain containers in a weighed value. Other objects are shared, and added to `objects`."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([item if type(item) in SCALARS else copied(item, objects) for item in value])
    if kind is deque:
        return deque([copied(item, objects) for item in value], value.maxlen)
    if kind is NeighbourData:
        raise DataError("the whole data of a neighbour cannot be kept or sent; name one field")
    if kind not in COPIED:
        value = as_ref(value)
        if objects is not None and kind not in SCALARS:
            objects.append(value)
        return value
    if objects is not None and not SCALARS.issuperset(map(type, value)):  # keys and members
        objects += objects_in(list(value))
    if kind is set:
        return set(map(as_ref, value))
    twin = value.copy()
    if Neighbour in map(type, value):
        twin.clear()
        for key, item in value.items():
            twin[as_ref(key)] = item
    for key, item in value.items():
        if type(item) not in SCALARS:
            twin[key] = copied(item, objects)
    return twin


def objects_in(value: Any) -> list[Any]:
    """What `copied` would share."""
    objects, waiting, seen = [], [value], set()
    while waiting:
        if type(value := waiting.pop()) not in COPIED:
            if type(value) not in SCALARS:
                objects.append(value)
        elif id(value) not in seen:
            seen.add(id(value))
            for items in (value, value.values()) if isinstance(value, dict) else (value,):
                if not SCALARS.issuperset(map(type, items)):
                    waiting += items
    return objects


def tallied(value: Any, tally: list[int]) -> Any:
    """Adds the size of `value` to the total of a long expression, whose values may all be alive at once."""
    if isinstance(value, (*CONTAINERS, str)):
        tally[0] += min(len(value) // (TEXT_PER_ITEM if isinstance(value, str) else 1), limits.VALUE_SIZE)
        if tally[0] > limits.DATA_SIZE:
            raise DataError(f"an expression cannot make more than {limits.DATA_SIZE:,} items in all; make fewer")
    return value


def event_name(event: Any) -> Any:
    """Limits the length of a computed event name, since matching it costs its length times its dots."""
    if isinstance(event, str) and len(event) > limits.EXPRESSION_LENGTH:
        raise DataError(
            f"the name of an event has at most {limits.EXPRESSION_LENGTH:,} characters; send text in a field"
        )
    return event


def multiply(left: Any, right: Any) -> Any:
    if type(left) is int and type(right) is int:
        if left.bit_length() + right.bit_length() > limits.INTEGER_BITS + 1:
            raise _too_many_bits()
        return left * right
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, _SEQUENCES) and hasattr(times, "__index__"):
            weight = weigh(sequence) - 1 if isinstance(sequence, CONTAINERS) else len(sequence) / TEXT_PER_ITEM
            if weight and times.__index__() > limits.VALUE_SIZE / weight:
                raise too_large()
    return sized(left * right)


def power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:  # noqa: SIM102
        if (base.bit_length() - 1) * exponent > limits.INTEGER_BITS:
            raise _too_many_bits()
    result = base**exponent
    if isinstance(result, complex):
        raise DataError(f"{base!r} ** {exponent!r} is no real number; take abs() of the base first")
    return sized(result)


def shift(number: Any, places: Any) -> Any:
    if number and places > limits.INTEGER_BITS:
        raise _too_many_bits()
    return sized(number << places)


def dividend(value: Any) -> Any:
    """The left side of `%`, which on text would be a format of any width."""
    if isinstance(value, (str, bytes, bytearray)):
        raise DataError("`%` does not format text in an expression; use an f-string")
    return value


def items_of(value: Any) -> list[Any]:
    """What a container or a text holds, in an order that is the same in every process."""
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=rank)
    if isinstance(value, (*CONTAINERS, str)):
        return list(value)
    raise DataError(f"expected a list, set, map or text, not {type(value).__name__}")


def rank(item: Any) -> tuple[int, Any]:
    """Orders the members of a set, whatever their types."""
    if isinstance(item, str):
        return 2, item
    if isinstance(item, (int, float, Real)):
        return (0, item) if item == item else (1, 0)
    if isinstance(item, (tuple, frozenset)):
        return 3, [rank(member) for member in items_of(item)]
    name = getattr(as_ref(item), "name", None)  # an actor, or a member of an enum
    return 4, name if isinstance(name, str) else repr(item)


def text_of(value: Any = "") -> str:
    """`str`, with sets in order."""
    if isinstance(value, (*CONTAINERS, Event)):
        value = spelling(sized(value))
    return str(sized(str(value)))


def spelling(value: Any) -> str:
    """`repr`, with sets in order."""
    kind = type(value)
    if kind is Event:
        fields = "".join(f", {name}={spelling(item)}" for name, item in vars(value).items())
        return f"Event({value.type!r}{fields})"
    if kind is dict:
        return "{" + ", ".join(f"{spelling(key)}: {spelling(item)}" for key, item in value.items()) + "}"
    if kind not in CONTAINERS or not value:
        return repr(value)
    inside = ", ".join(map(spelling, items_of(value)))
    if kind is tuple:
        return f"({inside},)" if len(value) == 1 else f"({inside})"
    return f"[{inside}]" if kind in (list, deque) else f"{{{inside}}}"


def formatted(value: Any, conversion: str, layout: str) -> str:
    """One `{value!conversion:layout}` of an f-string. The layout was checked at load."""
    if conversion in ("r", "a"):
        value = spelling(sized(value))
    elif conversion or not layout or isinstance(value, CONTAINERS):
        value = text_of(value)
    return str(sized(format(value, layout)))


def joined(separator: str, pieces: Iterable[Any]) -> str:
    texts = items_of(pieces)
    length = sum(len(text) for text in texts if isinstance(text, str)) + len(separator) * (len(texts) - 1)
    if length > limits.VALUE_SIZE * TEXT_PER_ITEM:
        raise too_large()
    return separator.join(texts)
