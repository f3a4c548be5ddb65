"""One resource: its queue, its holders and its statistics.

The queue is served after every change, and only from its head, so no request is overtaken. Serving sets units aside
and tells the actor by mail, since one actor's step never runs another's machine. The request counts as granted only
once its rule fires. If its state exits or is paused before that, the units go to the next in line.

A request that leaves the queue stays in the heap until it comes to the top, or until such entries are the majority. So
neither serving nor leaving costs more behind a long queue.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from heapq import heapify, heappop, heappush
from typing import Any, Final

from fsm_actors.engine.run.records import GONE, HELD, LOST, OFFERED, PASSED_OVER, WAITING, Claim
from fsm_actors.runtime.core.actor import FREE, NO_SHORTCUT, Actor, Blocked
from fsm_actors.runtime.core.messages import Granted, Preempted, control_envelope
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post

_GRANTED: Final = control_envelope(Granted())
_PREEMPTED: Final = control_envelope(Preempted())
_LEEWAY: Final = 64  # stale entries that the heap may always hold


def is_paused(actor: Actor) -> bool:
    return actor.blocked is not FREE and Blocked.PAUSED in actor.blocked


def _preempts(claim: Claim) -> bool:
    return claim.acquisition is not None and claim.acquisition.preempts


def _safety(claim: Claim) -> tuple[float, int]:
    """Sorts holders so that the first to be pre-empted comes last."""
    return -claim.rank, claim.grant


class Pool:
    """Each `_sum` is an integral over time, less the present level times `now`, so that a change costs one product."""

    __slots__ = (
        *("name", "capacity", "in_use", "waiting", "granted", "abandoned", "waited", "since", "tickets", "handle"),
        *("_capacity_sum", "_in_use_sum", "_waiting_sum", "_queue", "_holders", "_ranked", "_status", "clock", "_post"),
    )

    def __init__(self, name: str, status: Status, post: Post) -> None:
        self.name, self._status, self.clock, self._post = name, status, status.clock, post
        self.handle: Any = None  # the `Resource` that users hold
        self.clear()

    def clear(self) -> None:
        self.capacity = self.in_use = self.waiting = 0
        self.tickets = 0  # numbers arrivals and grants
        self._queue: list[tuple[float, int, Claim]] = []
        self._holders: dict[Claim, None] = {}
        self._ranked: list[Claim] | None = None  # the holders by `_safety`, from the first attempt to pre-empt
        self.reset_stats()

    # Statistics

    def reset_stats(self) -> None:
        self.granted = self.abandoned = self.waited = 0
        self.since = self.clock.now
        self.set_integrals(0, 0, 0)

    def integrals(self) -> tuple[int, int, int]:
        """Those of `capacity`, `in_use` and `waiting`, from `since` until now."""
        now = self.clock.now
        return (
            self._capacity_sum + self.capacity * now,
            self._in_use_sum + self.in_use * now,
            self._waiting_sum + self.waiting * now,
        )

    def set_integrals(self, capacity: int, in_use: int, waiting: int) -> None:
        now = self.clock.now
        self._capacity_sum = capacity - self.capacity * now
        self._in_use_sum = in_use - self.in_use * now
        self._waiting_sum = waiting - self.waiting * now

    def _count_waiting(self, change: int) -> None:
        self.waiting += change
        self._waiting_sum -= change * self.clock.now

    def resize(self, capacity: int) -> None:
        """Holders keep their units, even if there are now too few."""
        self._capacity_sum -= (capacity - self.capacity) * self.clock.now
        self.capacity = capacity
        self.serve()

    # What becomes of a claim

    def join(self, claim: Claim, paused: bool) -> None:
        """A new request. If its units are set aside at once, it is for the caller to fire its rule."""
        if not (paused or self.waiting) and self.in_use + claim.amount <= self.capacity:
            self._give_units(claim)
            return
        self.waiting += 1
        self._waiting_sum -= self.clock.now
        if paused:
            claim.state = PASSED_OVER
        else:
            self._line_up(claim)
            if self.in_use < self.capacity or _preempts(claim):
                self.serve(claim)

    def accept(self, claim: Claim) -> None:
        claim.state, claim.acquisition = HELD, None
        self.granted += 1
        self.waited += self.clock.now - claim.since

    def release(self, claim: Claim) -> None:
        if claim.state is HELD:
            claim.state = GONE
            self._take_units(claim)
        else:
            if claim.state in (WAITING, PASSED_OVER, OFFERED) and not self._status.closed:
                self.abandoned += 1
            self.remove(claim)
        if self._queue:
            self.serve()

    def remove(self, claim: Claim) -> None:
        """As `release`, but no one is served yet."""
        state, claim.state = claim.state, GONE
        if state is HELD or state is OFFERED:
            self._take_units(claim)
        elif state is WAITING or state is PASSED_OVER:
            self._count_waiting(-1)
            if len(self._queue) > 2 * self.waiting + _LEEWAY:
                self._weed()

    def restore(self, claim: Claim, paused: bool) -> None:
        """Takes in a claim that was saved, or that a reload has made anew. No one is served yet."""
        claim.pool = self
        if claim.state is HELD or claim.state is OFFERED:
            self._give_units(claim, anew=False)
        elif claim.state is WAITING:
            self._count_waiting(1)
            if paused:
                claim.state = PASSED_OVER
            else:
                self._line_up(claim)

    def pass_over(self, claim: Claim) -> None:
        """Its state, or its whole actor, has been paused."""
        if claim.state is OFFERED:
            self._withdraw_offer(claim)
        if claim.state is WAITING:
            claim.state = PASSED_OVER
            self.serve()

    def take_back(self, claim: Claim, *, by_mail: bool = False) -> None:
        """Its pause is over. Unless it is to be told `by_mail`, the caller fires its rule as after `join`."""
        if claim.state is PASSED_OVER and not is_paused(claim.owner):
            self._line_up(claim)
            self.serve(None if by_mail else claim)

    def remind(self, claim: Claim) -> None:
        """Tells the actor by mail what has become of its claim."""
        if claim.state is OFFERED:
            self._post.put_notice(claim.owner, _GRANTED)
        elif claim.state is LOST:
            claim.owner.preempted, claim.owner.plain = True, NO_SHORTCUT
            self._post.put_notice(claim.owner, _PREEMPTED)

    # The queue

    def _line_up(self, claim: Claim) -> None:
        claim.state = WAITING
        if not claim.in_heap:
            claim.in_heap = True
            heappush(self._queue, (-claim.rank, claim.ticket, claim))

    def _weed(self) -> None:
        for _, _, claim in self._queue:
            claim.in_heap = claim.state is WAITING
        self._queue[:] = [entry for entry in self._queue if entry[2].in_heap]
        heapify(self._queue)

    def serve(self, caller: Claim | None = None) -> None:
        """Sets units aside for as many as can have them. Each is told by mail, except the `caller`."""
        queue = self._queue
        while queue:
            claim = queue[0][2]
            if claim.state is not WAITING:
                heappop(queue)
                claim.in_heap = False
                continue
            lacking = self.in_use + claim.amount - self.capacity
            victims = self._victims(claim, lacking) if lacking > 0 and _preempts(claim) else ()
            if (lacking > 0 and not victims) or self._status.closed:
                return
            heappop(queue)
            claim.in_heap = False
            for victim in victims:
                self._preempt(victim, claim)
            self.waiting -= 1
            self._waiting_sum += self.clock.now
            self._give_units(claim)
            if claim is not caller:
                self._post.put_notice(claim.owner, _GRANTED)

    # The holders

    def _give_units(self, claim: Claim, anew: bool = True) -> None:
        if anew:
            claim.state = OFFERED
            claim.grant = self.tickets = self.tickets + 1
        self.in_use += claim.amount
        self._in_use_sum -= claim.amount * self.clock.now
        self._holders[claim] = None
        if self._ranked is not None:
            insort(self._ranked, claim, key=_safety)

    def _take_units(self, claim: Claim) -> None:
        self.in_use -= claim.amount
        self._in_use_sum += claim.amount * self.clock.now
        del self._holders[claim]
        if self._ranked is not None:
            del self._ranked[bisect_left(self._ranked, _safety(claim), key=_safety)]

    def _withdraw_offer(self, claim: Claim) -> None:
        self._take_units(claim)
        self._count_waiting(1)
        self._line_up(claim)

    def _victims(self, claim: Claim, lacking: int) -> list[Claim]:
        """The holders that must give way to `claim`, or none if all those of lower rank would not free enough.

        After a cut in the capacity, more is `lacking` than it asks for. That excess is not its to take away.
        """
        if claim.amount > self.capacity:
            return []
        lacking = min(lacking, claim.amount)
        if self._ranked is None:
            self._ranked = sorted(self._holders, key=_safety)
        victims = []
        for holder in reversed(self._ranked):
            if holder.rank >= claim.rank:
                break
            victims.append(holder)
            if (lacking := lacking - holder.amount) <= 0:
                return victims
        return []

    def _preempt(self, victim: Claim, by: Claim) -> None:
        if victim.state is OFFERED:  # it has not begun to use the units, so it need not hear of this
            self._withdraw_offer(victim)
            return
        self._take_units(victim)
        victim.state, victim.by = LOST, by.owner.ref
        self.remind(victim)
