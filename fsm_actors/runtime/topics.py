"""Publish and subscribe. A published event is mail for each actor with an active state that subscribes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

from fsm_actors.chart.events import patterns_for
from fsm_actors.runtime.control import Control

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.channels import Listener
    from fsm_actors.runtime.kernel import Kernel
    from fsm_actors.runtime.refs import ActorRef


class Topics:
    __slots__ = ("kernel", "subscribers", "listeners", "made", "gone")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.subscribers: dict[str, dict[Actor, int]] = {}  # by pattern, with the count of states that want it
        self.listeners: dict[str, dict[int, ref[Listener]]] = {}  # by pattern, then by age
        self.made = 0
        self.gone: list[tuple[int, frozenset[str]]] = []  # only noted, as the collector may run at any moment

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
            wanted = set(patterns)
            for actor in [*kernel.post.current, *kernel.post.boxes]:
                if actor.alive and not wanted.isdisjoint(actor.program.subscriptions):
                    actors[actor] = None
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
