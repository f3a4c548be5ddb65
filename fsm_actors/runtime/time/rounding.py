"""The warning that rounding timers up to ticks is changing a simulation's results."""

from __future__ import annotations

from typing import Final

from fsm_actors.chart.model import Timer
from fsm_actors.engine.clock import SLACK
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.status import Status

_FIRINGS: Final = 1000
_SHARE: Final = 0.02


class Rounding:
    """Adds up how late each `after` fires. An `every` counts each period from its start, so it loses nothing."""

    __slots__ = ("watching", "cleared", "_status", "_sums", "_review_at")

    def __init__(self, status: Status) -> None:
        self._status = status
        self.watching = status.headless and status.clock.timing is None
        self.cleared: set[Timer | None] = set()  # those that need no look for now, which keeps this cheap
        self._sums: dict[Timer, tuple[int, int, int]] = {}  # the firings, their delays, and what rounding has added
        self._review_at = 0

    def note(self, actor: Actor) -> None:
        """The actor's timers are about to fire."""
        clock = actor.clock
        for due, _, timer, _ in actor.timers:
            if timer is None or due > clock.now + SLACK or timer in self.cleared:
                continue
            late = clock.now - due
            if timer.repeats:
                self.cleared.add(timer)
            elif late * clock.per <= clock.span:  # what is later than a tick was held up by an async handler
                firings, delays, added = self._sums.get(timer, (0, 0, 0))
                delay = due - actor.at[actor.program.width + timer.node.cell]
                self._sums[timer] = firings + 1, delays + delay, added + late
                if firings + 1 == _FIRINGS:
                    self._judge(actor, timer)

    def review(self) -> None:
        """Delays can change in the course of a run, so all timers get another look whenever it has grown tenfold."""
        if self._status.clock.tick > self._review_at:
            self._review_at = 10 * self._status.clock.tick
            self.cleared.clear()

    def _judge(self, actor: Actor, timer: Timer) -> None:
        _, delays, added = self._sums.pop(timer)
        self.cleared.add(timer)
        if added >= _SHARE * delays and added > _FIRINGS * SLACK and self.watching and not self._status.replaying:
            self.watching = False
            share = f"{added / delays:.0%} longer" if delays else "a whole tick long"
            self._status.warn(
                f"rounding up to ticks has made the timer `{timer.label}` of the state {timer.node.label!r} in the "
                f"chart {actor.program.model.name!r} {share} on average, at rate {float(actor.clock.rate):g}; "
                'choose timing="exact" to fire timers at their own moments, or timing="tick" to accept the rounding'
            )
