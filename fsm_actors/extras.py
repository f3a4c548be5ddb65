"""Importing the packages of an optional extra."""

from __future__ import annotations

import importlib
from types import ModuleType

from fsm_actors.errors import FsmError


class MissingExtra(FsmError, ImportError):
    """A feature needs packages that are not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, which comes with `extra`, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"this needs {module.partition('.')[0]}, which is not installed; run: pip install 'fsm-actors[{extra}]' "
            f"(in a checkout: pip install '.[{extra}]')"
        ) from error
