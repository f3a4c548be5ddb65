"""Worlds with `timing="exact"`: all that is due happens at its own moment, whatever the rate."""

import json
import random
import warnings
from contextlib import nullcontext

import anyio
import pytest
from pytest import approx

from fsm_actors import Chart, Every, FsmWarning, Livelock, Observer, OnChange, Restart, UsageError, World
from fsm_actors.store import Replay, record, resume
from tests.runtime.charts import PUPPET, do
from tests.worlds.ways import copy_as_a_kill_would_leave


def exact(rate=1, **options):
    return World(rate, shared=[], **{"headless": True, "timing": "exact", **options})


def noting(what):
    return lambda me: me.shared.append((what or me.ref.name, round(me.now, 6)))


def alarm(delay, what=None):
    chart = Chart("alarm").on("note", do=noting("mail"))
    chart.state("set").after(delay, to="rung", do=noting(what))
    chart.state("rung").on("again", to="set")
    return chart


def source(delay, kind="after"):
    chart = Chart("source", data={"n": 0})
    getattr(chart.state("on"), kind)(delay, do="n += 1", **({"to": "on"} if kind == "after" else {}))
    return chart


# One moment


def test_timers_fire_in_order_of_time_and_their_mail_is_handled_then():
    world, relay = exact(), Chart("relay")
    relay.state("one").after(0.2, to="two", do=lambda me: me.send("late", "note"))
    relay.state("two").after(0.05, do=lambda me: me.send_after(0.5, "late", "note"))
    world.spawn(alarm(0.3), "late")
    world.spawn(relay)
    world.step()
    assert world.shared == [("mail", 0.2), ("late", 0.3), ("mail", 0.75)]


def test_a_tie_goes_by_spawn_order_then_by_arming_and_the_tick_comes_last():
    world, both = exact(), Chart("both", parallel=True)
    right = both.state("first in the chart")
    right.state("a").after(0.5, to="b")
    right.state("b").after(0.5, do=noting("armed second"))
    both.state("second in the chart").after(1, do=noting("armed first"))
    walker = Chart("walker")
    walker.on_update(noting("update"))
    world.spawn(walker)
    world.spawn(both)
    world.spawn(alarm(1), "younger")
    world.before_tick(lambda world: world.shared.append(("before", world.now)))
    world.after_tick(lambda world: world.shared.append(("after", world.now)))
    world.step()
    assert world.shared == [(one, 1) for one in ("armed first", "armed second", "younger", "before", "update", "after")]


@pytest.mark.anyio
async def test_sleeps_that_end_together_end_in_spawn_order():
    def sleeper(*naps):
        async def sleep(me):
            for nap in naps:
                await me.sleep(nap)
            noting(None)(me)

        chart = Chart("sleeper")
        chart.task(sleep)
        return chart

    async with exact() as world:
        world.spawn(sleeper(0.25, 0.25), "older")
        world.spawn(sleeper(0.5), "younger")
        await world.run(ticks=1)
        assert world.shared == [("older", 0.5), ("younger", 0.5)]


def test_an_actor_that_is_spawned_between_ticks_counts_from_then():
    world, parent = exact(), Chart("parent")
    parent.after(0.3, do=lambda me: me.spawn(alarm(0.4), "child"))
    world.spawn(parent)
    world.step(seconds=0.5)
    world.spawn(alarm(0.1), "from outside")
    world.step()
    assert world.shared == [("from outside", 0.6), ("child", 0.7)]


# Where a run ends


def test_a_run_ends_between_ticks_after_all_that_is_due_then():
    world, chain = exact(), Chart("chain")
    chain.state("a").after(0.5, to="b")
    chain.state("b").after(0, to="c")
    chain.state("c")
    ref = world.spawn(chain)
    world.step(seconds=0.5)
    assert (world.now, world.tick, ref.is_in("c")) == (0.5, 0, True)
    world.step(seconds=0.5)
    assert (world.now, world.tick) == (1, 1)
    world.spawn(alarm(0), "at once")
    world.step(seconds=0)
    assert (world.now, world.shared) == (1, [("at once", 1)])


def test_until_and_stop_end_a_run_at_their_moment():
    world, stopper = exact(), Chart("stopper")
    stopper.after(2.5, do=lambda me: me.world.stop())
    ref = world.spawn(source(0.3))
    world.spawn(stopper)
    world.step(until=lambda world: ref.data.n == 4)
    assert world.now == 1.2
    world.step(seconds=100)
    assert (world.now, world.stopped, ref.data.n) == (2.5, True, 8)


@pytest.mark.parametrize("activation", ["ordered", "random"])
def test_a_loop_of_zero_delays_is_a_livelock_and_a_crowd_is_none(activation):
    world, chart = exact(max_rounds=200, activation=activation), Chart("customer")
    chart.state("waiting").on("next", to="served")
    chart.state("served").after(0, to="gone", do=lambda me: me.shared and me.send(me.shared.pop(), "next"))
    chart.state("gone")
    world.shared.extend(world.spawn(chart) for _ in range(500))
    world.shared.pop().send_nowait("next")
    world.step()
    assert world.counts()["gone"] == 500
    world.spawn(source(0), "spinner")
    with pytest.raises(Livelock, match=r"stood still at 1 s.*'spinner'.*delay above 0"):
        world.step()


def test_a_recording_that_met_a_livelock_is_replayed(tmp_path):
    world, chart = exact(max_rounds=1), source(0)
    with record(world, tmp_path / "run.db"):
        ref = world.spawn(chart)
        with pytest.raises(Livelock):
            world.step()
        with pytest.raises(Livelock):
            world.step()
        ref.stop()
        world.step()
    with Replay(tmp_path / "run.db", [chart]) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


# Blocked actors, and waits


def test_a_pause_postpones_a_timer_by_its_exact_length_also_across_a_snapshot():
    world, chart = exact(), alarm(0.5)
    world.spawn(chart, "a")
    world.step(seconds=0.2)
    world["a"].pause()
    world.step(seconds=1.15)
    world = World.restore(json.loads(json.dumps(world.snapshot())), [chart], headless=True)
    world["a"].resume()
    world.step(2)
    assert world.shared == [("a", 1.65)]


def test_restarts_back_off_exactly():
    world, failing = exact(), Chart("failing")
    failing.on_enter(noting("start"))
    failing.after(0.1, do=lambda: 1 / 0)
    world.spawn(failing, on_error=Restart(backoff=0.15))
    world.step()
    assert world.shared == [("start", 0), ("start", 0.25), ("start", 0.65)]


@pytest.mark.parametrize("timing", ["tick", "exact"])
def test_the_timers_of_an_actor_that_restarts_in_a_pause_stand_still(timing):
    world = exact(10, timing=timing)
    ref = world.spawn(alarm(0.5).on("fail", do=lambda: 1 / 0), "a", on_error=Restart(backoff=0.2))
    ref.send_nowait("fail")
    ref.pause()
    world.step(seconds=2)
    assert (world.stats.restarts, world.shared) == (1, [])
    ref.resume()
    world.step(seconds=2)
    assert world.shared == [("a", 2.5)]


@pytest.mark.anyio
async def test_a_timer_waits_for_an_async_handler_and_no_longer():
    chart = alarm(0.2, "timer")

    @chart.handle("work")
    async def work(me):
        await me.sleep(0.35)
        noting("handled")(me)

    async with exact() as world:
        world.spawn(chart).send_nowait("work")
        await world.run(ticks=1)
        assert world.shared == [("handled", 0.35), ("timer", 0.35)]


@pytest.mark.anyio
@pytest.mark.parametrize("activation", ["ordered", "random"])
async def test_waits_from_outside_end_at_their_moments(activation):
    async with exact(activation=activation) as world:
        await world.sleep(0.125)
        assert world.now == 0.125
        ref = world.spawn(alarm(0.5))
        with pytest.raises(TimeoutError):
            await ref.wait_for("rung", timeout=0.125)
        assert world.now == 0.25
        with pytest.raises(TimeoutError), world.fail_after(0.125):
            await ref.join()
        assert world.now == 0.375
        await ref.wait_for("rung", timeout=0.25)  # a state that is reached with the timeout is in time
        assert world.now == 0.625


# What stays with the ticks


def test_updates_come_in_ticks_and_timers_do_not_wait_for_a_strategy():
    world, chart = exact(), alarm(1.5, "timer")
    chart.on_update(lambda me, dt: me.shared.append((me.ref.name, me.now, dt)))
    world.spawn(chart, "slow", update=Every(3))
    world.spawn(chart, "lazy", update=OnChange())
    world.step(4)
    assert [one for one in world.shared if one[0] == "timer"] == [("timer", 1.5)] * 2
    assert [one[1] for one in world.shared if one[0] == "lazy"] == [1, 2]
    slow = [one[1:] for one in world.shared if one[0] == "slow"]
    assert slow[-1][1] == 3 and sum(dt for _, dt in slow) == slow[-1][0]


def test_an_event_set_lasts_until_the_next_tick_through_any_moments():
    world, chart = exact(), Chart("guard", data={"open": False})
    chart.every(0.3, do=lambda: None)
    chart.poll(events=["knock"], do=noting("heard"))
    ref = world.spawn(chart)
    world.step(seconds=0.1)
    ref.send_nowait("knock")
    world.step(3)
    assert world.shared == [("heard", 1)]


def test_periodic_tick_hooks_see_the_time_of_their_tick():
    world = exact(10)
    world.before_tick(lambda world: world.shared.append(("before", world.now)), every=0.5)
    world.after_tick(lambda world: world.shared.append(("after", world.now)), every=0.5)
    world.spawn(source(0.07))
    world.step(seconds=1)
    assert world.shared == [("before", 0.5), ("after", 0.5), ("before", 1), ("after", 1)]


# The rate makes no difference


def random_model(seed):
    """Timers that tie and timers that do not, mail, delayed mail, pauses, failures and children."""
    dice, chart = random.Random(seed), Chart("node")

    def act(me):
        me.shared.append((me.ref.name, me.now, me.time_in_state))
        other = me.random.choice(me.world.actors)
        match me.random.randrange(14):
            case 0 | 1 | 2:
                me.send(other, "poke")
            case 3 | 4:
                me.send_after(me.random.choice([0, 0.25, me.random.random()]), other, "poke")
            case 5:
                me.random.choice([other.pause, other.resume, other.resume])()
            case 6:
                me.emit_after(me.random.random(), "poke")
            case 7 if len(me.world.actors) < 6:
                me.spawn(chart, on_error="stop")
            case 8 if me.random.random() < 0.2:
                raise ValueError

    states = [chart.state(name) for name in "abc"]
    for state in states:
        state.after(dice.choice([0.25, 1 / 3, "random.expovariate(4)"]), to=dice.choice(states), do=act)
        state.on("poke", do=act, **dice.choice([{}, {"to": dice.choice(states)}]))
    dice.choice([chart, *states]).every(dice.choice([0.11, 0.5]), do=act)
    return chart


class Watcher(Observer):
    def on_step(self, step):
        """Turns off the fast-forward, and makes actors use their traced code."""


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["ordered", "random"])
@pytest.mark.parametrize("seed", range(8))
def test_a_model_without_polls_or_updates_is_the_same_at_any_rate(seed, activation, tmp_path):
    chart = random_model(seed)

    def trace(rate, way):
        world = exact(rate, seed=seed, activation=activation)
        for _ in range(3):
            world.spawn(chart, on_error=Restart(limit=1000, backoff=0.03, max_backoff=0.2))
        if way == "observed":
            world.observe(Watcher())
        if way == "ticking":
            world.after_tick(lambda world: None)
        with record(world, tmp_path / "run.db", check_every=10**6) if way == "recorded" else nullcontext():
            for seconds in (1.7, 2.3, 2) if way == "in parts" else (6,):
                world.step(seconds=seconds)
        return world.shared

    expected = trace(1, "observed")
    assert len(expected) > 15
    plain = [(rate, "plain") for rate in (1, 11, 60, 1000)]
    for rate, way in (*plain, (11, "ticking"), (60, "recorded"), (1000, "observed"), (11, "in parts")):
        assert trace(rate, way) == expected, (rate, way)


@pytest.mark.parametrize("rate", [1, 60])
def test_a_poisson_source_and_a_fixed_cycle_keep_their_rates(rate):
    world = exact(rate)
    poisson, cycle = world.spawn(source("random.expovariate(100)")), world.spawn(source("110ms"))
    world.step(seconds=110)
    assert poisson.data.n == approx(11_000, abs=4 * 11_000**0.5)  # four standard deviations
    assert cycle.data.n == 1000


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore::fsm_actors.FsmWarning")
@pytest.mark.parametrize("activation", ["ordered", "random"])
async def test_a_resume_under_changed_code_makes_the_moments_and_turns_of_that_code(activation, tmp_path, mock_clock):
    def version(delay, chatty):
        chart = Chart("source", data={"fired": 0, "turns": 0, "heard": 0}).on("note", do="heard += 1")
        chart.state("on").after(lambda me: delay if me.now else 0.5, to="on", do="fired += 1")
        chart.on_update("turns += 1")
        chart.on_update(lambda me: chatty and me.send("a", "note"))
        return chart

    def populated(chart):
        world = exact(activation=activation)
        for name in "abc":
            world.spawn(chart, name)
        return world

    old, new = version(0.7, chatty=False), version(0.3, chatty=True)
    with record(world := populated(old), tmp_path / "run.db", commit_every=0):
        world.step(5)
        copy_as_a_kill_would_leave(tmp_path / "run.db", tmp_path / "killed.db")
    (fresh := populated(new)).step(5)
    async with populated(new) as world, resume(world, tmp_path / "killed.db", [new]):
        assert [ref.data for ref in world.actors] == [ref.data for ref in fresh.actors]


# Live


@pytest.mark.anyio
async def test_a_live_world_wakes_between_ticks_and_is_replayed(mock_clock, tmp_path):
    chart, began = alarm(0.11, "timer"), anyio.current_time()
    async with exact(headless=False) as world:
        with record(world, tmp_path / "run.db"):
            await anyio.sleep(0.2)
            ref = world.spawn(chart)
            await ref.wait_for("rung")
            assert anyio.current_time() - began == approx(0.31)
            await anyio.sleep(1)
            await ref.send("again")
            await ref.wait_for("rung")
            await world.run(seconds=0.8)
            assert anyio.current_time() - began == approx(2.22) == world.now
            digest = world.digest()
        assert world.shared == [("timer", 0.31), ("timer", 1.42)]
    with Replay(tmp_path / "run.db", [chart]) as replay:
        assert replay.seek(1).now == 1
        assert replay.seek(from_start=True).digest() == digest


@pytest.mark.anyio
async def test_live_asks_sleeps_and_timeouts_count_from_the_present(mock_clock):
    began = anyio.current_time()
    async with exact(headless=False) as world:
        ref = world.spawn(PUPPET)
        await anyio.sleep(0.25)
        assert await ref.ask("do", run=lambda me: me.now) == approx(0.25)
        await anyio.sleep(0.25)
        await world.sleep(0.1)
        with pytest.raises(TimeoutError), world.fail_after(0.7):
            await ref.join()
        assert anyio.current_time() - began == approx(1.3) == world.now
        await anyio.sleep(0.2)
        ref.send_nowait("do", run=lambda me: me.shared.append(me.now))
        world.settle()
        assert world.shared[-1] == approx(1.5)


# The warning about rounding


def warnings_of(chart, seconds, *, observed=False, **options):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", FsmWarning)
        world = World(**{"headless": True, **options})
        if observed:
            world.observe(Watcher())
        ref = world.spawn(chart)
        world.step(seconds=seconds)
    return [str(one.message) for one in heard], ref.data.n


@pytest.mark.parametrize("observed", [False, True])
def test_rounding_is_told_once_after_a_thousand_firings(observed):
    cycle = source("110ms")  # which takes seven ticks, or 6% longer
    assert warnings_of(cycle, 999 * 7 / 60, observed=observed) == ([], 999)
    assert len(warnings_of(cycle, 1000 * 7 / 60, observed=observed)[0]) == 1
    (message,), count = warnings_of(cycle, 500, observed=observed)
    assert all(part in message for part in ("`after ", "'on'", "'source'", "6%", 'timing="exact"', 'timing="tick"'))
    assert count == warnings_of(cycle, 500, timing="tick")[1]


@pytest.mark.parametrize(
    ("chart", "options"),
    [
        (source("110ms"), {"timing": "tick"}),
        (source("110ms"), {"timing": "exact"}),
        (source("110ms"), {"rate": 1000}),
        (source("115ms"), {}),  # 1.4% longer
        (source("100ms"), {}),
        (source("110ms", "every"), {}),
    ],
)
def test_rounding_that_is_chosen_or_small_is_not_told(chart, options):
    messages, count = warnings_of(chart, 250, **options)
    assert (messages, count > 2000) == ([], True)


@pytest.mark.anyio
@pytest.mark.filterwarnings("error")
async def test_a_live_world_does_not_warn(mock_clock):
    async with World(rate=10) as world:
        ref = world.spawn(source("60ms"))
        await world.run(ticks=1010)
        assert ref.data.n == 1010


def test_a_wrong_timing_is_refused():
    with pytest.raises(UsageError, match=r"timing cannot be 'exakt'.*exact"):
        World(timing="exakt")
    world = exact()
    assert (world.timing, World().timing, do(world, world.spawn(PUPPET), lambda me: me.now)) == ("exact", "tick", 0)
