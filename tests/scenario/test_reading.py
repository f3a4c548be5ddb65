import json
import shutil
import warnings
from importlib import resources
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fsm_actors import ChartError, Every, FsmWarning, Restart, UsageError, limits
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.scenario import Run, events, load_scenario, options, reading
from fsm_actors.scenario.reading import load_scenario_sources

A = "actors: [{chart: unit.yaml, name: a}]\n"
SCHEMA = json.loads((resources.files("fsm_actors") / "schemas/scenario.json").read_text())
EVERYTHING = """\
rate: 10
seed: 4
until: 2 min
params: {many: 2, hp: 7}
limits: {rounds: 50, mail: 900, catch_up: 3, stall_after: 1s}
actors:
  - {chart: unit.yaml, name: scout, data: {hp: $hp, label: $5}, mailbox: 8, overflow: drop_oldest, update: {every: 3}}
  - {chart: unit.yaml, name: "red-{i}", count: $many, on_error: {restart: {limit: 2, backoff: 1s}}}
  - {chart: unit.yaml, name: blue, count: 2, supervise: one_for_all, update: on_change}
  - {chart: unit.yaml}
events:
  - {at: 1s, to: "red-*", send: hit, data: {damage: $hp}}
  - {at: 0.5, publish: alarm}
  - {at: 1, to: scout, set: {brave: true}}
"""


def test_all_keys(scenario):
    read = scenario(EVERYTHING)
    assert (read.rate, read.seed, read.until) == (10, 4, 120)
    assert read.limits == {"max_rounds": 50, "max_mail": 900, "max_catch_up": 3, "stall_after": 1}
    assert [name for name, _ in read.listed()] == ["scout", "red-0", "red-1", "blue-0", "blue-1", "unit-0"]
    assert read.entries[0].options == {"mailbox": 8, "overflow": "drop_oldest", "update": Every(3)}
    assert read.entries[1].options == {"on_error": Restart(limit=2, backoff=1)}
    assert [(event.action, event.line) for event in read.events] == [("publish", 13), ("send", 12), ("set", 14)]
    actors = Run(read).play()["actors"]
    assert [actors["scout"]["data"][field] for field in ("hp", "label", "brave")] == [7, "$5", True]
    assert actors["red-1"]["data"]["hp"] == 93


FAULTS = [
    (A + "rat: 3", 2, "did you mean 'rate'"),
    (A + "rate: 0", 2, "above 0"),
    (A + "until: soon", 2, "not a duration"),
    ("rate: 5", 1, "needs `actors`"),
    ("states: {a: {}}", 1, "this is a chart"),
    ("actors:\n- {name: a}", 2, "needs `chart`"),
    ("actors:\n- {chart: units.yaml}", 2, "did you mean 'unit.yaml'"),
    ("actors:\n- {chart: .}", 2, "not a regular file"),
    ("actors:\n- {chart: unit.yaml, data: {hpp: 1}}", 2, "did you mean 'hp'"),
    ("actors:\n- {chart: unit.yaml, data: {hp: lots}}", 2, "takes int"),
    ("actors:\n- {chart: unit.yaml, count: 2, name: 'a-{i:03}'}", 2, "a plain {i}, not {i:03}"),
    ("actors:\n- {chart: unit.yaml, count: 2, name: 'a-{i + 1}'}", 2, "a plain {i}"),
    ("actors:\n- {chart: unit.yaml, count: -1}", 2, "at least 0"),
    ("params: {size: 1}\nactors:\n- {chart: unit.yaml, count: $sise}", 3, "did you mean 'size'"),
    (f"actors:\n- {{chart: unit.yaml, count: {limits.ACTORS + 1}}}", 2, "swarm: true"),
    ("actors:\n- {chart: unit.yaml, count: 1e30, swarm: true}", 2, "a swarm has at most"),
    ("actors:\n- {chart: unit.yaml, name: a-1}\n- {chart: unit.yaml, name: a, count: 2}", 3, "'a-1' is on line 2"),
    ("actors:\n- {chart: unit.yaml, on_error: restar}", 2, "did you mean 'restart'"),
    ("actors:\n- {chart: unit.yaml, update: manuel}", 2, "did you mean 'manual'"),
    ("actors:\n- {chart: unit.yaml, swarm: true, mailbox: 3}", 2, "takes no `mailbox`"),
    ("actors:\n- {chart: unit.yaml, compiled: true}", 2, "only a swarm takes `compiled`"),
    ("actors:\n- {chart: unit.yaml, keep_finished: false}", 2, "only a swarm takes `keep_finished`"),
    ("timing: exact\nactors:\n- {chart: unit.yaml, swarm: true, keep_finished: no}", 3, "with exact timing"),
    ("params: {fast: 3}\nactors:\n- {chart: unit.yaml, swarm: $fast}", 3, "`swarm` takes true or false, not 3"),
    (A + "params: {t: 3}\nuntil: $t", 3, "change it with --until"),
    (A + "params: {r: 3}\nrate: $r", 3, "change it with --set rate="),
    (A + "events:\n- {at: $t, to: a, send: x}", 3, "there is no param 't'"),
    (A + "events:\n- {at: 1, to: aa, send: x}", 3, "did you mean 'a'"),
    (A + "events:\n- {at: 1, to: 'b*', send: x}", 3, "no actor's name matches"),
    (A + "events:\n- {to: a, send: x}", 3, "needs `at`"),
    (A + "events:\n- {at: 1, send: x}", 3, "needs `to`"),
    (A + "events:\n- {at: 1, to: a}", 3, "needs `send`"),
    (A + "events:\n- {at: 1, to: a, send: x, hold: y}", 3, "does one thing"),
    (A + "events:\n- {at: 1, to: a, publish: x}", 3, "remove `to`"),
    (A + "events:\n- {at: 1, to: a, set: {hpp: 1}}", 3, "did you mean 'hp'"),
    (A + "events: events.xlsx", 2, "save it as .csv"),
    (A + "events: events.csv", 2, "no such file"),
    (A + "python: rules.py", 2, "no such file"),
]


@pytest.mark.parametrize(("text", "line", "cause"), FAULTS)
def test_a_fault_has_its_line_and_cause(scenario, text, line, cause):
    with pytest.raises(ChartError) as caught:
        scenario(text)
    assert (caught.value.file, caught.value.line, len(caught.value.faults)) == ("scenario.yaml", line, 1)
    assert cause in caught.value.cause


def test_the_faults_of_all_files_come_together(scenario):
    with pytest.raises(ChartError) as caught:
        scenario(
            "seed: x\nactors: [{chart: bad.yaml}]\nevents: events.csv",
            bad_yaml="states:\n  a: {on: {x: b}}",
            events_csv="at,to,send\n1,a,x\nsoon,a,x\n",
        )
    assert [str(fault.where) for fault in caught.value.faults] == ["bad.yaml:2", "events.csv:3", "scenario.yaml:1"]


@pytest.mark.parametrize(
    ("python", "place", "cause"),
    [
        ("import helper", "helper.py:2", "ZeroDivisionError"),
        ("def f(:", "rules.py:1", "SyntaxError"),
        ("import sys\nsys.exit(0)", "rules.py:2", "SystemExit"),
        ("def setup(world): ...", "scenario.yaml:1", "setup(world, size=...)"),
        ("async def measure(world): ...", "scenario.yaml:1", "it is async"),
    ],
)
def test_faults_of_the_python_file(scenario, python, place, cause):
    with pytest.raises(ChartError) as caught:
        scenario("python: rules.py\nparams: {size: 1}", rules_py=python, helper_py="\n1 / 0")
    assert str(caught.value).startswith(place) and cause in caught.value.cause


def test_it_loads_again_from_its_sources_with_no_disk(scenario, tmp_path):
    first = scenario(
        "python: code/rules.py\nparams: {n: 1}\nlimits: {mail: $n}\nactors: [{chart: charts/outer.yaml, name: a}]\n"
        "events: events.csv",
        charts__dir__outer_yaml="states: {arm: {include: parts/arm.yaml}}",
        charts__dir__parts__dir__arm_yaml="data: {n: 0}\non: {go: {do: n += STEP}}\nstates: {a: {}}",
        code__dir__rules_py="from lib.steps import STEP\ndef measure(world):\n import late\n return {'late': late.X}",
        code__dir__lib__dir__steps_py="from . import base\nfrom .base import ONE\nSTEP = ONE + base.ONE",
        code__dir__lib__dir__base_py="ONE = 1",
        code__dir__late_py="X = 5",
        code__dir__unused_py="raise SystemExit",
        events_csv="at,to,send\n1,a,go\n",
    ).vary(seed=9, until="3s", sets=["n=2", "a.arm.n=10"])
    result = Run(first).play()
    assert result["actors"]["a"]["data"] == {"arm": {"n": 12}} and result["measures"] == {"late": 5}
    assert len(first.sources) == 8
    for folder in "code", "charts":
        shutil.rmtree(tmp_path / folder)
    (tmp_path / "events.csv").unlink()
    second = load_scenario_sources(first.sources).vary(**json.loads(json.dumps(first.overrides)))
    assert Run(second).play() == result and second.sources == first.sources


def test_each_load_has_its_own_modules(scenario):
    rules = "import helper\ndef measure(world):\n helper.calls.append(1)\n return {'calls': helper.calls}"
    loads = [scenario("python: rules.py", rules_py=rules, helper_py=f"calls = [{n}]") for n in (7, 8, 8)]
    assert [Run(one).play()["measures"]["calls"] for one in loads] == [[7, 1], [8, 1], [8, 1]]


def test_a_stand_in_keeps_the_python_from_running(scenario):
    rules = "from fsm_actors import Chart\nopen('ran', 'w').close()\nbot = Chart('bot')\nbot.state('idle')"
    assert list(Run(scenario("python: rules.py\nactors: [{chart: bot}]", rules_py=rules)).play()["actors"]) == ["bot-0"]
    Path("ran").unlink()
    looked_at = load_scenario("scenario.yaml", run_python=lambda path: {"bot": None})
    assert not Path("ran").exists() and looked_at.entries[0].chart is None


PARAMS = """\
params: {n: 2, spread: 0.3, title: x, wet: false, tags: [a]}
actors: [{chart: unit.yaml, name: "red-{i}", count: $n}, {chart: unit.yaml, name: v1.2}]
"""


SETTINGS = """\
params: {first: idle, n: 1, policy: stop, t: 1s, fast: false, keep: true, area: [0, 1]}
limits: {rounds: $n, stall_after: $t}
space: {plane: [9, 9]}
actors:
  - {chart: unit.yaml, name: a, state: $first, stage: $n, mailbox: $n, on_error: $policy, update: {every: $n}}
  - {chart: unit.yaml, name: b, count: $n, on_error: {restart: {limit: $n, backoff: $t}}}
  - {chart: dot.yaml, from: dots.csv, scatter: {x: $area}, swarm: $fast, compiled: $fast, keep_finished: $keep}
events: [{at: $t, to: a, send: nap}, {at: 2s, to: a, send: quit}]
"""
DOTS = {"dot_yaml": "data: {x: 0.0, y: 0.0, age: 0}\nstates: {a: {}}", "dots_csv": "name,age\nann,3\nbob,4"}


def test_every_setting_takes_a_param(scenario, tmp_path):
    base = scenario(SETTINGS, **DOTS)
    for file in tmp_path.iterdir():
        file.unlink()
    varied = base.vary(sets=["first=asleep", "n=2", "policy=resume", "t=3s", "fast=true", "keep=no", "area=[5, 6]"])
    one, other, dots = varied.entries
    assert (one.state, one.options) == (
        ("/asleep",),
        {"stage": 2, "mailbox": 2, "on_error": "resume", "update": Every(2)},
    )
    assert other.options == {"on_error": Restart(limit=2, backoff=3)}
    assert (dots.swarm, dots.compiled, dots.keep_finished, dots.scatter.area) == (True, True, False, {"x": [5, 6]})
    assert varied.limits == {"max_rounds": 2, "stall_after": 3}
    assert [[event.name for event in one.events] for one in (base, varied)] == [["nap", "quit"], ["quit", "nap"]]
    assert [name for name, _ in varied.listed()] == ["a", "b-0", "b-1", "dot"]
    assert [name for name, _ in base.vary(sets=["t=1s"]).listed()] == ["a", "b-0", "ann", "bob"]


def test_a_set_is_checked_as_the_file_is(scenario):
    base = scenario(SETTINGS, **DOTS)
    with pytest.raises(ChartError, match=r"scenario\.yaml:7: only a swarm takes `keep_finished`"):
        base.vary(sets=["keep=false"])
    with pytest.raises(ChartError, match="with exact timing"):
        base.vary(sets=["keep=false", "fast=true"]).vary(sets=["timing=exact"])
    assert base.vary(sets=["n=3"]).entries[1].count == 3


def test_a_table_is_read_once_however_the_params_change(scenario, monkeypatch):
    base = scenario(SETTINGS, **DOTS)
    monkeypatch.setattr(reading, "CsvPopulation", None)
    assert base.vary(sets=["n=3"]).entries[2].count == 2


@pytest.mark.parametrize(
    ("entry", "event", "sets", "warning"),
    [
        ("name: '$team-{i}'", "publish: alarm", [], r"scenario\.yaml:2: a name takes no param, so \$team stays"),
        ("name: a", "publish: $team", [], r"scenario\.yaml:3: a name takes no param"),
        ("data: {label: $taem}", "publish: alarm", [], "taken as text; did you mean 'team'"),
        ("name: a", "publish: alarm, data: {by: [$teams]}", [], "taken as text; did you mean 'team'"),
        ("on_error: {restart: {max_backoff: 1s}}", "publish: alarm", [], "no effect without a `backoff`"),
        ("name: a", "publish: alarm", ["team=blue"], "--set team has no effect"),
        ("name: $who, data: {label: $team}", "publish: alarm, data: {price: $USD}", ["team=blue"], None),
    ],
)
def test_what_has_no_effect_still_runs_but_warns(scenario, entry, event, sets, warning):
    text = f"params: {{team: red}}\nactors: [{{chart: unit.yaml, {entry}}}]\nevents: [{{at: 1, {event}}}]"
    with pytest.warns(FsmWarning, match=warning) if warning else warnings.catch_warnings(action="error"):
        assert Run(scenario(text).vary(sets=sets)).play()["time"] == 1


@pytest.mark.filterwarnings("ignore:--set .* has no effect")
def test_set_changes_params_and_data(scenario):
    sets = ["n=3", "spread=1", "title=007", "wet=yes", "tags=[b, c]", "red-*.hp=50", "red-1.hp=5", "v1.2.label=12"]
    base = scenario(PARAMS)
    varied = base.vary(sets=sets)
    assert varied.params == {"n": 3, "spread": 1.0, "title": "007", "wet": True, "tags": ["b", "c"]}
    assert type(varied.params["spread"]) is float and base.params["n"] == 2
    data = [actor["data"] for actor in Run(varied).play()["actors"].values()]
    assert [one["hp"] for one in data] == [50, 5, 50, 100] and data[-1]["label"] == "12"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("sprad=1", "did you mean 'spread'"),
        ("spread", "write param=value"),
        ("spread=0,5", "takes a number"),
        ("tags=[a", "not valid YAML"),
        ("seed=3", "use --seed"),
        ("hp=3", "write 'red-*.hp=...'"),
        ("rad-*.hp=3", "did you mean 'red-*'"),
        ("red-*.hpp=3", "did you mean 'hp'"),
        ("red-*.hp=1.5", "takes int"),
        ("n=1.5", "whole number"),
    ],
)
def test_a_bad_set_names_its_cause(scenario, given, cause):
    with pytest.raises((UsageError, ChartError)) as caught:
        scenario(PARAMS).vary(sets=[given])
    assert cause in str(caught.value)


def test_set_reaches_actors_that_setup_spawns(scenario):
    rules = "def setup(world):\n world.spawn(world['a'].chart, 'late')"
    base = scenario(A + "python: rules.py", rules_py=rules)
    assert Run(base.vary(sets=["l*.hp=3"])).play()["actors"]["late"]["data"]["hp"] == 3
    with pytest.raises(UsageError, match="no actor's name matches 'x"):
        Run(base.vary(sets=["x*.hp=3"]))


def test_the_schema_has_the_keys_of_the_reader():
    Draft202012Validator.check_schema(SCHEMA)
    actor = SCHEMA["$defs"]["actor"]
    for schema, keys in [
        (SCHEMA, reading.TOP_KEYS),
        (SCHEMA["properties"]["limits"], options.LIMIT_KEYS),
        (actor, reading.ENTRY_KEYS),
        (actor["properties"]["on_error"]["anyOf"][-1]["properties"]["restart"], options.RESTART_KEYS),
        (SCHEMA["$defs"]["event"], events.KEYS),
    ]:
        assert set(schema["properties"]) == set(keys)


def test_the_schema_takes_good_scenarios_and_refuses_bad_shapes():
    def is_valid(text):
        reader = Reader()
        return Draft202012Validator(SCHEMA).is_valid(reader.plain(reader.parse(text.encode(), "scenario.yaml")))

    examples = (Path(__file__).parents[2] / "examples").rglob("scenario.yaml")
    assert all(map(is_valid, [EVERYTHING, PARAMS, SETTINGS, *(path.read_text() for path in examples)]))
    shapes = ("'rate'", "above 0", "duration", "needs `", "at least 0", "'restart'", "'manual'", "one thing", "`to`")
    assert not any(is_valid(text) for text, _, cause in FAULTS if any(shape in cause for shape in shapes))
