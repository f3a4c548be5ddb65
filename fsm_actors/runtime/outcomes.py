"""What a coroutine hands back to its machine. It arrives as mail, so it never lands inside a step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsm_actors.chart.events import BUBBLE, Event
from fsm_actors.engine.run.choose import choose, in_asking_order
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.settle import SET, settle
from fsm_actors.errors import UsageError
from fsm_actors.runtime.actor import Blocked

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.jobs import Job, Request


def _apply(actor: Actor, job: Job, request: Request) -> None:
    method, arguments, keywords = request
    job.focus()
    try:
        if method:
            getattr(actor, method)(*arguments, **keywords)
    except Exception as error:
        fail(actor, error, job.action, SET)


def act(actor: Actor, detail: tuple[int, str, tuple[Any, ...], dict[str, Any]]) -> None:
    """A task has called `me.emit`, `me.goto` or the like. A move is dropped if its state has been left."""
    job = actor.kernel.jobs.known.get(detail[0])
    if job is not None and (detail[1] not in ("goto", "push", "pop") or not job.cancelled):
        _apply(actor, job, detail[1:])
        settle(actor, SET)


def task_ended(actor: Actor, detail: tuple[int, Any, Exception | None]) -> None:
    number, result, error = detail
    job = actor.kernel.jobs.collect(number, error)
    if job is None or job.task is None:
        return
    del (actor.ties.tasks or {})[job.task]
    if error is None:
        event, rules = Event("task.done", result=result), job.task.done
    else:
        event, rules = Event("task.error", error=error), job.task.error
    if choose(actor, in_asking_order(rules), event) is BUBBLE and error is not None:
        fail(actor, error, job.action, event)
    settle(actor, event)


def handler_ended(actor: Actor, detail: tuple[int, Any, Exception | None]) -> None:
    number, reply, error = detail
    job = actor.kernel.jobs.collect(number, error)
    if job is None or job.letter is None:
        return
    life, paused = actor.kernel.life, Blocked.PAUSED in actor.ties.blocked
    life.resume(actor)  # for this step and the turns that are owed, so that the timers it arms start now
    actor.ties.handler = None
    _, event, actor.sender, ask = job.letter
    if reply is BUBBLE:
        advice = "decline with `when=` or in a sync handler"
        reply, error = (
            None,
            UsageError(f"an async handler always takes its event, so it cannot return BUBBLE; {advice}"),
        )
    work = actor.ensure_work()
    for request in job.requests:
        _apply(actor, job, request)
    if error is not None:
        fail(actor, error, job.action, event)
    if ask is not None:
        ask.handlers -= 1
        work.answers.append((ask, reply, error))
    settle(actor, event)
    actor.conclude()
    life.next_handler(actor)
    if paused and actor.alive:
        life.pause(actor)
