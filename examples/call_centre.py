"""A year of a call centre in virtual time, with its figures beside those of the Erlang C formula.

    python examples/call_centre.py [--days N] [--seed N]

Calls arrive at random and last a random time. Each caller is an actor that queues for the resource `agents`. With
exact timing the world jumps from each event to the next, so its rate does not matter.
"""

import argparse
from math import factorial, sqrt
from statistics import fmean, stdev
from typing import Any, NamedTuple

from fsm_actors import Chart, World

AGENTS = 4
GAP = 120.0  # mean seconds between two calls
TALK = 360.0  # mean seconds of a call
BATCHES = 30

caller: Chart[Any] = Chart("caller")
caller.state("on_hold").acquire("agents", to="talking")
caller.state("talking").after(lambda me: me.random.expovariate(1 / TALK), to="hung_up")
caller.state("hung_up", final=True)

public: Chart[Any] = Chart("public")
public.state("dialling").after(lambda me: me.random.expovariate(1 / GAP), to="dialling", do=lambda me: me.spawn(caller))


class Figures(NamedTuple):
    calls: float
    mean_wait: float
    mean_waiting: float
    utilisation: float


def simulate(days: float, seed: int = 1) -> list[Figures]:
    """The figures of each of `BATCHES` equal parts of the run."""
    world = World(seed=seed, headless=True, timing="exact")
    agents = world.resource("agents", capacity=AGENTS)
    world.spawn(public)
    batches = []
    for _ in range(BATCHES):
        agents.reset_stats()
        world.step(seconds=days * 86_400 / BATCHES)
        batches.append(Figures(agents.granted, agents.mean_wait, agents.mean_waiting, agents.utilisation))
    return batches


def erlang_c(days: float) -> Figures:
    """What queueing theory predicts for one batch."""
    load = TALK / GAP
    queued = load**AGENTS / factorial(AGENTS) * AGENTS / (AGENTS - load)
    chance_of_waiting = queued / (sum(load**k / factorial(k) for k in range(AGENTS)) + queued)
    wait = chance_of_waiting * TALK / (AGENTS - load)
    return Figures(days * 86_400 / BATCHES / GAP, wait, wait / GAP, load / AGENTS)


def report(days: float, seed: int = 1) -> bool:
    """Prints the figures, and returns whether all are within three standard errors of the theory's."""
    labels = "calls in a batch", "mean wait (s)", "callers on hold", "utilisation"
    columns, all_agree = zip(*simulate(days, seed), strict=True), True
    print(f"{f'{days:g} days':18}{'simulated':>19}{'Erlang C':>11}")
    for label, values, expected in zip(labels, columns, erlang_c(days), strict=True):
        # Neighbouring callers' waits are alike, but the means of long batches are independent.
        mean, tolerance = fmean(values), 3 * stdev(values) / sqrt(BATCHES)
        agrees = abs(mean - expected) <= tolerance
        all_agree &= agrees
        print(f"{label:18}{mean:10.3f} ± {tolerance:6.3f}{expected:11.3f}  {'agrees' if agrees else 'DIFFERS'}")
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description="Simulates a call centre and checks it against Erlang C.")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.days < 30:
        parser.error("--days must be at least 30, so that each batch is a day or more")
    return 0 if report(options.days, options.seed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
