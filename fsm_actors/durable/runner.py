"""The one task that does a durable world's work, in rounds.

1. Now and then it polls: for due actors to claim, for tasks to take over, and for what callers wait for.
2. It reads the actors that have callers or due work, in one transaction.
3. It gives each its turn, on the event loop and with no lock held.
4. It commits all the turns and all that was sent, in one transaction. Calls that come meanwhile share the next.
5. Only then does anything show: callers are answered, tasks start and observers are told.

A turn that loses a race with another world is dropped, and taken again in the next round.
"""

from __future__ import annotations

import random
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from math import inf
from time import monotonic
from typing import Final

import anyio
from anyio.lowlevel import checkpoint

from fsm_actors.durable.actor import DurableActor
from fsm_actors.durable.errors import database_error, reused_key, unknown_actor
from fsm_actors.durable.host import Host
from fsm_actors.durable.polling import BATCH, SOON, Poller
from fsm_actors.durable.queued_calls import Ask, Call, Send
from fsm_actors.durable.reporting import report_dead_letter, report_turn
from fsm_actors.durable.sql import queries
from fsm_actors.durable.sql.commits import Change, Outgoing, Receipt, Verdict, commit
from fsm_actors.durable.sql.database import Gate, Trouble
from fsm_actors.durable.sql.tables import Key
from fsm_actors.durable.tasks import Tasks
from fsm_actors.durable.turn import BATCH_BYTES, Turn, give_turn
from fsm_actors.durable.waits import Waits
from fsm_actors.engine import logs
from fsm_actors.errors import SnapshotError

_SLICE: Final = 0.005  # seconds of turns after which the event loop gets one
_jitter: Final = random.Random()


class Runner:
    def __init__(self, host: Host, post: Callable[[Call], None]) -> None:
        self.host, self.database, self.tasks, self.waits = host, host.database, Tasks(host, post), Waits(host)
        self.queue: deque[Call] = deque()
        self.trouble: Trouble | None = None  # the latest, until a round works again
        self.cache: OrderedDict[str, DurableActor] = OrderedDict()  # the one that was used last is at the end
        self._poller = Poller(host, self.tasks, self.waits)
        self._cache_size, self._margin = host.options.cache, min(host.options.timeout / 10, 1.0)
        self._wake_up = anyio.Event()
        self._skip_locks_until = self._pause = 0.0
        self._in_flight: list[Call] = []
        self._closing = False

    def post(self, call: Call) -> None:
        self.queue.append(call)
        self._wake_up.set()

    @property
    def unloadable(self) -> list[str]:
        """The actors that are skipped for now, since they cannot be loaded."""
        return list(self._poller.unloadable)

    def poll_now(self) -> None:
        self._poller.next_poll = 0.0
        self._wake_up.set()

    def finish(self) -> None:
        """Makes `run` return once the queued calls are served."""
        self._closing = True
        self._wake_up.set()

    def fail_all(self, error: Callable[[Call], BaseException]) -> None:
        for call in (*self._in_flight, *self.queue, *self.waits.calls()):
            call.end(None, error(call))

    async def run(self) -> None:
        while self.queue or not self._closing:
            self._wake_up = anyio.Event()
            try:
                if polls := not self._closing and monotonic() >= self._poller.next_poll:
                    await self._poller.poll()
                has_work = bool(self.queue or self._poller.ready)
                is_stuck = not await self._round()
                if self.trouble is not None and (polls or has_work):
                    log, level = (logs.alert, "warning") if self.trouble.needs_operator else (logs.report, "info")
                    self.trouble = None
                    log(level, "the database works again", database=self.database.label)
            except Trouble as trouble:
                if self._closing and not trouble.transient:
                    break
                is_stuck = True
                self._note(trouble)
            await self._wait_for_work(is_stuck)
        with suppress(Trouble):
            await self._poller.release()

    def _note(self, trouble: Trouble) -> None:
        if self.trouble is None or str(self.trouble) != str(trouble):
            level = "warning" if trouble.transient else "error"
            log = logs.alert if trouble.needs_operator else logs.report
            log(level, "a transaction failed", database=self.database.label, cause=str(trouble))
        self.trouble, self._poller.doubts_leases = trouble, True
        self._skip_locks_until = monotonic() + 5.0  # a suspended process may hold a few actors; serve the others

    async def _wait_for_work(self, is_stuck: bool) -> None:
        longest = 0.02 if self.trouble is None else 0.25  # another world holds an actor only for a moment, as a rule
        self._pause = min(max(2 * self._pause, 0.002), longest) if is_stuck else 0.0
        if is_stuck:
            seconds = _jitter.uniform(self._pause / 2, self._pause)
        else:
            seconds = 0.0 if self.queue or self._poller.ready or self._closing else self._poller.next_poll - monotonic()
        if is_stuck and self.trouble is not None:
            await anyio.sleep(seconds)
        elif seconds > 0:
            with anyio.move_on_after(seconds):
                await self._wake_up.wait()
        await checkpoint()  # so that all who have just been answered can join the next round
        await checkpoint()

    # A round

    async def _round(self) -> bool:
        """Returns False if it had work, and could do none because other worlds hold the actors."""
        calls, gate = self._take_calls(), Gate()
        ready = [] if self._closing else list(islice(self._poller.ready, BATCH))
        if not (calls or ready):
            return True
        for call in calls:
            call.gate = gate
        self._in_flight = calls
        try:
            moved = await self._serve(calls, ready, gate)
        except Trouble as trouble:
            if trouble.uncertain or not trouble.transient:
                for call in calls:
                    if call.deadline < inf and call.gate is gate:
                        call.end(None, database_error(trouble, self.database))
            self._requeue(calls)
            raise
        self._requeue(calls)
        if self.waits.settlers and moved:
            self._poller.next_poll = 0.0
        return moved

    def _take_calls(self) -> list[Call]:
        """Takes the next batch. It skips calls that are about to time out, since each would withdraw the commit."""
        calls: list[Call] = []
        size, soon = 0, monotonic() + self._margin
        while self.queue and len(calls) < BATCH and size < BATCH_BYTES:
            call = self.queue.popleft()
            if not call.done and call.deadline > soon:
                calls.append(call)
                size += len(call.message) if isinstance(call, Send) else 0
        return calls

    def _requeue(self, calls: list[Call]) -> None:
        self._in_flight = []
        for call in reversed(calls):
            call.gate = None
            if not call.done and not (isinstance(call, Ask) and call.is_stored):
                self.queue.appendleft(call)

    async def _serve(self, calls: list[Call], ready: list[str], gate: Gate) -> bool:
        sends = [call for call in calls if isinstance(call, Send)]
        turns = await self._give_turns([call for call in calls if not isinstance(call, Send)], ready)
        writing = [turn for turn in turns if turn.change.row is not None or turn.change.sent]
        changes = [turn.change for turn in writing] + list(map(_change_for, sends))
        moved, began = False, monotonic()
        for turn in turns:
            if turn.change.row is None and not turn.change.sent:
                moved |= self._conclude(turn, set())
        if not changes:
            return moved
        terms = self._poller.terms(self._closing, began < self._skip_locks_until)
        receipt: Receipt = await self.database.run(partial(commit, changes=changes, terms=terms), gate)
        for turn, verdict in zip(writing, receipt.verdicts, strict=False):
            if verdict is Verdict.WRITTEN:
                self._conclude(turn, receipt.owned)
        for send, verdict in zip(sends, receipt.verdicts[len(writing) :], strict=True):
            self._conclude_send(send, verdict)
        self._poller.note_commit(receipt, began)
        if Verdict.LOCKED in receipt.verdicts and terms.skips_locked:
            self._skip_locks_until = monotonic() + 1.0
        if self.waits.expects_replies and (receipt.undelivered or any(one.replies or one.keys for one in changes)):
            self._poller.next_poll = 0.0
        for to, message in receipt.undelivered:
            report_dead_letter(self.host, to, message)
        return moved or any(verdict is not Verdict.LOCKED for verdict in receipt.verdicts)

    async def _give_turns(self, calls: list[Call], ready: list[str]) -> list[Turn]:
        by_actor: dict[str, list[Call]] = {}
        for call in calls:
            by_actor.setdefault(call.actor, []).append(call)
        names = list(by_actor | dict.fromkeys(ready))
        if not names:
            return []
        keys = [(call.actor, call.origin.once) for call in calls if isinstance(call, Ask) and call.origin.once]
        now = self.host.now()
        found = await self.database.run(lambda sql: queries.read_turns(sql, names, keys, self.host.scope, now))
        now = min(now, self.host.now())  # the reading may have shown that this process is ahead of the server
        turns, size, pause_at = [], 0, monotonic() + _SLICE
        for name in names:
            own = [call for call in by_actor.get(name, ()) if not call.done]
            if size > BATCH_BYTES:
                unserved = own
            else:
                turn = give_turn(
                    self.host, name, found, self.cache.pop(name, None), now, own, name in self._poller.ready
                )
                turns.append(turn)
                size, unserved = size + turn.size, turn.unserved
                if turn.me is not None:
                    self.cache[name] = turn.me
                    if len(self.cache) > self._cache_size:
                        self.cache.popitem(last=False)
            for call in unserved:
                call.gate = None
            if monotonic() > pause_at:
                await checkpoint()
                pause_at = monotonic() + _SLICE
        return turns

    def _conclude(self, turn: Turn, owned: set[str]) -> bool:
        """Acts on a turn that is committed or had nothing to write. Returns whether the turn made progress."""
        name = turn.name
        had_work = self._poller.ready.pop(name, True) is None
        if turn.load_error is not None or turn.is_served:
            self._poller.note_load(name, turn.load_error)
        if turn.change.started or turn.change.stopped or self._poller.adopted:
            self._follow_tasks(turn, owned)
        if turn.change.row is not None:
            report_turn(self.host, turn)
            self.waits.note_states(turn.change.row, turn.states_seen)
        for watch, place in turn.watches:
            self.waits.watch(watch)
            if row := turn.change.row or turn.row:
                self.waits.check(watch, row, turn.states_seen[place:])
        for call, value, error in turn.ends:
            call.end(value, error)
        for ask, once in turn.waiting:
            self.waits.expect_reply(ask, once)
            self._poller.poll_within(SOON)
        return bool(had_work or turn.ends or turn.waiting)

    def _follow_tasks(self, turn: Turn, owned: set[str]) -> None:
        for run in turn.change.stopped:
            self.tasks.cancel(run)
        adopted, me = self._poller.adopted.pop(turn.name, set()), turn.me
        if adopted and (me is None or not turn.is_served):
            self._poller.disowned += adopted
        elif me is not None and (adopted or turn.change.started):
            for task, run in me.tasks.items():
                if (run in owned or run in adopted) and run not in self.tasks.running:
                    try:
                        self.tasks.start(run, turn.chart.restore(me.name, me.text, me.root), task, turn.traces.get(run))
                    except SnapshotError as error:  # a registered `load` has raised
                        self._poller.note_load(me.name, error)
                        self._poller.disowned.append(run)

    def _conclude_send(self, send: Send, verdict: Verdict) -> None:
        if verdict is Verdict.LOCKED:
            return
        if send.result_of:
            self.tasks.running.pop(send.result_of, None)
        if verdict is Verdict.MISUSED:
            send.end(None, reused_key(send.actor, send.once))
        else:
            send.end(None, unknown_actor(send.actor) if verdict is Verdict.UNKNOWN else None)


def _change_for(send: Send) -> Change:
    keys = {} if send.once is None else {send.once: Key(send.digest, 1, None)}
    sent = [Outgoing(send.actor, send.message)]
    return Change(send.actor, sent=sent, keys=keys, result_of=send.result_of, needs_actor=not send.by_task)
