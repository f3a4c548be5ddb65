"""Replays of runs in which cancelled coroutines clean up."""

import asyncio
import shutil
from pathlib import Path

import anyio
import pytest

from fsm_actors import Chart, FsmWarning, World
from fsm_actors.store import Replay, record, resume


def session(clean_up):
    """It counts its ticks by mail, so that a clean-up in the wrong place shows in its data."""
    chart = Chart("session", data={"ticks": 0, "log": []})
    chart.on_update(lambda me: me.send(me.ref, "tick"))
    chart.on("tick", do="ticks += 1")

    async def work(me):
        try:
            await me.sleep("1h")
        finally:
            await clean_up(me)

    chart.state("online").on("quit", to=chart.state("offline")).task(work)
    chart.handle("work")(work)
    return chart


async def by_the_world(me):
    await me.sleep(0.01)
    me.data.log.append([await me.call(len, "abc"), me.data.ticks])


async def outside(me):
    await anyio.sleep(0.012)


async def without_end(me):
    try:
        await me.sleep("1h")
    finally:
        me.data.log.append(me.data.ticks)


async def calling_without_end(me):
    try:
        await me.call(anyio.sleep_forever)
    finally:
        me.data.log.append(me.data.ticks)


async def run(path, chart, headless, handler=False, until=None, **options):
    async with World(rate=200, headless=headless, **options) as world:
        ref, other = world.spawn(chart), world.spawn(chart)
        with record(world, path, check_every=1):
            if handler:
                ref.send_nowait("work")
            await world.run(ticks=2)
            ref.stop() if handler else ref.send_nowait("quit")
            if until:
                await world.run(until=lambda _: ref.data.log)
            for _ in range(6):
                other.send_nowait("tick")
                await world.run(ticks=1)
            return world.digest(), list(ref.data.log)


def replayed(path, chart):
    with Replay(path, [chart]) as replay:
        return replay.seek(from_start=True).digest()


@pytest.mark.parametrize("headless", [False, True])
@pytest.mark.parametrize("handler", [False, True])
@pytest.mark.parametrize("clean_up", [by_the_world, outside])
@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_a_clean_up_replays(tmp_path, clean_up, handler, headless):
    chart, logs = session(clean_up), clean_up is by_the_world
    digest, log = asyncio.run(run(tmp_path / "run.db", chart, headless, handler, until=logs))
    assert (replayed(tmp_path / "run.db", chart), bool(log)) == (digest, logs)


@pytest.mark.parametrize("handler", [False, True])
@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_a_replay_can_be_left_at_any_point_of_a_clean_up(tmp_path, handler):
    chart = session(by_the_world)
    asyncio.run(run(tmp_path / "run.db", chart, True, handler, until=True))
    with Replay(tmp_path / "run.db", [chart]) as replay:
        for tick in range(replay.last, -1, -1):  # each step back closes the world of the step before
            assert (replay.seek(tick).tick, replay.errors) == (tick, [])


@pytest.mark.parametrize("handler", [False, True])
@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_a_live_recording_that_ends_during_a_call_of_a_clean_up_replays(tmp_path, handler):
    async def main():
        async with World(rate=200) as world:
            ref = world.spawn(chart)
            with record(world, tmp_path / "run.db"):
                if handler:
                    ref.send_nowait("work")
                await world.run(ticks=2)
                ref.stop() if handler else ref.send_nowait("quit")
                await calling.wait()
                await world.run(ticks=1)
                digest = world.digest()
            released.set()
        return digest

    async def slow_call():
        calling.set()
        await released.wait()

    calling, released = asyncio.Event(), asyncio.Event()
    chart = session(lambda me: me.call(slow_call))
    digest = asyncio.run(main())
    assert replayed(tmp_path / "run.db", chart) == digest


@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_a_replay_that_closes_does_not_go_on_with_a_clean_up(tmp_path):
    async def thoroughly(me):
        try:
            await me.sleep(0.02)
        finally:
            await anyio.sleep(0)
            ends.append(me.now)

    ends, chart = [], session(thoroughly)
    asyncio.run(run(tmp_path / "run.db", chart, True))
    ends.clear()
    with Replay(tmp_path / "run.db", [chart]) as replay:
        replay.seek(4)
    assert ends == []


@pytest.mark.parametrize("headless", [False, True])
@pytest.mark.parametrize("clean_up", [without_end, calling_without_end])
@pytest.mark.filterwarnings("ignore:.*clean-up")
def test_a_clean_up_is_cut_short_where_it_was_in_the_recording(tmp_path, clean_up, headless):
    chart = session(clean_up)
    with pytest.warns(FsmWarning, match="cancelled again"):
        digest, _ = asyncio.run(run(tmp_path / "run.db", chart, headless, until=True, stall_after=0.02))
    assert replayed(tmp_path / "run.db", chart) == digest


@pytest.mark.parametrize("headless", [False, True])
def test_a_recording_from_trio_replays_with_its_clean_up_cancelled(tmp_path, headless):
    chart = session(by_the_world)
    digest, log = anyio.run(run, tmp_path / "run.db", chart, headless, backend="trio")
    assert (replayed(tmp_path / "run.db", chart), log) == (digest, [])


@pytest.mark.parametrize("headless", [False, True])
@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_a_resume_finds_nothing_amiss_in_the_clean_up_of_a_stopped_actor(tmp_path, headless):
    async def go_on():
        async with World(rate=200, headless=headless) as world:
            ref, _ = world.spawn(chart), world.spawn(chart)
            async with resume(world, tmp_path / "run.db"):
                return world.digest(), ref.alive

    chart = session(outside)
    digest, _ = asyncio.run(run(tmp_path / "run.db", chart, headless, handler=True))
    assert asyncio.run(go_on()) == (digest, False)


async def outside_then_log(me):
    await anyio.sleep(0.001)
    me.data.log.append("cleaned")


def test_a_recording_of_the_first_release_replays_with_its_clean_up_cancelled(tmp_path):
    """Release 67800e2 wrote the file, by `run(path, session(outside_then_log), headless=False)` on asyncio."""
    path = shutil.copy(Path(__file__).with_name("cancelled_cleanup.db"), tmp_path)
    with Replay(path, [session(outside_then_log)]) as replay:
        ref = replay.seek(from_start=True)["session-0"]
        assert (ref.states, ref.data.log, replay.checked) == (["offline"], [], replay.last)


@pytest.mark.parametrize("headless", [False, True])
@pytest.mark.filterwarnings("ignore:.*clean-up")
def test_a_resume_goes_on_with_a_clean_up(tmp_path, headless):
    async def slowly(me):
        await me.sleep(0.1)
        me.data.log.append(me.data.ticks)

    async def go_on():
        async with World(rate=200, headless=headless) as world:
            ref, _ = world.spawn(chart), world.spawn(chart)
            async with resume(world, tmp_path / "run.db"):
                await world.run(ticks=40, until=lambda _: ref.data.log)
                await world.run(ticks=1)
                return world.digest(), list(ref.data.log)

    chart = session(slowly)
    assert asyncio.run(run(tmp_path / "run.db", chart, headless))[1] == []
    digest, log = asyncio.run(go_on())
    assert (replayed(tmp_path / "run.db", chart), len(log)) == (digest, 1)
