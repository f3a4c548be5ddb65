"""`start` in a scenario, and what the commands make of `at`."""

import json
import re

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app
from tests.cluster.support import Here, alone, program, sharded

BELL = """\
data: {rung: []}
states:
  quiet:
    at:
      09:00: {tz: Europe/Berlin, to: quiet, do: rung.append(me.datetime)}
    after: {1w: quiet}
"""
SCENARIO = "rate: 0.25\nuntil: 2d\nactors: [{chart: bell.yaml, name: bell}]\n"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bell.yaml").write_text(BELL)
    (tmp_path / "undated.yaml").write_text(SCENARIO)
    (tmp_path / "main.yaml").write_text(f"start: 2030-03-30 00:00Z\n{SCENARIO}")
    return lambda *words, **options: CliRunner().invoke(app, list(words), **options)


def test_a_scenario_gives_the_start_and_a_replay_repeats_the_one_that_was_set(command):
    assert "2030-03-30T08:00:00+00:00" in (said := command("run", "main.yaml", "--json").stdout)
    assert "2030-03-31T07:00:00+00:00" in said
    run = command("run", "undated.yaml", "--json", "--set", "start=2031-01-01 12:00+01:00", "--record", "run.db")
    assert "2031-01-02T08:00:00+00:00" in run.stdout
    assert json.loads(command("replay", "run.db", "--json").stdout)["digest"] == json.loads(run.stdout)["digest"]


def test_a_live_run_needs_no_start_and_can_be_replayed(command, tmp_path):
    (tmp_path / "undated.yaml").write_text(SCENARIO.replace("0.25", "500").replace("2d", "10ms"))
    run = command("run", "undated.yaml", "--live", "--json", "--record", "run.db")
    assert json.loads(command("replay", "run.db", "--json").stdout)["digest"] == json.loads(run.stdout)["digest"]


def test_a_start_in_toml_is_a_datetime_and_a_bad_one_has_its_line(command, tmp_path):
    rest = 'until = "1d"\nactors = [{chart = "bell.yaml"}]\n'
    (tmp_path / "main.toml").write_text(f"{rest}start = 2030-03-30T00:00:00Z")
    assert "2030-03-30T08:00:00+00:00" in command("run", "main.toml", "--json").stdout
    (tmp_path / "main.toml").write_text(f"{rest}start = 2030-03-30T00:00:00")
    assert "main.toml:3: `start` takes a date and time with a zone" in command("run", "main.toml").output


def test_check_and_run_ask_for_a_missing_start(command):
    assert [command("check", "--strict", name).exit_code for name in ("bell.yaml", "main.yaml")] == [0, 0]
    for name in ("check", "run"):
        done = command(name, "undated.yaml")
        assert done.exit_code and "bell.yaml:5" in done.output and "needs to know the date" in done.output


def test_draw_and_play_show_the_time(command):
    assert re.search(r"at 09:00\b.*Europe/Berlin", command("draw", "bell.yaml", "--format", "dot").stdout)
    played = command("play", "bell.yaml", "--start", "2030-01-07 07:00Z", input="tick 30min\ntick 30min\n").stdout
    assert "at 09:00 Europe/Berlin (1800s left)" in played
    assert "date: 2030-01-07 08:00:00 UTC" in played and "(86400s left)" in played
    assert "`start` takes" in command("play", "bell.yaml", "--start", "noon", input="").output


def test_shards_keep_the_calendar_through_a_loss():
    rules = """
        chart = Chart("c", {"rung": []})
        chart.state("a").at("00:00:00.55", tz="UTC", do="rung.append(str(me.datetime))")
        def measure(world): return {"rung": world["c-2"].data.rung[0]}
    """
    scenario = program(rules, "start: 2030-01-01 00:00Z\nuntil: 1s\nactors: [{chart: chart, count: 3}]")
    split, whole = sharded(scenario, 2, Here([4])), alone(scenario)
    assert split["measures"] == whole["measures"] == {"rung": "2030-01-01 00:00:00.600000+00:00"}
    assert split["digest"] == whole["digest"]
