"""Microseconds of processor time for each actor that is restored or reloaded.

It uses only what the first release had, so that it can measure that too:

    python benchmarks/restoring.py [ACTORS]
    PYTHONPATH=CHECKOUT python benchmarks/restoring.py [ACTORS]
"""

from __future__ import annotations

import json
import sys
from time import process_time
from typing import Any

from fsm_actors import Chart, World

REPEATS = 3


def sentry(speed: float) -> Chart[Any]:
    """Two regions, a timer, and a push that a part of the actors are in."""
    legs = {
        "walking": {"update": f"x += {speed} * dt", "always": {"when": "x > 50", "to": "resting"}},
        "resting": {"after": {"5s": {"to": "walking", "do": "x = 0"}}},
    }
    hands = {
        "firing": {"every": {"1s": {"do": "ammo -= 1"}}, "always": {"when": "ammo <= 0", "push": "reloading"}},
        "reloading": {"after": {"2s": {"pop": True, "do": "ammo = 9"}}},
    }
    data = {"x": 0.0, "hp": 100, "ammo": 9, "team": "red", "seen": []}
    regions = {"legs": {"states": legs}, "hands": {"states": hands}}
    return Chart.from_dict({"chart": "sentry", "data": data, "parallel": True, "states": regions})


def summary(world: World) -> list[Any]:
    return [(ref.name, ref.states, ref.stacks, repr(ref.data)) for ref in world.actors[::97]]


def main(size: int = 40_000) -> None:
    world, chart = World(rate=1, headless=True), sentry(1)
    for number in range(size):
        world.spawn(chart, data={"x": number % 53, "ammo": 1 + number % 9, "seen": [number % 7]})
    world.step(3)
    saved, before = json.loads(json.dumps(world.snapshot())), summary(world)
    restores, reloads = [], []
    for repeat in range(REPEATS):
        del world
        began = process_time()
        world = World.restore(saved, [chart], headless=True)
        restores.append(process_time() - began)
        edited, began = sentry(2 + repeat), process_time()
        world.reload(edited)
        reloads.append(process_time() - began)
    if summary(world) != before:
        raise AssertionError("the world has not come through unchanged")
    walker = next(ref for ref in world.actors if ref.is_in("walking"))
    began_at = walker.data.x
    world.step()
    if walker.data.x != began_at + 1 + REPEATS:
        raise AssertionError("the last chart has not taken over")
    print(f"restore {min(restores) / size * 1e6:.1f} µs, reload {min(reloads) / size * 1e6:.1f} µs for each actor")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
