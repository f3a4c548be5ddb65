"""Where mail waits: putting it in, holding it for blocked actors, and giving it up. `Post` delivers it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, MutableSequence
from typing import Any, TypeAlias

from fsm_actors.errors import MailboxFull
from fsm_actors.runtime.core.actor import BY_ORDER, NO_SHORTCUT, Actor
from fsm_actors.runtime.core.entity_refs import PARCEL
from fsm_actors.runtime.core.messages import Envelope, control_in, event_in, sender_of
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.backlog import Backlog, as_backlog
from fsm_actors.runtime.mail.contexts import with_context

Mailboxes: TypeAlias = dict[Actor, MutableSequence[Envelope]]


class MailQueues(Part):
    """An actor's mail lies in up to three queues. From the oldest: `_held`, `_current` and `boxes`."""

    __slots__ = (
        "boxes",
        "ceiling",
        "carrying",
        "remaining",
        "_status",
        "_current",
        "_held",
        "_crowding",
        "_held_count",
    )

    def __init__(self, status: Status, ceiling: int) -> None:
        self.boxes: Mailboxes = {}  # for the next round
        self.ceiling = ceiling
        self.carrying = False  # whether messages take their senders' contexts along
        self._status = status
        self._current: Mailboxes = {}  # what is left of the round that is under way
        self.remaining: list[Actor] = []  # the keys of `_current`, the next one last
        self._held: dict[Actor, Backlog] = {}  # what came while an actor was blocked
        self._held_count = 0
        self._crowding = 0  # the messages in `boxes`, not counting the first for each actor

    # Sending

    def put(self, actor: Actor, envelope: Envelope) -> None:
        if self.carrying:
            envelope = self._carried(actor, envelope)
        box = self.boxes.get(actor)
        if box is None:
            self.boxes[actor] = [envelope]
            return
        if envelope[0] == PARCEL and box[-1][0] == PARCEL:
            self._join_parcels(actor, box[-1][1], envelope)
            return
        self._crowding += 1
        if self._crowding + self._held_count >= self.ceiling and event_in(envelope):
            raise self.overflow()
        box.append(envelope)

    def _carried(self, actor: Actor, envelope: Envelope) -> Envelope:
        actor.plain = NO_SHORTCUT  # which knows nothing of contexts, and so costs other worlds nothing
        if (tracer := self._status.observers.tracer) is not None and event_in(envelope):
            tracer.note_mail(actor.program.model.name, self.size(actor) + 1)
        return with_context(envelope)

    def _join_parcels(self, host: Actor, waiting: Any, envelope: Envelope) -> None:
        """Each entity of the swarm may have one message that does not count, as each actor may."""
        _, parcel, sender, _ = envelope
        if (size := waiting.size + parcel.size) >= self.ceiling and size >= self.ceiling + len(host.root.swarm):
            raise self.overflow(sender.name if sender else "outside", size)
        waiting.items += parcel.items
        waiting.size = size

    def put_if_empty(self, actor: Actor, envelope: Envelope) -> bool:
        """Posts a message if the actor is sure to have no other, and so has room for it, and `put` would do no more."""
        if actor in self.boxes or self.remaining or actor in self._held or self.carrying:
            return False
        self.boxes[actor] = [envelope]
        return True

    def put_notice(self, actor: Actor, envelope: Envelope) -> None:
        """Posts a message that the world owes the actor. There is no sender to refuse it to, so no ceiling applies."""
        self.boxes.setdefault(actor, []).append(self._carried(actor, envelope) if self.carrying else envelope)

    def with_extra_room(self, usual: int, room: int, send: Callable[[], object]) -> None:
        """Calls `send` with the `usual` ceiling raised by `room`.

        Afterwards the ceiling stays raised by as much as `send` has posted, and by the mail that is being held.
        """
        before, self.ceiling = self._crowding, usual + room
        try:
            send()
        finally:
            self.ceiling = usual + max(0, self._crowding - before) + self._held_count

    def overflow(self, swarm: str = "", envelopes: int = 0) -> Any:
        """Stops the world, whatever any actor's `on_error` says. A `swarm` may have `envelopes` that are in no box."""
        if isinstance(failure := self._status.failure, MailboxFull):
            return failure
        names = Counter(sender.name if sender else "outside" for sender in map(sender_of, self.all_envelopes()))
        names += Counter({swarm: envelopes})
        top = ", ".join(f"{name!r} ({count:,})" for name, count in sorted(names.items(), key=lambda n: (-n[1], n))[:5])
        advice = "look for mail that multiplies, or raise World(max_mail=...)"
        return self._status.fail_instead(
            MailboxFull(f"{self.ceiling:,} messages are waiting, most from {top}; {advice}")
        )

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

    def hold(self, actor: Actor, envelope: Envelope) -> None:
        (self._held.get(actor) or self._held.setdefault(actor, Backlog())).append(envelope)
        self._held_count += 1
        if self._held_count >= self.ceiling:
            self.overflow()

    def held_for(self, actor: Actor) -> int:
        return len(self._held.get(actor, ()))

    def newest_held(self, actor: Actor) -> Iterator[Envelope]:
        return reversed(self._held.get(actor, ()))

    def next_held(self, actor: Actor) -> Envelope:
        envelope = self._held[actor].popleft()
        self._held_count -= 1
        if not self._held[actor]:
            del self._held[actor]
        return envelope

    def replace_held(self, actor: Actor, envelopes: Iterable[Envelope] = ()) -> Collection[Envelope]:
        """Returns the messages that were held before."""
        old, new = self._held.pop(actor, ()), Backlog(envelopes) if envelopes else ()
        if new:
            self._held[actor] = new
        self._held_count += len(new) - len(old)
        return old

    # Looking at mailboxes

    @property
    def backlog(self) -> int:
        """How many messages count against the ceiling."""
        return self._crowding + self._held_count

    def waiting(self, actor: Actor) -> Iterator[Envelope]:
        """An actor's mail, oldest first."""
        for queues in (self._held, self._current, self.boxes):
            yield from queues.get(actor, ())

    def all_envelopes(self) -> Iterator[Envelope]:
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

    def rewrite(self, actor: Actor, change: Callable[[Envelope], Envelope]) -> None:
        """Replaces each waiting message by one of the same kind."""
        for queues in (self._held, self._current, self.boxes):
            if queue := queues.get(actor):
                queues[actor] = Backlog(map(change, queue))

    # Mail that is never handled

    def take_oldest(self, actor: Actor, sender: object) -> Envelope | None:
        """Takes out the oldest event that came from outside or from `sender`, to make room."""
        for backlog in self._backlogs(actor):
            if envelope := backlog.take_oldest(sender):
                self._crowding -= backlog is self.boxes.get(actor)
                if backlog is self._held.get(actor):
                    self._held_count -= 1
                    if not backlog:
                        del self._held[actor]
                return envelope
        return None

    def drop(self, actor: Actor, envelope: Envelope, error: Exception) -> None:
        """Gives up a message for which there is no room."""
        _, _, _, ask = envelope
        self._status.counters.dropped += 1
        actor.note("debug", "mail dropped", cause=str(error))
        if ask is not None:
            ask.fail(error)

    def dead_letter(self, actor: Actor, envelope: Envelope) -> None:
        """Gives up a message for an actor that has ended."""
        if (control := control_in(envelope)) is not None:
            actor.lose(control)
        if carried := event_in(envelope):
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
                    for envelope in boxes.pop(actor):
                        self.dead_letter(actor, envelope)
        self.remaining.clear()

    # Saving

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if not self.size(actor):
            return
        if not writer.hashing:
            queues: dict[str, Any] = {"held": self._held, "this_round": self._current, "mail": self.boxes}
            saved |= {key: writer.mail(actor, queue[actor]) for key, queue in queues.items() if queue.get(actor)}
        elif mail := writer.mail(actor, self.waiting(actor)):  # a digest does not tell which round a message is in
            saved["mail"] = mail

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if "held" in saved and actor.alive:
            self.replace_held(actor, reader.mail(saved["held"]))
        if saved.get("this_round"):
            self._current[actor] = reader.mail(saved["this_round"])
        if saved.get("mail"):
            self.boxes.setdefault(actor, []).extend(reader.mail(saved["mail"]))
            self._crowding += len(saved["mail"]) - 1

    def clear(self) -> None:
        self.boxes.clear()
        self._current, self.remaining, self._held = {}, [], {}
        self._crowding = self._held_count = 0
