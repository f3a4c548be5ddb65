"""A network as arrays, with a search that goes outward from many nodes at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fsm_actors.space.shapes import Network
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.cells import expanded, sorted_order
from fsm_actors.swarm.values import HIGHEST, LOWEST, Choice


class Reached(NamedTuple):
    """The nodes around some of the origins, listed origin by origin."""

    origins: slice
    owners: Array  # counted from the first of `origins`
    nodes: Array
    hops: Array


class Links:
    """Nodes go by their place in `nodes`."""

    def __init__(self, network: Network) -> None:
        self.nodes = list(network.links)
        self.number = number = {node: place for place, node in enumerate(self.nodes)}
        lists = [[number[other] for other in others if other != node] for node, others in network.links.items()]
        self.degrees = np.fromiter(map(len, lists), np.intp, len(lists))
        self.starts = self.degrees.cumsum() - self.degrees
        self.ends = np.fromiter((other for others in lists for other in others), np.intp)
        self._sorted: dict[str, tuple[Array, Array]] = {}

    def numbers(self, values: Array | Choice) -> Array:
        """The number of each node, or -1."""
        if isinstance(values, Choice):
            return values.map(lambda node: self.number.get(node, -1))
        values = values if values.dtype.kind == "f" else values.astype(np.int64, copy=False)
        known, numbers = self._numeric(values.dtype)
        if not len(known):
            return np.full(len(values), -1)
        is_range = values.dtype.kind == "i" and known[0] == 0 and known[-1] == len(known) - 1
        nearest = np.clip(values, 0, len(known) - 1) if is_range else known[:-1].searchsorted(values)
        return np.where(known[nearest] == values, numbers[nearest], -1)

    def as_numbers(self, numbers: Array, dtype: np.dtype[Any]) -> Array:
        """The way back from `numbers`, for a column of this type."""
        known, theirs = self._numeric(np.dtype(np.float64 if dtype.kind == "f" else np.int64))
        nodes = np.zeros(len(self.nodes), dtype)
        nodes[theirs] = known
        return nodes[numbers]

    def _numeric(self, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """The nodes that a column of this type can name, in order, and their numbers."""
        if dtype.kind not in self._sorted:
            cast = float if dtype.kind == "f" else int
            numeric = (node for node in self.nodes if isinstance(node, int | float) and LOWEST <= node <= HIGHEST)
            known = sorted(node for node in numeric if cast(node) == node)
            self._sorted[dtype.kind] = np.array(known, dtype), np.array([self.number[node] for node in known], np.intp)
        return self._sorted[dtype.kind]

    def within(self, origins: Array, radius: float, most: int) -> Iterator[Reached]:
        """All nodes within `radius` of each origin, in parts of about `most` nodes."""
        start, step = 0, len(origins)
        while start < len(origins):
            some = origins[start : start + step]
            if (rings := self._rings(some, radius, most)) is None:
                step = (len(some) + 1) // 2
                continue
            owners, nodes = (np.concatenate(parts) for parts in zip(*rings, strict=True))
            hops = np.arange(len(rings)).repeat([len(ring[0]) for ring in rings])
            order = sorted_order(owners, len(some))
            yield Reached(slice(start, start + len(some)), owners[order], nodes[order], hops[order])
            start += len(some)

    def _rings(self, origins: Array, radius: float, most: int) -> list[tuple[Array, Array]] | None:
        """The owners and nodes at each distance. None if they are too many, and fewer origins would help."""
        rings, total, size = [(np.arange(len(origins)), origins)], 0, len(self.nodes)
        while len(rings) <= radius and len(rings[-1][0]):
            owners, nodes = rings[-1]
            degrees = self.degrees[nodes]
            total += int(degrees.sum())
            if total > most and len(origins) > 1:
                return None
            owners, nodes = owners.repeat(degrees), self.ends[expanded(self.starts[nodes], degrees)]
            if len(rings) > 1:  # links go both ways, so only the last two rings can be met again
                old = np.concatenate([theirs * size + met for theirs, met in rings[-2:]])
                keys = np.sort(np.concatenate([old * 2, (owners * size + nodes) * 2 + 1]))
                is_new = keys & 1 == 1
                is_new[1:] &= keys[1:] >> 1 != keys[:-1] >> 1
                owners, nodes = np.divmod(keys[is_new] >> 1, size)
            rings.append((owners, nodes))
        return rings

    def hops(self, origins: Array, targets: Array, most: int) -> Array:
        """From each origin to its target. They are floats only if there is no way to some, which is `inf`."""
        found, left, radius = np.full(len(origins), np.inf), np.arange(len(origins)), 1
        while len(left):
            goes_on = np.zeros(len(origins), bool)
            for reached in self.within(origins[left], radius, most):
                owners = left[reached.origins][reached.owners]
                hits = reached.nodes == targets[owners]
                found[owners[hits]] = reached.hops[hits]
                goes_on[owners[reached.hops == radius]] = True
            left, radius = (goes_on & np.isinf(found)).nonzero()[0], radius * 2
        return found if np.isinf(found).any() else found.astype(np.int64)


_LINKS: WeakKeyDictionary[Network, Links] = WeakKeyDictionary()


def links_of(network: Network) -> Links:
    if network not in _LINKS:
        _LINKS[network] = Links(network)
    return _LINKS[network]
