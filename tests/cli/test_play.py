from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors import Machine, load
from fsm_actors.cli import app
from fsm_actors.engine.view import entity_of
from fsm_actors.views import event_text
from fsm_actors.views.player import commands

SOLDIER = """\
data: {hp: 100, ammo: 6, luck: 0.0}
states:
  alive:
    on: {hit: {do: hp -= event.damage}, roll: {do: luck = random()}}
    always: {when: hp <= 0, to: dead}
    states:
      armed:
        on: {fire: {when: ammo > 0, do: ammo -= 1}, reload: {push: reloading}}
        poll: {events: [shift, up], to: running}
      reloading: {after: {1.5s: {pop: true, do: ammo = 6}}}
      running: {}
  dead: {final: true}
"""
PYTHON = """\
from fsm_actors import BUBBLE, Chart
chart = Chart("caller")
idle, busy = chart.state("idle"), chart.state("busy")
idle.handle("ring")(lambda: BUBBLE)
chart.on("ring", to=busy, do="send('boss', 'ringing')")
@busy.task(done=idle)
async def talk(me):
    await me.sleep(2)
"""


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("soldier.yaml").write_text(SOLDIER)

    def run(script, *arguments):
        result = CliRunner().invoke(app, ["play", *(arguments or ["soldier.yaml"])], script, catch_exceptions=False)
        result.last = result.stdout.rpartition("\n> ")[2].splitlines()[1:]
        return result

    return run


def test_it_shows_why_then_the_tree_the_stack_and_the_data(play):
    assert play("send hit damage=3\nsend reload\n").last == [
        "reload: taken by alive/armed",
        "  alive/armed: takes `reload -> push reloading`",
        "  pause alive/armed; enter alive/reloading",
        "soldier at 0s, tick 0",
        "└─ alive  stack: armed",
        "   └─ reloading  after 1.5s (1.5s left)",
        "data: hp=97 ammo=6 luck=0.0",
    ]
    assert "(the guard is false: ammo = 0)" in play("set ammo=0\nsend fire").last[2]


def test_an_event_that_the_chart_knows_as_a_dataclass_is_sent_as_one(play):
    Path("typed.py").write_text(
        "from dataclasses import make_dataclass\nfrom fsm_actors import Chart\n"
        "Hit = make_dataclass('Hit', [('damage', int, 4)])\n"
        "chart = Chart('c', {'hp': 10}).on(Hit, do='hp -= event.damage')\n"
    )
    assert play("send Hit\nsend Hit damage=1", "typed.py:chart").last[-1] == "data: hp=5"
    assert "do not fit the event 'Hit'" in play("send Hit harm=1", "typed.py:chart").stderr


def test_unknown_names_point_to_bindings(play):
    Path("talker.yaml").write_text("enter: say('hello')")
    assert "add: --bindings FILE.py" in play("", "talker.yaml").stderr


def test_time_and_held_keys(play):
    assert play("send reload\ntick 89\ntick").last[0].startswith("1.5s alive/reloading: takes `after 1.5s")
    assert "the event set lacks up" in "".join(play("hold shift\ntick 1s\nwhy").last)
    assert "   └─ running" in play("hold shift\nsend up\ntick").last
    assert "   └─ armed" in play("hold shift\nrelease shift\nsend up\ntick").last


def test_undo_brings_back_states_time_data_and_the_random_stream(play):
    start = "send roll\nsend reload\ntick 1s\n"
    detour = "send roll\nwhy fire\ntick 1s\nsend hit damage=100\nundo 2\nundo\n"
    assert play(start + detour + "send roll").last == play(start + "send roll").last
    assert play(start + "reset\nshow").last == play("show").last


def test_it_tells_what_really_happened_in_python_and_async_code(play):
    Path("caller.py").write_text(PYTHON)
    said = play("send ring\ntick 3s", "caller.py:chart").stdout
    assert "idle: declines `ring / BUBBLE` (it returned BUBBLE)" in said
    assert "ringing goes to boss" in said
    assert "2s busy: takes `task done -> idle`" in said


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("sned fire", "did you mean 'send'"),
        ("fire", "write: send fire"),
        ("send", "write it as: send EVENT"),
        ("send hit 3", "expected name=value"),
        ("send hit what='a", "quote"),
        ("set hpp=1", "did you mean 'hp'"),
        ("set hp=many", "takes int"),
        ("tick soon", "not a duration"),
        ("tick -1", "-1"),
        ("undo", "nothing to undo"),
    ],
)
def test_a_faulty_command_ends_a_script_and_names_its_line(play, script, said):
    result = play(f"# a comment\n\n{script}\nsend reload")
    assert (result.exit_code, "reloading" in result.stdout) == (2, False)
    assert result.stderr.startswith("error: line 3: ") and said in result.stderr


def test_an_error_in_the_chart_is_shown_and_play_goes_on(play):
    result = play("send hit\nsend fire")
    assert (result.exit_code, result.last[-1]) == (1, "data: hp=100 ammo=5 luck=0.0")
    assert "error: soldier.yaml:4: AttributeError" in result.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_as_windows_saves_it(play, encoding):
    assert play("SEND fire\r\nsend fire  # again\r\n".encode(encoding)).last == play("send fire\nsend fire").last


def test_bindings_run_only_when_asked(play):
    Path("bound.yaml").write_text("data: {n: 0}\non: {x: {do: n = seven()}}")
    Path("rules.py").write_text("def seven(): return 7")
    result = play("send x", "bound.yaml")
    assert (result.exit_code, "--bindings rules.py" in result.stderr) == (2, True)
    assert play("send x", "bound.yaml", "--bindings", "rules.py", "--set", "n=1").last[-1] == "data: n=7"


def test_values_as_people_type_them():
    typed = """a=1 b = -2.5, c="x # y" d=[1, 'p q'] e=true f=None g=plain h={"k": null} i=it's j=a=b"""
    assert event_text.fields(event_text.split(typed)) == {
        "a": 1,
        "b": -2.5,
        "c": "x # y",
        "d": [1, "p q"],
        "e": True,
        "f": None,
        "g": "plain",
        "h": {"k": None},
        "i": "it's",
        "j": "a=b",
    }


def test_completion_knows_the_chart(play):
    me = entity_of(Machine(load("soldier.yaml")))

    def offered(line):
        return [word for word, _ in commands.completions(me, line.split())]

    assert offered("send")[:3] == ["hit", "roll", "fire"]
    assert (offered("send hit"), offered("hold"), offered("set")[0]) == (["damage="], ["shift", "up"], "hp=")


def test_it_shows_what_scxml_has_sent_itself_for_later(play):
    Path("c.scxml").write_text(
        '<scxml><state id="a"><onentry><send event="ring" delay="9s"/></onentry></state></scxml>'
    )
    assert play("tick 1s\n", "c.scxml").last[-1] == "delayed: ring (8s left)"
