"""A swarm in a world is an ordinary actor of a small chart, whose data holds it.

So it has a name, a mailbox, a place in the order of turns and a supervisor, and it can be paused, stopped and saved
as any actor can. That chart takes the name of the swarm's own, by which `world.select` and snapshots find it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

from fsm_actors.chart.builder import Chart, model_of
from fsm_actors.chart.context import Context
from fsm_actors.errors import SnapshotError
from fsm_actors.runtime.actor import Actor
from fsm_actors.swarm.swarm import Swarm, crowd_of


@dataclass
class Host:
    swarm: Any = None
    held: set[str] = field(default_factory=set)  # the names that the actor holds and has passed on


def host_chart(chart: Chart[Any]) -> Chart[Host]:
    """The chart of the actor that stands for a swarm of `chart`."""
    compiled = model_of(chart).compiled
    if Host not in compiled:
        compiled[Host] = Chart(chart.name, data=Host)
        state = compiled[Host].state("swarm")
        state.on_enter(adopt)
        state.on_exit(_withdraw)
        state.on_update(_tick)
        state.handle("*")(_forward)
    return cast("Chart[Host]", compiled[Host])


def adopt(me: Context[Host]) -> None:
    """Tells the world of the swarm of an actor that has started or been restored."""
    actor = cast("Actor", me)
    if not isinstance(swarm := actor.root.swarm, Swarm):
        raise SnapshotError(f"the actor {actor.name!r} should hold a swarm, but has none; restore another snapshot")
    actor.kernel.census[actor.name] = swarm.counts
    crowd_of(swarm).attached = True


def _withdraw(me: Context[Host]) -> None:
    actor = cast("Actor", me)
    actor.kernel.census.pop(actor.name, None)
    crowd_of(me.data.swarm).attached = False


def _forward(me: Context[Host], event: object) -> None:
    _pass_on_holds(me)
    me.data.swarm.send(event)


def _tick(me: Context[Host], dt: float) -> None:
    _pass_on_holds(me)
    me.data.swarm.tick(dt)


def _pass_on_holds(me: Context[Host]) -> None:
    inputs, host = cast("Actor", me).inputs, me.data
    held = set(inputs.held) if inputs else set()
    for name in sorted(held ^ host.held):
        (host.swarm.hold if name in held else host.swarm.release)(name)
    host.held = held
