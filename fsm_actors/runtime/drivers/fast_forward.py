"""A shortcut for headless runs that no one watches: many ticks or moments at once, while only single timers fire.

It gives the same results as the stepper does. Whenever more happens, it leaves the rest of that tick to the stepper.
"""

from __future__ import annotations

from collections.abc import Sized
from time import perf_counter
from typing import Final

from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.drivers.goals import Goal
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.stepper import Stepper
from fsm_actors.runtime.tick_order import BETWEEN_TICKS, IN_MOMENT, IN_TICK

_MOST_MAIL: Final = 64  # operations; a moment with more goes on in the usual way


class FastForward:
    def __init__(self, status: Status, stepper: Stepper, post: Post, state_waiters: Sized) -> None:
        self._status, self._stepper, self._post, self._state_waiters = status, stepper, post, state_waiters
        self._scheduler, self._order = stepper.turns.scheduler, stepper.order

    def run(self, goal: Goal) -> bool:
        """Goes as far towards `goal` as it can. If the result is True, a tick or a moment is under way."""
        status, stepper, scheduler = self._status, self._stepper, self._scheduler
        watched = status.journal or status.space or status.observers.watch_more_than_ends or self._state_waiters
        if watched or not scheduler.can_fast_forward():
            return False
        clock = status.clock
        if not clock.exact and stepper.timeline.has_hook_in(clock.tick + 1):
            return False
        if not stepper.is_quiet():
            return False
        exact, limit = clock.exact, stepper.timeline.only_timers_before(goal.end, goal.time)
        self._order.enter(IN_MOMENT if exact else IN_TICK)
        finish = self._finish_moment if exact else self._finish_turn
        with status.running:
            under_way = scheduler.fast_forward_timers(limit, goal.end == NEVER, self._post, finish)
        stepper.began = perf_counter()
        if not under_way:
            self._order.enter(BETWEEN_TICKS)
        return under_way

    def _finish_turn(self, actor: Actor) -> bool:
        self._scheduler.give_turn(actor)
        return False

    def _finish_moment(self, actor: Actor) -> bool:
        """A moment has no hooks, so it is over once its mail has been delivered."""
        if actor.work is not None:
            actor.conclude()
        post = self._post
        if post.boxes and not post.wakeups.ready:
            rounds = post.deliver(_MOST_MAIL, self._order.max_rounds)
            if post.boxes or post.mid_round or post.wakeups.ready or self._status.rescheduled:
                self._order.rounds = rounds
                return False
        return not (post.senders.queues or self._state_waiters)
