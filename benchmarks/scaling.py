"""What two worker processes give over one process: `python -m benchmarks.scaling`, on a quiet machine.

Both sides are timed by the wall clock, and must give the same digests. The cluster's start is timed apart, as it
is paid once for any amount of work. Beside the ratios stands what the two cores give for plain arithmetic, which
no sweep or shard can beat, and the share of the time in which the workers were busy, which a noisy host
disturbs less.
"""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, TypeVar

from benchmarks.common import check
from fsm_actors.cluster import run_sharded, sweep
from fsm_actors.cluster.connection import connected
from fsm_actors.scenario import Run, Scenario, load_scenario
from fsm_actors.scenario.reading import load_scenario_sources

T = TypeVar("T")
TOWNS = Path(__file__).parents[1] / "examples" / "towns" / "scenario.yaml"
RUNS = 20
SHARDED_SECONDS = 12  # of the unsharded run
TICKS = 500
MESSAGES = 1000
TALKERS = {
    "scenario.yaml": b"rate: 1\npython: rules.py\nparams: {messages: 0}",
    "rules.py": b"""
from fsm_actors import Chart

talker = Chart("talker")
talker.on("hello", do=lambda me: None)
talker.on_update(lambda me: [me.send(me.data.to, "hello", n=n) for n in range(me.data.messages)])

def setup(world, messages):
    a, b = (world.spawn(talker, name, {"messages": messages}) for name in "ab")
    a.data.to, b.data.to = b, a
""",
}


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = perf_counter()
    result = work()
    return perf_counter() - began, result


def towns(seconds: float, days: int) -> Scenario:
    """The example, with as many people as keep this machine busy for about so long."""
    scenario = load_scenario(TOWNS).vary(until=days)
    people = 30_000 // days
    trial = min(timed(Run(scenario.vary(sets=[f"people={people}"])).play)[0] for _ in range(2))
    return scenario.vary(sets=[f"people={round(people * seconds / trial)}"])


def ceiling(client: Any) -> float:
    def spin() -> float:
        return timed(lambda: sum(n * n for n in range(8_000_000)))[0]

    workers = list(client.nthreads())
    both = client.gather([client.submit(spin, pure=False, workers=[worker]) for worker in workers])
    return 2 * client.submit(spin, pure=False).result() / max(both)


def sweeping(client: Any) -> tuple[float, float]:
    scenario = towns(1, 30)
    one, digests = timed(lambda: [Run(scenario.vary(seed=seed)).play()["digest"] for seed in range(RUNS)])
    two, done = timed(lambda: sweep(scenario, seeds=range(RUNS), cluster=client))
    check([row["digest"] for row in done.rows], digests)
    return one, two


def sharding(client: Any) -> tuple[float, float]:
    scenario = towns(SHARDED_SECONDS, 90)
    one, expected = timed(lambda: Run(scenario).play())
    two, result = timed(lambda: run_sharded(scenario, 2, cluster=client))
    check(result, expected)
    return one, two


def tick_cost(client: Any, messages: int, ticks: int) -> float:
    """The time of one more tick on two shards, in which each sends the other so many messages."""
    scenario = load_scenario_sources(TALKERS).vary(sets=[f"messages={messages}"])
    short, _ = timed(lambda: run_sharded(scenario.vary(until=1), 2, cluster=client))
    long, _ = timed(lambda: run_sharded(scenario.vary(until=1 + ticks), 2, cluster=client))
    return (long - short) / ticks


def main() -> int:
    print(f"CPython {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    began, met = perf_counter(), True
    with connected(None, 2) as client:
        run_sharded(load_scenario_sources(TALKERS).vary(until=1), 2, cluster=client)  # the workers import the package
        start = perf_counter() - began
        print("| workload | one process | two workers | ratio | goal | workers busy |\n|---|---|---|---|---|---|")
        for name, measure, goal in ((f"sweep of {RUNS} runs", sweeping, 1.7), ("towns on two shards", sharding, 1.5)):
            spent = sum(client.run(process_time).values())
            one, two = measure(client)
            busy = (sum(client.run(process_time).values()) - spent) / (2 * two)
            met &= one / two >= goal
            verdict = "" if one / two >= goal else " MISSED"
            times = f"{one:.1f} s | {two:.1f} s | {one / two:.2f}×"
            print(f"| {name} | {times} | {goal}×{verdict} | {busy:.0%} |", flush=True)
        barrier = tick_cost(client, 0, TICKS)  # a tick with no mail is one barrier, and one with mail is two
        message = (tick_cost(client, MESSAGES, 50) - 2 * barrier) / MESSAGES
        print(f"\nPlain arithmetic on two workers: {ceiling(client):.2f}×")
        print(f"A barrier over two shards: {barrier * 1e3:.1f} ms")
        print(f"A message to another shard, sent and handled: {message * 1e6:.1f} µs")
        print(f"Starting the cluster: {start:.1f} s")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
