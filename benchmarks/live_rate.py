"""How many ticks a live world makes in 10 s at 60 Hz, and how long an ask takes: `python -m benchmarks.live_rate`."""

from __future__ import annotations

import asyncio
import sys
import time
from statistics import median

from benchmarks.simulation import WALKER
from fsm_actors import Chart, World

SECONDS = 10


async def main() -> int:
    chart = Chart.from_dict(WALKER)
    chart.handle("where")(lambda me: me.data.x)
    waits = []
    async with World(rate=60) as world:
        end = time.perf_counter() + SECONDS
        *_, walker = (world.spawn(chart) for _ in range(1000))
        while (left := end - time.perf_counter()) > 0:
            start = time.perf_counter()
            await walker.ask("where")
            waits.append(time.perf_counter() - start)
            await asyncio.sleep(min(left, 0.007))
        stats = world.stats
    print(f"{stats.ticks} ticks in {SECONDS} s at 60 Hz with 1,000 walkers; {stats.slips} slipped")
    print(f"an ask took {median(waits) * 1e6:.0f} µs (median of {len(waits):,}); a tick lasts 16,667 µs")
    return 0 if abs(stats.ticks - 60 * SECONDS) <= 1 and median(waits) < 0.002 else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
