"""The arithmetic of `space.shapes` for columns. It takes the same steps in the same order, and so agrees to the bit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, TypeAlias

import numpy as np

from fsm_actors import limits
from fsm_actors.errors import DataError
from fsm_actors.space.shapes import Grid, Network, Plane, Space
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.values import Choice

Places: TypeAlias = tuple[Array, ...]
"""Fitted places: `x` and `y`, or only the numbers of nodes."""

MEASURES: Final = ("dx", "dy", "distance")

Fail: TypeAlias = Callable[[Array, Exception], None]


def some_of(places: Places, which: Any) -> Places:
    return tuple(values[which] for values in places)


def item_of(values: Array | Choice | Refs, place: int) -> Any:
    """One entity's value, as Python has it."""
    if isinstance(values, Refs):
        return values.book.ref(values.codes.item(place))
    return values.values[values.codes[place]] if isinstance(values, Choice) else values.item(place)


def around(shape: Space) -> tuple[Any, Any] | None:
    """The width and height of a space that wraps."""
    return (shape.width, shape.height) if isinstance(shape, Plane | Grid) and shape.wrap else None


def fitted(shape: Space, given: tuple[Any, ...], fail: Fail) -> Places:
    """The values of the space's fields, wrapped or held at the edge. Arrays that fit already are not copied.

    Those that are no position go to `fail`, and come back as some position.
    """
    if isinstance(shape, Network):
        numbers = links_of(shape).numbers(given[0])
        if (unknown := numbers < 0).any():
            fail(unknown, _complaint(shape, given, unknown))
        return (np.maximum(numbers, 0),)
    assert isinstance(shape, Plane | Grid)
    is_whole, places = isinstance(shape, Grid), []
    for values, size in zip(given, (shape.width, shape.height), strict=True):
        is_real = values.dtype.kind == "f"
        if is_whole and values.dtype == np.int64 and len(values) and _greatest(values.view(np.uint64)) < size:
            places.append(values)  # without its sign, a negative int is a huge one
            continue
        low, high = (values.item(values.argmin()), _greatest(values)) if len(values) else (0, 0)
        is_suspect = is_real if is_whole else not -limits.COORDINATE <= low <= high <= limits.COORDINATE
        if is_suspect:  # on a grid, an int of any size wraps
            wrong = ~(abs(values * 1.0) <= limits.COORDINATE) | (is_whole and values != np.floor(values))
            if wrong.any():
                fail(wrong, _complaint(shape, given, wrong))
                values = np.where(wrong, 0, values)
        if is_real == is_whole:
            values = values.astype(np.int64 if is_whole else np.float64)
        if size is not None and not 0 <= low <= high < size:
            beyond = values < 0 if high < size else values >= size if low >= 0 else (values < 0) | (values >= size)
            outside, values = beyond.nonzero()[0], values.copy()
            strays = values[outside]
            values[outside] = strays % size % size if shape.wrap else np.minimum(np.maximum(strays, 0), size - is_whole)
        places.append(values)
    return tuple(places)


def _greatest(values: Array) -> Any:
    return values.item(values.argmax())


def _complaint(shape: Space, given: tuple[Any, ...], wrong: Array) -> Exception:
    """What an actor is told of the first of these places."""
    first = int(wrong.argmax())
    place = tuple(item_of(values, first) for values in given)
    try:
        shape.constrain(place if len(place) > 1 else place[0])
    except DataError as error:
        return error.with_traceback(None)
    raise AssertionError(place)


def _shortest(differences: Array, size: Any) -> Array:
    return np.where(abs(differences) * 2 > size, differences - np.sign(differences) * size, differences)


def _lengths(shape: Space, dx: Array, dy: Array) -> Array:
    lengths: Array = np.maximum(abs(dx), abs(dy)) if isinstance(shape, Grid) else dx * dx
    if isinstance(shape, Plane):
        lengths += dy * dy
        np.sqrt(lengths, out=lengths)
    return lengths


def measures(shape: Space, dx: Array, dy: Array) -> dict[str, Array]:
    """`dx`, `dy` and `distance`, from plain differences, which it uses up."""
    distance = _lengths(shape, dx, dy)
    if (sizes := around(shape)) and len(far := (distance > min(sizes) * 0.499).nonzero()[0]):
        dx[far], dy[far] = short = _shortest(dx[far], sizes[0]), _shortest(dy[far], sizes[1])
        distance[far] = _lengths(shape, *short)
    return {"dx": dx, "dy": dy, "distance": distance}


def cell_numbers(grid: Grid, places: Places) -> Array:
    numbers: Array = places[0] * grid.height + places[1]
    return numbers
