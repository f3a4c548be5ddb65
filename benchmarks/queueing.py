"""Customers a second through an M/M/4 queue at a load of 0.8, with an actor or a process for each customer.

A batch is about `size` customers. It checks their number, and that the mean wait so far is near Erlang C's.
"""

from __future__ import annotations

import random
from typing import Any

from benchmarks.common import Batch, check
from fsm_actors import Chart, World

SERVERS = 4
ARRIVALS = 3.2  # a second; a service takes one second
MEAN_WAIT = 0.7455


def _checked(served: int, size: int, total: int, mean_wait: float) -> int:
    check(abs(served - size) < 6 * size**0.5 + 50, True)
    check(abs(mean_wait - MEAN_WAIT) < 80 / total**0.5, True)
    return served


def _customer() -> Chart[Any]:
    states = {
        "waiting": {"acquire": {"resource": "server", "to": "served"}},
        "served": {"after": {"random.expovariate(1.0)": "gone"}},
        "gone": {"final": True},
    }
    return Chart.from_dict({"chart": "customer", "states": states})


def ours(size: int) -> Batch:
    world, customer = World(headless=True, timing="exact"), _customer()
    server = world.resource("server", SERVERS)
    source: Chart[Any] = Chart("source")
    source.state("open").after(f"random.expovariate({ARRIVALS})", to="open", do=lambda: world.spawn(customer))
    world.spawn(source)

    def batch() -> int:
        before = server.granted
        world.step(seconds=size / ARRIVALS)
        return _checked(server.granted - before, size, server.granted, server.mean_wait)

    return batch


def with_simpy(size: int) -> Batch:
    import simpy

    environment, draws = simpy.Environment(), random.Random(1)
    server = simpy.Resource(environment, SERVERS)
    granted, waited = 0, 0.0

    def customer() -> Any:
        nonlocal granted, waited
        arrived = environment.now
        with server.request() as request:
            yield request
            granted, waited = granted + 1, waited + environment.now - arrived
            yield environment.timeout(draws.expovariate(1.0))

    def source() -> Any:
        while True:
            yield environment.timeout(draws.expovariate(ARRIVALS))
            environment.process(customer())

    environment.process(source())

    def batch() -> int:
        before = granted
        environment.run(until=environment.now + size / ARRIVALS)
        return _checked(granted - before, size, granted, waited / granted)

    return batch


def behind_many(size: int) -> Batch:
    """`size` jobs take turns at one server, each joining the back of the queue when it is done."""
    job: Chart[Any] = Chart("job")
    job.state("waiting").acquire("server", to="served")
    job.state("served").after(1, to="waiting")
    world = World(headless=True, timing="exact")
    server = world.resource("server")
    for _ in range(size):
        world.spawn(job)

    def batch() -> int:
        before = server.granted
        world.step(seconds=5000)
        check((server.granted - before, server.waiting), (5000, size - 1))
        return 5000

    return batch


def behind_few(size: int) -> Batch:
    return behind_many(10)
