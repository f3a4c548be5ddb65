"""The chosen actor's latest steps are those that happened, and every hole in them is marked."""

import pytest

from fsm_actors import Chart, World, limits
from fsm_actors.views.inspector import following
from tests.inspector.worlds import guard, guards, inspected, look_away

pytestmark = pytest.mark.asyncio


async def steps(ask, *keys, actor=0):
    shown = (await ask("view", actor=actor))["actor"]["steps"]
    return [tuple(step[key] for key in keys) for step in reversed(shown)]


async def test_only_equal_steps_are_counted_together():
    world = guards()
    async with inspected(world) as ask:
        await ask("view", actor=0)
        for damage in 50, 47, 1, 1, 1.0000001, 1.0000002:
            world["guard-0"].send_nowait("hit", damage=damage)
            world.step()
        assert await steps(ask, "cause", "times", "since", "time") == [
            ("hit damage=50", 1, 0, 0),
            ("hit damage=47", 1, 0.1, 0.1),
            ("hit damage=1", 2, 0.2, 0.3),
            ("hit damage=1.0", 1, 0.4, 0.4),
            ("hit damage=1.0", 1, 0.5, 0.5),
        ]


async def test_an_event_is_shown_as_it_was_and_with_all_regions_that_took_it():
    regions = {name: {"on": {"load": {}}} for name in ("left", "right")}
    world, cargo = World(headless=True), [1]
    ref = world.spawn(Chart.from_dict({"chart": "cart", "states": {"both": {"parallel": True, "states": regions}}}))
    async with inspected(world) as ask:
        await ask("view", actor=0)
        ref.send_nowait("load", cargo=cargo)
        world.settle()
        cargo.append(2)
        assert await steps(ask, "cause", "by") == [("load cargo=[1]", "left, right")]


async def test_the_time_in_which_it_was_not_watched_is_marked(monkeypatch):
    world = guards()
    world.step(5)
    async with inspected(world) as ask:
        await look_away(ask, monkeypatch, world)
        assert await steps(ask, "kind") == []  # the world has stood still
        world["guard-0"].send_nowait("go")
        world.step(10)
        await look_away(ask, monkeypatch, world)
        world.step(200)
        assert await steps(ask, "kind", "since", "time") == [("step", 0.5, 0.5), ("gap", 1.5, 21.5)]
        world["guard-0"].send_nowait("go")
        world.settle()
        await look_away(ask, monkeypatch, world)
        world["guard-0"].stop()
        world.step()
        for _ in range(2):
            shown = await steps(ask, "kind", "time")
            assert shown == [("step", 0.5), ("gap", 21.5), ("step", 21.5), ("gap", 21.5), ("life", 21.5)]
            world.step()
        assert (await ask("view", actor=0))["actor"]["steps_from"] == 0.5


async def test_it_says_from_when_the_steps_that_are_kept_date(monkeypatch):
    monkeypatch.setattr(following, "STEPS", 3)
    world = guards()
    async with inspected(world) as ask:
        await ask("view", actor=0)
        for damage in range(5):
            world["guard-0"].send_nowait("hit", damage=damage)
            world.step()
        assert (await ask("view", actor=0))["actor"]["steps_from"] == 0.2


async def test_a_restart_and_the_end_are_among_the_steps():
    world = World(headless=True)
    ref = world.spawn(guard(), on_error="restart")
    async with inspected(world) as ask:
        await ask("view", actor=0)
        ref.send_nowait("hit")
        world.step(100)
        ref.stop()
        world.settle()
        assert [cause for kind, cause in await steps(ask, "kind", "cause") if kind == "life"] == [
            "restarted",
            "stopped",
        ]


async def test_mail_is_listed_once_and_what_the_actor_then_does_by_itself_follows_it():
    chart = Chart("victim")
    alive, hurt, dying = chart.state("alive"), chart.state("hurt"), chart.state("dying")
    alive.on("hit", to=hurt)
    hurt.on_enter(lambda me: me.emit("ouch"))
    hurt.on("ouch", do=lambda me: me.goto(dying))
    dying.on("hit", do=lambda me: me.stop())
    attacker = Chart("attacker")
    attacker.state("on").every(1, do=lambda me: me.send("victim", "hit"))
    world = World(headless=True, rate=1)
    world.spawn(chart, "victim"), world.spawn(attacker)
    async with inspected(world) as ask:
        await ask("view", actor=0)
        world.step(2)
        shown = (await ask("view", actor=0))["actor"]["steps"]
    assert [(step["cause"], step.get("sender_id"), step.get("follows")) for step in reversed(shown)] == [
        *(("hit", 1, None), ("ouch", 1, "hit"), ("goto", 1, "hit")),
        *(("hit", 1, None), ("stop", None, None), ("stopped", None, None)),
    ]


async def test_the_latest_ends_are_kept_until_a_rewind_undoes_them(monkeypatch):
    monkeypatch.setattr(limits, "ENDED_ACTORS", 2)
    world = guards(4)
    async with inspected(world) as ask:
        world["guard-0"].stop(), world["guard-1"].stop()
        world.step()
        mark = world.checkpoint()
        world.spawn(guard(), "undone").stop()
        world.step()
        assert [row[1] for row in (await ask("rows", search="ended"))["rows"]] == ["guard-1", "undone"]
        world.rewind(mark)
        world.spawn(guard(), "in its place")
        assert [row[1] for row in (await ask("rows", search="ended"))["rows"]] == ["guard-1"]


async def test_a_rewind_takes_back_steps_errors_and_counts():
    world = World(rate=10, headless=True)
    ref = world.spawn(guard(), on_error="resume")
    mark = world.checkpoint()
    async with inspected(world) as ask:
        await ask("view", actor=0)
        ref.send_nowait("hit")
        world.step(20)
        world.rewind(mark)
        ref.send_nowait("go")
        world.step(2)
        assert await steps(ask, "cause") == [("go",)]
        assert (await ask("view"))["errors"] == []
        assert [tick for tick, _ in (await ask("survey"))["counts"]["samples"]] == [0, 1, 2]


async def test_a_reload_leaves_no_hole():
    world = guards()
    async with inspected(world) as ask:
        await ask("view", actor=0)
        world.reload(guard())
        world["guard-0"].send_nowait("go")
        world.step(3)
        assert await steps(ask, "kind", "cause") == [("life", "reloaded"), ("step", "go")]
