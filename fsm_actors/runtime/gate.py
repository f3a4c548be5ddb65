"""Where mail enters through a reference: the bounds of mailboxes, back-pressure, and other threads."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from fsm_actors.engine.records import Letter
from fsm_actors.errors import MailboxFull
from fsm_actors.runtime.control import Control, event_in
from fsm_actors.runtime.waits import Waiter, checkpoint

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel


class Gate:
    __slots__ = ("kernel", "queues", "foreign")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.queues: dict[Actor, deque[tuple[Waiter, Letter]]] = {}  # senders that wait for room
        self.foreign: deque[tuple[Actor, Letter]] = deque()  # from other threads

    def must_wait(self, actor: Actor) -> bool:
        settings = actor.settings
        full = self.kernel.post.size(actor) >= settings.mailbox or actor in self.queues
        return full and settings.overflow == "wait" and actor.alive

    def send_nowait(self, actor: Actor, name: str, event: Any) -> None:
        if self.must_wait(actor):
            raise MailboxFull(
                f"the mailbox of {actor.name!r} holds its limit of {actor.settings.mailbox:,}; "
                "use `await ref.send(...)` to wait for room, or spawn with a larger `mailbox` or an `overflow`"
            )
        self.enter(actor, (name, event, self.kernel.jobs.sender(), None))

    async def send(self, actor: Actor, name: str, event: Any, ask: Any = None) -> None:
        letter = (name, event, self.kernel.jobs.sender(), ask)
        if not self.must_wait(actor):
            if not self.enter(actor, letter):
                await checkpoint()  # else a loop that sends to a dead or dropping actor would never yield
            return
        waiter = Waiter(self.kernel, f"room in the mailbox of {actor.name!r}")
        self.queues.setdefault(actor, deque()).append((waiter, letter))
        try:
            await waiter.wait()
        except BaseException:
            if (waiter, letter) in (queue := self.queues.get(actor, deque())):
                queue.remove((waiter, letter))
                if not queue:
                    del self.queues[actor]
            raise

    def admit(self) -> None:
        """Lets waiting senders in, first come, first served. Due between rounds, and when an actor ends."""
        for actor, queue in list(self.queues.items()):
            while queue and (self.kernel.post.size(actor) < actor.settings.mailbox or not actor.alive):
                waiter, letter = queue.popleft()
                self.enter(actor, letter, outside=waiter.job is None)
                waiter.resolve()
            if not queue:
                del self.queues[actor]

    def enter(self, actor: Actor, letter: Letter, *, outside: bool | None = None) -> bool:
        """Posts a letter that may come from outside, by the actor's overflow policy. False if any was lost."""
        kernel = self.kernel
        if self.foreign and not kernel.inside:
            self.take_foreign()
        if kernel.journal is not None and (kernel.outside() if outside is None else outside):
            kernel.journal.note("letter", actor, letter)
        post = kernel.post
        if not actor.alive:
            post.bury(actor, letter)
            return False
        settings, lost = actor.settings, None
        if settings.overflow != "wait" and type(letter[0]) is not Control and post.size(actor) >= settings.mailbox:
            lost = (settings.overflow == "drop_oldest" and self._take_oldest(actor)) or letter
            post.drop(actor, lost, MailboxFull(f"the mailbox of {actor.name!r} was full, so it dropped {lost[0]!r}"))
        if lost is not letter:
            post.put(actor, letter)
        kernel.driver.nudge()
        return lost is None

    def _take_oldest(self, actor: Actor) -> Letter | None:
        post = self.kernel.post
        for box in (actor.ties.held, post.current.get(actor), post.boxes.get(actor)):
            for position, letter in enumerate(box or ()):
                if box and event_in(letter):
                    del box[position]
                    if box is actor.ties.held:
                        post.held -= 1
                    elif box is post.boxes.get(actor):
                        post.crowding -= 1
                    return letter
        return None

    def send_threadsafe(self, actor: Actor, letter: Letter) -> None:
        post = self.kernel.post
        if self.kernel.closed:
            post.bury(actor, letter)
            return
        if len(self.foreign) + post.crowding + post.held + 1 >= post.ceiling:
            raise MailboxFull(f"{post.ceiling:,} messages are waiting; send more slowly, or raise World(max_mail=...)")
        self.foreign.append((actor, letter))
        self.kernel.driver.nudge_from_thread()

    def take_foreign(self) -> None:
        arrived = [self.foreign.popleft() for _ in range(len(self.foreign))]
        inside, self.kernel.inside = self.kernel.inside, True  # so that `enter` does not come back here
        try:
            for actor, letter in arrived:
                self.enter(actor, letter, outside=True)
        finally:
            self.kernel.inside = inside
