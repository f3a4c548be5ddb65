"""Logging that is silent until the host asks for it, but for what needs an operator.

A host that has configured structlog gets our entries through its processors. Otherwise they go to the
standard logger `fsm_actors`, which prints nothing unless the host has given `logging` a handler.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any


def _host_uses_structlog() -> bool:
    return "structlog" in sys.modules and bool(sys.modules["structlog"].is_configured())


def logger() -> Any:
    return sys.modules["structlog"].get_logger("fsm_actors") if _host_uses_structlog() else _standard()


@cache
def _standard() -> Any:
    import logging

    import structlog

    target = logging.getLogger("fsm_actors")
    target.addHandler(logging.NullHandler())
    processors: list[Any] = [
        structlog.stdlib.filter_by_level,
        structlog.stdlib.PositionalArgumentsFormatter(),
        _as_record,
    ]
    return structlog.wrap_logger(target, processors, structlog.stdlib.BoundLogger).bind()


def _as_record(_logger: object, _level: str, entry: dict[str, Any]) -> tuple[tuple[str], dict[str, Any]]:
    """One line of text, with the exception left for the host's handlers to show or report."""
    message, error = entry.pop("event", ""), entry.pop("exc_info", None)
    return (" ".join([str(message), *(f"{key}={value!r}" for key, value in entry.items())]),), {"exc_info": error}


def _host_listens() -> bool:
    logging = sys.modules.get("logging")
    has_handlers = logging and (logging.root.handlers or logging.getLogger("fsm_actors").handlers)
    return bool(has_handlers) or _host_uses_structlog()


def prepare() -> None:
    """Imports structlog now if it will be needed, since that takes long enough to make a live world slip."""
    if _host_listens():
        logger()


def report(level: str, message: str, /, **fields: Any) -> None:
    """Logs on the library's own behalf, without importing structlog for a host that does not listen."""
    if _host_listens():
        getattr(logger(), level)(message, **fields)


def alert(level: str, message: str, /, **fields: Any) -> None:
    """As `report`, for what an operator must see. If the host has set up no logging, it goes to standard error."""
    import logging

    target, number = logging.getLogger("fsm_actors"), logging.getLevelNamesMapping()[level.upper()]
    handlers = [*target.handlers, *logging.root.handlers]
    if _host_uses_structlog() or not all(isinstance(handler, logging.NullHandler) for handler in handlers):
        report(level, message, **fields)
    elif logging.lastResort is not None and target.isEnabledFor(number):
        (text,), extra = _as_record(None, level, {"event": f"fsm_actors: {message}", **fields})
        error = extra["exc_info"]
        details = None if error is None else (type(error), error, error.__traceback__)
        logging.lastResort.handle(target.makeRecord(target.name, number, "", 0, text, (), details))
