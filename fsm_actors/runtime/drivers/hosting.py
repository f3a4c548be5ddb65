"""`world.start()` and `world.aclose()`.

A task group must be left by the task that entered it. So that any task can open or close a world, a task of the
world's own stays inside `async with world:` from the one call to the other.
"""

from __future__ import annotations

import sys
from contextlib import AbstractAsyncContextManager
from contextvars import copy_context
from typing import Any, Final

from fsm_actors.engine import logs
from fsm_actors.errors import warn
from fsm_actors.runtime.core.loop import Signal, asyncio_loop, new_signal, ring
from fsm_actors.runtime.core.status import Status

_TASKS: Final[set[Any]] = set()  # asyncio keeps only weak references to its tasks


class Host:
    """The task that keeps a started world open."""

    def __init__(self, status: Status, world: AbstractAsyncContextManager[Any]) -> None:
        self.status, self.world = status, world
        self.opened, self.released = new_signal(), new_signal()
        self.closers: list[Signal] = []  # one for each caller that waits for the end
        self.ended = False
        self.failure: BaseException | None = None  # until a caller has been given it

    async def start(self) -> None:
        if loop := asyncio_loop():
            _TASKS.add(task := loop.create_task(self._keep_open(), name="fsm_actors world"))
            task.add_done_callback(_TASKS.discard)
        else:
            sys.modules["trio"].lowlevel.spawn_system_task(self._keep_open, context=copy_context())
        try:
            await self.opened
        except BaseException:
            ring(self.released)  # the caller takes the world for unopened, and will not close it
            raise

    async def close(self) -> None:
        """Waits until the world has closed, and raises its failure."""
        ring(self.released)
        if not self.ended:
            self.closers.append(end := new_signal())
            try:
                await end
            except BaseException:
                self.closers.remove(end)
                if self.ended:
                    self._report()
                raise
        failure, self.failure = self.failure, None
        if failure is not None:
            raise failure

    async def _keep_open(self) -> None:
        from anyio import get_cancelled_exc_class

        try:
            async with self.world:
                ring(self.opened)
                await self.released
        except (get_cancelled_exc_class(), GeneratorExit):  # the event loop is ending
            raise
        except BaseException as error:
            self.failure = error
        finally:
            self.ended = True
            for signal in (self.opened, *self.closers):
                ring(signal)
        self._report()

    def _report(self) -> None:
        """Makes a failure known if no caller is there to be given it, since `aclose` may come late or never."""
        failure = self.failure
        if failure is None or self.closers:
            return
        if isinstance(failure, KeyboardInterrupt | SystemExit) and asyncio_loop():
            raise failure  # which ends the event loop, as from any other task
        if isinstance(failure, KeyboardInterrupt):
            from signal import SIGINT, raise_signal

            raise_signal(SIGINT)  # trio hands it to the main task, whereas a system task must not raise
            return
        logs.report("error", "a started world failed", tick=self.status.clock.tick, exc_info=failure)
        cause = "; ".join([repr(failure), *getattr(failure, "__notes__", ())])
        try:
            warn(f"a started world has failed and is closed: {cause}. `await world.aclose()` raises this error")
        except Warning as warning:  # warnings are errors here, and one that left this task would crash trio
            failure.add_note(str(warning))
