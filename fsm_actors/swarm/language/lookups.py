"""Indexing and `in`: looking up each entity's value in a list, a map or an array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from functools import partial
from typing import Any, Final

import numpy as np

from fsm_actors.swarm.language.arithmetic import compare, plainly
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import (
    HIGHEST,
    LOWEST,
    UNKNOWN,
    Choice,
    Lookup,
    Unfit,
    is_unknown,
    kind_of,
    members,
    merged,
    number,
    part_of,
    shared,
    value_of,
    varies,
)

_FEW: Final = 32  # comparing with so many items in turn is no slower than a search
_LONG: Final = 1000  # converting so many items takes about as long as the rest of a statement
ONE_INDEX: Final = (
    "a swarm can only index a table of one dimension by a field; "
    "flatten the table, as with table.ravel(), and write table[row * width + column]"
)


def is_long(items: Any, size: int) -> bool:
    """Whether it is faster to fetch an item for each of `size` entities than to convert the whole container.

    The user may change a container at any time, so a converted one cannot be kept. With no entities, all of it is
    converted so that its types are checked.
    """
    return isinstance(items, list | tuple | set | frozenset | dict) and size > 0 and len(items) > max(size, _LONG)


def members_for(items: Any, keys: Any, size: int) -> Any:
    """Like `members`, but of a long map or set it keeps only the entries that `keys` ask for."""
    if is_long(items, size) and not isinstance(items, list | tuple):
        if isinstance(keys, np.ndarray):
            asked = keys.tolist()
        else:
            asked = keys.values if isinstance(keys, Choice) else [keys]
        if all(isinstance(key, int | float | str | Enum | None) for key in asked):
            items = {key: items[key] if isinstance(items, dict) else None for key in asked if key in items}
    return members(items)


class SharedItems:
    """One place in a chart that picks from a container of the user's, which may hold NumPy's numbers and arrays.

    Ints beside a float count as floats, even if no entity picks the float. So a long container is read whole when
    it is first met, and after that only in part, unless it held such a mixture.
    """

    def __init__(self) -> None:
        self._latest: tuple[Any, bool] = (None, False)  # a long container, and whether it held a mixture

    def item(self, batch: Batch, items: Any, index: Any) -> Any:
        """`items[index]`."""
        if not varies(index) and not varies(items):
            return shared(plainly(batch, operator.getitem, items.array if isinstance(items, Lookup) else items, index))
        if isinstance(items, Lookup):
            return _looked_up(batch, items.array, index)
        in_part = self._reads_part(batch, items)
        if is_unknown(items) or (is_unknown(index) and not isinstance(items, list | tuple | dict)):
            return UNKNOWN
        if isinstance(items, list | tuple):
            return _one_of_shared(batch, items, _list_index(batch, items, index), in_part)
        return item(batch, members_for(items, index, batch.size) if in_part else members(items), index)

    def picker(self, batch: Batch, items: Any) -> Callable[[Batch, Sequence[Any], Array], Any]:
        """What `random.choice(items)` uses in place of `one_of`."""
        return partial(_one_of_shared, in_part=self._reads_part(batch, items))

    def _reads_part(self, batch: Batch, items: Any) -> bool:
        if not is_long(items, batch.size):
            return False
        if (latest := self._latest)[0] is not items:
            kinds = set(map(type, members(list(items.values() if isinstance(items, dict) else items))))
            latest = self._latest = items, float in kinds and len(kinds) > 1
        return not latest[1]


def item(batch: Batch, items: Any, index: Any) -> Any:
    """`items[index]`, for a list or a map of values."""
    if not varies(index) and not varies(items):
        return plainly(batch, operator.getitem, items, index)
    if isinstance(items, dict):
        if (places := _searched(index, items)) is None:
            places = np.full(batch.size, -1)
            for place, key in enumerate(items):
                places[np.broadcast_to(compare(batch, operator.eq, index, key), batch.size)] = place
        batch.fail(places < 0, KeyError("the map has no such key"))
        return one_of(batch, list(items.values()), places)
    return one_of(batch, items, _list_index(batch, items, index))


def _list_index(batch: Batch, items: Any, index: Any) -> Any:
    if isinstance(items, Choice) and any(isinstance(row, tuple | Lookup) for row in items.values):
        raise Unfit(ONE_INDEX)
    if not isinstance(items, list | tuple) or kind_of(index := number(index)) != "i":
        raise Unfit("a swarm looks items up in a map by a field, or in a list by an int")
    batch.fail((index < -len(items)) | (index >= len(items)), IndexError("list index out of range"))
    return index


def _looked_up(batch: Batch, array: Array, index: Any) -> Any:
    if array.ndim != 1:
        raise Unfit(ONE_INDEX)
    if not len(array) or kind_of(index := number(index)) != "i":
        raise Unfit("a swarm looks items up by an int, in an array that is not empty")
    batch.fail((index < -len(array)) | (index >= len(array)), IndexError("index out of range"))
    index = index % len(array)  # `take` is faster, but would first copy all of an array that is not contiguous
    return value_of(array.take(index) if array.flags.c_contiguous else array[index], batch.size, "the array")


def _one_of_shared(batch: Batch, items: Sequence[Any], index: Array, in_part: bool) -> Any:
    if in_part:
        items, index = [items[place] for place in (index % len(items)).tolist()], np.arange(batch.size)
    return one_of(batch, members(items), index)


def one_of(batch: Batch, items: Sequence[Any], index: Any) -> Any:
    if not items:
        return False
    index = index % len(items)
    if (kinds := set(map(type, items))) in ({float}, {bool}, {int}):
        return np.array(items, np.int64 if kinds == {int} else None)[index]
    if list in kinds:
        raise Unfit(ONE_INDEX)
    if any(map(varies, items)):
        places = [(index == place).nonzero()[0] for place in range(len(items))]
        result = merged(batch.size, [(some, part_of(one, some)) for some, one in zip(places, items, strict=True)])
    else:
        result = merged(len(items), [(np.array([place]), one) for place, one in enumerate(items)])[index]
    return batch.chosen(result, items)


def _searched(value: Any, items: Collection[Any]) -> Array | None:
    """For a column of ints and many whole `items`, the place of each among those, or -1. Else None."""
    if len(items) <= _FEW or not isinstance(value, np.ndarray) or kind_of(value) != "i":
        return None
    if set(map(type, items)) != {int} or min(items) < LOWEST or max(items) > HIGHEST:
        return None
    known, first = np.unique(np.fromiter(items, np.int64), return_index=True)
    nearest = known[:-1].searchsorted(value)
    return np.where(known[nearest] == value, first[nearest], -1)


def contains(batch: Batch, value: Any, items: Any) -> Any:
    if not isinstance(items, list | tuple | set | frozenset | dict):
        if is_unknown(items) or (is_unknown(value) and isinstance(items, str)):
            return UNKNOWN
        if varies(items):
            raise Unfit("in a swarm `in` looks in a list that is written out, bound or sent")
        if varies(value):
            raise Unfit(f"in a swarm `in` looks in a list, not in {items!r:.40}")
        return plainly(batch, operator.contains, items, value)
    if (places := _searched(value, items)) is not None:
        return places >= 0
    found: Any = False
    for item in items:
        found = found | compare(batch, operator.eq, value, item)
    return found
