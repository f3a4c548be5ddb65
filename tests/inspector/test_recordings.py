"""Going back and forth in a recording."""

import asyncio

import pytest

from fsm_actors import Chart, World
from fsm_actors.store import Diverged, record
from tests.inspector.worlds import inspected, recorded_patrol, replayed, replayed_walk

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
        async with inspected(controls) as ask:
            await scanned(ask)
            survey = await ask("survey")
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
    with replayed(path, napper(1)) as controls:
        async with inspected(controls) as ask:
            for tick, expected in [(20, {"rested": "1.0"}), (5, {}), (20, {"rested": "1.0"})]:
                assert data(await seek(ask, tick)) == expected
                await ask("survey")


async def test_changed_code_is_shown_and_then_raised(tmp_path):
    await record_nap(path := tmp_path / "nap.db")
    with replayed(path, napper(2)) as controls, pytest.raises(Diverged):
        async with inspected(controls) as ask:
            await ask("control", seek=25)
            await ask("control", playing=True, speed="max")
            view = await ask.until(lambda view: view["failure"])
            back = await seek(ask, 0)
    assert "first differs" in view["failure"] and back["tick"] == 0


async def scanned(ask):
    async with asyncio.timeout(20):
        while (survey := await ask("survey"))["scanning"]:
            pass
    return survey["counts"]


async def test_a_tick_is_shown_with_its_scenario_events_and_first_mail_handled(tmp_path):
    with replayed_walk(tmp_path) as controls:
        async with inspected(controls) as ask:
            assert data(await ask("view", actor=0)) == {"x": "5.0"}
            for tick, state, x in [(19, "idle", "5.0"), (20, "walking", "5.0"), (21, "walking", "5.1")] * 2 + [
                (0, "idle", "5.0")
            ]:
                assert data(await seek(ask, tick)) == {"x": x}
                assert (await ask("rows"))["rows"] == [[0, "walker", state]]
            assert not (await seek(ask, 50))["checked"]
            assert len((await scanned(ask))["graphs"]) == 1  # each jump has loaded the chart anew
            assert (await ask("view"))["checked"]


@pytest.mark.parametrize("finder", ["background", "seek"])
async def test_with_edited_code_it_ends_at_the_last_check_that_agreed(tmp_path, finder):
    with replayed_walk(tmp_path, speed=2) as controls, pytest.raises(Diverged):
        async with inspected(controls) as ask:
            assert not (await seek(ask, 25))["checked"]
            await (scanned(ask) if finder == "background" else seek(ask, 90))
            view = await seek(ask, 25)
            counted = [tick for tick, _ in (await scanned(ask))["samples"]]
    assert (view["tick"], view["last"], view["checked"], max(counted)) == (20, 20, True, 20)
    assert "up to tick 20" in view["failure"]


async def test_the_background_replay_skips_no_check_at_a_snapshot(tmp_path):
    def counter(stumble):
        rule = {"do": f"n += 2 if now == {stumble} else 1"}
        return Chart.from_dict({"chart": "c", "data": {"n": 0}, "states": {"on": {"every": {1: rule}}}})

    world, path = World(rate=1, headless=True), tmp_path / "count.db"
    world.spawn(counter(-1))
    with record(world, path, snapshot_every=499, check_every=499):
        world.step(900)
    with replayed(path, counter(7)) as controls, pytest.raises(Diverged):
        async with inspected(controls) as ask:
            await scanned(ask)
