"""A machine shop whose one repairman drops his chores whenever a machine breaks, with its figures beside the theory's.

    python examples/machine_shop.py [--weeks N] [--seed N]

A broken machine pushes its work aside, queues for the repairman with a high rank, and pops back to the half-made part.
The chore that it pre-empts does the same: it pushes a state that queues again, and pops on the grant. A pushed state's
timer stands still, so both go on with the time that they had left.

Chores never delay a repair, so the machines follow the machine repair model (M/M/1 with a finite source), and the
chores get all the time that is left.
"""

import argparse
from math import perm
from typing import Any

from fsm_actors import Chart, World

MACHINES = 6
MINUTE = 60.0
WEEK = 7 * 24 * 60 * MINUTE
PART = 45 * MINUTE  # to make one
UPTIME = 300 * MINUTE  # mean work between two breakdowns
REPAIR = 30 * MINUTE  # mean
CHORE = 40 * MINUTE

machine: Chart[Any] = Chart("machine", {"parts": 0})
running = machine.state("running").every(PART, do="parts += 1")
running.state("wearing").after(lambda me: me.random.expovariate(1 / UPTIME), to="worn")
running.state("worn").on_enter(lambda me: me.push("broken"))
running["worn"].on_resume(lambda me: me.goto("wearing"))
broken = machine.state("broken")
broken.state("waiting").acquire("repairman", rank=1, preempt=True, to="in_repair")
broken.state("in_repair").after(lambda me: me.random.expovariate(1 / REPAIR), pop=True)

chores: Chart[Any] = Chart("chores", {"done": 0, "interrupted": 0})
chores.state("waiting").acquire("repairman", to="sweeping")
sweeping = chores.state("sweeping").after(CHORE, to="waiting", do="done += 1")
sweeping.on("preempted", push="put_off", do="interrupted += 1")
chores.state("put_off").acquire("repairman", pop=True)


def simulate(weeks: float, seed: int = 1) -> dict[str, float]:
    """Counts for each week."""
    world = World(seed=seed, headless=True, timing="exact")
    world.resource("repairman")
    machines, todo = [world.spawn(machine) for _ in range(MACHINES)], world.spawn(chores)
    world.step(seconds=weeks * WEEK)
    return {
        "parts made": sum(one.data.parts for one in machines) / weeks,
        "chores done": todo.data.done / weeks,
        "chores interrupted": todo.data.interrupted / weeks,
    }


def theory() -> dict[str, float]:
    all_running = 1 / sum(perm(MACHINES, down) * (REPAIR / UPTIME) ** down for down in range(MACHINES + 1))
    mean_running = (1 - all_running) * UPTIME / REPAIR  # as many break as are repaired
    return {
        "parts made": mean_running * WEEK / PART,
        "chores done": all_running * WEEK / CHORE,
        "chores interrupted": all_running * MACHINES * WEEK / UPTIME,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulates a machine shop beside the machine repair model.")
    parser.add_argument("--weeks", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.weeks < 1:
        parser.error("--weeks must be at least 1")
    found = simulate(options.weeks, options.seed)
    print(f"{'in a week':20}{'simulated':>10}{'theory':>10}")
    for label, expected in theory().items():
        print(f"{label:20}{found[label]:10.1f}{expected:10.1f}")


if __name__ == "__main__":
    main()
