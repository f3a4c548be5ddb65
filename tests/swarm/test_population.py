"""Ids, `add`, `remove`, `clone` and `keep_finished`."""

import copy
import json

import numpy as np
import pytest

from fsm_actors import Chart, ChartError, DataError, Grid, Machine, SnapshotError, UsageError, World, limits
from fsm_actors.swarm import Swarm


def chart_of(states, **data):
    return Chart.from_dict({"chart": "cell", "data": {"n": 0, **data}, "states": states})


BUSY = chart_of(
    {
        "main": {
            "on": {"nap": {"push": "napping"}, "away": "out"},
            "states": {
                "back": {"history": "shallow"},
                "one": {"enter": "x += random()", "after": {"random.uniform(0, 1)": "two"}},
                "two": {"every": {0.3: {"do": "n += 1"}}, "poll": {"events": "key", "to": "one"}},
            },
        },
        "out": {"after": {0.5: "back"}},
        "napping": {"paused": "n += 0", "after": {0.7: {"pop": True}}},
    },
    x=0.0,
)
MORTAL = chart_of({"alive": {"on": {"die": "dead"}, "exit": "n += 100"}, "dead": {"final": True}})


@pytest.mark.parametrize("timing", ["tick", "exact"])
def test_each_entity_runs_as_the_machine_of_its_id_while_rows_come_and_go(timing):
    dice, swarm = np.random.default_rng(1), Swarm(BUSY, 4, seed=3, timing=timing)
    machines = {number: Machine(BUSY, seed=3, entity=number, timing=timing) for number in range(4)}
    for step in range(40):
        for number in swarm.add(int(dice.integers(3))).ids.tolist():
            machines[number] = Machine(BUSY, seed=3, entity=number, timing=timing)
        swarm[dice.random(len(swarm)) < 0.12].remove()
        some, event = swarm[dice.random(len(swarm)) < 0.3], str(dice.choice(["nap", "away", "key"]))
        some.send(event)
        for number in some.ids.tolist():
            machines[number].send(event)
        if step % 7 == 0:
            swarm = Swarm.restore(BUSY, json.loads(json.dumps(swarm.snapshot())))
        swarm.tick(0.25)
        for row, number in enumerate(swarm.ids.tolist()):
            (one := machines[number]).tick(0.25)
            assert (swarm.states(row), swarm.data.x[row], swarm.data.n[row]) == (one.states, one.data.x, one.data.n)
    assert 0 < len(swarm) < len(machines) - 10


def test_a_selection_stays_with_its_entities():
    swarm = Swarm(MORTAL, 6, data={"n": range(6)})
    by_mask, by_index = swarm[swarm.data.n >= 3], swarm[[5, 0, 2]]
    swarm[[0, 1, 4]].remove()
    swarm.add(3, {"n": 9})
    assert (by_mask.ids.tolist(), by_index.ids.tolist()) == ([3, 5], [5, 2])
    by_index.set(n=[50, 20])
    assert swarm.data.n.tolist() == [20, 3, 50, 9, 9, 9]
    swarm.remove()
    assert len(swarm) == len(by_mask) == 0
    assert swarm.add(1).ids.tolist() == [9]


def test_bad_input_adds_no_one():
    swarm = Swarm(MORTAL, 2)
    digest = swarm.digest()
    for arguments in [(-1,), (1.5,), (limits.SWARM_SIZE,), (2, {"n": [1, 2, 3]}), (2, {"m": 1})]:
        with pytest.raises((UsageError, DataError), match=r"whole number|shape|no data field"):
            swarm.add(*arguments)
    assert swarm.digest() == digest


def test_the_finished_lose_their_rows_when_the_tick_ends():
    swarm = Swarm(MORTAL, 3, keep_finished=False)
    swarm[1].send("die")
    assert swarm.finished.tolist() == [False, True, False]
    swarm = copy.deepcopy(swarm)
    swarm.tick(1)
    assert swarm.ids.tolist() == [0, 2]


def test_in_a_world_that_is_after_the_mail_of_the_tick():
    world, swarm, sizes = World(headless=True), Swarm(MORTAL, 3, keep_finished=False), []
    swarm.attach(world, "cells")
    killer = world.spawn(chart_of({"on_duty": {"update": "send(prey, 'die')"}}, prey=None), data={"prey": swarm.ref(1)})
    world.after_tick(lambda *_: sizes.append(len(swarm)))
    world.step()
    assert sizes == [2]
    assert not killer.data.prey.alive
    assert world.counts() == {"alive": 2, "on_duty": 1}


def test_clones_copy_the_data_start_afresh_and_come_in_their_makers_order():
    states = {"young": {"enter": "n += 1", "on": {"grow": "old"}, "update": "if n == 21: clone(x=1)"}}
    swarm = Swarm(chart_of({**states, "old": {"update": "clone(); x = 7"}}, x=0), 3, data={"n": [10, 20, 30]})
    swarm[[0, 2]].send("grow")
    swarm.tick(1)
    assert swarm.data.n.tolist() == [11, 21, 31, 12, 22, 32]
    assert swarm.data.x.tolist() == [7, 0, 7, 0, 1, 0]
    assert swarm.counts() == {"young": 4, "old": 2}


def test_a_clone_for_a_full_cell_is_not_made():
    states = {"on_duty": {"on": {"go": {"do": "clone(x=5)"}, "blocked": {"do": "n = 10 + event.x"}}}}
    swarm, world = (
        Swarm(chart_of(states, x=0, y=0), 2, data={"x": [0, 2]}),
        World(space=Grid(4, 1, True, 1), headless=True),
    )
    swarm.attach(world, "cells").send_nowait("go")
    world.step()
    assert (swarm.data.x.tolist(), swarm.data.n.tolist()) == ([0, 2, 1], [0, 11, 0])


def test_a_runaway_clone_meets_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "SWARM_CLONE_BYTES", 100_000)
    chart = chart_of({"on_duty": {"update": "clone(); clone()", "on": {"error.execution": {"do": "n += 1"}}}})
    swarm, world = Swarm(chart, 1), World(headless=True)
    swarm.attach(world, "cells")
    with pytest.raises(UsageError, match="`clone` can take a swarm of this chart to 2,040 rows"):
        world.step(20)
    assert len(swarm) <= 2040


def test_clones_that_clone_as_they_start_meet_a_limit():
    chart = chart_of({"new": {"always": {"when": "n > 0", "to": "old", "do": "clone()"}}, "old": {}})
    swarm = Swarm(chart, 1)
    with pytest.raises(UsageError, match="each made another"):
        swarm.set(n=1)
    swarm.tick(1)


@pytest.mark.parametrize(
    ("state", "options", "words"),
    [
        ({"enter": "clone()"}, {}, "starts before it is attached, so it cannot use `clone`"),
        ({"enter": "n = me.ref is None"}, {}, "cannot use `me.ref`"),
        ({"update": "clone()"}, {"timing": "exact"}, "exact swarm cannot use `clone`"),
        ({"update": "send('a', 'hi')"}, {"timing": "exact"}, "exact swarm cannot use `send`"),
        ({"update": "n = clone() is None"}, {}, "`clone` gives no value"),
        ({"update": "clone(n=n / 2)"}, {}, "cannot hold a float"),
        ({}, {"timing": "exact", "keep_finished": False}, "cannot have keep_finished"),
    ],
)
def test_what_cannot_work_is_refused_by_name(state, options, words):
    with pytest.raises((ChartError, UsageError), match=words):
        Swarm(chart_of({"on_duty": state}), 2, **options)


def test_the_next_id_is_saved_and_checked():
    swarm = Swarm(MORTAL, 3)
    swarm[2].remove()
    assert swarm.digest() != Swarm(MORTAL, 2).digest()
    assert swarm.to_frame()["id"].tolist() == [0, 1]
    assert copy.deepcopy(swarm).add(1).ids.tolist() == [3]
    swarm.add(1)
    swarm[0].remove()
    with pytest.raises(SnapshotError, match="ids are wrong"):
        Swarm.restore(MORTAL, swarm.snapshot() | {"next_id": 3})


def test_a_rewind_brings_back_the_rows_in_the_same_swarm():
    states = {"on_duty": {"update": "n += 1\nif random() < 0.4: clone()\nelif random() < 0.4: stop()"}}
    swarm, world = Swarm(chart_of(states), 20, seed=1, keep_finished=False), World(headless=True)
    swarm.attach(world, "cells")
    marks, digests = [], []
    for _ in range(4):
        marks.append(world.checkpoint())
        digests.append((world.digest(), swarm.ids.tolist()))
        world.step()
    for place in (2, 0, 1):
        world.rewind(marks[place])
        assert (world.digest(), swarm.ids.tolist()) == digests[place]
        world.step()
        assert (world.digest(), swarm.ids.tolist()) == digests[place + 1]
