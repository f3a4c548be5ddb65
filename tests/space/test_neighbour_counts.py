"""A count of equal fields gives what a search gives, and mostly needs none."""

import math
import random

import pytest

from fsm_actors import Chart, Grid, World, limits
from fsm_actors.errors import DataError
from fsm_actors.runtime.space.search import Search

FIELDS = {"x": 0, "y": 0, "group": None, "reach": 1.0, "counted": 0, "summed": 0}


def crowd(grid, update, groups, size=60, **options):
    dice, world = random.Random(1), World(headless=True, space=grid, **options)
    charts = [Chart(name, data=FIELDS) for name in "ab"]
    for chart in charts:
        chart.state("living").on_update(update)
    actors = []
    for cell in dice.sample(range(grid.width * grid.height * (grid.capacity or 3)), size):
        x, y = divmod(cell % (grid.width * grid.height), grid.height)
        data = {"x": x, "y": y, "group": dice.choice(groups), "reach": dice.choice([0, 1, 1.5, 2, 30, math.inf])}
        actors.append(world.spawn(dice.choice(charts), data=data))
    return world, actors


@pytest.mark.parametrize("groups", [[0, 1, 1.0, True, "red", None, math.nan], [0, (1,), [1]]], ids=["plain", "nested"])
@pytest.mark.parametrize("arguments", ["reach", "2, 'a'", "chart='nobody', radius=1"])
@pytest.mark.parametrize("capacity", [None, 1])
@pytest.mark.parametrize("wrap", [False, True])
def test_a_count_agrees_with_a_sum(wrap, capacity, arguments, groups):
    update = f"""
if random() < 0.2: move_to_free()
counted = count(o.group == group for o in nearby({arguments}))
summed = sum(1 for o in nearby({arguments}) if o.group == group)
"""
    world, actors = crowd(Grid(11, 8, wrap, capacity), update, groups)
    for step in range(6):
        world.step()
        assert [one.data.counted for one in actors] == [one.data.summed for one in actors]
        actors.pop().stop()
        actors[step].set(group=groups[0])


def test_a_crowd_counts_with_few_searches(monkeypatch):
    searches, scan = [], Search.scan
    monkeypatch.setattr(Search, "scan", lambda *arguments: searches.append(1) or scan(*arguments))
    world, actors = crowd(Grid(20, 20), "counted = count(o for o in nearby(2) if o.group == group)", [0, 1], 300)
    world.step()
    assert len(searches) < 30 and sum(one.data.counted for one in actors) > 300


def test_a_count_meets_the_limit_of_neighbours(monkeypatch):
    monkeypatch.setattr(limits, "NEIGHBOURS", 20)
    world, actors = crowd(Grid(5, 5), "counted = count(o for o in nearby(reach) if o.group == 0)", [0])
    for actor in actors:
        actor.set(reach=0)
    world.step()
    actors[-1].set(reach=4)
    with pytest.raises(DataError, match="more than 20 neighbours"):
        world.step()


def test_counts_are_right_after_a_rewind_and_a_restore():
    update = "counted = count(o.group == group for o in nearby(2))\nif counted < 6: move_to_free()"
    world, actors = crowd(Grid(11, 8, capacity=1), update, [0, 1])
    world.step(2)
    mark, saved = world.checkpoint(), world.snapshot()
    world.step(5)
    expected = world.digest()
    world.rewind(mark)
    restored = World.restore(saved, list({actor.chart.name: actor.chart for actor in actors}.values()), headless=True)
    for again in (world, restored):
        again.step(5)
        assert again.digest() == expected
