"""A web page that shows a world: `async with inspect(world) as url`."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from fsm_actors.api.world import World
from fsm_actors.views.inspector import serve
from fsm_actors.views.inspector.controls import controls_for

__all__ = ["inspect"]


def inspect(world: World, *, port: int = 0, title: str = "") -> AbstractAsyncContextManager[str]:
    """Serves a web page that shows `world`. Use it as `async with inspect(world) as url`.

    It listens on 127.0.0.1, on `port` or by default on any free one, and `title` heads the page. Note that anyone who
    has the URL can read all data, pause the world and send events. A headless world stands still until the page or your
    own code runs it. It needs asyncio and the extra `inspect`.
    """
    return serve(controls_for(world), port=port, title=title)
