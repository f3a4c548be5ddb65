"""The bound of `engine.run.payloads`, on all the events that wait in a world together."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from fsm_actors.engine.run.payloads import overflow, queued_events
from fsm_actors.errors import MailboxFull
from fsm_actors.runtime.control import event_in

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel


def count_payload(kernel: Kernel, size: int) -> None:
    """Past the limit the world stops, as it does at `max_mail`, whatever any actor's `on_error` says."""
    if isinstance(kernel.failure, MailboxFull):  # the rest of the round need not weigh it all again
        raise kernel.failure.with_traceback(None)
    if error := overflow(kernel.clock, size, _waiting_events(kernel)):
        kernel.failure = kernel.failure or error
        raise kernel.failure


def _waiting_events(kernel: Kernel) -> Iterator[Any]:
    queues = [*kernel.post.boxes.values(), *kernel.post.current.values()]
    for actor in kernel.actors.values():
        yield from queued_events(actor)
        if held := actor.ties.held:
            queues.append(list(held))
    queues.append([entry[3].letter for entry in kernel.agenda.heap if entry[3].letter])
    for letter in chain.from_iterable(queues):
        if carried := event_in(letter):
            yield carried[1]
