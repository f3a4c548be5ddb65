"""Going back and forth in a recording."""

import asyncio

import pytest

from fsm_actors import Chart, World
from fsm_actors.store import Diverged, Replay, record
from fsm_actors.views.inspector.replaying import ReplayControls
from tests.inspector.worlds import inspected, recorded_patrol, replayed

pytestmark = pytest.mark.asyncio


async def seek(ask, tick, actor=0):
    await ask("control", seek=tick)
    return await ask.until(lambda view: view["tick"] == view["heading"], actor=actor)


def data(view):
    return {name: value for name, value, _ in view["actor"]["data"]}


async def test_each_tick_is_the_same_from_either_side(tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            start = await ask("view", actor=0)
            assert (start["kind"], start["first"], start["last"]) == ("recording", 0, 200)
            for tick, x in [(60, "4.0"), (200, "9.9"), (59, "3.9"), (0, "0.0"), (60, "4.0"), (10**9, "9.9")]:
                view = await seek(ask, tick)
                assert (view["tick"], data(view)["x"]) == (min(tick, 200), x)
            assert [step["cause"] for step in (await seek(ask, 30))["actor"]["steps"]] == ["go"]
            assert (await ask.step(2))["tick"] == 32
            assert "cannot be changed" in (await ask("send", actor=0, event="go"))["refused"]


async def test_an_actor_is_there_only_while_it_lived(tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            seen = [(await seek(ask, tick, actor=3)).get("actor", {}).get("name") for tick in (10, 150, 10, 150)]
    assert seen == [None, "late", None, "late"]


async def test_play_stops_at_the_end_and_starts_over(tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            await ask("control", playing=True, speed="max")
            assert (await ask.until(lambda view: not view["playing"]))["tick"] == 200
            assert (await ask("control", playing=True, speed=0.001))["heading"] == 0


async def test_the_counts_cover_all_of_it_without_moving_the_page(tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask, asyncio.timeout(20):
            while (survey := await ask("survey"))["scouting"]:
                pass
    walking = {tick: sum(values[1:]) for tick, values in survey["counts"]["samples"]}
    assert survey["tick"] == 0 and (min(walking), max(walking)) == (0, 200)
    assert walking == {tick: int(20 < tick < 120) for tick in walking}


def napper(length):
    chart = Chart("napper")

    @chart.handle("nap")
    async def nap(me):
        await me.sleep(length)
        me.data.rested = me.now

    return chart


async def record_nap(path):
    async with World(rate=10, headless=True) as world:
        ref = world.spawn(napper(1))
        with record(world, path):
            ref.send_nowait("nap")
            await world.run(ticks=30)


async def test_async_handlers_are_replayed(tmp_path):
    await record_nap(path := tmp_path / "nap.db")
    with Replay(path, [napper(1)]) as replay, Replay(path, [napper(1)]) as scout:
        async with inspected(ReplayControls(replay, scout)) as ask:
            for tick, expected in [(20, {"rested": "1.0"}), (5, {}), (20, {"rested": "1.0"})]:
                assert data(await seek(ask, tick)) == expected
                await ask("survey")


async def test_changed_code_is_shown_and_then_raised(tmp_path):
    await record_nap(path := tmp_path / "nap.db")
    with Replay(path, [napper(2)]) as replay, Replay(path, [napper(2)]) as scout, pytest.raises(Diverged):
        async with inspected(ReplayControls(replay, scout)) as ask:
            await ask("control", seek=25)
            await ask("control", playing=True, speed="max")
            view = await ask.until(lambda view: view["failure"])
            back = await seek(ask, 0)
    assert "first differs" in view["failure"] and back["tick"] == 0
