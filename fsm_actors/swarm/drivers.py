"""Keeps an attached swarm in step with its world's clock. A swarm without a driver just ticks in its host's turn."""

from __future__ import annotations

from collections.abc import Callable

from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.runtime.core.actor import FREE
from fsm_actors.runtime.me import Me
from fsm_actors.swarm import messages, population, ticking
from fsm_actors.swarm.calls import run_call
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import check_time
from fsm_actors.swarm.tables import TIMES, UNARMED


class ExactDriver:
    """Drives a swarm with exact timing. To the world's scheduler it is an `ExactSwarm`.

    The swarm's timers cannot affect the world, and a moment for each of them would run the entities one at a time. So
    the swarm lags behind. It catches up in a few passes when it is read or gets a message, in each tick that is made,
    and at the end of a run. The result is the same wherever that happens, so none of this is saved.
    """

    def __init__(self, actor: Me, crowd: SwarmState, pass_on_holds: Callable[[], None]) -> None:
        self._actor, self._crowd, self._kernel, self._pass_on_holds = actor, crowd, actor.kernel, pass_on_holds
        self._head_start = crowd.clock.now - self._kernel.scheduler.age(self._actor)
        self._needs_turn: bool | None = None  # None if it has to be worked out again
        plan = crowd.plan
        self._has_turns = bool(plan.pollers or plan.updaters or plan.program.has_paused_hooks)
        crowd.clock.dt = actor.kernel.clock.tick_length

    def catch_up(self) -> None:
        crowd, scheduler = self._crowd, self._kernel.scheduler
        if scheduler.exact_swarms.get(self._actor) is not self:  # the world has been rewound
            crowd.driver = None
        elif not crowd.busy and (now := self._head_start + scheduler.age(self._actor)) > (since := crowd.clock.now):
            check_time(now / SECOND)
            crowd.clock.now = now
            if crowd.moments is not None or crowd.alarm <= now + SLACK:
                run_call(crowd, ticking.run_moments, since)

    def note_births(self) -> None:
        """Does nothing, because the new entities of an exact swarm need not wait for the next tick."""

    def note_change(self) -> None:
        self._needs_turn, status = None, self._kernel.status
        status.rescheduled = True
        if not status.headless and not status.inside:
            status.loop.wake()

    def note_holds(self) -> None:
        self._pass_on_holds()

    def _wants_turn(self) -> bool:
        if self._needs_turn is None:
            self._needs_turn = ticking.needs_turn(self._crowd)
        return self._needs_turn

    def next_tick(self, watched: bool) -> int:
        clock, alarm = self._kernel.clock, self._crowd.alarm
        if self._actor.blocked is not FREE:
            return NEVER
        if self._actor.ticking or self._wants_turn():  # either way, the next tick must decide on its turn
            return clock.tick + 1
        if alarm == UNARMED or not (watched or self._has_turns):
            return NEVER
        wait = alarm - self._head_start - self._kernel.scheduler.age(self._actor)
        return max(clock.tick + 1, clock.tick_at(clock.now + wait))

    def prepare_turn(self) -> None:
        if self._actor.blocked is not FREE:
            return
        if not self._wants_turn():
            # This is outside its turn, so a turn that it has booked must stand, whether or not it was in a cohort.
            self._kernel.scheduler.pacing.leave_cohort(self._actor)
            self._actor.stop_ticking()
        elif not self._actor.ticking:
            self._actor.start_ticking()

    def take_turn(self, dt: float) -> None:
        self.catch_up()
        clock = self._crowd.clock
        usual, clock.dt = clock.dt, dt  # an update strategy can make a turn longer than a tick
        try:
            run_call(self._crowd, ticking.turn)
        finally:
            clock.dt = usual


class TickDriver:
    """Drives a swarm with tick timing that sends messages, is in a space, or gains and loses rows.

    Its timers use the age of its host, so they count the same ticks as an actor's and stand still during a pause.
    `now` is the world's. Both are derived from the world's clock whenever the swarm is used, so neither is saved.
    """

    def __init__(self, actor: Me, crowd: SwarmState, *, restored: bool) -> None:
        self._actor, self._crowd, self._kernel = actor, crowd, actor.kernel
        self._in_turn = False
        # After a restore, this shifts them only if the chart has changed.
        _shift_times(crowd, self._kernel.scheduler.age(actor) - crowd.clock.now)
        if not restored:
            crowd.clock.dt, crowd.clock.carry = actor.clock.tick_length, 0.0
            crowd.newborn = crowd.sweep_at = None
            self._plan_sweep()

    def _tick_under_way(self) -> int:
        """The number of the world's present tick or, between two ticks, of the next one."""
        return self._actor.clock.tick + (not self._kernel.stepper.in_tick)

    def catch_up(self) -> None:
        crowd = self._crowd
        if crowd.busy:
            return
        if self._kernel.directory.get(self._actor.name) is not self._actor:  # the world has been rewound
            crowd.driver = None
            return
        crowd.clock.now = age = self._kernel.scheduler.age(self._actor)
        crowd.lead = self._actor.clock.now - age
        if crowd.sweep_at is not None and crowd.sweep_at < self._tick_under_way():
            population.drop_finished(crowd)

    def note_births(self) -> None:
        crowd, tick = self._crowd, self._actor.clock.tick
        if not self._in_turn and (crowd.newborn is None or crowd.newborn[0] != tick):
            crowd.newborn = tick, crowd.next_id

    def note_change(self) -> None:
        self._plan_sweep()
        if self._crowd.outbox:
            messages.flush_outbox(self._crowd, 2 * self._actor.clock.tick + self._in_turn)
            status = self._kernel.status
            if not status.headless and not status.inside:
                status.loop.wake()

    def _plan_sweep(self) -> None:
        if not self._crowd.keep_finished and self._crowd.sweep_at is None:
            self._crowd.sweep_at = self._tick_under_way()

    def take_turn(self, dt: float) -> None:
        crowd, clock = self._crowd, self._crowd.clock
        self.catch_up()
        check_time(clock.now / SECOND)
        clock.tick += 1
        usual, clock.dt, self._in_turn = clock.dt, dt, True  # an update strategy can make a turn longer than a tick
        newborn, crowd.newborn = crowd.newborn, None
        try:
            run_call(crowd, ticking.take_turn, newborn[1] if newborn and newborn[0] == self._actor.clock.tick else None)
        finally:
            clock.dt, self._in_turn = usual, False


def _shift_times(crowd: SwarmState, flicks: int) -> None:
    """Sets the clock, and leaves each timer as long to go as it had. Times in frames count from their pause."""
    crowd.clock.now += flicks
    for (kind, _), column in crowd.table.items() if flicks else ():
        if kind in TIMES:
            column += (column != UNARMED) * flicks
    if crowd.alarm != UNARMED:
        crowd.alarm += flicks
