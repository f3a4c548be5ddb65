"""Mailboxes, and their delivery in rounds.

A round first wakes the coroutines that are ready, and then gives each actor that has mail its letters: first in,
first out, with the actors in spawn order or shuffled. What is sent meanwhile is for the next round. A sender only
appends to a list, so it never runs the receiver's code.

An *operation* is the opening of a round, one wake-up, or one letter. `deliver` can stop after any operation and go on
later. So `position`, the count of operations so far, tells exactly where in a run an input from outside came in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, MutableSequence, Sized
from typing import Any, Final, Protocol, TypeAlias

from fsm_actors.chart.events import BUBBLE
from fsm_actors.engine.run.settle import note_outcome, settle
from fsm_actors.errors import MailboxFull
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.letters import Letter, control_in, event_in, sender_of
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.shuffling import Occasion, Rank, rank_by
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.backlog import Backlog, as_backlog, split
from fsm_actors.runtime.mail.wakeups import Wakeups
from fsm_actors.stored import integer

Mailboxes: TypeAlias = dict[Actor, MutableSequence[Letter]]

UNLIMITED: Final = (1 << 30) - 1  # the largest integer that CPython counts with at full speed
_NO_LETTERS: Final[Iterator[Letter]] = iter(())


class BlockedSenders(Protocol):
    """Those who wait for room in a mailbox. They are let in as a round opens."""

    @property
    def queues(self) -> Sized: ...
    def expect_room(self, actors: Iterable[Actor]) -> None: ...
    def admit(self) -> None: ...


class Post(Part):
    """An actor's mail lies in up to three queues. From the oldest: `_held`, `_current` and `boxes`."""

    __slots__ = (
        *("boxes", "position", "ceiling", "wakeups", "senders"),
        *("_status", "_current", "remaining", "_held", "_crowding", "_held_count", "_order_key"),
    )
    senders: BlockedSenders

    def __init__(self, status: Status, ceiling: int) -> None:
        self.boxes: Mailboxes = {}  # for the next round
        self.position = 0
        self.ceiling = ceiling
        self.wakeups: Wakeups[Any] = Wakeups()
        self._status = status
        self._current: Mailboxes = {}  # what is left of the round that is under way
        self.remaining: list[Actor] = []  # the keys of `_current`, the next one last
        self._held: dict[Actor, Backlog] = {}  # what came while an actor was blocked
        self._held_count = 0
        self._order_key = 0  # with random activation, that of the round under way
        self._crowding = 0  # the letters in `boxes` but the first of each, of which there are no more than actors

    # Sending

    def put(self, actor: Actor, letter: Letter) -> None:
        box = self.boxes.get(actor)
        if box is None:
            self.boxes[actor] = [letter]
            return
        self._crowding += 1
        if self._crowding + self._held_count >= self.ceiling and event_in(letter):
            raise self._overflow()
        box.append(letter)

    def put_if_empty(self, actor: Actor, letter: Letter) -> bool:
        """Posts a letter if the actor is sure to have no other, and so has room for it."""
        if actor in self.boxes or self.remaining or actor in self._held:
            return False
        self.boxes[actor] = [letter]
        return True

    def put_notice(self, actor: Actor, letter: Letter) -> None:
        """Posts a letter that the world owes the actor. There is no sender to refuse it to, so no ceiling applies."""
        self.boxes.setdefault(actor, []).append(letter)

    def with_extra_room(self, usual: int, room: int, send: Callable[[], object]) -> None:
        """Raises the `usual` ceiling by `room` during `send`, and then by what that posted and what is being held."""
        before, self.ceiling = self._crowding, usual + room
        try:
            send()
        finally:
            self.ceiling = usual + max(0, self._crowding - before) + self._held_count

    def _overflow(self) -> BaseException:
        """Stops the world, whatever any actor's `on_error` says."""
        if isinstance(failure := self._status.failure, MailboxFull):
            return failure
        names = Counter(sender.name if sender else "outside" for sender in map(sender_of, self.all_letters()))
        top = ", ".join(f"{name!r} ({count:,})" for name, count in sorted(names.items(), key=lambda n: (-n[1], n))[:5])
        advice = "look for mail that multiplies, or raise World(max_mail=...)"
        return self._status.fail_instead(
            MailboxFull(f"{self.ceiling:,} messages are waiting, most from {top}; {advice}")
        )

    # Delivering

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
        ready, blocked, letters = wakeups.ready if wakes else (), self.senders.queues, _NO_LETTERS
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
                    and not (self._crowding or ready or blocked or status.failure)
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
                for letter in (letters := iter(box)):
                    name, event, actor.sender, ask = letter
                    if name not in actor.plain:
                        actor.receive(letter)
                        continue
                    # This is the shortcut: for these names, `settle.receive` would do no more than call their route.
                    # Two calls fewer for each letter make a ring of actors a third faster.
                    slot, route, _ = actor.plain[name]
                    if ask is None:
                        if route[actor.at[slot]](actor, event) is BUBBLE:
                            actor.unhandled(letter)  # type: ignore[arg-type]  # only events are in `plain`
                    else:
                        actor.request = ask
                        reply = route[actor.at[slot]](actor, event)
                        actor.request = None
                        if reply is None or reply is BUBBLE:
                            note_outcome(actor, letter, reply)  # type: ignore[arg-type]
                        else:
                            ask.resolve(reply)
                    if actor.work is not None:
                        settle(actor, event)
                        actor.conclude()
                actor.sender = None
        except BaseException:  # an exception from a signal handler can come at any line
            if rest := Backlog(letters):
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

    def deliver_to(self, actor: Actor, letters: MutableSequence[Letter]) -> None:
        """One actor's share of a round, for a caller that has taken the mail with `take_all` and orders it itself."""
        self._current[actor] = letters
        self.remaining.append(actor)
        self.deliver(UNLIMITED, 0)

    def take_all(self) -> Mailboxes:
        """Takes out the next round's mail."""
        mail, self._crowding = self.boxes.copy(), 0
        self.boxes.clear()
        return mail

    def put_back(self, mail: Mailboxes) -> None:
        """Undoes `take_all`, while no other mail waits."""
        self.boxes.update(mail)
        self._crowding = sum(len(box) - 1 for box in self.boxes.values())

    # Mail for actors that are blocked

    def hold(self, actor: Actor, letter: Letter) -> None:
        (self._held.get(actor) or self._held.setdefault(actor, Backlog())).append(letter)
        self._held_count += 1
        if self._held_count >= self.ceiling:
            self._overflow()

    def held_for(self, actor: Actor) -> int:
        return len(self._held.get(actor, ()))

    def next_held(self, actor: Actor) -> Letter:
        letter = self._held[actor].popleft()
        self._held_count -= 1
        if not self._held[actor]:
            del self._held[actor]
        return letter

    def replace_held(self, actor: Actor, letters: Iterable[Letter] = ()) -> Collection[Letter]:
        """Returns the letters that were held before."""
        old, new = self._held.pop(actor, ()), Backlog(letters) if letters else ()
        if new:
            self._held[actor] = new
        self._held_count += len(new) - len(old)
        return old

    # Looking at mailboxes

    @property
    def backlog(self) -> int:
        """How many letters count against the ceiling."""
        return self._crowding + self._held_count

    def waiting(self, actor: Actor) -> Iterator[Letter]:
        """An actor's mail, oldest first."""
        for queues in (self._held, self._current, self.boxes):
            yield from queues.get(actor, ())

    def all_letters(self) -> Iterator[Letter]:
        return (one for queues in (self._held, self._current, self.boxes) for queue in queues.values() for one in queue)

    def size(self, actor: Actor) -> int:
        return len(self._held.get(actor, ())) + len(self._current.get(actor, ())) + len(self.boxes.get(actor, ()))

    def is_full(self, actor: Actor) -> bool:
        """Only events take up room; control messages do not."""
        room = actor.settings.mailbox
        return self.size(actor) >= room and sum(backlog.events for backlog in self._backlogs(actor)) >= room

    def addressees(self) -> list[Actor]:
        """Those who have mail in this round or the next."""
        return [*self._current, *self.boxes]

    def is_addressee(self, actor: Actor) -> bool:
        return actor in self.boxes or actor in self._current

    def addressees_since(self, mark: Any) -> tuple[list[Actor] | None, Any]:
        """Those who have joined the `addressees` since this method gave `mark` (None if unknown), and a new mark."""
        round_then, newest_then = mark or (None, None)
        new: list[Actor] | None = []
        for actor, box in reversed(self.boxes.items()):
            if box is newest_then:
                break
            new.append(actor)  # type: ignore[union-attr]
        else:
            new = new if self._current else None
        mark = self.remaining, next(reversed(self.boxes.values()), None)
        return new if round_then is self.remaining else None, mark

    def _backlogs(self, actor: Actor) -> Iterator[Backlog]:
        if actor in self._held:
            yield self._held[actor]
        for boxes in (self._current, self.boxes):
            if actor in boxes:
                boxes[actor] = box = as_backlog(boxes[actor])
                yield box

    def rewrite(self, actor: Actor, change: Callable[[Letter], Letter]) -> None:
        """Replaces each waiting letter by one of the same kind."""
        for queues in (self._held, self._current, self.boxes):
            if queue := queues.get(actor):
                queues[actor] = Backlog(map(change, queue))

    # Mail that is never handled

    def take_oldest(self, actor: Actor, sender: object) -> Letter | None:
        """Takes out the oldest event that came from outside or from `sender`, to make room."""
        for backlog in self._backlogs(actor):
            if letter := backlog.take_oldest(sender):
                self._crowding -= backlog is self.boxes.get(actor)
                if backlog is self._held.get(actor):
                    self._held_count -= 1
                    if not backlog:
                        del self._held[actor]
                return letter
        return None

    def drop(self, actor: Actor, letter: Letter, error: Exception) -> None:
        """Gives up a letter for which there is no room."""
        _, _, _, ask = letter
        self._status.counters.dropped += 1
        actor.note("debug", "mail dropped", cause=str(error))
        if ask is not None:
            ask.fail(error)

    def dead_letter(self, actor: Actor, letter: Letter) -> None:
        """Gives up a letter for an actor that has ended."""
        if (control := control_in(letter)) is not None:
            actor.lose(control)
        if carried := event_in(letter):
            name, event, sender, ask = carried
            self._status.counters.dead_letters += 1
            actor.note("warning", "dead letter", event_name=name, sender=sender and sender.name)
            self._status.observers.notify("on_dead_letter", actor.name, event, sender)
            if ask is not None:
                ask.fail(actor.ended_before(f"answer {name!r}"))

    def close(self) -> None:
        """All actors have ended, so all mail that is still waiting is dead."""
        for boxes in (self._current, self.boxes):
            while boxes:
                for actor in sorted(boxes, key=BY_ORDER):
                    for letter in boxes.pop(actor):
                        self.dead_letter(actor, letter)
        self.remaining.clear()

    # Saving

    def save(self, saved: Saved) -> None:
        saved["counters"]["beats"], saved["limits"]["max_mail"] = self.position, self.ceiling
        if self._status.shuffler and self.remaining:
            saved["round_order"] = f"{self._order_key:x}"

    def load(self, saved: Saved) -> None:
        self.position, self._order_key = integer(saved["counters"]["beats"], 0), int(saved.get("round_order", "0"), 16)
        self.ceiling = max(self.ceiling, integer(saved["limits"]["max_mail"], 1))

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if not self.size(actor):
            return
        if not writer.hashing:
            queues: dict[str, Any] = {"held": self._held, "this_round": self._current, "mail": self.boxes}
            saved |= {key: writer.mail(actor, queue[actor]) for key, queue in queues.items() if queue.get(actor)}
        elif mail := writer.mail(actor, self.waiting(actor)):  # a digest does not tell which round a letter is in
            saved["mail"] = mail

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if "held" in saved and actor.alive:
            self.replace_held(actor, reader.mail(saved["held"]))
        if saved.get("this_round"):
            self._current[actor] = reader.mail(saved["this_round"])
        if saved.get("mail"):
            self.boxes.setdefault(actor, []).extend(reader.mail(saved["mail"]))
            self._crowding += len(saved["mail"]) - 1

    def finish_loading(self) -> None:
        rank = rank_by(self._order_key) if self._status.shuffler else BY_ORDER
        self.remaining = sorted(self._current, key=rank, reverse=True)

    def clear(self) -> None:
        self.boxes.clear()
        self.wakeups.clear()
        self._current, self.remaining, self._held = {}, [], {}
        self._crowding = self._held_count = 0
