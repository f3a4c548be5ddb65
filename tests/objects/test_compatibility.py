"""Data that is no dataclass behaves as it always has, and a snapshot says what a restore could miss."""

import gc
import json
from dataclasses import dataclass

import pytest

import fsm_actors
from fsm_actors import Chart, FsmWarning, Machine, World


class Tally:
    def __init__(self):
        self.n = 0
        self.log = []


def tally(data=Tally):
    chart = Chart("c", data=data)
    chart.state("s").on("x", do="n += 1").on("fail", do="n = 1 // 0")
    return chart


def test_a_restart_shares_an_object_and_still_does_after_a_restore():
    chart, data, world = tally(), Tally(), World()
    world.spawn(chart, "a", data, on_error="restart")
    twin = World.restore(json.loads(json.dumps(world.snapshot())), [chart])
    for one in (world, twin):
        one["a"].send_nowait("x")
        one["a"].send_nowait("fail")
        one.step(2)
        assert (one.stats.restarts, one["a"].data.n) == (1, 1)
    assert world["a"].data is data


def test_registering_the_data_class_matters_only_where_its_attributes_cannot_be_saved():
    plain, taught = tally(), tally()
    taught.register(Tally, save=lambda data: 0, load=lambda _: Tally())
    worlds = [World(seed=1), World(seed=1)]
    for world, chart in zip(worlds, (plain, taught), strict=True):
        world.spawn(chart, "a", {"n": 3})
    assert worlds[0].digest() == worlds[1].digest()
    assert World.restore(worlds[1].snapshot(), [taught])["a"].data.n == 3
    worlds[1]["a"].data.log.append(object())
    assert World.restore(worlds[1].snapshot(), [taught])["a"].data.n == 0


@pytest.mark.parametrize("data", [Tally, {"n": 0, "log": []}])
def test_an_unknown_class_is_saved_with_a_warning_and_can_be_registered_later(data):
    @dataclass
    class Stranger:
        k: int

    chart, world = tally(data), World()
    machine = Machine(chart, {"log": [Stranger(1)]})
    world.spawn(chart, "a", {"log": [Stranger(2)]})
    with pytest.warns(FsmWarning, match=r"register\(Stranger\)"):
        alone = machine.snapshot()
    with pytest.warns(FsmWarning, match=r"register\(Stranger\)"):
        together = world.snapshot()
    later = tally(data)
    later.register(Stranger)
    assert Machine.restore(later, alone).data.log == [Stranger(1)]
    assert World.restore(together, [later])["a"].data.log == [Stranger(2)]


def test_importing_a_name_leaves_the_garbage_collector_alone(monkeypatch):
    monkeypatch.setattr(gc, "disable", lambda: pytest.fail("the collector belongs to the whole process"))
    assert fsm_actors.__getattr__("Chart") is Chart
