"""Type checkers must flag each line that is marked `wrong`, and no other. This file is never run."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, assert_type

import attrs
from pydantic import BaseModel

from fsm_actors import BUBBLE, Chart, Context, Event, Machine, Request, World


@dataclass
class Priced:
    total: int = 0


@dataclass
class Order(Priced):
    status: str = ""


@dataclass
class Pay(Request[int]):
    amount: int


class Quote(BaseModel, Request[str]):
    item: str


@attrs.define
class Ship:
    address: str


class Key(IntEnum):
    UP = 1


chart = Chart("order", Order)
new = chart.state("new")


@new.handle(Pay)
def pay(me: Context[Order], event: Pay) -> int:
    me.data.totl = 1  # wrong
    return me.data.total if event.amount else BUBBLE


@new.handle(Quote, when="total > 0")
async def quote(me: Context[Order], event: Quote) -> str:
    assert_type(await me.ask("till", Pay(1)), int)
    return event.item


@new.handle(Pay)
def later(me: Context[Order]) -> None:
    me.reply_later()


@new.handle(Ship, Pay)
@new.handle(Ship)
def either(me: Context[Order], event: Ship | Pay, times: int = 1) -> object:
    me.emit(event)
    return BUBBLE


@new.handle("poke", Key.UP)
@new.on_enter
@new.on_exit(order=1)
def named(me: Context, event: Event) -> None: ...


@new.on_enter
def for_the_base(me: Context[Priced]) -> None: ...


@new.on_update
def update(me: Context[Order], dt: float) -> None: ...


@new.on_setup
def bare() -> None: ...


@new.task(done="new")
async def work(me: Context[Order]) -> None: ...


def ship(me: Context[Order], event: Ship) -> None: ...
def miscounted(me: Context[Order], event: Pay) -> str:
    return ""


def stranger(me: Context[Ship]) -> None: ...
def slow(me: Context[Order], dt: str) -> None: ...
def above(limit: int, me: Context[Order]) -> bool:
    return me.data.total > limit


new.handle(Pay)(ship)  # wrong
new.handle(Ship)(pay)  # wrong
new.handle(Pay)(miscounted)  # wrong
new.handle("poke")(stranger)  # wrong
new.on_enter(stranger)  # wrong
new.on_exit(order=1)(stranger)  # wrong
new.on_update(slow)  # wrong
new.on(Pay, when=lambda me, e: e.amont > 0)  # wrong
new.on(Pay, when=lambda me: me.data.totl > 0)  # wrong
new.on(Pay, when=ship)  # wrong
new.on(Pay, too="new")  # wrong

new.on(Pay, when=lambda me, e: e.amount > me.data.total, do=lambda me, e: print(e.amount))
new.on(Pay, when=lambda me: me.data.total > 0, to=new).on(Ship, when=lambda: True).on(Key.UP, when="total > 0")
new.on("poke", when=lambda me, e: e.anything).on([Pay, "poke"], when=lambda me, e: e.anything, do=["total = 0", bare])
new.on("poke", when=partial(above, 3)).on("poke", when=lambda *_: True).on(Pay)
for step in range(3):
    new.on(Pay, when=lambda me, step=step: me.data.total > step)
    new.on(Pay, when=lambda me, e, step=step: e.amount > step)
    new.on(Pay, when=lambda me, e, *, step=step: e.amount > step)
    new.on(Pay, when=lambda me, e, *, step=step: e.amont > step)  # wrong
    new.on("poke", when=lambda me, *, step=step: me.data.total > step)
    new.on("poke", when=lambda me, *, step=step: me.data.totl > step)  # wrong
    new.on([Pay, Key.UP], when=lambda me, e, *, low=step, high=step + 1: low < e.amount < high)
    new.on(Pay, when=lambda *, step=step: step > 0).poll(when=lambda me, *, step=step: me.data.total > step)
    new.on_enter(lambda me, step=step: print(step))
    new.on_enter(lambda me, *, step=step: print(step))
new.on_enter("total = 0")
new.on_enter(lambda me: print(me.data.total), mode="loud")
new.on_update(lambda me, dt: print(dt))
new.on_exit(lambda: None)
new.handle(Pay)(lambda me, event: 1)
Chart("loose", {"hp": 1}).on_enter(stranger)
assert_type(Machine.attach(chart, Order()).data, Order)
assert_type(Machine(chart).send(Pay(1)), int)
reply: str = Machine(chart).send(Pay(1))  # wrong
reply = Machine(chart).send("Pay", amount=1)


async def main(world: World, anything: Any) -> None:
    ref = world.spawn(chart)
    assert_type(await ref.ask(Pay(1)), int)
    assert_type(await ref.ask(Quote(item="tea")), str)
    text: str = await ref.ask(Pay(1))  # wrong
    text = await ref.ask(Ship(text))
    text = await ref.ask(Pay, amount=1)
    for event in [Pay(1), Ship("x"), "poke"]:
        await ref.send(event)
    await ref.send(Key.UP)
    await ref.send(anything)
    await ref.send(42)  # wrong
    world.spawn(chart, data=Ship("x"))  # wrong
    world.spawn(chart, on_error="restrat")  # wrong
