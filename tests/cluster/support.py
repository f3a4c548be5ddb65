"""Scenarios from text, and shards in this process: the real coordinator and shards, without Dask."""

from pathlib import Path
from textwrap import dedent

from fsm_actors.cluster.shards.hosts import Lost
from fsm_actors.cluster.shards.run import Coordinator
from fsm_actors.cluster.shards.shard import Shard
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.scenario.reading import load_scenario_sources

CHAOS = Path(__file__).parent / "chaos" / "scenario.yaml"
TOWNS = Path(__file__).parents[2] / "examples" / "towns" / "scenario.yaml"
PRELUDE = "from fsm_actors import *\n"


def program(python, scenario="until: 1s"):
    files = {"scenario.yaml": f"python: rules.py\nrate: 10\n{dedent(scenario)}", "rules.py": PRELUDE + dedent(python)}
    return load_scenario_sources({name: text.encode() for name, text in files.items()})


def write(folder, **files):
    """`rules_py="..."` is rules.py. Returns the path of the first."""
    paths = [folder / ".".join(name.rsplit("_", 1)) for name in files]
    for path, text in zip(paths, files.values(), strict=True):
        path.write_text(dedent(text))
    return paths[0]


def alone(scenario, **overrides):
    scenario = load_scenario(scenario) if isinstance(scenario, Path) else scenario
    return Run(load_scenario_sources(scenario.sources).vary(**scenario.overrides).vary(**overrides)).play()


class Here:
    """Loses its shards at the calls whose numbers are in `losses`."""

    def __init__(self, losses=()):
        self.losses, self.calls, self.opened = losses, 0, 0

    def open(self, shards):
        self.shards = [Shard() for _ in range(shards)]
        self.opened += 1

    def call(self, messages):
        self.calls += 1
        if self.calls in self.losses:
            raise Lost("as planned")
        return {shard: self.shards[shard].call(message) for shard, message in messages.items()}


def sharded(scenario, shards, hosts=None, **options):
    coordinator = Coordinator(scenario, shards, **options)
    coordinator.run(hosts or Here())
    return coordinator.result()
