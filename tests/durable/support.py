"""Charts and tools that several of these tests share."""

import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import anyio

from fsm_actors import Chart
from fsm_actors.durable import DurableWorld, Unavailable

NOON = 1_900_000_800.0 - 1_900_000_800 % 86_400 + 12 * 3600  # on 17 March 2030, in UTC


class Clock:
    def __init__(self):
        self.now = NOON

    def __call__(self):
        return self.now


def order_chart(expiry="1h"):
    order = Chart("order", data={"total": 9, "paid": 0, "log": []})
    waiting, paid = order.state("open"), order.state("paid")
    waiting.after(expiry, to=order.state("expired", final=True))
    waiting.always(to=paid, when="paid >= total")
    paid.on("ship", to=order.state("shipped", final=True))
    order.on("note", do="log.append(event.text)")

    @waiting.handle("pay")
    def pay(me, event):
        me.data.paid += event.amount
        if event.amount < 0:
            me.send(me.ref, "note", text="never")
            raise ValueError("no refunds")
        return me.data.total - me.data.paid

    return order


def connect(database):
    """A connection of the test's own, which commits each statement."""
    if database.startswith("postgresql://"):
        import psycopg

        return psycopg.connect(database, autocommit=True)
    return sqlite3.connect(database, isolation_level=None, timeout=10)


def query(database, statement):
    with closing(connect(database)) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def locked(database, name):
    """As a process that is suspended while it writes that actor."""
    with closing(connect(database)) as connection:
        connection.execute("BEGIN")
        connection.execute(f"UPDATE fsm_actors SET claimed = claimed WHERE name = '{name}'")
        yield


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.002)


async def patiently(call):
    """For a world with a short timeout, which a busy machine may overrun."""
    for _ in range(50):
        with suppress(Unavailable):
            return await call()
    return await call()


@asynccontextmanager
async def impatient_world(database, chart):
    world = await patiently(DurableWorld(database, charts=[chart], timeout=0.2).start)
    try:
        yield world
    finally:
        await world.aclose()


async def together(*calls):
    """Their results or errors, as `asyncio.gather` gives them, on any event loop."""
    results = [None] * len(calls)

    async def run(place, call):
        try:
            results[place] = await call
        except Exception as error:
            results[place] = error

    async with anyio.create_task_group() as group:
        for place, call in enumerate(calls):
            group.start_soon(run, place, call)
    return results
