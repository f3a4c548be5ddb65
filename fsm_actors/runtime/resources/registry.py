"""The resources of a world, by name. This checks what is asked of them, and saves them; `pool` does the queueing.

The claims are saved with their machines, so the queues and the holders are put together again from those.
"""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, Final

from fsm_actors.chart.model import Acquisition
from fsm_actors.engine.run.claims import all_claims
from fsm_actors.engine.run.records import LOST, OFFERED, REMEMBERED, Claim
from fsm_actors.errors import DataError, UnknownName, UsageError, suggest
from fsm_actors.json_checks import expect, integer, whole
from fsm_actors.runtime.core.actor import FREE, Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.resources.pool import Pool, is_paused

MOST_UNITS: Final = 10**15
_SAVED: Final = ("capacity", "tickets", "granted", "abandoned", "waited", "since")


def _count(value: Any, least: int) -> int | None:
    """`value` as a number of units, or None if it is not one."""
    fits = isinstance(value, Real) and not isinstance(value, bool) and least <= value <= MOST_UNITS  # type: ignore[operator]
    return int(value) if fits and value == int(value) else None


class Resources(Part):
    __slots__ = ("pools", "default_capacity", "_spare", "_status", "_post")

    def __init__(self, status: Status, post: Post) -> None:
        self._status, self._post = status, post
        self.pools: dict[str, Pool] = {}
        self.default_capacity: int | None = None  # if set, a request for an unknown resource makes it
        self._spare: dict[str, Pool] = {}  # those from before a load, to which a set-up may still hold handles

    # From users

    def add(self, name: str, capacity: int) -> Pool:
        if not isinstance(name, str) or not name:
            raise UsageError(f"a resource's name must be text that is not empty, not {name!r:.80}")
        if name in self.pools:
            raise UsageError(f"there is a resource {name!r} already; find it in world.resources, or use another name")
        self.set_capacity(name, capacity)
        return self.pools[name]

    def set_capacity(self, name: str, capacity: int) -> None:
        """Makes the resource if there is none."""
        if (units := _count(capacity, 0)) is None:
            raise UsageError(f"the capacity of {name!r} must be a whole number from 0 to 1e15, not {capacity!r:.80}")
        self._note_input(name, units)
        (self.pools.get(name) or self._make(name)).resize(units)
        if self._post.boxes and not self._status.inside:
            self._status.loop.wake()

    def reset_stats(self, name: str) -> None:
        self._note_input(name, None)
        self.pools[name].reset_stats()

    def _note_input(self, name: str, capacity: int | None) -> None:
        status = self._status
        if status.catch_up is not None:
            status.catch_up()
        if status.journal is not None and status.is_outside():
            status.journal.note_resource(name, capacity)

    def _make(self, name: str) -> Pool:
        pool = self._spare.pop(name) if name in self._spare else Pool(name, self._status, self._post)
        self.pools[name] = pool
        pool.clear()
        return pool

    # From machines

    def request(self, actor: Actor, acquisition: Acquisition, name: Any, amount: Any, rank: Any) -> Claim | None:
        """A state with an `acquire` has been entered. Returns the claim if its units are there at once."""
        pool = self.pools.get(name) if type(name) is str else None
        if pool is None or type(amount) is not int or not 0 < amount <= pool.capacity or type(rank) is not int:
            pool, amount, rank = self._checked(actor, name, amount, rank)
        pool.tickets = ticket = pool.tickets + 1
        claim = Claim(actor, acquisition.node, acquisition, pool.name, amount, rank, ticket, pool.clock.now)
        claim.pool = pool
        for earlier in actor.claims:
            if earlier.state is REMEMBERED and earlier.pool is pool:
                claim.ticket = earlier.ticket
                actor.claims = tuple([other for other in actor.claims if other is not earlier])
        if actor.paused_visit is not None:  # a reload has given the request to a state that is paused
            actor.paused_visit.claims += (claim,)
            pool.join(claim, True)
            return None
        actor.claims += (claim,)
        pool.join(claim, actor.blocked is not FREE and is_paused(actor))
        return claim if claim.state is OFFERED else None

    def _checked(self, actor: Actor, name: Any, amount: Any, rank: Any) -> tuple[Pool, int, float]:
        pool = self.pools.get(name) if isinstance(name, str) else None
        if pool is None and isinstance(name, str) and self.default_capacity is not None:
            pool = self.add(name, self.default_capacity)
        if pool is None:
            advice = "make it first, with world.resource(...) or under `resources:` in a scenario"
            hint = suggest(name, self.pools) if self.pools and isinstance(name, str) else ""
            raise UnknownName(f"{actor.name!r} asks for {name!r:.80}, which is no resource; {advice}{hint}")
        if (units := _count(amount, 1)) is None:
            raise DataError(
                f"{actor.name!r} asks for {amount!r:.80} units of {name!r}; `amount` must be a positive whole number"
            )
        if 0 < pool.capacity < units:
            raise DataError(
                f"{actor.name!r} asks for {units:,} units of {name!r}, whose capacity is {pool.capacity:,}, and would "
                "hold up the queue for ever; lower `amount`, or raise the capacity"
            )
        if not isinstance(rank, Real) or rank != rank:
            raise DataError(f"{actor.name!r} asks for {name!r} with the rank {rank!r:.80}; `rank` must be a number")
        return pool, units, int(rank) if isinstance(rank, Integral) else float(rank)

    def follow_pause(self, actor: Actor) -> None:
        """The actor may have been paused or resumed."""
        for claim in actor.claims:
            if is_paused(actor):
                claim.pool.pass_over(claim)
            else:
                claim.pool.take_back(claim, by_mail=True)

    # Swapping machines

    def detach(self, actor: Actor) -> None:
        """Takes out the claims of a machine that is about to be replaced. Call `serve` after the last `attach`."""
        for claim in all_claims(actor):
            claim.pool.remove(claim)

    def attach(self, actor: Actor) -> None:
        for claim in all_claims(actor):
            claim.owner = actor
            self.pools[claim.resource].restore(claim, is_paused(actor) or claim not in actor.claims)
        if any(claim.state is LOST for claim in actor.claims):
            actor.preempted = True
            actor.reroute()

    def serve(self) -> None:
        for pool in self.pools.values():
            pool.serve()

    # Saving

    def _described(self) -> list[Saved]:
        return [
            {
                "name": name,
                **{key: whole(getattr(pool, key)) for key in _SAVED},
                "integrals": list(map(whole, pool.integrals())),
            }
            for name, pool in self.pools.items()
        ]

    def save(self, saved: Saved) -> None:
        if self.pools:
            saved["resources"] = self._described()

    def hashed(self) -> Saved:
        return {f"(resource {entry['name']})": entry for entry in self._described()}

    def load(self, saved: Saved) -> None:
        for entry in expect(saved.get("resources", []), list):
            pool = self._make(expect(entry["name"], str))
            for key in _SAVED:
                setattr(pool, key, integer(entry[key], 0))
            pool.set_integrals(*(integer(value, 0) for value in entry["integrals"]))

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if actor.alive and (actor.claims or actor.visits):
            self.attach(actor)

    def finish_loading(self) -> None:
        """A changed chart may have given units back."""
        self.serve()

    def clear(self) -> None:
        self._spare |= self.pools
        self.pools.clear()
