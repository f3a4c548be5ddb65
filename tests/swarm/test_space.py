"""Swarms in a world's space."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fsm_actors import (
    Chart,
    ChartError,
    DataError,
    FsmWarning,
    Grid,
    Livelock,
    Network,
    Plane,
    UsageError,
    World,
    limits,
    load,
)
from fsm_actors.api.world import kernel_of
from fsm_actors.swarm import Swarm, rows
from fsm_actors.swarm.space import search
from tests.swarm.space_charts import compare

EXAMPLES = Path(__file__).parents[2] / "examples"


def chart(update=None, name="thing", data=None, **state):
    state |= {"update": update} if update else {}
    return Chart.from_dict({"chart": name, "data": {"x": 0, "y": 0, "n": 0, **(data or {})}, "states": {"on": state}})


def attached(space, chart, **data):
    world = World(1, headless=True, space=space)
    swarm = Swarm(chart, max(map(len, data.values())), data, seed=0)
    swarm.attach(world, "herd")
    return world, swarm


def places(swarm):
    return list(zip(swarm.data.x.tolist(), swarm.data.y.tolist(), strict=True))


def told(error):
    return " ".join([str(error.value), *getattr(error.value, "__notes__", ())])


# Beside actors


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 6, 12])
def test_random_charts_end_the_same_as_swarms_and_as_actors(first, monkeypatch):
    if first == 12:
        monkeypatch.setattr(rows, "BLOCK", 5)
        monkeypatch.setattr(search, "FEW", 40)
    counts = sum((compare(seed, ticks=6) for seed in range(first, first + 6)), Counter())
    floors = {"Plane": 30, "Grid": 50, "Network": 10, "layers": 3, "mixed": 1, "sight": 2}
    assert all(counts[what] >= floor for what, floor in floors.items()), counts


def test_the_flock_flies_as_its_birds_do_as_actors():
    bird, draw = load(EXAMPLES / "flocking" / "bird.yaml"), np.random.default_rng(0).uniform
    data = {"x": draw(0, 60, 60), "y": draw(0, 60, 60), "vx": draw(-1, 1, 60), "vy": draw(-1, 1, 60)}
    world, swarm = attached(Plane(60, 60, wrap=True), bird, **data)
    other = World(1, headless=True, space=Plane(60, 60, wrap=True))
    birds = [other.spawn(bird, data={name: values.item(i) for name, values in data.items()}) for i in range(60)]
    world.step(15)
    other.step(15)
    np.testing.assert_allclose(places(swarm), [(one.data.x, one.data.y) for one in birds], atol=1e-9)


def test_a_loop_draws_for_each_neighbour_in_spawn_order():
    loop = chart("n = sum(random.randrange(10) * o.weight for o in nearby(1))", data={"weight": 0})
    world, swarm = attached(Grid(3, 1), loop, x=[1, 2, 0, 1], weight=[0, 1, 10, 100])
    plain = Swarm(chart("n = random.randrange(10) + 10 * random.randrange(10) + 100 * random.randrange(10)"), 1, seed=0)
    world.step()
    plain.tick(1)
    assert swarm.data.n[0] == plain.data.n[0] > 10


def test_python_and_the_outside_see_entities_in_spawn_order():
    world = World(1, headless=True, space=Plane(10, 10, wrap=True, shows=["n"]))
    world.spawn(chart(), "first", {"n": 1})
    swarm = Swarm(chart(), 3, {"x": [9, 5, 1], "n": [2, 3, 4]})
    swarm.attach(world, "herd")
    world.spawn(chart(), "last", {"n": 5})
    assert [(one.n, one.dx) for one in world.space.nearby(0, 0, 1)] == [(1, 0), (2, -1), (4, 1), (5, 0)]
    swarm[1].set(x=10)
    swarm.data.x[2] = 4
    assert [one.n for one in world.space.nearby(0, 0, 1)] == [1, 2, 3, 5]
    with pytest.raises(AttributeError, match="has no field 'm'"):
        _ = world.space.nearby(0, 0, 1)[1].m
    world["herd"].stop()
    world.step()
    assert [one.n for one in world.space.nearby(0, 0, 1)] == [1, 5]


def test_a_swarm_sees_nodes_of_text():
    doc = {"chart": "rider", "data": {"node": "a", "n": 0}, "fields": {"node": ["a", "b", "c"]}}
    rider = Chart.from_dict({**doc, "states": {"on": {"update": "n = count(o.node != node for o in nearby(1))"}}})
    world, swarm = attached(Network([("a", "b"), ("b", "c")]), rider, node=["a", "b", "b", "c"])
    world.step()
    assert swarm.data.n.tolist() == [2, 2, 2, 2]


def test_sums_of_one_turn_share_one_search(monkeypatch):
    searches, real = [], search.search
    monkeypatch.setattr(search, "search", lambda *given: searches.append(1) or real(*given))
    steps = ["n = count(o for o in nearby(2))", "n += sum(o.n for o in nearby(2))", "x += 1", "n += len(nearby(2))"]
    monkeypatch.setitem(Swarm.__init__.__kwdefaults__, "compiled", False)  # a kernel has a search of its own
    attached(Grid(9, 9), chart(steps), x=range(5))[0].step()
    assert len(searches) == 2


# Capacity


def test_the_earlier_turn_gets_the_last_place_even_at_its_second_try():
    mover = chart(on={"go": {"do": "x = n"}, "blocked": {"when": "event.x == 9", "do": "x = 5"}})
    world, swarm = attached(Grid(10, 1, capacity=1), mover, x=[0, 1, 9], n=[9, 5, 9])
    world["herd"].send_nowait("go")
    world.step()
    assert swarm.data.x.tolist() == [5, 1, 9]


def as_actors_and_as_a_swarm(thing, capacity, ticks, **data):
    world, swarm = attached(Grid(12, 1, wrap=True, capacity=capacity), thing, **data)
    other = World(1, headless=True, space=Grid(12, 1, wrap=True, capacity=capacity))
    for values in zip(*data.values(), strict=True):
        other.spawn(thing, data=dict(zip(data, values, strict=True)))
    world.step(ticks)
    other.step(ticks)
    found = zip(swarm.data.x[~swarm.finished].tolist(), swarm.data.n[~swarm.finished].tolist(), strict=True)
    return [(one.data.x, one.data.n) for one in other.actors], list(found)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("blocked", ["n += 1 + event.x", "n += 1\nif n % 3 == 0: x += 2"])
@pytest.mark.parametrize(
    "update",
    [
        "if n % 2: x += 1\nelse: clone(x=x - 1, n=n + 1)",
        "if n % 2: clone(x=x + 1, n=0)\nelse: x -= 1",
        "if n % 2: clone(x=x + 1)\nelse: clone(x=x - 1); clone(x=x + 2)",
        "if n % 2: x += 1\nelse: clone(x=x - 1, n=1); stop()",
    ],
)
def test_moves_and_clones_get_their_places_in_turn_order_as_among_actors(update, blocked):
    thing, rng = chart(update, on={"blocked": {"do": blocked}}), np.random.default_rng(0)
    for capacity in [1, 2] * 6:
        x, n = rng.permutation(12 * capacity)[: 5 * capacity] % 12, rng.integers(0, 6, 5 * capacity)
        expected, found = as_actors_and_as_a_swarm(thing, capacity, 2, x=x.tolist(), n=n.tolist())
        assert found == expected


@pytest.mark.filterwarnings("error")
def test_a_place_that_is_granted_out_of_turn_is_warned_of():
    thing = chart("if x == 2: x = 1", sense=2, on={"seen": {"do": "if x == 0: x = 1"}})
    assert as_actors_and_as_a_swarm(thing, 1, 1, x=[2, 0], n=[0, 0]) == ([(1, 0), (0, 0)],) * 2
    with pytest.warns(FsmWarning, match=r"entity 0 of the swarm 'herd' was blocked from the cell \(1, 0\)"):
        expected, found = as_actors_and_as_a_swarm(thing, 1, 1, x=[0, 2], n=[0, 0])
    assert found != expected


def test_a_clone_that_is_blocked_after_the_move_of_its_maker_is_warned_of():
    thing = chart("if x < 9: clone(x=x + 1); x += 2", on={"blocked": {"do": "n += 1\nif n == 1: clone(x=x + 3)"}})
    with pytest.warns(FsmWarning, match="entity 1 .* gets `blocked` for its move before that for its clone"):
        expected, found = as_actors_and_as_a_swarm(thing, 1, 1, x=[5, 7, 9], n=[0, 0, 0])
    assert found != expected


def test_an_error_names_no_place_in_the_host_of_the_swarm():
    world, _ = attached(Grid(2, 1), chart("n = 1 // x"), x=[0])
    with pytest.raises(ZeroDivisionError) as error:
        world.step()
    assert "`n = 1 // x`" in told(error)
    assert "hosting.py" not in told(error)


def test_endless_tries_are_a_livelock():
    world, _ = attached(Grid(2, 1, capacity=1), chart("x = 1", on={"blocked": {"do": "x = 1"}}), x=[0, 1])
    with pytest.raises(Livelock, match="entity 0 of the swarm 'herd': it tries one refused move"):
        world.step()


@pytest.mark.slow
@pytest.mark.parametrize("capacity", [None, 1, 2])
@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("radius", [1, 2, "inf"])
def test_move_to_free_takes_each_other_cell_with_room_as_often(capacity, wrap, radius):
    grid, mover = Grid(6, 5, wrap, capacity), chart(on={"go": {"do": f"n = move_to_free({radius})"}})
    full = [(1, 0), (1, 1)] * (capacity or 1)
    world, swarm = attached(grid, mover, x=[0, *(x for x, _ in full)], y=[0, *(y for _, y in full)])
    cells = {(x, y) for x in range(6) for y in range(5) if 0 < grid.offset((0, 0), (x, y))[2] <= float(radius)}
    cells -= set(full) if capacity else set()
    found = Counter()
    for _ in range(8 * len(cells)):
        world.step()
        swarm[0].send("go")
        found[places(swarm)[0]] += 1
        world.step()
        swarm[0].set(x=0, y=0)
    assert set(found) == cells and max(found.values()) < 24


@pytest.mark.parametrize(("capacity", "radius"), [(1, "inf"), (1, 8), (2, "inf"), (2, 8)])
def test_movers_share_out_the_last_free_places_and_none_is_blocked(capacity, radius):
    cells = np.arange(81 * capacity - 7) % 81
    mover = chart(f"n = move_to_free({radius})", on={"blocked": {"do": "n = -100"}})
    world, swarm = attached(Grid(9, 9, capacity=capacity), mover, x=cells // 9, y=cells % 9)
    for _ in range(3):
        before = places(swarm)
        world.step()
        assert swarm.data.n.tolist() == [old != new for old, new in zip(before, places(swarm), strict=True)]
        assert swarm.data.n.sum() == 7 and max(Counter(places(swarm)).values()) == capacity


def test_move_to_free_in_a_grid_of_one_cell_or_of_very_many():
    world, swarm = attached(Grid(1, 1), chart("n = move_to_free()"), n=[5])
    world.step()
    assert (swarm.data.n[0], places(swarm)) == (0, [(0, 0)])
    world, swarm = attached(Grid(10**15, 10**15), chart("n = move_to_free()"), n=[0] * 50)
    world.step()
    assert swarm.data.n.all() and min(swarm.data.x.max(), swarm.data.y.max()) > 5 * 10**14


def test_segregation_goes_on_from_a_snapshot():
    tenant, cells = load(EXAMPLES / "segregation" / "tenant.yaml"), np.random.default_rng(0).permutation(400)[:320]
    world, swarm = attached(Grid(20, 20, capacity=1), tenant, x=cells // 20, y=cells % 20, group=np.arange(320) % 2)
    world.step(2)
    again, before = World.restore(json.loads(json.dumps(world.snapshot())), [tenant], headless=True), places(swarm)
    world.step(5)
    again.step(5)
    assert again.digest() == world.digest() and len(set(places(swarm))) == 320 and places(swarm) != before


@pytest.mark.parametrize("event", ["go", "other"])
def test_a_snapshot_from_the_middle_of_a_round_keeps_what_the_others_see(event):
    doc = {"chart": "mover", "data": {"x": 0, "y": 0, "n": 0, "foe": None}, "fields": {"foe": "ref"}}
    mover = Chart.from_dict({**doc, "states": {"on": {"on": {"go": {"do": "x += 2; n += 1; foe = nearest()"}}}}})
    look = "n = sum(o.x + 10 * o.n + 100 * (o.foe == me.ref) for o in nearby(9, 'mover')); x = 2"
    watcher = chart(name="watcher", on={"look": {"do": look}})
    world = World(1, headless=True, space=Grid(9, 1, capacity=1))
    world.spawn(watcher, "watcher", {"x": 3})
    swarm = Swarm(mover, 1)
    swarm.attach(world, "herd")
    world.step()
    swarm.send("go")
    world.spawn(chart(name="idler"), "idler", {"x": 8})
    world["herd" if event == "go" else "idler"].send_nowait(event)
    world["watcher"].send_nowait("look")
    kernel_of(world).post.deliver(1, 5)
    saved = json.loads(json.dumps(world.snapshot()))
    again = World.restore(saved, [mover, watcher, chart(name="idler")], headless=True)
    assert json.loads(json.dumps(again.snapshot())) == saved
    for one in (world, again):
        one.step()
        assert (one["watcher"].data.n, one["watcher"].data.x) == (112, 3)


# Layers


def test_entities_of_one_cell_take_turns_at_a_layer():
    grazer = chart(["x = 1", "n = min(cell.grass, 2)", "cell.grass -= n"])
    world, swarm = attached(Grid(3, 1, layers={"grass": 5}), grazer, x=[2, 0, 1, 0])
    world.step()
    assert (swarm.data.n.tolist(), world.space.layers["grass"].table()) == ([2, 2, 1, 0], [[5], [0], [5]])


def test_entities_that_reach_a_layer_out_of_turn_are_warned_of():
    states = {
        "early": {"after": {1: "eating"}},
        "late": {"poll": "eating"},
        "eating": {"enter": "cell.grass -= 1"},
    }
    world = World(1, headless=True, space=Grid(1, 1, layers={"grass": 5}))
    grazer = Chart.from_dict({"chart": "grazer", "data": {"x": 0, "y": 0}, "states": states})
    Swarm(grazer, 2, state=np.array(["late", "early"])).attach(world, "herd")
    with pytest.warns(FsmWarning, match="came to this code by different ways"):
        world.step()


def test_a_rule_that_takes_turns_at_one_layer_may_enter_a_state_that_uses_another():
    rule = {"when": "cell.grass > 0", "do": "cell.grass -= 1; x = 0", "to": "home"}
    states = {"out": {"poll": rule}, "home": {"enter": "cell.store += 1"}}
    ant = Chart.from_dict({"chart": "ant", "data": {"x": 0, "y": 0}, "states": states})
    world, swarm = attached(Grid(3, 1, layers={"grass": 1, "store": 0}), ant, x=[1, 2, 2])
    world.step()
    assert (world.space.layers["store"][0, 0], swarm.data.x.tolist()) == (2, [0, 0, 2])


# Mail, sight, births and deaths


def test_wolves_and_sheep_go_on_from_a_snapshot():
    charts, draw = (
        [load(EXAMPLES / "wolves_and_sheep" / f"{kind}.yaml") for kind in ("sheep", "wolf")],
        np.random.default_rng(0),
    )
    world = World(1, headless=True, space=Grid(20, 20, layers={"grown": 0.0}))
    for stage, (kind, size) in enumerate(zip(charts, (60, 20), strict=True)):
        data = {name: draw.integers(20, size=size) for name in "xy"}
        Swarm(kind, size, data, seed=stage, keep_finished=False).attach(world, kind.name, stage=stage)
    world.step(5)
    again = World.restore(json.loads(json.dumps(world.snapshot())), charts, headless=True)
    for one in (world, again):
        one.step(10)
    sheep, wolves = (world[kind.name].data.swarm for kind in charts)
    assert again.digest() == world.digest() and sheep.ids[0] > 0 and sheep.ids[-1] > 200 and wolves.ids[-1] > 50
    assert len(world.space.nearby(0, 0, 99)) == len(sheep) + len(wolves)


def test_rows_that_come_and_go_take_and_leave_their_places():
    cell = chart(on={"split": {"do": "clone(x=x + 1)"}, "blocked": {"do": "n += 1"}})
    world, swarm = attached(Grid(4, 1, capacity=1), cell, x=[0, 2])
    for _ in range(2):
        world["herd"].send_nowait("split")
        world.step()
    assert (swarm.data.x.tolist(), swarm.data.n.tolist()) == ([0, 2, 1, 3], [1, 1, 1, 1])
    swarm[1].remove()
    assert [one.ref.name for one in world.space.nearby(0, 0, 9)] == ["herd[0]", "herd[2]", "herd[3]"]
    swarm.add(1, {"x": 2})
    assert [one.ref.id for one in world.space.nearby(2, 0, 0)] == [4]
    with pytest.raises(DataError, match=r"the cell \(2, 0\) is full"):
        swarm.add(1, {"x": 2})


def test_sight_follows_actors_and_entities_and_survives_a_snapshot():
    guard = chart(sense=1, on={"seen": {"do": "n = n * 10 + neighbour(event.other).x"}, "lost": {"do": "n = -n"}})
    world, swarm = attached(Grid(9, 1), guard, x=[2, 3, 7])
    stray = chart(name="stray")
    world.spawn(stray, "stray", {"x": 1})
    world.step(2)
    assert swarm.data.n.tolist() == [31, 2, 0]
    saved = json.loads(json.dumps(world.snapshot()))
    for one in (world, World.restore(saved, [guard, stray], headless=True)):
        one["stray"].set(x=8)
        one["herd"].data.swarm[1].remove()
        one.step(2)
        assert one["herd"].data.swarm.data.n.tolist() == [31, 8]


def test_too_much_in_sight_and_too_much_mail_meet_their_limits(monkeypatch):
    monkeypatch.setattr(limits, "SENSED", 100)
    with pytest.raises(DataError, match="more than 100 others in sight"):
        attached(Plane(), chart(sense=1), n=range(11))[0].step()
    world = World(1, headless=True, space=Plane(), max_mail=1000)
    Swarm(chart("send_nearby(1, 'hello')"), 300).attach(world, "herd")
    with pytest.raises(Exception, match="max_mail"):
        world.step()


# Refusals and errors


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"enter": "move_to_free()"}, "starts before it is attached, so it cannot use `move_to_free`"),
        ({"after": {"1 + len(nearby(1))": {"do": "n = 1"}}}, "starts before it is attached"),
        ({"update": "cell.grass += 1", "on": {"look": {"do": "n = cell.grass"}}}, "only one hook or rule use a layer"),
        ({"update": "n = nearby(1)[0].n"}, "keeps no list of neighbours"),
        ({"update": "n = mean(o.n for o in nearby(1))"}, "cannot hold a float"),
    ],
)
def test_what_a_swarm_cannot_do_is_refused_as_it_is_made(state, cause):
    with pytest.raises(ChartError, match=cause):
        Swarm(chart(**state), 3)


def test_sense_is_named_as_the_chart_names_it():
    with pytest.raises(ChartError, match="in the `sense` of 'on': an exact swarm cannot use `sense`"):
        Swarm(chart(sense=2), 3, timing="exact")
    (line,) = Swarm(chart(sense=2), 3, compiled=True).uncompiled()
    assert "in the `sense` of 'on'" in line


def test_an_exact_swarm_refuses_space():
    with pytest.raises(ChartError, match="an exact swarm cannot use `nearby`"):
        Swarm(chart("n = len(nearby(1))"), 3, timing="exact")
    with pytest.raises(UsageError, match="'herd' has exact timing"):
        Swarm(chart(), 3, timing="exact").attach(World(headless=True, timing="exact", space=Plane()), "herd")


@pytest.mark.parametrize(
    ("space", "update", "kind", "cause"),
    [
        (None, "n = len(nearby(1))", UsageError, "'herd' uses `nearby`, which needs a space"),
        (Plane(), "move_to_free()", UsageError, "'herd' uses `move_to_free`, which needs a grid"),
        (Network([(0, 1)]), "n = len(nearby(1))", UsageError, "give its chart the data node"),
        (Plane(2.5, 2.5), None, UsageError, "make its field 'x' a float"),
        (Grid(2, 2, layers={"grass": 1}), "n = cell.gras", UsageError, "no layer 'gras'.*grass"),
        (Grid(2, 2, layers={"a": 1}), "n = cell.a; x += 1; cell.a = 0", ChartError, "cannot move between two uses"),
        (Grid(2, 2, capacity=2), None, DataError, r"entity 2 of the swarm 'herd': the cell \(0, 0\) is full"),
    ],
)
def test_what_does_not_fit_the_space_is_refused_as_it_is_attached(space, update, kind, cause):
    world = World(headless=True, space=space)
    with pytest.raises(kind, match=cause):
        Swarm(chart(update), 3, seed=0).attach(world, "herd")
    assert not world.actors


def test_a_swarm_that_is_in_no_world_says_so():
    with pytest.raises(DataError, match=r"`nearby` needs a space.*attach it"):
        Swarm(chart("n = len(nearby(1))"), 3).tick(1)


@pytest.mark.parametrize(
    ("space", "update", "cause"),
    [
        (Plane(), "x = inf - inf if n else x", "x is NaN"),
        (Plane(), "x = inf if n else x; n = len(nearby(1))", "x is inf"),
        (Grid(3, 3), "x += n / 2", "a position on a grid is a whole number"),
        (Network([(0, 1)]), "node += 7 * n", "the network has no node 7"),
        (Plane(), "n = len(nearby(-n))", "a radius must be a number from 0 up, not -1"),
        (Plane(), "x = min(o.x for o in nearby(1) if not n)", "`min` has no neighbours"),
        (Plane(), "x = sum(o.z for o in nearby(1) if n)", "has no field 'z'"),
        (Plane(), "x = nearest(9, 'ghost').x if n else x", "has no neighbour to read"),
    ],
)
def test_an_error_names_the_swarm_the_entity_and_the_cause(space, update, cause):
    world, _ = attached(space, chart(update, data={"x": 0.0, "node": 0}), n=[0, 0, 1, 0])
    with pytest.raises((DataError, AttributeError), match=cause) as error:
        world.step()
    assert "'herd'" in told(error) and "entity 2 of the swarm" in told(error)


def test_a_write_to_a_column_that_is_no_position_is_undone():
    world, swarm = attached(Plane(), chart(data={"x": 0.0}), x=[1.0, 2.0])
    swarm.data.x[1] = np.nan
    with pytest.warns(FsmWarning, match="entity 1 of the swarm 'herd': x is NaN"):
        assert len(world.space.nearby(2, 0, 0)) == 1


def test_a_dense_crowd_meets_the_limit_at_its_first_entity():
    size = limits.NEIGHBOURS + 2
    world, _ = attached(Plane(), chart("n = len(nearby(1))"), n=range(size))
    with pytest.raises(DataError, match="entity 0 of the swarm 'herd': it has more than 100,000 neighbours"):
        world.step()


def test_a_sum_that_leaves_64_bits_is_an_error():
    world, _ = attached(Plane(), chart("n = sum(o.n for o in nearby(1))"), n=[2**62] * 3)
    with pytest.raises(OverflowError, match="64 bits"):
        world.step()
