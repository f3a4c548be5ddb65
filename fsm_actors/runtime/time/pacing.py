"""The turns of actors that have an update strategy.

Each such actor has a `Pace`, and is booked for the tick of its next turn, so a skipped turn costs nothing at all.
Actors on `Every(n)` whose turns coincide form a `Cohort`, which is booked as one and runs in its charts' generated
loops. An actor leaves its cohort for as long as anything sets it apart.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import NamedTuple

from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.clock import NEVER
from fsm_actors.engine.run import ticking
from fsm_actors.json_checks import integer
from fsm_actors.runtime.core.actor import FREE, Actor, Blocked
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.options import Every, OnChange, Strategy, positive
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.time.roster import Roster


class Cohort:
    __slots__ = ("period", "due", "members")

    def __init__(self, period: int, due: int) -> None:
        self.period = period
        self.due = due
        self.members: dict[Actor, None] = {}


class Pace:
    """While the actor is in a `cohort`, that stands in for `last` and `due`."""

    __slots__ = ("strategy", "cohort", "last", "due", "overdue")

    def __init__(self, strategy: Strategy | None, last: int) -> None:
        self.strategy = strategy  # None for one more turn, which pays the time that is owed
        self.cohort: Cohort | None = None
        self.last = last  # the tick up to which it has had its time
        self.due: int | None = None
        self.overdue = False  # whether a turn has come while the actor was blocked; it is then always the next


class Bookings(NamedTuple):
    """Those for one tick."""

    actors: dict[Actor, None]
    cohorts: dict[int, Cohort]  # by their period


class Pacing(Part):
    __slots__ = ("paces", "_status", "_clock", "_roster", "_bookings", "_ticks", "_in_cohorts")

    def __init__(self, status: Status, clock: WorldClock, roster: Roster) -> None:
        self.paces: dict[Actor, Pace] = {}
        self._status, self._clock, self._roster = status, clock, roster
        self._bookings: dict[int, Bookings] = {}
        self._in_cohorts = status.shuffler is None  # turns that are lined up one by one need none
        self._ticks: list[int] = []  # a heap of the keys of `_bookings`

    # Asking

    def strategy_of(self, actor: Actor) -> Strategy | None:
        return self.paces[actor].strategy if actor in self.paces else None

    def follows_changes(self, actor: Actor) -> bool:
        return actor in self.paces and isinstance(self.paces[actor].strategy, OnChange)

    def is_overdue(self, actor: Actor) -> bool:
        return actor in self.paces and self.paces[actor].overdue

    def next_tick(self) -> int:
        """The next tick for which anyone is still booked, or NEVER."""
        while self._ticks:
            tick = self._ticks[0]
            actors, cohorts = self._bookings[tick]
            if any(cohort.members for cohort in cohorts.values()) or any(self._is_booked(one, tick) for one in actors):
                return tick
            del self._bookings[heappop(self._ticks)]
        return NEVER

    def _due(self, pace: Pace) -> int | None:
        return self._clock.tick + 1 if pace.overdue else pace.cohort.due if pace.cohort else pace.due

    def _is_booked(self, actor: Actor, tick: int) -> bool:
        """Whether it is booked for this tick by itself, and not as one of a cohort."""
        pace = self.paces.get(actor)
        return pace is not None and pace.cohort is None and self._due(pace) == tick

    # Booking

    def set_strategy(self, actor: Actor, strategy: Strategy | None, served_until: int) -> None:
        if old := self.paces.get(actor):
            self.set_due(actor, None)
        if old or strategy is not None:
            self.paces[actor] = Pace(strategy, old.last if old else served_until)
            self.note_change(actor)
            actor.refresh()

    def note_change(self, actor: Actor) -> None:
        """Something has happened to the actor."""
        pace = self.paces.get(actor)
        if pace is not None and (pace.strategy is None or isinstance(pace.strategy, OnChange)):
            self.book(actor, 1)

    def book(self, actor: Actor, wait: int) -> None:
        """Gives the actor a turn in `wait` ticks, unless it has an earlier one."""
        pace, tick = self.paces.get(actor), self._clock.tick + wait
        if pace is not None and ((due := self._due(pace)) is None or tick < due):
            self.set_due(actor, tick)
            self._bookings_for(tick).actors[actor] = None

    def book_next(self, actor: Actor) -> None:
        """Asks the strategy for the next turn, unless one is booked."""
        pace, tick = self.paces[actor], self._clock.tick
        if self._due(pace) is not None:
            return
        strategy = pace.strategy
        alike = type(strategy) is Every and pace.last == tick and not (actor.inputs and actor.inputs.sent)
        if alike and self._in_cohorts and isinstance(strategy, Every):
            period = strategy.ticks
            cohorts = self._bookings_for(tick + period).cohorts
            pace.cohort = cohorts.get(period) or cohorts.setdefault(period, Cohort(period, tick + period))
            pace.cohort.members[actor] = None
            self._roster.invalidate()
            return
        actor.running_action, actor.data = actor.program.outside, actor.root
        try:
            wait = strategy.wait(actor) if strategy else 1
            if type(wait) is int and wait > 0:
                self.book(actor, wait)
            elif wait is not None:
                self.book(actor, positive("a strategy's wait", checked_result(wait, "a strategy's wait", "kept")))
        except Exception as error:
            self._status.fail(error)

    def set_due(self, actor: Actor, tick: int | None) -> None:
        """Withdraws the actor's booking. With a `tick`, a turn that it is given then counts as its own."""
        if pace := self.leave_cohort(actor):
            if pace.due in self._bookings:
                self._bookings[pace.due].actors.pop(actor, None)
            pace.due, pace.overdue = tick, False

    def leave_cohort(self, actor: Actor) -> Pace | None:
        """The actor keeps the same turn, but is booked for it by itself. Returns its pace, if it has one."""
        pace = self.paces.get(actor)
        if pace is not None and (cohort := pace.cohort) is not None:
            pace.cohort, pace.last, pace.due = None, cohort.due - cohort.period, cohort.due
            del cohort.members[actor]
            self._bookings_for(cohort.due).actors[actor] = None
            self._roster.invalidate()
        return pace

    def end_cohorts(self) -> None:
        self._in_cohorts = False
        for actor in self.paces:
            self.leave_cohort(actor)

    def begin_updating(self, actor: Actor) -> None:
        """No time is owed for when it had nothing to update."""
        if pace := self.leave_cohort(actor):
            pace.last = self._clock.tick

    def stop_updating(self, actor: Actor) -> None:
        """A cohort is booked for its next turn before this one runs, and this actor needs no further turn."""
        if actor in self.paces and self.paces[actor].cohort:
            self.set_due(actor, None)

    def postpone(self, actor: Actor, ticks: int) -> None:
        """No time is owed for a pause."""
        if pace := self.leave_cohort(actor):
            pace.last += ticks

    def keep_turn(self, actor: Actor) -> None:
        """A turn that has come and cannot be had now waits, and costs nothing meanwhile."""
        pace = self.paces.get(actor)
        if pace is not None and (due := self._due(pace)) is not None and due <= self._clock.tick:
            pace.overdue = True

    def unblock(self, actor: Actor) -> None:
        if self.is_overdue(actor):
            self.set_due(actor, None)
        elif not self.follows_changes(actor):
            return
        self.book(actor, 1)

    def forget(self, actor: Actor) -> None:
        if actor in self.paces:
            self.set_due(actor, None)
            del self.paces[actor]

    def _bookings_for(self, tick: int) -> Bookings:
        if tick not in self._bookings:
            self._bookings[tick] = Bookings({}, {})
            heappush(self._ticks, tick)
            self._status.rescheduled = True
        return self._bookings[tick]

    # In a tick

    def call_up(self, due: list[Actor]) -> tuple[Cohort, ...]:
        """Adds the actors that are booked for this tick to `due`. Returns its cohorts, which are booked anew."""
        tick = self._clock.tick
        if not self._ticks or self._ticks[0] > tick:
            return ()
        for actor in due:
            if actor in self.paces and self._due(self.paces[actor]) == tick:
                self.leave_cohort(actor)
        actors, cohorts = self._bookings.pop(tick, Bookings({}, {}))
        while self._ticks and self._ticks[0] <= tick:  # a tick whose bookings were all withdrawn may have been skipped
            self._bookings.pop(heappop(self._ticks), None)
        due[:] = {*due, *(actor for actor in actors if self._is_booked(actor, tick))}
        running = tuple(cohort for cohort in cohorts.values() if cohort.members)
        for cohort in running:
            cohort.due = tick + cohort.period
            booked = self._bookings_for(cohort.due).cohorts
            if newcomers := booked.get(cohort.period):  # they began in this tick, so they must not run with it now
                for actor in list(newcomers.members):
                    self.leave_cohort(actor)
            booked[cohort.period] = cohort
        return running

    def give_turn(self, actor: Actor) -> None:
        """A turn with all the time that is owed, if this is the tick for it."""
        clock, pace = self._clock, self.paces[actor]
        if (due := self._due(pace)) is not None and due <= clock.tick:
            self.set_due(actor, None)
            clock.dt, pace.last = max(clock.tick - pace.last, 1) * clock.tick_length, clock.tick
            ticking.turn(actor, clock.dt)
            clock.dt = clock.tick_length
            if pace.strategy is None:
                self.forget(actor)
                actor.refresh()
            elif actor.ticking and actor in self.paces:
                self.book_next(actor)
        elif not actor.ticking and actor.inputs is not None:
            ticking.turn(actor, clock.tick_length)  # with no poll to keep them for, sent names leave the event set

    # Saving

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if pace := self.paces.get(actor):
            last = pace.cohort.due - pace.cohort.period if pace.cohort else pace.last
            saved["pace"] = {"strategy": writer.strategy(pace.strategy), "last": last, "due": self._due(pace)}
            if actor.blocked is not FREE and not writer.hashing:
                saved["pace"]["overdue"] = pace.overdue

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if actor.alive and (pace := saved.get("pace")):
            self.paces[actor] = Pace(reader.strategy(pace["strategy"]), integer(pace["last"]))
            if pace["due"] is not None:
                self.book(actor, max(1, integer(pace["due"]) - self._clock.tick))
            # A snapshot without the key may belong to a recording that has jumped over a paused actor's next tick.
            if pace.get("overdue", actor.blocked is Blocked.PAUSED) and self._is_booked(actor, self._clock.tick + 1):
                self.paces[actor].overdue = True

    def clear(self) -> None:
        self.paces.clear()
        self._bookings.clear()
        self._ticks.clear()
