"""A long queue of deferred events costs in step with its length, and leaving offers out changes nothing."""

import copy
import random

import pytest

from fsm_actors import BUBBLE, Chart, FsmError, Machine, World
from fsm_actors.engine.run import offering, settle
from fsm_actors.engine.run.program import Route


@pytest.fixture
def offers(monkeypatch):
    made, offer = [], offering.offer
    for module in (offering, settle):
        monkeypatch.setattr(module, "offer", lambda *arguments: made.append(1) or offer(*arguments))
    return made


def desk(extra=None):
    chart = Chart("desk", {"served": [], "open": False})
    chart.state("idle").on("job.*", to="busy", do="served.append(event.n)")
    chart.state("busy").defer("job.*").on("next", to="idle")
    chart.defer("later")
    if extra:
        extra(chart)
    return chart


@pytest.mark.parametrize(
    "extra",
    [
        None,
        lambda chart: chart["busy"].on("job.*", when="open and len(served) < 3", to="idle"),
        lambda chart: chart.always(when="open and is_in('idle')", do="open = False"),
        lambda chart: chart.handle("job.*")(lambda: None),
    ],
)
@pytest.mark.parametrize("carry", [None, copy.deepcopy, lambda old: Machine.restore(old.chart, old.snapshot())])
def test_draining_is_linear_behind_events_that_stay(offers, extra, carry):
    machine, size = Machine(desk(extra)), 300
    for n in range(size):
        machine.send("later")
        machine.send(f"job.{n}", n=n)
    machine = carry(machine) if carry else machine
    for _ in range(size):
        machine.send("next")
    assert machine.data.served == list(range(size))
    assert len(offers) < 10 * size


def test_an_actor_drains_its_queue_in_linear_work(offers):
    world = World(rate=1, headless=True)
    ref = world.spawn(desk(lambda chart: chart["busy"].after(1, to="idle")))
    for n in range(300):
        ref.send_nowait("job", n=n)
    world.step(300)
    assert ref.data.served == list(range(300)) and len(offers) < 1500


def random_run(seed):
    """All that can be seen of a random chart with two regions, under random events."""
    draw, seen = random.Random(seed), []

    def asked(me, event):
        seen.append((event.type, vars(event).get("i")))
        me.data.n += len(seen) % 3 == 0
        return len(seen) % 7 == 0

    def decline(me, event):
        return None if asked(me, event) else BUBBLE

    guards = [
        None,
        "n % 3 == 0",
        "n % 2 == 1",
        "'i' in event and event.i % 4 == 0",
        "random() < 0.2",
        "1 / (n % 5) > 9",
    ]
    guards += [asked, "n > 1 and asked"]
    chart = Chart("c", {"n": 0}, parallel=True, bindings={"asked": asked}, max_steps=30, max_deferred=25)
    chart.on("error.*", do=[asked, "n += 1"])
    for region in (chart.state("left"), chart.state("right")):
        states = [region.state(name) for name in "abc"]
        for state in (*states, region):
            state.on("move", to=draw.choice(states))
            state.defer(*draw.sample("xyz", draw.randint(1, 3 if state is not region else 1)))
            for name in draw.sample("xyz", draw.randint(0, 2)):
                effect = draw.choice([asked, "n += 1", "emit('y')"])
                move = {"to": draw.choice(states)} if draw.random() < 0.4 else {}
                state.on(name, when=draw.choice(guards), do=effect, priority=draw.choice([0, 0, 1, -1]), **move)
            if draw.random() < 0.1:
                state.handle(draw.choice("xyz"))(decline)
            if draw.random() < 0.15:
                state.always(when=draw.choice(guards[1:5]), do=[asked, "n += 1"])
    try:
        machine = Machine(chart)
    except FsmError:
        return []
    for i in range(60):
        try:
            machine.send(draw.choice(["x", "y", "z", "move"]), i=i)
        except (FsmError, ZeroDivisionError) as error:
            seen.append(type(error))
        if i % 20 == 19:
            seen.append(machine.snapshot())
    return seen


def test_leaving_offers_out_changes_nothing(offers, monkeypatch):
    seeds = range(20)
    quick, fewer = list(map(random_run, seeds)), len(offers)
    monkeypatch.setattr(Route, "treats_events_alike", lambda route, me: False)
    assert list(map(random_run, seeds)) == quick
    assert len(offers) - fewer > 1.2 * fewer
