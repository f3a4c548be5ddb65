"""Control messages as they are stored: a name, and a detail made of plain values."""

from __future__ import annotations

from types import NoneType
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.json_checks import expect, real
from fsm_actors.runtime.core import messages
from fsm_actors.runtime.core.messages import Control
from fsm_actors.runtime.core.options import Every, check_strategy

_ERROR: Final = Exception | NoneType
_KINDS: Final[dict[str, tuple[Any, tuple[Any, ...]]]] = {  # by stored name: the class, and the types of its fields
    "set": (messages.SetFields, (dict,)),
    "hold": (messages.Hold, (str, bool)),
    "published": (messages.Published, (str, object)),
    "escalated": (messages.Escalated, (BaseException,)),
    "look": (messages.WatchState, (object,)),
    "act": (messages.TaskRequest, (int, str, tuple, dict)),
    "task_ended": (messages.TaskEnded, (int, object, _ERROR)),
    "handler_ended": (messages.HandlerEnded, (int, object, _ERROR)),
    "update": (messages.RequestUpdate, ()),
    "set_update": (messages.SetUpdate, (object,)),
    "stopping": (messages.OfferStop, (object,)),
    "stop": (messages.Stop, (object,)),
    "pause": (messages.Pause, ()),
    "resume": (messages.Resume, ()),
    "restart": (messages.StartAgain, ()),
    "release": (messages.Release, ()),
    "granted": (messages.Granted, ()),
    "preempted": (messages.Preempted, ()),
}
NAMES: Final = {cls: name for name, (cls, _) in _KINDS.items()}
_METHODS: Final = ("", "goto", "push", "pop", "emit", "stop", "set", "unset", "watch")


class _NoOne:
    """Stands for a `wait_for` whose caller is gone. Its message still takes its place among the others."""

    def begin(self) -> None: ...
    def look(self) -> None: ...


def detail_of(control: Control) -> Any:
    """None for no fields, the value of a single field, or else a tuple of them all."""
    values = tuple(control)
    return values if len(values) > 1 else next(iter(values), None)


def control_from(name: str, detail: Any) -> Control:
    cls, types = _KINDS[name]
    values = expect(detail, tuple) if len(types) > 1 else (detail,)[: len(types)]
    control: Control = cls(*values)
    match control:
        case messages.WatchState():
            return messages.WatchState(_NoOne())
        case messages.Stop() | messages.OfferStop():
            return control._replace(grace=real(detail, 0, limits.LONGEST_DURATION))
        case messages.SetUpdate():
            return messages.SetUpdate(checked_strategy(detail))
    fits = all(map(isinstance, values, types))
    if fits and isinstance(control, messages.SetFields):
        fits = all(type(field) is str for field in control.values)
    if not fits or (isinstance(control, messages.TaskRequest) and control.method not in _METHODS):
        raise ValueError(f"a `{name}` message holds {detail!r:.40}")
    return control


def checked_strategy(strategy: Any) -> Any:
    check_strategy(strategy)
    return Every(strategy.ticks) if type(strategy) is Every else strategy
