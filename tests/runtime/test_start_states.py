"""`state=` on machines, actors and swarms."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from fsm_actors import Chart, IllegalTransition, Machine, SnapshotError, UnknownName, UsageError, World
from fsm_actors.swarm import Swarm, starts


@dataclass
class Order:
    trail: int = 0


def orders(paid="paid"):
    chart = Chart("order", data=Order)
    chart.state("new")
    open_ = chart.state(paid, parallel=True)
    open_.on_enter("trail = trail * 10 + 1")
    for digit, name in ((2, "box"), (4, "bill")):
        region = open_.state(name)
        region.on_enter(f"trail = trail * 10 + {digit}")
        region.state("waiting")
        region.state(f"{name}_sent").on_enter(f"trail = trail * 10 + {digit + 1}")
    region.state("last", history="shallow")
    open_.after(5, to="done")
    chart.state("done", final=True)
    chart.on("fail", do="trail = 1 // 0")
    chart.on("reset", to="new")
    return chart


STARTS = [
    (None, ["new"], 0),
    ("paid", ["paid/box/waiting", "paid/bill/waiting"], 124),
    ("bill_sent", ["paid/box/waiting", "paid/bill/bill_sent"], 1245),
    (["bill_sent", "/paid/box/box_sent"], ["paid/box/box_sent", "paid/bill/bill_sent"], 12345),
    ("done", [], 0),
]


@pytest.mark.parametrize(("state", "leaves", "trail"), STARTS)
def test_the_enter_hooks_run_on_the_way(state, leaves, trail):
    chart = orders()
    swarm = Swarm(chart, 3, state=state)
    assert (swarm.states(2), swarm.data.trail[2]) == (leaves, trail)
    with World(headless=True) as world:
        for one in (Machine(chart, state=state), world.spawn(chart, state=state)):
            assert (list(one.states), one.data.trail) == (leaves, trail)


@pytest.mark.parametrize(
    ("state", "error", "text"),
    [
        ("payd", UnknownName, "paid"),
        ("waiting", UnknownName, "could mean"),
        (["new", "paid"], IllegalTransition, "different regions"),
        ("last", IllegalTransition, "history"),
        ("/", IllegalTransition, "chart itself"),
        ([], UsageError, "at least one"),
        ({"paid": 1}, UsageError, "not a state"),
    ],
)
def test_a_wrong_start_is_refused(state, error, text):
    chart = orders()
    with World(headless=True) as world:
        for start in (Machine, world.spawn, lambda chart, state: Swarm(chart, 5, state=state)):
            with pytest.raises(error, match=f"'order' cannot start in state=.*{text}"):
                start(chart, state=state)
        assert not world.actors
    with pytest.raises(error, match=f"for entity 1, .*{text}"):
        Swarm(chart, 3, state=["new", state, state])


def test_each_entity_of_a_swarm_can_have_its_own_start(monkeypatch):
    chart, looked_up, start_of = orders(), [], starts.start_of
    monkeypatch.setattr(starts, "start_of", lambda *arguments: looked_up.append(1) or start_of(*arguments))
    swarm = Swarm(chart, 5000, state=[state for state, _, _ in STARTS] * 1000)
    assert len(looked_up) == 6  # each distinct start, and the usual one that clones take
    assert [(swarm.states(i), swarm.data.trail[i]) for i in range(5, 10)] == [one[1:] for one in STARTS]
    swarm.tick(5)
    assert swarm.counts() == {"new": 1000}

    regions = ["box_sent", "bill_sent"]
    assert Swarm(chart, 2, state=regions).data.trail.tolist() == [12345, 12345]
    assert Swarm(chart, 2, state=np.array(regions)).data.trail.tolist() == [1234, 1245]
    assert Swarm(chart, 2, state=["new", "paid"]).data.trail.tolist() == [0, 124]
    assert not Swarm(chart, 0, state=[]).counts()
    with pytest.raises(UsageError, match="2 items for 3 entities"):
        Swarm(chart, 3, state=np.array(regions))


def restarted(world):
    world["one"].send_nowait("fail")
    world.step()
    return world["one"].states[0], world["one"].data.trail


def test_a_restart_starts_there_again_and_follows_renames():
    with World(headless=True) as world:
        world.spawn(orders(), "one", state="box_sent", on_error="restart")
        assert restarted(world) == ("paid/box/box_sent", 1234)
        world["one"].send_nowait("reset")
        world.step()
        saved = json.loads(json.dumps(world.snapshot()))
        world.reload(orders("settled"), rename_states={"paid": "settled"})
        assert restarted(world) == ("settled/box/box_sent", 1234)
    with World.restore(saved, [orders("settled")], headless=True, rename_states={"paid": "settled"}) as world:
        assert restarted(world) == ("settled/box/box_sent", 1234)
    with pytest.raises(SnapshotError, match="can no longer start in 'paid/box/box_sent'"):
        World.restore(saved, [orders("settled")], headless=True)
    with World.restore(saved, [orders("settled")], headless=True, fallback=True) as world:
        assert restarted(world) == ("new", 0)
