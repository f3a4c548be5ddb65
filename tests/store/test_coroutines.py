"""Recordings of worlds whose coroutines gather, or run for long."""

import asyncio
import signal
import sqlite3
import threading
from contextlib import closing, suppress

import anyio
import pytest

from fsm_actors import Chart, World
from fsm_actors.errors import FsmWarning
from fsm_actors.store import Diverged, Replay, record, resume

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.errors.FsmWarning")


async def turns(count):
    for _ in range(count):
        await anyio.lowlevel.checkpoint()
    return count


def gatherer(with_group):
    chart = Chart("gatherer", {"seen": []})
    chart.on("note", do="seen.append(event.text)")

    @chart.state("working").task(done={"to": "working", "reenter": True})
    async def work(me):
        async def one(count):
            me.data.seen.append(await me.call(turns, count))

        if with_group:
            async with anyio.create_task_group() as group:
                group.start_soon(one, 2)
        else:
            await asyncio.gather(one(3), one(1))
        me.data.seen.append("gathered")
        me.send(me.ref, "note", text="own")

    return chart


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "with_group"), [("asyncio", False), ("asyncio", True), ("trio", True)])
def test_input_and_the_end_may_come_in_any_turn_of_the_loop_while_calls_are_gathered(path, backend, with_group):
    chart, ends = gatherer(with_group), set()

    async def main(begin, wait):
        async with World(rate=0.01) as world:
            ref = world.spawn(chart)
            async with begin(world, path, **({"force": True} if begin is record else {})):
                await turns(wait)
                ref.send_nowait("note", text="outside")
                await turns(wait % 2 * 14)
                return world.digest(), list(ref.data.seen)

    for wait in range(14, 38):
        for begin in (record, resume)[: 1 + (wait % 6 == 0)]:
            digest, seen = anyio.run(main, begin, wait, backend=backend)
            with Replay(path, [chart]) as replay:
                world = replay.seek(from_start=True)
                assert (world["gatherer-0"].data.seen, world.digest()) == (seen, digest)
        ends.add(tuple(seen))
    assert len(ends) > 4


@pytest.mark.asyncio
async def test_an_end_that_a_replay_cannot_stop_at_is_never_passed_in_silence(path):
    chart, refused = Chart("eager", {"begun": 0}), 0

    @chart.task
    async def work(me):
        async def one():
            me.data.begun += 1
            await me.sleep(1000)

        await asyncio.gather(one(), one())

    for wait in range(8):
        async with World(rate=0.01) as world:
            world.spawn(chart)
            with record(world, path, force=True):
                await turns(wait)
                digest = world.digest()
        refused += 1
        with Replay(path, [chart]) as replay, suppress(Diverged):
            assert replay.seek().digest() == digest
            refused -= 1
    assert refused <= 1


def seek_points(path):
    with closing(sqlite3.connect(path)) as db:
        return [tick for (tick,) in db.execute("SELECT tick FROM snapshots")]


def connection(starts, detached=True):
    chart = Chart("connection", {"n": 0, "lines": []})
    chart.on_update("n += 1")
    chart.on("line", do="lines.append((event.text, n))")

    @chart.state("open").task(detached=detached, done="closed")
    async def read(me):
        starts.append(round(me.now * 10))
        for text in "abc":
            await me.sleep(1.25)
            me.emit("line", text=text)

    chart.state("closed").after(0.5, to="open")
    return chart


@pytest.mark.asyncio
async def test_a_detached_task_costs_no_seek_point_and_a_resume_starts_it_once(path):
    chart, digests = connection(starts := []), {}
    for begin in (record, resume):
        async with World(rate=10, headless=True) as world:
            world.spawn(chart)
            async with begin(world, path, snapshot_every=10, check_every=1):
                await world.run(ticks=60)
                digests[world.tick] = world.digest()
    assert set(seek_points(path)) == set(range(0, 121, 10))
    assert starts[:3] == [0, 44, 60] and len(starts) == 4
    with Replay(path, [chart]) as replay:
        played = []
        replay.observe(type("Counter", (), {"on_tick": lambda self, *_: played.append(1)})())
        for tick in range(119, 0, -10):
            played.clear()
            assert replay.seek(tick)["connection-0"].data.n == tick == replay.checked
            assert len(played) == 9
        assert replay.seek(from_start=True).digest() == digests[120]
    assert len(starts) == 4


@pytest.mark.asyncio
async def test_the_end_of_a_stopped_actors_task_is_no_difference_to_a_resume(path):
    chart = connection([], detached=False)
    async with World(rate=10, headless=True) as world:
        ref, recorder = world.spawn(chart), record(world, path, commit_every=0, check_every=1000)
        await world.run(ticks=2)
        ref.stop()
        await world.run(ticks=2)
        recorder.journal.close(None, cut_short=True)
    async with World(rate=10, headless=True) as world, resume(world, path, [chart]):
        assert (world.tick, list(world.actors)) == (4, [])


@pytest.mark.asyncio
async def test_an_attached_task_that_holds_up_snapshots_until_the_end_is_named(path):
    async with World(rate=10, headless=True) as world:
        world.spawn(connection([], detached=False))
        starved = pytest.warns(FsmWarning, match="after tick 0.*task 'read' of the actor 'connection-0'.*detached=True")
        with starved, record(world, path, snapshot_every=10):
            await world.run(ticks=30)
    assert seek_points(path) == [0]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")
def test_ctrl_c_ends_a_seek_that_plays_on_another_thread(path):
    chart, played, caught = Chart("ticker", {"n": 0}), [], threading.Event()
    chart.state("busy").task(lambda me: turns(1))

    @chart.on_update
    def count(me):
        me.data.n += 1
        played.append(me.data.n)
        if me.data.n == 10 and threading.current_thread() is not threading.main_thread() and not caught.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            caught.wait(20)

    async def main():
        async with World(rate=10, headless=True) as world, record(world, path):
            world.spawn(chart, "a")
            await world.run(ticks=100)

    anyio.run(main)
    played.clear()
    with Replay(path, [chart]) as replay:
        with pytest.raises(KeyboardInterrupt):
            replay.seek(from_start=True)
        caught.set()
        assert replay.seek(12)["a"].data.n == 12
    assert played == [*range(1, 11), *range(1, 13)]
