"""`World`: a group of actors with one clock. It is a facade over a `Kernel`."""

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
from fsm_actors.chart.handles import D, EventName, StateHandle, Target, model_of, spec_of
from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.timers import period_of
from fsm_actors.errors import UnknownName, UsageError, suggest, warn
from fsm_actors.persist.swarm_hooks import swarms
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
    """A group of actors that exchange messages and share one clock.

    A world is live by default: open it with `async with World() as world`, and it follows the wall clock. With
    `headless=True` its time is virtual, and moves only while you run it, step it or wait on it.

    - `rate` is the number of ticks in a second.
    - `seed` seeds `world.random` and each actor's `me.random`.
    - `shared` is any object, which all actors see as `me.shared`. The default is an empty namespace.
    - `timing="exact"` fires each timer at the time when it is due, instead of in the next tick.
    - `activation="random"` shuffles the order in which actors take their turns.
    - `space` is a `Plane`, a `Grid` or a `Network`, in which actors can find those near them.
    - `start` is the date and time of tick 0. In a live world, the default is the time when it opens.
    - `carry_context=True` lets the code that handles a message see the `contextvars` of its sender.
    - `max_rounds` limits the rounds in each delivery of messages, and `max_mail` the number of waiting messages.
    - `max_catch_up` limits the ticks that are made up after a stall. The default is 0.25 s of ticks, and at least 5.
    - `stall_after` limits how long a coroutine may hold up a headless world, or clean up after it was cancelled.

    Note that by default an error in one actor ends the whole world. See the option `on_error` of `spawn`.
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
        """Opens the world. Leaving the block ends all its actors."""
        await self._kernel.driver.open()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._kernel.driver.leave(error)

    async def start(self) -> Self:
        """Opens the world without an `async with` block, and returns it. Any task may close it with `aclose`."""
        await self._kernel.driver.start(self)
        return self

    async def aclose(self) -> None:
        """Closes a world that `start` has opened, and waits for its coroutines to clean up.

        If the world has failed and nothing has raised that error yet, this call raises it.
        """
        await self._kernel.driver.aclose()

    def __enter__(self) -> Self:
        """Lets a `with` block close a headless world at its end. Raises `UsageError` for a live world."""
        if not self._kernel.status.headless:
            raise UsageError("a live world needs `async with World() as world:`; a plain `with` is for headless ones")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends all actors, youngest first, and runs their exit hooks. Leaving the world's block does this too."""
        self._kernel.driver.close()

    # Actors

    def spawn(
        self,
        chart: Chart[D],
        name: str | None = None,
        data: D | Mapping[str, Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> ActorRef[D]:
        """Starts an actor of `chart`, and returns its reference once it has entered its first states.

        `name` must differ from those of all living actors. The default is like "soldier-3". `data` is a mapping of
        values that replace the chart's defaults, or an instance of the chart's data class. The options are:

        - `on_error` says what follows an error that no rule takes: "escalate" (the default), "stop", "resume",
          "restart" or a `Restart`. An escalated error goes to the actor's parent, or else ends the world.
        - `supervise` says which of its children restart when one fails: "one_for_one" (the default), "one_for_all" or
          "rest_for_one".
        - `mailbox` is how many messages may wait. The default is 1,024.
        - `overflow` says what a full mailbox does: "wait" (the default), "drop_oldest" or "drop_newest".
        - `update` is an update strategy, such as `Every(5)`. By default the actor polls and updates in each tick.
        - `stage` orders the turns in a tick: actors of a lower stage go first. The default is 0.
        - `state` is the state in which it starts and restarts, or a list of states in different regions.
        """
        self._kernel.inlet.refuse_other_thread("world.spawn")
        ref = self._kernel.life.spawn(chart, name, data, options, None)
        if self._kernel.stepper.samplers and self._kernel.status.is_outside():
            for sampler in self._kernel.stepper.samplers:
                sampler.note_spawn(actor_of(ref))
        return ref  # type: ignore[return-value]

    def __getitem__(self, name: str) -> ActorRef[Any]:
        """Returns the living actor that has this name. Raises `UnknownName` if there is none."""
        actors = self._kernel.directory
        if name not in actors:
            advice = "to read one after its end, keep its reference"
            raise UnknownName(f"no living actor is called {name!r} ({advice}){suggest(name, actors)}")
        return cast("ActorRef[Any]", actors[name].ref)

    __iter__ = None  # use `actors`; without this, Python would try world[0]

    def __contains__(self, actor: ActorRef[Any] | str) -> bool:
        """Returns whether a name or a reference belongs to a living actor of this world."""
        found = self._kernel.directory.get(actor.name if isinstance(actor, ActorRef) else actor)
        return found is not None and (isinstance(actor, str) or found.ref is actor)

    @property
    def actors(self) -> list[ActorRef[Any]]:
        """A list of the living actors, in the order in which they were spawned."""
        return cast("list[ActorRef[Any]]", [actor.ref for actor in self._kernel.directory.in_order()])

    def select(self, chart: Chart[D] | str | None = None, state: Target | None = None) -> list[ActorRef[D]]:
        """Returns the living actors that run `chart` and are in `state`, in spawn order.

        `chart` is a `Chart` or its name, and either filter can be left out. Raises `UnknownName` if there are actors to
        choose from and none of their charts has that state. Members of swarms are no actors, so it leaves them out, and
        warns if the filters fit a swarm's chart.
        """
        left_out = (chart is not None or state is not None) and self._swarm_left_out(chart, state)
        try:
            found = self._select(chart, state)
        except UnknownName:
            if left_out:
                raise UnknownName(left_out) from None
            raise
        if left_out:
            warn(left_out)
        return found

    def _swarm_left_out(self, chart: Chart[D] | str | None, state: Target | None) -> str | None:
        name = chart if chart is None or isinstance(chart, str) else spec_of(chart).root.name
        path = state.path if isinstance(state, StateHandle) else state
        for host, swarm in self._kernel.directory.swarms().items():
            root = model_of(swarm.chart).root
            if name in (None, root.name) and (path is None or root.part.finder.candidates(str(path), root)):
                return f"select leaves out the members of the swarm {host!r}; world.counts() includes them"
        return None

    def _select(self, chart: Chart[D] | str | None, state: Target | None = None) -> list[ActorRef[D]]:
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
        """Returns how many actors and members of swarms are in each leaf state, by the state's path."""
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
        """Returns how many actors and members of swarms have finished in each final state."""
        counts = Counter(self._kernel.directory.outcomes)
        for swarm in self._kernel.directory.swarms().values():
            counts.update(swarms.outcomes(swarm, True))
        return counts

    # Resources

    def resource(self, name: str, capacity: int = 1) -> Resource:
        """Creates and returns a resource of `capacity` units, for which states queue with `acquire`."""
        self._kernel.inlet.refuse_other_thread("world.resource")
        self._kernel.resources.add(name, capacity)
        return resource_of(self._kernel, name)

    @property
    def resources(self) -> Mapping[str, Resource]:
        """A read-only mapping of the resources by name, in the order in which they were created."""
        return MappingProxyType({name: resource_of(self._kernel, name) for name in self._kernel.resources.pools})

    # Mail

    def publish(self, event: object, /, **fields: Any) -> None:
        """Sends an event to every actor with an active state that subscribes to it, and to the listeners."""
        self._kernel.inlet.refuse_other_thread("world.publish")
        self._kernel.topics.publish(*make_event(event, fields), None)

    def listen(self, *events: EventName, size: int = 1024) -> Listener:
        """Returns a `Listener`, which receives published events from now on. Read it with `async for`.

        `events` are names or patterns such as "alarm.*". With none, it receives every published event. `size` is how
        many events it keeps for a slow reader.
        """
        listener = Listener(self._kernel.status, positive("size", size))
        self._kernel.driver.channels[listener] = None
        self._kernel.topics.listen(listener, frozenset(map(name_of, events or ["*"])))
        return listener

    def channel(self, size: int | None = None) -> Channel[Any]:
        """Returns a new `Channel`, a queue on which a coroutine can wait without holding up virtual time.

        It has room for `size` items, or by default for any number.
        """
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
        """Lets the world run until the first of the given limits is reached, or until `stop()`. Await it.

        `seconds` is a length of world time, and `ticks` a number of ticks. `until(world)` is a condition that ends the
        run when it is true. With `ticks=0`, the world only delivers messages until it has nothing left to do.
        """
        self._kernel.status.refuse_in_hook("world.run")
        return self._kernel.driver.run(self._goal(ticks, seconds, until))

    def step(
        self,
        ticks: int | None = None,
        *,
        seconds: Duration | None = None,
        until: Callable[[World], object] | None = None,
    ) -> None:
        """Runs a headless world without an event loop, by default for one tick.

        It ends after `ticks`, after `seconds` of world time, or when `until(world)` is true, whichever comes first. It
        cannot run async handlers or tasks; use `await world.run(...)` for those.
        """
        self._kernel.driver.refuse_plain_call("step")
        endless = ticks is None and seconds is None and until is None
        self._kernel.driver.step(self._goal(1 if endless else ticks, seconds, until))

    def settle(self) -> None:
        """Delivers the waiting messages, and those that they cause, without making a tick."""
        self._kernel.driver.refuse_plain_call("settle")
        self._kernel.driver.settle()
        self._kernel.status.raise_failure()

    def advance(self, dt: Duration) -> int:
        """Lets `dt` seconds pass for one frame of a game loop, and returns how many ticks that made.

        Time that is too short for a tick is saved for the next call. Note that one call makes at most `max_catch_up`
        ticks, and drops the rest of the time. To skip ahead, use `step(seconds=...)`.
        """
        self._kernel.driver.refuse_plain_call("advance")
        return self._kernel.driver.advance(dt)

    def stop(self) -> None:
        """Ends the present `run` or `step` once this tick is complete, or the next one if none is under way.

        The actors stay alive, and the world can be run again. Use `close` to end them.
        """
        self._kernel.driver.stop()

    def sleep(self, seconds: Duration) -> Coroutine[Any, Any, None]:
        """Waits for `seconds` of world time. Await it. In a headless world, this moves the clock."""
        self._kernel.status.refuse_in_hook("world.sleep")
        return self._kernel.waits.sleep(seconds)

    def fail_after(self, seconds: Duration) -> AbstractContextManager[None]:
        """Returns a `with` block that is cancelled, and raises `TimeoutError`, after `seconds` of world time."""
        return self._kernel.waits.fail_after(seconds, self._kernel.driver.cancel_outside)

    def before_tick(self, fn: H, every: Duration | None = None) -> H:
        """Registers `fn(world)` to be called before the actors' turns in each tick, and returns `fn`.

        With `every`, it is called only when the world's time has reached a multiple of that period.
        """
        return self._add_hook(self._kernel.stepper.before, fn, every)

    def after_tick(self, fn: H, every: Duration | None = None) -> H:
        """Registers `fn(world)` to be called at the end of each tick, and returns `fn`.

        With `every`, it is called only when the world's time has reached a multiple of that period.
        """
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
        """The number of ticks in a second of world time."""
        return float(self._kernel.clock.rate)

    @property
    def timing(self) -> Literal["tick", "exact"]:
        """Either "exact", if timers fire when they are due, or "tick", if they are rounded up to a tick."""
        return "exact" if self._kernel.clock.exact else "tick"

    @property
    def activation(self) -> str:
        """Either "ordered", if actors take their turns in spawn order, or "random"."""
        return self._kernel.activation

    @property
    def space(self) -> WorldSpace | None:
        """The world's space, with `nearby`, `layers` and `shape`. It is None if the world has no space."""
        space = self._kernel.space
        return None if space is None else WorldSpace(self._kernel, space)

    @property
    def seed(self) -> int:
        """The seed of `world.random` and of each actor's `me.random`."""
        return self._kernel.seed

    @property
    def tick(self) -> int:
        """The number of ticks so far, including idle ones that the world has jumped over."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.tick

    @property
    def now(self) -> float:
        """The world's time, in seconds since tick 0."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.now / SECOND

    @property
    def datetime(self) -> datetime:
        """The world's date and time in UTC, which is its `start` plus `now`."""
        self._kernel.driver.ends.time_was_read = True
        return self._kernel.clock.to_datetime(self._kernel.clock.now)

    @property
    def stopped(self) -> bool:
        """Whether `stop()` ended the latest `run` or `step`, or will end the next one."""
        return self._kernel.driver.ends.stopping or self._kernel.driver.ends.stopped

    @property
    def shared(self) -> Any:
        """The object that all actors see as `me.shared`. It can be assigned."""
        return self._kernel.shared

    @shared.setter
    def shared(self, shared: Any) -> None:
        self._kernel.shared = shared

    @property
    def random(self) -> Random:
        """The world's own seeded random generator, for set-up code and tick hooks. Actors use `me.random`."""
        return cast("Random", self._kernel.stream)

    @property
    def stats(self) -> Stats:
        """The world's totals so far, such as its ticks and messages, as a `Stats` tuple."""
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
        """Returns a pandas frame with a row for each living actor and each member of a swarm.

        The columns are `name`, `state` and the data fields. Pass a chart or its name to get only that chart's rows.
        """
        from fsm_actors.tables import entities, frames

        if chart is None:
            return frames.frame_of(self.actors)
        name = chart if isinstance(chart, str) else spec_of(chart).root.name
        self._select(chart)  # for its complaint about the name of a state
        refs = [ref for ref in self.actors if entities.model_in(ref).name == name]
        return frames.frame_of(refs, [] if isinstance(chart, str) else [model_of(chart)])

    def collect(self, every: Duration | None = None, fields: Iterable[str] = ()) -> Collector:
        """Starts to sample the world over time, and returns the `Collector` that holds the samples.

        Each sample has the count in each state, and any `fields`, such as "mean(hp)". `every` is the time between
        samples. By default it is a round period that makes at most about a thousand. Sampling does not affect the run.
        """
        from fsm_actors.api.collector import Collector

        return Collector(monitor_of(self), every, fields)

    def _repr_html_(self) -> str:
        from fsm_actors.tables import display

        return display.of_world(monitor_of(self))

    # Saving and changing

    def digest(self) -> str:
        """Returns a hash of the world's state. Runs with the same seed and the same inputs have the same digest."""
        from fsm_actors.persist.world import saving

        return saving.digest(self._kernel)

    def snapshot(self) -> dict[str, Any]:
        """Returns the world's state as plain JSON values, which `World.restore` accepts.

        Raises `SnapshotError` if an actor holds a value that cannot be saved.
        """
        from fsm_actors.persist.world import saving

        if self._kernel.status.closed:
            warn("this world is closed, so its snapshot has no actors; take the snapshot before the world closes")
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
        """Returns a new world that continues from the snapshot `saved`, whose actors run the given `charts`.

        No enter hook runs. A snapshot holds no tick hooks or observers, so add those again. `headless`, `shared` and
        `carry_context` are as for a new world.

        If the charts have changed, `rename_states` and `rename_fields` map old names to new ones. With `fallback`, an
        actor whose state no longer exists goes to the start of that state's parent. Raises `SnapshotError` if the
        snapshot is damaged or does not match the charts.
        """
        from fsm_actors.persist.changes import Changes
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
        """Replaces the chart of every actor whose chart has the same name as `chart`.

        The actors keep their states, stacks, timers and data. `rename_states` and `rename_fields` map old names to new
        ones. A state or a field that no longer exists, and was not renamed, causes a warning.
        """
        from fsm_actors.persist.changes import Changes
        from fsm_actors.persist.world import reloading

        reloading.reload(self._kernel, chart, Changes(rename_states, rename_fields, fallback=True))

    def checkpoint(self) -> Checkpoint:
        """Returns a mark of the world's present state, which is kept in memory for `rewind`.

        Call it from outside the world or from a tick hook, and not from an actor's code.
        """
        from fsm_actors.api.checkpoint import Checkpoint

        return Checkpoint(self._kernel)

    def rewind(self, mark: Checkpoint) -> None:
        """Puts this world back as it was at the checkpoint `mark`. No hook runs, and all checkpoints stay valid."""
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
