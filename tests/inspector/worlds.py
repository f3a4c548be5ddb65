"""Charts for the inspector's tests, and a client that asks as the page does."""

import asyncio
from array import array
from base64 import b64decode
from contextlib import asynccontextmanager, contextmanager

import httpx

from fsm_actors import Chart, World
from fsm_actors.inspector import inspect
from fsm_actors.store import Replay, record
from fsm_actors.views.inspector import serve
from fsm_actors.views.inspector.replaying import ReplayControls

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1<\\script>&amp;\']]>'


def guard():
    return Chart.from_dict(
        {
            "chart": "guard",
            "data": {"x": 0.0, "y": 0.0, "hp": 100, "team": "red"},
            "fields": {"friend": "ref"},
            "on": {"hit": {"do": "hp -= event.damage"}, "meet": {"do": "friend = event.who"}},
            "states": {
                "idle": {"on": {"go": "walking"}},
                "walking": {"update": "x += dt", "after": {"10s": "idle"}, "on": {"noise": {"push": "looking"}}},
                "looking": {"after": {"2s": {"pop": True}}, "defer": ["go"]},
            },
        }
    )


def guards(count=3, **options):
    world, chart = World(rate=10, **{"headless": True, **options}), guard()
    for number in range(count):
        data = {"x": number % 100, "y": number // 100, "team": ("red", "blue")[number % 2]}
        world.spawn(chart, f"guard-{number}", data)
    return world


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


@contextmanager
def replayed(path):
    with Replay(path, [guard()]) as replay, Replay(path, [guard()]) as scout:
        yield ReplayControls(replay, scout)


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


async def send(page, event, fields=""):
    await page.fill("#event", event)
    await page.fill("#fields", fields)
    await page.click("#send")
