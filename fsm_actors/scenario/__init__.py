"""Scenario files: who is in a world, what happens to them, and when it ends. The commands build on this.

scenario = load_scenario("battle.yaml").vary(seed=2, sets=["spread=0.5"])
result = Run(scenario).play()
"""

from fsm_actors.scenario.model import Cue, Entry, Scenario
from fsm_actors.scenario.reading import load_scenario, load_scenario_sources
from fsm_actors.scenario.run import Run

__all__ = ["Cue", "Entry", "Run", "Scenario", "load_scenario", "load_scenario_sources"]
