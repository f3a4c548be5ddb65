"""Telling what kind of function the user has given."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from fsm_actors.chart.hints import signature_of
from fsm_actors.errors import DataError

_PARAMETERS = {"guard": "event", "effect": "event", "handler": "event", "update": "dt", "paused": "dt"}


def is_async(function: Any) -> bool:
    """It looks through decorators, whose plain wrapper hands the coroutine on."""
    inner = inspect.unwrap(function) if inspect.isroutine(function) else function
    return any(map(inspect.iscoroutinefunction, (function, inner, type(function).__call__)))


def is_generator(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def arity_of(function: Callable[..., Any], kind: str, label: str) -> int:
    """How many of its kind's arguments `function` takes. A default (`lambda me, i=i:`) is left alone."""
    offered = ["me", _PARAMETERS[kind]] if kind in _PARAMETERS else ["me"]
    try:
        parameters = list(signature_of(function).parameters.values())
    except (TypeError, ValueError):
        return len(offered)
    count = 0
    for parameter in parameters:
        if parameter.kind is parameter.VAR_POSITIONAL:
            return len(offered)
        positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if positional and (parameter.default is parameter.empty or offered[count : count + 1] == [parameter.name]):
            count += 1
    if count > len(offered):
        raise DataError(f"{label!r} takes {count} parameters, but as {kind} it is given ({', '.join(offered)})")
    return count
