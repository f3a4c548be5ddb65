"""`Resource`: what users see of units that actors queue for."""

from __future__ import annotations

from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.resources.pool import Pool


class Resource:
    """Units that states `acquire`, such as doctors or machines. `world.resource` makes one.

    The statistics count from then, or from the latest `reset_stats()`. An average over nothing is 0.
    """

    __slots__ = ("_kernel", "_pool")

    def __init__(self, kernel: Kernel, pool: Pool) -> None:
        self._kernel, self._pool = kernel, pool

    @property
    def name(self) -> str:
        return self._pool.name

    @property
    def capacity(self) -> int:
        """How many units there are. It can be assigned; holders keep their units even if that leaves too few."""
        return self._pool.capacity

    @capacity.setter
    def capacity(self, capacity: int) -> None:
        self._kernel.inlet.refuse_other_thread("resource.capacity")
        self._kernel.resources.set_capacity(self.name, capacity)

    @property
    def in_use(self) -> int:
        """How many units are held."""
        return self._pool.in_use

    @property
    def waiting(self) -> int:
        """How many requests are in the queue, paused ones too."""
        return self._pool.waiting

    @property
    def granted(self) -> int:
        """How many requests have been granted."""
        return self._pool.granted

    @property
    def abandoned(self) -> int:
        """How many requests have left the queue unserved."""
        return self._pool.abandoned

    @property
    def mean_wait(self) -> float:
        """The mean seconds from request to grant, over all grants, immediate ones too."""
        return _ratio(self._pool.waited, self._pool.granted * SECOND)

    @property
    def mean_waiting(self) -> float:
        """The length of the queue, averaged over time."""
        _, _, waiting = self._pool.integrals()
        return _ratio(waiting, self._pool.clock.now - self._pool.since)

    @property
    def utilisation(self) -> float:
        """The units in use as a share of the capacity, both averaged over time. After a cut it can pass 1."""
        capacity, in_use, _ = self._pool.integrals()
        return _ratio(in_use, capacity)

    def reset_stats(self) -> None:
        """Starts the counts and the averages afresh, as after a warm-up. The queue and the holders stay."""
        self._kernel.inlet.refuse_other_thread("resource.reset_stats")
        self._kernel.resources.reset_stats(self.name)

    def __repr__(self) -> str:
        return f"<Resource {self.name!r}: {self.in_use} of {self.capacity} in use, {self.waiting} waiting>"


def resource_of(kernel: Kernel, name: str) -> Resource:
    """The handle of a resource, which is always the same object."""
    pool = kernel.resources.pools[name]
    if pool.handle is None:
        pool.handle = Resource(kernel, pool)
    handle: Resource = pool.handle
    return handle


def _ratio(total: int, count: int) -> float:
    return total / count if count else 0.0
