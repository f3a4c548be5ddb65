"""Renames in a reload and a restore, and the warnings for what cannot be kept."""

import asyncio
import copy
import warnings
from dataclasses import dataclass

import pytest

from fsm_actors import Chart, Machine, UnknownName, UsageError, World, transient
from fsm_actors.errors import FsmWarning
from fsm_actors.store import record
from tests.counting import calls_in

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.errors.FsmWarning", "ignore:.* starts anew")


def chart(states, data=None):
    return Chart.from_dict({"chart": "unit", "data": data or {}, "states": states})


def test_states_fields_timers_mail_and_spawn_data_follow_their_renames(change):
    def version(paid, done, total):
        timers = {"5s": {"to": done, "do": f"{total} += 1"}} if paid == "paid" else {"7s": done}
        states = {"new": {"on": {"pay": paid}}, paid: {"after": timers}, done: {"on": {"fail": {"do": lambda: 1 // 0}}}}
        return chart(states, {total: 0})

    world = World(rate=1, headless=True)
    world.spawn(version("paid", "done", "sum"), "unit", {"sum": 3}, on_error="restart").send_nowait("pay")
    world.step(2)
    world["unit"].set(sum=8)
    renames = {"rename_states": {"paid": "settled", "done": "over"}, "rename_fields": {"sum": "total"}}
    world = change(world, version("settled", "over", "total"), **renames)
    assert world["unit"].states == ["settled"]
    world.step(10, until=lambda world: world["unit"].is_in("over"))
    assert (world.now, world["unit"].data.total) == (7, 8)
    world["unit"].send_nowait("fail")
    world.step()
    assert (world["unit"].states, world["unit"].data.total) == (["new"], 3)


def test_spawn_data_for_an_included_chart_follows_a_rename(change):
    def version(field):
        unit = Chart("unit").on("fail", do=lambda: 1 // 0)
        unit.include(Chart("gun", {field: 1, "range": 1}), "left")
        return unit

    world = World(headless=True)
    world.spawn(version("ammo"), "unit", {"left": {"ammo": 5, "range": 6}}, on_error="restart")
    world = change(world, version("rounds"), rename_fields={"left.ammo": "left.rounds"})
    world["unit"].send_nowait("fail")
    world.step()
    assert (world.stats.restarts, world["unit"].data.left.rounds, world["unit"].data.left.range) == (1, 5, 6)


def test_a_reload_renames_a_transient_field():
    world, socket = World(headless=True), object()
    unit = world.spawn(Chart("unit", {"link": transient()}), data={"link": socket})
    world.reload(Chart("unit", {"socket": transient()}), rename_fields={"link": "socket"})
    assert unit.data.socket is socket


def test_a_finished_machine_has_the_new_name_of_its_outcome():
    saved = Machine(chart({"paid": {"final": True}})).snapshot()
    new = chart({"settled": {"final": True}})
    assert Machine.restore(new, saved, rename_states={"paid": "settled"}).outcome == "settled"


def test_a_reload_refuses_renames_that_lead_nowhere():
    world = World(headless=True)
    unit = world.spawn(chart({"paid": {}}, {"sum": 1}))
    new = chart({"new": {}, "settled": {}}, {"total": 0})
    with pytest.raises(UnknownName, match="did you mean 'settled'"):
        world.reload(new, rename_states={"paid": "setled"})
    with pytest.raises(UnknownName, match="did you mean 'total'"):
        world.reload(new, rename_fields={"sum": "totl"})
    with pytest.raises(UsageError, match="rename_states takes names"):
        world.reload(new, rename_states=["paid"])
    with pytest.raises(FsmWarning):
        world.reload(new)
    assert (unit.states, unit.data.sum) == (["paid"], 1)


def test_each_cause_gives_one_warning_with_the_number_of_actors(change):
    old = {"a": {"after": {"9s": "b"}, "on": {"go": "b"}}, "b": {"states": {"inner": {}}}}
    old, world = chart(old, {"gone": 1, "kind": "x"}), World(headless=True)
    for number in range(5):
        world.spawn(old, data={"gone": 2}).send_nowait("go" if number < 2 else "stay")
    world.step()
    with pytest.warns(FsmWarning) as caught:
        change(world, chart({"a": {}}, {"kind": 0}))
    assert {warning.filename for warning in caught} == {change.__code__.co_filename}
    causes = [
        ("the field 'gone' is gone", 5),
        ("the field 'kind' no longer takes", 5),
        ("the state 'b' is gone", 2),
        ("the timer 'after 9s' of 'a' is gone", 3),
    ]
    for text, (cause, count) in zip(sorted(str(one.message) for one in caught), causes, strict=True):
        assert cause in text and text.endswith(f"({count} actors)")


def test_a_history_that_forgets_a_state_says_so():
    def version(name):
        inside = {"first": {"on": {"go": name}}, name: {}, "back": {"history": "deep"}}
        return chart({"on": {"states": inside, "on": {"off": "off"}}, "off": {"on": {"resume": "back"}}})

    machine = Machine(version("old"))
    machine.send("go"), machine.send("off")
    with pytest.warns(FsmWarning, match="the history of 'on' forgets"):
        Machine.restore(version("new"), machine.snapshot())
    machine = Machine.restore(version("new"), machine.snapshot(), rename_states={"old": "new"})
    machine.send("resume")
    assert machine.states == ["on/new"]


@pytest.mark.asyncio
@pytest.mark.parametrize("in_mail", [False, True])
async def test_a_wait_follows_its_state_or_fails_with_it(in_mail):
    async with World(rate=1, headless=True) as world:
        unit = world.spawn(chart({"a": {"after": {"3s": "paid"}}, "paid": {}, "lost": {}}))
        new = chart({"a": {"after": {"3s": "settled"}}, "settled": {}})

        def deploy(world):
            if world.tick == 1:
                world.reload(new, rename_states={"paid": "settled"})
                unit.resume()

        world.before_tick(deploy)
        if in_mail:  # a wait lines up behind the mail that a paused actor holds
            unit.pause()
            unit.send_nowait("noise")
        paid, lost = await asyncio.gather(unit.wait_for("paid", 9), unit.wait_for("lost", 9), return_exceptions=True)
        assert (paid, type(lost), unit.states) == (None, UnknownName, ["settled"]) and world.now < 9


@pytest.mark.asyncio
async def test_tasks_and_handlers_follow_a_renamed_state():
    runs = []

    async def once(me):
        runs.append("once")

    async def long(me):
        runs.append("long")
        await me.sleep(50)

    def version(first, second):
        unit = Chart("unit")
        state = unit.state(first)
        state.task(once), state.task(long), unit.state(second)

        @state.handle("think")
        async def think(me):
            me.goto(second)
            await me.sleep(2)

        return unit

    async with World(rate=1, headless=True) as world:
        unit = world.spawn(version("a", "b"))
        await world.run(seconds=1)
        unit.send_nowait("think")
        await world.run(seconds=1)
        world.reload(version("x", "y"), rename_states={"a": "x", "b": "y"})
        await world.run(seconds=5)
        assert (unit.states, runs) == (["y"], ["once", "long"])


@pytest.mark.asyncio
@pytest.mark.parametrize("how", ["reload", "restore"])
async def test_a_move_that_a_task_has_asked_for_follows_a_rename(how):
    async def leave(me):
        await me.sleep(2)
        me.goto("paid")
        await me.sleep(50)

    def version(name):
        unit = Chart("unit")
        unit.state("a").task(leave)
        unit.state(name)
        return unit

    async def finish(world):
        world["unit"].resume()
        await world.run(seconds=1)
        assert world["unit"].states == ["settled"]

    new, renames = version("settled"), {"paid": "settled"}
    async with World(rate=1, headless=True) as world:
        unit = world.spawn(version("paid"), "unit")
        await world.run(seconds=1)
        unit.pause()
        await world.run(seconds=3)
        saved = world.snapshot()
        assert [letter["control"] for letter in saved["actors"][0]["held"]] == ["act"]
        if how == "reload":
            world.reload(new, rename_states=renames)
            await finish(world)
    if how == "restore":
        async with World.restore(saved, [new], headless=True, rename_states=renames) as world:
            await finish(world)


def test_a_blackboard_that_is_left_out_warns_in_each_snapshot_but_once_in_a_recording(tmp_path):
    world = World(headless=True, shared={"lock": object()})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", FsmWarning)
        with record(world, tmp_path / "run.db"):
            world.step(3)
        assert len(caught) == 1
        world.snapshot(), world.snapshot()
    assert ["leaves out world.shared" in str(one.message) for one in caught] == [True] * 3


@pytest.mark.parametrize("make", [lambda: Chart("unit"), lambda: chart({"a": {}})])
def test_an_entity_gives_back_the_very_chart_that_it_runs(make, change):
    old, new, world = make(), make(), World(headless=True)
    twin = copy.deepcopy(old)
    assert world.spawn(old, "unit").chart is old and Machine(old).chart is old
    assert Machine(twin).chart is twin
    assert Machine.restore(new, Machine(old).snapshot()).chart is new
    assert change(world, new)["unit"].chart is new


@pytest.mark.parametrize("parallel", [False, True])
def test_building_saving_and_restoring_cost_in_line_with_the_number_of_includes(parallel):
    @dataclass
    class Gun:
        ammo: int = 0

    def calls(size):
        gun, unit = Chart("gun", Gun), Chart("unit", parallel=parallel)
        gun.state("ready").after(1, do="ammo += 1")

        def work():
            for number in range(size):
                unit.include(gun, f"gun{number}")
            Machine.restore(unit, Machine(unit).snapshot())

        return calls_in(work, built_in=True).total()

    calls(2)
    assert calls(300) < 11 * calls(30)
