"""`Machine`: one entity, driven by plain calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar, cast

from fsm_actors.api import threads
from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.constructors import constructor, copy_attributes
from fsm_actors.api.context import Context
from fsm_actors.api.observer import Observer
from fsm_actors.chart import dates
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.events import BUBBLE, event_of, make_event, name_of, warn_of_hidden_type
from fsm_actors.chart.handles import D, EventName, Targets
from fsm_actors.describe.view import DescribedView
from fsm_actors.engine.clock import SLACK, checked_timing
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.observers import NOBODY, Observers, RuleInfo
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import KEPT, Letter
from fsm_actors.engine.run.standalone import Standalone
from fsm_actors.engine.run.starts import start_of
from fsm_actors.engine.run.timers import require_calendar
from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from fsm_actors.describe.explain import Explanation

T = TypeVar("T")
Start = datetime | str | None  # inside the class, `datetime` is a property
Operation = Callable[[Standalone, Any], Any]


class MachineContext(Standalone, Context[Any]):
    """The `me` of a machine's hooks."""

    __slots__ = ()


class Machine(DescribedView[D]):
    """Runs one entity of `chart` with no event loop. It has entered its first states when this returns.

    `data` is a mapping of overrides or an instance. `seed` and `entity` choose its random stream.
    `state` is where it starts, if not in the chart's first states: one state, or a list of them for regions.
    With `timing="exact"`, timers fire at their own moments within a tick, and not at its end.
    `start` is the date and time at which it begins, for `at` and `me.datetime`.
    Threads may share a machine: their calls are served one at a time.
    """

    __slots__ = ("_plain", "_unclaimed", "__weakref__")
    _me: Standalone
    _plain: Any  # the program's table of plain events; a `threads.Turns` once two threads have met
    _unclaimed: bool  # deleted while a call runs; see `threads`

    def __init__(
        self,
        chart: Chart[D],
        data: D | Mapping[str, Any] | None = None,
        seed: int = 0,
        entity: int = 0,
        *,
        state: Targets | None = None,
        timing: Literal["tick", "exact"] | None = None,
        start: Start = None,
        observer: Observer | None = None,
    ) -> None:
        observers = NOBODY if observer is None else Observers(observer)
        program = program_of(chart, traced=observers.traced)
        schema = program.model.schema
        self._me = MachineContext(program, schema.new() if data is None else schema.make(data), seed, entity, observers)
        _set_clock(self._me, timing, start)
        self._plain, self._unclaimed = program.plain, True
        self._run(settle.start, () if state is None else start_of(program, state), settle.start)

    @property
    def chart(self) -> Chart[D]:
        return chart_of(self._me.program.model.spec)

    @property
    def finished(self) -> bool:
        return self._me.finished

    @property
    def now(self) -> float:
        """The seconds that `tick` has added up."""
        return self._me.now

    @property
    def datetime(self) -> datetime:
        """The date and time in UTC: `start` plus `now`."""
        return self._me.datetime

    @property
    def timing(self) -> Literal["tick", "exact"]:
        return "exact" if self._me.exact else "tick"

    @property
    def unhandled(self) -> int:
        """How many events no state took."""
        return self._me.missed

    def send(self, event: object, /, **fields: Any) -> Any:
        """Handles an event to completion, and returns the handler's reply, if any. Every keyword is payload."""
        try:
            slot, route, message, settles = self._plain[event]
            del self._unclaimed
        except (KeyError, TypeError, AttributeError):
            pass
        else:
            # This repeats `_run` and `settle.receive` for the names that need nothing but their route, because
            # going through them makes a simple transition take four times as long (1.5 µs, not 0.35).
            running = self._me
            try:
                if fields or settles:  # an event that may be deferred needs an object of its own
                    if "type" in fields:
                        warn_of_hidden_type(message.type)
                    message = event_of(message.type, fields)
                reply = route[running.at[slot]](running, message)
                if reply is BUBBLE:
                    running.unhandled((message.type, message, None, None))
                    reply = None
                if settles or running.work is not None:
                    if reply is KEPT:
                        settle.defer(running, (message.type, message, None, None))
                        reply = None
                    settle.settle(running, message)
                    if running.work is not None:
                        running.conclude()
                return reply
            finally:
                self._unclaimed = True
        reply = self._run(settle.receive, (*make_event(event, fields), None, None), _queue)
        return None if reply is BUBBLE or reply is KEPT else reply

    def tick(self, dt: Duration) -> None:
        """Lets `dt` seconds pass: timers, one poll, then the update hooks."""
        seconds = dt if type(dt) is float and 0.0 <= dt <= 1e9 else to_seconds(dt)
        self._run(_tick, seconds, "a machine cannot tick from inside its own hook; call tick() from the host's loop")

    def hold(self, name: EventName) -> None:
        """Keeps `name` in the event set until `release`, as for a key that is down."""
        self._run(_hold, name_of(name), _hold)

    def release(self, name: EventName) -> None:
        self._run(_release, name_of(name), _release)

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields and lets the machine settle. If one value does not fit, none is assigned."""
        self._assign(self._me.program.model.schema.checked(fields))

    def unset(self, *fields: str) -> None:
        """Puts fields, or with no names all of them, back to the chart's defaults."""
        self._assign(self._me.program.model.schema.defaults(fields))

    def snapshot(self) -> dict[str, Any]:
        """The whole machine as plain JSON values, for `Machine.restore`."""
        from fsm_actors.persist import machine as snapshot

        refusal = "a machine cannot be saved in the middle of a step; call snapshot() outside its hooks"
        saved: dict[str, Any] = self._run(lambda *_: snapshot.save(self._me), None, refusal)
        return saved

    def choices(self) -> list[RuleInfo]:
        """The event rules of the active states whose guards hold now: a menu, or a dialogue's answers."""
        return self._alone(super().choices)

    def explain(self, event: object, /, **fields: Any) -> Explanation:
        """Which states would be asked about an event, which guards would refuse, and who would take it."""
        return self._alone(partial(super().explain, event, **fields))

    @constructor
    @classmethod
    def attach(
        cls,
        chart: Chart[T],
        obj: T,
        field: str = "status",
        *,
        seed: int = 0,
        entity: int = 0,
        timing: Literal["tick", "exact"] | None = None,
        start: Start = None,
        observer: Observer | None = None,
    ) -> Machine[T]:
        """A machine whose data is `obj`, and whose state is kept in the attribute `field` of that object.

        An empty attribute starts the chart. Any other value is taken up, and no hook runs. The machine writes the
        attribute after each step, and follows it when something else has changed it.
        """
        from fsm_actors.api.attached import AttachedContext, attached, check_object

        check_object(program := program_of(chart, traced=True), obj)
        me = AttachedContext(program, obj, seed, entity, NOBODY if observer is None else Observers(observer))
        _set_clock(me, timing, start)
        machine = attached(me, field, cls)
        machine._alone(lambda: None)
        return machine

    @constructor
    @classmethod
    def restore(
        cls,
        chart: Chart[T],
        saved: Mapping[str, Any],
        *,
        rename_states: Mapping[str, str] | None = None,
        rename_fields: Mapping[str, str] | None = None,
        fallback: bool = False,
    ) -> Machine[T]:
        """A machine that goes on from a snapshot. No enter hook runs.

        The renames go from old to new. With `fallback`, a state that is gone gives way to its parent's default.
        """
        from fsm_actors.persist.load import restore_machine
        from fsm_actors.persist.migrate import Changes

        changes = Changes(rename_states, rename_fields, fallback)
        if isinstance(saved, Mapping) and "attached" in saved:
            from fsm_actors.api.attached import restored

            return restored(program_of(chart, traced=True), saved, changes, cls)
        return machine_of(restore_machine(MachineContext, program_of(chart), saved, changes), cls)

    def _assign(self, values: Mapping[str, Any]) -> None:
        self._run(settle.assign, values, Entity.assign)

    def _alone(self, read: Callable[[], T]) -> T:
        """For reading that runs guards, and so borrows the entity."""
        result: T = self._run(lambda *_: read(), None, lambda *_: read())
        return result

    def _run(self, function: Operation, argument: Any, in_hook: Operation | str) -> Any:
        """Calls `function` with the machine to itself. From its own hook, `in_hook` is called, or is the refusal."""
        if type(plain := self._plain) is dict or plain.is_mine():
            try:
                del self._unclaimed
            except AttributeError:
                pass
            else:
                running = self._me
                try:
                    result = function(running, argument)
                    if running.work is not None:
                        running.conclude()
                    return result
                finally:
                    self._unclaimed = True
        if not threads.is_inside(self):
            with threads.turn_at(self):
                return self._run(function, argument, in_hook)
        if isinstance(in_hook, str):
            raise UsageError(in_hook)
        return in_hook(self._me, argument)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = machine_of(self._me, type(self))

        def fill(me: Entity, _: None) -> None:
            twin._me = deepcopy(self._me, memo)
            copy_attributes(self, twin, Machine, memo)

        self._run(fill, None, "a machine cannot be copied in the middle of a step; copy it outside its hooks")
        return cast(Self, twin)

    def __copy__(self) -> Self:
        """Two machines with one record would be one machine."""
        return deepcopy(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Machine cannot be pickled; store machine.snapshot(), and use Machine.restore")

    def __repr__(self) -> str:
        states = " ".join(leaf.label for leaf in self._me.leaves())
        return f"<Machine {self._me.name}: {'finished' if self._me.finished else states}>"


def _set_clock(me: Standalone, timing: str | None, start: Start) -> None:
    me.exact = checked_timing(timing) == "exact"
    if start is not None or me.program.model.calendar_timers:
        me.clock.start = dates.start_of(start)
        require_calendar(me.program.model, me.clock)


def _tick(me: Standalone, dt: float) -> None:
    if me.exact:
        ticking.run_moments(me, dt)
    else:
        me.clock.advance(dt)
        if me.alarm <= me.clock.now + SLACK:
            me.alarm = ticking.run_timers(me)
    if me.ticking or me.inputs is not None:
        ticking.quick_turn(me, dt)


def _queue(me: Entity, letter: Letter) -> None:
    me.ensure_work().inbox.append(letter)


def _hold(me: Entity, name: str) -> None:
    settle.hold(me, name, True)


def _release(me: Entity, name: str) -> None:
    settle.hold(me, name, False)


def machine_of(me: Standalone, cls: type[Machine[Any]] = Machine) -> Machine[Any]:
    """A `Machine` around an entity that is under way already. A subclass's `__init__` does not run."""
    machine = object.__new__(cls)
    machine._me, machine._plain, machine._unclaimed = me, me.program.plain, True
    return machine
