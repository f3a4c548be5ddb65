"""The geometry of the skirmish: where the soldiers start, whom they see, and whether a shot hits.

Soldiers find each other through an index that is made afresh before each tick. It holds nothing that is not in
their own data, so a saved or replayed battle needs no copy of it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import atan2, hypot, sqrt

from fsm_actors import transient

__all__ = ["SPEED", "fire", "look", "measure", "setup"]

SPEED = 5.0  # metres a second
REACH = 25.0  # metres that the best soldier can shoot, and the side of a cell of the index
BODY = 0.25  # metres from a soldier's middle within which a shot hits
ENEMY = {"red": "blue", "blue": "red"}


class Team:
    """The living soldiers of one side, by the cell of a grid in which each stands."""

    def __init__(self, soldiers):
        self.soldiers = soldiers
        self.cells = defaultdict(list)
        for soldier in soldiers:
            x, y, _ = soldier
            self.cells[x // REACH, y // REACH].append(soldier)

    def around(self, x, y):
        """All within reach of a point, and some beyond it."""
        column, row = x // REACH, y // REACH
        return [one for i in (-1, 0, 1) for j in (-1, 0, 1) for one in self.cells.get((column + i, row + j), ())]

    def outposts(self):
        """One from each cell: enough to tell where to march."""
        return [cell[0] for cell in self.cells.values()]


@dataclass
class Battlefield:
    teams: dict = transient(default_factory=dict)


def setup(world, size, spread):
    """Draws the teams up in two loose lines that face each other."""
    width, depth = 6 * sqrt(size), 2 * sqrt(size)
    for soldier in world.actors:
        side = -1 if soldier.data.team == "red" else 1
        x = side * (REACH + world.random.triangular(0, depth, 0))
        soldier.set(x=x, y=world.random.uniform(-width / 2, width / 2), reach=world.random.uniform(8, REACH))
    world.shared = Battlefield()
    world.before_tick(survey)


def survey(world):
    """Rebuilds the index, and ends the battle once a side has no one left."""
    living = {team: [] for team in ENEMY}
    for soldier in world.actors:
        data = soldier.data
        if data.hp > 0:
            living[data.team].append((data.x, data.y, soldier))
    world.shared.teams = {team: Team(soldiers) for team, soldiers in living.items()}
    if not all(living.values()):
        world.stop()


def look(me):
    """Faces the nearest enemy, who is the target if within reach."""
    data = me.data
    enemies = me.shared.teams[ENEMY[data.team]]
    seen = enemies.around(data.x, data.y) or enemies.outposts()
    data.target = None
    if seen:
        x, y, nearest = min(seen, key=lambda enemy: hypot(enemy[0] - data.x, enemy[1] - data.y))
        data.heading = atan2(y - data.y, x - data.x) + me.random.gauss(0, 0.5)  # no one runs straight at a gun
        if hypot(x - data.x, y - data.y) <= data.reach:
            data.target = nearest


def fire(me):
    """A shot strays more the further it flies. One that hits is a message to the target."""
    data, target = me.data, me.data.target
    data.ammo -= 1
    data.shots += 1
    distance = hypot(target.data.x - data.x, target.data.y - data.y)
    if abs(me.random.gauss(0, data.spread * distance / 10)) < BODY:
        data.hits += 1
        me.send(target, "hit", damage=me.random.randint(30, 60))


def measure(world):
    soldiers = [soldier.data for soldier in world.actors]
    left = Counter(data.team for data in soldiers if data.hp > 0)
    shots = sum(data.shots for data in soldiers)
    return {
        "winner": next(iter(left)) if len(left) == 1 else None,
        "red": left["red"],
        "blue": left["blue"],
        "seconds": round(world.now, 2),
        "shots": shots,
        "accuracy": round(sum(data.hits for data in soldiers) / max(shots, 1), 3),
    }
