"""The record of one run of a task or of an async handler."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.model import Action, Task
from fsm_actors.engine.run.records import Call
from fsm_actors.engine.run.sub_behaviours import includes_around, showing
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import EventEnvelope, TaskRequest
from fsm_actors.runtime.core.waiters import ActorWait, Waiter

if TYPE_CHECKING:
    import asyncio

    from anyio import CancelScope

    from fsm_actors.runtime.tasks.cleanup import Cleanup
    from fsm_actors.runtime.tasks.jobs import Jobs


class Closed(UsageError):
    """Ends the wait of a coroutine that outlasts its world. It is no failure of that coroutine."""


class ActorJobs:
    """The async work of one actor, from its first job until it ends or is restarted."""

    __slots__ = ("tasks", "handler", "queued", "restarted")

    def __init__(self) -> None:
        self.tasks: dict[Task, Job] = {}
        self.handler: Job | None = None  # the async handler that has the actor
        self.queued: list[tuple[Action, EventEnvelope, tuple[Call, ...] | None]] = []  # handlers yet to start
        self.restarted = False


_AS_IT_IS = nullcontext()


class Job:
    """It runs a `task`, or else the async handler for its `envelope`."""

    def __init__(
        self, jobs: Jobs, number: int, actor: Actor, action: Action, task: Task | None, envelope: EventEnvelope | None
    ) -> None:
        self.jobs, self.status, self.number = jobs, jobs.status, number
        self.actor, self.action, self.task, self.envelope = actor, action, task, envelope
        self.context: Context | None = None  # the `contextvars` that it starts with, if the world carries those
        self.siblings = jobs.of(actor)
        self.detached = task is not None and task.detached
        self.requests: list[TaskRequest] = []  # a handler's, which wait until it returns
        self.asking: dict[ActorWait, None] = {}
        self.calls: dict[int, Callable[[], None]] = {}  # those that it is in, by number; see `Calls.linger`
        self.scope: CancelScope | None = None  # None until it has begun
        self.on_asyncio: tuple[asyncio.Task[Any], CancelScope] | None = None  # its task, and its inner scope
        self.cleanup: Cleanup | None = None
        self.coroutine: Coroutine[Any, Any, Any] | None = None
        self.cancelled = False
        self.last_root: Any = None  # its actor's data when it was cancelled
        # The calls with `args` around its state, whose data it must see. None means the active ones, as for a task.
        self.visit_calls: tuple[Call, ...] | None = None
        self.done = False
        self.parked: dict[Waiter, None] = {}
        self.waits = 0  # how many of its tasks wait on the world
        self.unsettled = False  # whether it may run on despite `waits`: it has own tasks, or was cancelled

    def __str__(self) -> str:
        return f"{self.action.label!r} of the actor {self.actor.name!r}"

    @property
    def has_actor(self) -> bool:
        """Whether it is the async handler that its actor waits for."""
        return self.siblings.handler is self

    @property
    def outlived(self) -> bool:
        """Whether its actor has been restarted. Its cleaning up must then leave the new start alone."""
        return self.last_root is not None and self.siblings.restarted

    @property
    def event(self) -> Any:
        """The event that this handler takes. A task has none."""
        _, event, _, _ = self.envelope or (None,) * 4
        return event

    @property
    def ask(self) -> Any:
        """The ask that this handler is to answer, if there is one."""
        _, _, _, ask = self.envelope or (None,) * 4
        return ask

    def wake(self, waiter: Waiter) -> None:
        self.jobs.make_ready(self, waiter)

    def park(self, waiter: Waiter) -> Awaitable[None]:
        return self.jobs.park(self, waiter)

    def data_in(self, root: Any) -> Any:
        part = self.action.part
        if part.outer is None:
            return root
        return next((call.data for call in self.visit_calls or () if call.node is part.root), part.data_in(root))

    def in_its_visit(self) -> AbstractContextManager[None]:
        """A context in which the actor shows the data of this job's visit, which may have been paused or left since."""
        if self.visit_calls is None or self.outlived or not (self.visit_calls or self.actor.calls):
            return _AS_IT_IS
        return showing(self.actor, includes_around(self.action.node), self.visit_calls)

    def focus(self) -> None:
        """Makes `me` speak for this job's state."""
        if self.cleanup is not None:
            self.cleanup.check_order()
        self.actor.running_action, self.actor.data = self.action, self.data_in(self.actor.root)
