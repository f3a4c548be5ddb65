"""An exact swarm in a world.

Its timers cannot affect the world, and a moment for each of them would run the entities one at a time. So the swarm
lags behind, and catches up in a few passes when it is read or gets mail, in each tick that is made, and at the end of a
run. The result is the same wherever that happens, so none of this is saved.
"""

from __future__ import annotations

from collections.abc import Callable

from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.runtime.core.actor import FREE
from fsm_actors.runtime.me import Me
from fsm_actors.swarm import ticking
from fsm_actors.swarm.operating import operate
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import check_time
from fsm_actors.swarm.tables import UNARMED


class Following:
    """The swarm's `Host`, and the world's `Follower`."""

    def __init__(self, actor: Me, crowd: SwarmState, pass_on_holds: Callable[[], None]) -> None:
        self._actor, self._crowd, self._kernel, self._pass_on_holds = actor, crowd, actor.kernel, pass_on_holds
        self._head_start = crowd.clock.now - self._kernel.scheduler.age(self._actor)
        self._needs_turn: bool | None = None  # None if it has to be worked out again
        plan = crowd.plan
        self._has_turns = bool(plan.pollers or plan.updaters or plan.program.has_paused_hooks)
        crowd.clock.dt = actor.kernel.clock.tick_length

    def catch_up(self) -> None:
        crowd, scheduler = self._crowd, self._kernel.scheduler
        if scheduler.followers.get(self._actor) is not self:  # the world has been rewound
            crowd.host = None
        elif not crowd.busy and (now := self._head_start + scheduler.age(self._actor)) > (since := crowd.clock.now):
            check_time(now / SECOND)
            crowd.clock.now = now
            if crowd.moments is not None or crowd.alarm <= now + SLACK:
                operate(crowd, ticking.run_moments, since)

    def note_births(self) -> None:
        """An exact swarm holds no one back from a turn."""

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
            self._actor.stop_ticking()
        elif not self._actor.ticking:
            self._actor.start_ticking()

    def take_turn(self, dt: float) -> None:
        self.catch_up()
        clock = self._crowd.clock
        usual, clock.dt = clock.dt, dt  # an update strategy can make a turn longer than a tick
        try:
            operate(self._crowd, ticking.turn)
        finally:
            clock.dt = usual
