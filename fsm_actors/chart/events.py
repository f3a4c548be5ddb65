"""Events, their names, and the patterns that rules match them with."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.objects import declared_names, has_fields
from fsm_actors.errors import UsageError, warn

ERROR: Final = "error.execution"
_new: Final = object.__new__


class Event:
    """An event that was sent by name, as a handler receives it.

    `event.type` is its name. Read a field as `event.damage` or `event["damage"]`, and all of them with `vars(event)`.
    """

    __slots__ = ("type", "__dict__")
    type: str

    def __init__(self, type: str, /, **fields: Any) -> None:
        self.type = type
        self.__dict__ = fields
        if "type" in fields:
            warn_of_hidden_type(type)

    def __getitem__(self, field: str) -> Any:
        """Returns the value of the field that has this name."""
        return self.__dict__[field]

    def __contains__(self, field: str) -> bool:
        """Returns whether the event has a field of this name."""
        return field in self.__dict__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and self.type == other.type and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(self.type)

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in self.__dict__.items())
        return f"Event({self.type!r}{fields})"

    if TYPE_CHECKING:  # a real __getattr__ would slow down every read of a field

        def __getattr__(self, field: str) -> Any: ...


class SharedEvent(Event):
    """An event with no fields that every send of its name reuses, so no handler may write to it."""

    __slots__ = ()

    def __init__(self, type: str, /) -> None:
        object.__setattr__(self, "type", type)

    def __setattr__(self, field: str, value: object) -> None:
        raise UsageError(f"the event {self.type!r} is read-only; keep {field!r} in me.data, or send a new event")

    def __reduce__(self) -> tuple[Any, ...]:
        return Event, (self.type,)


class _Signal(Enum):
    """A handler returns `BUBBLE` to decline its event, which then goes on to the next rule or the parent state."""

    BUBBLE = "BUBBLE"

    def __repr__(self) -> str:
        return self.name


if TYPE_CHECKING:

    class _AnyReply(Any):  # type: ignore[misc]
        """Like `NotImplemented`, it can be returned by a function of any declared result."""

    BUBBLE: Final = _AnyReply()
else:
    BUBBLE: Final = _Signal.BUBBLE
"""Returned by a handler to decline its event, so that the next state is asked."""


def warn_of_hidden_type(name: str) -> None:
    warn(
        f"the event {name!r} has a field called 'type', but event.type is always the event's name; "
        "rename the field, or read it as event['type']"
    )


def type_of(event: object) -> str:
    """`event.type` in an expression. Python code reads an instance's own field, so only here can that be hidden."""
    name = name_of(event)
    if type(event) is not Event and "type" in declared_names(event.__class__):
        warn(
            f"the event {name!r} has a field called 'type', but in an expression event.type is always the event's "
            "name; rename the field, or read it in a Python function"
        )
    return name


def event_of(name: str, fields: dict[str, Any]) -> Event:
    """An event that owns `fields`, with no warning: for one that is rebuilt, or whose fields are read another way."""
    event = _new(Event)
    event.type, event.__dict__ = name, fields
    return event


def name_of(event: object) -> str:
    """The name of a string, an enum member, an `Event`, or a class of events or its instance."""
    if isinstance(event, Enum):
        return event.value if isinstance(event.value, str) else event.name
    if isinstance(event, str):
        return str(event)
    if isinstance(event, Event):
        return event.type
    cls: Any = event if isinstance(event, type) else type(event)
    if has_fields(cls):
        return str(cls.__name__)
    raise UsageError(
        f"{event!r} is not an event; use a name, a string enum member or a dataclass, or a class of attrs or pydantic"
    )


def make_event(event: object, fields: dict[str, Any]) -> tuple[str, Any]:
    """The name and the object that handlers get, for the arguments of any `send`."""
    if type(event) is str:
        message = _new(Event)  # the caller's keywords are its own, so they need no copy
        message.type, message.__dict__ = event, fields
        if "type" in fields:
            warn_of_hidden_type(event)
        return event, message
    name = name_of(event)
    if isinstance(event, str | Enum):
        return name, Event(name, **fields)
    if isinstance(event, type):
        return name, event(**fields)
    if fields:
        raise UsageError(f"the event {name!r} has its fields already; put {', '.join(fields)} inside it")
    return name, event


def matches(pattern: str, name: str) -> bool:
    """Whether a rule's pattern (exact, `*` or `x.*`) takes the event `name`."""
    return pattern in patterns_for(name)


def patterns_for(name: str) -> list[str]:
    """All the patterns that match `name`."""
    words = name.split(".")
    below = [".".join(words[:length]) + ".*" for length in range(1, len(words) + 1)]
    return list(dict.fromkeys([name, *below] if name == ERROR else [name, *below, "*"]))
