"""When each actor's next timer is due.

The heap holds bare times, which compare faster than tuples, and actors that are due together share one.
An actor is never taken out when its timer goes: an entry that no longer matches `actor.alarm` is passed over.
"""

from __future__ import annotations

from collections.abc import Container
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Final

from fsm_actors.engine.clock import NEVER

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor

_LEEWAY: Final = 1024
_WEIGHT_OF_ENDED: Final = 16


class Alarms:
    __slots__ = ("times", "sleepers", "room")

    def __init__(self) -> None:
        self.times: list[int] = []  # a heap of the keys of `sleepers`
        self.sleepers: dict[int, list[Actor]] = {}
        self.room = _LEEWAY  # the entries that may be added before the stale ones are weeded out

    def set(self, actor: Actor, time: int) -> None:
        actor.alarm = time
        if time in self.sleepers:
            self.sleepers[time].append(actor)
        else:
            self.sleepers[time] = [actor]
            heappush(self.times, time)
        self.room -= 1
        if self.room < 0:
            self.weed()

    def note_ended(self) -> None:
        """An actor has ended whose entries may still be here. They hold all its data, so they count for more."""
        self.room -= _WEIGHT_OF_ENDED
        if self.room < 0:
            self.weed()

    def set_for_timers(self, actor: Actor) -> None:
        actor.alarm = NEVER
        if actor.timers and (time := min(actor.timers)[0]) < NEVER:
            self.set(actor, time)

    def weed(self, unwanted: Container[Actor] = ()) -> None:
        """Works in place, since a sprint may hold the containers."""
        entries = list(self.sleepers.items())
        self.clear()
        for time, actors in entries:
            if kept := [actor for actor in dict.fromkeys(actors) if actor.alarm == time and actor not in unwanted]:
                self.sleepers[time] = kept
                self.room += len(kept)
        self.times += sorted(self.sleepers)

    def clear(self) -> None:
        self.times.clear()
        self.sleepers.clear()
        self.room = _LEEWAY

    def next_time(self) -> int:
        """The earliest alarm that still has a reason, or NEVER."""
        times, sleepers = self.times, self.sleepers
        while times:
            time = times[0]
            actor = sleepers[time][-1]
            if time == actor.alarm and is_due_by(actor, time):
                return time
            sleepers[time].pop()
            self.room += 1
            if not sleepers[time]:
                del sleepers[heappop(times)]
            if time == actor.alarm:
                self.set_for_timers(actor)
        return NEVER

    def ring(self, horizon: int) -> list[Actor]:
        """Takes out those that are due by `horizon`."""
        due, times = [], self.times
        while times and times[0] <= horizon:
            time = heappop(times)
            actors = self.sleepers.pop(time)
            self.room += len(actors)
            for actor in actors:
                if time == actor.alarm:
                    actor.alarm = -1  # it sets none while it has its turn
                    due.append(actor)
        return due


def is_due_by(actor: Actor, time: int) -> bool:
    """Whether an alarm still has a reason: its timer may have gone with its state."""
    return bool(actor.timers and min(actor.timers)[0] <= time) or bool(actor.inputs and actor.inputs.sent)
