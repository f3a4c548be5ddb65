"""Random charts that write to each other, clone and end do the same as swarms and as actors."""

import random

import pytest

from fsm_actors import Chart, World
from fsm_actors.swarm import Swarm
from tests.effort import scaled

KINDS, SIZE, TICKS = ("ant", "bee"), 5, 9
EVENTS = ("a", "b", "c")


def effect(dice, in_mail):
    event = dice.choice(EVENTS)
    to = dice.choice(["friend", "friend", "foe", "me.ref", *["me.sender"] * 2 * in_mail])
    choices = [
        f"if {to} and fuel > 0: fuel -= 1; send({to}, '{event}', v=n, who={dice.choice(['me.ref', 'foe', 'friend'])})",
        f"if {to} and fuel > 0: fuel -= 1; send({to}, 'a' if n % 2 else 'b', v=3, who=foe if n % 3 else None)",
        f"if fuel > 0: fuel -= 1; send('hub', '{event}', v=n, who=friend)",
        f"if age_ < 2 and n % {dice.randint(2, 4)} == 0: age_ += 1; clone(n=n + 1, foe=me.ref)",
        f"if n % {dice.randint(7, 12)} == 0: stop()",
        "n = (n * 3 + (friend is None) + 2 * (friend == foe) + int(now * 4) + int(time_in_state * 4)) % 1009",
        "friend, foe = foe, friend or me.ref",
    ]
    if in_mail:
        choices += ["friend = event.who or me.sender", "foe = me.sender", f"emit('inner', v=n, who={to})"]
    return dice.choice(choices)


def random_chart(name, dice):
    names = ["s0", "s1", "s2"]

    def rule(in_mail):
        do = [effect(dice, in_mail) for _ in range(dice.randint(1, 3))]
        made = {"do": ["n = (n * 7 + event.v) % 1009"] * in_mail + do}
        return made | ({"to": dice.choice(names)} if dice.random() < 0.5 else {})

    states = {}
    for state in names:
        states[state] = body = {"on": {event: rule(True) for event in EVENTS if dice.random() < 0.85}}
        body["on"]["inner"] = {"do": "n += event.who == me.sender; foe = event.who"}
        if dice.random() < 0.7:
            body["update"] = ["fuel = 3", *rule(False)["do"]]
        if dice.random() < 0.5:
            body["after"] = {dice.choice([0, 0.25, 0.5]): rule(False)}
        if dice.random() < 0.3:
            body["poll"] = rule(False) | dice.choice([{"when": "n % 2"}, {"events": "a"}])
        if dice.random() < 0.3:
            body["exit"] = "if friend and fuel > 0: fuel -= 1; send(friend, 'c', v=1, who=me.ref)"
    data, fields = {"n": 0, "fuel": 3, "age_": 0}, {"friend": "ref", "foe": "ref"}
    return Chart.from_dict({"chart": name, "data": data, "fields": fields, "states": states})


HUB = Chart.from_dict(
    {
        "chart": "hub",
        "data": {"n": 0},
        "states": {
            "on_duty": {"on": {"*": {"do": "n = (n * 7 + event.v) % 1009; send(me.sender, 'b', v=n, who=event.who)"}}}
        },
    }
)


class Run:
    def __init__(self, seed, as_swarm):
        dice = random.Random(seed)
        self.charts, self.as_swarm = [random_chart(kind, dice) for kind in KINDS], as_swarm
        self.world = world = World(4, headless=True)
        world.step(dice.randrange(3))
        keep = dice.random() < 0.5
        for chart in self.charts:
            stage, starts = dice.randrange(2), [dice.randrange(1, 100) for _ in range(SIZE)]
            if chart.name in as_swarm:
                Swarm(chart, SIZE, data={"n": starts}, keep_finished=keep).attach(world, chart.name, stage=stage)
            for n in () if chart.name in as_swarm else starts:
                world.spawn(chart, data={"n": n}, stage=stage)
        world.spawn(HUB, "hub")
        everyone = self.living()
        for kind in KINDS:
            links = [{"friend": dice.choice(everyone), "foe": dice.choice(everyone)} for _ in range(SIZE)]
            for place, fields in enumerate(links):
                (world[kind].data.swarm[place] if kind in as_swarm else world.select(kind)[place]).set(**fields)
        for ref in dice.sample(everyone, 4):
            ref.send_nowait("a", v=1, who=None)

    def living(self):
        refs = []
        for kind in KINDS:
            if kind in self.as_swarm:
                swarm = self.world[kind].data.swarm
                refs += [swarm.ref(row) for row in (~swarm.finished).nonzero()[0]]
            else:
                refs += self.world.select(kind)
        return refs

    def restore(self):
        digest = self.world.digest()
        self.world = World.restore(self.world.snapshot(), charts=[*self.charts, HUB], headless=True)
        assert self.world.digest() == digest

    def step(self):
        self.world.step()
        everyone = self.living()
        places = {ref: place for place, ref in enumerate(everyone)} | {None: None, self.world["hub"]: "hub"}
        rows = [
            (list(ref.states), ref.data.n, places.get(ref.data.friend, "dead"), places.get(ref.data.foe, "dead"))
            for ref in everyone
        ]
        return rows, self.world["hub"].data.n, self.world.stats.dead_letters


@pytest.mark.parametrize("seed", range(scaled(8)))
def test_swarms_do_as_actors_do(seed):
    actors, swarms = Run(seed, ()), Run(seed, [KINDS, KINDS, KINDS[:1], KINDS[1:]][seed % 4])
    for tick in range(TICKS):
        assert swarms.step() == actors.step(), f"in tick {tick}"
        if tick == seed % TICKS:
            swarms.restore()
