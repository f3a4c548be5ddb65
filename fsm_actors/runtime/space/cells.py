"""The cells of a grid: their layers, and the search for one with room."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Final

from fsm_actors.errors import DataError, suggest
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.space.shapes import Grid, Place

_TRIES: Final = 16
_AROUND: Final = tuple((dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)


def no_layer(layers: Iterable[str], name: object) -> str:
    advice = suggest(name, layers) or "; declare it, as in Grid(..., layers={'grass': 1.0})"
    return f"the space has no layer {name!r:.40}{advice}"


def checked(space: Tracker, name: str, value: Any) -> Any:
    if (layer := space.layers.get(name)) is None:
        raise DataError(no_layer(space.layers, name))
    return value if type(value) is float is layer.cls else layer.checked(value)


def free_cell(space: Tracker, grid: Grid, place: Place, radius: float, draw: Callable[[], float]) -> Place:
    """Any cell with room within `radius`, other than `place`, each as likely as the next. None if there is none.

    It tries cells at random, and lists them only when that has cost about as much. No list of free cells is kept,
    since its order would depend on the past, and a restored world would draw differently.
    """
    x, y = place
    width, height, capacity = grid.width, grid.height, grid.capacity
    if radius == 1 and not capacity and 0 < x < width - 1 and 0 < y < height - 1:  # the most usual of the next case
        dx, dy = _AROUND[int(draw() * 8.0)]
        return x + dx, y + dy
    taken, reach = space.taken, int(radius) if radius < width + height else width + height
    if not capacity and reach and reach <= x < width - reach and reach <= y < height - reach and reach < 1 << 15:
        side = 2 * reach + 1  # a step in the open needs only one draw, from a square without its middle
        pick = int(draw() * (side * side - 1))
        column, row = divmod(pick + (pick >= side * side // 2), side)
        return x - reach + column, y - reach + row
    columns, rows = grid._span(place[0], reach, width), grid._span(place[1], reach, height)
    across, down = len(columns), len(rows)
    if across * down == 1:
        return None
    tries = _TRIES + across * down // 8
    while tries or not capacity:
        tries -= 1
        if across * down < 1 << 32:
            column, row = divmod(int(draw() * across * down), down)
        else:  # one draw has too few bits
            column, row = int(draw() * across), int(draw() * down)
        x, y = columns[column] % width, rows[row] % height
        if (not capacity or taken[x * height + y] < capacity) and (x, y) != place:
            return x, y
    own = grid._cell(place)
    cells = (x % width * height + y % height for x in columns for y in rows)
    free = [cell for cell in cells if taken[cell] < capacity and cell != own]
    return divmod(free[int(draw() * len(free))], height) if free else None
