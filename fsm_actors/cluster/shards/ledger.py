"""What the actors do in a phase, written down so that it can be applied in the order of an unsharded run.

In one process a phase is a sequence of turns, each of which appends to mailboxes. A shard has only some of the turns.
So while the ledger is open, it takes every effect that another turn could see, and stamps it with whose turn it was.
A turn happens on one shard, so a stable sort of all shards' entries by stamp gives the whole sequence again.

Messages go to the addressee's shard. Publications, births and deaths go to all shards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NoReturn
from weakref import WeakValueDictionary

from fsm_actors.cluster.shards.remote import Named, Remote
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.queues import Mailboxes

HOOKS: Final = 0
AGENDA: Final = 1
TURNS: Final = 2

Stamp = tuple[int, int, int, int]
"""The phase, the part of it, the time of an appointment, and the order of the actor whose turn it is."""

Entry = tuple[Stamp, str, Any, Any]
"""A stamp, the kind of entry, by which the `Applier` picks its method, and two arguments."""


class CannotSplit(UsageError):
    """The world does something that shards cannot do with the same result."""


def cannot(doing: str, advice: str) -> CannotSplit:
    return CannotSplit(f"a sharded world cannot {doing}; {advice}, or run it without shards")


class Ledger:
    """It is off while the whole world is set up, on once that has been cut down to a shard, and open in a phase."""

    def __init__(self, index: int, shards: int) -> None:
        self.index = index
        self.others = [other for other in range(shards) if other != index]
        self.is_on = self.is_open = False
        self.names: dict[str, Actor] = {}  # all the living actors, here and elsewhere, as of the start of the phase
        self.named: dict[str, Named] = {}  # the stand-ins for those names of remote actors that have been used
        self.by_order: WeakValueDictionary[int, Address[Any]] = WeakValueDictionary()
        self.phase = self._part = self._due = self._order = 0
        self.round: dict[Actor, int] = {}  # who had mail in the phase, if it was a round, and how much
        self.failure: tuple[Stamp, BaseException] | None = None
        self.refusal: tuple[Stamp, BaseException] | None = None
        self.after_turn: Callable[[], None] | None = None  # a check that the present turn has made necessary
        self._entries: list[Entry] = []
        self._outgoing: list[list[Entry]] = [[] for _ in range(shards)]
        self._makes_mail = False
        self._set_aside: Mailboxes = {}

    def switch_on(self, status: Status, post: Post, pack_remains: Callable[[Actor], bytes | None]) -> None:
        self._status, self._post, self._pack_remains = status, post, pack_remains
        self.is_on = True

    # A phase

    def open(self, phase: int, *, is_round: bool) -> Mailboxes:
        """Takes out the waiting mail, so that the mailboxes show what each turn sends. A round must deliver it."""
        post = self._post
        mail = post.take_all()
        self._set_aside = {} if is_round else mail
        self.round = {actor: len(box) + post.held_for(actor) for actor, box in mail.items()} if is_round else {}
        self.phase, self._part, self._due, self._order = phase, TURNS if is_round else HOOKS, 0, 0
        self.is_open, self._makes_mail = True, bool(self._set_aside)
        return mail

    def turn(self, order: int, part: int = TURNS, due: int = 0) -> None:
        """Ends the present turn, and begins that of the actor with this order."""
        if self.after_turn is not None:
            check, self.after_turn = self.after_turn, None
            check()
        if self._post.boxes:
            self._collect()
        if self._status.failure is not None and self.failure is None:
            self.failure = self.stamp, self._status.failure
        self._part, self._due, self._order = part, due, order

    def close(self) -> None:
        self.turn(0)
        self._post.put_back(self._set_aside)
        self.is_open, self._set_aside = False, {}

    @property
    def stamp(self) -> Stamp:
        return self.phase, self._part, self._due, self._order

    @property
    def may_make_mail(self) -> bool:
        """Whether this shard may have mail once its own entries have been applied."""
        return self._makes_mail and bool(self._entries)

    def take_own(self) -> list[Entry]:
        entries, self._entries = self._entries, []
        return entries

    def take_outgoing(self) -> list[list[Entry]]:
        """The entries for each shard."""
        outgoing, self._outgoing = self._outgoing, [[] for _ in self._outgoing]
        return outgoing

    # Writing

    def _collect(self) -> None:
        stamp = self.phase, self._part, self._due, self._order
        for target, envelopes in self._post.take_all().items():
            self._route(stamp, "mail", target, envelopes)

    def _route(self, stamp: Stamp, kind: str, target: Actor, detail: Any) -> None:
        if type(target) is Remote and target.end is None:
            self._outgoing[target.home or 0].append((stamp, kind, target, detail))
            return
        entry: Entry = stamp, kind, target, detail
        if type(target) is Named:  # it is kept here too, to be a dead letter if no one turns out to have the name
            entry = stamp, "mail_by_name", target.name, detail
            for shard in self.others if target.home is None else [target.home]:
                self._outgoing[shard].append(entry)
        self._entries.append(entry)
        self._makes_mail = True

    def send(self, kind: str, target: Actor, detail: Any) -> None:
        """Writes an entry for the shard on which `target` lives."""
        self._collect()
        self._route(self.stamp, kind, target, detail)

    def note(
        self, kind: str, first: Any, second: Any = None, *, makes_mail: bool = False, to_all: bool = False
    ) -> None:
        """Writes an entry for this shard, or for all."""
        if not self.is_on:
            return
        if self._post.boxes:
            self._collect()
        entry = self.stamp, kind, first, second
        self._entries.append(entry)
        self._makes_mail |= makes_mail
        for shard in self.others if to_all else ():
            self._outgoing[shard].append(entry)

    def note_birth(self, actor: Actor) -> None:
        if self.is_on:
            self.by_order[actor.order] = actor.ref
            self.note("birth", actor, to_all=True)

    def note_death(self, actor: Actor) -> None:
        if self.is_on:
            remains = self._pack_remains(actor) if self.others else None
            self.note("death", actor, (actor.ending, actor.outcome, remains), to_all=True)

    def claim(self, name: str) -> Remote | None:
        """The actor of this name on another shard. It is checked later that no earlier turn there has changed that."""
        known = self.names.get(name)
        remote = known if isinstance(known, Remote) else None
        if self.is_open:
            self.note("claimed", name, remote)
        return remote

    # Refusing

    def object_to(self, error: BaseException, stamp: Stamp | None = None) -> BaseException:
        """Fails the run, even if someone catches `error` on its way."""
        self.refusal = self.refusal or (stamp or self.stamp, error)
        return error

    def refuse(self, doing: str, advice: str) -> NoReturn:
        raise self.object_to(cannot(doing, advice))

    def refuse_overview(self, doing: str) -> None:
        if self.is_open:
            self.refuse(doing, "do that in `measure`, or have the actors report by mail")
