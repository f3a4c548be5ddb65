"""Marking a world, and taking it back to a mark.

A mark is an image of all that the kernel leads to. So a new part, or a new attribute of one, is rewound without
knowing of it. What is listed here is the exception: that which belongs to the host, and must stay as it is.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from io import IOBase
from types import ModuleType
from typing import Any, Final
from weakref import WeakKeyDictionary, WeakSet

from fsm_actors.chart.copying import Shared
from fsm_actors.chart.data import Schema
from fsm_actors.chart.handles import StateHandle
from fsm_actors.chart.language import owners
from fsm_actors.chart.model import Model, Part, Task
from fsm_actors.chart.objects import attributes
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.records import Visit
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.persist.classes import registered
from fsm_actors.persist.encoding import WHOLE, flattened, full_name
from fsm_actors.persist.rewinding.accessors import CLOSED_DICT, ITEMS, Accessor, Hints
from fsm_actors.persist.rewinding.image import NO_HINTS, AccessorTable, Image, Opaque
from fsm_actors.persist.rewinding.machines import CELLS, OF_A_MACHINE, OF_A_MEMBER, OF_A_VISIT, stacks_of
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.persist.world.saving import refuse_mid_step
from fsm_actors.runtime.core.actor import Actor, Address, actor_of
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.messages import WatchState, control_in
from fsm_actors.runtime.core.options import Restart, Settings
from fsm_actors.runtime.core.saving import Saved
from fsm_actors.runtime.core.stats import Counters
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.drivers.driver import Driver
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.space.member import Member
from fsm_actors.runtime.space.search import Search
from fsm_actors.runtime.stepper import Stepper
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.channels import Channel
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.runner import JobRunner
from fsm_actors.runtime.tasks.state_waiters import StateWaiters
from fsm_actors.runtime.tasks.waits import Waits
from fsm_actors.runtime.time.agenda import Appointment
from fsm_actors.runtime.time.hooks import TickHooks
from fsm_actors.runtime.time.roster import Roster
from fsm_actors.runtime.time.rounding import Rounding
from fsm_actors.runtime.time.samplers import Samplers
from fsm_actors.space.shapes import Space

_BEHAVIOUR: Final = (Shared, Model, Part, Task, Schema, StateHandle, Restart, Settings, Space)
_OF_THE_HOST: Final = (Status, Driver, Waits, Waiter, StateWaiters, TickHooks, Samplers, Rounding)
_FROM_ABOVE: Final = {  # by name, as their layers cannot be imported here
    *("fsm_actors.api.world.World", "fsm_actors.api.resource.Resource", "fsm_actors.api.collector.Collector"),
    *("fsm_actors.swarm.plan.Plan", f"{__name__}.Mark"),
}
LEFT_ALONE: Final[dict[type, tuple[str, ...]]] = {
    Actor: ("name", "number", "kernel", "clock", "ref"),  # these never change
    Kernel: ("direct_ref_type",),
    Post: ("carrying",),
    Counters: ("tick_times",),
    Inlet: ("from_threads", "_loop", "_thread"),
    Topics: ("_listeners", "_listened", "_collected"),
    Roster: ("_plans", "_orders", "_changed"),  # which are made anew
    Search: ("by_state", "_indexes", "_chosen", "_spacing", "_finest"),  # as are these
    Stepper: ("order", "in_hook", "began", "on_rewind"),
    Jobs: ("_bell", "_waking", "latest"),
    JobRunner: ("wrapper",),
    Job: ("on_asyncio", "coroutine", "cleanup"),
    Calls: ("_threads",),
}


class _WorldTable(AccessorTable):
    def __init__(self, kernel: Kernel, programs: set[Program]) -> None:
        known = registered(program.model for program in programs)
        super().__init__({cls: functions for cls, functions in known.items() if functions})
        self.programs, self._clock = programs, kernel.clock
        # Actors are mentioned in many places. The living are looked into by their list, and the others do not change.
        self.leaves.add(type(kernel.directory.absent("")))

    def make_accessors(self, cls: type, hints: Hints = NO_HINTS) -> list[Accessor]:
        bases = set(map(full_name, cls.__mro__))
        if issubclass(cls, _BEHAVIOUR + _OF_THE_HOST) or bases & _FROM_ABOVE or cls.__name__ == "CancelScope":
            return []
        if issubclass(cls, Channel):
            raise Opaque(cls)
        if issubclass(cls, Address):
            return [Accessor(lambda refs: (self._remains(refs), None), None)]
        left_alone = [name for base in cls.__mro__ for name in LEFT_ALONE.get(base, ())]
        if issubclass(cls, Entity):
            return [*super().make_accessors(cls, OF_A_MACHINE._replace(left_alone=left_alone)), CELLS]
        if cls is Appointment:  # its action is a sleep or a timeout of the host's
            return super().make_accessors(cls, Hints(closed=("action",)))
        if issubclass(cls, Member):
            return super().make_accessors(cls, OF_A_MEMBER)
        if cls is Visit:
            return super().make_accessors(cls, OF_A_VISIT)
        accessors = super().make_accessors(cls, Hints(left_alone))
        if issubclass(cls, Directory | Roster):  # they are long, and their items are only names and actors
            return [CLOSED_DICT if accessor is ITEMS[dict] else accessor for accessor in accessors]
        return accessors

    def parts_of(self, cls: type, objects: list[Any]) -> Iterable[tuple[type, list[Any]]]:
        return stacks_of(objects) if issubclass(cls, Entity) else ()

    def _remains(self, refs: list[Address[Any]]) -> list[Any]:
        """The data of actors that have ended. Those of another world are that world's to rewind."""
        return [actor.root for actor in map(actor_of, refs) if not actor.alive and actor.clock is self._clock]


class _Common:
    """What the marks of one world share. It must not refer to the kernel, which would then never be freed."""

    def __init__(self, kernel: Kernel) -> None:
        self.marks: WeakSet[Mark] = WeakSet()
        self.table = _WorldTable(kernel, set())

    def table_for(self, kernel: Kernel) -> AccessorTable:
        programs = {actor.program for actor in kernel.directory.values()}
        if not programs <= self.table.programs:  # a new chart may have registered classes
            self.table = _WorldTable(kernel, programs | self.table.programs)
        return self.table


_common_by_kernel: Final[WeakKeyDictionary[Kernel, _Common]] = WeakKeyDictionary()


class Mark:
    """The base of `Checkpoint`."""

    __slots__ = (
        *("_kernel", "_image", "_living", "_ended", "_owners"),
        *("_stepper", "_stopped", "_traced", "_spawned", "__weakref__"),
    )

    def __init__(self, kernel: Kernel) -> None:
        kernel.inlet.refuse_other_thread("world.checkpoint")
        refuse_mid_step(kernel, "checkpoint")
        kernel.status.refuse_closed()
        _refuse_what_cannot_go_back(kernel, "take a checkpoint of")
        common = _common_by_kernel.get(kernel) or _common_by_kernel.setdefault(kernel, _Common(kernel))
        table, living = common.table_for(kernel), list(kernel.directory.values())
        try:
            self._image = Image((kernel, kernel.status.counters), table, living)
        except Opaque as error:
            raise _refusal(kernel, table, error.cls) from error.__cause__
        self._kernel, self._living = kernel, dict[Actor, None].fromkeys(living)
        self._spawned = kernel.directory.spawned
        self._ended: dict[Actor, Image] = {}  # see `_remember_ends`
        self._owners = owners.notes_on(self._image.objects)
        self._stepper: Saved = {"limits": {}}
        kernel.stepper.save(self._stepper)
        self._stopped, self._traced = kernel.driver.ends.stopped, kernel.status.traced
        common.marks.add(self)

    def _saw_end_of(self, actor: Actor) -> bool:
        return actor.number < self._spawned and actor not in self._living


def rewind(kernel: Kernel, mark: Mark) -> None:
    kernel.inlet.refuse_other_thread("world.rewind")
    kernel.status.refuse_closed()
    if kernel.status.inside:
        raise UsageError("world.rewind cannot be called from the world's own hooks; call it between two steps")
    if not isinstance(mark, Mark):
        raise UsageError(f"world.rewind takes what world.checkpoint() returned, not {mark!r:.60}")
    if mark._kernel is not kernel:
        raise UsageError("this checkpoint is of another world; to copy a world, use World.restore(world.snapshot())")
    _refuse_what_cannot_go_back(kernel, "rewind")
    status = kernel.status
    _remember_ends(kernel, [actor for actor in mark._living if not actor.alive])
    for actor in [actor for actor in kernel.directory.values() if actor not in mark._living]:
        if actor.name in kernel.directory.census:
            swarms.let_go(actor)
        actor.vanish()
    with kernel.agenda.keeping_calls():
        for image in (*mark._ended.values(), mark._image):
            image.put_back()
    owners.put_back(mark._image.objects, mark._owners)
    kernel.scheduler.roster.invalidate()
    if kernel.space is not None:
        kernel.space.search.drop_indexes()
    if status.traced != mark._traced:
        for actor in mark._living:
            kernel.trace(actor, status.traced)
    kernel.driver.ends.stopping, kernel.driver.ends.stopped, status.rescheduled = False, mark._stopped, True
    kernel.stepper.load(mark._stepper)
    for function in kernel.stepper.on_rewind:
        function()
    status.loop.wake()


def _remember_ends(kernel: Kernel, revived: list[Actor]) -> None:
    """A mark has only the actors that were alive. Before one lives again, the later marks are told how it had ended."""
    common = _common_by_kernel[kernel]
    for actor in revived:
        lacking = [mark for mark in common.marks if mark._saw_end_of(actor) and actor not in mark._ended]
        if not lacking:
            continue
        try:
            image = Image((), common.table, [actor])
        except Opaque:  # then it is only known to have ended
            continue
        for mark in lacking:
            mark._ended[actor] = image


def _refuse_what_cannot_go_back(kernel: Kernel, doing: str) -> None:
    status = kernel.status
    if status.journal is not None or status.replaying:
        raise UsageError(
            f"cannot {doing} a world that is being recorded or replayed, as a recording has only one past; "
            "do it outside the block of `record` or `resume`, or use `Replay.seek`"
        )
    if not status.inside:
        kernel.inlet.take_from_threads()
    if job := kernel.saved_jobs.obstacle() or next(iter(kernel.saved_jobs.running_detached()), None):
        raise SnapshotError(
            f"cannot {doing} the world: the {'task' if job.task else 'async handler'} {job} is running, and a "
            "coroutine cannot go back; wait until it has ended, or do its work with states and timers"
        )
    if wait := next((wait for wait in _waits(kernel) if not wait.done), None):
        raise SnapshotError(
            f"cannot {doing} the world: someone is waiting for {wait}, and that cannot be taken back; "
            "let the wait end first, or cancel it"
        )


def _waits(kernel: Kernel) -> Iterator[Any]:
    yield from kernel.waits.open()
    for line in kernel.inlet.queues.values():
        yield from line
    for envelope in kernel.post.all_envelopes():
        name, _, _, ask = envelope
        if ask is not None:
            yield ask
        elif name is None and type(control := control_in(envelope)) is WatchState and isinstance(control.watch, Waiter):
            yield control.watch


def _refusal(kernel: Kernel, table: AccessorTable, cls: type) -> SnapshotError:
    """Looks for the place only now, so that a checkpoint need not keep track of where it is."""
    place = "mail or an update strategy"
    for name, value in _places(kernel):
        try:
            Image([value], table)
        except Opaque as error:
            place, cls = name, _outermost(value, error.cls, table)
            break
    advice = "mark the field transient(), or teach the chart this type with chart.register(cls, save=, load=)"
    if issubclass(cls, Iterator) and not issubclass(cls, IOBase):
        advice = "keep a number, or a list and an index, instead of an iterator"
    return SnapshotError(
        f"cannot take a checkpoint: {place} holds a {cls.__name__}, whose content cannot be put back; {advice}"
    )


def _outermost(value: Any, cls: type, table: AccessorTable) -> type:
    """The class that the user knows, where `cls` is an inner part of a library's object, such as a `DataFrame`."""
    package = cls.__module__.partition(".")[0]
    queue, seen = [] if package in sys.stdlib_module_names else [value], {id(value)}
    for one in queue:
        if type(one).__module__.partition(".")[0] == package:
            try:
                Image([one], table)
            except Opaque:
                return type(one)
        elif not (callable(one) or isinstance(one, ModuleType)):  # those lead to the whole program
            fresh = {id(part): part for part in gc.get_referents(one) if id(part) not in seen}
            seen.update(fresh)
            queue += fresh.values()
    return cls


def _places(kernel: Kernel) -> Iterable[tuple[str, Any]]:
    for actor in kernel.directory.values():
        for name, value in flattened(actor.root, actor.program.model.schema).items():
            yield f"{'the data' if name == WHOLE else f'the field {name!r}'} of the actor {actor.name!r}", value
    for name, value in attributes(kernel.shared).items():
        yield f"world.shared.{name}", value
    yield "world.shared", kernel.shared
