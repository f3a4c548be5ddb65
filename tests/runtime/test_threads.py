"""The threads of `me.call`, and other threads' event loops."""

import asyncio
import subprocess
import sys
import threading
from contextvars import ContextVar

import anyio
import pytest

from fsm_actors import UsageError, World
from fsm_actors.runtime.tasks import threads
from tests.runtime.charts import PUPPET, notes, tasked

pytestmark = pytest.mark.anyio


async def test_calls_run_side_by_side_and_leave_the_hosts_threads_alone(either):
    def meet():
        everyone.wait(30)
        used.append(host.borrowed_tokens)
        return threading.current_thread()

    everyone, host, used = threading.Barrier(60), anyio.to_thread.current_default_thread_limiter(), []
    async with either:
        chart = tasked(lambda me: me.call(meet))
        refs = [either.spawn(chart) for _ in range(60)]
        for ref in refs:
            await ref.wait_for("done")
    assert set(used) == {0}
    for thread in (ref.data.result for ref in refs):
        if thread.name.startswith("fsm_actors"):  # trio keeps its own for a while
            thread.join(30)
            assert not thread.is_alive()


async def test_calls_past_the_limit_wait_but_not_for_one_that_was_abandoned(monkeypatch):
    def hang():
        anyio.from_thread.run_sync(hanging.set)
        waited.append(release.wait(30))

    monkeypatch.setattr(threads.limits, "CALL_THREADS", 1)
    hanging, release, waited = anyio.Event(), threading.Event(), []
    async with World(rate=1000) as world:
        first = world.spawn(tasked(lambda me: me.call(hang)))
        await hanging.wait()
        second = world.spawn(tasked(lambda me: me.call(release.is_set)))
        await world.run(ticks=10)
        assert second.is_in("working")
        first.send_nowait("leave")
        await second.wait_for("done")
        assert waited == []
        release.set()


async def test_a_function_has_its_callers_context_and_hears_of_its_cancellation():
    def function():
        seen.append(variable.get())
        anyio.from_thread.check_cancelled()
        anyio.from_thread.run_sync(started.set)
        left.wait(30)
        try:
            anyio.from_thread.check_cancelled()
        except BaseException as error:
            seen.append(type(error))
        ended.set()

    async def work(me):
        variable.set("mine")
        await me.call(function)

    variable, seen, started, left, ended = ContextVar("v"), [], anyio.Event(), threading.Event(), threading.Event()
    async with World(rate=1000) as world:
        world.spawn(tasked(work))
        await started.wait()
    left.set()
    ended.wait(30)
    assert seen == ["mine", anyio.get_cancelled_exc_class()]


EXITING = """
import sys, threading, time, anyio
from fsm_actors import Chart, World
from fsm_actors.runtime.tasks import threads

threads.EXIT_GRACE = 0.5
started = threading.Barrier(3)

def hang():
    started.wait()
    threading.Event().wait()

def save():
    started.wait()
    threading.main_thread().join()
    print("saved", flush=True)

async def main():
    async with World() as world:
        for function in (hang, save):
            chart = Chart(function.__name__)
            chart.task(lambda me, function=function: me.call(function))
            world.spawn(chart)
        await anyio.to_thread.run_sync(started.wait)

anyio.run(main, backend=sys.argv[1])
"""


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_process_waits_a_little_for_a_busy_function_and_exits_without_a_hung_one(backend):
    done = subprocess.run([sys.executable, "-c", EXITING, backend], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "saved\n")
    assert "me.call still runs hang" in done.stderr


async def in_another_loop(function):
    async def main():
        return await function()

    return await anyio.to_thread.run_sync(lambda: asyncio.run(main()))


async def test_waits_from_another_threads_loop_are_refused_before_they_do_anything(either):
    async def limited():
        with either.fail_after(1):
            pass

    async with either:
        ref, channel, listener = either.spawn(PUPPET), either.channel(2), either.listen()
        channel.send_nowait("kept")
        await either.run(ticks=1)
        for wait in (
            lambda: ref.ask("note", text="posted"),
            lambda: ref.wait_for("idle"),
            ref.join,
            lambda: either.run(ticks=1),
            lambda: either.sleep(1),
            either.aclose,
            limited,
            channel.receive,
            lambda: channel.send("posted"),
            listener.receive,
        ):
            with pytest.raises(UsageError, match="another thread"):
                await in_another_loop(wait)
        await either.run(ticks=1)
    assert (notes(either), [item async for item in channel]) == ([], ["kept"])


@pytest.fixture
def strict_loop():
    """Makes asyncio raise when another thread touches its futures."""
    return lambda: asyncio.get_running_loop().set_debug(True)


async def test_another_thread_can_send_reply_and_feed_a_channel(only_asyncio, strict_loop):
    async def feed():
        await channel.send(1)
        channel.close()

    async def read():
        return [item async for item in channel]

    strict_loop()
    async with World(rate=0.001, shared=[]) as world:
        ref, channel, replies = world.spawn(PUPPET), world.channel(), asyncio.Queue()
        reader = asyncio.create_task(read())
        asker = asyncio.create_task(ref.ask("do", run=lambda me: replies.put_nowait(me.reply_later())))
        await asyncio.to_thread(await replies.get(), "answer")
        await in_another_loop(feed)
        await in_another_loop(lambda: ref.send("go"))
        await ref.wait_for("busy")
        assert (await asker, await reader) == ("answer", [1])


async def test_another_thread_can_hand_an_ask_to_the_worlds_loop_even_during_a_hook(only_asyncio):
    def hand_over():
        asked.append(asyncio.run_coroutine_threadsafe(ref.ask("do", run=lambda me: "answer"), loop))

    def hook(me):
        (thread := threading.Thread(target=hand_over)).start()
        thread.join()

    loop, asked = asyncio.get_running_loop(), []
    async with World(shared=[]) as world:
        ref = world.spawn(PUPPET)
        await ref.ask("do", run=hook)
        assert await asyncio.wrap_future(asked[0]) == "answer"
