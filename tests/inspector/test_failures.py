"""Errors reach the page, whoever runs the world, and an actor that has failed can be opened."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from fsm_actors import Chart, World
from fsm_actors.runtime.time.scheduler import Scheduler
from fsm_actors.views.inspector import failures
from tests.inspector.worlds import client_at, column, guard, guards, inspect, inspected

pytestmark = pytest.mark.asyncio


async def test_an_actor_that_failed_before_any_page_was_open_is_listed_and_opened():
    async with World() as world, inspected(world) as ask:
        world.spawn(guard(), "sound")
        frail = world.spawn(guard(), "frail", on_error="stop")
        frail.send_nowait("go"), frail.send_nowait("hit")
        world.settle()
        (error,) = (view := await ask("view", actor=1))["errors"]
        assert (await ask("rows"))["rows"] == [[1, "frail", "failed", "ended"], [0, "sound", "idle"]]
        assert (await ask("rows", search="failed"))["found"] == 1
    assert "damage" in error["cause"] and (error["actor"], error["fatal"]) == ([1, "frail"], False)
    assert [view["actor"][key] for key in ("status", "failed_in", "steps_from")] == ["failed", "walking", None]


async def test_errors_under_the_programs_own_run_are_shown_even_if_it_catches_them():
    world = guards()
    async with inspected(world) as ask:
        world["guard-2"].send_nowait("hit")
        with pytest.raises(AttributeError):
            await world.run(ticks=1)
        world.after_tick(lambda world: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await world.run(ticks=5)
        errors = (await ask("view"))["errors"]
    shown = [(error["cause"][:9], error["actor"], error["fatal"]) for error in errors]
    assert shown == [("ZeroDivis", None, True), ("Attribute", [2, "guard-2"], True)]


async def test_an_error_that_repeats_is_shown_once_and_hides_no_failed_actor():
    world, chart = World(headless=True), Chart("noisy")
    chart.state("on").on_update(lambda me: 1 / 0)
    async with inspected(world) as ask:
        world.spawn(guard(), on_error="stop").send_nowait("hit")
        world.spawn(chart, on_error="resume")
        world.step(150)
        view = await ask("view", actor=0)
    assert (len(view["errors"]), view["error_count"], view["actor"]["status"]) == (1, 151, "failed")


@pytest.mark.parametrize("headless", [False, True])
async def test_an_open_page_is_told_of_the_error_that_ends_the_program(headless, monkeypatch):
    async def page(url):
        async with client_at(url) as ask:
            await ask("view", actor=0)
            opened.set()
            view = await ask.until(lambda view: view["leaving"], actor=0, search="guard")
            with suppress(httpx.TransportError):  # the server leaves once the page asks again
                await ask("view")
            return view

    monkeypatch.setattr(failures, "LAST_VIEW", 20)
    opened = asyncio.Event()
    with pytest.raises(AttributeError):
        async with guards(headless=headless) as world, inspect(world) as url:
            watching = asyncio.create_task(page(url))
            await opened.wait()
            world["guard-1"].send_nowait("hit")
            await world.run(seconds=60)
    view = await watching
    assert (view["errors"][0]["fatal"], view["actor"]["name"], view["playing"]) == (True, "guard-1", False)
    assert [row[1:3] for row in view["rows"]["rows"]] == [
        ["guard-1", "failed"],
        ["guard-0", "idle"],
        ["guard-2", "idle"],
    ]
    survey = view["survey"]
    assert (survey["tick"], sum(survey["counts"]["now"]), survey["map"]["chosen"]) == (view["tick"], 2, None)
    assert column(survey["map"]["ids"], "I") == [0, 2]


async def test_listening_for_errors_leaves_a_world_its_fast_way(monkeypatch):
    world, chart, calls = World(headless=True), Chart("clock"), []
    chart.state("on").every(1, do=lambda me: None)
    world.spawn(chart)
    forward = Scheduler.fast_forward_timers
    monkeypatch.setattr(Scheduler, "fast_forward_timers", lambda *given: calls.append(1) or forward(*given))
    async with inspected(world):
        await world.run(seconds=50)
    assert calls


async def test_the_page_is_told_while_the_program_runs_the_world():
    world = guards()
    world["guard-0"].send_nowait("go")
    world.after_tick(lambda world: None)
    async with inspected(world) as ask:
        assert not (await ask("view"))["driven"]
        running = asyncio.create_task(world.run(ticks=10**9))
        assert not (await ask.until(lambda view: view["driven"]))["playing"]
        world.stop()
        await running
