"""`Resource`: what users see of units that actors queue for."""

from __future__ import annotations

from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.resources.pool import Pool


class Resource:
    """A pool of units, such as doctors or machines, for which states queue with `acquire`.

    `world.resource` creates one. Its statistics count from then, or from the latest `reset_stats()`. An average is 0
    while there is nothing to average.
    """

    __slots__ = ("_kernel", "_pool")

    def __init__(self, kernel: Kernel, pool: Pool) -> None:
        self._kernel, self._pool = kernel, pool

    @property
    def name(self) -> str:
        """The name by which `acquire` asks for this resource."""
        return self._pool.name

    @property
    def capacity(self) -> int:
        """The number of units. You can assign it, and holders keep their units even if it becomes too small."""
        return self._pool.capacity

    @capacity.setter
    def capacity(self, capacity: int) -> None:
        self._kernel.inlet.refuse_other_thread("resource.capacity")
        self._kernel.resources.set_capacity(self.name, capacity)

    @property
    def in_use(self) -> int:
        """The number of units that are held now."""
        return self._pool.in_use

    @property
    def waiting(self) -> int:
        """The number of requests in the queue, including those of paused states."""
        return self._pool.waiting

    @property
    def granted(self) -> int:
        """The number of requests that have been granted."""
        return self._pool.granted

    @property
    def abandoned(self) -> int:
        """The number of requests that have left the queue without being granted."""
        return self._pool.abandoned

    @property
    def mean_wait(self) -> float:
        """The mean time from a request to its grant, in seconds. Immediate grants count as 0."""
        return _ratio(self._pool.waited, self._pool.granted * SECOND)

    @property
    def mean_waiting(self) -> float:
        """The length of the queue, averaged over time."""
        _, _, waiting = self._pool.integrals()
        return _ratio(waiting, self._pool.clock.now - self._pool.since)

    @property
    def utilisation(self) -> float:
        """The mean units in use divided by the mean capacity. It can exceed 1 after the capacity is lowered."""
        capacity, in_use, _ = self._pool.integrals()
        return _ratio(in_use, capacity)

    def reset_stats(self) -> None:
        """Restarts the counts and averages, as after a warm-up. The queue and the holders do not change."""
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
