"""What a set-up holds on to is the restored world's own after a resume, and in a replay."""

import numpy as np
import pytest

from fsm_actors import Chart, World
from fsm_actors.store import Replay, record, resume
from fsm_actors.swarm import Swarm


def array(world):
    heat = world.shared.heat = np.zeros(3)
    world.after_tick(lambda _: np.add(heat, 1, out=heat))
    return lambda: world.shared.heat.tolist()


def buffer(world):
    world.shared.pixels, world.shared.constant = bytearray(3), b"abc"
    view = np.frombuffer(world.shared.pixels, np.uint8)
    world.after_tick(lambda _: np.add(view, 1, out=view))
    return lambda: list(world.shared.pixels)


def list_in_a_dict(world):
    ticks = []
    world.shared.logs = {"ticks": ticks}
    world.after_tick(lambda _: ticks.append(world.tick))
    return lambda: world.shared.logs["ticks"]


def twins_that_part(world):
    world.shared.rows = dict.fromkeys("ab", np.zeros(2))
    world.after_tick(lambda _: world.shared.rows.update(a=world.shared.rows["a"] + 1))
    return lambda: {key: row.tolist() for key, row in world.shared.rows.items()}


def array_that_grows(world):
    world.shared.ticks = np.zeros(1)
    world.after_tick(lambda _: setattr(world.shared, "ticks", np.append(world.shared.ticks, world.tick)))
    return lambda: world.shared.ticks.tolist()


def ants():
    states = {"walking": {"update": "x += random()", "on": {"halt": "resting"}}, "resting": {"after": {1: "walking"}}}
    return Swarm(Chart.from_dict({"chart": "ant", "data": {"x": 0.0}, "states": states}), 4, seed=1)


def attached_swarm(world):
    swarm = ants()
    world.shared.swarms, world.shared.sums = [swarm], []
    xs, front, host = swarm.data.x, swarm[:2], swarm.attach(world, "ants")
    world.after_tick(lambda _: front.send("halt"), every=2)
    world.after_tick(lambda _: world.shared.sums.append(float(xs.sum())))
    return lambda: (world.shared.sums, swarm.digest(), host.data.swarm is swarm is world.shared.swarms[0])


def swarm_on_the_blackboard(world):
    swarm = world.shared.swarm = ants()
    world.after_tick(lambda _: swarm.tick(1))
    return lambda: world.shared.swarm.digest()


@pytest.mark.parametrize(
    "setup", [array, buffer, list_in_a_dict, twins_that_part, array_that_grows, attached_swarm, swarm_on_the_blackboard]
)
def test_a_tick_hook_goes_on_with_what_it_holds(tmp_path, setup):
    path, (unbroken, first, second) = tmp_path / "run.db", (World(rate=1, headless=True) for _ in range(3))
    expected, _, found = map(setup, (unbroken, first, second))
    unbroken.step(7)
    with record(first, path):
        first.step(3)
    with resume(second, path):
        second.step(4)
    assert (found(), second.digest()) == (expected(), unbroken.digest())
    readers = []
    with Replay(path, setup=lambda world: readers.append(setup(world))) as replay:
        assert replay.seek(from_start=True).digest() == unbroken.digest()
        assert readers[-1]() == expected()
