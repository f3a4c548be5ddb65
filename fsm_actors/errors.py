"""Every exception that the package raises on purpose, and its one kind of warning."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

MOST_FAULTS: Final = 100  # that one `ChartError` lists
_LIBRARIES: Final = ("fsm_actors", "contextlib")


class Where(NamedTuple):
    """A place in a chart file or in Python source. `line` counts from 1; 0 means unknown."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Fault(NamedTuple):
    """One thing wrong with a chart or another input file."""

    where: Where | None
    cause: str

    @property
    def file(self) -> str | None:
        return self.where.file if self.where else None

    @property
    def line(self) -> int | None:
        """The line, counted from 1, or None if it is not known."""
        return (self.where.line or None) if self.where else None

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}" if self.where else self.cause


def in_file_order(faults: Iterable[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: fault.where or Where(""))


def suggest(name: object, known: Iterable[str], otherwise: str | None = None) -> str:
    """The tail of a message about an unknown `name`: the nearest right one, else `otherwise` or the choices."""
    from difflib import get_close_matches
    from itertools import islice

    choices = list(islice(known, 2000))  # difflib is slow, and a broken file asks many times
    folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(name)[:200].casefold(), folded, n=1, cutoff=0.65):
        return f"; did you mean {folded[close[0]]!r}?"
    if otherwise is not None or not choices:
        return f"; {otherwise}" if otherwise else ""
    return f"; choose from {', '.join(map(repr, choices[:12]))}{', ...' if len(choices) > 12 else ''}"


def warn(message: str) -> None:
    """Gives a warning that bears on results, at the user's line. Logs will not do, since they are silent by default."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "fsm_actors").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FsmWarning, stacklevel=level)


class FsmWarning(UserWarning):
    """A warning that the run goes on, but that its results may not be what you meant."""


class FsmError(Exception):
    """The base class of this package's errors."""


class ChartError(FsmError, ValueError):
    """A chart or a scenario is faulty.

    `faults` lists everything that was found. `file`, `line` and `cause` describe the first fault.
    """

    def __init__(self, faults: str | Iterable[Fault], where: Where | None = None) -> None:
        self.faults = (Fault(where, faults),) if isinstance(faults, str) else tuple(dict.fromkeys(faults))
        first = self.faults[0]
        self.file, self.line, self.cause = first.file, first.line, first.cause
        super().__init__("\n".join(map(str, self.faults)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.faults,)


class DataError(FsmError, TypeError, ValueError):
    """A data field is unknown, a value has the wrong type for its field, or a duration is not valid."""


class UsageError(FsmError, RuntimeError):
    """A call cannot work where or how it was made, such as `me.send` in a machine that has no world."""


class SnapshotError(FsmError, ValueError):
    """A value cannot be saved, or a snapshot or a recording cannot be opened."""


class UnknownName(FsmError, KeyError, ValueError):
    """No actor or state has the given name."""

    def __str__(self) -> str:
        return str(self.args[0])


class IllegalTransition(FsmError):
    """`me.goto` or `me.push` named a target that the chart does not allow from there."""


class Livelock(FsmError):
    """A machine took more than `max_steps` steps without coming to rest, as when `always` rules form a loop."""


class StackOverflow(FsmError):
    """A push would put more frames on a stack than the chart's `max_frames` allows."""


class MailboxFull(FsmError):
    """There is no room for another message in a mailbox, among the deferred events, or in the whole world."""


class Unhandled(FsmError):
    """No state took the event of an `ask`."""


class ActorStopped(FsmError):
    """The actor ended or was restarted before it could reply, or before it reached the awaited state."""


class Deadlock(FsmError):
    """A wait would complete a cycle of actors that are all waiting for each other."""


class Stalled(FsmError):
    """A headless world is waiting for something that cannot happen, or a coroutine is holding up its clock."""


class Unavailable(FsmError):
    """A durable world could not serve a call. Nothing has happened, so the call can be made again."""


class OutcomeUnknown(FsmError):
    """A call on a durable world may or may not have taken effect. Repeat it with the same `once` key."""
