"""Finding places in a scenario's space for the entries that have `scatter`.

An entry's places follow from the seed and from the entry's number in the list. Its name plays no part, so they are the
same as actors and as a swarm.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from random import Random
from typing import Any

from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.handles import model_of
from fsm_actors.engine.randomness import key_for_name
from fsm_actors.errors import DataError
from fsm_actors.scenario.model import Entry, Scatter, Scenario
from fsm_actors.scenario.params import filled
from fsm_actors.scenario.space import as_whole
from fsm_actors.space.shapes import Grid, Network, Plane, Space


def check_scattering(scenario: Scenario, reader: Reader) -> None:
    """Checks that the space can take all who are scattered."""
    space, total = scenario.space, 0
    for entry in scenario.entries:
        if entry.scatter is None:
            continue
        with reader.checking(entry.scatter.where):
            area = _checked_area(entry, entry.scatter, space)
            if isinstance(space, Grid) and space.capacity and entry.count:
                columns, rows = (range(low, high + 1) for low, high in area)
                room = min(len(columns) * len(rows), whole := space.width * space.height) * space.capacity
                if entry.count > (room := min(room, whole * space.capacity - total)):
                    raise _no_room(entry.count, room)
                total += entry.count


def _no_room(size: int, room: int) -> DataError:
    return DataError(f"the grid has room for only {room:,} of these {size:,}; lower `count`, or give them more cells")


def _checked_area(entry: Entry, scatter: Scatter, space: Space | None) -> list[Any]:
    """The lowest and highest `x`, and then `y`; nothing for a network. Raises `DataError`."""
    if space is None:
        raise DataError("`scatter` needs a space; add one, as in `space: {plane: [100, 100]}`")
    for name in space.fields:
        if name in entry.data or (entry.table and name in entry.table.columns):
            raise DataError(f"`scatter` chooses {name!r}, which this entry gives too; remove one of the two")
    area, samples = [], [{"x": 0, "y": 0} if isinstance(space, Grid) else {"x": 0.5, "y": 0.5}]
    if isinstance(space, Network):
        if scatter.area:
            raise DataError("a network has no x and y; write `scatter: true` or `scatter: each`")
        samples = [{"node": node} for node in {type(node): node for node in space.links}.values()]
    elif scatter.each:
        raise DataError("`scatter: each` puts one on each node of a network; here, write `scatter: true` and a `count`")
    elif isinstance(space, Plane | Grid):
        sides = {"x": space.width, "y": space.height}
        area = [_range(axis, scatter.area.get(axis), side, space) for axis, side in sides.items()]
    for sample in samples:
        try:
            if entry.chart is not None:
                model_of(entry.chart).schema.checked(sample)
        except DataError as error:
            wanted = ", ".join(f"{name}: {value and value * (name == 'node')!r:.40}" for name, value in sample.items())
            raise DataError(f"its chart cannot be in this space without the data {{{wanted}}}: {error}") from None
    return area


def _range(axis: str, given: list[Any] | None, side: float | None, space: Space) -> tuple[Any, Any]:
    on_grid = isinstance(space, Grid)
    last = side and side - on_grid
    if given is None:
        if side is None:
            raise DataError(f"the plane has no edges, so say where, as in `scatter: {{{axis}: [0, 100]}}`")
        return 0, last
    low, high = map(as_whole, given)
    are_numbers = {type(low), type(high)} <= ({int} if on_grid else {int, float})
    if not (are_numbers and (-1e15 <= low <= high <= 1e15 if last is None else 0 <= low <= high <= last)):
        numbers = f"two {'whole ' if on_grid else ''}numbers{'' if last is None else f' from 0 to {last:g}'}"
        raise DataError(f"`{axis}` takes {numbers}, the lower first, not {given!r:.60}")
    return low, high


def places_for(scenario: Scenario, number: int, space: Space | None, taken: Sequence[int]) -> dict[str, list[Any]]:
    """The position fields of the entry with that number, each with a value for every entity. Raises `DataError`.

    `taken` counts the occupants of each cell, on a grid with a capacity.
    """
    entry = scenario.entries[number]
    if entry.scatter is None:
        return {}
    area, size = _checked_area(entry, entry.scatter, space), entry.count
    draw = Random(key_for_name(scenario.seed, f"scatter {number}")).random  # the one method that Python keeps stable
    if isinstance(space, Network):
        nodes = list(space.links)
        return {"node": nodes if entry.scatter.each else [nodes[int(draw() * len(nodes))] for _ in range(size)]}
    (left, right), (top, bottom) = area
    if isinstance(space, Grid) and space.capacity:
        booked = Counter(cell for later in scenario.entries[number + 1 :] for cell in _fixed(later, space, scenario))
        cells = _cells_with_room(space, range(left, right + 1), range(top, bottom + 1), taken, booked, draw)
        found = [cell for _, cell in zip(range(size), cells, strict=False)]
        if len(found) < size:
            raise _no_room(size, len(found))
        return {"x": [cell // space.height for cell in found], "y": [cell % space.height for cell in found]}
    draws = [draw() for _ in range(2 * size)]  # in pairs, so that a larger `count` leaves the first where they were
    if isinstance(space, Grid):
        return {
            "x": [left + int(one * (right - left + 1)) for one in draws[::2]],
            "y": [top + int(one * (bottom - top + 1)) for one in draws[1::2]],
        }
    return {
        "x": [left + one * (right - left) for one in draws[::2]],
        "y": [top + one * (bottom - top) for one in draws[1::2]],
    }


def _cells_with_room(
    grid: Grid, columns: range, rows: range, taken: Sequence[int], booked: Counter[int], draw: Callable[[], float]
) -> Iterator[int]:
    """Books one random cell after another. It lists the free ones only once its misses have cost as much as that."""
    capacity, height = grid.capacity or 0, grid.height
    misses = len(columns) * len(rows) // 2
    while misses:
        cell = columns[int(draw() * len(columns))] * height + rows[int(draw() * len(rows))]
        if taken[cell] + booked[cell] < capacity:
            booked[cell] += 1
            yield cell
        else:
            misses -= 1
    free = [cell for x in columns for y in rows if taken[cell := x * height + y] + booked[cell] < capacity]
    while free:
        cell = free[place := int(draw() * len(free))]
        booked[cell] += 1
        if taken[cell] + booked[cell] >= capacity:
            free[place] = free[-1]
            free.pop()
        yield cell


def _fixed(entry: Entry, grid: Grid, scenario: Scenario) -> Iterator[int]:
    """The cells on which an entry that is not scattered will start."""
    if entry.scatter or entry.chart is None:
        return
    schema, data, size = model_of(entry.chart).schema, filled(entry.data, scenario.params), entry.count
    axes = []
    for axis in grid.fields:
        field = schema.fields.get(axis)
        usual = data.get(axis, field.default() if field and field.default else None)
        given = entry.table.columns.get(axis) if entry.table else None
        pairs = zip(given or repeat(None, size), usual if isinstance(usual, list) else repeat(usual), strict=False)
        axes.append([other if value is None else value for value, other in pairs])
    for place in zip(*axes, strict=False):
        with suppress(DataError):  # it is out of the space, or will get its own error
            yield grid._cell(grid.constrain(place))
