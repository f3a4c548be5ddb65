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
from fsm_actors.runtime.core import letters
from fsm_actors.runtime.core.actor import Address
from fsm_actors.runtime.core.options import check_strategy
from fsm_actors.runtime.me import Me

if TYPE_CHECKING:
    from fsm_actors.api.signatures import NotAnEvent
    from fsm_actors.chart.objects import Request

T = TypeVar("T")


class ActorRef(Address[D], DescribedView[D]):
    """An actor as others see it. All that changes it is queued in order with its mail.

    Wherever an event is sent, every keyword is payload.
    """

    __slots__ = ()
    _me: Me

    @property
    def chart(self) -> Chart[D]:
        return chart_of(self._me.program.model.spec)

    @property
    def alive(self) -> bool:
        return self._me.alive

    @property
    def reason(self) -> str | None:
        """Why it ended: "finished", "stopped", "error", "parent" or "shutdown". None while it lives."""
        return self._me.ending and self._me.ending.reason

    @property
    def error(self) -> BaseException | None:
        """The error that ended it, if one did."""
        return self._me.ending and self._me.ending.error

    @overload
    def send(self, event: str | Enum, /, **fields: Any) -> Coroutine[Any, Any, None]: ...
    @overload
    def send(self, event: float | list[Any] | dict[Any, Any], /, **fields: Any) -> NotAnEvent: ...
    @overload
    def send(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, None]: ...
    def send(self, event: object, /, **fields: Any) -> Any:
        """Sends an event, waiting only while the mailbox is full."""
        self._me.kernel.status.refuse_in_hook("ref.send")
        return self._me.kernel.waits.send(self._me, *make_event(event, fields))

    def send_nowait(self, event: object, /, **fields: Any) -> None:
        """Sends an event, or raises `MailboxFull`."""
        name, message = make_event(event, fields)
        self._me.kernel.inlet.send_nowait(self._me, name, message)

    def send_threadsafe(self, event: object, /, **fields: Any) -> None:
        """Sends an event from any thread. Only the world's ceiling on mail limits it."""
        self._me.kernel.inlet.send_threadsafe(self._me, (*make_event(event, fields), None, None))

    @overload
    def ask(self, event: Request[T], /) -> Coroutine[Any, Any, T]: ...
    @overload  # where mypy expects another reply it passes over the overload above, and must not reach `Any`
    def ask(self, event: Request[object], /) -> Coroutine[Any, Any, object]: ...  # type: ignore[overload-cannot-match]
    @overload
    def ask(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]: ...
    def ask(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]:
        """Sends an event and returns the reply.

        Raises `Unhandled`, `ActorStopped`, `Deadlock`, or the handler's own error.
        """
        self._me.kernel.status.refuse_in_hook("ref.ask")
        name, message = make_event(event, fields)
        return self._me.kernel.waits.ask(self._me, name, message)

    def wait_for(self, state: Target, timeout: Duration | None = None) -> Coroutine[Any, Any, None]:
        """Waits until the mail sent so far is handled and the actor rests in `state`.

        Raises `TimeoutError` after `timeout` of world time, or `ActorStopped`.
        """
        self._me.kernel.status.refuse_in_hook("ref.wait_for")
        return self._me.kernel.waits.wait_for(self._me, self._me.program.find(state), timeout)

    def join(self) -> Coroutine[Any, Any, None]:
        """Waits until the actor has ended."""
        self._me.kernel.status.refuse_in_hook("ref.join")
        return self._me.kernel.waits.join(self._me)

    def hold(self, name: EventName) -> None:
        """Keeps `name` in the event set until `release`, as for a key that is down."""
        self._control(letters.Hold(name_of(name), True))

    def release(self, name: EventName) -> None:
        self._control(letters.Hold(name_of(name), False))

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields. A value that does not fit is refused here and now."""
        self._control(letters.SetFields(self._me.program.model.schema.checked(fields)))

    def unset(self, *fields: str) -> None:
        """Puts fields, or with no names all of them, back to the chart's defaults."""
        self._control(letters.SetFields(self._me.program.model.schema.defaults(fields)))

    def pause(self) -> None:
        """Makes its mail wait and its time stand still until `resume`."""
        self._control(letters.Pause())

    def resume(self) -> None:
        self._control(letters.Resume())

    def set_update(self, strategy: UpdateStrategy | None) -> None:
        """Switches its update strategy; None is a turn in each tick."""
        check_strategy(strategy)
        self._control(letters.SetUpdate(strategy))

    def update(self) -> None:
        """Gives an actor that has an update strategy a turn in the next tick."""
        self._control(letters.RequestUpdate())

    def stop(self, grace: Duration = 0) -> None:
        """Ends the actor, even if its mailbox is full, it is paused, or an async handler has it.

        With a `grace` it is first offered `stopping` and, if it takes that, has so long to finish.
        """
        self._control(letters.Stop(to_seconds(grace)))

    def _control(self, control: letters.Control) -> None:
        self._me.kernel.inlet.send_control(self._me, letters.control_letter(control))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __hash__(self) -> int:
        # Not the address, so that a set of references has one order in every run and on every shard.
        return crc32(self._me.name.encode("utf-8", "surrogatepass"))

    def __repr__(self) -> str:
        return f"<ActorRef {self.name}>"
