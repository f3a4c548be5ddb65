"""Ctrl-C during `world.step()`.

Python raises `KeyboardInterrupt` between any two instructions, which could be halfway through a step or while mail is
in hand. So while a plain call runs a world, what the SIGINT handler raises is held, and is raised between two messages
or two ticks. A second Ctrl-C is for a hook that never returns: it is raised at once if the user's code is running.
"""

from __future__ import annotations

# The public `signal` module turns each handler into an enum, which takes longer than a whole idle tick.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found]
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


class Interrupts:
    __slots__ = ("held",)

    def __init__(self) -> None:
        self.held: BaseException | None = None

    def protect(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function`, which, unless it is brief, must call `release` wherever it can safely be interrupted."""

        def hold(number: int, frame: FrameType | None) -> None:
            try:
                outer(number, frame)
            except BaseException as error:
                if not running or (self.held is not None and not _is_ours(frame)):
                    self.held = None
                    raise
                self.held = error

        outer, running = getsignal(SIGINT), True
        try:
            if callable(outer):
                signal(SIGINT, hold)
        except ValueError:  # signals reach the main thread alone
            pass
        try:
            return function(*arguments)
        finally:
            if getsignal(SIGINT) is hold:
                signal(SIGINT, outer)
            running = False  # a hook that has installed a handler of its own may put this one back later
            if self.held is not None:
                self.release()

    def release(self) -> None:
        held, self.held = self.held, None
        if held is not None:
            raise held.with_traceback(None)


def _is_ours(frame: FrameType | None) -> bool:
    """Generated code belongs to no module."""
    return frame is None or frame.f_globals.get("__name__", "fsm_actors").partition(".")[0] == "fsm_actors"
