"""Scenario files: who is in a world, what happens to them, and when it ends. The commands build on this."""

from fsm_actors.scenario.model import Scenario
from fsm_actors.scenario.reading import load_scenario
from fsm_actors.scenario.run import Run

__all__ = ["Run", "Scenario", "load_scenario"]
