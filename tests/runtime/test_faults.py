"""The seeded fault simulation. Run more of it with `pytest tests/runtime/test_faults.py --seeds 10000`."""

from collections import Counter
from functools import partial

import anyio
import pytest
import trio
from trio.testing import MockClock

from tests.runtime.conftest import LOOPS
from tests.runtime.faults import simulate

WAYS = [*LOOPS, "live"]
SEEDS = 50


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level("CRITICAL", "fsm_actors")


def run(seed, way, **options):
    main = partial(simulate, seed, headless=way != "live", **options)
    try:
        if way == "live":  # not by `anyio.run`, whose version 4.11 ignores the clock
            return trio.run(main, clock=MockClock(autojump_threshold=0))
        backend, settings = LOOPS[way]
        return anyio.run(main, backend=backend, backend_options=settings)
    except BaseException as error:
        error.add_note(f"run it again with --first-seed {seed} --seeds 1")
        raise


@pytest.mark.parametrize("way", WAYS)
def test_nothing_is_lost_and_nothing_hangs(seeds, way):
    totals = Counter()
    for seed in seeds:
        if WAYS[seed % len(WAYS)] == way:
            totals.update(run(seed, way)[1]._asdict())
    if len(seeds) >= 200:  # the simulation does reach what it is meant to
        assert all(totals[name] > 20 for name in ("mail", "unhandled", "dropped", "dead_letters", "restarts"))


def test_the_same_seed_gives_the_same_run(seeds):
    for seed in seeds[::16]:
        first = run(seed, "asyncio")[0]
        assert run(seed, "uvloop" if "uvloop" in LOOPS else "asyncio")[0] == first, seed
        assert run(seed + 1, "asyncio")[0] != first


def test_the_event_loop_makes_no_difference_to_what_actors_do(seeds):
    for seed in seeds[::16]:
        assert run(seed, "trio", clients=0)[0] == run(seed, "asyncio", clients=0)[0], seed
