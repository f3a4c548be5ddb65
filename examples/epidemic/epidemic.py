"""An epidemic among a million people in a hundred towns, with a lockdown wherever the hospitals fill.

    python examples/epidemic/epidemic.py [--people N] [--days N] [--seed N] [--out FILE]

Needs the extras `swarm` and `plot`. person.yaml says what one person does. This file does what joins them: it
works out each town's risk from its sick.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from fsm_actors import load
from fsm_actors.swarm import Swarm

DAY = 86_400.0
TOWNS = 100  # in a ring
CONTACTS = 0.4  # infections a day by one who mingles, if all others can catch it
TRAVEL = 0.1  # the share of a town's risk that comes from its two neighbours
FULL = 0.002  # the share of a town in hospital at which it locks down


def simulate(people: int, days: int, seed: int = 1) -> list[Counter[str]]:
    """The count in each state, for each day."""
    rng = np.random.default_rng(seed)
    chart = load(Path(__file__).with_name("person.yaml"), bindings={"day": DAY})
    town = np.arange(people) * TOWNS // people
    crowd = Swarm(chart, people, data={"town": town, "careful": rng.random(people) < 0.7}, seed=seed)
    sizes = np.maximum(np.bincount(town, minlength=TOWNS), 1)

    def share(mask):
        return np.bincount(town[mask], minlength=TOWNS) / sizes

    crowd[rng.choice(people, min(people, 20), replace=False)].send("infect")
    counts, was_full = [crowd.counts()], np.zeros(TOWNS, bool)
    for _ in range(days):
        sick, out = crowd.is_in("infectious"), crowd.is_in("mingling")
        spread = CONTACTS * (share(sick & out) + 0.2 * share(sick & ~out))
        risk = (1 - TRAVEL) * spread + TRAVEL * (np.roll(spread, 1) + np.roll(spread, -1)) / 2
        crowd.set(risk=risk[town])
        full = share(crowd.is_in("hospital")) > FULL
        crowd[(full & ~was_full)[town]].send("lockdown")
        was_full = full
        crowd.tick(DAY)
        counts.append(crowd.counts())
    return counts


def plot(counts: list[Counter[str]], people: int, path: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "Health": ["health/susceptible", "health/recovered"],
        "Illness": ["health/exposed", "health/infectious", "health/hospital", "health/dead"],
        "Daily life": ["life/mingling", "life/at_home", "life/away", "life/gone"],
    }
    figure = Figure(figsize=(9, 9), layout="constrained")
    figure.suptitle(f"An epidemic among {people:,} people")
    for axes, (title, states) in zip(figure.subplots(3, sharex=True), panels.items(), strict=True):
        for state in states:
            axes.plot([day[state] for day in counts], label=state.partition("/")[2].replace("_", " "))
        axes.set(title=title, ylabel="people", xlim=(0, max(len(counts) - 1, 1)), ylim=(0, None))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.grid(alpha=0.3)
    axes.set_xlabel("day")
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("epidemic.png"))
    options = parser.parse_args(arguments)
    if options.people < 1 or options.days < 0 or options.seed < 0:
        parser.error("--people must be at least 1, and --days and --seed at least 0")
    if not options.out.parent.is_dir():
        parser.error(f"there is no folder {options.out.parent}; make it, or choose another --out")
    counts = simulate(options.people, options.days, options.seed)
    plot(counts, options.people, options.out)
    peak = max(range(len(counts)), key=lambda day: counts[day]["health/infectious"])
    print(f"peak: {counts[peak]['health/infectious']:,} infectious on day {peak}")
    print(f"dead: {counts[-1]['health/dead']:,} after {options.days} days")
    print(f"wrote {options.out}")


if __name__ == "__main__":
    main()
