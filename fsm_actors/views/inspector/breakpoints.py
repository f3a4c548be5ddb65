"""Pausing a run when an actor enters a chosen state.

The actors in question are traced, so a state is caught even if it is left again within the tick. The tick is then
completed, as a world is only shown at rest.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.engine.observers import Step
from fsm_actors.errors import UnknownName, UsageError
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.following import Following
from fsm_actors.views.inspector.previews import label, name_label
from fsm_actors.views.inspector.steps import TakenStep

_LEAD_UP: Final = 10  # steps


class Breakpoint(NamedTuple):
    """It goes by names, which outlast a reload and a jump in a replay. Without a `number` it is for any actor."""

    chart: str
    path: str
    number: int | None
    caption: str

    def is_for(self, actor: Actor) -> bool:
        return self.number in (None, actor.number) and self.chart == actor.program.model.name


class Breakpoints(Observer):
    traces_all = False

    def __init__(self, controls: Controls, following: Following) -> None:
        self._controls, self._following = controls, following
        self._points: dict[int, Breakpoint] = {}
        self._numbers = count()  # for both breakpoints and hits
        self._hit: dict[str, Any] | None = None
        self._lead_up: deque[TakenStep] = deque(maxlen=_LEAD_UP)  # the latest steps that one actor took at one time
        self._leave: Callable[[], None] = lambda: None
        controls.tracers.append(self._watches)

    def add(self, actor: Actor, state: int, for_any: bool) -> None:
        model = actor.program.model
        if swarm_in(actor.ref) is not None:
            raise UsageError("the members of a swarm are not traced, so a run cannot pause on their states")
        if not 0 < state < len(model.nodes) or (node := model.nodes[state]).history:
            raise UnknownName(f"the chart {label(model.name)} has no state number {state} to be in; reload the page")
        if len(self._points) >= limits.BREAKPOINTS:
            raise UsageError(f"a run can pause on at most {limits.BREAKPOINTS} states; remove one first")
        who = f"any {label(model.name, 60)}" if for_any else name_label(actor.name)
        point = Breakpoint(model.name, node.path, None if for_any else actor.number, f"{who} enters {label(node.name)}")
        if point not in self._points.values():
            self._points[next(self._numbers)] = point
            self.listen()

    def remove(self, number: int) -> None:
        if self._points.pop(number, None) is not None:
            self.listen()

    def clear(self) -> None:
        if self._points:
            self._points.clear()
            self.listen()

    def listen(self) -> None:
        """Traces the actors that the breakpoints are for, and no longer the others."""
        controls = self._controls
        self._leave()
        self._leave = controls.world.observe(self) if self._points else lambda: None
        controls.may_be_interrupted = bool(self._points)
        for actor in controls.monitor.actors.values():
            controls.retrace(actor, controls.monitor)

    def carry_over(self) -> None:
        """Goes on after a jump in time, which may have led to another world."""
        if self._points:
            self.listen()

    def forget_hit(self) -> None:
        self._hit = None

    def shown(self) -> dict[str, Any]:
        return {"breakpoints": [[number, point.caption] for number, point in self._points.items()], "hit": self._hit}

    def _watches(self, actor: Actor) -> bool:
        return any(point.is_for(actor) for point in self._points.values())

    def on_spawn(self, ref: ActorRef[Any]) -> None:
        if self._watches(actor := actor_of(ref)):
            self._controls.monitor.trace(actor)

    def on_step(self, step: Step) -> None:
        controls, lead_up = self._controls, self._lead_up
        if (actor := controls.monitor.actors.get(step.actor)) is None or controls.jumping:
            return
        if lead_up and (lead_up[-1].step.actor != step.actor or lead_up[-1].step.time != step.time):
            lead_up.clear()
        lead_up.append(TakenStep.of(actor, step))
        for point in self._points.values():
            if (point.path in step.entered or point.path in step.resumed) and point.is_for(actor):
                self._pause(actor, point, step)
                break

    def _pause(self, actor: Actor, point: Breakpoint, step: Step) -> None:
        """The first to enter is shown, and those that follow it before the run goes on are counted."""
        self._controls.interrupt()
        if self._hit is not None:
            self._hit["more"] += 1
            return
        who, state = [actor.number, name_label(actor.name)], label(point.path.rpartition("/")[2])
        self._hit = {"number": next(self._numbers), "actor": who, "state": state, "time": step.time, "more": 0}
        if self._controls.kind != "recording":  # there, the Life panel has all steps
            self._following.adopt(actor, self._lead_up)
