"""Sends a scenario's events into a world.

They go out at the end of the tick in which their time is reached, so they are handled before the next. A world
that rests at a tick therefore has all events up to that tick in its states or its mail: a snapshot needs no
cursor, and no journal has to hold them. The feed is a tick hook that says when it is next due, so the ticks
between events are still jumped over.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from fsm_actors import limits
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.events import make_event
from fsm_actors.engine.clock import NEVER, SECOND
from fsm_actors.errors import ChartError, DataError, UsageError
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.schedule import TickHook
from fsm_actors.scenario.model import Cue, Scenario, filled, is_pattern, matcher
from fsm_actors.scenario.results import swarm_in


class Feed:
    """Wires in the events after the world's present tick. With `only`, it sends to those names alone."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        self.scenario = scenario
        self.only: Callable[[str], bool] | None = None
        self.kernel = kernel = kernel_of(world)
        self.ceiling = kernel.post.ceiling
        self.matched: dict[str, list[Actor]] = {}  # by pattern, for as long as `cast` stays the same
        self.cast = (0, 0)
        self.place = 0
        self.hook = TickHook(self, None)
        self.aim()
        if scenario.events:
            kernel.schedule.add_hook(kernel.schedule.after, self.hook)

    def tick_of(self, cue: Cue) -> int:
        return max(0, self.kernel.schedule.tick_at(round(cue.at * SECOND)))

    def aim(self, tick: int | None = None) -> None:
        """Makes the events of `tick` the next to go; by default those after the present one."""
        events = self.scenario.events
        self.place = bisect_left(events, self.kernel.clock.tick + 1 if tick is None else tick, key=self.tick_of)
        self.hook.due = self.tick_of(events[self.place]) if self.place < len(events) else NEVER

    @property
    def sent_now(self) -> bool:
        """Whether any event belongs to the present tick."""
        return self.place > 0 and self.tick_of(self.scenario.events[self.place - 1]) == self.kernel.clock.tick

    def __call__(self, _: object = None) -> None:
        kernel, events = self.kernel, self.scenario.events
        tick, post = kernel.clock.tick, kernel.post
        if self.hook.due != tick:  # the clock was set from a snapshot
            self.aim(tick)
        # Events are no runaway: they get room of their own under the world's ceiling on mail.
        waiting, post.ceiling = post.crowding, self.ceiling + limits.EVENTS
        inside, kernel.inside = kernel.inside, True
        try:
            while self.hook.due == tick:
                self._send(events[self.place])
                self.place += 1
                self.hook.due = self.tick_of(events[self.place]) if self.place < len(events) else NEVER
        finally:
            post.ceiling, kernel.inside = self.ceiling + max(0, post.crowding - waiting) + post.held, inside

    def _send(self, cue: Cue) -> None:
        kernel = self.kernel
        try:
            if cue.action == "publish":
                kernel.topics.publish(*self._event(cue), None)
                return
            for actor in self._addressees(cue.to):
                if cue.action == "send":
                    kernel.gate.enter(actor, (*self._event(cue), None, None))
                elif cue.action != "set":
                    kernel.gate.enter(actor, Control.HOLD.letter((cue.name, cue.action == "hold")))
                elif actor.alive:
                    swarm = swarm_in(actor.ref)
                    (actor.ref if swarm is None else swarm).set(**filled(cue.data, self.scenario.params))
        except (DataError, UsageError) as error:
            raise ChartError(str(error), cue.where) from None

    def _event(self, cue: Cue) -> tuple[str, Any]:
        """Each addressee gets an event of its own. A name that the Python file gives a dataclass makes one of those."""
        data, bound = filled(cue.data, self.scenario.params), self.scenario.bindings.get(cue.name)
        if not (isinstance(bound, type) and is_dataclass(bound)):
            return make_event(cue.name, data)
        try:
            return make_event(bound, data)
        except TypeError as error:
            raise DataError(f"the data does not fit the event {cue.name!r}: {error}") from None

    def _addressees(self, address: str) -> list[Actor]:
        """An address that no living actor has leads to a dead letter."""
        kernel, only = self.kernel, self.only
        if address in kernel.actors or not is_pattern(address):
            return [kernel.address(address)] if only is None or only(address) else []
        if self.cast != (cast := (kernel.life.spawned, len(kernel.actors))) or len(self.matched) > 1000:
            self.cast, self.matched = cast, {}
        if address not in self.matched:
            names = filter(matcher(address), kernel.actors)
            self.matched[address] = [kernel.actors[name] for name in names if only is None or only(name)]
        return self.matched[address] or ([] if only else [kernel.absent(address)])
