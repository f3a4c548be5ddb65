"""For `restore` and copying, which make a new object, perhaps of the user's own subclass."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

from fsm_actors.errors import warn

F = TypeVar("F")


def constructor(method: F) -> F:
    """Goes above `@classmethod`. A call on an instance still returns the new object, and gives a warning."""
    return cast(F, _Constructor(method))


class _Constructor:
    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        bound = self.method.__get__(None, owner)

        @wraps(bound)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if instance is not None:
                cls, name = owner.__name__, bound.__name__
                warn(f"{name}() returns a new {cls} and leaves this one as it is; use the result of {cls}.{name}(...)")
            return bound(*arguments, **keywords)

        return call


def copy_attributes(original: object, twin: object, base: type, memo: dict[int, Any]) -> None:
    """Gives `twin` deep copies of the attributes that a subclass of `base` has added."""
    inherited = {name for cls in base.__mro__ for name in vars(cls).get("__slots__", ())}
    attributes, slots = cast(Any, object.__getstate__(original))
    for name, value in {**(attributes or {}), **slots}.items():
        if name in inherited:
            continue
        known = len(memo)
        try:
            value = deepcopy(value, memo)
        except TypeError as error:  # as for a lock or an open file
            for half_made in list(memo)[known:]:
                del memo[half_made]
            warn(f"the copy of a {type(original).__name__} shares {name!r} with the original: {error}")
        object.__setattr__(twin, name, value)
