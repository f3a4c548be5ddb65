"""Reading what a decorator's `*args` wrapper passes on, which its signature does not tell.

Trying the call would run the wrapper's side effects twice, and its source is missing at a prompt or in a frozen
program. So this reads its bytecode, for calls such as `function(db, *args, log=log, **kwargs)`. Whatever is
written in another way is not found, and the wrapper then counts as passing its arguments on unchanged.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import FunctionType
from typing import Any, Final, NamedTuple

_ARGS: Final = object()  # the wrapper's own `*args`
_OPAQUE: Final = object()  # a value that is known only when the wrapper runs
_NULL: Final = object()  # the interpreter's filler beside a function that is no method


class Forward(NamedTuple):
    """A call that passes `*args` on."""

    function: Any
    before: int | None = None  # the positional arguments ahead of `*args`; None if the call was not found
    after: int = 0
    keywords: frozenset[str] = frozenset()
    returned: bool = False  # whether the wrapper returns the result at once


class _Items(list[Any]):
    """Positional arguments that are being gathered."""


def forward_of(wrapper: Any) -> Forward | None:
    """How `wrapper` calls the function that it wraps; None if it is not known to wrap one."""
    declared = getattr(wrapper, "__wrapped__", None)
    found = [call for call in _forwards(wrapper) if declared is None or call.function is declared]
    if declared is None:  # several functions may get its arguments, such as a logger
        found = [call for call in found if call.returned] or found
    if found and all(call.function is found[0].function and call[1:4] == found[0][1:4] for call in found):
        return found[0]
    return None if declared is None else Forward(declared)


def _forwards(wrapper: Any) -> Iterator[Forward]:
    """Follows the interpreter's stack through the code, for the few instructions that such a call is made of."""
    function = wrapper if isinstance(wrapper, FunctionType) else inspect.getattr_static(type(wrapper), "__call__", None)
    if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_VARARGS:
        return
    code = function.__code__
    variables: dict[str, Any] = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that has no value yet
            variables[name] = cell.cell_contents
    if function is not wrapper and code.co_argcount:
        variables[code.co_varnames[0]] = wrapper
    variables[code.co_varnames[code.co_argcount + code.co_kwonlyargcount]] = _ARGS
    own_keywords: dict[str, None] = {}
    if code.co_flags & inspect.CO_VARKEYWORDS:
        variables[code.co_varnames[code.co_argcount + code.co_kwonlyargcount + 1]] = own_keywords
    stack: list[Any] = []

    def pop(count: int) -> list[Any]:
        return [stack.pop() if stack else _OPAQUE for _ in range(count)][::-1]

    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    for step, following in pairwise(steps):
        name, value, growth = step.opname, step.argval, dis.stack_effect(step.opcode, step.arg)
        if name.startswith(("LOAD_FAST", "LOAD_DEREF")):
            stack += [variables.get(one, _OPAQUE) for one in (value if isinstance(value, tuple) else [value])]
        elif name == "LOAD_GLOBAL":
            stack += [function.__globals__.get(value, _OPAQUE), _NULL][:growth]
        elif name in ("LOAD_CONST", "PUSH_NULL"):
            stack.append(value if name == "LOAD_CONST" else _NULL)
        elif name == "LOAD_ATTR":
            holder = pop(1)[0]
            known = holder is wrapper and value in getattr(wrapper, "__dict__", ())
            stack += [vars(wrapper)[value] if known else _OPAQUE, _NULL][: growth + 1]
        elif name == "BUILD_LIST":
            stack.append(_Items(_OPAQUE for _ in pop(value)))
        elif name in ("LIST_APPEND", "LIST_EXTEND"):
            items, item = pop(2)
            countable = type(items) is _Items and (name == "LIST_APPEND") is (item is not _ARGS)
            stack.append(_Items([*items, _ARGS if item is _ARGS else _OPAQUE]) if countable else _OPAQUE)
        elif name in ("BUILD_MAP", "BUILD_CONST_KEY_MAP"):
            parts = pop(1 - growth)
            keys = parts[::2] if name == "BUILD_MAP" else parts[-1]
            stack.append(dict.fromkeys(key for key in keys if type(key) is str))
        elif name == "DICT_MERGE":
            stack.append({key: None for part in pop(2) if type(part) is dict for key in part})
        elif name == "STORE_SUBSCR":
            _, holder, key = pop(3)
            if holder is own_keywords and type(key) is str:
                own_keywords[key] = None
        elif name == "CALL_FUNCTION_EX":
            callee, items, *rest = (part for part in [*pop(1 - growth), _OPAQUE] if part is not _NULL)
            items = _Items([_ARGS]) if items is _ARGS else items
            if callable(callee) and type(items) is _Items and items.count(_ARGS) == 1:
                before, keywords = items.index(_ARGS), frozenset(rest[0] if type(rest[0]) is dict else ())
                yield Forward(callee, before, len(items) - before - 1, keywords, following.opname == "RETURN_VALUE")
            stack.append(_OPAQUE)
        elif name != "LIST_TO_TUPLE" and step.argrepr != "INTRINSIC_LIST_TO_TUPLE":
            taken = 1 if name == "LOAD_METHOD" else 0 if growth > 0 else 1 - growth
            pop(taken)
            stack += [_OPAQUE] * (taken + growth)
