"""`World`: the public face of a kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from types import MappingProxyType, TracebackType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar, Unpack, cast

from fsm_actors.api.chart import Chart
from fsm_actors.api.constructors import constructor
from fsm_actors.api.context import Context, SpawnOptions
from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.resource import Resource, resource_of
from fsm_actors.api.space import WorldSpace
from fsm_actors.chart.callbacks import is_async, is_generator
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.events import make_event, name_of
from fsm_actors.chart.handles import D, EventName, Target, model_of, spec_of
from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.timers import period_of
from fsm_actors.errors import UnknownName, UsageError, suggest
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.runtime.core.options import WorldOptions, positive, world_options
from fsm_actors.runtime.core.stats import Stats
from fsm_actors.runtime.drivers.goals import Goal
from fsm_actors.runtime.kernel import Faces, Kernel
from fsm_actors.runtime.me_in_space import PlacedMe, SpatialMe
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.runtime.tasks.channels import Channel, Listener
from fsm_actors.runtime.time.hooks import TickHook, TickHooks
from fsm_actors.space.shapes import Space

if TYPE_CHECKING:
    from fsm_actors.api.checkpoint import Checkpoint
    from fsm_actors.api.collector import Collector
    from fsm_actors.engine.randomness import Random

H = TypeVar("H", bound="Callable[[World], object]")


class ActorContext(SpatialMe, Context[Any]):
    """The `me` of an actor's hooks."""

    __slots__ = ()


class PlacedContext(PlacedMe, ActorContext):
    """The same in a world that has a space."""

    __slots__ = ()


def _faces(world: World, options: WorldOptions) -> Faces:
    return Faces(world, ActorRef, ActorContext if options.space is None else PlacedContext)


class World:
    """Actors, their mail and one clock that ticks `rate` times a second.

    Live (`async with World() as world`), ticks follow the wall clock. `headless`, time is virtual and moves only
    while someone runs, steps or waits on the world.

    With `timing="exact"`, timers fire at their own moments instead of in the next tick. With `activation="random"`,
    actors take their turns one at a time in a fresh seeded order. With a `space`, they see and reach those nearby.
    `start` is the date and time of tick 0, for `at` and `me.datetime`; for a live world it is by default when it opens.
    With `carry_context`, the code that a piece of mail runs sees the `contextvars` of its sender.

    `max_rounds` bounds each of a tick's two deliveries of mail, `max_mail` all waiting mail, and `max_catch_up`
    the ticks made up after a stall (by default a quarter of a second's, and at least 5). `stall_after` is the real
    time for which a coroutine may hold up a headless world, or clean up after it was cancelled.
    """

    __slots__ = ("_kernel", "__weakref__")

    def __init__(
        self,
        rate: float = 60,
        seed: int = 0,
        *,
        headless: bool = False,
        shared: Any = None,
        max_rounds: int = 10_000,
        max_mail: int = 1_000_000,
        max_catch_up: int | None = None,
        stall_after: Duration = 5.0,
        timing: Literal["exact", "tick"] | None = None,
        activation: Literal["ordered", "random"] = "ordered",
        space: Space | None = None,
        start: datetime | str | None = None,
        carry_context: bool = False,
    ) -> None:
        options = world_options(
            rate,
            seed,
            headless,
            shared,
            max_rounds,
            max_mail,
            max_catch_up,
            stall_after,
            timing,
            activation,
            space,
            start,
        )._replace(carry_context=carry_context)
        self._kernel = self._assemble(options, _faces(self, options))

    def _assemble(self, options: WorldOptions, faces: Faces) -> Kernel:
        """A subclass in this package can hand the kernel other parts here."""
        return Kernel(options, faces)

    async def __aenter__(self) -> Self:
        await self._kernel.driver.open()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._kernel.driver.leave(error)

    async def start(self) -> Self:
        """Opens the world until `aclose`, which any task may call. Where one block can hold it, use `async with`."""
        await self._kernel.driver.start(self)
        return self

    async def aclose(self) -> None:
        """Closes a world that `start` has opened, waits for its coroutines to clean up, and raises its failure."""
        await self._kernel.driver.aclose()

    def __enter__(self) -> Self:
        if not self._kernel.status.headless:
            raise UsageError("a live world needs `async with World() as world:`; a plain `with` is for headless ones")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends all actors, running their exit hooks. Leaving its block does this too."""
        self._kernel.driver.close()

    # Actors

    def spawn(
        self,
        chart: Chart[D],
        name: str | None = None,
        data: D | Mapping[str, Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> ActorRef[D]:
        """Starts an actor, which has entered its first states when this returns.

        `data` is a mapping of overrides or an instance. The options are `mailbox` (1,024), `overflow` ("wait"),
        `on_error` ("escalate"), `supervise` ("one_for_one"), `update` (None, a turn in each tick) and `stage` (0).
        `state` is where it starts and restarts, if not in the chart's first states: a state, or a list for regions.
        """
        self._kernel.inlet.refuse_other_thread("world.spawn")
        ref = self._kernel.life.spawn(chart, name, data, options, None)
        if self._kernel.stepper.samplers and self._kernel.status.is_outside():
            for sampler in self._kernel.stepper.samplers:
                sampler.note_spawn(actor_of(ref))
        return ref  # type: ignore[return-value]

    def __getitem__(self, name: str) -> ActorRef[Any]:
        actors = self._kernel.directory
        if name not in actors:
            advice = "to read one after its end, keep its reference"
            raise UnknownName(f"no living actor is called {name!r} ({advice}){suggest(name, actors)}")
        return cast("ActorRef[Any]", actors[name].ref)

    __iter__ = None  # use `actors`; without this, Python would try world[0]

    def __contains__(self, actor: ActorRef[Any] | str) -> bool:
        found = self._kernel.directory.get(actor.name if isinstance(actor, ActorRef) else actor)
        return found is not None and (isinstance(actor, str) or found.ref is actor)

    @property
    def actors(self) -> list[ActorRef[Any]]:
        """The living actors, in spawn order."""
        return cast("list[ActorRef[Any]]", [actor.ref for actor in self._kernel.directory.in_order()])

    def select(self, chart: Chart[D] | str | None = None, state: Target | None = None) -> list[ActorRef[D]]:
        """The living actors of a chart (or of its name), in a state, or both; in spawn order."""
        actors = self._kernel.directory.in_order()
        if chart is not None:
            name = chart if isinstance(chart, str) else spec_of(chart).root.name
            everyone, actors = actors, [actor for actor in actors if actor.program.model.name == name]
            models = {actor.program.model for actor in everyone} if isinstance(chart, str) and not actors else ()
            if any(model.root.part.finder.candidates(name, model.root) for model in models):
                raise UnknownName(f"{name!r} is a state and no chart; write select(state={name!r})")
        if state is not None:
            nodes = _find_in_each(state, {actor.program for actor in actors})
            actors = [actor for actor in actors if (node := nodes.get(actor.program)) and actor.has(node)]
        return cast("list[ActorRef[D]]", [actor.ref for actor in actors])

    def counts(self) -> Counter[str]:
        """How many actors are in each leaf state, by its path."""
        kernel = self._kernel
        counts = Counter(
            leaf.path
            for actor in kernel.directory.values()
            if actor.name not in kernel.directory.census
            for leaf in actor.leaves()
        )
        for count in kernel.directory.census.values():
            counts.update(count())
        return counts

    def outcomes(self) -> Counter[str]:
        """How many actors have finished in each final state, by its path. A swarm counts its own entities."""
        return Counter(self._kernel.directory.outcomes)

    # Resources

    def resource(self, name: str, capacity: int = 1) -> Resource:
        """Makes a resource of `capacity` units, which states queue for with `acquire`."""
        self._kernel.inlet.refuse_other_thread("world.resource")
        self._kernel.resources.add(name, capacity)
        return resource_of(self._kernel, name)

    @property
    def resources(self) -> Mapping[str, Resource]:
        """The resources by name, in the order in which they were made."""
        return MappingProxyType({name: resource_of(self._kernel, name) for name in self._kernel.resources.pools})

    # Mail

    def publish(self, event: object, /, **fields: Any) -> None:
        """Sends an event to all active states that subscribe to it, and to all listeners."""
        self._kernel.inlet.refuse_other_thread("world.publish")
        self._kernel.topics.publish(*make_event(event, fields), None)

    def listen(self, *events: EventName, size: int = 1024) -> Listener:
        """The events published from now on that match these names or patterns; with none, all. For `async for`."""
        listener = Listener(self._kernel.status, positive("size", size))
        self._kernel.driver.channels[listener] = None
        self._kernel.topics.listen(listener, frozenset(map(name_of, events or ["*"])))
        return listener

    def channel(self, size: int | None = None) -> Channel[Any]:
        """A queue that coroutines can wait on in world time, with room for `size` items."""
        channel = Channel[Any](self._kernel.status, None if size is None else positive("size", size))
        self._kernel.driver.channels[channel] = None
        return channel

    # Time

    def run(
        self,
        seconds: Duration | None = None,
        *,
        ticks: int | None = None,
        until: Callable[[World], object] | None = None,
    ) -> Coroutine[Any, Any, None]:
        """Lets the world run until the first of the given ends, or `stop()`. With `ticks=0`, until all is quiet."""
        self._kernel.status.refuse_in_hook("world.run")
        return self._kernel.driver.run(self._goal(ticks, seconds, until))

    def step(
        self,
        ticks: int | None = None,
        *,
        seconds: Duration | None = None,
        until: Callable[[World], object] | None = None,
    ) -> None:
        """`run` as a plain call, for charts with nothing async. With no end given, one tick."""
        self._kernel.driver.refuse_plain_call("step")
        endless = ticks is None and seconds is None and until is None
        self._kernel.driver.step(self._goal(1 if endless else ticks, seconds, until))

    def settle(self) -> None:
        """Delivers the waiting mail, and all that it causes, with no tick."""
        self._kernel.driver.refuse_plain_call("settle")
        self._kernel.driver.settle()
        self._kernel.status.raise_failure()

    def advance(self, dt: Duration) -> int:
        """For a host's frame loop: makes the ticks that `dt` more of its time pays for, and returns how many."""
        self._kernel.driver.refuse_plain_call("advance")
        return self._kernel.driver.advance(dt)

    def stop(self) -> None:
        """Ends the present `run` or `step` (else the next one) once this tick is complete. Actors live on."""
        self._kernel.driver.stop()

    def sleep(self, seconds: Duration) -> Coroutine[Any, Any, None]:
        """Waits in world time."""
        self._kernel.status.refuse_in_hook("world.sleep")
        return self._kernel.waits.sleep(seconds)

    def fail_after(self, seconds: Duration) -> AbstractContextManager[None]:
        """A `with` block that is cancelled, and raises `TimeoutError`, after `seconds` of world time."""
        return self._kernel.waits.fail_after(seconds, self._kernel.driver.cancel_outside)

    def before_tick(self, fn: H, every: Duration | None = None) -> H:
        """Calls `fn(world)` before each tick, or each time the world's time has reached a multiple of `every`."""
        return self._add_hook(self._kernel.stepper.before, fn, every)

    def after_tick(self, fn: H, every: Duration | None = None) -> H:
        """Calls `fn(world)` after each tick, or after those that reach a multiple of `every`."""
        return self._add_hook(self._kernel.stepper.after, fn, every)

    def _add_hook(self, hooks: TickHooks, function: H, every: Duration | None) -> H:
        if not callable(function) or is_async(function) or is_generator(function):
            raise UsageError("a tick hook is a plain function of the world; for async work, spawn an actor with a task")
        hooks.add(TickHook(function, None if every is None else period_of(every)))
        return function

    def _goal(self, ticks: int | None, seconds: Duration | None, until: Callable[[World], object] | None) -> Goal:
        kernel = self._kernel
        if until is not None and not callable(until):
            raise UsageError("`until` is a function of the world; for a length of time use seconds=")
        if isinstance(ticks, float | str):
            raise UsageError(f"ticks are counted in whole numbers; for a length of time write seconds={ticks!r}")
        ticks = None if ticks is None else positive("ticks", ticks, least=0)
        return kernel.driver.goal(ticks, seconds, None if until is None else partial(until, self))

    # Reading

    @property
    def rate(self) -> float:
        return float(self._kernel.clock.rate)

    @property
    def timing(self) -> Literal["tick", "exact"]:
        """ "exact" if timers fire at their own moments, or "tick" if they are rounded up to a tick."""
        return "exact" if self._kernel.clock.exact else "tick"

    @property
    def activation(self) -> str:
        """ "ordered" if actors take their turns in spawn order, or "random"."""
        return self._kernel.activation

    @property
    def space(self) -> WorldSpace | None:
        """Who is where, and the layers of a grid. None if the world was given no space."""
        space = self._kernel.space
        return None if space is None else WorldSpace(self._kernel, space)

    @property
    def seed(self) -> int:
        return self._kernel.seed

    @property
    def tick(self) -> int:
        """How many ticks have been made or jumped over."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.tick

    @property
    def now(self) -> float:
        """World time in seconds."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.now / SECOND

    @property
    def datetime(self) -> datetime:
        """The date and time in UTC: `start` plus `now`."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.to_datetime(self._kernel.clock.now)

    @property
    def stopped(self) -> bool:
        """Whether `stop()` ended the latest run or step, or will end the next."""
        return self._kernel.driver.ends.stopping or self._kernel.driver.ends.stopped

    @property
    def shared(self) -> Any:
        """The blackboard that hooks see as `me.shared`."""
        return self._kernel.shared

    @shared.setter
    def shared(self, shared: Any) -> None:
        self._kernel.shared = shared

    @property
    def random(self) -> Random:
        """The world's own seeded stream, for set-up and tick hooks."""
        return cast("Random", self._kernel.stream)

    @property
    def stats(self) -> Stats:
        return self._kernel.status.counters.freeze(self.tick, len(self._kernel.directory))

    def observe(self, observer: Observer) -> Callable[[], None]:
        """Adds an observer, and returns a function that removes it."""
        kernel = self._kernel
        kernel.set_observers(*kernel.status.observers.members, observer)
        return lambda: kernel.set_observers(
            *(other for other in kernel.status.observers.members if other is not observer)
        )

    # Tables

    def to_frame(self, chart: Chart[Any] | str | None = None) -> Any:
        """A pandas frame with a row for each living actor and each entity of a swarm: `name`, `state` and the fields.

        With a chart or its name, it has only those of that chart.
        """
        from fsm_actors.tables import entities, frames

        if chart is None:
            return frames.frame_of(self.actors)
        name = chart if isinstance(chart, str) else spec_of(chart).root.name
        self.select(chart)  # for its complaint about the name of a state
        refs = [ref for ref in self.actors if entities.model_in(ref).name == name]
        return frames.frame_of(refs, [] if isinstance(chart, str) else [model_of(chart)])

    def collect(self, every: Duration | None = None, fields: Iterable[str] = ()) -> Collector:
        """From now on, takes a row `every` so long, with the count in each state and `fields` such as "mean(hp)".

        By default the period is a round one that gives at most about a thousand rows. It changes nothing in the run.
        """
        from fsm_actors.api.collector import Collector

        return Collector(monitor_of(self), every, fields)

    def _repr_html_(self) -> str:
        from fsm_actors.tables import display

        return display.of_world(monitor_of(self))

    # Saving and changing

    def digest(self) -> str:
        """A hash of all that the future of the run depends on. The same seed and inputs give the same one."""
        from fsm_actors.persist.world import saving

        return saving.digest(self._kernel)

    def snapshot(self) -> dict[str, Any]:
        """The whole world as plain JSON values, for `World.restore`."""
        from fsm_actors.persist.world import saving

        return saving.save(self._kernel)

    @constructor
    @classmethod
    def restore(
        cls,
        saved: Mapping[str, Any],
        charts: Iterable[Chart[Any]],
        *,
        headless: bool = False,
        shared: Any = None,
        rename_states: Mapping[str, str] | None = None,
        rename_fields: Mapping[str, str] | None = None,
        fallback: bool = False,
        carry_context: bool = False,
    ) -> Self:
        """A world that goes on from a snapshot. No enter hook runs; add tick hooks and observers again.

        The renames go from old to new. With `fallback`, a state that is gone gives way to its parent's default.
        """
        from fsm_actors.persist.migrate import Changes
        from fsm_actors.persist.world import loading

        world = object.__new__(cls)  # a subclass's `__init__` has arguments of its own, and may spawn actors
        options = loading.options_in(saved, headless, shared)._replace(carry_context=carry_context)
        world._kernel = world._assemble(options, _faces(world, options))
        loading.restore(
            world._kernel, saved, charts, Changes(rename_states, rename_fields, fallback), shared is not None
        )
        return world

    def reload(
        self,
        chart: Chart[Any],
        *,
        rename_states: Mapping[str, str] | None = None,
        rename_fields: Mapping[str, str] | None = None,
    ) -> None:
        """Swaps `chart` in under all actors of the chart of its name. States, stacks, timers and data carry over.

        The renames go from old to new. A state or a field that is gone, and was not renamed, gives a warning.
        """
        from fsm_actors.persist.migrate import Changes
        from fsm_actors.persist.world import reloading

        reloading.reload(self._kernel, chart, Changes(rename_states, rename_fields, fallback=True))

    def checkpoint(self) -> Checkpoint:
        """Marks this moment in memory, for `rewind`. Call it outside the world or in a tick hook."""
        from fsm_actors.api.checkpoint import Checkpoint

        return Checkpoint(self._kernel)

    def rewind(self, mark: Checkpoint) -> None:
        """Puts the world back as it was at `mark`, in place. No hook runs, and all marks stay valid."""
        from fsm_actors.persist.rewinding.worlds import rewind

        rewind(self._kernel, mark)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a World cannot be pickled or copied; use World.restore(world.snapshot(), charts)")

    def __repr__(self) -> str:
        return f"<World at tick {self._kernel.clock.tick} with {len(self._kernel.directory)} actors>"


def kernel_of(world: World) -> Kernel:
    """The kernel of a world, for the layers above."""
    return world._kernel


def monitor_of(source: World | ActorRef[Any]) -> Monitor:
    """What tools may see and do of a world, or of the world that an actor lives in."""
    return Monitor(source._me.kernel if isinstance(source, ActorRef) else source._kernel)


def _find_in_each(state: Target, programs: set[Program]) -> dict[Program, Node]:
    """A state in those charts that have it. That none has is a mistake."""
    nodes, errors = {}, []
    for program in sorted(programs, key=lambda program: program.model.name):
        try:
            nodes[program] = program.find(state)
        except UnknownName as error:
            errors.append(error)
    if errors and not nodes:
        raise errors[0]
    return nodes
