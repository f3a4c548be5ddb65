"""Copying data by its structure. Unlike `copy.deepcopy`, it shares whatever is known by its identity."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Final, Self

CONTAINERS: Final = (list, dict, set, deque, bytearray)

Attributes = Callable[[Any], Iterable[str] | None]
"""For an object that is to be copied, the attributes to copy in turn; None for one that is to be shared."""


class Shared:
    """A base class for the parts of a chart, which a deep copy of an entity or of its data shares."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


def copied(value: Any, attributes: Attributes = lambda value: None, twins: dict[int, Any] | None = None) -> Any:
    """A copy of containers, and of the objects that `attributes` picks. Shared references stay shared."""
    twins = {} if twins is None else twins
    if id(value) in twins:
        return twins[id(value)]
    if type(value) is tuple:
        return tuple(copied(item, attributes, twins) for item in value)
    names = attributes(value)
    if names is None and not isinstance(value, CONTAINERS):
        return value
    twin = twins[id(value)] = copy.copy(value)
    if names is not None:
        for name in names:
            if hasattr(value, name):
                object.__setattr__(twin, name, copied(getattr(value, name), attributes, twins))
    elif isinstance(value, dict):
        for key, item in value.items():
            twin[key] = copied(item, attributes, twins)
    elif isinstance(value, list | deque):
        twin.clear()
        twin.extend(copied(item, attributes, twins) for item in value)
    return twin
