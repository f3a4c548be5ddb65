"""Pausing a run when an actor enters a chosen state.

The actors in question are traced, so a state is caught even if it is left again within the tick. The tick is then
completed, as a world is only shown at rest. A few of each one's latest steps are kept, to show what led there.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import count
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.observers import Step
from fsm_actors.errors import UnknownName, UsageError
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.following import Entry, Following, Trail
from fsm_actors.views.inspector.previews import label, name_label
from fsm_actors.views.inspector.steps import Narrator, Words

_LEAD_UP: Final = 10  # steps of one actor
_LEAD_UPS = 2000  # actors; those that have been still for longest are forgotten
_NAMED: Final = 3  # of those that enter before the run goes on


class Breakpoint(NamedTuple):
    """It goes by names, which outlast a reload and a jump in a replay. Without a `number` it is for any actor."""

    chart: str
    path: str
    number: int | None
    who: str

    @property
    def state(self) -> str:
        return label(self.path.rpartition("/")[2])

    @property
    def caption(self) -> str:
        return f"{self.who} enters {self.state}"

    def is_for(self, actor: Actor) -> bool:
        return self.number in (None, actor.number) and self.chart == actor.program.model.name


class Breakpoints(Narrator):
    def __init__(self, controls: Controls, following: Following) -> None:
        super().__init__()
        self._controls, self._following = controls, following
        self._points: dict[int, Breakpoint] = {}
        self._numbers = count()  # for both breakpoints and hits
        self._hit: dict[str, Any] | None = None
        self._lead_ups = OrderedDict[int, Trail]()  # by the actor's number
        self._leave: Callable[[], None] = lambda: None
        controls.tracers.append(self._watches)

    def add(self, model: Model, state: int, only: Actor | None = None) -> None:
        if not 0 < state < len(model.nodes) or (node := model.nodes[state]).history:
            raise UnknownName(f"the chart {label(model.name)} has no state number {state} to be in; reload the page")
        if len(self._points) >= limits.BREAKPOINTS:
            raise UsageError(f"a run can pause on at most {limits.BREAKPOINTS} states; remove one first")
        who = f"any {label(model.name, 60)}" if only is None else name_label(only.name)
        if self._keep(Breakpoint(model.name, node.path, None if only is None else only.number, who)):
            self.listen()

    def _keep(self, point: Breakpoint) -> bool:
        """Returns whether it is new."""
        if is_new := point not in self._points.values():
            self._points[next(self._numbers)] = point
        return is_new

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
            if not self._watches(actor):
                self._forget(actor.number)

    def carry_over(self) -> None:
        """Goes on after a jump in time, which may have led to another world."""
        self._lead_ups.clear()
        self.latest.clear()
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

    def on_stop(self, ref: ActorRef[Any]) -> None:
        self._forget(actor_of(ref).number)

    def _on_reload(self, actor: Actor, find: Callable[[str], Node | None]) -> None:
        """A renamed state gets a breakpoint beside the old one, which a jump back in a recording still needs."""
        super()._on_reload(actor, find)
        for point in [point for point in self._points.values() if point.is_for(actor)]:
            if (node := find(point.path)) and len(self._points) < limits.BREAKPOINTS:
                self._keep(point._replace(path=node.path))

    def _forget(self, number: int) -> None:
        self._lead_ups.pop(number, None)
        self.latest.pop(number, None)

    def followed(self, name: str) -> Actor | None:
        """In a recording it is no one, as the Life panel has all steps."""
        actor = self._controls.monitor.actors.get(name)
        return actor if actor and self._controls.kind != "recording" and self._watches(actor) else None

    def note(self, actor: Actor, words: Words, event: Any = None) -> None:
        if self.followed(actor.name) is not actor:
            return
        monitor, lead_ups = self._controls.monitor, self._lead_ups
        if actor.number not in lead_ups:
            lead_ups[actor.number] = Trail(actor, monitor, deque(maxlen=_LEAD_UP), began=monitor.now)
        lead_ups[actor.number].add(Entry(monitor.now, monitor.now, words, event))
        lead_ups.move_to_end(actor.number)
        if len(lead_ups) > _LEAD_UPS:
            self._forget(next(iter(lead_ups)))

    def on_step(self, step: Step) -> None:
        controls = self._controls
        if (actor := controls.monitor.actors.get(step.actor)) is None or controls.jumping:
            return
        super().on_step(step)
        for point in self._points.values():
            if (point.path in step.entered or point.path in step.resumed) and point.is_for(actor):
                self._pause(actor, point, step)
                break

    def _pause(self, actor: Actor, point: Breakpoint, step: Step) -> None:
        """The first few to enter are named, and those that follow them before the run goes on are counted."""
        self._controls.interrupt()
        hit = self._hit = self._hit or {"number": next(self._numbers), "entries": [], "more": 0}
        if len(hit["entries"]) == _NAMED:
            hit["more"] += 1
            return
        who = [actor.number, name_label(actor.name)]
        hit["entries"].append({"actor": who, "state": point.state, "time": step.time})
        if lead_up := self._lead_ups.get(actor.number):
            self._following.adopt(lead_up, self)
