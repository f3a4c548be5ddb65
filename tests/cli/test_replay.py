import json
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from fsm_actors.errors import FsmWarning
from tests.commands import command

CHART = """
data: {n: 0, x: 0.0}
states:
  idle: {on: {go: busy}, after: {"random.uniform(0.2, 1)": busy}}
  busy:
    every: {0.5s: {do: step}}
    after: {2s: idle}
    on: {quit: done}
  done: {final: true}
"""
SCENARIO = """
rate: 10
seed: 3
until: 20s
python: rules.py
params: {gain: 1}
actors: [{chart: unit.yaml, name: "u-{i}", count: 3}]
events: [{at: 0s, to: u-0, send: go}, {at: 1s, to: u-0, send: quit}, {at: 12s, to: "u-*", set: {n: 50}}]
"""
RULES = """
import os, time

def setup(world, gain):
    world.shared.gain, world.shared.ticks = gain, 0
    world.after_tick(count)

def count(world):
    world.shared.ticks += 1
    if "DAWDLE" in os.environ:
        time.sleep(0.01)

def step(me):
    me.data.n += me.shared.gain
    me.data.x += me.random.random()

def measure(world):
    return {"ticks": world.shared.ticks}
"""
PYTHON = ("--python", "rules.py")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in {"unit.yaml": CHART, "scenario.yaml": SCENARIO, "rules.py": RULES}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments):
    return json.loads(command("run", "scenario.yaml", "--json", *arguments).stdout)


def replay(*arguments):
    return json.loads(command("replay", "run.db", "--json", *PYTHON, *arguments).stdout)


def test_a_replay_gives_what_the_run_gave_at_any_time_with_no_file_but_the_python():
    options = ("--set", "gain=2", "--seed", "9")
    whole, early = run("--record", "run.db", *options), run("--until", "12s", *options)
    assert whole == run(*options)
    Path("unit.yaml").unlink()
    Path("scenario.yaml").unlink()
    assert replay() == whole
    assert replay("--to", "12s") == replay("--to", "120") == early
    assert replay("--actor", "u-1")["actors"] == {"u-1": whole["actors"]["u-1"]}
    assert list(replay("--actor", "u-1", "--actor", "*-2")["actors"]) == ["u-1", "u-2"]


def test_a_swarm_is_resumed_and_replayed():
    Path("dot.yaml").write_text("data: {x: 0.0}\nupdate: x += random.random()\n")
    Path("scenario.yaml").write_text(
        SCENARIO.replace("count: 3}", "count: 3}, {chart: dot.yaml, count: 50, swarm: true}")
    )
    run("--record", "run.db", "--until", "1s")
    assert run("--resume", "run.db", "--until", "2s") == run("--until", "2s") == replay()


def test_a_run_that_has_stopped_itself_goes_no_further():
    Path("rules.py").write_text(
        RULES.replace('    if "DAWDLE', '    if world.tick == 7:\n        world.stop()\n    if "DAWDLE')
    )
    result = run("--record", "run.db")
    assert result["tick"] == 7
    assert run("--resume", "run.db") == result == replay()


def test_a_live_run_is_replayed():
    assert run("--live", "--until", "0.3s", "--record", "run.db") == replay()


def test_a_trace_can_be_of_one_actor():
    run("--record", "run.db")
    shown = command("replay", "run.db", *PYTHON, "--trace", "--actor", "u-0", "--to", "2s").stdout
    assert "busy -> done" in shown and "u-1" not in shown and "agrees with the recording" in shown


def test_a_recording_brings_no_code_and_runs_none_unasked():
    run("--record", "run.db")
    Path("rules.py").write_text("open('ran', 'w')")
    assert "give it with --python" in command("replay", "run.db", code=2).stderr
    assert not Path("ran").exists()


def test_changed_code_is_named_by_tick_and_actor():
    run("--record", "run.db")
    Path("rules.py").write_text(RULES.replace("+= me.shared.gain", "+= 1 + (me.ref.name == 'u-0')"))
    assert "at tick 5, in the actor 'u-0'" in command("replay", "run.db", *PYTHON, code=1).stderr


def test_with_a_check_in_each_tick_so_it_is_in_a_large_world():
    Path("scenario.yaml").write_text(SCENARIO.replace("count: 3", "count: 100"))
    run("--record", "run.db", "--until", "3s", "--check-every", "1")
    Path("rules.py").write_text(RULES.replace("+= me.shared.gain", "+= 1 + (me.ref.name == 'u-0')"))
    assert "at tick 5, in the actor 'u-0'" in command("replay", "run.db", *PYTHON, code=1).stderr


@pytest.mark.parametrize("options", [("--to", "999"), ("--to", "soon"), ("--actor", "nobody")])
def test_bad_options_are_named(options):
    run("--record", "run.db")
    assert options[1] in command("replay", "run.db", *PYTHON, *options, code=2).stderr


@pytest.mark.parametrize("extra", ["", "\nasync def unused(): ...\n"])
def test_a_finished_run_is_resumed_to_a_later_end(extra):
    Path("rules.py").write_text(RULES + extra)
    run("--record", "run.db", "--until", "12s", "--set", "gain=2")
    assert run("--resume", "run.db") == run("--set", "gain=2") == replay()


@pytest.mark.slow
def test_a_run_that_is_killed_at_random_moments_resumes_to_the_unbroken_result():
    def last_tick():
        with closing(sqlite3.connect("run.db")) as db:
            return db.execute("SELECT max(tick) FROM log").fetchone()[0]

    Path("scenario.yaml").write_text(SCENARIO.replace("20s", "100s"))
    rng, reached = random.Random(1), 0
    for flag in ("--record", "--resume", "--resume"):
        start = "import os; os.environ['DAWDLE'] = ''; from fsm_actors.cli import main; main()"
        with subprocess.Popen([sys.executable, "-c", start, "run", "scenario.yaml", flag, "run.db"]) as process:
            while not Path("run.db").exists() or last_tick() <= reached:
                assert process.poll() is None
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.6))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        reached = last_tick()
    assert run("--resume", "run.db") == run() == replay()


def _newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


def _foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (Path.unlink, "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3000]), "is damaged"),
        (lambda path: path.write_text(SCENARIO), "is not a recording"),
        (_foreign, "is not a recording"),
        (_newer, "format version 2"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line(spoil, words):
    run("--record", "run.db", "--until", "1s")
    spoil(Path("run.db"))
    for arguments in (("replay", "run.db", *PYTHON), ("run", "scenario.yaml", "--resume", "run.db")):
        [line] = command(*arguments, code=2).stderr.splitlines()
        assert words in line and "run.db" in line


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("do: step", "do: n += 7"), ("x: 0.0", "x: 0.0, added: 1"), ("2s:", "3s:")])
def test_a_run_that_is_resumed_with_an_edited_chart_can_be_replayed_whole(old, new):
    first, unedited = run("--record", "run.db"), run("--until", "30s")
    Path("unit.yaml").write_text(CHART.replace(old, new))
    second = run("--resume", "run.db", "--until", "30s")
    assert second["actors"] != unedited["actors"]
    assert (replay("--to", "20s")["digest"], replay()) == (first["digest"], second)


@pytest.mark.filterwarnings("ignore:the renames do not reach")
def test_a_resume_takes_renames():
    first = run("--record", "run.db", "--until", "2s")
    Path("unit.yaml").write_text(CHART.replace("busy", "hot").replace("x: 0.0", "y: 0.0"))
    resume = "run", "scenario.yaml", "--resume", "run.db"
    assert "as in paid=settled" in command(*resume, "--rename-states", "done", code=2).stderr
    second = run("--resume", "run.db", "--until", "2s", "--rename-states", "busy=hot", "--rename-fields", "x=y")
    was, now = first["actors"]["u-1"], second["actors"]["u-1"]
    assert (was["states"], now["states"], now["data"]["y"]) == (["busy"], ["hot"], was["data"]["x"])
    assert replay() == second


@pytest.mark.parametrize(
    ("old", "new", "flag", "warns"),
    [("done", "over", "states", True), ("busy", "hot", "states", False), ("x", "y", "fields", True)],
)
def test_a_resume_warns_if_its_renames_miss_an_actor_that_has_ended(old, new, flag, warns, recwarn):
    run("--record", "run.db", "--until", "2s")
    Path("unit.yaml").write_text(CHART.replace(old, new))
    run("--resume", "run.db", "--until", "2s", f"--rename-{flag}", f"{old}={new}")
    assert any("1 of the actors of the chart 'unit', such as 'u-0'" in str(one.message) for one in recwarn) == warns


def test_a_resume_warns_before_it_replaces_a_table():
    run("--record", "run.db", "--until", "2s", "--out", "first.csv")
    with pytest.warns(FsmWarning, match="first.csv will be replaced") as warned:
        run("--resume", "run.db", "--out", "second.csv", "--until", "3s")
        run("--resume", "run.db", "--out", "first.csv", "--until", "4s")
    assert not any("second.csv" in str(one.message) for one in warned)


def test_a_replay_to_a_time_handles_its_events_in_a_world_with_tasks():
    Path("unit.yaml").write_text(CHART + "task: {run: work}\n")
    Path("rules.py").write_text(RULES + "\nasync def work(me):\n    me.data.x += 1\n    await me.sleep(60)\n")
    run("--record", "run.db")
    for moment in ("0s", "12s", "13s"):
        assert replay("--to", moment) == run("--until", moment)
