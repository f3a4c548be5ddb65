"""What happens in a town in a day. Towns know each other by name alone, and share nothing but mail."""

NEVER_ILL, RECOVERED = 0, -1
DAYS_ILL = 6
CATCHING = 0.1  # the chance at one meeting with someone who is ill


def setup(world, towns, people, **_):
    for number, town in enumerate(world.actors):
        town.data.people = [NEVER_ILL] * people
        town.data.roads = [f"town-{(number + step) % towns}" for step in (-1, 1)]


def shard_of(name, shards):
    """Blocks of four neighbours share a shard, so that most travellers stay on theirs."""
    return int(name.removeprefix("town-")) // 4 % shards


def mingle(me):
    town, draw = me.data, me.random.random
    today, size = town.people, len(town.people)
    meetings = range(town.contacts // 2 if me.is_in("closed") else town.contacts)
    tomorrow = []
    for health in today:
        if health > 0:
            health = health - 1 or RECOVERED
        elif health == NEVER_ILL:
            for _ in meetings:
                if today[int(draw() * size)] > 0 and draw() < CATCHING:
                    health = DAYS_ILL
        tomorrow.append(health)
    town.people = tomorrow
    town.ill = size - tomorrow.count(NEVER_ILL) - tomorrow.count(RECOVERED)
    town.peak = max(town.peak, town.ill)


def see_off(me):
    people = me.data.people
    for road in me.data.roads:
        leaving = int(len(people) * me.data.travel / len(me.data.roads))
        if leaving:
            me.send(road, "travellers", people=[people.pop(me.random.randrange(len(people))) for _ in range(leaving)])


def welcome(me, event):
    me.data.people += event.people


def measure(world):
    towns = [town.data for town in world.actors]
    people = sum(len(town.people) for town in towns)
    return {
        "population": people,
        "share_infected": 1 - sum(town.people.count(NEVER_ILL) for town in towns) / people,
        "towns_reached": sum(town.peak > 0 for town in towns),
        "closures": sum(town.closures for town in towns),
    }
