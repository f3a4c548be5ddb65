"""`world.collect`, `world.to_frame`, and what a notebook shows."""

import asyncio
import csv
import enum
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from fsm_actors import Chart, UsageError, World
from fsm_actors.cli import app
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.swarm import Swarm


def pump():
    chart = Chart("pump", data={"rounds": 0})
    running, resting = chart.state("running"), chart.state("resting")
    running.after("70ms", to=resting)
    resting.after("40ms", to=running, do="rounds += 1")
    return chart


def mortal(name="mortal", **data):
    chart = Chart(name, data={"life": 1.0, **data})
    chart.state("alive").after("life", to=chart.state("dead", final=True))
    return chart


@pytest.mark.parametrize("rate", [0.5, 1, 60, 1000])
def test_exact_samples_are_the_same_at_any_rate(rate):
    with World(rate, headless=True, timing="exact") as world:
        world.spawn(pump())
        log = world.collect("30ms", ["rounds"])
        world.step(seconds=2.345)
    frame, times = log.to_frame(), [*range(0, 2345, 30), 2345]
    assert list(frame.time) == pytest.approx([time / 1000 for time in times])
    assert list(frame.rounds) == [time // 110 for time in times]
    assert list(frame.running) == [time % 110 < 70 for time in times]
    assert list(frame.tick) == [int(time * rate // 1000) for time in times]


@pytest.mark.parametrize("timing", ["tick", "exact"])
def test_collecting_changes_no_digest_and_makes_no_tick(timing):
    def run(collects):
        world = World(60, headless=True, timing=timing)
        world.spawn(mortal(), data={"life": 3600.5})
        made = []
        world.observe(type("Ticks", (), {"on_tick": lambda self, world: made.append(world.tick)})())
        log = collects and world.collect("1 min")
        world.step(seconds="1d")
        return world.digest(), made, log

    *plain, _ = run(False)
    *collected, log = run(True)
    assert collected == plain and len(plain[1]) <= 2
    assert list(log.to_frame().dead) == [0] * 61 + [1] * 1380


def test_rows_hold_between_timers_that_are_fast_forwarded():
    world = World(100, headless=True, timing="tick")
    log = world.collect(0.5, "rounds")
    world.spawn(pump())
    world.step(seconds=10)
    assert list(log.to_frame().rounds) == [time // 110 for time in range(0, 10_001, 500)]
    world.step(seconds=0.2)
    log.stop()
    world.step(seconds=5)
    assert list(log.to_frame().time[-2:]) == [10, 10.2]


def test_a_collector_gives_the_rows_of_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.yaml").write_text(
        "data: {n: 2}\nstates: {a: {after: {'random.expovariate(1)': b}, exit: n += 1}, b: {final: true}}"
    )
    (tmp_path / "s.yaml").write_text("until: 3s\nactors: {chart: m.yaml, count: 30}")
    assert CliRunner().invoke(app, ["run", "s.yaml", "--out", "o.csv", "--fields", "sum(n)"]).exit_code == 0
    run = Run(load_scenario("s.yaml"))
    log = run.world.collect(fields=["sum(n)"])
    run.play()
    with open("o.csv") as file:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    assert log.to_frame().to_dict("records") == rows and len(rows) == 31 and 20 < rows[-1]["b"] <= 30


def test_a_field_may_come_later_but_a_slip_is_refused():
    world = World(1, headless=True)
    world.spawn(pump())
    with pytest.raises(UsageError, match="did you mean 'rounds'"):
        world.collect(fields=["round"])
    log = world.collect(1, ["life"])
    with pytest.raises(UsageError, match="there is no data field 'life'"):
        log.to_frame()
    world.step()
    world.spawn(mortal(), data={"life": 9})
    world.step()
    assert list(log.to_frame().life.fillna(0)) == [0, 9, 9]


class Team(enum.Enum):
    RED = "red"


@dataclass
class Player:
    name: str = "nobody"
    team: Team = Team.RED
    state: int = 3


def test_a_frame_has_a_row_for_each_actor_and_each_entity_of_a_swarm():
    player, cell = Chart("player", data=Player), mortal("cell")
    player.state("idle")
    world = World(1, headless=True)
    assert list(world.to_frame(player)) == ["@name", "@state", "name", "team", "state"]
    world.spawn(player, "p")
    Swarm(cell, 2, {"life": [1, 5]}).attach(world, "cells")
    world.step()
    assert world.to_frame("player").to_dict("records") == [
        {"@name": "p", "@state": "idle", "name": "nobody", "team": "red", "state": 3}
    ]
    assert world.to_frame(cell).to_dict("list") == {
        "name": ["cells", "cells"],
        "id": [0, 1],
        "state": ["dead", "alive"],
        "life": [1, 5],
    }
    assert list(world.to_frame()["@state"]) == ["idle", "dead", "alive"]


def test_a_notebook_shows_users_text_as_text():
    chart = Chart("<script>", data={"x": 1})
    chart.state("<img src=x>$a$")
    world = World(headless=True)
    swarm = Swarm(chart, 1200)
    swarm.attach(world, "all")
    log = world.collect(fields="x")
    world.step(seconds=1)
    for shown in (world, swarm, log):
        html = shown._repr_html_()
        assert "&lt;img src=x&gt;<span>$</span>a" in html and "1,200" in html
        assert "<script" not in html and "<img src=x" not in html
    assert log.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("rate", [0.1, 60])
def test_an_exact_swarm_is_sampled_between_the_moments_of_its_world(rate):
    def run(collects):
        world = World(rate, headless=True, timing="exact")
        Swarm(mortal(), 4, {"life": [0.1, 0.25, 0.6, 9]}, timing="exact").attach(world, "cells")
        Swarm(pump(), 2, timing="exact").attach(world, "pumps")
        log = collects and world.collect("250ms", "max(rounds)")
        world.step(seconds=1.05)
        return world.digest(), log

    digest, log = run(True)
    frame = log.to_frame()
    assert list(frame.dead) == [0, 2, 2, 3, 3, 3] and list(frame["max(rounds)"]) == [0, 2, 4, 6, 9, 9]
    assert digest == run(False)[0]


async def _live_rows():
    async with World(200, timing="tick") as world:
        world.spawn(pump())
        log = world.collect("10ms")
        await world.run(ticks=16)
    return log.to_frame()


def test_a_live_world_is_collected_too():
    frame = asyncio.run(_live_rows())
    assert list(frame.tick[:9]) == list(range(0, 17, 2)) and list(frame.resting[:9]) == [0] * 7 + [1] * 2
