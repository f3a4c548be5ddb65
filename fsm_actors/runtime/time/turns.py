"""Turns with mail in between: those of stages, and those of `activation="random"`.

Usually all turns of a tick are given in one go. Here they are lined up as the tick begins, and given in batches: a
whole stage, or with random activation as many single turns as send no mail. The stepper delivers the mail between
batches. That mail can change an actor before its turn, so what a turn consists of is decided only when it comes.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from fsm_actors.engine.clock import SLACK
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.shuffling import Occasion, rank_by
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.time.roster import Run
from fsm_actors.runtime.time.scheduler import Scheduler
from fsm_actors.stored import integer

_BY_STAGE = attrgetter("settings.stage")


class Turns(Part):
    __slots__ = ("waiting", "_status", "_post", "_scheduler", "_places")

    def __init__(self, status: Status, post: Post, scheduler: Scheduler) -> None:
        self._status, self._post, self._scheduler = status, post, scheduler
        self.waiting: list[Actor] = []  # the next one last
        self._places: dict[Actor, int] = {}  # in `waiting`, while a world is being saved or loaded

    def line_up(self, actors: Iterable[Actor], *, timers_only: bool) -> None:
        """Lines up the turns of a tick, or with `timers_only` those of a moment, at which stages do not count."""
        shuffler, clock = self._status.shuffler, self._status.clock
        occasion = Occasion.MOMENT if timers_only else Occasion.TURNS
        rank = BY_ORDER if shuffler is None else rank_by(shuffler.key(occasion, clock.now))
        self.waiting = sorted(actors, key=rank, reverse=True)
        if self._scheduler.has_stages and not timers_only:
            self.waiting.sort(key=_BY_STAGE, reverse=True)

    def give_batch(self, *, timers_only: bool) -> list[Actor]:
        """Gives at least one turn, and returns who had one."""
        self._places = {}
        return self._give_stage() if self._status.shuffler is None else self._give_until_mail(timers_only)

    def _give_stage(self) -> list[Actor]:
        waiting, scheduler, clock = self.waiting, self._scheduler, self._status.clock
        stage, roster, horizon = waiting[-1].settings.stage, scheduler.roster, self._horizon()
        usual, others = [], []
        while waiting and waiting[-1].settings.stage == stage:
            actor = waiting.pop()
            if actor.alarm > horizon and actor.inputs is None and actor in roster:
                usual.append(actor)
            else:
                scheduler.prepare_late_turn(actor)
                others.append(actor)
        runs = [Run(program, clock.tick_length, list(run)) for program, run in groupby(usual, attrgetter("program"))]
        scheduler.take_turns(runs, others)
        return usual + others

    def _give_until_mail(self, timers_only: bool) -> list[Actor]:
        waiting, scheduler, status = self.waiting, self._scheduler, self._status
        roster, horizon, dt = scheduler.roster, self._horizon(), status.clock.tick_length
        boxes, ready, turned = self._post.boxes, self._post.wakeups.ready, []
        while waiting:
            turned.append(actor := waiting.pop())
            if timers_only:
                scheduler.fire_timers(actor)
            elif actor.alarm > horizon and actor.inputs is None and actor in roster:
                actor.program.turn_each((actor,), dt)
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
            self._places = self._places or {one: place for place, one in enumerate(self.waiting)}
            if actor in self._places:  # some of those that wait may have ended, so a digest has no use for the place
                saved["turn"] = True if writer.hashing else self._places[actor]

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if "turn" in saved and actor.alive:
            self._places[actor] = integer(saved["turn"], 0)
            tick = self._status.clock.tick
            if "pace" in saved and saved["pace"]["due"] == tick:
                self._scheduler.pacing.set_due(actor, tick)

    def finish_loading(self) -> None:
        self.waiting, self._places = sorted(self._places, key=self._places.__getitem__), {}

    def clear(self) -> None:
        self.waiting, self._places = [], {}
