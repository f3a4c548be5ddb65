"""What the map is told of a space, its layers and links, the members of swarms, and an actor's sight."""

import json
from collections import Counter
from math import inf, nan

import numpy as np
import pytest

from fsm_actors import Chart, Grid, Network, Plane, World, limits
from fsm_actors.store import record
from fsm_actors.swarm import Swarm
from tests.inspector.worlds import HOSTILE, column, guards, inspected, replayed, walker, watched

pytestmark = pytest.mark.asyncio


async def map_of(shown, **values):
    async with inspected(shown) as ask:
        answer = await ask("survey", **values)
    json.dumps(answer, allow_nan=False)  # as a browser reads it
    return answer["map"]


def points(found):
    return list(zip(column(found["xs"], "d"), column(found["ys"], "d"), strict=True))


def classes(found, which="colour"):
    return [found[which]["legend"][number][0] for number in column(found[which]["column"], "B")]


async def test_a_space_is_on_the_map_before_anyone_is_in_it():
    found = await map_of(World(headless=True, space=Plane(30, None)))
    assert found["space"] == {"kind": "plane", "width": 30, "height": None, "wrap": False} and points(found) == []
    assert (await map_of(guards()))["space"] is None


async def test_actors_are_where_the_space_has_them():
    world, free = World(headless=True, space=Plane(10, 10, wrap=True)), Chart("free")
    for data in [{"x": 12, "y": 3}, {"x": None, "y": 1}, {}]:
        world.spawn(free, data=data)
    world["free-0"].data.x = nan  # the space has not noticed this yet
    assert points(await map_of(world)) == [(2, 3)]


async def test_a_layer_is_shaded_from_its_lowest_value_to_its_highest():
    layers = {
        "heat": [[-1.0, 0.0], [1.0, nan], [inf, 1.0]],
        "wall": [[True, False]] * 3,
        "land": [["sea", HOSTILE]] * 3,
        "full": 5,
        "wide": [[-1e308, 1e308]] * 3,
    }
    world = World(headless=True, space=Grid(3, 2, layers=layers))
    world.space.layers["wall"][2, 1] = True
    async with inspected(world) as ask:
        found = {name: (await ask("survey", layer=name))["map"]["space"]["layer"] for name in [*layers, "-", "gone"]}
    shades = {name: column(found[name]["shades"], "B") for name in layers}
    assert (found["heat"]["range"], shades["heat"]) == ([-1, 1], [0, 127, 254, 255, 255, 254])
    assert (found["wall"]["range"], shades["wall"]) == ([False, True], [254, 0, 254, 0, 254, 254])
    assert (found["land"]["classes"][0], shades["land"]) == ("sea", [0, 1] * 3)
    assert (found["full"]["range"], shades["full"]) == ([0, 5], [254] * 6)
    assert shades["wide"] == [0, 254] * 3
    assert found["-"] is None and found["gone"] == found["heat"]


@pytest.mark.parametrize("size", [(1000, 1000), (1, 1_000_000), (1_000_000, 1)])
async def test_a_large_layer_is_thinned_out_until_the_view_is_small(size):
    world = World(headless=True, space=Grid(*size, layers={"grass": 0}))
    x, y = size[0] // 3, size[1] // 3
    world.space.layers["grass"][x, y] = 7
    async with inspected(world) as ask:
        whole = (await ask("survey"))["map"]["space"]["layer"]
        close = (await ask("survey", left=x, top=y, right=x + 50, bottom=y + 50))["map"]["space"]["layer"]
        beyond = (await ask("survey", left=10**12, top=10**12, right=0, bottom=0))["map"]["space"]["layer"]
        assert "whole number" in (await ask("survey", left=-1))["refused"]
    assert limits.MAP_CELLS / 2 < len(column(whole["shades"], "B")) == whole["columns"] * whole["rows"]
    assert whole["columns"] * whole["rows"] <= limits.MAP_CELLS
    assert whole["columns"] * whole["step"] >= size[0] and whole["rows"] * whole["step"] >= size[1]
    assert (close["step"], close["range"], column(close["shades"], "B")[0]) == (1, [0, 7], 254)
    assert (beyond["columns"], beyond["rows"]) == (1, 1)


async def test_a_network_is_sent_apart_and_points_name_its_nodes():
    world = World(headless=True, space=Network([("a", "b"), ("b", 3), ("a", "a")], nodes=["lone"]))
    world.spawn(walker(node="b"))
    Swarm(walker(node=3), 2).attach(world, "pair")
    async with inspected(world) as ask, inspected(guards()) as other:
        found, network = (await ask("survey"))["map"], await ask("network")
        assert "not a network" in (await other("network"))["refused"]
    assert found["space"] == {"kind": "network", "key": network["key"]}
    assert (network["names"], column(network["ends"], "I")) == (["lone", "a", "b", "3"], [1, 2, 2, 3])
    assert points(found) == [(2, 0), (3, 0), (3, 0)] and network["places"] == ""


async def test_nodes_that_are_pairs_of_numbers_are_their_own_places():
    async with inspected(World(headless=True, space=Network([((0, 1), (2.5, 3))]))) as ask:
        assert column((await ask("network"))["places"], "d") == [0, 1, 2.5, 3]


async def test_of_a_large_network_the_first_nodes_are_shown(monkeypatch):
    monkeypatch.setattr(limits, "MAP_LINKS", 10)
    world = World(headless=True, space=Network([(one, other) for one in range(9) for other in range(one)][::-1]))
    for node in 8, 0:
        world.spawn(walker(node=node))
    Swarm(walker(node=0), 9, data={"node": np.arange(9)}).attach(world, "all")
    async with inspected(world) as ask:
        found, network = (await ask("survey"))["map"], await ask("network")
    assert (network["nodes"], network["of"], len(column(network["ends"], "I"))) == (5, 9, 20)
    assert [network["names"][int(x)] for x, _ in points(found)] == ["8", "4", "5", "6", "7", "8"]


@pytest.mark.parametrize("space", [None, Plane(), Grid(9, 9)])
async def test_members_are_classed_as_actors_are(space):
    world = World(headless=True, space=space)
    chart = Chart.from_dict(
        {
            "chart": "ant",
            "data": {"x": 0, "y": 0, "team": "red", "fed": False},
            "fields": {"team": ["red", "blue"]},
            "states": {"calm": {"on": {"go": "busy", "die": "dead"}}, "busy": {}, "dead": {"final": True}},
        }
    )
    swarm = Swarm(chart, 3, data={"x": [1, 2, 3], "team": ["red", "red", "blue"]})
    swarm[[1]].send("die"), swarm[[2]].send("go")
    swarm.attach(world, "ants")
    world.spawn(chart, data={"y": 4})
    Swarm(walker(hp=1), 2).attach(world, "nowhere")
    found = await map_of(world)
    assert (points(found), column(found["ids"], "I"), found["actors"]) == ([(0, 4), (1, 0), (3, 0)], [1, 0, 0], 1)
    assert (classes(found), classes(found, "shape")) == (["red", "red", "blue"], ["calm", "calm", "busy"])
    assert classes(await map_of(world, colour="field:fed")) == ["False"] * 3


async def test_states_of_one_name_are_told_apart():
    world = World(headless=True)
    for name in "ant", "bee":
        world.spawn(walker(name, x=0, y=0))
    assert classes(await map_of(world)) == ["calm (ant)", "calm (bee)"]


async def test_a_sample_does_not_fall_in_step_with_the_spawning(monkeypatch):
    monkeypatch.setattr(limits, "MAP_POINTS", 1000)
    world = guards(2000)  # red and blue by turns
    for _ in range(2000):
        world.spawn(world["guard-0"].chart).stop()
    world.settle()
    Swarm(walker(x=0, y=0), 1_000_000, data={"x": np.arange(1_000_000) % 4}).attach(world, "crowd")
    found = await map_of(world)
    actors = found["actors"]
    assert (found["stride"], found["swarm_stride"]) == (2, 1000)
    teams, files = Counter(classes(found)[:actors]), Counter(x for x, _ in points(found)[actors:])
    assert all(430 < teams[team] < 570 for team in ("red", "blue"))
    assert all(150 < files[x] < 350 for x in range(4))

    sample = column(found["ids"], "I")[:actors]
    world[f"guard-{sample[0]}"].stop()
    world.settle()
    left_out = min(set(range(2000)) - set(sample))
    later = await map_of(world, actor=left_out)
    assert column(later["ids"], "I")[: later["actors"]] == sample[1:]
    assert later["chosen"]["at"] == [left_out, 0]


async def test_sight_is_that_of_the_active_states():
    world = watched(Plane(20, 20, wrap=True), {"x": 1, "y": 1}, {"x": 19, "y": 1}, {"x": 9, "y": 9})
    Swarm(walker(x=2.0, y=1.0), 2, data={"x": [2, 12]}).attach(world, "ants")
    world.step()
    async with inspected(world) as ask:
        chosen = (await ask("survey", actor=0))["map"]["chosen"]
        assert chosen["senses"] == [{"caption": "sense 3", "radius": 3, "count": 2, "seen": [[19, 1], [2, 1]]}]
        assert (await ask("view", actor=0))["actor"]["sight"] == [["sense 3", 2, [["near", 1], ["ants[0]", "3.0"]]]]
        await ask("send", actor=0, event="climb")
        await ask.step(1)
        (far,) = (await ask("survey", actor=0))["map"]["chosen"]["senses"]
        assert (far["count"], far["radius"]) == (4, 1e18)
        assert (await ask("survey", actor=1))["map"]["chosen"] == {"id": 1, "at": [19, 1], "senses": []}
        world["watcher"].stop()
        world.settle()
        assert (await ask("survey", actor=0))["map"]["chosen"] is None


async def test_sight_of_a_crowd_is_counted_but_not_listed():
    world = watched(Plane(), {"x": 0, "y": 0})
    Swarm(walker(x=0.0, y=0.0), 2000).attach(world, "ants")
    world.step()
    async with inspected(world) as ask:
        (sense,) = (await ask("survey", actor=0))["map"]["chosen"]["senses"]
        ((_, count, names),) = (await ask("view", actor=0))["actor"]["sight"]
    assert (sense["count"], len(sense["seen"]), count, len(names)) == (2000, 300, 2000, 20)


async def test_members_that_come_and_go_keep_their_own_points():
    world, ants = watched(Plane(), {"x": 0, "y": 0}), Swarm(walker(x=0.0, y=0.0), 3, data={"x": [1, 2, 3]})
    ants.attach(world, "ants")
    Swarm(walker(x=9.0, y=9.0), 3).attach(world, "others")
    world.step()
    ants[[0, 2]].remove()
    ants.add(1, data={"x": 7})
    found = await map_of(world, actor=0)
    assert points(found)[1:3] == [(2, 0), (7, 0)] and found["chosen"]["senses"][0]["seen"] == [[2, 0]]


def pasture(**options):
    world = watched(Grid(6, 6, wrap=True, capacity=3, layers={"grass": 9.0}), {"x": 0, "y": 0}, **options)
    goat = walker("goat", "x += 1; cell.grass -= count(o for o in nearby(1)) + random()", x=0, y=2)
    world.spawn(goat)
    return world, goat


async def test_looking_does_not_change_the_run():
    worlds = [pasture()[0] for _ in range(2)]
    for world in worlds:
        ant = walker("ant", "x += int(3 * random()); y += count(o for o in nearby(1))", x=0, y=0)
        Swarm(ant, 6, data={"x": np.arange(6), "y": 4}, seed=1).attach(world, "ants")
    async with inspected(worlds[0]) as ask:
        for _ in range(12):
            await ask.step(1, actor=0)
            found = (await ask("survey", actor=0))["map"]
    worlds[1].step(12)
    assert len(points(found)) == 8 and found["chosen"]["senses"][0]["seen"]
    assert worlds[0].digest() == worlds[1].digest()


async def test_a_live_world_has_its_map():
    world, _ = pasture(headless=False)
    async with world, inspected(world) as ask:
        await ask("control", playing=False)
        await ask.step(2)
        found = (await ask("survey", actor=0))["map"]
    assert found["space"]["layer"]["range"][0] < 9 and found["chosen"]["senses"][0]["seen"] == [list(points(found)[1])]


async def test_a_recording_shows_the_map_of_each_moment(tmp_path):
    (world, goat), path, maps = pasture(), tmp_path / "pasture.db", {}
    with record(world, path, snapshot_every=4):
        for tick in 3, 4, 9:
            world.step(tick - world.tick)
            maps[tick] = await map_of(world, actor=0)
    charts = [goat, world["watcher"].chart]
    with replayed(path, *charts) as controls:
        async with inspected(controls) as ask:
            for tick in 9, 3, 4:
                await ask("control", seek=tick)
                await ask.until(lambda view, tick=tick: view["tick"] == tick, actor=0)
                assert (await ask("survey", actor=0))["map"] == maps[tick]
    assert maps[3]["space"] != maps[9]["space"]
