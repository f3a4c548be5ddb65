"""Publish and subscribe. A published event is mail for each actor with an active state that subscribes to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Protocol
from weakref import ref

from fsm_actors.chart.events import patterns_for
from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.messages import Published, control_envelope
from fsm_actors.runtime.core.saving import Part
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post


class Audience(Protocol):
    """A listener outside the world."""

    def send_nowait(self, item: Any, /) -> None: ...


class Topics(Part):
    __slots__ = ("_status", "_post", "_subscribers", "_listeners", "_listened", "_collected", "_busy", "_mark")

    def __init__(self, status: Status, post: Post) -> None:
        self._status, self._post = status, post
        self._subscribers: dict[str, dict[Actor, int]] = {}  # by pattern, with the count of states that want it
        self._listeners: dict[str, dict[int, ref[Audience]]] = {}  # by pattern, then by age
        self._listened = 0
        self._collected: list[tuple[int, frozenset[str]]] = []  # only noted, as the collector may run at any moment
        self._busy: dict[Program, dict[Actor, None]] = {}  # actors that had mail, if their chart subscribes anywhere
        self._mark: Any = None  # how far `_busy` has followed the mailboxes

    def subscribe(self, actor: Actor, patterns: tuple[str, ...], change: int) -> None:
        for pattern in patterns:
            actors = self._subscribers.setdefault(pattern, {})
            actors[actor] = actors.get(actor, 0) + change
            if not actors[actor]:
                del actors[actor]

    def subscriptions(self) -> list[tuple[Actor, str, int]]:
        """Each subscriber, its pattern, and how many of its states want that."""
        return [(actor, name, count) for name, actors in self._subscribers.items() for actor, count in actors.items()]

    def wants(self, actor: Actor, name: str) -> bool:
        return any(actor in self._subscribers.get(pattern, ()) for pattern in patterns_for(name))

    def listen(self, listener: Audience, patterns: frozenset[str]) -> None:
        self._forget_listeners()
        self._listened = number = self._listened + 1
        collected = self._collected
        handle = ref(listener, lambda _: collected.append((number, patterns)))
        for pattern in patterns:
            self._listeners.setdefault(pattern, {})[number] = handle

    def publish(self, name: str, event: Any, sender: Address[Any] | None, busy: Iterable[Actor] = ()) -> None:
        """Mail that was sent before an event from outside may yet take an actor into a state that subscribes.

        So that event also goes to the actors with mail, and to any other `busy` ones, if their charts could want it.
        """
        status, patterns = self._status, patterns_for(name)
        if status.journal is not None and status.is_outside():
            status.journal.note_publish(name, event, sender)
        actors = {actor: None for pattern in patterns for actor in self._subscribers.get(pattern, ())}
        if sender is None:
            actors |= dict.fromkeys(self._may_yet_subscribe(patterns))
            actors |= {one: None for one in busy if one.alive and not one.program.subscriptions.isdisjoint(patterns)}
        envelope = control_envelope(Published(name, event), sender)
        for actor in actors:
            self._post.put(actor, envelope)
        if self._listeners:
            self._forget_listeners()
            listeners = dict(entry for pattern in patterns for entry in self._listeners.get(pattern, {}).items())
            for number in sorted(listeners):
                if (listener := listeners[number]()) is not None:
                    listener.send_nowait(event)
        if not status.inside:
            status.loop.wake()

    def _may_yet_subscribe(self, patterns: list[str]) -> Iterator[Actor]:
        """It looks at each mailbox only once, so that many publishes beside many mailboxes stay cheap."""
        new, self._mark = self._post.addressees_since(self._mark)
        if new is None:
            self._busy, new = {}, self._post.addressees()
        for actor in new:
            if actor.program.subscriptions:
                self._busy.setdefault(actor.program, {})[actor] = None
        for program, actors in self._busy.items():
            if not program.subscriptions.isdisjoint(patterns):
                for actor in list(actors):
                    if actor.alive and self._post.is_addressee(actor):
                        yield actor
                    else:
                        del actors[actor]

    def charts_changed(self) -> None:
        self._mark = None

    def _forget_listeners(self) -> None:
        while self._collected:
            number, patterns = self._collected.pop()
            for pattern in patterns:
                del self._listeners[pattern][number]
                if not self._listeners[pattern]:
                    del self._listeners[pattern]

    def clear(self) -> None:
        """Subscriptions are not saved, since they follow from the active states."""
        self._subscribers.clear()
        self._mark = None
