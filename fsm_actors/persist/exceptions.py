"""What is saved of an exception, and what stands in for it when it is read again.

An exception is saved whatever it holds, because it is the news of a failure. So an attribute with no saved form is left
out and noted, and reading it later raises an error.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Final, NoReturn

from fsm_actors.errors import SnapshotError

_OF_OS_ERROR: Final = ("errno", "strerror", "filename", "filename2")


def public_attributes(error: BaseException) -> dict[str, Any]:
    """Includes constants and properties, since the reader may not know the class. One that raises cannot be saved."""
    found = {name: value for name, value in vars(error).items() if is_public(name)}
    names = [name for cls in type(error).__mro__ if cls.__module__ != "builtins" for name in vars(cls)]
    if isinstance(error, OSError):
        names += [name for name in _OF_OS_ERROR if getattr(error, name, None) is not None]
    for name in filter(is_public, dict.fromkeys(names)):
        try:
            if not callable(value := getattr(error, name)):
                found[name] = value
        except AttributeError:
            pass
        except Exception:
            found[name] = object()
    return found


def is_public(name: str) -> bool:
    return name[:1] != "_" and not hasattr(BaseException, name)


def validation_details(error: Any) -> list[dict[str, Any]] | None:
    """What rebuilds pydantic's `ValidationError`, for which nothing can stand in, since it has no subclasses."""
    if type(error) is not getattr(sys.modules.get("pydantic_core"), "ValidationError", None):
        return None
    return list(error.errors(include_url=False, include_input="input_value=" in str(error)))  # a model may hide it


def validation_error(title: str, details: list[dict[str, Any]], hide_input: bool) -> BaseException | None:
    """None if this program has not imported pydantic."""
    if (core := sys.modules.get("pydantic_core")) is None:
        return None

    def line(detail: dict[str, Any]) -> dict[str, Any]:
        given = {"loc": (), "input": None} | {key: value for key, value in detail.items() if key != "msg"}
        with suppress(Exception):  # unless its type is the user's own, or its context was lost
            if core.ValidationError.from_exception_data(title, [given]).errors()[0]["msg"] == detail["msg"]:
                return given
        return given | {"type": core.PydanticCustomError(detail["type"], detail["msg"])}

    error: BaseException = core.ValidationError.from_exception_data(
        title, list(map(line, details)), "python", hide_input
    )
    return error


def stand_in(
    name: str, bases: tuple[type, ...], text: str, arguments: tuple[Any, ...], kept: Iterable[str], lost: Iterable[str]
) -> BaseException:
    """Stands in for a saved error whose class is unknown or wants other arguments. It runs no `__init__`.

    The caller fills in the attributes that were `kept`, and those hide any properties of the `bases`.

    Raises `TypeError` if the `bases` do not mix. No module has that class, so a copy or a pickle of the error calls
    this again, and then restores the attributes.
    """
    members: dict[str, Any] = {
        **dict.fromkeys(kept),
        **{attribute: property(partial(_refuse, attribute)) for attribute in lost},
        "__str__": lambda _: text,
        "__reduce__": lambda error: (stand_in, (name, bases, text, error.args, kept, lost), vars(error)),
        "__setstate__": lambda error, attributes: error.__dict__.update(attributes),
    }
    cls: Any = type(name, bases, members)
    error: BaseException = cls.__new__(cls, *arguments)
    error.args = arguments
    return error


def _refuse(attribute: str, error: BaseException) -> NoReturn:
    """It is no `AttributeError`, or `getattr` with a default would silently go another way than before the save."""
    raise SnapshotError(
        f"this {type(error).__name__} has been stored without its attribute {attribute!r}, which had no JSON form or "
        "was too large; catch the error where it is raised and raise one that holds plain values, or teach the chart "
        "that attribute's type with chart.register(cls, save=, load=)"
    )
