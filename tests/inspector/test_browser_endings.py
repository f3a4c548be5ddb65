"""Actors that end in a final state, in a real Chromium."""

import pytest
from playwright.async_api import expect

from fsm_actors import Chart, World
from fsm_actors.inspector import inspect
from fsm_actors.store import record
from fsm_actors.views.inspector import serve
from tests.inspector.worlds import replayed, send

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session"), pytest.mark.usefixtures("no_graphviz")]

CURRENT = "#story [aria-selected=true]"
CUT = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).map(part => part.textContent)"
COLOURS = "swatches => swatches.map(swatch => swatch.style.background)"


def feed(me, event):
    me.data.meals = 1 // event.portions


def charts():
    """At 1 s a wolf sends Ann a bite, which kills her at 3 s. The wolf leaves at 5 s."""
    alive = {
        "on": {"bite": {"do": "hp -= event.damage"}},
        "always": {"when": "hp <= 0", "to": "dead"},
        "states": {"working": {}},
    }
    states = {"alive": alive, "dead": {"final": True}}
    villager = Chart.from_dict({"chart": "villager", "data": {"x": 0, "y": 0, "hp": 30}, "states": states})
    wolf = Chart("wolf")
    states = [wolf.state(name) for name in ("prowling", "biting", "chasing", "resting")]
    for state, following, stay in zip(states, [*states[1:], wolf.state("gone", final=True)], (1, 1, 1, 2), strict=True):
        state.after(stay, to=following)
    states[1].on_enter(lambda me: me.send_after(2, "ann", "bite", damage=30) and None)
    wolf.on("feed", do=feed)
    return wolf, villager


def hunt():
    world, (wolf, villager) = World(headless=True, rate=10), charts()
    for x, (chart, name) in enumerate([(wolf, "wolf"), (villager, "ann"), (villager, "bob")]):
        world.spawn(chart, name, {"x": x, "y": x})
    return world


@pytest.fixture
def recording(tmp_path):
    with record(world := hunt(), tmp_path / "hunt.db", snapshot_every=20):
        world.step(100)
    with replayed(tmp_path / "hunt.db", *charts()) as controls:
        yield controls


async def test_one_that_has_ended_is_found_and_its_final_band_leads_to_the_cause_and_the_send(page, recording):
    async with serve(recording) as url:
        await page.goto(url)
        await page.fill("#slider", "90")  # from a snapshot that has neither Ann nor the wolf
        await expect(page.locator("#found")).to_have_text("1 + 2 ended")
        await page.fill("#search", "dead")
        await expect(page.locator(".row")).to_have_text(["annfinished in dead"])
        await page.click(".row")
        await expect(page.locator("#about")).to_have_text("It ended at 3.00 s")
        await expect(page.locator(".box.active > b")).to_have_text("dead")
        await expect(page.locator("#story .step > div")).to_have_text(
            [
                "the recording begins",
                "bite damage=30 in alive from wolf, sent at 1.00 s",
                "always [hp <= 0] after bite from wolfworking → dead",
                "finished in dead",
            ]
        )
        assert await page.locator("#story .step span").evaluate_all(CUT) == []
        lane = page.locator(".lane canvas").first
        await lane.click(position={"x": 0.93 * (await lane.bounding_box())["width"], "y": 5})
        await expect(lane).to_have_attribute("title", "dead from 3.00 s")
        await expect(page.locator(CURRENT)).to_contain_text("working → dead")
        await expect(page.locator("#tick")).to_have_text("tick 30")
        await page.click(f"{CURRENT} button")
        await expect(page.locator("#name")).to_have_text("wolf")
        await expect(page.locator("#tick")).to_have_text("tick 10")
        await expect(page.locator(CURRENT)).to_contain_text("prowling → biting")
        await page.fill("#search", "")
        await expect(page.locator("#found")).to_have_text("3")
        await page.fill("#search", "finished")
        await expect(page.locator("#later")).to_have_text("None now. 2 will match when they end, the first at 3.00 s.")
        await page.click("#later button")
        await expect(page.locator(".row")).to_have_text(["annfinished in dead"])


async def test_the_link_to_a_late_end_between_two_ticks_shows_it_and_its_time_has_room(page, tmp_path):
    chart = Chart.from_dict(
        {"chart": "c", "states": {"waiting": {"after": {90_000.2: "left"}}, "left": {"final": True}}}
    )
    world = World(headless=True, rate=1, timing="exact")
    world.spawn(chart, "ann")
    with record(world, tmp_path / "day.db"):
        world.step(100_000)
    with replayed(tmp_path / "day.db", chart) as controls:
        async with serve(controls) as url:
            await page.goto(url + "#0")
            await page.fill("#search", "left")
            await page.click("#later button")
            await expect(page.locator(".row")).to_have_text(["annfinished in left"])
            await expect(page.locator("#story time").last).to_have_text("1 d 1:00:00.20")
            assert await page.locator("#story time").evaluate_all(CUT) == []
            assert (await page.locator("#story time").last.bounding_box())["width"] > 70


async def test_on_a_laptop_a_recording_has_room_and_a_pause_on_a_final_state_opens_the_actor(page, recording):
    await page.set_viewport_size({"width": 1366, "height": 680})
    async with serve(recording) as url:
        await page.goto(url + "#0")
        await expect(page.locator("#graphs .legend").nth(1)).to_be_in_viewport(ratio=1)
        assert (await page.locator("#plot").bounding_box())["height"] >= 200
        await expect(page.locator("#chart-name")).to_have_text("wolf")
        await page.click("#pause-open")
        await page.select_option("#pause-chart", label="villager")
        await page.select_option("#pause-state", label="dead")
        await expect(page.locator("#pause-one")).to_be_hidden()
        await page.get_by_role("button", name="Any villager").click()
        await expect(page.locator("#breakpoints")).to_contain_text("any villager enters dead")
        await expect(page.locator("#caveat")).to_be_empty()
        places = [await page.locator(part).bounding_box() for part in ("main", "#slider")]
        await page.select_option("#speed", "max")
        await page.click("#play")
        await expect(page.locator("#hit")).to_have_text("ann entered dead at 3.00 s")
        await expect(page.locator("#name")).to_have_text("ann")
        await expect(page.locator("#status")).to_have_text("finished in dead")
        await expect(page.locator("#life-name")).to_have_text("ann")
        await expect(page.locator("#caveat")).to_be_empty()
        assert [await page.locator(part).bounding_box() for part in ("main", "#slider")] == places


async def test_shapes_stay_when_a_chart_dies_out_and_no_two_states_share_a_colour(page):
    world, triangle = hunt(), page.locator("#map-legend > span:has-text('villager') path")
    async with inspect(world) as url:
        await page.goto(url + "#1")
        await expect(page.locator("#name")).to_have_text("ann")
        shape = await triangle.get_attribute("d")
        world.step(60)
        await expect(page.locator("#steps .cause")).to_have_text(
            ["finished in dead", "always [hp <= 0]", "bite damage=30 in alive"]
        )
        await page.reload()
        await expect(page.locator("#map-legend > span")).to_have_text(["working", "villager"])
        assert await triangle.get_attribute("d") == shape
        await expect(page.locator("#graphs .legend i")).to_have_count(5)
        assert len(set(await page.locator("#graphs .legend i").evaluate_all(COLOURS))) == 5
        await expect(page.locator(".row")).to_have_text(["bobworking", "wolffinished in gone", "annfinished in dead"])


async def test_a_state_that_is_named_for_a_colour_has_it_on_the_map_and_in_the_graph(page):
    world = World(headless=True)
    world.spawn(Chart.from_dict({"chart": "light", "data": {"x": 0, "y": 0}, "states": {"red": {}}}))
    async with inspect(world) as url:
        await page.goto(url)
        for legend in "#map-legend", "#graphs":
            await expect(page.locator(f"{legend} i")).to_have_css("background-color", "rgb(229, 72, 77)")


async def test_an_error_names_the_line_of_python_that_raised_it(page):
    with pytest.raises(ZeroDivisionError):
        async with inspect(hunt()) as url:
            await page.goto(url)
            await expect(page.locator("#name")).to_have_text("wolf")
            await send(page, "feed", "portions=0")
            for place in "#banner", "#about":
                await expect(page.locator(place)).to_contain_text(f"({__file__}:{feed.__code__.co_firstlineno + 1})")
