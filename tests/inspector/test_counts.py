"""The graphs count what was there, and a click on a band lists just those."""

import pytest

from fsm_actors import Chart, World
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import counts, sampling
from tests.inspector.worlds import blinker, doors, inspected

pytestmark = pytest.mark.asyncio


async def listed_by_band(ask):
    """For each band, the names that a click lists. There must be as many as it counts."""
    shown, found = (await ask("survey"))["counts"], {}
    for graph in shown["graphs"]:
        for column, name, _, _ in graph["series"]:
            found[graph["chart"], name] = [row[1] for row in (await ask("rows", column=column))["rows"]]
            assert len(found[graph["chart"], name]) == shown["now"][column]
    return found


async def test_a_band_lists_those_that_it_counts_and_charts_of_one_name_are_apart():
    world = doors()
    Swarm(world["door-0"].chart, 2, state=["locked", "unlocked"]).attach(world, "door")
    async with inspected(world) as ask:
        assert await listed_by_band(ask) == {
            ("door", "locked"): ["door-0", "door-1"],
            ("door", "unlocked"): ["door-2", "door-3"],
            ("door (2)", "locked"): ["hatch"],
            ("door (3)", "locked"): ["door[0]"],
            ("door (3)", "unlocked"): ["door[1]"],
        }
        found = (await ask("survey", colour="chart", shape="state:0"))["map"]
    assert [name for name, *_ in found["colour"]["legend"]] == ["door", "door (2)"]
    assert [name for name, *_ in found["shape"]["legend"]] == ["locked (door)", "unlocked", "locked (door (2))"]


async def test_looks_do_not_depend_on_what_is_seen_first_and_the_largest_crowd_has_the_first_graph():
    states, fields = {"a": {}, "b": {}, "d": {}}, {"kind": ["x", "y", "z"]}
    chart, looks = Chart.from_dict({"chart": "c", "data": {"x": 0, "y": 0}, "fields": fields, "states": states}), []
    for order in [(0, 1, 2), (2, 1, 0)]:
        world = World(headless=True)
        world.spawn(blinker())
        async with inspected(world) as ask:
            for number in order:
                world.spawn(chart, data={"kind": "xyz"[number]}, state="abd"[number])
                survey = await ask("survey")
        looks.append([sorted(survey["map"][lens]["legend"]) for lens in ("colour", "shape")])
        assert [graph["chart"] for graph in survey["counts"]["graphs"]] == ["c", "lamp"]
    assert looks[0] == looks[1]
    assert [len({(colour, shape) for _, colour, _, shape in legend}) for legend in looks[0]] == [3, 3]


async def test_the_others_are_listed_too(monkeypatch):
    monkeypatch.setattr(counts, "_SERIES", 2)
    world, chart = World(headless=True), Chart.from_dict({"chart": "c", "states": {"a": {}, "b": {}, "d": {}}})
    for state in "abd":
        world.spawn(chart, state, state=state)
    async with inspected(world) as ask:
        assert await listed_by_band(ask) == {("c", "a"): ["a"], ("c", "others"): ["b", "d"]}


@pytest.mark.parametrize(("timing", "swarm"), [("tick", False), ("exact", False), ("tick", True), ("exact", True)])
async def test_a_small_world_is_counted_throughout_however_fast_it_runs(timing, swarm, monkeypatch):
    monkeypatch.setattr(counts, "SAMPLES", 60)
    watched, alone = (World(rate=1, seed=1, headless=True, timing=timing) for _ in range(2))
    for world in watched, alone:
        Swarm(blinker(), 1, timing=timing).attach(world, "lamp") if swarm else world.spawn(blinker())
    alone.step(200)
    async with inspected(watched) as ask:
        await ask("survey")
        watched.step(200)
        shown = (await ask("survey"))["counts"]
    dark = {tick: values[0] for tick, values in shown["samples"]}
    assert dark == {tick: 1 - tick % 2 for tick in dark} and watched.digest() == alone.digest()
    assert {tick // shown["spacing"] for tick in dark} >= set(range(200 // shown["spacing"]))
    assert 0.3 < sum(dark.values()) / len(dark) < 0.7  # samples at even ticks would all be dark


async def test_a_large_world_is_counted_only_when_a_page_asks(monkeypatch):
    monkeypatch.setattr(sampling, "ACTORS", 4)
    world = doors()
    async with inspected(world) as ask:
        await ask("survey")
        world.step(100)
        assert [tick for tick, _ in (await ask("survey"))["counts"]["samples"]] == [0, 100]
