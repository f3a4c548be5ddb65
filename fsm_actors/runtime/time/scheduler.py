"""Who has a turn in which tick.

Three things earn an actor a turn: an active state that polls or updates (`roster`), a timer (`alarms`), or its update
strategy (`pacing`). All other actors cost nothing. A blocked actor has no turns. The time of a pause is lost to it,
while the turns that an async handler kept it from are made up afterwards.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sized

from fsm_actors.engine.clock import NEVER, SLACK
from fsm_actors.engine.run import ticking, timers
from fsm_actors.runtime.core.actor import BY_ORDER, FREE, Actor, Blocked
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.options import Strategy
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.time.alarms import RINGING, SILENCED, Alarms, next_timer
from fsm_actors.runtime.time.pacing import Pacing
from fsm_actors.runtime.time.roster import Roster, Run
from fsm_actors.stored import integer, whole


class Scheduler(Part):
    __slots__ = ("alarms", "pacing", "roster", "_status", "_clock", "_paces", "_paused_at", "_served_until")

    def __init__(self, status: Status, clock: WorldClock) -> None:
        self.alarms = Alarms()
        self.roster = Roster(clock)
        self.pacing = Pacing(status, clock, self.roster)
        self._status, self._clock, self._paces = status, clock, self.pacing.paces
        self._paused_at: dict[Actor, int] = {}
        self._served_until: dict[Actor, int] = {}  # for each actor in an async handler, the tick of its last turn

    def next_tick(self) -> int:
        """The next tick in which an actor has a turn, or NEVER."""
        if self.roster:
            return self._clock.tick + 1
        time = self.alarms.next_time()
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
        if self._clock.now < actor.alarm:
            self.alarms.set(actor, self._clock.now)

    def set_strategy(self, actor: Actor, strategy: Strategy | None) -> None:
        served_until = self._served_until.get(actor, self._paused_at.get(actor, self._clock.tick))
        self.pacing.set_strategy(actor, strategy, served_until)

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
        self._paused_at.pop(actor, None)
        self.pacing.forget(actor)
        self.alarms.forget(actor)
        self.enrol(actor)

    # Blocked actors

    def block(self, actor: Actor, why: Blocked) -> None:
        if why is Blocked.PAUSED:
            self._paused_at[actor] = self._clock.tick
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
            self._paused_at[actor] = self._clock.tick
        actor.blocked &= ~why
        if actor.blocked is FREE:
            self.rearm(actor)
            self.pacing.unblock(actor)

    def end_handling(self, actor: Actor) -> int:
        """Takes back the block of an async handler, and returns how many ticks that has cost the actor."""
        actor.blocked &= ~Blocked.HANDLING
        return self._clock.tick - self._served_until.pop(actor, self._clock.tick)

    def own_time(self, actor: Actor) -> int:
        """The time that the actor's timers go by, which stands still in a pause."""
        return self._clock.time_of(self._paused_at[actor]) if actor in self._paused_at else self._clock.now

    def skip_pause(self, actor: Actor) -> None:
        """Brings a paused actor's own time up to the world's, as if the pause had only just begun."""
        if actor in self._paused_at:
            ticks = self._clock.tick - self._paused_at[actor]
            timers.postpone(actor, self._clock.now - self.own_time(actor))
            self.pacing.postpone(actor, ticks)
            self._owe(actor, -ticks)
            self._paused_at[actor] = self._clock.tick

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
            if not done:
                actor.alarm = RINGING
            self.give_turn(actor)

    # In a tick

    def give_turns(self) -> tuple[list[Run], list[Actor]]:
        """Gives this tick's turns. Returns who had one: in a run, or because it was due."""
        due = self.alarms.ring(self._clock.now + SLACK)
        runs = self.roster.runs_with(self.pacing.call_up(due) if self._paces else ())
        self.take_turns(runs, due)
        return runs, due

    def take_turns(self, runs: list[Run], due: list[Actor]) -> None:
        """Decides whose turn is next: here, spawn order. A run is cut wherever one of `due` has its place."""
        clock, due = self._clock, sorted(due, key=BY_ORDER, reverse=True)
        for program, dt, run in runs:
            start = 0
            while due and due[-1].order <= run[-1].order:
                actor = due.pop()
                place = bisect_left(run, actor.order, start, key=BY_ORDER)
                if place > start:
                    clock.dt = dt
                    program.turn_each(run[start:place], dt)
                start = place + (place < len(run) and run[place] is actor)
                clock.dt = clock.tick_length
                self.give_turn(actor)
            clock.dt = dt
            program.turn_each(run[start:] if start else run, dt)
        clock.dt = clock.tick_length
        while due:
            self.give_turn(due.pop())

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
            soonest = ticking.run_timers(actor)
            actor.alarm = NEVER
            if soonest < NEVER:
                self.alarms.set(actor, soonest)
        cut_short = actor.work is not None and bool(actor.work.handlers)
        if cut_short:  # the rest of the turn follows the async handler
            pacing.keep_turn(actor)
        elif paced and actor in self._paces:
            pacing.give_turn(actor)
        elif actor.ticking or actor.inputs is not None:
            ticking.turn(actor, self._clock.tick_length)
        if actor.work is not None:
            actor.conclude()
            if cut_short:
                self._owe(actor, 1)

    def can_fast_forward(self) -> bool:
        return not self.roster and self._clock.per == 1

    def fast_forward_timers(self, end: int, other: int, mail: tuple[Sized, Sized]) -> bool:
        """See `Alarms.fast_forward`. The run goes on until `end`, and something else is due in the tick `other`."""
        last = min(end, other, self.pacing.next_tick())
        status, clock = self._status, self._clock
        return self.alarms.fast_forward(status, clock, last, end == NEVER, self._paces, mail, self.give_turn)

    # Saving

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor in self._paused_at:
            saved["paused_at"] = whole(self._paused_at[actor])
        if actor.ticking and not writer.hashing:
            saved["ticking"] = True
        self.pacing.save_actor(actor, saved, writer)

    def own_time_in(self, saved: Saved) -> int:
        """As `own_time`, for an actor that has yet to be loaded."""
        return self._clock.time_of(integer(saved["paused_at"], 0)) if "paused_at" in saved else self._clock.now

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if not actor.alive:
            return
        if "paused_at" in saved:
            actor.blocked |= Blocked.PAUSED
            self._paused_at[actor] = integer(saved["paused_at"], 0)
        self.pacing.load_actor(actor, saved, reader)
        self.rearm(actor)
        actor.refresh()

    def clear(self) -> None:
        for part in (self.alarms, self.roster, self.pacing, self._paused_at, self._served_until):
            part.clear()
