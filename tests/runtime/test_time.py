"""Ticks, virtual time and its jumps, tick hooks and `advance`."""

import random

import anyio
import pytest

from fsm_actors import Chart, Observer, Stalled, UsageError, World
from fsm_actors.api.world import kernel_of
from tests.runtime.charts import PUPPET, Boom, boom, do, notes


class Ticks(Observer):
    def __init__(self, world):
        self.made = []
        world.observe(self)

    def on_tick(self, world):
        self.made.append(world.tick)


def blinker(period=1.0):
    chart = Chart("blinker", data={"count": 0})
    chart.every(period, do="count += 1")
    return chart


def walker():
    chart = Chart("walker", data={"x": 0.0, "turns": 0})
    chart.on_update(["x += dt", "turns += 1"])
    return chart


@pytest.fixture(params=["step", "run"])
def play(request):
    """`world.step` and `world.run` must agree."""
    if request.param == "step":
        return lambda world, **end: world.step(**end)
    return lambda world, **end: anyio.run(lambda: world.run(**end))


def test_a_tick_is_mail_before_tick_turns_mail_after_tick(world, play):
    chart = Chart("c")
    chart.on("note", do=lambda me, event: me.shared.append(event.text))
    chart.on_update(lambda me: (me.shared.append(f"turn {me.ref.name}"), me.send(me.ref, "note", text="tick's mail")))
    world.before_tick(lambda world: world.shared.append(f"before {world.tick}"))
    world.after_tick(lambda world: world.shared.append(f"after {world.tick}"))
    world.spawn(chart, "z")
    world.spawn(chart, "a").send_nowait("note", text="waiting mail")
    play(world, ticks=1)
    assert world.shared == ["waiting mail", "before 0", "turn z", "turn a", "tick's mail", "tick's mail", "after 1"]


def test_timers_and_updates_of_different_charts_go_in_spawn_order(world):
    timed, updated = Chart("timed"), Chart("updated")
    timed.every(0.1, do=lambda me: me.shared.append(me.ref.name))
    updated.on_update(lambda me: me.shared.append(me.ref.name))
    for name, chart in zip("abcde", (updated, timed, updated, updated, timed), strict=True):
        world.spawn(chart, name)
    world.step(2)
    assert "".join(world.shared) == "abcdeabcde"


def test_a_run_ends_at_the_first_of_its_ends(world, play):
    ref = world.spawn(blinker())
    play(world, ticks=3)
    play(world, seconds=0.7)
    assert (world.tick, world.now, ref.data.count) == (10, 1, 1)
    play(world, until=lambda world: ref.data.count == 4, seconds="1h")
    assert world.now == 4
    play(world, until=lambda world: False, seconds=1, ticks=50)
    assert world.now == 5
    play(world, until=lambda world: True)
    assert world.now == 5


def test_until_may_read_the_time_and_no_tick_is_jumped_then(world, play):
    play(world, until=lambda world: world.now >= 1.25)
    assert world.tick == 13


def test_until_sees_what_mail_has_done_without_a_tick(world, play):
    ref = world.spawn(PUPPET)
    ref.send_nowait("go")
    play(world, until=lambda world: ref.is_in("busy"))
    assert world.tick == 0


def test_an_error_in_until_or_in_a_tick_hook_comes_out(world, play):
    with pytest.raises(Boom):
        play(world, until=lambda world: boom())
    world.after_tick(lambda world: boom(), every=1)
    with pytest.raises(Boom):
        play(world, seconds=5)
    assert world.now == 1


def test_stop_ends_the_run_after_its_tick_and_actors_live_on(world, play):
    chart = Chart("c")
    chart.after(2, do=lambda me: me.world.stop())
    chart.every(0.7)
    ref = world.spawn(chart)
    play(world, seconds=60)
    assert (world.now, world.stopped, ref.alive) == (2, True, True)
    play(world, seconds=1)
    assert (world.now, world.stopped) == (3, False)


def test_a_run_that_nothing_can_end_is_stalled(world, play):
    world.spawn(PUPPET)
    with pytest.raises(Stalled, match="`until`"):
        play(world, until=lambda world: False)


def test_a_year_at_a_thousand_ticks_a_second_costs_only_its_events(play):
    world = World(rate=1000, headless=True)
    ticks, ref = Ticks(world), world.spawn(blinker("1d"))
    play(world, seconds="365d")
    assert (world.tick, ref.data.count, len(ticks.made)) == (365 * 86_400_000, 365, 365)


@pytest.mark.parametrize("regions", [1, 2])
@pytest.mark.parametrize("trigger", ["after", "poll"])
def test_an_actor_costs_no_tick_once_it_has_nothing_to_update(world, regions, trigger):
    chart = Chart("c", parallel=True)
    for region in map(chart.state, "ab"[:regions]):
        moving, still = region.state("moving"), region.state("still")
        moving.on_update(lambda: None)
        moving.after(0.5, to=still) if trigger == "after" else moving.poll(to=still, when="now > 0.4")
    ticks = Ticks(world)
    world.spawn(chart)
    world.step(seconds="1h")
    assert len(ticks.made) < 10


@pytest.mark.parametrize("hook", ["on_enter", "on_update"])
def test_the_alarms_of_stopped_actors_are_weeded_out_and_no_other_is_lost(world, play, hook):
    def churn(me):
        for _ in range(1500):
            me.spawn(mayfly).stop()

    mayfly, chart = blinker("1h"), Chart("c")
    chart.state("calm").after(2.3, to="busy")
    getattr(chart.state("busy").after(0.1, to="calm"), hook)(churn)
    world.spawn(chart)
    refs = [world.spawn(blinker(period)) for period in (1, 7, 7, 11)]
    play(world, seconds=15)
    assert [ref.data.count for ref in refs] == [15, 2, 2, 1]
    assert sum(map(len, kernel_of(world).scheduler.alarms._sleepers.values())) < 4100


def restless():
    """Timers, polls, sent names, delayed mail and stacks, all by chance."""
    chart = Chart("restless", data={"x": 0.0})
    rest, walk, duck = chart.state("rest"), chart.state("walk"), chart.state("duck")

    def poke(me):
        me.send_after(me.random.uniform(0, 3), me.random.choice(me.world.actors), me.random.choice(["poke", "duck"]))

    rest.after(lambda me: me.random.uniform(0, 9), to=walk, do=poke).on("duck", push=duck).every(2.3, do=poke)
    walk.on_update("x += dt")
    walk.poll(events=["poke"], to=duck).after(0.35, to=rest)
    duck.after(0.8, pop=True).after(1.1, to=rest)
    for state in (rest, walk, duck):
        state.on_enter(lambda me, name=state.name: me.shared.append((me.ref.name, name, me.now)))
    return chart


@pytest.mark.parametrize("seed", range(6))
def test_jumping_over_ticks_gives_the_same_result(seed, play):
    chart, dice, results = restless(), random.Random(seed), []
    rate, count = dice.choice([7, 30, 59.94]), dice.choice([1, 3])
    for jump in (True, False):
        world = World(rate=rate, seed=seed, headless=True, shared=[])
        refs = [world.spawn(chart) for _ in range(count)]
        world.after_tick(lambda world: world.shared.append(world.tick), every=17)
        if not jump:
            world.before_tick(lambda world: None)
        play(world, seconds=60)
        results.append((world.shared, [ref.data.x for ref in refs], world.digest()))
    assert results[0] == results[1]
    assert len(results[0][0]) > 15


def test_tick_hooks_with_a_period_run_at_its_multiples_and_let_other_ticks_be_jumped(world, play):
    before, after, ticks = [], [], Ticks(world)
    world.before_tick(lambda world: before.append(world.now), every=2)
    world.after_tick(lambda world: after.append(world.now), every="2500ms")
    play(world, seconds=7.5)
    assert (before, after) == ([0, 2, 4, 6], [2.5, 5, 7.5])
    assert len(ticks.made) == 7


def test_mail_from_tick_hooks_is_handled(world):
    ref = world.spawn(PUPPET)
    world.after_tick(lambda world: ref.send_nowait("note", text=world.tick), every=1)
    world.step(seconds=2.5)
    assert notes(world) == [10, 20]


def test_advance_makes_whole_ticks_and_keeps_the_rest():
    world = World(rate=60, headless=True)
    ref = world.spawn(walker())
    assert [world.advance(0.01) for _ in range(5)] == [0, 1, 0, 1, 1]
    assert sum(world.advance(1 / 144) for _ in range(144 * 10)) == 600
    assert (ref.data.turns, ref.data.x) == (603, pytest.approx(603 / 60))


def test_advance_catches_up_a_bounded_number_of_ticks_then_slips():
    world = World(rate=10, headless=True, max_catch_up=5)
    assert world.advance(2) == 5
    assert (world.stats.slips, world.advance(0.1)) == (15, 1)


@pytest.mark.parametrize("call", [World.step, World.settle, World.close, lambda world: world.advance(1), World.run])
def test_a_hook_cannot_run_its_own_world(world, call):
    with pytest.raises(UsageError, match="hook"):
        do(world, world.spawn(PUPPET), lambda me: call(me.world))


@pytest.mark.parametrize(
    "call",
    [
        lambda: World(rate=0),
        lambda: World(rate=float("nan")),
        lambda: World(seed="one"),
        lambda: World(max_rounds=0),
        lambda: World(headless=True).step(-1),
        lambda: World(headless=True).step(until=5),
        lambda: World().after_tick(anyio.sleep),
        lambda: World().channel(0),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(UsageError):
        call()
