"""All that can be awaited of a world and its actors. Each wait ends, with a result or with an error."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SECOND
from fsm_actors.errors import Unhandled, UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.loop import checkpoint
from fsm_actors.runtime.core.messages import WatchState, control_envelope
from fsm_actors.runtime.core.saving import Part
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import ActorWait, Ask, Waiter
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.tasks.deadlocks import WaitGraph
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.state_waiters import StateWait, StateWaiters
from fsm_actors.runtime.time.agenda import Agenda


class Reply:
    """A function that answers an `ask` later, which `me.reply_later()` returns.

    If the event came from a plain `send`, the answer is discarded.
    """

    __slots__ = ("_ask",)

    def __init__(self, ask: Ask | None) -> None:
        self._ask = ask
        if ask is not None:
            ask.later = True

    def __call__(self, value: Any = None, /) -> None:
        """Makes the `ask` return `value`. It does nothing if the ask was answered already, or was given up."""
        if self._ask is not None:
            self._ask.status.loop.in_own_thread(partial(self._ask.resolve, value))

    def fail(self, error: BaseException, /) -> None:
        """Makes the `ask` raise `error`."""
        if self._ask is not None:
            self._ask.status.loop.in_own_thread(partial(self._ask.fail, error))


class _Join(ActorWait):
    __slots__ = ()
    needs_mail = False  # a stop gets through to a blocked actor


class Waits(Part):
    def __init__(self, status: Status, post: Post, inlet: Inlet, agenda: Agenda, jobs: Jobs) -> None:
        self._status, self._loop, self._post, self._inlet, self._agenda = status, status.loop, post, inlet, agenda
        self._jobs = jobs
        self._open_asks: dict[Actor, dict[Ask, None]] = {}  # those that were taken and are not yet answered
        self._joins: dict[Actor, dict[_Join, None]] = {}
        self.states = StateWaiters()
        self.graph = WaitGraph(jobs)

    def open(self) -> list[Waiter]:
        """The asks that have been taken, and the waits for an end or a state that have begun."""
        of_states = (line for lines in self.states.values() for line in lines.values())
        lines: list[Iterable[Waiter]] = [*self._open_asks.values(), *self._joins.values(), *of_states]
        return [wait for line in lines for wait in line]

    # Mail

    async def send(self, actor: Actor, name: str, event: Any, ask: Ask | None = None) -> None:
        status, inlet = self._status, self._inlet
        if self._loop.in_other_thread():
            inlet.send_threadsafe(actor, (name, event, None, None))  # an ask was refused before it got here
            return
        if inlet.enter_if_simple(actor, (name, event, None, ask)):
            return
        envelope = (name, event, status.sender(), ask)
        if not inlet.must_wait(actor):
            if not inlet.enter(actor, envelope):  # a loop that sends to a dead or dropping actor must yield too
                await (checkpoint() if status.attached() is None else self.sleep(0))
            return
        waiter = ActorWait(status, actor, f"room in the mailbox of {actor.name!r}")
        self.graph.refuse_deadlock(waiter)
        inlet.line_up(actor, waiter, envelope)
        try:
            await self.graph.wait(waiter)
        except BaseException:
            inlet.leave_line(actor, waiter)
            raise

    async def ask(self, target: Actor, name: str, event: Any) -> Any:
        loop, inlet = self._loop, self._inlet
        question = Ask(self._status, target, name)
        if loop.thread != get_ident():
            loop.refuse_other_loop("ref.ask")
        if loop.asleep and inlet.enter_if_simple(target, (name, event, None, question)):
            # This is `Waiter.wait` in an idle live world. Its two coroutines would add a fifth to the time of an ask.
            question.signal = loop.signal()
            try:
                await question.signal
            finally:
                if not question.done:
                    question.resolve()
            if question.error is not None:
                raise question.error
            return question.value
        # The function of a `me.call` counts as the outside, yet the handler that waits for it has its actor.
        caller: Job | None = self._status.current()
        if caller is not None:
            if caller is question.job or caller.task is None:
                self.graph.refuse_cycle(caller.actor, target, holds_actor=caller.task is None)
            self.graph.add(caller, question)
        try:
            if question.job is not None:
                self._post.put(target, (name, event, question.job.actor.ref, question))
                loop.wake()
            elif inlet.must_wait(target):
                await self.send(target, name, event, question)
            else:
                inlet.enter(target, (name, event, None, question))
            return await question.wait()
        finally:
            if caller is not None:
                self.graph.remove(caller, question)

    def answer(self, question: Ask, outcome: Any, error: BaseException | None) -> None:
        """Ends an ask whose event has been offered, unless something keeps it open."""
        actor = question.target
        if outcome is not None and outcome is not BUBBLE:
            question.resolve(outcome)
        elif error is not None:
            question.fail(error)
        elif outcome is BUBBLE:
            states = ", ".join(repr(leaf.path) for leaf in actor.leaves())
            advice = "add a rule for it, or `defer` it until a state can answer"
            question.fail(Unhandled(f"{actor.name!r} did not take {question.name!r} in {states}; {advice}"))
        elif not (question.later or question.handlers):
            question.resolve(None)
        elif not question.done:
            question.join(self._open_asks.setdefault(actor, {}))

    def fail_asks(self, actor: Actor) -> None:
        for question in list(self._open_asks.pop(actor, ())) if self._open_asks else ():
            question.fail(actor.ended_before(f"answer {question.name!r}"))

    # States and ends

    async def wait_for(self, actor: Actor, state: Node, timeout: Duration | None) -> None:
        self._loop.refuse_other_loop("ref.wait_for")
        wait = StateWait(self._status, self.states, actor, state)
        self.graph.refuse_deadlock(wait)
        late = TimeoutError(f"{actor.name!r} did not reach {state.path!r} within {to_seconds(timeout or 0):g} s")
        # The timeout is noted when its tick begins and counts after the turns, so a state reached then is in time.
        expire = partial(self.states.timeouts.append, partial(wait.fail, late))
        appointment = None if timeout is None else self._agenda.call_later(timeout, expire)
        try:
            self._inlet.enter(actor, control_envelope(WatchState(wait)))
            await self.graph.wait(wait)
        finally:
            if appointment is not None:
                appointment.cancel()

    async def join(self, actor: Actor) -> None:
        self._loop.refuse_other_loop("ref.join")
        waiter = _Join(self._status, actor, f"{actor.name!r} to end")
        self.graph.refuse_deadlock(waiter)
        if actor.alive:
            waiter.join(self._joins.setdefault(actor, {}))
            await self.graph.wait(waiter)

    def note_end(self, actor: Actor) -> None:
        for waiter in list(self._joins.pop(actor, ())) if self._joins else ():
            waiter.resolve()
        if actor in self.states:
            self.states.look(actor)

    # Time

    async def sleep(self, duration: Duration) -> None:
        self._loop.refuse_other_loop("a sleep in world time")
        waiter, clock = Waiter(self._status, "the end of a sleep"), self._status.clock
        appointment = self._agenda.call_later(duration, waiter.resolve)
        if appointment.due == clock.now:
            waiter.resolve()
        try:
            await waiter.wait()
        except UsageError:
            job = self._status.current() if self._status.closed else None
            cleanup = job.cleanup if job else None
            if not (cleanup and await cleanup.sleep_after_close((appointment.due - clock.now) / SECOND)):
                raise
        finally:
            appointment.cancel()

    @contextmanager
    def fail_after(self, duration: Duration, cancel_outside: Callable[[Callable[[], object]], None]) -> Iterator[None]:
        """A job is cancelled in its place in a round. For any other task, `cancel_outside` chooses the moment."""
        from anyio import CancelScope

        job = self._status.attached()
        self._loop.refuse_other_loop("the work inside world.fail_after")
        self._status.refuse_in_hook("the work inside world.fail_after")
        with CancelScope() as scope:
            cancel = cancel_outside if job is None else partial(self._jobs.make_ready, job)
            appointment = self._agenda.call_later(duration, partial(cancel, scope.cancel))
            try:
                yield
            finally:
                appointment.cancel()
        if scope.cancelled_caught:
            raise TimeoutError(f"{to_seconds(duration):g} s of world time have passed")

    def clear(self) -> None:
        for waits in (self._open_asks, self._joins, self.states):
            waits.clear()
