"""Carrying a sender's `contextvars` to the code that its mail runs.

A message gets a copy of the running context where it is sent, and the dispatcher opens it inside that copy. So what a
handler sends or starts has the same variables in turn. Contexts are never saved or recorded.
"""

from __future__ import annotations

from contextvars import Context, copy_context
from typing import Any, Final, TypeVar

from fsm_actors.engine.run.records import CarriedEnvelope
from fsm_actors.runtime.core.entity_refs import PARCEL
from fsm_actors.runtime.core.messages import Granted, Preempted, Release, StartAgain
from fsm_actors.runtime.core.status import CALLING, CURRENT

L = TypeVar("L", bound=tuple[Any, ...])  # a message, with whatever its host keeps for an ask
_FOR_NO_SENDER: Final = (Granted, Preempted, Release, StartAgain)  # these must not inherit a sender's context


def capture() -> Context:
    """The running context, without the variables that say which coroutine of a world is running."""
    context = copy_context()
    for variable in (CURRENT, CALLING):
        if variable.get() is not None:
            context.run(variable.set, None)
    return context


def with_context(envelope: L) -> L:
    """A message that has waited keeps the context that it has. A swarm's parcel has many senders, and gets none."""
    name, content, _, _ = envelope
    if type(envelope) is not tuple or name == PARCEL or isinstance(content, _FOR_NO_SENDER):
        return envelope
    carried = CarriedEnvelope(envelope)
    carried.context = capture()
    return carried  # type: ignore[return-value]
