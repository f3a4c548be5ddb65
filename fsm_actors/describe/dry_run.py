"""A copy of a machine for `explain`, on which the engine can choose and step with no effect on the real one.

Guards run on a copy of the data and of the random stream. Hooks and effects do not run, and mail goes nowhere.
"""

from __future__ import annotations

import copy
import dataclasses
from types import SimpleNamespace
from typing import Any, Final

from fsm_actors.chart import objects
from fsm_actors.chart.copying import copied
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Rule
from fsm_actors.engine.observers import Observers, Step
from fsm_actors.engine.randomness import Stream
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Lazy, Program
from fsm_actors.engine.run.records import Inputs, Visit
from fsm_actors.errors import UsageError


def _nothing(*_: object, **__: object) -> None:
    pass


class _LastStep:
    step: Step | None = None

    def on_step(self, step: Step) -> None:
        self.step = step


class _ReadOnlyCell:
    """`me.cell`, which reads the real layers and drops what is written to them."""

    def __init__(self, real: Any) -> None:
        vars(self)["_read"] = real._read_layer

    def __getattr__(self, name: str) -> Any:
        return self._read(name)

    __setattr__ = _nothing


class DryRun(Entity):
    """A copy of what choosing and stepping can change. It reads the world of the real one, and sends nothing."""

    def __init__(self, real: Entity, askers: Lazy[Rule, Any]) -> None:
        for slot in (slot for base in Entity.__mro__ for slot in vars(base).get("__slots__", ())):
            setattr(self, slot, getattr(real, slot))
        self.real, self.last = real, _LastStep()
        program: Program = copy.copy(real.program)
        program.askers, program.traced = askers, True
        program.state_changes, program.effects = Lazy(lambda _: _nothing), Lazy(lambda _: _nothing)
        program.hooks = Lazy(lambda _: _nothing)
        self.program, self.work, self.sender, self.request, self.paused_visit = program, None, None, None, None
        self.root = self.data = detached(real.root)
        self.calls = None  # no hook runs, so it does not matter whose data is shown after the step
        for part in program.model.parts[1:]:  # `args` would replace data inside one that `detached` has shared
            if part.outer and (data := part.data_in(self.root)) is part.data_in(real.root):
                object.__setattr__(part.outer.data_in(self.root), part.root.name, copy.copy(data))
        self.at, self.timers = list(real.at), list(real.timers)
        self.history, self.stamps = copy.copy(real.history), copy.copy(real.stamps)
        self.inputs = copy.deepcopy(real.inputs) or Inputs()
        self.stream = real.stream and Stream(real.stream.state)
        self.visits = real.visits and {node: self._copy_of(visit) for node, visit in real.visits.items()}

    def _copy_of(self, visit: Visit) -> Visit:
        twin = copy.copy(visit)
        twin.claims = ()  # or the exit of a frame would give real units back
        twin.call = None
        twin.frames = [list(map(self._copy_of, frame)) for frame in visit.frames]
        return twin

    @property
    def observers(self) -> Observers:
        return Observers(self.last)

    def random_key(self) -> int:
        return self.real.random_key()

    @property
    def cell(self) -> Any:
        return _ReadOnlyCell(self.real)

    def move_to_free(self, *_: object, **__: object) -> bool:
        raise UsageError("`explain` moves no actor, so it cannot tell what `move_to_free` would return")


_SEARCHES: Final = ("nearby", "nearest", "neighbour", "_rows", "_sightings", "_scan", "_count_equal", "_read_layer")
for _name in ("ref", "parent", "children", "world", "shared", *_SEARCHES):
    setattr(DryRun, _name, property(lambda dry_run, name=_name: getattr(dry_run.real, name)))  # type: ignore[misc]
for _name in ("send", "send_after", "publish", "spawn", "watch", "reply_later", "send_nearby", "clone", "_write_layer"):
    setattr(DryRun, _name, _nothing)


def detached(value: Any) -> Any:
    """A copy of an entity's data or of an event, and of the plain records in it."""

    def attributes(item: Any) -> set[str] | None:
        kind: Any = type(item)
        if objects.is_row(kind):  # a copy would share its state in the session
            return None
        if objects.is_model(kind) and (item is value or kind.__hash__ is None):
            return set(objects.attributes(item))
        declared = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        by_value = bool(declared) and kind.__hash__ is None  # neither frozen nor compared by identity
        if item is value or by_value or kind in (SimpleNamespace, Event):
            return {*declared, *objects.layout_of(kind)[0], *getattr(item, "__dict__", ())}
        return None

    return copied(value, attributes)
