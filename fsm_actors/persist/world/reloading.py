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
from itertools import chain
from types import CodeType, FunctionType, MethodType, NoneType
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from fsm_actors.api.chart import Chart, State
from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Action, Model, Task
from fsm_actors.engine import logs
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import ChartError, SnapshotError, UnknownName
from fsm_actors.persist.decoding import Decoder, fill
from fsm_actors.persist.load import Image
from fsm_actors.persist.machine import describe, outline
from fsm_actors.persist.migrate import Changes, Fitter, warn_of_losses
from fsm_actors.persist.values import Encoder, flattened
from fsm_actors.persist.world.encoding import write_job
from fsm_actors.persist.world.loading import arrive, mail_of, put_on_schedule, rename_requests
from fsm_actors.persist.world.saving import refuse_mid_step
from fsm_actors.runtime.actor import Actor, Blocked
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.waits import StateWait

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


class _Plan(NamedTuple):
    """All that could go wrong for an actor, worked out beforehand."""

    actor: Actor
    image: Image
    origin: Any
    sets: list[tuple[Any, int, Letter]]  # the `set`s in its mail in their new form, with their boxes and places


def reload(kernel: Kernel, chart: Chart[Any], changes: Changes = _FALLBACK, *, by_place: bool = False) -> None:
    """`by_place` is for replaying a reload that the first release recorded; see `Matching`."""
    refuse_mid_step(kernel, "reload")
    kernel.refuse_closed()
    program = program_of(chart, traced=kernel.traced)
    changes.check([program.model])
    changes.check_states(program.model)
    model, encoder, decoder = program.model, _Handing(()), _Taking(())
    fitters: dict[Model, Fitter] = {}
    plans: list[_Plan] = []
    for actor in kernel.actors.values():
        old, ties = actor.program.model, actor.ties
        if old.name != model.name or old is model:
            continue
        fitter = fitters.get(old) or fitters.setdefault(old, Fitter(program, outline(old), changes, by_place))
        fitter.actor = actor
        now = kernel.schedule.time_of(ties.blocked_at) if Blocked.PAUSED in ties.blocked else kernel.clock.now
        try:
            saved = describe(actor, encoder, lambda letter: {"letter": letter})
            if ties.tasks:
                saved["tasks"] = list(map(write_job, ties.tasks.values()))
            image = Image(saved, fitter, decoder, lambda one: one["letter"], now, actor.root)
            sets = [
                (box, place, (Control.SET, fitter.values(letter[1]), *letter[2:]))
                for box, place, letter in mail_of(actor)
                if letter[0] is Control.SET
            ]
            plans.append(_Plan(actor, image, _origin(ties.origin, old.schema, fitter), sets))
        except SnapshotError as error:
            cause = str(error).partition(", or pass fallback")[0]
            raise ChartError(f"cannot reload the actor {actor.name!r}: {cause}", model.root.where) from None
    if not plans:
        logs.report("info", "no actor runs an earlier version of this chart", chart=model.name)
    if not kernel.replaying:
        warn_of_losses(fitters.values())  # first, since the user may have made warnings errors
    if kernel.journal is not None:
        kernel.journal.note("reload", chart, changes)
    inside, kernel.inside = kernel.inside, True
    try:
        for plan in plans:
            _swap(*plan)
        kernel.topics.forget_mailboxes()
        for actor, image, *_ in plans:
            if actor.alive and image.states and not actor.finished:
                arrive(actor, image)
                kernel.schedule.pacing.changed(actor)
                kernel.look(actor)
    finally:
        kernel.inside = inside
    kernel.driver.nudge()


def _origin(origin: Any, schema: Schema, fitter: Fitter) -> Any:
    """The spawn arguments that a restart begins with."""
    if origin is None or (
        isinstance(origin, schema.cls) and schema.cls is fitter.model.schema.cls and not fitter.fields
    ):
        return origin
    return fitter.overrides(origin) if isinstance(origin, Mapping) else fitter.data(flattened(origin, schema), origin)


def _swap(actor: Actor, image: Image, origin: Any, sets: list[tuple[Any, int, Letter]]) -> None:
    kernel, ties, fitter, was_ticking = actor.kernel, actor.ties, image.fitter, actor.ticking
    for node in () if actor.finished else actor.active(actor.program.model.root):
        actor.listen(node.subscribe, -1)
    actor.reset(fitter.program, kernel.clock, _in_place(actor.root, image.data, actor.program.model.schema, fitter))
    image.install(actor)
    if origin is not None:
        ties.origin = origin
    for box, place, letter in sets:
        box[place] = letter
    if ties.handlers:
        ties.handlers = [(_moved(action, fitter), letter) for action, letter in ties.handlers]
    _carry_coroutines(actor, image)
    _carry_waits(actor, fitter)
    actor.ticking = was_ticking
    if not was_ticking and image.ticks(actor):
        actor.start_ticking()
    kernel.schedule.runs = None
    put_on_schedule(actor)


def _carry_waits(actor: Actor, fitter: Fitter) -> None:
    """A `wait_for` follows its state. It fails if that is gone, since it would never end."""
    root, ties = fitter.model.root, actor.ties
    groups = ties.lookouts.by_path.values() if ties.lookouts else ()
    begun = sorted(chain(*groups), key=lambda wait: wait.number)
    in_mail = [letter[1] for _, _, letter in mail_of(actor) if letter[0] is Control.LOOK]
    if begun:  # they are kept by path, so each begins again under its new one
        ties.lookouts = None
    for wait in (*begun, *in_mail):
        if not isinstance(wait, StateWait):  # a restored one, for which no one waits
            continue
        wait.home = None
        if node := fitter.find(wait.path[1:]):
            wait.path = f"/{node.path}"
        elif not root.part.finder.candidates(wait.path, root):
            cause = f"a reload has removed the state {wait.path[1:]!r} of {actor.name!r}, which was waited for"
            wait.fail(UnknownName(f"{cause}; if it has a new name, give that in `rename_states`"))
    for wait in begun:
        wait.begin()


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


def _carry_coroutines(actor: Actor, image: Image) -> None:
    fitter, ties, known = image.fitter, actor.ties, actor.kernel.jobs.known
    running = ties.tasks or {}
    asking = [known.get(letter[1][0]) for _, _, letter in mail_of(actor) if letter[0] is Control.ACT]
    sources = {}
    for job in filter(None, dict.fromkeys([ties.handler, *running.values(), *asking])):
        source = sources[job.number] = job.action.node.path
        job.action = _moved(job.action, fitter)
        job.requests[:] = [fitter.request(request, source, job.action.part) for request in job.requests]
    rename_requests(actor, fitter, sources)

    wanted = [task for node in image.states if node in image.entered for task in node.tasks]
    finished, kept = set(image.tasks.values()), {}
    matches = {task: image.tasks.get((task.node.path, task.node.tasks.index(task))) for task in running}
    fresh = [task for task in wanted if task not in finished]
    finished -= set(matches.values())
    for task, job in running.items():
        same = (
            [match] if (match := matches[task]) else [new for new in fresh if new.node is fitter.find(task.node.path)]
        )
        if (new := next((new for new in same if new not in kept and _same_code(new, task)), None)) is None:
            actor.kernel.jobs.cancel(job)
        else:
            kept[new], job.task, job.action = job, new, new.run
    if running:
        ties.tasks = kept
    for task in wanted:
        if task not in kept and task not in finished:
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
