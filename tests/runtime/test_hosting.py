"""Living in a host: statistics, observers, logs, tasks, memory, and runs that repeat."""

import gc
import os
import subprocess
import sys
import weakref
from dataclasses import dataclass

import anyio
import pytest
import structlog

from fsm_actors import Chart, Observer, World
from tests.counting import calls_in
from tests.runtime.charts import PUPPET, do, notes, puppet, tasked

pytestmark = pytest.mark.anyio


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **environment}, capture_output=True, text=True, check=True
    )
    return done.stdout + done.stderr


def test_stats_count_each_message_once(world):
    ref = world.spawn(PUPPET, on_error="restart", mailbox=3, overflow="drop_newest")
    gone = world.spawn(PUPPET)
    gone.stop()
    gone.send_nowait("go")
    for event in ("go", "typo", "boom", "one too many"):
        ref.send_nowait(event)
    ref.set(count=1)
    world.after_tick(lambda world: None)
    world.step(5)
    stats = world.stats
    assert stats[:8] == (5, 0, 1, 3, 1, 1, 1, 1)
    assert stats._fields[:8] == ("ticks", "slips", "actors", "mail", "unhandled", "dropped", "dead_letters", "restarts")
    assert 0 < stats.tick_p50 <= stats.tick_p95 <= stats.tick_p99 <= stats.tick_max


class Nosy(Observer):
    """Hears everything, and then raises."""

    def __init__(self):
        self.heard = []
        for name in vars(Observer):
            if name.startswith("on_"):
                setattr(self, name, lambda *_, name=name: (self.heard.append(name[3:]), 1 / 0))


def test_an_observer_hears_all_in_order_cannot_hurt_and_can_be_removed(world, caplog):
    nosy = Nosy()
    remove = world.observe(nosy)
    ref = world.spawn(PUPPET, on_error="restart")
    for event in ("typo", "boom"):
        ref.send_nowait(event)
    world.step()
    ref.send_nowait("note", text="sound")
    ref.stop()
    ref.send_nowait("go")
    world.settle()
    expected = "spawn step unhandled step error step restart step tick step step stop dead_letter"
    assert (" ".join(nosy.heard), notes(world)) == (expected, ["sound"])
    assert "an observer raised" in caplog.text
    remove()
    world.spawn(PUPPET)
    assert " ".join(nosy.heard) == expected


NOISY = """
from fsm_actors import Chart, World
chart = Chart("c")
chart.on("boom", do=[lambda me: me.log.error("mine"), lambda: 1 / 0])
world = World(headless=True)
ref = world.spawn(chart, "a", on_error="stop")
ref.send_nowait("boom")
ref.send_nowait("dead")
world.advance(60)
"""


def test_the_library_prints_nothing_unless_the_host_asks():
    assert python(NOISY) == ""
    logged = python("import logging; logging.basicConfig()" + NOISY)
    assert all(text in logged for text in ("mine", "ZeroDivisionError", "dead letter", "ticks slipped"))


def test_structlog_entries_carry_actor_state_and_tick(world):
    chart = puppet()
    chart["idle"].after(0.3, do=[lambda me: me.log.info("hello", mood="fine"), lambda me: me.send(me.ref, "boom")])
    capture = structlog.testing.LogCapture()
    structlog.configure(processors=[capture])
    try:
        world.spawn(chart, "a", on_error="resume")
        world.step(5)
    finally:
        structlog.reset_defaults()
    mine, failure = capture.entries
    assert mine == {"event": "hello", "mood": "fine", "log_level": "info", "actor": "a", "state": "idle", "tick": 3}
    assert [failure[key] for key in ("event", "actor", "state", "tick")] == ["actor failed", "a", "idle", 3]


async def test_an_idle_actor_owns_no_task(either):
    async with either:
        await either.run(ticks=1)
        before = len(anyio.get_running_tasks())
        refs = [either.spawn(PUPPET) for _ in range(200)]
        await refs[0].ask("later", run=lambda me: me.sleep(0))
        await either.run(ticks=2)
        assert len(anyio.get_running_tasks()) == before


def test_idle_actors_cost_no_call_in_a_tick():
    def calls_in_a_tick(actors):
        world = World(headless=True, shared=[])
        world.after_tick(lambda world: None)
        for _ in range(actors):
            world.spawn(PUPPET)
        world.step()
        return calls_in(world.step, built_in=True).total()

    calls_in_a_tick(1)
    assert calls_in_a_tick(500) == calls_in_a_tick(1)


async def test_two_worlds_share_nothing(headless):
    async with World(rate=1000, headless=headless, shared=[]) as one, World(headless=True, shared=[]) as two:
        here, there = one.spawn(PUPPET, "same"), two.spawn(PUPPET, "same")
        events = two.listen()
        await here.ask("do", run=lambda me: (me.publish("x"), me.send("same", "go")))
        assert await here.ask("later", run=lambda me: there.ask("later", run=lambda me: me.sleep(5))) is None
        assert (here.states, there.states, two.now, one.now < 5) == (["busy"], ["idle"], 5, True)
    assert [event async for event in events] == []


@dataclass
class Data:
    count: int = 0


async def test_a_closed_world_and_its_actors_are_collected(headless):
    chart = puppet(data=Data)
    chart["idle"].task(sleep_long)
    chart.every(1)

    async def live_and_close():
        async with World(rate=1000, headless=headless, shared=[]) as world:
            ref = world.spawn(chart)
            await ref.ask("later", run=lambda me: me.call(anyio.sleep, 0))
            await world.run(ticks=2)
        return [weakref.ref(each) for each in (world, ref, ref.data)]

    ghosts = await live_and_close()
    await anyio.sleep(0)
    gc.collect()
    assert [ghost() for ghost in ghosts] == [None] * 3


async def sleep_long(me):
    await me.sleep("1h")


async def test_a_living_world_lets_go_of_actors_that_have_stopped(world):
    async with world:
        watcher, chart = world.spawn(PUPPET), tasked(sleep_long)
        chart.subscribe("news")
        ghosts = []
        for _ in range(3):
            ref = await watcher.ask("do", run=lambda me: me.spawn(chart))
            await watcher.ask("do", run=lambda me, ref=ref: me.watch(ref))
            await ref.wait_for("working")
            ref.stop()
            await world.run(1)
            ghosts.append(weakref.ref(ref))
        gc.collect()
        assert [ghost() for ghost in ghosts[:-1]] == [None, None]


GOSSIP = """
import anyio
from fsm_actors import Chart, World
chart = Chart("gossip", data={"heard": set(), "friends": set()})
chart.subscribe("rumour.*", "rumour.big")
chart.on("rumour.*", do=lambda me, event: (me.data.heard.add(event.text), me.data.friends.add(me.sender)))
chart.every(0.7, do=lambda me: [me.send(friend, "hi") for friend in me.data.friends])

@chart.task
async def talk(me):
    while True:
        await me.sleep(me.random.uniform(0, 2))
        me.publish("rumour.big", text=f"{me.ref.name} {me.random.random()}")

async def main(seed):
    async with World(seed=seed, headless=True) as world:
        for _ in range(6):
            world.spawn(chart).hold("key")
        await world.run(5)
        print(world.digest())

anyio.run(main, 1)
anyio.run(main, 2)
"""


def test_the_digest_depends_on_the_seed_and_not_on_the_hash_seed():
    first, second = (python(GOSSIP, PYTHONHASHSEED=seed).split() for seed in ("1", "2"))
    assert first == second
    assert len(set(first)) == 2


def test_adding_an_actor_changes_no_others_draws():
    def draws(*names, seed=1):
        world = World(seed=seed, headless=True, shared=[])
        refs = {name: world.spawn(PUPPET, name) for name in names}
        world.random.random()
        return {name: do(world, ref, lambda me: me.random.random()) for name, ref in refs.items()}

    assert draws("a")["a"] == draws("b", "a")["a"] != draws("a", seed=2)["a"]
    assert len(set(draws("a", "b").values())) == 2


def test_the_digest_covers_the_tick_data_random_counter_and_waiting_mail(world):
    chart = Chart("c", data={"x": 0})
    chart.on("draw", do=lambda me: me.random.random())
    ref, digests = world.spawn(chart), []
    for change in (world.step, lambda: ref.send_nowait("draw"), world.settle, lambda: (ref.set(x=1), world.settle())):
        change()
        digests.append(world.digest())
    ref.send_nowait("unhandled")
    world.settle()
    assert (len(set(digests)), world.digest()) == (4, digests[-1])
