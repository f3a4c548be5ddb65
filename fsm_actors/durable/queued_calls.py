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
        self.deadline = inf  # by the monotonic clock; a call without one is retried until it works
        self._signals: list[Signal] = []
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.gate: Gate | None = None  # of the transaction that is serving it, if one is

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
    """Stores a message or a task's result. It needs no turn of the actor."""

    __slots__ = ("message", "once", "digest", "result_of", "by_task")

    def __init__(self, actor: str, message: str, once: str | None = None, digest: str = "") -> None:
        super().__init__(actor)
        self.message, self.once, self.digest = message, once, digest
        self.result_of: str | None = None  # the id of the task whose result this is
        self.by_task = False  # if so, a message for an unknown name is set aside, since no caller may be waiting


class Ask(Call):
    """`content` is the event as it would be stored, and `digest` tells it from others with the same key."""

    __slots__ = ("content", "origin", "digest", "moment", "is_stored")

    def __init__(self, actor: str, content: dict[str, Any], origin: Origin, digest: str) -> None:
        super().__init__(actor)
        self.content, self.origin, self.digest = content, origin, digest
        self.moment: int | None = None  # its place among the actor's timers and mail
        self.is_stored = False  # whether it waits for the reply to an event that is stored


class Watch(Call):
    """A `wait_for`, which ends when the actor's states pass `test`."""

    __slots__ = ("test",)

    def __init__(self, actor: str, test: StateTest) -> None:
        super().__init__(actor)
        self.test = test


class CatchUp(Call):
    """Ends when the actor has done all that was due before this call. Then its `watch` begins.

    With `migrates`, an actor that was stored under another chart is written back in its migrated form.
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
