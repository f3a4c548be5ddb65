"""The skirmish with and without a recording. `size` is the soldiers in each team."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.common import Batch, check
from fsm_actors.scenario import Run, Scenario, load_scenario
from fsm_actors.store import Replay
from fsm_actors.store.scenarios import Recording

SKIRMISH = Path(__file__).parent.parent / "examples" / "skirmish" / "scenario.yaml"


def _skirmish(size: int) -> Scenario:
    return load_scenario(SKIRMISH).vary(sets=[f"size={size}"])


def _fight(run: Run, around: Recording | None) -> int:
    check(run.play(run.measures, around)["winner"] in ("red", "blue"), True)
    return run.world.tick


def plain(size: int) -> Batch:
    scenario = _skirmish(size)
    return lambda: _fight(Run(scenario), None)


def recorded(size: int) -> Batch:
    scenario = _skirmish(size)

    def batch() -> int:
        with tempfile.TemporaryDirectory() as folder:
            path, run = Path(folder, "skirmish.db"), Run(scenario)
            ticks = _fight(run, Recording(run, path))
            with Replay(path) as replay:
                check(replay.last, ticks)
        return ticks

    return batch
