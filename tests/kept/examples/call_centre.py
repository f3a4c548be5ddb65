"""A year of a call centre in virtual time, with its mean wait checked against the Erlang C formula.

    python examples/call_centre.py [--days N] [--seed N]

Calls arrive at random and last a random time. The queue is the switchboard's deferred events: while no agent is
free it defers `call`, and the calls come back oldest first. The world jumps from each event to the next.
"""

import argparse
from dataclasses import dataclass, field
from math import factorial, sqrt
from statistics import fmean, stdev
from typing import Any

from fsm_actors import ActorRef, Chart, Context, World

AGENTS = 4
GAP = 120.0  # mean seconds between two calls
TALK = 360.0  # mean seconds of a call
BATCHES = 30


@dataclass
class Switchboard:
    free: list[ActorRef[Any]] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)


public: Chart[Any] = Chart("public")
public.state("dialling").after(
    lambda me: me.random.expovariate(1 / GAP),
    to="dialling",
    do=lambda me: me.send("switchboard", "call", at=me.now),
)

agent: Chart[Any] = Chart("agent")
waiting, talking = agent.state("waiting"), agent.state("talking")
waiting.on_enter(lambda me: me.send("switchboard", "ready"))
waiting.on("call", to=talking)
talking.after(lambda me: me.random.expovariate(1 / TALK), to=waiting)

switchboard = Chart("switchboard", Switchboard)
full, taking_calls = switchboard.state("full"), switchboard.state("taking_calls")
full.defer("call")
switchboard.on("ready", to=taking_calls, do=lambda me: me.data.free.append(me.sender))


@taking_calls.handle("call")
def connect(me: Context[Switchboard], event: Any) -> None:
    me.data.waits.append(me.now - event.at)
    me.send(me.data.free.pop(0), "call")
    if not me.data.free:
        me.goto(full)


def simulate(days: float, seed: int = 1) -> list[float]:
    """The seconds that each caller waited."""
    world = World(rate=1000, seed=seed, headless=True)
    board = world.spawn(switchboard, "switchboard")
    for _ in range(AGENTS):
        world.spawn(agent)
    world.spawn(public)
    world.step(seconds=days * 86_400)
    return board.data.waits


def erlang_c() -> float:
    """The mean wait that queueing theory predicts."""
    load = TALK / GAP
    queued = load**AGENTS / factorial(AGENTS) * AGENTS / (AGENTS - load)
    chance_of_waiting = queued / (sum(load**k / factorial(k) for k in range(AGENTS)) + queued)
    return chance_of_waiting * TALK / (AGENTS - load)


def standard_error(waits: list[float]) -> float:
    """Of the mean wait. Neighbouring callers' waits are alike, but the means of long batches are independent."""
    size = len(waits) // BATCHES
    return stdev(fmean(waits[i * size : (i + 1) * size]) for i in range(BATCHES)) / sqrt(BATCHES)


def main() -> int:
    parser = argparse.ArgumentParser(description="Simulates a call centre and checks it against Erlang C.")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.days < 30:
        parser.error("--days must be at least 30, so that each batch is a day or more")
    waits = simulate(options.days, options.seed)
    mean, tolerance = fmean(waits), 3 * standard_error(waits)  # a right model misses this once in about 180 runs
    agrees = abs(mean - erlang_c()) <= tolerance
    print(f"{len(waits):,} calls in {options.days} days")
    print(f"mean wait {mean:.1f} s ± {tolerance:.1f}; Erlang C {erlang_c():.1f} s: {'agrees' if agrees else 'DIFFERS'}")
    return 0 if agrees else 1


if __name__ == "__main__":
    raise SystemExit(main())
