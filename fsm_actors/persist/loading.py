"""Carrying a saved machine over to a chart. A restore and a hot reload both come through here.

A `LoadedMachine` checks what was saved and touches nothing. `install` puts it in an entity and runs no code of the
user's. `arrive` does what a changed chart asks for: it runs new `setup` hooks, enters the states that were not
saved (new regions, fallbacks) and arms new timers. For an unchanged chart it does nothing.

`matching` tells which saved timer, gather or task is which. If a constant delay has changed, the time that was
spent still counts. An `at` whose fixed time has changed is worked out anew from its state's entry.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.dates import start_of
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Acquisition, Action, Node, Task, Timer
from fsm_actors.chart.objects import has_fields
from fsm_actors.engine.clock import NEVER, SECOND, SLACK, TIMINGS
from fsm_actors.engine.compile.source import Source
from fsm_actors.engine.observers import NOBODY
from fsm_actors.engine.randomness import MASK, Stream
from fsm_actors.engine.run import offering, settle, sub_behaviours
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.records import UNARMED, Armed, Call, Claim, Envelope, Inputs, Visit
from fsm_actors.engine.run.standalone import Standalone
from fsm_actors.engine.run.step import reach_final, report, run_paused
from fsm_actors.engine.run.timers import calendar_due, culprit_of, period_of, require_calendar
from fsm_actors.errors import SnapshotError
from fsm_actors.json_checks import expect, integer, real, texts
from fsm_actors.persist import saving as snapshot
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.claims import in_order, migrate_claims, warn_of_dropped
from fsm_actors.persist.decoding import Decoder, check_format, checking
from fsm_actors.persist.fingerprints import gathers_of
from fsm_actors.persist.matching import Matching
from fsm_actors.persist.migration import Migration, warn_of_losses
from fsm_actors.persist.nested import renames_in
from fsm_actors.persist.placement import Placement

RELOAD: Final = Event("reload")
_MOST_OVERDUE: Final = 10**7  # the most periods that an `every` can be behind
ONE_CHANGE: Final = "rename and edit a task in two steps, or remove the old one before you add the new one"


class LoadedMachine:
    """A saved machine in the terms of the chart that takes it over. `now` is the machine's own time."""

    def __init__(
        self,
        saved: Mapping[str, Any],
        migration: Migration,
        decoder: Decoder,
        read_envelope: Callable[[Any], tuple[str | None, Any, Any, Any]],
        now: int,
        old_data: Any = None,
    ) -> None:
        self.migration, self.decoder = migration, decoder
        self.orders: set[int] = set()
        self.new_timers: list[tuple[Timer, Visit | None]] = []  # with the visit, if that is a paused one
        self.edited = False  # whether the tasks of a saved state are no longer the same
        self.has_calls = False
        self.new_paused: list[Visit] = []
        self.new_requests: list[tuple[Acquisition, Visit | None]] = []
        self.claims: list[tuple[int, Claim]] = []
        self.tasks: dict[tuple[str, int], Task] = {}  # by the saved path and place, the tasks of active states
        self._gone_tasks: list[tuple[Node, str, bool]] = []  # each with its name, and whether it has finished
        self.replaced_tasks: list[tuple[str, bool]] = []  # why work may be repeated, and whether it had finished
        self.data = migration.data(decoder.fields(saved["data"], migration.model.schema), old_data)
        self.history = migration.history(saved["history"]) if "history" in saved else {}
        self.visits: dict[Node, Visit] = {}
        self.entered: dict[Node, int] = {}  # the active states that were saved
        self.timers: list[Armed] = []
        self.states: list[Node] = []
        self.placement: Placement | None = None  # if it has any states
        if visits := expect(saved["states"], list):
            self.placement = placement = migration.place(migration.model.root, visits)
            self.states, kept = placement.states, placement.kept
            if len(kept) < len(visits):
                warn_of_dropped(visits, kept, migration)
            for node, number in kept.items():
                stored = visits[number]
                self.entered[node] = entered = integer(stored["entered"])
                if node.timers or "timers" in stored:
                    self.timers += self._timers(node, stored, None, entered, now)
                if len(stored) == 2 + ("timers" in stored) and not node.acquisitions:  # most visits hold no more
                    continue
                self.claims += self._claims(node, stored, None)
                if "tasks" in stored:
                    self._tasks(node, stored, saved.get("tasks", ()))
                if not (visit := self._fill(Visit(node), stored)).blank:
                    self.visits[node] = visit
        if self._gone_tasks:
            self._find_replaced_tasks()
        self.delayed: list[Armed] = []
        for one in saved.get("delayed", ()):
            due, order = integer(one["due"]), self._order(one)
            name, event, _, _ = _named(read_envelope(one))
            self.delayed.append((due, order, None, (name, event, decoder.value(one["key"]))))
        self.deferred = deque(_named(read_envelope(one)) for one in saved["deferred"]) if "deferred" in saved else None
        self.moved = bool(saved.get("moved"))
        self.inputs = Inputs() if "inputs" in saved else None
        if self.inputs is not None:
            self.inputs.sent, self.inputs.held = (set(texts(saved["inputs"][key])) for key in ("sent", "held"))
        self.stamps = None
        if "set_at" in saved:
            self.stamps = {migration.field_name(name): integer(time) for name, time in saved["set_at"].items()}
        self.stream = Stream(int(saved["random"], 16) & MASK) if "random" in saved else None
        self.outcome = migration.outcome(expect(saved["outcome"], str)) if "outcome" in saved else None

    @property
    def changed(self) -> bool:
        """Whether `arrive` has anything to do."""
        news = self.new_timers or self.new_requests or self.new_paused or self.migration.new_setups
        return self.placement is not None and bool(news or not self.placement.is_whole)

    def _order(self, saved: Any) -> int:
        order = integer(saved["order"], 1)
        if order in self.orders:
            raise ValueError("two timers have one place in the order")
        self.orders.add(order)
        return order

    def _fill(self, visit: Visit, stored: Any) -> Visit:
        node = visit.node
        visit.mode = self.decoder.value(stored.get("mode"))
        if "data" in stored:
            self._call(visit, stored)
        if stored.get("heard"):
            self._gathers(visit, stored)
        for frame in stored.get("frames", ()):
            if node.parallel or not node.states:
                self.migration.refuse(frame[0]["path"], "can no longer be paused in")
            else:
                visit.frames.append(self._frame(node, frame))
        return visit

    def _call(self, visit: Visit, stored: Any) -> None:
        node, migration = visit.node, self.migration
        if not sub_behaviours.is_include(node):
            migration.lose(f"{node.label!r} is no longer an included chart, so its visits lose their data")
            return
        values = self.decoder.fields(stored["data"], migration.model.schema)
        stamps = {migration.field_name(name): integer(time) for name, time in stored.get("set_at", {}).items()}
        visit.call = Call(node, migration.visit_data(node, values, stored.get("earlier")), stamps)
        self.has_calls = True

    def _frame(self, owner: Node, stored_frame: Any) -> list[Visit]:
        placement = self.migration.place(owner, expect(stored_frame, list))
        warn_of_dropped(stored_frame, placement.kept, self.migration)
        frame = [Visit(node) for node in placement.states if node is not owner]
        for visit in frame:
            if visit.node not in placement.kept:
                self.new_paused.append(visit)
                self.new_timers += [(timer, visit) for timer in visit.node.timers]
                self.new_requests += [(acquisition, visit) for acquisition in visit.node.acquisitions]
            else:
                stored = stored_frame[placement.kept[visit.node]]
                visit.elapsed = integer(stored["spent"])
                visit.timers = tuple(self._timers(visit.node, stored, visit, -visit.elapsed, 0))
                visit.claims = in_order(self._claims(visit.node, stored, visit))
                self._fill(visit, stored)
        return frame

    def _claims(self, node: Node, stored: Any, paused: Visit | None) -> list[tuple[int, Claim]]:
        if not (node.acquisitions or "claims" in stored):
            return []
        claims, new = migrate_claims(node, stored, self.migration, self.decoder)
        self.new_requests += [(acquisition, paused) for acquisition in new]
        return claims

    def _gathers(self, visit: Visit, stored: Any) -> None:
        """What a gather has heard goes to its match, or else to the only gather that waits for some of that."""
        node, migration, rules = visit.node, self.migration, gathers_of(visit.node)
        if "gathers" in stored:
            matching = migration.match(node, "gathers", stored["gathers"])
            heard = [set(texts(entry["heard"])) for entry in stored["gathers"]]
            pairs = matching.pairs if matching else {place: place for place in range(len(rules))}
            visit.heard = {rules[new]: heard[old] & set(rules[new].events) for new, old in pairs.items()}
            left = [(None, heard[old]) for old in (matching.gone if matching else ()) if heard[old]]
        else:  # the first release saved only the events of those that had heard some
            left = [(events, set(texts(names))) for events, names in stored["heard"]]
        for events, names in sorted(left, key=lambda one: not any(list(rule.events) == one[0] for rule in rules)):
            free = [rule for rule in rules if rule not in visit.heard and names & set(rule.events)]
            free = [rule for rule in free if list(rule.events) == events][:1] or free
            if len(free) == 1:
                visit.heard[free[0]] = names & set(free[0].events)
            else:
                migration.lose(
                    f"a gather of {node.label!r} is gone or cannot be recognised, so what it heard is dropped"
                )

    def _tasks(self, node: Node, stored: Any, jobs: Any) -> None:
        path, matching = stored["path"], self.migration.match(node, "tasks", stored["tasks"])
        pairs = matching.pairs if matching else {place: place for place in range(len(node.tasks))}
        self.tasks.update({(path, old): node.tasks[new] for new, old in pairs.items()})
        self.edited |= matching is not None
        if matching:
            running = {job.get("place") for job in jobs if job["state"] == path and not job["cancelled"]}
            self._gone_tasks += [(node, matching.old[old].when[0], old not in running) for old in matching.gone]
            rivals = (old for new in matching.fresh for group in matching.rivals.get(new, ()) for old in group)
            if (old := next((old for old in rivals if old not in running), None)) is not None:
                raise SnapshotError(
                    f"cannot tell which task of {node.label!r} is the {matching.old[old].when[0]!r:.80} that has "
                    "finished; give each task a function with a name of its own, and change one task at a time"
                )

    def _find_replaced_tasks(self) -> None:
        """A new task may be one that is gone: renamed and edited in the same state, or moved to another."""
        known = set(self.tasks.values())
        new = [task for node in self.entered for task in node.tasks if task not in known]
        for node, name, has_finished in self._gone_tasks:
            if task := next((task for task in new if task.node is node or task.run.label == name), None):
                doubt = (
                    f"the new task {task.run.label!r} of {task.node.label!r} may repeat the work of the "
                    f"{'finished' if has_finished else 'running'} task {name!r:.80} of {node.label!r}, which is gone"
                )
                self.replaced_tasks.append((doubt, has_finished))
                if has_finished:
                    self.migration.lose(f"{doubt}; {ONE_CHANGE}")

    def _timers(self, node: Node, stored: Any, paused: Visit | None, entered: int, now: int) -> list[Armed]:
        entries = stored.get("timers", ())
        if not (entries or node.timers):
            return []
        running: list[Armed] = []
        if matching := self.migration.match(node, "timers", entries):
            self._check_unpaired(node, entries, matching)
        for place, timer in enumerate(node.timers):
            old = matching.pairs.get(place) if matching else place
            if old is None:
                self.new_timers.append((timer, paused))
            elif "due" in (saved := entries[old]):
                due, order, detail = integer(saved["due"]), self._order(saved), None
                delay = saved[timer.kind]
                if timer.repeats:
                    start, beat, period = saved["beat"]
                    period = real(period, limits.SHORTEST_PERIOD, limits.LONGEST_DURATION)
                    detail = integer(start), integer(beat, 1), period
                    exact = detail[0] + round(detail[1] * period * SECOND)
                    if abs(due - exact) > SLACK or now - due > _MOST_OVERDUE * period * SECOND:
                        raise ValueError(f"a timer of {node.label!r} is out of step")
                computed = isinstance(timer.delay, Action)
                if timer.calendar is not None:
                    unchanged = "fixed" not in saved if computed else delay == timer.calendar.describe()
                    if unchanged:
                        running.append((due, order, timer, None))
                    else:
                        self.new_timers.append((timer, paused))
                elif computed and not isinstance(delay, str) and not self.migration.by_place:
                    self.new_timers.append((timer, paused))  # its delay has never been computed
                elif computed or timer.delay == delay:
                    running.append((due, order, timer, detail))
                else:
                    since = due - round(detail[2] * SECOND) if detail else entered
                    running.append(_armed(timer, to_seconds(timer.delay), order, since, now))
        return running

    def _check_unpaired(self, node: Node, entries: Any, matching: Matching) -> None:
        """Raises if it matters whether a timer that looks new is one that looks gone.

        It does if that has fired, as it would fire twice. It does not for an `after` with a constant delay and one
        that is running: either way, the delay counts from the state's entry.
        """
        fired, doubled = [old for old in matching.gone if "due" not in entries[old]], 0
        for new in matching.fresh:
            timer, rivals = node.timers[new], matching.rivals.get(new, [])
            groups = [fired, *rivals] if timer.repeats or isinstance(timer.delay, Action) else [fired]
            doubled += bool(rivals)
            for old in (matching.old[place] for group in groups for place in group):
                if old.may_be(matching.new[new]):
                    raise SnapshotError(
                        f"cannot tell whether the timer {matching.new[new]} of {node.label!r} is new or is the earlier "
                        f"{old}; add an `id` to each timer of that state in the earlier chart, restore or reload with "
                        "that, and only then change the timers"
                    )
        if doubled < len(matching.gone):  # otherwise each of them lives on as a new timer that resembles it
            for place in matching.gone:
                if "due" in entries[place]:
                    self.migration.lose(
                        f"the timer {matching.old[place]} of {node.label!r} is gone, so it will not fire"
                    )

    def install(self, me: Entity) -> None:
        """`me` has just been `reset` with the new program and `self.data`."""
        if self.placement is not None:
            at, width = me.at, self.migration.program.width
            at[:] = self.placement.at
            for node, entered in self.entered.items():
                at[width + node.cell] = entered
            for patterns in self.placement.subscriptions:
                me.listen(patterns, 1)
        for armed in self.timers:
            assert armed[2] is not None
            me.timers[armed[2].cell] = armed
        if self.delayed:
            me.timers = [*(me.timers or [UNARMED]), *self.delayed]
        me.armed = max(self.orders) if self.orders else 0
        me.visits, me.history, me.deferred = self.visits or None, self.history or None, self.deferred or None
        me.moved, me.inputs, me.stamps = self.moved, self.inputs, self.stamps or None
        me.stream, me.outcome, me.claims = self.stream, self.outcome, in_order(self.claims)
        if self.has_calls:
            sub_behaviours.restack(me)
        if self.inputs is not None:
            offering.refresh_mask(me)

    def ticks(self, me: Entity) -> bool:
        """Whether a state that was saved needs a turn in each tick."""
        active = self.placement is not None and self.placement.ticks
        return active or any("paused" in visit.node.hooks for visit in me.paused())

    def arrive(self, me: Entity) -> None:
        """The caller settles the machine afterwards."""
        program, trail = self.migration.program, []
        if not self.changed:
            me.moved = program.defers
            return
        for node in self.migration.new_setups:
            program.hooks["setup", node](me, RELOAD)
        for node in self.states:
            if node not in self.entered:
                deeper = me.at[node.slot]
                program.state_changes["enter", node](me, RELOAD)
                me.at[node.slot] = max(deeper, node.index)
                trail.append(("enter", node))
            elif node.final and len(node.lineage) == 2:
                reach_final(me, node)
        for kind, visits in (("enter", self.new_paused), ("pause", self.new_paused[::-1])):
            for visit in visits:
                with sub_behaviours.showing_visit(me, visit.node, visit):
                    run_paused(me, visit, kind, RELOAD)
        for timer, paused in self.new_timers:
            with sub_behaviours.showing_visit(me, timer.node, paused):
                _arm(me, timer, paused)
        for acquisition, me.paused_visit in self.new_requests:
            with sub_behaviours.showing_visit(me, acquisition.node, me.paused_visit):
                program.requests[acquisition](me, RELOAD)
        me.paused_visit = None
        if trail and program.traced:
            report(me, (), RELOAD, trail)
        me.moved = program.defers


def _armed(timer: Timer, seconds: float, order: int, since: int, now: int) -> Armed:
    """A timer that has run from `since`. An `every` makes up no more than one beat."""
    length = round(seconds * SECOND)
    if not timer.repeats:
        return since + length, order, timer, None
    start = max(since, now - length)
    return start + length, order, timer, (start, 1, seconds)


def _arm(me: Entity, timer: Timer, paused: Visit | None) -> None:
    """A new `after` or `at` counts from its state's entry, and a new `every` from now."""
    delay: Any = timer.delay
    if isinstance(delay, Action):
        source = Source(me.program.model, f"delay in {timer.node.label}", "me, raw")
        with source.guarded():
            source.call(delay, "return [{}]")
        if (given := source.compile()(me, RELOAD)) is None:
            return
        (delay,) = given
    now = 0 if paused else me.clock.now
    entered = -paused.elapsed if paused else me.at[me.program.width + timer.node.cell]
    armed: Armed
    try:
        if timer.calendar is not None:
            armed = calendar_due(me.clock, timer, me.clock.now - (now - entered), delay), me.armed + 1, timer, None
        else:
            seconds = (period_of if timer.repeats else to_seconds)(delay)
            armed = _armed(timer, seconds, me.armed + 1, now if timer.repeats else entered, now)
    except Exception as error:
        fail(me, error, culprit_of(timer), RELOAD)
        return
    me.armed += 1
    if paused:
        paused.timers += (armed,)
    else:
        me.timers[timer.cell] = armed
        if armed[0] < me.alarm:
            me.set_alarm(armed[0])


def _named(envelope: tuple[Any, Any, Any, Any]) -> Envelope:
    """A world's mail may be a control message, which has no name, but what a machine keeps is always an event."""
    if envelope[0] is None:
        raise ValueError("a kept event has no name")
    return envelope


def read_event(decoder: Decoder, saved: Any) -> tuple[str, Any]:
    event = decoder.value(saved["event"])
    if not isinstance(event, Event) and not has_fields(event.__class__):
        raise ValueError(f"{event!r:.40} is no event")
    return expect(saved["name"], str), event


def restore_machine(cls: type[Standalone], program: Program, saved: Mapping[str, Any], changes: Changes) -> Standalone:
    changes.check([program.model], nested=True)
    check_format(saved, snapshot.FORMAT, snapshot.VERSION)
    me = cls(program, None, 0, 0, NOBODY)
    with checking():
        if saved["chart"]["name"] != program.model.name and not changes.fallback:
            raise SnapshotError(
                f"the snapshot is of the chart {saved['chart']['name']!r:.80}, not {program.model.name!r}; "
                "restore it with that chart, or pass fallback=True"
            )
        clock, decoder = me.clock, Decoder([program.model], saved.get("objects", ()))
        decoder.nested.renames = renames_in([program.model], changes.rename_fields)
        clock.now, clock.tick = integer(saved["clock"]["now"], 0), integer(saved["clock"]["tick"], 0)
        clock.dt = real(saved["clock"]["dt"], 0, limits.LONGEST_DURATION)
        clock.carry = real(saved["clock"]["carry"], -1 - SLACK, 1)
        if (timing := saved.get("timing", "tick")) not in TIMINGS:
            raise ValueError(f"the timing {timing!r:.40} is unknown")
        me.exact, clock.start = timing == "exact", start_of(saved["clock"].get("start"))
        me.seed, me.number, me.missed = int(saved["seed"]), int(saved["entity"]), integer(saved["unhandled"], 0)
        migration = Migration(program, saved["chart"], changes)
        machine = LoadedMachine(
            saved, migration, decoder, lambda one: (*read_event(decoder, one), None, None), clock.now
        )
    require_calendar(program.model, clock)
    warn_of_losses([migration], decoder)
    me.reset(program, clock, machine.data)
    machine.install(me)
    me.alarm, me.ticking = min(me.timers)[0] if me.timers else NEVER, machine.ticks(me)
    if machine.changed:
        machine.arrive(me)
        settle.settle(me, RELOAD)
        me.conclude()
    return me
