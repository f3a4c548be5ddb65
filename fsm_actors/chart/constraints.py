"""The constraints that pydantic puts on one field, such as `ge=0`, for checking a value that is assigned to it."""

from __future__ import annotations

import sys
import typing
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any

from fsm_actors.chart.objects import is_pydantic


def constraint_of(cls: Any, name: str) -> Callable[[Any], Any] | None:
    """A function that raises for a value that the field's constraints forbid, or None if there is no need for one.

    Validator functions are left out, since they may change a value or need the whole object.
    """
    info = (cls.model_fields if is_pydantic(cls) else getattr(cls, "__pydantic_fields__", {})).get(name)
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    if info is None or config.get("validate_assignment"):  # then the class checks for itself
        return None
    annotation = _without_validators(typing.Annotated[info.annotation, None, *info.metadata])
    if not _is_constrained(annotation):
        return None

    @cache
    def adapter() -> Any:
        options = {"arbitrary_types_allowed": True, "regex_engine": config.get("regex_engine", "rust-regex")}
        return sys.modules["pydantic"].TypeAdapter(tuple[annotation], config=options)  # type: ignore[valid-type]

    return lambda value: adapter().validate_python((value,))


def _without_validators(hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        inner = _without_validators(arguments[0])
        marks = [mark for mark in arguments[1:] if mark is not None and not _is_function(mark)]
        return typing.Annotated[inner, *marks] if marks else inner
    if origin in (typing.Union, UnionType, list, set, frozenset, dict, tuple) and arguments:
        generic: Any = typing.Union if origin is UnionType else origin
        return generic[tuple(map(_without_validators, arguments))]
    return hint


def _is_function(mark: Any) -> bool:
    return type(mark).__module__.startswith("pydantic.functional_")


def _is_constrained(hint: Any) -> bool:
    return typing.get_origin(hint) is typing.Annotated or any(map(_is_constrained, typing.get_args(hint)))
