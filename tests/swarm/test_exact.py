"""Exact timing on machines and swarms, alone and in a world."""

from collections import Counter

import pytest

from fsm_actors import Chart, Livelock, Machine, Observer, SnapshotError, UsageError, World
from fsm_actors.swarm import Swarm, ticking
from tests.swarm.charts import through_json


def lamps(on="random.expovariate(2)", off=0.11, **lit):
    states = {
        "dark": {"after": {off: "lit"}, "on": {"poke": {"do": "poked = now"}}},
        "lit": {"enter": ["n += 1", "last = now"], "after": {on: "dark"}, **lit},
    }
    return Chart.from_dict({"chart": "lamp", "data": {"n": 0, "last": 0.0, "poked": 0.0, "x": 0.0}, "states": states})


def exact_world(rate=60, **options):
    return World(rate=rate, headless=True, timing="exact", **options)


@pytest.mark.parametrize("cuts", [[20], [1 / 11] * 220, [0, 0.013, 7, 0, 12.987]])
@pytest.mark.parametrize("on", ["random.uniform(0, 1)", 1 / 11, 0])
def test_the_cuts_between_ticks_do_not_matter(cuts, on):
    chart = lamps(on, off=1 / 11)
    whole, machine = (Machine(chart, seed=3, entity=4, timing="exact") for _ in range(2))
    swarm = Swarm(chart, 5, seed=3, timing="exact")
    whole.tick(20.01)
    for number, dt in enumerate([*cuts, 0.01]):
        machine.tick(dt)
        swarm.tick(dt)
        if number < 8:
            machine = Machine.restore(chart, through_json(machine.snapshot()))
            swarm = Swarm.restore(chart, through_json(swarm.snapshot()))
    assert (
        (machine.data.n, machine.data.last) == (swarm.data.n[4], swarm.data.last[4]) == (whole.data.n, whole.data.last)
    )
    assert whole.data.n > 20 and machine.now == swarm.now == whole.now


def test_a_machine_does_what_an_actor_does():
    chart = lamps(0.07, update="x += dt * time_in_state")
    machine, swarm = Machine(chart, timing="exact"), Swarm(chart, 1, timing="exact")
    with exact_world(10) as world:
        actor, attached = world.spawn(chart), Swarm(chart, 1, timing="exact")
        attached.attach(world, "lamps")
        world.step(90)
        for _ in range(90):
            machine.tick(0.1)
            swarm.tick(0.1)
        assert actor.data == machine.data and (actor.data.n, actor.data.last) == (50, 8.93)
        assert actor.data.x == swarm.data.x[0] == attached.data.x[0] > 0


def test_the_passes_follow_the_longest_chain_and_not_the_size(monkeypatch):
    passes, fire_due = [], ticking._fire_due
    monkeypatch.setattr(ticking, "_fire_due", lambda *arguments: passes.append(1) or fire_due(*arguments))
    swarm = Swarm(lamps(), 10_000, timing="exact")
    swarm.tick(5)
    assert len(passes) <= 2 * swarm.data.n.max() + 1 < 60


def test_a_loop_of_zero_delays_is_a_livelock():
    states = {"a": {"after": {0: "b"}}, "b": {"after": {0: "a"}}, "c": {"after": {0.5: "d"}}, "d": {}}
    chart = Chart.from_dict({"chart": "loop", "limits": {"steps": 20}, "states": states})
    swarm = Swarm(chart, 2, state=["c", "a"], timing="exact")
    for one in (Machine(chart, timing="exact"), swarm):
        with pytest.raises(Livelock, match="time has stood still at 0 s in the chart 'loop'"):
            one.tick(1)
    assert swarm.states(0) == ["d"]


def test_wrong_timings_are_refused():
    chart = lamps()
    for make in (Machine, lambda chart, timing: Swarm(chart, 1, timing=timing)):
        with pytest.raises(UsageError, match="exact"):
            make(chart, timing="exakt")
        made = make(chart, timing=None)
        assert made.timing == "tick" and "timing" not in made.snapshot()
        with pytest.raises(SnapshotError, match="timing"):
            type(made).restore(chart, {**made.snapshot(), "timing": "soon"})
    for ours, theirs in (("exact", None), (None, "exact")):
        with pytest.raises(UsageError, match="and its world has"):
            Swarm(chart, 1, timing=ours).attach(World(headless=True, timing=theirs), "lamps")
    swarm = Swarm(chart, 1, timing="exact")
    swarm.attach(exact_world(), "lamps")
    with pytest.raises(UsageError, match="time of its world"):
        swarm.tick(1)


def test_an_attached_swarm_is_on_time_for_mail_and_for_readers():
    chart, seen = lamps(), []
    swarm, alone = (Swarm(chart, 50, seed=1, timing="exact") for _ in range(2))
    clerk = Chart("clerk")
    clerk.state("busy").after(1.25, do=lambda me: (seen.append(me.world.counts()), me.send("lamps", "poke")))
    with exact_world(1) as world:
        swarm.attach(world, "lamps")
        world.spawn(clerk)
        view = swarm.data.n
        world.step(seconds=2.6)
        alone.tick(1.25)
        assert seen == [alone.counts() + Counter(busy=1)]
        alone.send("poke")
        alone.tick(1.35)
        assert view.tolist() == alone.data.n.tolist() and set(swarm.data.poked) == {0, 1.25}
        assert swarm.data.poked.tolist() == alone.data.poked.tolist() and swarm.now == 2.6


class Ticks(Observer):
    count = 0

    def on_tick(self, world):
        self.count += 1


@pytest.mark.parametrize(("lit", "most"), [({}, 1), ({"update": "x += dt"}, 70)])
def test_an_attached_swarm_lets_the_world_jump(lit, most):
    swarm, ticks = Swarm(lamps(0.1, off="1d", **lit), 100, timing="exact"), Ticks()
    with exact_world() as world:
        world.observe(ticks)
        swarm.attach(world, "lamps")
        world.step(seconds="10d")
    assert ticks.count <= most and set(swarm.data.n) == {9}
    assert swarm.data.x[0] == pytest.approx(0.9 if lit else 0)


def test_a_run_can_wait_for_a_swarm_and_a_pause_stops_its_time():
    swarm = Swarm(lamps(1000, off=5), 3, timing="exact")
    swarm.tick(1)
    with exact_world() as world:
        world.step(seconds=7)
        ref = swarm.attach(world, "lamps")
        ref.pause()
        world.step(seconds=10)
        ref.resume()
        world.step(until=lambda _: swarm.is_in("lit").all())
        assert (world.now, swarm.now) == (21, 5)


def test_timers_see_what_is_held_at_their_moment():
    states = {"a": {"every": {0.3: {"events": ["key"], "do": "n += 1"}}}}
    swarm = Swarm(Chart.from_dict({"chart": "keys", "data": {"n": 0}, "states": states}), 1, timing="exact")
    with exact_world(0.1) as world:
        ref = swarm.attach(world, "keys")
        for act in (ref.hold, ref.release):
            world.step(seconds=1)
            act("key")
        world.step(seconds=1)
        assert swarm.data.n[0] == 3


def test_an_error_in_a_timer_leaves_the_run():
    swarm = Swarm(lamps(exit="x = 1 / x"), 2, timing="exact")
    with exact_world(0.01) as world, pytest.raises(ZeroDivisionError):
        swarm.attach(world, "lamps")
        world.step(seconds=30)


def test_a_swarm_takes_its_turn_in_its_stage():
    swarm, seen, reader = Swarm(lamps(9, update="x += 1"), 1, state="lit"), [], Chart("reader")
    reader.state("reading").on_update(lambda: seen.append(swarm.data.x[0]))
    with World(headless=True) as world:
        swarm.attach(world, "lamps", stage=1)
        world.spawn(reader)
        world.step(2)
    assert seen == [0, 1]
