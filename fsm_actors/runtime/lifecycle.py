"""An actor's life: its start, what follows each call into its machine, pauses, and its end.

An actor ends in this order: its children, youngest first; its states, which cancels its tasks; its
async handler, open asks and waiting mail; then its watchers and joiners hear of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsm_actors import limits
from fsm_actors.api.chart import Chart
from fsm_actors.chart.events import Event
from fsm_actors.engine.clock import NEVER
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.run import settle, timers
from fsm_actors.errors import UsageError
from fsm_actors.runtime import asks, delivery
from fsm_actors.runtime.actor import FREE, Actor, Blocked
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.options import DEFAULTS, SpawnOptions, settings_from
from fsm_actors.runtime.waits import stopped

if TYPE_CHECKING:
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.runtime.kernel import Kernel


class Lifecycle:
    __slots__ = ("kernel", "spawned", "numbers")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.spawned = 0
        self.numbers: dict[str, int] = {}  # for naming actors that have no parent

    def spawn(
        self, chart: Chart[Any], name: str | None, data: Any, options: SpawnOptions, parent: Actor | None
    ) -> ActorRef[Any]:
        kernel = self.kernel
        program = program_of(chart, traced=kernel.traced)
        settings = settings_from(options) if options else DEFAULTS
        schema = program.model.schema
        own_data = schema.new() if data is None else schema.make(data)
        if kernel.closed or len(kernel.actors) >= limits.ACTORS or name is not None or parent is not None:
            self._check(name, parent)
        inside = kernel.inside
        if kernel.journal is not None and kernel.outside():
            kernel.journal.note("spawn", chart, name, data, options, parent)
        if name is None:
            name = self._next_name(program.model.name, parent)
        kernel.actors[name] = actor = Actor(kernel, name, self.spawned, settings)
        self.spawned += 1
        actor.reset(program, kernel.clock, own_data)
        actor.plain = program.plain
        if parent is not None:
            actor.tie().parent = parent
            family = parent.tie()
            family.children = family.children or {}
            family.children[actor] = None
        if options or parent is not None:
            kernel.supervisor.prepare(actor, data)
        kernel.inside = True
        try:
            if kernel.observers.methods:
                kernel.observers.notify("on_spawn", actor.ref)
            settle.start(actor)
            if actor.work is not None:
                self.conclude(actor)
            if options and actor.alive:
                kernel.schedule.pacing.set_strategy(actor, options.get("update"))
        finally:
            kernel.inside = inside
        if not inside and (kernel.post.boxes or kernel.jobs.ready):
            kernel.driver.nudge()
        if kernel.failure is not None and not inside and not actor.alive:
            kernel.raise_failure()
        return actor.ref

    def _check(self, name: str | None, parent: Actor | None) -> None:
        if self.kernel.closed:
            raise UsageError("this world is closed; spawn inside its `async with` block, or make a new World")
        if parent is not None and not parent.alive:
            raise UsageError(f"{parent.name!r} has ended and can have no children; use me.world.spawn")
        if len(self.kernel.actors) >= limits.ACTORS:
            raise UsageError(f"a world holds at most {limits.ACTORS:,} actors; use a Swarm for more")
        if name is not None and (not isinstance(name, str) or not name):
            raise UsageError(
                f"an actor's name must be text that is not empty, not {name!r:.80}; for data, write data=..."
            )
        if name in self.kernel.actors:
            raise UsageError(f"there is an actor {name!r} already; choose another name, or give none")

    def _next_name(self, stem: str, parent: Actor | None) -> str:
        numbers, prefix = self.numbers, ""
        if parent is not None:
            numbers = parent.tie().numbers = parent.ties.numbers or {}
            prefix = parent.name + "/"
        number = numbers.get(stem, 0)
        while (name := f"{prefix}{stem}-{number}") in self.kernel.actors:
            number += 1
        numbers[stem] = number + 1
        return name

    def conclude(self, actor: Actor) -> None:
        work, actor.work = actor.work, None
        if work is None:
            return
        if work.handlers:
            ties = actor.tie()
            ties.handlers = [*(ties.handlers or ()), *work.handlers]
            for _, letter in work.handlers:
                if letter[3] is not None:
                    letter[3].handlers += 1
        for ask, outcome, error in work.answers:
            asks.answer(ask, outcome, error or work.failure)
        if work.failure is not None:
            self.kernel.supervisor.failed(actor, work.failure)
        elif actor.finished:
            self.end(actor, "finished" if actor.outcome else "stopped")
        if actor.ties.handlers and Blocked.HANDLING not in actor.ties.blocked:
            actor.ties.handling_since = actor.clock.tick
            self.block(actor, Blocked.HANDLING)
            self.next_handler(actor)

    def next_handler(self, actor: Actor) -> None:
        """Starts the async handler that is next; after the last, gives the actor the turns that it has missed."""
        ties = actor.ties
        if Blocked.HANDLING not in ties.blocked or ties.handler is not None:
            return
        if ties.handlers:
            action, letter = ties.handlers.pop(0)
            ties.handler = self.kernel.jobs.start(actor, action, letter=letter)
            return
        overdue = bool(ties.pace and ties.pace.overdue)
        self.unblock(actor, Blocked.HANDLING)
        if not ties.blocked:
            self.kernel.schedule.make_up(actor, actor.clock.tick - ties.handling_since, overdue)

    def block(self, actor: Actor, why: Blocked) -> None:
        actor.tie().blocked |= why
        actor.alarm = -1  # no timer is earlier, so none is put on the schedule
        actor.refresh()

    def unblock(self, actor: Actor, why: Blocked) -> None:
        actor.ties.blocked &= ~why
        if not actor.ties.blocked:
            self.kernel.schedule.rearm(actor)
        self.carry_on(actor)

    def carry_on(self, actor: Actor) -> None:
        if actor.ties.held and not actor.ties.blocked:
            self.kernel.post.put(actor, Control.RELEASE.letter())
        actor.refresh()

    def pause(self, actor: Actor) -> None:
        if Blocked.PAUSED not in actor.ties.blocked:
            actor.tie().blocked_at = actor.clock.tick
            self.block(actor, Blocked.PAUSED)

    def resume(self, actor: Actor) -> None:
        ties = actor.ties
        if Blocked.PAUSED in ties.blocked:
            timers.postpone(actor, actor.clock.now - self.kernel.schedule.time_of(ties.blocked_at))
            ties.handling_since += actor.clock.tick - ties.blocked_at
            if ties.pace is not None:
                ties.pace.last += actor.clock.tick - ties.blocked_at
            self.unblock(actor, Blocked.PAUSED)

    def watch(self, watcher: Actor, actor: Actor) -> None:
        if not actor.alive:
            self._tell(watcher, actor)
            return
        theirs, mine = actor.tie(), watcher.tie()
        theirs.watchers, mine.watching = theirs.watchers or {}, mine.watching or {}
        theirs.watchers[watcher] = mine.watching[actor] = None

    def unwatch_all(self, watcher: Actor) -> None:
        for actor in watcher.ties.watching or ():
            (actor.ties.watchers or {}).pop(watcher, None)
        if watcher.ties.watching:
            watcher.ties.watching = None

    def _tell(self, watcher: Actor, actor: Actor) -> None:
        ties = actor.ties
        notice = Event("stopped", actor=actor.ref, reason=ties.reason, outcome=actor.outcome, error=ties.error)
        self.kernel.post.boxes.setdefault(watcher, []).append(("stopped", notice, actor.ref, None))

    def stop(self, actor: Actor, grace: float) -> None:
        if not grace or Blocked.RESTARTING in actor.ties.blocked:
            self.end(actor, "stopped")
            return
        self.resume(actor)
        offered = actor.is_in_grace()
        self.kernel.agenda.post_later(grace, actor, actor, Control.STOP.letter(0.0))
        if not offered:  # one that is closing already would not take a second offer, and so end at once
            delivery.deliver_next(actor, Control.STOPPING.letter(grace))

    def stop_children(self, actor: Actor) -> None:
        """Youngest first and deepest first, without recursion: a line of descent may be long."""
        if not actor.ties.children:
            return
        family, pending = [], [actor]
        while pending:
            family.append(pending.pop())
            pending += reversed(family[-1].ties.children or {})
            self.unwatch_all(family[-1])  # none of them will be there to hear of another
        for child in reversed(family[1:]):
            self.end(child, "parent")

    def wind_down(self, actor: Actor) -> BaseException | None:
        """Exits an actor's states and ends its work. Returns what an exit hook raised."""
        if not actor.finished:
            settle.halt(actor)
        self.stop_children(actor)  # those that its exit hooks spawned
        work, actor.work = actor.work, None
        ties = actor.tie()
        if ties.handler is not None:
            self.kernel.jobs.cancel(ties.handler)
        ties.handler = ties.handlers = None
        ties.blocked &= ~Blocked.HANDLING
        for ask in list(ties.asks or ()):
            ask.fail(stopped(actor, f"answer {ask.name!r}"))
        self.unwatch_all(actor)
        return work.failure if work else None

    def end(self, actor: Actor, reason: str, error: BaseException | None = None) -> None:
        if not actor.alive:
            return
        kernel, ties = self.kernel, actor.tie()
        ties.reason, ties.error = reason, error
        failure = self.wind_down(actor)
        actor.alive, actor.ticking, actor.alarm, ties.blocked = False, False, NEVER, FREE
        del kernel.actors[actor.name]
        if ties.parent is not None:
            del (ties.parent.ties.children or {})[actor]
        held, ties.held = ties.held or (), None
        kernel.post.held -= len(held)
        actor.refresh()
        kernel.schedule.forget(actor)
        for letter in held:
            kernel.post.bury(actor, letter)
        if actor in kernel.gate.queues:
            kernel.gate.turn_away(actor)
        for appointment in list(ties.appointments or ()):
            if appointment.target is actor:
                appointment.cancel()
        for watcher in sorted(ties.watchers or (), key=lambda watcher: watcher.order):
            del (watcher.ties.watching or {})[actor]
            if not kernel.closed:
                self._tell(watcher, actor)
        ties.watchers = ties.origin = ties.pace = None
        for joiner in list(ties.joiners or ()):
            joiner.resolve()
        kernel.look(actor)
        if kernel.observers.methods:
            kernel.observers.notify("on_stop", actor.ref)
        if failure is not None and error is None:
            kernel.supervisor.failed(actor, failure)
        elif failure is not None:  # the error that ended it is the one to hand on
            kernel.supervisor.report(actor, failure)
