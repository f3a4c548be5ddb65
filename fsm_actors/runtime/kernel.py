"""Puts a world together from its parts. Each part is handed those that it needs, and none knows the kernel.

There is no state outside a kernel, so worlds share nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fsm_actors.chart.dates import start_of
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.observers import Observers
from fsm_actors.engine.randomness import MASK, Stream, key_for_name
from fsm_actors.errors import SnapshotError
from fsm_actors.json_checks import integer, whole
from fsm_actors.runtime.actors.dispatch import Dispatcher
from fsm_actors.runtime.actors.family import Family
from fsm_actors.runtime.actors.lifecycle import Lifecycle
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.options import WorldOptions
from fsm_actors.runtime.core.saving import Part, Saved
from fsm_actors.runtime.core.shuffling import Shuffler
from fsm_actors.runtime.core.stats import SAVED_COUNTS
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.drivers.headless import Headless
from fsm_actors.runtime.drivers.live import Live
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.resources.registry import Resources
from fsm_actors.runtime.space.clones import Clones
from fsm_actors.runtime.space.saving import SavedSpace
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.runtime.stepper import Stepper
from fsm_actors.runtime.tasks.calls import Calls
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.saving import SavedJobs
from fsm_actors.runtime.tasks.task_context import TaskContext
from fsm_actors.runtime.tasks.waits import Waits
from fsm_actors.runtime.time.agenda import Agenda
from fsm_actors.runtime.time.scheduler import Scheduler
from fsm_actors.runtime.time.timeline import Timeline
from fsm_actors.runtime.time.turns import Turns


class Faces(NamedTuple):
    """The public classes of `api/`, which the runtime hands to users although it cannot import them."""

    world: Any
    ref: type[Address[Any]]
    actor: Callable[..., Actor]  # takes the kernel, a name, an order and settings


class Seams(NamedTuple):
    """The parts that can be replaced. Each is called with the arguments of the class that it stands for."""

    directory: Callable[..., Directory] = Directory
    """Who has which name."""
    inlet: Callable[..., Inlet] = Inlet
    """Where mail that is sent through a reference goes."""
    topics: Callable[..., Topics] = Topics
    """Where published events go."""
    agenda: Callable[..., Agenda] = Agenda
    """Where delayed mail goes."""
    family: Callable[..., Family] = Family
    """Who is told when an actor ends."""
    scheduler: Callable[..., Scheduler] = Scheduler
    """Whose turn is next."""
    lifecycle: Callable[..., Lifecycle] = Lifecycle
    """Which actors may start."""


USUAL = Seams()


class Kernel(Part):
    def __init__(self, options: WorldOptions, faces: Faces, seams: Seams = USUAL) -> None:
        self.world, self.ref_type, self.seed, self.shared = faces.world, faces.ref, options.seed, options.shared
        self.stream = Stream(key_for_name(options.seed, ""))  # no actor can have that name
        self.clock = clock = WorldClock(options.rate, options.timing, options.start, live=not options.headless)
        self._given_start = options.start
        shuffler = Shuffler(options.seed) if options.activation == "random" else None
        self.status = status = Status(clock, options.headless, options.stall_after, shuffler)
        self.directory = directory = seams.directory(clock, partial(faces.actor, self))

        self.post = post = Post(status, options.max_mail)
        self._asked_to_carry = options.carry_context
        self._choose_carrying()
        self.inlet = inlet = seams.inlet(status, post)
        self.topics = topics = seams.topics(status, post)

        self.space = status.space = space = None if options.space is None else Tracker(status, post, options.space)
        self.saved_space = SavedSpace(space)

        self.agenda = agenda = seams.agenda(status, clock, post)
        self.scheduler = scheduler = seams.scheduler(status, clock)

        self.jobs = jobs = Jobs(status, post, inlet, agenda, partial(TaskContext, directory, post, inlet))
        self.saved_jobs = SavedJobs(jobs, post)
        self.calls = calls = Calls(status, jobs)
        self.waits = waits = Waits(status, post, inlet, agenda, jobs)

        self.resources = resources = Resources(status, post)

        self.family = family = seams.family(status, post)
        self.life = life = seams.lifecycle(status, directory, family, post, inlet, agenda, scheduler, jobs, waits)
        self.dispatcher = Dispatcher(status, post, topics, scheduler, jobs, waits.states, life, resources)
        self.clones = Clones(status, directory, life, scheduler.pacing, space)

        timeline = Timeline(status, Turns(status, post, agenda, scheduler, waits.states), directory, faces.world)

        self.stepper = stepper = Stepper(status, post, inlet, jobs, calls, timeline, options.max_rounds)
        if space is not None:
            space.is_busy = stepper.is_busy
        kind = Headless if options.headless else Live
        self.driver = kind(status, stepper, post, inlet, jobs, calls, waits, life, options.max_catch_up)

        # The parts that have state, in the order in which they load. The scheduler asks why an actor is blocked.
        self.parts: tuple[Part, ...] = (
            *(self, directory, self.clones, family, life.supervisor, post, inlet, topics, agenda, scheduler),
            *(stepper.turns, resources, self.saved_jobs, calls, waits, stepper, self.driver, self.saved_space),
            *([] if space is None else [space.sight]),
        )

    def set_observers(self, *members: Any) -> None:
        status = self.status
        status.observers, status.rescheduled = Observers(*members), True
        self._choose_carrying()
        if status.traced != status.observers.traced:
            status.traced = not status.traced
            for actor in self.directory.values():
                self.trace(actor, status.traced)

    def _choose_carrying(self) -> None:
        """Decides whether mail carries contexts. If so, no address has `direct_ref_type`, the fast path of `send`."""
        self.post.carrying = self._asked_to_carry or self.status.observers.tracer is not None
        self.direct_ref_type = None if self.post.carrying else self.ref_type

    def trace(self, actor: Actor, traced: bool) -> None:
        """Makes an actor report its steps to the observers, or stop doing so."""
        if actor.alive and actor.program.traced != traced:
            actor.program = compiled(actor.program.model, traced)
            self.scheduler.roster.invalidate()
            actor.refresh()

    def drop_pending_work(self) -> None:
        """Forgets all mail and coroutines. The actors stay as they are."""
        for part in (self.post, self.inlet, self.saved_jobs):
            part.clear()

    def abandon(self) -> None:
        """Closes the world without ending its actors, so that no exit hook runs and no observer hears of it."""
        self.set_observers()
        self.status.closed = True
        self.jobs.close()
        self.drop_pending_work()

    def load_random(self, state: str) -> None:
        self.stream.state = int(state, 16) & MASK

    def clear_all(self) -> None:
        """Forgets all actors, mail and coroutines that have yet to start, without running any of their code."""
        for part in self.parts:
            part.clear()

    def save(self, saved: Saved) -> None:
        saved["rate"] = [self.clock.rate.numerator, self.clock.rate.denominator]
        saved["seed"], saved["tick"] = whole(self.seed), whole(self.clock.tick)
        saved["random"] = f"{self.stream.state:016x}"
        saved["stats"] = {name: getattr(self.status.counters, name) for name in SAVED_COUNTS}

        if self.clock.timing is not None:
            saved["timing"] = self.clock.timing
        if self.clock.exact:
            saved["now"] = whole(self.clock.now)
        if self.clock.start is not None:
            saved["start"] = self.clock.start.isoformat()
        if self.status.shuffler is not None:
            saved["activation"] = self.activation

    @property
    def activation(self) -> str:
        return "ordered" if self.status.shuffler is None else "random"

    def hashed(self) -> Saved:
        return {"(clock)": whole(self.clock.now)} if self.clock.exact else {}

    def load(self, saved: Saved) -> None:
        clock, timing, activation = self.clock, saved.get("timing") or "tick", saved.get("activation", "ordered")
        if timing != (clock.timing or "tick"):
            raise SnapshotError(f"the saved world has timing={timing!r:.40}; give this one the same")
        if activation != self.activation:
            raise SnapshotError(f"the saved world has activation={activation!r:.40}; give this one the same")
        self.seed = int(saved["seed"])
        self.load_random(saved["random"])
        clock.start = start_of(saved.get("start")) or self._given_start
        clock.tick = integer(saved["tick"], 0)
        clock.now = integer(saved["now"], clock.time_of(clock.tick)) if clock.exact else clock.time_of(clock.tick)
        if self.status.shuffler is not None:
            self.status.shuffler.seed = self.seed
        for name in SAVED_COUNTS:
            setattr(self.status.counters, name, integer(saved["stats"][name]))

    def clear(self) -> None:
        self.status.take_failure()
