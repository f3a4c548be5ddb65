"""Ten million messages with constant spawning and stopping. Exits with 1 if memory grows.

    python -m benchmarks.soak [--messages N]

Workers pass tokens around, and each lives for a few dozen messages. They use all that a world keeps track of:
children, watches, subscriptions, long timers, delayed mail, tasks, asks, restarts and dead letters.
"""

from __future__ import annotations

import argparse
import gc
import sys
from time import perf_counter
from typing import NamedTuple

import anyio

from fsm_actors import ActorStopped, Chart, Context, Every, Restart, World

WORKERS = 500
SAMPLES = 20
WARM_UP = 4  # samples, during which caches and the allocator's pools fill
GROWTH = 1.1  # what the later samples may reach, against the earlier ones

worker = Chart("worker", data={"seat": 0, "left": 0})
working = worker.state("working", subscribe="news").on("news").after("1d", to="retired")
worker.state("retired", final=True)
waiter = Chart("waiter")
boss = Chart("boss")


@working.handle("token")
def pass_on(me: Context) -> None:
    me.data.left -= 1
    me.send(me.shared.seats[(7 * me.data.seat + 13 * me.data.left) % WORKERS], "token")
    if me.data.left == 0:
        match me.data.seat % 8:
            case 0:
                raise RuntimeError("a fault for the supervisor")
            case 1:
                me.ref.stop(grace=1)
            case 2:
                me.stop()
            case _:
                me.goto("retired")


@working.on_enter
def begin(me: Context) -> None:
    me.data.left = me.random.randrange(20, 80)
    me.send_after("1d", me.ref, "token")
    if me.data.seat % 50 == 0:
        me.spawn(waiter)


@waiter.task
async def ask_and_wait(me: Context) -> None:
    try:
        await me.ask(me.parent, "news")
    except ActorStopped:
        return
    await me.sleep("1d")


def hire(me: Context, seat: int) -> None:
    options = {"on_error": Restart(limit=1, period="1d"), "update": Every(3) if seat % 10 == 0 else None}
    me.shared.seats[seat] = ref = me.spawn(worker, data={"seat": seat}, **options)
    me.shared.spawned += 1
    me.watch(ref)


boss.on_enter(lambda me: [hire(me, seat) for seat in range(WORKERS)])
boss.on("stopped", do=lambda me, event: hire(me, event.actor.data.seat))
boss.on("error.execution")
boss.every(0.1, do=lambda me: me.publish("news"))
boss.on_update(lambda me: [me.send(ref, "token") for ref in me.shared.seats[::4]])  # for those that die as dead letters


class Sample(NamedTuple):
    blocks: int  # that Python has allocated, after a collection
    peak: float  # the most megabytes that the process has had; 0 where the system does not tell


def measure() -> Sample:
    gc.collect()
    if sys.platform == "win32":
        return Sample(sys.getallocatedblocks(), 0)
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Sample(sys.getallocatedblocks(), peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


async def soak(messages: int) -> list[Sample]:
    samples, began = [], perf_counter()
    print(f"{'messages':>12} {'spawned':>9} {'restarts':>9} {'dead':>9} {'blocks':>9} {'peak MB':>8} {'seconds':>8}")
    async with World(rate=60, headless=True, max_rounds=5) as world:
        world.shared.seats, world.shared.spawned = [None] * WORKERS, 0
        world.spawn(boss, on_error="stop")
        for part in range(1, SAMPLES + 1):
            while (stats := world.stats).mail < messages * part / SAMPLES:
                await world.run(ticks=1)
            samples.append(sample := measure())
            counts = f"{stats.mail:>12,} {world.shared.spawned:>9,} {stats.restarts:>9,} {stats.dead_letters:>9,}"
            print(f"{counts} {sample.blocks:>9,} {sample.peak:>8.1f} {perf_counter() - began:>8.1f}", flush=True)
    return samples


def has_grown(samples: list[Sample]) -> bool:
    """Cancelled timers are weeded out in batches, so the figures are a sawtooth: its late low must stay down."""
    early, late = samples[WARM_UP : 2 * WARM_UP], samples[-WARM_UP:]
    return any(
        min(sample[figure] for sample in late) > GROWTH * max(sample[figure] for sample in early) for figure in (0, 1)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=10_000_000)
    grown = has_grown(anyio.run(soak, parser.parse_args().messages))
    print("Memory has grown." if grown else "Memory is flat.")
    return int(grown)


if __name__ == "__main__":
    sys.exit(main())
