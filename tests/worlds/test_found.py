"""Small worlds that once differed from one way of running to another."""

import signal
from contextlib import nullcontext

import pytest

from fsm_actors import Chart, Every, Plane, Restart, World
from fsm_actors.store import Replay, record, resume
from fsm_actors.swarm import Swarm
from tests.worlds.ways import Watcher, copy_as_a_kill_would_leave


def test_a_turn_that_a_paused_actor_is_owed_outlasts_a_snapshot_and_a_jump(tmp_path):
    walker = Chart.from_dict({"chart": "walker", "data": {"x": 0.0}, "states": {"walking": {"update": "x += dt"}}})
    world = World(rate=1, headless=True)
    ref = world.spawn(walker, "walker", update=Every(2))
    ref.pause()
    world.step(5)
    with record(world, tmp_path / "run.db"):
        world.step(5)
        ref.resume()
        world.step(5)
    with Replay(tmp_path / "run.db", [walker]) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


@pytest.mark.asyncio
@pytest.mark.filterwarnings("error:the resumed world differs")
async def test_a_run_is_resumed_after_a_child_was_stopped_in_the_middle_of_a_task(tmp_path):
    sleeper = Chart("sleeper")
    sleeper.task(lambda me: me.sleep(100))
    parent = Chart("parent").on("hire", do=lambda me: me.spawn(sleeper, "child"))
    async with World(headless=True) as world:
        with record(world, tmp_path / "run.db", check_every=1000, commit_every=0):
            world.spawn(parent).send_nowait("hire")
            await world.run(ticks=1)
            world["child"].stop()
            await world.run(ticks=2)
            copy_as_a_kill_would_leave(tmp_path / "run.db", tmp_path / "killed.db")
        digest = world.digest()
    async with World(headless=True) as world, resume(world, tmp_path / "killed.db", [parent, sleeper]):
        assert world.digest() == digest


@pytest.mark.parametrize("at", [1, 2, 3, 7, 9])
def test_a_delivery_gets_no_more_rounds_for_being_interrupted(at):
    echo = Chart("echo", data={"n": 0})

    @echo.handle("ping")
    def ping(me):
        me.data.n += 1
        me.send(me.ref, "ping")
        if me.data.n == at:
            signal.raise_signal(signal.SIGINT)

    world = World(headless=True, max_rounds=3)
    ref = world.spawn(echo)
    ref.send_nowait("ping")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            world.step(3)
    finally:
        signal.signal(signal.SIGINT, handler)
    world.step(3 - world.tick)
    assert ref.data.n == 3 * 2 * 3  # ticks, deliveries in each, and rounds in each of those


@pytest.mark.parametrize("cut", range(1, 12))
def test_an_exact_swarm_with_a_strategy_falls_asleep_alike_after_a_restore(cut):
    states = {"awake": {"update": "x += dt", "after": {7.5: "asleep"}}, "asleep": {"after": {1: "awake"}}}
    chart = Chart.from_dict({"chart": "napper", "data": {"x": 0.0}, "states": states})
    world = World(rate=1, headless=True, timing="exact")
    Swarm(chart, 1, timing="exact").attach(world, "nappers").set_update(Every(3))
    world.step(cut)
    restored = World.restore(world.snapshot(), [chart], headless=True)
    for each in (world, restored):
        each.step(20 - cut)
    assert restored["nappers"].data.swarm.data.x[0] == world["nappers"].data.swarm.data.x[0] > 0
    assert restored.digest() == world.digest()


@pytest.mark.asyncio
async def test_a_task_that_never_began_leaves_no_message_in_a_space_whether_or_not_it_is_recorded(tmp_path):
    chart = Chart("walker", data={"x": 0.0, "y": 0.0})
    chart.state("starting").always(to="walking").task(lambda me: me.sleep(100))
    chart.state("walking")
    digests = []
    for is_recorded in (False, True):
        async with World(headless=True, space=Plane(5, 5)) as world:
            ref = world.spawn(chart)
            with record(world, tmp_path / "run.db") if is_recorded else nullcontext():
                ref.pause()
                await world.run(ticks=2)
                digests.append(world.digest())
    assert digests[0] == digests[1]


@pytest.mark.asyncio
async def test_the_tasks_of_a_paused_actor_in_a_space_do_not_fill_its_mailbox():
    async def walk(me):
        while True:
            await me.sleep(1)
            me.data.x += 0.01

    chart = Chart("walker", data={"x": 0.0, "y": 0.0}, parallel=True)
    for name in ("left", "right"):
        chart.state(name).task(walk)
    async with World(rate=1, headless=True, space=Plane(9, 9), max_mail=20) as world:
        (ref := world.spawn(chart)).pause()
        await world.run(ticks=100)
        assert len(world.space.nearby(0, 0, 0.1)) == 1
        ref.resume()
        await world.run(ticks=1)
        assert len(world.space.nearby(2, 0, 0.1)) == 1


class Key:
    def __init__(self, cut):
        self.cut = cut


def test_the_last_actor_of_a_chart_is_saved_with_that_charts_classes_after_it_has_ended(tmp_path):
    guest, desk = Chart("guest", data={"key": None}), Chart("desk", data={"last": None})
    guest.register(Key, save=lambda key: key.cut, load=Key)
    world = World(headless=True)
    ref = world.spawn(guest, data={"key": Key(7)})
    world.spawn(desk, "desk", {"last": ref})
    with record(world, tmp_path / "run.db"):
        ref.stop()
        world.step()
    assert World.restore(world.snapshot(), [guest, desk], headless=True)["desk"].data.last.data.key.cut == 7
    with Replay(tmp_path / "run.db", [guest, desk]) as replay:
        assert replay.seek(replay.last).digest() == world.digest()


@pytest.mark.parametrize("steps", [[9], [1] * 9], ids=["in one jump", "tick by tick"])
def test_a_timer_that_is_due_when_a_pop_resumes_it_fires_in_that_tick(steps):
    chart = Chart("guard", data={"fired": []})
    chart.state("watching").after(0, do="fired.append(now)").on("hit", push="stunned")
    chart.state("stunned").after(1, to=chart.state("dazed").after(2, pop=True))
    world = World(rate=1, headless=True)
    (ref := world.spawn(chart)).send_nowait("hit")
    for ticks in steps:
        world.step(ticks)
    assert ref.data.fired == [3]


@pytest.mark.asyncio
async def test_a_resume_does_not_repeat_the_end_of_a_task_that_still_waits_in_the_mail(tmp_path):
    chart = Chart("worker")
    chart.state("working").on("quit", to=chart.state("resting")).task(lambda me: me.sleep(100))
    async with World(rate=1, headless=True) as world:
        with record(world, tmp_path / "run.db", commit_every=0):
            ref = world.spawn(chart, "a")
            await world.run(ticks=1)
            ref.send_nowait("quit")
            ref.pause()
            await world.run(ticks=2)
            copy_as_a_kill_would_leave(tmp_path / "run.db", tmp_path / "killed.db")
        mail = world.snapshot()["actors"][0]["held"]
    async with World(rate=1, headless=True) as world, resume(world, tmp_path / "killed.db", [chart]):
        await world.run(ticks=1)
        assert world.snapshot()["actors"][0]["held"] == mail != []


@pytest.mark.asyncio
async def test_a_turn_that_a_restarting_actor_is_owed_outlasts_a_snapshot():
    async def trip(me, event):
        await me.sleep(4)  # a turn comes meanwhile
        raise ValueError("tripped")

    chart = Chart("walker", data={"turns": []})
    walking = chart.state("walking")
    walking.on_update(lambda me: me.data.turns.append(me.now))
    walking.handle("trip")(trip)
    async with World(rate=1, headless=True) as world:
        ref = world.spawn(chart, "a", update=Every(3), on_error=Restart(backoff=4))
        ref.send_nowait("trip")
        await world.run(ticks=6)
        saved = world.snapshot()
        await world.run(ticks=9)
        turns = ref.data.turns
    async with World.restore(saved, [chart], headless=True) as twin:
        await twin.run(ticks=9)
        assert twin["a"].data.turns == turns == [9, 12, 15]


@pytest.mark.parametrize("carry_context", [False, True])
def test_a_loss_that_the_rule_for_another_brings_on_is_heard_before_the_next_message(carry_context):
    def asks(resource, rank, **more):
        return {"acquire": {"resource": resource, "rank": rank, "to": "holding", **more}}

    def region(resource, rank, rules):
        return {"states": {"asking": asks(resource, rank), "holding": {"on": rules}, "free": {}}}

    def on_losing(resource, **more):
        return {"preempted": {"when": f"event.resource == {resource!r}", "to": "free", **more}}

    regions = {
        "low": region("desk", 0, on_losing("desk", do="heard.append('desk')")),
        "high": region("desk", 5, on_losing("crane")),  # once it lets go, the low one is worth pre-empting
        "lifting": region("crane", 0, on_losing("crane", do="heard.append('crane')")),
    }
    holder = {
        "data": {"heard": []},
        "parallel": True,
        "states": regions,
        "on": {"ping": {"do": "heard.append('ping')"}},
    }
    world = World(headless=True, carry_context=carry_context)
    world.resource("desk", 2), world.resource("crane")
    ref = world.spawn(Chart.from_dict({"chart": "holder", **holder}))
    ref.send_nowait("ping")
    for resource, amount in (("desk", 2), ("crane", 1)):
        states = {"asking": asks(resource, 1, amount=amount, preempt=True), "holding": {}}
        world.spawn(Chart.from_dict({"chart": resource, "states": states}))
    world.settle()
    assert ref.data.heard == ["crane", "desk", "ping"]


@pytest.mark.parametrize("observed", [False, True])
def test_a_sent_name_outlasts_a_restart_that_a_sibling_brings_on_before_the_turn(observed):
    child = Chart("child", data={"power": 1})
    waiting = child.state("waiting").after(99, to=child.state("late")).poll(events=["go"], to=child.state("going"))
    waiting.on_update(lambda me: me.world.tick == 1 and 1 // me.data.power and None)
    parent = Chart("parent")
    parent.on_enter(lambda me: [me.spawn(child, data={"power": one}, on_error="restart") for one in (0, 1)] and None)
    world = World(rate=1, headless=True)
    if observed:
        world.observe(Watcher())
    world.spawn(parent, supervise="one_for_all")
    (younger := world.actors[-1]).send_nowait("go")
    world.step(2)
    assert (world.stats.restarts, younger.states) == (2, ["going"])


def test_a_swarm_that_begins_to_update_just_as_others_of_its_period_do_gets_its_turns():
    chart = Chart.from_dict(
        {"data": {"n": 0}, "states": {"asleep": {"after": {1.5: "awake"}}, "awake": {"update": "n += 1"}}}
    )
    counts = []
    for others in (0, 1):
        world, swarm = World(rate=1, headless=True, timing="exact"), Swarm(chart, 1, timing="exact")
        for _ in range(others):
            world.spawn(chart, state="awake", update=Every(2))
        swarm.attach(world, "herd").set_update(Every(2))
        for _ in range(12):
            world.step()
        counts.append(int(swarm.data.n[0]))
    assert counts[0] == counts[1] >= 4
