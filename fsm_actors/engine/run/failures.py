"""What happens when the user's code raises: the error is noted, and the step goes on."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.events import Event, name_of
from fsm_actors.chart.model import Action
from fsm_actors.errors import Where, suggest
from fsm_actors.space.members import FIELD, Sighting

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

SWARM_HOST = "fsm_actors.swarm"  # the chart of an actor that holds a swarm


def caught(me: Entity, error: BaseException, places: Mapping[int, Action], event: Any) -> None:
    """Called by generated code. `places` tells which of the user's code each of its lines runs."""
    trace = error.__traceback__
    action = places.get(trace.tb_lineno) if trace else None
    if trace is None or action is None:
        raise error
    # The generated frame means nothing to a user; an expression gets one at its own line instead.
    error.__traceback__ = trace.tb_next
    if action.expression and action.where:
        error.__traceback__ = _frame_at(action.where, action, trace.tb_next)
    fail(me, error, action, event)


def fail(me: Entity, error: BaseException, action: Action, event: Any) -> None:
    work = me.ensure_work()
    if not isinstance(error, Exception):
        work.abort(error)
        return
    place = f" ({action.where})" if action.where else ""
    if me.program.model.name != SWARM_HOST:  # a swarm has named the place in the user's chart already
        error.add_note(
            f"in the {action.kind} `{action.label}`{place} of state {action.node.label!r}, "
            f"chart {me.program.model.name!r}, on the event {name_of(event)!r}"
        )
    if isinstance(error, AttributeError) and (advice := _advice(me, error, action)):
        error.args = (advice,)
    elif action.expression and type(error) is OverflowError and error.args[:1] == (errno.ERANGE,):
        error.args = ("the power is too large for a float",)  # Python gives only the C library's error code
    work.errors.append((error, action))
    if action.kind == "guard":
        work.broken.add(action)


def _advice(me: Entity, error: AttributeError, action: Action) -> str | None:
    """A better message for the commonest slips. Saying this in a `__getattr__` would slow down every read."""
    name, holder = error.name, error.obj
    if isinstance(holder, Event):
        test = f"for an optional field, test `{name!r} in event`"
        return f"the event {holder.type!r} has no field {name!r} ({test}){suggest(name, vars(holder))}"
    if isinstance(holder, Sighting):
        return holder.lacks(str(name).removeprefix(FIELD))
    if holder is not me:
        return None
    if name in action.part.schema.fields:
        return f"`me` has no {name!r}; write me.data.{name}"
    return f"`me` has no {name!r}; a callback's first parameter is `me`, and the event or `dt` is its second"


def _frame_at(where: Where, action: Action, rest: TracebackType | None) -> TracebackType | None:
    code = compile("raise LookupError", where.file, "exec")
    try:
        exec(code.replace(co_name=f"<{action.kind} of {action.node.label}>", co_firstlineno=where.line or 1), {})
    except LookupError as marker:
        inner = marker.__traceback__ and marker.__traceback__.tb_next
        if inner:
            # The instruction before the first has no columns, so no carets are drawn under the chart's line.
            return TracebackType(rest, inner.tb_frame, -1, where.line or 1)
    return rest
