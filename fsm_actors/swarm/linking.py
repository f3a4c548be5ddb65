"""A swarm that takes part in its world: by mail, in its space, or with rows that come and go.

Its timers go by the age of its host, so they count the same ticks as an actor's and stand still in a pause. `now` is
the world's. Both follow from the world's clock whenever the swarm is used, so neither is saved.
"""

from __future__ import annotations

from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.me import Me
from fsm_actors.swarm import mailing, population, ticking
from fsm_actors.swarm.operating import operate
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import check_time
from fsm_actors.swarm.tables import UNARMED


class Link:
    """The swarm's `Host`."""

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
        """Between two ticks, the next one."""
        return self._actor.clock.tick + (not self._kernel.stepper.in_tick)

    def catch_up(self) -> None:
        crowd = self._crowd
        if crowd.busy:
            return
        if self._kernel.directory.get(self._actor.name) is not self._actor:  # the world has been rewound
            crowd.host = None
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
            mailing.send_off(self._crowd, 2 * self._actor.clock.tick + self._in_turn)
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
            operate(crowd, ticking.take_turn, newborn[1] if newborn and newborn[0] == self._actor.clock.tick else None)
        finally:
            clock.dt, self._in_turn = usual, False


def _shift_times(crowd: SwarmState, flicks: int) -> None:
    """Sets the clock, and leaves each timer as long to go as it had. Times in frames count from their pause."""
    crowd.clock.now += flicks
    for (kind, _), column in crowd.table.items() if flicks else ():
        if kind in ("since", "due", "start"):
            column += (column != UNARMED) * flicks
    if crowd.alarm != UNARMED:
        crowd.alarm += flicks
