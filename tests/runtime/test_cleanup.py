"""What a coroutine can still do once it has been cancelled."""

import asyncio
from contextlib import suppress

import anyio
import pytest

from fsm_actors import FsmWarning, World
from fsm_actors.testing import Trace
from tests.runtime.charts import PUPPET, Boom, note, notes, tasked

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")]


def cleaning(clean_up):
    async def work(me):
        try:
            await me.sleep("1h")
        finally:
            await clean_up(me)

    return work


async def release(me):
    await asyncio.sleep(0.001)
    await me.sleep(0.002)
    note(me, await me.call(str.upper, "released"))


@pytest.mark.parametrize("end", ["leave", "stop", "close", "leave and close"])
@pytest.mark.parametrize("kind", ["task", "detached", "handler"])
async def test_a_clean_up_can_await(only_asyncio, either, kind, end):
    async with either:
        if kind == "handler":
            ref = either.spawn(PUPPET)
            ref.send_nowait("later", run=cleaning(release))
        else:
            ref = either.spawn(tasked(cleaning(release), detached=kind == "detached"))
        await either.run(ticks=2)
        if end != "close":
            ref.stop() if end == "stop" or kind == "handler" else ref.send_nowait("leave")
            await either.run(ticks=1)
        while "close" not in end and not notes(either):
            await either.run(ticks=1)
    assert notes(either) == ["RELEASED"]


@pytest.mark.parametrize("cause", ["body", "actor", "scope", "task"])
async def test_a_clean_up_runs_however_the_block_ends(only_asyncio, either, cause):
    async def host():
        with suppress(Boom), anyio.CancelScope() as scope:
            async with either:
                either.spawn(tasked(cleaning(release)))
                await either.run(ticks=2)
                if cause == "body":
                    raise Boom
                if cause == "actor":
                    either.spawn(PUPPET).send_nowait("boom")
                else:
                    (scope if cause == "scope" else asyncio.current_task()).cancel()
                await either.run(60)

    await asyncio.wait([asyncio.create_task(host())])
    assert notes(either) == ["RELEASED"]


async def test_a_task_group_is_cancelled_once_and_its_children_clean_up(only_asyncio, either):
    async def child(me):
        await me.sleep(0.002)
        note(me, "child")

    async def work(me):
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(2):
                    group.create_task(cleaning(child)(me))
        finally:
            note(me, asyncio.current_task().cancelling())

    async with either:
        ref = either.spawn(tasked(work))
        await either.run(ticks=2)
        ref.send_nowait("leave")
        await either.run(until=lambda world: len(notes(world)) == 3)
    assert notes(either) == ["child", "child", 1]


async def test_an_anyio_task_group_does_not_swallow_the_cancellation(either):
    async def work(me):
        async with anyio.create_task_group() as group:
            group.start_soon(me.sleep, "1h")
            await me.sleep("1h")
        note(me, "ran on")

    async with either:
        ref = either.spawn(tasked(work))
        await either.run(ticks=2)
        ref.send_nowait("leave")
        await either.run(ticks=5)
    assert notes(either) == []


async def test_a_shield_holds_the_cancellation_back_and_the_clean_up_follows(only_asyncio, world):
    async def work(me):
        with anyio.CancelScope(shield=True):
            await me.sleep(2)
            with anyio.CancelScope() as inner:
                inner.cancel()
                await me.sleep(9)
            note(me, ("shielded", me.now))
        await cleaning(lambda me: me.sleep(1))(me)

    async def outer(me):
        try:
            await work(me)
        finally:
            note(me, ("cleaned", me.now))

    async with world:
        ref = world.spawn(tasked(outer))
        await world.run(1)
        ref.send_nowait("leave")
        await world.run(10)
    assert notes(world) == [("shielded", 2), ("cleaned", 3)]


async def test_a_shielded_clean_up_works_on_every_loop(either):
    async def shielded(me):
        with anyio.move_on_after(5, shield=True):
            note(me, await me.call(str.upper, "released"))

    async with either:
        ref, _ = (either.spawn(tasked(cleaning(shielded))) for _ in range(2))
        await either.run(ticks=2)
        ref.send_nowait("leave")
        await either.run(until=notes)
    assert notes(either) == ["RELEASED"] * 2


async def test_a_call_that_swallows_the_cancellation_does_not_let_its_task_run_on(only_asyncio):
    async def deaf():
        calling.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()

    async def work(me):
        await me.call(deaf)
        note(me, "ran on")

    calling = asyncio.Event()
    async with World(rate=1000, shared=[]) as world:
        ref = world.spawn(tasked(work))
        await calling.wait()
        await ref.ask("leave")
        await world.run(ticks=3)
    assert notes(world) == []


ENDLESS = {
    "outside": lambda me: anyio.sleep_forever(),
    "call": lambda me: me.call(anyio.sleep_forever),
    "world": lambda me: me.sleep("1h"),
}


@pytest.mark.parametrize("closing", [False, True])
@pytest.mark.parametrize("wait", ENDLESS)
async def test_a_clean_up_that_takes_too_long_is_ended_with_a_warning(only_asyncio, headless, wait, closing):
    async def endless(me):
        try:
            await ENDLESS[wait](me)
        finally:
            note(me, "ended")

    trace = Trace()
    with pytest.warns(FsmWarning, match="'work' of the actor 'slow' .* clean-up") as caught:
        async with World(rate=1000, headless=headless, shared=[], stall_after=0.02) as world:
            world.observe(trace)
            ref = world.spawn(tasked(cleaning(endless)), "slow")
            await world.run(ticks=2)
            if not closing:
                ref.send_nowait("leave")
                await world.run(until=notes)
    assert (notes(world), len(caught), trace.errors) == (["ended"], 1, [])


async def test_a_task_that_ignores_its_cancellation_ends_at_a_fixed_world_time(only_asyncio, world):
    async def work(me):
        with suppress(asyncio.CancelledError):
            await me.sleep("1h")
        while True:
            await me.sleep(1)
            me.data.count += 1

    async with world:
        ref = world.spawn(tasked(work))
        await world.run(1)
        ref.send_nowait("leave")
        with pytest.warns(FsmWarning, match="5 s after it was cancelled"):
            await world.run(60)
    assert ref.data.count == 4


async def test_virtual_time_waits_for_outside_work_in_a_clean_up(only_asyncio, world):
    async def slow(me):
        await asyncio.sleep(0.004 if me.ref.name == "a" else 0)
        note(me, (me.ref.name, me.now))

    async with world:
        refs = [world.spawn(tasked(cleaning(slow)), name) for name in "ab"]
        await world.run(1)
        for ref in refs:
            ref.send_nowait("leave")
        await world.run(1)
    assert notes(world) == [("a", 1), ("b", 1)]


async def test_a_clean_up_for_which_virtual_time_does_not_wait_gives_a_warning(only_asyncio, world):
    async def late(me):
        await outside.wait()
        me.data.count += 1
        finished.set()

    async def work(me):
        async with asyncio.TaskGroup() as group:
            group.create_task(cleaning(late)(me))
            group.create_task(cleaning(lambda me: me.sleep(3))(me))

    outside, finished = asyncio.Event(), asyncio.Event()
    async with world:
        ref = world.spawn(tasked(work))
        await world.run(1)
        ref.send_nowait("leave")
        await world.run(1)
        with pytest.warns(FsmWarning, match="may not repeat"):
            outside.set()
            await finished.wait()
