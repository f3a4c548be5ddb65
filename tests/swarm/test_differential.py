"""Entity i of a swarm ends exactly as its own Machine does."""

from collections import Counter

import pytest

from fsm_actors.swarm import rows
from tests.swarm.charts import compare


@pytest.mark.parametrize("block", [4, rows.BLOCK])
def test_random_charts_run_as_their_machines_do(block, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK", block)
    met = Counter()
    for seed in range(20):
        met += compare(seed + (40 if block == 4 else 60))
    assert met["apart"] > 100, "the entities must go different ways"
    assert all(met[what] for what in ("frames", "finished", "StackOverflow", "ZeroDivisionError", "DataError")), met
