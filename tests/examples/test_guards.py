"""The guards patrol, search and take cover through one sub-behaviour, and each walk keeps its goal."""

import runpy
from pathlib import Path

from fsm_actors.scenario import Run, load_scenario
from fsm_actors.views.lint.scenarios import lint_scenario

EXAMPLES = Path(__file__).parents[2] / "examples"
SCENARIO = EXAMPLES / "guards" / "scenario.yaml"


def test_each_interrupted_walk_is_taken_up_again_and_reaches_its_goal():
    world, walks, stops = Run(load_scenario(SCENARIO)).world, [], []
    west = world["west"]
    while world.now < 45:
        walk = (west.data.go_to.why, west.data.go_to.x, west.data.go_to.y)
        walks += [walk] * (walks[-1:] != [walk])
        if west.is_in("staying") and stops[-1:] != [stop := (walk[0], round(west.data.x, 2), round(west.data.y, 2))]:
            stops.append(stop)
        world.step()
    patrol, search, cover = ("patrol", 8, 17), ("search", 17, 12), ("cover", 13, 18)
    assert walks[:5] == [patrol, search, cover, search, patrol]
    assert stops[:3] == [cover, search, patrol]
    assert world.stats.unhandled == 0


def test_check_finds_nothing_and_the_picture_is_drawn(tmp_path):
    assert lint_scenario(load_scenario(SCENARIO)) == []
    runpy.run_path(str(EXAMPLES / "pictures.py"))["main"](tmp_path, "guards")
    assert (tmp_path / "guards.png").read_bytes().startswith(b"\x89PNG")
