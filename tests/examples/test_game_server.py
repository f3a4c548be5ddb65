"""The game server, with real WebSocket clients on loopback."""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError

pytestmark = pytest.mark.asyncio


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "game_server")
    make_app = import_module("server").make_app
    del sys.modules["server"], sys.modules["game"]

    @asynccontextmanager
    async def serve(**options):
        app, listener = make_app(**options), socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)  # so that a client that lags is felt soon
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with asyncio.timeout(60):
                while not server.started:
                    await asyncio.sleep(0.01)
                yield SimpleNamespace(world=app.state.world, address=listener.getsockname())
        finally:
            server.should_exit = True
            await running
        assert app.state.world.actors == []

    return serve


async def join(game):
    """A client, and its actor."""
    wire = socket.socket()
    wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    wire.connect(game.address)
    client = await connect(f"ws://127.0.0.1:{game.address[1]}/play", sock=wire, compression=None, proxy=None)
    return client, game.world[json.loads(await client.recv())["you"]]


async def frame_where(client, holds):
    while not holds(frame := json.loads(await client.recv())):
        await client.send('{"do": "ping"}')
    return frame


async def leave(client):
    client.transport.abort()
    await client.wait_closed()


async def test_players_see_each_other_walk_and_score_while_slimes_tick(serve):
    async with serve(slimes=3) as game:
        (ann, anns), (bob, bobs) = await join(game), await join(game)
        first = await frame_where(bob, lambda frame: len(frame["players"]) == 2)
        await ann.send(json.dumps({"do": "walk", "heading": 0}))
        later = await frame_where(bob, lambda frame: frame["players"][anns.name]["x"] > 51)
        assert later["players"][bobs.name] == {"x": 50, "y": 50, "score": 0}
        assert (game.world.rate, later["slimes"] != first["slimes"]) == (30, True)

        slime = game.world.select("slime")[0]
        slime.set(x=51.0, y=50.0)
        await slime.wait_for("chasing")
        await bob.send('{"do": "attack"}')
        await frame_where(ann, lambda frame: frame["players"].get(bobs.name, {}).get("score"))
        assert slime.is_in("squashed")

        await bob.close()
        await frame_where(ann, lambda frame: bobs.name not in frame["players"])
        assert bobs.outcome == "left"
        async with httpx.AsyncClient(trust_env=False) as browser:
            assert "<canvas" in (await browser.get(f"http://127.0.0.1:{game.address[1]}/")).text
        await leave(ann)


async def test_a_client_that_stops_reading_is_dropped_and_holds_no_one_up(serve):
    async with serve(slimes=300, patience=1) as game:
        (deaf, deafs), (good, goods) = await join(game), await join(game)
        deaf.transport.pause_reading()
        game.world.after_tick(lambda world: deaf.transport.write(PING))
        await frame_where(good, lambda frame: deafs.name not in frame["players"])
        assert (deafs.outcome, goods.alive) == ("too_slow", True)
        await leave(deaf)
        await leave(good)


PING = b'\x81\x8e\0\0\0\0{"do": "ping"}'  # a text frame, written past a client that no longer runs


async def test_clients_that_vanish_with_or_without_a_trace_are_removed(serve):
    async with serve(slimes=1, patience=1) as game:
        (reset, resets), (mute, mutes), (good, goods) = [await join(game) for _ in range(3)]
        await leave(reset)
        await frame_where(good, lambda frame: list(frame["players"]) == [goods.name])
        assert (resets.outcome, mutes.outcome) == ("left", "silent")
        with pytest.raises(ConnectionClosedError, match="silent"):
            async for _ in mute:
                pass
        await leave(good)


async def test_a_bad_command_ends_only_its_own_connection(serve):
    async with serve(slimes=1) as game:
        good, goods = await join(game)
        for text in ("{", '{"do": "scored"}', '{"do": "walk", "heading": NaN}', b"bytes"):
            bad, bads = await join(game)
            await bad.send(text)
            await bads.join()
            assert bads.reason == "error"
            await leave(bad)
        await frame_where(good, lambda frame: list(frame["players"]) == [goods.name])
        await leave(good)
