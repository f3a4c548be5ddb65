"""Who acts in a tick or at a moment, and in which order.

Usually all turns of a tick are given in one go. With stages or `activation="random"` they are lined up as the tick
begins, and given in batches: a whole stage, or as many shuffled turns as send no mail. The stepper delivers the mail
between batches. That mail can change an actor before its turn, so what a turn consists of is decided when it comes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from operator import attrgetter
from typing import Protocol

from fsm_actors.engine.clock import SLACK
from fsm_actors.json_checks import integer
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.shuffling import Occasion, shuffle
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.time.agenda import Agenda
from fsm_actors.runtime.time.roster import runs_of
from fsm_actors.runtime.time.scheduler import Scheduler

_ALIVE = attrgetter("alive")
_BY_STAGE = attrgetter("settings.stage")


class StateWaiters(Protocol):
    """Those in `ref.wait_for`. They look at an actor after its turn, and time out after all turns."""

    @property
    def timeouts(self) -> Sized: ...
    def __len__(self) -> int: ...
    def look_after_turns(self, *groups: list[Actor], last: bool = True) -> None: ...


class Turns(Part):
    __slots__ = ("waiting", "agenda", "scheduler", "_status", "_post", "_waiters", "_places")

    def __init__(self, status: Status, post: Post, agenda: Agenda, scheduler: Scheduler, waiters: StateWaiters) -> None:
        self._status, self._post, self._waiters = status, post, waiters
        self.agenda, self.scheduler = agenda, scheduler
        self.waiting: list[Actor] = []  # the next one last
        self._places: dict[Actor, int] = {}  # in `waiting`, while a world is being saved or loaded

    def begin_tick(self) -> None:
        """Gives the turns of the tick that the clock has reached, or their first batch."""
        scheduler, waiters = self.scheduler, self._waiters
        if not self._status.clock.exact:
            self.agenda.run_due()
        if self._status.shuffler is not None or scheduler.has_stages:
            self._line_up(scheduler.call_up(), timers_only=False)
            return
        runs, due = scheduler.give_turns()
        if waiters or waiters.timeouts:
            waiters.look_after_turns(due, *(actors for _, _, actors in runs))

    def begin_moment(self) -> None:
        """Does what is due at the moment that the clock has reached, or the first batch of that."""
        waiters, wakeups = self._waiters, self._post.wakeups
        due = self.scheduler.alarms.ring_needed(self._status.clock.now + SLACK)
        if self._status.shuffler is not None:
            self.agenda.run_due()
            self._line_up(due, timers_only=True)
            return
        due.sort(key=BY_ORDER)
        if self._status.space is not None:
            self._status.space.begin_phase()
        self.agenda.run_due_among(due, self.scheduler.fire_timers)
        if len(wakeups.ready) > 1:  # sleeps that end together
            wakeups.sort(lambda wakeup: wakeup[0].actor.order)
        if waiters or waiters.timeouts:
            waiters.look_after_turns(due)

    def _line_up(self, actors: Iterable[Actor], *, timers_only: bool) -> None:
        """Lines up the turns of a tick, or with `timers_only` those of a moment, at which stages do not count."""
        shuffler, clock = self._status.shuffler, self._status.clock
        occasion = Occasion.MOMENT if timers_only else Occasion.TURNS
        self.waiting = sorted(actors, key=BY_ORDER, reverse=True)
        if shuffler is not None and len(self.waiting) > 1:
            shuffle(self.waiting, shuffler.key(occasion, clock.now))
        if self.scheduler.has_stages and not timers_only:
            self.waiting.sort(key=_BY_STAGE, reverse=True)
        # With random activation, mail that is there already goes ahead of the first turn as it does of any other.
        if not (self.waiting and shuffler and (self._post.boxes or self._post.wakeups.ready)):
            self.give_batch(timers_only=timers_only)

    def give_batch(self, *, timers_only: bool) -> None:
        """Gives at least one turn, if any is waiting."""
        waiters, turned, self._places = self._waiters, [], {}
        if self.waiting:
            turned = self._give_stage() if self._status.shuffler is None else self._give_until_mail(timers_only)
        if waiters or waiters.timeouts:
            waiters.look_after_turns(turned, last=not self.waiting)

    def _give_stage(self) -> list[Actor]:
        waiting, scheduler, clock = self.waiting, self.scheduler, self._status.clock
        stage, roster, horizon = waiting[-1].settings.stage, scheduler.roster, self._horizon()
        usual, others = [], []
        while waiting and waiting[-1].settings.stage == stage:
            actor = waiting.pop()
            if actor.alarm > horizon and actor.inputs is None and actor in roster:
                usual.append(actor)
            else:
                scheduler.prepare_late_turn(actor)
                others.append(actor)
        scheduler.take_turns(runs_of(usual, clock.tick_length), others)
        return usual + others

    def _give_until_mail(self, timers_only: bool) -> list[Actor]:
        waiting, scheduler, status = self.waiting, self.scheduler, self._status
        roster, horizon, dt, space = scheduler.roster, self._horizon(), status.clock.tick_length, status.space
        boxes, ready, paces, turned = self._post.boxes, self._post.wakeups.ready, scheduler.pacing.paces, []

        def run_from(actor: Actor) -> Iterator[Actor]:
            """Feeds a chart's generated loop, for as long as the turns are its usual ones and send no mail."""
            program = actor.program
            yield actor
            while waiting and not (boxes or ready or status.failure):
                actor = waiting.pop()
                # Asking the roster would cost a cache miss. A blocked actor fails the test of its alarm.
                if not (
                    actor.program is program and actor.alarm > horizon and actor.inputs is None and actor.ticking
                ) or (paces and actor in paces):
                    waiting.append(actor)
                    return
                turned.append(actor)
                if space is not None:
                    space.begin_phase()
                yield actor

        while waiting:
            turned.append(actor := waiting.pop())
            if space is not None:
                space.begin_phase()
            if timers_only:
                scheduler.fire_timers(actor)
            elif actor.alarm > horizon and actor.inputs is None and actor in roster:
                actor.program.turn_each(run_from(actor) if space is None else space.take_turns(run_from(actor)), dt)
            else:
                scheduler.prepare_late_turn(actor)
                scheduler.give_turn(actor)
            if boxes or ready or status.failure:
                break
        return turned

    def _horizon(self) -> int:
        """An actor whose alarm is later than this has no timers to fire in its turn."""
        clock = self._status.clock
        return -1 if clock.exact else clock.now + SLACK

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if self.waiting and actor.alive:
            self._places = self._places or {one: place for place, one in enumerate(filter(_ALIVE, self.waiting))}
            if actor in self._places:
                saved["turn"] = self._places[actor]

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if "turn" in saved and actor.alive:
            self._places[actor] = integer(saved["turn"], 0)
            tick = self._status.clock.tick
            if "pace" in saved and saved["pace"]["due"] == tick:
                self.scheduler.pacing.set_due(actor, tick)

    def finish_loading(self) -> None:
        self.waiting, self._places = sorted(self._places, key=self._places.__getitem__), {}

    def clear(self) -> None:
        self.waiting, self._places = [], {}
