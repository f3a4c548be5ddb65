"""Actors and swarms that start in given states, and swarms that an exact world leaves behind between its ticks."""

from fsm_actors import Chart
from fsm_actors.swarm import Swarm
from tests.worlds.plan import Feature


class Starts(Feature):
    share = 0.4
    evidence = ("saved state",)

    def spawn_options(self, dice):
        return {"state": dice.choice([None, "s1", "s1"])}  # each random chart has this state, at some depth


class SleepySwarms(Feature):
    """One has only timers, and so needs no ticks. The other needs them while an entity is awake."""

    share = 0.4
    evidence = ("saved hosts_swarm",)

    def other_charts(self):
        tick = 1 / self.plan.rate
        self.charts = []
        for name, awake in (("sleepers", {}), ("nappers", {"update": "x += dt"})):
            states = {
                "asleep": {"after": {f"random.uniform(2, 20) * {tick}": "awake"}, "on": {"a": {"push": "turning"}}},
                "awake": {"enter": "x += now", "after": {1.5 * tick: "asleep"}, **awake},
                "turning": {"every": {0.7 * tick: {"when": "random() < 0.4", "pop": True}}},
            }
            self.charts.append(Chart.from_dict({"chart": name, "data": {"x": 0.0}, "states": states}))
        return self.charts

    def populate(self, world, dice):
        for chart in self.charts:
            starts = [dice.choice(["asleep", "asleep", "awake"]) for _ in range(3)]
            swarm = Swarm(chart, 3, seed=dice.randrange(100), state=starts, timing=world.timing)
            swarm.attach(world, chart.name, stage=dice.choice([0, 0, 1]))
