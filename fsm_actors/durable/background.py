"""Tasks that belong to no task group, so that any task can open or close a world, and no error is wrapped."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from typing import Any, Final

import anyio

from fsm_actors.runtime.core.loop import asyncio_loop

_TASKS: Final[set[Any]] = set()  # asyncio keeps only weak references to its tasks


class Background:
    """Runs `work`, which must raise no `Exception`. On asyncio it is cancelled once, so its clean-up can await."""

    def __init__(self, work: Callable[[], Awaitable[object]], context: Context | None = None) -> None:
        self.ended = anyio.Event()
        self.cancelled = False
        context = copy_context() if context is None else context
        self._cancel: Callable[[], object]
        if loop := asyncio_loop():
            _TASKS.add(task := loop.create_task(self._run(work), name="fsm_actors durable", context=context))
            task.add_done_callback(_TASKS.discard)
            task.add_done_callback(lambda _: self.ended.set())  # also if it is cancelled before it begins
            self._cancel = task.cancel
        else:
            scope = anyio.CancelScope()
            sys.modules["trio"].lowlevel.spawn_system_task(self._run_in, scope, work, context=context)
            self._cancel = scope.cancel

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._cancel()

    async def _run(self, work: Callable[[], Awaitable[object]]) -> None:
        if not self.cancelled:
            await work()

    async def _run_in(self, scope: anyio.CancelScope, work: Callable[[], Awaitable[object]]) -> None:
        try:
            with scope:
                await self._run(work)
        finally:
            self.ended.set()
