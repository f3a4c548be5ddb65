"""A long queue of letters. Most mailboxes are short lists; one becomes a `Backlog` when it needs more than that."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, MutableSequence
from typing import Any, Final

from fsm_actors.runtime.core.letters import Letter, event_in, sender_of

_LONGEST_SLICE: Final = 20_000  # letters


class Backlog(deque[Letter]):
    """It keeps count of its events, so that each send to a full mailbox costs the same however long that is."""

    __slots__ = ("events", "_passed", "_passed_for")

    def __init__(self, letters: Iterable[Letter] = ()) -> None:
        super().__init__(letters)
        self.events = sum(1 for letter in self if event_in(letter))
        self._passed = 0  # how many letters at the front `_passed_for` is known to be unable to drop
        self._passed_for: Any = None

    def append(self, letter: Letter) -> None:
        super().append(letter)
        self.events += event_in(letter) is not None

    def popleft(self) -> Letter:
        letter = super().popleft()
        self.events -= event_in(letter) is not None
        self._passed = max(self._passed - 1, 0)
        return letter

    def take_oldest(self, sender: Any) -> Letter | None:
        """Removes the oldest event that came from outside or from `sender`. Other actors' mail is never dropped."""
        if sender is not self._passed_for:
            self._passed, self._passed_for = 0, sender
        while self._passed < len(self):
            letter = self[self._passed]
            if sender_of(letter) in (None, sender) and event_in(letter):
                del self[self._passed]
                self.events -= 1
                return letter
            self._passed += 1
        return None


def as_backlog(letters: Iterable[Letter]) -> Backlog:
    return letters if type(letters) is Backlog else Backlog(letters)


def split(letters: MutableSequence[Letter], count: int) -> tuple[MutableSequence[Letter], MutableSequence[Letter]]:
    """The first `count` letters, and the rest. Copying the rest each time is quickest, unless it is very long."""
    if type(letters) is list and len(letters) <= _LONGEST_SLICE:
        return letters[:count], letters[count:]
    rest = as_backlog(letters)
    return [rest.popleft() for _ in range(count)], rest
