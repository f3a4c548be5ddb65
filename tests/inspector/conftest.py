"""One Chromium for all tests of the page. Any console error, or any request to another server, fails a test."""

import os
import shutil

import pytest
import pytest_asyncio

from fsm_actors.views.inspector import charts


@pytest.fixture
def no_graphviz(monkeypatch):
    """Charts are shown as boxes, since Graphviz would take a process for each."""
    monkeypatch.setattr(charts, "find_spec", lambda name: None)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=20_000)
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("CHROMIUM") or next(filter(None, found), None)
    assert path, "install Chromium, or give its path in CHROMIUM"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    page, faults = await browser.new_page(viewport={"width": 1400, "height": 850}), []

    def hear(message):
        if message.type in ("error", "warning") and "net::ERR_" not in message.text:  # the server has left
            faults.append(message.text)

    page.on("console", hear)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    await page.close()
    assert faults == []
