"""Polls the database for due actors, for tasks that no world runs, and for what callers wait for.

The `Poller` also keeps the claims and the leases that its world holds. Only the `Runner` calls it, between its rounds,
so a poll never sees a round that is half done.
"""

from __future__ import annotations

from math import inf
from time import monotonic
from typing import Final

from fsm_actors import limits
from fsm_actors.durable.errors import too_new
from fsm_actors.durable.host import Host
from fsm_actors.durable.sql import claims
from fsm_actors.durable.sql.commits import Receipt, Terms
from fsm_actors.durable.sql.database import MICROSECONDS, Gate, Transaction, Trouble
from fsm_actors.durable.tasks import Tasks
from fsm_actors.durable.waits import Waits
from fsm_actors.engine import logs

BATCH: Final = 250  # calls, and actors with due work, in one round
SOON: Final = 0.01  # seconds between two polls while a caller waits for another world
_POLL: Final = 0.1  # seconds between two polls otherwise
_MOST_CLAIMS: Final = 4 * BATCH  # beyond these, the work that a commit causes is left to whoever polls next
_RETRY_LOAD_AFTER: Final = 60.0  # seconds for which an actor that cannot be loaded is passed over
_LEFT_FOR_OTHERS: Final = 10.0  # seconds in which another running world would have done the work that this one cannot


class Poller:
    def __init__(self, host: Host, tasks: Tasks, waits: Waits) -> None:
        self.ready: dict[str, None] = {}  # the actors that this world has claimed
        self.adopted: dict[str, set[str]] = {}  # by actor, the tasks that are leased but have yet to start
        self.disowned: list[str] = []  # leased tasks that this world has found it cannot start
        self.doubts_leases = False  # whether a failed transaction may have left it leases that it does not know of
        self.next_poll = 0.0
        self._host, self._database, self._tasks, self._waits = host, host.database, tasks, waits
        self._lease = round(host.options.lease * MICROSECONDS)
        self._next_renewal = inf
        self._next_report, self._has_newer_work, self._has_foreign_work = 0.0, False, False
        self.unloadable: dict[str, float] = {}  # by actor, the time until which it is skipped

    def poll_within(self, seconds: float) -> None:
        self.next_poll = min(self.next_poll, monotonic() + seconds)

    async def poll(self) -> None:
        """Polls once. It writes only if there is something to claim, to lease or to renew."""
        host, began = self._host, monotonic()
        self.next_poll = min(began + _POLL, self._next_renewal)
        self.unloadable = {name: until for name, until in self.unloadable.items() if until > began}
        search = claims.Search(host.scope, host.now(), [(name,) for name in self.unloadable])
        questions, ahead = self._waits.questions(), round(_POLL * MICROSECONDS)
        survey, answers = await self._database.run(
            lambda sql: (claims.survey(sql, search, ahead), questions.ask(sql, search))
        )
        self._waits.take_answers(questions, answers)
        if self._waits.settlers:
            self.poll_within(SOON)
        self._expect(survey.next_due)
        try:
            await self._take(search, survey)
            if began >= self._next_report and not survey.due_charts:  # or it would scan a backlog
                await self._report_work_left(search)
        except Trouble:
            self.next_poll = monotonic() + _POLL  # so that callers get a round in between
            raise

    async def _take(self, search: claims.Search, survey: claims.Survey) -> None:
        began, world = monotonic(), search.scope.world
        # This bound lies above `_MOST_CLAIMS`, or a steady flow of mail would keep timers waiting for ever.
        charts = survey.due_charts if len(self.ready) < _MOST_CLAIMS + BATCH else []
        room = min(self._task_room(), BATCH) if survey.has_free_tasks else 0
        renews = began >= self._next_renewal
        lists = room or renews or self.doubts_leases or survey.own_tasks != len(self._tasks.running)
        disowned, self.disowned = self.disowned, []
        writes = charts or room or renews or disowned
        if not (writes or lists):
            return

        def take(sql: Transaction) -> tuple[list[str], dict[str, str]]:
            if disowned:
                claims.release(sql, world, disowned)
            if renews:
                claims.renew_leases(sql, world, self._lease)
            if room:
                claims.lease_tasks(sql, search, self._lease, room)
            return claims.claim_actors(sql, search, charts, BATCH), claims.leased_tasks(sql, world) if lists else {}

        claimed, leased = await self._database.run(take, Gate() if writes else None)
        self.ready.update(dict.fromkeys(claimed))
        if len(claimed) >= BATCH or room == BATCH:
            self.next_poll = 0.0
        if renews:
            self._next_renewal = inf
        if lists:
            self._follow_leases(leased, began)

    async def _report_work_left(self, search: claims.Search) -> None:
        """Logs work that waits for a higher version or for another chart, and again only after a time with none."""
        scope, due_by = search.scope, search.now - round(_LEFT_FOR_OTHERS * MICROSECONDS)
        self._next_report = monotonic() + _LEFT_FOR_OTHERS
        found = await self._database.run(lambda sql: claims.find_newer_work(sql, scope, due_by))
        if found and not self._has_newer_work:
            message = "timers, messages or tasks are waiting for a world of a higher version"
            logs.alert("warning", message, actor=found[0], cause=too_new(*found, scope.version))
        self._has_newer_work = found is not None
        if scope.charts:  # a world with none is only a client
            foreign = await self._database.run(lambda sql: claims.find_foreign_work(sql, scope, due_by))
            if foreign and not self._has_foreign_work:
                message = "timers or messages are waiting for a chart that this world does not have"
                cause = f"no world seems to run the chart {foreign[1]!r}; if it was renamed, give it that name again"
                logs.alert("warning", message, actor=foreign[0], cause=cause)
            self._has_foreign_work = foreign is not None

    def _follow_leases(self, leased: dict[str, str], since: float) -> None:
        self.doubts_leases, self.adopted = False, {}
        for run in self._tasks.running.keys() - leased.keys():  # its state was left, or it was taken over
            self._tasks.cancel(run)
        for run in leased.keys() - self._tasks.running.keys():
            self.adopted.setdefault(leased[run], set()).add(run)
            self.ready[leased[run]] = None
        if leased:
            self._renew_in_time(since)

    def _renew_in_time(self, since: float) -> None:
        self._next_renewal = min(self._next_renewal, since + self._lease / MICROSECONDS / 3)
        self.next_poll = min(self.next_poll, self._next_renewal)

    def _task_room(self) -> int:
        return max(limits.DURABLE_TASKS - len(self._tasks.running), 0)

    def _expect(self, due: int | None) -> None:
        if due is not None and self._host.options.clock is None:
            self.poll_within((due - self._host.now()) / MICROSECONDS)

    # Around a commit

    def terms(self, is_closing: bool, skips_locked: bool) -> Terms:
        room, may_claim = (0, False) if is_closing else (self._task_room(), len(self.ready) < _MOST_CLAIMS)
        return Terms(self._host.scope, self._host.now(), self._lease, room, may_claim, skips_locked, self.unloadable)

    def note_commit(self, receipt: Receipt, began: float) -> None:
        self.ready.update(dict.fromkeys(receipt.claimed))
        self._expect(receipt.next_due)
        if receipt.owned:
            self._renew_in_time(began)

    def note_load(self, name: str, load_error: Exception | None) -> None:
        if load_error is None:
            self.unloadable.pop(name, None)
            return
        if name not in self.unloadable:
            message = "an actor cannot be loaded, so its timers and messages wait"
            logs.alert("error", message, actor=name, cause=str(load_error))
            self._host.observers.notify("on_error", name, load_error)
        self.unloadable[name] = monotonic() + _RETRY_LOAD_AFTER

    async def release(self) -> None:
        """Gives up all claims and leases, as the world closes."""
        world, claimed = self._host.scope.world, list(self.ready)
        if self._next_renewal < inf or claimed or self.doubts_leases:
            await self._database.run(
                lambda sql: claims.release(sql, world, claims.leased_tasks(sql, world), claimed), Gate()
            )
