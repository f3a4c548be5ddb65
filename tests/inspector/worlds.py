"""Charts for the inspector's tests, and a client that asks as the page does."""

import asyncio
from array import array
from base64 import b64decode
from contextlib import asynccontextmanager, contextmanager

import httpx

from fsm_actors import Chart, World
from fsm_actors.api.world import kernel_of
from fsm_actors.inspector import inspect
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.store import Replay, record
from fsm_actors.store.scenarios import Recording, open_replay
from fsm_actors.views.inspector import following, serve
from fsm_actors.views.inspector.replay_controls import ReplayControls

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1<\\script>&amp;\']]>'


def guard(for_swarm=False):
    return Chart.from_dict(
        {
            "chart": "guard",
            "data": {"x": 0.0, "y": 0.0, "hp": 100, "team": "red"},
            "fields": {"friend": "ref", **({"team": ["red", "blue"]} if for_swarm else {})},
            "on": {"hit": {"do": "hp -= event.damage"}, "meet": {"do": "friend = event.who"}},
            "states": {
                "idle": {"on": {"go": "walking"}},
                "walking": {"update": "x += dt", "after": {"10s": "idle"}, "on": {"noise": {"push": "looking"}}},
                "looking": {"after": {"2s": {"pop": True}}, **({} if for_swarm else {"defer": ["go"]})},
            },
        }
    )


def guards(count=3, **options):
    world, chart = World(rate=10, **{"headless": True, **options}), guard()
    for number in range(count):
        data = {"x": number % 100, "y": number // 100, "team": ("red", "blue")[number % 2]}
        world.spawn(chart, f"guard-{number}", data)
    return world


def doors():
    """Two locked doors, two unlocked ones, and a hatch whose chart is another of the same name."""
    world = World(headless=True)
    door, other = (
        Chart.from_dict({"chart": "door", "data": {"x": 0, "y": 0}, "states": {"locked": {}, second: {}}})
        for second in ("unlocked", "ajar")
    )
    for number in range(4):
        world.spawn(door, f"door-{number}", state="locked" if number < 2 else "unlocked")
    world.spawn(other, "hatch")
    return world


def blinker():
    return Chart.from_dict({"chart": "lamp", "states": {"dark": {"after": {1: "lit"}}, "lit": {"after": {1: "dark"}}}})


def walker(name="walker", update=None, **data):
    return Chart.from_dict({"chart": name, "data": data, "states": {"calm": {"update": update} if update else {}}})


def watched(space, own, *others, **options):
    """A world with a watcher at the place `own`, who sees further once it has climbed, and up to two others."""
    states = {"low": {"sense": 3, "on": {"climb": {"push": "high"}}}, "high": {"sense": float("inf")}}
    world = World(space=space, **{"headless": True, "seed": 1, **options})
    world.spawn(Chart.from_dict({"chart": "watcher", "data": own, "states": states}), "watcher")
    for name, place in zip(("near", "far"), others, strict=False):
        world.spawn(walker(name, **place), name)
    return world


def recorded_patrol(folder):
    """200 ticks: the first guard walks from tick 20 to 120, and a fourth comes at 130."""
    world, path = guards(), folder / "patrol.db"
    with record(world, path, snapshot_every=50):
        world.step(20)
        world["guard-0"].send_nowait("go")
        world.step(110)
        world.spawn(world["guard-0"].chart, "late")
        world.step(70)
    return path


def duel():
    regions = {
        "legs": {"states": {"standing": {}}},
        "hands": {"states": {"empty": {"after": {3: "armed"}}, "armed": {}}},
    }
    alive = {"on": {"hit": {"do": "hp -= event.damage"}}, "always": {"when": "hp <= 0", "to": "dead"}}
    states = {"alive": {"parallel": True, "states": regions, **alive}, "dead": {}}
    archer = Chart("archer")
    shooting = archer.state("shooting")
    shooting.every(2, do=lambda me: me.send(me.world["knight"], "hit", damage=40))
    shooting.after(7, to=archer.state("gone", final=True))
    return Chart.from_dict({"chart": "fighter", "data": {"hp": 100}, "states": states}), archer


def duellists(archer="archer"):
    """The archer hits every 2 s, which kills the knight at 6 s, and leaves at 7 s."""
    world = World(headless=True, rate=10)
    for chart, name in zip(duel(), ("knight", archer), strict=True):
        world.spawn(chart, name)
    return world


def recorded_duel(folder, archer="archer"):
    world, path = duellists(archer), folder / "duel.db"
    with record(world, path, snapshot_every=25):
        world.step(100)
    return path


@contextmanager
def replayed(path, *charts):
    with Replay(path, charts or [guard()]) as replay, Replay(path, charts or [guard()]) as background:
        yield ReplayControls(replay, background)


WALKER = {
    "scenario.yaml": """
rate: 10
until: 10s
python: rules.py
actors: [{chart: walker.yaml, name: walker}]
events: [{at: 2s, to: walker, send: go}]
""",
    "walker.yaml": """
chart: walker
data: {x: 0.0}
states: {idle: {on: {go: walking}}, walking: {update: x += SPEED * dt}}
""",
    "rules.py": "SPEED = 1\n\ndef setup(world):\n    world['walker'].set(x=5.0)\n",
}


@contextmanager
def replayed_walk(folder, speed=1):
    """A walker is put at x=5 and starts at tick 20. The recording has checks at ticks 20 and 30, and none between."""
    for name, text in WALKER.items():
        (folder / name).write_text(text)
    run, path, rules = Run(load_scenario(folder / "scenario.yaml")), folder / "walk.db", folder / "edited.py"
    with Recording(run, path, check_every=15):
        run.world.step(100)
    rules.write_text(WALKER["rules.py"].replace("SPEED = 1", f"SPEED = {speed}"))
    with open_replay(path, rules) as replay, open_replay(path, rules) as background:
        yield ReplayControls(replay, background)


def column(text, kind):
    return list(array(kind, b64decode(text)))


class Client:
    def __init__(self, url, http):
        self.url, self.http = url, http
        self.base, self.token = url.split("?token=")
        self.headers = {"Authorization": f"Bearer {self.token}"}

    async def __call__(self, name, /, **values):
        response = await self.http.post(f"{self.base}api/{name}", json=values, headers=self.headers)
        assert response.status_code == 200, response.text
        return response.json()

    async def until(self, holds, **values):
        """The first view of which `holds` is true."""
        async with asyncio.timeout(20):
            while not holds(view := await self("view", **values)):
                await asyncio.sleep(0.002)
        return view

    async def step(self, ticks, **values):
        goal = (await self("control", step=0))["tick"] + ticks
        await self("control", step=ticks)
        return await self.until(lambda view: view["tick"] == goal, **values)


@asynccontextmanager
async def client_at(url):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:  # no certificates to load
        yield Client(url, http)


@asynccontextmanager
async def inspected(shown):
    """A client of the inspector on a world, or on controls."""
    async with (inspect if isinstance(shown, World) else serve)(shown) as url, client_at(url) as client:
        yield client


async def look_away(ask, monkeypatch, world):
    """Asks about the first actor for the last time, and waits until it is no longer traced."""
    with monkeypatch.context() as patch:
        patch.setattr(following, "PATIENCE", 0)
        await ask("view", actor=0)
    await ask.until(lambda _: not kernel_of(world).status.observers.watch_more_than_ends)


async def send(page, event, fields=""):
    await page.fill("#event", event)
    await page.fill("#fields", fields)
    await page.click("#send")
