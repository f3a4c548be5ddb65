"""One figure from one fresh process: `python -m benchmarks.measure KIND CONTENDER SIZE`."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import time
import tracemalloc
from collections.abc import Callable

from benchmarks.common import Batch

WINDOW = 0.1
WINDOWS = 4
PATIENCE = 2.0  # seconds after which no window is begun beyond the second


def rate(batch: Batch, clock: Callable[[], float]) -> float:
    """Units a second in the best of a few windows. The first also warms up, and so seldom counts."""
    rates, began = [], clock()
    while len(rates) < 2 or (len(rates) < WINDOWS and clock() - began < PATIENCE):
        units, start = 0, clock()
        while (spent := clock() - start) < WINDOW:
            units += batch()
        rates.append(units / spent)
    return max(rates)


def bytes_each(contender: Callable[[int], Batch], size: int) -> float:
    """What is allocated for each unit, from the growth between one size and twice that."""

    def growth(count: int) -> int:
        batch = contender(count)
        batch()
        gc.collect()
        tracemalloc.start()
        batch()
        gc.collect()
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return grown

    return (growth(2 * size) - growth(size)) / size


def main() -> None:
    kind, name, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
    module, _, function = name.partition(".")
    contender = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    if kind == "bytes":
        figure = bytes_each(contender, size)
    else:
        os.environ.setdefault("FSM_ACTORS_THREADS", "1")  # processor time would count every thread, and no peer has two
        figure = rate(contender(size), time.perf_counter if kind == "wall" or "pykka" in name else time.process_time)
    print(figure, flush=True)
    os._exit(0)  # live worlds and peers' threads are still running


if __name__ == "__main__":
    main()
