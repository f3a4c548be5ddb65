"""`Machine`: one entity, driven by plain calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NoReturn, TypeVar

from fsm_actors.chart.builder import Chart, EventName
from fsm_actors.chart.context import D
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.events import BUBBLE, Event, make_event, name_of
from fsm_actors.engine import settle, ticking
from fsm_actors.engine.clock import SLACK, Clock
from fsm_actors.engine.entity import Entity
from fsm_actors.engine.observers import NOBODY, Observer, Observers
from fsm_actors.engine.program import Program, program_of
from fsm_actors.engine.randomness import key_for_number
from fsm_actors.engine.records import KEPT, Letter
from fsm_actors.engine.view import View
from fsm_actors.errors import ChartError, Fault, UsageError

T = TypeVar("T")
_BUSY: dict[Any, Any] = {}


class Solo(Entity):
    """The entity of a `Machine`."""

    __slots__ = ("seed", "number", "observers", "missed")
    observers: Observers

    def __init__(self, program: Program, data: Any, seed: int, number: int, observers: Observers) -> None:
        if program.awaits:
            advice = "needs an event loop, which a Machine has not; spawn the chart in a World"
            raise ChartError(Fault(at.where, f"the async {at.kind} {at.label!r} {advice}") for at in program.awaits)
        self.reset(program, Clock(), data)
        self.name = program.model.name
        self.seed, self.number, self.observers = seed, number, observers
        self.missed = 0

    def random_key(self) -> int:
        return key_for_number(self.seed, self.number)

    def unhandled(self, letter: Letter) -> None:
        self.missed += 1
        if self.observers.methods:
            self.observers.notify("on_unhandled", self.name, letter[1])

    def conclude(self) -> None:
        work, self.work = self.work, None
        if work is not None and work.failure is not None:
            self.observers.notify("on_error", self.name, work.failure)
            raise work.failure


class Machine(View[D]):
    """Runs one entity of `chart` with no event loop. It has entered its first states when this returns.

    `data` is a mapping of overrides or an instance. `seed` and `entity` choose its random stream.
    """

    __slots__ = ("_plain", "__weakref__")
    _me: Solo
    _plain: dict[Any, Any]  # the program's table of plain events; `_BUSY` while the machine runs

    def __init__(
        self,
        chart: Chart[D],
        data: D | Mapping[str, Any] | None = None,
        seed: int = 0,
        entity: int = 0,
        *,
        observer: Observer | None = None,
    ) -> None:
        observers = NOBODY if observer is None else Observers(observer)
        program = program_of(chart, traced=observers.traced)
        schema = program.model.schema
        self._me = Solo(program, schema.new() if data is None else schema.make(data), seed, entity, observers)
        self._run(settle.start)

    @property
    def finished(self) -> bool:
        return self._me.finished

    @property
    def now(self) -> float:
        """The seconds that `tick` has added up."""
        return self._me.now

    @property
    def unhandled(self) -> int:
        """How many events no state took."""
        return self._me.missed

    def send(self, event: object, /, **fields: Any) -> Any:
        """Handles an event to completion, and returns the handler's reply, if any. Every keyword is payload."""
        plain = self._plain
        try:
            slot, route, message = plain[event]
        except (KeyError, TypeError):
            pass
        else:
            # `settle.receive` without the calls, for the names that need nothing but their route.
            if fields:
                message = Event(message.type, **fields)
            me = self._me
            self._plain = _BUSY
            try:
                reply = route[me.at[slot]](me, message)
                if reply is BUBBLE:
                    me.unhandled((message.type, message, None, None))
                    reply = None
                if me.work is not None:
                    settle.settle(me, message)
                    me.conclude()
                return reply
            finally:
                self._plain = plain
        letter = (*make_event(event, fields), None, None)
        if plain is _BUSY:
            self._me.stir().inbox.append(letter)
            return None
        reply = self._run(settle.receive, letter)
        return None if reply is BUBBLE or reply is KEPT else reply

    def tick(self, dt: Duration) -> None:
        """Lets `dt` seconds pass: timers, one poll, then the update hooks."""
        if self._plain is _BUSY:
            raise UsageError("a machine cannot tick from inside its own hook; call tick() from the host's loop")
        self._run(_tick, dt if type(dt) is float and 0.0 <= dt <= 1e9 else to_seconds(dt))

    def hold(self, name: EventName) -> None:
        """Keeps `name` in the event set until `release`, as for a key that is down."""
        settle.hold(self._me, name_of(name), True)

    def release(self, name: EventName) -> None:
        settle.hold(self._me, name_of(name), False)

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields and lets the machine settle. If one value does not fit, none is assigned."""
        self._assign(self._me.program.model.schema.checked(fields))

    def unset(self, *fields: str) -> None:
        """Puts fields, or with no names all of them, back to the chart's defaults."""
        self._assign(self._me.program.model.schema.defaults(fields))

    def snapshot(self) -> dict[str, Any]:
        """The whole machine as plain JSON values, for `Machine.restore`."""
        from fsm_actors.engine import snapshot

        if self._plain is _BUSY:
            raise UsageError("a machine cannot be saved in the middle of a step; call snapshot() outside its hooks")
        return snapshot.save(self._me)

    @staticmethod
    def restore(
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
        from fsm_actors.engine import snapshot

        return machine_of(snapshot.restore(chart, saved, rename_states, rename_fields, fallback))

    def _assign(self, values: Mapping[str, Any]) -> None:
        if self._plain is _BUSY:
            self._me.assign(values)
        else:
            self._run(settle.assign, values)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        me = self._me
        self._plain = _BUSY
        try:
            result = function(me, *arguments)
            if me.work is not None:
                me.conclude()
            return result
        finally:
            self._plain = me.program.plain

    def __deepcopy__(self, memo: dict[int, Any]) -> Machine[D]:
        if self._plain is _BUSY:
            raise UsageError("a machine cannot be copied in the middle of a step; copy it outside its hooks")
        twin = memo[id(self)] = machine_of(self._me)
        twin._me = deepcopy(self._me, memo)
        return twin

    def __copy__(self) -> Machine[D]:
        """Two machines with one record would be one machine."""
        return deepcopy(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Machine cannot be pickled; store machine.snapshot(), and use Machine.restore")

    def __repr__(self) -> str:
        return f"<Machine {self._me.name}: {' '.join(self.states) or 'finished'}>"


def _tick(me: Entity, dt: float) -> None:
    me.clock.advance(dt)
    if me.alarm <= me.clock.now + SLACK:
        me.alarm = ticking.run_timers(me)
    if me.ticking or me.inputs is not None:
        ticking.turn(me, dt)


def machine_of(me: Solo) -> Machine[Any]:
    """A `Machine` around an entity that is under way already."""
    machine: Machine[Any] = Machine.__new__(Machine)
    machine._me, machine._plain = me, me.program.plain
    return machine
