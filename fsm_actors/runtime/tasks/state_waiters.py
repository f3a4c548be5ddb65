"""Those who wait in `ref.wait_for`. An actor that no one waits for is never looked at."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection
from itertools import chain, count
from operator import attrgetter
from typing import Any

from fsm_actors.chart.model import Node
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.core.waiters import ActorWait


class StateWait(ActorWait):
    """One `ref.wait_for`. It queues in the actor's mailbox, and checks the state only from its turn on."""

    __slots__ = ("waiters", "path", "number")
    number: int  # its place in the order in which the waits began

    def __init__(self, status: Status, waiters: StateWaiters, actor: Actor, state: Node) -> None:
        super().__init__(status, actor, f"{actor.name!r} to be in {state.path!r}")
        self.waiters = waiters
        self.path = "/" + state.path  # not the node, which a reload replaces

    def begin(self) -> None:
        if not self.done:
            self.waiters.add(self)

    def is_reached(self) -> bool:
        actor = self.target
        found = actor.program.outside.part.finder.candidates(self.path, actor.program.model.root)
        return bool(found) and (actor.has(found[0]) or (found[0].final and found[0].name == actor.outcome))

    def look(self) -> None:
        if self.is_reached():
            self.resolve()
        elif not self.target.alive:
            self.fail(self.target.ended_before(f"reach {self.path[1:]!r}"))

    def resolve(self, value: Any = None) -> None:
        last = not self.done and self.line is not None and len(self.line) == 1
        super().resolve(value)
        if last:
            self.waiters.forget(self.target, self.path)


class StateWaiters(dict[Actor, dict[str, OrderedDict[StateWait, None]]]):
    """The waits by actor and then by state, so that a look costs the same for any number of them."""

    def __init__(self) -> None:
        self.timeouts: list[Callable[[], object]] = []  # those that have run out in this tick
        self._numbers = count()

    def add(self, wait: StateWait) -> None:
        wait.number = next(self._numbers)
        wait.join(self.setdefault(wait.target, {}).setdefault(wait.path, OrderedDict()))
        wait.target.reroute()

    def forget(self, actor: Actor, path: str) -> None:
        del self[actor][path]
        if not self[actor]:
            del self[actor]
            actor.reroute()

    def take(self, actor: Actor) -> list[StateWait]:
        """Takes out the waits for an actor, oldest first. Each can `begin` again."""
        waits = sorted(chain(*self.pop(actor, {}).values()), key=attrgetter("number"))
        for wait in waits:
            wait.line = None
        return waits

    def look(self, actor: Actor) -> None:
        """Ends the waits that are over, in the order in which they began."""
        lines = self[actor].values() if actor in self else ()
        over = [waits for waits in lines if not actor.alive or next(iter(waits)).is_reached()]
        for wait in sorted(chain(*over), key=attrgetter("number")) if over else ():
            wait.look()

    def look_after_turns(self, *groups: list[Actor], last: bool = True) -> None:
        """Only the actors in `groups` have had a turn and can have moved. Timeouts count after the `last` turns."""
        watched: Collection[Actor] = self
        if len(watched) > sum(map(len, groups)):
            watched = {actor for group in groups for actor in group if actor in watched}
        for actor in sorted(watched, key=BY_ORDER):
            self.look(actor)
        while last and self.timeouts:
            self.timeouts.pop(0)()
