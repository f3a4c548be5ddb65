"""The functions that the expressions of an imported machine call when it runs."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Final

from fsm_actors.chart.events import event_of
from fsm_actors.chart.formats.imported import data_for
from fsm_actors.errors import DataError, warn

CHILDREN: Final = "xstate_children"
"""The field that lists each invoked chart until it has stopped: its id (None after its state's exit) and actor."""


def as_task(function: Callable[..., Any], count: int, given: Any) -> Callable[[Any], Any]:
    """`function` takes `count` of `me` and the input."""

    async def run(me: Any) -> Any:
        result = function(me, copy.deepcopy(given)) if count == 2 else function(me) if count else function()
        return await result if inspect.isawaitable(result) else result

    return run


def starter(chart: Any, name: str, given: Any) -> Callable[[Any], None]:
    def start(me: Any) -> None:
        data = copy.deepcopy(data_for(chart, given)) if isinstance(given, dict) else {}
        child = me.spawn(chart, data=data, on_error="stop")  # its failure is for `onError`, and comes with its end
        getattr(me.data, CHILDREN).append([name, child])
        me.watch(child)

    return start


def child_named(me: Any, name: str) -> Any:
    for key, child in getattr(me.data, CHILDREN):
        if key == name:
            return child
    raise DataError(f"the invoked chart {name!r} is not running; send to it only while its state is active")


def leave(me: Any, name: str) -> None:
    for entry in getattr(me.data, CHILDREN):
        if entry[0] == name:
            entry[0] = None
            entry[1].stop()


def is_from_child(me: Any, event: Any, name: str | None) -> bool:
    """Whether this `stopped` tells of the chart that was invoked as `name`."""
    return [name, getattr(event, "actor", None)] in getattr(me.data, CHILDREN)


def forget(me: Any, event: Any, name: str | None) -> None:
    getattr(me.data, CHILDREN).remove([name, event.actor])


def send_later(me: Any, delay: float, name: str, fields: dict[str, Any], key: Any) -> None:
    me.emit_after(delay, event_of(name, fields), key=key)


def cancel(me: Any, key: str) -> None:
    me.cancel(key)


def check_result(me: Any, name: str, result: Any) -> None:
    """Warns of an action that is written for `assign`. Applying its result would be wrong for any other action."""
    if isinstance(result, Mapping) and (fields := [key for key in map(str, result) if hasattr(me.data, key)]):
        warn(
            f"the action {name!r} returned a new value for {fields[0]!r}, but what an action returns is ignored; "
            f"assign it, as in `me.data.{fields[0]} = ...` or `me.set({fields[0]}=...)`"
        )


def fail(error: BaseException) -> None:
    """For an error of invoked work that no transition has taken."""
    raise error


def stand_in() -> Any:
    raise DataError("this chart was read without its bindings, so it cannot run")
