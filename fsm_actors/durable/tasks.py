"""The tasks that one world is running, and their `me`.

A run begins after the commit that entered its state. Its result goes to the actor as mail, behind all that the run
has sent. Until that is committed the run keeps its lease, so a task whose result is lost runs again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import nullcontext
from contextvars import copy_context
from datetime import datetime, timedelta
from functools import cache, partial
from inspect import CORO_CREATED, getcoroutinestate, isawaitable, iscoroutine, iscoroutinefunction
from typing import Any, Final, NoReturn

import anyio

from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.language.permissions import class_of
from fsm_actors.chart.model import Task
from fsm_actors.durable.actor import REFUSED, DurableActor, to_flicks
from fsm_actors.durable.background import Background
from fsm_actors.durable.codec import NOT_AWAITED, Origin
from fsm_actors.durable.host import Host
from fsm_actors.durable.queued_calls import Call, Send
from fsm_actors.durable.refs import DurableRef, checked_event, name_in
from fsm_actors.durable.sql.database import MICROSECONDS
from fsm_actors.engine import logs
from fsm_actors.engine.randomness import Stream, key_for_name
from fsm_actors.errors import SnapshotError, UsageError, warn
from fsm_actors.runtime.core.loop import asyncio_task, is_cancelled
from fsm_actors.runtime.tasks.threads import Threads

_READS: Final = (
    *("ref", "parent", "children", "shared", "meta", "mode", "log"),
    *("is_in", "random", "now", "time_in_state", "age"),
)
_READ_ONLY: Final = "a durable task has a read-only copy of its actor"
_CHANGED: Final = "has changed its read-only copy of the data, and that change is lost (return it, or send it as mail)"
_CLEAN_UP: Final = 5.0  # seconds that cancelled tasks have when their world closes


class Tasks:
    def __init__(self, host: Host, post: Callable[[Call], None]) -> None:
        self.host, self.post = host, post
        self.running: dict[str, Background] = {}  # by id, until the result is stored
        self.threads = Threads()
        self._alive: set[Background] = set()  # with those that are cleaning up
        self._context = copy_context()
        self._closed = False

    def start(self, run: str, me: DurableActor, task: Task, trace: str | None = None) -> None:
        """Starts the run with the id `run`. `me` is a copy of the actor, which only this run has."""
        if not self._closed:
            job = self.running[run] = Background(partial(self._run, run, me, task, trace), self._context.copy())
            if len(self._alive) > 2 * len(self.running) + 16:
                self._alive = {one for one in self._alive if not one.ended.is_set()}
            self._alive.add(job)

    def cancel(self, run: str) -> None:
        if job := self.running.pop(run, None):
            job.cancel()

    async def close(self) -> None:
        self._closed = True
        for job in self._alive:
            job.cancel()
        with anyio.move_on_after(_CLEAN_UP) as scope:
            for job in list(self._alive):
                await job.ended.wait()
        self.threads.close()
        if scope.cancelled_caught:
            warn(f"a durable world has closed, though a task went on for {_CLEAN_UP:g} s after it was cancelled")

    async def _run(self, run: str, actor: DurableActor, task: Task, trace: str | None) -> None:
        job, action, me = self.running[run], task.run, TaskMe(self, actor, task)
        result: Any = None
        error: BaseException | None = None
        fingerprint = partial(self.host.codec.fingerprint, actor.root, actor.program.model.schema)
        before = fingerprint()
        try:
            assert action.function is not None
            tracer = self.host.observers.tracer
            with self.host.traced(trace), tracer.around_job(actor, action, None) if tracer else nullcontext():
                result = action.function(*(me, None)[: action.arity])
                result = await result if isawaitable(result) else result
                result = None if isinstance(result, Sent) else result  # what `me.send` returns in a `World`
                me._refuse_unawaited(result)
        except Exception as raised:
            error = raised
        except BaseException as raised:
            if job.cancelled or _ends_event_loop(raised):
                raise
            error = UsageError(f"{action.label!r} was cancelled by something that it awaited, or raised {raised!r}")
            error.__cause__ = raised
        finally:
            is_changed = fingerprint() != before
            if is_changed and job.cancelled:
                logs.alert("error", f"a cancelled task {_CHANGED}", actor=actor.name, work=action.label)
        if not job.cancelled:
            if error is not None:  # a rule for errors would hide a mistake in the task's code, and perhaps repeat it
                log = logs.alert if isinstance(error, UsageError) else logs.report
                log("warning", "a task failed", actor=actor.name, work=action.label, exc_info=error)
            fault = f"the task {action.label!r} {_CHANGED}; retry this item to go on without it" if is_changed else ""
            if isinstance(error, UsageError) and (str(error).startswith(_READ_ONLY) or NOT_AWAITED in str(error)):
                fault = _failed(action.label, error)
            call = Send(actor.name, self._message(run, action.label, result, error, trace, fault))
            call.result_of = run
            await me._sent()
            self.post(call)
        elif error is not None:
            logs.report("error", "cancelled work failed", actor=actor.name, work=action.label, exc_info=error)

    def _message(
        self, run: str, label: str, result: Any, error: BaseException | None, trace: str | None, fault: str
    ) -> str:
        """A task that has succeeded never takes its `error` rule, since that may well do the work again."""
        codec = self.host.codec
        try:
            content = {"task": run} | codec.outcome(result, error, f"the task {label!r}")
            return codec.message(content | ({"fault": fault} if fault else {}), Origin(trace=trace))
        except Exception as unsavable:
            cause = unsavable if isinstance(unsavable, SnapshotError) else SnapshotError(repr(unsavable)[:200])
            if error is not None:
                return self._message(run, label, None, cause, trace, fault)
            if NOT_AWAITED in str(cause):
                return self._message(run, label, None, UsageError(str(cause)), trace, _failed(label, cause))
            lost = f"the task {label!r} has succeeded, but its result cannot be stored ({cause!s:.500})"
            lost += "; retry this item to take its `done` rule with the result None"
            return self._message(run, label, None, None, trace, f"{lost}; {fault}" if fault else lost)


def _failed(label: str, mistake: Exception) -> str:
    return f"the task {label!r} has failed: {mistake}; retry this item to take its `error` rule"


def _ends_event_loop(raised: BaseException) -> bool:
    """On trio these are system tasks, out of which nothing but their own cancellation may come."""
    if task := asyncio_task():
        return bool(task.cancelling()) or isinstance(raised, KeyboardInterrupt | SystemExit | GeneratorExit)
    return is_cancelled() or isinstance(raised, GeneratorExit)


class Sent:
    """What a task's `me.send` returns. It can be awaited, to know that the event is stored."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def __await__(self) -> Generator[Any, None, None]:
        return self._wait().__await__()

    async def _wait(self) -> None:
        await self._call.wait()
        if self._call.error is not None:
            raise self._call.error


class TaskMe:
    """The `me` of a task. It shows the actor as it was when the run began, and can change it only by mail."""

    __slots__ = ("_tasks", "_actor", "_sends", "_waits", "data")
    sender = None
    _tasks: Tasks
    _actor: DurableActor
    _sends: deque[Call]
    _waits: deque[tuple[str, Coroutine[Any, Any, Any]]]  # from the oldest that may not have been awaited yet

    def __init__(self, tasks: Tasks, actor: DurableActor, task: Task) -> None:
        actor.running_action = task.run
        actor.stream = Stream(key_for_name(tasks.host.seed, actor.tasks[task]))
        data = actor.root
        for name in task.run.part.names:
            data = getattr(data, name)
        values: tuple[Any, ...] = tasks, actor, deque(), deque(), _read_only(data)
        for name, value in zip(self.__slots__, values, strict=True):
            object.__setattr__(self, name, value)

    @property
    def world(self) -> Any:
        return self._tasks.host.world

    @property
    def host(self) -> Any:
        return _read_only(self._actor.host)

    @property
    def datetime(self) -> datetime:
        return EPOCH + timedelta(seconds=self.now)

    def send(self, to: Any, event: object, /, **fields: Any) -> Sent:
        host = self._tasks.host
        message = host.codec.message(host.codec.event(*checked_event(event, fields)), Origin(trace=host.trace()))
        call = Send(name_in(to), message)
        call.by_task = True
        while self._sends and self._sends[0].done:
            self._sends.popleft()
        self._sends.append(call)
        self._tasks.post(call)
        return Sent(call)

    def ask(self, to: Any, event: object, /, **fields: Any) -> Coroutine[Any, Any, Any]:
        return self._to_await("me.ask", self._ask(to, event, fields))

    def sleep(self, seconds: Duration) -> Coroutine[Any, Any, Any]:
        return self._to_await("me.sleep", self._sleep(seconds))

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
        return self._to_await("me.call", self._call(function, args, kwargs))

    def _to_await(self, name: str, wait: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
        while self._waits and getcoroutinestate(self._waits[0][1]) != CORO_CREATED:
            self._waits.popleft()
        self._waits.append((name, wait))
        return wait

    def _refuse_unawaited(self, result: Any) -> None:
        """A task that has forgotten an `await` has not done its work, so it must not pass for one that succeeded."""
        waits = [*self._waits, *([(result.__qualname__, result)] if iscoroutine(result) else [])]
        if forgotten := [(name, wait) for name, wait in waits if getcoroutinestate(wait) == CORO_CREATED]:
            for _, wait in forgotten:
                wait.close()
            raise UsageError(f"{forgotten[0][0]}(...) has returned a coroutine, {NOT_AWAITED}")

    async def _ask(self, to: Any, event: object, fields: dict[str, Any]) -> Any:
        await self._sent()
        ref = to if isinstance(to, DurableRef) else DurableRef(self._tasks.host.codec.port, name_in(to))
        return await ref.ask(event, **fields)

    async def _sent(self) -> None:
        for call in list(self._sends):
            await call.wait()

    async def _sleep(self, seconds: Duration) -> None:
        """A test's `clock=` may jump at any time, so such a clock is polled."""
        host = self._tasks.host
        end = host.now() + round(to_seconds(seconds) * MICROSECONDS)
        await anyio.sleep(0)
        while (left := (end - host.now()) / MICROSECONDS) > 0:
            await anyio.sleep(left if host.options.clock is None else min(left, 0.01))

    async def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not callable(function):
            raise UsageError("me.call takes the function and its arguments, as in `await me.call(fetch, url)`")
        if iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result: Awaitable[Any] | Any = await self._tasks.threads.run(function, args, kwargs)
        return await result if isawaitable(result) else result

    def __getattr__(self, name: str) -> Any:
        actor = self._actor
        if name not in _READS and name not in REFUSED and hasattr(type(actor), name):
            _refuse(f"use me.{name}")
        actor.clock.now = max(actor.clock.now, to_flicks(self._tasks.host.now()))
        return getattr(actor, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(f"assign me.{name}")


def _refuse(what: str) -> NoReturn:
    advice = "return a result for its `done` rule, or send the actor mail"
    raise UsageError(f"{_READ_ONLY}, so it cannot {what}; {advice}")


class _ReadOnly:
    """An actor's data that refuses assignment, which would otherwise be lost without a sign."""

    __slots__ = ("_data",)

    def __init__(self, data: Any) -> None:
        object.__setattr__(self, "_data", data)

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_data"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(f"assign me.data.{name}")

    def __eq__(self, other: object) -> bool:
        return bool(object.__getattribute__(self, "_data") == other)

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "_data"))


def _read_only(data: Any) -> Any:
    return _view_class(class_of(data))(data)


@cache
def _view_class(cls: type) -> type[_ReadOnly]:
    """`dataclasses.asdict` and its like look for the fields on an object's real class."""
    marks = {name: getattr(cls, name) for name in ("__dataclass_fields__", "__attrs_attrs__") if hasattr(cls, name)}
    return type(cls.__name__, (_ReadOnly,), {"__slots__": (), "__module__": cls.__module__, **marks})
