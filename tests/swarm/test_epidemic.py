import runpy
from pathlib import Path

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/epidemic/epidemic.py"))


def test_the_epidemic_spreads_and_everyone_is_counted():
    counts = EXAMPLE["simulate"](5_000, 100)
    for day in counts:
        assert day.total() == 2 * 5_000
        assert (day["life/away"], day["life/gone"]) == (day["health/hospital"], day["health/dead"])
    assert counts[-1]["health/recovered"] > 200 and max(day["life/at_home"] for day in counts) > 0


def test_it_writes_a_plot(tmp_path, capsys):
    EXAMPLE["main"](["--people", "500", "--days", "10", "--out", str(tmp_path / "plot.png")])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "peak" in capsys.readouterr().out
