"""The parts of a sweep that need no cluster: its grid, its file, its summary and its picture."""

from codecs import BOM_UTF8
from xml.etree import ElementTree

import numpy as np
import pytest

from fsm_actors import Chart, Machine, UsageError, World
from fsm_actors.cluster import Sweep, packing, sweep
from fsm_actors.cluster.sweeps.functions import FunctionGrid
from fsm_actors.cluster.sweeps.grid import Grid, seeds_from, values_from
from fsm_actors.cluster.sweeps.run import run_one
from fsm_actors.cluster.sweeps.summary import estimate
from fsm_actors.cluster.sweeps.table import Table
from fsm_actors.scenario import load_scenario
from tests.cluster.support import program, sharded, write

SCENARIO = "seed: 5\nparams: {size: 1, rate: 0.5, label: x, route: [1], seed: 0}"


def grid(values=None, seeds=2, python=""):
    return Grid(program(python, SCENARIO), values or {}, seeds)


def test_commas_inside_values_do_not_split_them():
    options = ["a=1, 2", "b=[1,2],{x: [3,4], y: 5}", "c='x,y',it's,o'clock", "a=3"]
    assert values_from(options) == {
        "a": ["1", "2", "3"],
        "b": ["[1,2]", "{x: [3,4], y: 5}"],
        "c": ["'x,y'", "it's", "o'clock"],
    }


@pytest.mark.parametrize(("text", "seeds"), [("3", [5, 6, 7]), ("2-4", [2, 3, 4]), ("9, 1,9", [9, 1]), ("7,", [7])])
def test_seeds(text, seeds):
    assert grid(seeds=seeds_from(text)).seeds == seeds


def test_values_may_be_anything_that_lists_them():
    values = {"size": np.arange(2), "rate": ["0.10", 0.1], "label": "1.10", "route": [[1, 2]], "seed": range(1)}
    assert [case.values for case in grid(values, 1).cases()] == [
        {"size": size, "rate": 0.1, "label": "1.10", "route": [1, 2], "set.seed": 0} for size in (0, 1)
    ]


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.jsonl"])
def test_rows_come_back_from_a_file_cut_anywhere(tmp_path, name):
    path, plan = tmp_path / name, grid({"label": ["=a", "007"]}, 1)
    table = Table(plan, path, False)
    extras = [{"note": "two\nlines, é", "n": -1.5}, {"note": "@x", "list": [1, "a"], "flag": True, "count.new": 2}]
    for case, extra in zip(plan.cases(), extras, strict=True):
        table.add({**case.values, "seed": case.seed, "digest": "1-ab", **extra, "scenario": plan.fingerprint})
    rows = [table.filled(row, table.columns) for row in table.rows.values()]
    whole, counts = path.read_bytes(), set()
    for length in range(whole.index(b"\n") + 1, len(whole) + 1):
        path.write_bytes(whole[:length])
        found = list(Table(plan, path, False).rows.values())
        assert found == rows[: len(found)]
        counts.add(len(found))
    assert counts >= {1, 2}
    path.write_bytes(BOM_UTF8 + whole.removeprefix(BOM_UTF8))
    assert list(Table(plan, path, False).rows.values()) == rows


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_file_that_is_not_this_sweeps_is_left_alone(tmp_path, name):
    path = tmp_path / name
    Table(grid(), path, False).add({"seed": 5, "scenario": grid().fingerprint})
    assert len(Table(grid(seeds=9), path, False).rows) == 1
    for other in (grid(python="x = 1"), grid({"size": [1]})):
        with pytest.raises(UsageError, match=r"results of another sweep.*--force"):
            Table(other, path, False)
    path.write_text("my notes")
    with pytest.raises(UsageError, match="not as a sweep writes it"):
        Table(grid(), path, False)
    assert path.read_text() == "my notes"
    assert not Table(grid(), path, True).rows


@pytest.mark.parametrize(("runs", "t"), [(2, 12.706), (3, 4.303), (6, 2.571), (31, 2.042), (1001, 1.962)])
def test_intervals_follow_the_table_of_students_t(runs, t):
    numbers = [float(n % 7) for n in range(runs)]
    found = estimate(numbers)
    assert found.mean == pytest.approx(np.mean(numbers))
    assert found.margin == pytest.approx(t * np.std(numbers, ddof=1) / runs**0.5, rel=3e-4)


def test_a_summary_passes_over_what_is_no_number(tmp_path):
    outcomes = [("$a^$", 1, "red"), ("$a^$", 3, "red"), ("$a^$", None, "blue"), ("<b>", 5, None)]
    rows = [{"kind": kind, "n": n, "winner": winner, "error": None} for kind, n, winner in outcomes]
    done = Sweep([*rows, {"kind": "<b>", "n": None, "winner": None, "error": "x"}], ["kind"], ["n", "winner"], 0)
    first, second = done.summary()
    assert (first.estimates["n"].mean, first.estimates["n"].runs) == (2, 2)
    assert first.tallies == {"winner": {"red": 2, "blue": 1}}
    assert (second.runs, second.failed, second.estimates["n"]) == (2, 1, (5, None, 1))
    done.plot(tmp_path / "plot.svg")
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    assert "$a^$" in (tmp_path / "plot.svg").read_text()


def test_python_that_has_travelled_finds_the_files_beside_it(tmp_path):
    rules = """\
        from pathlib import Path

        def measure(world):
            return {"share": int(Path(__file__).with_name("size.txt").read_text()) / world.seed}
    """
    scenario = load_scenario(write(tmp_path, a_yaml="python: rules.py\nseed: 2", rules_py=rules, size_txt="7"))
    fine, failed = (run_one(packing.pack(scenario), (), seed) for seed in (2, 0))
    assert fine["measures"] == sharded(scenario, 2)["measures"] == {"share": 3.5}
    assert failed["error"].endswith("by zero (at rules.py:4)")


def test_a_row_counts_finished_actors_as_a_run_does(tmp_path):
    chart = "states: {up: {after: {1s: gone}}, gone: {final: true}}"
    scenario = load_scenario(write(tmp_path, a_yaml="actors: [{chart: b.yaml, count: 3}]", b_yaml=chart))
    row = run_one(packing.pack(scenario), (), 0)
    assert (row["count.up"], row["count.gone"]) == (0, 3)


@pytest.mark.parametrize("totals", [[1.0, 1 - 1e-16, 1.0], [1e17, 1e17], [0.0, 5e-324], [-1e149, 1e149], [0, 0]])
def test_a_histogram_takes_numbers_however_close(tmp_path, totals):
    Sweep([{"total": total, "error": None} for total in totals], [], ["total"], 0).plot(tmp_path / "plot.svg")
    assert f"{len(totals)} seeds" in (tmp_path / "plot.svg").read_text()


def test_a_restored_error_travels_with_its_attributes():
    class Refused(LookupError):
        def __init__(self, status):
            super().__init__(f"status {status}")
            self.status = status

    chart = Chart("caller", data={"last": None})
    error = Machine.restore(chart, Machine(chart, {"last": Refused(503)}).snapshot()).data.last
    for _ in range(2):
        error = packing.unpack_error(packing.pack_error(error, None))
        assert (type(error).__name__, str(error), error.status) == ("Refused", "status 503", 503)
        assert isinstance(error, LookupError)


RANGES = "params: {r0: 1.0, n: 1, wait: 5s}"


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("r0=1:3:0.5", [1, 1.5, 2, 2.5, 3]),
        ("r0=0.1:0.35:0.1,9", [0.1, 0.2, 0.3, 9]),
        ("n=3:1:-1", [3, 2, 1]),
        ("n=1:3", [1, 2, 3]),
        ("wait=1:30:15", ["1:30:15"]),
        ("timing=tick,exact", ["tick", "exact"]),
    ],
)
def test_a_range_includes_its_end_and_text_is_no_range(option, values):
    plan = Grid(program("def setup(world, r0, n, wait): pass", RANGES), values_from([option]), 1)
    assert [value for case in plan.cases() for value in case.values.values()] == values


@pytest.mark.parametrize("option", ["r0=1:3:0", "r0=3:1:1", "r0=1:0.5:3", "r0=0:1:1e-9", "rate=0,1", "timing=fast"])
def test_a_bad_range_or_setting_is_refused(option):
    with pytest.raises(UsageError, match=option[:4]):
        Grid(program("def setup(world, r0, n, wait): pass", RANGES), values_from([option]), 1)


def test_a_function_that_cannot_run_is_refused_before_any_worker_starts():
    world = World(headless=True)
    with pytest.raises(UsageError, match=r"function\(seed=\.\.\., size=\.\.\.\)"):
        sweep(lambda size: {}, {"size": [1]})
    with pytest.raises(UsageError, match="cannot be sent to a worker"):
        sweep(lambda seed: {"tick": world.tick})


def runs_of(*choices):
    """What a resumed sweep would know each run by."""
    grid = FunctionGrid(lambda seed, value: {}, {"value": choices}, 1)
    return [(grid.fingerprint, case.values["value"]) for case in grid.cases()]


@pytest.mark.parametrize(
    ("one", "other"),
    [("a" * 300, "a" * 299 + "b"), ([0] * 300, [0] * 299 + [1]), (10**300, 10**301), (lambda: 1, lambda: 2)],
    ids=["text", "list", "number", "function"],
)
def test_values_that_the_rows_cannot_show_are_told_apart(one, other):
    assert len(set(runs_of(one, other))) == 2
    assert runs_of(one) == runs_of(one) != runs_of(other)


def test_an_axis_of_whole_numbers_has_whole_ticks():
    rows = [{"doctors": count, "seed": 0, "wait": 1 / count, "error": None} for count in (2, 3, 4)]
    assert all(tick == int(tick) for tick in Sweep(rows, ["doctors"], ["wait"], 0).plot().axes[0].get_xticks())
