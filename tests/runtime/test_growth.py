"""Ten times the mail costs about ten times the work, and what has ended is let go. Work is counted in lines."""

import gc
import weakref
from dataclasses import dataclass

import pytest

from fsm_actors import Chart, Every, World
from tests.counting import lines_run

SINK = Chart("sink", data={"n": 0})
SINK.on("x", do="n += 1")
READER = Chart("reader", data={"news": 0})
READER.state("away").on("x", to="reading")
READER.state("reading", subscribe="news").on("news", do="news += 1")


def publish_beside_waiting_mail(world, size):
    reader = world.spawn(READER)
    reader.send_nowait("x")
    for _ in range(size):
        world.spawn(READER)
        world.spawn(SINK).send_nowait("x")
        world.publish("news")
    world.settle()
    assert reader.data.news == size


def publish_within_a_round(world, size):
    chart = Chart("crier")
    chart.on("x", do=lambda me: me.world.publish("news"))
    for _ in range(size):
        world.spawn(chart).send_nowait("x")
    reader = world.spawn(READER)
    reader.send_nowait("x")
    world.settle()
    assert reader.data.news == size


def sets_before_the_oldest_event(world, size):
    ref = world.spawn(SINK, overflow="drop_oldest", mailbox=4)
    for number in range(size):
        ref.set(n=number)
        ref.send_nowait("x")
    world.settle()
    assert (world.stats.dropped, ref.data.n) == (size - 4, size)


def flood_from_a_hook(world, size):
    ref = world.spawn(SINK, overflow="drop_newest", mailbox=size)
    world.before_tick(lambda world: [ref.send_nowait("x") for _ in range(2 * size)])
    world.step()
    assert (world.stats.dropped, ref.data.n) == (size, size)


def flood_behind_a_pause(world, size):
    ref = world.spawn(SINK, "sink", overflow="drop_oldest", mailbox=4)
    ref.pause()
    chart = Chart("relay")
    chart.on("go", do="send('sink', 'x')")
    relay = world.spawn(chart)
    for _ in range(size):
        relay.send_nowait("go")
        ref.send_nowait("x")
        world.settle()
    ref.resume()
    world.settle()
    assert ref.data.n + world.stats.dropped == 2 * size and ref.data.n >= size


def the_youngest_fails_again_and_again(world, size):
    child, parent = Chart("child"), Chart("parent")
    child.on("x", do=lambda: 1 / 0)
    parent.on("more", do=lambda me: me.spawn(child, on_error="restart").send_nowait("x"))
    ref = world.spawn(parent, supervise="rest_for_one")
    for _ in range(size):
        ref.send_nowait("more")
        world.settle()
    assert world.stats.restarts == size


def runtime_lines(case, size):
    return lines_run(lambda: case(World(headless=True), size), within="fsm_actors/runtime")


CASES = [
    publish_beside_waiting_mail,
    publish_within_a_round,
    sets_before_the_oldest_event,
    flood_from_a_hook,
    flood_behind_a_pause,
    the_youngest_fails_again_and_again,
]


@pytest.mark.parametrize("case", CASES)
def test_ten_times_the_size_is_ten_times_the_work(case):
    runtime_lines(case, 5)
    assert runtime_lines(case, 400) < 12 * runtime_lines(case, 40)


def test_a_publish_sees_a_subscription_that_a_reload_has_added():
    deaf = Chart("reader", data={"news": 0})
    deaf.state("away").on("x", to="reading")
    deaf.state("reading")
    world = World(headless=True)
    ref = world.spawn(deaf)
    ref.send_nowait("x")
    world.publish("news")
    world.reload(READER)
    world.publish("news")
    world.settle()
    assert ref.data.news == 1


@dataclass
class Load:
    x: float = 0.0


class Hourly:
    def wait(self, me):
        return 216_000


@pytest.mark.parametrize("ticks", [0, 1])
@pytest.mark.parametrize("update", [None, Every(216_000), Hourly()], ids=["each tick", "every", "own"])
@pytest.mark.parametrize("timer", [False, True])
def test_actors_that_have_ended_are_let_go(timer, update, ticks):
    chart = Chart("c", data=Load)
    chart.on_update("x += dt")
    if timer:
        chart.after("365d", do="x = 0")
    world, seen = World(headless=True), []
    world.spawn(chart)  # so that no tick is jumped over, as in a live world
    for _ in range(4):
        refs = [world.spawn(chart, update=update) for _ in range(250)]
        world.step(ticks)
        seen += [weakref.ref(ref.data) for ref in refs]
        [ref.stop() for ref in refs]
        world.step(ticks)
    del refs
    gc.collect()
    assert sum(data() is not None for data in seen) <= (70 if timer else 0)
