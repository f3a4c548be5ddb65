"""The web inspector.

The server shares the world's event loop, so it sees actors only while they are at rest. The page pulls and
nothing is pushed: with no browser it only notes errors and ends, and `budget` bounds what browsers can ask for.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from fsm_actors.errors import UsageError
from fsm_actors.extras import require
from fsm_actors.views.inspector.controls import Controls


@asynccontextmanager
async def serve(controls: Controls, *, port: int = 0, title: str = "") -> AsyncIterator[str]:
    """Gives the page's URL. A failure of a world that the page was running is raised when the block ends."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise UsageError(
            "the inspector's server (uvicorn) needs asyncio and cannot run under trio; "
            "start the program with asyncio.run, or record the run and use `fsm-actors inspect`"
        ) from None
    await asyncio.to_thread(_import_server)
    from fsm_actors.views.inspector.api import Api
    from fsm_actors.views.inspector.app import make_app
    from fsm_actors.views.inspector.server import serving

    token, api = secrets.token_urlsafe(24), Api(controls, title)
    controls.open()
    try:
        api.open()
        async with serving(make_app(api, token), port) as address:
            error = None
            try:
                yield f"http://{address}/?token={token}"
            except Exception as raised:
                error = raised
                raise
            finally:
                await api.tell_of_failure(error)
    finally:
        api.close()
        await controls.close()
    if controls.failure is not None:
        raise controls.failure


def _import_server() -> None:
    """It takes long enough to make a live world slip, so it is done beside the event loop."""
    require("starlette", "inspect")
    require("uvicorn", "inspect")
    import_module(f"{__name__}.app")
    import_module(f"{__name__}.server")
