import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
import trio
from trio.testing import MockClock

from fsm_actors import World
from fsm_actors.testing import Coverage

PATH = Path(__file__).parents[2] / "examples" / "device_fleet" / "fleet.py"
fleet = SimpleNamespace(**runpy.run_path(str(PATH)))


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level("CRITICAL", "fsm_actors")


def run(length, gateway, **options):
    return anyio.run(partial(fleet.run, length, gateway, **options))


@pytest.mark.slow
def test_the_command_simulates_a_day():
    out = subprocess.run([sys.executable, PATH, "--devices", "5"], capture_output=True, text=True, check=True)
    counts = {line[:15].strip(): int(line[15:].replace(",", "")) for line in out.stdout.splitlines()}
    assert out.stderr == ""
    assert 0.9 < counts["reports"] / (5 * 288) < 1  # outages take 5% of the day
    assert (counts["online"], counts["breaker opened"] > 3, counts["lost"] > 0) == (5, True, True)


def test_the_breaker_spares_a_gateway_that_is_down_and_the_fleet_recovers():
    counts = run("2h", fleet.Gateway(outages=((0, 3600),), loss=0, crashes=0), devices=30)
    assert counts["refused"] <= 30 + 3600 / 30  # the first rush, then one probe for each opening
    assert (counts["connections"], counts["online"]) == (30, 30)


def test_a_device_that_crashes_too_often_is_replaced():
    counts = run("1m", fleet.Gateway(outages=(), loss=0, crashes=1), devices=1)
    assert (counts["replaced"], counts["restarts"]) == (3, 7)


def test_live_and_headless_give_the_same_run():
    main = partial(fleet.run, "100s", devices=4, interval=2)
    live = trio.run(partial(main, fleet.Gateway(crashes=0.05), live=True), clock=MockClock(autojump_threshold=0))
    assert live == anyio.run(main, fleet.Gateway(crashes=0.05))
    assert live != anyio.run(partial(main, seed=2), fleet.Gateway(crashes=0.05))
    assert min(live["reports"], live["refused"], live["restarts"]) > 0


def test_a_bad_hour_reaches_every_state_and_rule_of_a_device():
    async def main():
        async with World(rate=20, headless=True, shared=fleet.Gateway(outages=((600, 900),))) as world:
            world.observe(coverage)
            world.spawn(fleet.site, data={"devices": 3})
            await world.run("1h")

    coverage = Coverage(fleet.device)
    anyio.run(main)
    coverage.assert_complete()
