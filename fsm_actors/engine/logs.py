"""Logging that is silent until the host asks for it.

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
        structlog.processors.format_exc_info,
        structlog.processors.KeyValueRenderer(key_order=["event"]),
    ]
    return structlog.wrap_logger(target, processors, structlog.stdlib.BoundLogger).bind()


def report(level: str, message: str, /, **fields: Any) -> None:
    """Logs on the library's own behalf, without importing structlog for a host that does not listen."""
    if not _host_uses_structlog():
        logging = sys.modules.get("logging")
        if logging is None or not (logging.root.handlers or logging.getLogger("fsm_actors").handlers):
            return
    getattr(logger(), level)(message, **fields)
