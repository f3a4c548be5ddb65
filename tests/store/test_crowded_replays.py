"""Replays of runs in which the world's own coroutines and the outside get in each other's way."""

import asyncio

import pytest

from fsm_actors import Chart, World
from fsm_actors.store import Replay, record

pytestmark = pytest.mark.asyncio


def sink():
    return Chart("sink", data={"seen": []}).on("note", do="seen.append(event.value)")


def replayed(path, *charts):
    with Replay(path, charts) as replay:
        return replay.seek(from_start=True).digest()


@pytest.mark.parametrize("headless", [False, True])
async def test_a_task_and_the_outside_wait_for_the_same_mailbox(tmp_path, headless):
    source = Chart("source")

    @source.task
    async def flood(me):
        for _ in range(10):
            await me.world["sink"].send("note", value="task")

    async with World(rate=200, headless=headless) as world:
        ref = world.spawn(sink(), "sink", mailbox=1)
        world.spawn(source)
        with record(world, tmp_path / "run.db"):
            await asyncio.gather(*(ref.send("note", value=number) for number in range(10)))
            await world.run(until=lambda _: len(ref.data.seen) == 20)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", sink(), source) == digest


async def test_mail_from_a_thread_does_not_join_in_the_middle_of_a_coroutine(tmp_path):
    source, threads = Chart("source"), []

    @source.task
    async def tell(me):
        while threads:
            threads.pop()()  # as if another thread got its turn here
        await me.world["sink"].send("note", value="task")

    async with World(headless=True) as world:
        ref = world.spawn(sink(), "sink")
        world.spawn(source)
        threads.append(lambda: ref.send_threadsafe("note", value="thread"))
        with record(world, tmp_path / "run.db"):
            await world.run(ticks=1)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", sink(), source) == digest


async def test_a_live_task_whose_letter_is_dropped_goes_on_in_its_place(tmp_path):
    source = Chart("source")

    @source.task
    async def flood(me):
        for number in range(20):
            await me.world["sink"].send("note", value=number)

    async with World(rate=200) as world:
        world.spawn(sink(), "sink", mailbox=1, overflow="drop_newest")
        world.spawn(source)
        with record(world, tmp_path / "run.db"):
            await world.run(ticks=3)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", sink(), source) == digest


async def test_a_live_call_that_times_out_does_so_in_its_place(tmp_path):
    source, arrived = Chart("source"), asyncio.Event()

    @source.task
    async def fetch(me):
        try:
            with me.world.fail_after(0.01):
                await me.call(asyncio.Event().wait)
        except TimeoutError:
            me.send("sink", "note", value="late")
            arrived.set()
        await me.call(asyncio.Event().wait)

    async with World(rate=200) as world:
        ref = world.spawn(sink(), "sink")
        world.spawn(source)
        with record(world, tmp_path / "run.db"):
            await arrived.wait()
            ref.send_nowait("note", value="outside")
            await world.run(ticks=2)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", sink(), source) == digest


@pytest.mark.parametrize("turns", range(4))
async def test_a_reload_can_come_just_as_a_task_is_launched(tmp_path, turns):
    old, new = Chart("unit"), Chart("unit", data={"n": 0}).on("count", do="n += 1; send(me.ref, 'count')")
    old.state("busy").task(lambda me: me.sleep(10))
    async with World(rate=200, max_rounds=5) as world:
        with record(world, tmp_path / "run.db", check_every=1):
            ref = world.spawn(old)
            for _ in range(turns):
                await asyncio.sleep(0)
            world.reload(new)
            ref.send_nowait("count")
            await world.run(ticks=2)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", old, new) == digest
