"""Random charts with neighbours, and the comparison of swarms with the same entities as actors.

Floats are kept to multiples of a quarter, so that the order of a sum cannot show.
For a long run: python -m tests.swarm.space_charts FIRST LAST
"""

import json
import random
import sys
import warnings
from collections import Counter

import pytest

from fsm_actors import Chart, DataError, FsmWarning, Grid, Network, Plane, World
from fsm_actors.swarm import Swarm

MOODS = ["calm", "wary", "wild"]
STATES = ["one", "two", "three"]
KINDS = ["ant", "bee"]
NODES = 9


class Inventor:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        wrap, self.marks = rng.random() < 0.5, 0
        layers = {"food": 3, "wet": False, "height": [[x * y / 4 for y in range(5)] for x in range(6)], "soil": "calm"}
        self.space = [
            Plane(),
            Plane(8, 6.5, wrap),
            Grid(6, 5, wrap, layers=layers),
            Grid(6, 5, wrap, capacity=1, layers=layers),
            Grid(6, 5, wrap, capacity=2, layers=layers),
            Network([rng.sample(range(NODES), 2) for _ in range(NODES)], nodes=range(NODES)),
        ][seed % 6]
        self.on_grid, self.on_network = isinstance(self.space, Grid), isinstance(self.space, Network)
        self.writes = rng.random() < 0.5
        self.faulty = rng.random() < 0.3
        self.charts = {kind: self.chart(kind) for kind in KINDS}

    def pick(self, *texts):
        """One of `texts`, with each {word} replaced by what the method of that name gives."""
        first, *others = self.rng.choice([text for text in texts if text]).split("{")
        return first + "".join(getattr(self, word)() + rest for word, rest in (one.split("}") for one in others))

    def radius(self):
        return self.pick("0", "1", "1", "1.5", "2", "2", "3", "20", "inf", "abs(i) % 3", self.faulty and "i % 5 - 1")

    def search(self):
        return self.pick("{radius}", "{radius}", "{radius}, 'ant'", "{radius}, state='two'", "{radius}, 'bee', 'one'")

    def measure(self):
        return self.pick("o.node", "o.distance") if self.on_network else self.pick("o.dx", "o.dy", "o.x", "o.data.y")

    def theirs(self):
        faults = ["12 // (o.i % 7)", "o.sting"] * self.faulty
        return self.pick("o.i", "o.f", "{measure}", "{measure}", "o.i - i", "round(o.distance * 4)", "o.flag", *faults,
                         "(o.f if {their_test} else {measure})", "min({measure}, f)")  # fmt: skip

    def their_test(self):
        return self.pick("o.mood == mood", "o.mood != 'wild'", "o.is_in('two')", "not o.flag", "o.distance < 2",
                         "{measure} > 0", "o.i % 3 and 7 % (o.i % 3)", "o.flag or is_in('one')", "o.i > i",
                         "o == foe", "o.foe == me.ref", "o.ref != o.foe")  # fmt: skip

    def loop(self):
        return self.pick("for o in nearby({search})", "for o in nearby({search}) if {their_test}")

    def number(self):
        return self.pick(
            *("count(o {loop})", "count({their_test} {loop})", "sum({theirs} {loop})", "sum({theirs} {loop})"),
            *("mean(({theirs} {loop}), default=f)", "min(({theirs} {loop}), default=-1)", "len(nearby({search}))"),
            *("max(({theirs} {loop}), default=i)", "{of_nearest}", self.faulty and "max({theirs} {loop})"),
            self.on_grid and "cell.height",
        )

    def of_nearest(self):
        one = self.pick("nearest({search})", "nearest({search})", "neighbour(foe)")
        read = self.pick(
            "i",
            "distance" if one[2] == "a" or not self.on_network else "f",
            "is_in('one')",
            "node" if self.on_network else "dx",
        )
        return f"{one}.{read}" if self.faulty and self.rng.random() < 0.2 else f"({one}.{read} if {one} else 5)"

    def test(self):
        return self.pick(
            *("any({their_test} {loop})", "all({their_test} {loop})", "{number} > 2", "not nearest({search})"),
            *("i % 2 and {number} < 4", "nearby({search})", "flag"),
        )

    def move(self):
        if self.on_network:
            return self.pick(f"node = (node + i) % {NODES}", self.faulty and "node += 1")
        if self.on_grid:
            return self.pick("x += i % 3 - 1", "y += 1", "x, y = y, x", "x -= 7; y = i % 5")
        return self.pick(
            "x += f", "y -= 1.25", "x, y = y, x", "x += i % 3 - 1", self.faulty and "y += (inf if i % 9 == 0 else 1)"
        )

    def statement(self):
        self.marks += 1
        return self.pick(
            *[f"i = (i * 3 + floor({{number}} * 4) + {self.marks}) % 101"] * 3,
            *("f = floor({number} * 4) % 16 / 4", "flag = bool({test})", "{move}", "{move}", "{move}"),
            *("if {test}: {move}", "mood = 'wary' if {test} else 'wild'", not self.faulty and "if i % 23 == 0: stop()"),
            *("foe = nearest({search})", "foe = neighbour(foe) and neighbour(foe).foe or nearest(2)"),
            self.writes
            and self.pick("send_nearby({radius}, 'hello', n=i)", "if nearest(1): send(nearest(1), 'hello', n=1)"),
        )

    def statements(self):
        return [self.statement() for _ in range(self.rng.randint(1, 3))]

    def grazing(self):
        """The one place that uses each written layer."""
        return self.rng.choice(
            [
                ["if cell.food > 0: cell.food -= 1; i += 1\nelse: cell.food = i % 4"],
                ["i += cell.food", self.pick("f = floor({number}) % 4"), "cell.food = i % 5"],
                ["flag, cell.wet = cell.wet, not flag", self.move(), "cell.food += 1; i += cell.food"],
                [f"if flag:\n  {self.move()}\n  i += cell.soil == mood\n  cell.soil = mood"],
            ]
        )

    def chart(self, kind):
        rng = self.rng
        place = {"node": 0} if self.on_network else dict.fromkeys("xy", 0 if self.on_grid else 0.0)
        data = {
            **place,
            "i": 0,
            "f": 0.0,
            "flag": False,
            "mood": "calm",
            "foe": None,
            **({"sting": 2} if kind == "bee" else {}),
        }
        states = {}
        for name in STATES:
            state = states[name] = {"update": self.statements(), "on": {}}
            state["poll"] = [{"when": self.test(), "to": rng.choice(STATES), "do": self.statements()}]
            state["on"]["poke"] = {"when": self.test(), "do": [*self.statements(), "i += event.n"]}
            if rng.random() < 0.4:
                state["after"] = {rng.randint(1, 3): {"to": rng.choice(STATES), "do": self.statements()}}
            if name != "one" and rng.random() < 0.4:
                state["enter"] = self.statements()
        retry = self.pick("flag = not flag", "if i % 3: x += 1", "if i % 3 == 1: y -= 1")
        on = {"error.execution": {"do": "i = (i + 17) % 101"}}
        # With a capacity, it would show that actors handle all their events of a round one actor after the other.
        reply = [] if self.space.capacity else [self.move()]
        on["hello"] = {"do": ["i = (i * 2 + event.n + (me.sender == foe) + len(nearby(1))) % 101", *reply]}
        on["seen"] = {"do": ["i = (i * 2 + neighbour(event.other).i) % 101", "foe = event.other", *reply]}
        on["lost"] = {"do": "i = (i * 3 + (event.other == foe)) % 101"}
        for state in states.values():
            if rng.random() < 0.5:
                state["sense"] = rng.choice([1, 2, {"radius": 3, "chart": "bee"}, {"radius": 2, "state": "two"}])
                state["on"]["seen"] = {"when": "i % 5 == 0", **rng.choice([{"to": "one"}, {"push": "three"}])}
        states["three"]["on"]["lost"] = {"when": "i % 2", "pop": True}
        if self.space.capacity:
            on["blocked"] = {"do": [retry.replace("if", "i += 1\nif"), "f = (event.x + event.y) / 4"]}
        doc = {"chart": kind, "data": data, "fields": {"mood": MOODS, "foe": "ref"}, "states": states, "on": on}
        if self.on_grid and rng.random() < 0.5:
            states[rng.choice(STATES)]["update"] += self.grazing()
        elif self.on_grid:
            rule = {"when": "cell.food > i % 3", "do": ["cell.food -= 1", "i += 2", self.move()]}
            rng.choice([lambda: states["one"]["poll"].insert(0, rule), lambda: on.update(graze=rule)])()
        return Chart.from_dict(doc)

    def herds(self):
        """The name, chart, stage and entities of each swarm."""
        rng, herds = self.rng, []
        if self.on_network:
            places = [{"node": rng.randrange(NODES)} for _ in range(24)]
        elif self.space.capacity:
            cells = rng.sample([*range(30)] * self.space.capacity, 24)
            places = [{"x": cell // 5, "y": cell % 5} for cell in cells]
        else:
            parts = 1 if self.on_grid else 4.0
            places = [{name: type(parts)(rng.randint(-2, 7 * int(parts)) / parts) for name in "xy"} for _ in range(24)]
        for number in range(rng.randint(1, 3)):
            rows = [
                {**places.pop(), "i": rng.randrange(100), "f": rng.randrange(8) / 4, "mood": rng.choice(MOODS)}
                for _ in range(rng.randint(1, 8))
            ]
            herds.append((f"herd{number}", self.charts[rng.choice(KINDS)], rng.choice([0, 0, 1]), rows))
        return herds


class Run:
    """The herds in one world: those named in `as_swarms` as swarms, and the others as actors."""

    def __init__(self, inventor, herds, as_swarms):
        self.world, self.herds, self.as_swarms = World(1, headless=True, space=inventor.space), herds, as_swarms
        self.actors = {}
        for name, chart, stage, rows in herds:
            if name in as_swarms:
                data = {field: [row[field] for row in rows] for field in rows[0]}
                Swarm(chart, len(rows), data).attach(self.world, name, stage=stage)
            else:
                for number, row in enumerate(rows):
                    self.actors[name, number] = self.world.spawn(chart, f"{name}-{number}", row, stage=stage)

    def send(self, event):
        for name, _, _, rows in self.herds:
            for to in [name] if name in self.as_swarms else [f"{name}-{number}" for number in range(len(rows))]:
                if to in self.world:
                    self.world[to].send_nowait(event, n=3)

    def picture(self):
        found = {}
        for name, _, _, rows in self.herds:
            fields = [*rows[0], "flag"]
            if name in self.as_swarms:
                swarm = self.world[name].data.swarm
                columns = [getattr(swarm.data, field).tolist() for field in fields]
                for number in (~swarm.finished).nonzero()[0].tolist():
                    found[name, number] = swarm.states(number), [column[number] for column in columns]
            else:
                for number in range(len(rows)):
                    if (actor := self.actors[name, number]).alive:
                        found[name, number] = actor.states, [getattr(actor.data, field) for field in fields]
        return found | {name: layer.table() for name, layer in self.world.space.layers.items()}


def compare(seed, ticks=8):
    """Returns counts of what was compared."""
    inventor, counts = Inventor(seed), Counter()
    herds, rng = inventor.herds(), inventor.rng
    as_swarms = [name for name, *_ in herds if rng.random() < 0.6] or ["herd0"]
    actors, swarms = Run(inventor, herds, []), Run(inventor, herds, as_swarms)
    restored, before = None, actors.picture()
    for tick in range(ticks):
        event = rng.choice([None, "poke", "graze"])
        for run in (actors, swarms):
            if event:
                run.send(event)
        if tick == 3:
            saved = json.loads(json.dumps(swarms.world.snapshot()))
            restored = World.restore(saved, list(inventor.charts.values()), headless=True)
        try:
            actors.world.step()
        except (ArithmeticError, AttributeError, DataError):  # of an actor that had ended, and so could not take it
            with pytest.raises((ArithmeticError, AttributeError, DataError)):
                swarms.world.step()
            break
        swarms.world.step()
        expected, found = actors.picture(), swarms.picture()
        for key in {**expected, **found}:
            assert found.get(key) == expected.get(key), (
                f"seed {seed}, tick {tick}, {key}: {found.get(key)}, not {expected.get(key)}"
            )
            if key[0] in as_swarms:
                counts[type(inventor.space).__name__] += expected[key] != before[key]
        if tick == 3:
            restored.step()
            assert restored.digest() == swarms.world.digest(), f"seed {seed}"
        counts["sight"] += "sight" in json.dumps([swarms.world[name].data.swarm.snapshot() for name in as_swarms])
        counts["layers"] += expected.get("food") != before.get("food")
        before = expected
    counts["mixed"] += len(as_swarms) < len(herds)
    return counts


if __name__ == "__main__":
    warnings.simplefilter("error", FsmWarning)
    total = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            total += compare(seed)
        except Exception as error:
            print(seed, repr(error)[:400], getattr(error, "__notes__", ""))
    print(total)
