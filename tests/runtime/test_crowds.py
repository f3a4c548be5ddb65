"""Those who only wait cost the others nothing. Work is counted in calls, of Python's functions and of C's."""

import asyncio
import gc
from contextlib import asynccontextmanager, contextmanager

import pytest

from fsm_actors import Chart, World
from fsm_actors.api.world import kernel_of
from tests.counting import tracing

pytestmark = pytest.mark.asyncio

BUSY = Chart("busy", data={"x": 0.0})
BUSY.on_update(["x += dt", "send(me.ref, 'ping')", "publish('news')"])
BUSY.on("ping")
IDLE = Chart("idle")
IDLE.state("asleep").after("1y", to=IDLE.state("awake"))


@contextmanager
def counted():
    calls = [0]

    def count(frame, event, argument):
        calls[0] += event in ("call", "c_call")

    with tracing(count, profile=True):
        yield calls


async def wait_for_a_state(world):
    await world.spawn(IDLE).wait_for("awake")


async def wait_for_room(world):
    ref = world.spawn(IDLE, mailbox=1)
    ref.pause()
    while True:
        await ref.send("knock")


async def listen_to_something_else(world):
    async for _ in world.listen("weather"):
        pass


@asynccontextmanager
async def crowded(size, wait):
    """A live world whose clock is too slow to tick by itself."""
    async with World(rate=0.001) as world:
        tasks = [asyncio.create_task(wait(world)) for _ in range(size)]
        for _ in range(5):
            await asyncio.sleep(0)
            world.settle()
        try:
            yield world, tasks
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


@pytest.mark.parametrize("wait", [wait_for_a_state, wait_for_room, listen_to_something_else])
async def test_a_tick_costs_the_same_however_many_wait(wait):
    costs = []
    for size in (5, 5, 200):  # the first compiles the charts
        async with crowded(size, wait) as (world, tasks):
            world.spawn(BUSY)
            kernel = kernel_of(world)
            with counted() as calls:
                for tick in (1, 2, 3):
                    kernel.stepper.begin_tick(tick)
                    world.settle()
                    kernel.stepper.end_tick()
            assert not any(task.done() for task in tasks)
            costs += calls
    assert costs[1] == costs[2]


async def test_a_wait_that_was_given_up_leaves_nothing_behind():
    for wait in (wait_for_a_state, wait_for_room, listen_to_something_else):
        async with crowded(3, wait) as (world, tasks):
            while tasks:
                tasks[-1].cancel()
                await asyncio.gather(tasks.pop(), return_exceptions=True)
            await asyncio.sleep(0)
            gc.collect()
            world.publish("news")
            kernel = kernel_of(world)
            assert not (
                kernel.waits.states or kernel.inlet.queues or kernel.inlet.may_have_room or kernel.topics._listeners
            )


async def test_many_who_wait_for_many_mailboxes_all_get_in_and_keep_their_order():
    chart = Chart("c", data={"got": []})
    chart.on("item", do="got.append(event.n)")
    async with World(rate=0.001) as world:
        refs = [world.spawn(chart, mailbox=1 + number) for number in range(4)]
        await asyncio.gather(*(ref.send("item", n=n) for n in range(100) for ref in refs))
    assert [ref.data.got for ref in refs] == [list(range(100))] * 4
