"""A world with a calendar, a space, a resource, a swarm and imported charts, and a chart for durable actors.

Kept results rest on this folder: never change it.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import attrs
from pydantic import BaseModel, PrivateAttr

from fsm_actors import Chart, Grid, World, load
from fsm_actors.swarm import Swarm

HERE = Path(__file__).parent
START = datetime(2030, 3, 31, 0, 59, 57, tzinfo=UTC)  # three seconds before the clocks of Berlin go forward

ship, gull, lighthouse, lock = (
    load(HERE / name) for name in ("ship.yaml", "gull.yaml", "lighthouse.scxml", "lock.json")
)


@attrs.frozen
class Toll:
    cents: int


class Ledger(BaseModel, arbitrary_types_allowed=True):
    tolls: list[Toll] = []
    opened: datetime | None = None
    status: str | None = None
    _count: int = PrivateAttr(0)


def collect(me, toll):
    me.data.tolls.append(toll)
    me.data._count += 1


def open_up(me):
    me.data.opened = me.datetime


booth = Chart("booth", Ledger)
shut, manned = booth.state("shut").defer(Toll), booth.state("manned").on(Toll, do=collect)
manned.on_enter(open_up)
shut.at(time(3, 0, 1), tz="Europe/Berlin", to=manned)
manned.at(lambda me: me.datetime + timedelta(seconds=2.5), to=shut)

CHARTS = [ship, gull, lighthouse, lock, booth]


def new_world(timing):
    space = Grid(6, 6, wrap=True, capacity=2, layers={"wake": 0.0}, shows=["x"])
    world = World(rate=10, seed=5, headless=True, timing=timing, activation="random", start=START, space=space)
    world.resource("crane", 1)
    for number in range(4):
        world.spawn(ship, f"ship-{number}", {"x": number, "cargo": number}, stage=number % 2)
    for chart in (lighthouse, lock, booth):
        world.spawn(chart, chart.name)
    if timing != "exact":  # an exact swarm cannot look around
        Swarm(gull, 5, {"x": [0, 1, 2, 3, 4], "y": 2}, seed=6).attach(world, "gulls")
    return world


def run_to(world, tick):
    """Runs the world, with input that depends on the tick alone."""
    while world.tick < tick:
        now = world.tick
        if now % 7 == 3:
            for name in ("ship-0", "ship-1", "ship-2", "ship-3", "lighthouse", "lock"):
                world[name].send_nowait("deeper")
        if now % 11 == 0:
            world["booth"].send_nowait(Toll(now))
        if now in (15, 45):
            world.resources["crane"].capacity = 2 if now == 15 else 1
        world.step(1)
    return world


# The office


@dataclass
class Payment:
    amount: Decimal


@dataclass
class Invoice:
    payments: list[Payment] = field(default_factory=list)
    receipt: str = ""
    reminders: int = 0
    reminder: object = None


invoice = Chart("invoice", Invoice)
unpaid, booking = invoice.state("unpaid").defer("archive"), invoice.state("booking").defer("archive")
booked = invoice.state("booked").on("archive", to=invoice.state("archived", final=True))
unpaid.after("3d", to=invoice.state("overdue", final=True)).on("remind", do="reminders += 1")
unpaid.on("close", to=booking)


@unpaid.on_enter
def plan_reminder(me):
    me.data.reminder = me.send_after("1d", me.ref, "remind")


@unpaid.handle(Payment)
def pay(me, payment):
    if payment.amount > me.shared["most"]:
        raise ValueError("too much")
    me.data.payments.append(payment)
    return sum(each.amount for each in me.data.payments)


@booking.task(done={"to": booked, "do": "receipt = event.result"})
async def book(me):
    return await me.shared["book"](me.ref.name)
