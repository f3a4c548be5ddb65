import copy
import json
import random
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from fsm_actors import Chart, Machine, Restart, SnapshotError, StackOverflow, UsageError, World, transient
from tests.engine import charts as grown
from tests.engine.test_random_charts import attempt
from tests.kept import seeded as worlds


def through_json(saved):
    """As another program might store it: strictly, and with the keys in another order."""
    return json.loads(json.dumps(saved, allow_nan=False, sort_keys=True))


def again(world, *charts, **options):
    return World.restore(through_json(world.snapshot()), charts, headless=True, **options)


@pytest.mark.parametrize("seed", range(12))
def test_a_machine_that_is_restored_after_each_call_runs_as_the_unbroken_one(seed):
    chart, rng = worlds.random_chart(seed, worlds.SOLO), random.Random(seed)
    machines = [Machine(chart, seed=seed, entity=3), Machine(chart, seed=seed, entity=3)]
    for _ in range(50):
        method = rng.choice(["send", "send", "send", "tick", "tick", "hold", "release"])
        argument = rng.choice([1 / 7, 0.3, 1 / 11]) if method == "tick" else rng.choice(worlds.EVENTS)
        try:
            for machine in machines:
                getattr(machine, method)(argument)
        except StackOverflow:
            break
        machines[1] = Machine.restore(chart, through_json(machines[1].snapshot()))
        assert machines[0].snapshot() == machines[1].snapshot()
        assert (machines[0].stacks, machines[0].data) == (machines[1].stacks, machines[1].data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
def test_a_machine_goes_on_under_a_chart_that_has_never_run(seed):
    tree, log, expected = (grown.grow_polled if seed % 2 else grown.grow)(seed), [], []
    machine, unbroken = Machine(grown.build(tree, log)), Machine(grown.build(tree, expected))
    for call, argument in grown.inputs(seed):
        machine = Machine.restore(grown.build(tree, log), through_json(machine.snapshot()))
        assert attempt(getattr(machine, call), argument) == attempt(getattr(unbroken, call), argument)
        assert (log, machine.snapshot()) == (expected, unbroken.snapshot())


def lamp(**states):
    off = {"on": {"flip": "lit", "nap": {"push": "lit"}, "draw": {"do": "random.random()"}}, "defer": ["later"]}
    return Chart.from_dict(
        {"chart": "lamp", "data": {"n": 0}, "states": {"off": off, "lit": {"after": {"1s": "off"}}, **states}}
    )


def test_each_part_of_an_actor_counts_in_the_digest():
    def digest(change, name="lamp"):
        world = World(headless=True)
        change(world.spawn(lamp(), name))
        mail = world.digest()
        world.settle()
        return mail, world.digest()

    sends = [lambda ref, event=event: ref.send_nowait(event) for event in ("flip", "nap", "draw", "later")]
    changes = [lambda ref: None, lambda ref: ref.set(n=1), lambda ref: ref.hold("x"), lambda ref: ref.pause(), *sends]
    found = [*map(digest, changes), digest(changes[0], "other")]
    assert len({before for before, _ in found}) == len({after for _, after in found}) == len(found)


def test_the_digest_does_not_depend_on_spawn_numbers():
    first, second = World(headless=True), World(headless=True)
    second.spawn(lamp(), "gone").stop()
    second.settle()
    for world in (first, second):
        world.spawn(lamp(), "a").send_nowait("flip")
    assert first.digest() == second.digest()


def test_restoring_runs_no_hook_and_keeps_the_time_left():
    calls, chart = [], lamp()
    chart["lit"].on_enter(lambda: calls.append("enter"))
    chart.on_setup(lambda: calls.append("setup"))
    machine = Machine(chart)
    machine.send("flip")
    machine.tick(0.75)
    machine = Machine.restore(chart, machine.snapshot())
    machine.tick(0.24)
    assert (machine.states, calls) == (["lit"], ["setup", "enter"])
    machine.tick(0.01)
    assert machine.states == ["off"]


def test_a_snapshot_can_be_taken_in_a_tick_hook_but_not_in_a_step():
    chart, saved = lamp(), []
    chart.on("save", do=lambda me: me.world.snapshot())
    world = World(headless=True)
    world.spawn(chart, "lamp").send_nowait("flip")
    world.after_tick(lambda world: saved.append(world.snapshot()), every=0.5)
    world.step(30)
    assert World.restore(saved[0], [chart]).digest() == world.digest()
    world["lamp"].send_nowait("save")
    with pytest.raises(UsageError, match="middle of a step"):
        world.step()


def test_a_stopped_actor_stays_readable_and_apart_from_its_namesake():
    holder, world = Chart("holder", data={"old": None, "new": None}), World(headless=True)
    old = world.spawn(lamp(), "lamp", {"n": 7})
    old.stop()
    world.settle()
    world.spawn(holder, "holder", {"old": old, "new": world.spawn(lamp(), "lamp")})
    restored = again(world, holder, lamp())
    data = restored["holder"].data
    assert (data.old.alive, data.old.reason, data.old.data.n) == (False, "stopped", 7)
    assert data.new is restored["lamp"]


def test_restart_counters_and_spawn_arguments_are_kept():
    chart = lamp()
    chart.on("fail", do="n = 1 // 0")
    world = World(headless=True)
    world.spawn(chart, "lamp", {"n": 5}, on_error=Restart(limit=2)).send_nowait("fail")
    world.step()
    world["lamp"].set(n=9)
    world["lamp"].send_nowait("fail")
    world = again(world, chart)
    world.step()
    assert world["lamp"].data.n == 5
    world["lamp"].send_nowait("fail")
    with pytest.raises(ZeroDivisionError):
        world.step()


def test_what_actors_and_the_blackboard_share_is_still_shared():
    chart, ledger = Chart("clerk", data={"ledger": None}), [1]
    world = World(headless=True, shared=SimpleNamespace(ledger=ledger))
    for name in "ab":
        world.spawn(chart, name, {"ledger": ledger})
    world = again(world, chart)
    assert world["a"].data.ledger is world["b"].data.ledger is world.shared.ledger
    assert world.shared.ledger == [1]


def test_a_blackboard_that_cannot_be_saved_must_be_given():
    world = World(headless=True, shared=SimpleNamespace(callback=print))
    with pytest.warns(UserWarning, match="leaves out"):
        saved = through_json(world.snapshot())
    with pytest.raises(SnapshotError, match=r"'callback' of world\.shared.*pass one as `shared`"):
        World.restore(saved, [])
    assert World.restore(saved, [], shared=world.shared).shared is world.shared


@dataclass
class Link:
    tries: int = 0
    socket: object = transient()
    index: dict = transient(default_factory=dict)
    extras: list = field(default_factory=list)


def test_transient_fields_are_left_out_and_other_odd_values_are_named():
    chart = Chart("link", data=Link)
    first, second = World(headless=True), World(headless=True)
    ref = first.spawn(chart, "uplink", {"socket": object(), "index": {1: print}}, on_error="restart")
    second.spawn(chart, "uplink")
    assert first.digest() == second.digest()
    assert (again(first, chart)["uplink"].data.socket, again(first, chart)["uplink"].data.index) == (None, {})
    ref.data.extras.append({"file": sys.stdout})
    for call in (first.digest, first.snapshot):
        with pytest.raises(SnapshotError, match=r"""extras\[0\]\['file'\]" of the actor 'uplink'.*transient"""):
            call()


@pytest.mark.asyncio
async def test_tasks_start_anew_unless_they_have_finished_and_handlers_are_refused():
    chart, started = Chart("worker"), []
    busy = chart.state("busy")

    @busy.task
    async def endless(me):
        started.append("endless")
        await me.sleep(1000)

    @busy.task
    async def brief(me):
        started.append("brief")

    @busy.handle("think")
    async def think(me):
        await me.sleep(5)

    async with World(headless=True) as world:
        worker = world.spawn(chart, "worker")
        await world.run(ticks=1)
        async with again(world, chart) as restored:
            assert restored.digest() == world.digest()
            await restored.run(ticks=1)
        assert started == ["endless", "brief", "endless"]
        await worker.send("think")
        await world.run(ticks=1)
        with pytest.raises(SnapshotError, match="'worker': its async handler 'think' is in mid-flight"):
            world.snapshot()


@pytest.mark.asyncio
async def test_a_snapshot_in_the_middle_of_a_live_round_keeps_the_order_of_mail():
    import anyio.lowlevel

    chart = Chart("ring", data={"log": []})

    @chart.handle("go")
    def go(me, event):
        me.shared.log.append((me.ref.name, event.left))
        if event.left:
            me.send(f"ring-{(event.left * 7 + len(me.shared.log)) % 50}", "go", left=event.left - 1)

    async with World(rate=1e-3, shared=SimpleNamespace(log=[])) as world:
        for _ in range(50):
            world.spawn(chart).send_nowait("go", left=200)
        saved = world.snapshot()
        while not any("this_round" in actor for actor in saved["actors"]):
            assert len(world.shared.log) < 10_000
            await anyio.lowlevel.checkpoint()
            saved = world.snapshot()
    restored = World.restore(through_json(saved), [chart], headless=True)
    restored.settle()
    assert restored.shared.log == world.shared.log


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (None, "not the snapshot of a world"),
        ("{}", "json.loads"),
        ({"format": "fsm_actors.machine", "version": 1}, "but of a machine"),
        ({"format": "fsm_actors.world", "version": 2}, "version 2.*upgrade"),
        ({"format": "fsm_actors.world", "version": 1}, "damaged"),
    ],
)
def test_what_is_no_snapshot_is_refused(saved, words):
    with pytest.raises(SnapshotError, match=words):
        World.restore(saved, [])


def test_a_missing_chart_is_named():
    world = World(headless=True)
    world.spawn(lamp())
    with pytest.raises(SnapshotError, match="'lamp' is needed; add it to `charts`"):
        again(world)


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def damage(saved, rng):
    saved = copy.deepcopy(saved)
    places = list(_places(saved))
    holder, key = rng.choice(places)
    other, other_key = rng.choice(places)
    junk = [None, True, -1, 0, 7, 1.5, 10**40, "", "x", "s1", [], {}, [[]], [{}], {"$": "same", "v": 0}]
    if rng.random() < 0.25:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice([*junk, *[other[other_key]] * 5]))
    return saved


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fsm_actors.errors.FsmWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_snapshot_gives_a_snapshot_error_or_a_sound_world(seed):
    charts, rng, refused = worlds.random_charts(seed), random.Random(seed), 0
    saved = worlds.run_to(worlds.random_world(seed, charts), 24, seed).snapshot()
    for _ in range(150):
        try:
            world = World.restore(damage(saved, rng), charts, headless=True, fallback=rng.random() < 0.5)
        except SnapshotError as error:
            assert "\n" not in str(error)
            refused += 1
        else:
            assert again(world, *charts).digest() == world.digest()
    assert 30 < refused < 150


def test_a_stopped_actor_keeps_the_states_that_it_was_spawned_in():
    chart = Chart.from_dict({"chart": "unit", "states": {"first": {}, "second": {}}})
    world = World(headless=True)
    world.shared.gone = world.spawn(chart, state="second", on_error="restart")
    world.shared.gone.stop()
    world.step()
    saved = world.snapshot()
    assert saved["stopped"][0]["settings"]["state"] == ["/second"]
    assert World.restore(saved, [chart], headless=True).snapshot() == saved
