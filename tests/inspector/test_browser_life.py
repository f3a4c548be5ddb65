"""The timeline of a life, and pausing on a state, in a real Chromium."""

import pytest
from playwright.async_api import expect

from fsm_actors import Chart, World
from fsm_actors.inspector import inspect
from fsm_actors.store import record
from fsm_actors.views.inspector import serve
from tests.inspector.worlds import HOSTILE, blinker, duel, duellists, recorded_duel, replayed

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session"), pytest.mark.usefixtures("no_graphviz")]

CURRENT = "#story [aria-selected=true]"


async def test_one_click_finds_the_cause_of_death_and_the_next_the_killer(page, tmp_path):
    with replayed(recorded_duel(tmp_path, HOSTILE), *duel()) as controls:
        async with serve(controls) as url:
            await page.goto(url)
            await expect(page.locator("#life-note")).to_contain_text("Click a state")
            await expect(page.locator(".lane")).to_have_text(["legs", "hands", "mail"])
            legs = page.locator(".lane canvas").first
            await legs.click(position={"x": 0.9 * (await legs.bounding_box())["width"], "y": 5})
            await expect(page.locator(CURRENT)).to_contain_text(f"always [hp <= 0] after hit from {HOSTILE}")
            await expect(page.locator("#tick")).to_have_text("tick 60")
            await expect(page.locator(".field:has-text('hp')")).to_have_text("hp-20")
            await page.locator("#story button").first.click()
            await expect(page.locator("#name")).to_have_text(HOSTILE)
            await expect(page.locator("#tick")).to_have_text("tick 20")
            await expect(page.locator(CURRENT)).to_contain_text("2.00 severy 2s")
            assert await page.evaluate("window.hacked") is None

            await page.click(".row:has-text('knight')")
            await expect(page.locator("#story-count")).to_have_text("6")
            await page.locator(".lane").first.focus()
            for keys, tick in ("ArrowDown ArrowRight", 30), ("ArrowDown End ArrowLeft", 40), ("Tab ArrowDown", 60):
                for key in keys.split():
                    await page.keyboard.press(key)
                await expect(page.locator("#tick")).to_have_text(f"tick {tick}")
            await page.keyboard.press("Enter")
            await expect(page.locator("#name")).to_have_text(HOSTILE)


async def test_a_senders_link_skips_what_it_did_after_the_event_had_arrived(page, tmp_path):
    caller, echo, world = Chart("caller"), Chart("echo"), World(headless=True, rate=1)
    caller.state("calling").every(1, do=lambda me: me.send("echo", "hello"))
    caller.on("answer", do=lambda me: None)
    echo.on("hello", do=lambda me: me.send(me.sender, "answer"))
    world.spawn(echo, "echo"), world.spawn(caller, "caller")
    with record(world, tmp_path / "echo.db"):
        world.step(2)
    with replayed(tmp_path / "echo.db", caller, echo) as controls:
        async with serve(controls) as url:
            await page.goto(url)
            await page.locator("#story button").first.click()
            await expect(page.locator("#life-name")).to_have_text("caller")
            await expect(page.locator(CURRENT)).to_have_text("1.00 severy 1s in calling")


async def test_twenty_thousand_steps_are_a_few_rows_and_can_be_zoomed_into(page, tmp_path):
    world = World(headless=True, rate=1)
    world.spawn(blinker())
    with record(world, tmp_path / "lamp.db", check_every=19_990, snapshot_every=19_990):  # so the jumps below are short
        world.step(20_000)
    with replayed(tmp_path / "lamp.db", blinker()) as controls:
        life = controls.life_of(0)
        while not life.complete:  # an open page would draw itself all the while
            await controls.scan(lambda monitor: None)
        async with serve(controls) as url:
            await page.goto(url)
            await expect(page.locator("#story-count")).to_have_text("20,001")
            await page.focus("#story")
            for key in "End", "ArrowUp":
                await page.keyboard.press(key)
            await expect(page.locator(CURRENT)).to_contain_text("5:33:19.00after 1sdark → lit")
            await expect(page.locator(CURRENT)).to_be_in_viewport()
            assert await page.locator("*").count() < 1000
            lane = page.locator(".lane canvas").first
            await lane.hover()
            assert "changes from" in await lane.get_attribute("title")
            for _ in range(6):
                async with page.expect_response("**/api/life"):
                    await page.click("#life-in")
            await lane.click()
            await expect(page.locator("#tick")).to_have_text("tick 19,999")


async def test_a_run_pauses_on_a_state_and_opens_the_one_that_entered_it(page):
    async with inspect(duellists()) as url:
        await page.goto(url)
        await page.click("#as-boxes")
        await page.click(".box > b:text-is('dead')")
        await expect(page.locator("#pause-state option:checked")).to_have_text("dead")
        await page.get_by_role("button", name="Any fighter").click()
        await page.click(".row:has-text('archer')")
        await expect(page.locator("#name")).to_have_text("archer")
        await page.select_option("#speed", "max")
        await page.click("#play")
        await expect(page.locator("#hit")).to_have_text("knight entered dead at 6.00 s")
        await expect(page.locator("#tick")).to_have_text("tick 60")
        await expect(page.locator("#name")).to_have_text("knight")
        await expect(page.locator("#steps")).to_contain_text("hit damage=40 in alive from archer")
        await page.get_by_role("button", name="Pause when any fighter enters dead").click()
        await expect(page.locator("#breakpoints")).to_be_empty()
        await page.click("#pause-open")
        await page.keyboard.press("Escape")
        await expect(page.locator("#pause-on")).to_be_hidden()
        await page.keyboard.press("Space")
        await expect(page.locator("#hit")).to_be_empty()
