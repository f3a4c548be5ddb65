"""A small world with async handlers, tasks, calls and a swarm. Kept results rest on it: never change it."""

from pathlib import Path

from fsm_actors import Chart, Every, OnChange, Restart, load
from fsm_actors.swarm import Swarm

person = load(Path(__file__).parent / "examples" / "person.yaml", bindings={"day": 0.1})

office = Chart("office", data={"quotes": 0, "reports": [], "lost": 0})
office.on("report", do="reports = reports[-4:] + [[event.load, now]]")
office.on("stopped", do="lost += 1")

truck = Chart("truck", data={"load": 0, "km": 0.0, "trips": 0, "failures": 0})
working = truck.state("working", subscribe="storm")
idle, loading, driving = working.state("idle"), working.state("loading"), working.state("driving")
sheltering = truck.state("sheltering", defer=["order", "storm"])
working.on("storm", push=sheltering)
sheltering.after(0.35, pop=True)
idle.on("order", to=loading)
loading.defer("order")
driving.defer("order").on_update(lambda me, dt: me.set(km=me.data.km + dt * me.random.random()))
driving.after(lambda me: me.random.uniform(0.3, 0.8), to=idle, do="trips += 1")
driving.on_exit(lambda me: me.send_after(0.45, "office", "report", load=me.data.load))
truck.on("crash", do=lambda: 1 / 0)


def weigh(number):
    if number % 4 == 3:
        raise LookupError("the scales are broken")
    return 100 + number


async def look_up(number):
    return {"price": (number, 2.5)}


@office.handle("quote")
async def quote(me):
    me.data.quotes += 1
    await me.sleep(0.1)
    return (await me.call(look_up, me.data.quotes))["price"][0]


@loading.task(done={"to": driving, "do": "load = event.result"}, error={"to": idle, "do": "failures += 1"})
async def fill(me):
    number = await me.ask("office", "quote")
    await me.sleep(me.random.uniform(0, 0.2))
    return await me.call(weigh, number)


CHARTS = [office, truck, person]


def crowd(size):
    swarm = Swarm(person, size, data={"risk": 0.1, "careful": [number % 3 > 0 for number in range(size)]}, seed=4)
    swarm[::4].send("infect")
    return swarm


def populate(world):
    world.spawn(office, "office")
    for number, update in enumerate([None, Every(1), OnChange()]):
        world.spawn(truck, f"truck-{number}", on_error=Restart(limit=100, backoff=0.2), update=update)
    crowd(12).attach(world, "people")
    return world


async def run_to(world, tick):
    """Runs the world, with input that depends on the tick alone."""
    while world.tick < tick:
        now = world.tick
        ref = world[f"truck-{now % 3}"]
        if now % 4 == 0 and now < 36:
            ref.send_nowait("order")
        if now % 17 == 9:
            world.publish("storm")
            world["people"].send_nowait("lockdown")
        if now == 13:
            ref.pause()
        if now == 19:
            ref.resume()
        if now == 23:
            ref.send_nowait("crash")
        await world.run(ticks=1)
