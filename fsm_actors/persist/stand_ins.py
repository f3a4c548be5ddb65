"""Errors that stand in for saved ones, whose own class may be unknown or may want other arguments."""

from __future__ import annotations

from typing import Any


def stand_in(name: str, bases: tuple[type, ...], text: str, arguments: tuple[Any, ...]) -> BaseException:
    """An error of a new class, made without running any `__init__`. Raises `TypeError` if the `bases` do not mix.

    No module has that class, so a copy or a pickle of the error calls this again, and then restores the attributes.
    """
    methods: dict[str, Any] = {
        "__str__": lambda _: text,
        "__reduce__": lambda error: (stand_in, (name, bases, text, error.args), vars(error)),
        "__setstate__": lambda error, attributes: error.__dict__.update(attributes),
    }
    cls: Any = type(name, bases, methods)
    error: BaseException = cls.__new__(cls, *arguments)
    error.args = arguments
    return error
