"""A world from a snapshot.

All actors get their records first, so that references can be read; then each gets its machine, ties and mail.
Only when the world is whole do tasks start, in their old order, and changed charts enter their new states.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from importlib import import_module
from typing import Any

from fsm_actors.api.chart import Chart
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.language import owners
from fsm_actors.chart.model import Model
from fsm_actors.engine.clock import NEVER
from fsm_actors.engine.randomness import MASK
from fsm_actors.engine.run import settle, timers
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.persist.decoding import check_format, checking
from fsm_actors.persist.load import RELOAD, Image
from fsm_actors.persist.machine import outline
from fsm_actors.persist.migrate import Changes, Fitter
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.decoding import WorldDecoder, checked_strategy, read_settings
from fsm_actors.runtime.actor import CLOSED, NO_TIES, Actor, Blocked
from fsm_actors.runtime.agenda import Appointment
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.jobs import Job
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.options import DEFAULTS
from fsm_actors.runtime.pacing import Pace
from fsm_actors.runtime.post import BY_ORDER
from fsm_actors.stored import expect, integer, texts

NO_CHANGES = Changes()


def restore_world(
    saved: Mapping[str, Any], charts: Iterable[Chart[Any]], headless: bool, shared: Any, changes: Changes
) -> World:
    check_format(saved, snapshot.FORMAT, snapshot.VERSION)
    with checking():
        bounds = {name: saved["limits"][name] for name in ("max_rounds", "max_mail")}
        world = World(rate_of(saved), int(saved["seed"]), headless=headless, shared=shared, **bounds)  # type: ignore[arg-type]
    if shared is None and "shared_left_out" in saved:
        cause = str(saved["shared_left_out"]).partition(";")[0]
        raise SnapshotError(f"the snapshot lacks world.shared ({cause:.200}); pass one as `shared`")
    given: list[Chart[Any]] = [charts] if isinstance(charts, Chart) else list(charts)
    _refuse_twins(given)
    changes.check(list(map(model_of, given)))
    restore_into(kernel_of(world), saved, given, changes, keep_shared=shared is not None)
    return world


def _refuse_twins(charts: list[Chart[Any]]) -> None:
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
    charts: Iterable[Chart[Any]],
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
    check_format(saved, snapshot.FORMAT, snapshot.VERSION)
    if kernel.closed or kernel.inside or any(job.scope for job in kernel.jobs.known.values()):
        raise UsageError("only a world that has not run yet can take over a saved one; make a new World")
    charts = [charts] if isinstance(charts, Chart) else list(charts)
    decoder = decoder or WorldDecoder(kernel, charts, changes, own_classes(kernel))
    with checking():
        if rate_of(saved) != kernel.rate:
            raise SnapshotError(f"the saved world has the rate {float(rate_of(saved)):g}; give this one the same")
        restorer = _Restorer(kernel, saved, decoder)
        restorer.read(keep_shared)
    decoder.warn_of_losses()
    kernel.inside = True
    try:
        for actor, image in restorer.changed:
            if actor.alive:
                arrive(actor, image)
    finally:
        kernel.inside = False
    kernel.driver.nudge()
    kernel.raise_failure()
    return [*kernel.actors.values(), *decoder.stopped]


def own_classes(kernel: Kernel) -> list[type]:
    """The classes of a world's blackboard and update strategies."""
    strategies = [actor.ties.pace.strategy for actor in kernel.actors.values() if actor.ties.pace]
    return [cls for cls in dict.fromkeys(map(type, [kernel.shared, *strategies])) if cls.__module__ != "builtins"]


def silence(kernel: Kernel) -> None:
    """Drops all mail, and the coroutines that have yet to start."""
    post, jobs = kernel.post, kernel.jobs
    for container in (post.boxes, post.current, post.turn, jobs.known, jobs.ready, jobs.batch, kernel.gate.foreign):
        container.clear()
    post.crowding = post.held = jobs.doomed = 0
    kernel.topics.forget_mailboxes()


def arrive(actor: Actor, image: Image) -> None:
    """Runs what a changed chart asks for. A paused actor's own time is first brought up to the world's."""
    ties, clock = actor.ties, actor.clock
    if Blocked.PAUSED in ties.blocked:
        timers.postpone(actor, clock.now - actor.kernel.schedule.time_of(ties.blocked_at))
        ties.handling_since += clock.tick - ties.blocked_at
        if ties.pace is not None:
            ties.pace.last += clock.tick - ties.blocked_at
        ties.blocked_at = clock.tick
    image.arrive(actor)
    if not ties.blocked or actor.work is not None:
        settle.settle(actor, RELOAD)
    actor.conclude()


def mail_of(actor: Actor) -> Iterator[tuple[Any, int, Letter]]:
    """Each letter that waits for an actor, with its box and its place there, so that it can be replaced."""
    post = actor.kernel.post
    for box in (actor.ties.held, post.current.get(actor), post.boxes.get(actor)):
        for place, letter in enumerate(list(box or ())):
            yield box, place, letter


def rename_requests(actor: Actor, fitter: Fitter, sources: Mapping[int, str]) -> None:
    """Rewrites what tasks have asked for by mail. `sources` has the old path of each one's state, by its number."""
    for box, place, (name, detail, *rest) in mail_of(actor):
        if name is Control.ACT and detail[0] in sources and (job := actor.kernel.jobs.known.get(detail[0])):
            box[place] = name, (detail[0], *fitter.request(detail[1:], sources[detail[0]], job.action.part)), *rest


def put_on_schedule(actor: Actor) -> None:
    """As `Schedule.rearm`, but it earns the actor no turn that it would not have had."""
    if actor.ties.blocked:
        actor.alarm = -1
        pace = actor.ties.pace
        if actor.ties.blocked == Blocked.PAUSED and pace is not None and pace.due == actor.clock.tick + 1:
            pace.overdue = actor.clock  # the next tick may be one that a recording has jumped over
    else:
        actor.kernel.schedule.alarms.set_for_timers(actor)
        if actor.inputs is not None and actor.inputs.sent:
            actor.remember_input()
    actor.refresh()


class _Restorer:
    def __init__(self, kernel: Kernel, saved: Mapping[str, Any], decoder: WorldDecoder) -> None:
        self.kernel, self.saved, self.decoder = kernel, saved, decoder
        self.changed: list[tuple[Actor, Image]] = []
        self.tasks: list[tuple[int, Actor, Any, Image]] = []

    def read(self, keep_shared: bool) -> None:
        kernel, saved, decoder = self.kernel, self.saved, self.decoder
        spare = self._empty()
        self._read_world()
        entries = expect(saved["actors"], list)
        last = -1
        for entry in entries:
            name, order = expect(entry["name"], str), integer(entry["order"], last + 1)
            if name in kernel.actors or order >= kernel.life.spawned:
                raise ValueError(f"the actor {name!r:.80} is out of place")
            actor = spare.pop((name, order)) if (name, order) in spare else Actor(kernel, name, order, DEFAULTS)
            kernel.actors[name] = actor
            actor.alive, actor.ties, last = True, NO_TIES, order
            actor.settings = read_settings(entry["settings"]) if "settings" in entry else DEFAULTS
        decoder.begin(saved, spare)
        fitters = [decoder.need_fitter(entry["chart"]) for entry in entries]
        for actor, entry in zip(kernel.actors.values(), entries, strict=True):
            if entry.get("hosts_swarm"):  # first of all that refer to it, so that the set-up's swarm is filled in place
                decoder.fields({"swarm": entry["data"]["swarm"]}, into=getattr(actor, "root", None))
        if "shared" in saved and not keep_shared:
            kernel.shared = decoder.value(saved["shared"], kernel.shared)
        decoder.read_remains(saved)
        for actor, entry, fitter in zip(kernel.actors.values(), entries, fitters, strict=True):
            self._read_actor(actor, entry, fitter)
        for actor, entry in zip(decoder.stopped, saved["stopped"], strict=True):
            self._read_mail(actor, entry, None)
            # An error that is on its way up still passes through it.
            actor.settings = read_settings(entry["settings"]) if "settings" in entry else DEFAULTS
            if "parent" in entry and (parent := decoder.address(entry["parent"])).order < actor.order:
                actor.ties.parent = parent
        for place, names in saved.get("owners", ()):
            holders = [kernel.world if name is None else kernel.actors[name].ref for name in names]
            if (thing := decoder.made(integer(place, 0))) is not None:
                owners.restore_claim(thing, holders)
        kernel.post.turn += sorted(kernel.post.current, key=BY_ORDER, reverse=True)
        self._start_tasks()
        for actor, entry, fitter in zip(kernel.actors.values(), entries, fitters, strict=True):
            if "tasks" in entry and (fitter.states or fitter.fields):
                rename_requests(actor, fitter, {integer(task["number"]): task["state"] for task in entry["tasks"]})

    def _empty(self) -> dict[tuple[str, int], Actor]:
        """Ends all actors without a trace, and returns their records."""
        kernel, schedule = self.kernel, self.kernel.schedule
        silence(kernel)
        spare = {(actor.name, actor.order): actor for actor in kernel.actors.values()}
        for actor in spare.values():
            for appointment in list(actor.ties.appointments or ()):
                appointment.cancel()
            if actor.ties.pace is not None:
                actor.ties.pace.leave()
            actor.reset(actor.program, kernel.clock, actor.root)
            actor.alive, actor.plain, actor.ties = False, CLOSED, NO_TIES
            actor.tie().reason = "stopped"
        for entry in kernel.agenda.heap:
            if entry[3].owner is not None:
                entry[3].cancel()
        for container in (kernel.actors, kernel.census, kernel.watched, kernel.topics.subscribers, schedule.tickers):
            container.clear()
        schedule.alarms.clear()
        schedule.pacing.pages.clear()
        schedule.pacing.ticks.clear()
        schedule.runs, kernel.failure = None, None
        return spare

    def _read_world(self) -> None:
        kernel, saved = self.kernel, self.saved
        schedule, counters, tick = kernel.schedule, saved["counters"], integer(saved["tick"], 0)
        kernel.seed, kernel.stream.state = int(saved["seed"]), int(saved["random"], 16) & MASK
        kernel.life.spawned, kernel.post.beats = integer(counters["actors"], 0), integer(counters["beats"], 0)
        kernel.calls.made, kernel.life.numbers = integer(counters["calls"], 0), _numbers(saved["numbers"])
        kernel.post.ceiling = max(kernel.post.ceiling, integer(saved["limits"]["max_mail"], 1))
        for name in snapshot.COUNTS:
            setattr(kernel.tally, name, integer(saved["stats"][name]))
        schedule.open, kernel.driver.stopping = bool(saved["mid_tick"]), False
        for hooks, reached in ((schedule.after, tick - schedule.open), (schedule.before, tick)):
            kernel.clock.tick, kept = reached, list(hooks)
            hooks.clear()
            for hook in kept:
                schedule.add_hook(hooks, hook)
        kernel.clock.now = schedule.time_of(tick)

    def _read_actor(self, actor: Actor, saved: Any, fitter: Fitter) -> None:
        kernel, decoder = self.kernel, self.decoder
        decoder.home, fitter.actor, now = fitter.model, actor, kernel.clock.now
        if "paused_at" in saved:
            actor.tie().blocked, actor.ties.blocked_at = Blocked.PAUSED, integer(saved["paused_at"], 0)
            now = kernel.schedule.time_of(actor.ties.blocked_at)
        if saved.get("restarting"):
            actor.tie().blocked |= Blocked.RESTARTING
        if bool(saved["states"]) == bool(saved.get("restarting")):
            raise ValueError(f"the states of the actor {actor.name!r:.80} are wrong")
        try:
            image = Image(saved, fitter, decoder, decoder.letter, now, getattr(actor, "root", None))
        except SnapshotError as error:
            raise SnapshotError(f"cannot restore the actor {actor.name!r:.80}: {error}") from error.__cause__
        actor.reset(fitter.program, kernel.clock, image.data)
        image.install(actor)
        self._read_ties(actor, saved, fitter)
        self._read_mail(actor, saved, fitter)
        actor.ticking = bool(saved.get("ticking")) or image.ticks(actor)
        put_on_schedule(actor)
        if image.changed:
            self.changed.append((actor, image))
        if saved.get("hosts_swarm"):
            import_module("fsm_actors.swarm.hosting").enrol(actor)
        self.tasks += [(integer(task["number"], 1), actor, task, image) for task in saved.get("tasks", ())]
        known = set(image.tasks.values())  # each of them runs or has finished
        by_name = () if any("tasks" in visit for visit in saved["states"]) else saved.get("finished_tasks", ())
        finished = {(fitter.find(path), label) for path, label in by_name}  # all that the first release saved
        for task in (task for node in image.states if node in image.entered for task in node.tasks):
            if task not in known and (task.node, task.run.label) not in finished:
                self.tasks.append((NEVER, actor, task, image))

    def _read_ties(self, actor: Actor, saved: Any, fitter: Fitter) -> None:
        kernel, decoder = self.kernel, self.decoder
        if "parent" in saved:
            parent = actor.tie().parent = decoder.address(saved["parent"])
            if not parent.alive or parent.order >= actor.order:
                raise ValueError(f"the parent of {actor.name!r:.80} is wrong")
            children = parent.tie().children = parent.ties.children or {}
            children[actor] = None
        for name in texts(saved.get("watching", [])):
            kernel.life.watch(actor, decoder.address(name))
        if "numbers" in saved:
            actor.tie().numbers = _numbers(saved["numbers"])
        if "restarts" in saved:
            actor.tie().restarts = tuple(map(integer, saved["restarts"]))
        if "origin" in saved:
            actor.tie().origin = decoder.given(saved["origin"], fitter)
        if pace := saved.get("pace"):
            actor.tie().pace = Pace(checked_strategy(decoder.value(pace["strategy"])), integer(pace["last"]))
            if pace["due"] is not None:
                kernel.schedule.pacing.book(actor, max(1, integer(pace["due"]) - kernel.clock.tick))

    def _read_mail(self, actor: Actor, saved: Any, fitter: Fitter | None) -> None:
        post, decoder = self.kernel.post, self.decoder
        held, current, box = (
            [decoder.letter(letter, fitter) for letter in saved.get(key, ())] for key in ("held", "this_round", "mail")
        )
        if held and actor.alive:
            actor.tie().held = deque(held)
            post.held += len(held)
        if current:
            post.current[actor] = current
        if box:
            post.boxes.setdefault(actor, []).extend(box)
            post.crowding += len(box) - 1
        for place, send in enumerate(saved.get("sends", ())):
            appointment = decoder.appointments.setdefault((actor, place), Appointment(0))
            appointment.due, appointment.pending, appointment.owner = integer(send["due"]), True, actor
            appointment.target, appointment.letter = decoder.address(send["to"]), decoder.letter(send)
            self.kernel.agenda.add(appointment)

    def _start_tasks(self) -> None:
        """Each keeps its number, which its letters go by. One that has ended only waits for its outcome to arrive."""
        jobs, latest = self.kernel.jobs, integer(self.saved["counters"]["jobs"], 0)
        for number, actor, saved, image in sorted(self.tasks, key=lambda task: task[0]):
            tasks = actor.tie().tasks = actor.ties.tasks or {}
            if number == NEVER:
                jobs.started = latest = max(latest, jobs.started)
                if saved not in tasks:  # the chart has gained it
                    actor.start_task(saved)
                continue
            node = image.fitter.find(saved["state"])
            named = [task for task in (node.tasks if node else ()) if task.run.label == saved["run"]]
            task = next((task for task in named if saved["cancelled"] or task not in tasks), None)
            if "place" in saved and not saved["cancelled"] and node in image.entered:
                task = image.tasks.get((saved["state"], saved["place"]))
            if task is None or number in jobs.known:
                continue
            if saved["cancelled"] or not actor.has(task.node):
                job = jobs.known[number] = Job(number, actor, task.run, task, None)
                job.done = job.cancelled = True
                if not saved["ended"]:
                    self.kernel.post.put(actor, Control.TASK_ENDED.letter((number, None, None)))
            elif saved["ended"]:
                tasks[task] = jobs.known[number] = Job(number, actor, task.run, task, None)
                tasks[task].done = True
            else:
                jobs.started = number - 1
                actor.start_task(task)
            latest = max(latest, number)
        jobs.started = max(latest, jobs.started)


def _numbers(saved: Any) -> dict[str, int]:
    return {stem: integer(number, 0) for stem, number in expect(saved, dict).items()}
