"""`DurableRef`: a stored actor as others see it. It is only a name, so it stays good across restarts."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self
from zlib import crc32

from fsm_actors import limits
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.events import make_event
from fsm_actors.chart.handles import D, Target
from fsm_actors.durable.records import Reading
from fsm_actors.errors import UsageError


class Port(Protocol):
    """What a reference needs of its world."""

    running: Any  # the actor whose hook is running, if one is

    def send(self, to: str, name: str, event: Any, once: str | None) -> Coroutine[Any, Any, None]: ...
    def ask(self, to: str, name: str, event: Any, once: str | None) -> Coroutine[Any, Any, Any]: ...
    def read(self, name: str) -> Coroutine[Any, Any, Reading[Any]]: ...
    def wait_for(self, name: str, state: Target, timeout: Duration | None) -> Coroutine[Any, Any, None]: ...


class DurableRef(Generic[D]):
    """A reference to an actor in a durable world's database, as `world[name]` and `spawn` return it."""

    __slots__ = ("_port", "_name", "_once", "__weakref__")

    def __init__(self, port: Port, name: str, once: str | None = None) -> None:
        self._port, self._name, self._once = port, name, once

    @property
    def name(self) -> str:
        """The actor's name, under which it is stored."""
        return self._name

    def once(self, key: str) -> Self:
        """Returns a reference whose `send` or `ask` takes effect only the first time that it is used with `key`.

        A repeated call changes nothing, and returns the first reply. So it is safe to try again after any failure.
        """
        return type(self)(self._port, self._name, checked_name(key, "a `once` key"))

    def send(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, None]:
        """Sends an event, and returns once it is stored. It may not have been handled yet.

        The keywords are the event's fields. If the database fails, it raises `Unavailable` or `OutcomeUnknown`.
        """
        return self._outside("send").send(self._name, *checked_event(event, fields), self._once)

    def ask(self, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]:
        """Sends an event, and returns the reply once the event has been handled and committed.

        The keywords are the event's fields. Raises `Unhandled`, `ActorStopped`, or the handler's own exception. If the
        database fails, it raises `Unavailable` or `OutcomeUnknown`.
        """
        return self._outside("ask").ask(self._name, *checked_event(event, fields), self._once)

    def read(self) -> Coroutine[Any, Any, Reading[D]]:
        """Returns a `Reading` of the actor as any process last committed it."""
        return self._outside("read").read(self._name)

    def wait_for(self, state: Target, timeout: Duration | None = None) -> Coroutine[Any, Any, None]:
        """Waits until the messages sent so far are handled and the actor is in `state`.

        Raises `TimeoutError` after `timeout` of real time, and `ActorStopped` if the actor ends first.
        """
        return self._outside("wait_for").wait_for(self._name, state, timeout)

    def _outside(self, call: str) -> Port:
        if self._port.running is not None:
            raise UsageError(f"ref.{call} must be awaited, and no one can await in a hook; use me.send, or a task")
        return self._port

    if not TYPE_CHECKING:  # so that a type checker still flags these

        def __getattr__(self, name):
            if name in ("data", "states", "stacks", "alive", "outcome", "reason", "error", "is_in", "chart", "choices"):
                raise UsageError(
                    f"the durable actor {self._name!r} may be in another process, so its reference has no `{name}`; "
                    "in a hook, send it mail, and elsewhere use `await ref.read()`"
                )
            raise AttributeError(f"a durable actor's reference has no {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DurableRef) and other._name == self._name

    def __hash__(self) -> int:
        return crc32(self._name.encode("utf-8", "surrogatepass"))  # so that a set has one order in every process

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<DurableRef {self._name}>"


def is_name(text: object) -> bool:
    """Whether both databases can store and index `text` as a name."""
    try:
        return isinstance(text, str) and "\0" not in text and 0 < len(text.encode()) <= limits.DURABLE_NAME_BYTES
    except UnicodeError:
        return False


def checked_name(text: Any, what: str = "an actor's name") -> str:
    if not is_name(text):
        rule = f"text of 1 to {limits.DURABLE_NAME_BYTES:,} bytes, with no NUL and no lone surrogate"
        raise UsageError(f"{what} must be {rule}, not {text!r:.80}")
    return str.__str__(text)


def checked_event(event: object, fields: dict[str, Any]) -> tuple[str, Any]:
    """As `make_event`. The keyword `once` is refused, since it looks like a key and would prevent no repeat."""
    if "once" in fields and not isinstance(event, type):
        raise UsageError(
            "once= would be only a field of the event; to make a call safe to repeat, write `ref.once(key).send(...)` "
            "or `ref.once(key).ask(...)`, and for a field of that name, pass `Event(name, once=...)`"
        )
    return make_event(event, fields)


def name_in(to: Any) -> str:
    """Returns the name of the receiver of a `me.send`."""
    if isinstance(to, DurableRef):
        if to._once is not None:
            raise UsageError("me.send takes no `once` key; in a task, write `await ref.once(key).send(...)`")
        return to.name
    if to is None:
        raise UsageError("None is no address; me.sender is None for mail from outside, so return a reply instead")
    if not isinstance(to, str):
        raise UsageError(f"{to!r:.80} is no address; the first argument is a durable actor's reference or name")
    return checked_name(to)
