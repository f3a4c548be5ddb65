"""The living actors of a world by name, and the default names for new ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from fsm_actors.engine.compile.program import empty_program
from fsm_actors.errors import UsageError
from fsm_actors.json_checks import expect, integer
from fsm_actors.runtime.core.actor import BY_ORDER, NO_SHORTCUT, Actor, Address, Ending, actor_of
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.entity_refs import EntityRef, parcel_of
from fsm_actors.runtime.core.options import DEFAULTS, Settings
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.space.members import as_ref


class Directory(dict[str, Actor], Part):
    """The living actors by name, in the order of their numbers."""

    __slots__ = ("make", "spawned", "census", "outcomes", "_clock", "_numbers")

    def __init__(self, clock: WorldClock, make: Callable[[str, int, Settings], Actor]) -> None:
        self.make = make  # gives a blank record with a name, an order and settings
        self.spawned = 0
        self.census: dict[str, Callable[[], Counter[str]]] = {}  # for each swarm, a way to count its states
        self.outcomes: dict[str, int] = {}  # how many have finished in each final state; no digest holds it
        self._clock = clock
        self._numbers: dict[Actor | None, dict[str, int]] = {}  # the next default names, by parent and chart

    def add(self, name: str, settings: Settings) -> Actor:
        self[name] = actor = self.make(name, self.spawned, settings)
        self.spawned += 1
        return actor

    def swarms(self) -> dict[str, Any]:
        """The attached swarms by name."""
        return {name: self[name].root.swarm for name in self.census}

    def number_from(self, order: int) -> None:
        """Makes `order` that of the next actor."""
        self.spawned = order

    def remove(self, actor: Actor) -> None:
        del self[actor.name]
        self._numbers.pop(actor, None)
        if outcome := actor.outcome:
            self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def next_name(self, stem: str, parent: Actor | None) -> str:
        numbers = self._numbers.get(parent) or self._numbers.setdefault(parent, {})
        prefix, number = "" if parent is None else parent.name + "/", numbers.get(stem, 0)
        while (name := f"{prefix}{stem}-{number}") in self:
            number += 1
        numbers[stem] = number + 1
        return name

    def address(self, to: Any) -> Actor:
        """The actor that a reference or a name stands for. A name that no one has leads to dead letters."""
        if isinstance(to, str):
            return self.get(to) or self.absent(to)
        if to is None:
            raise UsageError("None is no address; me.sender is None for mail from outside, so return a reply instead")
        if not isinstance(to := as_ref(to), Address):
            if type(to) is EntityRef:
                raise UsageError(f"{to.name!r} is an entity of a swarm, which takes only `send` and `send_after`")
            raise UsageError(f"{to!r:.80} is no address; the first argument is an actor's reference or name")
        if not self.is_ours(actor_of(to)):
            raise UsageError(f"{to.name!r} lives in another world; use its send_nowait or send_threadsafe")
        return actor_of(to)

    def route(self, to: Any, envelope: Any) -> tuple[Actor, Any]:
        """The actor that takes a message for `to`, and the message as it must be posted."""
        if type(to := as_ref(to)) is not EntityRef:
            return self.address(to), envelope
        host, (name, event, sender, _) = self.address(to._host), envelope
        return host, parcel_of((name, event, sender, to.id), 1, sender) if host.alive else envelope

    def in_order(self) -> list[Actor]:
        return sorted(self.values(), key=BY_ORDER)

    def is_ours(self, actor: Actor) -> bool:
        return actor.clock is self._clock

    def absent(self, name: str, reason: str = "unknown") -> Actor:
        """A stand-in for an actor that is not, or is no longer, in the world."""
        actor = self.make(name, -1, DEFAULTS)
        actor.reset(empty_program(), self._clock, None)
        actor.alive, actor.plain, actor.ending = False, NO_SHORTCUT, Ending(reason)
        return actor

    def save(self, saved: Saved) -> None:
        saved["counters"]["actors"], saved["numbers"] = self.spawned, dict(self._numbers.get(None, {}))
        if self.outcomes:
            saved["outcomes"] = dict(sorted(self.outcomes.items()))

    def load(self, saved: Saved) -> None:
        self.spawned, self._numbers[None] = integer(saved["counters"]["actors"], 0), _numbers_in(saved)
        self.outcomes = {path: integer(count, 0) for path, count in expect(saved.get("outcomes", {}), dict).items()}

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor in self._numbers:
            saved["numbers"] = dict(self._numbers[actor])
        if actor.alive and actor.name in self.census and not writer.hashing:
            saved["hosts_swarm"] = True

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if actor.alive and "numbers" in saved:
            self._numbers[actor] = _numbers_in(saved)

    def clear(self) -> None:
        dict.clear(self)
        self.census.clear()
        self.outcomes.clear()
        self._numbers.clear()


def _numbers_in(saved: Saved) -> dict[str, int]:
    return {stem: integer(number, 0) for stem, number in expect(saved["numbers"], dict).items()}
