"""Exact timing, random activation and stages in scenario files."""

import json

import pytest

from fsm_actors import ChartError
from fsm_actors.scenario import Run
from tests.commands import command

PUMP = """
data: {seen: [], rounds: 0}
on: {ping: {do: "seen.append(round(now, 6))"}}
states:
  running: {after: {70ms: resting}}
  resting: {after: {40ms: {to: running, do: rounds += 1}}}
"""
EXACT = """
timing: exact
until: 2.345s
actors: [{chart: pump.yaml, name: p}]
events: [%s]
"""
TIMES = [0, 0.0137, 0.5, 1, 1, 1.2345, 2.345, 2.346]
EXACT %= ", ".join(f"{{at: {at}, to: p, send: ping}}" for at in TIMES)


def as_json(*words):
    return json.loads(command(*words, "--json").stdout)


@pytest.mark.parametrize("activation", ["ordered", "random"])
@pytest.mark.parametrize("rate", [0.1, 1, 60, 1000])
def test_events_and_the_end_are_exact_at_any_rate(scenario, rate, activation):
    result = Run(scenario(f"rate: {rate}\nactivation: {activation}{EXACT}", pump_yaml=PUMP)).play()
    assert result["time"] == 2.345
    assert result["actors"]["p"] == {"states": ["running"], "data": {"seen": TIMES[:-1], "rounds": 21}}


@pytest.mark.slow
@pytest.mark.parametrize("pause", ["0.0137", "0.3", "1", "1.2345"])
@pytest.mark.parametrize("rate", [1, 60])
def test_an_exact_run_is_the_same_when_it_is_resumed_and_replayed(scenario, rate, pause):
    whole = Run(scenario(f"rate: {rate}{EXACT}", pump_yaml=PUMP)).play()
    part = as_json("run", "scenario.yaml", "--until", pause, "--record", "run.db")
    assert part["time"] == float(pause) and as_json("replay", "run.db") == part
    assert as_json("run", "scenario.yaml", "--resume", "run.db") == whole
    assert as_json("replay", "run.db") == whole


def test_an_exact_event_that_does_not_fit_names_its_line(scenario):
    rules = "from dataclasses import dataclass\n@dataclass\nclass ping:\n    size: int"
    text = (
        "timing: exact\npython: rules.py\nactors: [{chart: unit.yaml, name: a}]\nevents: {at: 0.01, to: a, send: ping}"
    )
    with pytest.raises(ChartError, match=r"scenario\.yaml:4: the data does not fit"):
        Run(scenario(text, rules_py=rules)).play()


def turns(scenario, top, first=""):
    rules = "ORDER = []\ndef note(me): ORDER.append(me.name)\ndef measure(world): return {'order': ''.join(ORDER)}"
    actors = f"[{{chart: c.yaml, name: a, {first}}}, {{chart: c.yaml, name: b}}]"
    text = f"{top}\nrate: 1\nuntil: 20\npython: rules.py\nactors: {actors}"
    return Run(scenario(text, rules_py=rules, c_yaml="states: {s: {update: note}}")).play()["measures"]["order"]


def test_activation_and_stages_decide_the_order_of_turns(scenario):
    assert turns(scenario, "") == "ab" * 20
    shuffled = turns(scenario, "activation: random")
    assert {shuffled[n : n + 2] for n in range(0, 40, 2)} == {"ab", "ba"}
    assert turns(scenario, "activation: random", "stage: 1") == "ba" * 20


def test_an_unknown_activation_is_a_fault(scenario):
    with pytest.raises(ChartError, match=r"scenario\.yaml:1: .*`ordered` or `random`"):
        turns(scenario, "activation: shuffled")


@pytest.mark.parametrize("rate", [0.1, 60])
def test_an_exact_swarm_gets_events_at_their_moments(scenario, rate):
    chart = "data: {at: 0.0, n: 0}\nstates: {a: {on: {go: b}}, b: {after: {0.1s: {to: c, do: at = now + n}}}, c: }"
    events = "[{at: 0.013, to: s, send: go}, {at: 0.11, to: s, set: {n: 1}}, {at: 0.12, to: s, set: {n: 5}}]"
    text = (
        f"rate: {rate}\ntiming: exact\nuntil: 0.5\nactors: {{chart: s.yaml, swarm: true, count: 2}}\nevents: {events}"
    )
    run = Run(scenario(text, s_yaml=chart))
    assert run.play(lambda: list(run.world.to_frame()["at"])) == pytest.approx([1.113, 1.113])
