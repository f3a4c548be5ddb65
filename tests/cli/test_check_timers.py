"""Advice on timers is shown, and fails no check."""

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app

LAMP = "data: {n: 0}\nstates:\n  lit:\n    after: {110ms: lit}\n    every: {random(): {do: n += 1}}\n"


def check(folder, **files):
    """Checks the first of the files."""
    paths = [folder / ".".join(name.rsplit("_", 1)) for name in files]
    for path, text in zip(paths, files.values(), strict=True):
        path.write_text(text)
    return CliRunner().invoke(app, ["check", "--strict", str(paths[0])], catch_exceptions=False)


@pytest.mark.parametrize("top", ["", "timing: exact", "timing: tick", "rate: 100"])
def test_a_short_delay_is_noted_only_where_no_timing_is_chosen(tmp_path, top):
    result = check(tmp_path, run_yaml=f"{top}\nactors: [{{chart: lamp.yaml}}]", lamp_yaml=LAMP)
    assert (result.exit_code, "[random-period]" in result.stdout) == (0, True)
    assert ("[short-delay]" in result.stdout) == (not top)


def test_an_unknown_timing_is_a_fault(tmp_path):
    result = check(tmp_path, run_yaml="timing: [fast]\nactors: [{chart: lamp.yaml}]", lamp_yaml=LAMP)
    assert result.exit_code == 1 and "`timing` takes `exact` or `tick`, not a list" in result.stdout


@pytest.mark.parametrize(("use", "rules"), [("ln(2, 8)", "def ln(base, x): return 3"), ("ln + 1", "ln = 4")])
def test_a_binding_called_ln_is_found_beside_its_chart(tmp_path, use, rules):
    result = check(tmp_path, c_yaml=f"data: {{x: 0}}\nstates:\n  a:\n    update: x = {use}\n", rules_py=rules)
    assert result.exit_code == 0, result.stdout
