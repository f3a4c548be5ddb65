"""Actors whose charts come from XState and SCXML, among those of the random charts."""

from pathlib import Path

from fsm_actors import load
from tests.worlds.plan import Feature, note


class XStateChart(Feature):
    share = 0.3
    file = "imported.json"
    evidence = ("ran imported.json",)

    def other_charts(self):
        self.chart = load(Path(__file__).with_name(self.file), {"arrived": lambda *_: note(f"ran {self.file}")})
        return [self.chart]

    def populate(self, world, dice):
        world.spawn(self.chart, self.chart.name, on_error="resume")


class ScxmlChart(XStateChart):
    file = "imported.scxml"
    evidence = ("ran imported.scxml",)
