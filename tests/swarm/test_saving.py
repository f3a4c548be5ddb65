"""Snapshots of swarms, and swarms in worlds. Random charts are saved and restored in `test_differential`."""

import base64
import copy
from dataclasses import dataclass

import numpy as np
import pytest

from fsm_actors import Chart, SnapshotError, UsageError, World, transient
from fsm_actors.swarm import Swarm
from tests.swarm.charts import attempt, through_json


def guards(more=None):
    chart = Chart("guard", {"rounds": 0, "x": 0.0}, fields={"mood": ["calm", "wild"]})
    duty = chart.state("duty").on("alarm", push="alert", do="rounds += event.level").on("rest", to="off")
    duty.state("walking").after("random.uniform(0.1, 1)", to="looking").on_update("x += dt")
    duty.state("looking").every(0.3, to="walking", do="rounds += 1")
    duty.state("past", history="deep")
    chart.state("alert").after(0.5, pop=True)
    chart.state("off").poll(events=["bell"], to="past")
    if more:
        chart.state(more)
    return chart


def busy_swarm():
    swarm = Swarm(guards(), 12, seed=2**70)
    swarm.tick(0.5)
    swarm[:5].send("alarm", level=1)
    swarm[8:].send("rest")
    swarm[9].hold("bell")
    return swarm


def test_a_restored_swarm_goes_on_as_the_first_does():
    swarm = busy_swarm()
    twin = Swarm.restore(guards(), through_json(swarm.snapshot()))
    digests = set()
    for _ in range(20):
        for one in (swarm, twin):
            one.tick(0.1)
            one[::3].send("alarm", level=1)
        assert twin.snapshot() == swarm.snapshot() and twin.digest() == swarm.digest()
        digests.add(swarm.digest())
    assert len(digests) == 20


def test_the_digest_does_not_depend_on_how_the_work_was_divided():
    together, apart = Swarm(guards(), 6), Swarm(guards(), 6)
    together.send("alarm", level=1)
    for row in (4, 0, 5, 2, 1, 3):
        apart[row].send("alarm", level=1)
    assert together.digest() == apart.digest()
    apart.data.x[5] = 1e-300
    assert together.digest() != apart.digest()


def test_transient_fields_are_left_out():
    @dataclass
    class Data:
        cache: float = transient(1.5)

    swarm = Swarm(Chart("c", Data), 2)
    before = swarm.digest()
    swarm.set(cache=9.0)
    assert swarm.digest() == before
    assert Swarm.restore(swarm.chart, swarm.snapshot()).data.cache.tolist() == [1.5, 1.5]


def test_another_chart_or_version_is_refused():
    saved = busy_swarm().snapshot()
    for chart, given, words in [
        (guards("asleep"), saved, "'asleep' is new"),
        (Chart("other"), saved, "of the chart 'guard'"),
        (guards(), {**saved, "version": 2}, "upgrade"),
        (guards(), [], "not the snapshot"),
        (guards(), {**saved, "size": 10**12}, "`size`"),
    ]:
        with pytest.raises(SnapshotError, match=words):
            Swarm.restore(chart, given)


def test_a_damaged_snapshot_is_refused_or_runs():
    swarm, rng = busy_swarm(), np.random.default_rng(0)
    saved = swarm.snapshot()
    damaged = [{**saved, key: junk} for key in saved for junk in (None, -1, "x", [], {})]
    for name, text in saved["columns"].items():
        damaged.append({**saved, "columns": {key: one for key, one in saved["columns"].items() if key != name}})
        for _ in range(8):
            raw = bytearray(base64.b64decode(text))
            raw[rng.integers(len(raw))] = rng.choice([0, 1, 2, 4, 127, 255])
            damaged.append({**saved, "columns": {**saved["columns"], name: base64.b64encode(raw).decode()}})
    refused = 0
    for given in damaged:
        twin, error = attempt(Swarm.restore, swarm.chart, given)
        refused += error is not None
        assert error is None or isinstance(error, SnapshotError), error
        if twin:
            twin.hold("bell")
            twin.tick(1)
            twin.tick(1)
            assert twin.counts().total() + twin.finished.sum() == 12
    assert refused > len(damaged) / 4


def test_a_swarm_in_a_world_ticks_and_gets_mail_as_a_lone_one():
    world, swarm, lone = World(rate=10, headless=True), Swarm(guards(), 9), Swarm(guards(), 9)
    ref = swarm.attach(world, "guards")
    bell = Chart("bell")
    bell.state("still").on("ring", do="send('guards', 'alarm', level=2)")
    world.spawn(bell).send_nowait("ring")
    lone.send("alarm", level=2)
    world.step(8)
    ref.send_nowait("rest")
    ref.hold("bell")
    world.step(1)
    for turn in range(9):
        if turn == 8:
            lone.send("rest")
            lone.hold("bell")
        lone.tick(0.1)
    assert swarm.digest() == lone.digest() and ref.data.swarm is swarm and not swarm.is_in("off").any()
    assert world.counts() == {**swarm.counts(), "still": 1}
    with pytest.raises(UsageError, match="already"):
        swarm.attach(world, "again")
    ref.stop()
    world.step(3)
    assert world.counts() == {"still": 1} and swarm.digest() == lone.digest()


def test_an_entitys_error_leaves_the_world():
    world = World(headless=True)
    Swarm(Chart("c", {"x": 0.0}).poll(do="x = 1 / x"), 3).attach(world, "crowd")
    with pytest.raises(ZeroDivisionError):
        world.step()


def test_a_world_is_saved_with_its_swarm():
    world, chart = World(rate=10, headless=True), guards()
    swarm = Swarm(chart, 20)
    swarm.attach(world, "guards")
    world.spawn(chart, "captain")
    world.step(7)
    swarm[:4].send("alarm", level=1)
    twin = World.restore(through_json(world.snapshot()), charts=[guards()], headless=True)
    for one in (world, twin):
        one["guards"].send_nowait("alarm", level=3)
        one.step(12)
    assert twin.digest() == world.digest() and twin.counts() == world.counts() and twin.counts().total() == 21
    swarm.data.x[0] += 1
    assert twin.digest() != world.digest()


def test_a_copy_goes_on_by_itself():
    swarm = Swarm(guards(), 20, seed=1)
    swarm.tick(0.5)
    twin, before = copy.deepcopy(swarm), swarm.digest()
    twin.tick(0.5)
    assert swarm.digest() == before != twin.digest()
    swarm.tick(0.5)
    assert swarm.digest() == twin.digest()
