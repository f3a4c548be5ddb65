"""The notebook runs from top to bottom, and its final sizes agree with the theory's."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "examples" / "outbreak"


def test_the_notebook_agrees_with_the_theory(monkeypatch):
    monkeypatch.chdir(FOLDER)
    monkeypatch.setattr("fsm_actors.cluster.sweeps.run.cores", lambda: 1)
    names = {"__name__": "__main__"}
    for cell in json.loads(Path("outbreak.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    sizes = names["sizes"]
    assert not names["done"].failed and sizes.theory[0.5] < 0.05 and sizes.theory[4] > 0.95
    # The mean of ten towns of a thousand has a standard error of at most 0.015.
    assert list(sizes.simulated) == pytest.approx(list(sizes.theory), abs=0.04)
    assert names["figure"]._repr_png_().startswith(b"\x89PNG")
