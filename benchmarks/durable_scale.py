"""Durable actors on PostgreSQL, and beside a million others. Run these on a quiet Linux machine:

    python -m benchmarks.durable_scale processes
    python -m benchmarks.durable_scale million
    python -m benchmarks.durable_scale million --postgres

The workload is that of `benchmarks.durable`. PostgreSQL is a server of the benchmark's own, on loopback, which syncs
every commit. Each figure comes from fresh processes, and is timed by the wall clock.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import check
from benchmarks.durable import TOTAL, Payments, call_together, names_of, order_chart, pay
from fsm_actors.durable import DurableWorld
from tests.durable.servers import Server
from tests.durable.support import connect, query

ORDERS = 1000
SECONDS = 1.0  # for one rate, after a batch that warms up
CONNECTIONS = 8  # of the hand-written pool, in each process
SPAWN = multiprocessing.get_context("spawn")
Replies = list[tuple[str, int]]


@contextmanager
def fresh(processes: int = 1) -> Iterator[ProcessPoolExecutor]:
    """Its processes can wait for each other with `_barrier`."""
    with ProcessPoolExecutor(processes, SPAWN, _meet, (SPAWN.Barrier(processes),)) as pool:
        yield pool


def _meet(barrier: Any) -> None:
    global _barrier
    _barrier = barrier


def timed_batches(batch: Callable[[], Replies]) -> tuple[Replies, int, float, float]:
    """All replies, and how many of them came between which two times."""
    replies = batch()
    warm_up = len(replies)
    _barrier.wait(120)
    began = time.time()
    while time.time() - began < SECONDS:
        replies += batch()
    return replies, len(replies) - warm_up, began, time.time()


def ours(database: str, names: list[str], seed: int, timers: bool = False, cache: int = 10_000) -> Any:
    payments = Payments(names, seed)
    with asyncio.Runner() as loop:
        shop = loop.run(DurableWorld(database, [order_chart(timers)], cache=cache).start())
        result = timed_batches(lambda: loop.run(call_together(payments.draw(), partial(pay, shop, False))))
        loop.run(shop.aclose())
    return result


def by_hand(database: str, names: list[str], seed: int, connections: int) -> Any:
    def pay_all(sql: Any, drawn: list[tuple[str, str, str]]) -> Replies:
        replies = []
        for name, _, _ in drawn:
            with sql.transaction():
                order = json.loads(
                    sql.execute("SELECT data FROM orders WHERE name = %s FOR UPDATE", [name]).fetchone()[0]
                )
                order["paid"] += 1
                order["state"] = "paid" if order["paid"] >= order["total"] else "unpaid"
                sql.execute("UPDATE orders SET data = %s WHERE name = %s", [json.dumps(order), name])
            replies.append((name, order["paid"]))
        return replies

    def batch() -> Replies:
        drawn = payments.draw()[: 100 * connections]
        parts = threads.map(pay_all, pool, [drawn[place::connections] for place in range(connections)])
        return [reply for part in parts for reply in part]

    payments = Payments(names, seed)
    with ExitStack() as stack:
        pool = [stack.enter_context(closing(connect(database))) for _ in range(connections)]
        threads = stack.enter_context(ThreadPoolExecutor(connections))
        return timed_batches(batch)


def rate(contender: Callable[..., Any], shares: list[list[str]], paid: Counter[str]) -> float:
    """One process pays each share of the orders. `paid` has what all earlier runs have paid into this table."""
    with fresh(len(shares)) as pool:
        replies, counts, starts, ends = zip(*pool.map(contender, shares, range(paid.total(), 2**62)), strict=True)
    payments = Payments([])
    payments.paid = paid
    payments.check([reply for own in replies for reply in own])
    return sum(counts) / (max(ends) - min(starts))


def spawn_orders(database: str, names: list[str], timers: bool) -> None:
    async def spawn() -> None:
        async with DurableWorld(database, [order := order_chart(timers)]) as shop:
            await call_together(names, partial(shop.spawn, order))

    asyncio.run(spawn())


def processes(new_database: Callable[[], str], repeats: int) -> bool:
    names, database = names_of(ORDERS), new_database()
    spawn_orders(database, names, timers=False)
    data = json.dumps({"state": "unpaid", "total": TOTAL, "paid": 0, "heard": 0})
    query(database, "CREATE TABLE orders (name text PRIMARY KEY, data text)")
    query(database, f"INSERT INTO orders SELECT name, '{data}' FROM fsm_actors")
    by_hand_paid: Counter[str] = Counter()
    contenders = [(partial(ours, database), Counter[str]())]
    contenders += [(partial(by_hand, database, connections=count), by_hand_paid) for count in (1, CONNECTIONS)]
    print(f"| events/s | fsm_actors | by hand | by hand, {CONNECTIONS} connections | ratio to the better |")
    print("|---|---|---|---|---|")
    for label, shares in {
        "one process": [names],
        "two processes, each with its own orders": [names[::2], names[1::2]],
        "two processes that share all orders": [names, names],
    }.items():
        samples = [[rate(contender, shares, paid) for contender, paid in contenders] for _ in range(repeats)]
        own, *peers = map(median, zip(*samples, strict=True))
        print(f"| {label} | {own:,.0f} | {peers[0]:,.0f} | {peers[1]:,.0f} | {own / max(peers):.2f}× |", flush=True)
    return True


def store(database: str, size: int) -> None:
    """Copies one order with its timers pending, since spawning a million takes minutes."""
    spawn_orders(database, names_of(1), timers=True)
    with closing(connect(database)) as sql:
        columns = [column[0] for column in sql.execute("SELECT * FROM fsm_actors").description]
        values = ", ".join("'order-' || i" if column == "name" else column for column in columns)
        numbers = f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {size - 1})"
        sql.execute(f"{numbers} INSERT INTO fsm_actors SELECT {values} FROM n, fsm_actors")
        sql.execute("CHECKPOINT" if database.startswith("postgresql://") else "PRAGMA wal_checkpoint(TRUNCATE)")
    check(query(database, "SELECT count(*) FROM fsm_actors"), [(size,)])


async def open_and_idle(database: str, name: str) -> tuple[float, float, float]:
    """Milliseconds until a new world has answered, its process's megabytes, and its CPU time in an idle second."""
    began = time.perf_counter()
    async with DurableWorld(database, [order_chart(timers=True)]) as shop:
        await shop[name].ask("hear", amount=1)
        opening, spent = time.perf_counter() - began, time.process_time()
        await asyncio.sleep(1)
        idle = time.process_time() - spent
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]  # getrusage counts the parent's too
    return opening * 1e3, int(peak) * 1024 / 1e6, idle * 1e3


def opening(database: str, name: str) -> tuple[float, float, float]:
    return asyncio.run(open_and_idle(database, name))


def million(new_database: Callable[[], str], repeats: int, size: int) -> bool:
    """The orders in use are spread over the whole table."""
    databases = {ORDERS: new_database(), size: new_database()}
    paid: dict[int, Counter[str]] = {stored: Counter() for stored in databases}
    samples: dict[int, list[list[float]]] = {stored: [] for stored in databases}
    for stored, database in databases.items():
        store(database, stored)
    for _ in range(repeats):
        for stored, database in databases.items():
            with fresh() as pool:
                figures = list(pool.submit(opening, database, f"order-{stored - 1}").result())
            for count, cache in ((ORDERS, 10_000), (100 * ORDERS, 0)):
                names = [f"order-{number}" for number in range(0, stored, max(stored // count, 1))]
                figures.append(1e6 / rate(partial(ours, database, timers=True, cache=cache), [names], paid[stored]))
            samples[stored].append(figures)
    few, many = ([median(column) for column in zip(*samples[stored], strict=True)] for stored in databases)
    rows = {
        "opening and a first `ask`, ms": 1000,
        "peak memory of the process, MB": 100,
        "CPU time in an idle second, ms": 1.5 * few[2],
        f"an event for one of {ORDERS:,} orders in use, µs": 1.5 * few[3],
        "an event for an order that is not in memory, µs": 1.5 * few[4],
    }
    print(f"| stored orders | {ORDERS:,} | {size:,} | ratio |\n|---|---|---|---|")
    for (label, most), small, large in zip(rows.items(), few, many, strict=True):
        print(f"| {label} | {small:,.1f} | {large:,.1f} | {large / small:.2f}×{' MISSED' * (large > most)} |")
    return all(large <= most for large, most in zip(many, rows.values(), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.durable_scale", description=__doc__)
    parser.add_argument("workload", choices=["processes", "million"])
    parser.add_argument("--postgres", action="store_true", help="keep the million on PostgreSQL")
    parser.add_argument("--repeats", type=int, default=3, help="fresh processes for each figure")
    parser.add_argument("--size", type=int, default=1_000_000, help="another number in place of the million")
    options = parser.parse_args()
    print(f"CPython {platform.python_version()}, {os.cpu_count()} cores, median of {options.repeats}\n")
    with ExitStack() as stack:
        if options.postgres or options.workload == "processes":
            new_database = stack.enter_context(Server(fsync=True)).new_url
        else:
            new_database = lambda: stack.enter_context(tempfile.TemporaryDirectory()) + "/shop.db"  # noqa: E731
        if options.workload == "processes":
            return not processes(new_database, options.repeats)
        return not million(new_database, options.repeats, options.size)


if __name__ == "__main__":
    sys.exit(main())
