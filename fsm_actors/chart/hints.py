"""Reading annotations, some of which may name what exists only for type checkers.

Python's own functions give up at the first such name. From 3.14 on even `inspect.signature` does, because
annotations are evaluated when they are first read. So the package reads them only through this module.
"""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _LENIENT["format"] = Format.FORWARDREF


class _Unknown(typing.Protocol):
    """Stands for a name that cannot be found, so that `list[Missing]` is still known to be a list."""

    def __class_getitem__(cls, item: object) -> type:
        return cls


def signature_of(function: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    """As `inspect.signature`, but a name that is missing from an annotation is no error."""
    options = {f"annotation_{name}": value for name, value in _LENIENT.items()}
    return inspect.signature(function, follow_wrapped=follow_wrapped, **options)


def hints_of(owner: Any) -> dict[str, Any]:
    """The annotations of a function, or of a class and its bases. One that cannot be resolved is `Any`."""
    hints: dict[str, Any] = {}
    for holder in reversed(owner.__mro__) if isinstance(owner, type) else [owner]:
        try:
            written = inspect.get_annotations(holder, **_LENIENT)
        except Exception:
            continue
        if not written:
            continue
        names: dict[str, Any] = {}
        if isinstance(holder, type):
            module = getattr(sys.modules.get(holder.__module__), "__dict__", {})
            # Nested classes count, but the default in `date: date = None` must not pass for the type.
            names = {name: value for name, value in vars(holder).items() if name not in written and name not in module}
        else:
            module = getattr(inspect.unwrap(holder), "__globals__", {})
        hints.update({name: _resolved(annotation, module, names) for name, annotation in written.items()})
    return hints


def _resolved(annotation: Any, module: dict[str, Any], names: dict[str, Any]) -> Any:
    if type(annotation) is type:
        return annotation
    alone = SimpleNamespace(__annotations__={"it": annotation})
    while True:
        try:
            hint = typing.get_type_hints(alone, module, names)["it"]
        except NameError as error:
            if not error.name or error.name in names:
                return Any
            names[error.name] = _Unknown
        except Exception:  # an annotation is any expression, such as `np.ndarray` or `Queue[int]`
            return Any
        else:
            return Any if hint is _Unknown else hint
