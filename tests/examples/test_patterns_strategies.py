"""Update strategies: which ticks an actor gets, with how much time, and what the others cost."""

import random

import pytest

from fsm_actors import Chart, Every, Manual, OnChange, UsageError, World
from tests.counting import calls_in


class Doubling:
    def __init__(self):
        self.ticks = 1

    def wait(self, me):
        self.ticks *= 2
        return self.ticks


def spawn(update):
    """A world at one tick a second, an actor, and the (time, dt) of its updates."""
    chart, turns = Chart("npc", {"shots": 0, "rang": 0.0, "n": 0}), []
    awake = chart.state("awake").on("sleep", to=chart.state("asleep").on("wake", to="awake"))
    awake.on_update(lambda me, dt: turns.append((me.now, dt)))
    awake.poll(events=["fire"], do="shots += 1")
    awake.after(7, do="rang = now")
    world = World(rate=1, headless=True)
    return world, world.spawn(chart, update=update), turns


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (lambda: None, [(tick, 1) for tick in range(1, 16)]),
        (lambda: Every(5), [(5, 5), (10, 5), (15, 5)]),
        (Doubling, [(2, 2), (6, 4), (14, 8)]),
        (OnChange, [(1, 1), (7, 6)]),
        (Manual, []),
    ],
)
def test_a_turn_has_all_the_time_since_the_last_and_timers_are_never_late(strategy, expected):
    world, actor, turns = spawn(strategy())
    world.step(15)
    assert (turns, actor.data.rang) == (expected, 7)


@pytest.mark.parametrize(
    "change", [lambda a: a.set(n=1), lambda a: a.send_nowait("news"), lambda a: a.hold("key"), lambda a: a.update()]
)
def test_on_change_has_one_turn_after_a_change(change):
    world, actor, turns = spawn(OnChange())
    world.step(10)
    change(actor), change(actor)
    world.step(10)
    assert turns[2:] == [(11, 4)]


@pytest.mark.parametrize("strategy", [Every(5), Manual()])
def test_a_press_waits_for_the_next_turn_and_counts_once(strategy):
    world, actor, _ = spawn(strategy)
    world.step(5)
    actor.send_nowait("fire")
    world.step(4)
    assert actor.data.shots == 0
    for _ in range(3):
        actor.update()
        world.step(5)
    assert actor.data.shots == 1


def test_every_keeps_a_press_with_no_help():
    world, actor, turns = spawn(Every(4))
    for _ in range(6):
        actor.send_nowait("fire")
        world.step(5)
    assert actor.data.shots == 6 and [dt for _, dt in turns] == [4] * 7


def test_no_time_is_owed_for_a_state_with_nothing_to_update():
    world, actor, turns = spawn(Every(2))
    world.step(2)
    actor.send_nowait("sleep")
    world.step(20)
    actor.send_nowait("wake")
    world.step(2)
    assert turns == [(2, 2), (24, 2)]


@pytest.mark.parametrize("seed", range(30))
def test_switching_loses_and_invents_no_time(seed):
    dice = random.Random(seed)
    world, actor, turns = spawn(Every(3))
    for _ in range(25):
        if dice.random() < 0.6:
            actor.set_update(dice.choice([None, Every(1), Every(3), Every(4), OnChange(), Manual(), Doubling()]))
        dice.choice([actor.update, lambda: actor.send_nowait("fire"), lambda: actor.set(n=1), world.settle])()
        world.step(dice.randint(0, 6))
    actor.set_update(None)
    world.step(2)
    times = [0, *(time for time, _ in turns)]
    assert [time - dt for time, dt in turns] == times[:-1]
    assert turns[-1] == (world.now, 1)


def test_actors_keep_their_spawn_order_whatever_their_strategies():
    chart, order, world = Chart("npc"), [], World(rate=1, headless=True)
    chart.state("a").on_update(lambda me: order.append(me.ref.name))
    for name, update in zip("abcde", [Every(2), None, Doubling(), Every(1), Every(2)], strict=True):
        world.spawn(chart, name, update=update)
    world.step(2)
    assert "".join(order) == "bd" + "abcde"


@pytest.mark.parametrize("strategy", [Every(100), OnChange(), Manual()])
def test_skipped_actors_cost_no_calls(strategy):
    def calls(skipped):
        chart, world = Chart("npc", {"x": 0.0}), World(headless=True)
        chart.state("a").on_update(lambda me, dt: None)
        world.spawn(chart)
        for _ in range(skipped):
            world.spawn(chart, update=strategy)
        world.step(3)
        return calls_in(lambda: world.step(50), built_in=True).total()

    assert calls(300) <= calls(1)


def test_what_is_no_strategy_is_refused():
    for wrong in (5, Manual, "manual"):
        with pytest.raises(UsageError, match="no update strategy"):
            spawn(wrong)
    with pytest.raises(UsageError, match="from 1 up"):
        Every(0)
