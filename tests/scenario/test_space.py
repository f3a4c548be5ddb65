"""A scenario's space, its tables, and the scattering of its actors."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jsonschema
import pytest
import yaml

import fsm_actors
from fsm_actors import ChartError, limits
from fsm_actors.scenario import Run, space
from fsm_actors.views.lint.scenarios import lint_scenario

SCHEMA = json.loads((Path(fsm_actors.__file__).parent / "schemas/scenario.json").read_text())
CHARTS = {
    "bird_yaml": "data: {x: 0.0, y: 0.0}\nstates: {a: {}}",
    "pawn_yaml": "data: {x: 0, y: 0}\nstates: {a: {}}",
    "host_yaml": "data: {node: 0}\nstates: {a: {}}",
    "town_yaml": "data: {node: ''}\nstates: {a: {}}",
    "open_yaml": "fields: {node: any}\nstates: {a: {}}",
}


@pytest.fixture
def load(scenario):
    def make(where, *entries, top="", **files):
        text = f"space: {where}\nactors: [{', '.join(entries or ['{chart: unit.yaml}'])}]\n{top}"
        loaded = scenario(text, **CHARTS | files)
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
        return loaded

    return make


def places(scenario, fields=("x", "y")):
    rows = []
    for ref in Run(scenario).world.actors:
        if swarm := getattr(ref.data, "swarm", None):
            rows += zip(*(getattr(swarm.data, field).tolist() for field in fields), strict=True)
        else:
            rows.append(tuple(getattr(ref.data, field) for field in fields))
    return rows


def test_the_schema_has_the_keys_of_the_reader():
    assert set(SCHEMA["properties"]["space"]["properties"]) == set(space.KEYS)


def test_params_size_the_space(load):
    where = "{grid: [$side, 3], wrap: $round, capacity: $room, layers: {grass: $grass, soil: clay}, shows: hp}"
    loaded = load(where, top="params: {side: 4.0, round: false, room: 1, grass: 1.0}")
    world = Run(loaded.vary(sets=["side=7", "round=yes", "room=2", "grass=3"])).world
    assert repr(world.space.shape) == "Grid(7, 3, wrap=True, capacity=2)" and world.space.shape.shows == ("hp",)
    assert (repr(world.space.layers["grass"][6, 2]), world.space.layers["soil"][0, 0]) == ("3.0", "clay")
    with pytest.raises(ChartError, match=r"scenario.yaml.*1.*width must be a whole number"):
        loaded.vary(sets=["side=2.5"])


@pytest.mark.parametrize(
    ("where", "entry", "message"),
    [
        ("{wrap: true}", "", "one of `plane`, `grid` and `network`"),
        ("{plane: [1, 1], grid: [1, 1]}", "", "one of `plane`"),
        ("{plain: [1, 1]}", "", "did you mean 'plane'"),
        ("{plane: 100}", "", "a width and a height"),
        ("{plane: [0, 1]}", "", "width must be a number above 0"),
        ("{plane: [null, 1], wrap: true}", "", "wraps needs a width"),
        ("{plane: [$side, 1]}", "", "there is no param 'side'"),
        ("{plane: [1, 1], capacity: 1}", "", "a plane takes no `capacity`"),
        ("{grid: [100000, 100000], layers: {a: 1}}", "", "at most 50,000,000 values"),
        ("{grid: [1, 1], layers: {a: hills.csv}}", "", r"write \{from: hills.csv\}"),
        ("{grid: [1, 1], layers: {a: {from: hills.csv}}}", "", "cannot read 'hills.csv'"),
        ("{grid: [1, 1], layers: {a: [[1]]}}", "", "one value for all cells"),
        ("{network: roads.xlsx}", "", "`network` takes the path of a table"),
        ("{network: [[1, 2, 3]]}", "", "an edge is a pair"),
        ("null", "chart: bird.yaml, scatter: true", "`scatter` needs a space"),
        ("{plane: [1, 1]}", "chart: bird.yaml, scatter: random", "takes true, `each`, or an area"),
        ("{plane: [1, 1]}", "chart: bird.yaml, scatter: each", "each node of a network"),
        ("{plane: [1, null]}", "chart: bird.yaml, scatter: true", r"no edges.*\{y: \[0, 100\]\}"),
        ("{plane: [1, 1]}", "chart: bird.yaml, scatter: true, data: {y: 1}", "chooses 'y'"),
        ("{plane: [1, 1]}", "chart: pawn.yaml, scatter: true", r"without the data \{x: 0.0, y: 0.0\}"),
        ("{grid: [5, 5]}", "chart: unit.yaml, scatter: true", r"without the data \{x: 0, y: 0\}"),
        ("{grid: [5, 5]}", "chart: pawn.yaml, scatter: {x: [0, 5]}", "two whole numbers from 0 to 4"),
        ("{grid: [2, 2], capacity: 2}", "chart: pawn.yaml, scatter: true, count: 9", "only 8 of these 9"),
        ("{network: [[a, b]]}", "chart: host.yaml, scatter: true", r"without the data \{node: 'b'\}"),
        ("{network: [[1, 2]]}", "chart: host.yaml, scatter: each, count: 2", "there is no `count`"),
        ("{network: [[1, 2]]}", "chart: host.yaml, scatter: {x: [0, 1]}", "a network has no x and y"),
    ],
)
def test_faults(load, where, entry, message):
    with pytest.raises(ChartError, match=message) as caught:
        load(where, f"{{{entry or 'chart: unit.yaml'}}}")
    assert [fault.where.line for fault in caught.value.faults] == [2 if entry else 1]


# Scattering


@pytest.mark.parametrize(
    ("where", "chart", "fields"),
    [
        ("{plane: [30, 5]}", "bird", "xy"),
        ("{grid: [30, 5]}", "pawn", "xy"),
        ("{grid: [30, 5], capacity: 1}", "pawn", "xy"),
        ("{network: [[1, 2], [2, 7]]}", "host", ["node"]),
    ],
)
def test_the_seed_gives_actors_and_swarms_the_same_places(load, where, chart, fields):
    def scattered(swarm):
        return load(
            where,
            *(f"{{chart: {chart}.yaml, name: {name}, count: 70, scatter: true, swarm: {swarm}}}" for name in "ab"),
        )

    found = places(scattered("no"), fields)
    assert found == places(scattered("yes"), fields) != places(scattered("no").vary(seed=1), fields)
    assert found[:70] != found[70:]
    assert {int(place[-1]) for place in found} == ({0, 1, 2, 3, 4} if fields == "xy" else {1, 2, 7})


def test_an_area_bounds_the_places(load):
    entry = "{chart: %s.yaml, count: 200, scatter: {x: [$low, 4], y: [1, 2]}}"
    cells = places(load("{grid: [9, 9]}", entry % "pawn", top="params: {low: 3}"))
    assert set(cells) == {(3, 1), (3, 2), (4, 1), (4, 2)}
    xs, ys = zip(*places(load("{plane: [null, null]}", entry % "bird", top="params: {low: -4}")), strict=True)
    assert -4 <= min(xs) < -3.5 and 3.5 < max(xs) <= 4 and 1 <= min(ys) < max(ys) <= 2


def test_scattering_fills_the_last_places_around_those_who_have_their_own(load):
    def grid(count):
        return load(
            "{grid: [5, 4], capacity: 2}",
            "{chart: pawn.yaml, name: first, data: {x: 1, y: 1}}",
            f"{{chart: pawn.yaml, count: {count}, scatter: true}}",
            "{chart: pawn.yaml, name: late, count: 2, data: {x: 4}}",
            "{chart: pawn.yaml, name: row, from: rows.csv, data: {y: 3}}",
            rows_csv="x,y\n2,\n2,2\n",
        )

    assert Counter(places(grid(35))) == {(x, y): 2 for x in range(5) for y in range(4)}
    with pytest.raises(ChartError, match="room for only 35 of these 36"):
        Run(grid(36))


def test_each_node_gets_one(load):
    network, files = "{network: roads.csv}", {"roads_csv": "source,target\n5,3\n3,9\n4,\n"}
    loaded = load(network, "{chart: host.yaml, name: pc, scatter: each}", **files)
    assert [name for name, _ in loaded.listed()] == ["pc-0", "pc-1", "pc-2", "pc-3"]
    swarm = load(network, "{chart: host.yaml, scatter: each, swarm: true}", **files)
    assert places(loaded, ["node"]) == places(swarm, ["node"]) == [(5,), (3,), (9,), (4,)]
    with pytest.raises(ChartError, match="2 rows for 4 nodes"):
        load(network, "{chart: host.yaml, scatter: each, from: names.csv}", names_csv="name\na\nb\n", **files)


# Tables


def links(load, table, chart="host"):
    loaded = load("{network: roads.csv}", f"{{chart: {chart}.yaml, scatter: each}}", roads_csv=table)
    return Run(loaded).world.space.shape.links


@pytest.mark.parametrize(
    "table",
    [
        "source,target\n1,2\n2,3\n",
        "\ufeffRoads, 2024\r\n\r\nFrom;To;Length\r\n1;2;0,5\r\n;;\r\n2.0;3;7\r\n",
        "TARGET\tSource\n2\t1\n# a note\n3\t2\n2\t1".encode("utf-16"),
        ",source,target\n0,1,2\n1,2,3\n",
    ],
)
@pytest.mark.parametrize("chart", ["host", "open"])
def test_links_as_people_save_them(load, table, chart):
    assert links(load, table, chart) == {1: (2,), 2: (1, 3), 3: (2,)}


def test_nodes_stay_text(load):
    assert list(links(load, "from,to\n007,1\n#2,1\n", "town")) == ["007", "1", "#2"]
    assert list(links(load, "from,to\nYork,1\n", "open")) == ["York", "1"]


@pytest.mark.parametrize(
    ("table", "line", "message"),
    [
        ("1,2\n2,3\n", 1, "no header with the columns 'source' and 'target'"),
        ("source,target\n", 1, "no rows"),
        ("source,target,Target\n1,2,3\n", 1, "given twice"),
        ("Source,Target\n1,2\n\n2,x\n", 4, "in the column 'Target': 'x' is no whole number"),
        ("source,target\n,2\n", 2, "in the column 'source': the cell is empty"),
        ("source,target\n1,#N/A\n", 2, "spreadsheet's error"),
        ("source,target\n1,2\n1,3\n1,4\n", 4, "at most 2 edges"),
    ],
)
def test_faults_of_links(load, monkeypatch, table, line, message):
    monkeypatch.setattr(limits, "EDGES", 2)
    with pytest.raises(ChartError, match=message) as caught:
        links(load, table)
    assert [fault.where for fault in caught.value.faults] == [("roads.csv", line)]


def layer(load, table, more=""):
    loaded = load(f"{{grid: [3, 2], layers: {{height: {{from: map.csv{more}}}}}}}", map_csv=table)
    return Run(loaded).world.space.layers["height"].table()


@pytest.mark.parametrize(
    "table",
    [
        "1,2,3\n4,5.5,6\n",
        "\ufeffHeights, in metres\r\n\r\n1;2;3;\r\n;;;\r\n4;5,5;6;\r\n",
        "Heights,,\n1,2,3\n4,5.5,6\n# the end",
        ",0,1,2\n0,1,2,3\n1,4,5.5,6\n",
        "Survey\nY;X;Soil;Height\n0;0;a;1\n0;1;a;2\n0;2;a;3\n\n1;0;a;4\n1;1;a;5,5\n1;2;a;6\n",
    ],
)
def test_layers_as_people_save_them(load, table):
    assert layer(load, table) == [[1, 4], [2, 5.5], [3, 6]]


def test_a_param_gives_the_default_of_a_layer(load):
    where = "{grid: [2, 1], layers: {a: {from: map.csv, default: $rest}}}"
    loaded = load(where, top="params: {rest: 1}", map_csv="x,y,a\n0,0,5\n")
    varied = [loaded.vary(sets=[f"rest={rest}"]) for rest in ("2", "2.0")]
    assert repr([Run(one).world.space.layers["a"].table() for one in varied]) == "[[[5], [2]], [[5.0], [2.0]]]"


def test_the_types_of_layers(load):
    assert layer(load, "#,#,#\n#,.,1\n") == [["#", "#"], ["#", "."], ["#", "1"]]
    assert layer(load, "x,y,wall\n1,1,TRUE\n", ", default: false") == [[False, False], [False, True], [False, False]]
    assert repr(layer(load, "x,y,z\n0,1,4\n1,1,\n", ", default: 0.0")) == "[[0.0, 4.0], [0.0, 0.0], [0.0, 0.0]]"


@pytest.mark.parametrize(
    ("table", "line", "message"),
    [
        ("", 1, "the table is empty"),
        ("1,2,3\n4,o,6\n", 2, "in column 2: 'o' is not a number"),
        ("1,,3\n4,5,6\n", 1, "in column 2: the cell is empty"),
        ("1,2\n4,5,6\n", 1, "this row has 2 cells, and most have 3"),
        ("1,2\n3,4\n5,6\n", 1, "2 wide and 3 high, and the grid 3 and 2"),
        ("x,y,height\n0,0,1\n", 1, r"the cell \(0, 1\) has no row"),
        ("x,y,height\n0,0,1\n3,0,1\n", 3, r"\(3, 0\) is outside the grid"),
        ("x,y,height\n0,0,1\n0,0,2\n", 3, "is on line 2 too"),
        ("x,y,height\n0,0.5,1\n", 2, "in the column 'y': '0.5' is no whole number"),
        ("x,y,hieght,soil\n", 1, "did you mean 'hieght'"),
    ],
)
def test_faults_of_layers(load, table, line, message):
    with pytest.raises(ChartError, match=message) as caught:
        layer(load, table)
    assert [fault.where for fault in caught.value.faults] == [("map.csv", line)]


# The tools


@pytest.mark.parametrize(
    ("where", "code", "finding"),
    [
        ("null", "update: n = len(nearby(1))", "needs-space: `nearby` needs a space"),
        ("null", "sense: 3\n    on: {seen: {}}", "needs-space: `sense` needs a space"),
        ("null", "update: look", "needs-space: `nearest` needs a space"),
        ("{plane: [5, 5]}", "update: move_to_free()", "needs-space: `move_to_free` needs a grid"),
        ("{network: [[1, 2]]}", "update: me.send_nearby(1, 'a')", "needs-space: `send_nearby` needs a position"),
        ("{grid: [5, 5], layers: {grass: 1}}", "update: cell.gras = 1", "no layer 'gras'; did you mean 'grass'"),
        ("{grid: [5, 5]}", "update: \"n = len(nearby(1, 'goats'))\"", "near-miss: it looks for the chart 'goats'"),
        ("{grid: [5, 5]}", "sense: {radius: 1, chart: gaot}\n    on: {seen: {}}", "did you mean 'goat'"),
        ("{grid: [5, 5], layers: {a: 1}}", "update: \"cell.a = len(nearby(1, chart='goat'))\"", None),
        ("null", "update: n = neighbour", None),
    ],
)
def test_check_knows_what_a_chart_needs(load, where, code, finding):
    chart = f"data: {{x: 0, y: 0, n: 0, neighbour: 0}}\nstates:\n  a:\n    {code}\n"
    rules, top = "def look(me):\n    me.nearest()\n", "python: rules.py" if "look" in code else ""
    found = lint_scenario(load(where, "{chart: goat.yaml}", top=top, goat_yaml=chart, rules_py=rules))
    assert [finding in f"{one.code}: {one.message}" for one in found] == ([True] if finding else [])


def command(*words):
    done = subprocess.run([sys.executable, "-m", "fsm_actors", *words], capture_output=True, text=True)
    return json.loads(done.stdout)["digest"] if done.returncode == 0 else done.stderr


@pytest.mark.parametrize(
    ("where", "data", "update", "table"),
    [
        (
            "grid: [3, 2], capacity: 1, layers: {a: {from: t.csv}}",
            "x: 0, y: 0",
            "cell.a += 1; move_to_free()",
            "1,2,3\n4,5,6",
        ),
        (
            "network: t.csv",
            "node: 0",
            "n += count(o for o in nearby(1)); node = random.randint(1, 3)",
            "from,to\n1,2\n2,3",
        ),
    ],
)
@pytest.mark.slow
def test_a_recording_holds_the_tables(load, monkeypatch, where, data, update, table):
    monkeypatch.setenv("PYTHONPATH", str(Path(fsm_actors.__file__).parents[1]))
    chart = f"data: {{{data}, n: 0}}\nstates:\n  a:\n    update: {update}"
    entry = "{chart: a.yaml, count: 4, scatter: true}"
    whole = Run(load(f"{{{where}}}", entry, top="until: 1s", a_yaml=chart, t_csv=table)).play()["digest"]
    assert command("run", "scenario.yaml", "--until", "0.5s", "--record", "a.db", "--json") != whole
    assert command("run", "scenario.yaml", "--resume", "a.db", "--json") == whole
    Path("t.csv").unlink()
    assert command("replay", "a.db", "--json") == whole


@pytest.mark.slow
def test_a_sweep_varies_the_size_and_shards_refuse_it(load):
    from fsm_actors.cluster import run_sharded, sweep

    rules = "def measure(world):\n    return {'far': max(one.data.x for one in world.actors)}\n"
    top = "until: 0.1s\nparams: {side: 1}\npython: rules.py"
    load("{grid: [$side, 1]}", "{chart: pawn.yaml, count: 60, scatter: true}", top=top, rules_py=rules)
    assert [row["far"] for row in sweep("scenario.yaml", {"side": [2, 5]}, workers=1).rows] == [1, 4]
    with pytest.raises(fsm_actors.UsageError, match=r"have the space Grid\(1, 1"):
        run_sharded("scenario.yaml", 2)
