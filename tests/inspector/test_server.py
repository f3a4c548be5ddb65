"""Who may ask, how much, and what the server leaves alone in its host."""

import asyncio
import logging
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import anyio
import httpx
import pytest

from fsm_actors import World, limits
from fsm_actors.errors import UsageError
from fsm_actors.extras import MissingExtra
from fsm_actors.inspector import inspect
from tests.inspector.worlds import client_at, guard, guards, inspected

CALLS = ["view", "rows", "survey", "chart", "picture", "control", "hint", "send"]


@pytest.mark.asyncio
async def test_the_page_and_every_call_need_the_token():
    world = guards()
    async with inspected(world) as ask, inspected(world) as other:
        assert urlsplit(ask.url).hostname == "127.0.0.1"
        assert (await ask.http.get(ask.url)).status_code == 200
        for token in ["", "x", ask.token[:-1], ask.token + "x", "é", other.token]:
            assert (await ask.http.get(ask.base, params={"token": token})).status_code == 403
        for name in CALLS:
            for headers in [{}, other.headers]:
                response = await ask.http.post(f"{ask.base}api/{name}", json={"step": 1}, headers=headers)
                assert (response.status_code, "whole URL" in response.text) == (403, True)
    assert world.tick == 0


@pytest.mark.asyncio
async def test_host_and_origin_are_checked():
    async with inspected(guards()) as ask:
        port = urlsplit(ask.url).port

        async def status(**headers):
            return (await ask.http.post(f"{ask.base}api/view", headers=ask.headers | headers)).status_code

        assert await status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
        assert await status(Host="localhost:9", Origin="http://localhost:9") == 200  # through a tunnel
        for host in ["example.test", f"127.0.0.1.example.test:{port}", f"localhost:{port}@example.test", ""]:
            assert await status(Host=host) == 403
        for origin in ["null", "http://example.test", f"http://127.0.0.1:{port + 1}", f"https://127.0.0.1:{port}"]:
            assert await status(Origin=origin) == 403
        assert (await ask.http.get(f"{ask.base}static/main.js", headers={"Host": "example.test"})).status_code == 403


@pytest.mark.asyncio
async def test_every_response_has_the_policy_and_only_the_pages_files_are_served():
    async with inspected(guards()) as ask:
        paths = {"": 200, "static/main.js": 200, "static/..%2Fapp.py": 404, "static/index.html": 404, "api/send": 405}
        for path, status in paths.items():
            response = await ask.http.get(ask.base + path, headers=ask.headers)
            policy = response.headers["content-security-policy"]
            assert (path, response.status_code) == (path, status)
            assert policy.startswith("default-src 'none'") and "unsafe" not in policy and "http" not in policy


@pytest.mark.asyncio
async def test_requests_are_bounded_and_bad_ones_are_answered():
    async def pieces():
        for _ in range(limits.REQUEST_BYTES // 1000 + 1):
            yield b" " * 1000

    async with inspected(guards()) as ask:
        bodies = [(b" " * (limits.REQUEST_BYTES + 1), 413), (pieces(), 413), (b"[" * 60_000, 400), (b"\xff", 400)]
        for body, status in [*bodies, (b"[]", 400)]:
            assert (await ask.http.post(f"{ask.base}api/view", content=body, headers=ask.headers)).status_code == status
        names = ["actor", "first", "count", "search", "chart", "step", "seek", "speed", "playing", "event", "colour"]
        for name in CALLS:
            for odd in [-1, 10**400, [], "state:x"]:
                await ask(name, **dict.fromkeys(names, odd))
        assert "0 to 300" in (await ask("rows", count=10_000))["refused"]
        for speed in [0, -1, True, "fast", 10**400]:
            assert "`speed`" in (await ask("control", speed=speed))["refused"]


@pytest.mark.asyncio
async def test_signals_logging_and_tasks_of_the_host_are_left_alone(caplog):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "uvicorn", "uvicorn.access", "uvicorn.error")]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers]

    caplog.set_level(logging.DEBUG)
    before, tasks = state(), asyncio.all_tasks()
    async with inspected(guards()) as ask:
        await ask("view", actor=0)
        assert state() == before
    assert [record for record in caplog.records if record.name.startswith("uvicorn")] == []
    assert asyncio.all_tasks() == tasks


@pytest.mark.asyncio
async def test_a_browser_that_hangs_holds_up_neither_the_world_nor_the_way_out():
    world, tasks = guards(), asyncio.all_tasks()
    with anyio.CancelScope() as scope:
        async with inspect(world) as url:
            place = urlsplit(url)
            reader, writer = await asyncio.open_connection(place.hostname, place.port)
            writer.write(
                f"POST /api/view?{place.query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{".encode()
            )
            async with client_at(url) as ask:
                assert (await ask.step(5))["tick"] == 5
            scope.cancel()
            await anyio.sleep_forever()
    assert asyncio.all_tasks() == tasks
    assert await reader.read() == b""
    writer.close()


@pytest.mark.asyncio
async def test_the_port_can_be_chosen_and_is_given_back():
    async with inspect(guards()) as url, client_at(url) as ask:
        port = urlsplit(url).port
        with pytest.raises(UsageError, match=f"port {port} is in use"):
            await inspect(guards(), port=port).__aenter__()
    async with inspect(guards(), port=port) as again, httpx.AsyncClient(trust_env=False, verify=False) as http:
        assert urlsplit(again).port == port
        assert [(await http.get(each)).status_code for each in (ask.url, again)] == [403, 200]


@pytest.mark.asyncio
async def test_misuse_says_what_to_do(monkeypatch):
    with pytest.raises(UsageError, match="shows a World, not a Chart"):
        inspect(guard())
    with pytest.raises(UsageError, match="must be running first"):
        await inspect(World()).__aenter__()
    with pytest.raises(UsageError, match="up to 65535"):
        await inspect(guards(), port=70_000).__aenter__()
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(MissingExtra, match=r"\[inspect\]"):
        await inspect(guards()).__aenter__()


def test_under_trio_it_says_why_not():
    async def main():
        async with World() as world, inspect(world):
            pass

    with pytest.raises(UsageError, match="cannot run under trio"):
        anyio.run(main, backend="trio")


def test_importing_it_needs_no_extra():
    code = "import sys, fsm_actors.inspector; print({'uvicorn', 'starlette'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
