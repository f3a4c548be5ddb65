"""A web page that shows a world: `async with inspect(world) as url`."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from fsm_actors.api.world import World
from fsm_actors.views.inspector import serve
from fsm_actors.views.inspector.controls import controls_for

__all__ = ["inspect"]


def inspect(world: World, *, port: int = 0, title: str = "") -> AbstractAsyncContextManager[str]:
    """Serves the inspector on 127.0.0.1 while the `async with` block lasts, and gives its URL.

    Whoever has the URL can read all data, pause the world and send events. A headless world stands still until
    the page, or your own code, runs it. Port 0 is any free one. Needs asyncio and the `inspect` extra.
    """
    return serve(controls_for(world), port=port, title=title)
