"""Replays of runs in which the world's own coroutines and the outside get in each other's way."""

import asyncio

import anyio
import pytest

from fsm_actors import Chart, World
from fsm_actors.store import Replay, record, resume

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


@pytest.mark.filterwarnings("ignore:.*the state 'busy' is gone")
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


def slow_to_give_up(cleaning, cleaned, ending=None):
    """A chart whose call times out at tick 2, and then cleans up until `cleaned` is set."""
    chart = Chart("source", data={"ticks": []})

    async def query():
        try:
            await asyncio.Event().wait()
        finally:
            with anyio.CancelScope(shield=True):
                cleaning.set()
                await cleaned.wait()
            if ending:
                raise ending

    @chart.task
    async def fetch(me):
        try:
            with me.world.fail_after(0.01):
                await me.call(query)
        except TimeoutError:
            me.data.ticks.append(me.world.tick)

    return chart


@pytest.mark.parametrize("ending", [None, OSError("closed")])
@pytest.mark.parametrize("turns", [*range(10), None])
async def test_a_cancelled_call_that_takes_long_to_clean_up_ends_in_its_place(tmp_path, turns, ending):
    cleaning, cleaned = asyncio.Event(), asyncio.Event()
    source = slow_to_give_up(cleaning, cleaned, ending)
    async with World(rate=200) as world:
        ref = world.spawn(source)
        with record(world, tmp_path / "run.db", check_every=1):
            await cleaning.wait()
            for _ in range(turns or 0):
                await asyncio.sleep(0)
            if turns is None:
                await world.run(ticks=2)
            assert ref.data.ticks == []
            cleaned.set()
            await world.run(until=lambda _: ref.data.ticks)
            digest = world.digest()
    assert replayed(tmp_path / "run.db", source) == digest


async def test_a_resume_does_not_repeat_a_call_that_was_cleaning_up(tmp_path):
    cleaning, cleaned = asyncio.Event(), asyncio.Event()
    source = slow_to_give_up(cleaning, cleaned)
    async with World(rate=200) as world:
        world.spawn(source)
        with record(world, tmp_path / "run.db"):
            await cleaning.wait()
            await world.run(ticks=2)
        cleaned.set()
    cleaning.clear()
    async with World(rate=200) as world:
        ref = world.spawn(source)
        async with resume(world, tmp_path / "run.db"):
            await world.run(ticks=2)
            assert len(ref.data.ticks) == 1
            digest = world.digest()
    assert not cleaning.is_set()
    assert replayed(tmp_path / "run.db", source) == digest


async def test_a_live_task_gathers_calls(tmp_path):
    source = Chart("source", data={"sums": []})

    async def double(number):
        return 2 * number

    @source.task
    async def fetch(me):
        for number in range(3):
            me.data.sums.append(sum(await asyncio.gather(me.call(double, number), me.call(double, 10))))
            me.send("sink", "note", value=number)

    async with World(rate=200) as world:
        world.spawn(sink(), "sink")
        ref = world.spawn(source)
        with record(world, tmp_path / "run.db", check_every=1):
            await world.run(until=lambda _: len(ref.data.sums) == 3)
            await world.run(ticks=1)
            digest = world.digest()
    assert ref.data.sums == [20, 22, 24]
    assert replayed(tmp_path / "run.db", sink(), source) == digest


@pytest.mark.parametrize("turns", range(0, 40, 3))
async def test_a_recording_can_end_while_gathered_calls_do(tmp_path, turns):
    source = Chart("source", data={"n": 0})

    @source.task
    async def fetch(me):
        while True:
            await asyncio.gather(me.call(asyncio.sleep, 0))
            me.data.n += 1

    async with World(rate=1) as world:
        ref = world.spawn(source, "source")
        with record(world, tmp_path / "run.db"):
            for _ in range(turns):
                await asyncio.sleep(0)
            count = ref.data.n
    with Replay(tmp_path / "run.db", [source]) as replay:
        assert replay.seek(from_start=True)["source"].data.n in (count - 1, count)
