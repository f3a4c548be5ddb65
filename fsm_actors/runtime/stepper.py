"""Runs a world one piece at a time, and says what it needs next. It never waits, and does no I/O.

A driver calls `next` in a loop and sees to each `Need`. So plain calls, virtual time and the wall clock all make a
tick in the same way, and differ only in how they wait.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any

from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import UNLIMITED, Post
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.state_waiters import StateWaiters
from fsm_actors.runtime.tick_order import BETWEEN_TICKS, CALL, COROUTINE, IN_TICK, MAIL, NOTHING, Need, TickOrder
from fsm_actors.runtime.time.agenda import Agenda
from fsm_actors.runtime.time.hooks import TickHooks
from fsm_actors.runtime.time.scheduler import Scheduler


class Stepper(Part):
    def __init__(
        self,
        status: Status,
        post: Post,
        inlet: Inlet,
        agenda: Agenda,
        scheduler: Scheduler,
        jobs: Jobs,
        calls: Calls,
        state_waiters: StateWaiters,
        world: Any,
        max_rounds: int,
    ) -> None:
        self._status, self._clock, self._post, self._inlet, self._agenda = status, status.clock, post, inlet, agenda
        self._scheduler, self._jobs, self._calls, self._state_waiters = scheduler, jobs, calls, state_waiters
        self._world, self._wakeups = world, post.wakeups
        self.before = TickHooks(status, status.clock, world, lag=1)
        self.after = TickHooks(status, status.clock, world, lag=0)
        self.order = TickOrder(max_rounds)
        self.in_hook = False  # whether a tick hook or an observer of ticks is running, and so no machine is
        self._began = 0.0  # the real time at which the tick began

    @property
    def in_tick(self) -> bool:
        return self.order.phase is IN_TICK

    def is_quiet(self) -> bool:
        post, inlet = self._post, self._inlet
        return not (post.boxes or self._wakeups.ready or post.mid_round or inlet.from_threads or inlet.may_have_room)

    # Mail

    def next(self, quota: int) -> Need:
        """Makes up to `quota` operations of mail, and ends the tick if that is all that is left of it."""
        status, post, inlet, order, wakeups = self._status, self._post, self._inlet, self.order, self._wakeups
        if wakeups.batch or self._jobs.latest is not None:
            return COROUTINE
        if inlet.from_threads:
            inlet.take_from_threads()
        if status.headless or order.phase is IN_TICK or not order.rounds:
            order.rounds = post.deliver(quota, order.rounds)
        else:  # between live ticks, it is the wall clock that ends a delivery
            post.deliver(quota, UNLIMITED)
        if post.remaining or wakeups.batch:
            return MAIL
        if (post.boxes or wakeups.ready or inlet.may_have_room) and order.rounds and not status.failure:
            return MAIL
        if self._calls.out and status.headless and not status.failure:
            order.enter(order.phase)
            return CALL
        if (need := order.finish_delivery()) is NOTHING:
            self.end_tick()
        return need

    def next_without_loop(self, quota: int) -> Need:
        """As `next`, for a caller that cannot await. The coroutines wait until all other mail has been delivered."""
        status, order = self._status, self.order
        order.rounds, more = self.deliver_without_loop(quota, order.rounds)
        if more is not None:
            return more
        if (self._wakeups.ready or self._wakeups.batch or self._calls.out) and not status.failure:
            order.enter(order.phase)
            return COROUTINE
        if (need := order.finish_delivery()) is NOTHING:
            self.end_tick()
        return need

    def deliver_without_loop(self, quota: int, rounds: int) -> tuple[int, Need | None]:
        """Returns the rounds that are left, and what the delivery needs unless it is over."""
        status, post, inlet = self._status, self._post, self._inlet
        if inlet.from_threads:
            inlet.take_from_threads()
        for last in (False, True):
            if not (post.remaining or ((post.boxes or inlet.may_have_room) and rounds and not status.failure)):
                return rounds, None
            if status.journal is not None and self._jobs.known:  # a replay would wake the coroutines in these rounds
                return rounds, COROUTINE
            if not last:
                rounds = post.deliver(quota, rounds, wakes=False)
        return rounds, MAIL

    def cut_short(self) -> None:
        """Lets the present delivery open no further round."""
        self.order.rounds = 0

    # Time

    def next_tick(self, for_mail: bool = True) -> int:
        """The next tick that must be made, or NEVER. Those before it have nothing to do and can be jumped over."""
        soonest = self._clock.tick + 1
        if (for_mail and not self.is_quiet()) or (due := self._scheduler.next_tick()) <= soonest:
            return soonest
        return max(soonest, min(due, self._next_appointment_or_hook()))

    def _next_appointment_or_hook(self) -> int:
        time = self._agenda.next_time()
        tick = NEVER if time == NEVER else self._clock.tick_at(time)
        return min(tick, self.before.next_tick(), self.after.next_tick()) if self.before or self.after else tick

    def fast_forward_timers(self, end: int) -> bool:
        """Makes many ticks before `end` at once, if all that happens in them is that single timers fire.

        It stops in a tick that needs more, and then returns True, as if `begin_tick` had been called for that tick.
        """
        status, scheduler = self._status, self._scheduler
        if not scheduler.can_fast_forward() or status.journal or status.observers.methods or self._state_waiters:
            return False
        if not self.is_quiet():
            return False
        with status.running:
            mail = self._post.boxes, self._wakeups.ready
            if not scheduler.fast_forward_timers(end, self._next_appointment_or_hook(), mail):
                return False
        self.order.enter(IN_TICK)
        self._began = perf_counter()
        return True

    def begin_tick(self, tick: int) -> None:
        status, clock = self._status, self._clock
        if status.journal is not None:
            status.journal.note_tick_begins(tick)
        self.order.enter(IN_TICK)
        self._began = perf_counter()
        with status.running:
            if self.before:
                clock.move_to(tick - 1)
                self.in_hook = True
                self.before.run(tick)
                self.in_hook = False
            clock.move_to(tick)
            self._agenda.run_due()
            runs, due = self._scheduler.give_turns()
            if self._state_waiters or self._state_waiters.timeouts:
                self._state_waiters.look_after_turns(due, *(run.actors for run in runs))

    def end_tick(self) -> None:
        """`next` calls this. So does a replay, in which the recording says when each delivery was over."""
        status = self._status
        if status.journal is not None:
            status.journal.note_tick_ends()
        if self.order.phase is IN_TICK:
            self.order.enter(BETWEEN_TICKS)
        if self.after:
            self._run_after(self.after.run, self._clock.tick)
        status.counters.tick_times.append(perf_counter() - self._began)
        if status.observers.methods:
            self._run_after(status.observers.notify, "on_tick", self._world)
        if status.journal is not None:
            status.journal.note_tick_ended()

    def _run_after(self, function: Any, *arguments: Any) -> None:
        with self._status.running:
            self.in_hook = True
            try:
                function(*arguments)
            finally:
                self.in_hook = False

    # Saving

    def save(self, saved: Saved) -> None:
        saved["mid_tick"] = self.in_tick and not self._status.inside
        saved["limits"]["max_rounds"] = self.order.max_rounds

    def load(self, saved: Saved) -> None:
        self.order.enter(IN_TICK if saved["mid_tick"] else BETWEEN_TICKS)
        self.before.plan_from(self._clock.tick)
        self.after.plan_from(self._clock.tick - self.in_tick)
