import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fsm_actors import Observer, World
from fsm_actors.scenario import Run, load_scenario

SCENARIO = Path(__file__).parents[2] / "examples/skirmish/scenario.yaml"


def small(*sets):
    return load_scenario(SCENARIO).vary(sets=["size=15", *sets])


def test_it_has_two_teams_of_five_hundred():
    names = [name for name, _ in load_scenario(SCENARIO).listed()]
    assert names == [f"{team}-{number}" for team in ("red", "blue") for number in range(500)]


def test_one_side_wins_and_every_state_plays_its_part():
    class Visits(Observer):
        def on_step(self, step):
            visited.update(path.rpartition("/")[2] for path in step.states)
            takers.update(rule.state for rule in step.rules if rule.event == "hit")

    visited, takers = set(), set()
    result = Run(small(), observers=(Visits(),)).play()
    measures = result["measures"]
    living = [actor["data"] for actor in result["actors"].values() if actor["states"] != ["dead"]]
    assert {data["team"] for data in living} == {measures["winner"]} and len(living) == measures[measures["winner"]]
    assert all(data["hp"] > 0 for data in living) and result["time"] < 120
    legs, hands = {"standing", "running", "crouching"}, {"empty", "armed", "aiming", "reloading"}
    assert visited == {*legs, *hands, "red", "blue", "dead"}
    assert takers >= {"alive", "alive/legs/crouching"}


def test_the_numbers_matter():
    def measures(*sets):
        run = Run(small(*sets))
        return run.play(run.measures)

    assert [measures(f"{team}-*.hp=300")["winner"] for team in ("red", "blue")] == ["red", "blue"]
    assert measures("spread=0.05")["accuracy"] > 0.9 > 0.3 > measures("spread=1")["accuracy"]


def test_it_goes_on_from_a_snapshot():
    first, second = Run(small()), Run(small())
    first.world.step(seconds=9)
    saved = json.loads(json.dumps(first.world.snapshot()))
    second.adopt(World.restore(saved, second.scenario.charts, headless=True))
    assert saved["exact"] and second.play() == first.play()


@pytest.mark.slow
def test_the_seed_alone_decides_the_digest():
    def digest(hash_seed, seed):
        command = [sys.executable, "-m", "fsm_actors", "run", SCENARIO, "--json", "--set", "size=15", "--seed", seed]
        done = subprocess.run(command, capture_output=True, check=True, env={**os.environ, "PYTHONHASHSEED": hash_seed})
        return json.loads(done.stdout)["digest"]

    assert digest("1", "1") == digest("2", "1") != digest("1", "2")
