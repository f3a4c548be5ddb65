"""Traces go on through stored mail, and the calendar is the database's."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fsm_actors import Chart
from fsm_actors.durable import DurableWorld
from tests.telemetry import Collected

pytestmark = pytest.mark.anyio

order, stock = Chart("order", data={"seen": []}), Chart("stock")
order.state("open", defer="ship").on("pay", to="paying")
order.state("paid").on("ship", to="shipping", do=lambda me: me.send("stock", "take"))
order.state("shipping").always(to="shipped")
order.state("shipped").at("09:00", tz="Europe/Berlin", do="seen.append(me.datetime)")
stock.on("take", do=lambda: 1 / 0)


@order.state("paying", defer="ship").task(done={"to": "paid", "do": "seen.append(event.result)"})
async def charge(me):
    await me.ask("stock", "look")
    return me.datetime


stock.on("look", do=lambda: None)

SENDER = """
import asyncio, sys
from fsm_actors.durable import DurableWorld
from tests.telemetry import Collected

async def main(seen):
    async with DurableWorld(sys.argv[1], observers=[seen.observer]) as shop:
        with seen.tracer.start_as_current_span("request") as span:
            await shop["stock"].send("look")
    print(span.context.trace_id, span.context.span_id)

asyncio.run(main(Collected()))
"""


async def test_each_request_is_one_trace_through_a_restart_a_task_and_deferral(database, loop, clock):
    seen = Collected()
    async with DurableWorld(database, [order, stock], clock=clock, observers=[seen.observer]) as shop:
        await shop.spawn(stock, "stock")
        await shop.spawn(order, "one")
        with seen.tracer.start_as_current_span("shipping"):
            await shop["one"].send("ship")
        await shop.settle()
    async with DurableWorld(database, [order, stock], clock=clock, observers=[seen.observer]) as shop:
        with seen.tracer.start_as_current_span("paying"):
            await shop["one"].ask("pay")
        await shop.settle()
        assert seen.lineage("stock look") == [["paying", "order pay", "order charge", "stock look"]]
        assert seen.lineage("order task.done") == [["paying", "order pay", "order task.done"]]
        assert seen.lineage("order always") == [["shipping", "order always"]]
        assert seen.lineage("stock take") == [["shipping", "order ship", "stock take"]]
        assert seen.errors() == [("stock take", "ZeroDivisionError")]
        assert seen.points("mailbox.depth")["stock"].count == 2
    clock.now += 24 * 3600
    async with DurableWorld(database, [order, stock], clock=clock, observers=[seen.observer]) as shop:
        await shop.settle()
        noon, nine = datetime(2030, 3, 17, 12, tzinfo=UTC), datetime(2030, 3, 18, 8, tzinfo=UTC)
        assert (await shop["one"].read()).data.seen == [noon, nine]
        assert seen.lineage("order at") == [["order at"]]
        assert seen.points("timer.lateness")["order at"].sum == 4 * 3600


@pytest.mark.slow
async def test_a_trace_goes_on_in_another_process(database):
    seen = Collected()
    async with DurableWorld(database, [stock]) as shop:
        await shop.spawn(stock, "stock")
    root = Path(__file__).parents[2]
    sent = subprocess.run([sys.executable, "-c", SENDER, database], cwd=root, capture_output=True, check=True)
    async with DurableWorld(database, [stock], observers=[seen.observer]) as shop:
        await shop.settle()
    (span,) = seen.spans
    assert [span.parent.trace_id, span.parent.span_id] == list(map(int, sent.stdout.split()))
