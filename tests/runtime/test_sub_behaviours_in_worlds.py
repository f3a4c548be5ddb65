"""Visits with data of their own where they meet coroutines, saving, resources, shards, swarms and the tools."""

import json
from dataclasses import dataclass

import pytest
from anyio.lowlevel import checkpoint

from fsm_actors import Chart, ChartError, DataError, FsmWarning, Machine, UsageError, World, transient
from fsm_actors.store import Replay, record
from fsm_actors.swarm import Swarm
from tests.cluster.support import alone, program, sharded


def host_of(walk, name="host"):
    host = Chart(name, {"log": [], "x": 0.0, "y": 0.0})
    host.state("idle")
    host.on("call", push=host.include(walk, "go"), args={next(iter(walk._chart.data.__annotations__)): "event.at"})
    host.on("back", pop=True)
    return host


def call(actor, *targets):
    for target in targets:
        actor.send_nowait("call", at=target)


def goals(actor, world, field="target"):
    """The goal of each visit, from the newest down to the ordinary data."""
    found = [getattr(actor.data.go, field)]
    while actor.stacks:
        actor.send_nowait("back")
        world.settle()
        found.append(getattr(actor.data.go, field))
    return found


@pytest.mark.anyio
async def test_a_task_sees_its_own_visit_even_while_it_cleans_up():
    walk = Chart("walk", {"target": 0, "tries": 0})

    @walk.task
    async def travel(me):
        try:
            await me.sleep(100)
        finally:
            me.set(tries=me.data.tries + 1)
            me.host.log.append(me.data.target)

    async with World(headless=True) as world:
        actor = world.spawn(host_of(walk))
        for event, fields in [("call", {"at": 1}), ("call", {"at": 2}), ("back", {})]:
            actor.send_nowait(event, **fields)
            await world.run(1)
        assert (actor.data.log, actor.data.go.target, actor.data.go.tries) == ([1, 2], 1, 1)
        actor.send_nowait("back")
        await world.run(1)
        assert (actor.data.log, actor.data.go.tries) == ([1, 2, 1], 0)
        assert "set_at" not in world.snapshot()["actors"][0]


@pytest.mark.anyio
async def test_coroutines_call_with_the_values_that_they_had_and_a_handler_keeps_its_visit():
    walk = Chart("walk", {"target": 0, "route": []})
    top = Chart("top", parallel=True)
    left, right = top.state("left"), top.state("right")
    left.state("idle")
    go = left.include(walk, "go")
    left.on("both", push=go, args={"target": 9})

    @right.handle("call")
    async def call_later(me):
        args = {"target": 1, "route": [1]}
        me.push(go, args=args)
        args["route"].append(2)
        with pytest.raises(DataError, match="no argument 'rout'"):
            me.push(go, args={"rout": []})

    seen = Chart("seen", {"target": 0})

    @seen.handle("look")
    async def look(me):
        return me.data.target

    other = host_of(seen, "other")
    other.always(when="go.target == 1 and x > 0", push="go", args={"target": 2})
    async with World(headless=True) as world:
        actor, second = world.spawn(top), world.spawn(other)
        actor.send_nowait("call")
        call(second, 1)
        await world.run(1)
        assert (actor.data.go.target, actor.data.go.route) == (1, [1])
        second.data.x = 1.0  # so that the visit is interrupted between the handler's choice and its start
        assert await second.ask("look") == 1 and second.data.go.target == 2


def test_a_snapshot_and_a_checkpoint_keep_each_visit_and_the_digest_tells_them_apart():
    chart, digests = host_of(Chart("walk", {"target": 0})), set()
    for first in (1, 5):
        world = World(headless=True)
        call(actor := world.spawn(chart, "a", {"go.target": 7}), first, 2)
        world.settle()
        digests.add(world.digest())
    mark, saved = world.checkpoint(), json.loads(json.dumps(world.snapshot()))
    assert len(digests) == 2 and saved["actors"][0]["data"]["go.target"] == 7
    for _ in range(2):
        assert goals(actor, world) == [2, 5, 7]
        world.rewind(mark)
    twin = World.restore(saved, [chart], headless=True)
    assert twin.digest() == world.digest() and goals(twin["a"], twin) == [2, 5, 7]


def test_a_reload_fits_the_data_of_each_visit_to_the_new_chart():
    @dataclass
    class Old:
        target: int = 0
        lost: int = 0
        socket: object = transient()

    @dataclass
    class New:
        goal: float = 0.0
        speed: int = 3
        socket: object = transient()

    world = World(headless=True)
    actor = world.spawn(host_of(Chart("walk", Old)))
    for target in (1, 2):
        call(actor, target)
        world.settle()
        actor.data.go.socket = object if target == 1 else print
    new = Chart("walk", New)
    new.state("added").on_enter("host.log.append(goal)")
    with pytest.warns(FsmWarning, match="'go.lost' is gone"):
        world.reload(host_of(new), rename_fields={"go.target": "go.goal"})
    assert (actor.data.go, actor.data.go.socket, actor.data.log) == (New(2.0), print, [2.0, 1.0])
    mark = world.checkpoint()
    assert goals(actor, world, "socket") == [print, object, None]
    world.rewind(mark)
    assert goals(actor, world, "goal") == [2.0, 1.0, 0.0]


@pytest.mark.anyio
async def test_a_reload_renames_the_args_that_a_running_handler_has_given():
    old = host_of(Chart("walk", {"target": 0}))

    @old.handle("later")
    async def later(me):
        me.push("go", args={"target": 3})
        await me.sleep(2)

    async with World(headless=True) as world:
        (actor := world.spawn(old)).send_nowait("later")
        await world.run(1)
        world.reload(host_of(Chart("walk", {"goal": 0})), rename_fields={"go.target": "go.goal"})
        await world.run(2)
        assert actor.data.go.goal == 3


def test_a_restore_warns_when_an_include_has_become_a_plain_state():
    (machine := Machine(host_of(Chart("walk", {"target": 0})))).send("call", at=1)
    plain = Chart("host", {"log": [], "x": 0.0, "y": 0.0})
    plain.state("idle"), plain.state("go")
    with pytest.warns(FsmWarning) as warned:
        assert Machine.restore(plain, machine.snapshot()).states == ["go"]
    assert any("'go' is no longer an included chart" in str(warning.message) for warning in warned)


def test_each_visit_asks_for_and_holds_its_own_resource():
    walk = Chart("walk", {"target": 0})
    walk.state("waiting").acquire("door{target}", to=walk.state("passing"))
    world = World(headless=True)
    doors = [world.resource(f"door{number}", 1) for number in (1, 2)]
    call(actor := world.spawn(host_of(walk)), 1, 2, 1)
    for in_use, waiting in (([1, 1], 1), ([1, 1], 0), ([1, 0], 0), ([0, 0], 0)):
        world.settle()
        assert ([door.in_use for door in doors], doors[0].waiting) == (in_use, waiting)
        actor.send_nowait("back")


def test_a_restart_and_a_clone_begin_with_the_ordinary_data():
    chart = host_of(Chart("walk", {"target": 0})).on("fail", do="x = 1 / 0").on("clone", do="clone()")
    world = World(headless=True)
    call(actor := world.spawn(chart, on_error="restart"), 1)
    actor.send_nowait("clone")
    world.settle()
    assert [one.data.go.target for one in world.actors] == [1, 0]
    actor.send_nowait("fail")
    world.step(60)
    assert (actor.states, actor.data.go.target) == (["idle"], 0)


def test_an_object_in_a_paused_visit_is_still_closed_to_other_actors():
    @dataclass
    class Bag:
        coins: int = 0

    walk = Chart("walk", {"target": None}).on("show", do="send('thief', 'look', bag=target)")
    thief = Chart("thief", {"bag": None})
    thief.on("look", do="bag = event.bag").on("steal", do="bag.coins += 1")
    world = World(headless=True)
    owner, other = (
        world.spawn(host_of(walk).on("new", push="go", args={"target": lambda: Bag()})),
        world.spawn(thief, "thief"),
    )
    for actor, event in ((owner, "new"), (owner, "show"), (owner, "new")):
        actor.send_nowait(event)
        world.settle()
    other.send_nowait("steal")
    with pytest.raises(DataError, match="cannot change another actor"):
        world.settle()


@pytest.mark.anyio
async def test_the_request_of_a_task_is_recorded_and_replayed_with_its_args(tmp_path):
    walk = Chart("walk", {"target": 0})
    chart = host_of(walk)

    @chart["idle"].task(detached=True)
    async def order(me):
        me.push(walk, args={"target": 4})

    async with World(headless=True) as world:
        actor = world.spawn(chart, "a")
        with record(world, tmp_path / "run.db"):
            while not actor.stacks:
                await world.run(ticks=1)
                await checkpoint()
            digest = world.digest()
    with Replay(tmp_path / "run.db", [chart]) as replay:
        replayed = replay.seek()
        assert (replayed["a"].data.go.target, replayed.digest()) == (4, digest)


def test_children_are_the_living_ones_oldest_first():
    child, parent = Chart("child"), Chart("parent", {"count": 0})
    parent.on("spawn", do=lambda me, event: me.spawn(child, event.name)).on("count", do="count = len(me.children)")
    parent.on("names", do=lambda me: me.shared.__setattr__("names", [one.name for one in me.children]))
    world = World(headless=True)
    actor = world.spawn(parent, "p")
    for name in "cab":
        actor.send_nowait("spawn", name=name)
    world.settle()
    world.actors[2].stop()
    world.settle()
    twin = World.restore(world.snapshot(), [parent, child], headless=True)
    for each in (world, twin):
        each["p"].send_nowait("names"), each["p"].send_nowait("count")
        each.settle()
        assert ([name[-1] for name in each.shared.names], each["p"].data.count) == (["c", "b"], 2)
    with pytest.raises(UsageError, match="children needs a world"):
        Machine(parent).send("count")


def test_shards_give_the_same_result():
    python = """
        walk = Chart("walk", {"target": 0})
        walk.after("target / 10", pop=True, do="host.sum = host.sum * 10 + target + len(me.children)")
        leaf = Chart("leaf")
        host = Chart("host", {"sum": 0})
        host.state("idle").on_enter(lambda me: me.spawn(leaf))
        host.on("call", push=host.include(walk), args={"target": "event.at"})
        host.every(0.3, do="send(random.choice(['a', 'b', 'c']), 'call', at=random.randint(1, 5))")
        def setup(world):
            for name in "abc":
                world.spawn(host, name)
    """
    scenario = program(python, "until: 1.05s")
    expected = alone(scenario)
    assert sharded(scenario, 3) == expected and expected["actors"]["a"]["data"]["sum"] > 0


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_swarm_runs_host_and_refuses_args(compiled):
    walk = Chart("walk", {"target": 2.0}).on("step", when="host.x < 3", do="host.x += target; target += host.x")
    host = Chart("host", {"x": 0.0})
    host.include(walk)
    swarm, machine = Swarm(host, 2, compiled=compiled), Machine(host)
    for each in (swarm, machine) * 3:
        each.send("step")
    assert list(swarm.data.x) == [machine.data.x] * 2 == [6.0, 6.0]
    caller = Chart("caller", {"x": 0.0})
    caller.on("call", to=caller.include(walk), args={"target": 1})
    with pytest.raises(ChartError, match="a swarm cannot give a visit data of its own with `args`") as raised:
        Swarm(caller, 2)
    assert len(raised.value.faults) == 1
    with pytest.raises(ChartError, match="runs by itself"):
        Swarm(walk, 2)


def test_explain_shows_a_call_and_leaves_the_machine_alone():
    walk = Chart("walk", {"target": 0}).on("near", when="host.x > target")
    (machine := Machine(host_of(walk))).send("call", at=1)
    before, told = machine.snapshot(), machine.explain("call", at=2)
    assert "push go(target=event.at)" in str(told) and (told.paused, told.entered) == (("go",), ("go",))
    assert "its `args` raise an error" in str(machine.explain("call"))
    assert "host.x = 0.0, target = 1" in str(machine.explain("near"))
    assert machine.explain("back").exited == ("go",) and machine.snapshot() == before
