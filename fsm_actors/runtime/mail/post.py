"""The delivery of mail, in rounds.

A round first wakes the coroutines that are ready, and then gives each actor that has mail its messages: first in,
first out, with the actors in spawn order or shuffled. What is sent meanwhile is for the next round. A sender only
appends to a list, so it never runs the receiver's code.

An *operation* is the opening of a round, one wake-up, or one message. `deliver` can stop after any operation and go on
later. So `position`, the count of operations so far, tells exactly where in a run an input from outside came in.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSequence, Sized
from typing import Any, Final, Protocol

from fsm_actors.chart.events import BUBBLE
from fsm_actors.engine.run.offering import defer, note_outcome
from fsm_actors.engine.run.records import KEPT
from fsm_actors.engine.run.settle import settle
from fsm_actors.json_checks import integer
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.saving import Saved
from fsm_actors.runtime.core.shuffling import Occasion, Rank, rank_by
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.backlog import Backlog, split
from fsm_actors.runtime.mail.queues import MailQueues
from fsm_actors.runtime.mail.wakeups import Wakeups

UNLIMITED: Final = (1 << 30) - 1  # the largest integer that CPython counts with at full speed
_NO_MAIL: Final[Iterator[Envelope]] = iter(())


class BlockedSenders(Protocol):
    """Those who wait for room in a mailbox. They are let in as a round opens."""

    @property
    def queues(self) -> Sized: ...
    def expect_room(self, actors: Iterable[Actor]) -> None: ...
    def admit(self) -> None: ...


class Post(MailQueues):
    __slots__ = ("position", "wakeups", "senders", "_order_key")
    senders: BlockedSenders

    def __init__(self, status: Status, ceiling: int) -> None:
        super().__init__(status, ceiling)
        self.position = 0
        self.wakeups: Wakeups[Any] = Wakeups()
        self._order_key = 0  # with random activation, that of the round under way

    @property
    def mid_round(self) -> bool:
        return bool(self.remaining or self.wakeups.batch)

    def deliver(self, quota: int, rounds: int, wakes: bool = True) -> int:
        """Makes up to `quota` operations and opens up to `rounds` rounds. Returns how many rounds are left.

        It stops early when the mail runs out, or when a round opens with coroutines to wake.
        """
        status, wakeups = self._status, self.wakeups
        if wakeups.batch and wakes:
            return rounds
        remaining, current, boxes, left, allowed = self.remaining, self._current, self.boxes, quota, rounds
        ready, blocked, envelopes = wakeups.ready if wakes else (), self.senders.queues, _NO_MAIL
        space = status.space
        status.inside += 1  # `with status.running` would add a twentieth to the time of an ask
        try:
            while True:
                if remaining:
                    if not left:
                        break
                    actor = remaining.pop()
                    box = current.pop(actor)
                    left -= len(box)
                elif (
                    len(boxes) == 1
                    and not (self._crowding or ready or blocked or space or status.failure)
                    and left > 1
                    and rounds
                ):
                    actor, box = boxes.popitem()  # a round for one actor needs no ordering
                    rounds -= 1
                    left -= 1 + len(box)
                else:
                    if blocked and left and rounds and not status.failure:
                        self.position += quota - left  # a recording notes where the senders get in
                        status.counters.mail += quota - left
                        quota = left
                        self.senders.admit()
                    if not (left and rounds and (boxes or ready)) or status.failure:
                        break
                    self._current, self.boxes = current, boxes = boxes, current
                    rank = self._shuffle(quota - left - (allowed - rounds)) if status.shuffler else BY_ORDER
                    self.remaining = remaining = sorted(current, key=rank, reverse=True)
                    if blocked:
                        self.senders.expect_room(current)
                    self._crowding = 0
                    if space is not None:
                        space.begin_round()
                    rounds -= 1
                    left -= 1
                    if ready:
                        wakeups.open_batch()
                        break
                    continue
                if left < 0:
                    box, current[actor] = split(box, len(box) + left)
                    left = 0
                    remaining.append(actor)
                for envelope in (envelopes := iter(box)):
                    name, event, actor.sender, ask = envelope
                    if name not in actor.plain:
                        actor.receive(envelope)
                        continue
                    # This is the shortcut: for these names, `settle.receive` would only call their route and settle.
                    # Two calls fewer for each message make a ring of actors a third faster.
                    slot, route, _, settles = actor.plain[name]
                    if ask is None:
                        if (reply := route[actor.at[slot]](actor, event)) is BUBBLE:
                            actor.unhandled(envelope)  # type: ignore[arg-type]  # only events are in `plain`
                    else:
                        actor.request = ask
                        reply = route[actor.at[slot]](actor, event)
                        actor.request = None
                        if reply is None or reply is BUBBLE or (settles and reply is not KEPT):
                            note_outcome(actor, envelope, reply)  # type: ignore[arg-type]
                        elif not settles:
                            ask.resolve(reply)
                    if settles or actor.work is not None:
                        if reply is KEPT:
                            defer(actor, envelope)  # type: ignore[arg-type]
                        settle(actor, event)
                        if actor.work is not None:
                            actor.conclude()
                actor.sender = None
        except BaseException:  # an exception from a signal handler can come at any line
            if rest := Backlog(envelopes):
                left += len(rest)
                if actor not in current:
                    remaining.append(actor)
                current[actor] = Backlog([*rest, *current.get(actor, ())])
            raise
        finally:
            status.inside -= 1
            self.position += quota - left
            status.counters.mail += quota - left - (allowed - rounds)
        return rounds

    def skip_to(self, position: int) -> None:
        """For a replay whose mail has run out before the position of its next input."""
        self.position = position

    def _shuffle(self, uncounted: int) -> Rank:
        """The order of a round. It goes by the count of events, which no mere look at an actor adds to."""
        status = self._status
        assert status.shuffler is not None
        self._order_key = status.shuffler.key(Occasion.ROUND, status.clock.now, status.counters.mail + uncounted)
        rank = rank_by(self._order_key)
        self.wakeups.sort(lambda wakeup: rank(wakeup[0].actor))
        return rank

    def count_operation(self) -> None:
        """A coroutine has been woken."""
        self.position += 1

    def deliver_to(self, actor: Actor, envelopes: MutableSequence[Envelope]) -> None:
        """One actor's share of a round, for a caller that has taken the mail with `take_all` and orders it itself."""
        self._current[actor] = envelopes
        self.remaining.append(actor)
        self.deliver(UNLIMITED, 0)

    # Saving

    def save(self, saved: Saved) -> None:
        saved["counters"]["beats"], saved["limits"]["max_mail"] = self.position, self.ceiling
        if self._status.shuffler and self.remaining:
            saved["round_order"] = f"{self._order_key:x}"

    def load(self, saved: Saved) -> None:
        self.position, self._order_key = integer(saved["counters"]["beats"], 0), int(saved.get("round_order", "0"), 16)
        self.ceiling = max(self.ceiling, integer(saved["limits"]["max_mail"], 1))

    def finish_loading(self) -> None:
        rank = rank_by(self._order_key) if self._status.shuffler else BY_ORDER
        self.remaining = sorted(self._current, key=rank, reverse=True)

    def clear(self) -> None:
        super().clear()
        self.wakeups.clear()
