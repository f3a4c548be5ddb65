"""In a real Chromium, the page shows nothing that did not happen. The logic behind it is tested without a browser."""

import asyncio
import re
from collections import Counter

import pytest
from playwright.async_api import expect

from fsm_actors import World
from fsm_actors.inspector import inspect
from fsm_actors.store import Diverged
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import failures, following, sampling, serve
from tests.inspector.worlds import HOSTILE, doors, guard, guards, replayed_walk, send, walker

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session"), pytest.mark.usefixtures("no_graphviz")]

PIXELS = """(canvas) => {
  const copy = new OffscreenCanvas(canvas.width, 1).getContext("2d");
  copy.drawImage(canvas, 0, -Math.floor(canvas.height / 2));
  const { data } = copy.getImageData(0, 0, canvas.width, 1);
  return Array.from({ length: canvas.width }, (_, x) => [...data.subarray(4 * x, 4 * x + 3)]);
}"""


async def tints_across(canvas):
    """The strongest primary of each pixel in the middle row, or None for a grey."""
    return [None if max(rgb) - min(rgb) < 30 else "rgb"[rgb.index(max(rgb))] for rgb in await canvas.evaluate(PIXELS)]


async def test_unlike_steps_stay_apart_and_a_hole_is_marked(page, monkeypatch):
    world = guards()
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#steps-from")).to_have_text("Steps before 0.00 s are not shown")
        for damage in 50, 47, 1, 1:
            world["guard-0"].send_nowait("hit", damage=damage)
            world.step()
        steps = page.locator("#steps .step")
        await expect(steps).to_contain_text(["damage=1 in guard ×2 since 0.20 s", "damage=47", "damage=50"])
        monkeypatch.setattr(following, "PATIENCE", 0)
        await (await page.wait_for_event("request", lambda request: request.url.endswith("view"))).response()
        await page.click(".row:has-text('guard-1')")
        await expect(page.locator("#name")).to_have_text("guard-1")
        world["guard-0"].send_nowait("go")
        world.step(10)
        await page.click(".row:has-text('guard-0')")
        await expect(steps.first).to_have_text("1.40 sNot watched since 0.40 s; steps may be missing")


async def test_a_recording_begins_as_replay_shows_it_and_ends_where_edited_code_differs(page, tmp_path):
    with replayed_walk(tmp_path, speed=2) as controls, pytest.raises(Diverged):
        async with serve(controls) as url:
            await page.goto(url)
            await expect(page.locator("#data")).to_have_text("x5.0")
            await expect(page.locator("#banner")).to_contain_text("differs from the recording between tick 21")
            await expect(page.locator("#tick")).to_have_text("tick 0")
            await expect(page.locator("#slider")).to_have_attribute("max", "20")
            await page.fill("#slider", "20")
            await expect(page.locator(".row")).to_have_text("walkerwalking")


async def test_a_band_lists_its_own_and_a_gap_in_the_counts_is_blank(page, monkeypatch):
    monkeypatch.setattr(sampling, "ACTORS", 0)
    world = doors()
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#graphs .graph")).to_contain_text(["door ·", "door (2) ·"])
        await page.click("#graphs button:has-text('locked2') >> nth=0")
        await expect(page.locator(".row")).to_have_text(["door-0locked", "door-1locked"])
        await page.click("#narrowed")
        await expect(page.locator(".row")).to_have_count(5)
        world.step(1000)
        await expect(page.locator("#counts-note")).to_have_text("blank: not counted")
        tints = await tints_across(page.locator("#graphs canvas").last)
        assert tints[0] and tints[-1] and not any(tints[10:-10])


async def test_a_sample_of_alternating_teams_has_all_their_colours(page, monkeypatch):
    monkeypatch.setattr("fsm_actors.limits.MAP_POINTS", 5000)
    world, chart = World(headless=True), walker(x=0, y=0, team="")
    for n in range(15_000):
        world.spawn(chart, data={"x": n % 299, "y": n // 299, "team": ("red", "green", "blue")[n % 3]})
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#map-note")).to_have_text("a random sample: 1 actor in 3")
        tints = Counter(filter(None, await tints_across(page.locator("#plot"))))
    assert min(tints[primary] for primary in "rgb") > tints.total() / 6


async def test_the_form_refuses_mistakes_and_keeps_what_was_typed(page):
    world = guards()
    async with inspect(world) as url:
        await page.goto(url)
        for event, fields, words in [
            ("hit", "damge=500", "needs the field 'damage', not 'damge'"),
            ("hit", "damage=lots", "'damage' of the event 'hit' does not fit"),
            ("meet", "who=@nobody", "'who' refers to 'nobody'"),
            ("hti", "damage=5", "did you mean 'hit'?"),
        ]:
            await send(page, event, fields)
            await expect(page.locator("#sent.bad")).to_contain_text(words)
        async with page.expect_response("**/api/hint"):
            await page.fill("#event", "hit")
        await page.press("#event", "Enter")
        await expect(page.locator(".field:has-text('hp')")).to_have_text("hp95")
        await expect(page.locator("#fields")).to_have_value("damage=5")
        assert world.stats.mail == 1


async def test_a_live_worlds_errors_are_shown_opened_and_closed_and_so_is_its_last(page, monkeypatch):
    monkeypatch.setattr(failures, "LAST_VIEW", 20)
    with pytest.raises(AttributeError):
        async with guards(headless=False) as world, inspect(world) as url:
            world.spawn(guard(), HOSTILE, on_error="stop").send_nowait("hit")
            await page.goto(url)
            await page.click("#banner button:has-text('Open')")
            await expect(page.locator("#name")).to_have_text(HOSTILE)
            await expect(page.locator("#about")).to_contain_text("It failed in idle")
            await expect(page.locator(".row").first).to_contain_text("failed")
            await page.get_by_label("Close").click()
            await expect(page.locator("#banner")).to_be_hidden()
            await page.route(re.compile("/api/(rows|survey)"), lambda route: route.abort())  # as if they came too late
            world["guard-1"].send_nowait("meet")
            await asyncio.Event().wait()
    await expect(page.locator("#banner")).to_contain_text("The world failed. AttributeError")
    await expect(page.locator("#name")).to_have_text("guard-1")
    await expect(page.locator(".row[aria-selected=true]")).to_have_text("guard-1failed")
    await expect(page.locator("#found")).to_have_text("2 + 2 ended")
    await expect(page.locator("#graphs .legend")).to_have_text("idle2")
    assert await page.evaluate("window.hacked") is None


async def test_a_server_that_does_not_answer_is_not_shown_as_playing(page):
    held, resumed = asyncio.Event(), asyncio.Event()

    async def hold(route):
        held.set()
        await resumed.wait()
        await route.continue_()

    async with guards(headless=False) as world, inspect(world) as url:
        await page.clock.install()
        await page.goto(url)
        await expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")
        await page.route("**/api/view", hold)
        await held.wait()
        await page.clock.fast_forward(4000)
        await expect(page.locator("#banner")).to_contain_text("may be suspended")
        await expect(page.locator("#play")).to_have_attribute("aria-label", "Play")
        resumed.set()
        await expect(page.locator("#banner")).to_be_hidden()
        await expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")
        await page.unroute_all(behavior="ignoreErrors")


async def test_a_swarm_shows_its_chart_and_its_members(page):
    world = World(headless=True)
    Swarm(guard(for_swarm=True), 3).attach(world, "ants")
    async with inspect(world) as url:
        await page.goto(url)
        await expect(page.locator("#chart-name")).to_have_text("guard")
        await page.click(".row:has-text('ants[1]')")
        await expect(page.locator("#name")).to_have_text("ants[1]")
        await send(page, "go")
        await expect(page.locator(".box.active > b")).to_have_text("walking")
        await page.reload()
        await expect(page.locator("#timers")).to_contain_text("after 10s")
        await page.click("#about button:has-text('ants')")
        await expect(page.locator(".box.active > b")).to_have_text(["idle", "walking"])
