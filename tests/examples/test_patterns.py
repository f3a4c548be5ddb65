"""Each pattern's example has its outcome, and so has the same chart in the other form: file or Python."""

import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from fsm_actors import Chart, ChartError, IllegalTransition, Machine, World, load
from fsm_actors.cli import app

EXAMPLES = Path(__file__).parents[2] / "examples"
PATTERNS = EXAMPLES / "patterns"


@pytest.fixture
def run(capsys):
    """Runs an example as a program. Its names come back, with `printed`, and `again()` for later output."""

    def run(name):
        names = runpy.run_path(str(PATTERNS / f"{name}.py"), run_name="__main__")
        return SimpleNamespace(**names, printed=capsys.readouterr().out, again=lambda: capsys.readouterr().out)

    return run


def from_yaml(text, **bindings):
    return Chart.from_dict({"chart": "twin", **YAML(typ="safe").load(text)}, bindings)


def test_guard(run):
    example = run("guard")
    assert example.printed.count("Stop, thief!") == example.printed.count("Lost him.") == 1
    twin = from_yaml(
        """
        data: {x: 0.0, heading: 1.0, thief: null}
        conditions: {sees: thief != null and abs(thief - x) < 4}
        states:
          patrol:
            update: ["x = clamp(x + heading * dt, 0.0, 10.0)", "if x in (0, 10): heading *= -1"]
            poll: {when: sees, to: chase}
          chase:
            update: x += clamp(thief - x, -3 * dt, 3 * dt)
            poll: {when: thief == null or abs(thief - x) > 6, to: return}
          return:
            update: x = max(10.0, x - 2 * dt)
            poll: [{when: sees, to: chase}, {when: x <= 10, to: patrol, do: heading = -1.0}]
        """
    )
    for chart in (example.chart, twin):
        guard = Machine(chart, {"x": 1.5})
        assert example.play(guard) == [(0.0, "patrol"), (8.2, "chase"), (11.6, "return"), (16.5, "patrol")]
        assert guard.data.x == pytest.approx(6.5)


def test_household_robot(run):
    example = run("household_robot")
    lines = [" ".join(line.split()) for line in example.printed.splitlines()]
    assert lines[:3] == ["600 cleaning/hall", "battery_low charging", "3600 cleaning/hall"]
    assert lines[5:8] == [
        "at_fridge cleaning/hall > serving > fetching > opening",
        "Here you are.",
        "gives cleaning/hall",
    ]
    assert lines[-2:] == ["Sorry, no drink today.", "stuck cleaning/hall"]
    twin = from_yaml(
        """
        states:
          working:
            on: {battery_low: charging}
            states:
              was: {history: deep}
              cleaning:
                on: {thirsty: {push: serving}}
                states: {kitchen: {after: {10 min: hall}}, hall: {after: {10 min: kitchen}}}
              serving:
                on:
                  chosen: {push: fetching}
                  fetched: {pop: true, do: say('Here you are.')}
                  failed: {pop: true, do: "say('Sorry, no drink today.')"}
              fetching: {on: {at_fridge: {push: opening}, opened: {pop: true, result: fetched}}}
              opening: {on: {gives: {pop: true, result: opened}, stuck: {pop: true, result: failed}}}
          charging: {after: {1h: was}}
        """,
        say=print,
    )
    example.play(Machine(twin))
    assert example.again() == example.printed


def test_dual_wield(run):
    example = run("dual_wield")
    assert [" ".join(line.split()) for line in example.printed.splitlines()[-3:]] == [
        "left.fire ammo 0+0 dealt 150 left/reloading right/reloading legs/hiding",
        "1 s on ammo 6+0 dealt 150 left/ready right/reloading legs/standing",
        "2 s on ammo 6+2 dealt 150 left/ready right/ready legs/standing",
    ]
    weapon = Chart("weapon", {"ammo": 6, "clip": 6, "damage": 10, "reload_time": 1.0})
    ready = weapon.state("ready").on("fire", do=["ammo -= 1", lambda me: me.emit("shot", damage=me.data.damage)])
    ready.always(when=lambda me: me.data.ammo == 0, to="reloading")
    weapon.state("reloading").after(lambda me: me.data.reload_time, to=ready, do="ammo = clip")
    twin = Chart("twin", {"dealt": 0}, parallel=True).on(["left.shot", "right.shot"], do="dealt += event.damage")
    twin.include(weapon, "left")
    twin.include(weapon, "right", {"ammo": 2, "clip": 2, "damage": 45, "reload_time": 3})
    legs = twin.state("legs")
    legs.state("standing").always(
        when=lambda me: me.is_in("left/reloading") and me.is_in("right/reloading"), to="hiding"
    )
    legs.state("hiding").always(when=lambda me: me.data.left.ammo + me.data.right.ammo, to="standing")
    example.play(Machine(twin))
    assert example.again() == example.printed


def test_a_weapon_cannot_include_its_holder(tmp_path):
    (tmp_path / "dual_wield.yaml").write_text((PATTERNS / "dual_wield.yaml").read_text())
    (tmp_path / "weapon.yaml").write_text("states: {owner: {include: dual_wield.yaml}}")
    with pytest.raises(ChartError, match=r"weapon\.yaml:1"):
        load(tmp_path / "dual_wield.yaml")


def test_homework(run):
    example = run("homework")
    assert example.printed.splitlines() == [
        *("maths", "essay", "pen down after 40 min", "dinner", "back to it", "done", "free after 95 min")
    ]
    twin = Chart("twin")
    homework = twin.state("homework").on("dinner", push=twin.state("eating").after("20 min", pop=True))
    homework.state("maths").after("30 min", to="essay")
    homework.state("essay").after("45 min", to=twin.state("free", final=True))
    for chart in (example.chart, twin):
        assert [example.evening(chart, dinner) for dinner in (0, 29, 30, 74, 75)] == [95, 95, 95, 95, 75]


def test_controller(run):
    example = run("controller")
    twin = Chart("twin", {"x": 0.0})
    twin.state("loading").gather(events=["map_ready", "model_ready"], to="alive")
    alive = twin.state("alive").poll(events=["die"], to="die", priority=1)
    twin.state("die").poll(events=["revive"], to=alive)
    k, s, c, over = "keyboard", "shift", "click", "animation_over"
    after_the_blow = {(k, s, over): "run", (k, over): "move", (over,): "idle"}
    table = {
        "idle": {(k, s): "run", (k,): "move", (c,): "attack"},
        "move": {(k, c, s): "run_attack", (k, c): "move_attack", (k, s): "run", (k,): None, (): "idle"},
        "run": {(k, c, s): "run_attack", (k, s): None, (): "idle"},
        "attack": {(over,): "idle"},
        "move_attack": after_the_blow,
        "run_attack": after_the_blow,
    }
    for name, rules in table.items():
        state = alive.state(name)
        for events, target in rules.items():
            state.poll(events=events, to=target)
    twin["move"].on_update("x += 2 * dt"), twin["run"].on_update("x += 5 * dt")
    expected = "loading loading idle attack idle move move move_attack run run run_attack move die idle"
    for chart in (example.chart, twin):
        hero = Machine(chart)
        assert " ".join(example.play(hero)) == expected
        assert hero.data.x == pytest.approx(0.7)


def test_dancing_robots(run):
    example = run("dancing_robots")
    assert [line[9:] for line in example.printed.splitlines()] == [
        "{'idle': 4}, 0 steps danced",
        "{'idle': 2, 'moving': 2}, 0 steps danced",
        "{'dancing': 4}, 0 steps danced",
        "{'dancing': 4}, 4 steps danced",
        "{'dancing': 4}, 8 steps danced",
        "{'idle': 3, 'moving': 1}, 8 steps danced",
        "{'idle': 4}, 8 steps danced",
    ]
    text = """
        data: {speed: 0.0, to_go: 0.0}
        setup: me.shared.robots += 1; speed = me.shared.robots
        states:
          idle:
            allow: [moving, dancing]
            subscribe: [go, music]
            on: {go: {do: to_go = event.metres; goto('moving')}, music: {do: push('dancing')}}
          moving:
            allow: [idle, dancing]
            subscribe: music
            update: ["to_go = max(0, to_go - speed * dt)", "if to_go == 0: goto('idle')"]
            on: {music: {do: push('dancing')}}
          dancing:
            allow: []
            subscribe: [beat, silence]
            on: {beat: {do: me.shared.steps_danced += 1}, silence: {do: pop()}}
    """
    assert example.party(from_yaml(text)).stats.unhandled == 0
    assert example.again() == example.printed
    with pytest.raises(IllegalTransition):
        example.party(from_yaml(text.replace("pop()", "goto('idle')")))


def test_locomotion(run):
    example = run("locomotion")
    rows = [line.split()[2:] for line in example.printed.splitlines() if line.split()[1] == "s"]
    hero, distant, paced, reactive, puppet = (" ".join(clips) for clips in zip(*rows, strict=True))
    assert hero == "breathe walk run flail breathe breathe breathe walk run flail roll breathe"
    assert distant == paced == reactive == hero
    assert puppet == "breathe breathe breathe flail flail flail roll walk run flail roll breathe"
    cast = example.main()
    assert [cast[name].data.played for name in ("hero", "distant", "puppet")] == pytest.approx([12] * 3)


def test_locomotion_tags_modes_and_references():
    world, chart = World(rate=10, headless=True), load(PATTERNS / "locomotion.yaml")
    hero, horse = world.spawn(chart), world.spawn(chart)

    def clip(seconds=1, **fields):
        hero.set(**fields)
        world.step(seconds=seconds)
        return hero.data.clip

    assert [clip(4, speed=0.0005), clip(2), clip(speed=6, tags=["laden", "swimming"])] == ["breathe", "yawn", "walk"]
    assert [clip(tags=[]), clip(stance="crouched"), clip(mount=horse)] == ["run", "walk", "saddle"]
    horse.stop()
    assert clip() == "walk"
    assert [clip(mount=hero, grounded=False), clip(mount=None, grounded=True, speed=0)] == ["flail", "breathe"]


def test_a_layered_chart_in_python():
    chart = Chart(
        "layers",
        {"speed": 0.0, "clip": ""},
        fields={"tags": "set"},
        conditions={"fast": "not near(speed, 0) and all_of(tags, ['fit']) and any_of(tags, ['a', 'b'])"},
    )
    ground = chart.state("ground").poll(
        when="fast", to="air/glide", missing="default", priority=1, meta="takeoff", do="clip = me.meta"
    )
    ground.state("idle").poll(to="idle")
    chart.state("air").state("fall")
    machine = Machine(chart, {"speed": 0.002, "tags": {"fit"}})
    machine.tick(1)
    assert machine.is_in("idle")
    machine.set(tags={"fit", "b"}), machine.tick(1)
    assert (machine.states, machine.data.clip) == (["air/fall"], "takeoff")


def test_the_locomotion_scenario_runs_and_all_charts_pass_the_check():
    done = CliRunner().invoke(app, ["run", str(PATTERNS / "locomotion_scenario.yaml"), "--json"])
    assert json.loads(done.stdout)["actors"]["hero"]["data"]["jumps"] == 10
    assert "no problems" in CliRunner().invoke(app, ["check", str(PATTERNS)]).output


@pytest.mark.parametrize(
    ("typed", "ending"),
    [("1\n9\nx\n 1\n1\n1\n1\n", "(You are across.)"), ("2\n", "(You sleep on the bank.)"), ("1\n", ">")],
)
def test_dialogue(run, monkeypatch, typed, ending):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    printed = run("dialogue").printed
    assert printed.rstrip().endswith(ending) and "Here are five" not in printed
    assert ("Mara sends her love" in printed) == ("across" in ending) == ("Type a number from 1 to 3" in printed)


def test_the_call_centre_agrees_with_erlang_c(capsys):
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "call_centre.py")))
    assert example.erlang_c(30).mean_wait == pytest.approx(27 / 53 * 360)  # C(4 agents, 3 erlangs) is 27/53
    assert example.report(days=30)
    wait, tolerance = capsys.readouterr().out.splitlines()[2].split()[3:6:2]
    assert abs(float(wait) - 27 / 53 * 360) < float(tolerance) < 55


def test_the_skirmish_window_draws_both_teams(tmp_path):
    pygame = pytest.importorskip("pygame")
    options = ["--size", "30", "--speed", "200", "--until", "10", "--save", tmp_path / "frame.bmp"]
    environment = {**os.environ, "SDL_VIDEODRIVER": "dummy"}
    command = [sys.executable, EXAMPLES / "skirmish_window.py", *options]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert int(printed.split()[-2]) > 0  # the fallen
    frame = pygame.image.load(tmp_path / "frame.bmp")
    for colour in [(240, 100, 85), (95, 165, 250)]:
        assert pygame.mask.from_threshold(frame, colour, (1, 1, 1, 255)).count() > 20
