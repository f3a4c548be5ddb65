"""Inspects the user's callbacks: whether one is async or a generator, and how many arguments it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter
from itertools import takewhile
from types import MethodType
from typing import Any, Final

from fsm_actors.chart.decorators import forward_of
from fsm_actors.chart.hints import signature_of
from fsm_actors.errors import DataError

_PARAMETERS = {**dict.fromkeys(("guard", "effect", "handler", "argument"), "event"), "update": "dt", "paused": "dt"}
_MAY_TAKE_EVENT: Final = ("enter", "exit", "pause", "resume")
_REST: Final = Parameter("args", Parameter.VAR_POSITIONAL)
_MOST_WRAPPERS: Final = 30  # a function that passes `*args` to itself would be followed for ever


def is_async(function: Any) -> bool:
    """Whether a call gives a coroutine, even through a decorator whose own wrapper is not async."""
    for _ in range(_MOST_WRAPPERS):
        if _is_mock(function):
            return "assert_awaited" in dir(function)
        if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
            return True
        if isinstance(function, MethodType | partial):
            function = function.func if isinstance(function, partial) else function.__func__
        elif inspect.isroutine(function) and hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and (forward := forward_of(function)) and forward.returned:
            function = forward.function
        else:
            break
    return False


def is_generator(function: Any) -> bool:
    return not _is_mock(function) and (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function))


def _is_mock(function: Any) -> bool:
    """A mock with a `spec` poses as a function, but the flags that `inspect` reads are mocks too."""
    return "assert_called" in dir(function)


def arity_of(function: Callable[..., Any], kind: str, label: str) -> int:
    """How many of its kind's arguments `function` takes."""
    offered = ["me", _PARAMETERS[kind]] if kind in _PARAMETERS else ["me"]
    if kind in _MAY_TAKE_EVENT and _asks_for_event(function):
        offered.append("event")
    return arguments_taken(function, label, *offered, role=f"as {kind} ")


def arguments_taken(function: Callable[..., Any], label: str, *offered: str, role: str = "") -> int:
    """How many of the `offered` arguments `function` takes. A default (`lambda me, i=i:`) is left alone."""
    count = 0
    for parameter in open_parameters(function, len(offered)):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return len(offered)
        if parameter.default is parameter.empty or offered[count : count + 1] == (parameter.name,):
            count += 1
    if count > len(offered):
        raise DataError(f"{label!r:.80} takes {count} parameters, but {role}it is given ({', '.join(offered)})")
    return count


def _asks_for_event(hook: Callable[..., Any]) -> bool:
    """Only a second parameter with no default asks for it, so `*args` and `lambda me, event=name:` get `me` alone.

    Behind a decorator that takes `*args`, the parameter must be called `event`, or the decorator may be supplying it.
    """
    if _required(open_parameters(hook, 1)) > 1:
        return True
    inner = open_parameters(hook, 3)
    return _required(inner) == 2 and inner[1].name == "event"


def open_parameters(function: Any, offered: int, depth: int = 0) -> list[Parameter]:
    """The positional parameters that decorators leave to a caller who has `offered` arguments."""
    if isinstance(function, MethodType):
        return _without(open_parameters(function.__func__, offered + 1, depth), 1)
    if isinstance(function, partial):
        given = len(function.args)
        return _without(open_parameters(function.func, offered + given, depth), given, 0, function.keywords)
    declared = hasattr(function, "__wrapped__")
    try:
        parameters = signature_of(function, follow_wrapped=False).parameters.values()
        own = [parameter for parameter in parameters if parameter.kind <= parameter.VAR_POSITIONAL]
    except (TypeError, ValueError):  # some functions that are written in C do not tell
        own = [_REST]
    variadic = _is_variadic(own)
    explicit = getattr(function, "__signature__", None) is not None
    forward = forward_of(function) if (declared or variadic) and not explicit and depth < _MOST_WRAPPERS else None
    if forward is None:
        return own
    if not variadic:
        # The wrapper's signature decides. Where it has defaults, the wrapped function's says which to fill.
        inner = open_parameters(forward.function, offered, depth + 1)
        return inner[: len(own)] if _required(own) <= _required(inner) <= len(own) and not _is_variadic(inner) else own
    named = own[:-1]
    before = len(named) if forward.before is None else forward.before
    after, keywords = _added_by_mock(function) or (forward.after, forward.keywords)
    inner = open_parameters(forward.function, offered - len(named) + before + after, depth + 1)
    left = [*named, *_without(inner, before, after, keywords)]
    if _required(left) > offered or (not declared and len(left) >= offered):
        return own  # the rest is supplied in a way that was not seen, or there is room for all that is offered
    return left


def _without(parameters: list[Parameter], first: int, last: int = 0, keywords: Collection[str] = ()) -> list[Parameter]:
    """What is left when the `first` and the `last` few are given by position, and `keywords` by name."""
    left = list(takewhile(lambda parameter: parameter.name not in keywords, parameters))
    if _is_variadic(left):
        return [*left[:-1][first:], _REST]
    filled = max(_required(left), min(first + last, len(left))) if last else len(left)
    return left[first : max(filled - last, 0)]


def _is_variadic(parameters: list[Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)


def _required(parameters: list[Parameter]) -> int:
    return sum(one.default is one.empty and one.kind is not one.VAR_POSITIONAL for one in parameters)


def _added_by_mock(wrapper: Any) -> tuple[int, frozenset[str]] | None:
    """How many arguments `mock.patch` appends, and the keywords of `patch.multiple`."""
    patches = getattr(wrapper, "patchings", None)
    if type(patches) is not list or patches is getattr(getattr(wrapper, "__wrapped__", None), "patchings", None):
        return None  # a decorator above the patches has a copy of their attributes
    every = [one for patch in patches for one in (patch, *patch.additional_patchers)]
    names = [patch.attribute_name for patch in every if repr(patch.new) == "sentinel.DEFAULT"]
    return names.count(None), frozenset(filter(None, names))
