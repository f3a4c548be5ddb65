import csv
import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest

from fsm_actors.cli.running import session
from fsm_actors.cli.running.hot_reload import Watcher
from fsm_actors.cli.running.summary import span
from fsm_actors.scenario import Run, load_scenario
from tests.commands import command

DOOR = """\
chart: door
data: {knocks: 0, note: ""}
states:
  shut:
    on:
      knock: {do: knocks += 1}
      open: open
      break: {do: knocks = 1 // 0}
  open: {after: {2s: shut}}
"""
SCENARIO = """\
rate: 10
until: 5s
actors: [{chart: door.yaml, name: front}, {chart: door.yaml, name: back}]
events:
  - {at: 1s, to: front, send: open, data: {by: Ann}}
  - {at: 2s, to: "*", send: knock}
"""
COMMAND = [sys.executable, "-m", "fsm_actors", "run", "scenario.yaml"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("door.yaml").write_text(DOOR)
    Path("scenario.yaml").write_text(SCENARIO)
    return partial(command, "run", "scenario.yaml")


def add(text="", python=None):
    if python is not None:
        Path("rules.py").write_text(python)
    Path("scenario.yaml").write_text(SCENARIO + text + ("" if python is None else "python: rules.py\n"))


@pytest.mark.parametrize("where", ["%s", "def setup(world): %s", "def measure(world): %s; return {}"])
def test_out_spares_a_table_that_the_python_file_reads(run, where):
    add(python=where % "open('rows.csv').close()")
    for name in ("rows.csv", "other.csv"):
        Path(name).write_text("mine")
    assert "which the scenario's code reads" in run("--out", "rows.csv", code=2).stderr
    run("--out", "other.csv")
    assert Path("rows.csv").read_text() == "mine" != Path("other.csv").read_text()


def test_the_summary(run):
    add(python="def measure(world): return {'knocks': world['back'].data.knocks * 1234}")
    lines = [" ".join(line.split()) for line in run("--until", "2.5s").stdout.splitlines()]
    assert lines[0] == "Reached the end at 2.5s (tick 25), seed 0." and lines[1].startswith("time 2.5s simulated in")
    assert {"events 3 delivered, 1 unhandled", "actors 2 running", "open 1", "shut 1", "knocks 1,234"} <= set(lines)


def test_spans():
    spelt = {0: "0s", 0.0123: "12.3ms", 0.9999: "1s", 59: "59s", 90: "1min 30s", 3600: "1h", 90_000: "1d 1h"}
    assert {seconds: span(seconds) for seconds in spelt} == spelt


def test_json(run):
    result = json.loads(run("--json", "--set", "f*.knocks=10", "--trace").stdout)
    assert result.pop("digest") and result == {
        "tick": 50,
        "time": 5.0,
        "measures": {},
        "actors": {
            "front": {"states": ["shut"], "data": {"knocks": 10, "note": ""}},
            "back": {"states": ["shut"], "data": {"knocks": 1, "note": ""}},
        },
    }


def test_json_stays_alone_on_stdout(run):
    add(python="import os\nprint('one')\ndef measure(world):\n os.write(1, b'two')\n return {'x': float('nan')}")
    replay = [*COMMAND[:-2], "replay", "run.db", "--python", "rules.py"]
    for words in [*COMMAND, "--record", "run.db"], replay:
        done = subprocess.run([*words, "--json"], capture_output=True, text=True, check=True)
        assert json.loads(done.stdout, parse_constant=pytest.fail)["measures"] == {"x": "NaN"}
        assert "one" in done.stderr and "two" in done.stderr


def test_trace(run):
    assert [" ".join(line.split()) for line in run("--trace").stdout.splitlines()[:7]] == [
        "0.000s front start -> shut",
        "0.000s back start -> shut",
        "1.000s front open by='Ann' shut -> open",
        "2.000s front knock unhandled",
        "2.000s back knock in shut",
        "3.000s front after open -> shut",
        "Reached the end at 5s (tick 50), seed 0.",
    ]


def test_a_trace_shows_the_time_of_a_step_between_ticks(run):
    Path("door.yaml").write_text(DOOR.replace("2s", "2.025s"))
    Path("scenario.yaml").write_text("timing: exact\n" + Path("scenario.yaml").read_text())
    assert "3.025s front after open -> shut" in " ".join(run("--trace").stdout.split())


def test_text_cannot_steer_the_terminal(run):
    add(python="def measure(world): return {'\\x1b[2J': '[bold]\\x07'}")
    Path("scenario.yaml").write_text(Path("scenario.yaml").read_text().replace("back", '"b\\e[2J"'))
    output = run("--trace").output
    assert "\x1b" not in output and "\x07" not in output and output.count("\\x1b[2J") == 3 and "[bold]" in output


def test_a_misspelt_event_is_pointed_out(run):
    add("  - {at: 3s, to: back, send: Knock}\n")
    assert "scenario.yaml:7: no rule of 'back' takes 'Knock'; did you mean 'knock'?" in run().stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--until soon", "--until: 'soon' is not a duration"),
        ("--set front.knoks=1", "did you mean 'knocks'"),
        ("--watch", "only with --live"),
        ("--force", "only with --record"),
        ("--every 0", "only with --out or --plot"),
        ("--shards 2 --live", "does not go with --live"),
        ("--resume a.db --record b.db", "does not go with --record"),
        ("--resume a.db", "a.db"),
        ("--out rows.xlsx", "does not tell the format"),
        ("--out nowhere/rows.csv", "no folder nowhere"),
        ("--out rows.csv --fields knoks", "did you mean 'knocks'"),
        ("--out rows.csv --fields frnt.knocks", "did you mean 'front'"),
        ("--out rows.csv --fields avg(knocks)", "no 'avg'"),
        ("--out rows.csv --every 1s --until 1y", "give a longer --every"),
        ("--record door.yaml --force", "a file of the scenario"),
    ],
)
def test_bad_input(run, flags, cause):
    done = run(*flags.split(), code=2)
    assert cause in done.stderr and not done.stdout and sorted(os.listdir()) == ["door.yaml", "scenario.yaml"]


def test_a_failure_names_its_place_and_keeps_the_rows(run):
    add("  - {at: 3s, to: back, send: break}\n")
    done = run("--json", "--out", "rows.csv", "--every", "1s", code=1)
    assert "door.yaml:8" in done.stderr and "'back'" in done.stderr and not done.stdout
    assert [row["time"] for row in rows()] == ["0.0", "1.0", "2.0", "3.0"]
    assert done.stderr.count("ZeroDivisionError") == 1
    Path("scenario.yaml").write_text(Path("scenario.yaml").read_text().replace("back}", "back, on_error: stop}"))
    assert run().stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("function", ["setup", "measure"])
def test_an_error_in_the_python_file(run, function):
    add(python=f"def {function}(world):\n return {{}}['x']")
    assert "rules.py:2: KeyError" in run(code=1).stderr


def rows():
    with open("rows.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_out(run):
    run("--out", "rows.csv", "--every", "2s", "--fields", "sum(knocks),back.knocks")
    assert Path("rows.csv").read_text().split() == [
        "tick,time,shut,open,sum(knocks),back.knocks",
        *("0,0.0,2,0,0,0", "20,2.0,1,1,1,1", "40,4.0,2,0,1,1", "50,5.0,2,0,1,1"),
    ]
    run("--out", "rows.jsonl", "--every", "5s")
    assert json.loads(Path("rows.jsonl").read_text().splitlines()[1]) == {"tick": 50, "time": 5, "shut": 2, "open": 0}


def test_formulas_stay_text(run):
    Path("door.yaml").write_text(DOOR + '  "@sum": {}\n  time: {}\n')
    run("--out", "rows.csv", "--fields", "front.note,front.knocks", "--set", "*.note==1+1", "--set", "*.knocks=-5")
    row = rows()[0]
    assert (row["front.note"], row["front.knocks"], row["'@sum"], row["state:time"]) == ("'=1+1", "-5", "0", "0")


def test_plot(run, monkeypatch):
    pytest.importorskip("matplotlib")
    Path("door.yaml").write_text(DOOR.replace("open: open", r"open: _$\x$").replace("  open: {", r"  _$\x$: {"))
    run("--plot", "doors.svg", "--fields", "sum(knocks)")
    assert all(f"<!-- {label} -->" in Path("doors.svg").read_text() for label in ("shut", r"_$\x$", "sum(knocks)"))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'fsm-actors[plot]'" in run("--plot", "doors.png", code=2).stderr


READY = "import sys\ndef setup(world):\n world.after_tick(lambda w: w.tick == 1 and print('ready', file=sys.stderr))"


@posix
@pytest.mark.parametrize(("flags", "number"), [([], signal.SIGINT), (["--live"], signal.SIGINT), ([], signal.SIGTERM)])
@pytest.mark.slow
def test_a_signal_ends_the_run_in_good_order(run, flags, number):
    add(python=READY)
    words = [*COMMAND, "--until", "1y", "--json", "--out", "rows.csv", *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(number)
        stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 130 and stderr.startswith("Interrupted at") and "Traceback" not in stderr
    assert 1 <= json.loads(stdout)["tick"] == int(rows()[-1]["tick"])


@pytest.mark.slow
@posix
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_awaits_no_tick(run):
    Path("scenario.yaml").write_text(SCENARIO.replace("rate: 10", "rate: 0.001"))
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*COMMAND, "--live", "--until", "1 min"], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        while b"of 1min" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].startswith(b"Interrupted at 0s")
    os.close(ours)


def test_watching(run, capsys):
    played = Run(load_scenario("scenario.yaml"))
    watcher, back = Watcher(played), played.world["back"]

    def knock_after_saving(text):
        Path("door.yaml").write_text(text)
        watcher.look()
        watcher.look()
        back.send_nowait("knock")
        played.world.settle()
        return back.data.knocks, capsys.readouterr().err

    assert knock_after_saving(DOOR.replace("+= 1", "+= 10")) == (10, "Reloaded door.yaml.\n")
    knocks, said = knock_after_saving(DOOR.replace("open: open", "open: opn"))
    assert knocks == 20 and "door.yaml:7" in said and "The old chart runs on" in said
    knocks, said = knock_after_saving(DOOR.replace("chart: door", "chart: gate"))
    assert knocks == 30 and "call it 'door' again" in said
    assert knock_after_saving(DOOR.replace("+= 1", "+= 100"))[0] == 130


def test_watching_says_that_a_swarm_keeps_its_chart(run):
    Path("cell.yaml").write_text("states: {a: {}}")
    Path("scenario.yaml").write_text("actors: [{chart: cell.yaml, swarm: true, count: 3}]")
    watcher = Watcher(Run(load_scenario("scenario.yaml")))
    Path("cell.yaml").write_text("states: {a: {}, b: {}}")
    watcher.look()
    with pytest.warns(UserWarning, match="the swarm 'cell' keeps the old chart"):
        watcher.look()


def test_no_bar_is_drawn_over_what_watching_says(run, monkeypatch):
    asked = []
    monkeypatch.setattr(session, "progress", lambda _, shown: nullcontext(asked.append(shown)))
    run("--live", "--until", "0")
    run("--live", "--until", "0", "--watch")
    assert asked == [True, False]


def test_watch_swaps_a_chart_in_a_live_run(run):
    rules = """
from pathlib import Path
def setup(world):
    def edit_once(world):
        if world.tick == 1:
            Path("door.yaml").write_text(Path("door.yaml").read_text().replace("knocks: 0", "knocks: 0, paint: red"))
        if hasattr(world["back"].data, "paint"):
            world.stop()
    world.after_tick(edit_once)
"""
    add(python=rules)
    result = json.loads(run("--live", "--watch", "--json", "--until", "30s", "--record", "run.db").stdout)
    assert result["actors"]["back"]["data"]["paint"] == "red"


SLOW = """
from fsm_actors import Chart
bell = Chart("bell", data={"rung": 0})
@bell.state("up").handle("knock")
async def ring(me):
    await me.sleep(1)
    me.data.rung += me.random.randint(1, 1000)
def setup(world):
    world.spawn(bell, "bell")
"""


@pytest.mark.parametrize("python", [None, SLOW], ids=["sync", "async"])
@pytest.mark.parametrize("cut", ["0", "1s", "2s", "2.5s"])
def test_a_resumed_run_ends_as_an_unbroken_one(run, cut, python):
    Path("door.yaml").write_text(DOOR.replace("2s: shut", "0.5s: gone") + "  gone: {final: true}\n")
    add(python=python)
    flags = ["--json", "--seed", "3", "--set", "back.knocks=5"]
    whole = run(*flags).stdout
    run(*flags, "--until", cut, "--record", "run.db")
    resumed = run("--json", "--resume", "run.db", "--trace", "--out", "rows.csv")
    assert resumed.stdout == whole == run(*flags, "--resume", "run.db").stdout
    assert float(rows()[0]["time"]) == float(cut.rstrip("s")) and " start " not in resumed.stderr


def test_a_recording_is_kept_from_harm(run):
    run("--record", "run.db")
    before = Path("run.db").read_bytes()
    assert "--force" in run("--record", "run.db", code=2).stderr
    assert "the seed 0" in run("--resume", "run.db", "--seed", "1", code=2).stderr
    assert "no --set" in run("--resume", "run.db", "--set", "back.knocks=1", code=2).stderr
    assert Path("run.db").read_bytes() == before
    run("--record", "run.db", "--force", "--seed", "1")
    assert "seed 1" in run("--resume", "run.db").stdout


@pytest.mark.slow
def test_shards_give_the_same_result(run, monkeypatch):
    pytest.importorskip("distributed")
    from fsm_actors.cluster.connection import connected

    with connected(None, 1) as client:
        sharded = run("--json", "--shards", "2", "--cluster", client.scheduler.address)
    assert sharded.stdout == run("--json").stdout and "on 2 shards" in sharded.stderr
