"""`check`, `draw`, `play` and the inspector on charts that are called with `args`."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors import World, load
from fsm_actors.cli import app
from tests.inspector.worlds import inspected

GUARDS = Path(__file__).parents[2] / "examples" / "guards"


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.copytree(GUARDS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, script="": CliRunner().invoke(app, arguments, script, catch_exceptions=False)


def codes(result):
    return [(found["line"], found["code"]) for found in json.loads(result.stdout)["findings"]]


def test_check_asks_for_a_host_only_if_none_includes_the_chart_and_no_binding_has_that_name(run):
    assert run("check", "go_to.yaml", "guard.yaml").exit_code == 0
    Path("alone.yaml").write_text("on:\n  x: {when: host.name == 'a'}\n")
    assert codes(run("check", "alone.yaml", "--json")) == [(2, "needs-host")]
    Path("rules.py").write_text("import platform\nhost = platform.uname()\n")
    assert codes(run("check", "alone.yaml", "--json")) == []


def test_check_reads_the_args_of_python_code_and_knows_that_a_call_is_always_enabled(run):
    Path("caller.py").write_text(
        "from fsm_actors import Chart\n"
        "chart = Chart('caller')\n"
        "walk = chart.include(Chart('walk', {'target': 0}))\n"
        "chart.on('x', do=lambda me: me.push(walk, args={'targte': 1}))\n"
        "chart.on('y', push=walk, args={})\n"
        "chart.on('y', do='stop()')\n"
    )
    assert codes(run("check", "caller.py", "--json")) == [(4, "unknown-field"), (6, "shadowed")]


def test_check_takes_calls_that_count_down_for_no_loop(run):
    Path("count.yaml").write_text("data: {n: 3}")
    Path("a.yaml").write_text("states: {c: {include: count.yaml, always: {when: c.n > 0, to: c, args: {n: c.n - 1}}}}")
    assert codes(run("check", "a.yaml", "--json")) == []


def test_draw_shows_the_arguments_and_a_chart_that_calls_itself(run):
    assert "go_to(why='search'" in run("draw", "guard.yaml", "--format", "mermaid").stdout
    assert "loses its `args`" in run("draw", "guard.yaml", "--format", "xstate").output
    Path("again.yaml").write_text("data: {n: 0}\nstates: {a: {on: {x: {push: again, args: {n: n}}}}, b: {}}")
    assert "again(n=n)" in run("draw", "again.yaml", "--format", "mermaid").stdout


def test_play_shows_the_data_of_paused_visits_and_undoes_a_call(run):
    shown = run("play", "guard.yaml", script="send noise x=3 y=4\nsend shot\nundo\n").stdout.rpartition("\n> ")[2]
    assert "stack: on_duty > walking (x=0.0 y=10.0 speed=1.0 stay=1.0 why='patrol')\n" in shown
    assert "go_to.x=3.0" in shown


@pytest.mark.asyncio
async def test_the_inspector_lists_the_data_of_paused_visits():
    world = World(rate=10, headless=True)
    world.spawn(load(GUARDS / "guard.yaml")).send_nowait("shot")
    world.step()
    async with inspected(world) as ask:
        data = (await ask("view", actor=0))["actor"]["data"]
    assert ["go_to.why", "'cover'", None] in data and ["go_to (paused 1).why", "'patrol'", None] in data
