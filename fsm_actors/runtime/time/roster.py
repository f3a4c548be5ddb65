"""The actors that poll or update, in the order of their turns.

Actors of one chart whose turns follow each other form a *run*, which goes through that chart's generated loop in one
call. The runs are kept from tick to tick, and mended as actors join and leave.
"""

from __future__ import annotations

from bisect import bisect_left
from itertools import groupby
from operator import itemgetter
from typing import Final, NamedTuple, Protocol

from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.clock import WorldClock

_MOST_MENDS: Final = 2000  # each moves a part of a list, so with more of them it is quicker to sort
_PLANS_KEPT: Final = 64
_LAST: Final = itemgetter(-1)


class Run(NamedTuple):
    program: Program
    dt: float
    actors: list[Actor]


class Group(Protocol):
    """Actors that have a turn together in every `period`-th tick."""

    period: int
    members: dict[Actor, None]


class Roster(dict[Actor, None]):
    """Its keys are the actors that have a turn in every tick."""

    __slots__ = ("_clock", "_plans", "_orders", "_changed")

    def __init__(self, clock: WorldClock) -> None:
        self._clock = clock
        self._plans: dict[tuple[Group, ...], list[Run]] = {}  # the runs of a tick in which these groups join in
        self._orders: list[list[int]] = []  # of the runs without groups; searching the actors misses the cache
        self._changed: dict[Actor, None] = {}  # those that have joined or left since the plans were made

    def toggle(self, actor: Actor) -> None:
        """Makes an actor join or leave."""
        for members in (self, self._changed):
            if members.pop(actor, True):
                members[actor] = None

    def invalidate(self) -> None:
        """Makes the next tick plan anew, as it must when an actor's program or a group has changed."""
        if self._plans:
            self._plans = {}

    def runs_with(self, groups: tuple[Group, ...]) -> list[Run]:
        if self._changed:
            runs = self._plans.get(())
            mended = runs and len(self._changed) < _MOST_MENDS and all(self._mend(runs, one) for one in self._changed)
            self._plans = {(): runs} if runs and mended else {}
            self._changed.clear()
        if groups not in self._plans:
            if len(self._plans) > _PLANS_KEPT:
                self._plans = {}
            dts = dict.fromkeys(self, self._clock.tick_length)
            for group in groups:
                dts.update(dict.fromkeys(group.members, group.period * self._clock.tick_length))
            alike = groupby(sorted(dts, key=BY_ORDER), lambda actor: (actor.program, dts[actor]))
            self._plans[groups] = [Run(program, dt, list(actors)) for (program, dt), actors in alike]
            if not groups:
                self._orders = [list(map(BY_ORDER, run.actors)) for run in self._plans[groups]]
        return self._plans[groups]

    def _mend(self, runs: list[Run], actor: Actor) -> bool:
        """Puts an actor into its run, or takes it out. False if the runs must be made anew."""
        order = actor.order
        number = bisect_left(self._orders, order, 0, len(runs) - 1, key=_LAST)
        if number and runs[number].program is not actor.program and order < self._orders[number][0]:
            number -= 1
        (program, _, actors), orders = runs[number], self._orders[number]
        place = bisect_left(orders, order)
        there = place < len(actors) and actors[place] is actor
        if actor in self and not there:
            actors.insert(place, actor)
            orders.insert(place, order)
            return program is actor.program
        if there and actor not in self:
            del actors[place], orders[place]
        return bool(actors)

    def clear(self) -> None:
        super().clear()
        self._plans, self._changed = {}, {}
