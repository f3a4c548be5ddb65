"""A world on the wall clock, which is mostly trio's mock of one."""

import asyncio
import math
import selectors
import time
from itertools import pairwise

import anyio
import pytest

from fsm_actors import Chart, UsageError, World
from fsm_actors.api.world import kernel_of
from tests.runtime.charts import PUPPET, Boom, notes

pytestmark = pytest.mark.anyio


def recorder():
    chart = Chart("recorder")
    chart.on_update(lambda me, dt: me.shared.append((anyio.current_time(), dt)))
    return chart


async def test_ticks_aim_at_absolute_deadlines_with_a_constant_dt(mock_clock):
    async with World(rate=60, shared=[]) as world:
        world.spawn(recorder())
        world.after_tick(lambda world: mock_clock.jump(0.01))  # work that would make a plain sleep drift
        await anyio.sleep(10.015)
    assert world.shared == [(pytest.approx((tick + 1) / 60), 1 / 60) for tick in range(600)]
    assert world.stats.slips == 0


@pytest.mark.parametrize(("stall", "slips"), [(0.45, 0), (2.05, 15)])
async def test_after_a_stall_it_catches_up_a_bounded_number_of_ticks_then_slips(mock_clock, caplog, stall, slips):
    async with World(rate=10, shared=[], max_catch_up=5) as world:
        world.spawn(recorder())
        await world.run(ticks=10)
        mock_clock.jump(stall)
        await anyio.sleep_until(5.01)
    assert (world.tick, world.stats.slips) == (50 - slips, slips)
    assert {dt for _, dt in world.shared} == {0.1}
    assert ("ticks slipped" in caplog.text) == bool(slips)


async def test_ticks_that_always_take_too_long_do_not_spiral(mock_clock):
    async with World(rate=10, max_catch_up=5) as world:
        world.after_tick(lambda world: mock_clock.jump(0.2))
        await world.run(ticks=100)
        assert anyio.current_time() < 21.5
        assert world.stats.slips > 80


async def test_mail_is_handled_on_arrival():
    async with World(rate=0.001, shared=[]) as world:
        ref = world.spawn(PUPPET)
        assert await ref.ask("do", run=lambda me: 1) == 1
        assert await ref.ask("later", run=lambda me: me.call(len, "ab")) == 2
        await ref.send("go")
        await ref.wait_for("busy")
        assert world.tick == 0


async def test_the_event_loop_gets_turns_during_a_flood_of_mail():
    chart = Chart("c", data={"count": 0})
    chart.on("again", do=["count += 1", lambda me: me.send(me.ref, "again")])
    async with World(rate=0.001) as world:
        ref, seen = world.spawn(chart), set()
        ref.send_nowait("again")
        while len(seen) < 5:
            await anyio.sleep(0)
            seen.add(ref.data.count)


async def test_run_sleep_and_timeouts_follow_world_time(mock_clock):
    async with World(rate=10, shared=[]) as world:
        await world.run(seconds=2)
        await world.run(until=lambda world: world.tick == 25)
        await world.sleep(0.5)
        with pytest.raises(TimeoutError, match="did not reach 'busy' within 1 s"):
            await world.spawn(PUPPET).wait_for("busy", timeout=1)
        assert (world.now, anyio.current_time()) == (4, pytest.approx(4))
        world.after_tick(World.stop, every=5)
        await world.run()
        assert world.now == 5


async def test_live_and_headless_give_the_same_digest(mock_clock):
    chart = Chart("c", data={"x": 0.0})
    chart.on_update("x += dt * random.uniform(0, 1)")
    chart.every(0.3, do=lambda me: me.send(me.random.choice(me.world.actors), "reset"))
    chart.on("reset", do="x = 0.0")
    digests = set()
    for headless in (True, False):
        async with World(rate=30, seed=3, headless=headless) as world:
            for _ in range(3):
                world.spawn(chart)
            await world.run(seconds=4)
            digests.add(world.digest())
    assert len(digests) == 1


async def test_mail_sent_before_the_block_ends_is_handled():
    async with World(shared=[]) as world:
        await world.spawn(PUPPET).send("note", text="last")
    assert notes(world) == ["last"]


async def test_an_escalated_error_interrupts_the_body_and_comes_out_as_itself():
    with pytest.raises(Boom):
        async with World(shared=[]) as world:
            world.spawn(PUPPET, "other")
            world.spawn(PUPPET, "faulty").send_nowait("boom")
            await anyio.sleep_forever()
    assert world.shared == ["+other", "+faulty", "-faulty", "-other"]
    await anyio.sleep(0)  # the task is not left cancelled


async def test_a_reference_used_in_another_thread_wakes_the_world_and_keeps_the_order():
    def outside():
        for number in range(2000):  # more than a mailbox holds
            ref.send_nowait("note", text=number)
        ref.set(count=7)
        ref.stop()
        for call in (lambda: world.spawn(PUPPET), lambda: world.publish("news"), world.settle):
            with pytest.raises(UsageError, match="another thread"):
                call()

    async with World(rate=0.001, shared=[]) as world:
        ref = world.spawn(PUPPET)
        await anyio.to_thread.run_sync(outside)
        await ref.join()
    assert (notes(world), ref.data.count) == (list(range(2000)), 7)


async def test_misuse_is_explained():
    world = World(shared=[])
    with pytest.raises(UsageError, match="async with"):
        await world.spawn(PUPPET).ask("go")
    async with world:
        with pytest.raises(UsageError, match="ticks by itself"):
            world.step()
    with pytest.raises(UsageError, match="closed"):
        await world.run(1)
    with pytest.raises(UsageError, match="closed"):
        world.spawn(PUPPET)
    with pytest.raises(UsageError, match="only once"):
        async with world:
            pass


class CoarseLoop(asyncio.SelectorEventLoop):
    """Stands in for asyncio on Windows before Python 3.13, whose clock and waits go in steps. It takes no time."""

    STEP = 1 / 64

    def __init__(self):
        selector = selectors.DefaultSelector()
        selector.select = self.wait
        super().__init__(selector)
        self.steps, self._clock_resolution = 0, self.STEP

    def wait(self, timeout):
        self.steps += math.ceil((timeout or 0) / self.STEP)
        return []

    def time(self):
        return self.steps * self.STEP


@pytest.mark.parametrize(("rate", "gaps"), [(30, {2, 3}), (60, {1, 2})])
def test_ticks_do_not_come_in_pairs_on_a_coarse_clock(rate, gaps):
    async def main():
        async with World(rate=rate) as world:
            world.after_tick(lambda world: steps.append(loop.steps))
            await world.run(5)

    steps, loop = [], CoarseLoop()
    loop.run_until_complete(main())
    loop.close()
    assert ({later - earlier for earlier, later in pairwise(steps)}, steps[-1]) == (gaps, 5 * 64)


@pytest.mark.parametrize("turns", range(4))
def test_no_tick_follows_a_halt_however_close_it_was(turns):
    async def main():
        async with World(rate=500) as world:
            await asyncio.sleep(0)
            time.sleep(0.005)  # the ticker's sleep is over, and it has yet to run
            for _ in range(turns):
                await asyncio.sleep(0)
            kernel_of(world).driver.set_speed(0)
            tick = world.tick
            for _ in range(10):
                await asyncio.sleep(0)
            assert world.tick == tick

    asyncio.run(main())
