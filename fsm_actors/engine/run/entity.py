"""The record of one running machine, which is also the `me` of its callbacks.

`at` holds the index of the active leaf in each slot (-1 for none), then the time at which the state in
each cell was entered; `chart.model` explains slots and cells. In the middle of a step a slot holds the
deepest state that is active just then, so `is_in` is exact in every hook.

Containers are None until they are needed. A host, such as the actor runtime, overrides the methods at the end
to give the machine what it needs from outside.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, cast

from fsm_actors.chart.events import make_event
from fsm_actors.chart.model import Acquisition, Action, Node, Part, Rule, Task
from fsm_actors.chart.objects import is_model
from fsm_actors.chart.spec import RuleSpec
from fsm_actors.chart.sub_behaviours import checked_values
from fsm_actors.engine import logs
from fsm_actors.engine.clock import NEVER, SECOND, Clock, flicks
from fsm_actors.engine.randomness import Stream
from fsm_actors.engine.run import size_limits
from fsm_actors.engine.run.records import UNARMED, Armed, Call, Claim, Envelope, Inputs, Move, Visit, Work
from fsm_actors.errors import MailboxFull, UsageError

if TYPE_CHECKING:
    from datetime import datetime

    from structlog.stdlib import BoundLogger

    from fsm_actors.chart.handles import Target, Targets
    from fsm_actors.engine.observers import Observers
    from fsm_actors.engine.randomness import Random
    from fsm_actors.engine.run.deferred import Backlog
    from fsm_actors.engine.run.program import Program


def _is_delayed_event(armed: Armed, key: object) -> bool:
    _, _, timer, detail = armed
    return timer is None and detail is not None and bool(detail[-1] == key)


def with_values(rule: Rule, args: Mapping[str, Any]) -> Rule:
    """The rule for one `me.goto` or `me.push` with `args`. Raises `DataError`."""
    assert rule.args is not None
    twin = copy(rule)
    twin.payload = checked_values(rule.args.part, args)
    return twin


class _Hot:
    """CPython lays slots out by class and then by name. These are read in every tick, so they share a cache line."""

    __slots__ = ("case", "root", "data", "running_action", "work")


class _Warm(_Hot):
    """These are read before a turn whose place is random, and when a timer fires."""

    __slots__ = ("alarm", "inputs", "program", "ticking", "timers")


class Entity(_Warm):
    __slots__ = (
        *("name", "clock", "at", "visits", "history", "armed"),
        *("deferred", "moved", "mask", "fresh", "stamps", "stream", "outcome"),
        *("sender", "request", "paused_visit", "claims", "preempted", "calls"),
    )
    name: str

    def reset(self, program: Program, clock: Clock, data: Any) -> None:
        """Makes this a machine that has not started."""
        self.program = program
        self.clock = clock
        self.root = self.data = data  # `data` is narrowed to an included chart's while its code runs
        self.at = program.nowhere.copy()
        self.case: int | None = None  # its branch of the turn loop, until its next step or alarm
        self.running_action = program.outside
        self.work: Work | None = None
        self.visits: dict[Node, Visit] | None = None
        self.history: dict[Node, tuple[Node, ...]] | None = None
        self.timers: list[Armed] = program.unarmed and program.unarmed.copy()  # the empty one is shared
        self.armed = 0  # how many timers have been armed, which orders those that are due together
        self.alarm = NEVER  # no timer is due before this
        self.deferred: Backlog | deque[Envelope] | None = None  # see `backlog_of`
        self.moved = False  # whether it has moved since its deferred events were last offered
        self.inputs: Inputs | None = None
        self.mask = 0  # `inputs` as bits
        self.fresh = 0  # a bit for each cell entered since the poll began
        self.ticking = False
        self.stamps: dict[str, int] | None = None  # when each field was last `set`
        self.stream: Stream | None = None
        self.outcome: str | None = None
        self.sender: Any = None
        self.request: Any = None  # the open ask of the event that is being handled
        self.paused_visit: Visit | None = None  # the visit whose hooks run, if it is a paused one
        self.calls: list[Call] | None = None
        self.claims: tuple[Claim, ...] = ()  # those of its active states
        self.preempted = False  # whether one of them may have lost its units, which is handled before all else

    # What is active

    def has(self, node: Node) -> bool:
        return node.index <= self.at[node.slot] <= node.last

    def active(self, top: Node) -> list[Node]:
        """`top`, which must be active, and the active states inside it, in document order."""
        lines, first = self.program.lines, top.index
        slots = self.at[top.slot : top.slot + top.width]
        return [node for leaf in slots for node in lines[leaf] if node.index >= first]

    def leaves(self) -> list[Node]:
        nodes = self.program.model.nodes
        return [nodes[leaf] for leaf in self.at[: self.program.width] if leaf >= 0]

    def paused(self) -> Iterator[Visit]:
        """Every paused visit, on all stacks."""
        owners = sorted(self.visits.values(), key=lambda visit: visit.node.index) if self.visits else []
        for owner in owners:
            for frame in owner.frames:
                yield from frame
                owners += frame

    @property
    def finished(self) -> bool:
        return self.at[0] < 0

    def visit_of(self, node: Node) -> Visit:
        """The record of the present visit of `node`; one that nothing keeps if it is not active."""
        if not node.index <= self.at[node.slot] <= node.last:
            return Visit(node)
        if self.visits is None:
            self.visits = {}
        elif node in self.visits:
            return self.visits[node]
        visit = self.visits[node] = Visit(node)
        return visit

    def ensure_work(self) -> Work:
        if self.work is None:
            self.work = Work()
        return self.work

    def assign(self, values: Mapping[str, Any], prefix: tuple[str, ...] = ()) -> None:
        """Stores checked values by dotted name, and notes when."""
        if len(values) > 1 and not prefix and is_model(type(self.root)):
            trial = copy(self.root)  # so that none is assigned if the model's validators refuse one
            for name in [name for name in values if "." not in name]:
                setattr(trial, name, values[name])
        if self.stamps is None:
            self.stamps = {}
        for name, value in values.items():
            *way, last = names = (*prefix, *name.split("."))
            holder = self.root
            for part in way:
                holder = getattr(holder, part)
            setattr(holder, last, value)
            own = None if self.calls is None else self._stamps_for(names)
            (self.stamps if own is None else own)[".".join(names)] = self.clock.now

    # Visits that have data of their own, which `sub_behaviours` explains

    def calls_around(self, node: Node) -> tuple[Call, ...]:
        """Of the active `node` and the states around it, the calls that have data of their own."""
        visits = self.visits or {}
        found = (visits[above].call for above in node.lineage if above in visits) if self.calls else ()
        return tuple(call for call in found if call and call.is_own)

    def hidden_data(self) -> list[tuple[Part, Any]]:
        """The data that `root` does not lead to just now."""
        shown = {id(getattr(call.host, call.node.name)) for call in self.calls or ()}
        hidden = {id(call.hidden): (call.node.part, call.hidden) for call in self.calls or ()}
        return [found for key, found in hidden.items() if key not in shown]

    def _stamps_for(self, names: Sequence[str]) -> dict[str, int] | None:
        """Where the time of a `set` is noted for the field at this path, if that field belongs to a call."""
        stamps, holder = None, self.root
        for name in names[:-1]:
            holder = getattr(holder, name)
            owners = (call for call in reversed(self.calls or ()) if call.data is holder and call.is_own)
            stamps = next((call.stamps for call in owners), stamps)
        return stamps

    # The `Context` that callbacks see

    def is_in(self, state: Target, /) -> bool:
        node = self.program.references[self.running_action, state]
        return node.index <= self.at[node.slot] <= node.last

    @property
    def host(self) -> Any:
        part = self.running_action.part
        if part.outer is None:
            raise UsageError(
                f"me.host is the data of the chart around an included one, and {part.root.name!r} has none"
            )
        return part.outer.data_in(self.root)

    def goto(self, target: Targets, /, *, reenter: bool = False, args: Mapping[str, Any] | None = None) -> None:
        rule = self.program.move(self.running_action, "to", target, reenter, args is not None)
        self._ask_for(rule if args is None else with_values(rule, args))

    def push(self, target: Targets, /, *, args: Mapping[str, Any] | None = None) -> None:
        rule = self.program.move(self.running_action, "push", target, False, args is not None)
        self._ask_for(rule if args is None else with_values(rule, args))

    def pop(self, /, result: object = None, **fields: Any) -> None:
        rule = Rule(
            RuleSpec(self.running_action.where, "pop"), self.running_action.node, self.running_action.part, "code"
        )
        if result is not None:
            rule.result, rule.payload = make_event(result, fields)
        self._ask_for(rule)

    def _ask_for(self, rule: Rule) -> None:
        work, action = self.ensure_work(), self.running_action
        if action.kind == "handler" and not action.is_async and work.move is None:
            work.move = rule
        elif self.paused_visit is None:
            work.raised.append(Move(rule, self.visit_of(rule.node)))

    def emit(self, event: object, /, **fields: Any) -> None:
        raised, most = self.ensure_work().raised, 100 * self.program.model.spec.max_steps
        if len(raised) >= most:
            raise MailboxFull(f"{most:,} raised events are waiting; emit fewer in one step")
        raised.append((*self.running_action.part.outgoing(*make_event(event, fields)), self.sender, None))

    def emit_after(self, delay: object, event: object, /, key: object = None) -> None:
        due = self.clock.now + flicks(delay)
        self.timers = self.timers or [UNARMED]
        if len(self.timers) - (len(self.program.unarmed) or 1) >= (most := self.program.model.spec.max_deferred):
            raise MailboxFull(f"{most:,} delayed events are waiting; cancel some, or raise the chart's `max_deferred`")
        self.armed += 1
        self.timers.append((due, self.armed, None, (*make_event(event, {}), key)))
        if due < self.alarm:
            self.set_alarm(due)

    def cancel(self, key: object, /) -> None:
        self.timers[:] = [armed for armed in self.timers if not _is_delayed_event(armed, key)]

    def set(self, /, **fields: Any) -> None:
        self.assign(self.running_action.part.schema.checked(fields), self.running_action.part.names)

    def unset(self, *fields: str) -> None:
        self.assign(self.running_action.part.schema.defaults(fields), self.running_action.part.names)

    def age(self, field: str, /) -> float:
        part = self.running_action.part
        part.schema.field(field)
        start = self.at[self.program.width]
        names = (*part.names, *field.split("."))
        own = None if self.calls is None else self._stamps_for(names)
        return (self.clock.now - ((self.stamps or {}) if own is None else own).get(".".join(names), start)) / SECOND

    def stop(self) -> None:
        self.ensure_work().ending = True

    @property
    def mode(self) -> str | None:
        visit = self.paused_visit or (self.visits and self.visits.get(self.running_action.node))
        return visit.mode if visit else None

    @mode.setter
    def mode(self, mode: str | None) -> None:
        (self.paused_visit or self.visit_of(self.running_action.node)).mode = mode

    @property
    def meta(self) -> Any:
        return self.running_action.meta

    @property
    def now(self) -> float:
        return self.clock.now / SECOND

    @property
    def datetime(self) -> datetime:
        return self.clock.to_datetime(self.clock.now)

    @property
    def time_in_state(self) -> float:
        if self.paused_visit:
            return self.paused_visit.elapsed / SECOND
        return (self.clock.now - self.at[self.program.width + self.running_action.node.cell]) / SECOND

    @property
    def random(self) -> Random:
        return self.stream or self._open_stream()  # type: ignore[return-value]

    def _open_stream(self) -> Stream:
        self.stream = Stream(self.random_key())
        return self.stream

    @property
    def log(self) -> BoundLogger:
        bound = logs.logger().bind(actor=self.name, state=self.running_action.node.label, tick=self.clock.tick)
        return cast("BoundLogger", bound)

    # What a host provides

    @property
    def observers(self) -> Observers:
        raise NotImplementedError

    def random_key(self) -> int:
        raise NotImplementedError

    def conclude(self) -> None:
        """Takes over `work` once the machine has settled: its failure, its answers, its end."""
        raise NotImplementedError

    def unhandled(self, envelope: Envelope) -> None:
        """Nothing took this event."""
        raise NotImplementedError

    def discard(self, envelope: Envelope, error: Exception | None) -> None:
        """Mail that will never be offered: there was no room to defer it (`error`), or the machine ended."""
        self.unhandled(envelope)

    def check_room(self, size: int) -> None:
        """An expression is about to store so many items. Raises `DataError` if the data holds too much."""
        size_limits.check_room(self, size)

    def count_payload(self, size: int) -> None:
        """An expression is about to send so many items. Raises `MailboxFull` if too much is waiting."""
        size_limits.count_payload(self, size)

    def before_end(self) -> None:
        """All states are about to exit."""

    def set_alarm(self, due: int) -> None:
        """A timer is due at `due`, earlier than any other."""
        self.alarm = due

    def begin_turn(self) -> bool:
        """The turn loop has found its alarm `RINGING`. Fires its timers, and says whether the loop is to go on."""
        raise NotImplementedError

    def start_ticking(self) -> None:
        """A state that polls or has update hooks has become active."""
        self.ticking = True

    def stop_ticking(self) -> None:
        self.ticking = False

    def remember_input(self) -> None:
        """A name has joined the event set, and the next tick must take it out."""

    def listen(self, patterns: tuple[str, ...], change: int) -> None:
        """A state that subscribes to `patterns` has become active (+1) or is no longer (-1)."""

    def join_queue(self, acquisition: Acquisition, resource: Any, amount: Any, rank: Any) -> Claim | None:
        """Returns the new claim if its units have been set aside at once."""
        raise NotImplementedError

    def start_task(self, task: Task) -> None:
        raise NotImplementedError

    def cancel_task(self, task: Task) -> None:
        raise NotImplementedError

    def await_handler(self, handler: Action, name: str, event: Any) -> None:
        envelope = self.with_context((name, event, self.sender, self.request))
        self.ensure_work().handlers.append((handler, envelope, self.calls_around(handler.node) if self.calls else ()))

    def with_context(self, envelope: Envelope) -> Envelope:
        """For a message that is kept for later: with the running context, if the host carries contexts."""
        return envelope

    def lateness(self, due: int) -> float:
        """The seconds since `due`, for a timer that is firing."""
        return (self.clock.now - due) / SECOND
