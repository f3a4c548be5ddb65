"""Asks. Each one ends: with a reply, or with an error that says why there is none."""

from __future__ import annotations

from _thread import get_ident
from functools import partial
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.events import BUBBLE
from fsm_actors.errors import Unhandled
from fsm_actors.runtime.waits import Waiter

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor


class Ask(Waiter):
    __slots__ = ("target", "name", "later", "handlers")
    needs_mail = True

    def __init__(self, target: Actor, name: str) -> None:
        Waiter.__init__(self, target.kernel, "")
        self.target = target
        self.name = name
        self.later = False  # whether `me.reply_later` keeps it open
        self.handlers = 0  # async handlers that may still answer

    def __str__(self) -> str:
        return f"the reply of {self.target.name!r} to {self.name!r}"


class Reply:
    """The answer to an ask that `me.reply_later()` keeps open. After a plain send, it goes nowhere."""

    __slots__ = ("_ask",)

    def __init__(self, ask: Ask | None) -> None:
        self._ask = ask
        if ask is not None:
            ask.later = True

    def __call__(self, value: Any = None, /) -> None:
        """Answers. A second answer, or one that comes after the asker has given up, is ignored."""
        if self._ask is not None:
            self._ask.kernel.driver.in_own_thread(partial(self._ask.resolve, value))

    def fail(self, error: BaseException, /) -> None:
        """Makes the ask raise `error`."""
        if self._ask is not None:
            self._ask.kernel.driver.in_own_thread(partial(self._ask.fail, error))


async def ask(target: Actor, name: str, event: Any) -> Any:
    kernel = target.kernel
    question, gate, driver = Ask(target, name), kernel.gate, kernel.driver
    if driver.thread != get_ident():
        driver.refuse_other_loop("ref.ask")
    job = question.job
    if driver.asleep and gate.slip_in(target, (name, event, None, question)):
        # `Waiter.wait` in a live world, without its two coroutines.
        question.signal = driver.signal()
        try:
            await question.signal
        finally:
            if not question.done:
                question.resolve()
        if question.error is not None:
            raise question.error
        return question.value
    # The function of a `me.call` counts as the outside, yet the handler that waits for it has its actor.
    caller, dependences = kernel.jobs.current(), kernel.jobs.dependences
    if caller is not None and (caller is job or caller.task is None):
        dependences.refuse_cycle(caller.actor, target, holds_actor=caller.task is None)
    if caller is not None:
        dependences.add(caller, question)
    try:
        if job is not None:
            kernel.post.put(target, (name, event, job.actor.ref, question))
            driver.nudge()
        elif gate.must_wait(target):
            await gate.send(target, name, event, question)
        else:
            gate.enter(target, (name, event, None, question))
        return await question.wait()
    finally:
        if caller is not None:
            dependences.remove(caller, question)


def answer(question: Ask, outcome: Any, error: BaseException | None) -> None:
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
        ties = actor.tie()
        ties.asks = question.join(ties.asks)
