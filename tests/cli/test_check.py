import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app

EXAMPLES = Path(__file__).parents[2] / "examples"
SOUND = "states:\n  a: {on: {x: b}}\n  b: {on: {x: a}}\n"
GUARD = """\
data: {hp: 3}
states:
  idle: {on: {see: {when: in_range(2), do: alarm}}}
  alert: {task: {run: search, done: idle}}
"""
RULES = """\
from pathlib import Path
Path("it-ran").touch()
def in_range(distance): return True
def alarm(me): me.goto("alert")
async def search(me): ...
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, **files):
        for name, text in files.items():
            Path(".".join(name.rsplit("_", 1))).write_text(text)
        return CliRunner().invoke(app, ["check", *arguments], catch_exceptions=False)

    return run


def findings(result):
    return [(found["file"], found["line"], found["code"]) for found in json.loads(result.stdout)["findings"]]


def test_a_sound_chart_passes(check):
    result = check("a.yaml", a_yaml=SOUND)
    assert (result.exit_code, result.stdout) == (0, "Checked a.yaml: no problems.\n")


def test_a_finding_has_its_file_and_line_and_fails_the_check(check):
    result = check("a.yaml", a_yaml=SOUND + '  "[red]\\e[2J": {}\n')
    assert result.exit_code == 1
    assert result.stdout.startswith("a.yaml:4: warning: nothing leads to '[red]\\x1b[2J'")
    assert findings(check("a.yaml", "--json")) == [("a.yaml", 4, "unreachable")]


def test_load_faults_are_findings_and_other_files_are_still_checked(check):
    typos = "data: {hp: 1}\nstates:\n  a: {enter: hpp = 2}\n  b: {on: {x: aa}}\n"
    result = check("a.yaml", "b.yaml", "--json", a_yaml=typos, b_yaml=SOUND + "  c: {}\n")
    expected = [("a.yaml", 3, "unknown-field"), ("a.yaml", 4, "unknown-state"), ("b.yaml", 4, "unreachable")]
    assert (result.exit_code, findings(result)) == (1, expected)


@pytest.mark.parametrize(
    "arguments", [["no.yaml"], ["no_module:chart"], ["no.py:chart"], ["."], ["x", "--ignore", "y"]]
)
def test_what_cannot_be_read_is_bad_input(check, arguments):
    result = check(*arguments)
    assert (result.exit_code, "error: " in result.output) == (2, True)


def test_notes_fail_only_when_strict_and_findings_can_be_silenced(check):
    last = "states:\n  a: {on: {x: b}}\n  b: {}"
    assert (check("a.yaml", a_yaml=last).exit_code, check("a.yaml", "--strict").exit_code) == (0, 1)
    assert check("a.yaml", "--strict", "--ignore", "dead-end").exit_code == 0
    assert check("a.yaml", "--strict", a_yaml=last + "  # check: ignore dead-end").exit_code == 0
    assert check("a.yaml", "--strict", a_yaml=last + "  # check: ignore shadowed").exit_code == 1


def test_bindings_beside_a_chart_are_read_but_run_only_when_asked(check):
    assert check("guard.yaml", "--strict", guard_yaml=GUARD, rules_py=RULES).exit_code == 0
    assert not Path("it-ran").exists()
    assert check("guard.yaml", "--bindings", "rules.py").exit_code == 0
    assert Path("it-ran").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        (
            "do: alarm",
            "do: alram",
            "guard.yaml:3: error: in 'alram': the name 'alram' is unknown; did you mean 'alarm'",
        ),
        ("in_range(2)", '"in_range(2, 3)"', "guard.yaml:3: error: in 'in_range(2, 3)': the arguments do not fit"),
        ('goto("alert")', 'goto("alret")', "rules.py:4: warning: there is no state 'alret'"),
        ('goto("alert")', "data.hpp = 1", "rules.py:4: warning: there is no data field 'hpp'"),
        ("def alarm(me):", "def alarm(me)", "rules.py:4: error: this is not valid Python"),
    ],
)
def test_mistakes_about_bindings_are_still_found(check, right, wrong, said):
    result = check("guard.yaml", guard_yaml=GUARD.replace(right, wrong), rules_py=RULES.replace(right, wrong))
    assert (result.exit_code, said in result.stdout) == (1, True), result.stdout


@pytest.mark.parametrize("given", ['{"day": DAY}', "bindings=dict(day=DAY)", "names", "Clock()"])
def test_bindings_that_a_script_passes_to_load(check, given):
    script = f"DAY = 9\nnames = {{'day': 1}}\nclass Clock:\n  def day(self): ...\nload('a.yaml', {given})"
    assert check("a.yaml", a_yaml="every: {2 * day: {do: log('x')}}", main_py=script).exit_code == 0
    assert check("a.yaml", a_yaml="every: {2 * dya: {do: log('x')}}").exit_code == 1


def test_charts_in_python(check):
    source = "from fsm_actors import Chart\ndoor = Chart('door')\ndoor.state('a').on('x', to='a')\ndoor.state('b')\n"
    for target in "doors.py:door", "doors.py", "doors:door":
        assert findings(check(target, "--json", doors_py=source)) == [("doors.py", 4, "unreachable")]
    assert "did you mean 'door'" in check("doors:dor").stdout
    del sys.modules["doors"]


def test_a_folder_is_searched_and_a_part_is_judged_as_a_part(check):
    part = "states:\n  ready: {on: {fire: {do: emit('empty')}}}\n  lost: {}\n"
    whole = "states:\n  gun: {include: {chart: gun.yaml}}\n"
    result = check(".", "--json", gun_yaml=part, owner_yaml=whole, other_json='{"name": "states"}')
    assert json.loads(result.stdout)["checked"] == ["gun.yaml", "owner.yaml"]
    assert findings(result) == [("gun.yaml", 3, "unreachable")]


SCENARIO = """\
python: rules.py
actors: [{chart: guard.yaml, name: ann}, {chart: a.yaml, name: bob}]
events:
  - {at: 1s, to: ann, send: see}
  - {at: 1s, to: ann, send: x}
  - {at: 1s, to: ann, send: sea}
  - {at: 1s, to: spawned-later, send: anything}
"""


def test_a_scenario_is_checked_with_its_charts_and_runs_no_code(check):
    caller = "states:\n  a: {on: {x: {do: \"send('ann', 'SEE')\"}}}\n  b: {}"
    result = check("run.yaml", "--json", run_yaml=SCENARIO, guard_yaml=GUARD, a_yaml=caller, rules_py=RULES)
    assert findings(result) == [
        ("run.yaml", 5, "unhandled-event"),
        ("run.yaml", 6, "near-miss"),
        ("a.yaml", 3, "unreachable"),
        ("a.yaml", 2, "near-miss"),
    ]
    assert not Path("it-ran").exists()


def test_the_examples_give_no_alarm(check):
    programs = [str(file) for file in EXAMPLES.rglob("*.py") if " = Chart(" in file.read_text(encoding="utf-8")]
    report = json.loads(check(str(EXAMPLES), *programs, "--json").stdout)
    assert report["findings"] == []
    assert set(report["checked"]) >= set(map(str, EXAMPLES.rglob("*.yaml"))) != set()


def test_the_command_starts_without_the_heavy_packages():
    heavy = "{'numpy', 'rich', 'structlog', 'prompt_toolkit', 'pygraphviz', 'starlette', 'distributed', 'ruamel'}"
    program = f"import sys, fsm_actors.cli as cli; assert not {heavy} & set(sys.modules); cli.main()"
    result = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True, check=False)
    assert (result.stderr, result.stdout.split()[0]) == ("", "fsm-actors")


def test_what_a_swarm_cannot_run_is_found_in_a_scenario(check):
    Path("named.yaml").write_text("data: {name: bob}\n" + SOUND)
    Path("crowd.yaml").write_text("until: 1s\nactors: [{chart: named.yaml, swarm: true, count: 2}]")
    result = CliRunner().invoke(app, ["check", "crowd.yaml"])
    assert result.exit_code == 1 and "named.yaml:1: error: the field 'name' is free text" in result.stdout


def test_a_resource_that_the_scenario_lacks_is_found(check):
    job = "states:\n  waiting: {acquire: {resource: sever, to: served}}\n  served: {after: {9: waiting}}\n"
    run = "resources: {server: {capacity: 1}}\nactors: [{chart: job.yaml}]\n"
    result = check("run.yaml", "--json", run_yaml=run, job_yaml=job)
    assert findings(result) == [("job.yaml", 2, "unknown-resource")]
    assert "did you mean 'server'" in result.output
    assert findings(check("run.yaml", "--json", job_yaml=job.replace("sever", "server"))) == []


LAMP = "data: {n: 0}\nstates:\n  lit:\n    after: {110ms: lit}\n    every: {random(): {do: n += 1}}\n"


@pytest.mark.parametrize("top", ["", "timing: exact", "timing: tick", "rate: 100"])
def test_a_short_delay_is_noted_only_where_no_timing_is_chosen(check, top):
    result = check("--strict", "run.yaml", run_yaml=f"{top}\nactors: [{{chart: lamp.yaml}}]", lamp_yaml=LAMP)
    assert (result.exit_code, "[random-period]" in result.stdout) == (0, True)
    assert ("[short-delay]" in result.stdout) == (not top)


def test_an_unknown_timing_is_a_fault(check):
    result = check("--strict", "run.yaml", run_yaml="timing: [fast]\nactors: [{chart: lamp.yaml}]", lamp_yaml=LAMP)
    assert result.exit_code == 1 and "`timing` takes `exact` or `tick`, not a list" in result.stdout


@pytest.mark.parametrize(("use", "rules"), [("ln(2, 8)", "def ln(base, x): return 3"), ("ln + 1", "ln = 4")])
def test_a_binding_called_ln_is_found_beside_its_chart(check, use, rules):
    result = check(
        "--strict", "c.yaml", c_yaml=f"data: {{x: 0}}\nstates:\n  a:\n    update: x = {use}\n", rules_py=rules
    )
    assert result.exit_code == 0, result.stdout
