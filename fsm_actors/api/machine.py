"""`Machine`: one entity, driven by plain calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar, cast, overload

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
from fsm_actors.engine.run import offering, settle, ticking
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import KEPT, Envelope
from fsm_actors.engine.run.standalone import Standalone
from fsm_actors.engine.run.starts import start_of
from fsm_actors.engine.run.timers import require_calendar
from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from fsm_actors.chart.objects import Request
    from fsm_actors.describe.explain import Explanation

T = TypeVar("T")
Start = datetime | str | None  # inside the class, `datetime` is a property
Operation = Callable[[Standalone, Any], Any]


class MachineContext(Standalone, Context[Any]):
    """The `me` of a machine's hooks."""

    __slots__ = ()


class Machine(DescribedView[D]):
    """One running copy of a chart, which you drive with `send` and `tick`. It needs no world or event loop.

    The machine has entered its first states when the constructor returns. Threads may share it.

    - `data` is a mapping of values that replace the chart's defaults, or an instance of the chart's data class.
    - `seed` and `entity` together seed `me.random`.
    - `state` is the state in which it starts, or a list of states in different regions.
    - `timing="exact"` fires each timer at the time when it is due, instead of at the end of the tick.
    - `start` is the date and time at which it begins, for `at` rules and `me.datetime`.
    - `observer` is an `Observer` that follows what it does.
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
        """The chart that the machine runs."""
        return chart_of(self._me.program.model.spec)

    @property
    def finished(self) -> bool:
        """Whether the machine has ended, by reaching a top-level final state or through `me.stop()`."""
        return self._me.finished

    @property
    def now(self) -> float:
        """The machine's time in seconds, which is the sum of its ticks."""
        return self._me.now

    @property
    def datetime(self) -> datetime:
        """The machine's date and time in UTC, which is its `start` plus `now`."""
        return self._me.datetime

    @property
    def timing(self) -> Literal["tick", "exact"]:
        """Either "exact", if timers fire when they are due, or "tick", if they fire at the end of a tick."""
        return "exact" if self._me.exact else "tick"

    @property
    def unhandled(self) -> int:
        """The number of events that no state has taken."""
        return self._me.missed

    @overload
    def send(self, event: Request[T], /) -> T: ...
    @overload  # where mypy expects another reply it passes over the overload above, and must not reach `Any`
    def send(self, event: Request[object], /) -> object: ...  # type: ignore[overload-cannot-match]
    @overload
    def send(self, event: object, /, **fields: Any) -> Any: ...
    def send(self, event: object, /, **fields: Any) -> Any:
        """Handles an event and all that it causes, and returns the handler's reply or None.

        The keywords are the event's fields. An event that no state takes is only counted, in `unhandled`. An exception
        in the chart's code is raised here, unless a rule takes `error.execution`.
        """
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
                        offering.defer(running, (message.type, message, None, None))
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
        """Lets `dt` seconds pass. Timers that are due fire, `poll` rules are checked, and update hooks run."""
        seconds = dt if type(dt) is float and 0.0 <= dt <= 1e9 else to_seconds(dt)
        self._run(_tick, seconds, "a machine cannot tick from inside its own hook; call tick() from the host's loop")

    def hold(self, name: EventName) -> None:
        """Keeps `name` in the event set, which rules test with `events`, as for a key that is held down.

        Note that a `poll` rule never sees a name that is held and released between two ticks.
        """
        self._run(_hold, name_of(name), _hold)

    def release(self, name: EventName) -> None:
        """Takes a name that `hold` has kept out of the event set."""
        self._run(_release, name_of(name), _release)

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields, and then checks the `always` rules.

        Raises `DataError`, and assigns nothing, if a field is unknown or a value has the wrong type or breaks a
        pydantic constraint.
        """
        self._assign(self._me.program.model.schema.checked(fields))

    def unset(self, *fields: str) -> None:
        """Resets these data fields to their defaults. With no names, it resets all of them."""
        self._assign(self._me.program.model.schema.defaults(fields))

    def snapshot(self) -> dict[str, Any]:
        """Returns the machine's state as plain JSON values, which `Machine.restore` accepts.

        Raises `SnapshotError` if the machine holds a value that cannot be saved.
        """
        from fsm_actors.persist import saving as snapshot

        refusal = "a machine cannot be saved in the middle of a step; call snapshot() outside its hooks"
        saved: dict[str, Any] = self._run(lambda *_: snapshot.save(self._me), None, refusal)
        return saved

    def choices(self) -> list[RuleInfo]:
        """Returns the active states' event rules whose guards are true now, as for a menu or a dialogue."""
        return self._alone(super().choices)

    def explain(self, event: object, /, **fields: Any) -> Explanation:
        """Returns an `Explanation` of which rule would take an event and why, without sending the event."""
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
        """Returns a machine that uses `obj` as its data, and keeps its state in the attribute `field` of `obj`.

        If the attribute is empty, the chart starts as usual. Otherwise the machine continues in the state that it
        names, and no hook runs. The machine writes the attribute after each step, and follows it when other code has
        changed it. The other arguments are as for a new `Machine`.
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
        """Returns a new machine of `chart` that continues from the snapshot `saved`. No enter hook runs.

        If the chart has changed, `rename_states` and `rename_fields` map old names to new ones. With `fallback`, a
        machine whose state no longer exists goes to the start of that state's parent. Raises `SnapshotError` if the
        snapshot is damaged or does not match the chart.
        """
        from fsm_actors.persist.changes import Changes
        from fsm_actors.persist.loading import restore_machine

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
            me.alarm = ticking.run_timers(me, me.armed)
    if me.ticking or me.inputs is not None:
        ticking.quick_turn(me, dt)


def _queue(me: Entity, envelope: Envelope) -> None:
    me.ensure_work().inbox.append(envelope)


def _hold(me: Entity, name: str) -> None:
    offering.hold(me, name, True)


def _release(me: Entity, name: str) -> None:
    offering.hold(me, name, False)


def machine_of(me: Standalone, cls: type[Machine[Any]] = Machine) -> Machine[Any]:
    """A `Machine` around an entity that is under way already. A subclass's `__init__` does not run."""
    machine = object.__new__(cls)
    machine._me, machine._plain, machine._unclaimed = me, me.program.plain, True
    return machine
