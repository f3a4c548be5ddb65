"""Frames a second of rollback: a frame rewinds, then makes eight ticks with a checkpoint after each.

The peer does only the least that a game without checkpoints would: nine deep copies of the actors' data.
"""

from __future__ import annotations

import copy
from typing import Any

from benchmarks.common import Batch, check
from benchmarks.ordinary import ANTS, HEATERS, RATE, SENTRIES, WARM_UP
from fsm_actors import World

TICKS = 8


def ordinary_world(size: int) -> World:
    """A third of its actors are of each ordinary chart."""
    world = World(rate=RATE, headless=True, timing="tick")
    for place, kind in enumerate((SENTRIES, HEATERS, ANTS)):
        chart = kind.from_file()
        for number in range(place, size, 3):
            world.spawn(chart, data=kind.data_of(number))
    return world


def _values(world: World) -> list[Any]:
    return [(ref.states, copy.copy(ref.data)) for ref in world.actors[::50]]


def ours(size: int) -> Batch:
    world = ordinary_world(size)
    world.step(WARM_UP)
    marks = [world.checkpoint()]
    world.step(TICKS)
    expected = _values(world)

    def frame() -> int:
        world.rewind(marks[0])
        del marks[1:]
        for _ in range(TICKS):
            world.step()
            marks.append(world.checkpoint())
        check(_values(world), expected)
        return 1

    return frame


def deep_copies(size: int) -> Batch:
    world = ordinary_world(size)
    world.step(WARM_UP)
    data = [ref.data for ref in world.actors]

    def frame() -> int:
        copies = [copy.deepcopy(data) for _ in range(TICKS + 1)]
        check(copies[-1][::50], data[::50])
        return 1

    return frame
