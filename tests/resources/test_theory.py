"""Seeded queues against the formulas. Each tolerance is about three standard errors of its run."""

from math import factorial
from statistics import fmean

import pytest

from fsm_actors import Chart, World
from tests.counting import lines_run


def arrivals(world, rate, chart, **data):
    source = Chart(f"source{len(world.actors)}")
    source.state("open").after(
        f"random.expovariate({rate})", to="open", do=lambda me: me.world.spawn(chart, data=data or None)
    )
    world.spawn(source)


def customers(stays):
    """Each appends its rank and its time in the system to `stays`. Pre-empted work goes on where it left off."""
    chart = Chart("customer", {"rank": 0})
    chart.state("waiting").acquire("server", to="served", rank="rank", preempt=True)
    chart.state("served").after("random.expovariate(1)", to="gone").on("preempted", push="ousted")
    chart.state("ousted").acquire("server", pop=True, rank="rank", preempt=True)
    chart.state("gone", final=True)
    chart.on_exit(lambda me: stays.append((me.data.rank, me.time_in_state)))
    return chart


def run_queue(servers, load, seconds, rate=60):
    world, stays = World(rate, seed=1, headless=True, timing="exact"), []
    server = world.resource("server", servers)
    arrivals(world, load, customers(stays))
    world.step(seconds=seconds)
    return server, stays


def erlang_b(servers, load):
    return load**servers / factorial(servers) / sum(load**k / factorial(k) for k in range(servers + 1))


@pytest.mark.slow
def test_erlang_c_and_littles_law():
    servers, load, seconds = 4, 2.4, 10_000
    server, _ = run_queue(servers, load, seconds)
    blocked = erlang_b(servers, load)
    chance_of_waiting = blocked / (1 - load / servers * (1 - blocked))
    assert server.mean_wait == pytest.approx(chance_of_waiting / (servers - load), rel=0.15)
    assert server.utilisation == pytest.approx(load / servers, rel=0.03)
    # Little's law is exact, but for the few who are still waiting.
    assert server.mean_waiting == pytest.approx(server.granted / seconds * server.mean_wait, rel=0.002)


def test_erlang_b():
    lost = []
    caller = Chart("caller")
    caller.state("dialling").acquire("line", to="talking").after(0, to="gone", do=lambda: lost.append(1))
    caller.state("talking").after("random.uniform(0, 2)", to="gone")  # the formula holds for any distribution
    caller.state("gone", final=True)
    world = World(seed=1, headless=True, timing="exact")
    line = world.resource("line", 3)
    arrivals(world, 2.5, caller)
    world.step(seconds=4000)
    assert len(lost) / (len(lost) + line.granted) == pytest.approx(erlang_b(3, 2.5), abs=0.015)
    assert line.mean_wait == 0


def test_a_preemptive_priority_queue():
    world, stays, high, low = World(seed=1, headless=True, timing="exact"), [], 0.3, 0.25
    world.resource("server")
    chart = customers(stays)
    arrivals(world, high, chart, rank=1)
    arrivals(world, low, chart, rank=0)
    world.step(seconds=25_000)
    low_stay, high_stay = (fmean(stay for rank, stay in stays if rank == wanted) for wanted in (0, 1))
    assert high_stay == pytest.approx(1 / (1 - high), rel=0.06)  # without pre-emption it would be a quarter more
    assert low_stay == pytest.approx(1 / ((1 - high) * (1 - high - low)), rel=0.1)


def test_the_rate_makes_no_difference():
    runs = [run_queue(4, 3.2, 200, rate) for rate in (1, 60, 1000)]
    first, *others = [(server.mean_wait, server.mean_waiting, server.utilisation, stays) for server, stays in runs]
    assert others == [first, first] and len(first[-1]) > 500


@pytest.mark.slow
@pytest.mark.parametrize("others", ["wait", "renege", "are paused", "hold"])
def test_a_job_costs_the_same_behind_few_or_many(others):
    job = Chart("job", {"rank": 0})
    job.state("waiting").acquire("server", to="served", rank="rank", preempt=True).on("renege", to="waiting")
    job.state("served").on("done", to="waiting").on("preempted", to="waiting")

    def cost(crowd, jobs=100):
        world = World(headless=True, timing="exact")
        server = world.resource("server", crowd if others == "hold" else 1)
        line = [world.spawn(job) for _ in range(crowd)]
        if others == "are paused":
            for actor in line[1:-2]:
                actor.pause()
            line[1:-2] = []
            line[0].send_nowait("done")  # each paused request is passed over once, and never looked at again
            line.append(line.pop(0))
            world.settle()

        def work():
            for _ in range(jobs):
                if others == "hold":
                    world.spawn(job, data={"rank": 1}).stop()
                    world.settle()
                    continue
                if others == "renege":
                    line.append(line.pop(1))
                    line[-1].send_nowait("renege")
                    world.settle()
                line.append(line.pop(0))
                line[-1].send_nowait("done")
                world.settle()

        if others == "hold":  # the first pre-emption sorts the holders
            world.spawn(job, data={"rank": 1}).stop()
            world.settle()
        before, lines = server.granted, lines_run(work)
        assert server.granted - before >= jobs
        return lines

    # Among holders there is a binary search.
    assert cost(100_000 if others == "wait" else 5000) <= (1.15 if others == "hold" else 1.05) * cost(10)
