import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app


@pytest.fixture
def draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("door.yaml").write_text(
        "states:\n  shut: {on: {push: {when: unlocked, to: open}}}\n  open: {after: {3s: shut}}\n"
    )
    Path("rules.py").write_text("raise SystemExit('it ran')\ndef unlocked(me): ...\n")
    return lambda *arguments: CliRunner().invoke(app, ["draw", "door.yaml", *arguments], catch_exceptions=False)


def test_mermaid_and_dot_need_no_extra_and_run_no_code(draw, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert draw().stdout.startswith("stateDiagram-v2\n")
    assert "unlocked" in draw("--format", "DOT").stdout
    result = draw("--out", "door.svg")
    assert (result.exit_code, "fsm-actors[draw]" in result.stderr, Path("door.svg").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.mmd", b"stateD"),
        ("a.md", b"```mermaid"),
        ("a.gv", b"digraph"),
        ("new/a.SVG", b"<svg"),
        ("a.png", b"\x89PNG"),
    ],
)
def test_the_ending_tells_the_format(draw, name, start):
    pytest.importorskip("pygraphviz")
    assert [draw("--out", name).exit_code for _ in range(2)] == [0, 0]
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--out", "door.jpg"], "tells no format"),
        (["--format", "mermiad"], "did you mean 'mermaid'"),
        (["--format", "dot", "--out", "door.yaml"], "the chart itself"),
        (["--out", "README.md"], "would be lost"),
        (["--out", "README.md/a.dot"], "README.md"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(draw, arguments, said):
    Path("README.md").write_text("# Mine")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    result = draw(*arguments)
    assert (result.exit_code, said in result.stderr) == (2, True)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
