"""Tables are bounded by the chart, not by the configurations or the event names that a run meets."""

import random
import subprocess
import sys
import tracemalloc
from functools import partial

import pytest

from fsm_actors import Chart, Machine
from fsm_actors.chart.spec import StateSpec
from fsm_actors.engine.__main__ import listing
from fsm_actors.engine.compile.program import program_of
from tests.counting import calls_in


def switches(count):
    chart = Chart("switches", parallel=True)
    for i in range(count):
        region = chart.state(f"r{i}")
        low, high = region.state("low"), region.state("high")
        low.on([f"flip{i}", "all"], to=high), high.on([f"flip{i}", "all"], to=low)
    return chart


def growth(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_thirty_regions_need_no_memory_for_new_configurations():
    machine, dice, high = Machine(switches(30)), random.Random(1), [False] * 30
    for name in [*(f"flip{i}" for i in range(30)), "all"]:
        machine.send(name), machine.send(name), machine.send(name), machine.send(name)

    def wander():
        for turn in range(3000):
            i = dice.randrange(30)
            machine.send(f"flip{i}")
            high[i] ^= True
            if turn % 100 == 0:
                machine.send("all")
                high[:] = [not bit for bit in high]

    assert growth(wander) < 50_000
    assert [path.endswith("high") for path in machine.states] == high


def test_an_event_for_many_regions_remembers_only_some_of_their_configurations():
    chart = switches(12)
    machine, dice = Machine(chart), random.Random(1)
    for _ in range(600):
        machine.send(f"flip{dice.randrange(12)}")
        machine.send("all")
    assert len(program_of(chart).inbound["all"].route.together) <= 256


def test_an_event_makes_as_many_calls_among_thirty_regions_as_among_two():
    def calls(count):
        machine = Machine(switches(count))
        for _ in range(3):
            machine.send("flip1")
        return calls_in(partial(machine.send, "flip1")).total()

    assert calls(30) == calls(2) == 2  # `send`, and one generated function


@pytest.mark.slow
def test_endless_event_names_do_not_grow_the_tables():
    chart = Chart("any", {"n": 0})
    chart.state("a").on("user.*", do="n += 1")
    machine = Machine(chart)
    assert growth(lambda: [machine.send(f"user.{i}") for i in range(20_000)] and None) < 2_500_000
    assert machine.data.n == 20_000


def test_rules_from_any_state_to_any_other_make_code_in_line_with_their_number():
    def size(count):
        chart = Chart("graph")
        for i in range(count):
            chart.on("go", when=f"event.k == {i}", to=chart.state(f"s{i}"))
        machine = Machine(chart)
        machine.send("go", k=count - 1)
        assert machine.states == [f"s{count - 1}"]
        return sum(map(len, listing(program_of(chart))))

    assert size(100) < 11 * size(10)


def test_finding_a_state_by_name_does_not_walk_the_chart_each_time(monkeypatch):
    chart = Chart("c")
    group = chart.state("group")
    assert group.state("first") == chart["first"]
    monkeypatch.setattr(StateSpec, "walk", None)
    assert group.state("second") == chart["second"]


def test_the_generated_code_can_be_printed(tmp_path):
    path = tmp_path / "door.yaml"
    path.write_text("{data: {n: 0}, states: {shut: {on: {push: open}}, open: {update: n += 1}}}")
    done = subprocess.run([sys.executable, "-m", "fsm_actors.engine", path], capture_output=True, text=True, check=True)
    assert "# on 'push' in shut" in done.stdout
    compile(done.stdout, "listing", "exec")
