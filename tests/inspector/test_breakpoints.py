"""Pausing when an actor enters a state."""

import pytest

from fsm_actors import Chart, World
from fsm_actors.api.world import kernel_of
from fsm_actors.chart.handles import model_of
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import breakpoints
from fsm_actors.views.inspector.controls import controls_for
from tests.inspector.worlds import blinker, duel, duellists, guards, inspected, recorded_duel, replayed, walker

pytestmark = pytest.mark.asyncio

DEAD, LIT, WALKING = 7, 2, 2  # the numbers of these states


async def play(ask, speed="max", **values):
    await ask("control", playing=True, speed=speed)
    await ask.until(lambda view: not view["playing"])
    return await ask("view", **values)


def entered(view):
    return [(entry["actor"][1], entry["state"], entry["time"]) for entry in view["hit"]["entries"]]


async def test_it_pauses_in_that_tick_and_shows_the_steps_that_led_there():
    world = duellists()
    async with inspected(world) as ask:
        assert (await ask("pause_on", actor=0, state=DEAD))["breakpoints"] == [[0, "knight enters dead"]]
        view = await play(ask, actor=0)
        assert (view["tick"], entered(view)) == (60, [("knight", "dead", 6)])
        assert [
            (step["cause"], step.get("sender"), step["since"], step["times"]) for step in view["actor"]["steps"]
        ] == [
            ("always [hp <= 0]", "archer", 6, 1),
            ("hit damage=40", "archer", 4, 2),
            ("after 3s", None, 3, 1),
            ("hit damage=40", "archer", 2, 1),
        ]
        assert (await ask.step(50))["hit"] is None


async def test_it_follows_a_state_that_a_reload_renames():
    def guard(name):
        return Chart.from_dict({"chart": "guard", "states": {"awake": {"after": {1: name}}, name: {}}})

    world = World(headless=True, rate=10)
    world.spawn(guard("stunned"), "g")
    async with inspected(world) as ask:
        await ask("pause_on", actor=0, state=2)
        world.reload(guard("dazed"), rename_states={"stunned": "dazed"})
        view = await play(ask)
        assert [caption for _, caption in view["breakpoints"]] == ["g enters stunned", "g enters dazed"]
        assert entered(view) == [("g", "dazed", 1)]


@pytest.mark.parametrize(("kept", "steps"), [(2000, 10), (2, 1)])
async def test_the_first_few_are_named_and_have_a_bounded_number_of_steps_each_once(kept, steps, monkeypatch):
    monkeypatch.setattr(breakpoints, "_LEAD_UPS", kept)
    ticking = {"after": {"12.5s": "rung"}, "states": {"tick": {"after": {1: "tock"}}, "tock": {"after": {1: "tick"}}}}
    world, chart = World(headless=True, rate=2), Chart.from_dict({"chart": "c", "states": {"on": ticking, "rung": {}}})
    for name in "abcde":
        world.spawn(chart, name)
    async with inspected(world) as ask:
        await ask("pause_on", actor=0, state=4, any=True)
        await ask("view", actor=4)  # so that each step is heard a second time, after the breakpoint has heard it
        view = await play(ask)
        assert (entered(view), view["hit"]["more"]) == ([(name, "rung", 12.5) for name in "abc"], 2)
        for number in range(3):
            actor = (await ask("view", actor=number))["actor"]
            shown = [(step["time"], step["times"]) for step in actor["steps"]]
            assert shown == [(time, 1) for time in (12.5, *range(12, 3, -1))][:steps]
            assert actor["steps_from"] == shown[-1][0]


@pytest.mark.parametrize("options", [{"headless": True}, {"headless": True, "timing": "exact"}, {}])
async def test_one_actor_or_any_of_its_chart_even_a_later_one(options):
    async with World(rate=10, **options) as world, inspected(world) as ask:
        await ask("control", playing=False)
        chart, start = blinker(), world.now
        world.spawn(chart, "first", state="lit")
        await ask("pause_on", actor=0, state=LIT)
        world.spawn(chart, "second")
        view = await play(ask, 100)
        assert (round(view["time"] - start, 3), entered(view)[0][0]) == (2, "first")
        await ask("pause_on", remove=0)
        await ask("pause_on", actor=0, state=LIT, any=True)
        world.spawn(chart, "third")
        world.reload(blinker())
        view = await play(ask, 100)
        assert (round(view["time"] - start, 3), [name for name, *_ in entered(view)]) == (3, ["second", "third"])


async def test_a_live_world_makes_none_of_the_ticks_that_it_still_owed():
    async with World(rate=10) as world, inspected(world) as ask:
        await ask("control", playing=False)
        world.spawn(blinker())
        start = (await ask("pause_on", actor=0, state=LIT))["tick"]
        await ask("control", step=15)
        await ask.until(lambda view: view["hit"])
        assert (await ask("view"))["tick"] == start + 10


async def test_a_state_that_is_left_at_once_is_caught():
    states = {"idle": {"after": {2: "passing"}}, "passing": {"always": {"to": "idle"}}}
    world = World(headless=True, rate=10)
    world.spawn(Chart.from_dict({"chart": "quick", "states": states}))
    async with inspected(world) as ask:
        await ask("pause_on", actor=0, state=2)
        assert [(await play(ask))["tick"] for _ in range(2)] == [20, 40]


async def test_a_recording_pauses_when_it_plays_but_not_in_a_jump(tmp_path):
    with replayed(recorded_duel(tmp_path), *duel()) as controls:
        async with inspected(controls) as ask:
            await ask("pause_on", actor=0, state=DEAD, any=True)
            for tick in 70, 5:
                await ask("control", seek=tick)
                assert (await ask.until(lambda view, tick=tick: view["tick"] == tick))["hit"] is None
            view = await play(ask)
            assert (view["tick"], entered(view)) == (60, [("knight", "dead", 6)])


async def test_a_chart_that_has_no_actor_yet_can_have_one():
    world, lamp, ant = guards(1), blinker(), walker(x=0.0)
    Swarm(ant, 3).attach(world, "ants")
    controls = controls_for(world)
    controls.charts = [model_of(lamp), model_of(ant)]
    async with inspected(controls) as ask:
        await ask("survey")
        known = {name: number for number, name in (await ask("known_charts"))["charts"]}
        assert list(known) == ["guard", "lamp"]
        await ask("pause_on", chart=known["lamp"], state=LIT)
        world.spawn(lamp, "late")
        assert entered(await play(ask)) == [("late", "lit", 1)]


async def test_tracing_lasts_as_long_as_anyone_needs_it():
    world = guards()
    actors = kernel_of(world).directory.values()
    async with inspected(world) as ask:
        await ask("pause_on", actor=0, state=WALKING, any=True)
        await ask("view", actor=1)
        await ask("pause_on", remove=0)
        assert [actor.program.traced for actor in actors] == [False, True, False]
        await ask("pause_on", actor=2, state=WALKING)
    assert not any(actor.program.traced for actor in actors)
    assert not kernel_of(world).status.observers.members


async def test_refusals():
    world = guards(1)
    Swarm(walker(x=0.0), 3).attach(world, "ants")
    async with inspected(world) as ask:
        for values, words in ({"actor": "1.0", "state": 1}, "swarm"), ({"actor": 0, "state": 99}, "no state number 99"):
            assert words in (await ask("pause_on", **values))["refused"]
        assert "not in the world" in (await ask("pause_on", actor=9, state=1))["refused"]
