"""`World`: the public face of a kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractContextManager
from fractions import Fraction
from math import ceil, inf
from types import SimpleNamespace, TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, Unpack, cast

from fsm_actors.api.chart import Chart
from fsm_actors.api.constructors import constructor
from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.callbacks import is_async, is_generator
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.events import make_event, name_of
from fsm_actors.chart.handles import D, EventName, Target, spec_of
from fsm_actors.chart.model import Node
from fsm_actors.engine.clock import NEVER, SECOND, flicks
from fsm_actors.engine.compile.program import Program
from fsm_actors.engine.observers import Observer
from fsm_actors.engine.run.timers import period_of
from fsm_actors.errors import UnknownName, UsageError, suggest
from fsm_actors.runtime import hosting
from fsm_actors.runtime.channels import Channel, Listener
from fsm_actors.runtime.driver import Goal
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.options import SpawnOptions, positive
from fsm_actors.runtime.schedule import TickHook
from fsm_actors.runtime.stats import Stats

if TYPE_CHECKING:
    from random import Random

H = TypeVar("H", bound="Callable[[World], object]")


class World:
    """Actors, their mail and one clock that ticks `rate` times a second.

    Live (`async with World() as world`), ticks follow the wall clock. `headless`, time is virtual and moves only
    while someone runs, steps or waits on the world.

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
    ) -> None:
        if isinstance(rate, bool) or not hasattr(rate, "__float__") or not 1e-9 <= float(rate) <= 1e6:
            raise UsageError(f"rate is the ticks in a second: a number above 0 and up to a million, not {rate!r}")
        if not hasattr(seed, "__index__"):
            raise UsageError(f"seed must be a whole number, not {seed!r}")
        self._kernel = Kernel(
            self,
            Fraction(rate if isinstance(rate, Fraction) else float(rate)).limit_denominator(10**9),
            int(seed),
            SimpleNamespace() if shared is None else shared,
            headless,
            positive("max_rounds", max_rounds),
            positive("max_mail", max_mail),
            max(5, ceil(rate / 4)) if max_catch_up is None else positive("max_catch_up", max_catch_up),
            to_seconds(stall_after) or inf,
        )

    async def __aenter__(self) -> Self:
        await self._kernel.driver.open()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._kernel.driver.close(error)

    async def start(self) -> Self:
        """Opens the world until `aclose`, which any task may call. Where one block can hold it, use `async with`."""
        await hosting.start(self._kernel)
        return self

    async def aclose(self) -> None:
        """Closes a world that `start` has opened, waits for its coroutines to clean up, and raises its failure."""
        await hosting.aclose(self._kernel)

    def __enter__(self) -> Self:
        if not self._kernel.headless:
            raise UsageError("a live world needs `async with World() as world:`; a plain `with` is for headless ones")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends all actors, running their exit hooks. Leaving its block does this too."""
        if not self._kernel.closed:
            self._kernel.driver.refuse_plain_call("close")
            self._kernel.shut_down()
            self._kernel.raise_failure()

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
        `on_error` ("escalate"), `supervise` ("one_for_one") and `update` (None, a turn in each tick).
        """
        self._kernel.gate.refuse_other_thread("world.spawn")
        return self._kernel.life.spawn(chart, name, data, options, None)

    def __getitem__(self, name: str) -> ActorRef[Any]:
        actors = self._kernel.actors
        if name not in actors:
            advice = "to read one after its end, keep its reference"
            raise UnknownName(f"no living actor is called {name!r} ({advice}){suggest(name, actors)}")
        return actors[name].ref

    __iter__ = None  # use `actors`; without this, Python would try world[0]

    def __contains__(self, actor: ActorRef[Any] | str) -> bool:
        found = self._kernel.actors.get(actor.name if isinstance(actor, ActorRef) else actor)
        return found is not None and (isinstance(actor, str) or found.ref is actor)

    @property
    def actors(self) -> list[ActorRef[Any]]:
        """The living actors, in spawn order."""
        return [actor.ref for actor in self._kernel.actors.values()]

    def select(self, chart: Chart[D] | str | None = None, state: Target | None = None) -> list[ActorRef[D]]:
        """The living actors of a chart (or of its name), in a state, or both; in spawn order."""
        actors = list(self._kernel.actors.values())
        if chart is not None:
            name = chart if isinstance(chart, str) else spec_of(chart).root.name
            everyone, actors = actors, [actor for actor in actors if actor.program.model.name == name]
            models = {actor.program.model for actor in everyone} if isinstance(chart, str) and not actors else ()
            if any(model.root.part.finder.candidates(name, model.root) for model in models):
                raise UnknownName(f"{name!r} is a state and no chart; write select(state={name!r})")
        if state is not None:
            nodes = _find_in_each(state, {actor.program for actor in actors})
            actors = [actor for actor in actors if (node := nodes.get(actor.program)) and actor.has(node)]
        return [actor.ref for actor in actors]

    def counts(self) -> Counter[str]:
        """How many actors are in each leaf state, by its path."""
        kernel = self._kernel
        counts = Counter(
            leaf.path for actor in kernel.actors.values() if actor.name not in kernel.census for leaf in actor.leaves()
        )
        for count in kernel.census.values():
            counts.update(count())
        return counts

    # Mail

    def publish(self, event: object, /, **fields: Any) -> None:
        """Sends an event to all active states that subscribe to it, and to all listeners."""
        self._kernel.gate.refuse_other_thread("world.publish")
        self._kernel.topics.publish(*make_event(event, fields), None)

    def listen(self, *events: EventName, size: int = 1024) -> Listener:
        """The events published from now on that match these names or patterns; with none, all. For `async for`."""
        listener = Listener(self._kernel, positive("size", size))
        self._kernel.topics.listen(listener, frozenset(map(name_of, events or ["*"])))
        return listener

    def channel(self, size: int | None = None) -> Channel[Any]:
        """A queue that coroutines can wait on in world time, with room for `size` items."""
        return Channel(self._kernel, None if size is None else positive("size", size))

    # Time

    def run(
        self,
        seconds: Duration | None = None,
        *,
        ticks: int | None = None,
        until: Callable[[World], object] | None = None,
    ) -> Coroutine[Any, Any, None]:
        """Lets the world run until the first of the given ends, or `stop()`. With `ticks=0`, until all is quiet."""
        self._kernel.refuse_in_hook("world.run")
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
        self._kernel.interrupts.protect(self._kernel.driver.step, self._goal(1 if endless else ticks, seconds, until))

    def settle(self) -> None:
        """Delivers the waiting mail, and all that it causes, with no tick."""
        self._kernel.driver.refuse_plain_call("settle")
        self._kernel.interrupts.protect(self._kernel.driver.settle)
        self._kernel.raise_failure()

    def advance(self, dt: Duration) -> int:
        """For a host's frame loop: makes the ticks that `dt` more of its time pays for, and returns how many."""
        self._kernel.driver.refuse_plain_call("advance")
        return self._kernel.interrupts.protect(self._kernel.driver.advance, dt)

    def stop(self) -> None:
        """Ends the present `run` or `step` (else the next one) once this tick is complete. Actors live on."""
        self._kernel.driver.stopping = self._kernel.schedule.disturbed = True
        self._kernel.driver.nudge()

    def sleep(self, seconds: Duration) -> Coroutine[Any, Any, None]:
        """Waits in world time."""
        self._kernel.refuse_in_hook("world.sleep")
        return self._kernel.agenda.sleep(seconds)

    def fail_after(self, seconds: Duration) -> AbstractContextManager[None]:
        """A `with` block that is cancelled, and raises `TimeoutError`, after `seconds` of world time."""
        return self._kernel.agenda.fail_after(seconds)

    def before_tick(self, fn: H, every: Duration | None = None) -> H:
        """Calls `fn(world)` before each tick, or each time the world's time has reached a multiple of `every`."""
        return self._add_hook(self._kernel.schedule.before, fn, every)

    def after_tick(self, fn: H, every: Duration | None = None) -> H:
        """Calls `fn(world)` after each tick, or after those that reach a multiple of `every`."""
        return self._add_hook(self._kernel.schedule.after, fn, every)

    def _add_hook(self, hooks: list[TickHook], function: H, every: Duration | None) -> H:
        if not callable(function) or is_async(function) or is_generator(function):
            raise UsageError("a tick hook is a plain function of the world; for async work, spawn an actor with a task")
        self._kernel.schedule.add_hook(hooks, TickHook(function, None if every is None else period_of(every)))
        return function

    def _goal(self, ticks: int | None, seconds: Duration | None, until: Callable[[World], object] | None) -> Goal:
        kernel = self._kernel
        if until is not None and not callable(until):
            raise UsageError("`until` is a function of the world; for a length of time use seconds=")
        if isinstance(ticks, float | str):
            raise UsageError(f"ticks are counted in whole numbers; for a length of time write seconds={ticks!r}")
        end = NEVER if ticks is None else kernel.clock.tick + positive("ticks", ticks, least=0)
        if seconds is not None:
            end = min(end, kernel.clock.tick + max(0, kernel.schedule.tick_at(flicks(seconds))))
        return Goal(kernel, end, until)

    # Reading

    @property
    def rate(self) -> float:
        return float(self._kernel.rate)

    @property
    def seed(self) -> int:
        return self._kernel.seed

    @property
    def tick(self) -> int:
        """How many ticks have been made or jumped over."""
        self._kernel.driver.time_was_read = True
        return self._kernel.clock.tick

    @property
    def now(self) -> float:
        """World time in seconds."""
        return self._kernel.schedule.time_of(self.tick) / SECOND

    @property
    def stopped(self) -> bool:
        """Whether `stop()` ended the latest run or step, or will end the next."""
        return self._kernel.driver.stopping or self._kernel.driver.stopped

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
        return self._kernel.tally.freeze(self.tick, len(self._kernel.actors))

    def observe(self, observer: Observer) -> Callable[[], None]:
        """Adds an observer, and returns a function that removes it."""
        kernel = self._kernel
        kernel.set_observers(*kernel.observers.members, observer)
        kernel.schedule.disturbed = True
        return lambda: kernel.set_observers(*(other for other in kernel.observers.members if other is not observer))

    # Saving and changing

    def digest(self) -> str:
        """A hash of all that the future of the run depends on. The same seed and inputs give the same one."""
        from fsm_actors.persist.world import saving as snapshot

        return snapshot.digest(self._kernel)

    def snapshot(self) -> dict[str, Any]:
        """The whole world as plain JSON values, for `World.restore`."""
        from fsm_actors.persist.world import saving as snapshot

        return snapshot.save(self._kernel)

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
    ) -> Self:
        """A world that goes on from a snapshot. No enter hook runs; add tick hooks and observers again.

        The renames go from old to new. With `fallback`, a state that is gone gives way to its parent's default.
        """
        from fsm_actors.persist.world import saving as snapshot

        kernel = snapshot.restore(saved, charts, headless, shared, rename_states, rename_fields, fallback)._kernel
        world = object.__new__(cls)  # a subclass's `__init__` has arguments of its own, and may spawn actors
        world._kernel, kernel.world = kernel, world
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

    def __reduce__(self) -> NoReturn:
        raise TypeError("a World cannot be pickled or copied; use World.restore(world.snapshot(), charts)")

    def __repr__(self) -> str:
        return f"<World at tick {self._kernel.clock.tick} with {len(self._kernel.actors)} actors>"


def kernel_of(world: World) -> Kernel:
    """The kernel of a world, for the layers above."""
    return world._kernel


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
