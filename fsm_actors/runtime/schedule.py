"""Ticks: who has a turn in which, and when the next one with anything to do is.

`begin` runs the `before_tick` hooks, advances the clock, keeps the agenda's appointments, and gives
turns in spawn order; a driver then delivers mail; `close` runs the `after_tick` hooks.

Three things earn an actor a turn: an active state that polls or updates (`tickers`), a timer
(`alarms`), or its update strategy (`pacing`). All other actors cost nothing.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from itertools import groupby
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.engine.compile.program import Program
from fsm_actors.engine.run import ticking
from fsm_actors.runtime.actor import NO_TIES, Actor, Blocked
from fsm_actors.runtime.alarms import Alarms
from fsm_actors.runtime.options import OnChange
from fsm_actors.runtime.pacing import Cohort, Pacing
from fsm_actors.runtime.post import BY_ORDER

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel

_MENDS: Final = 2000  # each moves a part of a list, so with more it is quicker to sort
_PLANS_KEPT: Final = 64

Run = tuple[Program, float, list[Actor]]
"""Actors of one chart whose turns follow each other and have the same `dt`."""


class TickHook:
    """Runs in each tick, or in those where the world's time passes a multiple of `period` seconds."""

    __slots__ = ("function", "period", "due")

    def __init__(self, function: Callable[[Any], object], period: float | None) -> None:
        self.function = function
        self.period = period
        self.due = 0


class Schedule:
    __slots__ = (
        *("kernel", "clock", "dt", "span", "per", "tickers", "runs", "comers", "alarms", "pacing"),
        *("before", "after", "open", "began", "disturbed", "in_hook"),
    )

    def __init__(self, kernel: Kernel, rate: Fraction) -> None:
        self.kernel = kernel
        self.clock = kernel.clock
        self.dt = self.clock.dt = float(1 / rate)
        self.span, self.per = (SECOND / rate).as_integer_ratio()  # `per` ticks last `span` flicks
        self.tickers: dict[Actor, None] = {}
        self.runs: dict[tuple[Cohort, ...], list[Run]] | None = None  # with each set of cohorts; None if stale
        self.comers: dict[Actor, None] = {}  # those that have joined or left the tickers since `runs` was made
        self.alarms = Alarms()
        self.pacing = Pacing(self)
        self.before: list[TickHook] = []
        self.after: list[TickHook] = []
        self.open = False  # between `begin` and `close`
        self.began = 0.0
        self.in_hook = False  # whether a tick hook or an observer of ticks is running, and so no machine is
        self.disturbed = False  # set by whatever must end a `sprint`

    def time_of(self, tick: int) -> int:
        return tick * self.span // self.per

    def tick_at(self, time: int) -> int:
        """The first tick by whose end `time` has come."""
        return -((SLACK - time) * self.per // self.span)

    def next_tick(self) -> int:
        """The next tick in which anything is due, or NEVER."""
        soonest = self.clock.tick + 1
        if self.tickers:
            return soonest
        time = self.alarms.next_time()
        return max(soonest, min(NEVER if time == NEVER else self.tick_at(time), self.next_other()))

    def next_other(self) -> int:
        """The next tick that has an appointment, a booking or a hook."""
        time = self.kernel.agenda.next_time()
        tick = NEVER if time == NEVER else self.tick_at(time)
        if self.pacing.ticks or self.before or self.after:
            return min(tick, self.pacing.next_tick(), *[hook.due for hook in self.before + self.after])
        return tick

    # Earning a turn

    def enrol(self, actor: Actor) -> None:
        ties = actor.ties
        wanted = actor.ticking and not ties.blocked
        if ties.pace is not None and not wanted:
            ties.pace.leave()
        elif ties.pace is not None and ties.pace.due is None:
            self.pacing.book_next(actor, ties.pace)
        if (wanted and ties.pace is None) != (actor in self.tickers):
            self.disturbed = True
            if self.comers.pop(actor, True):  # joining and leaving cancel out
                self.comers[actor] = None
            if self.tickers.pop(actor, True):
                self.tickers[actor] = None

    def forget(self, actor: Actor) -> None:
        """Lets go of an actor that has ended, so that its data is not kept until a turn that never comes."""
        if actor.ties.pace is not None:
            self.pacing.cancel(actor, actor.ties.pace)
        if actor.armed:
            self.alarms.note_ended()

    def rearm(self, actor: Actor) -> None:
        """Puts an actor that was blocked or restored back on the schedule."""
        self.alarms.set_for_timers(actor)
        if actor.inputs is not None and actor.inputs.sent:
            actor.remember_input()
        if (pace := actor.ties.pace) and (pace.overdue or isinstance(pace.strategy, OnChange)):
            if pace.overdue:
                pace.due = None
            self.pacing.book(actor, 1)

    def add_hook(self, hooks: list[TickHook], hook: TickHook) -> None:
        hooks.append(hook)
        self.disturbed = True
        self._plan(hook, hooks is self.before, self.clock.tick)

    def _plan(self, hook: TickHook, before: bool, tick: int) -> None:
        """A hook before a tick sees the time of the one before, so it is due one tick later."""
        if hook.period is not None:
            beat = int((self.time_of(tick - before) + SLACK) // (hook.period * SECOND))
            while (due := self.tick_at(round((beat + 1) * hook.period * SECOND)) + before) <= tick:
                beat += 1
            hook.due = due

    # One tick

    def begin(self, tick: int) -> None:
        kernel, clock = self.kernel, self.clock
        if kernel.interrupts.held is not None:
            kernel.interrupts.release()
        if kernel.journal is not None:
            kernel.journal.note("begin", tick)
        self.open, self.began = True, perf_counter()
        kernel.inside = True
        try:
            if self.before:
                clock.tick, clock.now = tick - 1, self.time_of(tick - 1)
                self.in_hook = True
                self._run_hooks(self.before, tick)
                self.in_hook = False
            clock.tick, clock.now = tick, tick * self.span // self.per
            horizon = clock.now + SLACK
            kernel.agenda.keep(horizon)
            due = self.alarms.ring(horizon)
            booked = self.pacing.ticks
            cohorts = self.pacing.call_up(tick, due) if booked and booked[0] <= tick else ()
            due.sort(key=BY_ORDER, reverse=True)
            runs = self._runs_for(cohorts)
            self.give_turns(runs, due.copy())
            if kernel.watched or kernel.overdue:
                kernel.look_after_turns(due, *(run for _, _, run in runs))
        finally:
            kernel.inside = False

    def _runs_for(self, cohorts: tuple[Cohort, ...]) -> list[Run]:
        if self.comers:
            runs = self.runs and self.runs.get(())
            mended = runs and len(self.comers) < _MENDS and all(self._mend(runs, actor) for actor in self.comers)
            self.runs = {(): runs} if runs and mended else None
            self.comers.clear()
        if self.runs is None or len(self.runs) > _PLANS_KEPT:
            self.runs = {}
        if cohorts not in self.runs:
            dts = dict.fromkeys(self.tickers, self.dt)
            for cohort in cohorts:
                dts.update(dict.fromkeys(cohort.members, cohort.period * self.dt))
            groups = groupby(sorted(dts, key=BY_ORDER), lambda actor: (actor.program, dts[actor]))
            self.runs[cohorts] = [(program, dt, list(run)) for (program, dt), run in groups]
        return self.runs[cohorts]

    def _mend(self, runs: list[Run], actor: Actor) -> bool:
        """Puts a ticker into its run, or takes it out. False if the runs must be made anew."""
        number = min(bisect_left(runs, actor.order, key=lambda run: run[2][-1].order), len(runs) - 1)
        if number and runs[number][0] is not actor.program and actor.order < runs[number][2][0].order:
            number -= 1
        program, _, run = runs[number]
        place = bisect_left(run, actor.order, key=BY_ORDER)
        there = place < len(run) and run[place] is actor
        if actor in self.tickers and not there:
            run.insert(place, actor)
            return program is actor.program
        if there and actor not in self.tickers:
            del run[place]
        return bool(run)

    def give_turns(self, runs: list[Run], due: list[Actor]) -> None:
        """Each run goes through its chart's own loop, which is cut wherever one of `due` has its place."""
        clock = self.clock
        for program, dt, run in runs:
            start = 0
            while due and due[-1].order <= run[-1].order:
                actor = due.pop()
                place = bisect_left(run, actor.order, start, key=BY_ORDER)
                if place > start:
                    clock.dt = dt
                    program.turn_each(run[start:place], dt)
                start = place + (place < len(run) and run[place] is actor)
                clock.dt = self.dt
                self.full_turn(actor)
            clock.dt = dt
            program.turn_each(run[start:] if start else run, dt)
        clock.dt = self.dt
        while due:
            self.full_turn(due.pop())

    def full_turn(self, actor: Actor) -> None:
        """Timers, then a poll and updates if it is owed those."""
        ties = actor.ties
        pace = ties.pace
        if ties is not NO_TIES and (ties.blocked or not actor.alive):
            if pace is not None and Blocked.RESTARTING in ties.blocked:
                pace.due = None
            self.pacing.keep_turn(pace)
            return
        if actor.alarm < 0:
            if pace and isinstance(pace.strategy, OnChange) and _has_timer_due(actor):
                pace.due = self.clock.tick
            soonest = ticking.run_timers(actor)
            actor.alarm = NEVER
            if soonest < NEVER:
                self.alarms.set(actor, soonest)
        cut_short = actor.work is not None and bool(actor.work.handlers)
        if cut_short:  # the rest of the turn follows the async handler
            self.pacing.keep_turn(pace)
        elif pace is not None:
            self.pacing.give_turn(actor, pace)
        elif actor.ticking or actor.inputs is not None:
            ticking.turn(actor, self.dt)
        if actor.work is not None:
            actor.conclude()
            if cut_short:
                actor.ties.handling_since -= 1

    def make_up(self, actor: Actor, missed: int, overdue: bool) -> None:
        """Gives an actor the turns that an async handler kept it from. With a strategy, that is one at most."""
        pace = actor.ties.pace
        if pace is not None or not actor.ticking:
            missed = min(missed, 1)
        if pace is not None and overdue and missed > 0:
            pace.due = self.clock.tick
        for done in range(missed):
            if actor.ties.blocked:
                actor.ties.handling_since -= missed - done
            if actor.ties.blocked or not actor.alive or (done and not actor.ticking):
                return
            actor.sender = None
            if not done:
                actor.alarm = -1
            self.full_turn(actor)

    def close(self) -> None:
        kernel = self.kernel
        if kernel.journal is not None:
            kernel.journal.note("close")
        self.open = False
        kernel.inside = self.in_hook = True
        try:
            if self.after:
                self._run_hooks(self.after, self.clock.tick)
            kernel.tally.tick_times.append(perf_counter() - self.began)
            if kernel.observers.methods:
                kernel.observers.notify("on_tick", kernel.world)
        finally:
            kernel.inside = self.in_hook = False
        if kernel.journal is not None:
            kernel.journal.note("closed")

    def _run_hooks(self, hooks: list[TickHook], tick: int) -> None:
        for hook in list(hooks):
            if hook.due <= tick:
                self._plan(hook, hooks is self.before, tick)
                try:
                    checked_result(hook.function(self.kernel.world), "a tick hook")
                except BaseException as error:
                    self.kernel.fail(error)


def _has_timer_due(actor: Actor) -> bool:
    return bool(actor.timers) and min(actor.timers)[0] <= actor.clock.now + SLACK
