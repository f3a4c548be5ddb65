"""Circles of imports stay small and inside one folder. `lint-imports` checks the order of the layers."""

import json
import subprocess
import sys

import pytest

from fsm_actors import Chart, Observer, World
from fsm_actors.api.chart import RuleWords
from fsm_actors.chart.spec import RULE_KEYS
from fsm_actors.engine.observers import METHODS
from fsm_actors.swarm import Swarm

LARGEST_CIRCLE = 5


@pytest.mark.typing
def test_circles_of_imports_are_small_and_cross_no_folder():
    import grimp  # it comes with import-linter, in the group lint

    graph = grimp.build_graph("fsm_actors", cache_dir=None)
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}
    for module, others in reached.items():
        circle = {module} | {other for other in others if module in reached[other]}
        folders = {name if graph.find_children(name) else name.rpartition(".")[0] for name in circle}
        assert len(circle) <= LARGEST_CIRCLE and len(folders) == 1, sorted(circle)


def test_lower_layers_know_the_same_names_as_the_public_classes():
    assert RuleWords.__annotations__.keys() == set(RULE_KEYS)
    assert tuple(name for name in vars(Observer) if name.startswith("on_")) == METHODS


def test_a_snapshot_with_a_swarm_opens_in_a_program_that_never_imports_swarms():
    chart = Chart("cell")
    chart.state("alive")
    world = World(headless=True)
    Swarm(chart, 3).attach(world, "cells")
    code = """
import json, sys
from fsm_actors import Chart, World
chart = Chart("cell")
chart.state("alive")
assert "fsm_actors.swarm" not in sys.modules
print(World.restore(json.load(sys.stdin), [chart])["cells"].data.swarm.counts())
"""
    done = subprocess.run(
        [sys.executable, "-c", code], input=json.dumps(world.snapshot()), capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("Counter({'alive': 3})", "")
