"""A fleet of sensors that report to a gateway which has outages, run by firmware which crashes.

    python examples/device_fleet/fleet.py                    # a simulated day
    python examples/device_fleet/fleet.py --live --for 60s   # the same code on the wall clock

A device retries with a growing, jittered delay. A circuit breaker that all devices share keeps them from
hammering a gateway that is down. A site supervises its devices, and replaces one that crashes too often.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, field

import anyio

from fsm_actors import Chart, Context, Event, Restart, World


@dataclass
class Gateway:
    """The far end, simulated. For a real one, let `request` be `await me.call(client.post, ...)`."""

    outages: tuple[tuple[float, float], ...] = ((20, 40), (3 * 3600, 4 * 3600), (15 * 3600, 15.25 * 3600))
    loss: float = 0.02  # the share of requests that are never answered
    crashes: float = 0.002  # the share of readings on which the firmware crashes
    tally: Counter[str] = field(default_factory=Counter)

    async def request(self, me: Context, what: str) -> None:
        await me.sleep(me.random.uniform(0.05, 0.4))
        if any(start <= me.now < end for start, end in self.outages):
            self.tally["refused"] += 1
            raise ConnectionRefusedError
        if me.random.random() < self.loss:
            self.tally["lost"] += 1
            await me.sleep("1d")
        self.tally[what] += 1


# The breaker answers "may_try" with True or False, and hears how each try went.

breaker = Chart("breaker", data={"failures": 0})
closed, opened, half_open = breaker.state("closed"), breaker.state("open"), breaker.state("half_open")
probing = breaker.state("probing")

closed.on_enter("failures = 0")
closed.handle("may_try")(lambda: True)
closed.on("succeeded", do="failures = 0").on("failed", do="failures += 1").always(when="failures >= 5", to=opened)
opened.on_enter(lambda me: me.shared.tally.update(["breaker opened"]))
opened.after("30s", to=half_open)
probing.on("succeeded", to=closed).on("failed", to=opened).after("10s", to=half_open)  # the prober may have crashed
breaker.handle("may_try")(lambda: False)
breaker.on(["succeeded", "failed"])  # of tries that began before it opened


@half_open.handle("may_try")
def let_one_through(me: Context) -> bool:
    me.goto(probing)
    return True


@dataclass
class Sensor:
    interval: float = 300.0
    retries: int = 0


device = Chart("device", data=Sensor)
connecting, online, backing_off = device.state("connecting"), device.state("online"), device.state("backing_off")
idle, reporting = online.state("idle"), online.state("reporting")

NETWORK_TROUBLE = {"when": lambda me, event: isinstance(event.error, OSError), "to": backing_off}


async def call_gateway(me: Context[Sensor], what: str) -> None:
    if not await me.ask("breaker", "may_try"):
        raise ConnectionError("the breaker is open")
    try:
        with me.world.fail_after("5s"):
            await me.shared.request(me, what)
    except OSError:  # which TimeoutError is too
        me.send("breaker", "failed")
        raise
    me.send("breaker", "succeeded")


@connecting.task(done=reporting, error=NETWORK_TROUBLE)
async def connect(me: Context[Sensor]) -> None:
    await call_gateway(me, "connections")


@reporting.task(done={"to": idle, "do": "retries = 0"}, error=NETWORK_TROUBLE)
async def report(me: Context[Sensor]) -> None:
    if me.random.random() < me.shared.crashes:
        raise RuntimeError("the firmware has crashed")  # no rule takes this, so the device is restarted
    await call_gateway(me, "reports")


def retry_delay(me: Context[Sensor]) -> float:
    return min(2.0 ** min(me.data.retries, 10), 300) * me.random.uniform(0.5, 1)


idle.after(lambda me: me.data.interval, to=reporting)
backing_off.after(retry_delay, to=connecting, do="retries += 1")

site = Chart("site", data={"devices": 20, "interval": 300.0})


def add_device(me: Context) -> None:
    me.spawn(device, data={"interval": me.data.interval}, on_error=Restart(limit=2, period="1h", backoff="5s"))


@site.on_enter
def install(me: Context) -> None:
    me.spawn(breaker, "breaker", on_error="restart")
    for _ in range(me.data.devices):
        add_device(me)


@site.handle("error.execution")
def replace(me: Context, event: Event) -> None:
    """A device has used up its restarts, and has ended."""
    me.shared.tally["replaced"] += 1
    add_device(me)


async def run(
    length: str | float,
    gateway: Gateway,
    *,
    live: bool = False,
    devices: int = 20,
    interval: float = 300,
    seed: int = 1,
) -> dict[str, int]:
    async with World(rate=20, seed=seed, headless=not live, shared=gateway) as world:
        world.spawn(site, "site", {"devices": devices, "interval": interval})
        await world.run(length)
        return {**gateway.tally, "restarts": world.stats.restarts, "online": len(world.select(device, online))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--live", action="store_true", help="follow the wall clock, with a report every 2 s")
    parser.add_argument("--for", dest="length", help="how long, as in 90s or 2d (default: 1d, or 60s if live)")
    parser.add_argument("--devices", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    length, interval = (given.length or "60s", 2) if given.live else (given.length or "1d", 300)
    counts = anyio.run(
        lambda: run(length, Gateway(), live=given.live, devices=given.devices, interval=interval, seed=given.seed)
    )
    for name, count in counts.items():
        print(f"{name:>15} {count:>7,}")


if __name__ == "__main__":
    main()
