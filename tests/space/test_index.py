"""Searches agree with a brute-force one, and cost what they should."""

import math
import random

import pytest

from fsm_actors import Chart, Grid, Network, Plane, World, load
from tests.counting import lines_run

RING = [(node, (node + 1) % 12) for node in range(12)] + [(0, 6), (20, 21)]
SPACES = [
    *(Plane(20, 10, wrap) for wrap in (False, True)),
    *(Plane(), Plane(0.001, 300, True)),
    *(Grid(9, 6, wrap, capacity) for wrap in (False, True) for capacity in (None, 1, 2)),
    *(Grid(1, 2, True), Grid(5000, 5000, True), Network(RING)),
]


def measure(space, start, end):
    """Written without the package's own arithmetic."""
    if isinstance(space, Network):
        reached, hops = {start.node}, 0
        while end.node not in reached and hops < 30:
            reached |= {node for edge in RING if reached & set(edge) for node in edge}
            hops += 1
        return None, None, hops if end.node in reached else None
    ways = [end.x - start.x, end.y - start.y]
    if space.wrap:
        sizes = space.width, space.height
        ways = [min(way, way - size, way + size, key=abs) for way, size in zip(ways, sizes, strict=True)]
    dx, dy = ways
    return dx, dy, max(abs(dx), abs(dy)) if isinstance(space, Grid) else math.sqrt(dx * dx + dy * dy)


def somewhere(space, dice, one_spot):
    if isinstance(space, Network):
        return {"node": 3 if one_spot else dice.choice(dice.choice(RING))}
    if one_spot and not space.capacity:
        return {"x": 0, "y": 0}
    whole = isinstance(space, Grid) or dice.random() < 0.5
    return {name: dice.randint(-3, 21) if whole else dice.uniform(-3, 21) for name in "xy"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_searches_agree_with_brute_force(space, seed):
    dice, found = random.Random(seed), []
    world = World(headless=True, space=space)
    charts = [Chart(name, data=dict.fromkeys(("x", "y", "node"))) for name in ("a", "b")]
    for chart in charts:
        chart.state("even").on("flip", to="odd")
        chart.state("odd").on("flip", to="even")
        chart.on("look", do=lambda me, event: found.append((me.nearby(*event.given), me.nearest(*event.given))))
    for _ in range(6):
        for _ in range(6):
            world.spawn(dice.choice(charts))
        for actor in world.actors:
            if dice.random() < 0.6:
                actor.set(**somewhere(space, dice, seed == 0))
            if dice.random() < 0.3:
                actor.send_nowait("flip")
        dice.choice(world.actors).stop()
        world.settle()
        placed = [actor for actor in world.actors if (actor.data.x, actor.data.node) != (None, None)]
        for actor in placed:
            radius = dice.choice([0, 0.5, 1, 2, 2.5, 3, 5, 7, 11, 1000, math.inf])
            chart, state = dice.choice([None, "a", charts[1], "none"]), dice.choice([None, None, "odd", "none"])
            actor.send_nowait("look", given=(radius, chart, state))
            world.settle()
            chosen = (
                [one for one in world.select(chart) if one in placed and one is not actor] if chart != "none" else []
            )
            chosen = [one for one in chosen if state is None or one.states == [state]]
            rows = [(one, *measure(space, actor.data, one.data)) for one in chosen]
            rows = [row for row in rows if row[3] is not None and row[3] <= radius]
            nearby, nearest = found.pop()
            assert [(one.ref, one.dx, one.dy, one.distance) for one in nearby] == rows
            assert (nearest and nearest.ref) is min(rows, key=lambda row: row[3], default=[None])[0]


@pytest.mark.parametrize("name", ["flocking/bird", "segregation/tenant", "wolves_and_sheep/wolf"])
def test_ten_times_the_entities_are_ten_times_the_work(name, request):
    chart = load(request.config.rootpath / "examples" / f"{name}.yaml")

    def work(count):
        side, dice = round(math.sqrt(count * (56 if "bird" in name else 2))), random.Random(0)
        space = Plane(side, side, True) if "bird" in name else Grid(side, side, True, 1 if "tenant" in name else None)
        world = World(headless=True, space=space)
        for cell in dice.sample(range(side * side), count):
            world.spawn(chart, data={"x": cell // side, "y": cell % side})
        world.step()
        return lines_run(world.step)

    assert 7 < work(1000) / work(100) < 12


def test_the_nearest_in_a_state_is_found_without_looking_at_the_others():
    soldier = Chart("soldier", data={"x": 0.0, "y": 0.0, "gap": 0.0})
    soldier.state("red").on("look", do="gap = nearest(state='blue').distance").on("desert", to="blue")
    soldier.state("blue")

    def work(friends):
        world = World(headless=True, space=Plane())
        scout, *others = [world.spawn(soldier, data={"x": n / friends}) for n in range(friends)]
        world.spawn(soldier, data={"x": 50}, state="blue")

        def look():
            scout.send_nowait("look")
            world.settle()
            return scout.data.gap

        assert look() == 50
        lines = lines_run(look)
        others[friends // 2 - 1].send_nowait("desert")
        world.settle()
        assert look() == 0.5
        return lines

    assert work(1000) == work(10)


def test_actors_that_do_not_run_cost_nothing():
    tree, walker = (Chart(name, data={"x": 0.0, "y": 0.0}) for name in ("tree", "walker"))
    tree.state("standing")
    walker.state("walking").on_update("x += 0.001 * count(o for o in nearby(2))")

    def work(trees):
        world = World(headless=True, space=Plane())
        for number in range(trees):
            world.spawn(tree, data={"x": 10.0 * number})
        world.spawn(walker)
        world.step(2)
        return lines_run(world.step)

    assert work(1000) == work(50)
