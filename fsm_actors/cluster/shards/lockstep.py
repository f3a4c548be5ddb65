"""Which phase comes next, and on which shards. It follows `TickOrder`, as the stepper of one world does.

A phase goes only to the shards that have a part in it. One in which none has is skipped, as are ticks with nothing
due. When one shard alone has a part, it is handed this object and goes on by itself until another is needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.tick_order import IN_TICK, NOTHING, TickOrder


class Work(Enum):
    TURNS = auto()
    ROUND = auto()
    HOOKS = auto()
    EVENTS = auto()
    APPLY = auto()  # only what every phase begins with: applying the entries of the one before
    SAVE = auto()


class _Stage(Enum):
    """What a scenario adds to the order of a tick."""

    TICKING = auto()
    EVENTS = auto()  # a tick has ended, and its events are next
    RESTING = auto()  # the run may end here, or take a checkpoint
    LAST = auto()  # the events of the last moment are being delivered
    OVER = auto()


class Phase(NamedTuple):
    number: int
    work: Work
    tick: int
    shards: list[int]


class Status(NamedTuple):
    """A shard after a phase."""

    phase: int
    mail: bool  # whether it may have any, apart from what parcels bring
    unapplied: bool  # whether that is yet to be seen
    next_tick: int
    next_hook: int
    next_event: int
    stopping: bool


@dataclass
class Lockstep:
    end: int
    order: TickOrder
    cued: int | None  # the latest tick that had events
    statuses: list[Status] = field(default_factory=list)
    addressed: set[int] = field(default_factory=set)  # the shards for which parcels wait
    tick: int = 0
    stopping: bool = False
    wants_checkpoint: bool = False
    _stage: _Stage = _Stage.TICKING
    _phases: int = 0
    _pending: Phase | None = None

    @property
    def is_over(self) -> bool:
        return self._stage is _Stage.OVER

    def note_status(self, shard: int, status: Status) -> None:
        self.statuses[shard] = status
        self.stopping |= status.stopping
        if self._pending is not None and self._pending.number == status.phase:
            self._pending = None

    def next(self) -> Phase:
        """The next phase, which stays the same until a shard reports on it. The last one is a SAVE."""
        while self._pending is None:
            self._advance()
        return self._pending

    def call(self, work: Work, shards: list[int] | None = None) -> None:
        """Makes `work` the next phase, for `shards` (by default all) and those that have parcels to open."""
        self._phases += 1
        called = range(len(self.statuses)) if shards is None else {*shards, *self.addressed}
        self._pending = Phase(self._phases, work, self.tick, sorted(called))

    def _advance(self) -> None:
        if self._stage is _Stage.EVENTS:
            self._stage = _Stage.RESTING
            if self.statuses[0].next_event <= self.tick:
                self.cued = self.tick
                self.call(Work.EVENTS)
        elif self._stage is _Stage.RESTING:
            self._stage = _Stage.TICKING
            if self._is_at_end():
                self._finish()
            elif self.wants_checkpoint:
                self.wants_checkpoint = False
                self.call(Work.SAVE)
        elif self._stage is _Stage.OVER:
            self.call(Work.SAVE)
        else:
            self._deliver()

    def _deliver(self) -> None:
        with_mail = [shard for shard, status in enumerate(self.statuses) if status.mail]
        if (with_mail or self.addressed) and self.order.rounds:
            self.order.rounds -= 1
            self.call(Work.ROUND, with_mail)
        elif self.addressed or any(self.statuses[shard].unapplied for shard in with_mail):
            self.call(Work.APPLY, with_mail)  # the next tick depends on whether mail is left over
        elif self.order.finish_delivery() is NOTHING:
            self._end_tick()
        elif self._stage is _Stage.LAST:
            self._stage = _Stage.OVER
        else:
            self._begin_tick(bool(with_mail))

    def _begin_tick(self, has_mail: bool) -> None:
        due = min(self.end, *(min(status.next_tick, status.next_event) for status in self.statuses))
        if self._is_at_end() or (due == NEVER and not has_mail):
            self._finish()
            return
        self.tick = self.tick + 1 if has_mail else due
        self.order.enter(IN_TICK)
        if shards := [shard for shard, status in enumerate(self.statuses) if status.next_tick <= self.tick]:
            self.call(Work.TURNS, shards)

    def _end_tick(self) -> None:
        self._stage = _Stage.EVENTS
        if self.statuses[0].next_hook <= self.tick:  # the first shard has the tick hooks
            self.call(Work.HOOKS, [0])

    def _is_at_end(self) -> bool:
        return self.stopping or self.tick >= self.end

    def _finish(self) -> None:
        self._stage = _Stage.LAST if self.cued == self.tick else _Stage.OVER
