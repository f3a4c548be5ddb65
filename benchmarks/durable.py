"""Events a second that outlast a power cut: 100 callers ask orders to add a payment, and each reply follows a commit.

The peer is SQLite by hand, with no chart: a JSON row for each order and one transaction for each event. Both sides
have a write-ahead log that is synced at every commit, and are timed by the wall clock. Their files are in TMPDIR.
"""

from __future__ import annotations

import asyncio
import json
import random
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks.common import Batch, check, on_asyncio
from fsm_actors import Chart
from fsm_actors.durable import DurableWorld

CALLERS = 100
PAYMENTS = 1000  # in a batch
TOTAL = 10**9


def order_chart(timers: bool = False, mail: bool = False) -> Chart[Any]:
    """With `timers`, each payment sets a reminder and an expiry anew. With `mail`, it tells another order."""
    order = Chart("order", data={"total": TOTAL, "paid": 0, "heard": 0})
    unpaid = order.state("unpaid").always(to=order.state("paid"), when="paid >= total")
    order.on("hear", do="heard += event.amount")
    if timers:
        unpaid.every("1d", do="heard += 0").after("30d", to=order.state("expired", final=True))

    @unpaid.handle("pay")
    def pay(me: Any, event: Any) -> int:
        me.data.paid += event.amount
        if timers:
            me.goto(unpaid)
        if mail:
            me.send(event.other, "hear", amount=event.amount)
        paid: int = me.data.paid
        return paid

    return order


class Payments:
    """Draws who is paid, and checks that each order's replies count up with no gap and no repeat."""

    def __init__(self, names: list[str], seed: int = 0) -> None:
        self.names, self.dice = names, random.Random(seed)
        self.paid: Counter[str] = Counter()

    def draw(self) -> list[tuple[str, str, str]]:
        """An order, another one and a key for each payment."""
        orders, others = (self.dice.choices(self.names, k=PAYMENTS) for _ in range(2))
        return [(*pair, f"{self.dice.getrandbits(128):x}") for pair in zip(orders, others, strict=True)]

    def check(self, replies: list[tuple[str, int]]) -> int:
        for name, paid in sorted(replies):
            self.paid[name] += 1
            check(paid, self.paid[name])
        return len(replies)


def names_of(size: int) -> list[str]:
    return [f"order-{number}" for number in range(size)]


async def call_together(jobs: list[Any], call: Callable[[Any], Awaitable[Any]], callers: int = CALLERS) -> list[Any]:
    """Each caller takes the next job once it has the result of its last."""
    waiting, results = iter(jobs), []

    async def caller() -> None:
        for job in waiting:
            results.append(await call(job))

    await asyncio.gather(*(caller() for _ in range(callers)))
    return results


async def pay(shop: DurableWorld, keys: bool, payment: tuple[str, str, str]) -> tuple[str, int]:
    name, other, key = payment
    return name, await (shop[name].once(key) if keys else shop[name]).ask("pay", amount=1, other=other)


def ours(
    size: int, *, timers: bool = False, mail: bool = False, keys: bool = False, callers: int = CALLERS, **options: Any
) -> Batch:
    order, payments = order_chart(timers, mail), Payments(names_of(size))

    async def set_up() -> Callable[[], Awaitable[int]]:
        shop = await DurableWorld(f"{tempfile.mkdtemp()}/shop.db", [order], **options).start()
        await call_together(payments.names, partial(shop.spawn, order))

        async def batch() -> int:
            drawn = payments.draw()
            events = payments.check(await call_together(drawn, partial(pay, shop, keys), callers))
            if mail:
                await shop.settle()
                heard.update(other for _, other, _ in drawn)
                check((await shop[drawn[-1][1]].read()).data.heard, heard[drawn[-1][1]])
            return 2 * events if mail else events

        heard: Counter[str] = Counter()
        return batch

    return on_asyncio(set_up)


def by_hand(size: int, *, timers: bool = False, mail: bool = False, keys: bool = False) -> Batch:
    payments = Payments(names_of(size))
    sql = sqlite3.connect(f"{tempfile.mkdtemp()}/shop.db", isolation_level=None)
    sql.executescript(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE orders (name text PRIMARY KEY, due real, data text);
        CREATE INDEX orders_by_due ON orders (due) WHERE due IS NOT NULL;
        CREATE TABLE keys (name text, key text, reply text, PRIMARY KEY (name, key));
        CREATE TABLE outbox (id integer PRIMARY KEY, name text, amount integer); BEGIN"""
    )
    data = json.dumps({"state": "unpaid", "total": TOTAL, "paid": 0, "heard": 0})
    sql.executemany("INSERT INTO orders VALUES (?, NULL, ?)", [(name, data) for name in payments.names])
    sql.execute("COMMIT")

    def add(name: str, field: str, amount: int) -> int:
        order = json.loads(sql.execute("SELECT data FROM orders WHERE name = ?", [name]).fetchone()[0])
        order[field] += amount
        order["state"] = "paid" if order["paid"] >= order["total"] else "unpaid"
        if timers:
            sql.execute("UPDATE orders SET data = ?, due = ? WHERE name = ?", [json.dumps(order), time.time(), name])
        else:
            sql.execute("UPDATE orders SET data = ? WHERE name = ?", [json.dumps(order), name])
        return int(order[field])

    def pay(name: str, other: str, key: str) -> tuple[str, int]:
        sql.execute("BEGIN IMMEDIATE")
        if keys:
            check(sql.execute("SELECT reply FROM keys WHERE name = ? AND key = ?", [name, key]).fetchone(), None)
        paid = add(name, "paid", 1)
        if keys:
            sql.execute("INSERT INTO keys VALUES (?, ?, ?)", [name, key, json.dumps(paid)])
        if mail:
            sql.execute("INSERT INTO outbox (name, amount) VALUES (?, 1)", [other])
        sql.execute("COMMIT")
        return name, paid

    def batch() -> int:
        events = payments.check([pay(*payment) for payment in payments.draw()])
        for number, name, amount in sql.execute("SELECT * FROM outbox").fetchall():
            sql.execute("BEGIN IMMEDIATE")
            add(name, "heard", amount)
            sql.execute("DELETE FROM outbox WHERE id = ?", [number])
            sql.execute("COMMIT")
            events += 1
        return events

    return batch


ours_with_timers, by_hand_with_timers = partial(ours, timers=True), partial(by_hand, timers=True)
ours_with_mail, by_hand_with_mail = partial(ours, mail=True), partial(by_hand, mail=True)
ours_with_keys, by_hand_with_keys = partial(ours, keys=True), partial(by_hand, keys=True)
ours_beyond_the_cache = partial(ours, cache=100)
ours_with_one_caller = partial(ours, callers=1)
