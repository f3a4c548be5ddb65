"""One actor's part in a commit: it handles its timers, its messages and its calls in the order of their times.

A turn only reads what it is given and fills in a `Change`. If that is not committed, the turn is simply dropped.
"""

from __future__ import annotations

import json
from collections import Counter, deque
from functools import partial
from secrets import randbits, token_hex
from typing import Any, Final

from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Timer
from fsm_actors.durable import steps
from fsm_actors.durable.actor import DurableActor, Effects, to_flicks, to_microseconds
from fsm_actors.durable.charts import DeployedChart, origin_of, stored_in
from fsm_actors.durable.codec import Origin, Saved, as_text
from fsm_actors.durable.errors import actor_ended, reused_key, too_new, unknown_actor
from fsm_actors.durable.host import Host
from fsm_actors.durable.queued_calls import Ask, Call, CatchUp, Spawn, Watch
from fsm_actors.durable.sql.commits import Change, Outgoing, error_text
from fsm_actors.durable.sql.queries import MAIL_AT_ONCE, Found
from fsm_actors.durable.sql.tables import Key, Mail, Row
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.records import Envelope
from fsm_actors.errors import Livelock, SnapshotError, Unavailable, Unhandled, UsageError

_CAUSES: Final = 250  # the most in one turn, so that other actors and the event loop are not kept waiting
_BYTES_FOR_A_CAUSE: Final = 4096  # saving this much of an actor counts as one more cause
BATCH_BYTES: Final = 16 * 1024 * 1024  # what a commit holds before the rest is left for the next
Firing = tuple[Timer | None, int]  # a timer, or None for a delayed `emit`, and the actor's time


class _Loop(Exception):
    """Ends a turn in which timers with no delay follow each other for ever. `firing` is where that began."""

    def __init__(self, firing: Firing, livelock: Livelock) -> None:
        self.firing, self.livelock = firing, livelock


class Turn:
    """`me` is the actor from the cache, if it is there. `now` is the world's time."""

    chart: DeployedChart

    def __init__(self, host: Host, name: str, found: Found, me: DurableActor | None, now: int) -> None:
        self.host, self.name, self.found, self.me, self.now = host, name, found, me, now
        self.row = found.rows.get(name)
        self.horizon = now if self.row is None else max(now, self.row.last_mail)  # all up to this time is due
        self.change = Change(name)
        self.is_changed = self.is_served = False
        self.size = 0
        self.load_error: SnapshotError | None = None
        self.old_tasks: set[str] = set()
        self.loops: dict[Firing, Livelock] = {}  # found by earlier tries at this turn, and set aside in this one
        # For after the commit:
        self.ends: list[tuple[Call, Any, BaseException | None]] = []  # each call with its value and its error
        self.waiting: list[tuple[Ask, str]] = []  # each ask with the key under which its reply will be stored
        self.unserved: list[Call] = []  # left for a later round
        self.notes: list[tuple[Any, ...]] = []  # for the observers
        self.losses: list[str] = []  # the warnings of a migration
        self.missed: list[tuple[str, Unhandled]] = []  # the name and the error of each unhandled message
        self.traces: dict[str, str | None] = {}  # by the id of a task, the trace of what started it
        self.watches: list[tuple[Watch, int]] = []  # each with the place in `states_seen` from which it counts
        self.states_seen: list[str] = []  # the states after each cause

    def take(self, calls: list[Call], has_work: bool) -> None:
        """Takes the turn. `has_work` says that the actor was claimed for a timer, a message or a task."""
        others: list[Any] = []
        for call in calls:
            if isinstance(call, Spawn):
                self._spawn(call)
            else:
                others.append(call)
        row, scope = self.row, self.host.scope
        if row is None:
            self.ends += [(call, None, unknown_actor(self.name)) for call in others]
            return
        if self.found.keys:
            others = [call for call in others if not (isinstance(call, Ask) and self._is_repeat(call))]
        if not others and not has_work and row.claimant != scope.world:
            pass
        elif row.ended is not None or not scope.covers(row):
            for call in others:
                self._serve_without_machine(call, row)
        elif row.is_reserved(scope.world, self.found.now):
            self.unserved += others
        elif self._load(row):
            self._serve(deque(others))
            self.is_served = True
            self.is_changed |= has_work and row.layout != self.chart.layout
            self.is_changed |= row.due is not None and row.due <= self.now  # it may have lost its reason since
        else:
            self.ends += [(call, None, self.load_error) for call in others]
        if self.me is not None and (self.is_changed or (self.is_served and row.claimant == scope.world)):
            self._finish(row, self.me)

    def _finish(self, row: Row, me: DurableActor) -> None:
        chart, change, timer = self.host.charts[row.chart], self.change, steps.next_timer(me)
        states, end, version = chart.states_of(me), self.now if me.finished else None, self.host.scope.version
        due = timer and to_microseconds(timer[0])
        change.row = Row(self.name, chart.name, states, end, version, chart.layout, row.revision, due, saved=me.text)
        change.is_awaited = bool(self.ends or self.waiting)
        if me.tasks or self.old_tasks:
            change.started = [run for run in me.tasks.values() if run not in self.old_tasks]
            change.stopped = list(self.old_tasks.difference(me.tasks.values()))
        self.size += len(me.text)

    # Before the first cause

    def _spawn(self, call: Spawn) -> None:
        error: Exception | None = None
        if self.row is None:
            chart = self.chart = self.host.charts[call.chart]
            try:
                me = DurableActor(self.host, self.name, chart.program, chart.copy_of(call.data), to_flicks(self.now))
                with self.host.traced(call.trace):
                    steps.run(chart, me, lambda me: settle.start(me, call.start))
            except Exception as raised:
                error = raised
            else:
                # A random first revision, so that a change to an earlier actor of this name is always stale.
                self.row = Row(self.name, chart.name, "", None, self.host.scope.version, chart.layout, randbits(52))
                self.row.saved, self.change.is_new = me.text, True
                self.notes.append(("on_spawn",))
                self._keep(steps.Outcome(me, None, [], []))
        elif self.row.chart != call.chart:
            error = UsageError(f"{self.name!r} is an actor of the chart {self.row.chart!r}; choose another name")
        self.ends.append((call, None, error))

    def _is_repeat(self, call: Ask) -> bool:
        once = call.origin.once
        key = once and (self.change.keys.get(once) or self.found.keys.get((self.name, once)))
        if not once or not key or not key.used:
            return False
        if key.digest != call.digest:
            self.ends.append((call, None, reused_key(self.name, once)))
        elif key.reply is None:
            self.waiting.append((call, once))
        else:
            self.ends.append((call, *self.host.codec.read_reply(self.name, key.reply)))
        return True

    def _serve_without_machine(self, call: Ask | CatchUp, row: Row) -> None:
        version = self.host.scope.version
        if isinstance(call, CatchUp):
            self._end_catch_up(call, False, row.states)
        elif row.ended is not None:
            self.ends.append((call, None, actor_ended(self.name, f"answer {call.content['name']!r}")))
        elif row.chart in self.host.charts:
            self.ends.append((call, None, Unavailable(too_new(self.name, row.version, version))))
        elif not self._is_repeat(call):  # a world that has its chart will answer
            origin = self._with_key(call)
            self.change.sent.append(Outgoing(self.name, as_text(call.content | origin.saved())))
            self._await_reply(call, origin)

    def _load(self, row: Row) -> bool:
        chart = self.chart = self.host.charts[row.chart]
        try:
            if self.me is None or self.me.text != row.saved or row.layout != chart.layout:
                self.me = None
                self.me = self._load_stored(row)
            elif self.me.tasks and not self.change.is_new:
                self.old_tasks = set(self.me.tasks.values())
        except SnapshotError as error:
            self.load_error = error
        return self.me is not None

    def _load_stored(self, row: Row) -> DurableActor:
        """Loads the actor. A migration is dated just before its oldest due work, so that work keeps its own time."""
        chart, saved = self.chart, stored_in(row)
        moment = to_flicks(self.horizon if row.due is None else min(row.due, self.horizon))
        is_same = row.layout == chart.layout
        machine = chart.load(self.name, saved, row.layout, 0 if is_same else moment)
        me = chart.install(self.name, saved, machine)
        self.old_tasks = {run["id"] for run in saved.get("tasks", ())}
        me.text = row.saved or ""
        if not is_same:
            self.losses += machine.migration.losses
            machine.migration.losses.clear()
            try:
                steps.run(chart, me, partial(steps.migrate, machine, moment))
            except Exception as error:
                raise SnapshotError(f"cannot migrate the actor {self.name!r}: {error!r:.300}") from error
            self._keep(steps.Outcome(me, None, [], []))
            # Mere renames are no reason to write it, but hooks that have run and tasks that start or stop are.
            self.is_changed = machine.changed or self.old_tasks != set(me.tasks.values())
        return me

    # The causes

    def _serve(self, calls: deque[Ask | CatchUp]) -> None:
        """Runs the due timers, the messages and the calls in the order of their times, as far as one turn may go."""
        mail = sorted(self.found.mail[self.name], reverse=True) if self.name in self.found.mail else []
        may_have_more, left = len(mail) == MAIL_AT_ONCE, _CAUSES
        fired: list[Firing] = []  # since time last moved; a turn never ends among these, so a loop is seen whole
        horizon, change = self.horizon, self.change
        if (tracer := self.host.observers.tracer) is not None:
            for waiting in range(len(mail) + sum(isinstance(call, Ask) for call in calls)):
                tracer.note_mail(self.chart.name, waiting + 1)
        for call in calls:
            if call.moment is None or call.moment > horizon:
                call.moment = horizon
        while (me := self.me) and (mail or calls or me.timers) and not me.finished and (mail or not may_have_more):
            time = calls[0].moment or 0 if calls else horizon
            if is_mail := bool(mail) and mail[-1].due <= time:
                time = mail[-1].due
            timer = steps.next_timer(me)
            is_timer = timer is not None and to_microseconds(timer[0]) <= time
            if not (is_timer or is_mail or calls):
                break
            if not (is_timer and timer and timer[0] <= me.clock.now):
                fired.clear()
                if left <= 0 or self.size > BATCH_BYTES:
                    break
            left -= 1 + len(me.text) // _BYTES_FOR_A_CAUSE
            sent, cancelled = len(change.sent), len(change.cancelled)
            if is_timer and timer:
                firing = timer[2], max(timer[0], me.clock.now)
                if livelock := self.loops.get(firing):
                    left = 0  # finding it has taken long enough
                else:
                    fired.append(firing)
                if len(fired) > me.program.model.spec.max_steps + 1:
                    raise _loop_in(me, fired)
                self._fire(me, livelock)
            elif is_mail:
                self._take_mail(me, mail.pop())
            else:
                self._answer(me, calls.popleft())
            if (change.sent or change.cancelled) and self._has_changed_own_mail(sent, cancelled):
                left = 0
        self.unserved += calls

    def _has_changed_own_mail(self, sent: int, cancelled: int) -> bool:
        """Whether the mail that was read is out of date, given the entries of the change from these positions on."""
        for to, _, due, _ in self.change.sent[sent:]:
            if to == self.name and due is not None and due <= self.horizon:
                return True
        return any(to == self.name for to, _ in self.change.cancelled[cancelled:])

    def _attempt(self, me: DurableActor, moment: int, trace: str | None, cause: steps.Cause) -> steps.Outcome:
        if self.host.observers.tracer is None:
            outcome = steps.attempt(self.chart, me, moment, cause)
        else:
            with self.host.traced(trace):
                outcome = steps.attempt(self.chart, me, moment, cause)
        self.me = outcome.me
        if outcome.error is None:
            self._keep(outcome)
        return outcome

    def _fire(self, me: DurableActor, error: Exception | None) -> None:
        """Fires the next timer. If it fails, or is known to lead to `error`, it is set aside."""
        due, _, timer, _ = min(me.timers)
        if timer is not None and (tracer := self.host.observers.tracer) is not None:
            tracer.note_timer(self.chart.name, timer.kind, (to_flicks(self.now) - due) / SECOND)
        if error is None:
            me, error, _, _ = self._attempt(me, due, None, steps.fire_next)
        if error is not None:
            _, _, timer, detail = steps.disarm_next(me)
            me.clock.now = max(me.clock.now, due)
            me.text = self.chart.save(me)
            content = {"timer": steps.describe_timer(me, timer)} if timer else self.host.codec.event(*detail[:2])
            self._set_aside(as_text(content), Origin(), error)

    def _take_mail(self, me: DurableActor, mail: Mail) -> None:
        self.change.taken.append(mail.id)
        self.is_changed = True
        try:
            saved = json.loads(mail.message)
            origin = Origin.of(saved)
        except (ValueError, AttributeError):
            saved, origin = {}, Origin()
        outcome = self._attempt(me, to_flicks(mail.due), origin.trace, partial(self._deliver, saved, origin))
        if outcome.error is not None:
            message = mail.message
            if "fault" in saved:  # without it, an operator's retry lets the task's rules go ahead
                message = as_text({key: value for key, value in saved.items() if key != "fault"})
            self._set_aside(message, origin, outcome.error)

    def _deliver(self, saved: Saved, origin: Origin, me: DurableActor) -> None:
        """Gives the actor a stored message. It is decoded for each attempt, since a handler may change its event."""
        chart = self.chart
        if "task" in saved:
            task = next((task for task, run in me.tasks.items() if run == saved["task"]), None)
            if task is not None:  # else its state has been left
                if "fault" in saved:
                    raise UsageError(saved["fault"])
                result, error = self.host.codec.read_outcome(saved, chart.decoder)
                if refusal := steps.end_task(me, task, result, error, self.host.options.keeps_unhandled):
                    me.effects.untaken = saved, refusal
        elif "timer" in saved:
            steps.fire(me, steps.find_timer(chart, me, saved["timer"]))
        else:
            settle.receive(me, chart.envelope(saved, origin))

    def _answer(self, me: DurableActor, call: Ask | CatchUp) -> None:
        if isinstance(call, CatchUp):
            is_migrated = call.migrates and self.row is not None and self.row.layout != self.chart.layout
            self.is_changed |= is_migrated
            self._end_catch_up(call, is_migrated, self.chart.states_of(me))
            return
        if call.origin.once and self._is_repeat(call):
            return
        origin = self._with_key(call) if me.program.defers else call.origin
        cause = partial(self._deliver, call.content, origin)
        _, error, answers, _ = self._attempt(me, to_flicks(call.moment or 0), origin.trace, cause)
        if error is not None:
            self.ends.append((call, None, error))
            return
        for answer in answers:
            if answer.token.origin is origin:
                self.change.replies.pop(origin.once or "", None)
                if call.origin.once:
                    self.change.keys[call.origin.once] = Key(call.digest, 1, answer.text)
                self.ends.append((call, answer.value, answer.error))
                return
        self._await_reply(call, origin)

    def _end_catch_up(self, call: CatchUp, is_migrated: bool, states: str) -> None:
        self.ends.append((call, is_migrated, None))
        if call.watch is not None:
            self.watches.append((call.watch, len(self.states_seen)))
            self.states_seen.append(states)

    def _with_key(self, call: Ask) -> Origin:
        """A reply that comes in a later commit, perhaps of another process, finds its asker through a key."""
        return call.origin if call.origin.once else call.origin._replace(once=f"ask {token_hex(12)}")

    def _await_reply(self, call: Ask, origin: Origin) -> None:
        assert origin.once is not None
        self.change.keys[origin.once] = Key(call.digest, 1, None)
        self.waiting.append((call, origin.once))

    # What a cause leaves

    def _keep(self, outcome: steps.Outcome) -> None:
        me, _, answers, failed = outcome
        effects: Effects = me.effects
        change, self.me, self.is_changed = self.change, me, True
        del me.effects
        change.sent += effects.sent
        change.cancelled += effects.cancelled
        self.size += effects.size
        self.notes += effects.notes
        self.states_seen.append(self.chart.states_of(me))
        self.traces |= effects.traces
        for answer in answers:
            if once := answer.token.origin.once:
                change.replies[once] = int(not answer.token.had_no_effect), answer.text
        for envelope, error in failed:
            self._set_deferred_aside(envelope, error)
        for envelope in effects.missed:
            self.missed.append((envelope[0], refusal := steps.not_taken(me, envelope[0])))
            if self.host.options.keeps_unhandled:
                self._set_deferred_aside(envelope, refusal)
        if effects.untaken is not None:
            saved, refusal = effects.untaken
            self.missed.append((f"task.done of {self.chart.name}", refusal))
            if self.host.options.keeps_unhandled:
                self._set_aside(as_text(saved), Origin(), refusal)
        for envelope in effects.discarded:
            self._set_deferred_aside(envelope, actor_ended(self.name, f"take {envelope[0]!r}"))
        if me.finished:
            self.notes.append(("on_stop",))

    def _set_deferred_aside(self, envelope: Envelope, error: Exception) -> None:
        (name, event, _, _), origin = envelope, origin_of(envelope)
        try:
            content = self.host.codec.event(name, event)
        except SnapshotError:  # the machine has raised it itself, in the step that ended it
            content = self.host.codec.event(name, Event(name))
        self._set_aside(as_text(content | origin.saved()), origin, error)

    def _set_aside(self, message: str, origin: Origin, error: Exception) -> None:
        self.is_changed = True
        if origin.once:
            self.change.replies[origin.once] = int(not origin.asked), self.host.codec.reply(None, error)
        if not origin.asked:
            cause = "; ".join([_message_of(error), *getattr(error, "__notes__", ())[-1:]])
            self.change.set_aside.append((error_text(type(error).__name__, cause[:4000]), message))
            self.size += len(message)
            self.notes.append(("on_error", self.name, error))


def give_turn(
    host: Host, name: str, found: Found, me: DurableActor | None, now: int, calls: list[Call], has_work: bool
) -> Turn:
    """Takes a turn. An error outside any cause, as from a registered `load`, fails this actor and no other.

    A turn that runs into a loop of timers is dropped and taken again, so that nothing of the loop is committed.
    """
    turn = Turn(host, name, found, me, now)
    while True:
        try:
            turn.take(calls, has_work)
        except _Loop as loop:
            loops, turn = turn.loops, Turn(host, name, found, None, now)
            turn.loops = loops | {loop.firing: loop.livelock}
            continue
        except Exception as error:
            turn = Turn(host, name, found, None, now)
            turn.load_error = SnapshotError(f"cannot serve the actor {name!r}: {error!r:.300}")
            turn.load_error.__cause__ = error
            turn.ends = [(call, None, turn.load_error) for call in calls]
        return turn


def _loop_in(me: DurableActor, fired: list[Firing]) -> _Loop:
    """Blames the first timer that has come round again. Others may only have been due at the same time."""
    first = next((firing for firing, times in Counter(fired).items() if times > 1), fired[-1])
    return _Loop(first, ticking.standstill(me.program.model, me.clock.now, me.leaves(), me.clock))


def _message_of(error: Exception) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"
