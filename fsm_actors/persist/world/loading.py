"""A world from a snapshot.

All actors get their records first, so that references can be read; then each gets its machine, and what the parts
keep for it. Only when the world is whole do tasks start, in their old order, and changed charts enter their new states.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.chart.language import owners
from fsm_actors.chart.model import Model, Task
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.timers import require_calendar
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.persist.changes import NO_CHANGES, Changes
from fsm_actors.persist.decoding import check_format, checking
from fsm_actors.persist.loading import RELOAD, LoadedMachine
from fsm_actors.persist.migration import Migration
from fsm_actors.persist.saving import outline
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.persist.world import saving
from fsm_actors.persist.world.decoding import WorldDecoder, read_settings
from fsm_actors.runtime.core.actor import FREE, Actor
from fsm_actors.runtime.core.messages import Envelope, TaskRequest, control_envelope, control_in
from fsm_actors.runtime.core.options import DEFAULTS, WorldOptions, world_options
from fsm_actors.runtime.core.saving import Part
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.space.shapes import space_from


def options_in(saved: Mapping[str, Any], headless: bool, shared: Any) -> WorldOptions:
    """The options of a world that can take over this snapshot."""
    check_format(saved, saving.FORMAT, saving.VERSION)
    with checking():
        bounds = saved["limits"]["max_rounds"], saved["limits"]["max_mail"]
        timing, activation = saved.get("timing"), saved.get("activation", "ordered")
        rate, seed = rate_of(saved), int(saved["seed"])
        space = space_from(saved["space"]["shape"]) if "space" in saved else None
        options = world_options(
            rate,
            seed,
            headless,
            shared,
            *bounds,
            timing=timing,
            activation=activation,
            space=space,
            start=saved.get("start"),
        )
    if shared is None and "shared_left_out" in saved:
        cause = str(saved["shared_left_out"]).partition(";")[0]
        raise SnapshotError(f"the snapshot lacks world.shared ({cause:.200}); pass one as `shared`")
    return options


def restore(
    kernel: Kernel, saved: Mapping[str, Any], charts: Iterable[ChartHandle[Any]], changes: Changes, keep_shared: bool
) -> None:
    """`restore_into` for a new world, with the checks of what the user has given."""
    given = chart_list(charts)
    _refuse_namesakes(given)
    changes.check(list(map(model_of, given)), nested=True)
    restore_into(kernel, saved, given, changes, keep_shared=keep_shared)


def chart_list(charts: Iterable[Any]) -> list[Any]:
    """The user may give one chart in place of several."""
    return [charts] if isinstance(charts, ChartHandle) else list(charts)


def _refuse_namesakes(charts: list[ChartHandle[Any]]) -> None:
    """A snapshot tells charts apart by their names and states, which those from one factory have in common."""
    seen: dict[str, Model] = {}
    for model in map(model_of, charts):
        twin = seen.setdefault(repr(outline(model)), model)
        if twin is not model and not loaded_alike(twin, model):
            raise SnapshotError(f"several of the charts are called {model.name!r}; give each its own name")


def loaded_alike(one: Model, other: Model) -> bool:
    """Whether two charts come from the same files, with the same bindings."""
    ours, theirs = one.spec, other.spec
    try:
        return bool(ours.sources) and (ours.sources, ours.bindings) == (theirs.sources, theirs.bindings)
    except ValueError:  # two arrays are neither equal nor unequal
        return False


def rate_of(saved: Mapping[str, Any]) -> Fraction:
    return Fraction(*(integer(number, 1) for number in saved["rate"]))


def restore_into(
    kernel: Kernel,
    saved: Mapping[str, Any],
    charts: Iterable[ChartHandle[Any]],
    changes: Changes = NO_CHANGES,
    *,
    keep_shared: bool = False,
    decoder: WorldDecoder | None = None,
) -> list[Actor]:
    """Replaces the state of a world that has been set up and has not run. No exit hook runs.

    It keeps its tick hooks, observers and blackboard object. References to its actors lead to their saved
    namesakes, whose transient fields keep the values that the set-up gave them. Returns all the records that were
    restored, the stopped ones last.
    """
    check_format(saved, saving.FORMAT, saving.VERSION)
    status = kernel.status
    if status.closed or status.inside or any(job.scope for job in kernel.jobs.known.values()):
        raise UsageError("only a world that has not run yet can take over a saved one; make a new World")
    decoder = decoder or WorldDecoder(kernel, charts, changes, own_classes(kernel))
    with checking(), collector_paused():
        if rate_of(saved) != kernel.clock.rate:
            raise SnapshotError(f"the saved world has the rate {float(rate_of(saved)):g}; give this one the same")
        loader = _Loader(kernel, dict(saved), decoder)
        loader.load(keep_shared)
    for model in dict.fromkeys(actor.program.model for actor, _ in loader.changed):
        require_calendar(model, kernel.clock)
    decoder.warn_of_losses()
    with status.running:
        for actor, machine in loader.changed:
            if actor.alive:
                arrive(kernel, actor, machine)
    status.loop.wake()
    status.raise_failure()
    return [*kernel.directory.values(), *decoder.stopped]


@contextmanager
def collector_paused() -> Iterator[None]:
    """A block that makes many objects and no garbage. The cycle collector would go through them again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # or else another thread's pause could end just now, and leave the collector off for good
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def own_classes(kernel: Kernel) -> list[type]:
    """The classes of a world's blackboard and update strategies."""
    strategies = map(kernel.scheduler.pacing.strategy_of, kernel.directory.values())
    return [cls for cls in dict.fromkeys(map(type, [kernel.shared, *strategies])) if cls.__module__ != "builtins"]


def arrive(kernel: Kernel, actor: Actor, machine: LoadedMachine) -> None:
    """Runs what a changed chart asks for."""
    kernel.scheduler.skip_pause(actor)
    if kernel.space is not None:
        kernel.space.begin_life(actor)
    machine.arrive(actor)
    if actor.blocked is FREE or actor.work is not None:
        settle.settle(actor, RELOAD)
    actor.conclude()
    if kernel.space is not None:
        kernel.space.end_turn(actor)


def note_lost_sight(kernel: Kernel, actor: Actor, migration: Migration) -> None:
    for path in kernel.space.sight.seeing(actor) if kernel.space is not None else ():
        if (node := migration.find(path)) and not node.sense:
            migration.lose(
                f"{node.label!r} no longer has `sense`, so it forgets whom it has in sight; no `lost` comes for those, "
                "and a state that has gained `sense` gets `seen` for them anew"
            )


def migrated_request(request: TaskRequest, migration: Migration, source: str, part: Any) -> TaskRequest:
    """What a coroutine of the state with the old path `source` has asked for, in the words of the new chart."""
    return TaskRequest(
        request.job, *migration.request((request.method, request.arguments, request.keywords), source, part)
    )


def rename_requests(kernel: Kernel, actor: Actor, migration: Migration, sources: Mapping[int, str]) -> None:
    """Rewrites what tasks have asked for by mail. `sources` has the old path of each one's state, by its number."""

    def renamed(envelope: Envelope) -> Envelope:
        request = control_in(envelope)
        if type(request) is TaskRequest and request.job in sources and (job := kernel.jobs.known.get(request.job)):
            return control_envelope(migrated_request(request, migration, sources[request.job], job.action.part))
        return envelope

    kernel.post.rewrite(actor, renamed)


class _Loader:
    def __init__(self, kernel: Kernel, saved: dict[str, Any], decoder: WorldDecoder) -> None:
        self.kernel, self.saved, self.decoder = kernel, saved, decoder
        self.loaders = [part.load_actor for part in kernel.parts if type(part).load_actor is not Part.load_actor]
        self.changed: list[tuple[Actor, LoadedMachine]] = []
        self.saved_tasks: list[tuple[int, Actor, Any, LoadedMachine]] = []
        self.new_tasks: list[tuple[Actor, Task]] = []  # those that the charts have gained

    def load(self, keep_shared: bool) -> None:
        kernel, saved, decoder = self.kernel, self.saved, self.decoder
        spare = self._clear()
        for part in kernel.parts:
            part.load(saved)
        entries = expect(saved["actors"], list)
        actors = self._make_records(entries, spare)
        decoder.begin(saved, spare)
        migrations = [decoder.need_migration(entry["chart"]) for entry in entries]
        for actor, entry in zip(actors, entries, strict=True):
            if entry.get("hosts_swarm"):  # first of all that refer to it, so that the set-up's swarm is filled in place
                decoder.fields({"swarm": entry["data"]["swarm"]}, into=getattr(actor, "root", None))
        if "shared" in saved and not keep_shared:
            kernel.shared = decoder.value(saved["shared"], kernel.shared)
        decoder.read_remains(saved)
        for actor, entry, migration in zip(actors, entries, migrations, strict=True):
            self._load_actor(actor, entry, migration)
        decoder.receiver = None
        for actor, entry in zip(decoder.stopped, saved["stopped"], strict=True):
            actor.settings = read_settings(entry["settings"]) if "settings" in entry else DEFAULTS
            if "state" in entry.get("settings", ()):  # it will not start again, so that needs no migration
                actor.settings = actor.settings._replace(state=tuple(texts(entry["settings"]["state"])))
            for load in self.loaders:
                load(actor, entry, decoder)
        for place, names in saved.get("owners", ()):
            holders = [kernel.world if name is None else kernel.directory[name].ref for name in names]
            if (thing := decoder.made(integer(place, 0))) is not None:
                owners.restore_claim(thing, holders)
        for part in kernel.parts:
            part.finish_loading()
        self._start_tasks()
        for actor, entry, migration in zip(actors, entries, migrations, strict=True):
            if "tasks" in entry and (migration.states or migration.fields):
                rename_requests(
                    kernel, actor, migration, {integer(one["number"]): one["state"] for one in entry["tasks"]}
                )

    def _clear(self) -> dict[tuple[str, int], Actor]:
        """Ends all actors without a trace, and returns their records."""
        spare = {(actor.name, actor.number): actor for actor in self.kernel.directory.values()}
        self.kernel.clear_all()
        for actor in spare.values():
            actor.vanish()
        return spare

    def _make_records(self, entries: list[Any], spare: dict[tuple[str, int], Actor]) -> list[Actor]:
        directory, last = self.kernel.directory, -1
        for entry in entries:
            name, order = expect(entry["name"], str), integer(entry["order"], last + 1)
            if name in directory or order >= directory.spawned:
                raise ValueError(f"the actor {name!r:.80} is out of place")
            actor = spare.pop((name, order)) if (name, order) in spare else directory.make(name, order, DEFAULTS)
            directory[name] = actor
            actor.alive, actor.ending, last = True, None, order
            actor.settings = read_settings(entry["settings"]) if "settings" in entry else DEFAULTS
        return list(directory.values())

    def _load_actor(self, actor: Actor, saved: Any, migration: Migration) -> None:
        kernel, decoder = self.kernel, self.decoder
        decoder.home, decoder.receiver, migration.actor = migration.model, migration, actor
        if bool(saved["states"]) == bool(saved.get("restarting")):
            raise ValueError(f"the states of the actor {actor.name!r:.80} are wrong")
        now = kernel.scheduler.own_time_in(saved)
        try:
            machine = LoadedMachine(saved, migration, decoder, decoder.envelope, now, getattr(actor, "root", None))
            if "state" in saved.get("settings", ()):
                actor.settings = actor.settings._replace(state=migration.start(saved["settings"]["state"]))
        except SnapshotError as error:
            raise SnapshotError(f"cannot restore the actor {actor.name!r:.80}: {error}") from error.__cause__
        actor.reset(migration.program, kernel.clock, machine.data)
        machine.install(actor)
        may_rest = kernel.clock.exact and saved.get("hosts_swarm")  # an exact swarm takes only the turns that it needs
        actor.ticking = bool(saved.get("ticking")) or (not may_rest and machine.ticks(actor))
        for load in self.loaders:
            load(actor, saved, decoder)
        if "sight" in saved and kernel.space is not None:
            note_lost_sight(kernel, actor, migration)
            kernel.space.sight.follow(actor, migration.find)
        if machine.changed:
            self.changed.append((actor, machine))
        if saved.get("hosts_swarm"):
            swarms.imported().enrol(actor)
        if actor.program.awaits:
            self._note_tasks(actor, saved, machine)

    def _note_tasks(self, actor: Actor, saved: Any, machine: LoadedMachine) -> None:
        self.saved_tasks += [(integer(task["number"], 1), actor, task, machine) for task in saved.get("tasks", ())]
        self._warn_of_restarts(saved, machine)
        known = set(machine.tasks.values())  # each of them runs or has finished
        by_name = () if any("tasks" in visit for visit in saved["states"]) else saved.get("finished_tasks", ())
        # The first release saved only these names.
        finished = {(machine.migration.find(path), label) for path, label in by_name}
        for task in (task for node in machine.states if node in machine.entered for task in node.tasks):
            if task not in known and (task.node, task.run.label) not in finished:
                self.new_tasks.append((actor, task))

    def _warn_of_restarts(self, saved: Any, machine: LoadedMachine) -> None:
        """Under an unchanged chart, starting anew is what a restore is known to do, and there is no other way."""
        migration = machine.migration
        running = [job for job in saved.get("tasks", ()) if not (job["ended"] or job["cancelled"])]
        if not running or self.kernel.status.replaying or not (migration.reshaped or machine.edited):
            return
        for job in running:
            if (node := migration.find(job["state"])) in machine.entered:
                namesake = next((task for task in node.tasks if task.run.label == job["run"]), None)
                if task := machine.tasks.get((job["state"], job.get("place"))) or namesake:
                    migration.restart(task)

    def _start_tasks(self) -> None:
        jobs = self.kernel.jobs
        for number, actor, saved, machine in sorted(self.saved_tasks, key=lambda task: task[0]):
            node = machine.migration.find(saved["state"])
            named = [task for task in (node.tasks if node else ()) if task.run.label == saved["run"]]
            task = next((task for task in named if saved["cancelled"] or task not in jobs.tasks_of(actor)), None)
            if "place" in saved and not saved["cancelled"] and node in machine.entered:
                task = machine.tasks.get((saved["state"], saved["place"]))
            if task is not None and number not in jobs.known:
                cancelled = bool(saved["cancelled"]) or not actor.has(task.node)
                self.kernel.saved_jobs.load_task(actor, task, number, ended=bool(saved["ended"]), cancelled=cancelled)
        for actor, task in self.new_tasks:
            if task not in jobs.tasks_of(actor):
                jobs.start_task(actor, task)
