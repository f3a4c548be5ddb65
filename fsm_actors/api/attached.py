"""`Machine.attach`: a machine whose state lives in an attribute of the user's object.

The attribute has the last word. The machine writes it after each step that changes the states. Before each call it
looks whether someone else has written it, such as a refresh from the database, and if so takes up those states.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final, Self, cast

from fsm_actors.api.machine import Machine, MachineContext, Operation, machine_of
from fsm_actors.chart.handles import Target, Targets
from fsm_actors.chart.model import Node
from fsm_actors.chart.objects import by_class, fields_in, is_frozen
from fsm_actors.engine.compile.states import StateWriter
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.program import Function, Program
from fsm_actors.engine.run.status_field import StatusField, status_field
from fsm_actors.errors import ChartError, DataError, Fault, FsmError, UsageError, suggest

if TYPE_CHECKING:
    from fsm_actors.persist.changes import Changes

_UNSEEN: Final = object()
_NO_VISITS: Final = "an attribute cannot hold the data of a visit; keep the values in fields of the object"
_NO_STACK: Final = "an attribute cannot hold paused states; use a history state, or a Machine and its snapshots"


class AttachedContext(MachineContext):
    """`seen` is the attribute's value when the machine last looked, and `stored` the leaves that it stands for."""

    __slots__ = ("field", "seen", "stored")
    field: StatusField
    seen: Any
    stored: list[Node] | None

    def push(self, *_: Any, **__: Any) -> None:
        raise UsageError(f"an attached machine cannot push, as {_NO_STACK}")

    def goto(self, target: Targets, /, *, reenter: bool = False, args: Mapping[str, Any] | None = None) -> None:
        if args is not None:
            raise UsageError(f"an attached machine cannot move with `args`, as {_NO_VISITS}")
        super().goto(target, reenter=reenter)

    def is_stale(self) -> bool:
        return bool(getattr(self.root, self.field.name, None) != self.seen)

    def follow(self) -> None:
        """Takes up the states that the attribute names. If it names none, the machine stays as it was."""
        value = getattr(self.root, self.field.name, None)
        if value == self.seen:
            return
        states = self.field.states_in(value)
        leaves, self.seen = [node for node in states if not node.states], copy(value)
        if leaves and leaves == self.stored:
            return
        stream = self.stream
        self.reset(self.program, self.clock, self.root)
        self.stream, self.stored = stream, leaves
        if states:
            self._take_up(states)
        else:
            settle.start(self)
        self.conclude()

    def _take_up(self, states: tuple[Node, ...]) -> None:
        _silent_entry(self.program, states)(self, settle.START)
        work, self.work = self.work, None  # the `done` of a final state was raised when that was entered
        if work is not None and work.ending:
            self.at[:], self.timers = self.program.nowhere, self.program.unarmed.copy()
        elif work is not None and work.errors:  # from a timer's delay
            self.seen, self.stored = _UNSEEN, None
            raise work.errors[0][0]

    def _was_assigned_other_than(self, leaves: list[Node]) -> bool:
        """Whether code in this call has assigned the attribute, and did not just mirror the move."""
        if self.seen is _UNSEEN or not self.is_stale():
            return False
        try:
            states = self.field.states_in(getattr(self.root, self.field.name, None))
        except FsmError:  # the next call raises it
            return True
        return [node for node in states if not node.states] != leaves

    def write(self) -> None:
        """A machine that has ended has no states, so the attribute keeps the last ones."""
        leaves = self.leaves()
        if not leaves or leaves == self.stored or (value := self.field.value_for(leaves)) is None:
            return
        if self._was_assigned_other_than(leaves):
            self.stored = None  # so that the next call takes up what was assigned, whichever states that names
            return
        try:
            setattr(self.root, self.field.name, value)
            self.seen, self.stored = copy(getattr(self.root, self.field.name)), leaves
        except Exception as error:  # the object has refused, so the next call goes back to what it holds
            self.seen, self.stored = _UNSEEN, None
            self.ensure_work().abort(error)


class _WritingObservers:
    """Stands in for the machine's observers, so that they are told of a step once the attribute is written."""

    def __init__(self, me: AttachedContext, observers: Observers) -> None:
        self.me, self.observers = me, observers

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":  # `deepcopy` asks for such names before it has set any attribute
            raise AttributeError(name)
        return getattr(self.observers, name)

    def notify(self, name: str, *arguments: Any) -> None:
        if name == "on_step":
            self.me.write()
        self.observers.notify(name, *arguments)


class _WithoutHooks(StateWriter):
    def hooks(self, node: Node, kind: str, *noting: str) -> None:
        pass


@lru_cache(maxsize=1024)
def _silent_entry(program: Program, states: tuple[Node, ...]) -> Function:
    writer = _WithoutHooks(program, "taking up stored states")
    writer.enter_all(states, ends_call=False)
    return writer.compile()


class Attached(Machine[Any]):
    """A subclass, so that other machines pay nothing for looking at the attribute."""

    __slots__ = ()
    _me: AttachedContext

    @property
    def states(self) -> list[str]:
        self._look()
        return super().states

    @property
    def finished(self) -> bool:
        self._look()
        return super().finished

    @property
    def outcome(self) -> str | None:
        self._look()
        return super().outcome

    def is_in(self, state: Target, /) -> bool:
        self._look()
        return super().is_in(state)

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"attached": self._me.field.name}

    def _look(self) -> None:
        if self._me.is_stale():
            self._alone(lambda: None)

    def _run(self, function: Operation, argument: Any, in_hook: Operation | str) -> Any:
        def run(_: object, argument: Any) -> Any:
            self._me.follow()
            return function(self._me, argument)

        return super()._run(run, argument, in_hook)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin._plain = {}
        return twin


@by_class
def _attached_kind(cls: Any) -> Any:
    """The user's own subclass keeps its methods."""
    if issubclass(Attached, cls) or issubclass(cls, Attached):
        return Attached if cls is Machine else cls
    return type(cls.__name__, (cls, Attached), {"__slots__": (), "__module__": cls.__module__})


def attached(me: AttachedContext, name: str, cls: type[Machine[Any]]) -> Machine[Any]:
    """A machine around `me`, which has not looked at the attribute yet."""
    model, obj = me.program.model, me.root
    kind: Any = type(obj)
    rules = [rule for node in model.nodes for rule in node.rules if rule.move == "push" or rule.args is not None]
    if rules:
        causes = {
            True: f"`push` cannot be attached, as {_NO_STACK}",
            False: f"`args` cannot be attached, as {_NO_VISITS}",
        }
        raise ChartError(Fault(rule.where, f"a chart with {causes[rule.move == 'push']}") for rule in rules)
    if not isinstance(name, str) or not (name in model.schema.fields or hasattr(kind, name) or hasattr(obj, name)):
        hint = suggest(name, [*model.schema.fields, *fields_in(obj)])
        raise DataError(f"{kind.__name__} has no attribute {name!r:.80} to hold the state; name one with field={hint}")
    if is_frozen(kind) or getattr(getattr(kind, name, None), "fset", True) is None:
        raise DataError(f"{kind.__name__}.{name} cannot be assigned, so it cannot hold the state; make it writable")
    me.field, me.seen, me.stored = status_field(model, kind, name, type(getattr(obj, name, None))), _UNSEEN, None
    me.observers = _WritingObservers(me, me.observers)  # type: ignore[assignment]
    machine = machine_of(me, _attached_kind(cls))
    machine._plain = {}  # so that no `send` takes the short way, past `_run`
    return machine


def check_object(program: Program, obj: object) -> None:
    """The object itself must be the data, where `Machine(chart, data)` would make do with a copy."""
    schema = program.model.schema
    if isinstance(obj, type) or obj is None or (isinstance(obj, Mapping) and type(obj) is not schema.cls):
        raise DataError(f"attach takes the object that holds the state, not {obj!r:.80}")
    if schema.make(obj) is not obj:
        part = next(name for name in schema.parts if not hasattr(obj, name))
        raise DataError(
            f"{type(obj).__name__} has no room for the data of the included chart {part!r}; "
            f"give it a field `{part}` whose default is None"
        )


def restored(program: Program, saved: Mapping[str, Any], changes: Changes, cls: type[Machine[Any]]) -> Machine[Any]:
    from fsm_actors.persist.encoding import WHOLE
    from fsm_actors.persist.loading import restore_machine

    me = cast(AttachedContext, restore_machine(AttachedContext, program, saved, changes))
    name = str(saved["attached"])
    machine = attached(me, name := (changes.rename_fields or {}).get(name, name), cls)
    if WHOLE in saved["data"] and not me.finished:  # an object that was looked up may have moved on since
        me.stored = me.leaves()
    else:
        me.seen = copy(getattr(me.root, name, None))
        me.write()
        me.conclude()
    machine._alone(lambda: None)
    return machine
