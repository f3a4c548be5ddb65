"""`world.start()` and `world.aclose()`.

A task group must be left by the task that entered it. So that any task can open or close a world, a task of the
world's own stays inside `async with world:` from the one call to the other.
"""

from __future__ import annotations

from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.engine import logs
from fsm_actors.errors import UsageError, warn
from fsm_actors.runtime.waits import Signal, asyncio_loop, ring, signal_maker

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel

_TASKS: Final[set[Any]] = set()  # asyncio keeps only weak references to its tasks


class Host:
    """The task that keeps a started world open."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.opened, self.released = signal_maker()(), signal_maker()()
        self.closers: list[Signal] = []  # one for each caller that waits for the end
        self.ended = False
        self.failure: BaseException | None = None  # until a caller has been given it

    async def start(self) -> None:
        if loop := asyncio_loop():
            _TASKS.add(task := loop.create_task(self._keep_open(), name="fsm_actors world"))
            task.add_done_callback(_TASKS.discard)
        else:
            from importlib import import_module

            import_module("trio").lowlevel.spawn_system_task(self._keep_open, context=copy_context())
        try:
            await self.opened
        except BaseException:
            ring(self.released)  # the caller takes the world for unopened, and will not close it
            raise

    async def close(self) -> None:
        """Waits until the world has closed, and raises its failure."""
        ring(self.released)
        if not self.ended:
            self.closers.append(end := signal_maker()())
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
            async with self.kernel.world:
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
        logs.report("error", "a started world failed", tick=self.kernel.clock.tick, exc_info=failure)
        cause = "; ".join([repr(failure), *getattr(failure, "__notes__", ())])
        try:
            warn(f"a started world has failed and is closed: {cause}. `await world.aclose()` raises this error")
        except Warning as warning:  # warnings are errors here, and one that left this task would crash trio
            failure.add_note(str(warning))


async def start(kernel: Kernel) -> None:
    driver = kernel.driver
    if driver.host is not None or driver.is_open or kernel.closed:
        raise UsageError("a world can be opened only once; make a new World")
    driver.host = Host(kernel)
    await driver.host.start()


async def aclose(kernel: Kernel) -> None:
    driver = kernel.driver
    driver.refuse_other_loop("world.aclose")
    if driver.host is not None:
        await driver.host.close()
    elif driver.is_open and not kernel.closed:
        raise UsageError("this world closes at the end of its `async with` block; aclose is for `await world.start()`")
    else:
        kernel.world.close()
