"""uvicorn's HTTP on a loopback socket, as a guest in someone else's event loop.

`uvicorn.Server` takes over signal handlers, wakes ten times a second, and logs each request to the host's
handlers. So only its protocol is used.
"""

from __future__ import annotations

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from anyio import CancelScope
from starlette.types import ASGIApp
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from fsm_actors.errors import UsageError

HOST: Final = "127.0.0.1"
_CONNECTIONS: Final = 64
_NOWHERE: Final = logging.Logger(__name__, logging.CRITICAL)  # in no hierarchy; `app` reports its own faults


class _Config(Config):
    def configure_logging(self) -> None:
        pass


@asynccontextmanager
async def serving(app: ASGIApp, port: int) -> AsyncIterator[str]:
    """Gives `host:port`. On the way out it waits for no browser."""
    if type(port) is not int or not 0 <= port <= 65535:
        raise UsageError(f"a port is a whole number up to 65535, or 0 for any free one, not {port!r}")
    config = _Config(app, http="h11", ws="none", lifespan="off", proxy_headers=False, limit_concurrency=_CONNECTIONS)
    config.load()
    state = ServerState()

    def connect() -> H11Protocol:
        protocol = H11Protocol(config=config, server_state=state, app_state={})
        protocol.logger, protocol.access_log = _NOWHERE, False
        return protocol

    try:
        server = await asyncio.get_running_loop().create_server(connect, HOST, port)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise UsageError(f"port {port} {cause}; choose another, or give none for any free one") from None
    try:
        yield f"{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for connection in list(state.connections):
            connection.transport.abort()
        for task in state.tasks:
            task.cancel()
        with CancelScope(shield=True):
            await asyncio.sleep(0)  # transports close their sockets in the next turn
            await asyncio.gather(*state.tasks, return_exceptions=True)
