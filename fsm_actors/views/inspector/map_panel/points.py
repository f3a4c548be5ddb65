"""What the map's points are made from: batches of actors, or of a swarm's members, and the sample of a large crowd."""

from __future__ import annotations

import sys
from array import array
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Real
from random import Random
from typing import Any, Final, Protocol, TypeAlias

from fsm_actors import limits
from fsm_actors.chart.model import Model, Node
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.budget import Job
from fsm_actors.views.inspector.counts import Series, runs, series_of
from fsm_actors.views.inspector.previews import members

Point: TypeAlias = tuple[float, float]
"""`x` and `y`. In a network it is the number of a node and 0, since the page decides where nodes lie."""
Numbers: TypeAlias = Mapping[Any, int] | None
"""The number of each node that the map shows, or None if the space is no network."""

TICKETS: Final = 65_521  # a prime, so that no period in the order of spawning divides it


class Batch(Protocol):
    """Points of one chart."""

    model: Model
    ids: list[int]  # the number of each one's actor
    members: Sequence[int]  # each one's id in its swarm; empty for actors
    xs: array[float]
    ys: array[float]

    def leaves(self, slot: int) -> list[int]: ...
    def values(self, field: str) -> Iterable[Any]: ...
    def example(self) -> Iterable[tuple[str, Any]]:
        """The fields of one of them."""

    def series(self, leaf: Node) -> Series:
        """Where the counts have those in this leaf."""


@cache
def tickets() -> array[int]:
    """A fixed random number of 16 bits for each id, modulo `TICKETS`. Those with the lowest make up a sample.

    So a point stays in the sample while others come and go, and the sample follows no pattern of the spawning.
    """
    return array("H", Random(0).randbytes(2 * TICKETS))


def stride_for(count: int) -> tuple[int, int]:
    """The sample has one point in `stride`: those whose ticket is below the second result."""
    stride = -(-count // limits.MAP_POINTS) or 1
    return stride, (1 << 16) // stride


class Actors:
    def __init__(self, model: Model, actors: list[Actor], xs: array[float], ys: array[float]) -> None:
        self.model, self._actors, self.xs, self.ys = model, actors, xs, ys
        self.ids = [actor.number for actor in actors]
        self.members: Sequence[int] = ()

    def leaves(self, slot: int) -> list[int]:
        return [actor.at[slot] for actor in self._actors]

    def values(self, field: str) -> Iterable[Any]:
        return (getattr(actor.root, field, None) for actor in self._actors)

    def example(self) -> Iterable[tuple[str, Any]]:
        return members(self._actors[0].root)

    def series(self, leaf: Node) -> Series:
        return series_of(self.model, leaf)


def may_have_place(model: Model, numbers: Numbers) -> bool:
    first = "x" if numbers is None else "node"
    return model.schema.open or first in model.schema.fields or hasattr(model.schema.cls, first)


def of_actors(monitor: Monitor, actors: Sequence[Actor], numbers: Numbers) -> Job[tuple[list[Batch], int]]:
    """Those that have a place, and the stride of that sample."""
    candidates = []
    for model, run in runs(actors):
        if may_have_place(model, numbers):
            candidates.append((model, run))
        yield
    stride, bar = stride_for(sum(len(run) for _, run in candidates))
    batches: list[Batch] = []
    drawn = tickets()
    for model, run in candidates:
        sample = run if stride == 1 else [actor for actor in run if drawn[actor.number % TICKETS] < bar]
        points = points_of(monitor, sample, numbers)
        if placed := [actor for actor, point in zip(sample, points, strict=True) if point]:
            xs, ys = zip(*filter(None, points), strict=True)
            batches.append(Actors(model, placed, array("d", xs), array("d", ys)))
        yield
    return batches, stride


def points_of(monitor: Monitor, actors: list[Actor], numbers: Numbers) -> Sequence[Point | None]:
    if numbers is not None:
        return [(numbers[node], 0) if node in numbers else None for node in monitor.places(actors)]
    return list(map(_from_fields, actors)) if monitor.space is None else monitor.places(actors)


def _from_fields(actor: Actor) -> Point | None:
    try:
        x, y = actor.root.x, actor.root.y
        if type(x) is float is type(y):
            return x, y
        return (float(x), float(y)) if isinstance(x, int | float | Real) and isinstance(y, int | float | Real) else None
    except Exception:  # they may be properties
        return None


def packed(column: array[Any]) -> str:
    """Base64 of the little-endian bytes, which costs a tenth of JSON numbers."""
    if sys.byteorder == "big":
        column = column[:]
        column.byteswap()
    return b64encode(column).decode()
