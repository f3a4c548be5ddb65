"""The bounds on what large values add up to, in a machine's data and in the events that wait.

Weighing every event on its way in and out of each queue would slow all mail. So expressions report only the large
payloads that they make, and each time those add up to a part of the limit, all that still waits is weighed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final

from fsm_actors import limits
from fsm_actors.chart.language.sizes import total_weight
from fsm_actors.engine.clock import Clock
from fsm_actors.engine.run.records import Claim, Done, Move, Result
from fsm_actors.errors import DataError, MailboxFull

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

_CHECKS: Final = 4  # how often the mail is weighed while as much as the limit is sent


def count_payload(me: Entity, size: int) -> None:
    """Counts a payload of a machine that runs alone. Past the limit its call ends, whatever its rules for errors."""
    if error := overflow(me.clock, size, queued_events(me)):
        me.ensure_work().abort(error)
        raise error


def check_room(me: Entity, size: int) -> None:
    """Raises `DataError` if a value of this size is too much beside the machine's other data.

    No field counts for more than `VALUE_SIZE`, so what Python has put there is not held against expressions, and a
    chart with few fields is never weighed.
    """
    parts, visits = me.program.model.parts, me.visits or {}
    hidden = me.hidden_data() if me.calls else ()
    fields = sum(len(part.schema.fields) for part in parts) + sum(len(part.schema.names()) for part, _ in hidden)
    if size * (len(visits) + fields) <= limits.DATA_SIZE:
        return
    values: list[Any] = [visit.mode for visit in visits.values()]
    for part in parts:
        data = part.data_in(me.root)
        values += (getattr(data, name, None) for name in part.schema.fields)
    for part, data in hidden:
        values += (attrgetter(name)(data) for name in part.schema.names())
    distinct, most = {id(value): value for value in values}.values(), limits.VALUE_SIZE
    if size + sum(min(total_weight([value], most), most) for value in distinct) > limits.DATA_SIZE:
        raise DataError(f"an expression cannot fill a machine's data past {limits.DATA_SIZE:,} items; keep less in it")


def overflow(clock: Clock, size: int, waiting: Iterable[Any]) -> MailboxFull | None:
    """Counts a payload, and gives the error if too much waits. `waiting` is walked only now and then."""
    clock.unweighed += size
    if clock.unweighed < limits.MAIL_SIZE // _CHECKS:
        return None
    if total_weight(waiting, limits.MAIL_SIZE) + size <= limits.MAIL_SIZE:
        clock.unweighed = 0
        return None
    return MailboxFull(
        f"the events that are waiting hold more than {limits.MAIL_SIZE:,} items, counting ten characters as one; "
        "send smaller values, or fewer before the earlier ones are handled"
    )


def queued_events(me: Entity) -> Iterator[Any]:
    """The events that a machine has raised, deferred or delayed."""
    for _, event, _, _ in me.deferred or ():
        yield event
    for _, _, timer, detail in me.timers:
        if timer is None and detail:
            yield from detail[1:]
    for item in (*me.work.raised, *me.work.inbox) if me.work else ():
        if isinstance(item, Move):
            yield item.rule.payload
        elif not isinstance(item, Done | Claim):
            _, event, _, _ = item.envelope if isinstance(item, Result) else item
            yield event
