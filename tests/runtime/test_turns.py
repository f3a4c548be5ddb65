"""No turn and no time is lost, or made from nothing, where update strategies meet pauses and async handlers."""

import random

import pytest

from fsm_actors import Chart, Every, Manual, OnChange, World
from fsm_actors.store import Replay, record

pytestmark = pytest.mark.anyio

STRATEGIES = [None, Every(1), Every(4), OnChange(), Manual()]


def worker():
    """Always updates. `slow` is an async handler, which a timer raises 0.3 s after `arm`."""
    chart = Chart("worker", data={"time": 0.0, "turns": 0, "polled": 0})
    chart.on_update(["time += dt", "turns += 1"])
    chart.poll(events=["key"], do="polled += 1")
    chart.state("idle").on("arm", to="armed")
    chart.state("armed").after(0.3, to="idle", do="emit('slow', seconds=0.4)")

    @chart.handle("slow")
    async def slow(me, event):
        await me.sleep(event.seconds)

    return chart


WORKER = worker()


async def test_an_actor_gets_all_the_time_for_which_it_was_not_paused():
    for seed in range(60):
        draw = random.Random(seed)
        async with World(rate=10, headless=True) as world:
            ref, paused, expected = world.spawn(WORKER, update=draw.choice(STRATEGIES)), False, 0
            for _ in range(12):
                match draw.randrange(5):
                    case 0:
                        (ref.resume if paused else ref.pause)()
                        paused = not paused
                    case 1:
                        ref.set_update(draw.choice(STRATEGIES))
                    case 2:
                        ref.send_nowait("slow", seconds=draw.choice([0, 0.1, 0.7]))
                    case 3:
                        ref.send_nowait("arm")
                    case 4:
                        ref.update()
                ticks = draw.choice([0, 1, 2, 5])
                await world.run(ticks=ticks)
                expected += 0 if paused else ticks
            ref.resume()
            ref.set_update(None)
            await world.run(ticks=100)
            assert ref.data.time == pytest.approx((expected + 100) / 10), seed


async def test_one_handler_after_another_does_not_starve_an_actor_of_turns(world):
    async with world:
        ref = world.spawn(WORKER, update=Every(3))
        for _ in range(10):
            ref.send_nowait("slow", seconds=0.3)
        await world.run(ticks=30)
        assert (ref.data.turns, ref.data.time) == (10, pytest.approx(3))


async def test_a_turn_that_was_asked_for_waits_for_a_handler(world):
    async with world:
        ref = world.spawn(WORKER, update=Manual())
        ref.update()
        ref.send_nowait("slow", seconds=1)
        await world.run(ticks=20)
        assert (ref.data.turns, ref.data.time) == (1, pytest.approx(1))


@pytest.mark.parametrize("strategy", [Manual(), Every(4)])
def test_a_turn_that_comes_during_a_pause_follows_it_even_in_a_restored_world(world, strategy):
    ref = world.spawn(WORKER, update=strategy)
    ref.update()
    ref.pause()
    world.step(7)
    restored = World.restore(world.snapshot(), [WORKER], headless=True)
    for _ in range(3):
        assert restored.digest() == world.digest()
        restored.step(2)
        world.step(2)
    for each in (world, restored):
        each[ref.name].resume()
        each.step()
        assert (each[ref.name].data.turns, each[ref.name].data.time) == (1, pytest.approx(0.1))


async def test_a_sent_name_stays_for_the_poll_when_a_timer_starts_a_handler(world):
    async with world:
        ref = world.spawn(WORKER)
        ref.send_nowait("arm")
        await world.run(ticks=2)
        ref.send_nowait("key")
        await world.run(ticks=10)
        assert (ref.data.polled, ref.data.turns) == (1, 12)


@pytest.mark.parametrize("strategy", [None, Every(1)])
async def test_no_turns_are_made_up_for_a_time_with_nothing_to_update(world, strategy):
    chart = Chart("walker", data={"x": 0.0})
    planning = chart.state("planning")
    chart.state("walking").on_update("x += dt")

    @planning.handle("go")
    async def plan(me):
        await me.sleep(10)
        me.goto("walking")

    async with world:
        ref = world.spawn(chart, update=strategy)
        ref.send_nowait("go")
        await world.run(seconds=12)
        assert ref.data.x == pytest.approx(2, abs=0.11)


class Alternately:
    def wait(self, me):
        return 2


@pytest.mark.parametrize("update", [Every(2), Every(3), Alternately()])
def test_a_replay_gives_the_turns_that_follow_a_withdrawn_one(update, tmp_path):
    states = {"walk": {"update": "x += dt", "after": {7: "rest"}}, "rest": {"after": {2: "walk"}}}
    chart = Chart.from_dict({"chart": "npc", "data": {"x": 0.0}, "states": states})
    chart.register(Alternately)
    world = World(rate=1, headless=True)
    world.spawn(chart, "a", update=update)
    with record(world, tmp_path / "a.db"):
        world.step(60)
    with Replay(tmp_path / "a.db", charts=[chart]) as replay:
        assert replay.seek(from_start=True)["a"].data.x == world["a"].data.x > 30
