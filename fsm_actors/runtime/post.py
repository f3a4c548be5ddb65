"""Mail in rounds.

`boxes` collects the next round's mail. A round first wakes the coroutines that are ready (`jobs`), then
gives each actor that has mail its letters, first in, first out, in spawn order. A sender only ever
appends to a list, so it never runs the receiver's code.

A *beat* is the opening of a round, one wake, or one letter. `deliver` can stop after any beat and go on
later, and the count of beats says exactly where in a run something from outside came in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, MutableSequence
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from fsm_actors.chart.events import BUBBLE
from fsm_actors.engine.run.records import Letter
from fsm_actors.engine.run.settle import note_outcome, settle
from fsm_actors.errors import MailboxFull
from fsm_actors.runtime import delivery
from fsm_actors.runtime.backlog import Backlog, as_backlog
from fsm_actors.runtime.control import Control, event_in
from fsm_actors.runtime.waits import stopped

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel

BY_ORDER: Final = attrgetter("order")
_NONE: Final[Iterator[Letter]] = iter(())
UNLIMITED: Final = (1 << 30) - 1  # the largest integer that CPython counts with at full speed


class Post:
    __slots__ = ("kernel", "boxes", "current", "turn", "beats", "ceiling", "crowding", "held")

    def __init__(self, kernel: Kernel, ceiling: int) -> None:
        self.kernel = kernel
        self.boxes: dict[Actor, MutableSequence[Letter]] = {}
        self.current: dict[Actor, MutableSequence[Letter]] = {}  # what is left of the round that is under way
        self.turn: list[Actor] = []  # the keys of `current`, the next one last
        self.beats = 0
        self.ceiling = ceiling
        # The first letter in each box is not counted: there are no more of those than actors.
        self.crowding = 0
        self.held = 0  # letters that wait for blocked actors

    def put(self, actor: Actor, letter: Letter) -> None:
        box = self.boxes.get(actor)
        if box is None:
            self.boxes[actor] = [letter]
            return
        self.crowding += 1
        if self.crowding + self.held >= self.ceiling and event_in(letter):
            raise self.overflow()
        box.append(letter)

    def overflow(self) -> BaseException:
        """Stops the world, whatever any actor's `on_error` says."""
        if not isinstance(self.kernel.failure, MailboxFull):
            everyone = {*self.boxes, *self.current, *self.kernel.actors.values()}
            names = Counter(
                letter[2].name if letter[2] else "outside" for to in everyone for letter in self.waiting(to)
            )
            top = ", ".join(
                f"{name!r} ({count:,})" for name, count in sorted(names.items(), key=lambda n: (-n[1], n))[:5]
            )
            advice = "look for mail that multiplies, or raise World(max_mail=...)"
            self.kernel.failure = MailboxFull(f"{self.ceiling:,} messages are waiting, most from {top}; {advice}")
        return self.kernel.failure

    def waiting(self, actor: Actor) -> Iterator[Letter]:
        """An actor's mail, oldest first."""
        yield from actor.ties.held or ()
        yield from self.current.get(actor, ())
        yield from self.boxes.get(actor, ())

    def size(self, actor: Actor) -> int:
        return len(actor.ties.held or ()) + len(self.current.get(actor, ())) + len(self.boxes.get(actor, ()))

    def backlogs(self, actor: Actor) -> Iterator[Backlog]:
        """The queues that hold an actor's mail, oldest first."""
        if actor.ties.held:
            actor.ties.held = held = as_backlog(actor.ties.held)
            yield held
        for boxes in (self.current, self.boxes):
            if actor in boxes:
                boxes[actor] = box = as_backlog(boxes[actor])
                yield box

    def take_oldest(self, actor: Actor, sender: object) -> Letter | None:
        for backlog in self.backlogs(actor):
            if letter := backlog.take_oldest(sender):
                self.held -= backlog is actor.ties.held
                self.crowding -= backlog is self.boxes.get(actor)
                return letter
        return None

    def deliver(self, quota: int, rounds: int, wakes: bool = True) -> int:
        """Makes up to `quota` beats and opens up to `rounds` rounds. Returns how many of those are left.

        It stops early when the mail runs out, or when a round opens with coroutines to wake.
        """
        kernel = self.kernel
        jobs, gate = kernel.jobs, kernel.gate
        if kernel.interrupts.held is not None:
            kernel.interrupts.release()
        if jobs.batch and wakes:
            return rounds
        turn, current, boxes, left, allowed = self.turn, self.current, self.boxes, quota, rounds
        ready, queues = jobs.ready if wakes else (), gate.queues
        letters: Iterator[Letter] = _NONE
        kernel.inside = True
        try:
            while True:
                if turn:
                    if not left:
                        break
                    actor = turn.pop()
                    box = current.pop(actor)
                    left -= len(box)
                elif (
                    len(boxes) == 1 and not (self.crowding or ready or queues or kernel.failure) and left > 1 and rounds
                ):
                    actor, box = boxes.popitem()  # a round for one actor needs no ordering
                    rounds -= 1
                    left -= 1 + len(box)
                else:
                    if queues and left and rounds and not kernel.failure:
                        self.beats += quota - left
                        kernel.tally.mail += quota - left
                        quota = left
                        gate.admit()
                    if not (left and rounds and (boxes or ready)) or kernel.failure:
                        break
                    self.current, self.boxes = current, boxes = boxes, current
                    self.turn = turn = sorted(current, key=BY_ORDER, reverse=True)
                    if queues:
                        gate.expect_room(current)
                    self.crowding = 0
                    rounds -= 1
                    left -= 1
                    if ready:
                        jobs.open_batch()
                        break
                    continue
                if left < 0:
                    current[actor] = rest = as_backlog(box)
                    box, left = [rest.popleft() for _ in range(len(rest) + left)], 0
                    turn.append(actor)
                for letter in (letters := iter(box)):
                    name, event, actor.sender, ask = letter
                    if name not in actor.plain:
                        delivery.deliver(actor, letter)
                        continue
                    # `settle.receive` without the calls, for the names that need nothing but their route.
                    slot, route, _ = actor.plain[name]
                    if ask is None:
                        if route[actor.at[slot]](actor, event) is BUBBLE:
                            actor.unhandled(letter)
                    else:
                        actor.request = ask
                        reply = route[actor.at[slot]](actor, event)
                        actor.request = None
                        if reply is None or reply is BUBBLE:
                            note_outcome(actor, letter, reply)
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
                    turn.append(actor)
                current[actor] = Backlog([*rest, *current.get(actor, ())])
            raise
        finally:
            kernel.inside = False
            self.beats += quota - left
            kernel.tally.mail += quota - left - (allowed - rounds)
        return rounds

    def bury(self, actor: Actor, letter: Letter) -> None:
        """Mail for an actor that has stopped."""
        if letter[0] is Control.LOOK:
            letter[1].look()
        elif letter[0] is Control.ESCALATED:
            self.kernel.supervisor.orphaned(actor, letter[1])
        elif letter[0] in (Control.TASK_ENDED, Control.HANDLER_ENDED):
            self.kernel.jobs.collect(letter[1][0], letter[1][2])
        if carried := event_in(letter):
            self.kernel.tally.dead_letters += 1
            actor.note("warning", "dead letter", event_name=carried[0], sender=letter[2] and letter[2].name)
            self.kernel.observers.notify("on_dead_letter", actor.name, carried[1], letter[2])
            if letter[3] is not None:
                letter[3].fail(stopped(actor, f"answer {carried[0]!r}"))

    def drop(self, actor: Actor, letter: Letter, error: Exception) -> None:
        """Mail for which there is no room."""
        self.kernel.tally.dropped += 1
        actor.note("debug", "mail dropped", cause=str(error))
        if letter[3] is not None:
            letter[3].fail(error)
