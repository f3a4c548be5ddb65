"""Publish and subscribe. A published event is mail for each actor with an active state that subscribes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from weakref import ref

from fsm_actors.chart.events import patterns_for
from fsm_actors.runtime.control import Control

if TYPE_CHECKING:
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.engine.compile.program import Program
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.channels import Listener
    from fsm_actors.runtime.kernel import Kernel


class Topics:
    __slots__ = ("kernel", "subscribers", "listeners", "made", "gone", "_busy", "_newest", "_round")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.subscribers: dict[str, dict[Actor, int]] = {}  # by pattern, with the count of states that want it
        self.listeners: dict[str, dict[int, ref[Listener]]] = {}  # by pattern, then by age
        self.made = 0
        self.gone: list[tuple[int, frozenset[str]]] = []  # only noted, as the collector may run at any moment
        self.forget_mailboxes()

    def forget_mailboxes(self) -> None:
        """Makes the next publish from outside look at all mailboxes again, as it must when charts have changed."""
        self._busy: dict[Program, dict[Actor, None]] = {}  # actors that had mail, if their chart subscribes anywhere
        self._newest: object = None  # the newest mailbox that has been looked at
        self._round: object = None  # the round in which that was

    def _may_yet_subscribe(self, patterns: list[str]) -> Iterator[Actor]:
        """The actors with mail whose charts have a state that subscribes. Each mailbox is looked at only once."""
        post = self.kernel.post
        new = list(takewhile(lambda entry: entry[1] is not self._newest, reversed(post.boxes.items())))
        if self._round is not post.turn or (len(new) == len(post.boxes) and not post.current):
            self._busy, self._round = {}, post.turn
            new = [*reversed(post.boxes.items()), *post.current.items()]
        self._newest = next(reversed(post.boxes.values()), None)
        for actor, _ in new:
            if actor.program.subscriptions:
                self._busy.setdefault(actor.program, {})[actor] = None
        for program, actors in self._busy.items():
            if not program.subscriptions.isdisjoint(patterns):
                for actor in list(actors):
                    if actor.alive and (actor in post.boxes or actor in post.current):
                        yield actor
                    else:
                        del actors[actor]

    def listen(self, listener: Listener, patterns: frozenset[str]) -> None:
        self._forget()
        self.made = number = self.made + 1
        gone = self.gone
        handle = ref(listener, lambda _: gone.append((number, patterns)))
        for pattern in patterns:
            self.listeners.setdefault(pattern, {})[number] = handle

    def _forget(self) -> None:
        while self.gone:
            number, patterns = self.gone.pop()
            for pattern in patterns:
                del self.listeners[pattern][number]
                if not self.listeners[pattern]:
                    del self.listeners[pattern]

    def subscribe(self, actor: Actor, patterns: tuple[str, ...], change: int) -> None:
        for pattern in patterns:
            actors = self.subscribers.setdefault(pattern, {})
            actors[actor] = actors.get(actor, 0) + change
            if not actors[actor]:
                del actors[actor]

    def wants(self, actor: Actor, name: str) -> bool:
        return any(actor in self.subscribers.get(pattern, ()) for pattern in patterns_for(name))

    def publish(self, name: str, event: Any, sender: ActorRef[Any] | None) -> None:
        kernel, patterns = self.kernel, patterns_for(name)
        if kernel.journal is not None and kernel.outside():
            kernel.journal.note("publish", name, event, sender)
        actors = {actor: None for pattern in patterns for actor in self.subscribers.get(pattern, ())}
        if sender is None:  # mail that was sent before this may yet take an actor into a state that subscribes
            actors.update(dict.fromkeys(self._may_yet_subscribe(patterns)))
        letter = Control.PUBLISHED.letter((name, event), sender)
        for actor in actors:
            kernel.post.put(actor, letter)
        if self.listeners:
            self._forget()
            hearing = dict(entry for pattern in patterns for entry in self.listeners.get(pattern, {}).items())
            for number in sorted(hearing):
                if (listener := hearing[number]()) is not None:
                    listener.send_nowait(event)
        if not kernel.inside:
            kernel.driver.nudge()
