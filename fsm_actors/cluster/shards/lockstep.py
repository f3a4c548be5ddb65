"""Which phase comes next, and on which shards. It is `Driver.step` and the end of `Run.play`, for many worlds.

A tick is: rounds of mail, the turns, rounds of mail, the `after_tick` hooks, the scenario's events. A phase goes
only to the shards that have a part in it, and one in which none has is skipped, as are ticks with nothing due.
When one shard alone has a part, it is handed this object and goes on by itself until another is needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from fsm_actors.engine.clock import NEVER


class Work(Enum):
    TURNS = auto()
    ROUND = auto()
    HOOKS = auto()
    EVENTS = auto()
    APPLY = auto()  # only what every phase begins with: applying the entries of the one before
    SAVE = auto()


class _Stage(Enum):
    BEFORE = auto()  # delivering mail ahead of a tick
    DURING = auto()
    HOOKS = auto()
    EVENTS = auto()
    CLOSED = auto()
    LAST = auto()  # delivering the events of the last moment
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
    max_rounds: int
    cued: int | None  # the latest tick that had events
    statuses: list[Status] = field(default_factory=list)
    addressed: set[int] = field(default_factory=set)  # the shards for which parcels wait
    tick: int = 0
    stopping: bool = False
    wants_checkpoint: bool = False
    _stage: _Stage = _Stage.BEFORE
    _rounds: int = 0  # opened in this delivery
    _phases: int = 0
    _pending: Phase | None = None

    @property
    def is_over(self) -> bool:
        return self._stage is _Stage.OVER

    def hear(self, shard: int, status: Status) -> None:
        self.statuses[shard] = status
        self.stopping |= status.stopping
        if self._pending is not None and self._pending.number == status.phase:
            self._pending = None

    def next(self) -> Phase:
        """The same until a shard has been heard from about it. The last is a SAVE, with `is_over` true."""
        while self._pending is None:
            self._advance()
        return self._pending

    def call(self, work: Work, shards: list[int] | None = None) -> None:
        """Makes `work` the next phase, for `shards` (by default all) and those that have parcels to open."""
        self._phases += 1
        called = range(len(self.statuses)) if shards is None else {*shards, *self.addressed}
        self._pending = Phase(self._phases, work, self.tick, sorted(called))

    def _enter(self, stage: _Stage) -> None:
        self._stage, self._rounds = stage, 0

    def _advance(self) -> None:
        stage = self._stage
        if stage is _Stage.HOOKS:
            self._enter(_Stage.EVENTS)
            if self.statuses[0].next_hook <= self.tick:
                self.call(Work.HOOKS, [0])
        elif stage is _Stage.EVENTS:
            self._enter(_Stage.CLOSED)
            if self.statuses[0].next_event <= self.tick:
                self.cued = self.tick
                self.call(Work.EVENTS)
        elif stage is _Stage.CLOSED:
            if self.stopping or self.tick >= self.end:
                self._finish()
                return
            self._enter(_Stage.BEFORE)
            if self.wants_checkpoint:
                self.wants_checkpoint = False
                self.call(Work.SAVE)
        elif stage is _Stage.OVER:
            self.call(Work.SAVE)
        else:
            self._deliver()

    def _deliver(self) -> None:
        stirred = [shard for shard, status in enumerate(self.statuses) if status.mail]
        if (stirred or self.addressed) and self._rounds < self.max_rounds:
            self._rounds += 1
            self.call(Work.ROUND, stirred)
        elif self.addressed or any(self.statuses[shard].unapplied for shard in stirred):
            self.call(Work.APPLY, stirred)  # whether mail is left over decides the next tick
        elif self._stage is not _Stage.BEFORE:
            self._enter(_Stage.HOOKS if self._stage is _Stage.DURING else _Stage.OVER)
        elif self.stopping or self.tick >= self.end:
            self._finish()
        else:
            self._begin(bool(stirred))

    def _begin(self, has_mail: bool) -> None:
        due = min(self.end, *(min(status.next_tick, status.next_event) for status in self.statuses))
        if due == NEVER and not has_mail:
            self._finish()
            return
        self.tick = self.tick + 1 if has_mail else due
        self._enter(_Stage.DURING)
        if shards := [shard for shard, status in enumerate(self.statuses) if status.next_tick <= self.tick]:
            self.call(Work.TURNS, shards)

    def _finish(self) -> None:
        self._enter(_Stage.LAST if self.cued == self.tick else _Stage.OVER)
