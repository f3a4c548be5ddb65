"""What the page is told, and what its controls do to a world."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pytest

from fsm_actors import Chart, World, limits
from fsm_actors.api.world import kernel_of
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.views.inspector import budget, charts, counts, following, sampling
from fsm_actors.views.inspector.controls import controls_for
from fsm_actors.views.inspector.previews import LENGTH, preview
from tests.inspector.worlds import HOSTILE, column, guard, guards, inspected

pytestmark = pytest.mark.asyncio


def counted(survey):
    graphs, now = survey["counts"]["graphs"], survey["counts"]["now"]
    return {path: now[number] for graph in graphs for number, _, path, _ in graph["series"] if now[number]}


async def test_an_actor_shows_its_states_data_stacks_timers_mail_and_steps():
    world = guards()
    async with inspected(world) as ask:
        await ask("view", actor=1)
        await ask("send", actor=1, event="go")
        await ask.step(30)
        for event, fields in [("noise", ""), ("go", ""), ("hit", "damage = 3"), ("meet", "who=@guard-2")]:
            assert await ask("send", actor=1, event=event, fields=fields) == {}
        await ask("send", actor=1, event="eh", anyway=True)
        await ask.step(5)
        world["guard-1"].send_nowait("hit", damage=1)
        actor = (await ask("view", actor=1))["actor"]
        names = {state["index"]: state["name"] for state in (await ask("chart", chart=actor["chart"]))["states"]}
        assert await ask("hint", actor=1, event="hit") == {"fields": ["damage="]}
    assert [names[index] for index in actor["active"]] == ["guard", "looking"]
    assert [names[index] for index in actor["paused"]] == ["walking"]
    assert ["hp", "97", None] in actor["data"] and ["friend", "@guard-2", 2] in actor["data"]
    assert actor["stacks"] == [["/", ["walking"]]]
    assert actor["timers"] == [["after 2s", "looking", 1.5, False], ["after 10s", "walking", 7.0, True]]
    assert actor["mail"] == [["hit damage=1", ""], ["go", "deferred"]]
    steps = [(step["kind"], step["cause"], step.get("paused"), step.get("entered")) for step in actor["steps"]]
    assert steps[0] == ("unhandled", "eh", None, None)
    assert steps[-2:] == [("step", "noise", "walking", "looking"), ("step", "go", "", "walking")]


async def test_a_step_between_ticks_shows_its_own_time():
    world, chart = World(rate=1, headless=True, timing="exact"), Chart("egg")
    chart.state("raw").after(1.25, to=chart.state("boiled"))
    world.spawn(chart)
    async with inspected(world) as ask:
        await ask("view", actor=0)
        await ask.step(2)
        assert [step["time"] for step in (await ask("view", actor=0))["actor"]["steps"]] == [1.25]


async def test_a_paused_actor_shows_stopped_timers_beside_running_sends_and_its_control_mail():
    world, chart = guards(1), Chart("sentry")

    @chart.state("awake").on_enter
    def plan(me):
        me.emit_after(5, "yawn")
        me.send_after(8, "guard-0", "go")

    sentry = world.spawn(chart)
    world.step(10)
    sentry.pause()
    world.step(20)
    sentry.hold("key")
    sentry.set_update(None)
    async with inspected(world) as ask:
        actor = (await ask("view", actor=1))["actor"]
    assert actor["status"] == "paused"
    assert actor["timers"] == [["emit yawn", "", 4.0, True], ["send go", "to guard-0", 5.0, False]]
    assert actor["mail"] == [["(hold)", ""], ["(set update)", ""]]


async def test_only_the_chosen_actor_is_traced_and_only_while_a_page_asks(monkeypatch):
    def traced():
        return [ref.name for ref in world.actors if actor_of(ref).program.traced]

    world = guards()
    async with inspected(world) as ask:
        await ask("survey")
        assert not kernel_of(world).status.observers.watch_more_than_ends
        await ask("view", actor=1)
        assert traced() == ["guard-1"]
        monkeypatch.setattr(following, "PATIENCE", 0)
        await ask("view", actor=1)
        await ask.until(lambda _: not traced())
        assert not kernel_of(world).status.observers.watch_more_than_ends
        monkeypatch.undo()
        await ask("view", actor=2)
    assert (traced(), kernel_of(world).status.observers.members) == ([], ())


async def test_being_watched_changes_nothing_in_the_run():
    watched, alone = guards(20), guards(20)
    for world in watched, alone:
        for ref in world.actors:
            ref.send_nowait("go")
    alone.step(120)
    async with inspected(watched) as ask:
        for number in range(12):  # more than are followed at once
            await ask.step(10, actor=number)
            await ask("survey")
    assert watched.digest() == alone.digest()


async def test_the_list_is_searched_by_name_chart_and_state_and_comes_in_stretches():
    world = guards(1200)
    world.spawn(Chart("lamp"), "hall")
    world["guard-1100"].send_nowait("go")
    world["guard-7"].stop()
    world.settle()
    async with inspected(world) as ask:
        found = await ask("rows", first=6, count=2)
        assert (found["total"], found["rows"]) == (1200, [[6, "guard-6", "idle"], [8, "guard-8", "idle"]])
        assert (await ask("rows", search="WALK"))["rows"] == [[1100, "guard-1100", "walking"]]
        assert (await ask("rows", search="lamp"))["rows"] == [[1200, "hall", ""]]
        assert (await ask("rows", search="idle d-110"))["found"] == 10
        assert "actor" not in await ask("view", actor=7)


async def test_counts_agree_with_the_world_and_their_history_is_bounded(monkeypatch):
    monkeypatch.setattr(counts, "SAMPLES", 8)
    monkeypatch.setattr(sampling, "ACTORS", 0)  # so that only the surveys count
    world = guards(30)
    async with inspected(world) as ask:
        for number in range(30):
            survey = await ask("survey")
            assert counted(survey) == world.counts()
            world[f"guard-{number}"].send_nowait("go")
            world.step()
    samples = survey["counts"]["samples"]
    assert 4 <= len(samples) <= 8 and samples[0][0] == 0
    assert all(values[0] == 30 - tick for tick, values in samples)


async def test_a_swarm_is_counted_by_its_members():
    from fsm_actors.swarm import Swarm

    world = World(headless=True)
    Swarm(Chart.from_dict({"chart": "ant", "states": {"resting": {}}}), 500).attach(world, "ants")
    async with inspected(world) as ask:
        assert counted(await ask("survey")) == {"resting": 500}
        assert (await ask("view", actor=0))["actor"]["name"] == "ants"


async def test_the_map_has_those_with_numbers_for_x_and_y():
    world, free = guards(4), Chart("free")
    for data in [{}, {"x": None, "y": 1}, {"x": "1", "y": 1}, {"x": 10**400, "y": 1}, {"x": 7, "y": 8.5}]:
        world.spawn(free, data=data)
    async with inspected(world) as ask, inspected(World(headless=True)) as empty:
        assert (await empty("survey"))["map"] is None
        found = (await ask("survey"))["map"]
        assert column(found["ids"], "I") == [0, 1, 2, 3, 8]
        assert (column(found["xs"], "d"), column(found["ys"], "d")) == ([0, 1, 2, 3, 7], [0, 0, 0, 0, 8.5])
        colour = found["colour"]
        assert [colour["legend"][n][0] for n in column(colour["column"], "B")] == ["red", "blue"] * 2 + ["None"]
        assert [entry[0] for entry in (await ask("survey", colour="chart"))["map"]["colour"]["legend"]] == [
            "guard",
            "free",
        ]


async def test_a_live_world_is_paused_stepped_and_given_its_clock_back():
    async with guards(headless=False) as world:
        async with inspected(world) as ask:
            await ask("control", speed=50)
            await ask.until(lambda view: view["tick"] > 3)
            await ask("control", playing=False)
            await ask("send", actor=0, event="go")
            await world["guard-0"].wait_for("walking")
            paused = await ask("view")
            await ask.step(3)
            assert (paused["playing"], (await ask("view"))["tick"]) == (False, paused["tick"] + 3)
            assert "`speed`" in (await ask("control", speed="max"))["refused"]
            assert "only a recording" in (await ask("control", seek=0))["refused"]
        assert kernel_of(world).driver.speed == 1


async def test_a_headless_world_plays_to_its_end_or_its_stop_and_can_go_on():
    world = guards()
    world.after_tick(lambda world: world.stop(), every=50)
    controls = controls_for(world)
    controls.last = 777
    async with inspected(controls) as ask:
        for end in 500, 777, 1000:
            await ask("control", playing=True, speed="max")
            view = await ask.until(lambda view: not view["playing"])
            assert (view["tick"], view["ended"]) == (end, True)


async def test_the_page_runs_async_handlers():
    chart = Chart("sleeper")

    @chart.handle("nap")
    async def nap(me):
        await me.sleep(1)
        me.data.rested = True

    async with World(rate=10, headless=True) as world, inspected(world) as ask:
        world.spawn(chart)
        await ask("send", actor=0, event="nap")
        assert (await ask.step(5, actor=0))["actor"]["status"] == "in a handler"
        await ask.step(5)
        await ask.until(lambda view: view["actor"]["data"] == [["rested", "True", None]], actor=0)


async def test_a_failure_is_shown_and_then_raised():
    with pytest.raises(AttributeError, match="damage"):
        async with inspected(guards()) as ask:
            await ask("view", actor=0)
            await ask("send", actor=0, event="hit", anyway=True)
            view = await ask.until(lambda view: view["failure"], actor=0)
            refusal = await ask("send", actor=0, event="go")
    assert "damage" in view["failure"] and view["actor"]["status"] == "failed"
    assert "error" in [step["kind"] for step in view["actor"]["steps"]]
    assert "has ended" in refusal["refused"]


async def test_mistakes_in_sending_are_refused_with_their_cause():
    world = guards(0)
    world.spawn(guard(), mailbox=1).send_nowait("go")
    async with inspected(world) as ask:
        for event, fields, cause in [("", "", "name of"), ("hit", "damage=", "name=value"), ("go", "", "mailbox")]:
            assert cause in (await ask("send", actor=0, event=event, fields=fields))["refused"]


async def test_the_picture_is_a_tree_in_which_names_are_text():
    def walk(tree):
        yield tree
        for child in tree[3]:
            yield from walk(child)

    world, chart = World(headless=True), Chart("odd")
    chart.state(HOSTILE[:40]).on("x", to=chart.state("b"))
    world.spawn(chart)
    async with inspected(world) as ask:
        await ask("view", actor=0)
        elements = list(walk((await ask("picture", chart=0))["svg"]))
    assert {attributes.get("id") for _, attributes, _, _ in elements} >= {"state-0", "state-1", "state-2"}
    assert HOSTILE[:40] in [text for _, _, text, _ in elements]


async def test_without_graphviz_or_for_a_huge_chart_there_are_boxes(monkeypatch):
    async with inspected(guards()) as ask:
        await ask("view", actor=0)
        monkeypatch.setattr(charts, "find_spec", lambda name: None)
        assert "[draw]" in (await ask("picture", chart=0))["note"]
        assert (await ask("chart", chart=0))["states"][1]["rules"] == ["go -> walking"]
        monkeypatch.setattr(limits, "PICTURE_PARTS", 3)
        assert (await ask("chart", chart=0))["states"] == []
        assert [state["name"] for state in (await ask("view", actor=0))["actor"]["states"]] == ["guard", "idle"]


async def test_a_preview_is_short_whatever_the_value():
    class Counted:
        shown = 0

        def __repr__(self):
            Counted.shown += 1
            return "one"

    class Broken:
        def __repr__(self):
            raise ValueError

    @dataclass
    class Loop:
        me: list = field(default_factory=list)

    loop = Loop()
    loop.me.append(loop)
    for value in [loop, [Counted()] * 100_000, "x" * 10**6, dict.fromkeys(range(10**4)), 10**5000, Broken()]:
        assert 0 < len(preview(value)) <= LENGTH
    assert Counted.shown < 50
    assert preview({"a": (0.1 + 0.2, float("nan")), "b": {10, 9}}) == "{'a': (0.3, nan), 'b': {9, 10}}"


async def test_a_budget_gives_the_loop_turns_and_rests_in_proportion(monkeypatch):
    now, sleeps = [0.0], []

    def job():
        for _ in range(10):
            now[0] += 0.002
            yield
        return "done"

    async def sleep(seconds):
        sleeps.append(seconds)

    monkeypatch.setattr(budget, "perf_counter", lambda: now[0])
    monkeypatch.setattr(budget, "thread_time", lambda: now[0])
    monkeypatch.setattr(asyncio, "sleep", sleep)
    share = budget.Budget(0.05)
    assert [await share.spend(job()), await share.spend(job())] == ["done", "done"]
    assert sleeps == pytest.approx([0] * 10 + [0.38] + [0] * 10)


async def test_numpy_scalars_show_as_plain_values_and_class_variables_do_not_show():
    numpy = pytest.importorskip("numpy")

    @dataclass
    class Animal:
        LEGS: ClassVar[int] = 4
        x: float = 0.0
        y: float = 0.0
        kind: Any = None
        team: Any = None

    world, chart = World(headless=True), Chart("animal", data=Animal)
    for kind, team in zip(numpy.array(["wolf", "deer"]), numpy.arange(2), strict=True):
        world.spawn(chart, data=Animal(kind=kind, team=team))
    async with inspected(world) as ask:
        found = (await ask("survey", shape="field:kind"))["map"]
        data = (await ask("view", actor=0))["actor"]["data"]
    assert sorted(entry[0] for entry in found["colour"]["legend"]) == ["0", "1"]
    assert sorted(entry[0] for entry in found["shape"]["legend"]) == ["deer", "wolf"]
    assert [row[:2] for row in data] == [["x", "0.0"], ["y", "0.0"], ["kind", "'wolf'"], ["team", "0"]]


async def test_an_actor_shows_what_it_holds_and_waits_for():
    world, chart = World(headless=True), Chart("patient")
    chart.state("waiting").acquire("doctor", to=chart.state("seen"))
    world.resource("doctor")
    world.spawn(chart), world.spawn(chart)
    async with inspected(world) as ask:
        shown = [(await ask("view", actor=number))["actor"]["claims"] for number in (0, 1)]
    assert shown == [["seen holds doctor"], ["waiting waits for doctor"]]
