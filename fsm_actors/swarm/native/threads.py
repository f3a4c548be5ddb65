"""Sharing the entities of one call among the processor's cores.

A kernel reads nothing that it writes for another entity, and sums nothing over entities but the declined. So the way
in which they are shared changes no result. These are Python's own threads: Numba's pools do not survive a fork, or two
threads that call at once.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Final

from fsm_actors.errors import UsageError

WORTH_A_THREAD: Final = 3e-4
"""The seconds of work from which another thread saves more than it costs to wake it."""

_PIECES: Final = 4  # for each thread, so that one that starts late or meets a dense crowd holds no other up


def count() -> int:
    """The threads that one call may use. Clusters set `OMP_NUM_THREADS` for workers that share a computer."""
    if given := os.environ.get("FSM_ACTORS_THREADS"):
        if not (given.isdecimal() and len(given) < 5 and int(given)):
            raise UsageError(
                f"FSM_ACTORS_THREADS is {given!r:.40}; set it to a whole number from 1 to 9999, or unset it"
            )
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    usual = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(usual) or cores, cores) if usual.isdecimal() and len(usual) < 5 else cores


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "fsm-actors-kernel")


def spread(work: Callable[[int, int], int], size: int, seconds: float) -> int:
    """The sum of `work(start, stop)` over pieces of `range(size)`, which together take about `seconds`."""
    most = count()
    if (threads := min(most, int(seconds / WORTH_A_THREAD), size)) < 2:
        return work(0, size)
    step = -(-size // (threads * _PIECES))
    starts = iter(range(0, size, step))

    def serve() -> int:
        return sum(work(start, min(start + step, size)) for start in starts)

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start, as while Python shuts down
            for _ in range(threads - 1):
                helpers.append(_pool(most - 1).submit(serve))
        total = serve()
    finally:
        wait(started := [helper for helper in helpers if not helper.cancel()])
    return total + sum(helper.result() for helper in started)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
