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
from decimal import Decimal
from functools import partial
from pathlib import Path

from fsm_actors import Machine, World, load
from fsm_actors.durable import DurableWorld
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.store import Replay, record, resume
from fsm_actors.swarm import Swarm
from tests.kept import depot, harbour, seeded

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


# The harbour: exact timing, a calendar, a space, a resource, sub-behaviours, own classes and imported charts


def harbour_summary(world):
    crane, ledger = world.resources["crane"], world["booth"].data
    cargo = {ref.name: ref.data.cargo for ref in world.select(harbour.ship)}
    facts = {"cargo": cargo, "crane": [crane.in_use, crane.waiting], "tolls": len(ledger.tolls)}
    return {**summary(world), **facts, "opened": str(ledger.opened), "counts": world.counts()}


def run_harbour(timing):
    world = harbour.new_world(timing)
    digests = [harbour.run_to(world, tick).digest() for tick in range(0, 80, 4)]
    return {**harbour_summary(world), "all": checksum(digests)}


def save_harbour(timing, path):
    write(path, harbour.run_to(harbour.new_world(timing), 25).snapshot())


def restore_harbour(path):
    world = World.restore(read(path), harbour.CHARTS, headless=True)
    return [harbour_summary(world), harbour_summary(harbour.run_to(world, 70))]


def record_harbour(timing, path):
    with record(world := harbour.new_world(timing), path, check_every=5, snapshot_every=20):
        harbour.run_to(world, 50)


def replay_and_resume_harbour(timing, path):
    replayed = replay(harbour.CHARTS, path)
    with resume(world := harbour.new_world(timing), path, harbour.CHARTS):
        harbour.run_to(world, 70)
    return [replayed, harbour_summary(world)]


def save_booth(path):
    machine = Machine.attach(harbour.booth, harbour.Ledger(), start=harbour.START)
    machine.send(harbour.Toll(5))
    machine.tick(1)
    write(path, machine.snapshot())


def restore_booth(path):
    machine = Machine.restore(harbour.booth, read(path))
    machine.tick(3.5)
    return [machine.data.status, str(machine.data.opened), [toll.cents for toll in machine.data.tolls]]


def save_compiled_swarm(path):
    spread(
        swarm := Swarm(
            depot.person, 40, data={"risk": 0.1}, seed=4, state=["exposed", "susceptible"] * 20, compiled=True
        )
    )
    write(path, swarm.snapshot())


def restore_compiled_swarm(path):
    """It is not run, since compiling takes seconds."""
    swarm = Swarm.restore(depot.person, read(path))
    return [swarm.digest(), swarm.counts(), swarm.snapshot()["compiled"]]


def record_example(name, *sets):
    options = [word for each in sets for word in ("--set", each)]
    return lambda path: command("run", EXAMPLES / name, *options, "--until", "8s", "--record", path)


def replay_scenario(path):
    """The recording holds the scenario's files, so the example may change."""
    with Replay(path) as recording:
        return summary(recording.seek(from_start=True))


# The harbour's office: durable actors

NOON = 1_901_188_800.0
DAY = 86_400


def office(path, now, **shared):
    return DurableWorld(path, charts=[harbour.invoice], clock=lambda: now, shared=shared)


async def store_invoices(path):
    """Leaves timers, delayed and deferred mail, a key, a running task, an item set aside and an ended actor."""
    began = asyncio.Event()

    async def book(name):
        if name == "running":
            began.set()
            await asyncio.Future()
        return f"receipt for {name}"

    async with office(path, NOON, most=10, book=book) as world:
        names = ("ended", "paid", "refused", "running")
        ended, paid, refused, running = [await world.spawn(harbour.invoice, name) for name in names]
        await paid.once("first").ask(harbour.Payment(Decimal("2.50")))
        await refused.send(harbour.Payment(Decimal(11)))
        for ref in (ended, running):
            await ref.send("archive")
            await ref.send("close")
        await ended.wait_for("archived")
        await began.wait()
        assert len(await world.set_aside()) == 1


async def open_invoices(path):
    async def book(name):
        return f"late receipt for {name}"

    async def look(world):
        await world.settle()
        readings = [await world[name].read() for name in ("ended", "paid", "refused", "running")]
        return [
            [each.states, each.outcome, str(each.data.payments), each.data.receipt, each.data.reminders]
            for each in readings
        ]

    async with office(path, NOON + 2 * DAY, most=20, book=book) as world:
        repeated = await world["paid"].once("first").ask(harbour.Payment(Decimal("2.50")))
        [item] = await world.set_aside()
        await world.retry(item)
        seen = [str(repeated), item.error.partition(";")[0], await look(world)]
    async with office(path, NOON + 4 * DAY) as world:
        await world.settle()
        return [*seen, await world.counts()]


def blocking(function, **options):
    return lambda *arguments: asyncio.run(function(*arguments, **options))


RUNS = {
    **{f"frozen {name}": partial(scenario, FROZEN / name) for name in SHORT},
    "example towns": partial(scenario, EXAMPLES / "towns"),
    **{f"example {case.__name__}": case for case in (call_centre, epidemic, device_fleet)},
    **{f"seeded world {seed}": partial(run_seeded, seed) for seed in [*range(12), 24, 46, 99, 126]},
    "swarm": lambda: spread(depot.crowd(500)),
    "depot": blocking(run_depot),
    **{f"harbour with {timing} timing": partial(run_harbour, timing) for timing in ("tick", "exact")},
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
    "harbour-tick.json": (partial(save_harbour, "tick"), restore_harbour),
    "harbour-exact.json": (partial(save_harbour, "exact"), restore_harbour),
    "harbour-exact.db": (partial(record_harbour, "exact"), partial(replay_and_resume_harbour, "exact")),
    "booth.json": (save_booth, restore_booth),
    "compiled-swarm.json": (save_compiled_swarm, restore_compiled_swarm),
    "virus.db": (record_example("virus/scenario.yaml"), replay_scenario),
    "flocking.db": (record_example("flocking/swarm.yaml", "birds=12", "side=30"), replay_scenario),
    "invoices.db": (blocking(store_invoices), blocking(open_invoices)),
}


def result(name, folder, scratch):
    """What the code that is imported gives for a case, as JSON values. A file is copied first, as a resume writes."""
    if name in RUNS:
        return json.loads(json.dumps(RUNS[name]()))
    (copy := scratch / name).write_bytes((folder / name).read_bytes())
    return json.loads(json.dumps(FILES[name][1](copy)))
