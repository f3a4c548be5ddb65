"""Every chart gets a generated turn, which does what the general one does and costs only what the chart uses."""

import random
import sys
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from fsm_actors import Chart, Machine, World
from fsm_actors.engine.compile import turn_cases, walks
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.run import choose, ticking
from tests.counting import calls_in
from tests.engine.charts import MAX_STEPS, build, grow_polled, inputs
from tests.engine.test_random_charts import CHARTS, Steps, attempt

HANDOVERS = [
    *((ticking, name) for name in ("fire_poll", "after_quiet_poll", "fire_after_update")),
    *((ticking, name) for name in ("update_paused", "forget_sent")),
    *((choose, name) for name in ("choose_after", "enabled_from")),
]
LAYOUTS = {  # limits that small charts would not reach
    "usual": [],
    "tables": [(walks, "_MOST_INSIDE", 1), (turn_cases, "_MOST_OF_ONE_REGION", 0)],
    "long": [(walks, "_MOST_LINES", 30), (walks, "_MOST_RIVALS", 0), (turn_cases, "_MOST_CASES", 2)],
    "many priorities": [(walks, "_MOST_PRIORITIES", 1), (turn_cases, "_MOST_OF_ONE_REGION", 1)],
}


def crowd_history(tree, seed, observer):
    """Three actors share a log, so the order of their turns counts too."""
    log, dice, world = [], random.Random(seed), World(rate=1, headless=True, timing="tick")
    if observer:
        world.observe(observer)
    most_steps = MAX_STEPS + seed % 3 * 80  # settling takes a shorter way while it is far from the limit
    chart = build(tree, log, most_steps, expressions=seed % 5 < 2)
    actors = [actor for _ in range(3) if (actor := attempt(world.spawn, chart, on_error="resume")[0])]
    for call, argument in inputs(seed) if actors else ():
        if call == "tick":
            world.step(argument)
        else:
            getattr(dice.choice(actors), "send_nowait" if call == "send" else call)(argument)
        yield len(log), [(actor.states, actor.stacks, actor._me.ticking, actor._me.moved) for actor in actors]
    yield log, world.digest()


def counting(calls, function):
    def counted(*arguments):
        calls[function.__name__] += sys._getframe(1).f_code.co_name in ("generated", "resume", "<lambda>")
        return function(*arguments)

    return counted


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_generated_turns_equal_the_general_ones(layout, caplog):
    caplog.set_level("CRITICAL", "fsm_actors")  # writing out each planned error would take half of the time
    calls, seeds = Counter(), range(list(LAYOUTS).index(layout), 4 * CHARTS, len(LAYOUTS))
    with ExitStack() as patches:
        for limit in LAYOUTS[layout]:
            patches.enter_context(patch.object(*limit))
        for module, name in HANDOVERS:
            patches.enter_context(patch.object(module, name, counting(calls, getattr(module, name))))
        for seed in seeds:
            tree = grow_polled(seed)
            assert list(crowd_history(tree, seed, None)) == list(crowd_history(tree, seed, Steps())), seed
    assert all(calls[name] >= len(seeds) / 10 for _, name in HANDOVERS) and calls.total() > 10 * len(seeds), calls


def plant(regions=2, leaves=2):
    """Its actors go round the leaves of each region, one step each time that they hear `next`."""
    chart = Chart("plant", {"x": 0.0, "hp": 1})
    alive, dead = chart.state("alive", parallel=True), chart.state("dead")
    alive.always(to=dead, when="hp <= 0", priority=1)
    for number in range(regions):
        region = alive.state(f"r{number}")
        states = [region.state(f"s{leaf}") for leaf in range(leaves)]
        for state, following in zip(states, [*states[1:], states[0]], strict=True):
            state.on_update("x += dt")
            state.always(to=following, when="x < 0")
            state.on(f"next{number}", to=following)
    return chart


def calls_for_each_turn(chart, *events):
    def calls(count):
        world = World(rate=60, headless=True)
        for actor in [world.spawn(chart) for _ in range(count)]:
            for event in events:
                actor.send_nowait(event)
        world.step(2)
        return calls_in(world.step).total()

    return (calls(12) - calls(2)) / 10


def add_stack(chart):
    chart["r0/s0"].on("go", push="s1")
    chart["r0/s1"].always(pop=True, when="x < 0")


def add_include(chart):
    chart["alive"].include(plant(), "part")


@pytest.mark.parametrize(
    "add",
    [
        lambda chart: chart["alive"].state("idle"),
        lambda chart: chart["r0/s0"].defer("go"),
        lambda chart: chart["r1/s0"].poll(to="s1", when="x < 0"),
        lambda chart: chart["r1/s0"].poll(to="s1", events=["jump"]),
        lambda chart: chart["r1/s0"].after(100, to="s1"),
        lambda chart: chart["r1/s1"].on_paused("x += 1"),
        add_stack,
        add_include,
    ],
)
def test_a_turn_in_which_nothing_fires_makes_no_call(add):
    chart = plant()
    add(chart)
    assert calls_for_each_turn(chart, "go") == 0


def test_thirty_regions_make_no_call_and_many_states_only_two():
    assert calls_for_each_turn(plant(regions=30, leaves=3)) == 0
    assert calls_for_each_turn(plant(regions=1, leaves=300), "next0") == 2


def test_the_loop_does_not_grow_with_the_states():
    def size(regions, leaves):
        return len(program_of(plant(regions, leaves)).turn_each.__doc__.splitlines())

    assert size(1, 700) == size(1, 100) < 40
    assert size(30, 60) < 1.2 * walks._MOST_LINES


def test_none_in_a_number_field_is_in_no_order_and_costs_one_error_at_most():
    machine = Machine(plant())
    machine.data.hp = None
    assert "_recover" in calls_in(lambda: machine.tick(1))
    assert "_recover" not in calls_in(lambda: machine.tick(1))
    assert (machine.states, machine.data.x) == (["alive/r0/s0", "alive/r1/s0"], 4.0)


def test_a_deep_chart_has_a_loop():
    chart = state = Chart("deep", {"n": 0})
    for depth in range(60):
        state, *others = (state.state(f"{name}{depth}") for name in "abcd")
        for other in others if depth > 45 else others[:1] * (depth % 2):
            other.on_update("n -= 1")
    state.on_update("n += 1")
    machine = Machine(chart)
    machine.tick(1)
    assert machine.data.n == 1


def test_a_frame_does_not_send_steps_down_the_general_path():
    chart = plant()
    chart["r0/s0"].on("go", push="s1")
    chart["r0/s1"].on("back", pop=True)
    machine = Machine(chart)

    def round_trip():
        for event in ("go", "next1", "next1", "back"):
            machine.send(event)

    round_trip()
    assert not {"take", "choose", "receive"} & set(calls_in(round_trip))
    assert machine.states == ["alive/r0/s0", "alive/r1/s0"]


def test_a_step_of_several_regions_or_out_of_them_is_worked_out_only_once():
    chart = plant()
    for number in range(2):
        chart[f"r{number}/s0"].on("both", to="s1", do=f"hp = 10 * hp + {number}")
    chart["alive"].on("die", to="dead")
    chart["dead"].on("rise", to="alive")
    machine = Machine(chart)

    def round_trip():
        for event in ("both", "die", "rise"):
            machine.send(event)

    assert "enter" not in calls_in(round_trip)  # which the general step would call
    assert not {"enter", "active", "_winners"} & set(calls_in(round_trip))
    assert (machine.states, machine.data.hp) == (["alive/r0/s0", "alive/r1/s0"], 1_01_01)


def test_mail_to_a_chart_that_settles_takes_the_shortcut():
    chart, world = plant(), World(rate=60, headless=True)
    chart["r0/s0"].defer("later")
    chart["r0/s1"].on("later", do="hp += 1")
    actor = world.spawn(chart)
    for _ in range(2):
        for event in ("later", "next0", "next0"):
            actor.send_nowait(event)
        calls = calls_in(world.settle)
    assert "receive" not in calls and actor.data.hp == 3


def test_an_actor_loses_its_turns_once_no_region_has_a_hook_but_not_while_only_a_mode_holds_one_back():
    chart = Chart("worker", {"n": 0}, parallel=True)
    for name, mode in (("left", None), ("right", "never")):
        region = chart.state(name)
        busy, done = region.state("busy"), region.state("done")
        busy.on_update("n += 1", mode=mode)
        busy.on(name, to=done)
    world = World(rate=1, headless=True)
    actor, ticks = world.spawn(chart), []
    for name in ("left", "right"):
        actor.send_nowait(name)
        world.step(2)
        ticks.append(actor._me.ticking)
    assert ticks == [True, False]


def test_a_due_timer_does_not_cut_the_run():
    chart, world = plant(), World(rate=1, headless=True, timing="tick")
    chart["r0/s0"].every(1, do="hp += 1")
    actors = [world.spawn(chart) for _ in range(5)]
    world.step()
    assert not {"give_turn", "turn"} & set(calls_in(world.step))
    assert [(actor.data.hp, actor.data.x) for actor in actors] == [(3, 4.0)] * 5
