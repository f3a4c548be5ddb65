"""A swarm among the actors of a space: it moves, looks, senses, writes to those nearby, and is seen by them."""

from fsm_actors import Chart
from fsm_actors.swarm import Swarm
from tests.worlds.plan import Feature, note
from tests.worlds.space import Space


class SwarmsInSpace(Feature):
    within = Space
    share = 0.8
    evidence = ("a swarm has others in sight", "a swarm is seen")

    def other_charts(self):
        kind = next(feature.kind for feature in self.plan.features if isinstance(feature, Space))
        move = {
            "plane": "x += random.randint(-1, 1); y += mean((o.dy for o in nearby(2)), default=0) > 0",
            "grid": "move_to_free(1) if random() < 0.5 else 0\nx += n % 2\ncell.grass += 1; n += int(cell.grass) % 2",
            "network": "node = random.randrange(4)",
        }[kind]
        roaming = {"update": move, "sense": 1, "after": {3 / self.plan.rate: "resting"}}
        roaming["on"] = {"seen": {"do": "met = event.other"}, "lost": {"do": "n += 1"}}
        resting = {"enter": "send_nearby(1, 'a')", "after": {f"random.randint(1, 4) / {self.plan.rate}": "roaming"}}
        resting["on"] = {"b": {"do": "n += sum(o.n for o in nearby(2)) % 3 + bool(neighbour(met))"}}
        doc = {"chart": "flock", "data": {"x": 2, "y": 0, "node": 0, "n": 0, "log": 0, "met": None}}
        doc |= {"fields": {"met": "ref"}, "states": {"roaming": roaming, "resting": resting}}
        self.flock = Chart.from_dict(doc)
        return [self.flock]

    def populate(self, world, dice):
        free = [(x, y) for x in range(3) for y in range(2)]
        if world.space.shape.capacity:
            free = [cell for cell in free if not world.space.nearby(*cell, 0)]
        data = dict(zip("xy", zip(*free[-2:], strict=True), strict=False))
        swarm = Swarm(self.flock, len(free[-2:]), data, seed=dice.randrange(100))
        swarm.attach(world, "flock", stage=dice.choice([0, 0, 1]))

    def check(self, world):
        if "flock" in world and "sight" in world["flock"].data.swarm.snapshot():
            note("a swarm has others in sight")

    def effect(self, me):
        if me.data.x is not None and me.nearest(2, "flock"):
            note("a swarm is seen")
