"""An actor's whole life in a recording."""

import pytest

from fsm_actors import Chart, World, limits
from fsm_actors.errors import FsmWarning
from fsm_actors.store import Diverged, record, resume
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import background_replay
from tests.inspector.worlds import (
    blinker,
    duel,
    guards,
    inspected,
    recorded_duel,
    recorded_patrol,
    replayed,
    replayed_walk,
    walker,
)
from tests.store.test_changed_code import crashed_shop, order, shop

pytestmark = pytest.mark.asyncio


async def life(ask, actor, **values):
    while not (found := await ask("life", actor=actor, **values))["complete"]:
        await ask("survey")
    return found


def lanes(found):
    """By the name of each lane, when each band begins, and its state."""
    names = {None: None, **{number: name for number, (name, *_) in enumerate(found["states"])}}
    return {lane["name"]: [(time, names[state]) for time, _, state, _ in lane["bands"]] for lane in found["lanes"]}


async def visit(ask, **values):
    step = (await ask("visit", **values))["step"]
    return step, (await ask.until(lambda view: view["tick"] == step["tick"], actor=values["actor"])).get("actor")


async def test_it_has_a_lane_for_each_region_and_names_the_senders(tmp_path):
    with replayed(recorded_duel(tmp_path), *duel()) as controls:
        async with inspected(controls) as ask:
            found = await life(ask, 0)
            assert lanes(found) == {
                "legs": [(0, "standing"), (6, "dead")],
                "hands": [(0, "empty"), (3, "armed"), (6, None)],
                "mail": [(2, None), (4, None), (6, None)],
            }
            assert [(row["cause"], row.get("sender"), row.get("follows")) for row in found["rows"]] == [
                ("the recording begins", None, None),
                ("hit damage=40", "archer", None),
                ("after 3s", None, None),
                ("hit damage=40", "archer", None),
                ("hit damage=40", "archer", None),
                ("always [hp <= 0]", "archer", "hit"),
            ]
            # The archer has ended by the last snapshot, and still has its life.
            assert [row["cause"] for row in (await life(ask, found["rows"][-1]["sender_id"]))["rows"]][
                -1
            ] == "finished in gone"


async def test_a_step_leads_to_the_first_tick_that_shows_it(tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            await life(ask, 0)
            for place, tick, state in (1, 21, 2), (2, 120, 1), (0, 0, 1):  # `go` was sent between two ticks
                step, actor = await visit(ask, actor=0, step=place)
                assert (step["tick"], actor["active"][-1]) == (tick, state)
            late = await life(ask, 3)
            assert (late["span"][0], late["rows"][0]["cause"]) == (13, "start")
            assert (await visit(ask, actor=3, step=0))[1]["name"] == "late"
            assert (await life(ask, 99))["found"] == 0
            assert "not known" in (await ask("visit", actor=99, step=0))["refused"]
    with replayed_walk(tmp_path) as controls:
        async with inspected(controls) as ask:
            await life(ask, 0)
            step, actor = await visit(ask, actor=0, step=0, on=99)
            assert (step["cause"], step["tick"], actor["active"][-1]) == ("go", 20, 2)


async def test_moves_go_along_a_lane_and_stop_at_its_ends(tmp_path):
    with replayed(recorded_duel(tmp_path), *duel()) as controls:
        async with inspected(controls) as ask:
            await life(ask, 0)
            moves = [
                (0, 1, 0, 5),
                (0, 1, 1, 2),
                (2, 1, 2, 3),
                (2, -1, 2, 1),
                (5, 1, 2, 5),
                (0, -1, 2, 0),
                (4, -9, 1, 0),
            ]
            for start, by, lane, end in moves:
                answer = await ask("visit", actor=0, step=start, lane=lane, **{"on" if by > 0 else "back": abs(by)})
                assert answer["step"]["place"] == end


async def test_a_long_life_comes_in_small_answers_and_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LIFE_STEPS", 2000)
    world = World(headless=True, rate=1)
    world.spawn(blinker())
    with record(world, tmp_path / "lamp.db", snapshot_every=700):
        world.step(2100)
    with replayed(tmp_path / "lamp.db", blinker()) as controls:
        async with inspected(controls) as ask:
            whole = await life(ask, 0, columns=50, first=1990)
            bands = whole["lanes"][0]["bands"]
            assert len(bands) <= 50 and sum(band[3] for band in bands) == whole["found"] == 2000
            assert len(whole["rows"]) == 10 and "first 2,000 steps" in whole["remark"]
            close = await life(ask, 0, start=1399.5, end=1401.5)
            assert lanes(close)["state"] == [(1399, "lit"), (1400, "dark"), (1401, "lit")]


async def test_short_lives_of_the_first_actors_share_one_replay(tmp_path, monkeypatch):
    def play_through(replay, tick, afresh, play=background_replay.play_through):
        starts.append(afresh)
        return play(replay, tick, afresh)

    starts = []
    monkeypatch.setattr(background_replay, "play_through", play_through)
    monkeypatch.setattr(background_replay, "_UNASKED", 3)
    monkeypatch.setattr(background_replay, "_SHORT", 2)
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            for actor, steps, replays in (1, 1, 1), (2, 1, 1), (0, 3, 2), (3, 1, 3), (0, 3, 3):
                assert ((await life(ask, actor))["found"], sum(starts)) == (steps, replays)


@pytest.mark.parametrize("wait", ["delayed", "paused", "deferred"])
async def test_mail_that_has_waited_leads_to_the_tick_that_shows_its_send(tmp_path, wait):
    states = {"busy": {"after": {3: "free"}, "defer": ["ping"] * (wait == "deferred")}, "free": {}}
    receiver, sender = Chart.from_dict({"chart": "r", "on": {"ping": {}}, "states": states}), Chart("s")
    sender.on(
        "go", do=lambda me: (me.send_after(2, "r", "ping") if wait == "delayed" else me.send("r", "ping")) and None
    )
    world = World(headless=True, rate=10)
    world.spawn(receiver, "r"), world.spawn(sender, "s")
    with record(world, tmp_path / "late.db"):
        world.step(10)
        if wait == "paused":
            world["r"].pause()
        world["s"].send_nowait("go")  # between the ticks 10 and 11
        world.step(20)
        world["r"].resume()
        world.step(5)
    with replayed(tmp_path / "late.db", receiver, sender) as controls:
        async with inspected(controls) as ask:
            (taken,) = [row for row in (await life(ask, 0))["rows"] if row["cause"] == "ping"]
            assert (taken["time"], taken["sent"]) == (3, 1)
            assert (await ask("visit", actor=0, step=taken["place"], sent=True))["status"]["heading"] == 11


async def test_a_sender_that_has_finished_is_opened_at_its_last_step(tmp_path):
    world, target, arrow = World(headless=True, rate=1), Chart("target"), Chart("arrow")
    arrow.state("flying").after(1, to=arrow.state("spent", final=True), do=lambda me: me.send("target", "hit"))
    world.spawn(target, "target"), world.spawn(arrow)
    with record(world, tmp_path / "shot.db"):
        world.step(2)
    with replayed(tmp_path / "shot.db", target, arrow) as controls:
        async with inspected(controls) as ask:
            hit = (await life(ask, 0))["rows"][-1]
            assert (await life(ask, hit["sender_id"]))["rows"][hit["sender_step"]]["cause"] == "after 1s"


async def test_two_pages_both_get_their_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(background_replay, "_UNASKED", 0)
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with inspected(controls) as ask:
            while not all([(await ask("life", actor=actor))["complete"] for actor in (0, 1)]):
                await ask("survey")
            assert [(await ask("life", actor=actor))["found"] for actor in (0, 1)] == [3, 1]


async def test_a_life_goes_on_through_a_reload_and_async_handlers(tmp_path):
    chart = Chart("sleeper")
    awake, _ = chart.state("awake"), chart.state("rested")

    @awake.handle("nap")
    async def nap(me, event):
        await me.sleep(1)
        me.goto("rested")

    async with World(headless=True, rate=10) as world:
        ref = world.spawn(chart)
        async with record(world, tmp_path / "nap.db"):
            world.reload(chart)
            ref.send_nowait("nap")
            await world.run(ticks=30)
    with replayed(tmp_path / "nap.db", chart) as controls:
        async with inspected(controls) as ask:
            assert lanes(await life(ask, 0))["state"] == [(0, "awake"), (1, "rested")]


async def test_a_lane_takes_a_states_new_name_at_the_reload(tmp_path):
    charts = [Chart.from_dict({"chart": "guard", "states": {name: {}}}) for name in ("patrol", "walk")]
    world = World(headless=True, rate=10)
    world.spawn(charts[0])
    with record(world, tmp_path / "guard.db"):
        world.step(10)
        world.reload(charts[1], rename_states={"patrol": "walk"})
        world.step(10)
    with replayed(tmp_path / "guard.db", *charts) as controls:
        async with inspected(controls) as ask:
            assert lanes(await life(ask, 0))["state"] == [(0, "patrol"), (1, "walk")]


async def test_what_other_code_makes_of_a_life_is_not_shown(tmp_path):
    with replayed_walk(tmp_path, speed=2) as controls, pytest.raises(Diverged):
        async with inspected(controls) as ask:
            assert (await life(ask, 0))["until"] == 2 == (await ask("view"))["last"] / 10


async def test_a_life_goes_on_through_a_resume_with_changed_code(tmp_path):
    path, old, new = tmp_path / "shop.db", order(), order(fee=5, ships_after=3)
    crashed_shop(path, old)
    with pytest.warns(FsmWarning), resume(world := shop(new), path):
        world.step(50)
    with replayed(path, old, new) as controls:
        async with inspected(controls) as ask:
            found = await life(ask, 1)
            assert [(row["cause"], row["tick"]) for row in found["rows"]] == [
                *(("start", 11), ("pay", 11)),
                *(("resumed under changed code", 16), ("start", 16), ("pay", 16), ("after 3s", 40)),
            ]
            assert (await visit(ask, actor=1, step=2))[1]["data"][0][1] == "1105"


async def test_a_swarm_says_that_it_is_not_traced(tmp_path):
    world, chart = World(headless=True), walker(x=0.0)
    Swarm(chart, 3).attach(world, "ants")
    with record(world, tmp_path / "ants.db"):
        world.step(3)
    with replayed(tmp_path / "ants.db", chart) as controls:
        async with inspected(controls) as ask:
            assert "not traced" in (await life(ask, "0.1"))["remark"]


async def test_only_a_recording_has_lives():
    async with inspected(guards()) as ask:
        assert "only a recording" in (await ask("life", actor=0))["refused"]
