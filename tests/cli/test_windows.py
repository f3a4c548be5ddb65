"""What differs on Windows, simulated: shells expand nothing, and Excel locks a CSV and guesses its encoding."""

import builtins
import csv
import os
import sys
import warnings
from codecs import BOM_UTF8
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from fsm_actors import FsmWarning, UsageError, cli
from fsm_actors.cli.windows import expand_paths
from fsm_actors.cluster.sweeps.grid import Grid
from fsm_actors.cluster.sweeps.table import Table
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.tables.writing import write_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("red.yaml").write_text("states: {idle: }")
    Path("s.yaml").write_text("until: 1s\nactors: [{chart: red.yaml}]")


@pytest.fixture
def locked(monkeypatch):
    """The names of the files that Excel has open. Those can be read, but neither written nor replaced."""
    names, really_open, really_replace = set(), open, os.replace

    def check(path):
        if os.path.basename(str(path)) in names:
            raise PermissionError(13, "Permission denied", str(path))

    def opening(path, mode="r", *more, **options):
        if set(mode) & set("wa+"):
            check(path)
        return really_open(path, mode, *more, **options)

    monkeypatch.setattr(builtins, "open", opening)
    monkeypatch.setattr(os, "replace", lambda draft, path: check(path) or really_replace(draft, path))
    return names


def column(path, name):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("replay s.y* --actor red*", "replay s.yaml --actor red*"),
        ("run s.yaml --fields *.yaml --set label=$PLACE", "run s.yaml --fields *.yaml --set label=$PLACE"),
        ("run --json s.y* --out $PLACE/rows.csv", "run --json s.yaml --out there/rows.csv"),
        ("check *.yaml none*", "check red.yaml s.yaml none*"),
        ("run s.yaml --out", "run s.yaml --out"),
        ("--version", "--version"),
    ],
)
def test_paths_are_expanded_and_patterns_of_names_are_not(monkeypatch, typed, meant):
    monkeypatch.setenv("PLACE", "there")
    assert expand_paths(typed.split(), typer.main.get_command(cli.app)) == meant.split()


def test_the_command_expands_paths_and_shows_our_warnings_plainly(monkeypatch, capsys):
    monkeypatch.setattr(cli, "_ON_WINDOWS", True)
    monkeypatch.setattr(sys, "argv", ["fsm-actors", "draw", "red.y*"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    with pytest.raises(SystemExit) as ended:
        cli.main()
    assert not ended.value.code and "idle" in capsys.readouterr().out
    assert warnings.formatwarning("look\x1b", FsmWarning, "x.py", 1) == "warning: look\\x1b\n"
    assert warnings.formatwarning("look", UserWarning, "x.py", 1) == "x.py:1: UserWarning: look\n"


def test_a_locked_table_is_refused_before_the_run(locked, monkeypatch):
    Path("rows.csv").write_text("old")
    locked.add("rows.csv")
    monkeypatch.setattr(Run, "play", None)
    done = CliRunner().invoke(cli.app, ["run", "s.yaml", "--out", "rows.csv"])
    assert done.exit_code == 2 and "another program has it open" in done.stderr
    with pytest.raises(UsageError, match="another program has it open"):
        Table(Grid(load_scenario("s.yaml"), {}, 1), Path("rows.csv"), True)


def test_the_rows_of_a_run_outlast_a_lock_that_comes_later(locked, monkeypatch):
    for name in ("rows.csv", "rows-1.csv"):
        Path(name).write_text("old")
    play = Run.play
    monkeypatch.setattr(Run, "play", lambda *arguments: locked.add("rows.csv") or play(*arguments))
    with pytest.warns(FsmWarning, match="the results go to rows-2.csv"):
        done = CliRunner().invoke(cli.app, ["run", "s.yaml", "--out", "rows.csv", "--every", "1s"])
    assert done.exit_code == 0 and column("rows-2.csv", "idle") == ["1", "1"]
    assert Path("rows.csv").read_text() == Path("rows-1.csv").read_text() == "old"


def test_the_rows_of_a_sweep_move_aside_while_their_file_is_locked(locked):
    table = Table(Grid(load_scenario("s.yaml"), {}, 4), Path("rows.csv"), False)
    table.add({"seed": 0})
    locked.add("rows.csv")
    with pytest.warns(FsmWarning, match="the results go to rows-1.csv") as heard:
        table.add({"seed": 1})
        table.add({"seed": 2, "new": 1})
        table.add({"seed": 3})
        table.write()
    assert (len(heard), table.file) == (1, Path("rows-1.csv"))
    assert (column("rows.csv", "seed"), column("rows-1.csv", "seed")) == (["0"], list("0123"))
    locked.clear()
    with pytest.warns(FsmWarning, match="rows.csv can be written again"):
        table.write()
    assert (column("rows.csv", "seed"), table.file) == (list("0123"), Path("rows.csv"))


@pytest.mark.parametrize(
    ("name", "text", "marked"),
    [("a.csv", "Köln", True), ("a.tsv", "Köln", True), ("a.csv", "Bonn", False), ("a.jsonl", "Köln", False)],
)
def test_only_a_csv_beyond_ascii_has_a_byte_order_mark(name, text, marked):
    assert write_table(Path(name), ["town"], [{"town": text}]).read_bytes().startswith(BOM_UTF8) == marked


def test_a_sweep_adds_the_mark_with_the_first_row_that_needs_it():
    table, marks = Table(Grid(load_scenario("s.yaml"), {}, 3), Path("rows.csv"), False), []
    for seed, town in enumerate(["Bonn", "Köln", "Łódź"]):
        table.add({"seed": seed, "town": town})
        marks.append(Path("rows.csv").read_bytes().count(BOM_UTF8))
    assert (marks, column("rows.csv", "town")) == ([0, 1, 1], ["Bonn", "Köln", "Łódź"])
