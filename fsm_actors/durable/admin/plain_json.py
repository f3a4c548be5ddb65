"""Stored values as plain JSON, for people to read. No class of the application is needed, and nothing is imported."""

from __future__ import annotations

from typing import Any, Final

from fsm_actors.chart.objects import EXTRA, GIVEN, PRIVATE
from fsm_actors.durable.codec import DurableDecoder, Saved
from fsm_actors.durable.refs import Port

_REPEATED: Final = 100_000  # characters; values that hold one another many times over could otherwise fill the memory
_LONGEST_NUMBER: Final = 1000  # hexadecimal digits; Python refuses to print a much longer one


class PlainJson(DurableDecoder):
    """An object becomes its fields, a set or a tuple a list, and a date, a decimal or an enum's member text."""

    def __init__(self, port: Port) -> None:
        super().__init__((), port)
        self._seen: set[int] = set()
        self._room = _REPEATED

    def start(self, objects: Any) -> None:
        super().start(objects)
        self._seen, self._room = set(), _REPEATED

    def fields(self, saved: Any, owner: Any = None, into: Any = None, depth: int = 0) -> dict[str, Any]:
        """Leaves out the entries that only pydantic needs."""
        return {
            name: self.value(item, None, depth)
            for name, item in saved.items()
            if not (name.endswith(GIVEN) or (item is None and name.endswith((EXTRA, PRIVATE))))
        }

    def tagged(self, tag: str, saved: Saved, into: Any, depth: int) -> Any:
        content = saved["v"]
        match tag:
            case "same":
                return self._shared(content, depth)
            case "object" | "event":
                return self.fields(content, depth=depth)
            case "dict" | "ordereddict" | "counter" | "defaultdict":
                pairs = self.value(content, None, depth - 1)
                is_object = all(type(key) is str for key, _ in content)
                return dict(pairs) if is_object else pairs
            case "int" if len(content) <= _LONGEST_NUMBER:
                return int(content, 16)
            case "error":
                return f"{saved['type']}: {content}"
            case "timedelta":
                return str(super().tagged(tag, saved, None, depth))
            case "scheduled":
                return f"<delayed mail for {content[0]}>"
            case "numpy" | "random" | "swarm":
                return f"<{tag}>"
        return self.value(content, None, depth - 1)

    def _shared(self, place: int, depth: int) -> Any:
        if place in self._seen:
            if self._room <= 0:
                return "<shown before>"
            self._room -= len(str(self._objects[place]))
        self._seen.add(place)
        return self.value(self._objects[place], None, depth - 1)
