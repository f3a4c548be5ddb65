"""An edit between a recording and its resume either takes effect or is named."""

import json
import warnings
from pathlib import Path

import pytest

from fsm_actors import FsmWarning, World, load
from fsm_actors.store import record, resume
from fsm_actors.swarm import Swarm
from tests.commands import command

ANN, CROWD = "  - {chart: p.yaml, from: p.csv}\n", "  - {chart: p.yaml, name: crowd, count: 2, swarm: true}\n"
FILES = {
    "s.yaml": """
rate: 1
seed: 1
until: 20
params: {peak: 3}
resources: {lane: {capacity: 1}}
space: {grid: [5, 5], layers: {grass: 1.0}}
actors:
  - {chart: p.yaml, from: p.csv}
  - {chart: p.yaml, name: crowd, count: 2, swarm: true}
  - {chart: p.yaml, name: clerk, data: {bags: 4}, update: {every: 2}, on_error: {restart: {limit: 2}}}
events:
  - {at: 2, to: ann, set: {bags: $peak}}
  - {at: 15, to: lane, set: {capacity: $peak}}
""",
    "p.yaml": "data: {bags: 0, n: 0}\nstates: {waiting: {update: n += 1}}\n",
    "p.csv": "name,bags\nann,1\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def run(*options):
    """The result, and all that the command has warned of."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        done = command("run", "s.yaml", "--json", *options)
    return json.loads(done.stdout), " ".join([*done.stderr.split(), *(str(one.message) for one in caught)])


def replay():
    return json.loads(command("replay", "r.db", "--json").stdout)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("p.csv", "ann,1\n", "ann,1\nbob,2\n", "the actor 'bob' is new"),
        ("p.csv", "ann,1", "ann,2", "the actor 'ann' is changed"),
        ("s.yaml", "bags: 4", "bags: 5", "the actor 'clerk' is changed"),
        ("s.yaml", "count: 2", "count: 3", "the actor 'crowd' is changed"),
        ("s.yaml", "name: clerk", "name: guard", "the actor 'clerk' is removed"),
        ("s.yaml", ANN + CROWD, CROWD + ANN, "the actors are in another order"),
        ("s.yaml", "capacity: 1", "capacity: 2", "the resource 'lane' is changed"),
        ("s.yaml", "at: 2, to: ann", "at: 10, to: clerk", "the events at 10s differ"),
        ("s.yaml", "seed: 1", "seed: 2", "`seed` is changed"),
        ("s.yaml", "seed: 1", "seed: 1\nstart: 2030-01-31T09:00Z", "`start` is changed"),
    ],
)
def test_a_late_edit_is_named_in_each_resume_and_changes_nothing(name, old, new, words):
    whole, _ = run()
    run("--until", "10", "--record", "r.db")
    edit(name, old, new)
    assert words in run("--resume", "r.db", "--until", "12")[1]
    result, said = run("--resume", "r.db")
    assert words in said and result == whole == replay() and "ended" not in said


@pytest.mark.parametrize(("at", "capacity"), [(5, 1), (10, 1), (11, 3)])
def test_a_moved_event_happens_or_is_named(at, capacity):
    run("--until", "10", "--record", "r.db")
    edit("s.yaml", "at: 15", f"at: {at}")
    result, said = run("--resume", "r.db")
    assert result["resources"]["lane"]["capacity"] == capacity and result == replay()
    assert (f"the events at {at}s differ" in said) == ("too late" in said) == (capacity == 1)


def test_a_new_actor_does_not_spoil_the_references_that_setup_keeps():
    Path("r.py").write_text(
        "def setup(world, peak):\n    global clerk\n    clerk = world['clerk']\n"
        "def measure(world):\n    return {'n': clerk.data.n}\n"
    )
    edit("s.yaml", "seed: 1", "python: r.py")
    run("--until", "10", "--record", "r.db")
    edit("p.csv", "ann,1", "bob,2\nann,1")
    edit("p.yaml", "n += 1", "n += 100")
    result, _ = run("--resume", "r.db")
    assert result["measures"] == {"n": 505}
    assert result == json.loads(command("replay", "r.db", "--python", "r.py", "--json").stdout)


def test_an_edited_param_reaches_only_later_events():
    run("--until", "10", "--record", "r.db")
    edit("s.yaml", "peak: 3", "peak: 7")
    result, said = run("--resume", "r.db")
    assert (result["actors"]["ann"]["data"]["bags"], result["resources"]["lane"]["capacity"]) == (3, 7)
    assert "the params 'peak'" in said and result == replay()


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [("[5, 5]", "[6, 5]", "space"), ("1.0", "2.0", "space"), ("seed: 1", "activation: random", "activation")],
)
def test_another_kind_of_world_is_refused(old, new, key):
    run("--until", "10", "--record", "r.db")
    edit("s.yaml", old, new)
    assert f"another `{key}`" in command("run", "s.yaml", "--resume", "r.db", code=2).stderr


def test_a_swarm_keeps_its_chart_and_each_resume_says_so():
    run("--until", "10", "--record", "r.db")
    edit("p.yaml", "n += 1", "n += 100")
    for until in ("12", "14"):
        result, said = run("--resume", "r.db", "--until", until, "--out", "o.csv", "--fields", "crowd.n")
        assert said.count("the swarm 'crowd' keeps the old chart 'p'") == 1 and "too late" not in said
        assert float(Path("o.csv").read_text().split(",")[-1]) == int(until)
    assert result["actors"]["ann"]["data"]["n"] == 410 and result == replay()


def test_a_reload_and_a_resume_from_python_name_the_swarm():
    def set_up():
        world = World(headless=True)
        Swarm(load("p.yaml"), 2).attach(world, "crowd")
        return world

    with record(world := set_up(), "r.db"), warnings.catch_warnings(action="error", category=FsmWarning):
        world.reload(load("p.yaml"))
        world.step(2)
    edit("p.yaml", "n += 1", "n += 100")
    with pytest.warns(FsmWarning, match="the swarm 'crowd' keeps the old chart"):
        world.reload(load("p.yaml"))
    with pytest.warns(FsmWarning, match="the swarm 'crowd' keeps the old chart"), resume(set_up(), "r.db"):
        pass
