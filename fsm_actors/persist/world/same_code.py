"""Whether a task's code is the same after a reload, so that it can go on running."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, NoneType
from typing import Any, Final

from fsm_actors.chart.handles import StateHandle
from fsm_actors.chart.model import Task

_COMPARED: Final = (int, float, complex, str, bytes, tuple, frozenset, NoneType, FunctionType, StateHandle)


def same_code(one: Task, other: Task) -> bool:
    old, new = one.run.function, other.run.function
    known = old is new or _parts_of(old) is not None
    return one.detached == other.detached and known and _alike(old, new, set())


def _alike(old: Any, new: Any, seen: set[tuple[int, int]]) -> bool:
    """Functions are alike if their code is, and the functions, constants and states that they use."""
    if old is new or (id(old), id(new)) in seen:
        return True
    if isinstance(old, FunctionType | CodeType):
        seen.add((id(old), id(new)))
    ours, theirs = _parts_of(old), _parts_of(new)
    if ours is None or theirs is None:
        return not isinstance(old, _COMPARED) or (type(old) is type(new) and old == new)
    return len(ours) == len(theirs) and all(_alike(*pair, seen) for pair in zip(ours, theirs, strict=True))


def _parts_of(value: Any) -> Sequence[Any] | None:
    if isinstance(value, CodeType):  # not its lines, which an edit further up in its file moves
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType):
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                used.append(cell.cell_contents)
        return value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *used
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, MethodType):
        return [value.__func__]
    return value if type(value) is tuple else None
