"""Waiting on the world.

Whoever awaits the world parks on a `Waiter`. A coroutine of the world (an async handler or a task) is
woken in its place in a round, so that the order is the same in every run. Anyone else is woken at once
and, in a headless world, drives it meanwhile.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.model import Node
from fsm_actors.errors import ActorStopped, Deadlock
from fsm_actors.runtime.control import Control

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel


class Signal(Protocol):
    """A one-shot wake-up: on asyncio its own future, which is twice as quick as an `anyio.Event`."""

    def done(self) -> bool: ...
    def set_result(self, result: None, /) -> None: ...
    def __await__(self) -> Generator[Any, None, Any]: ...


class _EventSignal:
    def __init__(self) -> None:
        from anyio import Event

        self._event = Event()

    def done(self) -> bool:
        return self._event.is_set()

    def set_result(self, result: None, /) -> None:
        self._event.set()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._event.wait().__await__()


def asyncio_task() -> Any:
    """The running asyncio task; None under trio."""
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except RuntimeError:
        return None


def asyncio_loop() -> Any:
    task = asyncio_task()
    return task and task.get_loop()


def signal_maker() -> Callable[[], Signal]:
    loop = asyncio_loop()
    return _EventSignal if loop is None else loop.create_future


def ring(signal: Signal | None) -> None:
    if signal is not None and not signal.done():
        signal.set_result(None)


def checkpoint() -> Awaitable[None]:
    """One turn of the event loop."""
    from anyio.lowlevel import checkpoint

    return checkpoint()


class Waiter:
    __slots__ = ("kernel", "purpose", "job", "done", "value", "error", "signal", "home")
    moves_time = True  # whether a headless world ticks on to end this wait

    def __init__(self, kernel: Kernel, purpose: str) -> None:
        self.kernel = kernel
        self.purpose = purpose
        self.job = kernel.jobs.attached() if kernel.jobs.known else None
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.signal: Signal | None = None
        self.home: dict[Any, None] | None = None

    def join(self, home: dict[Any, None] | None) -> dict[Any, None]:
        """Stays in `home`, or in a new one, until the wait is over."""
        self.home = home = {} if home is None else home
        home[self] = None
        return home

    def resolve(self, value: Any = None) -> None:
        if self.done:
            return
        self.done, self.value = True, value
        if self.home is not None:
            del self.home[self]
        if self.job is not None:
            self.kernel.jobs.make_ready(self.job, self)
        elif self.signal is not None and not self.signal.done():
            self.signal.set_result(None)
            self.kernel.driver.owes_courtesy = True

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self.error = error
            self.resolve()

    async def wait(self) -> Any:
        try:
            await (self.kernel.driver.wait(self) if self.job is None else self.kernel.jobs.park(self.job, self))
        finally:
            if not self.done:  # the caller has given up, so whatever comes later is harmless
                self.job = None
                self.resolve()
        if self.error is not None:
            raise self.error
        return self.value

    def __str__(self) -> str:
        return self.purpose


class ActorWait(Waiter):
    __slots__ = ("target",)
    needs_mail = True

    def __init__(self, target: Actor, purpose: str) -> None:
        super().__init__(target.kernel, purpose)
        self.target = target

    def refuse_deadlock(self) -> None:
        job, target = self.job, self.target
        if job is not None and job is target.ties.handler:
            raise Deadlock(
                f"an async handler of {target.name!r} waits for {self}, but has the actor to itself; use a task"
            )
        if job is not None and job.task is None and job.actor is not target and self.needs_mail:
            self.kernel.jobs.dependences.refuse_cycle(job.actor, target, holds_actor=True)

    async def wait(self) -> Any:
        if (job := self.job or self.kernel.jobs.current()) is None:  # a detached task or a call is a link too
            return await super().wait()
        self.kernel.jobs.dependences.add(job, self)
        try:
            return await super().wait()
        finally:
            self.kernel.jobs.dependences.remove(job, self)


class EndWait(ActorWait):
    """A `join`."""

    __slots__ = ()
    needs_mail = False  # a stop gets through to a blocked actor


class StateWait(ActorWait):
    """A `wait_for`. It goes through the mailbox, and looks only from then on."""

    __slots__ = ("path", "number")
    number: int  # its place among the waits for its actor

    def __init__(self, actor: Actor, state: Node) -> None:
        super().__init__(actor, f"{actor.name!r} to be in {state.path!r}")
        self.path = "/" + state.path  # not the node, which a reload replaces

    def begin(self) -> None:
        if not self.done:
            ties = self.target.tie()
            ties.lookouts = ties.lookouts or StateWaits(self.target)
            ties.lookouts.add(self)
            self.kernel.watched[self.target] = None
            self.target.reroute()

    def is_reached(self) -> bool:
        actor = self.target
        found = actor.program.home.part.finder.candidates(self.path, actor.program.model.root)
        return bool(found) and (actor.has(found[0]) or (found[0].final and found[0].name == actor.outcome))

    def look(self) -> None:
        if self.is_reached():
            self.resolve()
        elif not self.target.alive:
            self.fail(stopped(self.target, f"reach {self.path[1:]!r}"))

    def resolve(self, value: Any = None) -> None:
        last = not self.done and self.home is not None and len(self.home) == 1
        super().resolve(value)
        if last and self.target.ties.lookouts:
            self.target.ties.lookouts.forget(self.path)


class StateWaits:
    """All that wait for states of one actor. They are kept by state, so that a look costs the same for any number."""

    __slots__ = ("actor", "by_path", "added")

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.by_path: dict[str, OrderedDict[StateWait, None]] = {}
        self.added = 0

    def add(self, wait: StateWait) -> None:
        wait.number = self.added = self.added + 1
        wait.join(self.by_path.setdefault(wait.path, OrderedDict()))

    def forget(self, path: str) -> None:
        del self.by_path[path]
        if not self.by_path:
            self.actor.ties.lookouts = None

    def look(self) -> None:
        """Ends the waits that are over, in the order in which they began."""
        over = [waits for waits in self.by_path.values() if not self.actor.alive or next(iter(waits)).is_reached()]
        for wait in sorted(chain(*over), key=attrgetter("number")) if over else ():
            wait.look()


async def wait_for(actor: Actor, state: Node, timeout: Duration | None) -> None:
    actor.kernel.driver.refuse_other_loop("ref.wait_for")
    lookout = StateWait(actor, state)
    lookout.refuse_deadlock()
    late = TimeoutError(f"{actor.name!r} did not reach {state.path!r} within {to_seconds(timeout or 0):g} s")
    # The timeout is noted when its tick begins and counts after the turns: a state reached in that tick is in time.
    expire = partial(actor.kernel.overdue.append, partial(lookout.fail, late))
    appointment = None if timeout is None else actor.kernel.agenda.call_later(timeout, expire)
    try:
        actor.kernel.gate.enter(actor, Control.LOOK.letter(lookout))
        await lookout.wait()
    finally:
        actor.kernel.unwatch(actor)
        if appointment is not None:
            appointment.cancel()


async def join(actor: Actor) -> None:
    actor.kernel.driver.refuse_other_loop("ref.join")
    waiter = EndWait(actor, f"{actor.name!r} to end")
    waiter.refuse_deadlock()
    if actor.alive:
        ties = actor.tie()
        ties.joiners = waiter.join(ties.joiners)
        await waiter.wait()


def stopped(actor: Actor, purpose: str) -> ActorStopped:
    if actor.ties.reason == "unknown":
        return ActorStopped(f"there is no actor {actor.name!r} to {purpose}; check the name, or whether it has ended")
    how = actor.ties.reason or ("restarted" if actor.ties.blocked else "finished" if actor.outcome else "stopped")
    error = ActorStopped(
        f"{actor.name!r} ended ({how}) before it could {purpose}; catch ActorStopped, or watch the actor"
    )
    error.__cause__ = actor.ties.error
    return error
