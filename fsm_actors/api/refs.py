"""`ActorRef`: an actor as others see it."""

from __future__ import annotations

from collections.abc import Coroutine
from enum import Enum
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from zlib import crc32

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.context import UpdateStrategy
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.events import make_event, name_of
from fsm_actors.chart.handles import D, EventName, Target
from fsm_actors.describe.view import DescribedView
from fsm_actors.runtime.core import messages
from fsm_actors.runtime.core.actor import Address
from fsm_actors.runtime.core.options import check_strategy
from fsm_actors.runtime.me import Me

if TYPE_CHECKING:
    from fsm_actors.api.signatures import NotAnEvent
    from fsm_actors.chart.objects import Request

T = TypeVar("T")


class ActorRef(Address[D], DescribedView[D]):
    """A reference to an actor, through which you read it and send it messages. `spawn` returns one.

    Note that every call that changes the actor, including `set` and `stop`, is a message. It waits in the mailbox
    behind earlier messages, so the actor has not changed yet when the call returns.
    """

    __slots__ = ()
    _me: Me

    @property
    def chart(self) -> Chart[D]:
        """The chart that the actor runs."""
        return chart_of(self._me.program.model.spec)

    @property
    def alive(self) -> bool:
        """Whether the actor is still running. You can read its data after it has ended."""
        return self._me.alive

    @property
    def reason(self) -> str | None:
        """Why the actor ended: "finished", "stopped", "error", "parent" or "shutdown". It is None until then."""
        return self._me.ending and self._me.ending.reason

    @property
    def error(self) -> BaseException | None:
        """The exception that ended the actor, or None."""
        return self._me.ending and self._me.ending.error

    @overload
    def send(self, event: str | Enum, /, **fields: Any) -> Coroutine[Any, Any, None]: ...
    @overload
    def send(self, event: float | list[Any] | dict[Any, Any], /, **fields: Any) -> NotAnEvent: ...
    @overload
    def send(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, None]: ...
    def send(self, event: object, /, **fields: Any) -> Any:
        """Puts an event into the actor's mailbox, and waits only if that is full. Await it.

        The keywords are the event's fields. Use `ask` to wait until the event has been handled.
        """
        self._me.kernel.status.refuse_in_hook("ref.send")
        return self._me.kernel.waits.send(self._me, *make_event(event, fields))

    def send_nowait(self, event: object, /, **fields: Any) -> None:
        """Puts an event into the actor's mailbox without waiting. The keywords are the event's fields.

        Raises `MailboxFull` if the mailbox is full, unless the actor has an `overflow` policy that drops messages.
        """
        name, message = make_event(event, fields)
        self._me.kernel.inlet.send_nowait(self._me, name, message)

    def send_threadsafe(self, event: object, /, **fields: Any) -> None:
        """Sends an event from any thread. It does not wait or raise when the actor's mailbox is full."""
        self._me.kernel.inlet.send_threadsafe(self._me, (*make_event(event, fields), None, None))

    @overload
    def ask(self, event: Request[T], /) -> Coroutine[Any, Any, T]: ...
    @overload  # where mypy expects another reply it passes over the overload above, and must not reach `Any`
    def ask(self, event: Request[object], /) -> Coroutine[Any, Any, object]: ...  # type: ignore[overload-cannot-match]
    @overload
    def ask(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]: ...
    def ask(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]:
        """Sends an event, and returns what its handler returns. Await it. The keywords are the event's fields.

        Raises `Unhandled` if no state takes the event, `ActorStopped` if the actor ends first, and `Deadlock` if actors
        would wait for each other. An exception in the handler is raised here too.
        """
        self._me.kernel.status.refuse_in_hook("ref.ask")
        name, message = make_event(event, fields)
        return self._me.kernel.waits.ask(self._me, name, message)

    def wait_for(self, state: Target, timeout: Duration | None = None) -> Coroutine[Any, Any, None]:
        """Waits until the messages sent so far are handled and the actor is in `state`. Await it.

        It does not see a state that the actor only passes through. Raises `TimeoutError` after `timeout` of world time,
        and `ActorStopped` if the actor ends first.
        """
        self._me.kernel.status.refuse_in_hook("ref.wait_for")
        return self._me.kernel.waits.wait_for(self._me, self._me.program.find(state), timeout)

    def join(self) -> Coroutine[Any, Any, None]:
        """Waits until the actor has ended. Await it."""
        self._me.kernel.status.refuse_in_hook("ref.join")
        return self._me.kernel.waits.join(self._me)

    def hold(self, name: EventName) -> None:
        """Keeps `name` in the event set, which rules test with `events`, as for a key that is held down.

        Note that a `poll` rule never sees a name that is held and released between two ticks.
        """
        self._control(messages.Hold(name_of(name), True))

    def release(self, name: EventName) -> None:
        """Takes a name that `hold` has kept out of the event set."""
        self._control(messages.Hold(name_of(name), False))

    def set(self, /, **fields: Any) -> None:
        """Sends a message that assigns data fields. Raises `DataError` at once for an unknown field or a wrong type."""
        self._control(messages.SetFields(self._me.program.model.schema.checked(fields)))

    def unset(self, *fields: str) -> None:
        """Sends a message that resets these data fields to their defaults. With no names, it resets all of them."""
        self._control(messages.SetFields(self._me.program.model.schema.defaults(fields)))

    def pause(self) -> None:
        """Pauses the actor: its messages wait, and its timers and updates stand still, until `resume`."""
        self._control(messages.Pause())

    def resume(self) -> None:
        """Lets an actor go on after `pause`."""
        self._control(messages.Resume())

    def set_update(self, strategy: UpdateStrategy | None) -> None:
        """Changes the actor's update strategy. With None, it polls and updates in each tick."""
        check_strategy(strategy)
        self._control(messages.SetUpdate(strategy))

    def update(self) -> None:
        """Makes an actor that has an update strategy poll and update in the next tick."""
        self._control(messages.RequestUpdate())

    def stop(self, grace: Duration = 0) -> None:
        """Ends the actor once it has handled the messages that were sent before.

        The stop does not wait for room in the mailbox, a pause or an async handler. With a `grace`, the actor is first
        sent the event `stopping`. If a rule takes that event, the actor may run for that much longer.
        """
        self._control(messages.Stop(to_seconds(grace)))

    def _control(self, control: messages.Control) -> None:
        self._me.kernel.inlet.send_control(self._me, messages.control_envelope(control))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __hash__(self) -> int:
        # Not the address, so that a set of references has one order in every run and on every shard.
        return crc32(self._me.name.encode("utf-8", "surrogatepass"))

    def __repr__(self) -> str:
        return f"<ActorRef {self.name}>"
