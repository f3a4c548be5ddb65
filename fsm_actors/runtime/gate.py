"""Where mail enters through a reference: the bounds of mailboxes, back-pressure, and other threads."""

from __future__ import annotations

from _thread import get_ident
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import MailboxFull, UsageError
from fsm_actors.runtime.control import Control, event_in
from fsm_actors.runtime.post import BY_ORDER
from fsm_actors.runtime.waits import ActorWait, Waiter, checkpoint

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel


class Gate:
    __slots__ = ("kernel", "queues", "served", "thread", "foreign")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.queues: dict[Actor, OrderedDict[Waiter, Letter]] = {}  # senders that wait for room
        self.served: dict[Actor, None] = {}  # those of `queues` that may have gained room since `admit` last ran
        self.thread = 0  # that of a live world which has been opened
        self.foreign: deque[tuple[Actor, Letter]] = deque()  # from other threads

    def is_full(self, actor: Actor) -> bool:
        """Only events take up room; control letters do not."""
        post, room = self.kernel.post, actor.settings.mailbox
        return post.size(actor) >= room and sum(backlog.events for backlog in post.backlogs(actor)) >= room

    def must_wait(self, actor: Actor) -> bool:
        """The world's own code goes by the room alone, since a replay does not know who waits outside."""
        in_line = actor in self.queues and self.kernel.outside()
        return actor.settings.overflow == "wait" and (in_line or self.is_full(actor)) and actor.alive

    def slip_in(self, actor: Actor, letter: Letter) -> bool:
        """Posts a letter from outside if there is nothing for `enter` to check: the usual case, and a quick one."""
        kernel = self.kernel
        post = kernel.post
        if actor in post.boxes or post.turn or actor.ties.held or self.foreign or self.queues or not actor.alive:
            return False
        if kernel.journal is not None or kernel.jobs.known:
            return False
        post.boxes[actor] = [letter]
        if (bell := kernel.driver.bell) is not None and not bell.done():
            bell.set_result(None)
        return True

    def send_nowait(self, actor: Actor, name: str, event: Any) -> None:
        if self.thread and self.thread != get_ident():
            self.send_threadsafe(actor, (name, event, None, None))
            return
        if self.slip_in(actor, (name, event, None, None)):
            return
        if self.must_wait(actor):
            raise MailboxFull(
                f"the mailbox of {actor.name!r} holds its limit of {actor.settings.mailbox:,}; "
                "use `await ref.send(...)` to wait for room, or spawn with a larger `mailbox` or an `overflow`"
            )
        self.enter(actor, (name, event, self.kernel.jobs.sender(), None))

    def order(self, actor: Actor, letter: Letter) -> None:
        if self.thread and self.thread != get_ident():
            self.send_threadsafe(actor, letter)
        else:
            self.enter(actor, letter)

    def refuse_other_thread(self, call: str) -> None:
        if self.thread and self.thread != get_ident() and not self.kernel.closed:
            raise UsageError(
                f"{call} was called from another thread than the live world's; "
                "call it in async code, or have an actor do it on an event from ref.send_threadsafe"
            )

    async def send(self, actor: Actor, name: str, event: Any, ask: Any = None) -> None:
        if self.kernel.driver.in_other_thread():
            self.send_threadsafe(actor, (name, event, None, None))  # an ask was refused before it got here
            return
        if self.slip_in(actor, (name, event, None, ask)):
            return
        letter = (name, event, self.kernel.jobs.sender(), ask)
        if not self.must_wait(actor):
            if not self.enter(actor, letter):  # a loop that sends to a dead or dropping actor must yield too
                await (checkpoint() if self.kernel.jobs.attached() is None else self.kernel.agenda.sleep(0))
            return
        waiter = ActorWait(actor, f"room in the mailbox of {actor.name!r}")
        waiter.refuse_deadlock()
        self.queues.setdefault(actor, OrderedDict())[waiter] = letter
        self.served[actor] = None  # its turn may be under way
        try:
            await waiter.wait()
        except BaseException:
            if (queue := self.queues.get(actor)) and queue.pop(waiter, None) and not queue:
                self._dissolve(actor)
            raise

    def _dissolve(self, actor: Actor) -> OrderedDict[Waiter, Letter]:
        self.served.pop(actor, None)
        return self.queues.pop(actor)

    def expect_room(self, actors: Iterable[Actor]) -> None:
        """These actors are about to handle mail."""
        self.served.update({actor: None for actor in actors if actor in self.queues})

    def admit(self) -> None:
        """Lets waiting senders in, first come, first served. Due as a round opens.

        Of those that get in together, the ones from outside go first: that is where a replay puts their letters.
        """
        served, self.served = self.served, {}
        for actor in sorted(served, key=BY_ORDER):
            queue, room = self.queues[actor], actor.settings.mailbox - self.kernel.post.size(actor)
            admitted = [queue.popitem(last=False) for _ in range(min(room, len(queue)))]
            for waiter, letter in sorted(admitted, key=lambda entry: entry[0].job is not None):
                try:
                    self.enter(actor, letter, outside=waiter.job is None)
                except MailboxFull as error:
                    waiter.fail(error)
                waiter.resolve()
            if not queue:
                del self.queues[actor]

    def turn_away(self, actor: Actor) -> None:
        """The mail of those who wait for room at an actor that has ended. It changes nothing, so it is no input."""
        for waiter, letter in self._dissolve(actor).items():
            self.kernel.post.bury(actor, letter)
            waiter.resolve()

    def enter(self, actor: Actor, letter: Letter, *, outside: bool | None = None) -> bool:
        """Posts a letter that may come from outside, by the actor's overflow policy. False if any was lost."""
        kernel = self.kernel
        if (self.foreign or kernel.journal is not None) and (kernel.outside() if outside is None else outside):
            if self.foreign and not kernel.inside:  # never within a coroutine's beat, where no replay could put it
                self.take_foreign()
            if kernel.journal is not None:
                kernel.journal.note("letter", actor, letter)
        post = kernel.post
        if not actor.alive:
            post.bury(actor, letter)
            return False
        overflow, lost = actor.settings.overflow, None
        if overflow != "wait" and type(letter[0]) is not Control and self.is_full(actor):
            lost = (overflow == "drop_oldest" and post.take_oldest(actor, letter[2])) or letter
            name = (event_in(lost) or lost)[0]
            post.drop(actor, lost, MailboxFull(f"the mailbox of {actor.name!r} was full, so it dropped {name!r}"))
        if lost is not letter:
            post.put(actor, letter)
        kernel.driver.nudge()
        return lost is None

    def send_threadsafe(self, actor: Actor, letter: Letter) -> None:
        post = self.kernel.post
        if len(self.foreign) + post.crowding + post.held + 1 >= post.ceiling and not self.kernel.closed:
            raise MailboxFull(f"{post.ceiling:,} messages are waiting; send more slowly, or raise World(max_mail=...)")
        self.foreign.append((actor, letter))
        if self.kernel.closed:  # asked only now, as the world may close at any moment
            self.bury_foreign()
        else:
            self.kernel.driver.nudge_from_thread()

    def bury_foreign(self) -> None:
        with suppress(IndexError):  # several threads may be at it
            while True:
                self.kernel.post.bury(*self.foreign.popleft())

    def take_foreign(self) -> None:
        arrived = [self.foreign.popleft() for _ in range(len(self.foreign))]
        inside, self.kernel.inside = self.kernel.inside, True  # so that `enter` does not come back here
        try:
            for actor, letter in arrived:
                try:
                    self.enter(actor, letter, outside=True)
                except MailboxFull as error:  # the world is failing, and the sender is out of reach
                    self.kernel.post.drop(actor, letter, error)
        finally:
            self.kernel.inside = inside
