"""The turns of actors that have an update strategy.

Each such actor has a `Pace`, and is booked for the tick of its next turn. Actors on `Every(n)` whose turns
coincide form a `Cohort`, which is booked as one and runs in its charts' own loops; an actor leaves it for
as long as anything sets it apart. So a skipped turn costs nothing at all.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import TYPE_CHECKING, TypeAlias

from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.clock import NEVER, Clock
from fsm_actors.engine.run import ticking
from fsm_actors.runtime.options import Every, OnChange, UpdateStrategy, positive

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.schedule import Schedule


class Cohort:
    __slots__ = ("pacing", "period", "due", "members")

    def __init__(self, pacing: Pacing, period: int, due: int) -> None:
        self.pacing = pacing
        self.period = period
        self.due = due
        self.members: dict[Actor, None] = {}


class Pace:
    __slots__ = ("strategy", "place", "overdue", "_last", "_due")

    def __init__(self, strategy: UpdateStrategy | None, last: int) -> None:
        self.strategy = strategy  # None for one more turn, which pays the time that is owed
        self.place: tuple[Cohort, Actor] | None = None
        self.overdue: Clock | None = None  # set while a turn waits for a blocked actor: it is always the next
        self._last = last
        self._due: int | None = None

    @property
    def last(self) -> int:
        """The tick up to which it has had its time."""
        return self.place[0].due - self.place[0].period if self.place else self._last

    @last.setter
    def last(self, tick: int) -> None:
        self.leave()
        self._last = tick

    @property
    def due(self) -> int | None:
        if self.overdue is not None:
            return self.overdue.tick + 1
        return self.place[0].due if self.place else self._due

    @due.setter
    def due(self, tick: int | None) -> None:
        self.leave()
        self._due, self.overdue = tick, None

    def leave(self) -> None:
        """Leaves its cohort, and keeps the same turn in its own name."""
        if self.place is not None:
            (cohort, actor), self.place = self.place, None
            self._last, self._due = cohort.due - cohort.period, cohort.due
            del cohort.members[actor]
            cohort.pacing.page(cohort.due)[0][actor] = None
            cohort.pacing.schedule.runs = None


Page: TypeAlias = "tuple[dict[Actor, None], dict[int, Cohort]]"
"""The bookings for one tick: single actors, and cohorts by their period."""


class Pacing:
    __slots__ = ("schedule", "clock", "pages", "ticks")

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.clock = schedule.clock
        self.pages: dict[int, Page] = {}  # by tick
        self.ticks: list[int] = []  # a heap of the keys of `pages`

    def page(self, tick: int) -> Page:
        if tick not in self.pages:
            self.pages[tick] = {}, {}
            heappush(self.ticks, tick)
            self.schedule.disturbed = True
        return self.pages[tick]

    def next_tick(self) -> int:
        """The next tick for which anyone is still booked, or NEVER."""
        while self.ticks:
            tick = self.ticks[0]
            actors, cohorts = self.pages[tick]
            if any(cohort.members for cohort in cohorts.values()) or any(_is_booked(actor, tick) for actor in actors):
                return tick
            del self.pages[heappop(self.ticks)]
        return NEVER

    def set_strategy(self, actor: Actor, strategy: UpdateStrategy | None) -> None:
        old = actor.ties.pace
        if old is not None:
            self.cancel(actor, old)
        if old is not None or strategy is not None:
            actor.tie().pace = Pace(strategy, old.last if old else actor.served_until())
            self.changed(actor)
            actor.refresh()

    def changed(self, actor: Actor) -> None:
        pace = actor.ties.pace
        if pace is not None and (pace.strategy is None or isinstance(pace.strategy, OnChange)):
            self.book(actor, 1)

    def book(self, actor: Actor, wait: int) -> None:
        """Gives the actor a turn in `wait` ticks, unless it has an earlier one."""
        pace, tick = actor.ties.pace, self.clock.tick + wait
        if pace is not None and (pace.due is None or tick < pace.due):
            self.cancel(actor, pace)
            pace.due = tick
            self.page(tick)[0][actor] = None

    def cancel(self, actor: Actor, pace: Pace) -> None:
        """Takes an actor's booking off its page. Its `Pace` still tells when that was."""
        pace.leave()
        if page := self.pages.get(pace.due or 0):
            page[0].pop(actor, None)

    def keep_turn(self, pace: Pace | None) -> None:
        """A turn that has come and cannot be had now waits, and costs nothing meanwhile."""
        if pace is not None and pace.due is not None and pace.due <= self.clock.tick:
            pace.overdue = self.clock

    def book_next(self, actor: Actor, pace: Pace) -> None:
        strategy, tick = pace.strategy, self.clock.tick
        if type(strategy) is Every and pace.last == tick and not (actor.inputs and actor.inputs.sent):
            period = strategy.ticks
            cohorts = self.page(tick + period)[1]
            cohort = cohorts.get(period) or cohorts.setdefault(period, Cohort(self, period, tick + period))
            cohort.members[actor] = self.schedule.runs = None
            pace.place = cohort, actor
            return
        actor.site, actor.data = actor.program.home, actor.root
        try:
            wait = strategy.wait(actor) if strategy else 1
            if type(wait) is int and wait > 0:
                self.book(actor, wait)
            elif wait is not None:
                self.book(actor, positive("a strategy's wait", checked_result(wait, "a strategy's wait", "kept")))
        except Exception as error:
            self.schedule.kernel.fail(error)

    def call_up(self, tick: int, due: list[Actor]) -> tuple[Cohort, ...]:
        """Adds the actors that are booked for this tick to `due`, and returns its cohorts, booked anew."""
        for actor in due:
            if (pace := actor.ties.pace) and pace.due == tick:
                pace.leave()
        actors, cohorts = self.pages.pop(tick, ({}, {}))
        while self.ticks and self.ticks[0] <= tick:  # ticks whose bookings were all withdrawn may have been jumped over
            self.pages.pop(heappop(self.ticks), None)
        due[:] = {*due, *(actor for actor in actors if _is_booked(actor, tick))}
        running = tuple(cohort for cohort in cohorts.values() if cohort.members)
        for cohort in running:
            cohort.due = tick + cohort.period
            self.page(cohort.due)[1][cohort.period] = cohort
        return running

    def give_turn(self, actor: Actor, pace: Pace) -> None:
        """A turn with all the time that is owed, if this is the tick for it."""
        clock, dt = self.clock, self.schedule.dt
        if pace.due is not None and pace.due <= clock.tick:
            clock.dt = max(clock.tick - pace.last, 1) * dt
            pace.last, pace.due = clock.tick, None
            ticking.turn(actor, clock.dt)
            clock.dt = dt
            if pace.strategy is None:
                actor.ties.pace = None
                actor.refresh()
            elif actor.ticking and pace.due is None:
                self.book_next(actor, pace)
        elif not actor.ticking and actor.inputs is not None:
            ticking.turn(actor, dt)  # with no poll to keep them for, sent names leave the event set


def _is_booked(actor: Actor, tick: int) -> bool:
    """Whether it is booked for this tick in its own name, and not as one of a cohort."""
    pace = actor.ties.pace
    return pace is not None and pace.place is None and pace.due == tick
