"""What actors see and do in a space."""

import asyncio
import json
import math
import subprocess
import sys
from dataclasses import dataclass, field

import pytest

from fsm_actors import Chart, ChartError, DataError, Grid, Livelock, Machine, Network, Plane, UsageError, World, limits
from fsm_actors.api.world import kernel_of
from fsm_actors.cluster.shards.world import ShardWorld
from fsm_actors.errors import FsmError, FsmWarning
from fsm_actors.store import Replay, record


def chart_with(name="it", data=(), **state):
    data = {"x": 0, "y": 0, "n": 0, "got": None, "log": [], **dict(data)}
    return Chart.from_dict({"chart": name, "data": data, "states": {"only": state}})


def world_with(space, chart, *xs, **options):
    world = World(1, headless=True, space=space, **options)
    return world, [world.spawn(chart, data={"x": x}) for x in xs]


def restored(world, *charts):
    return World.restore(json.loads(json.dumps(world.snapshot())), charts, headless=True)


COUNTER = "n += 1; got = sum(o.n for o in nearby(9))"


def test_a_stage_sees_the_others_as_it_began():
    world, actors = world_with(Plane(), chart := chart_with(update=COUNTER), 0, 1, 2)
    late = world.spawn(chart, stage=1)
    world.step()
    assert [actor.data.got for actor in (*actors, late)] == [0, 0, 0, 3]


def test_a_random_turn_sees_those_before_it():
    world, actors = world_with(Plane(), chart_with(update=COUNTER), 0, 1, 2, activation="random")
    world.step()
    assert sorted(actor.data.got for actor in actors) == [0, 1, 2]


def test_a_moment_sees_those_before_it():
    chart = chart_with(after={"0.1 + x / 10": {"do": COUNTER}})
    world, actors = world_with(Plane(), chart, 1, 0, 0, timing="exact")
    world.step()
    assert [actor.data.got for actor in actors] == [2, 0, 0]


def test_a_snapshot_in_mid_round_keeps_what_is_seen():
    look = "log = [count(o for o in nearby(9)), sum(o.n + o.x for o in nearby(9, state='only'))]; x = 0"
    chart = chart_with(on={"go": {"do": "n = 7; x = 5"}, "end": {"do": "stop()"}, "look": {"do": look}})
    world, actors = world_with(Grid(9, 1, capacity=1), chart, 0, 1, 2)
    for actor, event in zip(actors, ["go", "end", "look"], strict=True):
        actor.send_nowait(event)
    kernel_of(world).post.deliver(3, 1)
    twin = restored(world, chart)
    assert twin.digest() == world.digest()
    for one in (world, twin):
        one.settle()
        assert (one["it-2"].data.log, one["it-2"].data.x) == ([2, 1], 2)
        assert [other.x for other in one.space.nearby(0, 0, 9)] == [5, 2]
    assert twin.digest() == world.digest()


def test_moves_are_wrapped_or_held():
    for space, expected in ((Plane(10, 10, True), 3), (Plane(10, 10), 10), (Grid(10, 10), 9), (Plane(), 13)):
        world, (actor,) = world_with(space, chart_with(update="x += 5"), 8)
        world.step()
        assert actor.data.x == expected


def test_the_earlier_turn_gets_the_last_place_and_a_left_one_is_free_later():
    chart = chart_with(update="x += 1", on={"blocked": {"do": "log.append(event.x)"}})
    world, (front, back) = world_with(Grid(4, 1, capacity=1), chart, 1, 0)
    world.step()
    assert (front.data.x, back.data.x, back.data.log) == (2, 0, [1])
    world.step()
    assert (front.data.x, back.data.x) == (3, 1)


def test_endless_refused_moves_are_a_livelock():
    world, _ = world_with(Grid(2, 1, capacity=1), chart_with(update="x = 0", on={"blocked": {"do": "x = 0"}}), 0, 1)
    with pytest.raises(Livelock, match="it-1"):
        world.step()


def test_move_to_free_fills_a_grid_and_then_says_so():
    chart = chart_with(enter="move_to_free()", update="got = move_to_free()")
    world, actors = world_with(Grid(3, 3, capacity=1), chart, *[0] * 9)
    world.step()
    assert len({(actor.data.x, actor.data.y) for actor in actors}) == 9
    assert {actor.data.got for actor in actors} == {False}
    with pytest.raises(UsageError, match="'it-9' cannot be placed: the grid is full"):
        world.spawn(chart)


@pytest.mark.parametrize("start", [0, 2])
def test_a_step_reaches_each_cell_around_and_not_its_own(start):
    chart = chart_with(update=f"x = y = {start}; move_to_free(1); log.append((x, y))")
    world, (actor,) = world_with(Grid(5, 5, True), chart, 0)
    world.step(100)
    around = {((start + i) % 5, (start + j) % 5) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j}
    assert set(actor.data.log) == around


def test_generators():
    words = "count(o.n for o in nearby(9)), sum(o.dx for o in nearby(9)), mean(o.distance for o in nearby(9)), "
    words += "min(o.x for o in nearby(9)), max((o.x for o in nearby(0)), default=-1), "
    words += "any(o.is_in('only') for o in nearby(9)), all(o.data.x > 1 for o in nearby(9))"
    world, (actor, *_) = world_with(Plane(), chart_with(data={"count": 1}, update=f"log = [{words}]"), 2, 0, 6)
    world.step()
    assert actor.data.log == [0, 2, 3, 0, -1, True, False]


def test_expressions_store_and_send_references():
    update = "got = nearest(); log = nearby(9); send(nearest(), 'hi', who=nearest()); send_nearby(0.5, 'hi', who=1)"
    world, (one, two) = world_with(
        Plane(), chart_with(data={"who": None}, update=update, on={"hi": {"do": "who = event.who"}}), 0, 1
    )
    world.step()
    assert one.data.got is two and one.data.log[0] is two and one.data.who is one


@dataclass
class Person:
    x: float = 0.0
    y: float = 0.0
    bag: list = field(default_factory=list)
    secret: int = 0
    friends: object = None


def test_callbacks_store_references_and_cannot_write_through():
    chart = Chart("person", data=Person)
    chart.on("hi", do=lambda me, event: me.data.bag.append(event.crowd[0]))

    @chart.state("only").on_update
    def look(me):
        (other,) = crowd = me.nearby(5)
        other.bag.append(1)
        assert other.bag == [] and other == me.neighbour(other.ref)
        for target in (other, other.data):
            with pytest.raises(DataError, match="read-only"):
                target.x = 3
        with pytest.raises(AttributeError, match=r"shows=\['secret'\]"):
            other.secret  # noqa: B018
        me.data.friends = {"all": crowd}
        me.send(other, "hi", crowd=crowd)

    world, (one, two) = world_with(Plane(shows=["bag"]), chart, 0, 1)
    world.step()
    assert one.data.friends["all"][0] is two and one.data.bag[0] is one


@pytest.mark.parametrize("way", ["send", "send_after", "publish", "ask"])
def test_a_coroutine_sends_a_neighbour_as_its_reference(way):
    async def report(me):
        arguments = {"send_after": (1, "chief"), "publish": ()}.get(way, ("chief",))
        sent = getattr(me, way)(*arguments, "found", who=[me.nearest()])
        if way == "ask":
            await sent

    scout, chief = Chart("scout", data=Person), Chart("chief", data=Person)
    scout.state("looking").task(report)
    chief.state("waiting").subscribe("found").on("found", do=lambda me, event: me.data.bag.extend(event.who))

    async def main():
        async with World(1, headless=True, space=Plane()) as world:
            ref = world.spawn(chief, "chief")
            world.spawn(scout)
            await world.run(3)
            assert len(ref.data.bag) == 1 and ref.data.bag[0] is ref

    asyncio.run(main())


def test_a_task_moves_its_actor():
    chart = Chart("person", data=Person)

    async def walk(me):
        await me.sleep(1)
        me.data.x = 12
        await me.sleep(100)

    chart.state("only").task(walk)

    async def main():
        async with World(1, headless=True, space=Plane(10, 10, True)) as world:
            actor = world.spawn(chart)
            await world.run(2)
            assert world.space.nearby(2, 0, 0) == [actor]

    asyncio.run(main())


def test_layers_are_saved_and_hashed():
    chart = chart_with(update="x += 1; cell.grass -= 1; cell.wet = true; got = cell.kind")
    layers = {"grass": 3, "wet": False, "kind": [["a"], ["b"]], "depth": math.inf}
    world, (actor,) = world_with(Grid(2, 1, capacity=1, layers=layers), chart, 0)
    world.step()
    twin = restored(world, chart)
    assert [layer.table() for layer in twin.space.layers.values()] == [
        *([[2], [3]], [[True], [False]], [["a"], ["b"]], [[math.inf]] * 2)
    ]
    assert actor.data.got == "a" and twin.digest() == world.digest()
    twin.space.layers["grass"][1, 0] = 9
    assert twin.digest() != world.digest()
    with pytest.raises(DataError, match="start it with a float"):
        twin.space.layers["grass"][1, 0] = 0.5
    with pytest.raises(DataError, match="no cell"):
        twin.space.layers["grass"][2, 0]


def test_a_clone_is_last_of_its_chart_and_outlives_its_maker():
    sheep = chart_with(
        "sheep", update="me.shared.turns.append(me.ref.name); log.append(n)\nif n < 2: clone(n=n + 1); stop()"
    )
    wolf = chart_with("wolf", update="me.shared.turns.append('wolf')")
    world = World(headless=True, shared=None)
    world.shared.turns = []
    first = world.spawn(sheep)
    world.spawn(wolf)
    world.step()
    world = restored(world, sheep, wolf)
    world.step(2)
    assert world.shared.turns == ["sheep-0", "wolf", "sheep-1", "wolf", "sheep-2", "wolf"]
    assert [(actor.name, actor.data.log) for actor in world.actors] == [("sheep-2", [0, 1, 2]), ("wolf-0", [])]
    assert first.data.log == [0]


def test_a_clone_on_a_full_cell_is_not_made():
    chart = chart_with(on={"go": {"do": "got = clone(); clone(x=1)"}, "blocked": {"do": "n += 1"}})
    world, (actor,) = world_with(Grid(2, 1, capacity=1), chart, 0)
    actor.send_nowait("go")
    world.settle()
    assert (actor.data.got, actor.data.n, len(world.actors)) == (None, 1, 2)


@pytest.mark.parametrize("state", [{"update": "clone()"}, {"enter": "clone(); clone()"}])
def test_runaway_clones_stop_the_world(state, monkeypatch):
    monkeypatch.setattr(limits, "CLONES", 100)
    world = World(headless=True)
    with pytest.raises(UsageError, match=r"'it-\d+' cannot be cloned"):
        world.spawn(chart_with(**state), on_error="resume")
        world.step(20)
    assert len(world.actors) <= 101


def test_a_dense_crowd_meets_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "NEIGHBOURS", 5)
    monkeypatch.setattr(limits, "SENSED", 20)
    for state, count, cause in (({"update": "n = len(nearby(1))"}, 7, "more than 5"), ({"sense": 1}, 6, "in sight")):
        with pytest.raises(DataError, match=rf"'it-\d'.*{cause}"):
            world_with(Plane(), chart_with(**state), *[0] * count)[0].step()


def test_sense_tells_of_those_who_come_go_and_end():
    rules = {name: {"do": f"log.append(['{name}', event.other.name])"} for name in ("seen", "lost")}
    guard = chart_with(
        "guard", sense={"radius": 2, "chart": "it"}, on={**rules, "again": {"to": "only", "reenter": True}}
    )
    world, (near, far) = world_with(Plane(), other := chart_with(), 1, 9)
    world.spawn(guard, "guard")
    world.step(2)
    near.stop()
    far.set(x=2)
    world = restored(world, guard, other)
    world.step(2)
    world["guard"].send_nowait("again")
    world.step(2)
    assert world["guard"].data.log == [["seen", "it-0"], ["lost", "it-0"], ["seen", "it-1"], ["seen", "it-1"]]


def test_seeing_a_crowd_is_no_livelock():
    world, _ = world_with(Plane(), chart_with(), *[0] * 1100)
    guard = world.spawn(chart_with("guard", sense=1, on={"seen": {"do": "n += 1"}}))
    world.step()
    assert guard.data.n == 1100


@pytest.mark.parametrize(
    ("space", "update", "cause"),
    [
        (Plane(), "x = inf - inf", "x is NaN"),
        (Grid(3, 3), "x = 0.5", "whole number"),
        (Network([(0, 1)]), "node = 7", "no node 7"),
        (Plane(), "log = nearby(n - 1)", "a radius must be"),
        (None, "got = nearest()", "needs a space"),
        (Plane(), "move_to_free()", "needs a grid"),
    ],
)
def test_errors_name_the_actor_and_the_cause(space, update, cause):
    world, _ = world_with(space, chart_with(data={"node": 0}, update=update), 0)
    with pytest.raises((DataError, UsageError), match=f"'it-0'.*{cause}"):
        world.step()


def test_a_missing_field_names_the_neighbour():
    world, _ = world_with(Plane(), chart_with(update="n = sum(o.lgo for o in nearby(1))"), 0, 0)
    with pytest.raises(AttributeError, match=r"'it-1' has no field 'lgo'.*did you mean 'log'"):
        world.step()


@pytest.mark.parametrize(
    "state", [{"update": "n = count(o for o in nearby(1))"}, {"update": "cell.a = 1"}, {"sense": 1}]
)
def test_a_machine_asks_for_a_world(state):
    with pytest.raises(UsageError, match="needs a world"):
        Machine(chart_with(**state)).tick(1)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"update": "n = sum(o for o in log)"}, "cannot loop"),
        ({"update": "n = sum(count(p for p in nearby(1)) for o in nearby(1))"}, "inside another"),
        ({"update": "n = sum(x for x in nearby(1))"}, "is taken"),
        ({"update": "log = nearby(-1)"}, "from 0 up"),
        ({"update": "nearest().n = 1"}, "cannot be changed"),
        ({"update": "n = count(o.log.append(1) for o in nearby(1))"}, "cannot be changed"),
        ({"update": "clone(m=1)"}, "no data field 'm'"),
        ({"sense": -1}, "from 0 up"),
        ({"sense": {"radius": 1, "chrat": "a"}}, "did you mean 'chart'"),
    ],
)
def test_faulty_charts_are_refused(state, cause):
    with pytest.raises(ChartError, match=cause):
        Machine(chart_with(**state))


def test_sight_follows_a_renamed_state():
    def guard(name):
        states = {name: {"sense": 1, "on": {"seen": {"do": "n += 1"}}}}
        return Chart.from_dict({"chart": "it", "data": {"x": 0, "y": 0, "n": 0}, "states": states})

    world, (actor, _) = world_with(Plane(), guard("old"), 0, 0)
    world.step()
    world.reload(guard("new"), rename_states={"old": "new"})
    world.step()
    twin = World.restore(world.snapshot(), [guard("newer")], headless=True, rename_states={"new": "newer"})
    twin.step()
    assert actor.data.n == twin["it-0"].data.n == 1


def test_moving_sense_to_another_state_warns_of_what_is_forgotten():
    def guard(outer, inner):
        return Chart.from_dict({"chart": "it", "data": {"x": 0, "y": 0}, **outer, "states": {"looking": inner}})

    world, _ = world_with(Plane(), guard({}, {"sense": 1}), 0, 0, 9)
    world.step()
    moved, loss = guard({"sense": 1}, {}), r"'looking' no longer has `sense`.*\(2 actors\)"
    with pytest.warns(FsmWarning, match=loss):
        World.restore(world.snapshot(), [moved], headless=True)
    with pytest.warns(FsmWarning, match=loss):
        world.reload(moved)


def test_a_networkx_graph_is_a_network():
    graph = pytest.importorskip("networkx").grid_2d_graph(3, 3)
    chart, world = (
        chart_with(data={"node": None}, update="n = nearest().distance"),
        World(headless=True, space=Network(graph)),
    )
    for node in ((0, 0), (2, 2)):
        world.spawn(chart, data={"node": node})
    world = restored(world, chart)
    world.step()
    assert world["it-0"].data.n == 4


def test_a_recording_replays_writes_to_layers(tmp_path):
    world, (actor,) = world_with(Grid(2, 1, layers={"food": 0}), chart := chart_with(update="n += cell.food"), 0)
    with record(world, tmp_path / "run.db"):
        world.step()
        world.space.layers["food"][0, 0] = 5
        world.step(2)
    with Replay(tmp_path / "run.db", [chart]) as replay:
        assert replay.seek(3)["it-0"].data.n == actor.data.n == 10


@pytest.mark.slow
def test_the_commands_know_the_words_of_space(tmp_path):
    path = tmp_path / "goat.yaml"
    path.write_text("data: {x: 0, y: 0, n: 0}\nstates: {a: {sense: 3, update: 'cell.food += 2; n = cell.food'}}")

    def say(command, text=""):
        arguments = [sys.executable, "-m", "fsm_actors", command, path]
        return subprocess.run(arguments, input=text, capture_output=True, text=True).stdout

    assert "sense 3" in say("draw") and "no rule takes 'seen'" in say("check") and "n=4" in say("play", "tick 2")


def test_a_shard_refuses_a_space_by_name():
    with pytest.raises(FsmError, match=r"have the space Plane\("):
        ShardWorld(None, None, space=Plane())
