"""What the workloads share.

A contender is a function of a size. It sets up, untimed, and returns a `Batch`: a function that does some
work, checks the result, and returns how many units it did.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from fsm_actors import World

Batch = Callable[[], int]


def check(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"the run gave {found!r}, not {expected!r}")


def on_asyncio(set_up: Callable[[], Awaitable[Callable[[], Any]]]) -> Batch:
    """Runs an async set-up, and then each batch, on one event loop."""
    loop = asyncio.new_event_loop()
    batch = loop.run_until_complete(set_up())
    return lambda: loop.run_until_complete(batch())


async def live_world() -> World:
    """A live world that stays open until the process ends."""
    opened: asyncio.Future[World] = asyncio.get_running_loop().create_future()

    async def keep() -> None:
        async with World(rate=60) as world:
            opened.set_result(world)
            await world.run()

    _KEPT.append(asyncio.create_task(keep()))
    return await opened


_KEPT: list[asyncio.Task[None]] = []
