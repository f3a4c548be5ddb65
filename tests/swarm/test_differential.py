"""Entity i of a swarm ends exactly as its own Machine does."""

from collections import Counter

import pytest

from fsm_actors.swarm import rows
from tests.effort import scaled
from tests.swarm.charts import compare


@pytest.mark.parametrize("block", [4, rows.BLOCK])
def test_random_charts_run_as_their_machines_do(block, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK", block)
    met = Counter()
    for seed in range(scaled(5)):
        met += compare(seed + (40 if block == 4 else 60))
    assert met["apart"] > scaled(25), "the entities must go different ways"
    if scaled(5) >= 20:  # enough charts to meet the rare cases
        assert all(met[what] for what in ("frames", "finished", "StackOverflow", "ZeroDivisionError", "DataError")), met


@pytest.mark.slow
def test_they_do_with_exact_timing_and_from_given_states(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK", 4)
    met = sum((compare(seed, size=6, timing="exact", scattered=seed % 2) for seed in range(40, 48)), Counter())
    assert met["apart"] > 40 and met["frames"] and met["finished"], met
