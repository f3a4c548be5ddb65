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
from typing import Any, cast

from fsm_actors import limits
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.chart.events import make_event
from fsm_actors.engine.clock import NEVER, SECOND
from fsm_actors.errors import ChartError, DataError, UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.letters import Hold, control_letter
from fsm_actors.runtime.time.hooks import TickHook
from fsm_actors.scenario.model import Cue, Scenario, filled, is_pattern, matcher
from fsm_actors.scenario.results import swarm_in


class Feed:
    """Wires in the events after the world's present tick. With `only`, it sends to those names alone."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        self.scenario = scenario
        self.only: Callable[[str], bool] | None = None
        self._monitor = monitor = monitor_of(world)
        self._steering, self._ceiling = monitor.steering, monitor.steering.mail_ceiling
        self._matched: dict[str, list[Actor]] = {}  # by pattern, until an actor starts or ends
        self._population = (0, 0)  # how many had been spawned, and how many were alive, when those were matched
        self.place = 0  # of the next event
        self.hook = TickHook(self)
        self.aim()
        if scenario.events:
            self._steering.after_tick(self.hook)

    def tick_of(self, cue: Cue) -> int:
        return self._monitor.tick_at(round(cue.at * SECOND))

    def aim(self, tick: int | None = None) -> None:
        """Makes the events of `tick` the next to go; by default those after the present one."""
        tick = self._monitor.tick + 1 if tick is None else tick
        self._move_to(bisect_left(self.scenario.events, tick, key=self.tick_of))

    def _move_to(self, place: int) -> None:
        events = self.scenario.events
        self.place, self.hook.due = place, self.tick_of(events[place]) if place < len(events) else NEVER

    @property
    def sent_now(self) -> bool:
        """Whether any event belongs to the present tick."""
        return self.place > 0 and self.tick_of(self.scenario.events[self.place - 1]) == self._monitor.tick

    def __call__(self, _world: object = None) -> None:
        tick = self._monitor.tick
        if self.hook.due != tick:  # the clock was set from a snapshot
            self.aim(tick)
        self._steering.run_script(self._send_due, self._ceiling, limits.EVENTS)

    def _send_due(self) -> None:
        tick, events = self._monitor.tick, self.scenario.events
        while self.hook.due == tick:
            self._send(events[self.place])
            self._move_to(self.place + 1)

    def _send(self, cue: Cue) -> None:
        try:
            if cue.action == "publish":
                self._steering.publish(*self._event(cue))
                return
            for actor in self._addressees(cue.to):
                if cue.action == "send":
                    self._steering.send(actor, (*self._event(cue), None, None))
                elif cue.action != "set":
                    self._steering.send(actor, control_letter(Hold(cue.name, cue.action == "hold")))
                elif actor.alive:
                    ref = cast("ActorRef[Any]", actor.ref)
                    swarm = swarm_in(ref)
                    (ref if swarm is None else swarm).set(**filled(cue.data, self.scenario.params))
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
        actors, only = self._monitor.actors, self.only
        if address in actors or not is_pattern(address):
            return [self._steering.address(address)] if only is None or only(address) else []
        if self._population != (population := (self._monitor.spawned, len(actors))) or len(self._matched) > 1000:
            self._population, self._matched = population, {}
        if address not in self._matched:
            names = filter(matcher(address), actors)
            self._matched[address] = [actors[name] for name in names if only is None or only(name)]
        return self._matched[address] or ([] if only else [self._steering.address(address)])
