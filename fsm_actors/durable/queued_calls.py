"""The calls that wait for a commit. Callers queue them, and the `Runner` serves many with one transaction."""

from __future__ import annotations

from math import inf
from typing import Any

from fsm_actors.durable.codec import Origin
from fsm_actors.durable.records import StateTest
from fsm_actors.durable.sql.database import Gate
from fsm_actors.runtime.core.loop import Signal, new_signal, ring


class Call:
    __slots__ = ("actor", "deadline", "_signals", "done", "value", "error", "gate")

    def __init__(self, actor: str) -> None:
        self.actor = actor
        self.deadline = inf  # by the steady clock; one that has none is tried until it works
        self._signals: list[Signal] = []
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.gate: Gate | None = None  # that of the transaction which it is part of just now

    def end(self, value: Any = None, error: BaseException | None = None) -> None:
        if not self.done:
            self.done, self.value, self.error = True, value, error
            for signal in self._signals:
                ring(signal)

    async def wait(self) -> None:
        if not self.done:
            self._signals.append(signal := new_signal())
            await signal


class Send(Call):
    """Stores a letter, and needs no turn of the actor. A task's result is one too."""

    __slots__ = ("message", "once", "digest", "result_of", "by_task")

    def __init__(self, actor: str, message: str, once: str | None = None, digest: str = "") -> None:
        super().__init__(actor)
        self.message, self.once, self.digest = message, once, digest
        self.result_of: str | None = None
        self.by_task = False  # then no one may be there to be told of an unknown name


class Ask(Call):
    """`content` is the event as it would be stored, and `digest` tells it from others with the same key."""

    __slots__ = ("content", "origin", "digest", "moment", "is_stored")

    def __init__(self, actor: str, content: dict[str, Any], origin: Origin, digest: str) -> None:
        super().__init__(actor)
        self.content, self.origin, self.digest = content, origin, digest
        self.moment: int | None = None  # its place among the actor's timers and mail
        self.is_stored = False  # whether it waits for the reply to an event that is stored


class Watch(Call):
    """A `wait_for`."""

    __slots__ = ("test",)

    def __init__(self, actor: str, test: StateTest) -> None:
        super().__init__(actor)
        self.test = test


class CatchUp(Call):
    """Ends when the actor has done all that was due before it, and then its `watch` begins.

    With `migrates`, an actor of an earlier chart is stored as it has been fitted.
    """

    __slots__ = ("migrates", "watch", "moment")

    def __init__(self, actor: str, migrates: bool = False, watch: Watch | None = None) -> None:
        super().__init__(actor)
        self.migrates, self.watch = migrates, watch
        self.moment: int | None = None


class Spawn(Call):
    __slots__ = ("chart", "data", "start", "trace")

    def __init__(self, actor: str, chart: str, data: Any, start: tuple[Any, ...], trace: str | None) -> None:
        super().__init__(actor)
        self.chart, self.data, self.start, self.trace = chart, data, start, trace
