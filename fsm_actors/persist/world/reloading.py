"""Hot reload: each actor is described as for a snapshot, and carried over to the new chart with the fallback on.

Values are handed across as they are, so data that could not be saved survives too. All actors are migrated before
any is changed. A task goes on running if its state is still active and its code is the same. States that are gone
run no exit hooks, since their code has gone with them.
"""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping
from typing import Any, Final, NamedTuple

from fsm_actors.chart.data import Schema
from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.chart.model import Action, Model, Task
from fsm_actors.chart.objects import attributes, fill, is_model
from fsm_actors.engine import logs
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.observers import ON_RELOAD
from fsm_actors.engine.run.sub_behaviours import ordinary_root
from fsm_actors.engine.run.timers import require_calendar
from fsm_actors.errors import ChartError, SnapshotError, UnknownName, warn
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.decoding import Decoder
from fsm_actors.persist.encoding import Encoder, flattened
from fsm_actors.persist.loading import LoadedMachine
from fsm_actors.persist.migration import Migration, warn_of_losses
from fsm_actors.persist.nested import changed_fields
from fsm_actors.persist.saving import describe, outline
from fsm_actors.persist.world.decoding import migrated_envelope
from fsm_actors.persist.world.loading import (
    arrive,
    collector_paused,
    loaded_alike,
    migrated_request,
    note_lost_sight,
    rename_requests,
)
from fsm_actors.persist.world.same_code import same_code
from fsm_actors.persist.world.saving import refuse_mid_step
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import Envelope, WatchState, control_in
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.saving import describe_job
from fsm_actors.runtime.tasks.state_waiters import StateWait

_FALLBACK: Final = Changes(fallback=True)


class _PassThroughEncoder(Encoder):
    def value(self, value: Any, depth: int = 0) -> Any:
        return value

    def data(self, data: Any, schema: Schema) -> dict[str, Any]:
        return flattened(data, schema)

    def handed_over(self, data: Any) -> dict[str, Any]:
        return {"earlier": data}

    def check_data(self, data: Any, schema: Schema, owner: str) -> None:
        """What is handed over keeps its class and those who hold it."""


class _PassThroughDecoder(Decoder):
    def value(self, saved: Any, into: Any = None, depth: int = 0) -> Any:
        return saved

    def fields(self, saved: Any, owner: Any = None, into: Any = None, depth: int = 0) -> dict[str, Any]:
        return saved  # type: ignore[no-any-return]


class _Plan(NamedTuple):
    """All that could go wrong for an actor, worked out beforehand."""

    actor: Actor
    machine: LoadedMachine
    origin: Any
    mail: list[Envelope]
    start: tuple[str, ...]
    tasks: dict[Task, Job | None]  # those that are to run, each with the job that goes on as it


@collector_paused()
def reload(
    kernel: Kernel,
    chart: ChartHandle[Any],
    changes: Changes = _FALLBACK,
    spared: Container[str] | None = None,
    *,
    by_place: bool = False,
) -> None:
    """Actors that run this very chart are spared. A replay names those, since it has one chart for equal files.

    `by_place` is for replaying a reload that the first release recorded; see `Matching`.
    """
    refuse_mid_step(kernel, "reload")
    kernel.status.refuse_closed()
    program = program_of(chart, traced=kernel.status.traced)
    changes.check([program.model])
    changes.check_states(program.model)
    require_calendar(program.model, kernel.clock)
    model, encoder, decoder = program.model, _PassThroughEncoder(()), _PassThroughDecoder(())
    migrations: dict[Model, Migration] = {}
    plans: list[_Plan] = []
    left_alone: list[str] = []
    has_mail = next(kernel.post.all_envelopes(), None) is not None
    for actor in kernel.directory.values():
        old = actor.program.model
        if old.name != model.name:
            continue
        if old is model if spared is None else actor.name in spared:
            left_alone.append(actor.name)
            continue
        migration = migrations.get(old) or migrations.setdefault(
            old, Migration(program, outline(old), changes, by_place)
        )
        migration.actor = actor
        now = kernel.scheduler.own_time(actor)
        try:
            saved = describe(actor, encoder, lambda envelope: {"envelope": envelope})
            if tasks := kernel.jobs.tasks_of(actor):
                saved["tasks"] = list(map(describe_job, tasks.values()))
            machine = LoadedMachine(saved, migration, decoder, lambda one: one["envelope"], now, ordinary_root(actor))
            mail = (
                [migrated_envelope(envelope, migration) for envelope in kernel.post.waiting(actor)] if has_mail else []
            )
            origin = _origin(kernel.life.supervisor.spawn_data_of(actor), old.schema, migration)
            note_lost_sight(kernel, actor, migration)
            start = actor.settings.state and migration.start(list(actor.settings.state))
            plans.append(_Plan(actor, machine, origin, mail, start, _match_tasks(tasks, machine)))
        except SnapshotError as error:
            cause = str(error).partition(", or pass fallback")[0]
            raise ChartError(f"cannot reload the actor {actor.name!r}: {cause}", model.root.where) from None
    for old, migration in migrations.items():
        migration.actor = None
        for name in changed_fields(old, model):
            migration.lose(
                f"the field {name} is gone or has a new type, but the objects in the data keep their old class; "
                "to convert them, take a snapshot and restore it"
            )
    swarms = {name: old for name, old in swarm_charts(kernel).items() if old.name == model.name}
    if not (plans or swarms):
        logs.report("info", "no actor runs an earlier version of this chart", chart=model.name)
    if not kernel.status.replaying:
        warn_of_losses(migrations.values())  # first, since the user may have made warnings errors
        for name, old in swarms.items():
            if old is not model and not loaded_alike(old, model):
                warn_of_kept_chart(name, old)
    if kernel.status.journal is not None:
        kernel.status.journal.note_reload(chart, changes, left_alone)
    if kernel.space is not None:
        kernel.space.catch_up()
    with kernel.status.running:
        for plan in plans:
            _swap(kernel, plan)
        kernel.topics.charts_changed()
        for actor, machine, *_ in plans:
            kernel.status.observers.notify(ON_RELOAD, actor, machine.migration.find)
        kernel.resources.serve()
        for actor, machine, *_ in plans:
            if actor.alive and machine.states and not actor.finished:
                arrive(kernel, actor, machine)
                kernel.scheduler.pacing.note_change(actor)
                if actor in kernel.waits.states:
                    kernel.waits.states.look(actor)
            elif kernel.space is not None:
                kernel.space.end_turn(actor)
    kernel.status.loop.wake()


def swarm_charts(kernel: Kernel) -> dict[str, Model]:
    """The chart of each of the world's swarms, by the swarm's name."""
    return {name: model_of(swarm.chart) for name, swarm in kernel.directory.swarms().items()}


def warn_of_kept_chart(swarm: str, old: Model) -> None:
    warn(
        f"the swarm {swarm!r} keeps the old chart {old.name!r}, since a swarm cannot be reloaded; "
        "to use the new chart, start a new run or attach a new swarm"
    )


def _origin(origin: Any, schema: Schema, migration: Migration) -> Any:
    """The spawn arguments that a restart begins with."""
    if origin is None or (
        isinstance(origin, schema.cls) and schema.cls is migration.model.schema.cls and not migration.fields
    ):
        return origin
    return (
        migration.overrides(origin)
        if isinstance(origin, Mapping)
        else migration.data(flattened(origin, schema), origin)
    )


def _match_tasks(running: Mapping[Task, Job], machine: LoadedMachine) -> dict[Task, Job | None]:
    migration = machine.migration
    if not migration.program.awaits:
        return {}
    matches = {task: machine.tasks.get((task.node.path, task.node.tasks.index(task))) for task in running}
    known = set(machine.tasks.values())  # each of them runs or has finished
    wanted = [task for node in machine.states if node in machine.entered for task in node.tasks]
    tasks: dict[Task, Job | None] = {task: None for task in wanted if task not in known or task in matches.values()}
    replaced = []
    for task, job in running.items():
        fresh = (new for new in wanted if new not in known and new.node is migration.find(task.node.path))
        heirs = [match] if (match := matches[task]) else list(fresh)
        if heir := next((new for new in heirs if not tasks.get(new) and same_code(new, task)), None):
            tasks[heir] = job
        elif job.scope is not None:  # it has begun
            replaced += heirs
    for task in replaced:
        if not tasks.get(task):
            migration.restart(task)
    return tasks


def _swap(kernel: Kernel, plan: _Plan) -> None:
    actor, machine, origin, mail, start, tasks = plan
    migration, was_ticking, was_traced = machine.migration, actor.ticking, actor.program.traced
    if actor.program.subscriptions and not actor.finished:
        for node in actor.active(actor.program.model.root):
            actor.listen(node.subscribe, -1)
    if actor.claims or actor.visits:
        kernel.resources.detach(actor)
    actor.reset(
        migration.program, kernel.clock, _in_place(actor.root, machine.data, actor.program.model.schema, migration)
    )
    machine.install(actor)
    if kernel.space is not None:
        kernel.space.sight.follow(actor, migration.find)
    if actor.claims or actor.visits:
        kernel.resources.attach(actor)
    kernel.life.supervisor.replace_spawn_data(actor, origin)
    if actor.settings.state:
        actor.settings = actor.settings._replace(state=start)
    if mail:
        migrated = iter(mail)
        kernel.post.rewrite(actor, lambda _: next(migrated))
    if kernel.jobs.known or migration.program.awaits:
        _carry_coroutines(kernel, actor, migration, tasks)
    if mail or actor in kernel.waits.states:
        _carry_waits(kernel, actor, migration)
    actor.ticking = was_ticking
    if not was_ticking and machine.ticks(actor):
        actor.start_ticking()
    kernel.scheduler.roster.invalidate()
    kernel.scheduler.rearm(actor)
    actor.refresh()
    kernel.trace(actor, was_traced)  # a tool may be tracing this one alone


def _carry_waits(kernel: Kernel, actor: Actor, migration: Migration) -> None:
    """A `wait_for` follows its state. It fails if that is gone, since it would never end."""
    root, begun = migration.model.root, kernel.waits.states.take(actor)  # each begins again under its new path
    in_mail = [one.watch for one in map(control_in, kernel.post.waiting(actor)) if type(one) is WatchState]
    for wait in (*begun, *in_mail):
        if not isinstance(wait, StateWait):  # a restored one, for which no one waits
            continue
        if node := migration.find(wait.path[1:]):
            wait.path = f"/{node.path}"
        elif not root.part.finder.candidates(wait.path, root):
            cause = f"a reload has removed the state {wait.path[1:]!r} of {actor.name!r}, which was waited for"
            wait.fail(UnknownName(f"{cause}; if it has a new name, give that in `rename_states`"))
    for wait in begun:
        wait.begin()


def _in_place(old: Any, new: Any, schema: Schema, migration: Migration) -> Any:
    """Keeps the data object where its layout allows, since a running coroutine or the host may hold it."""
    ours = migration.model.schema
    if new is old or schema.fields.keys() != ours.fields.keys() or schema.parts.keys() != ours.parts.keys():
        return new
    try:
        if schema.cls is not ours.cls:  # else an instance of a subclass stays one
            old.__class__ = type(new)
        if is_model(new.__class__):
            fill(old, attributes(new))
        elif not migration.keeps_data:
            fill(old, {name: getattr(new, name) for name in (*ours.fields, *ours.parts)})
    except (TypeError, AttributeError):
        return new
    return old


def _moved(action: Action, migration: Migration) -> Action:
    """Old code that is still running, at its place in the new chart, or in what is left around that."""
    moved = copy.copy(action)
    moved.node = next(filter(None, (migration.find(node.path) for node in reversed(action.node.lineage))))
    moved.part = next((part for part in migration.model.parts if part.names == action.part.names), moved.node.part)
    return moved


def _carry_coroutines(kernel: Kernel, actor: Actor, migration: Migration, tasks: dict[Task, Job | None]) -> None:
    jobs, sources = kernel.jobs, {}
    running = dict(jobs.tasks_of(actor))
    jobs.move_queued_handlers(actor, lambda action: _moved(action, migration))
    for job in filter(None, [jobs.handler_of(actor), *kernel.saved_jobs.mentioned_for(actor)]):
        source = sources[job.number] = job.action.node.path
        job.action, job.visit_calls = _moved(job.action, migration), None
        job.requests[:] = [migrated_request(request, migration, source, job.action.part) for request in job.requests]
    rename_requests(kernel, actor, migration, sources)

    kept = {task: job for task, job in tasks.items() if job}
    for job in running.values():
        if job not in kept.values():
            jobs.cancel(job)
    if running:
        jobs.keep_tasks(actor, kept)
    for task in tasks:
        if task not in kept:
            actor.start_task(task)
