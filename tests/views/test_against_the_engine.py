"""Random charts: what lint calls impossible never happens, and what `explain` foretells does."""

import random
import xml.etree.ElementTree as ElementTree
from collections import Counter

import pytest

from fsm_actors import Chart, ChartError, FsmError, Livelock, Machine, Observer
from fsm_actors.chart.handles import model_of
from fsm_actors.describe import diagrams
from fsm_actors.errors import Where
from fsm_actors.views.lint import lint
from tests.effort import scaled

EVENTS = ["x", "y", "z.a"]


def random_chart(dice):
    names = []

    def shape(depth, region=False):
        names.append(name := f"s{len(names)}")
        state = {}
        if depth < 3 and dice.random() < (0.8 if region else 0.35):
            state["parallel"] = dice.random() < 0.3
            state["states"] = dict(shape(depth + 1, state["parallel"]) for _ in range(2))
            if dice.random() < 0.2:
                names.append(marker := f"s{len(names)}")
                state["states"][marker] = {"history": dice.choice(["shallow", "deep"])}
        elif not region and dice.random() < 0.08:
            state["final"] = True
        return name, state

    def rule():
        moves = [{"to": dice.choice(names)}] * 5 + [{"push": dice.choice(names)}, {"pop": True}, {}]
        extras = [
            ("when", dice.choice(["n > 0", "n < 2"]), 0.35),
            ("do", "n = (n + 1) % 3", 0.3),
            ("priority", 1, 0.15),
        ]
        return {**dice.choice(moves), **{key: value for key, value, chance in extras if dice.random() < chance}}

    def fill(state):
        if "history" not in state:
            patterns = dice.sample([*EVENTS, *EVENTS, "*", "z.*"], dice.randrange(3))
            state["on"] = {pattern: [rule() for _ in range(dice.choice([1, 1, 2]))] for pattern in patterns}
            for key, value in (
                ("always", rule()),
                ("done", rule()),
                ("defer", ["y"]),
                ("after", {"1s": rule(), "2s": rule()}),
            ):
                if dice.random() < 0.1:
                    state[key] = value
            for child in state.get("states", {}).values():
                fill(child)

    top = {"chart": "random", "data": {"n": 0}, "states": dict(shape(1) for _ in range(3))}
    fill(top)
    return Chart.from_dict(top)


def charts(count):
    dice = random.Random(7)
    while count:
        try:
            yield random_chart(dice), dice
            count -= 1
        except ChartError:
            pass


class Steps(Observer):
    def __init__(self):
        self.steps = []

    def on_step(self, step):
        self.steps.append(step)


@pytest.mark.slow
def test_what_lint_rules_out_never_happens():
    seen = Counter()
    for chart, dice in charts(scaled(40)):
        model = model_of(chart)
        places = [*model.nodes, *model.rules()]
        for line, place in enumerate(places):
            place.where = Where("chart", line)
        claims = [(finding.code, finding.severity, places[finding.where.line]) for finding in lint(model)]
        seen.update(code for code, _, _ in claims)
        for _ in range(4):
            watcher, stuck = Steps(), False
            try:
                machine = Machine(chart, observer=watcher)
                for _ in range(25):
                    machine.send(dice.choice(EVENTS)) if dice.random() < 0.8 else machine.tick(1.5)
            except FsmError as error:
                stuck = isinstance(error, Livelock)
            fired = {(rule.state, rule.number) for step in watcher.steps for rule in step.rules}
            for code, severity, place in claims:
                if code == "unreachable":
                    assert not any(place.path in step.entered for step in watcher.steps)
                elif code == "dead-end":
                    left = [step for step in watcher.steps if place.path in step.exited + step.paused]
                    assert all(place.path in step.entered or not step.rules for step in left) or severity == "note"
                elif code in ("shadowed", "pop-without-push", "never-done"):
                    assert (place.node.path, place.number) not in fired
                elif code == "always-loop" and severity == "error" and not place.node.states:
                    assert stuck or (place.node.path, place.number) not in fired
    codes = ("unreachable", "shadowed", "pop-without-push", "always-loop", "never-done")
    assert min(seen[code] for code in codes) >= scaled(1)


def test_explain_foretells_the_first_step():
    outcomes = Counter()
    for chart, dice in charts(scaled(40)):
        watcher = Steps()
        try:
            machine = Machine(chart, observer=watcher)
            for _ in range(15):
                name, before = dice.choice(EVENTS), (machine.states, machine.stacks, machine.data.n)
                watcher.steps.clear()
                told = machine.explain(name)
                assert (machine.states, machine.stacks, machine.data.n, watcher.steps) == (*before, [])
                missed = machine.unhandled
                machine.send(name)
                outcomes.update([told.outcome, *(answer.verdict for answer in told.answers)])
                if told.outcome == "taken":
                    step = watcher.steps[0]
                    assert sorted(told.taken_by) == sorted(rule.state or "/" for rule in step.rules)
                    assert (told.exited, told.paused, told.entered, told.resumed) == step[6:10]
                else:
                    assert (watcher.steps, machine.unhandled - missed) == ([], told.outcome == "unhandled")
        except FsmError:
            pass
    assert all(outcomes[word] for word in ("taken", "deferred", "unhandled", "refuses", "loses", "not asked"))


def test_every_state_of_any_chart_is_in_its_picture():
    pytest.importorskip("pygraphviz")
    for chart, _ in charts(25):
        model = model_of(chart)
        groups = {group.get("id") for group in ElementTree.fromstring(diagrams.svg(model)).iter()}
        assert groups >= {f"state-{node.index}" for node in model.nodes}
