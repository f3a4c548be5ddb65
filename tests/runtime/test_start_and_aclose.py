"""`world.start()` and `world.aclose()`."""

import asyncio
import gc
import weakref

import anyio
import pytest

from fsm_actors import Chart, FsmWarning, UsageError, World
from tests.runtime.charts import PUPPET, Boom, boom, notes, tasked

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")]


async def in_a_task(*functions):
    async with anyio.create_task_group() as group:
        for function in functions:
            group.start_soon(function)


async def test_one_task_starts_a_world_and_others_close_it(either):
    before = len(anyio.get_running_tasks())
    await in_a_task(either.start)
    ref = either.spawn(PUPPET, "a")
    assert await ref.ask("later", run=lambda me: me.call(len, "abc")) == 3
    await either.run(ticks=3)
    await in_a_task(either.aclose, either.aclose)
    await either.aclose()
    assert (either.shared, ref.reason, len(anyio.get_running_tasks())) == (["+a", "-a"], "shutdown", before)


async def test_aclose_handles_the_last_mail_and_waits_for_clean_ups():
    async def work(me):
        try:
            await me.sleep("1h")
        finally:
            with anyio.CancelScope(shield=True):
                await me.call(me.shared.append, ("", "cleaned"))

    world = await World(rate=1000, shared=[]).start()
    world.spawn(tasked(work))
    await world.run(ticks=1)
    world.spawn(PUPPET).send_nowait("note", text="last")
    await world.aclose()
    assert notes(world) == ["last", "cleaned"]


async def test_a_failure_that_no_one_awaits_is_reported_at_once_and_raised_by_aclose(mock_clock, caplog):
    world = await World(shared=[]).start()
    with pytest.warns(FsmWarning, match="started world has failed.*Boom"):
        world.spawn(PUPPET, "a").send_nowait("boom")
        await anyio.sleep(1)
    assert ("a started world failed" in caplog.text, world.shared) == (True, ["+a", "-a"])
    with pytest.raises(Boom):
        await world.aclose()
    await world.aclose()


async def test_a_failure_is_kept_when_warnings_are_errors(mock_clock):
    world = await World(shared=[]).start()
    world.spawn(PUPPET).send_nowait("boom")
    await anyio.sleep(1)
    with pytest.raises(Boom):
        await world.aclose()


async def test_a_failure_comes_out_of_a_waiting_run(either):
    await either.start()
    either.spawn(PUPPET).send_nowait("boom")
    with pytest.raises(Boom):
        await either.run(60)
    await either.aclose()


async def test_an_error_of_an_exit_hook_comes_out_of_aclose_or_is_reported_if_that_is_cancelled(headless):
    faulty = Chart("faulty")
    faulty.on_exit(boom)
    worlds = [await World(headless=headless).start() for _ in range(2)]
    for world in worlds:
        world.spawn(faulty)
    with pytest.raises(Boom):
        await worlds[0].aclose()
    with pytest.warns(FsmWarning, match="Boom") as caught:
        with anyio.CancelScope() as scope:
            scope.cancel()
            await worlds[1].aclose()
        for _ in range(100):
            if not caught:
                await anyio.sleep(0)


async def test_an_actor_can_close_its_own_world(either):
    await either.start()
    ref = either.spawn(tasked(lambda me: either.aclose()))
    await either.run(60)
    assert ref.reason == "shutdown"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_world_that_is_left_open_closes_with_its_event_loop(backend, headless):
    async def main():
        world = await World(headless=headless, shared=shared).start()
        world.spawn(PUPPET, "a")
        world.spawn(tasked(lambda me: me.sleep("1h")))
        await world.run(ticks=1)
        del world
        gc.collect()

    shared = []
    anyio.run(main, backend=backend)
    assert shared == ["+a", "-a"]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_interrupt_in_a_started_world_ends_the_program(backend):
    def interrupt(me):
        raise KeyboardInterrupt

    async def main():
        world = await World(shared=[]).start()
        world.spawn(PUPPET).send_nowait("do", run=interrupt)
        await anyio.sleep(20)

    with pytest.raises(KeyboardInterrupt):
        anyio.run(main, backend=backend)


async def test_a_closed_world_is_collected(only_asyncio, headless):
    world = await World(headless=headless).start()
    await world.aclose()
    ghost, world = weakref.ref(world), None
    await asyncio.sleep(0)
    gc.collect()
    assert ghost() is None


async def test_the_two_ways_to_open_a_world_do_not_mix():
    world = await World().start()
    for again in (world.start, world.__aenter__):
        with pytest.raises(UsageError, match="only once"):
            await again()
    with pytest.raises(UsageError, match="aclose"):
        world.close()
    await world.aclose()
    async with World() as world:
        with pytest.raises(UsageError, match="end of its `async with` block"):
            await world.aclose()


def test_a_block_that_ends_in_another_task_points_to_start_and_aclose():
    async def main():
        world = await asyncio.create_task(World().__aenter__())
        await world.__aexit__(None, None, None)

    with pytest.raises(RuntimeError, match=r"use world\.start\(\) and world\.aclose\(\)"):
        asyncio.run(main())
