"""A WebSocket game server: one world at 30 Hz, in which each connection is an actor.

pip install starlette uvicorn websockets
python examples/game_server/server.py      # then open http://127.0.0.1:8000
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import uvicorn
from game import player, populate
from starlette.applications import Starlette
from starlette.responses import FileResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from fsm_actors import World


def make_app(slimes: int = 40, patience: float = 10.0) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with World(rate=30) as app.state.world:
            populate(app.state.world, slimes)
            yield

    async def play(socket: WebSocket) -> None:
        await socket.accept()
        data = {"socket": socket, "patience": patience}
        ref = socket.app.state.world.spawn(player, data=data, mailbox=32, on_error="stop")
        try:
            await ref.join()
        finally:
            ref.stop()  # if the server has cancelled this handler
        with anyio.move_on_after(1), suppress(RuntimeError, WebSocketDisconnect):  # the client may be gone
            await socket.close(1000 if ref.outcome == "left" else 1008, ref.outcome or ref.reason)

    page = Route("/", FileResponse(Path(__file__).with_name("index.html")))
    return Starlette(routes=[page, WebSocketRoute("/play", play)], lifespan=lifespan)


if __name__ == "__main__":
    uvicorn.run(make_app(), host="127.0.0.1", port=8000, ws_max_size=1024)
