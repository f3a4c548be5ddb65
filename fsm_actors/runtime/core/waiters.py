"""Whoever awaits the world parks on a `Waiter`.

An async handler or a task is woken in its place in a round, so that the order is the same in every run. Anyone else is
woken at once and, in a headless world, drives the world meanwhile.
"""

from __future__ import annotations

from typing import Any

from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.loop import Signal
from fsm_actors.runtime.core.status import CURRENT, Caller, Status


class Waiter:
    __slots__ = ("status", "purpose", "job", "done", "value", "error", "signal", "line")
    moves_time = True  # whether a headless world ticks on to end this wait

    def __init__(self, status: Status, purpose: str) -> None:
        self.status = status
        self.purpose = purpose
        self.job: Caller | None = CURRENT.get() and status.attached()
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.signal: Signal | None = None
        self.line: dict[Any, None] | None = None

    def join(self, line: dict[Any, None]) -> None:
        """Stays in `line` until the wait is over."""
        self.line = line
        line[self] = None

    def resolve(self, value: Any = None) -> None:
        if self.done:
            return
        self.done, self.value = True, value
        if self.line is not None:
            del self.line[self]
        if self.job is not None:
            self.job.wake(self)
        elif self.signal is not None and not self.signal.done():
            self.signal.set_result(None)
            self.status.loop.must_yield = True

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self.error = error
            self.resolve()

    async def wait(self) -> Any:
        try:
            await (self.status.wait_outside(self) if self.job is None else self.job.park(self))
        finally:
            if not self.done:  # the caller has given up, so whatever comes later is harmless
                self.job = None
                self.resolve()
        if self.error is not None:
            raise self.error
        return self.value

    def __str__(self) -> str:
        return self.purpose


class ActorWait(Waiter):
    """A wait that only `target` can end."""

    __slots__ = ("target",)
    needs_mail = True  # whether it cannot end while an async handler has `target`

    def __init__(self, status: Status, target: Actor, purpose: str) -> None:
        Waiter.__init__(self, status, purpose)
        self.target = target


class Ask(ActorWait):
    __slots__ = ("name", "later", "handlers")

    def __init__(self, status: Status, target: Actor, name: str) -> None:
        Waiter.__init__(self, status, "")
        self.target = target
        self.name = name
        self.later = False  # whether `me.reply_later` keeps it open
        self.handlers = 0  # how many async handlers may still answer

    def __str__(self) -> str:
        return f"the reply of {self.target.name!r} to {self.name!r}"
