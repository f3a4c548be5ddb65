"""What is asked of each release, through the public API alone. Add cases, but never change one.

A case in `RUNS` gives its result from nothing. One in `FILES` has a function that writes a file, which only the
release calls, and one that gives a result from that file.
"""

import asyncio
import hashlib
import json
import os
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

from fsm_actors import Machine, World, load
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.store import Replay, record, resume
from fsm_actors.swarm import Swarm
from tests.kept import depot, seeded

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
FROZEN = HERE / "examples"
SHORT = {"skirmish": ("20s", "size=6"), "towns": ("30s", "people=300")}


def checksum(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def summary(world):
    """The digest, and what it leaves out or would make hard to read."""
    counted = {name: getattr(world.stats, name) for name in ("mail", "unhandled", "dead_letters", "restarts")}
    return {"tick": world.tick, "digest": world.digest(), "actors": len(world.actors), **counted}


def read(path):
    return json.loads(path.read_text())


def write(path, saved):
    path.write_text(json.dumps(saved, separators=(",", ":")) + "\n")


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "fsm_actors", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


# The examples


def scenario(folder):
    until, size = SHORT[folder.name]
    result = Run(load_scenario(folder / "scenario.yaml").vary(until=until, sets=[size])).play()
    return {key: result[key] for key in ("tick", "digest", "measures")}


def call_centre():
    waits = runpy.run_path(str(FROZEN / "call_centre.py"))["simulate"](1)
    return {"calls": len(waits), "waits": checksum(waits)}


def epidemic():
    counts = runpy.run_path(str(EXAMPLES / "epidemic" / "epidemic.py"))["simulate"](2000, 60)
    return {"last": counts[-1], "all": checksum(counts)}


def device_fleet():
    fleet = runpy.run_path(str(EXAMPLES / "device_fleet" / "fleet.py"))
    return asyncio.run(fleet["run"]("3h", fleet["Gateway"](), devices=6))


def record_skirmish(path):
    command("run", FROZEN / "skirmish" / "scenario.yaml", "--set", "size=3", "--until", "8s", "--record", path)


def replay_and_resume_skirmish(path):
    folder = FROZEN / "skirmish"
    replayed = json.loads(command("replay", path, "--python", folder / "rules.py", "--json"))
    resumed = json.loads(command("run", folder / "scenario.yaml", "--until", "12s", "--resume", path, "--json"))
    return [[result[key] for key in ("tick", "digest", "measures")] for result in (replayed, resumed)]


# Machines and swarms


def drive(machine, steps):
    seen = []
    for step in steps:
        machine.send(seeded.EVENTS[step * step // 3 % 4])
        machine.tick(0.13)
        data = machine.data
        seen.append([machine.states, machine.stacks, data.n, data.x, data.log, sorted(data.tags), machine.unhandled])
    return {"states": machine.states, "n": machine.data.n, "all": checksum(seen)}


def save_machine(seed, path):
    machine = Machine(seeded.random_chart(seed, seeded.SOLO), seed=seed)
    drive(machine, range(15))
    write(path, machine.snapshot())


def restore_machine(seed, path):
    return drive(Machine.restore(seeded.random_chart(seed, seeded.SOLO), read(path)), range(15, 40))


def spread(swarm):
    for _ in range(12):
        swarm.tick(0.1)
    swarm.send("lockdown")
    return {"digest": swarm.digest(), "counts": swarm.counts()}


def save_swarm(path):
    spread(swarm := depot.crowd(40))
    write(path, swarm.snapshot())


def restore_swarm(path):
    swarm = Swarm.restore(depot.person, read(path))
    return [swarm.digest(), spread(swarm)]


# Seeded worlds


def seeded_world(seed):
    return seeded.random_world(seed, seeded.random_charts(seed))


def run_seeded(seed):
    world = seeded_world(seed)
    digests = [seeded.run_to(world, tick, seed).digest() for tick in range(80)]
    return {**summary(world), "all": checksum(digests)}


def save_seeded(seed, path):
    write(path, seeded.run_to(seeded_world(seed), 28, seed).snapshot())


def restore_seeded(seed, path):
    world = World.restore(read(path), seeded.random_charts(seed), headless=True)
    return [summary(world), summary(seeded.run_to(world, 60, seed))]


def record_seeded(seed, path):
    with record(world := seeded_world(seed), path, check_every=4, snapshot_every=15):
        seeded.run_to(world, 40, seed)


def replay(charts, path):
    with Replay(path, charts) as recording:
        ticks = [recording.last * share // 4 for share in (3, 1, 2)]
        return [*(recording.seek(tick).digest() for tick in ticks), summary(recording.seek(from_start=True))]


def replay_and_resume_seeded(seed, path):
    replayed = replay(seeded.random_charts(seed), path)
    with resume(world := seeded_world(seed), path, seeded.random_charts(seed)):
        seeded.run_to(world, 60, seed)
    return [replayed, summary(world), replay(seeded.random_charts(seed), path)]


# The depot: tasks, calls and a swarm


async def run_depot():
    async with World(rate=10, seed=3, headless=True) as world:
        depot.populate(world)
        digests = []
        for tick in range(70):
            await depot.run_to(world, tick)
            digests.append(world.digest())
        return {**summary(world), "reports": world["office"].data.reports, "all": checksum(digests)}


async def save_depot(path):
    """At a tick at which a task runs and no handler does, so that a restore starts the task anew."""
    async with World(rate=10, seed=3, headless=True) as world:
        await depot.run_to(depot.populate(world), 6)
        assert world.select(state="loading")
        write(path, world.snapshot())


async def restore_depot(path):
    async with World.restore(read(path), depot.CHARTS, headless=True) as world:
        first = summary(world)
        await depot.run_to(world, 60)
        return [first, summary(world)]


async def record_depot(path, *, live=False, crash_at=None):
    async with World(rate=10, seed=3, headless=not live) as world:
        depot.populate(world)
        if crash_at:
            world.after_tick(lambda world: world.tick == crash_at and os._exit(9))
        with record(world, path, check_every=3, snapshot_every=10, commit_every=0 if crash_at else 0.5):
            await depot.run_to(world, 45)


def crash_depot(path):
    program = "import asyncio, sys, tests.kept.cases as c; asyncio.run(c.record_depot(sys.argv[1], crash_at=30))"
    assert subprocess.run([sys.executable, "-c", program, str(path)]).returncode == 9


async def resume_depot(path):
    async with World(rate=10, seed=3, headless=True) as world, resume(depot.populate(world), path, depot.CHARTS):
        first = summary(world)
        await depot.run_to(world, 60)
        return [first, summary(world)]


def replay_and_resume_depot(path):
    return [replay(depot.CHARTS, path), asyncio.run(resume_depot(path)), replay(depot.CHARTS, path)]


# The keeper: a chart from a file. Only the first release wrote these.


def restore_keeper(path):
    machine = Machine.restore(load(HERE / "keeper.yaml"), read(path))
    first = [machine.states, machine.stacks]
    machine.tick(1)
    return [first, [machine.states, machine.data.pages, machine.data.luck]]


def restore_keepers(path):
    world = World.restore(read(path), [load(HERE / "keeper.yaml")], headless=True)
    first = summary(world)
    world.step(40 - world.tick)
    return [first, summary(world)]


def blocking(function, **options):
    return lambda *arguments: asyncio.run(function(*arguments, **options))


RUNS = {
    **{f"frozen {name}": partial(scenario, FROZEN / name) for name in SHORT},
    "example towns": partial(scenario, EXAMPLES / "towns"),
    **{f"example {case.__name__}": case for case in (call_centre, epidemic, device_fleet)},
    **{f"seeded world {seed}": partial(run_seeded, seed) for seed in [*range(12), 24, 46, 99, 126]},
    "swarm": lambda: spread(depot.crowd(500)),
    "depot": blocking(run_depot),
}

FILES = {
    **{
        f"machine-{seed}.json": (partial(save_machine, seed), partial(restore_machine, seed)) for seed in (30, 106, 112)
    },
    "swarm.json": (save_swarm, restore_swarm),
    **{f"world-{seed}.json": (partial(save_seeded, seed), partial(restore_seeded, seed)) for seed in (3, 7, 11)},
    "world.db": (partial(record_seeded, 11), partial(replay_and_resume_seeded, 11)),
    "depot.json": (blocking(save_depot), blocking(restore_depot)),
    "depot-live.db": (blocking(record_depot, live=True), partial(replay, depot.CHARTS)),
    "depot-crashed.db": (crash_depot, replay_and_resume_depot),
    "skirmish.db": (record_skirmish, replay_and_resume_skirmish),
    "keeper-machine.json": (None, restore_keeper),
    "keeper-world.json": (None, restore_keepers),
    "keeper-recording.db": (None, partial(replay, ())),
}


def result(name, folder, scratch):
    """What the code that is imported gives for a case, as JSON values. A file is copied first, as a resume writes."""
    if name in RUNS:
        return json.loads(json.dumps(RUNS[name]()))
    (copy := scratch / name).write_bytes((folder / name).read_bytes())
    return json.loads(json.dumps(FILES[name][1](copy)))
