"""The actors that poll or update, in the order of their turns.

Actors of one chart whose turns follow each other form a *run*, which goes through that chart's generated loop in one
call. The runs are kept from tick to tick, and mended as actors join and leave.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter
from typing import Final, Protocol, TypeAlias

from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.clock import WorldClock

_MOST_MENDS: Final = 2000  # each moves a part of a list, so with more of them it is quicker to sort
_MOST_MOVES: Final = 8  # for each actor on the roster, as runs are cut and merged
_PLANS_KEPT: Final = 64
_LAST: Final = itemgetter(-1)
_PROGRAM: Final = attrgetter("program")

Run: TypeAlias = tuple[Program, float, list[Actor]]
"""A program, its `dt` and its actors. A named tuple would be slower to unpack."""


def runs_of(actors: Iterable[Actor], dt: float) -> list[Run]:
    return [(program, dt, list(alike)) for program, alike in groupby(actors, _PROGRAM)]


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
            self._plans = {(): runs} if runs is not None and self._mend_all(runs) else {}
            self._changed.clear()
        if groups not in self._plans:
            if len(self._plans) > _PLANS_KEPT:
                self._plans = {}
            self._plans[groups] = self._plan_with(groups) if groups else self._plan()
        return self._plans[groups]

    def _plan(self) -> list[Run]:
        runs = runs_of(sorted(self, key=BY_ORDER), self._clock.tick_length)
        self._orders = [list(map(BY_ORDER, actors)) for _, _, actors in runs]
        return runs

    def _plan_with(self, groups: tuple[Group, ...]) -> list[Run]:
        dts = dict.fromkeys(self, self._clock.tick_length)
        for group in groups:
            dts.update(dict.fromkeys(group.members, group.period * self._clock.tick_length))
        alike = groupby(sorted(dts, key=BY_ORDER), lambda actor: (actor.program, dts[actor]))
        return [(program, dt, list(actors)) for (program, dt), actors in alike]

    def _mend_all(self, runs: list[Run]) -> bool:
        """False if it is quicker to make the runs anew."""
        moved = accumulate(self._mend(runs, actor) for actor in self._changed)
        return len(self._changed) < _MOST_MENDS and all(total <= _MOST_MOVES * len(self) for total in moved)

    def _mend(self, runs: list[Run], actor: Actor) -> int:
        """Puts an actor into the runs, or takes it out. Returns how many actors that has moved to another run."""
        order, dt = actor.order, self._clock.tick_length
        number = bisect_left(self._orders, order, key=_LAST)
        if number == len(runs):
            return self._add_run(runs, number, (actor.program, dt, [actor]), [order]) if actor in self else 0
        (program, _, actors), orders = runs[number], self._orders[number]
        place = bisect_left(orders, order)
        if (actors[place] is actor) == (actor in self):
            return 0
        if actor not in self:
            del actors[place], orders[place]
            if actors:
                return 0
            del runs[number], self._orders[number]
            return self._merge_at(runs, number)
        if program is actor.program:
            actors.insert(place, actor)
            orders.insert(place, order)
            return 0
        if place:  # it cuts another chart's run in two
            runs.insert(number, (program, dt, actors[:place]))
            self._orders.insert(number, orders[:place])
            del actors[:place], orders[:place]
            number += 1
        return place + self._add_run(runs, number, (actor.program, dt, [actor]), [order])

    def _add_run(self, runs: list[Run], number: int, run: Run, orders: list[int]) -> int:
        runs.insert(number, run)
        self._orders.insert(number, orders)
        return self._merge_at(runs, number)

    def _merge_at(self, runs: list[Run], number: int) -> int:
        """Adds a run to the one before it, if they have one program. Returns how many actors that has moved."""
        if not (0 < number < len(runs) and runs[number - 1][0] is runs[number][0]):
            return 0
        (_, _, earlier), (_, _, later) = runs[number - 1], runs.pop(number)
        earlier += later
        self._orders[number - 1] += self._orders.pop(number)
        return len(later)

    def clear(self) -> None:
        super().clear()
        self._plans, self._changed = {}, {}
