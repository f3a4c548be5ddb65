"""A swarm whose entities write to each other and to actors, clone and end."""

from fsm_actors import Chart
from fsm_actors.swarm import Swarm
from tests.worlds.plan import Feature, note


class Herds(Feature):
    share = 0.35
    evidence = ("wrote to an entity", "entities came and went")

    def other_charts(self):
        tick = 1 / self.plan.rate
        greet = "if me.sender and fuel > 0: fuel -= 1; send(me.sender, 'hello', who=friend or me.ref, v=random())"
        breed = "if young < 2 and random() < 0.4: young += 1; clone(friend=me.ref)"
        states = {
            "grazing": {
                "update": "fuel = 2\nif friend and random() < 0.3: send(friend, 'hello', who=me.ref, v=now)",
                "on": {"hello": {"do": ["friend = event.who; sum_ += event.v", breed, greet]}, "a": "old"},
            },
            "old": {"enter": breed, "after": {f"random.uniform(1, 4) * {tick}": "choosing"}},
            "choosing": {"always": [{"when": "young and random() < 0.5", "to": "dead"}, {"to": "grazing"}]},
            "dead": {"final": True},
        }
        data = {"fuel": 2, "young": 0, "sum_": 0.0}
        self.chart = Chart.from_dict({"chart": "deer", "data": data, "fields": {"friend": "ref"}, "states": states})
        return [self.chart]

    def populate(self, world, dice):
        swarm = Swarm(self.chart, 4, seed=dice.randrange(100), keep_finished=dice.random() < 0.3)
        swarm.attach(world, "deer", stage=dice.choice([0, 0, 1]))

    def effect(self, me):
        host = next((actor for actor in me.world.actors if actor.name == "deer"), None)
        if host is not None and len(swarm := host.data.swarm):
            note("wrote to an entity")
            if swarm.ids[-1] >= len(swarm) > 4:
                note("entities came and went")
            to, who = (swarm.ref(me.random.randrange(len(swarm))) for _ in range(2))
            me.send(to, me.random.choice(["hello", "hello", "a"]), who=me.random.choice([who, me.ref]), v=1.0)
