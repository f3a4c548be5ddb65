"""The page by keyboard, in small windows, and with long names and long runs."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from playwright.async_api import expect

from fsm_actors import Chart, World
from fsm_actors.inspector import inspect
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import serve
from tests.inspector.worlds import guard, guards, recorded_patrol, replayed, walker

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session")]

EXAMPLES = Path(__file__).parents[2] / "examples"
LAPTOP = {"width": 1366, "height": 680}


async def test_tab_gets_past_a_legend_and_links_that_keep_changing(page):
    world = guards(12)
    async with inspect(world) as url:
        await page.goto(url)
        first = page.locator("#graphs .legend button").first
        await first.focus()
        world["guard-1"].send_nowait("go")
        world["guard-0"].send_nowait("meet", who=world["guard-1"])
        world.settle()
        await expect(first).to_have_text("idle11")
        await expect(first).to_be_focused()
        await page.keyboard.press("Tab")
        await expect(page.locator("#graphs .legend button").last).to_be_focused()

        await page.locator("#data button").focus()
        world["guard-0"].send_nowait("meet", who=world["guard-2"])
        world.settle()
        await expect(page.locator("#data button")).to_have_text("@guard-2")
        await page.keyboard.press("Enter")
        await expect(page.locator("#name")).to_have_text("guard-2")


async def test_no_panel_covers_another_and_an_enlarged_one_can_be_shrunk(page, tmp_path):
    def overlap(one, other):
        sides = ("x", "width"), ("y", "height")
        return all(one[at] + 1 < other[at] + other[size] and other[at] + 1 < one[at] + one[size] for at, size in sides)

    with replayed(recorded_patrol(tmp_path)) as controls:
        async with serve(controls) as url:
            await page.goto(url)
            for panel in "#diagram", "#map", "#counts":
                await page.click(f"{panel} .enlarge")
                for width in 683, 1000, 1366:
                    await page.set_viewport_size({"width": width, "height": 680})
                    boxes = [await one.bounding_box() for one in await page.locator(".panel:visible").all()]
                    assert not any(overlap(*pair) for pair in combinations(boxes, 2)), (panel, width)
                    hidden = await page.locator("#diagram:visible, #map:visible, #counts:visible").count() < 3
                    assert hidden == await page.locator(f"{panel} .enlarge").is_visible()
                await page.keyboard.press("Escape")
                await expect(page.locator(".large")).to_have_count(0)


@pytest.mark.parametrize("length", [40, 400])
async def test_a_long_name_keeps_its_number_and_has_a_tooltip(page, length):
    world, name = World(headless=True), "w" * length + "-1234"
    world.spawn(guard(), name)
    async with inspect(world, title="t" * 150) as url:
        await page.goto(url)
        for place in ".row", "#name":
            await expect(page.locator(place)).to_contain_text("-1234")
            end, around = await page.locator(f"{place} .end").bounding_box(), await page.locator(place).bounding_box()
            assert end["width"] > 30 and end["x"] + end["width"] <= around["x"] + around["width"] + 1
            assert (await page.get_attribute(place, "title")).count("w") >= min(length, 150)
        await page.hover("h1")
        await expect(page.locator("h1")).to_have_attribute("title", "t" * 150)


async def test_the_chart_can_be_read_on_a_laptop(page):
    smallest = "texts => Math.min(...texts.map(text => text.getAttribute('font-size') * text.getScreenCTM().a))"
    world = Run(load_scenario(EXAMPLES / "skirmish/scenario.yaml").vary(sets=["size=1"])).world
    await page.set_viewport_size(LAPTOP)
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#as-picture")).to_be_visible()
        for name in "standing", "empty", "red":
            await expect(page.locator(f".box.active > b:text-is('{name}')")).to_be_in_viewport()
        await page.click("#as-boxes")
        for text in "always [hp <= 0] → dead", "enter / needs_cover = true", "update / x += SPEED":
            await expect(page.locator(".box > p", has_text=text)).to_be_visible()
        await page.click("#as-picture")
        assert await page.locator("#picture text").evaluate_all(smallest) >= 9
        world["red-0"].set(hp=0)
        world.step()
        await expect(page.locator("#picture .node.active", has_text="dead")).to_be_in_viewport()
        await page.dblclick("#picture")
        await expect(page.locator("#picture .node", has_text="standing")).to_be_in_viewport()


async def test_the_list_scrolls_to_the_chosen_actor(page):
    world = guards(900)
    world["guard-700"].send_nowait("meet", who=world["guard-20"])
    Swarm(walker(x=0.0), 500).attach(world, "ants")
    world.settle()
    chosen = page.locator(".row[aria-selected=true]")
    async with inspect(world) as url:
        await page.goto(url + "#700")
        await expect(chosen).to_contain_text("guard-700")
        await expect(chosen).to_be_in_viewport(ratio=0.9)
        await page.set_viewport_size({"width": 683, "height": 680})
        await expect(chosen).to_be_in_viewport(ratio=0.9)
        await page.click("#data button")
        await expect(chosen).to_contain_text("guard-20")
        await page.goto(url + "#900.400")
        await page.reload()
        await expect(chosen).to_contain_text("ants[400]")


async def test_the_clock_keeps_its_fractions(page):
    world = guards(1)
    world.step(1799)
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#time")).to_have_text("0:02:59.90")
        written = "async (times) => times.map(((dom) => (time) => dom.duration(time))(await import('./static/dom.js')))"
        assert await page.evaluate(written, [119.5, 179.999, 90000.25]) == ["119.50 s", "0:03:00.00", "1 d 1:00:00.25"]


async def test_play_goes_on_after_the_end(page):
    world, chart = World(headless=True, rate=10), Chart("over")
    chart.state("over").every(0.1, do=lambda me: me.world.stop())
    world.spawn(chart)
    async with inspect(world) as url:
        await page.goto(url)
        await page.select_option("#speed", "10")
        await page.click("#play")
        await expect(page.locator("#notice")).to_contain_text("has ended")
        await expect(page.locator("#tick")).to_have_text("tick 1")
        await page.click("#play")
        await expect(page.locator("#tick")).to_have_text(re.compile(r"tick \d\d"))


async def test_space_plays_after_a_click_and_presses_a_button_that_tab_reached(page):
    async with inspect(guards()) as url:
        await page.goto(url)
        await expect(page.locator("#tick")).to_have_text("tick 0")
        await page.focus("#play")
        await page.keyboard.press("Tab")
        await page.keyboard.press("Space")
        await expect(page.locator("#tick")).to_have_text("tick 1")
        for button, label in ("#step", "Pause"), ("#counts .enlarge", "Play"):
            await page.click(button)
            await page.keyboard.press("Space")
            await expect(page.locator("#play")).to_have_attribute("aria-label", label)


async def test_a_step_back_pauses(page, tmp_path):
    with replayed(recorded_patrol(tmp_path)) as controls:
        async with serve(controls) as url:
            await page.goto(url)
            await page.select_option("#speed", "0.1")
            await page.click("#play")
            await expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")
            await page.click("#back")
            await expect(page.locator("#play")).to_have_attribute("aria-label", "Play")


async def test_the_example_game_lets_go_of_its_keys_when_it_loses_the_focus(page):
    socket = "window.sent = []; window.WebSocket = class { send(text) { sent.push(JSON.parse(text)); } };"
    await page.set_content(f"<script>{socket}</script>" + (EXAMPLES / "game_server/index.html").read_text("utf-8"))
    await page.keyboard.down("ArrowLeft")
    await page.evaluate("dispatchEvent(new Event('blur'))")
    await page.keyboard.down("ArrowRight")
    assert (await page.evaluate("sent"))[1:] == [{"do": "stand"}, {"do": "walk", "heading": 0}]
