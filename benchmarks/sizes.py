"""What large inputs cost beside a tenth of each: `python -m benchmarks.sizes`. Each runs in a fresh process."""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import check
from benchmarks.statecharts import nested_chart
from fsm_actors import Machine, World, load
from fsm_actors.scenario import Run, load_scenario


def chart(size: int, folder: Path) -> Callable[[], None]:
    """Load a ring of states from YAML, and walk it once."""
    states = [f"  s{n}: {{enter: n += 1, on: {{next: s{(n + 1) % size}}}}}" for n in range(size)]
    (folder / "ring.yaml").write_text("\n".join(["chart: ring", "data: {n: 0}", "states:", *states]))

    def work() -> None:
        machine = Machine(load(folder / "ring.yaml"))
        for _ in range(size):
            machine.send("next")
        check(machine.data.n, size + 1)

    return work


def events(size: int, folder: Path) -> Callable[[], None]:
    """Read a CSV file of events, and run them all."""
    counter = {"chart": "counter", "data": {"n": 0}, "states": {"on": {"on": {"add": {"do": "n += event.amount"}}}}}
    (folder / "counter.json").write_text(json.dumps(counter))
    (folder / "events.csv").write_text("at,to,send,amount\n" + "".join(f"{n / 100},c,add,1\n" for n in range(size)))
    scenario = {"actors": [{"chart": "counter.json", "name": "c"}], "events": "events.csv"}
    (folder / "scenario.json").write_text(json.dumps(scenario))
    return lambda: check(Run(load_scenario(folder / "scenario.json")).play()["actors"]["c"]["data"]["n"], size)


def actors(size: int, folder: Path) -> Callable[[], None]:
    """Spawn actors of the nested chart, and send each one event."""

    def work() -> None:
        world, nested = World(headless=True), nested_chart()
        for ref in [world.spawn(nested) for _ in range(size)]:
            ref.send_nowait("jump")
        world.step()
        check(world.counts()["body/legs/air"], size)

    return work


def _people(size: int, folder: Path, swarm: bool) -> Callable[[], None]:
    person = {"chart": "person", "data": {"age": 0, "risk": 0.0, "careful": False}, "states": {"well": {}, "ill": {}}}
    (folder / "person.json").write_text(json.dumps(person))
    with open(folder / "people.csv", "w") as file:
        file.write("name,age,risk,careful,state\n")
        file.writelines(
            f"p{n},{n % 90},{n / size:.7f},{n % 3 == 0},{'well' if n % 10 else 'ill'}\n" for n in range(size)
        )
    scenario = {"actors": [{"chart": "person.json", "from": "people.csv", "swarm": swarm}]}
    (folder / "scenario.json").write_text(json.dumps(scenario))
    return lambda: check(Run(load_scenario(folder / "scenario.json")).world.counts()["ill"], size // 10)


def people_as_actors(size: int, folder: Path) -> Callable[[], None]:
    """Read a population from a CSV file, and spawn an actor for each row."""
    return _people(size, folder, swarm=False)


def people_as_swarm(size: int, folder: Path) -> Callable[[], None]:
    """Read the same file into a swarm."""
    import fsm_actors.swarm  # noqa: F401 (so that NumPy's import is not counted)

    return _people(size, folder, swarm=True)


CASES = {
    "chart": (chart, 10_000, "states"),
    "events": (events, 1_000_000, "rows"),
    "actors": (actors, 1_000_000, "actors"),
    "people_as_actors": (people_as_actors, 1_000_000, "people, as actors"),
    "people_as_swarm": (people_as_swarm, 1_000_000, "people, as a swarm"),
}


def one(name: str, size: int) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the process's peak grew."""
    with tempfile.TemporaryDirectory() as folder:
        work = CASES[name][0](size, Path(folder))
        peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        work()
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        return time.process_time() - start, grown / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    print("| input | a tenth | whole | time | memory |\n|---|---|---|---|---|")
    for name, (_, size, unit) in CASES.items():
        command = [sys.executable, "-m", "benchmarks.sizes", name]
        small, large = (json.loads(subprocess.check_output([*command, str(n)])) for n in (size // 10, size))
        cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)]
        print(f"| {size:,} {unit} | {' | '.join(cells)} | {large[0] / small[0]:.1f}× | {large[1] / small[1]:.1f}× |")


if __name__ == "__main__":
    print(json.dumps(one(sys.argv[1], int(sys.argv[2])))) if sys.argv[1:] else main()
