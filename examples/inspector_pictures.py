"""Takes the pictures of the inspector: a still of the skirmish as it runs, and a film of one soldier's life.

pip install pillow playwright, and have `chromium` on the path or its path in CHROMIUM
python examples/inspector_pictures.py FOLDER [still] [film]
"""

import asyncio
import os
import shutil
import sys
from contextlib import asynccontextmanager
from io import BytesIO
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.async_api import async_playwright, expect

SKIRMISH = Path(__file__).parent / "skirmish"
SOLDIER, DEATH = "red-15", 488  # one of 40 a side who runs, shoots, reloads and dies, and the tick of that
STRIDE = 8  # ticks from frame to frame
FILM_LAYOUT = """() => {  // the map gets the room of the graphs and the footer
  for (const part of document.querySelectorAll("#counts, footer")) part.hidden = true;
  document.querySelector("main").style.gridTemplateRows = "1fr 222px auto";
}"""


def command(*arguments, stdout):
    return asyncio.create_subprocess_exec(sys.executable, "-m", "fsm_actors", *map(str, arguments), stdout=stdout)


@asynccontextmanager
async def inspector(page, *arguments):
    server = await command("inspect", *arguments, stdout=PIPE)
    try:
        await page.goto((await server.stdout.readline()).decode().strip())
        yield
    finally:
        server.terminate()
        await server.wait()


async def choose(page, name):
    await page.fill("#search", name)
    await page.click(f".row:has-text('{name}')")
    await page.fill("#search", "")
    await page.locator("#search").blur()
    await page.mouse.move(0, 0)
    await expect(page.locator("#name")).to_have_text(name)


async def shoot(page, tick):
    """Each panel asks the server by itself, so it waits until all have had an answer about this tick."""
    await expect(page.locator("#tick")).to_have_text(f"tick {tick}")
    async with page.expect_response("**/api/survey"), page.expect_response("**/api/rows"):
        pass
    await page.evaluate("new Promise(requestAnimationFrame)")
    return Image.open(BytesIO(await page.screenshot())).convert("RGB")


async def still(page, folder):
    await page.set_viewport_size({"width": 1760, "height": 1080})
    async with inspector(page, SKIRMISH / "scenario.yaml", "--set", "size=40", "--paused"):
        await choose(page, SOLDIER)
        await page.click("#as-boxes")
        await page.click("#pause-open")
        await page.select_option("#pause-state", label="alive › legs › crouching")
        await page.click("#pause-one")
        await page.click("#play")
        await expect(page.locator("#hit")).to_contain_text("entered crouching")
        await page.mouse.move(0, 0)
        tick = (await page.text_content("#tick")).split()[1]
        (await shoot(page, tick)).save(folder / "inspector.png", optimize=True)


async def film(page, folder):
    await page.set_viewport_size({"width": 1200, "height": 760})
    with TemporaryDirectory() as scratch:
        path, frames = Path(scratch, "skirmish.db"), []
        run = await command(
            "run", SKIRMISH / "scenario.yaml", "--set", "size=40", "--until", "20s", "--record", path, stdout=DEVNULL
        )
        await run.wait()
        async with inspector(page, path, "--python", SKIRMISH / "rules.py"):
            await page.evaluate(FILM_LAYOUT)
            await choose(page, SOLDIER)
            await expect(page.locator("#life-name")).to_have_text(SOLDIER)
            await expect(page.locator("#life-note")).to_contain_text("Click a state")
            for tick in [*range(60, DEATH, STRIDE), DEATH]:
                await page.locator("#slider").evaluate("(slider, tick) => slider.oninput((slider.value = tick))", tick)
                frames.append(await shoot(page, tick))
    # All frames share one palette, so that what stands still is stored once.
    samples = Image.new("RGB", (frames[0].width, 3 * frames[0].height))
    for place, frame in enumerate((frames[0], frames[-8], frames[-1])):
        samples.paste(frame, (0, place * frame.height))
    palette = samples.quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [160] * len(rest) + [2500]
    first.save(folder / "inspector.gif", save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


async def main(folder, *names):
    expect.set_options(timeout=120_000)
    async with async_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=path)
        for name in names or ("still", "film"):
            await {"still": still, "film": film}[name](await browser.new_page(), Path(folder))
        await browser.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:] or sys.exit(__doc__)))
