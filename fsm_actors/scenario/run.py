"""One run of a scenario: its world, the way to its end, and its result.

A world starts in this order: the resources, the listed actors, `setup`, the changes meant for actors that `setup`
spawned, and the events at time 0. A run ends at `until`, at `world.stop()`, or, headless with no `until`, when nothing
is left to do. The events of its last moment are still handled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, TypeVar, overload

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.clock import NEVER, SLACK, flicks
from fsm_actors.errors import ChartError, Stalled, UsageError
from fsm_actors.runtime.core.async_runner import run_async
from fsm_actors.scenario import results
from fsm_actors.scenario.event_feed import EventFeed
from fsm_actors.scenario.model import Scenario
from fsm_actors.scenario.overrides import Changer, Latecomers
from fsm_actors.scenario.params import filled
from fsm_actors.scenario.spawning import spawn_listed
from fsm_actors.tables.entities import counts_of

T = TypeVar("T")


class Run:
    """One run of a scenario. Call `play`, or drive its `world` yourself.

    The world starts at tick 0, with the scenario's actors spawned and its events scheduled. It is headless unless
    `live` is true. `observers` are added before the first spawn. `make_world` is for this package's own use.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        live: bool = False,
        observers: tuple[Observer, ...] = (),
        make_world: Callable[..., World] = World,
    ) -> None:
        if not isinstance(scenario, Scenario):
            raise UsageError(f"Run takes a Scenario, not {scenario!r:.80}; for a file, write Run(load_scenario(path))")
        self.scenario = scenario
        options = {
            "timing": scenario.timing,
            "activation": scenario.activation,
            "start": scenario.start,
            **scenario.limits,
        }
        self.world = make_world(scenario.rate, scenario.seed, headless=not live, space=scenario.space, **options)
        self._monitor = monitor_of(self.world)
        self.listed: dict[str, ActorRef[Any]] = {}
        self._started = self.interrupted = False
        for observer in observers:
            self.world.observe(observer)
        self._populate()
        self.feed = EventFeed(scenario, self.world)
        if scenario.events and self.feed.is_past(first := scenario.events[0]):
            raise ChartError(
                "`setup` has run the world past this event; leave the running to the scenario", first.where
            )
        self.feed.start()

    def _populate(self) -> None:
        scenario, changer = self.scenario, Changer(self.scenario)
        for name, capacity in scenario.resources.items():
            self.world.resource(name, capacity)
        self.listed.update(spawn_listed(scenario, self.world, changer))
        if setup := scenario.bindings.get("setup"):
            checked_result(setup(self.world, **filled(dict(scenario.params), {})), "setup(world)")
        for actor in self.world.actors if scenario.changes else ():
            if actor.name not in self.listed and (changed := changer.fields_for(actor.name, actor.chart)):
                actor.set(**filled(changed, {}))
        changer.finish()

    def adopt(self, world: World) -> None:
        """Continues in `world`, which was restored from a snapshot of this scenario; it may be this run's own.

        It takes over the tick hooks that `setup` added, and gets the events after its tick.
        """
        if world is self.world:
            self.feed.aim()
            return
        old, self._monitor = self._monitor, monitor_of(world)
        self._monitor.steering.take_hooks(old.steering, but=self.feed.hook)
        self.world, self.listed = world, {name: world[name] for name in self.listed if name in world}
        self.feed = EventFeed(self.scenario, world)

    # To the end

    @property
    def last_tick(self) -> int | None:
        """The tick that reaches `until`."""
        until = self.scenario.until
        return None if until is None else self._monitor.tick_at(flicks(until))

    @property
    def _reached_end(self) -> bool:
        """Whether the world's time has come to `until`."""
        return self.scenario.until is not None and self._monitor.now >= flicks(self.scenario.until) - SLACK

    @property
    def needs_loop(self) -> bool:
        """Whether it is live, or may have async handlers or tasks."""
        monitor, sources = self._monitor, self.scenario.sources
        if not monitor.headless or any(b"async def" in sources[key] for key in sources if key.endswith(".py")):
            return True
        models = {*map(model_of, self.scenario.charts), *(actor.program.model for actor in monitor.actors.values())}
        return any(action.is_async for model in models for action in model.actions())

    @overload
    def play(self) -> dict[str, Any]: ...
    @overload
    def play(self, then: Callable[[], T], around: Any = None) -> T: ...
    def play(self, then: Callable[[], Any] | None = None, around: Any = None) -> Any:
        """Runs the scenario to its end, closes the world, and returns the result that `run --json` prints.

        If you pass `then`, it returns `then()` instead, which is called while the actors are still alive.

        `around` is a context manager, such as a recording, inside which the run takes place. It is entered with `async
        with` if the run needs an event loop. It is left before the result is taken, so that a recording does not
        include what `measure` does.
        """
        if self.scenario.changes and self.scenario.python:
            self.world.observe(Latecomers(self.scenario, self._monitor.spawned))
        outcome = self._play(then or self.result, around or nullcontext())
        self.feed.warn_of_misses()
        return outcome

    def _play(self, then: Callable[[], Any], around: Any) -> Any:
        if self.needs_loop:
            return self._play_in_loop(then, around)
        try:
            with ExitStack() as stack:
                stack.enter_context(around)

                def conclude() -> Any:
                    stack.close()
                    return then()

                outcome = conclude() if self._step() else self._play_in_loop(conclude, nullcontext())
        except BaseException:
            with suppress(Exception):  # the first error is the one to report
                self.world.close()
            raise
        self.world.close()
        return outcome

    def _play_in_loop(self, then: Callable[[], T], around: Any) -> T:
        async def main() -> T:
            async with self.world:
                async with around:
                    await self.finish()
                return then()

        return run_async(main, self.interrupt)

    def interrupt(self) -> None:
        """Ends the run once this tick is complete, and leaves no mark on the world. Safe in a signal handler."""
        self.interrupted = True
        self._monitor.steering.notice_interrupt()

    def _goal(self) -> tuple[int, Callable[[], bool]]:
        self._started = True
        until = self.scenario.until
        return NEVER if until is None else flicks(until), lambda: self.interrupted

    def _step(self) -> bool:
        """Runs to the end by plain calls. False if async work has turned up, for which it needs an event loop."""
        try:
            try:
                self._monitor.steering.step_to(*self._goal())
            except Stalled as error:
                self._accept(error)
            if self.feed.sent_now:
                self.world.settle()
        except UsageError as error:
            if getattr(error, "__notes__", None) or not self._monitor.has_async_work:
                raise
            return False
        return True

    async def finish(self) -> None:
        """Runs to the end, inside `async with run.world`."""
        steering = self._monitor.steering
        try:
            await steering.run_to(*self._goal())
        except Stalled as error:
            self._accept(error)
        if not self._monitor.headless:
            steering.set_speed(0)
        if self.feed.sent_now:
            await steering.deliver_last_mail()

    def _accept(self, error: Stalled) -> None:
        """A run with no `until` ends well when nothing is left to do. Any other stall is raised again."""
        idle = self._monitor.tasks_are_idle and self._monitor.next_busy_tick() == NEVER
        if self.last_tick is not None or not idle or getattr(error, "__notes__", None):
            raise error

    # The result

    def measures(self) -> dict[str, Any]:
        """What the Python file's `measure` gives, as plain JSON values."""
        return results.measures(self.scenario, self.world)

    def counts(self) -> Counter[str]:
        """How many are in each leaf state. Listed actors and swarms' entities that finish stay counted."""
        return counts_of(self._monitor, self.listed.values())

    def result(self) -> dict[str, Any]:
        """What `run --json` prints."""
        return results.of_world(self.world, self.listed, self.measures)
