"""Worlds with a space, in which actors move, look around, sense each other and clone."""

from fsm_actors import Chart, Grid, Network, Plane
from tests.worlds.plan import EVENTS, Feature, note

MOST_ACTORS = 9


class Space(Feature):
    """Actors start outside the space, so that no start meets a full cell."""

    share = 0.4
    fields = (("x", None), ("y", None), ("node", None), ("met", None))
    evidence = ("saved sight", "saw a neighbour", "was blocked")

    def __init__(self, plan):
        super().__init__(plan)
        self.kind = plan.dice("space").choice(["plane", "grid", "grid", "network"])

    def world_options(self, dice):
        shows, wrap = ["n", "log"], dice.random() < 0.5
        if self.kind == "network":
            return {"space": Network([(0, 1), (1, 2), (2, 3), (3, 1)], shows=shows)}
        if self.kind == "plane":
            return {"space": Plane(4, 3, wrap, shows=shows)}
        return {"space": Grid(3, 2, wrap, dice.choice([1, 1, 2, None]), {"grass": 0.0}, shows=shows)}

    def other_charts(self):
        """One that is always in the space, since `sense` needs a position."""
        states = {
            "watching": {"sense": 1, "on": {"seen": {"do": "met = event.other"}, "lost": "resting"}},
            "resting": {"after": {2 / self.plan.rate: "watching"}, "update": "n += sum(o.n for o in nearby(2)) % 3"},
        }
        data = dict(pair for feature in self.plan.features for pair in feature.fields)  # which their input may set
        data |= {"x": 0, "y": 0, "node": 0, "n": 0, "log": []}
        self.watcher = Chart.from_dict({"chart": "watcher", "data": data, "states": states})
        return [self.watcher]

    def populate(self, world, dice):
        world.spawn(self.watcher, "watcher", on_error="resume")

    def add_rules(self, place, dice):
        place.state.on("blocked", do=lambda me: note("was blocked"))

    def effect(self, me):
        data, draw = me.data, me.random
        data.x, data.y, data.node = draw.randint(-1, 3), draw.randint(0, 2), draw.randrange(4)
        if others := me.nearby(1.5):
            note("saw a neighbour")
            data.met = other = draw.choice(others)
            data.n += other.n % 3 + other.is_in("s1")
            if draw.random() < 0.2:
                me.send(other, draw.choice(EVENTS))
        if self.kind == "grid":
            if draw.random() < 0.3:
                me.move_to_free(1)
            me.cell.grass += 1
            data.n += int(me.cell.grass) % 2

    def disturb(self, world, actor, dice):
        if self.kind == "grid" and dice.random() < 0.3:
            world.space.layers["grass"][dice.randrange(3), 0] = dice.random()


class Clones(Feature):
    share = 0.3
    evidence = ("saved clone",)

    def effect(self, me):
        if len(me.world.actors) < MOST_ACTORS and me.random.random() < 0.2:
            me.clone(n=0)
