"""The values of one request, checked as they are read."""

from __future__ import annotations

import re
from typing import Any, Final

from fsm_actors.errors import UsageError

LARGEST: Final = 1 << 53


class Query:
    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def text(self, name: str) -> str:
        value = self.values.get(name, "")
        if not isinstance(value, str):
            raise UsageError(f"`{name}` must be text")
        return value

    def whole(self, name: str, default: int | None = None, most: int = LARGEST) -> int:
        value = self.values.get(name, default)
        if type(value) is not int or not 0 <= value <= most:
            raise UsageError(f"`{name}` must be a whole number from 0 to {most:,}")
        return value

    def seconds(self, name: str, default: float) -> float:
        value = self.values[name] if name in self else default
        if type(value) not in (int, float) or not 0 <= value <= LARGEST:
            raise UsageError(f"`{name}` must be a number of seconds, and not below 0")
        return float(value)

    def chosen(self) -> tuple[int, int | None]:
        """The number of an actor, and for a member of its swarm, that member's id."""
        value = self.values.get("actor")
        if isinstance(value, str) and (both := re.fullmatch(r"([0-9]{1,15})\.([0-9]{1,15})", value)):
            return int(both[1]), int(both[2])
        return self.whole("actor"), None
