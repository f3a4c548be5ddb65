"""A million walkers: a swarm with each back end, and two ways to write the same by hand in NumPy.

Each is timed after 30 ticks, when both directions are common. Shuffled, neighbours are in unrelated states, which
defeats the processor's branch prediction.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.common import Batch, check
from benchmarks.simulation import DT, WALKER
from fsm_actors import Chart
from fsm_actors.swarm import Swarm

WARM_UP = 30
TICKS = 10
CHECKED = 60
BLOCK = 65_536  # the tuned contender's rows at a time, which stay in the cache


def _starts(size: int, shuffled: bool) -> Any:
    x = np.arange(size) % 60 / 60
    return np.random.default_rng(1).permutation(x) if shuffled else x


def _timed(tick: Callable[[], object], x: Any, turns: Any, polls_first: bool) -> Batch:
    """Checks the last walkers against plain Python, which runs beside the columns `x` and `turns`."""
    walkers = [(start, True, 0) for start in x[-CHECKED:].tolist()]

    def walk(x: float, right: bool, turns: int) -> tuple[float, bool, int]:
        moved = x + DT if right else x - DT
        seen = x if polls_first else moved
        if seen > 1 if right else seen < 0:
            return seen, not right, turns + 1
        return moved, right, turns

    def batch(ticks: int = TICKS) -> int:
        for _ in range(ticks):
            tick()
            walkers[:] = [walk(*walker) for walker in walkers]
        check((x[-CHECKED:].tolist(), turns[-CHECKED:].tolist()), ([w[0] for w in walkers], [w[2] for w in walkers]))
        return len(x) * ticks

    batch(WARM_UP)
    return batch


def _ours(x: Any, compiled: bool = False) -> Batch:
    swarm = Swarm(Chart.from_dict(WALKER), len(x), data={"x": x}, compiled=compiled)
    return _timed(lambda: swarm.tick(DT), swarm.data.x, swarm.data.turns, polls_first=True)


def _plain(x: Any) -> Batch:
    speed, right, turns = np.ones(len(x)), np.ones(len(x), bool), np.zeros(len(x), np.int64)

    def tick() -> None:
        np.add(x, np.where(right, speed, -speed) * DT, out=x)
        turning = np.where(right, x > 1, x < 0)
        np.logical_xor(right, turning, out=right)
        np.add(turns, turning, out=turns)

    return _timed(tick, x, turns, polls_first=False)


def _tuned(x: Any) -> Batch:
    step, turns = np.full(len(x), DT), np.zeros(len(x), np.int64)
    blocks = [(x[at : at + BLOCK], step[at : at + BLOCK], turns[at : at + BLOCK]) for at in range(0, len(x), BLOCK)]

    def tick() -> None:
        for x, step, turns in blocks:
            x += step
            outside = ((x > 1) | (x < 0)).nonzero()[0]
            turning = outside[(x[outside] > 1) == (step[outside] > 0)]
            step[turning] *= -1
            turns[turning] += 1

    return _timed(tick, x, turns, polls_first=False)


def ours(size: int) -> Batch:
    return _ours(_starts(size, shuffled=False))


def ours_shuffled(size: int) -> Batch:
    return _ours(_starts(size, shuffled=True))


def compiled(size: int) -> Batch:
    return _ours(_starts(size, shuffled=False), compiled=True)


def compiled_shuffled(size: int) -> Batch:
    return _ours(_starts(size, shuffled=True), compiled=True)


def plain_numpy(size: int) -> Batch:
    return _plain(_starts(size, shuffled=False))


def plain_numpy_shuffled(size: int) -> Batch:
    return _plain(_starts(size, shuffled=True))


def tuned_numpy(size: int) -> Batch:
    return _tuned(_starts(size, shuffled=False))


def tuned_numpy_shuffled(size: int) -> Batch:
    return _tuned(_starts(size, shuffled=True))
