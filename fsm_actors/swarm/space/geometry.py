"""The arithmetic of `space.shapes` for columns. It takes the same steps in the same order, and so agrees to the bit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fsm_actors import limits
from fsm_actors.errors import DataError
from fsm_actors.space.shapes import Grid, Network, Plane, Space
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.values import Choice

Places: TypeAlias = tuple[Array, ...]
"""Fitted places: `x` and `y`, or only the numbers of nodes."""

Fail: TypeAlias = Callable[[Array, Exception], None]


def some_of(places: Places, which: Any) -> Places:
    return tuple(values[which] for values in places)


def item_of(values: Array | Choice, place: int) -> Any:
    """One entity's value, as Python has it."""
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
    sizes, places = (shape.width, shape.height), []
    for values, size in zip(given, sizes, strict=True):
        low, high = (values.min(), values.max()) if len(values) else (0, 0)
        is_whole = isinstance(shape, Grid)
        wrong: Any = not -limits.COORDINATE <= low <= high <= limits.COORDINATE and ~(
            abs(values * 1.0) <= limits.COORDINATE
        )
        if is_whole and values.dtype.kind == "f":
            wrong = wrong | (values != np.floor(values))
        elif is_whole:
            wrong = False  # an int of any size wraps
        if wrong is not False and wrong.any():
            fail(wrong, _complaint(shape, given, wrong))
            values = np.where(wrong, 0, values)
        values = values.astype(np.int64 if is_whole else np.float64, copy=False)
        if size is not None and not 0 <= low <= high < size:
            outside, values = ((values < 0) | (values >= size)).nonzero()[0], values.copy()
            strays = values[outside]
            values[outside] = strays % size % size if shape.wrap else np.clip(strays, 0, size - is_whole)
        places.append(values)
    return tuple(places)


def _complaint(shape: Space, given: tuple[Any, ...], wrong: Array) -> Exception:
    """What an actor is told of the first of these places."""
    first = int(wrong.argmax())
    place = tuple(item_of(values, first) for values in given)
    try:
        shape.fit(place if len(place) > 1 else place[0])
    except DataError as error:
        return error.with_traceback(None)
    raise AssertionError(place)


def shorten(differences: Array, size: Any) -> Array:
    """Takes each difference the shortest way round, in place."""
    far = (abs(differences) > (size // 2 if differences.dtype.kind == "i" else size / 2)).nonzero()[0]
    long = differences[far]
    differences[far] = long - np.sign(long) * size
    return differences


def measures(shape: Space, dx: Array, dy: Array) -> dict[str, Array]:
    """`dx`, `dy` and `distance`, from plain differences, which it uses up."""
    if sizes := around(shape):
        shorten(dx, sizes[0])
        shorten(dy, sizes[1])
    if isinstance(shape, Grid):
        return {"dx": dx, "dy": dy, "distance": np.maximum(abs(dx), abs(dy))}
    distance = dx * dx
    distance += dy * dy
    return {"dx": dx, "dy": dy, "distance": np.sqrt(distance, out=distance)}


def cell_numbers(grid: Grid, places: Places) -> Array:
    numbers: Array = places[0] * grid.height + places[1]
    return numbers
