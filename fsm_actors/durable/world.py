"""`DurableWorld`: actors that live in a database."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from functools import partial
from secrets import token_hex
from types import SimpleNamespace
from typing import Any, Literal, Self, TypeVar

import anyio

from fsm_actors.api.chart import Chart
from fsm_actors.api.observer import Observer
from fsm_actors.chart.dates import EPOCH
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.handles import ChartHandle, Target, Targets, model_of
from fsm_actors.durable.charts import DeployedChart
from fsm_actors.durable.codec import event_of_item, kind_of_item
from fsm_actors.durable.dispatcher import Dispatcher
from fsm_actors.durable.errors import actor_ended, unknown_actor
from fsm_actors.durable.host import Options
from fsm_actors.durable.queued_calls import CatchUp, Spawn
from fsm_actors.durable.records import SetAside, StateTest
from fsm_actors.durable.refs import DurableRef, checked_name
from fsm_actors.durable.sql import queries
from fsm_actors.durable.sql.commits import Change, Outgoing, Terms, Verdict, commit
from fsm_actors.durable.sql.connect import connector
from fsm_actors.durable.sql.database import LARGEST, MICROSECONDS, Transaction, Trouble
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.run.starts import start_of
from fsm_actors.errors import SnapshotError, UnknownName, UsageError, suggest, warn
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.saving import outline
from fsm_actors.runtime.core.options import positive

T = TypeVar("T")


class DurableWorld:
    """A world that keeps its actors in a database, so that they survive a crash. Open it with `async with`.

    `database` is the path of an SQLite file, or a `postgresql://` URL. The world runs the stored actors of `charts`.
    Any number of processes may open the same database.

    - `shared` is this process's own `me.shared`, and `seed` seeds each actor's `me.random`.
    - `version` numbers your deploys. A world does not touch an actor that a higher version has written.
    - `rename_states` and `rename_fields` map the names in stored actors to those in changed charts.
    - `timeout` is how long a call waits for the database.
    - `lease` is how long this process may be silent before others take over its tasks.
    - `cache` is the most actors that are kept in memory.
    - `clock` is a function that returns Unix time, which replaces the database's clock in tests.
    - `observers` are told what has been committed.
    - `prefix` begins the names of the tables. With `create=False`, missing tables raise `UsageError`.
    With `unhandled="set_aside"`, a sent event or a task's result that no rule takes is set aside instead of dropped.
    """

    def __init__(
        self,
        database: str | os.PathLike[str],
        charts: Iterable[Chart[Any]] = (),
        *,
        shared: Any = None,
        version: int = 0,
        rename_states: Mapping[str, str] | None = None,
        rename_fields: Mapping[str, str | None] | None = None,
        timeout: Duration = 30.0,
        lease: Duration = 30.0,
        cache: int = 10_000,
        clock: Callable[[], float] | None = None,
        seed: int = 0,
        observers: Iterable[Observer] = (),
        prefix: str = "fsm_",
        create: bool = True,
        unhandled: Literal["drop", "set_aside"] = "drop",
    ) -> None:
        if clock is not None and not callable(clock):
            raise UsageError(f"clock must be a function that gives Unix time, as time.time does, not {clock!r:.80}")
        if not hasattr(seed, "__index__"):
            raise UsageError(f"seed must be a whole number, not {seed!r:.80}")
        if positive("version", version, least=0) > LARGEST:
            raise UsageError("version must be below 2**63")
        if unhandled not in ("drop", "set_aside"):
            raise UsageError(f"unhandled must be 'drop' or 'set_aside', not {unhandled!r:.80}")
        options = Options(
            *(int(version), rename_states, rename_fields, _seconds("timeout", timeout), _seconds("lease", lease)),
            *(positive("cache", cache, least=0), clock, bool(create), unhandled == "set_aside"),
            *(SimpleNamespace() if shared is None else shared, int(seed)),
            Observers(*([observers] if isinstance(observers, Observer) else observers)),
        )
        self._connect = connector(database, prefix, options.lease, options.create)
        models = list(dict.fromkeys(map(model_of, [charts] if isinstance(charts, ChartHandle) else charts)))
        self._dispatcher = Dispatcher(self, models, options)
        self._host = self._dispatcher.host

    async def start(self) -> Self:
        """Opens the world without an `async with` block. Any task may close it with `aclose`."""
        await self._dispatcher.open(self._connect)
        return self

    async def aclose(self) -> None:
        """Finishes the calls that were made, hands running tasks to other processes, and closes the world.

        No actor ends, and no exit hook runs.
        """
        await self._dispatcher.close()

    async def __aenter__(self) -> Self:
        """Opens the database, and starts to run the work that is due. Leaving the block calls `aclose`."""
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @property
    def shared(self) -> Any:
        """The object that actors see as `me.shared` in this process. It is never stored or rolled back."""
        return self._host.shared

    @property
    def unhandled(self) -> int:
        """The number of sent events and tasks' results that no rule has taken in this world since it opened."""
        return self._host.unhandled.total()

    def fail_after(self, seconds: Duration) -> AbstractContextManager[Any]:
        """Returns a `with` block that is cancelled, and raises `TimeoutError`, after `seconds` of real time."""
        return anyio.fail_after(to_seconds(seconds))

    # Actors

    def __getitem__(self, name: str) -> DurableRef[Any]:
        """Returns a reference without reading the database.

        If no actor has this name, the reference's calls raise `UnknownName`.
        """
        if not isinstance(name, str):
            raise UsageError(f"an actor's name must be text, not {name!r:.80}")
        return DurableRef(self._dispatcher, name)

    __iter__ = None  # or `in` would count through the names for ever

    async def spawn(
        self,
        chart: Chart[T],
        name: str | None = None,
        data: T | Mapping[str, Any] | None = None,
        *,
        state: Targets | None = None,
    ) -> DurableRef[T]:
        """Starts an actor, and returns its reference once it is committed.

        If an actor of this chart has the name already, that actor is returned, so the call is safe to repeat. That
        holds even if it has ended, and `data` and `state` are then ignored. Otherwise they are as for `World.spawn`.
        """
        deployed = self._deployed(chart)
        name = checked_name(f"{deployed.name}-{token_hex(12)}" if name is None else name)
        schema, start = deployed.model.schema, start_of(deployed.program, state)
        own = deployed.copy_of(schema.new() if data is None else schema.make(data))
        await self._dispatcher.submit(Spawn(name, deployed.name, own, start, self._host.trace()))
        return DurableRef(self._dispatcher, name)

    async def select(self, chart: Chart[Any] | str, state: Target | None = None) -> list[str]:
        """Returns the sorted names of the living actors of `chart`, or of those that are in `state`.

        With a final state, it returns the actors that ended there. Raises `UnknownName` for the name of a chart that
        neither this world nor any stored actor has.
        """
        name = await self._name_of(chart)
        deployed = self._host.charts.get(name)
        test = None if state is None else StateTest(deployed.program if deployed else None, state)

        def is_wanted(states: str) -> bool:
            return test is None or test.passes(deployed.present_paths(states) if deployed else json.loads(states))

        return await self._dispatcher.transact(
            lambda sql: queries.select(sql, name, is_wanted, test is None or not test.path)
        )

    async def counts(self, chart: Chart[Any] | str | None = None) -> dict[str, Counter[str]]:
        """Returns how many actors are in each leaf state, for each stored chart or only for `chart`.

        Finished actors are counted under their final state. An unknown name is refused as in `select`.
        """
        name = None if chart is None else await self._name_of(chart)
        counts: dict[str, Counter[str]] = {} if name is None else {name: Counter()}
        for stored, states, number in sorted(await self._dispatcher.transact(lambda sql: queries.count(sql, name))):
            deployed = self._host.charts.get(stored)
            for path in (deployed.present_paths(states) if deployed else json.loads(states)) or ["/"]:
                counts.setdefault(stored, Counter())[path] += number
        return counts

    async def settle(self) -> None:
        """Waits until no actor of this world's charts has any work that is due or running, in any process.

        It warns if it has passed over actors that cannot be migrated, or that a higher version has written.
        """
        await self._dispatcher.settle()

    # Upkeep

    async def migrate(self) -> int:
        """Migrates the living actors that were stored under other versions of this world's charts.

        Returns how many it has migrated. Those that cannot be migrated are left as they are, with a warning.
        """
        dispatcher, after, migrated = self._dispatcher, "", 0
        causes: list[str] = []
        failures: list[Exception] = []

        async def migrate_one(name: str) -> None:
            nonlocal migrated
            try:
                is_migrated = await dispatcher.submit(CatchUp(name, migrates=True))
                migrated += is_migrated
            except SnapshotError as error:
                causes.append(str(error))
            except UnknownName:  # it has been purged since
                pass
            except Exception as error:
                failures.append(error)

        while rows := await dispatcher.transact(partial(queries.page_of_actors, after=after)):
            after = rows[-1].name
            async with anyio.create_task_group() as group:
                for row in rows:
                    if (
                        row.ended is None
                        and self._host.scope.covers(row)
                        and row.layout != self._host.charts[row.chart].layout
                    ):
                        group.start_soon(migrate_one, row.name)
            if failures:
                raise failures[0]
        if causes:
            warn(f"migrate has left {len(causes):,} of the actors as they are; {causes[0]}")
        return migrated

    async def purge(self, older_than: Duration, *, keys_older_than: Duration | None = None) -> int:
        """Deletes the actors that ended at least `older_than` ago, with their `once` keys, and returns their number.

        All other actors keep their keys, unless you give `keys_older_than`. A request whose key has been deleted takes
        effect again if it is repeated.
        """
        self._dispatcher.check_open()
        transact, now = partial(self._dispatcher.transact, writes=True), self._host.now()

        def time_ago(age: Duration) -> int:
            return max(now - round(to_seconds(age) * MICROSECONDS), -1)

        before, keys_before = time_ago(older_than), -1 if keys_older_than is None else time_ago(keys_older_than)
        total, deleted = 0, queries.PAGE
        while deleted == queries.PAGE:
            deleted = await transact(partial(queries.purge_actors, before=before, version=self._host.scope.version))
            total += deleted
        after: int | None = -1
        while after is not None:
            after = await transact(partial(queries.purge_keys, after=after, before=before, used_before=keys_before))
        return total

    async def set_aside(self, actor: str | None = None, *, after: int = 0, limit: int = 100) -> list[SetAside]:
        """Returns the messages, timers and task results that have failed, oldest first.

        It returns at most `limit` items, of one `actor` or of all. For the next page, pass the last item's `id` as
        `after`.
        """
        name = None if actor is None else checked_name(actor)
        page = name, positive("after", after, least=0), positive("limit", limit, least=0)
        return list(map(self._item, await self._dispatcher.transact(lambda sql: queries.list_set_aside(sql, *page))))

    async def retry(self, item: SetAside | int) -> None:
        """Puts an item that was set aside back into its actor's mailbox, behind the waiting messages."""
        dispatcher, number = self._dispatcher, _id_of(item)
        dispatcher.check_open()
        terms = Terms(self._host.scope, self._host.now())

        def put_back(sql: Transaction) -> None:
            name, message, is_purged = _take(sql, number)
            row = queries.read_states(sql, [name]).get(name)
            if is_purged or (row is not None and row.ended is not None):
                raise actor_ended(name, "take this item")
            if row is None:
                raise unknown_actor(name)
            if commit(sql, [Change(name, sent=[Outgoing(name, message)])], terms).verdicts != [Verdict.WRITTEN]:
                raise Trouble("the actor has changed", transient=True)

        await dispatcher.transact(put_back, writes=True)
        dispatcher.runner.poll_now()

    async def discard(self, item: SetAside | int) -> None:
        """Deletes an item that was set aside."""
        number = _id_of(item)
        await self._dispatcher.transact(lambda sql: _take(sql, number), writes=True)

    def __repr__(self) -> str:
        return f"<DurableWorld of {', '.join(self._host.scope.charts) or 'no charts'}>"

    async def _name_of(self, chart: Chart[Any] | str) -> str:
        name = checked_name(chart if isinstance(chart, str) else model_of(chart).name, "a chart's name")
        if isinstance(chart, str) and name not in self._host.charts:
            known = [*self._host.charts, *await self._dispatcher.transact(queries.chart_names)]
            if name not in known:
                raise UnknownName(f"no stored actor has the chart {name!r:.80}{suggest(name, dict.fromkeys(known))}")
        return name

    def _deployed(self, chart: Chart[Any]) -> DeployedChart:
        model = model_of(chart)
        self._dispatcher.check_open()
        deployed = self._host.charts.get(model.name)
        if deployed is None or not (deployed.model is model or outline(deployed.model) == outline(model)):
            raise UsageError(f"this world does not have that chart {model.name!r}; list it in DurableWorld(charts=...)")
        return deployed

    def _item(self, values: tuple[Any, ...]) -> SetAside:
        number, actor, created, error, message = values
        decoder = self._host.codec.lenient
        saved: dict[str, Any] = {}
        event: Any = message  # if it is damaged
        with suppress(SnapshotError), checking():
            saved = dict(json.loads(message))
            event = event_of_item(saved, decoder.begin(saved))
        time = EPOCH + timedelta(microseconds=created)
        return SetAside(number, actor, time, kind_of_item(saved), event, saved.get("from"), error)


def _take(sql: Transaction, number: int) -> tuple[str, str, bool]:
    if (taken := queries.take_set_aside(sql, number)) is None:
        raise UnknownName(f"nothing is set aside under the id {number}; it may have been retried or discarded")
    return taken


def _id_of(item: SetAside | int) -> int:
    return min(positive("the id of an item", item.id if isinstance(item, SetAside) else item, least=0), LARGEST)


def _seconds(name: str, duration: Duration) -> float:
    if (seconds := to_seconds(duration)) <= 0:
        raise UsageError(f"{name} must be above 0")
    return seconds
