"""Who has a turn in which tick.

Three things earn an actor a turn: an active state that polls or updates (`roster`), a timer (`alarms`), or its update
strategy (`pacing`). All other actors cost nothing. A blocked actor has no turns. The time of a pause is lost to it,
while the turns that an async handler kept it from are made up afterwards.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from fsm_actors.engine.clock import NEVER, RINGING, SLACK
from fsm_actors.engine.run import ticking, timers
from fsm_actors.engine.run.program import Program
from fsm_actors.json_checks import integer, whole
from fsm_actors.runtime.core.actor import BY_ORDER, FREE, Actor, Blocked
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.options import Strategy
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.time.alarms import SILENCED, Alarms, next_timer
from fsm_actors.runtime.time.exact_swarms import ExactSwarms
from fsm_actors.runtime.time.pacing import Pacing
from fsm_actors.runtime.time.roster import Roster, Run
from fsm_actors.runtime.time.rounding import Rounding


class Instant(NamedTuple):
    tick: int
    time: int


class Scheduler(Part):
    def __init__(self, status: Status, clock: WorldClock) -> None:
        self.alarms = Alarms()
        self.roster = Roster(clock)
        self.pacing = Pacing(status, clock, self.roster)
        self.rounding = Rounding(status)
        self.exact_swarms = ExactSwarms(status)
        self.has_stages = False
        self._status, self._clock, self._paces = status, clock, self.pacing.paces
        self._paused_at: dict[Actor, Instant] = {}
        self._served_until: dict[Actor, int] = {}  # for each actor in an async handler, the tick of its last turn
        self._have_input: dict[Actor, None] = {}  # with exact timing, those whose event sets the next tick must clear

    def next_tick(self) -> int:
        """The next tick in which an actor has a turn, or NEVER."""
        if self.roster or self._have_input:
            return self._clock.tick + 1
        if self.exact_swarms:
            return min(self.exact_swarms.next_tick(watched=not self._status.headless), self.pacing.next_tick())
        time = NEVER if self._clock.exact else self.alarms.next_time()
        return min(NEVER if time == NEVER else self._clock.tick_at(time), self.pacing.next_tick())

    # Earning turns

    def enrol(self, actor: Actor) -> None:
        """Brings the actor's place on the roster, or its booking, in line with its states."""
        wanted = actor.ticking and actor.blocked is FREE
        if actor in self._paces:
            if wanted:
                self.pacing.book_next(actor)
            else:
                self.pacing.leave_cohort(actor)
            wanted = False
        if wanted != (actor in self.roster):
            self.roster.toggle(actor)
            self._status.rescheduled = True

    def start_ticking(self, actor: Actor) -> None:
        actor.ticking = True
        if actor in self._paces:
            self.pacing.begin_updating(actor)
        if actor in self._served_until:  # no turns are owed for when it had nothing to update
            self._served_until[actor] = max(self._served_until[actor], self._clock.tick - 1)
        self.enrol(actor)

    def stop_ticking(self, actor: Actor) -> None:
        if actor.ticking:
            actor.ticking = False
            self.pacing.stop_updating(actor)
            self.enrol(actor)

    def remember_input(self, actor: Actor) -> None:
        """Gives the actor a turn in the next tick, in which the names that were sent leave its event set."""
        if actor in self._paces:
            self.pacing.leave_cohort(actor)
        if self._clock.exact:
            self._have_input[actor] = None
            self._status.rescheduled = True
        elif self._clock.now < actor.alarm:
            self.alarms.set(actor, self._clock.now)

    def set_strategy(self, actor: Actor, strategy: Strategy | None) -> None:
        self.pacing.set_strategy(actor, strategy, self._served_until.get(actor, self._own_instant(actor).tick))

    def note_stage(self, actor: Actor) -> None:
        if actor.settings.stage and not self.has_stages:
            self.has_stages = True
            self.pacing.end_cohorts()

    def rearm(self, actor: Actor) -> None:
        """Sets the alarm of an actor whose machine was blocked, loaded or swapped."""
        if actor.blocked is not FREE:
            actor.alarm = SILENCED
            return
        self.alarms.set_for_timers(actor)
        if actor.inputs is not None and actor.inputs.sent:
            self.remember_input(actor)

    def forget(self, actor: Actor) -> None:
        """Lets go of an actor that has ended, so that its data is not kept for a turn that never comes."""
        actor.ticking, actor.blocked = False, FREE
        self.alarms.forget(actor)
        if self._paused_at or self._have_input or self._paces or self.roster:
            self._paused_at.pop(actor, None)
            self._have_input.pop(actor, None)
            self.pacing.forget(actor)
            self.enrol(actor)

    # Blocked actors

    def block(self, actor: Actor, why: Blocked) -> None:
        if why is Blocked.PAUSED:
            self._paused_at[actor] = Instant(self._clock.tick, self._clock.now)
        elif why is Blocked.HANDLING:
            self._served_until[actor] = self._clock.tick
        actor.blocked |= why
        actor.alarm = SILENCED
        actor.refresh()

    def unblock(self, actor: Actor, why: Blocked) -> None:
        if why is Blocked.PAUSED:
            self.skip_pause(actor)
            del self._paused_at[actor]
        elif why is Blocked.RESTARTING and actor in self._paused_at:  # its new machine has lost no time yet
            self._paused_at[actor] = Instant(self._clock.tick, self._clock.now)
        actor.blocked &= ~why
        self.rearm(actor)  # also if it stays paused, since a restart has given it a new alarm
        if actor.blocked is FREE:
            self.pacing.unblock(actor)

    def end_handling(self, actor: Actor) -> int:
        """Takes back the block of an async handler, and returns how many ticks that has cost the actor."""
        actor.blocked &= ~Blocked.HANDLING
        return self._clock.tick - self._served_until.pop(actor, self._clock.tick)

    def own_time(self, actor: Actor) -> int:
        """The time that the actor's timers go by, which stands still in a pause."""
        return self._own_instant(actor).time

    def age(self, actor: Actor) -> int:
        """The time since the actor started, less its pauses."""
        return self.own_time(actor) - actor.at[actor.program.width]

    def _own_instant(self, actor: Actor) -> Instant:
        return self._paused_at.get(actor) or Instant(self._clock.tick, self._clock.now)

    def skip_pause(self, actor: Actor) -> None:
        """Brings a paused actor's own time up to the world's, as if the pause had only just begun."""
        if actor in self._paused_at:
            ticks = self._clock.tick - self._paused_at[actor].tick
            timers.postpone(actor, self._clock.now - self.own_time(actor))
            self.pacing.postpone(actor, ticks)
            self._owe(actor, -ticks)
            self._paused_at[actor] = Instant(self._clock.tick, self._clock.now)

    def _owe(self, actor: Actor, turns: int) -> None:
        if actor in self._served_until:
            self._served_until[actor] -= turns

    def make_up(self, actor: Actor, missed: int, overdue: bool) -> None:
        """Gives an actor the turns that an async handler kept it from. With a strategy, that is one at most."""
        if actor in self._paces or not actor.ticking:
            missed = min(missed, 1)
        if overdue and missed > 0:
            self.pacing.set_due(actor, self._clock.tick)
        for done in range(missed):
            self._owe(actor, missed - done)  # if one of these turns has started another handler
            if actor.blocked is not FREE or not actor.alive or (done and not actor.ticking):
                return
            actor.sender = None
            if not done and not self._clock.exact:
                actor.alarm = RINGING
            self.give_turn(actor)

    # In a tick

    def give_turns(self) -> tuple[list[Run], list[Actor]]:
        """Gives this tick's turns. Returns who had one: in a run, or because it was due."""
        due = self._take_due()
        runs = self.roster.runs_with(self.pacing.call_up(due) if self._paces else ())
        if runs or due:
            roster = self.roster  # the loop of a run sees to the alarms of its own actors
            others = due and [
                one for one in due if not (one.alarm is RINGING and one.program.checks_alarms and one in roster)
            ]
            self.take_turns(runs, others)
        return runs, due

    def call_up(self) -> list[Actor]:
        """Those who have a turn in this tick, for `Turns` to line up.

        A turn with nothing to do could add a delivery, and whether it is asked for differs after a restore. So each
        actor must show its reason.
        """
        due = []
        for actor in self._take_due():
            if self._needs_turn(actor):
                due.append(actor)
            elif actor.alarm == RINGING:
                self.alarms.set_for_timers(actor)
        self.pacing.call_up(due)
        for actor in due:
            if actor.blocked is not FREE:
                self.give_turn(actor)  # which only keeps it for later
        return [*self.roster, *(actor for actor in due if actor.blocked is FREE and actor not in self.roster)]

    def _needs_turn(self, actor: Actor) -> bool:
        """Whether it has timers to fire, or an event set to clear that no paced poll is still waiting for."""
        if not self._clock.exact and next_timer(actor) <= self._clock.now + SLACK:
            return True
        return bool(actor.inputs and actor.inputs.sent) and not (actor.ticking and actor in self._paces)

    def _take_due(self) -> list[Actor]:
        if self._clock.exact:
            if self.exact_swarms:
                self.exact_swarms.prepare_turns()
            due, self._have_input = [one for one in self._have_input if one.blocked is FREE], {}
            return due
        if self.rounding.watching:
            self.rounding.review()
        return self.alarms.ring(self._clock.now + SLACK)

    def prepare_late_turn(self, actor: Actor) -> None:
        """Mail has been delivered since this turn was lined up, and may have blocked the actor or set its alarm."""
        if self._served_until.get(actor) == self._clock.tick:
            self._owe(actor, 1)
        if 0 <= actor.alarm <= self._clock.now + SLACK and not self._clock.exact:
            actor.alarm = RINGING

    def take_turns(self, runs: list[Run], due: list[Actor]) -> None:
        """Decides whose turn is next: here, spawn order. A run is cut wherever one of `due` has its place."""
        clock, due = self._clock, sorted(due, key=BY_ORDER, reverse=True) if due else due
        if (space := self._status.space) is not None:
            space.begin_phase()
        for program, dt, run in runs:
            if due and due[-1].order <= run[-1].order:
                run = self._cut(program, dt, run, due)
            clock.dt = dt
            program.turn_each(run if space is None else space.take_turns(run), dt)
        clock.dt = clock.tick_length
        while due:
            self.give_turn(due.pop())

    def _cut(self, program: Program, dt: float, run: list[Actor], due: list[Actor]) -> list[Actor]:
        """Gives the turns up to the last of `due` that has its place in this run. Returns the rest of the run."""
        clock, space, start = self._clock, self._status.space, 0
        while due and due[-1].order <= run[-1].order:
            actor = due.pop()
            place = bisect_left(run, actor.order, start, key=BY_ORDER)
            if place > start:
                clock.dt = dt
                program.turn_each(run[start:place] if space is None else space.take_turns(run[start:place]), dt)
            start = place + (place < len(run) and run[place] is actor)
            clock.dt = clock.tick_length
            self.give_turn(actor)
        return run[start:] if start else run

    def begin_turn(self, actor: Actor) -> bool:
        """Fires the timers of an actor in a run. Returns whether the run's loop is to give the rest of its turn."""
        if actor.blocked is FREE and actor not in self._paces:
            if self.rounding.watching:
                self.rounding.note(actor)
            actor.alarm = soonest = ticking.run_timers(actor, actor.armed)
            if soonest < NEVER:
                self.alarms.set(actor, soonest)
            if actor.ticking and ((actor.work is None and actor.inputs is None) or ticking.suits_loop(actor)):
                return True
        self.give_turn(actor)
        return False

    def give_turn(self, actor: Actor) -> None:
        """Fires an actor's timers if they are due, and then polls and updates if it is owed that."""
        pacing, paced = self.pacing, actor in self._paces
        if actor.blocked is not FREE or not actor.alive:
            if Blocked.RESTARTING in actor.blocked:
                pacing.set_due(actor, None)
            pacing.keep_turn(actor)
            return
        if actor.alarm == RINGING:
            if paced and pacing.follows_changes(actor) and next_timer(actor) <= self._clock.now + SLACK:
                pacing.set_due(actor, self._clock.tick)
            if self.rounding.watching:
                self.rounding.note(actor)
            self._run_timers(actor)
        cut_short = actor.work is not None and bool(actor.work.handlers)
        if cut_short:  # the rest of the turn follows the async handler
            pacing.keep_turn(actor)
        elif paced and actor in self._paces:
            pacing.give_turn(actor)
        elif actor.ticking or actor.inputs is not None:
            ticking.quick_turn(actor, self._clock.tick_length)
        if actor.work is not None:
            actor.conclude()
            if cut_short:
                self._owe(actor, 1)
        if self._status.space is not None:
            self._status.space.end_turn(actor)

    def fire_timers(self, actor: Actor) -> None:
        """An actor's part in a moment between ticks."""
        if actor.blocked is FREE and actor.alive:
            if actor in self._paces and next_timer(actor) <= self._clock.now + SLACK:
                self.pacing.note_change(actor)
            actor.alarm = RINGING
            self._run_timers(actor)
            if actor.work is not None:
                actor.conclude()
            if self._status.space is not None:
                self._status.space.end_turn(actor)

    def _run_timers(self, actor: Actor) -> None:
        soonest = ticking.run_timers(actor, actor.armed)
        actor.alarm = NEVER
        if soonest < NEVER:
            self.alarms.set(actor, soonest)

    def can_fast_forward(self) -> bool:
        if self._status.observers.tracer is not None:  # it must hear how late each timer is
            return False
        return bool(self.alarms.times) and (self._clock.exact or (not self.roster and self._clock.per == 1))

    def fast_forward_timers(self, limit: int, endless: bool, post: Post, finish: Callable[[Actor], bool]) -> bool:
        """See `Alarms.fast_forward`."""
        rounding = self.rounding if self.rounding.watching else None
        return self.alarms.fast_forward(self._status, post, limit, endless, self._paces, rounding, finish)

    # Saving

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor in self._paused_at:
            saved["paused_at"] = whole(self._paused_at[actor].tick)
            if self._clock.exact:
                saved["paused_time"] = whole(self._paused_at[actor].time)
        if actor.ticking and not writer.hashing:
            saved["ticking"] = True
        self.pacing.save_actor(actor, saved, writer)

    def own_time_in(self, saved: Saved) -> int:
        """As `own_time`, for an actor that has yet to be loaded."""
        if "paused_time" in saved:
            return integer(saved["paused_time"], 0)
        return self._clock.time_of(integer(saved["paused_at"], 0)) if "paused_at" in saved else self._clock.now

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if not actor.alive:
            return
        if "paused_at" in saved:
            actor.blocked |= Blocked.PAUSED
            self._paused_at[actor] = Instant(integer(saved["paused_at"], 0), self.own_time_in(saved))
        self.note_stage(actor)
        self.pacing.load_actor(actor, saved, reader)
        self.rearm(actor)
        actor.refresh()

    def clear(self) -> None:
        self.exact_swarms.clear()
        for part in (self.alarms, self.roster, self.pacing, self._paused_at, self._served_until, self._have_input):
            part.clear()
