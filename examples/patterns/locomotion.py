"""A layered, data-driven machine: an animation graph with a blackboard, update strategies and hot reload.

    python examples/patterns/locomotion.py

locomotion_scenario.yaml runs the same graph live, and reloads it whenever its file is saved.
"""

from pathlib import Path
from typing import Any

from fsm_actors import ActorRef, Context, Every, Manual, OnChange, UpdateStrategy, World, load

__all__ = ["setup"]

GRAPH = Path(__file__).with_name("locomotion.yaml")


class ByPace:
    """An update strategy of our own: a turn in each tick while moving, else in every tenth."""

    def wait(self, me: Context[Any]) -> int:
        return 1 if me.data.speed else 10


def steer(world: World) -> None:
    """Stands in for the player and the physics: a routine of six seconds."""
    for actor in world.actors:
        match round(world.now) % 6:
            case 1:
                actor.set(speed=1.5)
            case 2:
                actor.set(speed=6.0)
            case 3:
                actor.send_nowait("jump")
            case 4:
                actor.set(grounded=True, speed=0.0)


def setup(world: World) -> None:
    world.after_tick(steer, every="1s")


def main() -> dict[str, ActorRef[Any]]:
    world, chart = World(rate=30, headless=True), load(GRAPH)
    strategies: dict[str, UpdateStrategy | None] = {
        "hero": None,
        "distant": Every(15),
        "paced": ByPace(),
        "reactive": OnChange(),
        "puppet": Manual(),
    }
    cast = {name: world.spawn(chart, name, update=strategy) for name, strategy in strategies.items()}
    setup(world)

    def show(seconds: int) -> None:
        for _ in range(seconds):
            world.step(seconds=1)
            print(f"{world.now:4.0f} s ", *(f"{actor.data.clip:9}" for actor in cast.values()))

    print("       ", *(f"{name:9}" for name in cast))
    show(6)

    edited = load(GRAPH)
    roll = edited["ground"].state("roll")
    roll.on_enter("clip = 'roll'")
    roll.after("1.5s", to="idle")
    world.reload(edited)
    cast["puppet"].set_update(None)  # its next update gets all the time that it has missed
    print("reloaded with a landing roll; the puppet is let loose")
    show(6)
    return cast


if __name__ == "__main__":
    main()
