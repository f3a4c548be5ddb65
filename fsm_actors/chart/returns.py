"""Checks what a sync callback returns, to catch a coroutine or a generator that would never run.

Nobody awaits or iterates what a guard or a hook returns, so a coroutine would count as true, or be dropped.
The same goes for a method whose parentheses were forgotten.
A task or a future runs by itself, and a generator that is stored elsewhere may yet be used, so those pass.
"""

from __future__ import annotations

import dis
import inspect
import weakref
from collections.abc import Awaitable, Coroutine
from functools import lru_cache, partial
from itertools import pairwise
from types import AsyncGeneratorType, BuiltinFunctionType, CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, Final, Literal

from fsm_actors.errors import UsageError, warn

Use = Literal["ignored", "tested", "kept"]
"""What becomes of a result: that of a hook is ignored, that of a guard tested, and a reply is kept."""

PLAIN: Final = frozenset({type(None), bool, int, float, str, list, tuple, dict, set})
"""Types that need no check, for hot paths to test before they call `checked_result`."""

_GIVES_PLAIN: Final = ("LOAD_CONST", "LOAD_SMALL_INT", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "UNARY_NOT")


def needs_check(function: Any) -> bool:
    """False for a function that returns only constants and comparisons, as most hooks and guards do."""
    return type(function) is not FunctionType or _returns_more(function.__code__)


@lru_cache(maxsize=256)
def _returns_more(code: CodeType) -> bool:
    return any(
        step.opname == "RETURN_VALUE" and (step.is_jump_target or before.opname not in _GIVES_PLAIN)
        for before, step in pairwise(dis.get_instructions(code))
    )


def checked_result(value: Any, who: str, use: Use = "ignored") -> Any:
    """Returns `value`, or raises `UsageError` if it is work that will never run. `who` is the message's subject.

    Pass the call itself, as in `checked_result(hook(world), "the tick hook")`: a generator that the caller still
    holds in a variable counts as stored.
    """
    kind = _kind_of(type(value))  # type: ignore[arg-type]
    if kind is None:
        return value
    if kind == "coroutine":
        name = getattr(value, "__qualname__", type(value).__name__)
        value.close()  # or Python would add its own warning
        raise UsageError(
            f"{who} returned the coroutine {name}(), which nothing awaits: a step never waits. "
            "Use an async handler or a task; a decorator around an async function needs functools.wraps"
        )
    if use == "kept":
        return value
    if kind == "function":
        if use == "tested":
            name = getattr(value, "__name__", "function")
            warn(
                f"{who} returned the function {name!r} without calling it, which always counts as true; "
                f"write {name}(), or `is not None` to ask whether there is one"
            )
        return value
    if kind == "awaitable":
        if use == "tested":
            warn(
                f"{who} returned a {type(value).__name__}, which counts as true whatever its result will be; "
                "await it in an async handler or a task, or write `is not None` to ask whether there is one"
            )
        return value
    if isinstance(value, GeneratorType) and inspect.getgeneratorstate(value) != inspect.GEN_CREATED:
        return value
    stored = weakref.ref(value)
    del value
    if stored() is None:
        advice = "wrap it in any() or all()" if use == "tested" else "write a `for` loop, or use a task to wait"
        raise UsageError(f"{who} returned a generator, so none of that code has run; {advice}")
    return stored()


@lru_cache(maxsize=256)
def _kind_of(cls: type) -> str | None:
    if issubclass(cls, Coroutine):
        return "coroutine"
    if cls in (GeneratorType, AsyncGeneratorType):
        return "generator"
    if issubclass(cls, FunctionType | MethodType | BuiltinFunctionType | partial):
        return "function"
    return "awaitable" if issubclass(cls, Awaitable) else None
