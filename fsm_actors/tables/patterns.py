"""Shell patterns for the names of actors."""

from __future__ import annotations

import re
from collections.abc import Callable
from fnmatch import translate


def is_pattern(address: str) -> bool:
    return "*" in address or "?" in address or "[" in address


def matcher(address: str) -> Callable[[str], object]:
    """A test of names: the address itself, or what it matches as a shell pattern."""
    if not is_pattern(address):
        return address.__eq__
    return re.compile(f"{re.escape(address)}\\Z|{translate(address)}").match
