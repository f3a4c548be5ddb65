"""A swarm in a world is an ordinary actor of the chart `HOST`, whose data holds it.

So it has a name, a mailbox, a place in the order of turns and a supervisor, and it can be paused and stopped, all
with no case of its own in the runtime.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Final, cast

from fsm_actors.chart.builder import Chart
from fsm_actors.chart.context import Context
from fsm_actors.runtime.actor import Actor
from fsm_actors.runtime.refs import ActorRef
from fsm_actors.runtime.world import World


@dataclass
class Host:
    swarm: Any = None
    held: set[str] = field(default_factory=set)  # the names that the actor holds and has passed on


HOST: Final = Chart("fsm_actors.swarm", data=Host)
_hosting = HOST.state("swarm")


@_hosting.on_enter
def enrol(me: Context[Host]) -> None:
    actor = cast("Actor", me)
    actor.kernel.census[actor.name] = me.data.swarm.counts


@_hosting.on_exit
def _withdraw(me: Context[Host]) -> None:
    actor = cast("Actor", me)
    actor.kernel.census.pop(actor.name, None)


@_hosting.handle("*")
def _forward(me: Context[Host], event: object) -> None:
    _pass_on_holds(me)
    me.data.swarm.send(event)


@_hosting.on_update
def _tick(me: Context[Host], dt: float) -> None:
    _pass_on_holds(me)
    me.data.swarm.tick(dt)


def _pass_on_holds(me: Context[Host]) -> None:
    inputs, host = cast("Actor", me).inputs, me.data
    held = set(inputs.held) if inputs else set()
    for name in sorted(held ^ host.held):
        (host.swarm.hold if name in held else host.swarm.release)(name)
    host.held = held


def attach(swarm: Any, world: World, name: str) -> ActorRef[Any]:
    return world.spawn(HOST, name, {"swarm": swarm})
