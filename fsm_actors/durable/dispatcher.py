"""Opens and closes a durable world, and takes its calls. Each is queued or run, and fails when its time is out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from math import inf
from threading import get_ident
from time import monotonic
from typing import Any, Final, TypeVar

import anyio

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.handles import Target
from fsm_actors.chart.model import Model
from fsm_actors.durable.background import Background
from fsm_actors.durable.charts import read_without_chart
from fsm_actors.durable.codec import Origin
from fsm_actors.durable.errors import database_error, too_new, unknown_actor
from fsm_actors.durable.host import Host, Options
from fsm_actors.durable.queued_calls import Ask, Call, CatchUp, Send, Watch
from fsm_actors.durable.records import Reading, StateTest
from fsm_actors.durable.refs import is_name
from fsm_actors.durable.runner import Runner
from fsm_actors.durable.sql import claims, queries, tables
from fsm_actors.durable.sql.database import Database, Gate, Transaction, Trouble
from fsm_actors.durable.sql.tables import Row
from fsm_actors.engine import logs
from fsm_actors.errors import OutcomeUnknown, SnapshotError, Unavailable, UnknownName, UsageError, warn

T = TypeVar("T")

_QUERIES: Final = 4  # that callers may have under way at one time, each on a connection of its own
_LAST_ROUNDS: Final = 5.0  # the most seconds that closing waits for the database
_GRACE: Final = 1.0  # further seconds for a call whose commit is under way, so that it learns the outcome


class Dispatcher:
    runner: Runner

    def __init__(self, world: Any, models: list[Model], options: Options) -> None:
        self.host = Host(world, self, models, options)
        self.running: Any = None  # the actor whose hook is running, if one is
        self._timed: dict[Call, None] = {}  # the calls that callers wait for, oldest first
        self._thread = 0  # that of the event loop, while the world is open
        self._was_opened = self._is_closing = False
        self._failure: BaseException | None = None

    # Opening and closing

    async def open(self, connect: Callable[[], Database]) -> None:
        if self._was_opened:
            raise UsageError("a DurableWorld can be opened only once; make a new one")
        self.host.deploy()
        database = self.host.database = await anyio.to_thread.run_sync(connect)  # importing a driver takes a while
        self._limiter = anyio.Semaphore(_QUERIES)
        try:
            self.host.now()
            if not await self._transact(tables.exist, writes=False, is_opening=True):
                if not self.host.options.create:
                    raise UsageError(
                        f"{database.label} has no durable actors under the prefix {database.prefix!r}; "
                        "check the database's name and the prefix"
                    )
                await self._transact(tables.create, writes=True, is_opening=True)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await database.close()
            raise
        logs.prepare()
        self.runner = Runner(self.host, self.post)
        self._thread, self._was_opened = get_ident(), True
        self._serving = Background(self._serve)
        self._watching = Background(self._watch_deadlines)
        self._listening = Background(lambda: database.listen(self.runner.poll_now))

    async def _serve(self) -> None:
        try:
            await self.runner.run()
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # from the clock, or one that no hook's rule could take, such as SystemExit
            self._failure = error
            logs.alert("error", "a durable world has failed", database=self.host.database.label, exc_info=error)
            self._listening.cancel()
            for run in list(self.runner.tasks.running):
                self.runner.tasks.cancel(run)
        finally:
            self._thread = 0
            self._watching.cancel()
            self.runner.fail_all(self._cut_short)

    async def close(self) -> None:
        """Tasks end first, since their clean-up may still send mail."""
        if not self._was_opened or self._is_closing:
            return
        self._is_closing = True
        self._listening.cancel()
        with anyio.CancelScope(shield=True):
            try:
                await self.runner.tasks.close()
            finally:
                self._thread = 0
                self.runner.finish()
                with anyio.move_on_after(min(max(self.host.options.timeout, 1.0), _LAST_ROUNDS)):
                    await self._serving.ended.wait()
                self._serving.cancel()
                await self._serving.ended.wait()
                self._watching.cancel()
                await self._watching.ended.wait()
                await self._listening.ended.wait()
                await self.host.database.close()
                self.runner.cache.clear()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _cut_short(self, call: Call) -> BaseException:
        how = "closed" if self._failure is None else f"failed ({self._failure!r:.200})"
        if _may_have_happened(call):
            return OutcomeUnknown(f"the world {how} during a call that may take effect; repeat it only with `once`")
        return Unavailable(f"the world {how} before a call was served; nothing has happened")

    def check_open(self) -> None:
        if self._thread == get_ident():
            return
        if self._thread:
            raise UsageError(
                "a durable world belongs to the thread that opened it; hand this call to its event loop, with "
                "asyncio.run_coroutine_threadsafe or anyio.from_thread.run"
            )
        if self._failure is not None:
            raise Unavailable(f"this world has failed ({self._failure!r:.200}); close it, and open a new one")
        raise UsageError("this world is not open; use it inside its `async with` block")

    # Calls that share commits

    def post(self, call: Call) -> None:
        """Queues a task's message or result, which has no timeout."""
        if self._thread:
            self.runner.post(call)
        else:
            call.end(None, self._cut_short(call))

    async def submit(self, call: Call) -> Any:
        """Queues a call, and returns its result once it is committed."""
        self.check_open()
        if not is_name(call.actor):
            raise unknown_actor(call.actor)
        call.deadline = monotonic() + self.host.options.timeout
        self._timed[call] = None
        self.runner.post(call)
        try:
            await call.wait()
        finally:
            del self._timed[call]
            call.end()  # if the caller is cancelled, it is left out of all later rounds
        if call.error is not None:
            raise call.error
        return call.value

    async def _watch_deadlines(self) -> None:
        """All calls have one timeout, so they come due in order. A timer for each would cost a tenth of an ask."""
        timeout = self.host.options.timeout
        while True:
            now = monotonic()
            for call in list(takewhile(lambda call: call.deadline <= monotonic(), self._timed)):
                is_committing = call.gate is not None and not call.done and not call.gate.withdraw()
                if not is_committing or now > call.deadline + min(timeout, _GRACE):
                    call.end(None, self._too_late(call))
            soonest = next(iter(self._timed)).deadline - now if self._timed else timeout
            await anyio.sleep(max(soonest, 0.005))

    def _too_late(self, call: Call) -> Exception:
        seconds = self.host.options.timeout
        if isinstance(call, Ask) and call.is_stored:
            return OutcomeUnknown(
                f"{call.actor!r} has not answered {call.content['name']!r} in {seconds:g} s; the event is stored and "
                "may yet take effect, so repeat it only with the same `once` key"
            )
        if _may_have_happened(call):
            return database_error(Trouble("its commit has not ended", uncertain=True), self.host.database, seconds)
        trouble = self.runner.trouble
        return database_error(trouble and Trouble(str(trouble)), self.host.database, seconds)

    async def send(self, to: str, name: str, event: Any, once: str | None) -> None:
        message = self.host.codec.message(
            self.host.codec.event(name, event), Origin(once=once, trace=self.host.trace())
        )
        await self.submit(Send(to, message, once, self.host.codec.digest(name, event) if once else ""))

    async def ask(self, to: str, name: str, event: Any, once: str | None) -> Any:
        content, origin = self.host.codec.event(name, event), Origin(None, once, True, self.host.trace())
        self.host.codec.check_size(content, origin)
        return await self.submit(Ask(to, content, origin, self.host.codec.digest(name, event) if once else ""))

    async def wait_for(self, name: str, state: Target, timeout: Duration | None) -> None:
        seconds = inf if timeout is None else to_seconds(timeout)
        deadline = anyio.current_time() + seconds
        row = await self.read_row(name, queries.read_states)
        chart = self.host.charts.get(row.chart)
        watch = Watch(name, StateTest(chart.program if chart else None, state))
        try:
            if row.due is None or row.due > self.host.now() or not self.host.scope.covers(row):
                self.runner.waits.check(watch, row, [row.states])
            with anyio.CancelScope(deadline=deadline):
                if not watch.done:
                    await self.submit(CatchUp(name, watch=watch))
                    await watch.wait()
            if not watch.done:
                raise TimeoutError(f"{name!r} did not reach {watch.test.path!r} within {seconds:g} s")
        finally:
            watch.end()
        if watch.error is not None:
            raise watch.error

    async def settle(self) -> None:
        self.check_open()
        if self._timed:  # a call for a name that no actor has ends after all earlier calls
            with suppress(UnknownName):
                await self.submit(CatchUp(self.host.scope.world))
        call, failing_since = Call(""), inf
        self.runner.waits.settlers.append(call)
        self.runner.poll_now()
        try:
            while not call.done:
                with anyio.move_on_after(min(self.host.options.timeout / 4, 1.0)):
                    await call.wait()
                trouble = self.runner.trouble
                failing_since = inf if trouble is None else min(failing_since, monotonic())
                if trouble is not None and monotonic() - failing_since >= self.host.options.timeout:
                    call.end(None, database_error(Trouble(str(trouble)), self.host.database, self.host.options.timeout))
        finally:
            call.end()
        if call.error is not None:
            raise call.error
        if self._thread:  # or the world has closed meanwhile
            await self._warn_of_work_left()

    async def _warn_of_work_left(self) -> None:
        scope, now = self.host.scope, self.host.now()
        if newer := await self.transact(lambda sql: claims.find_newer_work(sql, scope, now)):
            warn(f"settle has passed over work that waits for a higher version: {too_new(*newer, scope.version)}")
        if names := self.runner.unloadable:
            warn(f"settle has passed over {len(names):,} of the actors, such as {names[0]!r}, which cannot be loaded")

    # Calls with a transaction of their own

    async def read(self, name: str) -> Reading[Any]:
        row = await self.read_row(name, queries.read_actors)
        if self.host.scope.covers(row):
            return self.host.charts[row.chart].read(row)
        if row.chart in self.host.charts:
            with suppress(SnapshotError):  # it was written under a higher version
                return self.host.charts[row.chart].read(row)
        return read_without_chart(row, self.host.codec.lenient)

    async def read_row(self, name: str, read: Callable[[Transaction, list[str]], dict[str, Row]]) -> Row:
        rows = await self.transact(lambda sql: read(sql, [name] if is_name(name) else []))
        if name not in rows:
            raise unknown_actor(name)
        return rows[name]

    async def transact(self, job: Callable[[Transaction], T], *, writes: bool = False) -> T:
        self.check_open()
        return await self._transact(job, writes, is_opening=False)

    async def _transact(self, job: Callable[[Transaction], T], writes: bool, is_opening: bool) -> T:
        """On opening, a server that is starting is waited for, but one that refuses the login is not."""
        seconds, pause = self.host.options.timeout, 0.002
        gate: Gate | None = None
        latest: Trouble | None = None
        with anyio.move_on_after(seconds):
            async with self._limiter:
                while True:
                    gate = Gate() if writes else None
                    try:
                        return await self.host.database.run(job, gate)
                    except Trouble as trouble:
                        is_first, latest, gate = latest is None, trouble, None
                    if is_opening and latest.is_refused:
                        latest.transient = False
                    elif is_opening and latest.is_unreachable and is_first:
                        message = f"waiting up to {seconds:g} s for the database"
                        logs.alert("warning", message, database=self.host.database.label, cause=str(latest))
                    if latest.uncertain or not latest.transient:
                        raise database_error(latest, self.host.database)
                    await anyio.sleep(pause := min(2 * pause, 0.25))
        if gate is not None and not gate.withdraw():
            latest = Trouble("its commit has not ended", uncertain=True)
        raise database_error(latest, self.host.database, seconds)


def _may_have_happened(call: Call) -> bool:
    """Whether the call may have taken effect. If it has not, it is withdrawn, so that it never will."""
    return (isinstance(call, Ask) and call.is_stored) or (call.gate is not None and not call.gate.withdraw())
