"""The columns that hold each entity's active states, timers and stacks.

A column is named by a kind and a number:

- `at`, for each slot: the index of the active leaf, or -1;
- for each cell, if the chart needs them: `since` (when its state was entered), `top` (the top frame of its stack,
  or 0), `visit` (tells one visit from the next) and `heard` (a bit for each event that a `gather` has received);
- for each timer cell: `due` and `order`, and for an `every` its `start`, `beat` and `period`.

The swarm's table has a row for each entity. `Frames` has the same columns and a row for each frame, where times
count from the pause. A frame links to the one `below` it, and its paused states keep their own `top`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Final, TypeAlias

import numpy as np

from fsm_actors.chart.model import Model, Node, Timer
from fsm_actors.swarm.rows import NOBODY, Array, Block, pick

Key: TypeAlias = tuple[str, int]
Layout: TypeAlias = Mapping[Key, Any]

UNARMED: Final = 2**63 - 1
FARTHEST: Final = 2**62
"""Longer delays are cut to this many flicks, which is more than a swarm's clock can reach."""

TIMES: Final = ("since", "due", "start")
"""The kinds of column that hold a time, and so must move when the clock is set or a state is paused."""

_BLANK: Final = {"at": -1, "due": UNARMED}
ENTITY: Final = ("entity", 0)
BELOW: Final = ("below", 0)
DEPTH: Final = ("depth", 0)


def blank_of(key: Key) -> int:
    return _BLANK.get(key[0], 0)


def timer_kinds(timer: Timer) -> tuple[str, ...]:
    return ("due", "order", "start", "beat", "period") if timer.repeats else ("due", "order")


class Table(dict[Key, Array]):
    def __init__(self, model: Model, layout: Layout, size: int) -> None:
        super().__init__({key: np.full(size, blank_of(key), dtype) for key, dtype in layout.items()})
        self.model = model

    def slots(self) -> list[Array]:
        """The `at` column of each slot."""
        return [self["at", slot] for slot in range(self.model.root.width)]

    def has(self, node: Node, rows: Block) -> Array:
        return is_within(self["at", node.slot][rows], node)

    def walk(self, node: Node, rows: Array, known: Node | None = None) -> Iterator[tuple[Node, Array]]:
        """The states inside `node` that some of `rows` are in, in document order. All of them are in `known`."""
        if node.parallel:
            children = [(region, rows) for region in node.states]
        elif known and node.holds(known):
            children = [(node.toward(known), rows)]
        else:
            children = self.split(node, self["at", node.slot][rows], rows) if node.states else []
        for child, part in children:
            yield child, part
            yield from self.walk(child, part, known)

    def split(self, node: Node, leaves: Array, rows: Array) -> list[tuple[Node, Array]]:
        """`rows` by the child of the compound `node` that holds their leaf."""
        present = np.bincount(leaves).nonzero()[0].tolist()
        children = dict.fromkeys(node.toward(self.model.nodes[leaf]) for leaf in present)
        return [(child, rows if len(children) == 1 else pick(rows, is_within(leaves, child))) for child in children]


def is_within(leaves: Array, node: Node) -> Array:
    inside: Array = leaves == node.index if node.index == node.last else (leaves >= node.index) & (leaves <= node.last)
    return inside


class Frames(Table):
    """All frames of all stacks. Row 0 stands for no frame, and free rows are blank."""

    def __init__(self, model: Model, layout: Layout, size: int = 1) -> None:
        self.layout = {**layout, ENTITY: np.int64, BELOW: np.int64, DEPTH: np.int64}
        super().__init__(model, self.layout, size)
        self.free = NOBODY  # a stack, of which the first `spare` count
        self.spare = 0

    def allocate(self, wanted: int) -> Array:
        if wanted > self.spare:
            size = len(self[ENTITY])
            more = max(wanted - self.spare, size // 2)
            for key, blank in Table(self.model, self.layout, more).items():
                self[key] = np.concatenate([self[key], blank])
            free = np.empty(size + more, np.intp)
            free[:more] = np.arange(size, size + more)
            free[more : more + self.spare] = self.free[: self.spare]
            self.free, self.spare = free, self.spare + more
        self.spare -= wanted
        return self.free[self.spare : self.spare + wanted].copy()

    def release(self, frames: Array) -> None:
        for key, column in self.items():
            column[frames] = blank_of(key)
        if len(self.free) < len(self[ENTITY]):  # as after a restore
            self.free = np.resize(self.free, len(self[ENTITY]))
        self.free[self.spare : self.spare + len(frames)] = frames
        self.spare += len(frames)
