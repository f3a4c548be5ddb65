"""Applies the ledger's entries between two phases, with the runtime's own operations.

A shard applies its own entries and those that were sent to it, in the order of their stamps. So at each entry,
`Ledger.names` and the subscriptions here are what they would have been at that moment in one process.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from fsm_actors.cluster.shards.ledger import Entry, Ledger, Stamp, cannot
from fsm_actors.cluster.shards.remote import Named, Remote
from fsm_actors.runtime.actors.family import Family
from fsm_actors.runtime.core.actor import Actor, Address, Ending
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.messages import Envelope, control_in
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.time.agenda import Appointment


class Applier:
    """`topics` is its own copy of the subscriptions, which lags behind the world's until the entries are applied."""

    def __init__(
        self,
        ledger: Ledger,
        directory: Directory,
        post: Post,
        inlet: Inlet,
        family: Family,
        topics: Topics,
        read_remains: Callable[[bytes], Any],
    ) -> None:
        self._ledger, self._directory, self._post, self._inlet = ledger, directory, post, inlet
        self._family, self._topics, self._read_remains = family, topics, read_remains
        self.spawned = directory.spawned  # on all shards together
        self._stamp: Stamp = (0, 0, 0, 0)  # that of the entry in hand
        self._sent_from_here: set[int] = set()  # the ids of this shard's own lists of messages to a name

    def apply(self, received: list[Entry]) -> None:
        ledger = self._ledger
        own = ledger.take_own()
        if not (own or received):
            return
        entries = sorted(own + received, key=itemgetter(0)) if received else own
        provisional_orders = [actor.order for _, kind, actor, _ in entries if kind == "birth"]
        for _, kind, first, second in own:
            if kind == "death":
                first.alive = True  # the entries before that of its death must find it alive
            elif kind == "mail_by_name":
                self._sent_from_here.add(id(second))
        put = self._post.put
        for stamp, kind, first, second in entries:
            if kind == "mail":  # most entries are these, so they do without a call of their own
                for envelope in second:
                    put(first, envelope)
            else:
                self._stamp = stamp
                getattr(self, "_" + kind)(first, second)
        self._sent_from_here.clear()
        for order in provisional_orders:
            del ledger.by_order[order]
        ledger.round = {}

    # Mail

    def _mail_by_name(self, name: str, envelopes: list[Envelope]) -> None:
        target = self._ledger.names.get(name)
        if target is None and id(envelopes) in self._sent_from_here:
            target = self._directory.absent(name)
        if target is not None and not isinstance(target, Remote):
            for envelope in envelopes:
                self._post.put(target, envelope)

    def _through_inlet(self, target: Actor, envelope: Envelope) -> None:
        """A full mailbox would have affected `send_nowait` in the sender's turn, which is over by now."""
        most = self._post.size(target) + self._ledger.round.get(target, 0)
        if target.alive and control_in(envelope) is None and most >= target.settings.mailbox:
            doing = f"use send_nowait when the mailbox of {target.name!r} may be full"
            self._ledger.object_to(cannot(doing, "use me.send, spawn it with a larger `mailbox`"), self._stamp)
        self._inlet.enter(target, envelope)

    def _subscription(self, actor: Actor, change: tuple[tuple[str, ...], int]) -> None:
        self._topics.subscribe(actor, *change)

    def _publication(self, event: tuple[str, Any], sender: Address[Any] | None) -> None:
        """In a round, the actors after the publisher had yet to open their mail, so they count as busy."""
        phase, _, _, order = self._stamp
        busy = (actor for actor in self._ledger.round if actor.order > order) if phase == self._ledger.phase else ()
        self._topics.publish(*event, sender, busy)

    def _appointment(self, appointment: Appointment, _: None) -> None:
        if appointment.target is not None:
            appointment.target = self._resolved(appointment.target)

    # Names and lives

    def _birth(self, actor: Actor, _: None) -> None:
        ledger = self._ledger
        ledger.by_order.setdefault(actor.order, actor.ref)
        actor.number = actor.order = self.spawned
        self.spawned += 1
        ledger.by_order[actor.order] = actor.ref
        ledger.names[actor.name] = actor

    def _death(self, actor: Actor, news: tuple[Ending, str | None, bytes | None]) -> None:
        ledger = self._ledger
        if ledger.names.get(actor.name) is actor:
            del ledger.names[actor.name]
            ledger.named.pop(actor.name, None)
        if isinstance(actor, Remote):
            actor.end, actor.final_state, remains = news
            actor.remains = remains and self._read_remains(remains)
            self._family.leave(actor)
        else:
            actor.alive = False

    def _watch(self, watcher: Actor, actor: Actor) -> None:
        self._family.watch(watcher, self._resolved(actor))

    def _unwatch(self, watcher: Actor, _: None) -> None:
        for actor in [actor for actor in self._family.watched_by(watcher) if isinstance(actor, Remote)]:
            self._family.unwatch(watcher, actor)

    def _resolved(self, actor: Actor) -> Actor:
        if type(actor) is not Named:
            return actor
        return self._ledger.names.get(actor.name) or self._directory.absent(actor.name)

    def _claimed(self, name: str, actor: Remote | None) -> None:
        if self._ledger.names.get(name) is not actor:
            doing = f"look up or give out the name {name!r} in the round in which another shard starts or ends it"
            self._ledger.object_to(cannot(doing, "send to the name, choose names that differ"), self._stamp)
