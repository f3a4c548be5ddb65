"""An actor as its hooks and the engine see it. Each method only passes the work on to a part of the world."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Final

from fsm_actors.chart.durations import Duration
from fsm_actors.chart.events import Event, make_event, warn_of_hidden_type
from fsm_actors.chart.model import Acquisition, Task
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.randomness import key_for_name
from fsm_actors.engine.run.records import Claim
from fsm_actors.engine.run.size_limits import overflow, queued_events
from fsm_actors.errors import MailboxFull, UsageError
from fsm_actors.runtime.core.actor import FREE, Actor, Address
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.core.messages import Control, Envelope, EventEnvelope, event_in
from fsm_actors.runtime.core.options import Settings
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.mail import contexts
from fsm_actors.runtime.tasks.calls import Request
from fsm_actors.runtime.tasks.waits import Reply
from fsm_actors.runtime.time.agenda import Scheduled

_new: Final = object.__new__


class Me(Actor):
    """`Context` describes the methods for users. References and worlds are `Any` here, as their classes lie above."""

    __slots__ = ("kernel",)
    ref: Any

    def __init__(self, kernel: Kernel, name: str, order: int, settings: Settings) -> None:
        self.kernel = kernel
        self.name = name
        self.number = self.order = order
        self.settings = settings
        self.alive = True
        self.blocked = FREE
        self.spawner = self.ending = None
        self.ref = ref = kernel.ref_type()
        ref._me = self

    # For users

    @property
    def parent(self) -> Any:
        return self.spawner and self.spawner.ref

    @property
    def children(self) -> list[Any]:
        return [child.ref for child in self.kernel.family.children_of(self) if child.alive]

    @property
    def world(self) -> Any:
        return self.kernel.world

    @property
    def shared(self) -> Any:
        return self.kernel.shared

    def send(self, to: Any, event: object, /, **fields: Any) -> None:
        # The usual cases of `make_event`, `Directory.address` and `Post.put` are in line, to save three calls.
        if type(event) is str:
            message = _new(Event)
            message.type = event
            message.__dict__ = fields
            if "type" in fields:
                warn_of_hidden_type(event)
        else:
            event, message = make_event(event, fields)
        kernel = self.kernel
        if type(to) is not kernel.direct_ref_type or (target := to._me).clock is not self.clock:
            if type(to) is EntityRef:
                to._post(event, message, self.ref)
                return
            target = kernel.directory.address(to)
            if kernel.post.carrying:
                kernel.post.put(target, (event, message, self.ref, None))
                return
        if target in (boxes := kernel.post.boxes):
            kernel.post.put(target, (event, message, self.ref, None))
        else:
            boxes[target] = [(event, message, self.ref, None)]

    def send_after(self, delay: Duration, to: Any, event: object, /, **fields: Any) -> Scheduled:
        if isinstance(delay, Address) or isinstance(to, int | float):
            raise UsageError("the delay comes first, as in me.send_after(3, me.ref, 'ring')")
        envelope = (*self.event_to_send(event, fields), self.ref, None)
        return Scheduled(self.kernel.agenda.post_later(delay, self, *self.kernel.directory.route(to, envelope)))

    def publish(self, event: object, /, **fields: Any) -> None:
        self.kernel.topics.publish(*self.event_to_send(event, fields), self.ref)

    def reply_later(self) -> Reply:
        return Reply(self.request)

    def spawn(self, chart: Any, name: str | None = None, data: Any = None, **options: Any) -> Any:
        return self.kernel.life.spawn(chart, name, data, options, self)

    def watch(self, actor: Any, /) -> None:
        self.kernel.family.watch(self, self.kernel.directory.address(actor))

    def ask(self, to: Any, event: object, /, **fields: Any) -> Awaitable[Any]:
        self.kernel.status.refuse_in_hook("me.ask")
        return self.kernel.waits.ask(self.kernel.directory.address(to), *self.event_to_send(event, fields))

    def sleep(self, seconds: Duration) -> Awaitable[None]:
        self.kernel.status.refuse_in_hook("me.sleep")
        return self.kernel.waits.sleep(seconds)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        self.kernel.status.refuse_in_hook("me.call")
        if not callable(function):
            raise UsageError("me.call takes the function and its arguments, as in `await me.call(fetch, url)`")
        return self.kernel.calls.run(Request(function, args, kwargs))

    # For the parts of the world

    def receive(self, envelope: Envelope) -> None:
        self.kernel.dispatcher.receive(self, envelope)

    def lose(self, control: Control) -> None:
        self.kernel.dispatcher.lose(self, control)

    def reroute(self) -> None:
        self.kernel.dispatcher.reroute(self)

    def refresh(self) -> None:
        self.kernel.dispatcher.reroute(self)
        self.kernel.scheduler.enrol(self)

    # For the engine

    @property
    def observers(self) -> Observers:
        return self.kernel.status.observers

    def random_key(self) -> int:
        return key_for_name(self.kernel.seed, self.name)

    def with_context(self, envelope: EventEnvelope) -> EventEnvelope:
        return contexts.with_context(envelope) if self.kernel.post.carrying else envelope

    def lateness(self, due: int) -> float:
        return super().lateness(due) + self.kernel.driver.lag()

    def conclude(self) -> None:
        self.kernel.life.conclude(self)

    def unhandled(self, envelope: EventEnvelope) -> None:
        status = self.kernel.status
        status.counters.unhandled += 1
        if status.observers.methods:
            _, event, _, _ = envelope
            status.observers.notify("on_unhandled", self.name, event)

    def discard(self, envelope: EventEnvelope, error: Exception | None) -> None:
        self.kernel.status.counters.mail -= 1
        if error is None:
            self.kernel.post.dead_letter(self, envelope)
        else:
            self.kernel.post.drop(self, envelope, error)

    def count_payload(self, size: int) -> None:
        """Past the limit the world stops, as it does at `max_mail`, whatever any actor's `on_error` says."""
        status = self.kernel.status
        if isinstance(status.failure, MailboxFull):  # the rest of the round need not weigh it all again
            raise status.failure.with_traceback(None)
        if error := overflow(self.clock, size, _waiting_events(self.kernel)):
            raise status.fail_instead(status.failure or error)

    def before_end(self) -> None:
        if self in self.kernel.family.children:
            self.kernel.life.stop_children(self)

    def set_alarm(self, due: int) -> None:
        self.kernel.scheduler.alarms.set(self, due)

    def begin_turn(self) -> bool:
        return self.kernel.scheduler.begin_turn(self)

    def start_ticking(self) -> None:
        self.kernel.scheduler.start_ticking(self)

    def stop_ticking(self) -> None:
        self.kernel.scheduler.stop_ticking(self)

    def remember_input(self) -> None:
        self.kernel.scheduler.remember_input(self)

    def listen(self, patterns: tuple[str, ...], change: int) -> None:
        self.kernel.topics.subscribe(self, patterns, change)

    def join_queue(self, acquisition: Acquisition, resource: Any, amount: Any, rank: Any) -> Claim | None:
        return self.kernel.resources.request(self, acquisition, resource, amount, rank)

    def start_task(self, task: Task) -> None:
        self.kernel.jobs.start_task(self, task)

    def cancel_task(self, task: Task) -> None:
        self.kernel.jobs.cancel_task(self, task)


def _waiting_events(kernel: Kernel) -> Iterator[Any]:
    for actor in dict.values(kernel.directory):
        yield from queued_events(actor)
    carried = filter(None, map(event_in, (*kernel.post.all_envelopes(), *kernel.agenda.all_envelopes())))
    yield from (event for _, event, _, _ in carried)
