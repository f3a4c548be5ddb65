"""The record of one actor: an entity with an address. It owns no task, no queue and no time in a tick."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, Final, Unpack

from fsm_actors.api.refs import ActorRef, Scheduled, ref_to
from fsm_actors.chart.events import Event, make_event, warn_of_hidden_type
from fsm_actors.chart.model import Action, Task
from fsm_actors.engine import logs
from fsm_actors.engine.randomness import key_for_name
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import UsageError
from fsm_actors.runtime import payloads
from fsm_actors.runtime.asks import Ask, Reply, ask
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.options import OnChange, Settings, SpawnOptions
from fsm_actors.runtime.pacing import Pace

if TYPE_CHECKING:
    from fsm_actors.api.chart import Chart
    from fsm_actors.api.world import World
    from fsm_actors.chart.durations import Duration
    from fsm_actors.engine.observers import Observers
    from fsm_actors.runtime.agenda import Appointment
    from fsm_actors.runtime.jobs import Job
    from fsm_actors.runtime.kernel import Kernel
    from fsm_actors.runtime.waits import StateWaits, Waiter

CLOSED: Final[dict[Any, Any]] = {}
"""In place of `Actor.plain`: every letter takes the long way, through `delivery`."""

_new: Final = object.__new__


class Blocked(Flag):
    """Why an actor's mail, timers and ticks wait."""

    PAUSED = auto()
    HANDLING = auto()
    RESTARTING = auto()


FREE: Final = Blocked(0)


class Ties:
    """All that most actors never have. The class holds the defaults; a container is replaced, then filled."""

    parent: Actor | None = None
    origin: Any = None  # a private copy of the data that it was spawned with, if it may be restarted
    blocked = FREE
    blocked_at = 0  # the tick at which a pause began
    handling_since = 0  # the tick up to which an actor in an async handler has had its turns
    pace: Pace | None = None
    handler: Job | None = None  # the async handler that has the actor
    reason: str | None = None
    error: BaseException | None = None
    restarts: tuple[int, ...] = ()  # when, within the latest period
    life = 0  # how often it has been taken down for a restart
    held: deque[Letter] | None = None  # mail that came while it was blocked
    handlers: list[tuple[Action, Letter]] | None = None  # async handlers that have yet to start
    tasks: dict[Task, Job] | None = None
    children: dict[Actor, None] | None = None
    numbers: dict[str, int] | None = None  # for naming children
    watchers: dict[Actor, None] | None = None
    watching: dict[Actor, None] | None = None
    appointments: dict[Appointment, None] | None = None  # the delayed letters that it has sent
    asks: dict[Ask, None] | None = None  # taken and not yet answered
    joiners: dict[Waiter, None] | None = None
    lookouts: StateWaits | None = None


NO_TIES: Final = Ties()
"""Shared by all actors that have none, to be read only. `Actor.tie` gives one that can be written."""


class Actor(Entity):
    __slots__ = ("kernel", "order", "ref", "plain", "settings", "ties", "alive")
    ref: ActorRef[Any]
    plain: dict[Any, Any]  # `program.plain`, or CLOSED

    def __init__(self, kernel: Kernel, name: str, order: int, settings: Settings) -> None:
        self.kernel = kernel
        self.name = name
        self.order = order
        self.settings = settings
        self.ties = NO_TIES
        self.alive = True
        self.ref = ref_to(self)

    def tie(self) -> Ties:
        if self.ties is NO_TIES:
            self.ties = Ties()
        return self.ties

    def refresh(self) -> None:
        """Brings the short way for its mail, and its place among those that tick, in line with its ties."""
        self.reroute()
        self.kernel.schedule.enrol(self)

    def reroute(self) -> None:
        ties = self.ties
        on_change = ties.pace is not None and isinstance(ties.pace.strategy, OnChange)
        closed = not self.alive or ties.blocked or ties.held or ties.lookouts or on_change
        self.plain = CLOSED if closed else self.program.plain

    def served_until(self) -> int:
        """The tick up to which it has had its turns, if it has no update strategy."""
        ties = self.ties
        if Blocked.HANDLING in ties.blocked:
            return ties.handling_since
        return ties.blocked_at if Blocked.PAUSED in ties.blocked else self.clock.tick

    def is_in_grace(self) -> bool:
        """Whether it has been told to stop, and has some time left."""
        return any(later.letter and later.letter[0] is Control.STOP for later in self.ties.appointments or ())

    def note(self, level: str, message: str, **fields: Any) -> None:
        states = " ".join(leaf.path for leaf in self.leaves())
        logs.report(level, message, actor=self.name, state=states, tick=self.clock.tick, **fields)

    # The rest of `Context`

    @property
    def parent(self) -> ActorRef[Any] | None:
        return self.ties.parent.ref if self.ties.parent else None

    @property
    def world(self) -> World:
        return self.kernel.world

    @property
    def shared(self) -> Any:
        return self.kernel.shared

    def send(self, to: ActorRef[Any] | str, event: object, /, **fields: Any) -> None:
        # `make_event`, `Kernel.address` and `Post.put` in line: this is the cost of every message.
        if type(event) is str:
            message = _new(Event)
            message.type = event
            message.__dict__ = fields
            if "type" in fields:
                warn_of_hidden_type(event)
        else:
            event, message = make_event(event, fields)
        kernel = self.kernel
        if type(to) is not ActorRef or (target := to._me).kernel is not kernel:
            target = kernel.address(to)
        if target in (boxes := kernel.post.boxes):
            kernel.post.put(target, (event, message, self.ref, None))
        else:
            boxes[target] = [(event, message, self.ref, None)]

    def send_after(self, delay: Duration, to: ActorRef[Any] | str, event: object, /, **fields: Any) -> Scheduled:
        if isinstance(delay, ActorRef) or isinstance(to, int | float):
            raise UsageError("the delay comes first, as in me.send_after(3, me.ref, 'ring')")
        letter = (*make_event(event, fields), self.ref, None)
        return Scheduled(self.kernel.agenda.post_later(delay, self, self.kernel.address(to), letter))

    def publish(self, event: object, /, **fields: Any) -> None:
        self.kernel.topics.publish(*make_event(event, fields), self.ref)

    def reply_later(self) -> Reply:
        return Reply(self.request)

    def spawn(
        self, chart: Chart[Any], name: str | None = None, data: Any = None, **options: Unpack[SpawnOptions]
    ) -> ActorRef[Any]:
        return self.kernel.life.spawn(chart, name, data, options, self)

    def watch(self, actor: ActorRef[Any] | str, /) -> None:
        self.kernel.life.watch(self, self.kernel.address(actor))

    def ask(self, to: ActorRef[Any] | str, event: object, /, **fields: Any) -> Awaitable[Any]:
        self.kernel.refuse_in_hook("me.ask")
        return ask(self.kernel.address(to), *make_event(event, fields))

    def sleep(self, seconds: Duration) -> Awaitable[None]:
        self.kernel.refuse_in_hook("me.sleep")
        return self.kernel.agenda.sleep(seconds)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        self.kernel.refuse_in_hook("me.call")
        if not callable(function):
            raise UsageError("me.call takes the function and its arguments, as in `await me.call(fetch, url)`")
        return self.kernel.calls.run(function, args, kwargs)

    # What the engine needs from its host

    @property
    def observers(self) -> Observers:
        return self.kernel.observers

    def random_key(self) -> int:
        return key_for_name(self.kernel.seed, self.name)

    def conclude(self) -> None:
        self.kernel.life.conclude(self)

    def unhandled(self, letter: Letter) -> None:
        self.kernel.tally.unhandled += 1
        if self.kernel.observers.methods:
            self.kernel.observers.notify("on_unhandled", self.name, letter[1])

    def discard(self, letter: Letter, error: Exception | None) -> None:
        self.kernel.tally.mail -= 1
        if error is None:
            self.kernel.post.bury(self, letter)
        else:
            self.kernel.post.drop(self, letter, error)

    def count_payload(self, size: int) -> None:
        payloads.count_payload(self.kernel, size)

    def before_end(self) -> None:
        self.kernel.life.stop_children(self)

    def set_alarm(self, due: int) -> None:
        self.kernel.schedule.alarms.set(self, due)

    def start_ticking(self) -> None:
        self.ticking = True
        ties = self.ties  # no time is owed for when it had nothing to do
        if ties.pace is not None:
            ties.pace.last = self.clock.tick
        if ties is not NO_TIES:
            ties.handling_since = max(ties.handling_since, self.clock.tick - 1)
        self.kernel.schedule.enrol(self)

    def stop_ticking(self) -> None:
        if self.ticking:
            self.ticking = False
            if (pace := self.ties.pace) and pace.place:
                # A cohort is booked for its next turn before this one runs, and this actor needs no further turn.
                self.kernel.schedule.pacing.cancel(self, pace)
                pace.due = None
            self.kernel.schedule.enrol(self)

    def remember_input(self) -> None:
        if self.ties.pace is not None:
            self.ties.pace.leave()
        if self.clock.now < self.alarm:
            self.set_alarm(self.clock.now)

    def listen(self, patterns: tuple[str, ...], change: int) -> None:
        self.kernel.topics.subscribe(self, patterns, change)

    def start_task(self, task: Task) -> None:
        ties = self.tie()
        ties.tasks = {**(ties.tasks or {}), task: self.kernel.jobs.start(self, task.run, task=task)}

    def cancel_task(self, task: Task) -> None:
        if job := (self.ties.tasks or {}).pop(task, None):
            self.kernel.jobs.cancel(job)
