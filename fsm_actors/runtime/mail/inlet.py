"""Where mail comes in through a reference: the bounds of mailboxes, senders that wait for room, and other threads."""

from __future__ import annotations

from _thread import get_ident
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fsm_actors.errors import MailboxFull, UsageError
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.messages import Envelope, control_in, event_in, sender_of
from fsm_actors.runtime.core.saving import Part
from fsm_actors.runtime.core.status import CURRENT, Status
from fsm_actors.runtime.core.waiters import Waiter
from fsm_actors.runtime.mail.contexts import with_context
from fsm_actors.runtime.mail.post import Post


class Inlet(Part):
    __slots__ = ("queues", "may_have_room", "from_threads", "_status", "_loop", "_post", "_thread")

    def __init__(self, status: Status, post: Post) -> None:
        self.queues: dict[Actor, OrderedDict[Waiter, Envelope]] = {}  # the senders that wait for room
        self.may_have_room: dict[Actor, None] = {}  # those of `queues` that have had mail since `admit` last ran
        self.from_threads: deque[tuple[Actor, Envelope]] = deque()
        self._status, self._loop, self._post = status, status.loop, post
        self._thread = 0  # that of a live world which has been opened
        post.senders = self

    def send_nowait(self, actor: Actor, name: str, event: Any) -> None:
        if self._thread and self._thread != get_ident():
            self.send_threadsafe(actor, (name, event, None, None))
        elif not self.enter_if_simple(actor, (name, event, None, None)):
            if self.must_wait(actor):
                raise MailboxFull(
                    f"the mailbox of {actor.name!r} holds its limit of {actor.settings.mailbox:,}; "
                    "use `await ref.send(...)` to wait for room, or spawn with a larger `mailbox` or an `overflow`"
                )
            self.enter(actor, (name, event, self._status.sender(), None))

    def send_control(self, actor: Actor, envelope: Envelope) -> None:
        if self._thread and self._thread != get_ident():
            self.send_threadsafe(actor, envelope)
        else:
            self.enter(actor, envelope)

    def enter_if_simple(self, actor: Actor, envelope: Envelope) -> bool:
        """Posts a message if there is nothing for `enter` to check or record. That is the usual, quick case."""
        if self.from_threads or self.queues or not actor.alive or self._status.journal is not None or CURRENT.get():
            return False
        if not self._post.put_if_empty(actor, envelope):
            return False
        if (bell := self._loop.bell) is not None and not bell.done():
            bell.set_result(None)
        return True

    def enter(self, actor: Actor, envelope: Envelope, *, outside: bool | None = None) -> bool:
        """Posts a message that may come from outside, by the actor's overflow policy. False if any message was lost."""
        status, post = self._status, self._post
        if (self.from_threads or status.journal is not None) and (status.is_outside() if outside is None else outside):
            if self.from_threads and not status.inside:  # a replay could not put them in the middle of an operation
                self.take_from_threads()
            if status.journal is not None:
                status.journal.note_message(actor, envelope)
        if not actor.alive:
            post.dead_letter(actor, envelope)
            return False
        overflow, lost = actor.settings.overflow, None
        if overflow != "wait" and control_in(envelope) is None and post.is_full(actor):
            lost = (overflow == "drop_oldest" and post.take_oldest(actor, sender_of(envelope))) or envelope
            name, *_ = event_in(lost) or lost
            post.drop(actor, lost, MailboxFull(f"the mailbox of {actor.name!r} was full, so it dropped {name!r}"))
        if lost is not envelope:
            post.put(actor, envelope)
        status.loop.wake()
        return lost is None

    # Senders that wait for room

    def must_wait(self, actor: Actor) -> bool:
        """Whether a sender must wait for room in the mailbox.

        A sender from outside also waits behind earlier ones. The world's own code does not, since a replay cannot know
        who was waiting outside.
        """
        in_line = actor in self.queues and self._status.is_outside()
        return actor.settings.overflow == "wait" and (in_line or self._post.is_full(actor)) and actor.alive

    def line_up(self, actor: Actor, waiter: Waiter, envelope: Envelope) -> None:
        self.queues.setdefault(actor, OrderedDict())[waiter] = (
            with_context(envelope) if self._post.carrying else envelope
        )
        self.may_have_room[actor] = None  # its turn may be under way

    def leave_line(self, actor: Actor, waiter: Waiter) -> None:
        if (queue := self.queues.get(actor)) and queue.pop(waiter, None) and not queue:
            self._dissolve(actor)

    def _dissolve(self, actor: Actor) -> OrderedDict[Waiter, Envelope]:
        self.may_have_room.pop(actor, None)
        return self.queues.pop(actor)

    def expect_room(self, actors: Iterable[Actor]) -> None:
        """These actors are about to handle mail."""
        self.may_have_room.update({actor: None for actor in actors if actor in self.queues})

    def admit(self) -> None:
        """Lets waiting senders in, first come, first served.

        Of those that get in together, the ones from outside go first, as that is where a replay puts their messages.
        """
        served, self.may_have_room = self.may_have_room, {}
        for actor in sorted(served, key=BY_ORDER):
            queue, room = self.queues[actor], actor.settings.mailbox - self._post.size(actor)
            admitted = [queue.popitem(last=False) for _ in range(min(room, len(queue)))]
            for waiter, envelope in sorted(admitted, key=lambda entry: entry[0].job is not None):
                try:
                    self.enter(actor, envelope, outside=waiter.job is None)
                except MailboxFull as error:
                    waiter.fail(error)
                waiter.resolve()
            if not queue:
                del self.queues[actor]

    def turn_away(self, actor: Actor) -> None:
        """The actor has ended, so the mail that waits for room becomes dead letters. A recording needs no note."""
        for waiter, envelope in self._dissolve(actor).items() if actor in self.queues else ():
            self._post.dead_letter(actor, envelope)
            waiter.resolve()

    # Other threads

    def bind_to_thread(self) -> None:
        """From now on, plain calls from any other thread take the way of `send_threadsafe`."""
        self._thread = get_ident()

    def refuse_other_thread(self, call: str) -> None:
        if self._thread and self._thread != get_ident() and not self._status.closed:
            raise UsageError(
                f"{call} was called from another thread than the live world's; "
                "call it in async code, or have an actor do it on an event from ref.send_threadsafe"
            )

    def send_threadsafe(self, actor: Actor, envelope: Envelope) -> None:
        post, status = self._post, self._status
        if len(self.from_threads) + post.backlog + 1 >= post.ceiling and not status.closed:
            raise MailboxFull(f"{post.ceiling:,} messages are waiting; send more slowly, or raise World(max_mail=...)")
        self.from_threads.append((actor, with_context(envelope) if post.carrying else envelope))
        if status.closed:  # this is asked only now, as the world may close at any moment
            self.close()
        else:
            status.loop.wake_from_thread()

    def take_from_threads(self) -> None:
        arrived = [self.from_threads.popleft() for _ in range(len(self.from_threads))]
        with self._status.running:  # so that `enter` does not come back here
            for actor, envelope in arrived:
                try:
                    self.enter(actor, envelope, outside=True)
                except MailboxFull as error:  # the world is failing, and the sender is out of reach
                    self._post.drop(actor, envelope, error)

    def close(self) -> None:
        with suppress(IndexError):  # several threads may be at it
            while True:
                self._post.dead_letter(*self.from_threads.popleft())

    def clear(self) -> None:
        self.from_threads.clear()
