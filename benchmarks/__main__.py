"""Runs each contender in fresh processes, interleaved, and prints the best figures and their ratios as a table.

A shared machine has slow spells that last for seconds. They only ever take speed away, and a median lands in one as
often as not, so the best figure of each contender gives the steadier ratio.
"""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.targets import TARGETS, Target

Run = tuple[str, str, int]
_ONE_SIZE = ("import", "recording")
_IMPORT = "import time; start = time.perf_counter(); {}; print(1 / (time.perf_counter() - start))"


def measure(kind: str, name: str, size: int) -> float:
    arguments = (
        ["-c", _IMPORT.format(name)] if kind == "import" else ["-m", "benchmarks.measure", kind, name, str(size)]
    )
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # an installed package is compiled already
    with TemporaryDirectory() as scratch:  # a contender's process ends abruptly, so it cannot tidy up
        return float(subprocess.check_output([sys.executable, *arguments], env=environment | {"TMPDIR": scratch}))


def runs_of(target: Target, larger: bool) -> list[Run]:
    runs = [(target.kind, name, target.size) for name in (target.ours, *target.peers)]
    return (
        [*runs, (target.kind, target.ours, 10 * target.size)] if larger and target.workload not in _ONE_SIZE else runs
    )


def short(figure: float) -> str:
    scale, letter = next((scale, letter) for scale, letter in [(1e6, "M"), (1e4, "k"), (0, "")] if figure >= scale)
    return f"{figure / {'M': 1e6, 'k': 1e3, '': 1}[letter]:.3g}{letter}" if scale else f"{figure:,.0f}"


def row(target: Target, figures: dict[Run, float]) -> tuple[list[str], bool]:
    ours = figures[target.kind, target.ours, target.size]
    best = (min if target.kind == "bytes" else max)(
        target.peers, key=lambda peer: figures[target.kind, peer, target.size]
    )
    theirs = figures[target.kind, best, target.size]
    larger = figures.get((target.kind, target.ours, 10 * target.size))
    if target.goal is None:
        met, goal = True, ""
    elif target.kind == "bytes":
        met, goal = ours < target.goal, f"under {target.goal:,}"
    else:
        met, goal = ours / theirs >= target.goal, f"{round(target.goal, 2):g}×"
    return [
        f"{target.workload}, {target.unit}",
        f"{target.ours.rpartition('.')[2]} {short(ours)}",
        f"{best.rpartition('.')[2]} {short(theirs)}",
        f"{ours / theirs:.3g}×",
        goal + ("" if met else " MISSED"),
        short(larger) if larger else "",
    ], met


def main() -> int:
    names = list(dict.fromkeys(target.workload for target in TARGETS))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"some of: {' '.join(names)}")
    parser.add_argument("--repeats", type=int, default=5, help="fresh processes for each figure")
    parser.add_argument("--quick", action="store_true", help="leave out the runs at ten times the size")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {unknown.pop()!r}")
    machine = f"CPython {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, best of {options.repeats}\n")
    print("| workload | fsm_actors | best peer | ratio | goal | ours at 10× the size |\n|---|---|---|---|---|---|")
    all_met = True
    for name in options.workloads or names:
        targets = [target for target in TARGETS if target.workload == name]
        samples: dict[Run, list[float]] = {run: [] for target in targets for run in runs_of(target, not options.quick)}
        for _ in range(options.repeats):
            for run, taken in samples.items():
                taken.append(measure(*run))
        figures = {run: (min if run[0] == "bytes" else max)(taken) for run, taken in samples.items()}
        for target in targets:
            cells, met = row(target, figures)
            all_met &= met
            print(f"| {' | '.join(cells)} |", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
