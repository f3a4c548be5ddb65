"""Entity-ticks a second on charts of the kind that people write.

Each of the three has regions, `always` rules on leaves and on a parent, timers and a push, and takes a step two or
three times in a second of 60 ticks. It is written three times: in `charts/`, with Python callbacks, and as the `if`s of
one Mesa `step`. All three give the same data to the last bit: a world is checked against the `if`s, and Mesa's
agents against machines.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import Batch, check
from fsm_actors import Chart, Context, Machine, World, load

RATE = 60
DT = 1 / RATE
TICKS = 30
WARM_UP = 150  # untimed ticks, after which the entities are spread over all their states
CHECKED = 7  # entities of each chart


# A sentry walks until it is tired, and meanwhile fires and reloads.


@dataclass
class Sentry:
    period: float = 0.5
    stamina: float = 50.0
    x: float = 0.0
    speed: float = 1.5
    hp: int = 100
    ammo: int = 4


def sentry_with_callbacks() -> Chart[Sentry]:
    chart = Chart("sentry", data=Sentry)
    alive, dead = chart.state("alive", parallel=True), chart.state("dead")
    legs, hands = alive.state("legs"), alive.state("hands")
    walking, resting = legs.state("walking"), legs.state("resting")
    firing, reloading = hands.state("firing"), hands.state("reloading")

    @walking.on_update
    def walk(me: Context[Sentry], dt: float) -> None:
        data = me.data
        data.x += data.speed * dt
        data.stamina -= 25 * dt

    @resting.on_update
    def rest(me: Context[Sentry], dt: float) -> None:
        me.data.stamina += 50 * dt

    def fire(me: Context[Sentry]) -> None:
        me.data.ammo -= 1

    def refill(me: Context[Sentry]) -> None:
        me.data.ammo = 4

    alive.always(to=dead, when=lambda me: me.data.hp <= 0)
    walking.always(to=resting, when=lambda me: me.data.stamina <= 0)
    resting.always(to=walking, when=lambda me: me.data.stamina >= 50)
    firing.after(lambda me: me.data.period, to=firing, do=fire)
    firing.always(push=reloading, when=lambda me: me.data.ammo == 0)
    reloading.after(1.5, pop=True, do=refill)
    return chart


class SentryByHand(Sentry):
    def begin(self) -> None:
        self.alive, self.walking, self.reloading = True, True, False
        self.due = round(self.period * RATE)

    def step(self, tick: int, dt: float) -> None:
        if not self.alive:
            return
        if tick >= self.due:
            if self.reloading:
                self.ammo, self.reloading = 4, False
            else:
                self.ammo -= 1
            self.due = tick + round(self.period * RATE)
        if not self.reloading and self.ammo == 0:
            self.reloading, self.due = True, tick + 90
        if self.walking:
            self.x += self.speed * dt
            self.stamina -= 25 * dt
            if self.stamina <= 0:
                self.walking = False
        else:
            self.stamina += 50 * dt
            if self.stamina >= 50:
                self.walking = True
        if self.hp <= 0:
            self.alive = False


# A heater keeps a temperature, runs down its battery, and sends its samples in batches.


@dataclass
class Heater:
    period: float = 0.5
    charge: float = 50.0
    heat: float = 20.0
    samples: int = 0
    sent: int = 0


def heater_with_callbacks() -> Chart[Heater]:
    chart = Chart("heater", data=Heater)
    working, broken = chart.state("working", parallel=True), chart.state("broken")
    coil, battery, radio = working.state("coil"), working.state("battery"), working.state("radio")
    heating, cooling = coil.state("heating"), coil.state("cooling")
    draining, charging = battery.state("draining"), battery.state("charging")
    sampling, sending = radio.state("sampling"), radio.state("sending")

    @heating.on_update
    def warm(me: Context[Heater], dt: float) -> None:
        data = me.data
        data.heat += (40 - data.heat) * 0.1 * dt

    @cooling.on_update
    def cool(me: Context[Heater], dt: float) -> None:
        data = me.data
        data.heat -= (data.heat - 5) * 0.1 * dt

    @draining.on_update
    def drain(me: Context[Heater], dt: float) -> None:
        me.data.charge -= 12 * dt

    def recharge(me: Context[Heater]) -> None:
        me.data.charge = 60.0

    def sample(me: Context[Heater]) -> None:
        me.data.samples += 1

    def send(me: Context[Heater]) -> None:
        me.data.sent += me.data.samples
        me.data.samples = 0

    working.always(to=broken, when=lambda me: me.data.heat > 90)
    heating.always(to=cooling, when=lambda me: me.data.heat >= 22)
    cooling.always(to=heating, when=lambda me: me.data.heat <= 19)
    draining.always(to=charging, when=lambda me: me.data.charge <= 5)
    charging.after(2.0, to=draining, do=recharge)
    sampling.every(lambda me: me.data.period, do=sample)
    sampling.always(push=sending, when=lambda me: me.data.samples >= 5)
    sending.after(0.25, pop=True, do=send)
    return chart


class HeaterByHand(Heater):
    def begin(self) -> None:
        self.working, self.heating, self.draining, self.sending = True, True, True, False
        self.charged, self.due = 0, round(self.period * RATE)

    def step(self, tick: int, dt: float) -> None:
        if not self.working:
            return
        if tick >= self.due:
            if self.sending:
                self.sent += self.samples
                self.samples, self.sending = 0, False
            else:
                self.samples += 1
            self.due = tick + round(self.period * RATE)
        if not self.sending and self.samples >= 5:
            self.sending, self.due = True, tick + 15
        if self.heating:
            self.heat += (40 - self.heat) * 0.1 * dt
            if self.heat >= 22:
                self.heating = False
        else:
            self.heat -= (self.heat - 5) * 0.1 * dt
            if self.heat <= 19:
                self.heating = True
        if not self.draining and tick >= self.charged:
            self.charge, self.draining = 60.0, True
        if self.draining:
            self.charge -= 12 * dt
            if self.charge <= 5:
                self.draining, self.charged = False, tick + 120
        if self.heat > 90:
            self.working = False


# An ant fetches food, naps wherever it runs out of energy, and takes fright now and then.


@dataclass
class Ant:
    period: float = 0.5
    energy: float = 50.0
    x: float = 0.0
    speed: float = 2.0
    fear: float = 0.0
    food: int = 0


def ant_with_callbacks() -> Chart[Ant]:
    chart = Chart("ant", data=Ant, parallel=True)
    body, mood = chart.state("body"), chart.state("mood")
    awake, napping = body.state("awake"), body.state("napping")
    searching, carrying = awake.state("searching"), awake.state("carrying")
    calm, afraid = mood.state("calm"), mood.state("afraid")

    @awake.on_update
    def tire(me: Context[Ant], dt: float) -> None:
        me.data.energy -= 10 * dt

    @searching.on_update
    def search(me: Context[Ant], dt: float) -> None:
        data = me.data
        data.x += data.speed * dt

    @carrying.on_update
    def carry(me: Context[Ant], dt: float) -> None:
        data = me.data
        data.x -= 0.5 * data.speed * dt

    @afraid.on_update
    def recover(me: Context[Ant], dt: float) -> None:
        me.data.fear -= 2 * dt

    def store(me: Context[Ant]) -> None:
        me.data.food += 1

    def wake(me: Context[Ant]) -> None:
        me.data.energy = 50.0

    def startle(me: Context[Ant]) -> None:
        me.data.fear = 1.0

    awake.always(push=napping, when=lambda me: me.data.energy <= 0)
    searching.always(to=carrying, when=lambda me: me.data.x >= 3)
    carrying.always(to=searching, when=lambda me: me.data.x <= 0, do=store)
    napping.after(1.0, pop=True, do=wake)
    calm.after(lambda me: 2 * me.data.period, to=afraid, do=startle)
    afraid.always(to=calm, when=lambda me: me.data.fear <= 0)
    return chart


class AntByHand(Ant):
    def begin(self) -> None:
        self.awake, self.searching, self.calm = True, True, True
        self.wakes, self.due = 0, round(2 * self.period * RATE)

    def step(self, tick: int, dt: float) -> None:
        if not self.awake and tick >= self.wakes:
            self.energy, self.awake = 50.0, True
        if self.awake:
            self.energy -= 10 * dt
            if self.searching:
                self.x += self.speed * dt
                if self.x >= 3:
                    self.searching = False
            else:
                self.x -= 0.5 * self.speed * dt
                if self.x <= 0:
                    self.searching = True
                    self.food += 1
            if self.energy <= 0:
                self.awake, self.wakes = False, tick + 60
        if self.calm and tick >= self.due:
            self.fear, self.calm = 1.0, False
        if not self.calm:
            self.fear -= 2 * dt
            if self.fear <= 0:
                self.calm, self.due = True, tick + round(2 * self.period * RATE)


class Kind(NamedTuple):
    data: type
    reserve: str  # the field that differs from one entity to the next, besides `period`
    with_callbacks: Callable[[], Chart[Any]]
    by_hand: type

    def from_file(self) -> Chart[Any]:
        return load(Path(__file__).with_name("charts") / f"{self.data.__name__.lower()}.yaml")

    def data_of(self, number: int) -> dict[str, float]:
        return {"period": (30 + number % 31) / RATE, self.reserve: 10.0 + number % 41}

    def values(self, holder: object) -> list[float]:
        return [getattr(holder, field) for field in self.data.__annotations__]


SENTRIES = Kind(Sentry, "stamina", sentry_with_callbacks, SentryByHand)
HEATERS = Kind(Heater, "charge", heater_with_callbacks, HeaterByHand)
ANTS = Kind(Ant, "energy", ant_with_callbacks, AntByHand)


def _in_a_world(kind: Kind, make_chart: Callable[[], Chart[Any]], size: int) -> Batch:
    world, chart = World(rate=RATE, headless=True, timing="tick"), make_chart()
    refs = [world.spawn(chart, data=kind.data_of(number)) for number in range(size)]
    twins = {number: kind.by_hand(**kind.data_of(number)) for number in range(size)[-CHECKED:]}
    for twin in twins.values():
        twin.begin()

    def batch(ticks: int = TICKS) -> int:
        world.step(ticks)
        for number, twin in twins.items():
            for tick in range(world.tick - ticks, world.tick):
                twin.step(tick + 1, DT)
            check(kind.values(refs[number].data), kind.values(twin))
        return size * ticks

    batch(WARM_UP)
    return batch


def _in_mesa(kind: Kind, size: int) -> Batch:
    import mesa

    class Agent(mesa.Agent):
        step = kind.by_hand.step

        def __init__(self, model: mesa.Model, number: int) -> None:
            super().__init__(model)
            kind.data.__init__(self, **kind.data_of(number))
            kind.by_hand.begin(self)

    model, done = mesa.Model(), 0
    last = [Agent(model, number) for number in range(size)][-1]
    twin = Machine(kind.from_file(), kind.data_of(size - 1))

    def batch(ticks: int = TICKS) -> int:
        nonlocal done
        for _ in range(ticks):
            done += 1
            model.agents.do("step", done, DT)
            twin.tick(DT)
        check(kind.values(last), kind.values(twin.data))
        return size * ticks

    batch(WARM_UP)
    return batch


def _contenders(kind: Kind) -> list[Callable[[int], Batch]]:
    ours = [partial(_in_a_world, kind, make_chart) for make_chart in (kind.from_file, kind.with_callbacks)]
    return [*ours, partial(_in_mesa, kind)]


sentry_file, sentry_callbacks, sentry_mesa = _contenders(SENTRIES)
heater_file, heater_callbacks, heater_mesa = _contenders(HEATERS)
ant_file, ant_callbacks, ant_mesa = _contenders(ANTS)
