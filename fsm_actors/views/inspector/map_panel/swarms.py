"""The members of swarms as points of the map. It needs NumPy, so it is imported only when a world has a swarm.

It reads a swarm's own columns, because the public ones count as written to once they have been handed out.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, Final

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.space.shapes import Network
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import state_of
from fsm_actors.views.inspector.budget import Job
from fsm_actors.views.inspector.counts import Series, swarm_series
from fsm_actors.views.inspector.map_panel.points import TICKETS, Batch, Numbers, Point, stride_for, tickets

_PIECE: Final = 50_000  # ids between two yields
_CLASSED: Final = ("bool", "int")  # the kinds of field that can give a colour, beside those with choices


class Members:
    """A copy of some rows, since the swarm may change before the map is complete."""

    def __init__(self, host: Actor, crowd: SwarmState, rows: Array, xs: Array, ys: Array) -> None:
        self.model, self._name, self._columns = crowd.model, host.name, crowd.plan.columns
        self.ids = [host.number] * len(rows)
        self.members: Sequence[int] = crowd.ids[rows].tolist()
        self.xs, self.ys = array("d", xs.tobytes()), array("d", ys.tobytes())
        self._leaves = [crowd.table["at", slot][rows] for slot in range(crowd.model.root.width)]
        names = [name for name, column in self._columns.items() if column.choices or column.field.kind in _CLASSED]
        self._data = {name: crowd.data[name][rows] for name in names}

    def leaves(self, slot: int) -> list[int]:
        leaves: list[int] = self._leaves[slot].tolist()
        return leaves

    def values(self, field: str) -> Iterable[Any]:
        if field not in self._data:
            return [None] * len(self.ids)
        stored, choices = self._data[field].tolist(), self._columns[field].choices
        return [choices[code] for code in stored] if choices else list(stored)

    def example(self) -> Iterable[tuple[str, Any]]:
        return [(name, (self._columns[name].choices or [values.item(0)])[0]) for name, values in self._data.items()]

    def series(self, leaf: Node) -> Series:
        return swarm_series(self._name, leaf.path)


def _placed(monitor: Monitor) -> list[tuple[Actor, SwarmState]]:
    """The swarms whose members have places, with their actors."""
    hosts = [monitor.actors[name] for name in monitor.swarms if name in monitor.actors]
    found = [(host, state_of(host.root.swarm)) for host in hosts]
    if monitor.space is not None:
        return [(host, crowd) for host, crowd in found if crowd.presence is not None]
    return [(host, crowd) for host, crowd in found if all(_is_number(crowd, name) for name in "xy")]


def _is_number(crowd: SwarmState, name: str) -> bool:
    return name in crowd.plan.columns and crowd.plan.columns[name].field.kind in ("int", "float")


def of_swarms(monitor: Monitor, numbers: Numbers) -> Job[tuple[list[Batch], int]]:
    """The members that have not finished, and the stride of that sample. It is the same for all swarms."""
    swarms = _placed(monitor)
    stride, bar = stride_for(sum(int(np.count_nonzero(crowd.table["at", 0] >= 0)) for _, crowd in swarms))
    lucky = np.asarray(tickets()).astype(np.int32) < bar
    batches: list[Batch] = []
    for host, crowd in swarms:
        ids = crowd.ids
        sample = [ids[:0]]
        for start in range(0, len(ids), _PIECE):
            piece = ids[start : start + _PIECE]
            sample.append(piece[lucky[piece % TICKETS]])
            yield
        rows, xs, ys = _points(monitor, crowd, np.concatenate(sample), numbers)
        if len(rows):
            batches.append(Members(host, crowd, rows, xs, ys))
        yield
    return batches, stride


def points_of_members(monitor: Monitor, refs: list[EntityRef], numbers: Numbers) -> list[Point]:
    found: list[Point] = []
    for host, crowd in _placed(monitor):
        ids = [ref.id for ref in refs if ref == EntityRef(host.ref, ref.id)]
        _, xs, ys = _points(monitor, crowd, np.array(ids, np.int64), numbers)
        found += zip(xs.tolist(), ys.tolist(), strict=True)
    return found


def _points(monitor: Monitor, crowd: SwarmState, ids: Array, numbers: Numbers) -> tuple[Array, Array, Array]:
    """The rows of those of `ids` that are still on the map, and their two coordinates."""
    rows = crowd.ids.searchsorted(ids)
    rows = rows[known := rows < len(crowd.ids)]
    rows = rows[(crowd.ids[rows] == ids[known]) & (crowd.table["at", 0][rows] >= 0)]
    if numbers is None:
        return rows, crowd.data["x"][rows].astype(np.float64), crowd.data["y"][rows].astype(np.float64)
    assert isinstance(monitor.space, Network)
    nodes = links_of(monitor.space).numbers(crowd.plan.columns["node"].read(crowd.data["node"][rows]))
    shown = (nodes >= 0) & (nodes < len(numbers))  # both count the nodes in the network's own order
    return rows[shown], nodes[shown].astype(np.float64), np.zeros(np.count_nonzero(shown))
