"""Runs a world one piece at a time, and says what it needs next. It never waits, and does no I/O.

A driver calls `next` in a loop and sees to each `Need`. So plain calls, virtual time and the wall clock all make a
tick in the same way, and differ only in how they wait.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.errors import Livelock
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import UNLIMITED, Post
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.state_waiters import StateWaiters
from fsm_actors.runtime.tick_order import (
    BETWEEN_TICKS,
    CALL,
    COROUTINE,
    IN_MOMENT,
    IN_TICK,
    MAIL,
    NOTHING,
    Need,
    Phase,
    TickOrder,
)
from fsm_actors.runtime.time.agenda import Agenda
from fsm_actors.runtime.time.hooks import TickHooks
from fsm_actors.runtime.time.scheduler import Scheduler
from fsm_actors.runtime.time.turns import Turns

_MAIL_IN_FAST_FORWARD: Final = 64  # operations; a moment with more goes on in the usual way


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
        count_actors: Callable[[], int],
    ) -> None:
        self._status, self._clock, self._post, self._inlet, self._agenda = status, status.clock, post, inlet, agenda
        self._scheduler, self._jobs, self._calls, self._state_waiters = scheduler, jobs, calls, state_waiters
        self._world, self._wakeups, self._count_actors = world, post.wakeups, count_actors
        self.before = TickHooks(status, status.clock, world, lag=0 if status.clock.exact else 1)
        self.after = TickHooks(status, status.clock, world, lag=0)
        self.turns = Turns(status, post, scheduler)
        self.order = TickOrder(max_rounds)
        self.in_hook = False  # whether a tick hook or an observer of ticks is running, and so no machine is
        self._began = 0.0  # the real time at which the tick began
        self._moment, self._moments_left = 0, 0  # the time of the latest moment, and how many more there may be at it

    @property
    def in_tick(self) -> bool:
        """Whether a tick or a moment is under way."""
        return self.order.phase is not BETWEEN_TICKS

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
        if status.headless or order.phase is not BETWEEN_TICKS or not order.rounds:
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
        return order.finish_delivery() if order.phase is BETWEEN_TICKS else self._after_delivery()

    def next_without_loop(self, quota: int) -> Need:
        """As `next`, for a caller that cannot await. The coroutines wait until all other mail has been delivered."""
        status, order = self._status, self.order
        order.rounds, more = self.deliver_without_loop(quota, order.rounds)
        if more is not None:
            return more
        if (self._wakeups.ready or self._wakeups.batch or self._calls.out) and not status.failure:
            order.enter(order.phase)
            return COROUTINE
        return order.finish_delivery() if order.phase is BETWEEN_TICKS else self._after_delivery()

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

    def _after_delivery(self) -> Need:
        """Within a tick or a moment, more turns follow a delivery, or else the end."""
        if not self.turns.waiting:
            self.end_tick()
            return NOTHING
        if self._status.failure:  # the turns wait until the error has come out
            self.order.enter(self.order.phase)
            return NOTHING
        self.give_more_turns()
        return MAIL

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
        time = NEVER if self._clock.exact else self._agenda.next_time()
        tick = NEVER if time == NEVER else self._clock.tick_at(time)
        return min(tick, self.before.next_tick(), self.after.next_tick()) if self.before or self.after else tick

    def next_moment(self) -> int:
        """With exact timing, the time at which the next timer, delayed letter, sleep or timeout is due. Else NEVER."""
        return min(self._scheduler.alarms.next_time(), self._agenda.next_time()) if self._clock.exact else NEVER

    def begin_next(self, tick: int, time: int) -> Phase:
        """Begins `tick`, unless a moment comes first: one at which something is due, or the one at `time`.

        Either can be NEVER. It returns the phase that it has begun, which is BETWEEN_TICKS if there was nothing.
        """
        clock = self._clock
        moment = min(self.next_moment(), time) if clock.exact else NEVER
        if moment < NEVER and moment <= max(clock.time_of(tick), clock.now) + SLACK:
            self.begin_moment(moment)
        elif tick < NEVER:
            self.begin_tick(tick)
        return self.order.phase

    def fast_forward_timers(self, end: int, end_time: int) -> bool:
        """Makes many ticks or moments at once, if all that happens in them is that single timers fire.

        The run ends at the tick `end` or at `end_time`. If the result is True, a tick or a moment is under way.
        """
        status, scheduler, clock = self._status, self._scheduler, self._clock
        if not scheduler.can_fast_forward() or status.journal or status.observers.methods or self._state_waiters:
            return False
        if not self.is_quiet():
            return False
        if clock.exact:
            limit = min(clock.time_of(min(end, self.next_tick())), end_time, self._agenda.next_time()) - SLACK
        else:
            limit = clock.time_of(min(end, scheduler.pacing.next_tick(), self._next_appointment_or_hook()))
        self.order.enter(IN_MOMENT if clock.exact else IN_TICK)
        finish = self._finish_moment if clock.exact else self._finish_turn
        with status.running:
            under_way = scheduler.fast_forward_timers(limit, end == NEVER, self._post, finish)
        self._began = perf_counter()
        if not under_way:
            self.order.enter(BETWEEN_TICKS)
        return under_way

    def _finish_turn(self, actor: Actor) -> bool:
        self._scheduler.give_turn(actor)
        return False

    def _finish_moment(self, actor: Actor) -> bool:
        """A moment has no hooks, so it is over once its mail has been delivered."""
        if actor.work is not None:
            actor.conclude()
        post = self._post
        if post.boxes and not self._wakeups.ready:
            rounds = post.deliver(_MAIL_IN_FAST_FORWARD, self.order.max_rounds)
            if post.boxes or post.mid_round or self._wakeups.ready:
                self.order.rounds = rounds
                return False
        return not (self._inlet.queues or self._state_waiters)

    def begin_tick(self, tick: int) -> None:
        status, clock, scheduler = self._status, self._clock, self._scheduler
        if status.journal is not None:
            status.journal.note_tick_begins(tick)
        self.order.enter(IN_TICK)
        self._began = perf_counter()
        with status.running:
            if self.before:
                clock.move_to_moment(clock.time_of(tick)) if clock.exact else clock.move_to(tick - 1)
                self.in_hook = True
                self.before.run(tick)
                self.in_hook = False
            clock.move_to(tick)
            if not clock.exact:
                self._agenda.run_due()
            if status.shuffler is None and not scheduler.has_stages:
                runs, due = scheduler.give_turns()
                if self._state_waiters or self._state_waiters.timeouts:
                    self._state_waiters.look_after_turns(due, *(run.actors for run in runs))
            else:
                self.turns.line_up(scheduler.call_up(), timers_only=False)
                self._give_first_turns()

    def begin_moment(self, time: int) -> None:
        status, clock, scheduler = self._status, self._clock, self._scheduler
        self._count_moment(time)
        if status.journal is not None:
            status.journal.note_moment_begins(time, max(clock.tick, clock.tick_at(time) - 1))
        self.order.enter(IN_MOMENT)
        with status.running:
            clock.move_to_moment(time)
            due = scheduler.alarms.ring(clock.now + SLACK)
            if status.shuffler is not None:
                self._agenda.run_due()
                self.turns.line_up(due, timers_only=True)
                self._give_first_turns()
                return
            due.sort(key=BY_ORDER)
            self._agenda.run_due_among(due, scheduler.fire_timers)
            if self._state_waiters or self._state_waiters.timeouts:
                self._state_waiters.look_after_turns(due)

    def _count_moment(self, time: int) -> None:
        """Each actor may have a moment of its own before time moves, as when a queue is served in no time at all."""
        if time > self._moment + SLACK or not self._moments_left:
            self._moment = max(time, self._clock.now)
            self._moments_left = self.order.max_rounds + self._count_actors() + 1
        self._moments_left -= 1
        if not self._moments_left:
            names = [repr(actor.name) for actor in self._scheduler.alarms.due_by(time + SLACK)][:5]
            what = f"the timers of {', '.join(names)}" if names else "delayed sends"
            raise Livelock(
                f"time has stood still at {self._clock.now / SECOND:g} s for over {self.order.max_rounds:,} moments, "
                f"as {what} with no delay follow each other; give one a delay above 0, or raise World(max_rounds=...)"
            )

    def drift_to(self, time: int) -> None:
        """Moves a live world's clock on to a time before anything is due, so that new timers count from there."""
        if time > self._clock.now:
            if self._status.journal is not None:
                self._status.journal.note_drift(time)
            self._clock.move_to_moment(time)

    def _give_first_turns(self) -> None:
        """With random activation, mail that is there already goes ahead of the first turn as it does of any other."""
        if not (self.turns.waiting and self._status.shuffler and (self._post.boxes or self._wakeups.ready)):
            self._give_batch()

    def give_more_turns(self) -> None:
        """`next` calls this. So does a replay, in which the recording says when each delivery was over."""
        if self._status.journal is not None:
            self._status.journal.note_more_turns()
        self.order.enter(self.order.phase)
        with self._status.running:
            self._give_batch()

    def _give_batch(self) -> None:
        turns, waiters = self.turns, self._state_waiters
        turned = turns.give_batch(timers_only=self.order.phase is IN_MOMENT) if turns.waiting else []
        if waiters or waiters.timeouts:
            waiters.look_after_turns(turned, last=not turns.waiting)

    def end_tick(self) -> None:
        """Ends a tick or a moment. `next` calls this, and so does a replay."""
        status, is_tick = self._status, self.order.phase is not IN_MOMENT
        if status.journal is not None:
            status.journal.note_tick_ends()
        self.order.finish_delivery()
        if is_tick:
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
        if saved["mid_tick"] and self.order.phase is IN_MOMENT:
            saved["mid_moment"] = True
        saved["limits"]["max_rounds"] = self.order.max_rounds

    def load(self, saved: Saved) -> None:
        self.order.enter(IN_MOMENT if saved.get("mid_moment") else IN_TICK if saved["mid_tick"] else BETWEEN_TICKS)
        self.before.plan_from(self._clock.tick)
        self.after.plan_from(self._clock.tick - (self.order.phase is IN_TICK))
