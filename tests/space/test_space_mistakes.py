"""Mistakes with a space that must not pass in silence, and the messages for them."""

import warnings

import pytest

from fsm_actors import Chart, ChartError, Grid, Plane, World
from fsm_actors.cli.running import summary
from fsm_actors.errors import DataError, FsmWarning
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.views.lint.scenarios import lint_scenario


@pytest.fixture
def ants(tmp_path):
    def make(code="update: e = 0", entry="count: 1", space="{grid: [5, 5], capacity: 1}", data="x: 0, y: 0, e: 0"):
        (tmp_path / "ant.yaml").write_text(f"chart: ant\ndata: {{{data}}}\nstates:\n  alive:\n    {code}\n")
        (tmp_path / "s.yaml").write_text(f"space: {space}\nactors: [{{chart: ant.yaml, {entry}}}]\n")
        return load_scenario(tmp_path / "s.yaml")

    return make


def walker(code="x += 0"):
    chart = Chart("ant", data={"x": 0, "y": 0, "e": 0})
    chart.state("alive").on_update(code)
    return chart


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("update: e = len(nearby(5, state='alve'))", "did you mean 'alive'"),
        ("update: e = bool(nearest(5, 'ant', 'alve'))", "the chart 'ant' lacks"),
        ("sense: {radius: 1, state: alve}\n    on: {seen: {}}", "the state 'alve'"),
        ("update: e = len(nearby(5, 'ant', '/alive'))", None),
        ("update: send_nearby(5, 'hi', chart='wolf')", "mails everyone"),
        ("update: send_nearby(5, 'hi', level=1)", None),
        ("update: clone(e=1)", "never made"),
        ("update: clone(x=x + 1)", None),
        ("update: x += 1; clone()", None),
    ],
)
def test_check_finds_silent_mistakes(ants, code, finding):
    found = [one.message for one in lint_scenario(ants(code)) if one.code in ("near-miss", "needs-space")]
    assert [finding in message for message in found] == ([True] if finding else [])


@pytest.mark.parametrize("swarm", ["false", "true"])
def test_a_scenario_warns_once_of_starts_outside(ants, swarm):
    pytest.importorskip("numpy")
    with pytest.warns(FsmWarning, match=r"starts at \(9, -3\).*held at \(4, 0\)") as caught:
        Run(ants(entry=f"count: 2, swarm: {swarm}, data: {{x: 9, y: -3}}", space="{grid: [5, 5]}"))
    assert len(caught) == 1


def test_a_swarm_that_is_attached_by_hand_warns_too():
    pytest.importorskip("numpy")
    from fsm_actors.swarm import Swarm

    swarm = Swarm(walker("x += 1"), 3, {"x": [1, 2, 3], "y": [4, 5, 0]})
    with pytest.warns(FsmWarning, match=r"starts at \(2, 5\).*held at \(2, 4\)"):
        swarm.attach(World(headless=True, space=Grid(5, 5)), "herd")


@pytest.mark.parametrize(("space", "x"), [(Grid(5, 5), 4), (Grid(5, 5, wrap=True), 9), (Plane(), -9)])
def test_moves_clones_and_wrapped_starts_give_no_warning(space, x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        world = World(headless=True, space=space)
        world.spawn(walker("x += 9; clone(y=-3)"), data={"x": x})
        world.step(2)


@pytest.mark.parametrize("table", [[[1, 2, 3], [4, 5, 6]], [[True], [False]], [["a", "bc"]], [[0.5], [1.5]]])
def test_a_layer_as_an_array(table):
    np = pytest.importorskip("numpy")
    layer = World(headless=True, space=Grid(len(table), len(table[0]), layers={"a": table})).space.layers["a"]
    array = np.asarray(layer)
    assert array.tolist() == table and array.dtype == np.array(table).dtype
    array[0, 0] = array[-1, -1]
    assert layer.table() == table
    with pytest.raises(DataError, match="no slices"):
        layer[:, 0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("e = cell(x + 1, y).sugar", "only its own cell"),
        ("e = nearest(0).e", "a search finds no one"),
        ("e = nearest().ref.x", r"neighbour\(event.other\).x"),
    ],
)
def test_messages_say_what_to_write(code, message):
    world = World(headless=True, space=Grid(5, 5))
    with pytest.raises(Exception, match=message):
        chart = walker(code)
        world.spawn(chart), world.spawn(chart, data={"x": 2})
        world.step()


def test_named_nodes_point_to_the_chart(ants, tmp_path):
    (tmp_path / "links.csv").write_text("source,target\nAnn,Bob\n")
    with pytest.raises(ChartError, match="node: ''"):
        ants(space="{network: links.csv}", data="node: 0, e: 0")


def test_the_summary_adds_up_those_that_finished(capsys):
    summary.show(summary.Summary("", {}, {"dead": 32}, {}, {}, {"dead": 54}))
    assert "dead  22 more, 54 in all" in capsys.readouterr().out
