"""What the actors did in a phase, written down and then applied in the order of an unsharded run.

In one process a phase is a line of turns, each of which appends to mailboxes. A shard has only some of the turns.
So while the ledger is open it takes every effect that another turn could meet, and stamps it with whose turn it
was. A turn happens on one shard, so sorting all shards' entries by stamp, stably, gives the one line again.
`apply` walks it with the runtime's own operations, and `names` is at each entry what it would have been then.

A shard applies its own entries and those that were sent to it: letters go to the addressee's home, and
publications, births and deaths to all.
"""

from __future__ import annotations

from collections.abc import MutableSequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final, NoReturn
from weakref import WeakValueDictionary

from fsm_actors.cluster.shards.directory import Ending, Named, Remote
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import UsageError
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.topics import Topics

if TYPE_CHECKING:
    from collections.abc import Callable

    from fsm_actors.api.refs import ActorRef
    from fsm_actors.runtime.agenda import Appointment
    from fsm_actors.runtime.kernel import Kernel

HOOKS: Final = 0
AGENDA: Final = 1
TURNS: Final = 2

Stamp = tuple[int, int, int, int]
"""The phase, the part of it, the time of an appointment, and the order of the actor whose turn it is."""

Entry = tuple[Stamp, str, Any, Any]
"""A stamp, the name of the method that applies it, and two arguments."""


class CannotSplit(UsageError):
    """The world does something that shards cannot do with the same result."""


def cannot(doing: str, advice: str) -> CannotSplit:
    return CannotSplit(f"a sharded world cannot {doing}; {advice}, or run it without shards")


class Ledger:
    def __init__(self, kernel: Kernel, index: int, shards: int) -> None:
        self.kernel, self.index = kernel, index
        self.others = [other for other in range(shards) if other != index]
        self.names: dict[str, Actor] = dict(kernel.actors)  # all the living, here and elsewhere
        self.named: dict[str, Remote] = {}  # the stand-ins for those names of others that have been used
        self.by_order: WeakValueDictionary[int, ActorRef[Any]] = WeakValueDictionary()
        self.spawned = kernel.life.spawned
        self.topics = Topics(kernel)  # the subscriptions as of the entry that is being applied
        self.is_open = False
        self.phase = self.part = self.due = self.order = 0
        self.entries: list[Entry] = []
        self.outgoing: list[list[Entry]] = [[] for _ in range(shards)]
        self.stirs = False  # whether its own entries may give this shard mail
        self.waiting: dict[Actor, MutableSequence[Letter]] = {}  # mail from before the phase
        self.crowding = 0
        self.round: dict[Actor, int] = {}  # who had mail in the phase, if it was a round, and how much
        self.failure: tuple[Stamp, BaseException] | None = None
        self.refusal: tuple[Stamp, BaseException] | None = None
        self.after_turn: Callable[[], None] | None = None  # a check that the turn under way has made necessary
        self.read_remains: Callable[[bytes], Any] = bytes
        self._at: Stamp = (0, 0, 0, 0)
        self._own = False

    # While a phase runs

    def open(self, phase: int, *, is_round: bool) -> dict[Actor, MutableSequence[Letter]]:
        """Sets the waiting mail aside, so that the boxes show what each turn sends. A round gets it to deliver."""
        post = self.kernel.post
        mail = dict(post.boxes)
        post.boxes.clear()
        self.waiting, self.crowding = ({}, 0) if is_round else (mail, post.crowding)
        self.round = {actor: len(box) + len(actor.ties.held or ()) for actor, box in mail.items() if is_round}
        self.phase, self.part, self.due, self.order = phase, TURNS if is_round else HOOKS, 0, 0
        self.is_open, self.stirs, post.crowding = True, bool(self.waiting), 0
        return mail

    def turn(self, order: int, part: int = TURNS, due: int = 0) -> None:
        """Ends the turn under way, and begins that of the actor with this order."""
        kernel = self.kernel
        if self.after_turn is not None:
            check, self.after_turn = self.after_turn, None
            check()
        if kernel.post.boxes:
            self._collect()
        if kernel.failure is not None and self.failure is None:
            self.failure = self.stamp, kernel.failure
        self.part, self.due, self.order = part, due, order

    def close(self) -> None:
        self.turn(0)
        post = self.kernel.post
        post.boxes.update(self.waiting)
        self.is_open, self.waiting, post.crowding = False, {}, self.crowding

    @property
    def stamp(self) -> Stamp:
        return self.phase, self.part, self.due, self.order

    def _collect(self) -> None:
        post, stamp = self.kernel.post, self.stamp
        for target, letters in post.boxes.items():
            self._route((stamp, "letters", target, letters))
        post.boxes.clear()
        post.crowding = 0

    def _route(self, entry: Entry) -> None:
        stamp, _, target, detail = entry
        if type(target) is Named:  # who has the name is yet to be seen, and if no one, it is a dead letter here
            entry = stamp, "letters_by_name", target.name, detail
            for shard in self.others if target.ties.home is None else [target.ties.home]:
                self.outgoing[shard].append(entry)
            self.entries.append(entry)
            self.stirs = True
        elif type(target) is Remote and target.ties.ending is None:
            self.outgoing[target.ties.home or 0].append(entry)
        else:
            self.entries.append(entry)
            self.stirs = True

    def send(self, kind: str, target: Actor, detail: Any) -> None:
        self._collect()
        self._route((self.stamp, kind, target, detail))

    def note(self, kind: str, first: Any, second: Any = None, *, stirs: bool = False, to_all: bool = False) -> None:
        if self.kernel.post.boxes:
            self._collect()
        entry = self.stamp, kind, first, second
        self.entries.append(entry)
        self.stirs |= stirs
        for shard in self.others if to_all else ():
            self.outgoing[shard].append(entry)

    def claim(self, name: str) -> Remote | None:
        """The actor of this name on another shard, unless an earlier turn there has changed that."""
        known = self.names.get(name)
        remote = known if isinstance(known, Remote) else None
        if self.is_open:
            self.note("claimed", name, remote)
        return remote

    def object_to(self, error: BaseException, stamp: Stamp | None = None) -> BaseException:
        """Fails the run, whoever may catch `error` on its way."""
        self.refusal = self.refusal or (stamp or self.stamp, error)
        return error

    def refuse(self, doing: str, advice: str) -> NoReturn:
        raise self.object_to(cannot(doing, advice))

    def refuse_overview(self, doing: str) -> None:
        if self.is_open:
            self.refuse(doing, "do that in `measure`, or have the actors report by mail")

    # Between phases

    def apply(self, received: list[Entry]) -> None:
        own, self.entries = self.entries, []
        if not (own or received):
            return
        mine = {id(entry) for entry in own if entry[1] == "letters_by_name"}
        newborn = [entry[2].order for entry in (*own, *received) if entry[1] == "birth"]
        for entry in own:
            if entry[1] == "death":
                entry[2].alive = True  # until the line reaches its death
        for entry in sorted(own + received, key=itemgetter(0)) if received else own:
            self._at, kind, first, second = entry
            self._own = id(entry) in mine
            getattr(self, "_" + kind)(first, second)
        for order in newborn:
            del self.by_order[order]
        self.round = {}

    def _letters(self, target: Actor, letters: list[Letter]) -> None:
        post = self.kernel.post
        for letter in letters:
            post.put(target, letter)

    def _letters_by_name(self, name: str, letters: list[Letter]) -> None:
        target = self.names.get(name)
        if target is None and self._own:
            self._letters(self.kernel.absent(name), letters)
        elif type(target) is Actor:
            self._letters(target, letters)

    def _through_gate(self, target: Actor, letter: Letter) -> None:
        """What a full mailbox does to `send_nowait` happens in the sender's turn, which is over by now."""
        most = self.kernel.post.size(target) + self.round.get(target, 0)
        if target.alive and type(letter[0]) is not Control and most >= target.settings.mailbox:
            doing = f"use send_nowait when the mailbox of {target.name!r} may be full"
            self.object_to(cannot(doing, "use me.send, spawn it with a larger `mailbox`"), self._at)
        self.kernel.gate.enter(target, letter)

    def _subscription(self, actor: Actor, change: tuple[tuple[str, ...], int]) -> None:
        self.topics.subscribe(actor, *change)

    def _publication(self, event: tuple[str, Any], sender: ActorRef[Any] | None) -> None:
        post, (phase, _, _, order) = self.kernel.post, self._at
        if sender is None and phase == self.phase:  # it also goes to those who had yet to open their mail
            post.current.update({actor: [] for actor in self.round if actor.order > order})
        self.topics.publish(*event, sender)
        post.current.clear()

    def _birth(self, actor: Actor, _: None) -> None:
        self.by_order.setdefault(actor.order, actor.ref)
        actor.order = self.spawned
        self.spawned += 1
        self.by_order[actor.order] = actor.ref
        self.names[actor.name] = actor

    def _death(self, actor: Actor, news: tuple[Ending, bytes | None]) -> None:
        if self.names.get(actor.name) is actor:
            del self.names[actor.name]
            self.named.pop(actor.name, None)
        if not isinstance(actor, Remote):
            actor.alive = False
            return
        ties = actor.ties
        ties.ending, ties.remains = news[0], news[1] and self.read_remains(news[1])
        watchers, ties.watchers = ties.watchers or {}, None
        for watcher in watchers:
            del (watcher.ties.watching or {})[actor]
            self.kernel.life.watch(watcher, actor)

    def _watch(self, watcher: Actor, actor: Actor) -> None:
        self.kernel.life.watch(watcher, self._resolved(actor))

    def _unwatch(self, watcher: Actor, _: None) -> None:
        for actor in [actor for actor in watcher.ties.watching or () if isinstance(actor, Remote)]:
            del (watcher.ties.watching or {})[actor], (actor.ties.watchers or {})[watcher]

    def _appointment(self, appointment: Appointment, _: None) -> None:
        if appointment.target is not None:
            appointment.target = self._resolved(appointment.target)

    def _resolved(self, actor: Actor) -> Actor:
        return (self.names.get(actor.name) or self.kernel.absent(actor.name)) if type(actor) is Named else actor

    def _claimed(self, name: str, actor: Remote | None) -> None:
        if self.names.get(name) is not actor:
            doing = f"look up or give out the name {name!r} in the round in which another shard starts or ends it"
            self.object_to(cannot(doing, "send to the name, choose names that differ"), self._at)
