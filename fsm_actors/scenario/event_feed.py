"""Sends a scenario's events into a world when they are due.

An event goes out at the end of the tick in which its time is reached, and is handled before the next tick. With exact
timing it goes out at that very time. So a world at rest has been sent all events up to its present time, which is why
neither a snapshot nor a journal has to say how far the list has come. The feed tells the world when it is next due, so
the ticks between events are still skipped.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import islice
from typing import Any, Final, cast

from fsm_actors import limits
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.chart.declarations import cause_of
from fsm_actors.chart.events import make_event
from fsm_actors.chart.objects import has_fields
from fsm_actors.engine.clock import NEVER, SECOND, SLACK
from fsm_actors.errors import ChartError, DataError, UsageError, suggest, warn
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import Hold, control_envelope
from fsm_actors.runtime.time.agenda import Appointment
from fsm_actors.runtime.time.hooks import TickHook
from fsm_actors.scenario.checks import is_listed
from fsm_actors.scenario.model import Scenario, ScheduledEvent
from fsm_actors.scenario.params import filled
from fsm_actors.tables.entities import swarm_in
from fsm_actors.tables.patterns import is_pattern, matcher

_MISSES_SHOWN: Final = 10


class EventFeed:
    """Schedules the events after the world's present time. A shard sets `only`, to send to its own actors alone."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        self.scenario = scenario
        self.only: Callable[[str], bool] | None = None
        self._monitor = monitor = monitor_of(world)
        self._steering, self._ceiling = monitor.steering, monitor.steering.mail_ceiling
        self._matched: dict[str, list[Actor]] = {}  # by pattern, until an actor starts or ends
        self._population = (0, 0)  # how many had been spawned, and how many were alive, when those were matched
        # For each address, its first event, or None once an event has reached an actor there.
        self._missed: dict[str, ScheduledEvent | None] = {}
        self.place = 0  # of the next event
        self.hook = TickHook(self)  # which calls the feed, unless timing is exact
        self._appointment: Appointment | None = None  # which calls it if it is
        self.aim()
        self._steering.after_rewind(self.aim)
        if scenario.events and not monitor.exact:
            self._steering.after_tick(self.hook)

    def due(self, event: ScheduledEvent) -> int:
        """The time at which an event goes out."""
        monitor, time = self._monitor, round(event.at * SECOND)
        return time if monitor.exact else monitor.time_of(monitor.tick_at(time))

    def is_past(self, event: ScheduledEvent) -> bool:
        return self.due(event) < self._monitor.now - SLACK

    def aim(self) -> None:
        """Makes the first event after the present time the next to go."""
        self._matched.clear()
        self.place = bisect_right(self.scenario.events, self._monitor.now + SLACK, key=self.due)
        self._wait_for_next()

    def _wait_for_next(self) -> None:
        events, monitor = self.scenario.events, self._monitor
        if self._appointment is not None:
            self._appointment.cancel()
        if self.place == len(events):
            self.hook.due = NEVER
        elif monitor.exact:
            self._appointment = self._steering.call_at(self.due(events[self.place]), self)
        else:
            self.hook.due = monitor.tick_at(round(events[self.place].at * SECOND))

    @property
    def sent_now(self) -> bool:
        """Whether any event belongs to the present time."""
        return self.place > 0 and not self.is_past(self.scenario.events[self.place - 1])

    def start(self) -> None:
        """Sends the events of the present time, into a world that has just been set up."""
        self.place = 0
        self()

    def __call__(self, _world: object = None) -> None:
        events = self.scenario.events
        if self.place < len(events) and self.is_past(events[self.place]):  # the clock was set from a snapshot
            self.place = bisect_left(events, self._monitor.now - SLACK, key=self.due)
        self._steering.run_script(self._send_due, self._ceiling, limits.EVENTS)
        self._wait_for_next()

    def _send_due(self) -> None:
        horizon, events = self._monitor.now + SLACK, self.scenario.events
        while self.place < len(events) and self.due(event := events[self.place]) <= horizon:
            self._send(event)
            self.place += 1

    def _send(self, event: ScheduledEvent) -> None:
        try:
            if event.action == "publish":
                self._steering.publish(*self._message(event))
                return
            if event.action == "set" and event.sets_capacity(resources := self._monitor.world.resources):
                resources[event.to].capacity = filled(event.data["capacity"], self.scenario.params)
                return
            addressees = self._addressees(event.to)
            if addressees and addressees[0].alive:
                self._missed[event.to] = None
            else:
                self._missed.setdefault(event.to, event)
            for actor in addressees:
                if event.action == "send":
                    self._steering.send(actor, (*self._message(event), None, None))
                elif event.action != "set":
                    self._steering.send(actor, control_envelope(Hold(event.name, event.action == "hold")))
                elif actor.alive:
                    ref = cast("ActorRef[Any]", actor.ref)
                    swarm = swarm_in(ref)
                    (ref if swarm is None else swarm).set(**filled(event.data, self.scenario.params))
        except (DataError, UsageError) as error:
            raise ChartError(str(error), event.where) from None

    def warn_of_misses(self) -> None:
        """At the end of a run: warns of the first few addresses at which no event has found an actor."""
        missed = (event for event in self._missed.values() if event and not is_listed(self.scenario, event.to))
        for event in islice(missed, _MISSES_SHOWN):
            resources = self._monitor.world.resources
            hint = suggest(event.to, [*resources, *self._monitor.actors])
            if event.to in resources:
                hint = (
                    "; it is a resource, which takes only `set: {capacity: N}`, or capacity=N in a table's column `set`"
                )
            warn(f"{event.where}: no event to {event.to!r:.80} found an actor, so none had any effect{hint}")

    def _message(self, event: ScheduledEvent) -> tuple[str, Any]:
        """A fresh event and its name. It is an instance if the Python file has a class of that name."""
        data, bound = filled(event.data, self.scenario.params), self.scenario.bindings.get(event.name)
        if not (isinstance(bound, type) and has_fields(bound)):
            return make_event(event.name, data)
        try:
            return make_event(bound, data)
        except (TypeError, ValueError) as error:
            raise DataError(f"the data does not fit the event {event.name!r}: {cause_of(error)}") from None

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
