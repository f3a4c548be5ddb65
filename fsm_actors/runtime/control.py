"""Mail that is meant for the runtime. All that changes an actor goes through its mailbox, so it has one order."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, Final

from fsm_actors.engine.run.records import Letter


class Control(Enum):
    """The name of a letter whose second item is not an event but what is noted here."""

    SET = auto()  # checked values by field
    HOLD = auto()  # (name, whether it is held)
    PUBLISHED = auto()  # (name, event), offered if a state still subscribes
    ESCALATED = auto()  # a child's error
    LOOK = auto()  # a `StateWait`
    ACT = auto()  # (job number, method of `me`, arguments, keywords), from a task
    TASK_ENDED = auto()  # (job number, result, error)
    UPDATE = auto()  # None
    STOPPING = auto()  # the grace in seconds
    # These get through to an actor that is paused, restarting or in an async handler.
    HANDLER_ENDED = auto()  # (job number, result, error)
    PAUSE = auto()  # None
    RESUME = auto()  # None
    SET_UPDATE = auto()  # the strategy
    STOP = auto()  # the grace in seconds
    RESTART = auto()  # None
    RELEASE = auto()  # None: go on with the mail that has waited

    def letter(self, detail: Any = None, sender: Any = None) -> Letter:
        return self, detail, sender, None


URGENT: Final = frozenset(control for control in Control if control.value >= Control.HANDLER_ENDED.value)


def event_in(letter: Letter) -> tuple[str, Any] | None:
    """The name and the event that a letter carries for the machine, if it carries one."""
    if letter[0] is Control.PUBLISHED:
        published: tuple[str, Any] = letter[1]
        return published
    return None if type(letter[0]) is Control else (letter[0], letter[1])
