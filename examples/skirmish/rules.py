"""The geometry of the skirmish: where the soldiers start, whom they face, and whether a shot hits."""

from collections import Counter
from math import atan2, hypot, sqrt

__all__ = ["SPEED", "fire", "look", "measure", "setup"]

SPEED = 5.0  # metres a second
REACH = 25.0  # metres that the best soldier can shoot
BODY = 0.25  # metres from a soldier's middle within which a shot hits
ENEMY = {"red": "blue", "blue": "red"}


def setup(world, size, spread):
    """Draws the teams up in two loose lines that face each other."""
    width, depth = 6 * sqrt(size), 2 * sqrt(size)
    for soldier in world.actors:
        side = -1 if soldier.data.team == "red" else 1
        x = side * (REACH + world.random.triangular(0, depth, 0))
        soldier.set(x=x, y=world.random.uniform(-width / 2, width / 2), reach=world.random.uniform(8, REACH))


def look(me):
    """Faces the nearest enemy, who is the target if within reach. With none left, the battle is over."""
    data = me.data
    enemy = me.nearest(state=ENEMY[data.team])
    data.target = enemy.ref if enemy and enemy.distance <= data.reach else None
    if enemy:
        data.heading = atan2(enemy.dy, enemy.dx) + me.random.gauss(0, 0.5)  # no one runs straight at a gun
    else:
        me.world.stop()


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
