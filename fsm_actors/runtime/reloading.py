"""Hot reload: each actor is described as for a snapshot, and carried over to the new chart with the fallback on.

Values are handed across as they are, so data that could not be saved survives too. All actors are fitted before
any is changed. A task goes on running if its state is still active and its code is the same. States that are gone
run no exit hooks, since their code has gone with them.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, NoneType
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.builder import Chart, State
from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Action, Model, Task
from fsm_actors.engine import logs
from fsm_actors.engine.carry import Image
from fsm_actors.engine.decoding import Decoder, fill
from fsm_actors.engine.fitting import Changes, Fitter
from fsm_actors.engine.program import program_of
from fsm_actors.engine.snapshot import describe, outline
from fsm_actors.engine.values import Encoder, flattened
from fsm_actors.errors import ChartError, SnapshotError
from fsm_actors.runtime.actor import Actor, Blocked
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.encoding import finished_tasks
from fsm_actors.runtime.restoring import arrive, put_on_schedule
from fsm_actors.runtime.snapshot import refuse_mid_step

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel

_FALLBACK: Final = Changes(fallback=True)
_COMPARED: Final = (int, float, complex, str, bytes, tuple, frozenset, NoneType, FunctionType, State)


class _Handing(Encoder):
    def value(self, value: Any, depth: int = 0) -> Any:
        return value


class _Taking(Decoder):
    def value(self, saved: Any, into: Any = None, depth: int = 0) -> Any:
        return saved


def reload(kernel: Kernel, chart: Chart[Any], changes: Changes = _FALLBACK) -> None:
    refuse_mid_step(kernel, "reload")
    kernel.refuse_closed()
    program = program_of(chart, traced=kernel.traced)
    changes.check([program.model])
    model, encoder, decoder = program.model, _Handing(()), _Taking(())
    fitters: dict[Model, Fitter] = {}
    plans: list[tuple[Actor, Image, Any]] = []
    for actor in kernel.actors.values():
        old, ties = actor.program.model, actor.ties
        if old.name != model.name or old is model:
            continue
        fitter = fitters.get(old) or fitters.setdefault(old, Fitter(program, outline(old), changes))
        now = kernel.schedule.time_of(ties.blocked_at) if Blocked.PAUSED in ties.blocked else kernel.clock.now
        try:
            saved = describe(actor, encoder, lambda letter: {"letter": letter})
            image = Image(saved, fitter, decoder, lambda one: one["letter"], now, actor.root)
            plans.append((actor, image, _origin(ties.origin, old.schema, fitter)))
        except SnapshotError as error:
            cause = str(error).partition(", or its old name")[0]
            raise ChartError(f"cannot reload the actor {actor.name!r}: {cause}", model.root.where) from None
    if not plans:
        logs.report("info", "no actor runs an earlier version of this chart", chart=model.name)
    if kernel.journal is not None:
        kernel.journal.note("reload", chart, changes)
    inside, kernel.inside = kernel.inside, True
    try:
        for actor, image, origin in plans:
            _swap(actor, image, origin)
        for actor, image, _ in plans:
            if actor.alive and image.states and not actor.finished:
                arrive(actor, image)
                kernel.schedule.pacing.changed(actor)
                kernel.look(actor)
    finally:
        kernel.inside = inside
    kernel.driver.nudge()


def _origin(origin: Any, schema: Schema, fitter: Fitter) -> Any:
    """The spawn arguments that a restart begins with."""
    if origin is None or (isinstance(origin, schema.cls) and schema.cls is fitter.model.schema.cls):
        return origin
    return fitter.overrides(origin) if isinstance(origin, Mapping) else fitter.data(flattened(origin, schema), origin)


def _swap(actor: Actor, image: Image, origin: Any) -> None:
    kernel, ties, fitter, was_ticking = actor.kernel, actor.ties, image.fitter, actor.ticking
    finished = finished_tasks(actor)
    for node in () if actor.finished else actor.active(actor.program.model.root):
        actor.listen(node.subscribe, -1)
    actor.reset(fitter.program, kernel.clock, _in_place(actor.root, image.data, actor.program.model.schema, fitter))
    image.install(actor)
    if origin is not None:
        ties.origin = origin
    for box in (ties.held, kernel.post.current.get(actor), kernel.post.boxes.get(actor)):
        for place, letter in enumerate(list(box or ())):
            if box and letter[0] is Control.SET:
                box[place] = Control.SET.letter(fitter.values(letter[1]))
    if ties.handler is not None:
        ties.handler.action = _moved(ties.handler.action, fitter)
    if ties.handlers:
        ties.handlers = [(_moved(action, fitter), letter) for action, letter in ties.handlers]
    _carry_tasks(actor, image, finished)
    actor.ticking = was_ticking
    if not was_ticking and image.ticks(actor):
        actor.start_ticking()
    kernel.schedule.runs = None
    put_on_schedule(actor)


def _in_place(old: Any, new: Any, schema: Schema, fitter: Fitter) -> Any:
    """Keeps the data object where its layout allows, since a running coroutine or the host may hold it."""
    ours = fitter.model.schema
    if schema.fields.keys() == ours.fields.keys() and schema.parts.keys() == ours.parts.keys():
        with suppress(TypeError, AttributeError):
            if schema.cls is not ours.cls:  # else an instance of a subclass stays one
                old.__class__ = type(new)
            fill(old, {name: getattr(new, name) for name in (*ours.fields, *ours.parts)})
            return old
    return new


def _moved(action: Action, fitter: Fitter) -> Action:
    """Old code that is still running, at its place in the new chart, or in what is left around that."""
    moved = copy.copy(action)
    moved.node = next(filter(None, (fitter.find(node.path) for node in reversed(action.node.lineage))))
    moved.part = next((part for part in fitter.model.parts if part.names == action.part.names), moved.node.part)
    return moved


def _carry_tasks(actor: Actor, image: Image, finished: list[Task]) -> None:
    fitter, jobs = image.fitter, actor.kernel.jobs
    wanted = [task for node in image.states if node in image.entered for task in node.tasks]
    kept = {}
    for task, job in (actor.ties.tasks or {}).items():
        same = (new for new in wanted if new not in kept and new.node is fitter.find(task.node.path))
        if (new := next((new for new in same if _same_code(new, task)), None)) is None:
            job.action = _moved(job.action, fitter)
            jobs.cancel(job)
        else:
            kept[new], job.task, job.action = job, new, new.run
    if kept or actor.ties.tasks:
        actor.ties.tasks = kept
    for task in wanted:
        over = any(old.node.path == task.node.path and old.run.label == task.run.label for old in finished)
        if task not in kept and not over:
            actor.start_task(task)


def _same_code(one: Task, other: Task) -> bool:
    old, new = one.run.function, other.run.function
    known = old is new or _makings(old) is not None
    return one.detached == other.detached and known and _alike(old, new, set())


def _alike(old: Any, new: Any, seen: set[tuple[int, int]]) -> bool:
    """Functions are alike if their code is, and the functions, constants and states that they use."""
    if old is new or (id(old), id(new)) in seen:
        return True
    if isinstance(old, FunctionType | CodeType):
        seen.add((id(old), id(new)))
    ours, theirs = _makings(old), _makings(new)
    if ours is None or theirs is None:
        return not isinstance(old, _COMPARED) or (type(old) is type(new) and old == new)
    return len(ours) == len(theirs) and all(_alike(*pair, seen) for pair in zip(ours, theirs, strict=True))


def _makings(value: Any) -> Sequence[Any] | None:
    if isinstance(value, CodeType):  # not its lines, which an edit further up in its file moves
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType):
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                used.append(cell.cell_contents)
        return value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *used
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, MethodType):
        return [value.__func__]
    return value if type(value) is tuple else None
