"""Delivers `seen` and `lost` after a turn, in passes: each entity's first event, then each one's second, and so on."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fsm_actors.chart.events import Event
from fsm_actors.chart.sense import LOST, SEEN
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import joined
from fsm_actors.swarm.settle import receive
from fsm_actors.swarm.space.cells import ranks_among_equals, sorted_order
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Spread


def deliver(crowd: SwarmState, end_pass: Callable[[SwarmState], None]) -> None:
    """`end_pass` is called before each pass of events."""
    nodes = sorted(crowd.sight_changes, key=lambda node: node.index)
    parts = [
        (2 * number + seen, rows, codes)
        for number, node in enumerate(nodes)
        for rows, seen, codes in crowd.sight_changes[node].parts
    ]
    rows, codes = joined([part[1] for part in parts]), joined([part[2] for part in parts])
    sorts = np.repeat([part[0] for part in parts], [len(part[1]) for part in parts])
    keys = ranks_among_equals(rows, crowd.size) * (2 * len(nodes)) + sorts
    order, current = sorted_order(keys, int(keys.max()) + 1), -1
    for start, stop in pairwise([0, *(np.diff(keys[order]).nonzero()[0] + 1).tolist(), len(order)]):
        items = order[start:stop]
        this_pass, sort = divmod(int(keys[items[0]]), 2 * len(nodes))
        if this_pass != current:
            end_pass(crowd)
        node, current = nodes[sort // 2], this_pass
        items = items[(crowd.sight_changes[node].depths[rows[items]] >= 0) & ~crowd.halted.mask[rows[items]]]
        if len(some := rows[items]):
            name, _ = node.part.outgoing(SEEN if sort % 2 else LOST, None)
            receive(crowd, some, name, Event(name, other=Spread(crowd.size, some, Refs(codes[items], crowd.book))))
    crowd.sight_changes = {}
