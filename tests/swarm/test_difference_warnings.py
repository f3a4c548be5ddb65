"""Where a swarm cannot do what a machine or an actor does, it says so; and only there."""

import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from fsm_actors import Chart, FsmWarning, Machine, World
from fsm_actors.swarm import Swarm

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")

SMALL = np.array([200, 100], np.uint8)
BINDINGS = {
    "small": SMALL,
    "walls": np.array([True, True]),
    "counts": np.array([3, 0]),
    "rates": np.array([0.5, 2.0]),
    "rough": np.array([0.1, 0.2], np.float32),
    "rules": SimpleNamespace(tables={"cost": [SMALL], "gain": [[1, 2]]}),
}
HUGE = 2**53 + 1


def chart_for(text):
    chart = Chart("c", {"i": 0, "n": 0, "x": 0.0, "z": 0.0, "huge": HUGE}, bindings=BINDINGS)
    return chart.on("go", do=text).on("next", do="n = event.cost * 2").on("error.execution", do="n = -1")


def outcome(runner):
    runner.send("go")
    return [np.ravel(value).tolist()[0] for value in (runner.data.n, runner.data.z)]


def in_a_machine(chart):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return outcome(Machine(chart))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n = small[0] + small[1]", "uint8, which wraps around"),
        ("n = -small[i]", "uint8"),
        ("n = rules.tables['cost'][0][i] * 2", "uint8"),
        ("n = max(small[i], 1) * 2", "uint8"),
        ("n, x = [small[i], 1][i], 1; n += 100", "uint8"),
        ("emit('next', cost=small[i])", "uint8"),
        ("z = rough[i] * 3", "float32, which rounds"),
        ("n = rough[i] == 0.1", "float32"),
        ("n = walls[0] + walls[1]", "bools"),
        ("n = (rates[i] > 0) + (x == 0)", "bools"),
        ("n = counts[0] // counts[1]", "divides by NumPy's 0"),
        ("z = huge", r"beyond 2\*\*53"),
        ("n = max(huge, x) == huge", r"beyond 2\*\*53"),
        ("n = clamp(huge, x, huge) == huge", r"beyond 2\*\*53"),
        ("n = [huge, x][i] == huge", r"beyond 2\*\*53"),
        ("n = (huge if i == 0 else x) == huge", r"beyond 2\*\*53"),
        ("n = (huge if i == 0 else random()) == huge", r"beyond 2\*\*53"),
    ],
)
def test_a_difference_from_a_machine_is_named(text, cause):
    chart = chart_for(text)
    with pytest.warns(FsmWarning, match=f"warnings.py:.*in the effect .*differs from a Machine.*{cause}"):
        assert outcome(Swarm(chart, 2, {"i": [0, 1]})) != in_a_machine(chart)


@pytest.mark.parametrize(
    "text",
    [
        "n = int(small[0]) + int(small[1])",
        "n = small[i] if walls[i] and small[i] > 150 else 0",
        "n = rules.tables['gain'][0][i] * 200",
        "z = float(rough[i]) * 3",
        "z = counts[i] / rates[i] + walls[i] * 2",
        "n = int(counts[0]) // int(counts[1])",
        "z = min(huge, x) + float(huge)",
        "n = max(huge, i) - 1",
    ],
)
def test_what_agrees_gives_no_warning(text):
    assert outcome(Swarm(chart_for(text), 2, {"i": [0, 1]})) == in_a_machine(chart_for(text))


def test_a_huge_int_of_an_entity_that_is_not_selected_gives_no_warning():
    swarm = Swarm(chart_for("z = huge"), 2, {"huge": [7, HUGE]})
    swarm[0].send("go")
    assert swarm.data.z.tolist() == [7, 0]
    with pytest.warns(FsmWarning):
        swarm.send("go")
    swarm[0].send("go")  # the warning, though an error here, has left the swarm whole


def test_a_narrow_number_in_an_event_is_named():
    @dataclass
    class Next:
        cost: int

    swarm = Swarm(chart_for("pass"), 2)
    swarm.send("next", cost=np.int64(200))
    for event, fields in (("next", {"cost": SMALL[0]}), (Next(SMALL[0]), {})):
        with pytest.warns(FsmWarning, match="'cost' of the event .* uint8"):
            swarm.send(event, **fields)
    assert swarm.data.n.tolist() == [400, 400]


def test_assigning_to_a_named_tuple_is_named():
    class Point(NamedTuple):
        n: int = 0

    Swarm(Chart("reads", Point).on("go", when="n > 0", do="stop()"), 1)
    with pytest.warns(FsmWarning, match="cannot assign to a NamedTuple; make Point a dataclass"):
        swarm = Swarm(Chart("writes", Point).on("go", do="n += 1"), 1)
    swarm.send("go")
    assert swarm.data.n.tolist() == [1]


def test_a_swarm_with_no_seed_says_what_it_draws_in_a_world():
    dice, still = Chart("dice", {"x": 0.0}).poll(do="x = random()"), Chart("still")
    world, seeded = World(headless=True), World(seed=5, headless=True)
    Swarm(dice, 2).attach(world, "sheep")
    with pytest.warns(FsmWarning, match="'wolves' has no seed, so it draws the same numbers as the swarm 'sheep'"):
        Swarm(dice, 2).attach(world, "wolves")
    with pytest.warns(FsmWarning, match="ignores the world's seed"):
        Swarm(dice, 2).attach(seeded, "sheep")
    Swarm(dice, 2, seed=0).attach(seeded, "on purpose")
    Swarm(still, 2).attach(seeded, "stones")
    Swarm(dice, 2, seed=seeded.random.getrandbits(63)).attach(seeded, "wolves")
    seeded.step()
    first, same, own = (seeded[name].data.swarm.data.x.tolist() for name in ("sheep", "on purpose", "wolves"))
    assert first == same != own
