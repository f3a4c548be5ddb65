"""A long queue of messages. Most mailboxes are short lists; one becomes a `Backlog` when it needs more than that."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, MutableSequence
from typing import Any, Final

from fsm_actors.runtime.core.messages import Envelope, event_in, sender_of

_LONGEST_SLICE: Final = 20_000  # messages


class Backlog(deque[Envelope]):
    """It keeps count of its events, so that each send to a full mailbox costs the same however long that is."""

    __slots__ = ("events", "_passed", "_passed_for")

    def __init__(self, envelopes: Iterable[Envelope] = ()) -> None:
        super().__init__(envelopes)
        self.events = sum(1 for envelope in self if event_in(envelope))
        self._passed = 0  # how many messages at the front `_passed_for` is known to be unable to drop
        self._passed_for: Any = None

    def append(self, envelope: Envelope) -> None:
        super().append(envelope)
        self.events += event_in(envelope) is not None

    def popleft(self) -> Envelope:
        envelope = super().popleft()
        self.events -= event_in(envelope) is not None
        self._passed = max(self._passed - 1, 0)
        return envelope

    def take_oldest(self, sender: Any) -> Envelope | None:
        """Removes the oldest event that came from outside or from `sender`. Other actors' mail is never dropped."""
        if sender is not self._passed_for:
            self._passed, self._passed_for = 0, sender
        while self._passed < len(self):
            envelope = self[self._passed]
            if sender_of(envelope) in (None, sender) and event_in(envelope):
                del self[self._passed]
                self.events -= 1
                return envelope
            self._passed += 1
        return None


def as_backlog(envelopes: Iterable[Envelope]) -> Backlog:
    return envelopes if type(envelopes) is Backlog else Backlog(envelopes)


def split(
    envelopes: MutableSequence[Envelope], count: int
) -> tuple[MutableSequence[Envelope], MutableSequence[Envelope]]:
    """The first `count` messages, and the rest. Copying the rest each time is quickest, unless it is very long."""
    if type(envelopes) is list and len(envelopes) <= _LONGEST_SLICE:
        return envelopes[:count], envelopes[count:]
    rest = as_backlog(envelopes)
    return [rest.popleft() for _ in range(count)], rest
