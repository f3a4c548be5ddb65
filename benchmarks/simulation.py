"""Headless time: entity-ticks a second, timers a second, and what idle actors add to a tick.

Tick: `size` walkers move between 0 and 1 and count their turns. We poll and then move, and Mesa's agents move
and then test, so each is checked against a plain loop in its own order. Wait: `size` entities each wait an
exponential time of mean one day, count it and wait again, for a year.
"""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

from benchmarks.common import Batch, check
from fsm_actors import Chart, Context, World

DT = 1 / 60
TICKS = 30
DAY = 86_400.0
YEAR = 365 * DAY
WALKER = {
    "chart": "walker",
    "data": {"x": 0.0, "speed": 1.0, "turns": 0},
    "states": {
        "right": {"update": "x += speed * dt", "poll": {"when": "x > 1", "to": "left", "do": "turns += 1"}},
        "left": {"update": "x -= speed * dt", "poll": {"when": "x < 0", "to": "right", "do": "turns += 1"}},
    },
}


@dataclass
class Walker:
    x: float = 0.0
    speed: float = 1.0
    turns: int = 0


def _expected(x: float, ticks: int, polls_first: bool) -> tuple[float, int]:
    right, turns = True, 0
    for _ in range(ticks):
        if not polls_first:
            x = x + DT if right else x - DT
        if x > 1 if right else x < 0:
            right, turns = not right, turns + 1
        elif polls_first:
            x = x + DT if right else x - DT
    return x, turns


def _walk(size: int, chart: Chart[Any], world: World | None = None, ticks: int = TICKS) -> Batch:
    world = world or World(rate=60, headless=True)
    last = [world.spawn(chart, data={"x": number % 60 / 60}) for number in range(size)][-1]
    start = last.data.x

    def batch() -> int:
        world.step(ticks)
        if world.tick <= 300:  # beyond that the check would outweigh a small batch
            check((last.data.x, last.data.turns), _expected(start, world.tick, polls_first=True))
        check(abs(last.data.turns - world.tick / 62) < 2 + world.tick / 1000, True)
        return size * ticks

    return batch


def tick_file(size: int) -> Batch:
    return _walk(size, Chart.from_dict(WALKER))


def tick_random(size: int) -> Batch:
    return _walk(size, Chart.from_dict(WALKER), World(rate=60, headless=True, activation="random"))


def tick_callbacks(size: int) -> Batch:
    chart = Chart("walker", data=Walker)
    right, left = chart.state("right"), chart.state("left")

    def turn(me: Context[Walker]) -> None:
        me.data.turns += 1

    @right.on_update
    def go_right(me: Context[Walker], dt: float) -> None:
        data = me.data
        data.x += data.speed * dt

    @left.on_update
    def go_left(me: Context[Walker], dt: float) -> None:
        data = me.data
        data.x -= data.speed * dt

    right.poll(to=left, when=lambda me: me.data.x > 1, do=turn)
    left.poll(to=right, when=lambda me: me.data.x < 0, do=turn)
    return _walk(size, chart)


def tick_mesa_shuffled(size: int) -> Batch:
    return tick_mesa(size, "shuffle_do")


def tick_mesa(size: int, method: str = "do") -> Batch:
    import mesa

    class Agent(mesa.Agent):
        def __init__(self, model: mesa.Model, x: float) -> None:
            super().__init__(model)
            self.x, self.speed, self.turns, self.right = x, 1.0, 0, True

        def step(self, dt: float) -> None:
            if self.right:
                self.x += self.speed * dt
                if self.x > 1:
                    self.right = False
                    self.turns += 1
            else:
                self.x -= self.speed * dt
                if self.x < 0:
                    self.right = True
                    self.turns += 1

    model = mesa.Model()
    last = [Agent(model, number % 60 / 60) for number in range(size)][-1]
    start, done, ticks = last.x, 0, TICKS if size <= 100_000 else 1

    def batch() -> int:
        nonlocal done
        for _ in range(ticks):
            getattr(model.agents, method)("step", DT)
        done += ticks
        check((last.x, last.turns), _expected(start, done, polls_first=False))
        return size * ticks

    return batch


def busy_alone(size: int) -> Batch:
    return _walk(100, Chart.from_dict(WALKER), ticks=300)


def busy_beside_idle(size: int) -> Batch:
    """Half of the others wait for mail, and half for a timer."""
    world = World(rate=60, headless=True)
    idle, waiting = Chart("idle"), Chart("waiting")
    idle.state("asleep").on("wake", to="asleep")
    waiting.state("asleep").after(YEAR, to="asleep")
    for number in range(size):
        world.spawn(waiting if number % 2 else idle)
    return _walk(100, Chart.from_dict(WALKER), world, ticks=300)


def _about_a_year(count: int, size: int) -> int:
    check(abs(count - 365 * size) < 6 * (365 * size) ** 0.5, True)
    return count


def wait_exact(size: int) -> Batch:
    return wait_file(size, timing="exact")


def wait_file(size: int, **options: Any) -> Batch:
    waiting = {"after": {f"random.expovariate(1 / {DAY})": {"to": "waiting", "do": "count += 1"}}}
    chart = Chart.from_dict({"chart": "waiter", "data": {"count": 0}, "states": {"waiting": waiting}})
    return _wait(size, chart, **options)


def wait_callbacks(size: int) -> Batch:
    @dataclass
    class Visits:
        count: int = 0

    def count(me: Context[Visits]) -> None:
        me.data.count += 1

    chart = Chart("waiter", data=Visits)
    chart.state("waiting").after(lambda me: me.random.expovariate(1 / DAY), to="waiting", do=count)
    return _wait(size, chart)


def _wait(size: int, chart: Chart[Any], **options: Any) -> Batch:
    world = World(rate=1000, headless=True, **options)
    refs = [world.spawn(chart) for _ in range(size)]

    def batch() -> int:
        before = sum(ref.data.count for ref in refs)
        world.step(seconds=YEAR)
        return _about_a_year(sum(ref.data.count for ref in refs) - before, size)

    return batch


def wait_simpy(size: int) -> Batch:
    import simpy

    environment, draws, counts = simpy.Environment(), random.Random(1), [0] * size

    def waiter(number: int) -> Any:
        while True:
            yield environment.timeout(draws.expovariate(1 / DAY))
            counts[number] += 1

    for number in range(size):
        environment.process(waiter(number))

    def batch() -> int:
        before = sum(counts)
        environment.run(until=environment.now + YEAR)
        return _about_a_year(sum(counts) - before, size)

    return batch
