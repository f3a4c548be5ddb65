"""Class methods, such as `restore`, that make a new object although they read as if they changed one."""

from __future__ import annotations

from collections.abc import Callable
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
