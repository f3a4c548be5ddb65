"""The page in a real Chromium."""

import re
from itertools import combinations, pairwise
from math import dist

import pytest
from playwright.async_api import expect

from fsm_actors import Chart, Grid, Network, Plane, World
from fsm_actors.inspector import inspect
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import serve
from tests.inspector.worlds import HOSTILE, guards, recorded_patrol, replayed, send, walker, watched

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session")]


async def test_choosing_sending_stepping_and_playing(page):
    world = guards()
    async with inspect(world, title="patrol") as url:
        await page.goto(url)
        await expect(page.locator("h1")).to_have_text("patrol")
        await page.click(".row:has-text('guard-1')")
        await expect(page.locator("#name")).to_have_text("guard-1")
        await expect(page.locator("#picture .active")).to_contain_text("idle")
        await send(page, "go")
        await send(page, "noise")
        await expect(page.locator("#picture .active")).to_contain_text("looking")
        await expect(page.locator("#picture .paused")).to_contain_text("walking")
        await expect(page.locator("#picture .active > path")).to_have_css("fill", "rgb(134, 239, 172)")
        await expect(page.locator("#stacks .frame")).to_have_text("walking")
        await expect(page.locator("#steps .move")).to_have_text(["walking (paused) → looking", "idle → walking"])
        await expect(page.locator("#graphs .legend button")).to_contain_text(["idle2", "looking1"])

        await page.fill("#event", "hit")
        await expect(page.locator("#fields")).to_have_value("damage=")
        await page.click("#send")
        await expect(page.locator("#sent.bad")).to_contain_text("expected name=value")
        await send(page, "hit", "damage=30")
        await expect(page.locator(".field:has-text('hp')")).to_have_text("hp70")

        await page.click("#step")
        await page.click("#step", modifiers=["Shift"])
        await expect(page.locator("#tick")).to_have_text("tick 11")
        await expect(page.locator("#timers .left").first).to_have_text("0.90 s")
        await page.select_option("#speed", "100")
        await page.click("#play")
        await expect(page.locator("#picture .active")).to_contain_text("idle")
        await page.get_by_label("Pause", exact=True).click()
        await expect(page.locator("#play")).to_have_attribute("aria-label", "Play")
    await expect(page.locator("#banner")).to_contain_text("does not answer")


async def test_the_map_chooses_and_the_legend_searches(page):
    world = guards(3)
    world["guard-2"].send_nowait("go")
    world.settle()
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#map-legend > span")).to_have_text(["blue", "red", "idle", "walking"])
        await page.click("#plot")  # the middle one of three
        await expect(page.locator("#name")).to_have_text("guard-1")
        await page.reload()
        await expect(page.locator("#name")).to_have_text("guard-1")
        await page.click("#graphs button:has-text('walking')")
        await expect(page.locator(".row")).to_have_text(["guard-2walking"])


async def test_boxes_stand_in_for_graphviz(page, no_graphviz):
    async with guards(headless=False) as world, inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#diagram-note")).to_contain_text("[draw]")
        await send(page, "go")
        await expect(page.locator(".box.active > b")).to_have_text("walking")
        await page.get_by_label("Pause", exact=True).click()
        await send(page, "noise")
        await expect(page.locator(".box.active > b")).to_have_text("looking")
        await expect(page.locator(".box.paused > b")).to_have_text("walking")


async def test_hostile_names_and_data_stay_text(page):
    chart, world = Chart(HOSTILE), World(headless=True)
    chart.state(HOSTILE).on(HOSTILE, push=chart.state("__proto__"))
    data = {"x": 1, "y": 2, "team": HOSTILE, "nan": float("nan"), "odd": "\ud800\u202e"}
    world.spawn(chart, HOSTILE + "\u202e\ud800", data)
    world.spawn(chart, "w" * 100_000, {"x": float("inf"), "y": float("nan"), "team": "constructor"})
    async with inspect(world, title=HOSTILE) as url:
        await page.goto(url)
        await expect(page.locator("#name")).to_have_text(HOSTILE + "\\u202e\\ud800")
        await expect(page.locator("#picture .active")).to_contain_text(HOSTILE[:30])
        await send(page, HOSTILE, f"note={HOSTILE!r}")
        await page.get_by_text("Send anyway").click()
        await page.click("#as-boxes")
        for place in ["h1", "#rows", "#data", "#stacks", "#steps", "#graphs", "#map-legend", "#boxes", "#sent"]:
            await expect(page.locator(place)).to_contain_text(HOSTILE[:30])
        await page.locator(".row").last.click()
        await expect(page.locator("#name")).to_contain_text("www")
        assert await page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 1, 1]
        for width in 1400, 1000, 400:
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate("document.documentElement.scrollWidth") == width


async def test_ten_thousand_actors_are_a_few_rows(page):
    async with guards(10_000, headless=False) as world, inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#found")).to_have_text("10,000")
        await page.evaluate("document.getElementById('list').scrollTop = 26 * 5000")
        await expect(page.locator(".row").first).to_contain_text("guard-5000")
        await page.evaluate("document.getElementById('list').scrollTop = 1e9")
        await page.click(".row:has-text('guard-9999')")
        await page.keyboard.press("ArrowUp")
        await expect(page.locator("#name")).to_have_text("guard-9998")
        assert await page.locator(".row").count() < 40
        assert await page.locator("*").count() < 1000
        await page.fill("#search", "guard-777")
        await expect(page.locator("#found")).to_have_text("11 of 10,000")
        await expect(page.locator(".row").first).to_have_text("guard-777idle")
        await expect(page.locator("#health")).to_contain_text(re.compile(r"per second [1-9].*allowed 100 ms"))


async def test_the_slider_goes_back_and_forth(page, tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with serve(controls) as url:
            await page.goto(url)
            await expect(page.locator("#length")).to_have_text("20.00 s")
            await expect(page.locator("#sender")).to_be_hidden()
            for tick, state, actors in [(180, "idle", "4"), (60, "walking", "3"), (5, "idle", "3")]:
                await page.fill("#slider", str(tick))
                await expect(page.locator("#tick")).to_have_text(f"tick {tick}")
                await expect(page.locator("#diagram .state.active:visible")).to_contain_text(state)
                await expect(page.locator("#found")).to_have_text(actors)
            await page.click("#back")
            await expect(page.locator("#tick")).to_have_text("tick 4")
            await page.click("#graphs canvas")  # the middle
            await expect(page.locator("#tick")).to_have_text(re.compile("tick (99|100|101)"))
            await expect(page.locator("#slider")).to_have_value(re.compile("99|100|101"))


async def test_an_empty_world_fills(page):
    world = World(headless=True)
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#found")).to_have_text("0")
        await expect(page.locator("#map")).to_be_hidden()
        ref = world.spawn(Chart("bare"), "first")
        await expect(page.locator("#name")).to_have_text("first")
        ref.stop()
        world.settle()
        await expect(page.locator("#status")).to_have_text("stopped")
        await expect(page.locator("#send")).to_be_disabled()


PIXEL = """([x, y, width, height]) => {
  const canvas = document.getElementById("plot");
  const scale = Math.min((canvas.width - 30) / width, (canvas.height - 30) / height);
  const at = [canvas.width / 2 + (x - width / 2) * scale, canvas.height / 2 + (y - height / 2) * scale];
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(at[0]), -Math.floor(at[1]));
  return [...copy.getImageData(0, 0, 1, 1).data];
}"""


async def tints(page, size, *places):
    """The strongest primary at each place of a space of that size, measured from its corner; None for white."""
    pixels = [(await page.evaluate(PIXEL, [*place, *size]))[:3] for place in places]
    return [None if min(pixel) == 255 else "rgb"[pixel.index(max(pixel))] for pixel in pixels]


@pytest.mark.parametrize(("space", "corner"), [(Plane(12, 12, wrap=True), None), (Grid(12, 12, wrap=True), "b")])
async def test_sight_is_a_circle_or_a_square_that_wraps(page, space, corner):
    world = watched(space, {"x": 1, "y": 6}, {"x": 1, "y": 7}, {"x": 7, "y": 1})
    world.step()
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#map-note")).to_have_text("sense 3: sees 1")
        assert await tints(page, (12, 12), (2.5, 4.5), (11.5, 5.5), (7.5, 6.5), (3.6, 3.5)) == ["b", "b", None, corner]
        await page.click("#sight button:has-text('near')")
        await expect(page.locator("#name")).to_have_text("near")
        await expect(page.locator("#map-note")).to_be_empty()


async def test_a_layer_is_chosen_and_shaded(page):
    layers = {"grass": [[0, 0], [8, 0], [0, 0]], "land": [[HOSTILE, "__proto__"]] * 3}
    async with inspect(World(headless=True, space=Grid(3, 2, layers=layers))) as url:
        await page.goto(url)
        await expect(page.locator("#layer-legend")).to_have_text("08")
        assert await tints(page, (3, 2), (1.5, 0.5), (0.5, 1.5), (1.5, 1.5)) == ["r", None, None]
        await page.select_option("#layer", "land")
        await expect(page.locator("#layer-legend > span")).to_contain_text([HOSTILE[:30], "__proto__"])
        await page.select_option("#layer", "none")
        await expect(page.locator("#layer-legend")).to_be_empty()
        assert await tints(page, (3, 2), (1.5, 0.5)) == [None]


async def test_a_large_swarm_and_layer_say_what_is_left_out(page):
    world = World(headless=True, space=Grid(1000, 1000, layers={"grass": 1.0}))
    world.spawn(Chart("first"))
    Swarm(walker(x=500, y=500), 100_000).attach(world, "ants")
    async with inspect(world) as url:
        await page.goto(url)
        notes = page.locator("#map-note > span")
        await expect(notes).to_contain_text(["random sample: 1 swarm member in 5", "1 row and column in 5"])
        await page.click("#plot")
        await expect(page.locator("#name")).to_contain_text("ants[")
        await page.mouse.wheel(0, -1500)
        await expect(notes).to_have_count(1)


async def test_a_network_is_laid_out_by_its_hops(page):
    line = ["a", "b", HOSTILE, "d", "e"]
    world = watched(Network(pairwise(line)), {"node": "a"}, {"node": HOSTILE}, {"node": "e"})
    world.step()
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#map-note")).to_have_text("sense 3: sees 1")
        await page.hover("#plot")  # the middle of the line
        await expect(page.locator("#tip")).to_contain_text(HOSTILE[:30])
        assert await page.evaluate("window.hacked") is None

        lay_out = """async ([size, ends]) => {
          const { adjacency, layout } = await import("./static/layout.js");
          return layout(adjacency(size, ends)).map((values) => [...values]);
        }"""
        ring, star = [(n, (n + 1) % 20) for n in range(20)], [(20, n) for n in range(21, 30)]
        graph = [33, [end for link in (*ring, *star, (30, 31)) for end in link]]
        places = list(zip(*await page.evaluate(lay_out, graph), strict=True))
        assert places == list(zip(*await page.evaluate(lay_out, graph), strict=True))
        assert all(0.8 < dist(places[one], places[other]) < 1.4 for one, other in ring)
        assert dist(places[0], places[10]) > 6 and min(dist(*pair) for pair in combinations(places, 2)) > 0.3


async def test_an_actor_shows_its_resources(page):
    world, chart = World(headless=True), Chart("patient")
    chart.state("waiting").acquire("doctor", to=chart.state("seen"))
    world.resource("doctor")
    world.spawn(chart), world.spawn(chart)
    async with inspect(world) as url:
        await page.goto(url + "#1")
        await expect(page.locator("#about")).to_have_text("Resources: waiting waits for doctor")
