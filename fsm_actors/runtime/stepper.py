"""Runs a world one piece at a time, and says what it needs next. It never waits, and does no I/O.

A driver calls `next` in a loop and sees to each `Need`. So plain calls, virtual time and the wall clock all make a
tick in the same way, and differ only in how they wait. `Timeline` knows when the next tick or moment is, and `Turns`
knows who acts in it.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

from fsm_actors.engine.clock import NEVER, SLACK
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import UNLIMITED, Post
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tick_order import (
    BETWEEN_TICKS,
    CALL,
    COROUTINE,
    IN_MOMENT,
    IN_TICK,
    MAIL,
    NOTHING,
    TIME,
    Need,
    Phase,
    TickOrder,
)
from fsm_actors.runtime.time.timeline import Timeline


class Stepper(Part):
    def __init__(
        self, status: Status, post: Post, inlet: Inlet, jobs: Jobs, calls: Calls, timeline: Timeline, max_rounds: int
    ) -> None:
        self._status, self._clock, self._post, self._inlet = status, status.clock, post, inlet
        self._jobs, self._calls, self._wakeups = jobs, calls, post.wakeups
        self.timeline, self.turns, self.before, self.after = timeline, timeline.turns, timeline.before, timeline.after
        self.samplers = timeline.samplers
        self.exact_swarms = timeline.turns.scheduler.exact_swarms
        self.order = TickOrder(max_rounds)
        self.in_hook = False  # whether a tick hook or an observer of ticks is running, and so no machine is
        self.on_rewind: list[Callable[[], object]] = []  # for scripts, which keep their place outside the world
        self.began = 0.0  # the real time at which the tick began

    @property
    def in_tick(self) -> bool:
        """Whether a tick or a moment is under way."""
        return self.order.phase is not BETWEEN_TICKS

    def is_busy(self) -> bool:
        """Whether a round of mail, a turn or a start is under way."""
        running = self._status.inside > self.in_hook or self._status.attached() is not None
        return running or self._post.mid_round or self._jobs.latest is not None

    def is_quiet(self) -> bool:
        post, inlet, wakeups = self._post, self._inlet, self._wakeups
        return not (
            post.boxes or wakeups.ready or post.remaining or wakeups.batch or inlet.from_threads or inlet.may_have_room
        )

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
        if order.phase is not BETWEEN_TICKS:
            return self._after_delivery()
        order.rounds = order.max_rounds  # all that `order.finish_delivery` would do, and each ask comes this way
        return TIME

    def next_without_loop(self, quota: int) -> Need:
        """As `next`, for a caller that cannot await. The coroutines wait until all other mail has been delivered."""
        status, order = self._status, self.order
        if self._post.boxes or self._post.remaining or self._inlet.from_threads or self._inlet.may_have_room:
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
        return self._clock.tick + 1 if for_mail and not self.is_quiet() else self.timeline.next_tick()

    def next_moment(self) -> int:
        return self.timeline.next_moment()

    def begin_next(self, tick: int, time: int) -> Phase:
        """Begins `tick`, unless a moment comes first: one at which something is due, or the one at `time`.

        Either can be NEVER. It returns the phase that it has begun, which is BETWEEN_TICKS if there was nothing.
        """
        clock = self._clock
        moment = min(self.timeline.next_moment(), time) if clock.exact else NEVER
        if moment < NEVER and moment <= max(clock.time_of(tick), clock.now) + SLACK:
            self.begin_moment(moment)
        elif tick < NEVER:
            self.begin_tick(tick)
        return self.order.phase

    def begin_tick(self, tick: int) -> None:
        status, clock = self._status, self._clock
        if self.samplers:
            self.samplers.before_move_to(clock.time_of(tick))
        if status.journal is not None:
            status.journal.note_tick_begins(tick)
        self.order.enter(IN_TICK)
        self.began = perf_counter()
        if self.exact_swarms:
            clock.move_before(tick)
            self.exact_swarms.catch_up()
        if self.before:
            clock.move_before(tick)
            self._run_hook(self.before.run, tick)
        status.inside += 1  # `with status.running` would cost a small tick two more calls
        try:
            clock.move_to(tick)
            self.turns.begin_tick()
        finally:
            status.inside -= 1

    def begin_moment(self, time: int) -> None:
        status, clock = self._status, self._clock
        if self.samplers:
            self.samplers.before_move_to(time)
        if not status.replaying:
            self.timeline.refuse_livelock(time, self.order.max_rounds)
        if status.journal is not None:
            status.journal.note_moment_begins(time, max(clock.tick, clock.tick_at(time) - 1))
        self.order.enter(IN_MOMENT)
        with status.running:
            clock.move_to_moment(time)
            self.turns.begin_moment()

    def drift_to(self, time: int) -> None:
        """Moves a live world's clock on to a time before anything is due, so that new timers count from there."""
        if time > self._clock.now:
            self.samplers.before_move_to(time)
            if self._status.journal is not None:
                self._status.journal.note_drift(time)
            self._clock.move_to_moment(time)

    def give_more_turns(self) -> None:
        """`next` calls this. So does a replay, in which the recording says when each delivery was over."""
        if self._status.journal is not None:
            self._status.journal.note_more_turns()
        self.order.enter(self.order.phase)
        with self._status.running:
            self.turns.give_batch(timers_only=self.order.phase is IN_MOMENT)

    def end_tick(self) -> None:
        """Ends a tick or a moment. `next` calls this, and so does a replay."""
        status, is_tick = self._status, self.order.phase is not IN_MOMENT
        if status.journal is not None:
            status.journal.note_tick_ends()
        self.order.finish_delivery()
        if is_tick:
            self.after.behind = 0
            if self.after:
                self._run_hook(self.after.run, self._clock.tick)
            status.counters.tick_times.append(perf_counter() - self.began)
            if status.observers.methods:
                self._run_hook(status.observers.notify, "on_tick", self.timeline.world)
        if status.journal is not None:
            status.journal.note_tick_ended()

    def _run_hook(self, function: Any, *arguments: Any) -> None:
        self._status.inside += 1
        self.in_hook = True
        try:
            function(*arguments)
        finally:
            self.in_hook = False
            self._status.inside -= 1

    # Saving

    def save(self, saved: Saved) -> None:
        saved["mid_tick"] = self.in_tick and not self._status.inside
        if saved["mid_tick"] and self.order.phase is IN_MOMENT:
            saved["mid_moment"] = True
        saved["limits"]["max_rounds"] = self.order.max_rounds

    def load(self, saved: Saved) -> None:
        self.order.enter(IN_MOMENT if saved.get("mid_moment") else IN_TICK if saved["mid_tick"] else BETWEEN_TICKS)
        for sampler in self.samplers:
            sampler.note_clock_set()
        self.before.plan_from(self._clock.tick)
        self.after.behind = int(self.order.phase is IN_TICK)
        self.after.plan_from(self._clock.tick - self.after.behind)
