"""Random charts, and the comparison of a swarm with one `Machine` for each of its entities.

For a long run: python -m tests.swarm.charts FIRST LAST
"""

import json
import random
import sys
from collections import Counter

import numpy as np

from fsm_actors import Chart, ChartError, Machine
from fsm_actors.chart.handles import model_of
from fsm_actors.engine.view import entity_of
from fsm_actors.swarm import Swarm

EVENTS = ["a", "b", "c", "d.x"]
MOODS = ["calm", "wary", "wild"]
DATA = {"trace": 0, "i": 1, "j": 2, "x": 0.5, "y": 1.5, "flag": False, "mood": "calm"}
INEXACT = [  # these may differ in their last bits, so the charts round them
    *("random.gammavariate(({i} % 4 + 1) / 2, 2)", "random.betavariate(0.5, {i} % 3 + 1)", "ln(abs({f}) + 0.3)"),
    *("random.lognormvariate({i} % 2, 0.5)", "random.weibullvariate(2, {i} % 3 + 0.5)", "random.normalvariate({f}, 1)"),
]


class Inventor:
    """Writes a chart in which every hook and effect stirs its own number into `trace`, so that order shows."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names, self.marks = [], 0
        self.faulty = rng.random() < 0.4
        self.features = {one for one in ("always", "stack", "timers", "emit", "poll", "gather") if rng.random() < 0.7}
        self.states = []
        self.doc = self.tree(0, "")
        self.doc.update(chart="random", data=DATA, fields={"mood": MOODS}, conditions={"big": "i > 1 or x > 1"})
        self.doc["limits"] = {"steps": 12, "frames": 3}
        for path, state in self.states:
            self.furnish(path, state)

    def chance(self, odds, feature=None):
        return self.rng.random() < odds and (feature is None or feature in self.features)

    def tree(self, depth, path):
        rng, state = self.rng, {}
        self.states.append((path, state))
        if depth == 0 or (depth < 4 and self.chance(0.65 - 0.13 * depth)):
            state["parallel"], state["states"] = self.chance(0.35), {}
            for number in range(rng.randint(2, 3)):
                name = f"s{len(self.names)}"
                self.names.append(f"{path}/{name}")
                child = state["states"][name] = self.tree(depth + 1, f"{path}/{name}")
                if "states" not in child and not state["parallel"] and self.chance(0.35 if depth else 0.1 * number):
                    child["final"] = True
            inside = [name for name in self.names if name.startswith(path + "/")]
            if self.chance(0.4):
                name = f"h{len(self.names)}"
                state["states"][name] = {"history": rng.choice(["shallow", "deep"])}
                if self.chance(0.3):
                    state["states"][name]["default"] = rng.choice([one for one in inside if "/h" not in one])
                self.names += [f"{path}/{name}"] * 2
                inside += [f"{path}/{name}"] * 2
            if self.chance(0.3):
                state["initial"] = rng.choice(inside)
        return state

    def furnish(self, path, state):
        rng = self.rng
        for kind in ("enter", "exit", "pause", "resume"):
            state[kind] = self.effects(0.2)
        for kind, odds in (("update", 0.4), ("paused", 0.3), ("setup", 0.1)):
            if self.chance(odds):
                state[kind] = self.effects(0.8)
        patterns = [*EVENTS, *EVENTS, "d.*", "*", "r", "r", *["error.execution"] * 2 * self.faulty]
        state["on"] = {name: self.rules(path) for name in rng.sample(patterns, rng.randint(0, 3))}
        if self.chance(0.3, "poll"):
            state["poll"] = self.rules(path)
        if self.chance(0.15, "always"):
            state["always"] = self.rules(path, when=f"random() < 0.4 and ({self.test(1)})")
        if self.chance(0.15, "gather"):
            state["gather"] = self.rules(path, events=rng.sample([*EVENTS, "r"], 2))
        if "states" in state and self.chance(0.6):
            state["done"] = self.rules(path)
        for kind in ("after", "every"):
            if self.chance(0.3, "timers"):
                delays = [
                    "0.1s",
                    "0.25s",
                    "1s",
                    "random.uniform(0.05, 0.6)",
                    "abs(i) % 3 + 1",
                    "'1s' if flag else '200ms'",
                ]
                delays += ["0s"] * (kind == "after") + ["i % 3 - 1"] * self.faulty
                state[kind] = {delay: self.rules(path) for delay in rng.sample(delays, rng.randint(1, 2))}

    def rules(self, path, **words):
        return [{**self.rule(path), **words} for _ in range(self.rng.randint(1, 2))]

    def rule(self, path):
        rng, rule = self.rng, {"do": self.effects(0.4)}
        home = path.rpartition("/")[0]
        near = [name for name in self.names if name.startswith(home + "/")]
        target = rng.choice(near if self.chance(0.7) else self.names)
        if self.chance(0.3, "stack"):
            rule["push"] = target
        elif self.chance(0.3, "stack"):
            rule.update({"pop": True, "result": rng.choice(["r", "a"])} if self.chance(0.5) else {"pop": True})
        elif self.chance(0.75):
            rule["to"] = [target, rng.choice(self.names)] if self.chance(0.15) else target
            if self.chance(0.15):
                rule["reenter"] = True
            elif self.chance(0.1):
                rule["within"] = home or "/"
        if self.chance(0.6):
            rule["when"] = self.test(2)
        if self.chance(0.2):
            rule["priority"] = rng.choice([-1, 1, 2])
        if self.chance(0.15):
            rule["events"] = rng.sample(EVENTS, rng.randint(1, 2))
        return rule

    def effects(self, odds):
        self.marks += 1
        effects = [f"trace = (trace * 31 + {self.marks}) % 1000003"]
        while self.chance(odds) and len(effects) < 4:
            effects.insert(self.rng.randint(0, len(effects)), self.statement())
        return effects

    def pick(self, *choices):
        """One of the texts, with {i}, {f}, {t} and {s} filled by an int, a float, a test and a statement."""
        depth, text = choices[0] - 1, self.rng.choice(choices[1:])
        for mark, make in (("{i}", self.whole), ("{f}", self.real), ("{t}", self.test), ("{s}", self.statement)):
            while mark in text:
                text = text.replace(mark, make(depth) if mark == "{s}" else f"({make(depth)})", 1)
        return text

    def statement(self, depth=3):
        choices = ["i = {i} % 7 - 2", "j = clamp({i}, -9, 9)", "x = clamp({f}, -9.0, 9.0)", "y += dt", "flag = {t}"]
        choices += ["y -= x * dt", "mood = random.choice(['calm', 'wild'])", "mood = 'wary' if {t} else mood"]
        choices += ["i, j = j, i", "trace = (trace + int(time_in_state * 64)) % 1000003"]
        choices += ["trace += event.type in ('a', 'done', 'after', 'r')"]
        if depth == 3:
            choices += ["if {t}:\n  {s}\nelse:\n  {s}"] + ["if random() < 0.1: stop()"] * self.chance(0.3)
        if "emit" in self.features:
            emit = f"emit({self.rng.choice(EVENTS)!r}, n={{i}}, m=mood)"
            choices += [f"if random() < 0.4: {emit}" if depth == 3 else emit] * 2
        return self.pick(depth, *choices)

    def whole(self, depth):
        choices = ["i", "j", "trace % 5", "0", "3", "flag + flag", "random.randint(-1, 4)"]
        if depth > 0:
            choices += ["{i} + {i}", "{i} - {i}", "{i} * {i}", "-{i}", "min({i}, {i})", "{i} if {t} else {i}"]
            choices += ["floor({f})", "round({f})", "{i} or {i}", "6 // i if i else 0", "[4, j, 6][{i} % 3]", "{i} & 5"]
            choices += ["random.poissonvariate(abs({i}) % 5 * 6)", "random.binomialvariate(abs({i}) % 5 * 20, 0.7)"]
            choices += ["random.choices([1, {i}, 5], [2, abs({f}), flag])[0]"]
            choices += ["random.poissonvariate({i} % 9 - 1)", "random.choices([1, 2], [{i}, j])[0]"] * self.faulty
            choices += ["{i} // {i}", "{i} % {i}", "event.n", "random.randrange({i})"] * self.faulty
        return self.pick(depth, *choices)

    def real(self, depth):
        choices = ["x", "y", "0.25", "now", "random()", "time_in_state"]
        if depth > 0:
            choices += ["{f} + {f}", "{f} - {i}", "{f} * {f}", "{i} / 4", "max({f}, {f})", "random.uniform({i}, {f})"]
            choices += ["{f} if {t} else {f}", "abs({f})", "{f} % 0.75", "sqrt(abs({f}))"]
            choices += ["random.triangular(-1, abs({f}), 0)", f"floor({self.rng.choice(INEXACT)} * 64) / 64"]
            choices += ["{f} / {i}", "sqrt({f})"] * self.faulty
        return self.pick(depth, *choices)

    def test(self, depth):
        state = self.rng.choice([name for name in self.names if "/h" not in name])
        choices = ["flag", "big", "random() < 0.5", "mood == 'calm'", "mood in ['wary', 'wild']", f"is_in({state!r})"]
        choices += ["trace % 2 == 0", "x > 0.5"]
        if depth > 0:
            choices += ["{t} and {t}", "{t} or {t}", "not {t}", "{f} < {f}", "{i} >= {f}", "{i} < {i} <= {i}"]
            choices += ["i != 0 and x / i > 0.2", "{i} in (0, 1, j)", "near({f}, {f}, 0.5)"]
            choices += ["event.m != mood", "1 / {i} > 0"] * self.faulty
        return self.pick(depth, *choices)

    def chart(self):
        """Drops the targets that the chart's checks refuse, such as a push on a parallel state."""
        for _, state in self.states:
            groups = [*state["on"].values(), *state.get("after", {}).values(), *state.get("every", {}).values()]
            groups += [state.get(kind, []) for kind in ("poll", "always", "gather", "done")]
            for rule in (rule for rules in groups for rule in rules):
                if ("push" in rule or "within" in rule or isinstance(rule.get("to"), list)) and not self.fits(
                    state, rule
                ):
                    for word in ("to", "push", "within", "reenter"):
                        rule.pop(word, None)
        return Chart.from_dict(self.doc)

    def fits(self, source, rule):
        def bare(state):
            kept = {key: state[key] for key in ("parallel", "history") if key in state}
            if state is source:
                kept["on"] = {"a": {word: rule[word] for word in ("to", "push", "within", "reenter") if word in rule}}
            if "states" in state:
                kept["states"] = {name: bare(child) for name, child in state["states"].items()}
            return kept

        try:
            Chart.from_dict({"chart": "bare", **bare(self.doc)})
        except ChartError:
            return False
        return True


def through_json(saved):
    return json.loads(json.dumps(saved, allow_nan=False, sort_keys=True))


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords), None
    except Exception as error:
        return None, error


def expect_same(swarm, machines, when=""):
    for name in DATA if swarm.chart.name == "random" else dir(swarm.data):
        ours, theirs = getattr(swarm.data, name).tolist(), [getattr(machine.data, name) for machine in machines]
        assert ours == theirs, f"{when}: {name} is {ours}, not {theirs}"
    assert [swarm.states(row) for row in range(len(swarm))] == [machine.states for machine in machines], when
    assert [swarm.outcome(row) for row in range(len(swarm))] == [machine.outcome for machine in machines], when
    assert swarm.finished.tolist() == [machine.finished for machine in machines], when
    assert swarm.counts() == Counter(path for machine in machines for path in machine.states), when
    assert swarm.unhandled == sum(machine.unhandled for machine in machines), when
    if len(stream := swarm._crowd.stream):
        assert stream.tolist() == [entity_of(machine).random.getstate() for machine in machines], when


def expect_like_errors(ours, theirs, when):
    kinds = {type(error) for error in theirs if error}
    if not (type(ours) in kinds if ours else not kinds):
        raise AssertionError(f"{when}: raised {ours!r}, not one of {kinds}") from ours


def compare(seed, size=10, calls=25, timing=None, scattered=False):
    """Runs one random chart both ways. Returns what came up on the way."""
    inventor, met = Inventor(seed), Counter()
    chart, rng = inventor.chart(), inventor.rng
    data = {
        "i": [rng.randint(-1, 3) for _ in range(size)],
        "x": [rng.random() * 2 - 0.5 for _ in range(size)],
        "mood": [rng.choice(MOODS) for _ in range(size)],
    }
    dice, paths = random.Random(seed), [node.path for node in model_of(chart).nodes[1:] if not node.history]
    starts = [dice.choice(paths) if scattered else None for _ in range(size)]
    started = [
        attempt(Machine, chart, {key: data[key][row] for key in data}, seed, row, state=starts[row], timing=timing)
        for row in range(size)
    ]
    swarm, error = attempt(Swarm, chart, size, data, seed, state=np.array(starts), timing=timing)
    expect_like_errors(error, [error for _, error in started], f"chart {seed}, start")
    machines = [machine for machine, _ in started]
    for call in range(calls if swarm else 0):
        when = f"chart {seed}, call {call}"
        rows = rng.sample(range(size), size if rng.random() < 0.5 else rng.randint(0, size))
        if rng.random() < 0.5:
            rows.sort()
            some = swarm[np.isin(np.arange(size), rows)]
        else:
            some = swarm[rows]
        method = rng.choice(["send"] * 8 + ["tick"] * 6 + ["set", "hold", "release"])
        arguments, own = [rng.choice(EVENTS)], {}
        if method == "tick":
            some, rows, arguments = (
                swarm,
                range(size),
                [rng.choice([1 / 60, 0.1, 0.25, 0.7, 1 / 7, 0.0, *[1 / 11, 2] * bool(timing)])],
            )
        elif method == "set":
            arguments, own = [], {"i": [rng.randint(-1, 3) for _ in rows]}
        elif method == "send":
            own = {"n": [rng.randint(0, 3) for _ in rows], "m": [rng.choice(MOODS) for _ in rows]}
        _, error = attempt(getattr(some, method), *arguments, **{key: np.array(own[key]) for key in own})
        errors = [
            attempt(getattr(machines[row], method), *arguments, **{key: own[key][at] for key in own})[1]
            for at, row in enumerate(rows)
        ]
        expect_like_errors(error, errors, when)
        expect_same(swarm, machines, f"{when}, {method} {arguments}")
        met.update({type(error).__name__: 1, "frames": any(machine.stacks for machine in machines)})
        met.update(finished=bool(swarm.finished.any()), apart=len({tuple(one.states) for one in machines}) > 1)
        if rng.random() < 0.1:
            digest, swarm = swarm.digest(), Swarm.restore(chart, json.loads(json.dumps(swarm.snapshot())))
            assert swarm.digest() == digest, when
    return met


if __name__ == "__main__":
    total = Counter()
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        found, failure = attempt(compare, number, timing=[None, "exact"][number % 2], scattered=number % 3 == 0)
        total.update(found or {"mismatches": failure is not None})
        if failure:
            print(number, f"{failure!r:.400}")
    print(dict(total))
