"""What a function, a bound method or a `partial` leads to. A call can change those objects, so they go back too."""

from __future__ import annotations

import dis
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, MethodWrapperType
from typing import Any, Final

from fsm_actors.persist.rewinding.accessors import UNSET, Accessor, by_rows

BOUND: Final = (MethodType, BuiltinMethodType, MethodWrapperType)


def rebound(method: Any, owner: Any) -> Any:
    return MethodType(method.__func__, owner) if type(method) is MethodType else getattr(owner, method.__name__)


def _is_the_users(function: FunctionType) -> bool:
    """Our own closures hold parts of the world, which are reached anyway, and the host's callbacks, which must stay."""
    return not function.__globals__.get("__name__", "").startswith("fsm_actors.")


def _read_functions(functions: list[FunctionType]) -> tuple[list[Any], Any]:
    values: list[Any] = []
    for function in filter(_is_the_users, functions):
        values += function.__defaults__, function.__kwdefaults__, vars(function)
        values += map(_content, function.__closure__ or ())
    return values, values


def _write_functions(functions: list[FunctionType], values: list[Any], marked: list[Any]) -> None:
    """A variable that the function only reads is left alone, since it may be a local of the code that rewinds.

    It is written all the same if its value differs from the `marked` one, which a registered `load` has then replaced.
    """
    pairs: Iterator[tuple[Any, Any]] = zip(values, marked, strict=True)
    for function in filter(_is_the_users, functions):
        (function.__defaults__, _), (function.__kwdefaults__, _), _ = next(pairs), next(pairs), next(pairs)
        code = function.__code__
        for name, cell, (value, old) in zip(code.co_freevars, function.__closure__ or (), pairs, strict=False):
            if value is not old or name in _nonlocals(code):
                cell.cell_contents = value
                if value is UNSET:
                    del cell.cell_contents


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET


@lru_cache(maxsize=1024)
def _nonlocals(code: CodeType) -> set[str]:
    """The variables of its closure that this code, or a function inside it, assigns."""
    names = {one.argval for one in dis.get_instructions(code) if one.opname in ("STORE_DEREF", "DELETE_DEREF")}
    names.update(*(_nonlocals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
    return names.intersection(code.co_freevars)


def _set_partial(one: Any, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    partial.__setstate__(one, (function, arguments, keywords, vars(one)))  # type: ignore[attr-defined]


CALLABLES: Final[dict[type, Accessor]] = {
    FunctionType: Accessor(_read_functions, _write_functions),
    MethodType: by_rows(("__func__", "__self__")),
    BuiltinMethodType: by_rows(("__self__",)),
    MethodWrapperType: by_rows(("__self__",)),
    partial: by_rows(("func", "args", "keywords"), _set_partial),
    defaultdict: by_rows(("default_factory",), vars(defaultdict)["default_factory"].__set__),
}
