"""Sets of entities.

*Rows* are an array of entity numbers, in any order and without repeats. A *selection* is rows, or a mask over
the whole swarm. Work on many entities is cut into blocks, so that its temporary arrays stay in the cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Block: TypeAlias = "slice | Array"

BLOCK: Final = 49_152
NOBODY: Final[Array] = np.empty(0, np.intp)


def blocks(selection: Array) -> Iterator[tuple[Block, Array]]:
    """Each block, with a mask of those in it that are selected."""
    for start in range(0, len(selection), BLOCK):
        part = selection[start : start + BLOCK]
        if part.dtype.kind == "b":
            yield slice(start, start + len(part)), part
        else:
            yield part, np.ones(len(part), bool)


def pick(block: Block, mask: Array) -> Array:
    """The rows of `block` for which `mask` holds."""
    places = mask.nonzero()[0]
    if isinstance(block, slice):
        places += block.start
        return places
    return block if len(places) == len(block) else block[places]


def anyone(mask: Array) -> bool:
    """`mask.any()`, at a fraction of its cost: `argmax` stops at the first."""
    return bool(mask[mask.argmax()])


def rows_of(selection: Array) -> Array:
    return selection.nonzero()[0] if selection.dtype.kind == "b" else selection


def count(selection: Array) -> int:
    return int(np.count_nonzero(selection)) if selection.dtype.kind == "b" else len(selection)


def joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts) if parts else NOBODY


class Marks:
    """A set of entities that costs nothing while it is empty, and whose emptying costs what was put in."""

    __slots__ = ("mask", "parts")

    def __init__(self, size: int) -> None:
        self.mask = np.zeros(size, bool)
        self.parts: list[Array] = []

    def __bool__(self) -> bool:
        return bool(self.parts)

    def add(self, rows: Array) -> Array:
        """Returns those of `rows` that are new."""
        rows = self.others(rows)
        if len(rows):
            self.mask[rows] = True
            self.parts.append(rows)
        return rows

    def others(self, selection: Array) -> Array:
        """Those of `selection` that are not in the set."""
        if not self.parts:
            return selection
        return selection > self.mask if selection.dtype.kind == "b" else pick(selection, ~self.mask[selection])

    def clear(self) -> list[Array]:
        """Returns the members, in parts."""
        parts, self.parts = self.parts, []
        for rows in parts:
            self.mask[rows] = False
        return parts
