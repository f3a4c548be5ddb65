"""An actor's life: its start, what follows each call into its machine, its pauses, and its end.

An actor ends in this order: its children, youngest first; its states, which cancels its tasks; its async handler, open
asks and waiting mail. Then its watchers are told, and so are those who wait for it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.handles import ChartHandle
from fsm_actors.chart.model import Node
from fsm_actors.engine.compile.program import compiled, program_of
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.starts import paths_of, start_of
from fsm_actors.engine.run.timers import require_calendar
from fsm_actors.errors import UsageError, warn
from fsm_actors.runtime.actors.family import Family
from fsm_actors.runtime.actors.supervision import Supervisor
from fsm_actors.runtime.core.actor import FREE, NO_SHORTCUT, Actor, Address, Blocked, Ending
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.messages import OfferStop, Release, Stop, control_envelope, control_in
from fsm_actors.runtime.core.options import DEFAULTS, Strategy, settings_from
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.waits import Waits
from fsm_actors.runtime.time.agenda import Agenda
from fsm_actors.runtime.time.scheduler import Scheduler
from fsm_actors.space.members import as_ref

_USUAL_START: tuple[Node, ...] = ()


_FINISHED: Final = Ending("finished")


class Lifecycle:
    def __init__(
        self,
        status: Status,
        directory: Directory,
        family: Family,
        post: Post,
        inlet: Inlet,
        agenda: Agenda,
        scheduler: Scheduler,
        jobs: Jobs,
        waits: Waits,
    ) -> None:
        self._status, self._directory, self._family, self._post, self._inlet = status, directory, family, post, inlet
        self._agenda, self._scheduler, self._jobs, self._waits = agenda, scheduler, jobs, waits
        self._chart: object = self  # that of the latest spawn, which is likely to be that of the next
        self._program: Program
        self._warned: set[Node] = set()
        self.supervisor = Supervisor(status, self, family, post, agenda)

    def spawn(
        self, chart: ChartHandle[Any], name: str | None, data: Any, options: Mapping[str, Any], parent: Actor | None
    ) -> Address[Any]:
        status, directory = self._status, self._directory
        space = status.space
        if chart is self._chart and self._program.traced is status.traced:
            program = self._program
        else:
            program = program_of(chart, traced=status.traced)
            require_calendar(program.model, status.clock)
            self._chart, self._program = chart, program
        settings, start = DEFAULTS, _USUAL_START
        if options:
            settings = settings_from(options)
            if start := start_of(program, options.get("state")):
                options = {**options, "state": paths_of(start)}
                self._warn_of_holders(program, start)
        schema = program.model.schema
        own_data = schema.new() if data is None else schema.make(data)
        if status.closed or len(directory) >= limits.ACTORS or name is not None or parent is not None:
            self._check(name, parent)
        if status.catch_up is not None:
            status.catch_up()
        if space is not None and status.is_outside():
            space.check_start(program.model.name, own_data)
        if status.journal is not None and status.is_outside():
            status.journal.note_spawn(chart, name, data, options, parent)
        actor = directory.add(name or directory.next_name(program.model.name, parent), settings)
        actor.reset(program, status.clock, own_data)
        actor.plain = program.plain
        if space is not None:
            actor.plain = NO_SHORTCUT
            space.begin_life(actor)
        if parent is not None:
            self._family.adopt(parent, actor)
        if data is not None and (options or parent is not None):
            self.supervisor.keep_spawn_data(actor, data)
        if start and self.supervisor.can_restart(actor):
            actor.settings = settings._replace(state=options["state"])
        status.inside += 1  # `with status.running` would add two calls to each spawn
        try:
            if status.observers.methods:
                status.observers.notify("on_spawn", actor.ref)
            settle.start(actor, start)
            if actor.work is not None:
                self.conclude(actor)
            if space is not None:
                space.end_turn(actor)
            if options and actor.alive:
                self._scheduler.note_stage(actor)
                self._scheduler.set_strategy(actor, options.get("update"))
        finally:
            status.inside -= 1
        if not status.inside:
            if self._post.boxes:
                status.loop.wake()
            if not actor.alive:
                status.raise_failure()
        return actor.ref

    def _warn_of_holders(self, program: Program, start: tuple[Node, ...]) -> None:
        for one in program.granted:
            holder = one.holder
            if holder is None or holder in self._warned or holder in one.node.lineage:
                continue
            if any(holder in node.lineage for node in start):
                self._warned.add(holder)
                warn(
                    f"an actor of the chart {program.model.name!r} starts in {holder.label!r} without holding "
                    f"{one.label!r}, so more can be served than the capacity allows; start it in {one.node.label!r}, "
                    "which asks for the units and moves on at once if they are free"
                )

    def add_clone(self, maker: Actor, data: Any) -> Actor:
        """The record of a new actor with the chart and the options of `maker`. `start_clone` must follow."""
        status, directory = self._status, self._directory
        if status.closed or len(directory) >= limits.ACTORS:
            self._check(None, None)
        program = compiled(maker.program.model, status.traced)
        actor = directory.add(directory.next_name(program.model.name, None), maker.settings)
        actor.reset(program, status.clock, data)
        actor.plain = program.plain if status.space is None else NO_SHORTCUT
        if actor.settings is not DEFAULTS:
            actor.settings = actor.settings._replace(state=()) if actor.settings.state else actor.settings
            self.supervisor.keep_spawn_data(actor, data)
        return actor

    def start_clone(self, actor: Actor, strategy: Strategy | None) -> None:
        status = self._status
        with status.running:
            if status.observers.methods:
                status.observers.notify("on_spawn", actor.ref)
            settle.start(actor)
            if actor.work is not None:
                self.conclude(actor)
            if status.space is not None:
                status.space.end_turn(actor)
            if strategy is not None and actor.alive:
                self._scheduler.set_strategy(actor, strategy)

    def _check(self, name: str | None, parent: Actor | None) -> None:
        if self._status.closed:
            raise UsageError("this world is closed; spawn inside its `async with` block, or make a new World")
        if parent is not None and not parent.alive:
            raise UsageError(f"{parent.name!r} has ended and can have no children; use me.world.spawn")
        if len(self._directory) >= limits.ACTORS:
            raise UsageError(f"a world holds at most {limits.ACTORS:,} actors; use a Swarm for more")
        if name is not None and (not isinstance(name, str) or not name):
            advice = "for data, write data=..."
            raise UsageError(f"an actor's name must be text that is not empty, not {name!r:.80}; {advice}")
        if name in self._directory:
            raise UsageError(f"there is an actor {name!r} already; choose another name, or give none")

    def conclude(self, actor: Actor) -> None:
        """Takes over what a call into the machine has left: replies, a failure, its end, or async handlers to start."""
        work, actor.work = actor.work, None
        if work is None:
            return
        if work.handlers:
            self._jobs.queue_handlers(actor, work.handlers)
        for ask, outcome, error in work.answers:
            self._waits.answer(ask, as_ref(outcome), error or work.failure)
        if work.failure is not None:
            self.supervisor.failed(actor, work.failure)
        elif actor.at[0] < 0:
            self.end(actor, "finished" if actor.outcome else "stopped")
        if work.handlers and self._jobs.has_queued_handlers(actor) and Blocked.HANDLING not in actor.blocked:
            self.block(actor, Blocked.HANDLING)
            self.next_handler(actor)

    def next_handler(self, actor: Actor) -> None:
        """Starts the async handler that is next. After the last, it gives the actor the turns that it has missed."""
        if Blocked.HANDLING not in actor.blocked or self._jobs.handler_of(actor) or self._jobs.start_handler(actor):
            return
        overdue, missed = self._scheduler.pacing.is_overdue(actor), self._scheduler.end_handling(actor)
        self.unblock(actor, Blocked.HANDLING)
        if actor.blocked is FREE:
            self._scheduler.make_up(actor, missed, overdue)

    # Blocking

    def block(self, actor: Actor, why: Blocked) -> None:
        if why not in actor.blocked:
            self._scheduler.block(actor, why)

    def unblock(self, actor: Actor, why: Blocked) -> None:
        self._scheduler.unblock(actor, why)
        self.release_mail(actor)

    def resume(self, actor: Actor) -> None:
        if Blocked.PAUSED in actor.blocked:
            self.unblock(actor, Blocked.PAUSED)

    def release_mail(self, actor: Actor) -> None:
        if actor.blocked is FREE and self._post.held_for(actor):
            self._post.put(actor, control_envelope(Release()))
        actor.refresh()

    # Ending

    def stop(self, actor: Actor, grace: float) -> None:
        if not grace or Blocked.RESTARTING in actor.blocked:
            self.end(actor, "stopped")
            return
        self.resume(actor)
        offered = self.is_in_grace(actor)
        self._agenda.post_later(grace, actor, actor, control_envelope(Stop(0.0)))
        if not offered:  # an actor that is closing already would not take a second offer, and so would end at once
            self._status.counters.mail += 1  # as a round does for each message that it hands over
            actor.receive(control_envelope(OfferStop(grace)))

    def is_in_grace(self, actor: Actor) -> bool:
        """Whether it has been told to stop, and has some time left."""
        return any(
            later.envelope and type(control_in(later.envelope)) is Stop for later in self._agenda.sends_of(actor)
        )

    def stop_children(self, actor: Actor) -> None:
        """Ends them youngest first and deepest first. It does not recurse, since a line of descent may be long."""
        if actor not in self._family.children:
            return
        family, pending = [], [actor]
        while pending:
            family.append(pending.pop())
            pending += reversed(self._family.children_of(family[-1]))
            self._family.unwatch_all(family[-1])  # none of them will be there to hear of another's end
        for child in reversed(family[1:]):
            self.end(child, "parent")

    def wind_down(self, actor: Actor, *, restarting: bool = False) -> BaseException | None:
        """Exits an actor's states and ends its work. Returns what an exit hook raised."""
        if actor.at[0] >= 0:
            settle.halt(actor)
        if actor in self._family.children:  # those that its exit hooks spawned
            self.stop_children(actor)
        work, actor.work = actor.work, None
        self._jobs.end_all(actor, restarting=restarting)
        if actor.blocked is not FREE:
            self._scheduler.end_handling(actor)
        self._waits.fail_asks(actor)
        self._family.unwatch_all(actor)
        if restarting and self._status.space is not None:
            self._status.space.note_end(actor)
        return work.failure if work else None

    def end(self, actor: Actor, reason: str, error: BaseException | None = None) -> None:
        if not actor.alive:
            return
        actor.ending = _FINISHED if reason == "finished" else Ending(reason, error)
        failure = self.wind_down(actor)
        actor.alive = False
        self._directory.remove(actor)
        if self._status.space is not None:
            self._status.space.note_end(actor)
        self._scheduler.forget(actor)
        self.supervisor.forget(actor)
        actor.plain = NO_SHORTCUT
        for envelope in self._post.replace_held(actor):
            self._post.dead_letter(actor, envelope)
        self._inlet.turn_away(actor)
        self._agenda.cancel_sends(actor, target=actor)
        self._family.leave(actor)
        self._waits.note_end(actor)
        if self._status.observers.methods:
            self._status.observers.notify("on_stop", actor.ref)
        if failure is not None and error is None:
            self.supervisor.failed(actor, failure)
        elif failure is not None:  # the error that ended it is the one to hand on
            self.supervisor.report(actor, failure)

    def end_all(self) -> None:
        """Ends all actors, youngest first, and then any that their exit hooks have spawned."""
        while self._directory:
            for actor in reversed(list(dict.values(self._directory))):
                self.end(actor, "shutdown")
