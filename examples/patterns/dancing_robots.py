"""A data-oriented stack machine: robots idle, move and, when the music plays, dance.

    python examples/patterns/dancing_robots.py

All robots share one chart and one blackboard; each has only its data and its stack. Code decides the moves, and
`allow` is the table that it must keep to. A signal reaches only the robots whose active state subscribes to it.
"""

from dataclasses import dataclass
from typing import Any

from fsm_actors import Chart, Context, World


@dataclass
class Floor:
    """The blackboard."""

    robots: int = 0
    steps_danced: int = 0


@dataclass
class Robot:
    speed: float = 0.0
    to_go: float = 0.0


chart = Chart("robot", Robot)
idle = chart.state("idle", allow=["moving", "dancing"], subscribe=["go", "music"])
moving = chart.state("moving", allow=["idle", "dancing"], subscribe="music")
dancing = chart.state("dancing", allow=[], subscribe=["beat", "silence"])  # the only way out is a pop


@chart.on_setup
def register(me: Context[Robot]) -> None:
    me.shared.robots += 1
    me.data.speed = me.shared.robots


@idle.handle("go")
def set_off(me: Context[Robot], event: Any) -> None:
    me.data.to_go = event.metres
    me.goto(moving)


@moving.on_update
def roll(me: Context[Robot], dt: float) -> None:
    me.data.to_go = max(0.0, me.data.to_go - me.data.speed * dt)
    if me.data.to_go == 0:
        me.goto(idle)


@idle.handle("music")
@moving.handle("music")
def drop_everything(me: Context[Robot]) -> None:
    me.push(dancing)


@dancing.handle("beat")
def step(me: Context[Robot]) -> None:
    me.shared.steps_danced += 1


@dancing.handle("silence")
def carry_on(me: Context[Robot]) -> None:
    me.pop()


def party(chart: Chart[Any]) -> World:
    world = World(rate=8, headless=True, shared=Floor())
    for _ in range(4):
        world.spawn(chart)
    for signal in ["beat", "go", "music", "beat", "beat", "silence", "beat"]:
        world.publish(signal, metres=5.0)
        world.step(seconds=2)
        print(f"{signal:8} {dict(sorted(world.counts().items()))}, {world.shared.steps_danced} steps danced")
    return world


if __name__ == "__main__":
    party(chart)
