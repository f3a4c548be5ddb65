"""A mistake in a scenario, or in its use, gets advice that works."""

from pathlib import Path

import pytest

from fsm_actors import Chart, ChartError, FsmWarning, SnapshotError, UsageError, World
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.views.lint.scenarios import lint_scenario

HALL = "until: 2\nresources: {lane: {capacity: 1}}\nactors: [{chart: p.yaml, from: p.csv}]\n"


@pytest.fixture
def hall(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text=HALL, events=""):
        chart = "data: {x: 0, y: 0, patience: 1}\nstates: {waiting: {}}"
        for name, content in {
            "s.yaml": text,
            "p.yaml": chart,
            "p.csv": "name\nann",
            "e.csv": events,
            "r.py": "",
        }.items():
            Path(name).write_text(content)
        return load_scenario("s.yaml")

    return read


def test_a_path_is_not_a_scenario():
    with pytest.raises(UsageError, match=r"Run\(load_scenario\(path\)\)"):
        Run("hall.yaml")


def test_the_advised_pattern_reaches_actors_that_a_table_names(hall):
    with pytest.raises(UsageError, match=r"write '\*\.patience=\.\.\.'"):
        hall().vary(sets=["patience=10"])
    assert Run(hall().vary(sets="*.patience=10")).world["ann"].data.patience == 10


def test_a_resource_is_not_taken_for_an_actor(hall):
    with pytest.raises(UsageError, match=r"'lane' is a resource.*`params`"):
        hall().vary(sets=["lane.capacity=2"])
    with pytest.raises(ChartError, match=r"at,to,set.*60,lane,capacity=2"):
        hall(HALL + "events: e.csv", "at,to,capacity\n1,lane,2")
    with pytest.warns(FsmWarning, match="it is a resource, which takes only `set"):
        Run(hall(HALL + "python: r.py\nevents: e.csv", "at,to,send,capacity\n1,lane,set,2")).play()
    result = Run(hall(HALL + "events: e.csv", "at,to,set\n1,lane,capacity=2")).play()
    assert result["resources"]["lane"]["capacity"] == 2


def test_a_rewind_after_play_says_what_closed_the_world(hall):
    run = Run(hall())
    mark = run.world.checkpoint()
    run.play()
    with pytest.raises(UsageError, match=r"Run\.play"):
        run.world.rewind(mark)


@pytest.mark.parametrize(
    ("timing", "swarm", "found"),
    [("exact", "true", ["error"]), ("exact", "$fast", ["warning"]), ("exact", "false", []), ("tick", "true", [])],
)
def test_check_finds_an_exact_swarm_in_a_space(hall, timing, swarm, found):
    top = f"timing: {timing}\npython: r.py\nparams: {{fast: false}}\nspace: {{grid: [5, 5]}}\n"
    findings = lint_scenario(hall(f"{top}actors: [{{chart: p.yaml, swarm: {swarm}}}]"))
    assert [one.severity for one in findings if "cannot be in a space" in one.message] == found


def test_a_checkpoint_names_the_value_and_not_its_inner_parts():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1]})
    for value in (frame, {"tables": [frame]}):
        world = World(headless=True)
        world.spawn(Chart("clerk", data={"held": None})).data.held = value
        with pytest.raises(SnapshotError, match="holds a DataFrame"):
            world.checkpoint()
