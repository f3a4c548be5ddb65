"""Random worlds come to the same state however they are run. For more: `pytest tests/worlds -m slow --seeds 99`."""

import json
import logging
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import anyio
import pytest

from tests.worlds import ways
from tests.worlds.features import FEATURES
from tests.worlds.plan import Plan

pytestmark = pytest.mark.slow

SEEDS = 20
ENOUGH_FOR_AVERAGES = 20  # a run with fewer seeds checks no floors

# The least number of comparisons of each kind, on average for each world. Each is about half of what is usual.
FLOORS = {
    ways.plain: {"plain": 6},
    ways.on_trio: {"on trio": 8},
    ways.restored_in_mid_tick: {"restored in mid-tick": 0.3},
    ways.restored: {"restored": 1.5, "restored with tasks": 1.5, "after a restore": 8},
    ways.rewound: {"rewound": 1, "after a rewind": 4},
    ways.recorded: {"recorded": 6, "replay": 1, "replay by seeking": 3, "a resume": 1, "after a resume": 2.5},
    ways.interrupted: {"interrupted": 1, "replay of interrupts": 0.15},
    ways.live: {"live replay": 1},
}
EVIDENCE_FLOOR = 0.05  # the least share of worlds that must show each piece of a feature's evidence


@pytest.fixture(scope="module")
def trials(seeds, tmp_path_factory):
    logging.disable()  # actors fail on purpose, and a traceback for each would take most of the time
    try:
        trials = [ways.Trial(Plan(seed, FEATURES), tmp_path_factory.mktemp("world")) for seed in seeds]
        for trial in trials:
            ways.run(ways.reference, trial)
        yield trials
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("way", ways.WAYS, ids=lambda way: way.__name__)
def test_each_way_agrees_with_the_reference(trials, way):
    for trial in trials:
        ways.run(way, trial)
    if len(trials) < ENOUGH_FOR_AVERAGES:
        return
    compared = sum((trial.compared for trial in trials), Counter())
    assert {kind: compared[kind] for kind, floor in FLOORS[way].items() if compared[kind] < floor * len(trials)} == {}
    if way is ways.restored:  # which gives the evidence of what snapshots held
        shown = Counter(evidence for trial in trials for evidence in trial.evidence)
        rare = [name for one in FEATURES for name in one.evidence if shown[name] < EVIDENCE_FLOOR * len(trials)]
        assert rare == []


def test_worlds_differ_from_each_other_and_keep_changing(trials):
    digests = [found["digest"] for trial in trials for found in trial.expected.values()]
    assert len(set(digests)) >= 0.9 * len(digests)
    mail = sorted(trial.expected[max(trial.expected)]["counts"]["mail"] for trial in trials)
    assert mail[len(mail) // 2] >= 20 or len(trials) < ENOUGH_FOR_AVERAGES


def test_a_run_is_resumed_after_its_process_died_under_another_hash_seed(trials):
    chosen = trials[:: max(4, len(trials) // 40)]
    jobs = [(trial.plan.seed, *trial.some_ticks("death", 1), str(trial.folder / "dead.db")) for trial in chosen]
    done = subprocess.run(
        [sys.executable, "-m", "tests.worlds.killed"],
        input="\n".join(map(json.dumps, jobs)),
        text=True,
        capture_output=True,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "4711"},
    )
    assert done.returncode == 9, done.stderr
    for trial, (_, tick, path) in zip(chosen, jobs, strict=True):
        with ways.only_expected_warnings():
            anyio.run(ways.resume_to_the_end, trial, "a death", path, tick)
