"""The status of a world: whose code is running, whether it is failing or closed, and who observes it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final, Protocol

from fsm_actors.engine import logs
from fsm_actors.engine.observers import NOBODY, ON_FAILURE
from fsm_actors.errors import UsageError, warn
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.loop import Loop
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.shuffling import Shuffler
from fsm_actors.runtime.core.stats import Counters

if TYPE_CHECKING:
    from fsm_actors.runtime.core.waiters import Waiter


class Journal(Protocol):
    """What a recording must be told: everything that affects a run and does not follow from the world's state.

    `Post.position` gives the place of each note in the run.
    """

    # Inputs from outside
    def note_message(self, actor: Actor, envelope: Envelope) -> None: ...
    def note_publish(self, name: str, event: Any, sender: Address[Any] | None) -> None: ...
    def note_spawn(self, chart: Any, name: str | None, data: Any, options: Any, parent: Actor | None) -> None: ...
    def note_result(
        self, call: int, value: Any, error: Exception | None, label: str, signature: str | None
    ) -> None: ...
    def note_layer(self, name: str, cell: int, value: Any) -> None: ...
    def note_reload(self, chart: Any, changes: Any, spared: list[str]) -> None: ...
    def note_resource(self, name: str, capacity: int | None) -> None: ...

    # The course of a tick or a moment. The hooks after it run between the last two.
    def note_tick_begins(self, tick: int) -> None: ...
    def note_moment_begins(self, time: int, tick: int) -> None: ...
    def note_more_turns(self) -> None: ...
    def note_tick_ends(self) -> None: ...
    def note_tick_ended(self) -> None: ...

    # What real time has decided about the clock, or about a cancelled coroutine
    def note_drift(self, time: int) -> None: ...
    def note_lingering(self, call: int) -> None: ...
    def note_cleanup(self, job: int, limit: float | None) -> None: ...
    def note_cleanup_cut(self, job: int) -> None: ...


class SpaceListener(Protocol):
    """What a world's space must be told, so that it can grant moves and decide what the actors see."""

    def begin_phase(self) -> None:
        """A stage of turns, a random turn or a moment begins."""

    def begin_round(self) -> None: ...
    def check_start(self, chart: str, data: Any) -> None:
        """Warns, once in a world, if the position in the data of a newcomer lies beyond an edge."""

    def begin_life(self, actor: Actor) -> None:
        """An actor is about to enter its first states, or those of a reloaded chart. `end_turn` follows."""

    def end_turn(self, actor: Actor) -> None:
        """An actor has had a turn or a message, and its machine is at rest."""

    def take_turns(self, actors: Iterable[Actor]) -> Iterable[Actor]:
        """The same actors, with `end_turn` for each as the next is asked for."""

    def note_end(self, actor: Actor) -> None:
        """An actor has left its states, for good or for a restart."""


class Caller(Protocol):
    """An async handler or a task of some world."""

    status: Status
    actor: Actor
    detached: bool
    done: bool

    def wake(self, waiter: Waiter) -> None: ...
    def park(self, waiter: Waiter) -> Awaitable[None]: ...


# The job whose code is running, and the world in whose `me.call` it runs.
CURRENT: Final[ContextVar[Caller | None]] = ContextVar("fsm_actors.job", default=None)
CALLING: Final[ContextVar[Status | None]] = ContextVar("fsm_actors.calling", default=None)


class _Running:
    """A `with` block around the world's own synchronous code."""

    __slots__ = ("_status",)

    def __init__(self, status: Status) -> None:
        self._status = status

    def __enter__(self) -> None:
        self._status.inside += 1

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._status.inside -= 1


class Status:
    __slots__ = (
        *("clock", "headless", "stall_after", "loop", "counters", "observers", "traced", "journal", "replaying"),
        *("inside", "running", "closed", "failure", "rescheduled", "wait_outside", "shuffler", "catch_up"),
        "space",
    )
    wait_outside: Callable[[Waiter], Awaitable[None]]  # the driver's way to serve a waiter that is no job

    def __init__(self, clock: WorldClock, headless: bool, stall_after: float, shuffler: Shuffler | None) -> None:
        self.clock, self.headless, self.stall_after = clock, headless, stall_after
        self.shuffler = shuffler  # with random activation
        # A live world with exact timing brings its clock up to the wall clock before anything counts from `now`.
        self.catch_up: Callable[[], None] | None = None
        self.space: SpaceListener | None = None
        self.loop = Loop()
        self.counters = Counters()
        self.observers = NOBODY
        self.traced = False  # whether the observers want every step to be reported
        self.journal: Journal | None = None
        self.replaying = False  # then calls and detached tasks do not run, as a recording has what they gave
        self.inside = 0  # how many `running` blocks are open
        self.running = _Running(self)
        self.closed = False
        self.failure: BaseException | None = None  # the error that is on its way out of the world
        self.rescheduled = False  # set when something new is due, which a fast-forward must not run past

    # Whose code is running

    def current(self) -> Any:
        """The job of this world whose code is calling, or None."""
        job = CURRENT.get()
        return job if job is not None and job.status is self and not job.done else None

    def attached(self) -> Any:
        """As `current`, but None where the calling code counts as the outside: in a detached task, or in `me.call`."""
        job = self.current()
        return None if job is None or job.detached or self.is_calling() else job

    def is_calling(self) -> bool:
        return CALLING.get() is self

    def is_outside(self) -> bool:
        """Whether the running code is none of the world's own, so that what it does is an input."""
        return not self.inside and self.attached() is None

    def sender(self) -> Address[Any] | None:
        job: Caller | None = None if self.inside else self.current()
        return job.actor.ref if job else None

    def note_layer(self, name: str, cell: int, value: Any) -> None:
        if self.journal is not None and self.is_outside():
            self.journal.note_layer(name, cell, value)

    def refuse_in_hook(self, call: str) -> None:
        if self.inside and not self.loop.in_other_thread():
            advice = "use me.send" if call.endswith("send") else "use me.send, an async handler or a task"
            raise UsageError(f"{call} must be awaited, and no one can await in a sync hook; {advice}")

    def refuse_closed(self) -> None:
        if self.closed:
            raise UsageError(
                "this world is closed; do this before whatever closed it: "
                "`close()`, the end of its `async with` block, or the end of a scenario's `Run.play()`"
            )

    # Failing

    def fail(self, error: BaseException) -> None:
        """Sends `error` out of the world, unless another is on its way."""
        if self.failure is None:
            self.fail_instead(error)
            self.loop.wake()
        elif error is not self.failure:
            logs.report("error", "a further error while the world was failing", exc_info=error)

    def fail_instead(self, error: BaseException) -> BaseException:
        """As `fail`, but this error goes ahead of any other."""
        self.failure = error
        self.observers.notify(ON_FAILURE, error)
        return error

    def take_failure(self) -> BaseException | None:
        failure, self.failure = self.failure, None
        return failure

    def raise_failure(self) -> None:
        if self.failure is not None:
            raise self.take_failure()  # type: ignore[misc]

    def warn(self, message: str) -> None:
        """Logs and warns where no caller is. If warnings are errors, this one is the world's failure."""
        logs.report("warning", message, tick=self.clock.tick)
        try:
            warn(message)
        except Warning as warning:
            self.fail(warning)
