"""The scenarios with a space and no Python do what their models are known for."""

import math
import runpy
import statistics
import warnings
from itertools import pairwise
from pathlib import Path

import pytest

from fsm_actors import Observer
from fsm_actors.scenario import Run, load_scenario

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def start(capfd):
    """Sets a scenario up. Nothing that the test then does with it may warn, log or lose a letter."""
    worlds = []

    def make(name, *sets, file="scenario.yaml", observers=()):
        scenario = load_scenario(EXAMPLES / name / file).vary(sets=sets)
        worlds.append(Run(scenario, observers=observers).world)
        return worlds[-1]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield make
    assert capfd.readouterr() == ("", "") and not any(world.stats.dead_letters for world in worlds)


def crowding(places, side):
    """The mean distance to the nearest other, on a plane that wraps."""

    def gap(one, other):
        return math.hypot(*(min(abs(a - b), side - abs(a - b)) for a, b in zip(one, other, strict=True)))

    return statistics.fmean(min(gap(one, other) for other in places if other is not one) for one in places)


def test_birds_gather_as_actors_and_as_a_swarm(start):
    actors = start("flocking", "birds=50", "side=70")
    swarm = start("flocking", "birds=50", "side=70", file="swarm.yaml")

    def places():
        columns = swarm["bird"].data.swarm.data
        return [(one.data.x, one.data.y) for one in actors.actors], list(zip(columns.x, columns.y, strict=True))

    before, same = places()
    assert before == same
    actors.step(100), swarm.step(100)
    assert all(crowding(after, 70) < 0.7 * crowding(before, 70) for after in places())


def test_tenants_end_up_among_their_own(start):
    def share_of_alike():
        groups = {(one.data.x, one.data.y): one.data.group for one in world.actors}
        assert len(groups) == 500
        return statistics.fmean(groups[x + 1, y] == groups[x, y] for x, y in groups if (x + 1, y) in groups)

    world = start("segregation", "each=250", "side=25")
    assert share_of_alike() < 0.6
    world.step(20)
    assert share_of_alike() > 0.8


def test_wolves_peak_after_sheep_and_both_fall(start):
    world, counts = start("wolves_and_sheep", "sheep=60", "wolves=30", "side=25"), []
    for _ in range(45):
        world.step()
        counts.append((len(world.select("sheep")), len(world.select("wolf"))))
    sheep, wolves = zip(*counts, strict=True)
    assert sheep.index(max(sheep)) + 5 < wolves.index(max(wolves))
    assert max(sheep) > 200 and 0 < min(sheep[20:]) < 100 and 0 < wolves[-1] < 0.7 * max(wolves)


def test_the_virus_travels_only_along_links(start):
    world, sick = start("virus"), []
    for _ in range(60):
        sick.append({one.data.node for one in world.select(state="infected")})
        world.step()
    links = world.space.shape.links
    assert sick[0] == {0} and max(map(len, sick)) > 50 and world.counts()["resistant"] > 30
    assert all(before.intersection(links[node]) for before, after in pairwise(sick) for node in after - before)
    world = start("virus", "spread=0")
    world.step(20)
    assert world.counts()["susceptible"] >= 149 and not world.counts()["infected"]


@pytest.mark.parametrize(
    ("pace", "outcome", "events"), [(1, "escaped", set()), (4, "caught", {"step", "seen", "lost"})]
)
def test_guards_notice_only_a_thief_in_a_hurry(start, pace, outcome, events):
    class Noticed(Observer):
        def on_step(self, step):
            noticed.update(rule.event for rule in step.rules if rule.event in ("step", "seen", "lost"))

    noticed = set()
    world = start("stealth", f"pace={pace}", observers=(Noticed(),))
    thief = world["thief"]
    world.step(seconds=70)
    assert (thief.outcome, noticed) == (outcome, events)


@pytest.mark.slow
def test_the_pictures_can_be_drawn_again(tmp_path):
    pytest.importorskip("networkx")
    runpy.run_path(str(EXAMPLES / "pictures.py"))["main"](tmp_path, "stealth")
    assert (tmp_path / "stealth.png").read_bytes().startswith(b"\x89PNG")
