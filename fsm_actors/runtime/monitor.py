"""What tools, such as scenarios, commands and the inspector, need of a world beyond its public methods.

`api.world.monitor_of` gives a `Monitor`, which looks at a world and leaves its run as it would have been. The
monitor's `steering` is for the tool that is in charge of the run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Reversible, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.loop import asyncio_loop
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.stats import Stats
from fsm_actors.runtime.drivers.goals import InterruptibleGoal
from fsm_actors.runtime.drivers.live import Live
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.time.agenda import Appointment
from fsm_actors.runtime.time.hooks import TickHook
from fsm_actors.runtime.time.samplers import Samplers
from fsm_actors.space.layers import Layer
from fsm_actors.space.shapes import Place, Space

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class Monitor:
    """Reads a world. Times are in flicks, and the records of actors are to be read and never changed.

    Reading `world.tick` tells a run that its `until` depends on the time, so that no tick may be jumped over.
    Nothing here has that effect.
    """

    __slots__ = ("_kernel", "world", "headless", "exact", "tick_length", "steering")

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.world: Any = kernel.world
        self.headless = kernel.status.headless
        self.exact = kernel.clock.exact
        self.tick_length = kernel.clock.tick_length  # in seconds
        self.steering = Steering(kernel)

    def occupancy(self) -> tuple[Space | None, Sequence[int]]:
        """The world's space and, on a grid with a capacity, how many places are taken in each cell."""
        if (space := self._kernel.space) is None:
            return None, ()
        space.catch_up()
        return space.shape, space.taken

    # The clock

    @property
    def tick(self) -> int:
        return self._kernel.clock.tick

    @property
    def now(self) -> int:
        return self._kernel.clock.now

    @property
    def in_tick(self) -> bool:
        """Whether a tick or a moment is under way."""
        return self._kernel.stepper.in_tick

    def read_at(self, time: int, read: Callable[[], T]) -> T:
        """For a sampler: calls `read` with the clock at a time that the world is about to pass."""
        clock, now = self._kernel.clock, self.now
        clock.now = max(now, time)
        try:
            return read()
        finally:
            clock.now = now

    def time_of(self, tick: int) -> int:
        return self._kernel.clock.time_of(tick)

    def tick_at(self, time: int) -> int:
        """The first tick by whose end `time` has come."""
        tick = self._kernel.clock.tick_at(time)
        return tick if tick > 0 else 0

    def next_busy_tick(self) -> int:
        """The next tick that has anything to do, or NEVER."""
        return self._kernel.stepper.next_tick()

    # The state of the run

    @property
    def opened(self) -> bool:
        """Whether it is inside its `async with` block, or has been started."""
        return self._kernel.status.loop.is_open

    @property
    def closed(self) -> bool:
        return self._kernel.status.closed

    @property
    def failing(self) -> bool:
        """Whether an error is on its way out of the world."""
        return self._kernel.status.failure is not None

    @property
    def stopping(self) -> bool:
        """Whether `world.stop()` has yet to end a run."""
        return self._kernel.driver.ends.stopping

    @property
    def awaited(self) -> bool:
        """Whether a task outside is waiting on the world."""
        return bool(self._kernel.driver.waiters)

    @property
    def has_async_work(self) -> bool:
        return bool(self._kernel.jobs.known or self._kernel.calls.out)

    @property
    def tasks_are_idle(self) -> bool:
        """Whether every task and async handler has ended, or waits for something that only the world can bring."""
        return all(job.done or (job.waits and not job.detached) for job in self._kernel.jobs.known.values())

    # Counts

    def stats(self) -> Stats:
        return self._kernel.status.counters.freeze(self.tick, len(self.actors))

    @property
    def delivered(self) -> int:
        """`stats().mail`, which another thread may read."""
        return self._kernel.status.counters.mail

    @property
    def tick_times(self) -> Reversible[float]:
        """The real seconds that the latest ticks took, oldest first."""
        return self._kernel.status.counters.tick_times

    @property
    def spawned(self) -> int:
        """How many actors there have ever been."""
        return self._kernel.directory.spawned

    @property
    def swarms(self) -> Mapping[str, Callable[[], Counter[str]]]:
        """By the name of each actor that stands for a swarm, a function that counts its entities in each state."""
        return self._kernel.directory.census

    @property
    def samplers(self) -> Samplers:
        return self._kernel.stepper.samplers

    # Actors

    @property
    def actors(self) -> Mapping[str, Actor]:
        """The living actors by name, in spawn order."""
        return self._kernel.directory

    def mailbox(self, actor: Actor) -> tuple[int, Iterable[Envelope]]:
        """How many messages wait for an actor, and those messages, oldest first."""
        return self._kernel.post.size(actor), self._kernel.post.waiting(actor)

    def delayed_sends(self, actor: Actor) -> Collection[Appointment]:
        return self._kernel.agenda.sends_of(actor)

    def own_time(self, actor: Actor) -> int:
        """The time that an actor's timers go by, which stands still in a pause."""
        return self._kernel.scheduler.own_time(actor)

    def trace(self, actor: Actor) -> None:
        """Makes one actor report its steps to the observers, even if none of them asks for those of all actors."""
        self._kernel.trace(actor, True)

    def untrace(self, actor: Actor) -> None:
        self._kernel.trace(actor, self._kernel.status.observers.traced)

    # The space

    @property
    def space(self) -> Space | None:
        return None if self._kernel.space is None else self._kernel.space.shape

    @property
    def layers(self) -> Mapping[str, Layer]:
        return {} if self._kernel.space is None else self._kernel.space.layers

    def places(self, actors: Iterable[Actor]) -> list[Place]:
        """Where the space has each of these actors. It is None for one that is not in it."""
        members = {} if self._kernel.space is None else self._kernel.space.members
        return [None if member is None else member.held for member in map(members.get, actors)]

    def in_sight(self, actor: Actor, path: str) -> Collection[Any]:
        """The references of those that an active state with `sense` saw when it last looked."""
        return () if self._kernel.space is None else self._kernel.space.sight.latest(actor, path)


class Steering:
    """Runs a world to an end, sets the pace of a live one, and sends it the events of a script."""

    __slots__ = ("_kernel", "_loop")

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._loop: AbstractEventLoop | None = None  # while `run_to` runs a live world

    # Running

    def step_to(self, end: int, interrupted: Callable[[], bool]) -> None:
        """As `run_to`, by plain calls."""
        self._kernel.driver.step(self._goal(end, interrupted))

    async def run_to(self, end: int, interrupted: Callable[[], bool]) -> None:
        """Runs until the time `end`, `world.stop()` or `interrupted`."""
        self._loop = None if self._kernel.status.headless else asyncio_loop()
        try:
            await self._kernel.driver.run(self._goal(end, interrupted))
        finally:
            self._loop = None

    def _goal(self, end: int, interrupted: Callable[[], bool]) -> InterruptibleGoal:
        return InterruptibleGoal(self._kernel.status, self._kernel.driver.ends, end, interrupted)

    def notice_interrupt(self) -> None:
        """Makes the run ask `interrupted` once this tick is complete. Any thread or signal handler may call it."""
        self._kernel.status.rescheduled = True
        if (loop := self._loop) is not None:
            loop.call_soon_threadsafe(self._kernel.driver.check_goals)  # the next tick may be far off

    async def deliver_last_mail(self) -> None:
        """Handles the mail that a run has left. `world.stopped` goes on telling how that run ended."""
        kernel, ends = self._kernel, self._kernel.driver.ends
        if not kernel.stepper.is_quiet():
            stopped = ends.stopped
            if kernel.status.headless:
                await kernel.world.run(ticks=0)
            else:
                kernel.world.settle()
            ends.stopped |= stopped

    def fail(self, error: BaseException) -> None:
        """Ends the run with `error`, unless it is failing already."""
        if self._kernel.status.failure is None:
            self._kernel.status.fail(error)

    # The pace of a live world

    @property
    def _live(self) -> Live:
        assert isinstance(self._kernel.driver, Live)
        return self._kernel.driver

    @property
    def speed(self) -> float:
        return self._live.speed

    def set_speed(self, speed: float) -> None:
        """Makes world time run at `speed` times real time. At 0 only mail moves, and `add_tick` steps."""
        self._live.set_speed(speed)

    def add_tick(self) -> None:
        self._live.add_tick()

    # Tick hooks

    def after_tick(self, hook: TickHook) -> None:
        """Adds a hook that sets its own `due`, so that the ticks in between are still jumped over."""
        self._kernel.stepper.after.add(hook)

    def take_hooks(self, other: Steering, but: TickHook) -> None:
        """Adds the tick hooks of another world, all but one."""
        new, old = self._kernel.stepper, other._kernel.stepper
        for hooks, taken in ((new.before, old.before), (new.after, old.after)):
            for hook in taken:
                if hook is not but:
                    hooks.add(hook)

    # The events of a script

    def call_at(self, time: int, function: Callable[[], object]) -> Appointment:
        """Calls `function` at a time of the world, which fails if that raises. No snapshot holds the call."""

        def call() -> None:
            try:
                function()
            except Exception as error:
                self._kernel.status.fail(error)

        return self._kernel.agenda.call_at(time, call)

    def after_rewind(self, function: Callable[[], object]) -> Callable[[], None]:
        """Has `function` called after each rewind, and returns a function that ends that."""
        functions = self._kernel.stepper.on_rewind
        functions.append(function)
        return lambda: functions.remove(function)

    @property
    def mail_ceiling(self) -> int:
        return self._kernel.post.ceiling

    def run_script(self, send: Callable[[], object], ceiling: int, room: int) -> None:
        """Calls `send`, whose mail counts as the world's own, so that no recording holds it.

        That mail is no runaway, so it gets up to `room` of its own above the world's usual `ceiling`.
        """
        with self._kernel.status.running:
            self._kernel.post.with_extra_room(ceiling, room, send)

    def address(self, name: str) -> Actor:
        """The actor of that name. If there is none, what is sent to the result is a dead letter."""
        return self._kernel.directory.address(name)

    def send(self, actor: Actor, envelope: Envelope) -> None:
        """Posts a message without waiting for room in the mailbox."""
        self._kernel.inlet.enter(actor, envelope)

    def publish(self, name: str, event: Any) -> None:
        self._kernel.topics.publish(name, event, None)
